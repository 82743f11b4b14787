"""Random orders and cable faults. RIG_LINK_STEPS sets how many, and RIG_SEED which.

An order that is accepted must leave the fabric sound. After a cable fault the fabric must become
sound, whatever is disabled or drained, unless the faults alone have lengthened some path
between leaves, or taken a spine's last way up.
"""

import math
import os
import random

from cables import RemovalTest, links
from rig import fat_tree, wait_until

STEPS = math.ceil(int(os.environ.get("RIG_LINK_STEPS", "180")) / 6)
MOST_FAULTS = 3


class RandomOrders(RemovalTest):
    def hops_from(self, leaf, without):
        nodes, hops, waiting = self.fabric.cabling.nodes, {leaf: 0}, [leaf]
        for near in waiting:
            for port, far in nodes[near].cables.items():
                if nodes[far[0]].is_switch and far[0] not in hops and \
                        not {far, (near, port)} & without:
                    hops[far[0]] = hops[near] + 1
                    waiting.append(far[0])
        return hops

    def distances(self, without):
        """Between the leaves, and up from the spines; None if the switches are in pieces."""
        nodes, switches, found = self.fabric.cabling.nodes, self.fabric.cabling.switches(), {}
        for leaf in (name for name in switches if name.startswith("leaf")):
            hops = self.hops_from(leaf, without)
            if len(hops) < len(switches):
                return None
            found[leaf] = {name: count for name, count in hops.items() if name.startswith("leaf")}
        return found, {name for name in switches for port, far in nodes[name].cables.items()
                       if far[0].startswith("core") and not {far, (name, port)} & without}

    def harm(self):
        tables = self.fabric.observer.tables()
        lost = set(self.fabric.cabling.hosts()) - set(tables.hosts)
        return tables.faults() + tables.credit_loop() + sorted(lost)

    def order(self, *words):
        result = self.fabric.members[self.random.randrange(2)].cli(*words, check=False)
        if result.returncode:
            self.assertRegex(result.stderr, "last path|credit loop|gives up")
        return not result.returncode

    def take_out(self, *words):
        if self.order(*words, "--reason", "test"):
            self.assertEqual(self.harm(), [], words)
            self.held.add(words[::2])
            if words[0] == "switch":
                self.assertEqual(self.fabric.observer.tables().routes_through(words[2]), 0)

    def put_back(self):
        kind, name = self.random.choice(sorted(self.held))
        self.held.remove((kind, name))
        self.assertTrue(self.order(kind, "enable" if kind == "link" else "resume", name))

    def mend(self, end):
        self.faults.remove(end)
        self.fabric.links.plug(*end)

    def break_cable(self):
        """Not one that parts the members, which would be a test of the failover."""
        ordered = {(port["node"], port["port"]) for link in links(self.fabric.members[0])["links"]
                   if link["disabled"] for port in link["ends"]}
        spare = [end for end in self.cables if self.distances(self.faults | {end}) and
                 "leaf02" in self.hops_from("leaf01", self.faults | ordered | {end})]
        if not (spare := sorted(set(spare) - self.faults)):
            return
        end = self.random.choice(spare)
        self.faults.add(end)
        self.fabric.links.unplug(*end)
        if self.distances(self.faults) != self.distances(set()):
            master = self.fabric.members[0]
            wait_until(lambda: bool(self.harm()) == ("CRITICAL" in master.check()),
                       "check is right")
            self.mend(end)

    def step(self):
        choice = self.random.random()
        if choice < 0.35:
            self.take_out("link", "disable", "{}/{}".format(*self.random.choice(self.cables)))
        elif choice < 0.5:
            self.take_out("switch", "drain", self.random.choice(self.upper))
        elif choice < 0.75 and self.held:
            self.put_back()
        elif self.faults and (choice > 0.9 or len(self.faults) == MOST_FAULTS):
            self.mend(self.random.choice(sorted(self.faults)))
        else:
            self.break_cable()

    def is_at_rest(self):
        """Each link that can be up is Active, and smwarden has seen that."""
        listing = links(self.fabric.members[0], "--refresh")
        states = {(end["node"], end["port"]): link["state"]
                  for link in listing["links"] for end in link["ends"]}
        nodes = self.fabric.cabling.nodes
        return not self.harm() and all(
            (states[end] == "up") == (not {end, nodes[end[0]].cables[end[1]]} &
                                      (self.faults | self.fabric.links.disabled))
            for end in self.cables)

    def run_steps(self, engine, topology):
        self.random = random.Random(f"{os.environ.get('RIG_SEED', '1')} {self.id()}")
        self.begin(engine, rooted=True, topology=topology)
        nodes = self.fabric.cabling.nodes
        self.upper = [name for name in self.fabric.cabling.switches() if name[:4] != "leaf"]
        self.cables = [(name, port) for name in self.upper
                       for port, (far, _) in nodes[name].cables.items() if far[:4] != "core"]
        self.faults, self.held = set(), set()
        for _ in range(STEPS):
            self.step()
            wait_until(self.is_at_rest, "the fabric is sound")
            self.assertEqual(self.lost, {})
        self.assertTrue(self.cuts)

    def two_tiers(self, engine):
        self.run_steps(engine, fat_tree(24, leaf_size=4, spines=4))

    def three_tiers(self, engine):
        self.run_steps(engine, fat_tree(32, leaf_size=4, spines=3, levels=3))

    def test_minhop_in_two_tiers(self):
        self.two_tiers("minhop")

    def test_minhop_in_three_tiers(self):
        self.three_tiers("minhop")

    def test_updn_in_two_tiers(self):
        self.two_tiers("updn")

    def test_updn_in_three_tiers(self):
        self.three_tiers("updn")

    def test_ftree_in_two_tiers(self):
        self.two_tiers("ftree,no_fallback")

    def test_ftree_in_three_tiers(self):
        self.three_tiers("ftree,no_fallback")
