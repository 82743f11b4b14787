"""What is no fault of a cable, and what is one though no counter rises."""

import collections
import json
import re
import tempfile
from pathlib import Path

from cables import BY_HAND, CableTest, events, links, poll, show
from rig import fat_tree, wait_until
from rig.shapes import planed_fabric, rail_fabric

HOSTS = ["node009", "node010", "node011", "node012"]
# A master that has overlooked a port is told to sweep after 30 s.
OVERLOOKED_SECONDS = 70


class BlameTest(CableTest):
    def begin(self, by_default=False, **arguments):
        sooner = {} if by_default else {"topology": {"stuck_after": "2s"}}
        self.build(options={**BY_HAND, **sooner}, **arguments)
        self.fabric.simulator.hub("fec", "leaf01", 1, 0)
        self.runs = self.fabric.path / "runs"
        self.runs.touch()
        hook = self.fabric.script("hook", f'echo "$* $SMWARDEN_FAULTS" >>{self.runs}')
        self.fabric.reconfigure({"hooks": {"host_link": hook}})
        self.sm1, self.sm2 = self.fabric.start()
        self.assertEqual(poll(self.sm1), {})

    def await_state(self, link, *states):
        wait_until(lambda: poll(self.sm1) is not None and show(self.sm1, link)["state"] in states,
                   f"{link} is {states}", OVERLOOKED_SECONDS)

    def set_traffic(self, node, ports, words):
        for port in ports:
            self.set_counters(node, port, "PortCountersExtended", PortXmitData=words)


class NoFault(BlameTest):
    def test_a_rack_that_is_power_cycled(self):
        self.begin()
        for _ in range(3):
            self.set_traffic("leaf03", range(1, 7), 10 ** 8)
            for host in HOSTS:
                self.set_traffic(host, [1], 10 ** 8)
            poll(self.sm1)
            for host in HOSTS:
                self.fabric.links.unplug(host)
            self.await_state("leaf03/4", "down")
            self.fabric.links.unplug("leaf03")
            self.await_state("leaf03/4", "unreachable")
            self.set_traffic("leaf03", range(1, 7), 0)
            for host in HOSTS:
                self.set_traffic(host, [1], 0)
            self.fabric.links.plug("leaf03")
            self.fabric.await_routed()
            self.await_state("leaf03/4", "up")
            wait_until(lambda: poll(self.sm1) == {}, "no link is blamed")
        self.assertEqual(self.runs.read_text(), "")

    def test_a_port_that_opensm_has_overlooked(self):
        self.begin(by_default=True, opensm_conf="sweep_on_trap FALSE\nsweep_interval 0")
        self.fabric.links.unplug("node009")
        self.fabric.links.plug("node009")
        self.await_state("leaf03/1", "init")
        self.await_state("leaf03/1", "up")
        self.assertEqual(self.fabric.observer.port_info("node009").state, "active")
        self.assertIn("ports have been in Init", self.sm1.journal())
        self.assertEqual(events(self.sm1, "port_stuck"), [])

    def test_our_own_fences(self):
        self.begin()
        for _ in range(3):
            self.sm1.cli("fence", "sm2")
            self.await_state("leaf02/1", "disabled")
            self.assertEqual(poll(self.sm1), {})
            self.sm1.cli("unfence", "sm2")
            self.fabric.await_ready()
        self.assertEqual((poll(self.sm1), self.runs.read_text()), ({}, ""))

    def test_a_change_of_the_whole_fabrics_width(self):
        self.begin(topology=fat_tree(16, spines=4))
        self.sm1.configure("force_link_width 1\n")
        self.sm1.cli("config", "apply")
        wait_until(lambda: {link["rate"] for link in links(self.sm1, "--refresh")["links"]}
                   == {"1xEDR"}, "every link is narrow")
        self.assertEqual((poll(self.sm1), self.runs.read_text()), ({}, ""))


