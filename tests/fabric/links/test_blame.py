"""What is no fault of a cable, and what is one though no counter rises."""

from cables import BY_HAND, CableTest, links, poll, show
from rig import fat_tree, wait_until
from rig.shapes import rail_fabric

HOSTS = ["node009", "node010", "node011", "node012"]


class BlameTest(CableTest):
    def begin(self, **arguments):
        self.build(options={**BY_HAND, "topology": {"stuck_after": "2s"}}, **arguments)
        self.runs = self.fabric.path / "runs"
        self.runs.touch()
        hook = self.fabric.script("hook", f'echo "$* $SMWARDEN_FAULTS" >>{self.runs}')
        self.fabric.reconfigure({"hooks": {"host_link": hook}})
        self.sm1, self.sm2 = self.fabric.start()
        self.assertEqual(poll(self.sm1), {})

    def await_state(self, link, *states):
        wait_until(lambda: poll(self.sm1) is not None and show(self.sm1, link)["state"] in states,
                   f"{link} is {states}")


class NoFault(BlameTest):
    def set_traffic(self, node, ports, words):
        for port in ports:
            self.set_counters(node, port, PortXmitData=words)
            self.set_counters(node, port, "PortCountersExtended", PortXmitData=words)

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
