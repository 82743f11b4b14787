"""Whether a load on the HTTP port slows a failover."""

import argparse
import contextlib
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
from typing import Callable, ContextManager, Iterator

from outages import TIMEOUT, Report, kill, logged_at, outage, settle
from rig import Fabric, Member, fat_tree

IDLE_CONNECTIONS = 500
WARM_UP_SECONDS = 1
rates: list[float] = []

Load = Callable[[Member], ContextManager[object]]


@contextlib.contextmanager
def saturated(member: Member) -> Iterator[None]:
    wrk = member.fabric.scratch.spawn(
        ["wrk", "-t1", "-c64", f"-d{TIMEOUT}", f"{member.url}/v1/status"],
        member.directory / "wrk.log", stdout=subprocess.PIPE)
    yield
    wrk.send_signal(signal.SIGINT)
    rate = re.search(r"Requests/sec:\s*([\d.]+)", wrk.communicate()[0])
    assert rate and float(rate[1]), "wrk got no answer"
    rates.append(float(rate[1]))


@contextlib.contextmanager
def crowded(member: Member) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(IDLE_CONNECTIONS):
            stack.enter_context(socket.create_connection(("127.0.0.1", member.port)))
        yield


def fail_over(topology: str, load: Load) -> tuple[float, float]:
    """Seconds from the kill until OpenSM is told to take over, and until its SA answers."""
    with Fabric(topology) as fabric:  # anew, or restarts would back off
        master, standby = fabric.start(TIMEOUT)
        settle(fabric)
        with load(standby):
            time.sleep(WARM_UP_SECONDS)
            start = time.time()
            seconds = outage(master, kill)
        return logged_at(standby, "Entering DISCOVERING")[-1] - start, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=640)
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    report = Report(f"OpenSM killed on {arguments.hosts} hosts, with a load on its successor")
    with Fabric() as other:
        bystander = other.start(TIMEOUT)[1]
        loads: dict[str, Load] = {
            "no load": contextlib.nullcontext, "idle connections": crowded, "wrk": saturated,
            # wrk and its victim take CPU from the simulator, wherever they are aimed.
            "wrk on another cluster": lambda _: saturated(bystander)}
        runs = [[fail_over(fat_tree(arguments.hosts), load) for load in loads.values()]
                for _ in range(arguments.runs)]
    outages = {}
    for name, samples in zip(loads, zip(*runs)):
        reactions, seconds = zip(*samples)
        report.seconds(f"{name}: until OpenSM is told", reactions)
        report.seconds(f"{name}: outage", seconds)
        outages[name] = statistics.median(seconds)
    report.line("wrk's requests a second, median", f"{statistics.median(rates):,.0f}")
    for name, control in ("idle connections", "no load"), ("wrk", "wrk on another cluster"):
        report.target(f"{name}, over {control}",
                      round(1000 * (outages[name] - outages[control])), 50, " ms")
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
