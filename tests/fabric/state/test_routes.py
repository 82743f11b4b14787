"""With opensm.keep_routes, routes move only for a link between switches, or on request."""

import json
import signal

from reboots import await_tables, engine_conf, reboot_hosts
from rig import PLUGIN_CONF, fat_tree, wait_until
from test_state import LEFT, AgedFabric

UNKEPT = {"opensm": {"keep_routes": False}}
CACHE = "use_ucast_cache TRUE\n"


class Routes(AgedFabric):
    def begin(self, engine="minhop", conf="", options=None, **arguments):
        fabric = self.build(options=options, **arguments)
        self.cached = CACHE in conf  # which leaves every entry of a host that has gone
        for member in fabric.members:
            member.configure(engine_conf(fabric, engine) + conf)
        return fabric.start()

    def tables(self):
        return await_tables(self.fabric, {})

    def removals(self):
        return sum(member.log_count("Removed port with GUID") for member in self.fabric.members)

    def leave(self, *hosts):
        """Takes hosts away, which leaves routes that a fresh computation would not repeat."""
        lids, removed = self.tables().lids, self.removals()
        for host in hosts:
            self.fabric.links.unplug(host, forget_lid=True)
        wait_until(lambda: self.removals() >= removed + len(hosts), "OpenSM has noticed")
        self.before = await_tables(self.fabric, {} if self.cached else {
            host: (self.fabric.cabling.switch_port(host)[0], lids[host]) for host in hosts})

    def assert_unmoved(self):
        self.assertEqual(self.tables().moved_since(self.before), [])

    def spread(self, member):
        findings = json.loads(member.cli("--json", "doctor", check=False).stdout)["findings"]
        return next(finding for finding in findings if finding["check"] == "route_spread")


class Reboots(Routes):
    def reboot(self, engine, count, **arguments):
        sm1, _ = self.begin(engine, topology=fat_tree(32, leaf_size=8, spines=3, levels=3),
                            **arguments)
        first = self.tables()
        for tables in reboot_hosts(sm1, count, at_once=12):
            self.assertEqual(tables.moved_since(first), [])
        self.assertEqual(tables.forwarding, first.forwarding)
        self.assertGreater(sm1.log_count(f"{engine} tables configured"), 1)

    def test_200_move_nothing_with_minhop(self):
        self.reboot("minhop", 200)

    def test_50_move_nothing_with_updn(self):
        self.reboot("updn", 50)

    def test_with_several_lids_for_each_port(self):
        self.reboot("minhop", 12, conf="lmc 2")

    def test_new_hosts_are_spread_as_evenly_as_by_a_fresh_routing(self):
        fabric = self.build(topology=fat_tree(32, spines=4))
        late = [f"node{number:03}" for number in range(32, 4, -1)]
        for host in late:
            fabric.links.unplug(host)
        sm1, _ = fabric.start()
        for host in late:
            self.before = self.tables()
            fabric.links.plug(host)
            self.assert_unmoved()
        kept = self.tables().busiest_uplinks()
        sm1.cli("rebalance")
        self.assertEqual(kept, self.tables().busiest_uplinks())

    def test_a_host_that_returns_on_another_leaf_is_routed_there(self):
        self.begin()
        vacated = self.fabric.cabling.switch_port("node015")
        self.leave("node002", "node015")
        self.fabric.links.recable("node002", vacated)
        self.assertIn("node002", self.tables().hosts)
        self.assert_unmoved()

    def test_a_link_between_switches_is_put_to_use_when_it_returns(self):
        self.begin(topology=fat_tree(32, spines=4))
        self.before = self.tables()
        leaf, port = self.fabric.cabling.nodes["spine01"].cables[2]
        self.fabric.links.unplug(leaf, port)
        self.assert_unmoved()
        loads = self.tables().uplink_loads(leaf).values()
        self.assertLessEqual(max(loads) - min(loads), 1)
        self.fabric.links.plug(leaf, port)
        wait_until(lambda: self.tables().uplink_loads(leaf)[port], "the link carries routes")


