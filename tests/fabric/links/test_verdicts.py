"""Counters, verdicts and history of links."""

import json
import re

from cables import BY_HAND, CableTest, events, links, named, poll, show
from rig import fat_tree, free_port, wait_until

ERRORS = {"SymbolErrorCounter": 60000, "PortRcvErrors": 1234, "LinkErrorRecoveryCounter": 200,
          "LocalLinkIntegrityErrors": 13, "ExcessiveBufferOverrunErrors": 7,
          "LinkDownedCounter": 99, "PortXmitDiscards": 4321, "PortXmitWait": 3000000000}
UNANSWERED = 'smwarden_link_unanswered_ports{cluster="rig"}'
KEEP_WIDTHS = "force_link_width 0\n"  # or OpenSM would undo narrow()


class Counters(CableTest):
    def test_they_equal_perfquerys_and_are_cleared_only_when_asked(self):
        sm1, sm2 = self.start(options=BY_HAND)
        ends = ("leaf03", 2), ("node010", 1)
        for less, end in enumerate(ends):
            self.set_counters(*end, **{name: value - less for name, value in ERRORS.items()})
            self.set_counters(*end, "PortCountersExtended", PortXmitData=5 << 40,
                              PortRcvData=7 << 40)
        before = [self.perfquery(*end, "-x") for end in ends]
        self.assertEqual(poll(sm2), {}, "old errors are no fault")
        for end, ours, least in zip(ends, show(sm1, "leaf03/2")["ends"], before):
            narrow, most = self.perfquery(*end), self.perfquery(*end, "-x")
            self.assertEqual({name: ours["counters"][name] for name in ERRORS},
                             {name: narrow[name] for name in ERRORS})
            self.assertGreaterEqual(narrow["SymbolErrorCounter"], 59999)
            for name in "PortXmitData", "PortRcvData":  # each MAD moves these
                self.assertTrue(5 << 40 <= least[name] <= ours["counters"][name] <= most[name])
        ports = sm1.get("/v1/links/metrics")
        self.assertRegex(ports, r'symbol_errors_total{.*node="leaf03",peer="node010.*} 60000\n')
        self.fabric.scratch.run(["promtool", "check", "metrics"], stdin=ports)

        self.fabric.run("node001", ["perfquery", "-R", self.lid("leaf03"), "2"])
        self.assertEqual(poll(sm1), {}, "nor is a counter that somebody has cleared")
        self.set_counters("node010", 1, SymbolErrorCounter=65535)
        self.assertEqual(poll(sm1), {"leaf03/2": ("bad", "errors", "saturated")})
        self.assertIn("5536 symbol errors at node010 mlx5_0/1", sm1.cli("link", "list").stdout)
        self.assertRegex(sm1.cli("link", "show", "node010").stdout, r"65535 \(its limit\)")
        self.assertIn('smwarden_link_verdict{cluster="rig",link="leaf03/2 - node010 mlx5_0/1"} 2',
                      sm1.get("/metrics"))
        sm2.cli("link", "clear", "leaf03/2")
        self.assertEqual(self.perfquery("node010", 1)["SymbolErrorCounter"], 0)
        self.assertGreater(self.perfquery("node010", 1, "-x")["PortXmitData"], 5 << 40)
        self.assertEqual(poll(sm1), {})

        self.set_counters("leaf02", 2, LinkDownedCounter=255)
        self.fabric.reconfigure({"links": {"clear_saturated": True}})
        sm1.cli("config", "reload")
        poll(sm1)
        self.assertEqual(self.perfquery("leaf02", 2)["LinkDownedCounter"], 0)

    def test_verdicts_and_history_survive_restarts_and_a_failover(self):
        sm1, sm2 = self.start(options=BY_HAND)
        history = sm1.state_dir / "links"
        poll(sm1)
        wait_until(lambda: list(history.glob("*.totals1")), "the first poll is kept")
        sm2.stop_supervisor()
        for periods, errors in enumerate([300, 700], 1):  # polls that only sm1 has
            self.set_counters("leaf03", 5, SymbolErrorCounter=errors)
            poll(sm1)
            wait_until(lambda: len(show(sm1, "leaf03/5")["history"]) == periods, "it is kept")
        sm1.stop_supervisor()
        sm1.start()
        sm2.start()
        self.fabric.await_ready()
        self.await_named(sm2, {"leaf03/5": ("bad", "errors")})
        sm1.kill_opensm()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.set_counters("leaf03", 5, SymbolErrorCounter=1000)
        self.assertEqual(poll(sm1), {"leaf03/5": ("bad", "errors")})
        wait_until(lambda: [period["errors"] for period in show(sm2, "leaf03/5")["history"]]
                   == [[300, 0], [400, 0], [300, 0]], "the history has every poll")
        self.assertEqual(sum(show(sm2, "leaf03/5")["series"]["errors"]), 1000)

    def test_observers_poll_and_change_nothing(self):
        fabric = self.build(options={"mode": "observe", "links": {
            "poll_interval": "200ms", "quarantine": "auto", "clear_saturated": True}})
        fabric.await_master(fabric.plain_opensm("node003"))
        sm1, sm2 = fabric.members
        for member in sm1, sm2:
            member.start()
            wait_until(lambda: member.status().get("links", {}).get("polls", 0) > 3, "it has polls")
        self.set_counters("leaf03", 5, SymbolErrorCounter=65535)
        faults = {"leaf03/5": ("bad", "errors", "saturated")}
        self.await_named(sm2, faults)
        self.refuses(sm2, "link", "disable", "leaf03/5", "--reason", "x", because="observe mode")
        self.assertIn("node[009-012]", sm2.cli("link", "disable", "leaf03/5", "--dry-run").stdout)
        sm1.stop_supervisor()
        fabric.links.unplug("leaf04", 6)
        self.await_named(sm2, {**faults, "leaf04/6": ("bad", "down")})
        self.assertEqual(self.perfquery("leaf03", 5)["SymbolErrorCounter"], 65535)
        self.assertEqual(fabric.links.ever_disabled, [])

    def test_qos_show_gives_the_measured_shares(self):
        sm1, _ = self.start(options={**BY_HAND, "qos": {
            "rules": [{"min_gpus": 256, "class": "priority"}],
            "agent_url": f"http://127.0.0.1:{free_port()}"}})
        wait_until(lambda: sm1.status()["qos"]["recoloring"], "the lanes are in force")
        poll(sm1)
        self.assertNotIn("MEASURED", sm1.cli("qos", "show").stdout)
        self.set_counters("leaf01", 6, "PortVLOpData", PortVLOpData0=10 ** 8,
                          PortVLOpData1=3 * 10 ** 8)
        self.set_counters("leaf02", 6, "PortVLOpData", PortVLOpData0=2 ** 32 - 1)
        poll(sm1)
        self.assertRegex(sm1.cli("qos", "show").stdout,
                         r"priority +1 +80% +75.0%.*\ndefault +0 +20% +25.0%(.|\n)*on 1 port whose")


