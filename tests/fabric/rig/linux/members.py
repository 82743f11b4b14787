"""Members that run in a guest, on the kernel's own umad and issm, with no preload of the rig."""

import shlex
import signal
import subprocess
import time
from pathlib import Path
from typing import Optional

from ..fabric import Fabric
from ..member import Member
from ..scratch import BUILD, Command
from ..waiting import wait_until
from .guest import Guest


class GuestMember(Member):
    """It can be started, asked, frozen and thawed, and have its OpenSM killed.

    Its processes are not this machine's, so it shows the rest of the rig no pid.
    """

    def __init__(self, guest: Guest, member: Member) -> None:
        super().__init__(member.fabric, member.name, member.host, member.priority)
        self.guest = guest
        self.adapter = next(each for each in guest.adapters if each.host == self.host)
        self.state_dir, self.run_dir = Path(f"/run/{self}/state"), Path(f"/run/{self}/run")
        self._supervisor = ""

    def _command(self, program: str, *words: str) -> str:
        return shlex.join([str(self.programs / program), "-c", str(self.config),
                           "--node", self.name, *words])

    def start(self, wrapper: Command = ()) -> "GuestMember":
        self._note("supervisor starts")
        self.fabric.observer.watch(self.host)
        self._supervisor = self.guest.run(
            f"busybox mkdir -p /run/{self}; LD_LIBRARY_PATH={BUILD}/lib "
            f"{shlex.join(map(str, wrapper))} {self._command('smwardend')} >>{self.log} 2>&1 & "
            "echo $!").stdout.strip()
        return self

    def cli(self, *words: str, check: bool = True,
            timeout: float = 120) -> "subprocess.CompletedProcess[str]":
        return self.guest.run(f"busybox timeout {timeout:.0f} {self._command('smwarden', *words)}",
                              check)

    def get(self, path: str) -> str:
        """Rests for as long as it took, so that polling leaves the guest time for its work."""
        start = time.monotonic()
        result = self.guest.run(f"busybox timeout 20 busybox wget -qO- "
                                f"{shlex.quote(self.url + path)}", check=False)
        time.sleep(time.monotonic() - start)
        return "" if result.returncode else result.stdout

    def opensm_pid(self) -> Optional[int]:
        return None

    def _opensm_in_guest(self) -> str:
        def read() -> str:
            return self.guest.run(f"read pid rest <{self.run_dir}/opensm.pid; kill -0 $pid && "
                                  "echo $pid", check=False).stdout.strip()

        return wait_until(lambda: pid if (pid := read()).isdigit() else None,
                          f"OpenSM runs on {self}")

    def opensm_files(self) -> str:
        """What its OpenSM has mapped and opened."""
        process = f"/proc/{self._opensm_in_guest()}"
        return self.guest.run(f"busybox cat {process}/maps; busybox ls -l {process}/fd").stdout

    def _signal(self, number: signal.Signals, *pids: str) -> None:
        self.guest.run(f"kill -{number.value} {' '.join(pids)}")

    def kill_opensm(self) -> None:
        self._note("OpenSM killed")
        self._signal(signal.SIGKILL, self._opensm_in_guest())
        self.fabric.observer.forget(self.host)

    def freeze(self) -> None:
        self._note("freezes")
        self._signal(signal.SIGSTOP, self._supervisor, self._opensm_in_guest())

    def thaw(self) -> None:
        self._note("thaws")
        self._signal(signal.SIGCONT, self._opensm_in_guest(), self._supervisor)


def move_into(guest: Guest, fabric: Fabric) -> list[GuestMember]:
    """Replaces the fabric's members, which must not have been started."""
    members = [GuestMember(guest, member) for member in fabric.members]
    fabric.members = list(members)
    # The shared directory can hold no socket, and its files are not the guest's root's.
    fabric.reconfigure({"state_dir": "/run/{node}/state", "run_dir": "/run/{node}/run",
                        "key_file": "/run/cluster.key"})
    fabric.make_key()
    guest.run(f"busybox cp {fabric.key_file} /run/cluster.key")
    return members
