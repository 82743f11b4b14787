"""Disabling links, by hand and by the quarantine, and the hook for hosts' links."""

import json
import re
from pathlib import Path

from cables import BY_HAND, CableTest, events, links, poll, show
from rig import fat_tree, free_port, wait_until


class Disabling(CableTest):
    def routed_out_of(self, switch, port):
        """The hosts, by the switch's own table."""
        tables = self.fabric.observer.tables()
        return {host for host in tables.hosts
                if tables.forwarding[switch][tables.lids[host]] == port}

    def expand(self, hosts):
        """For lists such as node[001-003,007],sm1."""
        names = set()
        for prefix, ranges, single in re.findall(r"(\w+)\[(.*?)\]|(\w+)", hosts):
            names |= {single} if single else {
                f"{prefix}{number:0{len(part.split('-')[0])}}" for part in ranges.split(",")
                for number in range(int(part.split("-")[0]), int(part.split("-")[-1]) + 1)}
        return names

    def test_a_link_stays_disabled_through_a_failover_and_its_switchs_reboot(self):
        sm1, sm2 = self.start(options={**BY_HAND, "qos": {
            "rules": [{"min_gpus": 256, "class": "priority"}],
            "agent_url": f"http://127.0.0.1:{free_port()}"}})
        fabric = self.fabric
        sm1.cli("job", "add", "across", "--hosts", "node[005-012]")
        sm1.cli("job", "add", "within", "--hosts", "node[009-012]")
        plan = json.loads(sm2.cli("link", "disable", "leaf03/5", "--dry-run", "--json").stdout)
        outward = plan["routes"]["directions"][0]
        self.assertEqual((outward["leaves"], outward["from"]), ("leaf03/5", "node[009-012]"))
        self.assertEqual(self.expand(outward["to"]), self.routed_out_of("leaf03", 5))
        self.assertEqual((plan["routes"]["jobs"], fabric.links.ever_disabled), (["across"], []))

        self.assertIn("Jobs      across",
                      sm2.cli("link", "disable", "leaf03/5", "--reason", "ticket <7>").stdout)
        self.assertTrue(fabric.observer.port_info("spine01", 3).disabled)
        self.refuses(sm1, "link", "disable", "leaf03/6", "--reason", "x", because="last path")
        fabric.await_routed()
        sm1.kill_opensm()
        self.assertIs(fabric.await_ready(), sm2)
        record = show(sm2, "spine01/3")["disabled"]
        self.assertEqual(record["reason"], "ticket <7>")
        self.assertRegex(record["by"], r"\w@\w")
        fabric.links.reboot("spine01")
        self.await_text(sm2.journal, "its port had been enabled again")
        self.assertEqual(fabric.links.disabled, {("spine01", 3)})
        self.await_text(lambda: sm1.cli("link", "list").stdout, "disabled .*ticket <7>")

        sm1.cli("link", "enable", "leaf03/5")
        wait_until(lambda: fabric.observer.port_info("leaf03", 5).state == "active", "it is up")
        sm2.kill_opensm()
        self.assertIs(fabric.await_ready(), sm1)
        self.assertEqual(poll(sm1), {})
        self.assertEqual(fabric.links.disabled, set())

    def test_refusals(self):
        sm1, sm2 = self.start(options=BY_HAND)
        for link, because in (("leaf02/1", "the member sm2"), ("sm1", "the member sm1"),
                              ("leaf03/1", "last path to node009.*--cut-off"),
                              ("leaf03/7", "no link has been seen on port 7"),
                              ("leaf03", "several links"), ("leaf9/1", "no switch or host"),
                              ("", "link is missing")):
            self.refuses(sm2, "link", "disable", link, "--reason", "x", because=because)
        self.refuses(sm1, "link", "disable", "sm2", "--reason", "x", "--cut-off", because="member")
        self.refuses(sm1, "link", "disable", "leaf03/5", because="needs --reason")
        self.refuses(sm1, "link", "disable", "leaf03/5", "--reason", "x" * 301, because="300 bytes")
        self.refuses(sm1, "link", "enable", "leaf03/5", because="not disabled")
        self.refuses(sm1, "link", "list", "--verdict", "worst", because="ok, suspect or bad")
        for port in 6, 7:
            self.fabric.links.unplug("leaf04", port)
        self.refuses(sm1, "link", "disable", "spine01/4", "--reason", "x", because="last path")
        self.fabric.links.merge()
        self.assertEqual(self.fabric.links.ever_disabled, [])
        self.fabric.await_ready()
        sm1.cli("fence", "sm2")
        poll(sm1)
        self.refuses(sm1, "link", "enable", "leaf02/1", because="smwarden unfence")
        sm1.cli("unfence", "sm2")
        self.fabric.await_ready()
        self.fabric.await_routed()

        sm1.cli("link", "disable", "NODE009", "--reason", "x", "--cut-off")
        sm1.cli("link", "disable", "spine01/1", "--reason", "the walk reaches spine01 by it")
        self.assertEqual(self.fabric.links.disabled, {("leaf03", 1), ("leaf01", 6)})
        # leaf01 is left with spine02, so leaf04 could reach it only by going down and up again.
        sm1.configure("routing_engine updn\nroot_guid_file " + self.roots())
        sm1.cli("config", "apply")
        self.refuses(sm1, "link", "disable", "spine02/4", "--reason", "x",
                     because="up and then down")

    def roots(self):
        path = self.fabric.path / "roots"
        path.write_text("".join(f"{self.fabric.cabling.nodes[spine].guid:#x}\n"
                                for spine in ("spine01", "spine02")))
        return f"{path}\n"


