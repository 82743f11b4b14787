"""The time in which the worst host cannot reach a new peer: under plain OpenSM, with the SM's LID
moving, and with hosts pointed at the successor."""

import argparse
import re
import subprocess
import sys
import time
from typing import Callable

from bench_sweep import slow_down
from outages import TIMEOUT, PlainPair, Report, await_idle, kill
from rig import BUILD, Fabric, Member, fat_tree, wait_until
from rig.hosts import LinuxHosts
from rig.opensm import SmHost
from rig.paths import POINTING, await_armed, burst, gid, path_query

WAYS = ["moving", "pointing"]
LARGEST_POINTED = 8192
ASKERS = 16
BUSY_WITH_ASKERS = 0.08  # of a core, per member
REBOOTED = "node002"


def die(master: Member) -> None:
    master.power_off()
    master.fabric.await_master(*set(master.fabric.members) - {master}, timeout=TIMEOUT)
    master.power_on()


def freeze(master: Member) -> None:
    standby, = set(master.fabric.members) - {master}
    master.freeze()
    master.fabric.await_master(standby, timeout=TIMEOUT)
    master.thaw()


FAULTS: dict[str, Callable[[Member], object]] = {
    "kill": kill, "death": die, "freeze": freeze,
    "handover": lambda master: master.cli("handover", timeout=TIMEOUT)}


def far_apart(count: int) -> str:
    """A tree with the members on its first and last leaves."""
    return re.sub("sm2|observer", lambda name: "sm2" if name[0] == "observer" else "observer",
                  fat_tree(count))