class Verdicts(CableTest):
    def test_eleven_kinds_of_fault_among_640_hosts_are_named_within_two_polls(self):
        topology = fat_tree(640)
        for end in '"node300"[1]', '"leaf10"[12]':
            topology = topology.replace(f"{end}\t# lid 0 4xEDR", f"{end}\t# lid 0 1xEDR")
        fabric = self.build(topology=topology, opensm_conf=KEEP_WIDTHS,
                            options={**BY_HAND, "topology": {"stuck_after": "100ms"}})
        self.set_counters("leaf12", 3, **ERRORS)
        self.set_counters("leaf13", 3, **ERRORS)
        self.set_counters("leaf05", 5, SymbolErrorCounter=65533)
        sm1, _ = fabric.start(timeout=200)
        slow = {"leaf10/12": ("bad", "slow")}
        wait_until(lambda: poll(sm1) == slow and not sm1.metrics()[UNANSWERED], "all have answered")

        self.set_counters("spine03", 4, SymbolErrorCounter=60000)
        self.set_counters("node100", 1, PortRcvErrors=20)
        self.set_counters("leaf06", 34, LinkErrorRecoveryCounter=1)
        self.set_counters("leaf07", 7, LinkDownedCounter=2)
        self.set_counters("leaf05", 5, SymbolErrorCounter=65535)
        self.set_counters("leaf14", 3, PortXmitDiscards=500)
        self.narrow("leaf08", 35)
        fabric.links.unplug("leaf09", 36)
        fabric.links.unplug("spine10")
        fabric.simulator.console('Error "node500"[1] 100 18')  # PortCounters
        fabric.simulator.console('Error "node600"[1] 100')
        fabric.links.unplug("node600")
        fabric.links.plug("node600")
        # None of these is a fault.
        fabric.links.unplug("node200")
        self.set_counters("leaf13", 3, SymbolErrorCounter=0, LinkDownedCounter=0)
        self.set_counters("leaf14", 4, PortXmitWait=10 ** 9)
        self.set_counters("leaf15", 3, SymbolErrorCounter=2, LinkDownedCounter=1)
        wait_until(lambda: sm1.log_count("of node:spine10") and sm1.log_count("of node:node200"),
                   "OpenSM has seen it", timeout=200)
        wait_until(lambda: "SUBNET UP" in re.split(
            "of node:(?:spine10|node200)", sm1.opensm_log.read_text())[-1], "it has rerouted", 200)

        poll(sm1)
        found = poll(sm1)
        lost = {f"{leaf}/{port}": ("bad", "down")
                for leaf, port in fabric.cabling.nodes["spine10"].cables.values()}
        self.assertEqual(found, {
            "leaf04/35": ("bad", "errors"), "leaf04/4": ("suspect", "errors"),
            "leaf06/34": ("suspect", "errors"), "leaf07/7": ("suspect", "drops"),
            "leaf05/5": ("suspect", "saturated"), "leaf08/35": ("bad", "degraded"),
            "leaf09/36": ("bad", "down"), "leaf16/20": ("suspect", "silent"),
            "leaf19/24": ("suspect", "stuck"), "leaf14/3": ("suspect", "discards"), **slow, **lost})
        listing = links(sm1)
        self.assertEqual(listing["links"][0]["name"], "leaf04/35 - spine03/4")
        self.assertEqual([switch["name"] for switch in listing["lost_switches"]], ["spine10"])

    def test_devices_behind_a_link_that_has_yet_to_be_routed_around_are_not_blamed(self):
        sm1, _ = self.start(options=BY_HAND, opensm_conf="sweep_on_trap FALSE\nsweep_interval 0\n")
        poll(sm1)
        self.fabric.links.unplug("leaf01", 6)
        for _ in range(3):
            found = poll(sm1)
            self.assertEqual({link: verdict for link, verdict in found.items()
                              if verdict != ("unknown",)}, {"leaf01/6": ("bad", "down")})
        self.assertIn(("unknown",), found.values())
        self.assertGreater(sm1.metrics()[UNANSWERED], 0)

    def test_lost_switches_and_uplinks_are_problems_but_check_passes(self):
        sm1, sm2 = self.start(topology=fat_tree(16, spines=3), opensm_conf=KEEP_WIDTHS,
                              options=BY_HAND)
        cables = self.fabric.links
        poll(sm1)
        for _ in range(2):
            cables.unplug("leaf03", 5)
            self.await_text(lambda: sm2.cli("status").stdout,
                            "Problem +1 uplink is lost: leaf03/5 - spine01/3")
            cables.plug("leaf03", 5)
            wait_until(lambda: not sm2.status()["links"]["lost_uplinks"], "it is back")
        self.set_counters("leaf03", 5, LinkDownedCounter=2)  # as hardware would have
        self.set_counters("leaf04", 1, LinkDownedCounter=1)  # too short for any walk
        self.assertEqual(poll(sm1), {"leaf03/5": ("suspect", "drops")})
        self.assertEqual([(*event["data"]["links"], event["data"]["hosts"])
                          for event in events(sm1, "link_down")],
                         [("leaf03/5 - spine01/3", "node[009-012]")] * 2
                         + [("leaf04/1 - node013 mlx5_0/1", "node013")])

        cables.unplug("spine03")
        self.await_text(lambda: sm2.cli("status").stdout, "Problem +1 switch is lost: spine03")
        self.assertIn("1 switch is lost: spine03", sm1.cli("doctor", check=False).stdout)
        self.assertEqual(sm2.metrics()['smwarden_lost_switches{cluster="rig"}'], 1)
        self.await_text(sm1.check, "^0 ")
        self.await_text(lambda: sm2.cli("status").stdout, "^rig +OK: .* over; 1 switch lost")
        self.assertEqual(events(sm1, "switch_lost")[0]["data"]["switch"], "spine03")
        self.fabric.await_routed()
        sm2.cli("topology", "show", "--refresh")
        sm2.cli("topology", "accept")
        self.await_named(sm2, {"leaf03/5": ("suspect", "drops")})

        self.narrow("leaf04", 2)
        cables.unplug("leaf02", 6)
        self.await_named(sm1, {"leaf03/5": ("suspect", "drops"), "leaf04/2": ("bad", "degraded"),
                               "leaf02/6": ("bad", "down")})
        for link in "leaf04/2", "spine01/2":
            sm2.cli("link", "accept", link)
        self.assertEqual(named(links(sm1)), {"leaf03/5": ("suspect", "drops")})
        self.assertEqual(json.loads(sm1.get("/v1/links?host=node014"))["links"][0]["rate"], "1xEDR")
