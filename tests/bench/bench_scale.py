"""Read-back, replication, export and failover on growing fabrics, and what they cost."""

import argparse
import sys
import time
from typing import NamedTuple

from latency import percentile, sampling
from outages import TIMEOUT, PlainPair, Report, await_idle, kill, logged_at, outage, settle
from rig import Fabric, Member, fat_tree, wait_until
from usage import cpu_seconds, megabytes


class Cost(NamedTuple):
    entries: int  # of all forwarding tables
    cpu: float  # of the busier supervisor, from its start until the failover is verified
    memory: float  # the higher peak


def tables_stored(member: Member) -> float:
    path = member.state_dir / "replicas/tables"
    wait_until(path.exists, f"{member} has stored the tables", TIMEOUT)
    return path.stat().st_mtime


def start_in_turn(report: Report, master: Member, standby: Member) -> None:
    stored = tables_stored(master.start())
    report.line("walk and read-back", f"{stored - logged_at(master, 'SUBNET UP')[0]:.2f} s")
    await_idle([master], 1)
    start = time.time()
    report.line("a new member has the tables", f"{tables_stored(standby.start()) - start:.2f} s")


def export(report: Report, master: Member) -> None:
    master.cli("topology", "show", timeout=TIMEOUT)
    start = time.monotonic()
    tree = master.cli("topology", "export", "--format", "slurm-tree", timeout=TIMEOUT).stdout
    report.line("export for Slurm", f"{time.monotonic() - start:.2f} s")
    assert tree.count("SwitchName=") > 1


def fail_over(report: Report, master: Member, standby: Member) -> None:
    with sampling(standby.port) as samples:
        start = time.time()
        report.line("outage", f"{outage(master, kill, 0.02):.2f} s")
        wait_until(lambda: "moved: " in standby.log.read_text(), "it is verified", TIMEOUT)
    report.line("  until OpenSM was told to take over",
                f"{logged_at(standby, 'Entering DISCOVERING')[-1] - start:.3f} s")
    master.fabric.await_ready(TIMEOUT)
    report.line("  until ready for the next", f"{time.time() - start:.1f} s")
    assert standby.log_count("file tables configured"), "nothing was replayed"
    report.target("LIDs, routes, partitions and groups moved", sum(
        value for name, value in standby.metrics().items() if "_last_moved" in name), 0)
    for path, seconds in samples.items():
        report.target(f"{path} meanwhile, p99 of {len(seconds)}",
                      1000 * percentile(seconds, 0.99), 10, " ms")


def measure_supervised(report: Report, topology: str) -> Cost:
    with Fabric(topology) as fabric:
        master, standby = fabric.members
        start_in_turn(report, master, standby)
        settle(fabric)
        export(report, master)
        settle(fabric)
        fail_over(report, master, standby)
        pids = [member.pids()[0] for member in fabric.members]
        cost = Cost(len(fabric.cabling.switches()) * len(fabric.cabling.nodes),
                    max(map(cpu_seconds, pids)), max(megabytes(pid, "VmHWM") for pid in pids))
        report.line(f"a supervisor, for {cost.entries:,} table entries",
                    f"{cost.cpu:.1f} s of CPU, {cost.memory:.0f} MB at most")
        report.line("the new master's OpenSM", f"{cpu_seconds(standby.pids()[1]):.1f} s of CPU, "
                    f"{megabytes(standby.pids()[1], 'VmHWM'):.0f} MB at most")
        return cost


def measure_floor(report: Report, topology: str) -> None:
    with Fabric(topology) as fabric:
        pair = PlainPair(fabric)
        report.line("plain OpenSM: outage at the floor",
                    f"{outage(pair.master, pair.kill_and_order_discovery, 0.02):.2f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[640, 2048, 8192])
    parser.add_argument("--no-plain", action="store_true", help="leave out plain OpenSM")
    arguments = parser.parse_args()
    status, smaller = 0, None
    for hosts in sorted(arguments.hosts):
        report, topology = Report(f"{hosts} hosts"), fat_tree(hosts)
        cost = measure_supervised(report, topology)
        if smaller:
            growth = cost.entries / smaller.entries
            report.target("CPU per entry, over the last size's", cost.cpu / smaller.cpu / growth, 1)
            report.target("memory per entry, over the last size's",
                          cost.memory / smaller.memory / growth, 1)
        if not arguments.no_plain:
            measure_floor(report, topology)
        status, smaller = status | report.exit_status(), cost
    return status


if __name__ == "__main__":
    sys.exit(main())
