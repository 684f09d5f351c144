"""Times the real `gridcls label` on a pseudo-terminal, over a store of many events.

python -m benchmarks.screen --events 100000

Opening runs from starting the process to the last line of the first page. A move runs from a class's key to
the last line of the next page, so it includes writing the label to disk. CPU time is given as well, since
a busy machine stretches the rest.
"""

import argparse
import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import numpy as np

from gridcls import ExTPACLClassifier
from gridcls.config.load import load
from gridcls.labeling import labels
from gridcls.labeling.review import queue
from gridcls.model.saved import to_bytes
from gridcls.records import Capture, Event, Finding, Guess
from gridcls.signals.samples import SECOND, stable_id
from gridcls.signals.simulator.fleet import START_NS, classes, default_signal, examples
from gridcls.store import activations, captures, events, review, versions
from gridcls.store import labels as stored_labels
from gridcls.store.database import Store

SOURCES_EACH = 4  # events in an incident
DISTINCT = 2000  # simulated captures; the rest are these again, with noise
WINDOW = 120


def fill(folder: Path, count: int, labelled: int) -> None:
    signal, rng = default_signal(), np.random.default_rng(0)
    config = folder / "gridcls.toml"
    config.write_text(
        f'[signal]\nkind = "phasor"\nsample_rate_hz = 30\nchannels = {list(signal.channels)}\n'
        "[store]\nmax_megabytes = 100000\n"
    )
    names = classes(signal)
    truth = rng.choice(names, DISTINCT).tolist()
    stock = examples(signal, truth, 2 * WINDOW)
    with Store(load(config)) as store:
        for first in range(0, count, 500):
            findings = []
            with store.transaction():
                for number in range(first, min(count, first + 500)):
                    values = stock[number % DISTINCT] * np.float32(1 + 1e-5 * rng.random((2 * WINDOW, 1)))
                    at, name = START_NS + number // SOURCES_EACH * 60 * SECOND, truth[number % DISTINCT]
                    guess = Guess(
                        dict(zip(names, rng.dirichlet([0.2] * len(names)).tolist(), strict=True)), 0.5, {}
                    )
                    source, incident = f"pmu-{number % 100}", stable_id("i", "all", at)
                    event = Event(
                        stable_id("e", source, at), source, at, at + SECOND, "closed", name, 0.9, "model"
                    )
                    event.model, event.guess, event.incident = "v1", guess, incident
                    window = values[WINDOW // 4 : WINDOW // 4 + WINDOW]
                    findings.append(Finding(event, window, Capture(at - 2 * SECOND, values)))
                    events.put(store, event)
                    captures.save(store, event.id, window, findings[-1].capture)
                    if number % SOURCES_EACH == 0 and number < SOURCES_EACH * labelled:
                        labels.give(store, event, name, "set")
                queue.offer(store, findings)
        activate_a_model(store)
        started = time.perf_counter()
        waiting, taken_ms = review.waiting_count(store), 1000 * (time.perf_counter() - started)
        print(f"{count} events, {labelled} labels; {waiting} wait, counted in {taken_ms:.1f} ms")


def activate_a_model(store: Store) -> None:
    """So that the first sitting also bears the process in which a new model looks at all that waits."""
    chosen = stored_labels.examples(store)[:100]
    classifier = ExTPACLClassifier(default_signal(), random_state=0)
    classifier.fit(np.stack([one.window for one in chosen]), [one.name for one in chosen])
    items = [one.label.item for one in chosen]
    draft = versions.Draft(to_bytes(classifier), classifier.classes_.tolist(), "first", examples=items)
    activations.promote(store, versions.add(store, draft))


def read_page(terminal: int, mark: str) -> None:
    """Until the page whose header has the mark is there to its last line."""
    seen = b""
    while b" quit" not in seen.partition(mark.encode())[2]:
        if not select.select([terminal], [], [], 30)[0]:
            raise TimeoutError(f"the screen never showed {mark!r}")
        seen += os.read(terminal, 2**16)


def cpu_s(process: subprocess.Popen) -> float:
    """Of its main thread, on Linux."""
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / SECOND


def sit(folder: Path, columns: int, rows: int, moves: int) -> np.ndarray:
    """Wall and CPU seconds (1 + moves, 2): of opening, then of each move."""
    terminal, their_end = pty.openpty()
    fcntl.ioctl(their_end, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": str(columns), "LINES": str(rows)}
    command = [str(Path(sys.executable).with_name("gridcls")), "label"]
    started, used, times = time.perf_counter(), 0.0, []
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), their_end)
    with subprocess.Popen(command, cwd=folder, env=environment, **ends) as process:
        try:
            for done in range(moves + 1):
                read_page(terminal, f" {done} done")
                times.append((time.perf_counter() - started, cpu_s(process) - used))
                while select.select([terminal], [], [], 0.15)[0]:
                    os.read(terminal, 2**16)
                started, used = time.perf_counter(), cpu_s(process)
                os.write(terminal, b"q" if done == moves else b"23456789"[done % 8 :][:1])
            process.wait(10)
        finally:
            process.kill()
            os.close(terminal)
            os.close(their_end)
    return np.array(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--sittings", type=int, default=5)
    parser.add_argument("--moves", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), arguments.events, arguments.labels)
        for size in (80, 24), (160, 50):
            times = np.array([sit(Path(folder), *size, arguments.moves) for _ in range(arguments.sittings)])
            for name, part in ("opens", times[:, 0]), ("moves", times[:, 1:].reshape(-1, 2)):
                wall, cpu = 1000 * part.T
                print(
                    f"{size[0]}×{size[1]} {name} in {np.median(wall):.0f} ms (95th percentile "
                    f"{np.percentile(wall, 95):.0f}, worst {wall.max():.0f}, of {len(wall)}); "
                    f"CPU {np.median(cpu):.0f} ms; load average {os.getloadavg()[0]:.1f}"
                )


if __name__ == "__main__":
    main()
