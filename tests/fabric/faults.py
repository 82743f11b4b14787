"""Broken disks and stepped clocks for single processes, by preloading faults.c."""

import ctypes
import mmap
import sys
import tempfile
import zlib
from pathlib import Path

from rig import BUILD, ROOT, FabricTest, Member, free_port, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import Agent  # noqa: E402

KILL, HANG = -1, -2


def replica(member: Member, name: str) -> str:
    """Its text as it is on the member's disk."""
    path = member.state_dir / "replicas" / name
    return zlib.decompress(path.read_bytes().split(b"\n", 1)[1]).decode() if path.exists() else ""


class Faults:
    """Concerns the processes that have `environment`, and their files under `under`."""

    def __init__(self, under: Path, scratch: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=scratch, prefix="faults", delete=False) as file:
            file.truncate(40)
            self._plan = (ctypes.c_int64 * 5).from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment = {"FAULTS_PLAN": file.name, "FAULTS_UNDER": str(under),
                            "LD_PRELOAD": f"{BUILD}/rig/faults.so {BUILD}/rig/preload.so"}

    def step_clock(self, days: int) -> None:
        self._plan[0] += days * 86400

    def break_disk(self, fault: int, after: int = 0) -> None:
        """After so many steps, each one meets `fault`: KILL, HANG or an errno."""
        self._plan[2:4] = [after, 0]
        self._plan[1] = fault

    def slow_disk(self, seconds: float) -> None:
        """Every call takes so long, stat, open and read too, or until the disk is mended."""
        self._plan[3:] = [0, round(seconds * 1000)]

    def mend_disk(self) -> None:
        self._plan[1] = self._plan[4] = 0

    def struck(self) -> bool:
        return bool(self._plan[3])


class FaultTest(FabricTest):
    """A fabric with QoS, whose supervisors each have their entry in `faults`."""

    def begin(self, under: str = "state") -> list[Member]:
        """`under` is a directory of each member's; with "" its run_dir and log break too."""
        self.agent_port = free_port()
        fabric = self.build(options={"qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                             "agent_url": f"http://{{host}}:{self.agent_port}"}})
        self.faults = {member: Faults(member.directory / under, fabric.path)
                       for member in fabric.members}
        for member, faults in self.faults.items():
            member.environment = faults.environment
        members = fabric.start()
        wait_until(lambda: bool(members[0].status()["qos"]["recoloring"]), "recoloring begins")
        return members

    def start_agent(self, faults: Faults) -> Agent:
        return Agent(self.fabric.scratch, f"127.0.0.1:{self.agent_port}").start(
            "--public-key", f"{self.fabric.key_file}.pub", env=faults.environment)

    def add_job(self, member: Member, job: str) -> str:
        return member.cli("job", "add", job, "--gpus", "512", "--hosts", "127.0.0.1").stdout
