"""The takeover sweep, where MADs take time and a switch's management queue is short."""

import argparse
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, NamedTuple

from outages import TIMEOUT, PlainPair, Report, kill, logged_at, outage, settle
from rig import Fabric, fat_tree
from rig.opensm import SmHost

# Assumed, not measured on hardware. A hop's delay is for the round trip.
HOP_SECONDS, SERVICE_SECONDS, QUEUE_DEPTH = 50e-6, 50e-6, 8
VARIANTS = "plain", "replay", "plugin"


class Sweep(NamedTuple):
    outage: float
    discovery: float
    routing: float  # with the P_Keys and LIDs before it
    programming: float
    mads: int
    dropped: int
    later_silence: float = 0  # of the SA, in the sweeps until the old master stands by again


def slow_down(fabric: Fabric) -> None:
    fabric.impair(hop_delay=HOP_SECONDS)
    fabric.simulator.limit_queues(QUEUE_DEPTH, SERVICE_SECONDS)


def time_sweep(master: SmHost, standby: SmHost, fault: Callable[[SmHost], None]) -> Sweep:
    simulator = master.fabric.simulator
    mads, dropped = simulator.traffic(standby.host, "opensm").requests, simulator.overflows()
    start = time.time()
    seconds = outage(master, fault, 0.02)
    elected, routed = (next(at for at in logged_at(standby, text) if at > start) - start
                       for text in ("Entering MASTER", "tables configured"))
    return Sweep(seconds, elected, routed - elected, seconds - routed,
                 simulator.traffic(standby.host, "opensm").requests - mads,
                 simulator.overflows() - dropped)


def silence_during(fabric: Fabric, recovery: Callable[[], object]) -> float:
    """The sum of the SA's pauses of over a second."""
    total = 0.0
    with ThreadPoolExecutor(1) as pool:
        recovering = pool.submit(recovery)
        while not recovering.done():
            start = time.monotonic()
            pause = fabric.observer.await_sa(TIMEOUT, 0.2) - start
            total += pause if pause > 1 else 0
            time.sleep(0.1)
        recovering.result()
    return total


def plain_sweeps(topology: str, opensm_conf: str, runs: int) -> list[Sweep]:
    with Fabric(topology) as fabric:
        pair = PlainPair(fabric, opensm_conf)
        slow_down(fabric)
        sweeps = []
        for _ in range(runs):
            sweep = time_sweep(pair.master, pair.standby, pair.kill_and_order_discovery)
            sweeps.append(sweep._replace(later_silence=silence_during(fabric, pair.swap)))
        return sweeps


def supervised_sweeps(topology: str, opensm_conf: str, runs: int, plugin: bool) -> list[Sweep]:
    options = {"opensm": {"keep_routes": plugin}}
    with Fabric(topology, opensm_conf=opensm_conf, options=options) as fabric:
        fabric.start(TIMEOUT)
        slow_down(fabric)
        sweeps = []
        for _ in range(runs):
            master = settle(fabric)
            standby, = set(fabric.members) - {master}
            replays = standby.log_count("file tables configured")
            sweep = time_sweep(master, standby, kill)
            silence = silence_during(fabric, lambda: settle(fabric))
            sweeps.append(sweep._replace(later_silence=silence))
            assert standby.log_count("file tables configured") > replays, "nothing was replayed"
        return sweeps


def describe(report: Report, variant: str, sweeps: list[Sweep]) -> float:
    """Returns the median outage."""
    median = Sweep._make(map(statistics.median, zip(*sweeps)))
    report.seconds(variant, [sweep.outage for sweep in sweeps])
    report.line("", f"discovery {median.discovery:.2f} s, routing {median.routing:.2f} s, "
                    f"programming {median.programming:.2f} s; {median.mads:,.0f} MADs, "
                    f"{median.dropped:,.0f} dropped")
    report.line("", f"SA silent for {median.later_silence:.2f} s in the sweeps that follow")
    return median.outage


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8192)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 15), metavar="1..14")
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="default: all")
    parser.add_argument("--option", action="append", default=[],
                        help="a line for every OpenSM's opensm.conf, such as 'max_wire_smps 8'")
    arguments = parser.parse_args()
    topology, conf = fat_tree(arguments.hosts), "".join(f"{line}\n" for line in arguments.option)
    report = Report(", ".join([f"OpenSM killed on {arguments.hosts} hosts", *arguments.option]))
    medians = {}
    for variant in arguments.variant or VARIANTS:
        if variant == "plain":
            sweeps = plain_sweeps(topology, conf, arguments.runs)
        else:
            sweeps = supervised_sweeps(topology, conf, arguments.runs, variant == "plugin")
        medians[variant] = describe(report, variant, sweeps)
    if {"plain", "replay"} <= medians.keys():
        report.line("replay over plain", f"{medians['replay'] / medians['plain']:.2f}")
    if {"plain", "plugin"} <= medians.keys():
        report.target("plugin over plain", medians["plugin"] / medians["plain"], 0.7)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
