"""Needless failovers with every core saturated, 5% MAD loss and a flapping management network."""

import argparse
import os
import random
import sys
import time

from outages import FAST_POLLING, TIMEOUT, PlainPair, Report, await_idle
from rig import Fabric, fat_tree

LOSS = 0.05
SPINNERS_PER_CORE = 2


def flap(fabric: Fabric, seconds: float, chance: random.Random) -> int:
    """Cuts the management network, both ways or one, for 0.1 to 5 s at a time."""
    end, cuts = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        if chance.random() < 0.5:
            fabric.network.cut()
        else:
            fabric.network.cut_one_way(*chance.sample(["sm1", "sm2"], 2))
        time.sleep(chance.uniform(0.1, 5))
        fabric.network.heal()
        time.sleep(chance.uniform(0.1, 5))
        cuts += 1
    return cuts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=640)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    report = Report(f"{arguments.hosts} hosts, {arguments.minutes:g} minutes of stress")
    topology = fat_tree(arguments.hosts)
    with Fabric(topology, cuttable=True) as fabric, Fabric(topology) as plain_fabric:
        master, standby = fabric.start(TIMEOUT)
        plain = PlainPair(plain_fabric, FAST_POLLING)
        await_idle(fabric.members)
        pid, discoveries = master.opensm_pid(), plain.standby.log_count("Entering DISCOVERING")
        for _ in range(SPINNERS_PER_CORE * len(os.sched_getaffinity(0))):
            fabric.scratch.spawn(["sh", "-c", "while :; do :; done"], fabric.path / "load.out")
        fabric.impair(loss=LOSS)
        plain_fabric.impair(loss=LOSS)
        cuts = flap(fabric, arguments.minutes * 60, random.Random(arguments.seed))

        report.line("cuts of the management network", str(cuts))
        report.line("plain OpenSM, polling every 100 ms: false alarms",
                    str(plain.standby.log_count("Entering DISCOVERING") - discoveries))
        report.line("plain OpenSM, polling every 100 ms: failovers", str(plain.standby.elections()))
        report.target("smwarden: failovers", standby.elections(), 0)
        report.target("smwarden: restarts of the master", master.opensm_pid() != pid, 0)
        report.target("smwarden: ports fenced", len(fabric.links.ever_disabled), 0)
        if report.missed:
            print(fabric.logs(200))
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
