"""An OpenSM on a simulated host, and the ways in which it can fail."""

import contextlib
import os
import select
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Optional

from .waiting import PATIENCE, wait_until

if TYPE_CHECKING:
    from .fabric import Fabric

DEFAULT_PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\n"
ISOLATING = "Default=0x7fff, ipoib : ALL=limited, SELF=full;\n"
NVIDIA_STAND_IN = Path(__file__).resolve().parents[1] / "nvidia/opensm"
PLUGIN_CONF = "event_plugin_name smwarden-takeover\n"


def is_running(pid: int) -> bool:
    """True until its last thread has gone, which /proc/PID/stat does not tell."""
    try:
        fd = os.pidfd_open(pid)
    except OSError:
        return False
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    ended = poller.poll(0)
    os.close(fd)
    return not ended


def send_signal(pid: Optional[int], number: int) -> None:
    if pid:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class SmHost:
    """What a supervised and a plain OpenSM have in common."""

    def __init__(self, fabric: "Fabric", name: str, host: str, priority: int) -> None:
        self.fabric, self.name, self.host, self.priority = fabric, name, host, priority
        self.guid = fabric.cabling.nodes[host].guid
        self.directory = fabric.path / name
        self.directory.mkdir(exist_ok=True)
        self.opensm_conf = self.directory / "opensm.conf"
        self.partitions = self.directory / "partitions.conf"
        self.opensm_log = self.directory / "opensm.log"

    def __repr__(self) -> str:
        return self.name

    def configure(self, opensm_conf: str = "", partitions: Optional[str] = None) -> None:
        """Writes this host's own opensm.conf, and its partitions file if one is given."""
        if partitions is not None or not self.partitions.exists():
            self.partitions.write_text(DEFAULT_PARTITIONS if partitions is None else partitions)
        # Another build may dump into /var/log.
        dumps = f"dump_files_dir {self.directory}\n" if self.fabric.opensm else ""
        self.opensm_conf.write_text(
            f"partition_config_file {self.partitions}\n{dumps}{opensm_conf}\n")

    def opensm_pid(self) -> Optional[int]:
        raise NotImplementedError

    def pids(self) -> list[int]:
        """Every process of this host."""
        return list(filter(None, [self.opensm_pid()]))

    def state(self) -> Optional[str]:
        """The SM's state as the observer sees it, or None if it does not answer."""
        return self.fabric.observer.state(self.host)

    def await_state(self, *states: Optional[str], timeout: float = PATIENCE) -> None:
        wait_until(lambda: self.state() in states, f"{self} is {' or '.join(map(str, states))}",
                   timeout)

    def log_count(self, text: str) -> int:
        """How often OpenSM has logged `text`."""
        return sum(log.read_text(errors="replace").count(text)
                   for log in self.directory.glob("opensm.log*"))

    def elections(self) -> int:
        return self.log_count("Entering MASTER state")

    def sweeps(self) -> int:
        """How many heavy sweeps have routed the fabric."""
        return self.log_count("tables configured on all switches")

    def changes(self) -> int:
        """How many Sets of this host's OpenSM another node has answered."""
        return self.fabric.simulator.traffic(self.host, "opensm").changes

    def _note(self, what: str) -> None:
        self.fabric.observer.note(f"rig: {self} {what}")

    def _kill(self, pids: list[int]) -> None:
        for pid in pids:
            send_signal(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, pids)), f"{pids} have died")
        self.fabric.observer.forget(self.host)

    def _running_opensm(self) -> int:
        return wait_until(self.opensm_pid, f"OpenSM runs on {self}")

    def signal_opensm(self, number: int) -> None:
        self._note(f"OpenSM gets {signal.Signals(number).name}")
        send_signal(self._running_opensm(), number)

    def kill_opensm(self) -> None:
        self._note("OpenSM killed")
        self._kill([self._running_opensm()])

    def freeze(self) -> None:
        """The host stops, with its link up."""
        self._note("freezes")
        for pid in self.pids():
            send_signal(pid, signal.SIGSTOP)

    def thaw(self) -> None:
        self._note("thaws")
        for pid in reversed(self.pids()):
            send_signal(pid, signal.SIGCONT)

    def power_off(self) -> None:
        """The host dies without a word, and its link with it."""
        self.freeze()
        self.unplug()
        self._kill(self.pids())

    def unplug(self) -> None:
        self._note("loses its link")
        self.fabric.links.unplug(self.host)

    def plug(self) -> None:
        self._note("gets its link back")
        self.fabric.links.plug(self.host)

    def ignore_sa(self) -> None:
        """The running OpenSM still answers SMInfo, but no SA query."""
        self._note("ignores SA queries")
        self.fabric.impair(self.host, pid=self._running_opensm(), drop_sa=True)

    def neglect_ports(self) -> None:
        """The running OpenSM answers everything, but notices and activates no new port."""
        self._note("neglects new ports")
        self.fabric.impair(self.host, pid=self._running_opensm(), neglect_ports=True)

    def stall_next_routing(self, seconds: float, busy: bool) -> Path:
        """Its next routing holds the subnet lock for so long, computing or asleep.

        Returns a file that vanishes when the stall begins.
        """
        order = self.fabric.simulator.host_directory(self.host) / "stall"
        order.with_suffix(".new").write_text(f"{'spin' if busy else 'idle'} {seconds}\n")
        return order.with_suffix(".new").rename(order)

    def stall_routing(self, seconds: float, busy: bool) -> None:
        """Starts such a routing now."""
        order = self.stall_next_routing(seconds, busy)
        self.signal_opensm(signal.SIGHUP)
        wait_until(lambda: not order.exists(), f"{self} is routing")

    def stop_sweeping(self) -> None:
        """The running OpenSM answers everything, but never sweeps again."""
        order = self.fabric.simulator.host_directory(self.host) / "stall-sweeper"
        order.with_suffix(".new").write_text("idle 3600\n")
        order.with_suffix(".new").rename(order)
        self.signal_opensm(signal.SIGHUP)
        wait_until(lambda: not order.exists(), f"{self} has stopped sweeping")

    def swamp(self) -> None:
        """Sends more path queries than OpenSM has threads, as hosts do. While it is routing, they
        all wait for its lock, and SMInfo waits for them."""
        self._note("gets a burst of path queries")
        self.fabric.observer.send_path_queries(2 * (os.cpu_count() or 1))


class PlainOpenSM(SmHost):
    """OpenSM with no supervisor: a baseline, or a stranger."""

    _pid: Optional[int] = None

    def start(self) -> "PlainOpenSM":
        self._note("starts plain OpenSM")
        self.fabric.observer.watch(self.host)
        with self.opensm_conf.open("a") as conf:
            conf.write("force_log_flush TRUE\n")
        self._pid = self.fabric.spawn(
            self.host, [self.fabric.opensm or "opensm", "-F", self.opensm_conf,
                        "-g", f"{self.guid:#x}", "-p", str(self.priority), "-f", self.opensm_log],
            self.directory / "opensm.out").pid
        return self

    def opensm_pid(self) -> Optional[int]:
        return self._pid if self._pid and is_running(self._pid) else None
