"""The working routes that a failover and the reboots of hosts move, with opensm.keep_routes and
under plain OpenSM. All counts come from the switches' forwarding tables."""

import argparse
import random
import sys
from typing import Callable

from outages import TIMEOUT, PlainPair, Report, await_idle, kill
from reboots import await_tables, engine_conf, reboot_hosts
from rig import STANDBY, Fabric, Member, fat_tree
from rig.opensm import SmHost
from rig.tables import Tables

LEFT, AT_ONCE = 15, 40
BALANCE_LIMIT = 1.2


def settled_tables(fabric: Fabric, *sms: SmHost) -> Tables:
    await_idle(sms)
    return await_tables(fabric, {}, TIMEOUT)


def age(master: SmHost) -> Tables:
    """Takes some hosts away for good, so that a fresh routing would differ."""
    fabric = master.fabric
    hosts = [host for host in fabric.cabling.hosts() if host.startswith("node")]
    for host in random.Random(1).sample(hosts, LEFT):
        fabric.links.unplug(host, forget_lid=True)
    return settled_tables(fabric, master)


def moved_by_reboots(master: SmHost, count: int) -> int:
    """The routes that were at any time not where they had been before the first."""
    first = settled_tables(master.fabric, master)
    return len({route for tables in reboot_hosts(master, count, AT_ONCE, TIMEOUT)
                for route in tables.moved_since(first)})


def measure_plain(report: Report, topology: str, engine: str, reboots: int) -> None:
    with Fabric(topology) as fabric:
        pair = PlainPair(fabric, engine_conf(fabric, engine))
        before = age(pair.master)
        report.line("routes to hosts", f"{len(before.hosts) * len(before.forwarding):,}")
        pair.master.power_off()
        fabric.observer.order_discovery(pair.standby.host)
        fabric.await_master(pair.standby, timeout=TIMEOUT)
        pair.master.plug()
        pair.swap()
        after = settled_tables(fabric, pair.master)
        report.line("plain OpenSM: moved by a host's death", f"{len(after.moved_since(before)):,}")
        report.line(f"plain OpenSM: moved by {reboots} reboots",
                    f"{moved_by_reboots(pair.master, reboots):,}")


def moved_by_failover(fabric: Fabric, fault: Callable[[Member], object]) -> int:
    """Read once the new master has repaired, and again when the old one is back."""
    old = fabric.await_ready(TIMEOUT)
    new, = (member for member in fabric.members if member is not old)
    before = settled_tables(fabric, old)
    fault(old)
    fabric.await_master(new, timeout=TIMEOUT)
    moved = set(settled_tables(fabric, new).moved_since(before))
    if not old.supervisor_pid():
        old.power_on()
    old.await_state(STANDBY, timeout=TIMEOUT)
    fabric.await_ready(TIMEOUT)
    return len(moved.union(settled_tables(fabric, new).moved_since(before)))


def measure_supervised(report: Report, topology: str, engine: str, reboots: int) -> None:
    faults: dict[str, Callable[[Member], object]] = {
        "a kill": kill, "a host's death": Member.power_off,
        "a handover": lambda master: master.cli("handover", timeout=TIMEOUT)}
    # A supervisor that waits its turn beside the readings must not pass for frozen.
    with Fabric(topology, options={"health": {"freeze_timeout": "5s"}}) as fabric:
        for member in fabric.members:
            member.configure(engine_conf(fabric, engine))
        age(fabric.start(TIMEOUT)[0])
        for name, fault in faults.items():
            report.target(f"smwarden: moved by {name}", moved_by_failover(fabric, fault), 0)
        master = fabric.await_ready(TIMEOUT)
        report.target(f"smwarden: moved by {reboots} reboots", moved_by_reboots(master, reboots), 0)
        kept = settled_tables(fabric, master).busiest_uplinks()
        master.cli("rebalance", timeout=TIMEOUT)
        fresh = settled_tables(fabric, master).busiest_uplinks()
        report.target("smwarden: busiest uplink over a fresh routing's",
                      max(kept[switch] / fresh[switch] for switch in kept), BALANCE_LIMIT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=640)
    parser.add_argument("--reboots", type=int, default=200)
    parser.add_argument("--engine", action="append", help="default: minhop and updn")
    arguments = parser.parse_args()
    status = 0
    for engine in arguments.engine or ["minhop", "updn"]:
        report = Report(f"{engine} on {arguments.hosts} hosts, of which {LEFT} have left")
        for measure in measure_plain, measure_supervised:
            measure(report, fat_tree(arguments.hosts), engine, arguments.reboots)
        status |= report.exit_status()
    return status


if __name__ == "__main__":
    sys.exit(main())
