"""Brings up a simulated fabric with two members, kills the master, and shows the failover.

Real OpenSM runs on ibsim. No InfiniBand adapter in this machine is touched.
"""

import argparse
import contextlib
import shlex
import shutil
import signal
import sys
from pathlib import Path

from rig import BUILD, Fabric, Member, fat_tree, wait_until
from rig.hosts import LinuxHosts

MAX_TOPOLOGY_BYTES = 64 << 20
START_TIMEOUT = 600


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(member: Member, *command: str) -> None:
    print(f"\n{member}$ smwarden {' '.join(command)}")
    print(member.cli(*command, check=False).stdout, end="", flush=True)


def read_topology(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_TOPOLOGY_BYTES + 1)
    if len(data) > MAX_TOPOLOGY_BYTES:
        raise ValueError(f"larger than {MAX_TOPOLOGY_BYTES >> 20} MB")
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return "\n".join(data.decode(encoding, errors="replace").splitlines()) + "\n"


def await_bridges(fabric: Fabric) -> None:
    """Another OpenSM or topology may be one that the bridge cannot serve, which status tells."""
    def is_settled(member: Member) -> bool:
        status = member.status()
        return status["bridge"]["armed"] or "path bridge" in str(status["problems"])

    wait_until(lambda: all(map(is_settled, fabric.members)), "the bridges are armed", START_TIMEOUT)


def start_hosts(fabric: Fabric) -> LinuxHosts:
    """Returns once the standby knows that they have joined their groups."""
    members = {member.host for member in fabric.members}
    hosts = LinuxHosts(fabric, hosts=[host for host in fabric.cabling.hosts()
                                      if host not in members and "Aggregation Node"
                                      not in fabric.cabling.nodes[host].description])
    hosts.await_joined(START_TIMEOUT)
    wait_until(lambda: int(fabric.members[1].status()["memberships"]) >= len(hosts.names),
               "the standby knows of the hosts' groups", START_TIMEOUT)
    return hosts


def fail_over(fabric: Fabric) -> None:
    cabling = fabric.cabling
    heading(f"Starting two members on {len(cabling.switches())} simulated switches and "
            f"{len(cabling.nodes) - len(cabling.switches())} adapters")
    master, standby = fabric.start(START_TIMEOUT)
    await_bridges(fabric)
    hosts = start_hosts(fabric)
    show(master, "status")
    before = fabric.observer.tables()

    heading(f"Killing OpenSM on {master}")
    hosts.ask(*dict.fromkeys([hosts.names[0], hosts.names[-1]]))
    killed = hosts.await_answers(2)
    master.kill_opensm()
    served = fabric.observer.await_sa(START_TIMEOUT, 0.005)
    fabric.await_ready(START_TIMEOUT)
    wait_until(lambda: "verified" in standby.journal(), "the takeover is verified", START_TIMEOUT)
    show(standby, "events")
    show(standby, "status")

    after = fabric.observer.tables()
    heading("Measured at hosts that treat the SA as Linux does")
    print("Time in which no new peer could be reached, trying every 50 ms: "
          f"{hosts.time_lost(killed, START_TIMEOUT):.2f} s")
    print(f"Outage, from the kill until OpenSM itself answered: {served - killed:.2f} s")
    print(f"Hosts' LIDs, partitions and routes that moved: {len(after.moved_since(before))}")
    print(f"Unreachable hosts or routes: {len(after.faults())}")
    print(f"Hosts that hear no broadcast: {len(hosts.deaf())}")


def write_launcher(fabric: Fabric, member: Member) -> Path:
    """A script that runs its arguments on the member's host."""
    settings = " ".join(shlex.quote(f"{name}={value}") for name, value
                        in fabric.simulator.environment(member.host).items())
    launcher = fabric.path / f"on-{member}"
    launcher.write_text(f"""#!/bin/sh
program=$1
shift
case $program in smwarden | smwardend)
    set -- -c {shlex.quote(str(member.config))} --node {member} "$@"
    program={shlex.quote(str(BUILD))}/bin/$program
esac
exec env {settings} PATH="$PATH:/usr/sbin" "$program" "$@"
""")
    launcher.chmod(0o755)
    return launcher


def keep(fabric: Fabric) -> None:
    first, second = fabric.members
    on_first, on_second = write_launcher(fabric, first), write_launcher(fabric, second)
    heading("The fabric stays up until you press Ctrl-C. In another terminal, try:")
    print(f"{on_first} smwarden status\n"
          f"{on_second} smwarden handover\n"
          f"{on_first} smwarden events --follow\n"
          f"{on_first} sminfo\n"
          f"kill -9 $(cat {second.run_dir}/opensm.pid)\n"
          f"curl {first.url}/metrics", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()


def program(name: str) -> Path:
    path = shutil.which(name)
    if not path:
        raise argparse.ArgumentTypeError(f"{name} is not a program that can be run")
    return Path(path).absolute()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--topology", type=Path, metavar="FILE",
                      help="rehearse on this output of ibnetdiscover")
    size.add_argument("--hosts", type=int, default=640, metavar="N",
                      help="the size of the generated fat tree, 4 to 16384 (default: %(default)s)")
    parser.add_argument("--opensm", type=program, metavar="PATH",
                        help="rehearse with this OpenSM, such as NVIDIA's")
    parser.add_argument("--keep", action="store_true", help="leave the fabric up to play with")
    arguments = parser.parse_args()
    if not 4 <= arguments.hosts <= 16384:
        parser.error("--hosts must be from 4 to 16384")
    try:
        # The plugin that keeps routes fits only the OpenSM that it was built for.
        options = {"opensm": {"path_bridge": True, "keep_routes": not arguments.opensm}}
        fabric = Fabric(read_topology(arguments.topology) if arguments.topology
                        else fat_tree(arguments.hosts),
                        options=options, opensm=arguments.opensm)
    except (OSError, ValueError) as error:
        print(f"demo: cannot simulate {arguments.topology or 'the fabric'}: {error}",
              file=sys.stderr)
        return 2
    with fabric:
        try:
            fail_over(fabric)
        except AssertionError as error:
            print(f"{fabric.logs()}\ndemo: {error}", file=sys.stderr)
            return 1
        if arguments.keep:
            keep(fabric)
    return 0


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # type: ignore[attr-defined]
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