def asking_hosts(fabric: Fabric, count: int) -> LinuxHosts:
    """Every host runs IPoIB. The last of those that ask is also the last to be pointed."""
    numbers = sorted({1, *range(count, 0, -max(1, count // ASKERS))})
    hosts = LinuxHosts(fabric, [f"node{number:03}" for number in numbers])
    hosts.await_joined(TIMEOUT)
    hosts.await_answers(5, TIMEOUT)
    return hosts


def reboot(master: SmHost) -> None:
    for returns in False, True:
        sweeps, links = master.sweeps(), master.fabric.links
        links.plug(REBOOTED) if returns else links.unplug(REBOOTED)
        wait_until(lambda: master.sweeps() > sweeps, "OpenSM has routed", TIMEOUT)
        await_idle([master], 2, BUSY_WITH_ASKERS)


def describe(gaps: list[float]) -> str:
    return f"{sum(gaps):.2f} s in {len(gaps)} gaps, the longest {max(gaps, default=0):.2f} s"


def measure_plain(report: Report, count: int, with_reboot: bool) -> float:
    """Returns the floor."""
    with Fabric(far_apart(count)) as fabric:
        pair = PlainPair(fabric)
        hosts = asking_hosts(fabric, count)
        await_idle([pair.master], 1, BUSY_WITH_ASKERS)
        slow_down(fabric)
        start = time.monotonic()
        if with_reboot:
            reboot(pair.master)
            report.line("plain: a host's reboot", describe(hosts.gaps_since(start, TIMEOUT)))
        start = time.monotonic()
        pair.kill_and_order_discovery(pair.master)
        fabric.await_master(pair.standby, timeout=TIMEOUT)
        served = time.monotonic() - start
        hosts.await_joined(TIMEOUT)
        floor = sum(hosts.gaps_since(start, TIMEOUT))
        report.line("plain: the floor", f"{floor:.2f} s; OpenSM served after {served:.2f} s")
        return floor


def await_calm(fabric: Fabric, hosts: LinuxHosts) -> Member:
    """Until the members are ready, and every host has registered again. Returns the master."""
    master = fabric.await_ready(TIMEOUT)
    await_armed(fabric, TIMEOUT)
    wait_until(lambda: not list(master.run_dir.glob("bridge.owed*")), "hosts are told", TIMEOUT)
    hosts.await_joined(TIMEOUT)
    await_idle(fabric.members, 1, BUSY_WITH_ASKERS)
    await_armed(fabric, TIMEOUT)
    return fabric.await_ready(TIMEOUT)


def ask_afresh(hosts: LinuxHosts) -> float:
    """Returns the time."""
    assert not hosts.answers_differ(), "a host got two different paths"
    hosts.ask(*hosts.askers)
    return hosts.await_answers(2, TIMEOUT)


def measure_fault(report: Report, hosts: LinuxHosts, master: Member, name: str,
                  limit: float) -> None:
    fabric = master.fabric
    standby, = set(fabric.members) - {master}
    before, told = fabric.observer.tables(), [host.reregistrations for host in hosts.all()]
    start = ask_afresh(hosts)
    FAULTS[name](master)
    fabric.await_master(standby, timeout=TIMEOUT)
    await_calm(fabric, hosts)
    gaps, timeline = hosts.gaps_since(start, TIMEOUT), standby.status()["timelines"][0]
    lost = hosts.time_lost(start, TIMEOUT)
    report.target(name, lost, round(limit, 2), " s")
    report.line("", f"{len(gaps)} gaps of 0.15 s or more")
    report.line("", f"status says {timeline['gap']:.2f} s, and {timeline['outage']:.1f} s "
                    "until OpenSM served")
    report.target("  status is off by", abs(timeline["gap"] - lost), 0.3, " s")
    moved = fabric.observer.tables().moved_since(before)
    report.target("  LIDs and routes that moved", len(moved), 0)
    report.target("  hosts that did not join again, or are deaf", len(hosts.deaf()) + sum(
        host.reregistrations == count for host, count in zip(hosts.all(), told)), 0)


def measure_burst(report: Report, master: Member) -> None:
    """While OpenSM routes, and so answers none."""
    fabric, lids = master.fabric, master.fabric.observer.tables().lids
    hosts = [node for node in fabric.cabling.nodes.values() if node.name.startswith("node")]
    queries = [(lids[host.name], path_query(0, sgid=gid(host.guid), pkey=0xffff, count=1,
                                            dgid=gid(hosts[(at + step) % len(hosts)].guid)))
               for step in range(1, 11) for at, host in enumerate(hosts)]
    order = master.stall_next_routing(TIMEOUT, busy=True)
    fabric.links.unplug(REBOOTED)
    wait_until(lambda: not order.exists(), "OpenSM is routing", TIMEOUT)
    burst(fabric, master.host, queries)
    start, answered = time.monotonic(), 0
    while answered < len(queries) and time.monotonic() < start + 30:
        time.sleep(0.02)
        answered = int(fabric.simulator.hub("burst_answers")[0])
    report.target(f"unanswered of {len(queries):,} at once", len(queries) - answered, 0)
    report.line("", f"in {time.monotonic() - start:.2f} s")


def measure_table(report: Report, master: Member) -> None:
    table = master.run_dir / "bridge.table"
    entries = len(master.fabric.cabling.switches()) * len(master.fabric.cabling.nodes)
    report.line("the table", f"{table.stat().st_size:,} bytes, for {entries:,} routes")
    micros = subprocess.run([BUILD / "bench/path_lookups", table], check=True, capture_output=True)
    report.target("a look-up", float(micros.stdout), 5, " us")


def measure_supervised(report: Report, count: int, faults: list[str], way: str,
                       floor: float) -> None:
    moves = way == "moving"
    report.line(f"smwarden, {way}", "")
    with Fabric(far_apart(count), options=None if moves else POINTING) as fabric:
        fabric.start(TIMEOUT)
        hosts = asking_hosts(fabric, count)
        await_calm(fabric, hosts)
        slow_down(fabric)
        for name in filter(FAULTS.__contains__, faults):
            limit = (1 if name == "freeze" else 0.3) if moves else floor / 10
            measure_fault(report, hosts, await_calm(fabric, hosts), name, limit)
        if "reboot" in faults and moves:
            master = await_calm(fabric, hosts)
            start = ask_afresh(hosts)
            reboot(master)
            report.target("a host's reboot", hosts.time_lost(start, TIMEOUT), 0.3, " s")
        assert not hosts.answers_differ(), "a host got two different paths"
        if "burst" in faults and moves:
            measure_table(report, await_calm(fabric, hosts))
            measure_burst(report, await_calm(fabric, hosts))
        if report.missed:
            for member in fabric.members:
                print(f"--- {member}\n{member.log.read_text()}")


def main() -> int:
    cases = [*FAULTS, "reboot", "burst"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, action="append", help="default: 8192 and 20000")
    parser.add_argument("--fault", action="append", choices=cases, help="default: all")
    parser.add_argument("--way", action="append", choices=WAYS,
                        help=f"default: both, up to {LARGEST_POINTED} hosts")
    arguments = parser.parse_args()
    faults, status = arguments.fault or cases, 0
    for count in arguments.hosts or (8192, 20000):
        report = Report(f"No new peer within reach, on {count} hosts with slow hops")
        floor = measure_plain(report, count, "reboot" in faults)
        for way in arguments.way or WAYS[:1 + (count <= LARGEST_POINTED)]:
            measure_supervised(report, count, faults, way, floor)
        status |= report.exit_status()
    return status


if __name__ == "__main__":
    sys.exit(main())
