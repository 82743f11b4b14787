"""What a guest's attempts to reach others came to, apart from the time in which it did not run.

Times are on time.monotonic(), and are those at which the guest's reports came.
"""

import time
from typing import Iterable, NamedTuple, Optional, Sequence

from ..fabric import Fabric
from ..waiting import wait_until
from .guest import PATIENCE, PROGRAMS, Guest
from .relay import Relay

# An attempt that takes longer was held up: ARP's first retry comes after 1 s.
SLOW_SECONDS = 0.5
_TICK_SECONDS = 0.05

Span = tuple[float, float]


def overlap(spans: Iterable[Span], begin: float, end: float) -> float:
    """For how long any of the spans lasts between two times."""
    total = 0.0
    for first, last in sorted(spans):
        first, last = max(first, begin), min(last, end)
        if first < last:
            total, begin = total + last - first, last
    return total


class Attempt(NamedTuple):
    began: float
    ended: Optional[float] = None
    result: str = "no answer"


class Probe:
    """Starts an attempt of one kind every `interval`, at `count` addresses in turn; see probe.c."""

    def __init__(self, guest: Guest, name: str, kind: str, interval: float,
                 address: str = "0.0.0.0", count: int = 1) -> None:
        self.name, self.interval, self._guest = name, interval, guest
        self._attempts: dict[int, Attempt] = {}
        self._read = len(guest.reports)
        self._pid = int(guest.run(f"{PROGRAMS}/probe '{name}:' {kind} {interval * 1000:.0f} "
                                  f"{address} {count} >&4 2>/dev/console & echo $!").stdout)

    def __repr__(self) -> str:
        return self.name

    def attempts(self, start: float = 0, end: float = float("inf")) -> list[Attempt]:
        """Those that began between two times."""
        reports = self._guest.reports[self._read:]
        self._read += len(reports)
        for at, line in reports:
            name, _, rest = line.partition(": ")
            if name == self.name:
                number, result = rest.split(" ", 1)
                began = self._attempts.setdefault(int(number), Attempt(at)).began
                if result != "start":
                    self._attempts[int(number)] = Attempt(began, at, result)
        return [attempt for attempt in self._attempts.values() if start <= attempt.began < end]

    def successes(self, start: float = 0, end: float = float("inf")) -> list[float]:
        """When each attempt that began and succeeded between two times did so."""
        return sorted(attempt.ended for attempt in self.attempts(start, end)
                      if attempt.result == "ok" and attempt.ended and attempt.ended < end)

    def await_success(self, after: Optional[float] = None) -> float:
        """Waits for one that begins after that time, or now. Returns when it succeeded."""
        start = after or time.monotonic()
        return wait_until(lambda: self.successes(start), f"{self} succeeds", PATIENCE)[0]

    def stop(self) -> None:
        self._guest.run(f"kill {self._pid}")


class Clock:
    """Tells an outage from a time in which a guest, the relay or the simulator was kept from
    running. Creating one waits for the guests to boot."""

    def __init__(self, relay: Relay, *guests: Guest) -> None:
        self._ticks = [Probe(guest, "tick", "tick", _TICK_SECONDS) for guest in guests]
        for ticks in self._ticks:
            wait_until(ticks.attempts, "the guest ticks", PATIENCE)
        self._fabrics_ticks: list[float] = []
        relay.background(lambda: self._ask_simulator(relay.fabric))

    def _ask_simulator(self, fabric: Fabric) -> None:
        with fabric.simulator.port(fabric.observer.host) as port:
            while port.info():
                self._fabrics_ticks.append(time.monotonic())
                time.sleep(_TICK_SECONDS)

    def stalls(self) -> list[Span]:
        """When any tick was overdue by more than half of its interval."""
        series = [[tick.began for tick in ticks.attempts()] for ticks in self._ticks]
        now = time.monotonic()
        return [(one + _TICK_SECONDS, other) for times in (*series, self._fabrics_ticks[:])
                for one, other in zip(times, [*times[1:], now])
                if other - one > 1.5 * _TICK_SECONDS]

    def late(self, begin: float, end: float) -> float:
        return overlap(self.stalls(), begin, end)

    def held_up(self, attempts: Iterable[Attempt]) -> list[Attempt]:
        """Those that failed, or were slow although every guest ran."""
        stalls = self.stalls()
        return [each for each in attempts if each.result != "ok" or not each.ended
                or each.ended - each.began - overlap(stalls, each.began, each.ended) > SLOW_SECONDS]

    def outages(self, attempts: Sequence[Attempt]) -> list[Span]:
        """From each attempt that was held up until the next began."""
        bad = set(self.held_up(attempts))
        return [(one.began, other.began) for one, other in zip(attempts, attempts[1:])
                if one in bad]

    def seconds(self, spans: Iterable[Span]) -> float:
        """Their length, less the stalls within them."""
        stalls = self.stalls()
        return sum(end - begin - overlap(stalls, begin, end) for begin, end in spans)

    def gap(self, probe: Probe, start: float, end: float) -> Span:
        """For how long, at least and at most, attempts were due and none succeeded. One alone that
        fails is no gap. The bounds differ by what stalls may have caused or hidden."""
        times = probe.successes()
        spans = [(max(one + probe.interval, start), other) for one, other in zip(times, times[1:])
                 if other > start and one < end]
        least = sum(seconds for span in spans if span[1] - span[0] > 1.5 * probe.interval
                    and (seconds := self.seconds([span])) > 1.5 * probe.interval)
        return least, least + self.late(start, end)
