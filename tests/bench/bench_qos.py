"""How fast a job's class reaches 10,000 agents, how long `env` takes, and the agent's size."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rig import BUILD, ROOT, Fabric, Member, request, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import AGENT, Agent, private_network  # noqa: E402

HOSTLIST = "198.18.[1-40].[1-250]"
HOSTS = [f"198.18.{high}.{low}" for high in range(1, 41) for low in range(1, 251)]
DEAD = HOSTS[50::100]
LIVE = sorted(set(HOSTS) - set(DEAD))
PORT, ROUNDS = 9471, 5

misses = []


def report(what: str, value: float, target: float, unit: str) -> None:
    print(f"{what:66} {value:6.2f} {unit:2}  (target: under {target:g})", flush=True)
    if value >= target:
        misses.append(what)


def gauge(member: Member, name: str) -> float:
    return member.metrics()[f'smwarden_qos_{name}{{cluster="rig"}}']


def start_agents(fabric: Fabric, states: str) -> None:
    """Packets to the dead hosts go out on a link where nothing answers."""
    script = ["link add void type veth peer name beyond", "link set void arp off up",
              "link set beyond up", "address add 192.0.2.1/24 dev void",
              "route add local 198.18.0.0/16 dev lo",
              *(f"route add {host} dev void table local" for host in DEAD)]
    fabric.scratch.run(["ip", "-batch", "-"], stdin="\n".join(script))
    agents = fabric.scratch.spawn(
        [BUILD / "rig/many-agents", f"{fabric.key_file}.pub", states, str(PORT), HOSTLIST],
        fabric.path / "agents.log", stdout=subprocess.PIPE)
    assert agents.stdout and (said := agents.stdout.readline()) == "ready\n", said


def time_push(leader: Member, states: str, job: str) -> float:
    """From the start of the command to the last live host's write, by its file's time."""
    files = [Path(states, host, "rig.qos") for host in LIVE]
    last = Path(states, HOSTS[-1], "rig.qos")
    start = time.time()
    leader.cli("job", "add", job, "--gpus", "80000", "--hosts", HOSTLIST)
    # Listing the hosts that are behind would take the leader's time, so that comes second.
    wait_until(lambda: last.exists() and f'"{job}"' in last.read_text(), "the last host has it")
    wait_until(lambda: gauge(leader, "hosts_behind") == len(DEAD), "all are current")
    assert all(f'"{job}"' in file.read_text() for file in files)
    return max(file.stat().st_mtime for file in files) - start


def time_env(agent: Agent, job: str, sl: int, runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        output = subprocess.check_output([AGENT, "env", job, "--state-dir", agent.state], text=True)
        times.append(time.perf_counter() - start)
        assert f"export NCCL_IB_SL={sl}\n" in output, output
    return times


def bench_push(fabric: Fabric, leader: Member) -> None:
    # In memory, because real hosts do not queue for one disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as states:
        start_agents(fabric, states)
        first, *later = [time_push(leader, states, f"wide{number}") for number in range(ROUNDS)]
        report("Push to 10,000 agents, 100 of them dead: first", first, 2, "s")
        report(f"  the dead being known: median of {len(later)}", statistics.median(later), 2, "s")


def bench_host(fabric: Fabric, leader: Member) -> None:
    urls = [word for member in fabric.members for word in ("--leader", member.url)]
    agent = Agent(fabric.scratch, f"127.0.0.1:{PORT}")
    agent.start("--public-key", f"{fabric.key_file}.pub", *urls)
    jobs = [{"id": number, "gpus": 512, "hosts": "127.0.0.1"} for number in range(1000)]
    status, reply = request("PUT", f"{leader.url}/v1/jobs",
                            json.dumps({"source": "slurm", "jobs": jobs}), "bench" * 4)
    assert status == 200, reply
    wait_until(lambda: not gauge(leader, "hosts_behind"), "the push has arrived")
    for what, job, sl in ("a listed job", "7", 1), ("another (asks the leader)", "x", 0):
        report(f"env among 1,000 jobs, {what}: median",
               1000 * statistics.median(time_env(agent, job, sl, 200)), 10, "ms")
    for member in fabric.members:
        member.freeze()
    report("env with every member frozen: worst of 3", max(time_env(agent, "x", 0, 3)), 2, "s")
    for member in fabric.members:
        member.power_off()
    report("env with every member dead: worst of 3", max(time_env(agent, "x", 0, 3)), 2, "s")
    peak = Path(f"/proc/{agent.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    report("The agent's peak resident size", int(peak) * 1024 / 1e6, 25, "MB")


def main() -> int:
    for bench in bench_push, bench_host:
        with private_network(), tempfile.NamedTemporaryFile("w") as token:
            print("bench" * 4, file=token, flush=True)
            with Fabric(options={"qos": {"rules": [{"min_gpus": 256, "class": "priority"}]},
                                 "api": {"job_token_file": token.name}}) as fabric:
                leader = fabric.start()[0]
                wait_until(lambda: gauge(leader, "recoloring"), "recoloring begins")
                bench(fabric, leader)
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
