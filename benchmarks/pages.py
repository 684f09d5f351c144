"""How fast `gridcls web` serves its pages from a million events, and for how long it holds up a writer.

python -m benchmarks.pages [EVENTS]
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

from gridcls.records import Delivery
from gridcls.signals.samples import SECOND
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.hub.ingest import Hub
from gridcls.stream.replay import replay
from tests.grids import Recording, with_sag
from tests.incidents.made import dip
from tests.sites import Site

SOURCES, YEAR_S = 1000, 365 * 86_400


def fill(site, count, size):
    """One real sag at every source, and copies of its events over a year, `size` to an incident."""
    step_ns = YEAR_S * SECOND // (count // size)
    grid = (with_sag(20, 10, 10.2, 0.3 + n / 1800, source=f"pmu-{n}", seed=n) for n in range(SOURCES))
    with Store(site.settings) as store:
        replay(store, (recording.block() for recording in grid), "run")
        first = next(events.select(store, events.Filter()))
        own = {"seq": "NULL", "id": "printf('e%014x', n * 2654435761)"}
        own |= {"incident": f"printf('i%014x', n / {size} * 2654435761)"}
        own |= {"class": "CASE n % 5 WHEN 0 THEN 'fault_lg' ELSE class END"}
        own |= {name: f"{name} - (1 + n / {size}) * {step_ns}" for name in ("start_ns", "end_ns")}
        columns = [own.get(row["name"], row["name"]) for row in store.rows("PRAGMA table_info(events)")]
        store.set_cache_size(500_000)
        with store.transaction():
            store.execute(
                f"""WITH RECURSIVE down(n) AS (SELECT {count - 1} UNION ALL SELECT n - 1 FROM down WHERE n)
                    INSERT INTO events SELECT {", ".join(columns)}
                    FROM down CROSS JOIN events ON seq = 1 + n * 7 % {SOURCES}"""
            )
            # With their classes, as the daemon leaves them.
            store.execute(
                """INSERT OR IGNORE INTO incidents (id, area, first_ns, last_ns, class)
                   SELECT incident, 'all', min(start_ns), max(start_ns), 'sag' FROM events GROUP BY 1"""
            )
    return first.incident


def cpu_s(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def fetch(address):
    with urllib.request.urlopen(address) as answer:
        return answer.read()


def longest_write_s(hub, first_s):
    waits = []
    for number in range(30):
        finding, started = dip("pmu-0", first_s + 30 * number, duration_s=0.1), time.perf_counter()
        hub.take([Delivery("run", "in/0", [finding])])
        waits.append(time.perf_counter() - started)
        time.sleep(0.1)
    return max(waits)


def measure(site, incident):
    command, started = [sys.executable, "-m", "gridcls"], time.perf_counter()
    with subprocess.Popen([*command, "web", "--port", "0"], cwd=site.folder, stderr=subprocess.PIPE) as web:
        try:
            address = re.search(r"http://\S+", web.stderr.readline().decode())[0]
            print(f"  start: {time.perf_counter() - started:.1f} s, {cpu_s(web):.1f} s of CPU")
            with Store(site.settings) as store:
                hub = Hub(store, live=True)
                queries = "", "?since=2026-02-01", "?class=fault_lg", "?source=pmu-7", "?severity=critical"
                for number, path in enumerate([*queries, "?skip=900", f"incidents/{incident}"]):
                    hub.take([Delivery("run", "in/0", [dip("pmu-0", 100 + 30 * number)])])  # it must catch up
                    started, before = time.perf_counter(), cpu_s(web)
                    size = len(fetch(address + path))
                    took = f"{time.perf_counter() - started:.2f} s, {cpu_s(web) - before:.2f} s of CPU"
                    print(f"  /{path}: {took}, {size / 1e6:.1f} MB")
                alone_s, stop = longest_write_s(hub, 1000), threading.Event()

                def read():
                    while not stop.is_set():
                        fetch(address)

                readers = [threading.Thread(target=read) for _ in range(4)]
                for reader in readers:
                    reader.start()
                beside_s = longest_write_s(hub, 4000)
                stop.set()
                for reader in readers:
                    reader.join()
            print(f"  the hub's longest write: {alone_s:.2f} s alone, {beside_s:.2f} s beside four readers")
            print("  memory:", re.search(r"VmHWM:\s+(.*)", Path(f"/proc/{web.pid}/status").read_text())[1])
        finally:
            web.terminate()
    for options in (["--incident", incident], ["--since", "2026-02-22"]):
        site("report", "page.html", "--force", *options)
        print(f"  report {options[0]}: {(site.folder / 'page.html').stat().st_size / 1e6:.1f} MB")


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    for size in (1, SOURCES):
        with tempfile.TemporaryDirectory() as folder:
            sections = {"signal": {"channels": Recording(1).channels}, "learning": {"enabled": False}}
            site = Site(Path(folder), **sections)
            print(f"{count:,} events, {size:,} to an incident", flush=True)
            measure(site, fill(site, count, size))


if __name__ == "__main__":
    main()
