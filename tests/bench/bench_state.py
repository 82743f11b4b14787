"""What a failover moves after some hosts have left and while others are down.

The tables are read with ibnetdiscover and dump_fts.
"""

import argparse
import random
import re
import statistics
import sys
from typing import NamedTuple

from outages import TIMEOUT, PlainPair, Report, await_idle, outage, supervised_outage
from rig import Fabric, fat_tree
from rig.opensm import SmHost
from usage import megabytes

LEFT, DOWN, GROUPS = 15, 20, 8
WITHOUT_REPLAY = {"opensm": {"replay_routes": False}}


class Reading(NamedTuple):
    lids: dict[str, int]  # by description
    routes: dict[str, dict[int, int]]  # by switch GUID and LID
    groups: list[object]


def read_lids(fabric: Fabric) -> dict[str, int]:
    """Without the SM nodes', which trade theirs."""
    ports = fabric.run("observer", ["ibnetdiscover", "--ports"], timeout=TIMEOUT).stdout
    found = re.findall(r"^(?:CA|SW) +(\d+) [^']*'([^']*)'", ports, re.MULTILINE)
    return {name: int(lid) for lid, name in found if not re.match(r"sm\d", name)}


def read_fabric(fabric: Fabric) -> Reading:
    dump = fabric.run("observer", ["dump_fts", "-n"], timeout=TIMEOUT).stdout
    routes = {}
    for table in dump.split("Unicast lids")[1:]:
        guid = table.split(" guid ", 1)[1].split()[0]
        routes[guid] = {int(lid, 16): int(port)
                        for lid, port in re.findall(r"^(0x\w+) (\d+)", table, re.MULTILINE)}
    assert len(routes) == len(fabric.cabling.switches()), "dump_fts missed a switch"
    return Reading(read_lids(fabric), routes,
                   [fabric.observer.group_lid(group) for group in range(1, GROUPS + 1)])


class Experiment:
    """Ages a fabric, and afterwards counts what has moved."""

    def __init__(self, master: SmHost) -> None:
        fabric = self.fabric = master.fabric
        self.original_lids = read_lids(fabric)
        await_idle([master], 1)
        hosts = [host for host in fabric.cabling.hosts() if host.startswith("node")]
        *absent, member = random.Random(1).sample(hosts, LEFT + DOWN + 1)
        self.down = absent[:DOWN]
        for group in range(GROUPS, 0, -1):
            fabric.observer.join_group(member, group)
        self._change_links(master, absent, plug=False)

    def _change_links(self, master: SmHost, hosts: list[str], plug: bool) -> None:
        for host in hosts:
            if plug:
                self.fabric.links.plug(host)
            else:
                self.fabric.links.unplug(host, forget_lid=True)
        await_idle([master], 1)
        self.fabric.observer.await_sa(TIMEOUT)

    def compare(self, report: Report, who: str, before: Reading, master: SmHost) -> None:
        after = read_fabric(self.fabric)
        present = set(before.lids.values())
        entries = sum(len(present & table.keys()) for table in before.routes.values())
        routes = sum(after.routes[switch].get(lid) != table[lid]
                     for switch, table in before.routes.items() for lid in present & table.keys())
        self._change_links(master, self.down[::-1], plug=True)
        lids = read_lids(self.fabric)
        assert all(lids[f"{host} mlx5_0"] for host in self.down), "a host got no LID"
        figures = {
            f"routes changed, of {entries:,}": routes,
            f"LIDs changed, {DOWN} returning hosts included":
                sum(lid != self.original_lids[name] for name, lid in lids.items()),
            f"multicast LIDs lost or changed, of {GROUPS}":
                sum(old != new or not old for old, new in zip(before.groups, after.groups)),
        }
        for label, value in figures.items():
            if who == "smwarden":
                report.target(f"{who}: {label}", value, 0)
            else:
                report.line(f"{who}: {label}", f"{value:,}")


def measure_plain(report: Report, topology: str) -> None:
    with Fabric(topology) as fabric:
        pair = PlainPair(fabric)
        experiment = Experiment(pair.master)
        before = read_fabric(fabric)
        report.seconds("plain OpenSM: outage at the floor",
                       [outage(pair.master, pair.kill_and_order_discovery)])
        experiment.compare(report, "plain OpenSM", before, pair.standby)


def measure_supervised(report: Report, topology: str, runs: int) -> None:
    with Fabric(topology) as fabric, Fabric(topology, options=WITHOUT_REPLAY) as control:
        experiment = Experiment(fabric.start(TIMEOUT)[0])
        Experiment(control.start(TIMEOUT)[0])
        before = read_fabric(fabric)
        samples = [(supervised_outage(fabric), supervised_outage(control)) for _ in range(runs)]
        replayed, routed = zip(*samples)
        experiment.compare(report, "smwarden", before, fabric.await_ready(TIMEOUT))
        report.seconds("smwarden: outage without replay", routed)
        report.seconds("smwarden: outage with replay", replayed)
        report.target("smwarden: longer with replay by",
                      100 * (statistics.median(replayed) / statistics.median(routed) - 1), 10, "%")
        report.target("smwarden: peak memory of a supervisor",
                      max(megabytes(member.pids()[0], "VmHWM") for member in fabric.members),
                      100, " MB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, action="append", help="default: 640")
    parser.add_argument("--runs", type=int, help="default: 10, or 2 above 2,000 hosts")
    arguments = parser.parse_args()
    status = 0
    for hosts in arguments.hosts or [640]:
        report = Report(f"{hosts} hosts, of which {LEFT} have left and {DOWN} are down")
        measure_plain(report, fat_tree(hosts))
        measure_supervised(report, fat_tree(hosts), arguments.runs or (10 if hosts <= 2000 else 2))
        status |= report.exit_status()
    return status


if __name__ == "__main__":
    sys.exit(main())
