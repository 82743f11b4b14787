"""The LIDs, partition keys and forwarding tables that the fabric really holds."""

import graphlib
import itertools
import struct
from collections import Counter
from typing import Collection, Iterator

from . import mad
from .topology import Cabling, End

_BLOCK = 64
_NO_PORT = 0xff
_FIRST_GROUP = 0xc000


def group_reaches(port: mad.Port, cabling: Cabling, origin: str, sender: str,
                  lid: int) -> set[str]:
    """The other hosts to which the switches carry what `sender` sends to a multicast LID. The
    tables are read through `port`, which is on `origin`."""
    routes, seen = cabling.routes_from(origin), {sender}
    block, entry = divmod(lid - _FIRST_GROUP, 32)
    waiting = [cabling.switch_port(sender)[0]]
    while waiting:
        seen.add(name := waiting.pop())
        node = cabling.nodes[name]
        if not node.is_switch or name not in routes:
            continue
        masks = port.ask_all(mad.directed(routes[name], mad.MULTICAST_TABLE, sixteen << 28 | block)
                             for sixteen in range(max(node.cables) // 16 + 1))
        exits = sum(int.from_bytes((mask or b"")[2 * entry:][:2], "big") << 16 * sixteen
                    for sixteen, mask in enumerate(masks))
        waiting += [far for number, (far, _) in node.cables.items()
                    if exits >> number & 1 and far not in seen
                    and (name, number) not in cabling.down]
    return {name for name in seen - {sender} if not cabling.nodes[name].is_switch}


def routes_out_of(port: mad.Port, route: tuple[int, ...], number: int) -> tuple[set[int], set[int]]:
    """The unicast LIDs, and those of the first 32 groups, that a switch sends out of a port."""
    top, = struct.unpack_from(">H", port.require(mad.directed(route, mad.SWITCH_INFO)), 6)
    table = b"".join(port.require(mad.directed(route, mad.FORWARDING_TABLE, block))
                     for block in range(top // _BLOCK + 1))[:top + 1]
    masks = struct.unpack(">32H", port.require(
        mad.directed(route, mad.MULTICAST_TABLE, number // 16 << 28)))
    return ({lid for lid, exit_port in enumerate(table) if lid and exit_port == number},
            {_FIRST_GROUP + entry for entry, mask in enumerate(masks) if mask >> number % 16 & 1})


class Tables:
    """A reading of everything that is connected to one host."""

    def __init__(self, port: mad.Port, cabling: Cabling, origin: str,
                 members: Collection[str] = ()) -> None:
        self._members = members
        routes = cabling.routes_from(origin)
        self._links = {name: {number: far for number, far in cabling.nodes[name].cables.items()
                              if (name, number) not in cabling.down} for name in routes}
        self.hosts = [name for name in routes if not cabling.nodes[name].is_switch]

        def read(requests: list[mad.Request]) -> list[bytes]:
            answers = [answer for answer in port.ask_all(requests) if answer]
            assert len(answers) == len(requests), "the fabric changed while it was being read"
            return answers

        infos = read([mad.directed(route, mad.PORT_INFO) for route in routes.values()])
        self.ports = dict(zip(routes, map(mad.PortInfo.parse, infos)))
        self.lids = {name: info.lid for name, info in self.ports.items()}
        keys = read([mad.directed(routes[host], mad.PKEY_TABLE) for host in self.hosts])
        self.pkeys = {host: {key for key in struct.unpack(">32H", block) if key & 0x7fff}
                      for host, block in zip(self.hosts, keys)}
        self.index_0 = {host: int.from_bytes(block[:2], "big")
                        for host, block in zip(self.hosts, keys)}
        self.forwarding: dict[str, bytes] = {}
        for switch in routes.keys() - self.hosts:
            top, = struct.unpack_from(">H", port.require(
                mad.directed(routes[switch], mad.SWITCH_INFO)), 6)
            blocks = read([mad.directed(routes[switch], mad.FORWARDING_TABLE, block)
                           for block in range(top // _BLOCK + 1)])
            self.forwarding[switch] = b"".join(blocks)[:top + 1]

    def fixed_lids(self) -> dict[str, object]:
        """The LIDs as they must stay: the members' only as a whole, since they trade them."""
        return {**{name: lid for name, lid in self.lids.items() if name not in self._members},
                "members": sorted(self.lids.get(host, 0) for host in self._members)}

    def _exit(self, switch: str, lid: int) -> int:
        table = self.forwarding.get(switch, b"")
        return table[lid] if lid < len(table) else _NO_PORT

    def _lids_of(self, node: str) -> range:
        info = self.ports[node]
        return range(info.lid, info.lid + (1 << info.lmc))

    def _delivers(self, tables: "Tables", switch: str, lid: int, target: str) -> bool:
        """Whether `tables`, over this reading's links, lead from a switch to the target."""
        for _ in range(64):
            exit_port = tables._exit(switch, lid)
            if switch == target:
                return exit_port == 0
            if exit_port not in self._links.get(switch, {}):
                return False
            switch = self._links[switch][exit_port][0]
            if switch not in self.forwarding:
                return switch == target
        return False

    def faults(self) -> list[str]:
        """Why some host cannot reach another. Empty when every host reaches every LID of all."""
        problems = [f"{host} is {self.ports[host].state}" for host in self.hosts
                    if self.ports[host].state != "active"]
        leaves = sorted({self._links[host][1][0] for host in self.hosts})
        return problems + [f"{leaf} does not reach {host} (LID {lid})"
                           for host in self.hosts for lid in self._lids_of(host) for leaf in leaves
                           if not self._delivers(self, leaf, lid, host)]

    def _paths(self) -> Iterator[list[End]]:
        """The ports between switches by which each route from a leaf to a host leaves."""
        for leaf in sorted({self._links[host][1][0] for host in self.hosts}):
            for lid in (lid for host in sorted(self.hosts) for lid in self._lids_of(host)):
                switch, path = leaf, list[End]()
                while len(path) < 64 and (far := self._links[switch].get(
                        self._exit(switch, lid), ("", 0))[0]) in self.forwarding:
                    path.append((switch, self._exit(switch, lid)))
                    switch = far
                yield path

    def ports_among(self, hosts: Collection[str]) -> set[End]:
        """Every port that sends on a route from one of those hosts to another."""
        ports = set[End]()
        for source, target in itertools.permutations(hosts, 2):
            end = source, 1
            while end[0] != target:
                ports.add(end)
                node = self._links[end[0]][end[1]][0]
                end = node, self._exit(node, self.lids[target])
        return ports

    def routes_through(self, switch: str) -> int:
        return sum(any(name == switch for name, _ in path) for path in self._paths())

    def credit_loop(self) -> list[End]:
        """A cycle of ports that wait for each other; empty if there is none."""
        waits: dict[End, set[End]] = {}
        for path in self._paths():
            for port, onward in zip(path, path[1:]):
                waits.setdefault(port, set()).add(onward)
        try:
            graphlib.TopologicalSorter(waits).prepare()
        except graphlib.CycleError as error:
            return list(error.args[1])
        return []

    def paths_moved_since(self, before: "Tables") -> list[tuple[list[End], list[End]]]:
        """Each route between the same hosts that differs: as it was, and as it is."""
        return [pair for pair in zip(before._paths(), self._paths()) if pair[0] != pair[1]]

    def moved_since(self, before: "Tables") -> list[str]:
        """Each LID, set of partition keys, and route that would still work, that has changed.

        The members may have traded LIDs, but not the routes that lead to them.
        """
        nodes = [node for node in self.ports if node in before.ports]
        traded = {before.lids[host] for host in self._members if host in before.lids}
        moved = [f"LID of {node}" for node in nodes if self.lids[node] != before.lids[node]
                 and not (node in self._members and self.lids[node] in traded)]
        moved += [f"partitions of {host}" for host in self.hosts
                  if before.pkeys.get(host, self.pkeys[host]) != self.pkeys[host]]
        switches = [switch for switch, table in self.forwarding.items()
                    if table != before.forwarding.get(switch, table)]
        return moved + [f"route from {switch} to {node}" for switch in switches for node in nodes
                        for lid, now in zip(before._lids_of(node), self._lids_of(node))
                        if self._exit(switch, now) != before._exit(switch, lid)
                        and self._delivers(before, switch, lid, node)]

    def uplink_loads(self, switch: str) -> dict[int, int]:
        """How many hosts' LIDs a switch of fat_tree() sends to each port that leads up."""
        above = {"leaf": "spine", "spin": "core"}.get(switch[:4])
        exits = Counter(self._exit(switch, lid) for host in self.hosts
                        for lid in self._lids_of(host))
        return {port: exits[port] for port, (far, _) in self._links[switch].items()
                if above and far.startswith(above)}

    def busiest_uplinks(self) -> dict[str, int]:
        """The highest of those counts, for each switch that has uplinks."""
        return {switch: max(loads.values()) for switch in self.forwarding
                if (loads := self.uplink_loads(switch))}
