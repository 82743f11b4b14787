"""What a change of one tenant costs on a large fabric, beside plain OpenSM's sweep for the same."""

import argparse
import signal
import statistics
import sys
import time

from outages import TIMEOUT, Report, await_idle, settle
from rig import Fabric, fat_tree, wait_until
from rig.opensm import SmHost

HOST = "node002"


def tenants(fabric: Fabric, count: int) -> str:
    """As `tenant add` writes them. HOST is in none."""
    hosts = [node for node in fabric.cabling.nodes.values()
             if node.name.startswith("node") and node.name != HOST]
    return "Default=0x7fff, ipoib : ALL=limited, SELF=full;\n" + "".join(
        f"t{key}={key:#06x}, ipoib, indx0 : NONE;\n" +
        "".join(f"t{key}={key:#06x}, indx0 : {node.guid:#018x}=full; # host {node.name}\n"
                for node in hosts[key - 1::count]) for key in range(1, count + 1))


def sweep(opensm: SmHost) -> float:
    sweeps, start = opensm.log_count("SUBNET UP"), time.monotonic()
    opensm.signal_opensm(signal.SIGHUP)
    wait_until(lambda: opensm.log_count("SUBNET UP") > sweeps, "it has swept", TIMEOUT)
    return time.monotonic() - start


def measure_plain(hosts: int, count: int, runs: int) -> list[float]:
    with Fabric(fat_tree(hosts)) as fabric:
        text, samples = tenants(fabric, count), []
        line = f"t1=0x0001, indx0 : {fabric.cabling.nodes[HOST].guid:#x}=full;\n"
        opensm = fabric.plain_opensm(fabric.members[0].host)
        opensm.configure(partitions=text)
        fabric.await_master(opensm.start(), timeout=TIMEOUT)
        for run in range(runs):
            await_idle([opensm], 1)
            opensm.configure(partitions=text + ("" if run % 2 else line))
            samples.append(sweep(opensm))
        return samples


def measure_supervised(hosts: int, count: int, runs: int) -> tuple[list[float], list[float]]:
    """The master's sweep alone, and the command."""
    with Fabric(fat_tree(hosts)) as fabric:
        for member in fabric.members:
            member.configure(partitions=tenants(fabric, count))
        fabric.start(TIMEOUT)
        sweeps, samples = [], []
        for run in range(runs):
            settle(fabric)
            sweeps.append(sweep(fabric.members[0]))
            settle(fabric)
            start = time.monotonic()
            fabric.members[1].cli("tenant", "remove" if run % 2 else "add", "t1", "--hosts", HOST,
                                  timeout=TIMEOUT)
            samples.append(time.monotonic() - start)
        return sweeps, samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8192)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=6)
    arguments = parser.parse_args()
    report = Report(
        f"One host joins or leaves, among {arguments.hosts} in {arguments.tenants} tenants")
    plain = measure_plain(arguments.hosts, arguments.tenants, arguments.runs)
    report.seconds("plain OpenSM's sweep", plain)
    sweeps, ours = measure_supervised(arguments.hosts, arguments.tenants, arguments.runs)
    report.seconds("the supervised OpenSM's sweep", sweeps)
    report.seconds("the command, on a standby", ours)
    report.target("more than that sweep, by medians",
                  statistics.median(ours) - statistics.median(sweeps), 2, " s")
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
