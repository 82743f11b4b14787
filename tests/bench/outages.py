"""Outages of plain and supervised OpenSM, measured from a third host."""

import contextlib
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Callable, Iterator, Sequence

from rig import STANDBY, Fabric, Member, PlainOpenSM
from rig.opensm import SmHost
from usage import cpu_seconds

FAST_POLLING = "sminfo_polling_timeout 100\npolling_retry_number 3\n"
TIMEOUT = 1200
IDLE_SHARE = 0.03  # of a core, per host

Fault = Callable[[SmHost], None]


def kill(master: SmHost) -> None:
    master.signal_opensm(signal.SIGKILL)


def outage(master: SmHost, fault: Fault, interval: float = 0.005) -> float:
    """Seconds from the fault to the first path answer from another SM."""
    observer = master.fabric.observer
    start = time.monotonic()
    fault(master)
    return observer.await_sa(TIMEOUT, interval, other_than=master.host) - start


def await_idle(sms: Sequence[SmHost], seconds: float = 0.5, share: float = IDLE_SHARE) -> None:
    """Waits until the SMs and their supervisors have stopped sweeping and reading tables."""
    while True:
        before = {pid: cpu_seconds(pid) for sm in sms for pid in sm.pids()}
        time.sleep(seconds)
        used = sum(cpu_seconds(pid) - start for pid, start in before.items())
        if used < share * max(len(sms), 2) * seconds:
            return


def settle(fabric: Fabric) -> Member:
    """Waits until the members are ready, and have stayed so until idle. Returns the master."""
    fabric.await_ready(TIMEOUT)
    await_idle(fabric.members, 1)
    return fabric.await_ready(TIMEOUT)


def supervised_outage(fabric: Fabric) -> float:
    seconds = outage(settle(fabric), kill)
    settle(fabric)
    return seconds


def logged_at(sm: SmHost, text: str) -> list[float]:
    """The times, as time.time() counts them, at which OpenSM logged `text`."""
    year = datetime.now().year
    return [datetime.strptime(f"{year} {line[:22]}", "%Y %b %d %H:%M:%S %f").timestamp()
            for line in sm.opensm_log.read_text(errors="replace").splitlines() if text in line]


class PlainPair:
    """Two plain OpenSMs that change places at each failover."""

    def __init__(self, fabric: Fabric, opensm_conf: str = "") -> None:
        self.fabric = fabric
        self.master: PlainOpenSM = fabric.plain_opensm("sm1", 15, opensm_conf)
        fabric.await_master(self.master, timeout=TIMEOUT)
        self.standby = fabric.plain_opensm("sm2", 14, opensm_conf)
        self._await_standby()

    def _await_standby(self) -> None:
        self.standby.await_state(STANDBY, timeout=TIMEOUT)
        await_idle([self.master, self.standby])

    def kill_and_order_discovery(self, master: SmHost) -> None:
        """The floor: no detection at all."""
        kill(master)
        self.fabric.observer.order_discovery(self.standby.host)

    def swap(self) -> None:
        """Restarts the dead master below the new one. Priorities run out after 14 times."""
        self.master, self.standby = self.standby, self.master
        self.standby.priority = self.master.priority - 1
        self.standby.start()
        self._await_standby()

    def measure(self, fault: Fault) -> float:
        seconds = outage(self.master, fault)
        self.swap()
        return seconds


@contextlib.contextmanager
def overlapped_defaults(topology: str, faults: Sequence[Fault]
                        ) -> Iterator[list[tuple[PlainPair, float]]]:
    """Plain OpenSM's outage under each fault, with its default polling.

    It only waits, for a minute, so each fault gets a fabric of its own and the waits overlap.
    """
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(faults)) as pool:
        pending = []
        for fault in faults:
            pair = PlainPair(stack.enter_context(Fabric(topology)))
            pending.append((pair, pool.submit(outage, pair.master, fault, 0.1)))
        yield [(pair, future.result()) for pair, future in pending]


class Report:
    """Prints figures, and remembers whether each met its target."""

    def __init__(self, title: str) -> None:
        self.missed = 0
        print(title, flush=True)

    def line(self, label: str, text: str) -> None:
        print(f"  {label:<52} {text}", flush=True)

    def seconds(self, label: str, samples: Sequence[float]) -> None:
        self.line(label, f"median {statistics.median(samples):7.3f} s   worst {max(samples):7.3f} s"
                         f"   of {len(samples)}")

    def target(self, label: str, value: float, limit: float, unit: str = "") -> None:
        self.missed += value > limit
        self.line(label, f"{round(value, 2):g}{unit}   (at most {limit:g}{unit}: "
                         f"{'MISSED' if value > limit else 'met'})")

    def over_floor(self, samples: Sequence[float], floor: Sequence[float], limit_ms: int) -> None:
        excess = statistics.median(samples) - statistics.median(floor)
        self.target("smwarden's median over the floor's", round(excess * 1000), limit_ms, " ms")

    def exit_status(self) -> int:
        return int(self.missed > 0)
