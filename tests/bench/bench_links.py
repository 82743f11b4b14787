"""A poll of every link beside ibqueryerrors, a week of history, and a failover during a poll."""

import argparse
import json
import shutil
import statistics
import sys
import time
from typing import Callable

from bench_sweep import slow_down
from busy import failover_during, mads_sent
from outages import TIMEOUT, Report, await_idle
from rig import Fabric, Member, fat_tree, wait_until

MINUTE_MS = 60000
POLL = "link", "list", "--refresh"


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def poll(master: Member) -> float:
    """The seconds that the poll took, without the walk before it."""
    master.cli(*POLL, timeout=TIMEOUT)
    metrics = master.metrics()
    assert metrics['smwarden_link_unanswered_ports{cluster="rig"}'] == 0
    return metrics['smwarden_link_poll_seconds{cluster="rig"}']


def compare(report: Report, master: Member, runs: int) -> int:
    """Neither discovers the fabric meanwhile. Returns the MADs of a walk."""
    fabric, cache = master.fabric, master.fabric.path / "fabric.cache"
    fabric.run(master.host, ["ibnetdiscover", "--cache", cache], timeout=TIMEOUT)
    for switch in fabric.cabling.switches():  # or ibqueryerrors would read only each one's sum
        fabric.simulator.console(f'PerformanceSet "{switch}"[1] PortCounters.SymbolErrorCounter=1')
    slow_down(fabric)

    def query() -> None:
        for counters in (), ("--counters",):  # the errors, then the traffic
            result = fabric.run(master.host, ["ibqueryerrors", "--skip-sl", "--load-cache", cache,
                                              *counters], check=False, timeout=TIMEOUT)
            assert "nodes checked" in result.stdout, result.stderr

    ours, theirs, overflows, mads = [], [], 0, 0
    for _ in range(runs):
        await_idle(fabric.members)
        overflows, mads = overflows - fabric.simulator.overflows(), -mads_sent(master)
        ours.append(poll(master))
        overflows, mads = overflows + fabric.simulator.overflows(), mads + mads_sent(master)
        await_idle(fabric.members)
        theirs.append(timed(query))
    polled = 4 * master.status()["links"]["counts"]["links"]
    report.seconds(f"smwarden, {polled} MADs", ours)
    report.seconds(f"ibqueryerrors, {mads_sent(master, 'ibqueryerrors') // runs} MADs", theirs)
    report.target("smwarden's time over ibqueryerrors'",
                  100 * statistics.median(ours) / statistics.median(theirs), 33.3, "%")
    report.target("MADs dropped at a full queue", overflows, 0)
    return int(mads - polled)


def fill_history(master: Member) -> None:
    """Dates copies of a real poll back over ten days, and lets the next poll thin them."""
    ages = [*range(1, 60), *range(60, 1500, 15), *range(1500, 14400, 60)]
    directories = [member.state_dir / "links" for member in master.fabric.members]
    for directory in directories:
        first = min(directory.iterdir())
        for age in ages:
            shutil.copy(first, first.with_stem(str(int(first.stem) - age * MINUTE_MS)))
    poll(master)
    wait_until(lambda: all(len(list(each.iterdir())) < len(ages) for each in directories),
               "the history is thinned")
    await_idle(master.fabric.members)


def measure_history(report: Report, master: Member, runs: int) -> None:
    fill_history(master)
    words = "link", "show", "spine01/1", "--json"
    history = json.loads(master.cli(*words).stdout)["history"]
    days = sum(period["seconds"] for period in history) / 86400
    assert days >= 7, days
    report.target(f"{days:.1f} days of history, on each member",
                  sum(file.stat().st_size for file in (master.state_dir / "links").iterdir()) / 1e6,
                  500, " MB")
    seconds = [timed(lambda: master.cli(*words)) for _ in range(runs)]
    report.target("link show, with that history and the routes", max(seconds), 1, " s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8192)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--failovers", type=int, default=3, help="of each kind")
    arguments = parser.parse_args()
    report = Report(f"Every counter of {arguments.hosts} hosts, with slow hops and short queues")
    with Fabric(fat_tree(arguments.hosts), options={"links": {"poll_interval": "never"}}) as fabric:
        master = fabric.start(TIMEOUT)[0]
        master.cli("topology", "show", timeout=TIMEOUT)
        poll(master)
        walk = compare(report, master, arguments.runs)
        measure_history(report, master, arguments.runs)
    if not arguments.failovers:
        return report.exit_status()
    return report.exit_status() | failover_during("a poll", POLL, arguments.hosts,
                                                  arguments.failovers, prelude=walk)


if __name__ == "__main__":
    sys.exit(main())
