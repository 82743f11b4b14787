"""Random reboots of hosts, and the routes that they move."""

import random
import signal
from typing import Iterator, Optional

from rig import Fabric, wait_until
from rig.opensm import SmHost
from rig.tables import Tables
from rig.waiting import PATIENCE


def engine_conf(fabric: Fabric, engine: str, rooted: bool = False) -> str:
    """updn is always given its roots, which it would otherwise guess from where the hosts are."""
    roots = fabric.path / "roots"
    switches = fabric.cabling.switches()
    top = [name for name in switches if name.startswith("core")] or \
        [name for name in switches if name.startswith("spine")]
    roots.write_text("".join(f"{fabric.cabling.nodes[name].guid:#018x}\n" for name in top))
    return f"routing_engine {engine}\n" + \
        (f"root_guid_file {roots}\n" if rooted or engine == "updn" else "")


def await_tables(fabric: Fabric, gone: dict[str, tuple[str, int]],
                 timeout: float = PATIENCE) -> Tables:
    """The tables, once all hosts are routed and each leaf has dropped the LIDs in `gone`."""
    def read() -> Optional[Tables]:
        tables = fabric.observer.tables()
        lingers = any(tables.forwarding[leaf][lid:lid + 1] not in (b"\xff", b"")
                      for leaf, lid in gone.values())
        return None if lingers or tables.faults() else tables

    return wait_until(read, "the SM has dealt with the hosts", timeout)


def reboot_hosts(master: SmHost, count: int, at_once: int,
                 timeout: float = PATIENCE) -> Iterator[Tables]:
    """Reboots `count` hosts. In each step up to `at_once` go down, and some of those that are down
    return. Yields the tables after each step."""
    fabric, chance = master.fabric, random.Random(1)
    lids = fabric.observer.tables().lids
    hosts = [host for host in fabric.cabling.hosts() if host.startswith("node") and host in lids]
    down: dict[str, tuple[str, int]] = {}
    while count or down:
        returning = chance.sample(sorted(down), chance.randint(0, len(down))) if count else [*down]
        up = [host for host in hosts if host not in down]
        for host in chance.sample(up, min(count, len(up), chance.randint(1, at_once))):
            fabric.links.unplug(host, forget_lid=True)
            down[host] = fabric.cabling.switch_port(host)[0], lids[host]
            count -= 1
        for host in returning:
            fabric.links.plug(host)
            del down[host]
        master.signal_opensm(signal.SIGHUP)  # it ignores a switch that sends traps this often
        yield await_tables(fabric, down, timeout)
