"""`path`, judged by ibtracert and the SA. RIG_PAIRS sets how many random pairs are compared."""

import json
import math
import os
import random
import re

from cables import BY_HAND, CableTest, poll
from rig import fat_tree, mad, request, wait_until
from rig.shapes import rail_fabric

PAIRS = math.ceil(int(os.environ.get("RIG_PAIRS", "1000")) / 4)
TENANTS = "Default=0x7fff : ALL=limited, SELF=full;\nBlue=0x0042 : {:#x}=full, {:#x}=full;\n"


def paths(member, source, target):
    return json.loads(member.cli("path", source, target, "--json", check=False).stdout)["paths"]


def hops_of(path):
    """For each hop the port that sends, and the GUID and port that receive."""
    return [(link["ends"][link["sender"]]["port"], int(far["guid"], 16), far["port"])
            for link in path["links"] for far in [link["ends"][1 - link["sender"]]]]


class BesideIbtracert(CableTest):
    def traced(self, pairs):
        (self.fabric.path / "pairs").write_text("".join(f"{a} {b}\n" for a, b in pairs))
        text = self.fabric.run("node001", ["ibtracert", "--ports-file", "pairs"]).stdout
        return [[(int(out), int(guid, 16), int(port)) for out, guid, port in
                 re.findall(r"^\[(\d+)\] -> \w+ port \{(\w+)\}\[(\d+)\]", part, re.M)]
                for part in text.split("From ")[1:]]

    def compare(self, lmc, **shape):
        sm1, sm2 = self.start(topology=fat_tree(48, leaf_size=4, **shape), options=BY_HAND,
                              opensm_conf=f"lmc {lmc}\n")
        poll(sm1)
        tables, choice = self.fabric.observer.tables(), random.Random(self.id())
        pairs = [[tables.lids[host] + choice.randrange(1 << lmc)
                  for host in choice.sample(sorted(tables.hosts), 2)] for _ in range(PAIRS)]
        ours = [hops_of(path) for a, b in pairs
                for path in json.loads(sm2.get(f"/v1/path?from={a}&to={b}"))["paths"]]
        self.assertEqual(ours, self.traced(way for pair in pairs for way in (pair, pair[::-1])))
        self.assertEqual(max(map(len, ours)), 2 * shape["levels"])

    def test_two_tiers(self):
        self.compare(0, levels=2)

    def test_three_tiers(self):
        self.compare(0, levels=3, spines=3)

    def test_two_tiers_with_lmc(self):
        self.compare(2, levels=2)

    def test_three_tiers_with_lmc(self):
        self.compare(2, levels=3, spines=3)


class Answers(CableTest):
    def test_each_rail_has_its_paths_and_any_name_will_do(self):
        sm1, sm2 = self.start(topology=rail_fabric(), options=BY_HAND)
        sm1.cli("topology", "show")
        poll(sm1)
        self.set_counters("gpu06-1", 1, SymbolErrorCounter=9000)
        self.fabric.links.unplug("gpu06-3")
        wait_until(lambda: poll(sm1) and paths(sm2, "gpu01", "GPU06")[6]["error"], "it is down")
        found = paths(sm2, "gpu01", "GPU06")
        self.assertEqual([(path["from"]["name"], path["to"]["name"]) for path in found[::2]],
                         [(f"gpu01 mlx5_{rail}/1", f"gpu06 mlx5_{rail}/1") for rail in range(4)])
        self.assertEqual([path["direction"] for path in found], ["forward", "back"] * 4)
        self.assertRegex(found[7]["error"], "the link rack2-rail3/2 - gpu06 mlx5_3/1 is down")
        self.assertEqual([link["verdict"] for link in found[2]["links"]], ["ok"] * 3 + ["bad"])
        self.refuses(sm2, "path", "gpu01", "gpu06", because="mlx5_3/1 .*NO PATH")

        node = self.fabric.cabling.nodes["gpu06-2"]
        lid = self.lid("gpu06-2")
        for name in "gpu06 mlx5_2", hex(node.guid), lid, f"LID {lid}":
            self.assertEqual(hops_of(paths(sm2, "gpu01 mlx5_2/1", name)[0]), hops_of(found[4]))
        self.assertEqual(len(paths(sm2, "gpu01 mlx5_0", "rack1-rail0")[0]["links"]), 1)
        self.refuses(sm2, "path", "gpu01", "gpu99", because='no host.*"gpu99"')

    def test_partitions_give_the_key_or_the_reason(self):
        fabric = self.build(options=BY_HAND)
        guids = [fabric.cabling.nodes[host].guid for host in ("node001", "node009")]
        for member in fabric.members:
            member.configure("", TENANTS.format(*guids))
        sm1, sm2 = fabric.start()
        poll(sm1)
        self.assertRegex(sm2.cli("path", "node001", "node009").stdout, "P_Key 0x8042, SL 0")
        self.refuses(sm2, "path", "node001", "node010", because="share no partition")
        _, text = request("GET", f"{sm2.url}/v1/path?from=node001&to=node009")
        self.assertEqual([(path["pkey"], len(path["links"])) for path in json.loads(text)["paths"]],
                         [(None, 4)] * 2)

    def test_a_switch_that_lost_an_entry_is_named(self):
        sm1, _ = self.start(options=BY_HAND)
        poll(sm1)
        self.await_quiet(sm1)
        tables = self.fabric.observer.tables()
        block = bytearray(tables.forwarding["leaf01"].ljust(64, b"\xff")[:64])
        route = self.fabric.cabling.routes_from("node005")["leaf01"]
        for port, reason in (255, "leaf01 has no route to LID"), (3, "leaf01/3 leads to another"):
            block[tables.lids["node009"]] = port
            with self.fabric.simulator.port("node005") as sender:
                sender.require(mad.directed(route, mad.FORWARDING_TABLE, 0, mad.SET, bytes(block)))
            there, back = paths(sm1, "node001", "node009")
            self.assertRegex(there["error"], reason)
            self.assertIsNone(back["error"])
