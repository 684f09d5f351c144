"""The process in which the daemon learns or the screen rescores, and the handle by which they hold it.

It is a fresh interpreter, since Kafka clients hang after a fork. It reads its settings as one line of
standard input, writes its outcome to standard output, and ends as soon as standard input closes, which
the system sees to if the parent dies.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import asdict
from typing import Literal, cast

from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.labeling.learning.candidates import BusyError
from gridcls.store import versions
from gridcls.store.database import Store

Job = Literal["fine_tune", "prototypes", "rescore"]

# Only these sections travel: they hold no secret, and fit in a pipe, so that writing never blocks.
_SECTIONS = {"signal", "signals", "window", "events", "learning", "store"}
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class ChildProcess:
    def __init__(self, job: Job, settings: Settings, started_at: float, kind: Kind | None = None) -> None:
        """`settings` are the whole installation's, and `kind` says for which model the job is."""
        self.job, self.started_at, self.kind = job, started_at, kind or settings.signal.kind
        for_screen = job == "rescore"  # an operator waits for it, and its stderr would spoil the page
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gridcls.labeling.child_process", job, self.kind],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if for_screen else None,
            bufsize=0,
            env=os.environ | _ONE_THREAD,  # the daemon needs the other cores
            process_group=0,  # Ctrl-C is for the parent, which then stops this in good order
        )
        assert self.process.stdin
        with contextlib.suppress(ProcessLookupError, PermissionError, BrokenPipeError):
            self.process.stdin.write(settings.model_dump_json(include=_SECTIONS).encode() + b"\n")
            if not for_screen:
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


def main(job: str, kind: Kind) -> None:
    settings = Settings.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # What a library prints must not be taken for the outcome, or fill the pipe.
    with os.fdopen(os.dup(1), "w") as result:
        os.dup2(2, 1)
        try:
            with Store(settings) as store:
                told = _run(job, store.of_kind(kind))
        except UserError as error:
            told = {"result": "busy" if isinstance(error, BusyError) else "failed", "reason": str(error)}
        json.dump(told, result)


def _run(job: str, store: Store) -> dict[str, str]:
    # Imported here, since the parents need none of the jobs, and `rescoring` imports this module.
    from gridcls.labeling.learning import fine_tune, pool
    from gridcls.labeling.review.rescoring import rescore

    if job != "rescore":
        return asdict(fine_tune.train(store) if job == "fine_tune" else pool.update_prototypes(store))
    if active := versions.active_id(store):
        rescore(store, versions.load(store, active), versions.examples_of(store, active))
    return {"result": "done", "reason": ""}


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1], cast(Kind, sys.argv[2]))
