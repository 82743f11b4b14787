"""A simulated subnet, with its members and its observer."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence, TypeVar

from .links import Links
from .mad import MASTER, STANDBY
from .member import Member
from .network import Network
from .observer import Observer
from .opensm import PlainOpenSM, SmHost
from .scratch import BUILD, Command, Scratch
from .simulator import Simulator
from .topology import Cabling, fat_tree
from .waiting import PATIENCE, wait_until

Sm = TypeVar("Sm", bound=SmHost)


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in extra.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else value
    return result


def _choose_hosts(cabling: Cabling, members: int) -> list[str]:
    """A host for each member and, last, the observer's: by name, or else on different switches."""
    named = [f"sm{number + 1}" for number in range(members)] + ["observer"]
    if all(name in cabling.nodes for name in named):
        return named
    by_switch: dict[str, list[str]] = {}
    for host in cabling.hosts():
        if "Aggregation Node" not in cabling.nodes[host].description:  # part of a switch
            by_switch.setdefault(cabling.switch_port(host)[0], []).append(host)
    ranked = sorted((rank, host) for hosts in by_switch.values() for rank, host in enumerate(hosts))
    if len(ranked) <= members:
        raise ValueError(f"the topology needs {members + 1} adapters cabled on their first port")
    return [host for _, host in ranked[:members + 1]]


