"""The outage after each kind of death of the master, beside plain OpenSM and its floor."""

import argparse
import contextlib
import sys
import time
from typing import Callable, NamedTuple

from outages import (FAST_POLLING, TIMEOUT, Fault, PlainPair, Report, await_idle, kill, outage,
                     overlapped_defaults)
from rig import MASTER, Fabric, Member, fat_tree, wait_until
from rig.opensm import SmHost


class Case(NamedTuple):
    title: str
    fault: Fault
    repair: Callable[[Member], object]
    limit_ms: int


CASES = {
    "kill": Case("OpenSM killed", kill, lambda member: None, 50),
    "power": Case("Host dies", SmHost.power_off, Member.power_on, 250),
    "link": Case("Link lost", SmHost.unplug, Member.plug, 250),
    "freeze": Case("Host freezes", SmHost.freeze, Member.thaw, 1000),
}


def resume(frozen: SmHost) -> tuple[float, int]:
    """Thaws a replaced master. Returns how long it shared the fabric, and the Sets it made."""
    observer = frozen.fabric.observer
    observer.longest_dual_master = 0
    changes = frozen.changes()
    frozen.thaw()
    time.sleep(0.3)  # for the observer to hear it
    wait_until(lambda: len(observer.masters()) == 1, "one master is left", TIMEOUT)
    return observer.longest_dual_master, frozen.changes() - changes


def measure_supervised(fabric: Fabric, case: Case, resumptions: list[tuple[float, int]]) -> float:
    master = fabric.await_ready(TIMEOUT)
    await_idle(fabric.members)
    seconds = outage(master, case.fault)
    if case is CASES["freeze"]:
        resumptions.append(resume(master))
    case.repair(master)
    wait_until(lambda: master.state() != MASTER, f"{master} has stepped down")
    fabric.await_ready(TIMEOUT)
    await_idle(fabric.members)
    return seconds


def report_resumptions(report: Report, who: str, resumptions: list[tuple[float, int]]) -> None:
    report.seconds(f"{who}: two masters after it resumes", [dual for dual, _ in resumptions])


def run_case(case: Case, topology: str, runs: int, with_defaults: bool) -> int:
    report = Report(f"{case.title}: fault to first SA answer")
    if with_defaults:
        with overlapped_defaults(topology, [case.fault] * runs) as results:
            report.seconds("plain OpenSM, defaults", [seconds for _, seconds in results])
            if case is CASES["freeze"]:
                plain = [resume(pair.master) for pair, _ in results[:3]]
                report_resumptions(report, "plain OpenSM", plain)
                report.line("plain OpenSM: Sets by the resumed master, most",
                            str(max(changes for _, changes in plain)))

    with contextlib.ExitStack() as stack:
        pair = PlainPair(stack.enter_context(Fabric(topology)))
        supervised = stack.enter_context(Fabric(topology))
        supervised.start(TIMEOUT)
        floor, ours = [], []
        resumptions: list[tuple[float, int]] = []
        for _ in range(runs):  # in turns, so that a drift in the machine's speed touches both
            floor.append(pair.measure(pair.kill_and_order_discovery))
            ours.append(measure_supervised(supervised, case, resumptions))
    if case is CASES["kill"]:
        with Fabric(topology) as fabric:
            pair = PlainPair(fabric, FAST_POLLING)
            report.seconds("plain OpenSM, polling every 100 ms",
                           [pair.measure(kill) for _ in range(runs)])
    report.seconds("floor: a standby told to discover at the kill", floor)
    report.seconds("smwarden", ours)
    report.over_floor(ours, floor, case.limit_ms)
    if resumptions:
        report_resumptions(report, "smwarden", resumptions)
        report.target("smwarden: Sets by the resumed master, most",
                      max(changes for _, changes in resumptions), 0)
    return report.exit_status()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--hosts", type=int, default=640)
    parser.add_argument("--runs", type=int, default=10, choices=range(1, 15), metavar="1..14")
    parser.add_argument("--no-defaults", action="store_true",
                        help="leave out plain OpenSM with its default polling")
    arguments = parser.parse_args()
    print(f"{arguments.hosts} hosts")
    return max([run_case(CASES[name], fat_tree(arguments.hosts), arguments.runs,
                         not arguments.no_defaults) for name in arguments.case or CASES])


if __name__ == "__main__":
    sys.exit(main())