class Faults(BlameTest):
    def test_a_running_host_that_loses_an_adapter_is_bad_and_one_that_is_off_is_not(self):
        self.begin(topology=rail_fabric())
        for adapter in "gpu02-1", *(f"gpu03-{rail}" for rail in range(4)):
            self.fabric.links.unplug(adapter)
        (link, faults), = wait_until(lambda: poll(self.sm1), "it is named").items()
        self.assertEqual((show(self.sm1, link)["ends"][1]["node"], faults),
                         ("gpu02 mlx5_1", ("bad", "missing")))
        self.await_text(self.runs.read_text, "^bad gpu02 missing\n$")
        self.fabric.links.plug("gpu02-1")
        wait_until(lambda: not poll(self.sm1) and "ok gpu02" in self.runs.read_text(), "it is back")
        self.fabric.links.unplug("gpu02-1")
        wait_until(lambda: "missing" in poll(self.sm1).get(link, ()), "it is named again")
        self.sm2.cli("link", "accept", link)
        self.assertEqual(poll(self.sm1), {})

    def test_an_adapter_that_loses_one_of_its_planes_is_bad(self):
        self.begin(topology=planed_fabric())
        self.fabric.links.unplug("gpu", 3)
        self.assertEqual(wait_until(lambda: poll(self.sm1), "it is named"),
                         {"leaf03/1": ("bad", "missing")})
        self.await_text(self.runs.read_text, "^bad gpu missing\n$")

    def test_a_host_that_is_up_on_the_nodes_other_subnet_is_bad_and_one_that_is_off_is_not(self):
        run = Path(self.enterContext(tempfile.TemporaryDirectory()))
        other, _ = self.start(options={**BY_HAND, "cluster": "rail1"})
        self.begin()
        for member in self.sm1, other:
            member.stop_supervisor()
            member.run_dir.rename(run / member.fabric.path.name)
            member.run_dir.symlink_to(run / member.fabric.path.name)
            member.start()
        for member in self.sm1, other:
            member.fabric.await_ready()
        for fabric, host in (other.fabric, "node009"), (self.fabric, "node009"), \
                            (self.fabric, "node010"):
            fabric.links.unplug(host)
        self.assertEqual(wait_until(lambda: poll(other) or poll(self.sm1), "it is named"),
                         {"leaf03/2": ("bad", "missing")})
        self.await_text(self.runs.read_text, "^bad node010 missing\n$")

    def test_blocks_that_cannot_be_corrected_are_errors_and_the_others_are_not(self):
        self.build(options=BY_HAND).simulator.hub("fec", "leaf03", 6, 5000)
        sm1, sm2 = self.fabric.start()
        self.assertEqual([poll(sm1), poll(sm1)], [{}, {}])
        self.fabric.simulator.hub("fec", "node009", 1, 12)
        self.fabric.simulator.hub("fec", "spine01", 3, 70000)
        expected = {"leaf03/1": ("suspect", "errors"), "leaf03/5": ("bad", "errors")}
        self.assertEqual(poll(sm1), expected)
        sm1.cli("handover")
        self.assertEqual([poll(sm2), poll(sm2)], [expected] * 2)
        self.assertEqual(show(sm2, "node009")["reason"],
                         "12 uncorrectable blocks at node009 mlx5_0/1 within 2 h")

    def test_a_port_is_shown_with_its_label_on_the_front_panel(self):
        self.begin(topology=fat_tree().replace('# "leaf03"', '# "MF0;leaf03:MQM9700/U1"'))
        self.set_counters("node011", 1, SymbolErrorCounter=500)
        poll(self.sm1)
        for words in ("link", "list"), ("link", "show", "node011"), ("locate", "node011"):
            self.assertIn("leaf03/3 (panel 2/1)", self.sm2.cli(*words).stdout)

    def test_links_whose_counters_cannot_be_read_are_unknown_and_a_problem(self):
        self.begin(topology=fat_tree(4))
        self.fabric.impair(drop_counters=True)
        self.assertEqual(set(poll(self.sm1).values()), {("unknown",)})
        self.await_text(lambda: self.sm2.cli("status").stdout,
                        r"^rig +OK: [^\n]*links unread.*Problem +\d+ links are not judged.*PM keys")
        self.assertEqual(self.sm1.metrics()['smwarden_links{cluster="rig",condition="ok"}'], 0)
        self.fabric.impair()
        self.assertEqual(poll(self.sm1), {})

    def test_a_counter_that_was_full_before_the_start_is_suspect_until_it_is_cleared(self):
        self.build(options=BY_HAND)
        self.set_counters("leaf03", 5, SymbolErrorCounter=65535)
        sm1, _ = self.fabric.start()
        self.assertEqual(poll(sm1), {"leaf03/5": ("suspect", "saturated")})
        sm1.cli("link", "clear", "leaf03/5")
        self.assertEqual(poll(sm1), {})

    def test_a_port_that_was_disabled_by_hand_and_a_lost_switch_get_the_right_advice(self):
        self.begin(topology=fat_tree(16, spines=3))
        self.fabric.run("node001", ["ibportstate", self.lid("spine01"), "3", "disable"])
        self.await_state("leaf03/5", "disabled")
        self.assertEqual(poll(self.sm1), {"leaf03/5": ("bad", "disabled")})
        self.assertIn("link enable leaf03/5", show(self.sm1, "leaf03/5")["advice"])
        self.sm1.cli("link", "enable", "leaf03/5")
        wait_until(lambda: poll(self.sm1) == {}, "it is back")
        self.fabric.links.unplug("spine03")
        self.await_text(lambda: self.sm2.cli("status").stdout, "topology accept spine03\n")


