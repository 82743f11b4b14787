"""One smwardend, with the OpenSM that it supervises."""

import json
import signal
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

from .opensm import SmHost, is_running, send_signal
from .scratch import BUILD, Command, free_port
from .waiting import PATIENCE, wait_until
from .web import request

if TYPE_CHECKING:
    from .fabric import Fabric


class Member(SmHost):
    def __init__(self, fabric: "Fabric", name: str, host: str, priority: int) -> None:
        super().__init__(fabric, name, host, priority)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = self.directory / "smwarden.yaml"
        self.state_dir, self.run_dir = self.directory / "state", self.directory / "run"
        self.log = self.directory / "smwardend.log"
        self.options: dict[str, Any] = {}  # added to its entry under `members`
        self.environment: dict[str, str] = {}  # added to the supervisor's
        self.programs = BUILD / "bin"  # another release's, to test an upgrade
        self.process: Optional[subprocess.Popen[str]] = None
        self._reader = ""

    def token(self, *role: str) -> str:
        """What `smwarden token ROLE` gives on this member."""
        return self.fabric.scratch.run([BUILD / "bin/smwarden", "-c", self.config, "--node",
                                        self.name, "token", *role], check=False).stdout.strip()

    def take_read_token(self) -> None:
        """For get(); a new cluster key needs a new one. An older release has neither it nor TLS."""
        is_open = self.programs != BUILD / "bin" or '"open_reads": true' in self.config.read_text()
        self._reader = "" if is_open else self.token("read")

    def start(self, wrapper: Command = ()) -> "Member":
        """Starts the supervisor, and waits for nothing."""
        self._note("supervisor starts")
        self.fabric.make_key()
        self.take_read_token()
        self.fabric.observer.watch(self.host)
        self.process = self.fabric.spawn(
            self.host,
            [*wrapper, self.programs / "smwardend", "-c", self.config, "--node", self.name],
            self.log, self.environment)
        return self

    def supervisor_pid(self) -> Optional[int]:
        return self.process.pid if self.process and self.process.poll() is None else None

    def opensm_pid(self) -> Optional[int]:
        try:
            pid = int((self.run_dir / "opensm.pid").read_text().split()[0])
            environment = Path(f"/proc/{pid}/environ").read_bytes()
        except (OSError, ValueError, IndexError):
            return None
        # The file may be stale, and its number someone else's by now.
        ours = f"SIM_DIR={self.fabric.path}\0".encode() in environment
        return pid if ours and is_running(pid) else None

    def pids(self) -> list[int]:
        return list(filter(None, [self.supervisor_pid(), self.opensm_pid()]))

    def signal_supervisor(self, number: int) -> None:
        self._note(f"supervisor gets {signal.Signals(number).name}")
        send_signal(self.supervisor_pid(), number)

    def stop_supervisor(self, number: int = signal.SIGTERM) -> int:
        """Ends the supervisor alone, and returns its exit status."""
        assert self.process
        self.signal_supervisor(number)
        return self.process.wait(PATIENCE)

    def kill_supervisor(self) -> None:
        self.stop_supervisor(signal.SIGKILL)

    def start_on_small_disk(self, megabytes: int) -> Path:
        """Starts it with state_dir on a file system of its own. Returns the way to that."""
        self.state_dir.mkdir(exist_ok=True)
        mount = f'mount -t tmpfs -o size={megabytes}m,mode=700 small "$0" && exec "$@"'
        self.start(["unshare", "--map-root-user", "--mount", "sh", "-c", mount, self.state_dir])
        wait_until(self.status, f"{self} answers")
        return Path(f"/proc/{self.supervisor_pid()}/root{self.state_dir}")

    def power_on(self) -> None:
        self.plug()
        self.start()

    def cli(self, *words: str, check: bool = True,
            timeout: float = 120) -> "subprocess.CompletedProcess[str]":
        """Runs `smwarden WORDS` on this member's host."""
        return self.fabric.run(
            self.host, [self.programs / "smwarden", "-c", self.config, "--node", self.name, *words],
            check=check, timeout=timeout)

    def ask(self, path: str) -> tuple[int, str]:
        return request("GET", self.url + path, token=self._reader, timeout=5)

    def get(self, path: str) -> str:
        """The body of an HTTP answer; empty if the supervisor does not answer."""
        status, body = self.ask(path)
        assert status < 400, f"{self} answers {path} with {status}: {body}"
        return body

    def status(self) -> dict[str, Any]:
        """/v1/status; empty if the supervisor does not answer."""
        return dict(json.loads(self.get("/v1/status") or "{}"))

    def view_of(self, other: SmHost) -> dict[str, Any]:
        """The entry for a member in this one's status."""
        members = self.status().get("members", [])
        return next((entry for entry in members if entry["name"] == other.name), {})

    def await_role(self, other: SmHost, *roles: str) -> None:
        wait_until(lambda: self.view_of(other).get("role") in roles,
                   f"{self} calls {other} {' or '.join(roles)}")

    def check(self) -> str:
        """`smwarden check` as its exit status, a space and its output."""
        result = self.cli("check", check=False)
        return f"{result.returncode} {result.stdout}{result.stderr}"

    def journal(self) -> str:
        return self.get("/v1/events")

    def metrics(self) -> dict[str, float]:
        samples = (line.rpartition(" ") for line in self.get("/metrics").splitlines()
                   if line and not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}
