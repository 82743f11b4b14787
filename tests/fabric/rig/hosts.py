"""The hub's quick hosts, which treat the SA as Linux does. See hub/kernels.h."""

import time
from typing import TYPE_CHECKING, Iterable, NamedTuple, Sequence

from .waiting import PATIENCE, wait_until

if TYPE_CHECKING:
    from .fabric import Fabric


class LinuxHost(NamedTuple):
    """Times are on time.monotonic()."""

    sm_lid: int  # at which its kernel asks, whatever its port holds
    broadcast_lid: int  # zero while it is not in that group
    joined_at: float
    reregistrations: int
    reregistered_at: float
    reached: int  # how often it has reached its peer
    paths_differ: bool
    longest_pause: float  # between two such times
    gaps: list[tuple[float, float]]  # the pauses with two failed attempts or more


class LinuxHosts:
    """Brings IPoIB up on `hosts`, by default all but the members' and the observer's."""

    def __init__(self, fabric: "Fabric", askers: Sequence[str] = (),
                 hosts: Iterable[str] = (), pkey: int = 0x7fff) -> None:
        self._fabric, self._hub, self._pkey = fabric, fabric.simulator.hub, pkey
        self.askers: Sequence[str] = ()
        others = {fabric.observer.host, *(member.host for member in fabric.members)}
        self.names: list[str] = []
        for host in hosts or (host for host in fabric.cabling.hosts() if host not in others):
            self.start(host)
        self.ask(*askers)

    def ask(self, *askers: str) -> None:
        """Each tries from now on to reach the next one as a new peer, every 50 ms. What
        they have met so far is forgotten."""
        self.askers = askers
        for host, peer in zip(askers, askers[1:] + askers[:1]):
            self._hub("ask", host, peer)

    def start(self, host: str) -> None:
        self._hub("ipoib", host, self._pkey)
        self.names.append(host)

    def __getitem__(self, host: str) -> LinuxHost:
        sm_lid, group, joined, count, reregistered, reached, differ, longest, *gaps = map(
            int, self._hub("kernel", host))
        return LinuxHost(sm_lid, group, joined / 1e6, count, reregistered / 1e6, reached,
                         bool(differ), longest / 1e6,
                         [(a / 1e6, b / 1e6) for a, b in zip(gaps[::2], gaps[1::2])])

    def all(self) -> list[LinuxHost]:
        return [self[host] for host in self.names]

    def sm_lids(self) -> set[int]:
        return {host.sm_lid for host in self.all()}

    def await_joined(self, timeout: float = PATIENCE) -> None:
        wait_until(lambda: self._hub("joining") == ["0"], "every host is in its groups", timeout)

    def await_answers(self, count: int = 1, timeout: float = PATIENCE) -> float:
        """Waits until each asker has reached its peer so many times more. Returns the time."""
        wanted = {host: self[host].reached + count for host in self.askers}
        wait_until(lambda: all(self[host].reached >= number for host, number in wanted.items()),
                   "every host reaches new peers", timeout)
        return time.monotonic()

    def gaps_since(self, start: float, timeout: float = PATIENCE) -> list[float]:
        """The times for which the asker that is worst off could not reach a new peer."""
        self.await_answers(timeout=timeout)
        return max(([end - max(begin, start) for begin, end in self[host].gaps if end > start]
                    for host in self.askers), key=sum)

    def time_lost(self, start: float, timeout: float = PATIENCE) -> float:
        """The sum of those, or if that is more the longest pause since ask(), which is never under
        the 50 ms between attempts."""
        gaps = sum(self.gaps_since(start, timeout))
        return max(gaps, *(self[host].longest_pause for host in self.askers))

    def answers_differ(self) -> bool:
        return any(self[host].paths_differ for host in self.askers)

    def deaf(self) -> set[str]:
        """The hosts that, by the switches' tables, would not hear the first one's ARP request."""
        first, *others = self.names
        lid = self[first].broadcast_lid
        return set(others) - (self._fabric.observer.group_reaches(first, lid) if lid else set())