class ManyHosts(BlameTest):
    """Forty of 640 hosts boot five times each. As real ones do, a port counts its drops, and makes
    errors as it goes down, and a device that loses power begins all its counters again."""

    def ports_of(self, node):
        return list(self.fabric.cabling.nodes[node].cables)

    def await_hosts(self, hosts, *states):
        def are_so():
            seen = {link["ends"][1]["host"]: link["state"]
                    for link in json.loads(self.sm1.get("/v1/links"))["links"]}
            return all(seen[host] in states for host in hosts)

        wait_until(are_so, f"they are {states}", OVERLOOKED_SECONDS)

    def drop(self, node):
        for far in self.fabric.cabling.nodes[node].cables.values():
            self.downs[far] += 1
            self.set_counters(*far, LinkDownedCounter=self.downs[far],
                              SymbolErrorCounter=300 * self.downs[far])
        self.fabric.links.unplug(node)

    def power_cycle(self, hosts, leaf=None):
        devices = hosts + [leaf] * bool(leaf)
        for node in devices:
            self.set_traffic(node, self.ports_of(node), 10 ** 8)
        self.assertEqual(poll(self.sm1), {})
        for is_first in True, False:  # the firmware's network boot, and then the driver
            for node in devices if is_first else hosts:
                self.drop(node)
            self.await_hosts(hosts, "down", "unreachable")
            for node in devices * is_first:
                self.set_traffic(node, self.ports_of(node), 0)
                for port in self.ports_of(node):
                    self.downs[node, port] = 0
                    self.set_counters(node, port, LinkDownedCounter=0, SymbolErrorCounter=0)
            for node in devices:
                self.fabric.links.plug(node)
            self.await_hosts(hosts, "up")
        self.fabric.await_routed()
        self.assertEqual(poll(self.sm1), {})

    def fence(self):
        self.fabric.await_ready()
        self.sm1.cli("fence", "sm2")
        self.await_hosts(["sm2"], "disabled")
        self.assertEqual(poll(self.sm1), {})
        self.sm1.cli("unfence", "sm2")
        self.fabric.await_ready()

    def is_named(self, link, *verdict):
        found = poll(self.sm1) or poll(self.sm1)
        self.assertEqual(found, {link: verdict})
        self.planted += [f"bad {host} {verdict[1]}"
                         for host in [show(self.sm1, link)["ends"][1]["host"]] if host]

    def plant(self, number):
        leaf = f"leaf{10 + number}"
        link, uplink = f"{leaf}/3", f"{leaf}/33"
        if number == 0:
            self.fabric.links.unplug(leaf, 33)
            self.is_named(uplink, "bad", "down")
            self.fabric.links.plug(leaf, 33)
            self.fabric.await_routed()
            self.await_state(uplink, "up")
            return
        if number == 1:
            self.set_counters(leaf, 3, PortRcvErrors=400)
        elif number == 2:
            self.fabric.simulator.hub("fec", leaf, 3, 400)
        elif number == 3:
            self.set_counters(leaf, 3, LinkDownedCounter=6)
        else:
            self.set_counters(leaf, 33, SymbolErrorCounter=400)
        link = uplink if number == 4 else link
        self.is_named(link, "bad", "drops" if number == 3 else "errors")
        self.await_text(self.runs.read_text, "\n(ok .*\n)?".join(self.planted))
        self.sm1.cli("link", "clear", link)

    def test_boots_power_cycles_and_fences_blame_no_link_and_each_fault_is_named(self):
        self.begin(topology=fat_tree(640), by_default=True)
        self.downs, self.planted = collections.Counter(), []
        rack = [f"node{number:03}" for number in range(129, 161)]
        for number in range(5):
            self.power_cycle([f"node{number:03}" for number in range(5, 640, 16)])
            self.power_cycle(rack, "leaf05")
            self.fence()
            self.plant(number)
        self.assertEqual([line for line in self.runs.read_text().splitlines() if "bad" in line],
                         self.planted)
        self.assertEqual([event["text"] for kind in ("link_suspect", "link_bad")
                          for event in events(self.sm1, kind)
                          if not re.match("link leaf1([123]/3|4/33) ", event["text"])], [])