class Failovers(Routes):
    def fail_in_each_way(self, engine, conf=""):
        sm1, sm2 = self.begin(engine, conf)
        self.leave(*LEFT)
        for old, new, fault, repair in [(sm1, sm2, sm1.power_off, sm1.power_on),
                                        (sm2, sm1, sm2.kill_opensm, lambda: None),
                                        (sm1, sm2, lambda: sm1.cli("handover"), lambda: None)]:
            self.fabric.await_ready()
            replays = new.log_count("file tables configured")
            fault()
            self.fabric.await_master(new)
            self.fabric.await_ready(members=[new])
            self.assert_unmoved()
            repair()
            self.assertIs(self.fabric.await_ready(), new)
            self.assertIn(old.host, self.tables().hosts)
            self.assert_unmoved()
            self.assertGreater(new.log_count("file tables configured"), replays)

    def test_nothing_moves_until_the_member_is_back_with_minhop(self):
        self.fail_in_each_way("minhop")

    def test_nothing_moves_until_the_member_is_back_with_updn_and_the_cache(self):
        self.fail_in_each_way("updn", CACHE)

    def test_with_the_cache_a_replay_is_repaired(self):
        sm1, sm2 = self.begin(conf=CACHE)
        self.fabric.links.unplug("spine02", 3)
        self.tables()
        self.fabric.await_ready()
        sm1.freeze()
        self.fabric.links.plug("spine02", 3)
        sm1.power_off()
        self.fabric.await_master(sm2)
        leaf, port = self.fabric.cabling.nodes["spine02"].cables[3]
        wait_until(lambda: self.tables().uplink_loads(leaf)[port], "the new link carries routes")
        self.assertGreater(sm2.log_count("file tables configured"), 0)

    def test_a_hung_host_whose_link_stays_in_init_moves_nothing(self):
        sm1, sm2 = self.begin()
        self.leave(*LEFT)
        self.fabric.await_ready()
        self.fabric.simulator.console(f'Error "{LEFT[0]}"[1] 100')
        self.fabric.links.plug(LEFT[0])
        sm1.power_off()
        self.await_text(sm2.journal, r"moved: \d")
        self.assertEqual(self.fabric.observer.port_info(
            *self.fabric.cabling.switch_port(LEFT[0])).state, "init")
        self.fabric.links.unplug(LEFT[0])
        self.assert_unmoved()

    def fail_twice(self, routings):
        """The second master dies in the middle of that many routings."""
        sm1, sm2, sm3 = self.begin(members=3)
        self.leave(*LEFT)
        self.fabric.await_ready()
        stall = sm2.stall_next_routing(30 if routings == 1 else 3, busy=False)
        sm1.power_off()
        wait_until(lambda: not stall.exists(), "sm2 is routing")
        if routings == 2:
            stall = sm2.stall_next_routing(30, busy=False)
            wait_until(lambda: not stall.exists(), "sm2 is routing again")
        wait_until(lambda: sm3.status()["leader"] == "sm2", "sm3 has heard the new leader")
        sm2.power_off()
        self.fabric.await_master(sm3)
        self.await_text(sm3.journal, r"moved: \d")
        self.assertIn("replaying the saved routes", sm3.journal())
        self.assert_unmoved()

    def test_a_second_failover_during_the_first_sweep(self):
        self.fail_twice(1)

    def test_a_second_failover_during_the_repair(self):
        self.fail_twice(2)

    def test_a_snapshot_from_before_a_fresh_routing_is_not_replayed(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.leave(*LEFT)
        self.fabric.await_ready()
        self.fabric.network.cut_streams()
        sm1.cli("rebalance")
        sm1.kill_opensm()
        self.await_text(sm2.journal, "routing afresh, because the snapshot is stale")

    def test_nor_by_a_standby_that_reads_the_last_heartbeats_all_at_once(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.leave(*LEFT)
        self.fabric.await_ready()
        self.fabric.network.cut_streams()
        sm2.signal_supervisor(signal.SIGSTOP)
        sm1.cli("rebalance")
        sm1.kill_opensm()
        self.await_text(sm1.journal, "OpenSM died")
        sm2.signal_supervisor(signal.SIGCONT)
        self.fabric.await_master(sm1, sm2)
        self.assertNotIn("replaying the saved routes", sm2.journal())


class Rebalancing(Routes):
    def drift(self):
        """Takes away the hosts that leaf01 reaches by all uplinks but one."""
        tables = self.tables()
        crowded = min(tables.uplink_loads("leaf01"))
        self.leave(*(host for host in tables.hosts if host.startswith("node")
                     and tables.forwarding["leaf01"][tables.lids[host]] > crowded))
        self.fabric.await_ready()
        return self.before.uplink_loads("leaf01")

    def rebalance(self, member):
        result = json.loads(member.cli("--json", "rebalance").stdout)["result"]
        after = self.tables()
        self.assertEqual(result["routes_moved"], len(after.moved_since(self.before)))
        loads = after.uplink_loads("leaf01").values()
        self.assertLessEqual(max(loads) - min(loads), 1)
        self.assertGreater(result["spread_before"], 1.2)
        self.assertEqual((result["spread_after"], result["uneven_switches"]), (1, 0))

    def test_the_doctor_sees_drift_and_a_standby_can_order_its_end(self):
        sm1, sm2 = self.begin(conf=CACHE, topology=fat_tree(32, spines=4))
        self.assertEqual(self.spread(sm2)["severity"], "ok")
        loads = self.drift()
        finding = self.spread(sm2)
        leaf, = (switch for switch in finding["switches"] if switch["name"] == "leaf01")
        self.assertEqual((finding["severity"], leaf["drifted"], leaf["fewest"], leaf["most"]),
                         ("warning", True, min(loads.values()), max(loads.values())))
        drifted = sum(switch["drifted"] for switch in finding["switches"])
        metric = 'smwarden_route_uneven_switches{cluster="rig"}'
        wait_until(lambda: sm1.metrics()[metric] == sm2.metrics()[metric] == drifted,
                   "the metrics agree")
        self.await_text(lambda: sm2.cli("status").stdout, rf"Routes +kept; .* uneven on {drifted} ")
        sm1.cli("pause", "on")
        self.refuses(sm1, "rebalance", because="paused")
        self.refuses(sm2, "rebalance", because="paused")
        self.assert_unmoved()
        sm2.cli("pause", "off")
        wait_until(lambda: not sm1.status()["paused"], "sm1 has heard")
        self.rebalance(sm2)
        self.assertEqual(self.spread(sm1)["severity"], "ok")

    def test_without_the_plugin(self):
        sm1, _ = self.begin(options={}, topology=fat_tree(32, spines=4))
        self.drift()
        sm1.stall_routing(1, busy=False)  # a sweep under way displaces the request
        self.rebalance(sm1)
        self.fabric.await_ready()

    def test_it_fails_when_the_master_dies_meanwhile(self):
        sm1, sm2 = self.begin()
        stall = sm1.stall_next_routing(30, busy=False)
        log = self.fabric.path / "rebalance.log"
        order = self.fabric.spawn(sm2.host, [sm2.programs / "smwarden", "-c", sm2.config,
                                             "--node", "sm2", "rebalance"], log)
        wait_until(lambda: not stall.exists() and "rebalance" in sm1.journal(), "sm1 is routing")
        sm1.kill_opensm()
        self.assertEqual(order.wait(60), 1)
        self.assertIn("sm1 has ceased to be master", log.read_text())
        self.fabric.await_master(sm2)
        self.tables()


class TheOption(Routes):
    def returning_host_moves_routes(self):
        self.leave(*LEFT)
        self.fabric.links.plug(LEFT[0])
        return bool(self.tables().moved_since(self.before))

    def turn(self, on):
        self.fabric.reconfigure({"opensm": {"keep_routes": on}})
        for member in self.fabric.members:
            member.cli("config", "reload")

    def test_turning_it_on_restarts_opensm_with_the_plugin_and_moves_nothing(self):
        members = self.begin(options=UNKEPT)
        pids = [member.opensm_pid() for member in members]
        self.leave("node002")
        self.fabric.await_ready()
        self.turn(True)
        wait_until(lambda: all(member.opensm_pid() not in (None, pid)
                               for member, pid in zip(members, pids)), "both have restarted")
        self.fabric.await_ready()
        self.assert_unmoved()
        self.assertFalse(self.returning_host_moves_routes())

    def test_where_the_site_loads_the_plugin_turning_it_off_needs_no_restart(self):
        sm1, _ = self.begin(conf=PLUGIN_CONF)
        pid = sm1.opensm_pid()
        self.turn(False)
        self.assertTrue(self.returning_host_moves_routes())
        self.assertEqual(sm1.opensm_pid(), pid)

    def test_a_missing_plugin_is_reported_and_stops_nothing(self):
        fabric = self.build(opensm_conf=CACHE)
        sm1, sm2 = fabric.members
        sm2.environment["LD_LIBRARY_PATH"] = ""
        fabric.start()
        self.await_text(sm1.check, "^1 .*keep_routes has no effect on sm2: the plugin is missing")
        self.assertNotIn("no effect on sm1", sm1.check())
        sm1.kill_opensm()
        fabric.await_master(sm2)
        self.assertIn("routing afresh, because use_ucast_cache", sm2.journal())
        self.await_text(lambda: sm1.cli("status").stdout, "Routes +not kept")
        self.tables()

    def test_where_no_member_has_the_plugin_that_is_said_and_is_no_fault(self):
        fabric = self.build()
        for member in fabric.members:
            member.environment["LD_LIBRARY_PATH"] = ""
        sm1, _ = fabric.start()
        self.await_text(sm1.status, "keep_routes has no effect on sm2")
        self.await_text(sm1.check, "^0 ")
        self.assertEqual(sm1.log_count("ERR 1000"), 0)

    def test_ftree_is_not_said_to_keep_routes(self):
        sm1, sm2 = self.begin("ftree")
        self.await_text(lambda: sm2.cli("status").stdout, "Routes +not kept, since ftree")
        self.assertIn("routed afresh: 0 of", sm1.cli("rebalance").stdout)

    def test_an_apply_ends_although_the_cache_spares_the_routing(self):
        sm1, _ = self.begin(conf=CACHE, options=UNKEPT)
        sm1.partitions.write_text(sm1.partitions.read_text() + "Storage=0x0042 : ALL=full;\n")
        self.assertIn("in force", sm1.cli("config", "apply", "--yes").stdout)
        self.assertIn(0x8042, self.tables().pkeys["node002"])
        self.assertGreater(sm1.log_count("using cached routing"), 0)