class Quarantine(CableTest):
    def reconfigure(self, member, **options):
        self.fabric.reconfigure({"links": options})
        member.cli("config", "reload")

    def test_it_advises_by_default_and_otherwise_keeps_to_its_limits(self):
        sm1, _ = self.start(topology=fat_tree(16, spines=4), options=BY_HAND)
        cables = self.fabric.links
        poll(sm1)
        for rank, end in enumerate([("node009", 1), ("leaf03", 5), ("leaf03", 6), ("leaf03", 7),
                                    ("leaf04", 8), ("leaf02", 8)]):
            self.set_counters(*end, SymbolErrorCounter=9000 - rank)
        self.assertEqual(len(poll(sm1)), 6)
        self.assertIn("smwarden link disable leaf03/5", links(sm1)["links"][1]["advice"])
        sm1.cli("pause", "on")
        self.reconfigure(sm1, quarantine="auto", quarantine_limit=3, poll_interval="200ms")
        self.await_polls(sm1)
        self.assertEqual(cables.ever_disabled, [])

        sm1.cli("pause", "off")
        wait_until(lambda: len(cables.disabled) == 3, "three are disabled")
        self.await_polls(sm1)
        # Not the host's link, nor more than half of leaf03's uplinks, nor a fourth.
        self.assertEqual(set(cables.ever_disabled),
                         {("spine01", 3), ("spine02", 3), ("spine03", 4)})
        self.fabric.await_routed()
        cables.unplug("leaf03", 8)
        wait_until(lambda: events(sm1, "link_enabled"), "leaf03 gets an uplink back")
        self.assertIn("too few other links", events(sm1, "link_enabled")[0]["text"])
        wait_until(lambda: self.fabric.observer.port_info("leaf03", 5).state == "active",
                   "it is up")

    def test_a_link_is_tried_twice_more_and_then_stays_disabled(self):
        sm1, _ = self.start(options={"links": {"poll_interval": "200ms", "quarantine": "auto",
                                               "probation": "1s"}})
        poll(sm1)
        for strike in 1, 2, 3:
            wait_until(lambda: show(sm1, "leaf03/5")["state"] == "up", "it is on probation")
            poll(sm1)
            self.set_counters("leaf03", 5, SymbolErrorCounter=1000 * strike)
            wait_until(lambda: len(events(sm1, "link_disabled")) == strike, "it is disabled")
        record = show(sm1, "leaf03/5")["disabled"]
        self.assertEqual((record["automatic"], record["until"]), (True, None))
        self.assertEqual(self.fabric.links.disabled, {("spine01", 3)})


class Hook(CableTest):
    def test_it_hears_of_a_bad_host_link_once_and_again_if_it_fails(self):
        fabric = self.build(options=BY_HAND)
        hook = fabric.script("hook", 'echo "$*|$SMWARDEN_LINK|$SMWARDEN_FAULTS" >>"$0.runs"\n'
                                     '[ -e "$0.works" ] || { echo not yet >&2; exit 3; }')
        runs = Path(f"{hook}.runs")
        runs.touch()
        fabric.reconfigure({"hooks": {"host_link": hook}})
        sm1, _ = fabric.start()
        poll(sm1)
        self.set_counters("node010", 1, SymbolErrorCounter=500)
        self.set_counters("node011", 1, SymbolErrorCounter=20)
        self.set_counters("leaf03", 5, SymbolErrorCounter=500)
        poll(sm1)
        self.await_text(sm1.journal, "for node010: .* status 3: not yet")
        Path(f"{hook}.works").touch()
        for _ in range(3):
            poll(sm1)
        sm1.cli("link", "clear", "node010")
        link = "leaf03/2 - node010 mlx5_0/1"
        self.await_text(runs.read_text, "ok node010")
        self.assertEqual(runs.read_text().splitlines(),
                         [f"bad node010|{link}|errors"] * 2 + [f"ok node010|{link}|"])
