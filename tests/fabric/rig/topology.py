"""Fat trees in ibnetdiscover's format, and the cabling of a running fabric."""

import contextlib
import math
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Iterator, Optional

End = tuple[str, int]  # a node's name and one of its ports
Route = tuple[int, ...]

POD_LEAVES = 16


@dataclass
class Node:
    name: str
    is_switch: bool
    description: str
    guid: int  # a switch's GUID, or that of an adapter's first port
    cables: dict[int, End] = field(default_factory=dict)


class _Builder:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}

    def switches(self, prefix: str, count: int) -> list[str]:
        names = [f"{prefix}{number:02}" for number in range(1, count + 1)]
        for name in names:
            self.nodes[name] = Node(name, True, name, 0x0002c90200000000 + len(self.nodes) + 1)
        return names

    def host(self, name: str, leaf: str) -> None:
        guid = 0x0002c90300000000 + 16 * len(self.nodes)
        self.nodes[name] = Node(name, False, f"{name} mlx5_0", guid)
        self.cable(name, leaf)

    def cable(self, one: str, other: str) -> None:
        near, far = self.nodes[one].cables, self.nodes[other].cables
        near_port, far_port = len(near) + 1, len(far) + 1
        near[near_port], far[far_port] = (other, far_port), (one, near_port)

    def mesh(self, lower: list[str], upper: list[str]) -> None:
        for one in lower:
            for other in upper:
                self.cable(one, other)

    def text(self) -> str:
        lines = []
        for node in self.nodes.values():
            kind, key = ("Switch", "switchguid") if node.is_switch else ("Ca", "caguid")
            spare = 1 if node.is_switch else 0
            lines += ["vendid=0x2c9", f"{key}={node.guid:#x}",
                      f'{kind}\t{len(node.cables) + spare} "{node.name}"\t# "{node.description}"']
            lines += [f'[{port}]\t"{name}"[{far}]\t# lid 0 4xEDR'
                      for port, (name, far) in node.cables.items()]
            lines.append("")
        return "\n".join(lines) + "\n"


def fat_tree(hosts: int = 16, members: int = 2, leaf_size: Optional[int] = None,
             spines: Optional[int] = None, levels: Optional[int] = None) -> str:
    """A tree with hosts node001..., one host sm1... for each member, and one named observer.

    Member N is on port 1 of leafN, and the observer on the last leaf. The switches above are
    spine01... and, with three levels, core01... Each switch's last port has no cable.
    """
    leaf_size = leaf_size or (32 if hosts > 128 else math.ceil(hosts / 4))
    tree = _Builder()
    leaves = tree.switches("leaf", math.ceil(hosts / leaf_size))
    for index in range(members):
        tree.host(f"sm{index + 1}", leaves[index % len(leaves)])
    for index in range(hosts):
        tree.host(f"node{index + 1:03}", leaves[index // leaf_size])
    tree.host("observer", leaves[-1])

    if (levels or (3 if len(leaves) > 64 else 2)) == 2:
        tree.mesh(leaves, tree.switches("spine", spines or max(2, len(leaves) // 2)))
        return tree.text()
    pod_size = min(POD_LEAVES, math.ceil(len(leaves) / 2))
    pods = math.ceil(len(leaves) / pod_size)
    width, depth = spines or pod_size, max(1, pods // 2)
    middle, cores = tree.switches("spine", pods * width), tree.switches("core", width * depth)
    for pod in range(pods):
        tree.mesh(leaves[pod * pod_size:][:pod_size], middle[pod * width:][:width])
    for plane in range(width):
        tree.mesh(middle[plane::width], cores[plane * depth:][:depth])
    return tree.text()


def declared_nodes(text: str) -> list[tuple[str, int, str, str]]:
    """The kind, port count, name and description of each node in a topology file."""
    pattern = r'^(Switch|Ca|Hca|Rt)\s+(\d+)\s+"([^"]+)"(?:[ \t]*#[ \t]*"([^"\n]*)")?'
    return [(kind, int(ports), name, description or name)
            for kind, ports, name, description in re.findall(pattern, text, re.MULTILINE)]


class Cabling:
    """The nodes, read from the simulator's dump, and which of their links are down."""

    def __init__(self, dump: str, descriptions: dict[str, str]) -> None:
        self.nodes: dict[str, Node] = {}
        self._down: frozenset[End] = frozenset()
        self._changing = threading.Lock()
        self._routes: dict[str, tuple[frozenset[End], dict[str, Route]]] = {}
        for block in dump.split("\n\n"):
            if header := re.match(r'(\w+) \d+ "([^"]+)"\tnodeguid (\w+)', block):
                kind, name, guid = header.groups()
                is_switch = kind == "Switch"
                node = Node(name, is_switch, descriptions.get(name, name),
                            int(guid, 16) + (0 if is_switch else 1))
                for port, far, far_port in re.findall(r'\t\[([1-9]\d*)\]\t"(.+)"\[(\d+)\]', block):
                    node.cables[int(port)] = (far, int(far_port))
                self.nodes[name] = node

    @property
    def down(self) -> frozenset[End]:
        """Waits for a change that is under way, so that it agrees with the simulator."""
        with self._changing:
            return self._down

    @contextlib.contextmanager
    def change(self, ends: set[End], up: bool) -> Iterator[None]:
        with self._changing:
            yield
            self._down = self._down - ends if up else self._down | ends

    def hosts(self) -> list[str]:
        """The adapters whose first port has a cable: the simulator attaches to no other."""
        return [name for name, node in self.nodes.items()
                if not node.is_switch and 1 in node.cables]

    def switches(self) -> list[str]:
        return [name for name, node in self.nodes.items() if node.is_switch]

    def switch_port(self, host: str) -> End:
        return self.nodes[host].cables[1]

    def routes_from(self, origin: str) -> dict[str, Route]:
        """A directed route over working links to each switch, and each adapter's first port."""
        down = self.down
        if origin in self._routes and self._routes[origin][0] is down:
            return self._routes[origin][1]
        routes: dict[str, Route] = {origin: ()}
        waiting = deque([origin])
        while waiting:
            node = self.nodes[waiting.popleft()]
            for port, (far, far_port) in node.cables.items():
                if far in routes or (node.name, port) in down or not (node.is_switch or port == 1):
                    continue
                if self.nodes[far].is_switch:
                    waiting.append(far)
                if self.nodes[far].is_switch or far_port == 1:
                    routes[far] = routes[node.name] + (port,)
        self._routes[origin] = (down, routes)
        return routes
