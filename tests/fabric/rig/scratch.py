"""A scratch directory, and processes that cannot outlive it."""

import contextlib
import os
import random
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence, Union

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SMWARDEN_BUILD", ROOT / "build")).resolve()

Command = Sequence[Union[str, Path]]

_reservations: list[socket.socket] = []


def free_port() -> int:
    """A loopback port, free for TCP and UDP, that no other rig is given while this process runs."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)  # below the ephemeral ports
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0smwarden-rig-port-{port}")
            for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                with socket.socket(socket.AF_INET, kind) as trial:
                    trial.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port


class Scratch:
    """Every process that inherits `environment` is killed by close(), or when the test dies."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="smwarden-rig-"))
        self._children: list[subprocess.Popen[str]] = []
        self._janitor = subprocess.Popen(
            [sys.executable, "-IS", Path(__file__).with_name("janitor.py"), self.path],
            stdin=subprocess.PIPE, start_new_session=True)
        self.environment = {
            **os.environ,
            "SIM_DIR": str(self.path),
            "PATH": f"{BUILD}/bin:{os.environ['PATH']}:/usr/sbin:/sbin",
        }
        self.environment.pop("NOTIFY_SOCKET", None)

    def spawn(self, command: Command, log: Path, env: Optional[Mapping[str, str]] = None,
              **options: Any) -> "subprocess.Popen[str]":
        """Starts a process in the background, appending its output to `log`."""
        with open(log, "a") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output,
                       "cwd": self.path, **options}
            child = subprocess.Popen(command, env={**self.environment, **(env or {})}, text=True,
                                     start_new_session=True, **options)
        self._children.append(child)
        return child

    def run(self, command: Command, env: Optional[Mapping[str, str]] = None, check: bool = True,
            timeout: float = 120, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        """Runs a command to its end. With `check`, a failure is an error that shows the output."""
        result = subprocess.run(command, env={**self.environment, **(env or {})}, cwd=self.path,
                                input=stdin, capture_output=True, encoding="utf-8",
                                errors="replace", timeout=timeout)
        if check and result.returncode != 0:
            raise AssertionError(f"{' '.join(map(str, command))} exited with "
                                 f"{result.returncode}:\n{result.stdout}{result.stderr}")
        return result

    def logs(self, lines: int = 40) -> str:
        """The end of every *.log file."""
        parts = []
        for log in sorted(self.path.rglob("*.log")):
            if tail := log.read_text(errors="replace").splitlines()[-lines:]:
                parts += [f"--- {log.relative_to(self.path)}", *tail]
        return "\n".join(parts)

    def close(self) -> None:
        if self._janitor.returncode is not None:
            return
        self._janitor.communicate()
        for child in self._children:
            child.kill()
            child.wait()
            for pipe in filter(None, (child.stdin, child.stdout)):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
