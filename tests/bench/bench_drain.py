"""What it costs to take a spine out of a large fabric: by `switch drain`, and under plain OpenSM by
switching it off."""

import argparse
import statistics
import sys
import time

from bench_paths import BUSY_WITH_ASKERS, ask_afresh, asking_hosts, await_calm, far_apart
from bench_tenants import sweep
from outages import TIMEOUT, Report, await_idle
from rig import Fabric, wait_until
from rig.hosts import LinuxHosts
from rig.opensm import SmHost

SPINE = "spine01"


def await_sweep(master: SmHost, sweeps: int) -> None:
    wait_until(lambda: master.log_count("SUBNET UP") > sweeps, "it has swept", TIMEOUT)
    await_idle([master], 2, BUSY_WITH_ASKERS)


def measure_plain(report: Report, count: int) -> None:
    with Fabric(far_apart(count)) as fabric:
        opensm = fabric.await_master(fabric.plain_opensm(fabric.members[0].host), timeout=TIMEOUT)
        hosts = asking_hosts(fabric, count)
        await_idle([opensm], 1, BUSY_WITH_ASKERS)
        report.seconds("plain OpenSM's sweep", [sweep(opensm)])
        await_idle([opensm], 1, BUSY_WITH_ASKERS)
        start, sweeps = ask_afresh(hosts), opensm.log_count("SUBNET UP")
        fabric.links.unplug(SPINE)
        await_sweep(opensm, sweeps)
        report.line("plain: the worst host's gap when the spine is switched off",
                    f"{sum(hosts.gaps_since(start, TIMEOUT)):.2f} s")


def service(fabric: Fabric, hosts: LinuxHosts) -> tuple[float, float]:
    """Drains the spine, reboots it and resumes it. Returns the drain's time, and the gaps."""
    master, standby = fabric.members
    start = ask_afresh(hosts)
    standby.cli("switch", "drain", SPINE, "--reason", "firmware", timeout=TIMEOUT)
    took = time.monotonic() - start
    assert not hosts.deaf(), "some hosts miss broadcasts"
    for returns in False, True:
        sweeps = master.log_count("SUBNET UP")
        fabric.links.plug(SPINE) if returns else fabric.links.unplug(SPINE)
        await_sweep(master, sweeps)
    sweeps = master.log_count("SUBNET UP")
    standby.cli("switch", "resume", SPINE, timeout=TIMEOUT)
    await_sweep(master, sweeps)
    return took, sum(hosts.gaps_since(start, TIMEOUT))


def measure_supervised(report: Report, count: int, runs: int) -> None:
    with Fabric(far_apart(count)) as fabric:
        master, _ = fabric.start(TIMEOUT)
        hosts = asking_hosts(fabric, count)
        sweeps, samples = [], []
        for _ in range(runs):
            await_calm(fabric, hosts)
            sweeps.append(sweep(master))
            await_calm(fabric, hosts)
            samples.append(service(fabric, hosts))
        drains = [took for took, _ in samples]
        report.seconds("the supervised OpenSM's sweep", sweeps)
        report.seconds("switch drain, on a standby", drains)
        report.target("more than that sweep, by medians",
                      statistics.median(drains) - statistics.median(sweeps), 5, " s")
        report.target("the worst host's gaps through drain, reboot and resume",
                      sum(gaps for _, gaps in samples), 0, " s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8192)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    report = Report(f"A spine is taken out from above {arguments.hosts} hosts")
    measure_plain(report, arguments.hosts)
    measure_supervised(report, arguments.hosts, arguments.runs)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
