"""Fabrics that are not trees. Their hosts are named as fat_tree names them."""

import itertools
import re

from .topology import Node, _Builder


def _add_hosts(builder: _Builder, leaves: list[str], per_leaf: int, members: int) -> None:
    for index in range(members):
        builder.host(f"sm{index + 1}", leaves[index % len(leaves)])
    for index in range(per_leaf * len(leaves)):
        builder.host(f"node{index + 1:03}", leaves[index // per_leaf])
    builder.host("observer", leaves[-1])


def ring(switches: int = 6, per_leaf: int = 2, members: int = 2) -> str:
    """Switches leaf01..., each cabled to the next. From five up, shortest paths can deadlock."""
    builder = _Builder()
    leaves = builder.switches("leaf", switches)
    _add_hosts(builder, leaves, per_leaf, members)
    for index, leaf in enumerate(leaves):
        builder.cable(leaf, leaves[(index + 1) % switches])
    return builder.text()


def dragonfly_plus(groups: int = 3, size: int = 2, per_leaf: int = 2, members: int = 2) -> str:
    """Groups of `size` leaves and `size` spines, fully meshed. Each spine has a cable to the spine
    in the same position of every other group."""
    builder = _Builder()
    leaves = builder.switches("leaf", groups * size)
    spines = builder.switches("spine", groups * size)
    _add_hosts(builder, leaves, per_leaf, members)
    for start in range(0, groups * size, size):
        builder.mesh(leaves[start:][:size], spines[start:][:size])
    for position in range(size):
        for one, other in itertools.combinations(spines[position::size], 2):
            builder.cable(one, other)
    return builder.text()


def rail_fabric(racks: int = 2, per_rack: int = 4, rails: int = 4, spines: int = 2) -> str:
    """Hosts gpu01... with an adapter on each of their rack's leaves, rack1-rail0... To the
    simulator each adapter is a host, gpu01-0... The members are on the first two leaves."""
    builder = _Builder()
    leaves = builder.switches("leaf", racks * rails)
    for index, leaf in enumerate(leaves):
        rack, rail = divmod(index, rails)
        builder.nodes[leaf].description = f"rack{rack + 1}-rail{rail}"
        for number in range(rack * per_rack + 1, (rack + 1) * per_rack + 1):
            builder.host(f"gpu{number:02}-{rail}", leaf)
            builder.nodes[f"gpu{number:02}-{rail}"].description = f"gpu{number:02} mlx5_{rail}"
    builder.mesh(leaves, builder.switches("spine", spines))
    for name, leaf in ("sm1", leaves[0]), ("sm2", leaves[1]), ("observer", leaves[0]):
        builder.host(name, leaf)
    return builder.text()


def planed_fabric() -> str:
    """The adapter of the host gpu has a port on each of four leaves."""
    builder = _Builder()
    leaves = builder.switches("leaf", 4)
    builder.host("gpu", leaves[0])
    for leaf in leaves[1:]:
        builder.cable("gpu", leaf)
    builder.mesh(leaves, builder.switches("spine", 2))
    for name, leaf in ("sm1", leaves[0]), ("sm2", leaves[1]), ("observer", leaves[3]):
        builder.host(name, leaf)
    return builder.text()


def back_to_back() -> str:
    """Two members and one cable. The observer, which has no port left, is on a switch apart."""
    builder = _Builder()
    builder.nodes["sm1"] = Node("sm1", False, "sm1 mlx5_0", 0x0002c90300000100)
    builder.host("sm2", "sm1")
    builder.host("observer", builder.switches("leaf", 1)[0])
    return builder.text()


def mixed_fabric() -> str:
    """Both members and a host have a second port, and there is a router."""
    tree = _Builder()
    leaves = tree.switches("leaf", 2)
    for number, name in enumerate(("sm1", "sm2", "node001", "node002", "node003", "observer")):
        tree.host(name, leaves[number % 2])
    for name, leaf in ("sm1", "leaf02"), ("sm2", "leaf01"), ("node002", "leaf01"):
        tree.cable(name, leaf)
    tree.host("router", "leaf01")
    tree.mesh(leaves, tree.switches("spine", 2))
    return re.sub(r'caguid(=\w+\n)Ca(?=\t1 "router")', r"rtguid\1Rt", tree.text())


# A switch on the shelf. The simulator takes a port's speed from its first cable.
SPARE = "".join(
    f'vendid=0x2c9\nswitchguid={guid:#x}\nSwitch\t6 "{name}"\t# "Quantum Mellanox Technologies"\n'
    + "".join(f'[{port}]\t"{other}"[{port}]\t# lid 0 4xEDR\n' for port in range(1, 6)) + "\n"
    for name, other, guid in (("spare", "shelf", 0x2c902000000ff),
                              ("shelf", "spare", 0x2c902000000fe)))