class Fabric:
    """Creating one starts the simulator; start() starts the supervisors.

    topology     text in ibnetdiscover's format; by default fat_tree(members=members)
    members      how many; they are named sm1..., with priorities from 10 down
    options      merged into smwarden.yaml
    yaml         appended to it
    opensm_conf  every member's own opensm.conf, and `partitions` its partitions file
    cuttable     members talk through `network`, which can be cut
    opensm       the OpenSM to run; by default $RIG_OPENSM, or else the installed one
    """

    def __init__(self, topology: Optional[str] = None, members: int = 2,
                 options: Optional[Mapping[str, Any]] = None, yaml: str = "",
                 opensm_conf: str = "", partitions: Optional[str] = None,
                 cuttable: bool = False, opensm: Optional[Path] = None) -> None:
        self.opensm = opensm or os.environ.get("RIG_OPENSM")
        with contextlib.ExitStack() as stack:
            self.scratch = stack.enter_context(Scratch())
            self.path = self.scratch.path
            self.key_file = self.path / "cluster.key"
            self.simulator = Simulator(self.scratch, topology or fat_tree(members=members))
            self.cabling = self.simulator.cabling
            self.links = Links(self.simulator)
            *hosts, observer_host = _choose_hosts(self.cabling, members)
            self._check_isolation(observer_host)
            self.observer = stack.enter_context(
                contextlib.closing(Observer(self.simulator, observer_host, hosts)))
            self.members = [Member(self, f"sm{rank + 1}", host, 10 - rank)
                            for rank, host in enumerate(hosts)]
            if cuttable:
                self.network = stack.enter_context(contextlib.closing(
                    Network({member.name: member.port for member in self.members})))
            self._cuttable, self._options, self._yaml = cuttable, options or {}, yaml
            for member in self.members:
                member.configure(opensm_conf, partitions)
                self.write_config(member)
            self._cleanup = stack.pop_all()

    def _check_isolation(self, host: str) -> None:
        # The loader only warns about a preload that it cannot load.
        adapters = self.run(host, ["ibstat", "--list_of_cas"], check=False)
        if adapters.stdout.split() != ["ibsim0"]:
            raise RuntimeError("refusing to start: processes would see more than the simulated "
                               f"adapter\n{adapters.stdout}{adapters.stderr}")

    def write_config(self, member: Member, options: Optional[Mapping[str, Any]] = None) -> None:
        """Writes one member's smwarden.yaml, with `options` on top of the fabric's."""
        def port(peer: Member) -> int:
            return self.network.port(member.name, peer.name) if self._cuttable else peer.port

        node = f"{self.path}/{{node}}"
        config = merged(merged({
            "cluster": "rig",
            "key_file": str(self.key_file),
            "state_dir": f"{node}/state",
            "run_dir": f"{node}/run",
            "members": [{"name": peer.name, "address": f"127.0.0.1:{port(peer)}",
                         "port_guid": f"{peer.guid:#018x}", "priority": peer.priority,
                         **peer.options}
                        for peer in self.members],
            "opensm": {"config": f"{node}/opensm.conf", "log": f"{node}/opensm.log",
                       **({"binary": str(self.opensm)} if self.opensm else {})},
        }, self._options), options or {})
        lines = [f"{key}: {json.dumps(value)}\n" for key, value in config.items()]
        member.config.write_text("".join(lines) + self._yaml)

    def make_key(self) -> None:
        if not self.key_file.exists():
            self.scratch.run([BUILD / "bin/smwarden", "keygen", self.key_file])

    def start(self, timeout: float = PATIENCE) -> list[Member]:
        """Starts every member. Returns them once sm1 is master and could fail over to any."""
        first, *others = self.members
        wait_until(first.start().opensm_pid, f"{first} has started OpenSM", timeout)
        for member in others:
            member.start()
        master = self.await_ready(timeout)
        assert master is first, f"{master} took the role from {first}, which had started first"
        return self.members

    def serving(self, *candidates: Sm) -> Optional[Sm]:
        """The candidate that is the only master within reach of the observer's host, if its SA
        answers there."""
        reachable = self.cabling.routes_from(self.observer.host)
        masters = [host for host in self.observer.masters() if host in reachable]
        return next((sm for sm in candidates if masters == [sm.host] and self._serves(sm)), None)

    def await_master(self, *candidates: Sm, timeout: float = PATIENCE) -> Sm:
        return wait_until(lambda: self.serving(*candidates),
                          f"the only master is one of {list(candidates)}", timeout)

    def _serves(self, sm: SmHost) -> bool:
        try:
            self.observer.await_sa(timeout=0.3, interval=0.1)
            port_info = self.observer.port_info
            return port_info(self.observer.host).sm_lid == port_info(sm.host).lid
        except AssertionError:
            return False

    def await_ready(self, timeout: float = PATIENCE,
                    members: Optional[Sequence[Member]] = None) -> Member:
        """Waits until one member serves, the others stand by, and all say so. Returns it."""
        group = members or self.members

        def settled() -> Optional[Member]:
            masters = [member for member in group if member.state() == MASTER]
            if len(masters) != 1 or any(m.state() not in (MASTER, STANDBY) for m in group):
                return None
            names = {member.name for member in group}
            for status in map(Member.status, group):
                if status.get("master") != masters[0].name or not status["subnet_up"] or not all(
                        entry["ready"] for entry in status["members"] if entry["name"] in names):
                    return None
                if len(group) > 1 and not status["failover_ready"]:
                    return None
            return masters[0] if self._serves(masters[0]) else None

        return wait_until(settled, f"{list(group)} have one master and are ready", timeout)

    def await_routed(self, timeout: float = PATIENCE) -> None:
        """Waits until, by the switches' tables, every connected host reaches every other."""
        def faults() -> list[str]:
            try:
                return self.observer.tables().faults()
            except AssertionError as error:  # a link changed during the reading
                return [str(error)]

        try:
            wait_until(lambda: not faults(), "all is routed", timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}: {faults()[:5]}") from None

    def plain_opensm(self, host: str, priority: int = 0, opensm_conf: str = "",
                     partitions: Optional[str] = None) -> PlainOpenSM:
        """Starts an unsupervised OpenSM on any host or switch."""
        opensm = PlainOpenSM(self, f"plain-{host}", host, priority)
        opensm.configure(opensm_conf, partitions)
        return opensm.start()

    def run(self, host: str, command: Command, check: bool = True, timeout: float = 120,
            env: Optional[Mapping[str, str]] = None) -> "subprocess.CompletedProcess[str]":
        """Runs a command, such as a diagnostic tool, on a simulated host."""
        environment = {**self.simulator.environment(host), **(env or {})}
        return self.scratch.run(command, environment, check, timeout)

    def spawn(self, host: str, command: Command, log: Path,
              env: Optional[Mapping[str, str]] = None) -> "subprocess.Popen[str]":
        """Starts a command on a simulated host. It ends with the fabric."""
        return self.scratch.spawn(command, log, {**self.simulator.environment(host), **(env or {})})

    def script(self, name: str, body: str) -> str:
        """Writes a shell script into the scratch directory, and returns its path."""
        path = self.path / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return str(path)

    def reconfigure(self, options: Mapping[str, Any]) -> None:
        """Adds options to every member's smwarden.yaml, for its next start."""
        self._options = merged(self._options, options)
        for member in self.members:
            self.write_config(member)

    def impair(self, host: str = "*", pid: int = 0, loss: float = 0, delay: float = 0,
               hop_delay: float = 0, drop_sa: bool = False, neglect_ports: bool = False,
               drop_counters: bool = False) -> None:
        """Sets what happens to the MADs of all hosts, one host, or one process on it.

        `loss` is a share, and the delays are seconds added to each MAD sent. A call replaces the
        last one for the same host and pid.
        """
        self.simulator.hub("fault", host, pid, loss, round(delay * 1e6), round(hop_delay * 1e6),
                           int(drop_sa), int(neglect_ports), int(drop_counters))

    def require_m_key(self, key: int) -> None:
        """From now on, SMPs with another M_Key are dropped, unless OpenSM sent them."""
        self.simulator.hub("m_key", key)

    def logs(self, lines: int = 40) -> str:
        return "\n".join([self.scratch.logs(lines), "--- observer",
                          *self.observer.history[-lines:]])

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> "Fabric":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
