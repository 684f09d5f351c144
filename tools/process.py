"""Local servers as child processes that cannot outlive their parent."""

import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)
        ]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_for(check: Callable[[], T], what: str, timeout_s: float = 120) -> T:
    """The first true result of `check`. A slow check is made less often, to leave time for what it awaits."""
    asked_at = time.monotonic()
    deadline = asked_at + timeout_s
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(min(max(0.1, time.monotonic() - asked_at), 1))
        asked_at = time.monotonic()
    return result


class Server:
    """Starts at once, and appends its output to `log`."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=environment,
                start_new_session=True,
            )
        # The pipe closes however this process ends, even by SIGKILL, and the guard then ends the server.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {self._process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_for(self, check: Callable[[], T], what: str, timeout_s: float = 120) -> T:
        """Like `wait_for`, but gives up if the server ends, and shows its log."""

        def check_while_running() -> T:
            if self._process.poll() is not None:
                raise ChildProcessError(f"exit status {self._process.returncode} while waiting for {what}")
            return check()

        try:
            return wait_for(check_while_running, what, timeout_s)
        except (ChildProcessError, TimeoutError) as error:
            error.add_note(self._log.read_text(errors="replace")[-3000:])
            raise

    def stop(self, patience_s: float = 30) -> None:
        self._process.terminate()
        try:
            self._process.wait(patience_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._guard.kill()
        self._guard.__exit__(None, None, None)
        self._process.wait()
