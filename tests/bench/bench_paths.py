"""The time without path answers, at the worst of several hosts, with and without the bridge."""

import argparse
import subprocess
import sys
import time
from typing import Callable

from bench_sweep import slow_down
from outages import TIMEOUT, PlainPair, Report, await_idle, kill, settle
from rig import BUILD, Fabric, Member, fat_tree, wait_until
from rig.opensm import SmHost
from rig.paths import AskingHosts, await_armed, burst, gid, path_query

OPTIONS = {"opensm": {"path_bridge": True, "keep_routes": True}}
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


def asking_hosts(fabric: Fabric, count: int) -> AskingHosts:
    """The last of them is also the last to be pointed."""
    numbers = 1, count // 3, 2 * count // 3, count
    hosts = AskingHosts(fabric, [f"node{number:03}" for number in numbers])
    hosts.await_answers(5, TIMEOUT)
    return hosts


def reboot(master: SmHost) -> None:
    for returns in False, True:
        sweeps, links = master.sweeps(), master.fabric.links
        links.plug(REBOOTED) if returns else links.unplug(REBOOTED)
        wait_until(lambda: master.sweeps() > sweeps, "OpenSM has routed", TIMEOUT)
        await_idle([master], 2)


def describe(gaps: list[float]) -> str:
    return f"{sum(gaps):.2f} s in {len(gaps)} gaps, the longest {max(gaps, default=0):.2f} s"


def measure_plain(report: Report, count: int, with_reboot: bool) -> float:
    """Returns the floor."""
    with Fabric(fat_tree(count)) as fabric:
        pair = PlainPair(fabric)
        slow_down(fabric)
        with asking_hosts(fabric, count) as hosts:
            start = time.monotonic()
            if with_reboot:
                reboot(pair.master)
                report.line("plain: a host's reboot", describe(hosts.gaps_since(start)))
            start = time.monotonic()
            pair.kill_and_order_discovery(pair.master)
            fabric.await_master(pair.standby, timeout=TIMEOUT)
            floor = max(hosts.gaps_since(start), default=0)
            report.line("plain: the floor", f"{floor:.2f} s")
            return floor


def measure_fault(report: Report, hosts: AskingHosts, master: Member, name: str,
                  floor: float) -> None:
    fabric = master.fabric
    standby, = set(fabric.members) - {master}
    start = time.monotonic()
    FAULTS[name](master)
    fabric.await_master(standby, timeout=TIMEOUT)
    settle(fabric)
    await_armed(fabric, TIMEOUT)
    gaps, timeline = hosts.gaps_since(start), standby.status()["timelines"][0]
    report.target(f"smwarden: {name}", sum(gaps), round(floor / 10 + (name == "freeze"), 2), " s")
    report.line("", describe(gaps))
    report.line("", f"status says {timeline['gap']:.2f} s, and {timeline['outage']:.1f} s "
                    "until OpenSM served")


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


def measure_supervised(report: Report, count: int, faults: list[str], floor: float) -> None:
    with Fabric(fat_tree(count), options=OPTIONS) as fabric:
        fabric.start(TIMEOUT)
        settle(fabric)
        await_armed(fabric, TIMEOUT)
        slow_down(fabric)
        with asking_hosts(fabric, count) as hosts:
            for name in filter(FAULTS.__contains__, faults):
                measure_fault(report, hosts, settle(fabric), name, floor)
            if "reboot" in faults:
                start = time.monotonic()
                reboot(settle(fabric))
                report.target("smwarden: the longest pause in a host's reboot",
                              hosts.longest_pause_since(start), 0.3, " s")
            assert not hosts.answers_differ(), "a host got two different paths"
        measure_table(report, settle(fabric))
        if "burst" in faults:
            measure_burst(report, settle(fabric))
        if report.missed:
            for member in fabric.members:
                print(f"--- {member}\n{member.log.read_text()}")


def main() -> int:
    cases = [*FAULTS, "reboot", "burst"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8192)
    parser.add_argument("--fault", action="append", choices=cases, help="default: all")
    arguments = parser.parse_args()
    faults = arguments.fault or cases
    report = Report(f"Without path answers on {arguments.hosts} hosts, with slow hops")
    floor = measure_plain(report, arguments.hosts, "reboot" in faults)
    measure_supervised(report, arguments.hosts, faults, floor)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
