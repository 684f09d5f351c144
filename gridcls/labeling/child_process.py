"""The process in which the daemon learns, and the handle by which the daemon holds it.

It is a fresh interpreter, since Kafka clients hang after a fork. It reads its settings as one line of
standard input, writes its outcome to standard output, and ends as soon as standard input closes, which
the system sees to if the daemon dies.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import asdict
from typing import Literal

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.labeling.learning.candidates import BusyError
from gridcls.labeling.learning.fine_tune import train
from gridcls.labeling.learning.pool import update_prototypes
from gridcls.store.database import Store

Job = Literal["fine_tune", "prototypes"]

# Only these sections travel: they hold no secret, and fit in a pipe, so that writing never blocks.
_SECTIONS = {"signal", "window", "events", "learning", "store"}
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class ChildProcess:
    def __init__(self, job: Job, settings: Settings, started_at: float) -> None:
        self.job, self.started_at = job, started_at
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gridcls.labeling.child_process", job],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | _ONE_THREAD,
            process_group=0,  # Ctrl-C is for the daemon, which then stops this in good order
        )
        assert self.process.stdin
        with contextlib.suppress(ProcessLookupError, PermissionError, BrokenPipeError):
            self.process.stdin.write(settings.model_dump_json(include=_SECTIONS).encode() + b"\n")
            own = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PROCESS, self.process.pid, own + settings.learning.niceness)

    def outcome(self) -> tuple[str, str] | None:
        """Its result and the reason, or None while it runs. The result may also be "busy" or "failed"."""
        if self.process.poll() is None:
            return None
        assert self.process.stdout
        written = self.process.stdout.read()
        self.stop()
        try:
            told = json.loads(written)
        except ValueError:
            return "failed", f"The trainer ended with status {self.process.returncode}."
        return told["result"], " ".join(filter(None, [told.get("version"), told["reason"]]))

    def stop(self) -> None:
        """Safe at any moment: a version counts only once it is whole."""
        with self.process:
            self.process.kill()


def main(job: str) -> None:
    settings = Settings.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # What a library prints must not be taken for the outcome, or fill the pipe.
    with os.fdopen(os.dup(1), "w") as result:
        os.dup2(2, 1)
        try:
            with Store(settings) as store:
                told = asdict(train(store) if job == "fine_tune" else update_prototypes(store))
        except UserError as error:
            told = {"result": "busy" if isinstance(error, BusyError) else "failed", "reason": str(error)}
        json.dump(told, result)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
