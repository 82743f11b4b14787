"""Failovers and job churn for a long time, watching the supervisors and an agent for growth."""

import argparse
import itertools
import json
import os
import random
import sys
import threading
import time
from pathlib import Path
from typing import Callable, NamedTuple

from outages import Report
from rig import MASTER, ROOT, Fabric, Member, fat_tree, free_port, request, wait_until
from usage import megabytes

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import Agent  # noqa: E402

TOKEN = "a-token-for-the-soak"
RUNNING_JOBS, JOB_SECONDS, ROUND_SECONDS = 100, 0.1, 5
# These grow until they are rotated, and then a fixed number of older files is kept. Megabytes each.
ROTATED = {"journal.jsonl": 1, "jobs.jsonl": 1, "opensm.log": 1}


class Usage(NamedTuple):
    memory_kb: float
    descriptors: float
    threads: float
    disk_kb: float


# What the allocator, and longer numbers in the files, may account for.
SLACK = Usage(memory_kb=500, descriptors=0, threads=0, disk_kb=16)


def file_sizes(directories: list[Path]) -> dict[str, int]:
    sizes = {}
    for path in itertools.chain(*(directory.rglob("*") for directory in directories)):
        try:
            sizes[str(path)] = path.lstat().st_size
        except FileNotFoundError:
            continue
    return sizes


def usage(pid: int, *directories: Path) -> Usage:
    disk = sum(size for path, size in file_sizes(list(directories)).items()
               if Path(path).name.rstrip(".0123456789") not in ROTATED
               and Path(path).parent.name != "links")  # grows for eight days; see bench_links
    return Usage(1000 * megabytes(pid), len(os.listdir(f"/proc/{pid}/fd")),
                 len(os.listdir(f"/proc/{pid}/task")), disk / 1000)


class Scheduler(threading.Thread):
    """Starts a job and ends the oldest, through any member, and repeats what is refused."""

    def __init__(self, members: list[Member]) -> None:
        super().__init__(daemon=True)
        self.members, self.started, self.ending = members, 0, threading.Event()

    def _insist(self, method: str, path: str, body: str = "") -> None:
        while not self.ending.wait(JOB_SECONDS / 2):
            if request(method, random.choice(self.members).url + path, body or None,
                       TOKEN)[0] in (200, 404):
                return

    def run(self) -> None:
        while not self.ending.is_set():
            job = {"id": f"job{self.started:08}", "gpus": 8 << self.started % 7,
                   "hosts": "127.0.0.1"}
            self._insist("POST", "/v1/jobs", json.dumps(job))
            self.started += 1
            if self.started >= RUNNING_JOBS:
                self._insist("DELETE", f"/v1/jobs/job{self.started - RUNNING_JOBS:08}")


def hand_over(master: Member) -> None:
    wait_until(lambda: master.cli("handover", check=False).returncode == 0, "it hands over")


def lose_link(master: Member) -> None:
    master.unplug()
    master.fabric.await_master(*set(master.fabric.members) - {master})
    wait_until(lambda: master.state() != MASTER, f"{master} has stepped down")
    master.plug()


def freeze(master: Member) -> None:
    master.freeze()
    master.fabric.await_master(*set(master.fabric.members) - {master})
    master.thaw()


def soak(fabric: Fabric, agent: Agent, seconds: float) -> list[dict[str, Usage]]:
    """Returns the usage of each process after each failover."""
    faults: list[Callable[[Member], None]] = [Member.kill_opensm, hand_over, lose_link, freeze]
    samples, end = [], time.monotonic() + seconds
    for fault in itertools.cycle(faults):
        next_round = time.monotonic() + ROUND_SECONDS
        master = fabric.await_ready(120)
        fault(master)
        fabric.await_master(*set(fabric.members) - {master})
        fabric.await_ready(120)
        time.sleep(max(1, next_round - time.monotonic()))
        samples.append({"agent": usage(agent.process.pid, agent.state), **{
            member.name: usage(member.pids()[0], member.state_dir, member.run_dir)
            for member in fabric.members}})
        if time.monotonic() > end:
            break
    return samples


def report_growth(report: Report, samples: list[dict[str, Usage]]) -> None:
    """The first quarter is for filling what is bounded. Usage varies with a member's role and the
    work in hand, but a leak raises its least."""
    quarter = len(samples) // 4
    for name in samples[0]:
        early, late = (Usage._make(map(min, zip(*(sample[name] for sample in part))))
                       for part in (samples[quarter:2 * quarter], samples[-quarter:]))
        for field, before, after, slack in zip(Usage._fields, early, late, SLACK):
            report.target(f"{name}: growth of {field}, from {before:,.0f}", after - before, slack)


def report_logs(report: Report, members: list[Member]) -> None:
    sizes = file_sizes([member.directory for member in members])
    for name, limit in ROTATED.items():
        largest = max(size for path, size in sizes.items() if Path(path).name.startswith(name))
        report.target(f"the largest {name}", largest / 2**20, 1.1 * limit, " MiB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--hosts", type=int, default=64)
    arguments = parser.parse_args()
    port = free_port()
    with Fabric(fat_tree(arguments.hosts, 3), 3) as fabric:
        token = fabric.path / "token"
        token.touch(0o600)
        token.write_text(TOKEN)
        fabric.reconfigure({"qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                    "agent_url": f"http://{{host}}:{port}"},
                            "api": {"job_token_file": str(token)}, "opensm": {"log_limit_mb": 1}})
        members = fabric.start()
        agent = Agent(fabric.scratch, f"127.0.0.1:{port}").start(
            "--public-key", f"{fabric.key_file}.pub",
            *(word for member in members for word in ("--leader", member.url)))
        scheduler = Scheduler(members)
        scheduler.start()
        try:
            samples = soak(fabric, agent, 60 * arguments.minutes)
        except AssertionError:
            print(fabric.logs())
            raise
        scheduler.ending.set()
        report = Report(f"{arguments.minutes:g} minutes, {len(samples)} failovers, "
                        f"{scheduler.started:,} jobs; the last quarter beside the second")
        report_growth(report, samples)
        report_logs(report, members)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
