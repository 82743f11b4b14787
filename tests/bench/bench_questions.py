"""A ranking, a path and a job's story, with a week of history and full journals."""

import argparse
import json
import random
import sys
import threading
import time
from datetime import datetime, timedelta, timezone

from bench_links import fill_history, poll, timed
from cables import story
from outages import TIMEOUT, Report, await_idle
from rig import Fabric, Member, fat_tree, wait_until
from rig.web import request

JOURNAL_FILES, RECORD_FILES, EVENTS_PER_FILE = 7, 56, 4000
WINDOWS = ((), ("--since", "-10m"), ("--since", "-1d"), ("--since", "-7d"),
           ("--since", "-6d", "--until", "-3d"))


def event(member: Member, seq: int, when: datetime, kind: str, text: str, data: object) -> str:
    return json.dumps({"seq": seq, "time": when.isoformat(timespec="milliseconds")[:-6] + "Z",
                       "node": member.name, "level": "info", "kind": kind, "text": text,
                       "data": data}, separators=(",", ":"))


def fill_journal(member: Member) -> None:
    """A week in which one job runs, and links turn suspect and sound until the journal is full."""
    member.state_dir.mkdir(mode=0o700, exist_ok=True)
    count, now = JOURNAL_FILES * EVENTS_PER_FILE, datetime.now(timezone.utc)
    for age in range(1, JOURNAL_FILES + 1):
        lines = ['{"format":1}']
        for seq in range(count - age * EVENTS_PER_FILE, count - (age - 1) * EVENTS_PER_FILE):
            host = f"node{seq // 2 % 999 + 1:03}"
            link = f"leaf{seq // 64 % 99:03}/1 - {host} mlx5_0/1"
            verdict = "ok" if seq % 2 else "suspect"
            when = now - timedelta(days=7) * (1 - seq / count)
            lines.append(event(member, seq + 1, when, f"link_{verdict}",
                               f"link {link} turned {verdict}", {"links": [link], "hosts": host}))
        (member.state_dir / f"journal.jsonl.{age}").write_text("\n".join(lines) + "\n")
    began = now - timedelta(days=7)
    job = {"id": "week", "hosts": "node[001-1024]", "class": "default",
           "added_ms": int(began.timestamp() * 1000), "expires_ms": 2**52}
    (member.state_dir / "jobs.jsonl").write_text(
        f'{{"format":1}}\n{event(member, 1, began, "started", "", job)}\n')


def run_jobs(master: Member, hosts: list[str], choice: random.Random) -> None:
    """Replaces 300 jobs of 16 scattered hosts until their records are nearly full."""
    token, number = master.token("admin"), 0
    while not (master.state_dir / f"jobs.jsonl.{RECORD_FILES}").exists():
        jobs = [{"id": f"j{number + n}", "hosts": choice.sample(hosts, 16)} for n in range(300)]
        number += len(jobs)
        body = json.dumps({"source": "bench", "grace_seconds": 0, "jobs": jobs})
        status, text = request("PUT", f"{master.url}/v1/jobs", body, token)
        assert status == 200, text
        wait_until(lambda: bool(story(master, f"j{number - 1}")["routes"]["known"] == "yes"),
                   "their routes are on record")
    poll(master)


def congest(master: Member, choice: random.Random) -> None:
    fabric = master.fabric
    for switch in fabric.cabling.switches():
        for port in choice.sample(sorted(fabric.cabling.nodes[switch].cables), 4):
            fabric.simulator.console(
                f'PerformanceSet "{switch}"[{port}] PortCounters.PortXmitWait={4 * 10**9}')
    poll(master)


def measure(report: Report, member: Member, runs: int) -> None:
    def ask(label: str, *questions: tuple[str, ...]) -> None:
        report.target(label, max(timed(lambda: member.cli(*words)) for words in questions
                                 for _ in range(runs)), 1, " s")

    ask("a ranking, the slowest of five windows",
        *(("link", "list", "--by", "wait", *window) for window in WINDOWS))
    ask("a path", ("path", "node001", "node999"))
    ask("the story of a job of 1,024 scattered hosts", ("job", "history", "big"))
    ask("that of a week's job with 28,000 events", ("job", "history", "week"))
    report.seconds("the last 50 jobs",
                   [timed(lambda: member.cli("job", "history")) for _ in range(runs)])
    ask("link show, with its past jobs", ("link", "show", "spine01/1"))


def measure_loop(report: Report, master: Member, runs: int) -> None:
    """/healthz is answered by the event loop itself."""
    waits, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            waits.append(timed(lambda: master.get("/healthz")))

    watcher = threading.Thread(target=watch)
    watcher.start()
    measure(report, master, runs)
    done.set()
    watcher.join()
    report.target("the leader's loop meanwhile, at its slowest", max(waits), 0.1, " s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8192)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    report, choice = Report(f"Questions about {arguments.hosts} hosts"), random.Random(1)
    with Fabric(fat_tree(arguments.hosts), options={"links": {"poll_interval": "never"}}) as fabric:
        fill_journal(fabric.members[0])
        master = fabric.start(TIMEOUT)[0]
        master.cli("topology", "show", timeout=TIMEOUT)
        poll(master)
        fill_history(master)
        hosts = sorted(host for host in fabric.cabling.hosts() if host.startswith("node"))
        master.cli("job", "add", "big", "--hosts", ",".join(choice.sample(hosts, 1024)))
        began = time.monotonic()
        run_jobs(master, hosts, choice)
        report.line("filling the jobs' records", f"{time.monotonic() - began:.0f} s")
        congest(master, choice)
        wait_until(lambda: "congested port" in master.cli("job", "history", "big").stdout,
                   "the job has met congestion", TIMEOUT)
        await_idle(fabric.members)
        measure_loop(report, master, arguments.runs)
        lids = [str(fabric.observer.port_info(host).lid) for host in ("node001", "node999")]
        report.seconds("ibtracert, one way",
                       [timed(lambda: fabric.run(master.host, ["ibtracert", *lids]))
                        for _ in range(arguments.runs)])
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
