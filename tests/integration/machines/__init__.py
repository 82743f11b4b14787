"""SM nodes that each run a real systemd, in namespaces of their own, on the simulated fabric."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Optional

from rig import BUILD, ROOT, Fabric, FabricTest, Member, wait_until
from rig.opensm import SmHost, is_running

CONFIG = "/etc/smwarden/rail0.yaml"
UNIT = "smwardend@rail0"


def _own_cgroup() -> Path:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    root = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    return Path(root + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


class Machine(SmHost):
    """Stands in for a member of the rig. Its management address is 192.0.2.NUMBER, on eth0."""

    def __init__(self, member: Member, number: int) -> None:
        super().__init__(member.fabric, member.name, member.host, member.priority)
        self.address = f"192.0.2.{number}"
        self.fabric.simulator.environment(self.host)
        self.fabric.observer.watch(self.host)
        self._cgroup = _own_cgroup() / f"{self.fabric.path.name}-{self.name}"
        self._cgroup.mkdir()
        self.process = self.fabric.scratch.spawn(
            ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup,
             "unshare", "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--kill-child",
             Path(__file__).with_name("boot"), self.fabric.path, self.name],
            self.directory / "boot.log")
        self.init = 0

    def await_boot(self) -> None:
        def systemd() -> int:
            assert self.process.poll() is None, f"{self} did not boot"
            return next((pid for pid in self.pids()
                         if Path(f"/proc/{pid}/root/run/systemd/private").exists()
                         and self._read(f"/proc/{pid}/cgroup").endswith("/init.scope\n")
                         and self._read(f"/proc/{pid}/comm") == "systemd\n"), 0)

        self.init = wait_until(systemd, f"systemd runs on {self}")
        self.sh("systemctl is-system-running --wait; ip link set lo up")

    @staticmethod
    def _read(path: object) -> str:
        try:
            return Path(str(path)).read_text()
        except OSError:
            return ""

    def pids(self) -> list[int]:
        return [int(pid) for directory, _, _ in os.walk(self._cgroup)
                for pid in self._read(f"{directory}/cgroup.procs").split()]

    def pid_of(self, program: str) -> Optional[int]:
        """The oldest such process in one of this machine's units, as the test sees it."""
        return min((pid for pid in self.pids() if is_running(pid)
                    and self._read(f"/proc/{pid}/comm") == f"{program}\n"), default=None)

    def opensm_pid(self) -> Optional[int]:
        return self.pid_of("opensm")

    def path(self, name: str) -> Path:
        return Path(f"/proc/{self.init}/root{name}")

    def log_count(self, text: str) -> int:
        return sum(log.read_text(errors="replace").count(text)
                   for log in self.path("/var/log/smwarden").glob("opensm.log*"))

    def run(self, script: str, check: bool = True) -> "subprocess.CompletedProcess[str]":
        """Runs a shell script as root on this machine."""
        return self.fabric.scratch.run(
            ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup / "init.scope",
             "nsenter", "--all", f"--target={self.init}", "env", "-i", "SIM_DIR=/sim",
             f"SIM_HOST={self.host}", "LD_PRELOAD=/sim/preload.so",
             "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "sh", "-c", script],
            check=check)

    def sh(self, script: str) -> str:
        return self.run(script).stdout.strip()

    def status(self) -> dict[str, Any]:
        result = self.run(f"smwarden -c {CONFIG} status --json", check=False)
        return {} if "members" not in result.stdout else dict(json.loads(result.stdout))

    def unit(self, setting: str, unit: str = UNIT) -> str:
        return self.sh(f"systemctl show --value -p {setting} {unit}")

    def install(self, source: Path = ROOT, build: Path = BUILD, *more_targets: str) -> None:
        """`make install`, of what has been built already."""
        self.fabric.scratch.run(["make", "-C", source, "-o", "programs", "install", *more_targets,
                                 f"BUILD={build}", f"DESTDIR={self.directory}/stage"],
                                {"MAKEFLAGS": ""})
        self.sh(f"cp -r /sim/{self.name}/stage/* / && systemd-sysusers smwarden-agent.conf")

    def logs(self) -> str:
        if self.process.poll() is not None or not self.init:
            return ""
        return f"--- {self}\n" + self.run(
            "journalctl -n 60 -o short-precise; tail -n 40 /var/log/smwarden/pacemaker/*; "
            "smwarden --all status", check=False).stdout

    def close(self) -> None:
        self.process.kill()

        def removed() -> bool:
            for directory, _, _ in os.walk(self._cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(directory)
            return not self._cgroup.exists()

        wait_until(removed, f"{self} is gone")


class MachineTest(FabricTest):
    machines: list[Machine] = []

    def boot(self, install: bool = True, **settings: Any) -> list[Machine]:
        """Two machines with rail0 configured, and nothing started."""
        if os.geteuid() != 0:
            self.skipTest("booting systemd in namespaces needs root")
        fabric: Fabric = self.build()
        fabric.path.chmod(0o755)
        fabric.make_key()
        shutil.copy(BUILD / "rig/preload.so", fabric.path)
        self.machines = []
        for number, member in enumerate(fabric.members, 1):
            self.machines.append(Machine(member, number))
            self.addCleanup(self.machines[-1].close)
        for machine in self.machines:
            machine.await_boot()
        first, second = self.machines
        fabric.scratch.run(["ip", "link", "add", "eth0", "netns", str(first.init), "type", "veth",
                            "peer", "name", "eth0", "netns", str(second.init)])
        for machine in self.machines:
            machine.sh(f"ip address add {machine.address}/24 dev eth0 && ip link set eth0 up && "
                       "mkdir /etc/smwarden && cp -p /sim/cluster.key* /etc/smwarden")
            self.configure(machine, **settings)
            if install:
                machine.install()
        return self.machines

    def configure(self, machine: Machine, **settings: Any) -> None:
        members = [{"name": peer.name, "address": f"{peer.address}:9470",
                    "port_guid": f"{peer.guid:#018x}", "priority": peer.priority}
                   for peer in self.machines]
        config = {"cluster": "rail0", "members": members,
                  "opensm": {"log": "/var/log/smwarden/opensm.log"}, **settings}
        machine.path(CONFIG).write_text(
            "".join(f"{key}: {json.dumps(value)}\n" for key, value in config.items()))

    def await_ready(self, master: Machine) -> None:
        self.fabric.await_master(master)
        for machine in self.machines:
            machine.sh("smwarden check --wait --timeout 40s")

    def start_units(self) -> None:
        for machine in self.machines:
            machine.sh(f"systemctl start {UNIT}")
        self.await_ready(self.machines[0])

    def failure_logs(self) -> str:
        return "\n".join([super().failure_logs(), *(machine.logs() for machine in self.machines)])
