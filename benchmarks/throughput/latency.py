"""The time from the message that decides an event until that event is on the topic, or in the metrics."""

import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer

from benchmarks.throughput import workload
from benchmarks.throughput.crowd import Crowd
from gridcls.labeling.labels import give
from gridcls.reports.evaluation import match
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import START_NS, Fleet
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.replay import replay

SECONDS = 300
# So many sources are each disturbed this often, which makes five events a second.
DISTURBED, INTERVAL_S = 150, 30
# The form; whether all sources send at the same moment, as they do behind one concentrator; and the roles.
SCENES = [
    ("block", True, ["all"]),
    ("sample", True, ["all"]),
    ("block", False, ["all"]),
    ("block", True, ["hub", "worker"]),
]
WITNESSES, WIDE_AREA_SECONDS = 1000, 75
WIDE_AREA = {"fault_lll": 20.3, "generation_loss": 50.3}  # with their onsets
_SCRAPE_EVERY_S, _CATCH_UP_S = 0.05, 10


def report(site, model, sources, form, in_step, roles, seconds=SECONDS):
    """Fine-tunes run one after another through the second half, in a process like the daemon's own."""
    _label_many(site)
    command = ["nice", "-n", str(site.settings.learning.niceness), sys.executable, "-m", "gridcls", "train"]
    started, trainers = [], []

    def meanwhile(second):
        if second >= seconds // 2 and (not trainers or trainers[-1].poll() is not None):
            started.append(time.time())
            trainers.append(subprocess.Popen(command, cwd=site.folder, stdout=subprocess.DEVNULL))

    disturbed = min(DISTURBED, sources)
    crowd = Crowd(
        workload.fleet(disturbed, interval_s=INTERVAL_S, independent=True), disturbed, sources, seconds
    )
    daemon, arrived = _start(site, roles), {}
    try:
        with _in_background(_listen, site.settings, arrived):
            cpu_s = _cpu_s(daemon.process.pid)
            crowd.send(site.settings, form, in_step, meanwhile)
            busy = (_cpu_s(daemon.process.pid) - cpu_s) / seconds
            time.sleep(2)  # the work that follows would hold up the last events
            decided = {}
            for second, event in crowd.deciding(site.settings, model):
                decided.setdefault((event.id, event.state == "open"), crowd.sent_at[event.source, second])
            site.wait_for(lambda: decided.keys() <= arrived.keys(), "every event")
    finally:
        for trainer in trainers:
            trainer.kill()
    arrival = "in step" if in_step else "in turn"
    print(f"  {sources:,} sources, {form}s {arrival}, roles {'+'.join(roles)}: {busy:.0%} of a core")
    waits = np.array([arrived[key] - sent_at for key, sent_at in decided.items()])
    during = np.array([*decided.values()]) >= started[0]
    parts = {f"all {seconds} s": waits, "no fine-tune": waits[~during], "during fine-tunes": waits[during]}
    for name, part in parts.items():
        if len(part):
            median, high, most = np.percentile(part, [50, 99, 100]) * 1000
            print(
                f"    {name:18} median {median:4.0f} ms, 99 % {high:4.0f} ms, most {most:4.0f} ms, "
                f"{np.mean(part <= 0.25):.1%} of {len(part)} within 250 ms"
            )


def wide_area(site, model, sources, witnesses=WITNESSES):
    """A fault, and later a loss of generation, that so many sources see. All send blocks in step."""
    site.configure(learning={"enabled": False})
    crowd = wide_area_crowd(max(sources, witnesses), witnesses)
    daemon, scrapes = _start(site, ["all"]), []
    with _in_background(_scrape, daemon.port, scrapes):
        crowd.send(site.settings, "block", in_step=True)
        time.sleep(_CATCH_UP_S)
    print(f"  {len(crowd.members):,} sources, of which {witnesses:,} see one disturbance")
    found = list(crowd.deciding(site.settings, model))
    for (label, onset_s), next_s in zip(WIDE_AREA.items(), [*WIDE_AREA.values(), np.inf][1:], strict=True):
        decided = {}
        for second, event in found:
            if onset_s - 5 <= event.start_ns / SECOND - crowd.start_s < next_s - 5:
                for name in crowd.copies(event.source):
                    decided.setdefault(name, crowd.sent_at[name, second])
        if len(decided) < witnesses:
            raise SystemExit(f"Only {len(decided)} sources have an event for the {label}.")
        first_at, last_at = min(decided.values()), max(decided.values())
        earlier = {incident for at, counts in scrapes if at < first_at for incident in counts}
        sizes = [
            (at, max(counts[one] for one in new))
            for at, counts in scrapes
            if (new := counts.keys() - earlier)
        ]
        if not (whole_at := next((at for at, size in sizes if size >= witnesses), None)):
            raise SystemExit(f"No incident in the metrics has all {witnesses:,} sources of the {label}.")
        print(
            f"    {label:16} in the metrics after {sizes[0][0] - first_at:.2f} s, and with all its sources "
            f"after {whole_at - first_at:.2f} s ({whole_at - last_at:.2f} s after the last was decided)"
        )


def wide_area_crowd(sources, witnesses):
    fleet = workload.fleet(min(25, witnesses), interval_s=None)
    for label, onset_s in WIDE_AREA.items():
        fleet.inject(label, fleet.start_ns + round(onset_s * SECOND), len(fleet.sources), severity=1.0)
    return Crowd(fleet, witnesses, sources, WIDE_AREA_SECONDS)


def _start(site, roles):
    *_, daemon = [site.start(role) for role in roles]
    site.wait_for(lambda: daemon.metric("gridcls_partitions"), "the daemon")
    return daemon


@contextmanager
def _in_background(watch, *arguments):
    stopping = threading.Event()
    thread = threading.Thread(target=watch, args=(*arguments, stopping))
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _scrape(port, scrapes, stopping):
    """Notes when each answer was whole, and the number of sources that it gave each incident."""
    while not stopping.wait(_SCRAPE_EVERY_S):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as answer:
            found = re.findall(r'gridcls_incident_sources\{incident="(.+)"\} (.+)', answer.read().decode())
        scrapes.append((time.time(), {incident: float(count) for incident, count in found}))


def _cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _listen(settings, arrived, stopping):
    options = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": settings.kafka.bootstrap_servers, **options})
    consumer.subscribe([settings.kafka.events_topic])
    while not stopping.is_set():
        if (message := consumer.poll(0.2)) and not message.error():
            event = json.loads(message.value())
            arrived.setdefault((event["id"], event["state"] == "open"), time.time())
    consumer.close()


def _label_many(site):
    """Labels for fine-tunes to work on. Their results are held, so that the model in use stays."""

    site.configure(learning={"enabled": False, "promotion": "manual"})
    fleet = Fleet(sources=2, seed=9, start_ns=START_NS - 86_400 * SECOND)
    with Store(site.settings) as store:
        replay(store, fleet.blocks(4500, 60), "labels")
        for index, event in match(
            fleet.truth, list(events.select(store, events.Filter())), 4 * SECOND
        ).items():
            give(store, event, fleet.truth[index].label, "benchmark", "simulator")
