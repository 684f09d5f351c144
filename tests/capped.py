"""Runs the real `gridcls` command under caps on its time and its memory.

Both count from a process that has done its imports. Time is processor time, which a busy machine does not
stretch. A command that passes a cap is killed, so a fault that would take gigabytes takes none.
"""

import math
import os
import re
import resource
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.launch import _CONTEXT, _main

_HUNG_AFTER_S = 120


class Done(NamedTuple):
    returncode: int
    stdout: str
    stderr: str
    seconds: float
    megabytes: float


def capped(folder, *arguments, seconds=5, megabytes=200):
    """Fails the test if the command passes a cap, or ends in a traceback."""
    with tempfile.TemporaryDirectory() as scratch:
        stdout, stderr = Path(scratch, "out"), Path(scratch, "err")
        stdout.touch()
        stderr.touch()
        command = [str(argument) for argument in arguments], folder, dict(os.environ), stdout, stderr
        idle, peak, spent = (_CONTEXT.RawValue("d", math.inf) for _ in range(3))
        process = _CONTEXT.Process(target=_measured, args=(command, seconds, idle, peak, spent), daemon=True)
        process.start()
        deadline, grown = time.monotonic() + _HUNG_AFTER_S, 0.0
        while process.is_alive() and grown <= megabytes and time.monotonic() < deadline:
            grown = max(grown, _peak_megabytes(process.pid) - idle.value)
            process.join(0.01)
        process.kill()
        process.join()
        if peak.value < math.inf:
            grown = peak.value - idle.value
        done = Done(process.exitcode, stdout.read_text(), stderr.read_text(), spent.value, grown)
    assert done.megabytes <= megabytes, f"{arguments} took over {megabytes} MB"
    assert done.seconds <= seconds, f"{arguments} took over {seconds} s, or died ({done.returncode})"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _measured(command, seconds, idle, peak, spent):
    started = time.process_time()
    limit = math.ceil(started + seconds) + 1
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    idle.value = _peak_megabytes("self")
    try:
        _main(*command)
    finally:
        peak.value, spent.value = _peak_megabytes("self"), time.process_time() - started


def _peak_megabytes(pid):
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        found = None
    return int(found[1]) * 1024 / 1e6 if found else 0.0  # it has just ended
