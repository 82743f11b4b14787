"""OpenSM's optional plugin puts off rewriting tables, and never for good."""

import subprocess

from rig import PLUGIN_CONF, ROOT, fat_tree, mad, wait_until
from lanes import RULES, await_verified
from test_state import AgedFabric

NO_PORT = b"\xff"


class Deferring(AgedFabric):
    def age(self, opensm_conf="", **arguments):
        return super().age(opensm_conf=PLUGIN_CONF + opensm_conf, **arguments)

    def ask(self, node, attribute, modifier=0, data=None):
        """Gets an attribute, or sets it behind every SM's back."""
        route = self.fabric.cabling.routes_from("observer")[node]
        with self.fabric.simulator.port("observer") as port:
            return port.require(mad.directed(route, attribute, modifier,
                                             mad.SET if data else mad.GET, data or b""))

    def erase_route(self, switch, host):
        lid, block = self.before.lids[host], self.before.forwarding[switch].ljust(64, NO_PORT)
        self.ask(switch, mad.FORWARDING_TABLE, data=block[:lid] + NO_PORT + block[lid + 1:])

    def has_route(self, switch, host):
        lid = self.before.lids[host]
        return self.ask(switch, mad.FORWARDING_TABLE)[lid] == self.before.forwarding[switch][lid]

    def test_only_a_switch_that_lost_its_table_is_written_at_first_and_all_are_later(self):
        sm1, sm2 = self.age()
        for switch in "leaf02", "leaf03":
            self.erase_route(switch, "node002")
        info = self.ask("leaf03", mad.SWITCH_INFO)
        self.ask("leaf03", mad.SWITCH_INFO, data=info[:6] + bytes(2) + info[8:])  # LinearFDBTop
        sm2.stall_next_routing(5, busy=True)
        sm1.kill_opensm()
        wait_until(lambda: self.has_route("leaf03", "node002"), "leaf03 is written")
        self.assertFalse(self.has_route("leaf02", "node002"))
        self.assert_nothing_moved(sm2)
        self.assertEqual(sm2.log_count("the routes of 5 of 6 switches\n"), 1)

    def test_the_rewrite_needs_no_supervisor(self):
        sm1, sm2 = self.age()
        self.erase_route("leaf02", "node002")
        stall = sm2.stall_next_routing(2, busy=False)
        sm1.power_off()
        wait_until(lambda: not stall.exists(), "sm2 is routing")
        sm2.kill_supervisor()
        wait_until(lambda: self.has_route("leaf02", "node002"), "leaf02 is written")
        self.assertEqual(sm2.log_count("the routes of 6 of 6 switches"), 1)

    def test_changes_during_the_outage_are_repaired(self):
        sm1, sm2 = self.age(opensm_conf="lmc 2")
        sm1.freeze()
        self.fabric.links.plug("node006")
        self.fabric.links.unplug("spine01", 3)
        sm1.power_off()
        self.assert_nothing_moved(sm2)
        self.assertIn("node006", self.fabric.observer.tables().hosts)
        self.assertEqual(sm2.log_count("left to the next sweep"), 1)

    def test_in_a_handover_and_back(self):
        sm1, sm2 = self.age()
        for old, new in (sm1, sm2), (sm2, sm1):
            self.fabric.await_ready()
            old.cli("handover")
            self.assert_nothing_moved(new)
            self.assertEqual(new.log_count("the routes of 6 of 6 switches"), 1)

    def test_without_a_replay_nothing_is_put_off(self):
        sm1, sm2 = self.age()
        sm1.kill_supervisor()
        wait_until(lambda: sm2.view_of(sm1)["peer"] == "silent", "sm1 is silent")
        self.await_quiet(sm1, 2.5)
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.fabric.await_routed()
        self.assertEqual(sm1.log_count("left to the next") + sm2.log_count("left to the next"), 0)

    def test_lane_tables_are_put_off_and_then_written(self):
        sm1, sm2 = self.age(options={"qos": RULES})
        await_verified(sm1)
        lanes = self.ask("node002", mad.SL_TO_VL)
        self.ask("node002", mad.SL_TO_VL, data=b"\x11" * 8)
        sm1.kill_opensm()
        self.assert_nothing_moved(sm2)
        self.assertEqual(sm2.log_count("6 of 6 switches, and the lane tables"), 1)
        self.assertEqual(self.ask("node002", mad.SL_TO_VL)[:8], lanes[:8])
        await_verified(sm2)

    def test_a_port_that_comes_up_in_the_outage_gets_its_lanes_at_once(self):
        sm1, sm2 = self.age(options={"qos": RULES})
        sm1.freeze()
        self.fabric.links.plug("node006")
        sm1.power_off()
        self.assert_nothing_moved(sm2)
        self.assertEqual(sm2.log_count("left to the next sweep"), 1)
        self.assertEqual(sm2.log_count("and the lane tables"), 0)

    def test_the_hop_counts_are_opensms_own(self):
        sm1, sm2 = self.age(topology=fat_tree(24, leaf_size=4, levels=3),
                            opensm_conf="log_flags 0x43")  # dumps them after each sweep
        self.fabric.links.unplug("spine01", 1)
        self.fabric.links.unplug("core02")
        self.settle(sm1)
        theirs = (sm1.state_dir / "dumps/opensm-lid-matrix.dump").read_text()
        first = sm2.stall_next_routing(3, busy=False)
        sm1.kill_opensm()
        wait_until(lambda: not first.exists(), "sm2 is routing")
        second = sm2.stall_next_routing(20, busy=True)
        wait_until(lambda: not second.exists(), "sm2 is routing again")
        ours = (sm2.state_dir / "dumps/opensm-lid-matrix.dump").read_text()
        self.assertEqual((sm2.sweeps(), sm2.log_count("file tables configured")), (1, 1))
        self.assertGreater(len(theirs.splitlines()), 100)
        self.assertEqual(ours, theirs)

    def test_a_sites_own_file_engine_is_left_alone(self):
        fabric = self.build()
        routes = fabric.path / "site.lfts"
        routes.touch()
        opensm = fabric.plain_opensm("sm1", 10, f"{PLUGIN_CONF}routing_engine file\n"
                                                f"lfts_file {routes}")
        wait_until(lambda: opensm.log_count("file tables configured"), "it has routed")
        self.assertEqual(opensm.log_count("smwarden:") + opensm.log_count("cannot load plugin"), 0)

    def test_one_built_for_a_differently_configured_opensm_is_left_out(self):
        fabric = self.build(opensm_conf=PLUGIN_CONF)
        other_headers = "CPPFLAGS=-D_OSM_CONFIG_H_ -DOSM_VENDOR_INTF_OPENIB"
        subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={fabric.path}", other_headers, "plugin"],
                       check=True)
        sm1 = fabric.members[0].start(["env", f"LD_LIBRARY_PATH={fabric.path}/lib"])
        fabric.await_master(sm1)
        self.assertEqual((sm1.log_count("cannot load plugin"), sm1.elections()), (1, 1))
