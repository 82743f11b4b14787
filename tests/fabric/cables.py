"""What the scenarios about links' health share."""

import json
import re
from typing import Any

from reboots import engine_conf
from rig import FabricTest, Member, fat_tree, wait_until
from rig.tables import Tables
from rig.topology import End

# Each poll is then one that the test has asked for.
BY_HAND: dict[str, Any] = {"links": {"poll_interval": "never"}}
NO_PLUGIN = {**BY_HAND, "opensm": {"keep_routes": False}}
WIDE = fat_tree(32, leaf_size=8, spines=4)

Faults = dict[str, tuple[str, ...]]


def links(member: Member, *words: str) -> Any:
    return json.loads(member.cli("link", "list", "--json", *words).stdout)


def named(listing: Any) -> Faults:
    """The verdict and faults of each link that is not ok."""
    return {link["id"]: (link["verdict"], *link["faults"])
            for link in listing["links"] if link["verdict"] != "ok"}


def poll(member: Member) -> Faults:
    return named(links(member, "--refresh"))


def show(member: Member, link: str) -> Any:
    return json.loads(member.cli("link", "show", link, "--json").stdout)


def story(member: Member, job: str) -> Any:
    return json.loads(member.cli("job", "history", job, "--json").stdout)["jobs"][-1]


def events(member: Member, kind: str) -> list[Any]:
    return [event for event in json.loads(member.journal())["events"] if event["kind"] == kind]


class CableTest(FabricTest):
    maxDiff = None

    def set_counters(self, node: str, port: int, attribute: str = "PortCounters",
                     **values: int) -> None:
        for name, value in values.items():
            said = self.fabric.simulator.console(
                f'PerformanceSet "{node}"[{port}] {attribute}.{name}={value}')
            self.assertIn("has been set", said)

    def congest(self, member: Member, *ports: End, **more: int) -> None:
        """From one poll to the next, each waits 2 billion ticks, which is 1.28 s at 4xEDR."""
        for node, port in ports:
            self.set_counters(node, port, "PortCounters", PortXmitWait=0, **dict.fromkeys(more, 0))
        poll(member)
        for node, port in ports:
            self.set_counters(node, port, "PortCounters", PortXmitWait=2 * 10**9, **more)
        poll(member)

    def lid(self, node: str) -> str:
        return str(self.fabric.observer.port_info(node).lid)

    def perfquery(self, node: str, port: int, *options: str) -> dict[str, int]:
        text = self.fabric.run("node001", ["perfquery", *options, self.lid(node), str(port)]).stdout
        return {name: int(value) for name, value in re.findall(r"^(\w+):\.*(\d+)$", text, re.M)}

    def narrow(self, switch: str, port: int) -> None:
        """On ibsim, any Set at either end gives the link the width that this end has enabled, and
        a sweep that is under way sets what it has read before."""
        ends = (switch, port), self.fabric.cabling.nodes[switch].cables[port]

        def is_narrow() -> bool:
            for node, number in ends:
                self.fabric.run("node001",
                                ["ibportstate", self.lid(node), str(number), "width", "1"])
            self.await_quiet(self.fabric.members[0])
            return all(re.search(r"LinkWidthEnabled:\.*1X\n", self.fabric.run(
                "node001", ["smpquery", "portinfo", self.lid(node), str(number)]).stdout)
                for node, number in ends)

        wait_until(is_narrow, "both ends are narrow")

    def await_polls(self, member: Member) -> None:
        first = int(member.status()["links"]["polls"])
        wait_until(lambda: int(member.status()["links"]["polls"]) > first + 4, "it has polled")

    def await_named(self, member: Member, expected: Faults) -> None:
        try:
            wait_until(lambda: named(json.loads(member.get("/v1/links"))) == expected, "it is so")
        except AssertionError:
            self.assertEqual(named(links(member)), expected)


class RemovalTest(CableTest):
    """Fails if a link between switches carried a route at the moment when it was disabled."""

    def begin(self, engine: str = "minhop", rooted: bool = False, **arguments: Any) -> list[Member]:
        fabric = self.build(**{"options": BY_HAND, **arguments})
        for member in fabric.members:
            member.configure(engine_conf(fabric, engine, rooted))
        self.cuts = 0
        self.lost: dict[End, object] = {}
        fabric.links.before_disable = self._note_losses
        self.addCleanup(lambda: self.assertEqual(self.lost, {}, "LIDs that were still routed"))
        return fabric.start()

    def _note_losses(self, end: End) -> None:
        nodes = self.fabric.cabling.nodes
        if end in self.fabric.cabling.down or not nodes[nodes[end[0]].cables[end[1]][0]].is_switch:
            return
        self.cuts += 1
        try:
            if lids := self.fabric.observer.lids_over(*end):
                self.lost[end] = lids
        except (AssertionError, KeyError) as error:
            self.lost[end] = f"its tables could not be read: {error!r}"

    def disable(self, member: Member, link: str, *words: str) -> str:
        return member.cli("link", "disable", link, "--reason", "repair", *words).stdout

    def drain(self, member: Member, switch: str, *words: str) -> str:
        return member.cli("switch", "drain", switch, "--reason", "firmware", *words).stdout

    def tables(self) -> Tables:
        self.fabric.await_routed()
        self.await_quiet(self.fabric.await_master(*self.fabric.members))
        return self.fabric.observer.tables()

    def await_disabled(self, *ends: End) -> None:
        wait_until(lambda: self.fabric.links.disabled == set(ends), f"just {ends} are disabled")

    def replace(self, switch: str) -> None:
        guid = self.fabric.cabling.nodes[switch].guid = 0x0002c902000000ff
        for port in "", "[0]":
            self.fabric.simulator.console(f'Guid "{switch}"{port} {guid:#x}')

    def broadcast_switches(self) -> tuple[list[str], int]:
        """The spines on the tree of a group that has a host of each leaf."""
        for host in "node001", "node009", "node017", "node025":
            lid = self.fabric.observer.join_group(host, 7)
        return wait_until(lambda: [spine for spine in self.fabric.cabling.switches()
                                   if "spine" in spine
                                   and lid in self.fabric.observer.lids_over(spine, 3)],
                          "the group has its tree"), lid
