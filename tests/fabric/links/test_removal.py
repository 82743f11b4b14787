"""Taking links and switches out of use, judged by the switches' own tables."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from cables import BY_HAND, RemovalTest, events, links, poll, show
from faults import Faults
from rig import fat_tree, holds_for, wait_until

AUTO = {"links": {"poll_interval": "300ms", "quarantine": "auto"}}
NO_PLUGIN = {**BY_HAND, "opensm": {"keep_routes": False}}
WIDE = fat_tree(32, leaf_size=8, spines=4)


class Removal(RemovalTest):
    def tables(self):
        self.fabric.await_routed()
        self.await_quiet(self.fabric.await_master(*self.fabric.members))
        return self.fabric.observer.tables()

    def await_disabled(self, *ends):
        wait_until(lambda: self.fabric.links.disabled == set(ends), f"just {ends} are disabled")

    def replace(self, switch):
        guid = self.fabric.cabling.nodes[switch].guid = 0x0002c902000000ff
        for port in "", "[0]":
            self.fabric.simulator.console(f'Guid "{switch}"{port} {guid:#x}')

    def broadcast_switches(self):
        """The spines on the tree of a group that has a host of each leaf."""
        for host in "node001", "node009", "node017", "node025":
            lid = self.fabric.observer.join_group(host, 7)
        return wait_until(lambda: [spine for spine in self.fabric.cabling.switches()
                                   if "spine" in spine
                                   and lid in self.fabric.observer.lids_over(spine, 3)],
                          "the group has its tree"), lid


class Disabling(Removal):
    def moves_only_its_routes(self, engine):
        _, sm2 = self.begin(engine, rooted=engine != "minhop", topology=WIDE)
        (spine,), group = self.broadcast_switches()
        before = self.tables()
        link = {(spine, 3), self.fabric.cabling.nodes[spine].cables[3]}
        self.disable(sm2, f"{spine}/3")
        self.assertEqual(self.fabric.links.disabled, {(spine, 3)})
        self.assertEqual(self.fabric.observer.group_reaches("node001", group),
                         {"node009", "node017", "node025"})
        moved = self.tables().paths_moved_since(before)
        self.assertTrue(moved)
        self.assertEqual([old for old, _ in moved if not link & set(old)], [])

        original, before = before, self.tables()
        sm2.cli("link", "enable", f"{spine}/3")
        wait_until(lambda: len(self.tables().paths_moved_since(before)) >= 12, "it has its share")
        self.assertEqual([new for _, new in self.tables().paths_moved_since(before)
                          if not link & set(new)], [])
        return self.tables().paths_moved_since(original)

    def test_only_the_routes_over_it_move_and_before_it_goes_down(self):
        self.moves_only_its_routes("minhop")

    def test_under_ftree_the_same_routes_come_back(self):
        self.assertEqual(self.moves_only_its_routes("ftree,no_fallback"), [])

    def test_ftree_has_its_own_way_again_once_the_hosts_change(self):
        sm1, _ = self.begin("ftree,no_fallback", rooted=True,
                            topology=fat_tree(32, leaf_size=4, spines=3, levels=3))
        original = self.tables()
        self.drain(sm1, "core01")
        self.disable(sm1, "spine02/1")
        before = self.tables()
        self.fabric.links.unplug("node005")
        wait_until(lambda: poll(sm1) is not None and show(sm1, "node005")["state"] == "down",
                   "it is off")
        self.tables()
        self.fabric.links.plug("node005")
        self.assertEqual(self.tables().paths_moved_since(before), [])
        sm1.cli("switch", "resume", "core01")
        sm1.cli("link", "enable", "spine02/1")
        wait_until(lambda: show(sm1, "spine02/1")["state"] == "up", "it is back")
        self.tables()
        self.fabric.links.unplug("node005")
        wait_until(lambda: poll(sm1) is not None and show(sm1, "node005")["state"] == "down",
                   "it is off")
        self.fabric.links.plug("node005")
        self.assertEqual(self.tables().paths_moved_since(original), [])

    def test_several_links_that_come_up_together_are_all_disabled_again(self):
        sm1, _ = self.begin(topology=fat_tree(16, spines=3))
        for port in 1, 2, 3:
            self.disable(sm1, f"spine01/{port}")
        disabled = set(self.fabric.links.disabled)
        self.await_quiet(sm1)
        sm1.cli("pause", "on")
        for switch, port in disabled:
            route = ",".join(map(str, (0, *self.fabric.cabling.routes_from("node013")[switch])))
            self.fabric.run("node013", ["ibportstate", "-D", route, str(port), "enable"])
        self.await_disabled()
        self.tables()
        sm1.cli("pause", "off")
        self.await_disabled(*disabled)
        self.assertNotIn("cannot disable", sm1.journal())

    def test_it_waits_for_a_slow_routing(self):
        sm1, _ = self.begin()
        self.await_quiet(sm1)
        sm1.stall_next_routing(2, busy=True)
        self.disable(sm1, "leaf03/5")
        self.assertEqual(self.fabric.links.disabled, {("spine01", 3)})

    def test_a_second_link_that_would_close_a_credit_loop_is_refused(self):
        sm1, _ = self.begin(options=AUTO)
        self.set_counters("spine01", 3, SymbolErrorCounter=9000)
        self.await_disabled(("spine01", 3))
        self.set_counters("spine02", 4, SymbolErrorCounter=9000)
        self.refuses(sm1, "link", "disable", "spine02/4", "--reason", "x", "--accept-loss",
                     because="credit loop")
        self.await_polls(sm1)
        self.assertEqual(self.fabric.links.ever_disabled, [("spine01", 3)])
        self.assertEqual(self.tables().credit_loop(), [])

    def test_what_makes_ftree_give_up_is_refused(self):
        sm1, _ = self.begin("ftree,no_fallback", topology=WIDE, options=AUTO)
        self.set_counters("spine01", 3, SymbolErrorCounter=9000)
        self.refuses(sm1, "link", "disable", "spine01/3", "--reason", "x",
                     because="ftree gives up.*root_guid_file")
        self.await_polls(sm1)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_what_leaves_updn_no_root_to_guess_is_refused(self):
        sm1, _ = self.begin("updn,minhop")
        self.disable(sm1, "spine01/3")
        self.assertEqual(self.tables().routes_through("spine01"), 0)
        self.refuses(sm1, "link", "disable", "spine02/4", "--reason", "x", because="updn gives up")

    def test_a_link_that_fails_during_a_routing_keeps_the_leafs_last_one_in_use(self):
        sm1, _ = self.begin(options=AUTO)
        self.await_quiet(sm1)
        sm1.stall_routing(4, busy=True)
        self.fabric.links.unplug("leaf03", 6)
        self.set_counters("spine01", 3, SymbolErrorCounter=9000)
        self.tables()
        self.await_polls(sm1)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_a_link_that_fails_while_the_routes_move_ends_the_order(self):
        sm1, _ = self.begin()
        self.await_quiet(sm1)
        stall = sm1.stall_next_routing(2, busy=True)
        with ThreadPoolExecutor(1) as pool:
            order = pool.submit(self.refuses, sm1, "link", "disable", "leaf03/5", "--reason", "x",
                                because="last path to the hosts on leaf03; it stays in use")
            wait_until(lambda: not stall.exists(), "the master is routing")
            self.fabric.links.unplug("leaf03", 6)
            order.result()
        self.fabric.await_routed()
        self.assertEqual((self.fabric.links.ever_disabled, links(sm1)["disabled_ports"]), ([], []))

    def test_without_the_plugin_it_takes_consent_and_the_quarantine_only_advises(self):
        sm1, _ = self.begin(options={**NO_PLUGIN, **AUTO})
        self.set_counters("spine01", 3, SymbolErrorCounter=9000)
        self.refuses(sm1, "link", "disable", "leaf03/5", "--reason", "x",
                     because=r"without smwarden's plugin\. \d+ paths.*--accept-loss")
        self.await_polls(sm1)
        self.assertEqual(self.fabric.links.ever_disabled, [])
        self.disable(sm1, "leaf03/5", "--accept-loss")
        self.assertTrue(self.lost.pop(("spine01", 3)))
        self.refuses(sm1, "link", "disable", "spine02/4", "--reason", "x", "--accept-loss",
                     because="credit loop")

    def test_a_result_that_is_worse_than_foreseen_is_undone(self):
        """Of sssp's routes smwarden foresees nothing."""
        sm1, _ = self.begin("sssp", topology=fat_tree(32, leaf_size=4, spines=2))
        self.disable(sm1, "spine01/3", "--accept-loss")
        self.tables()
        self.disable(sm1, "spine02/4", "--accept-loss")
        self.await_disabled(("spine01", 3))
        self.assertEqual(self.tables().credit_loop(), [])
        self.await_text(sm1.journal, "given back.*formed a credit loop")
        self.await_text(lambda: sm1.cli("status").stdout, "spine02/4 is to be disabled, but was")
        self.assertEqual(len(self.fabric.links.ever_disabled), 2)
        self.lost.clear()


class GivingBack(Removal):
    def test_a_later_fault_gets_the_link_back_until_it_is_mended(self):
        sm1, _ = self.begin("updn")
        self.disable(sm1, "leaf03/5")
        self.fabric.links.unplug("spine02", 4)
        self.await_disabled()
        self.fabric.await_routed()
        self.await_text(lambda: sm1.cli("status").stdout, "given back: .*leaf0[34] and leaf0[34]")
        self.fabric.links.plug("spine02", 4)
        self.await_disabled(("spine01", 3))

    def test_only_the_link_that_is_needed_comes_back(self):
        sm1, _ = self.begin(topology=fat_tree(16, spines=3))
        for link in "spine01/2", "spine01/3", "spine01/4":
            self.disable(sm1, link)
        for spine in "spine02", "spine03":
            self.fabric.links.unplug(spine, 3)
        wait_until(lambda: ("spine01", 3) not in self.fabric.links.disabled, "it is given back")
        self.assertIn("leaf03", self.tables().forwarding)

    def test_a_leaf_with_both_members_keeps_the_fabric(self):
        self.build(options=AUTO).links.recable("sm2", ("leaf01", 8))
        self.fabric.start()
        self.set_counters("leaf01", 6, SymbolErrorCounter=9000)
        self.await_disabled(("leaf01", 6))
        self.fabric.links.unplug("leaf01", 7)
        self.await_disabled()
        wait_until(lambda: "leaf01" in self.fabric.cabling.routes_from("observer"), "it is back")
        self.fabric.await_routed()

    def test_the_disabled_end_follows_the_leader(self):
        sm1, _ = self.begin()
        self.disable(sm1, "spine01/1")
        self.assertEqual(self.fabric.links.disabled, {("leaf01", 6)})
        self.fabric.await_ready()
        sm1.power_off()
        self.await_disabled(("spine01", 1))
        self.fabric.links.unplug("leaf01", 7)
        wait_until(lambda: "leaf01" in self.fabric.cabling.routes_from("observer"), "it is back")

    def test_the_upper_end_stays_disabled_though_a_fault_makes_the_leaf_nearer(self):
        sm1, _ = self.begin("updn", topology=fat_tree(16, spines=3))
        self.disable(sm1, "spine01/3")
        self.fabric.links.unplug("spine01", 1)
        self.tables()
        self.assertEqual(self.fabric.links.disabled, {("spine01", 3)})

    def test_a_pod_gets_back_a_link_to_a_core_that_is_left_with_one(self):
        sm1, _ = self.begin(topology=fat_tree(16, levels=3, spines=2))
        self.disable(sm1, "core01/2")
        self.tables()
        poll(sm1)
        self.assertEqual(self.fabric.links.disabled, {("core01", 2)})
        self.fabric.links.unplug("core02", 2)
        self.await_disabled()

    def test_in_a_pause_nothing_is_given_back_and_status_says_what_would_help(self):
        sm1, _ = self.begin()
        self.disable(sm1, "spine01/3")
        sm1.cli("pause", "on")
        self.fabric.links.unplug("spine02", 3)
        self.await_text(lambda: sm1.cli("status", check=False).stdout,
                        "spine01/3 may be the way to leaf03")
        self.refuses(sm1, "switch", "drain", "spine01", "--reason", "x", because="paused")
        sm1.cli("pause", "off")
        self.await_disabled()

    def test_with_no_supervisor_a_drained_switch_is_used_when_it_is_needed(self):
        sm1, sm2 = self.begin("updn")
        self.drain(sm1, "spine01")
        for member in sm2, sm1:
            member.kill_supervisor()
        self.fabric.links.unplug("spine02", 3)
        self.fabric.await_routed()


class Records(Removal):
    def test_a_supervisor_that_dies_as_it_disables_has_the_port_on_record(self):
        sm1, _ = self.begin(options={"links": {**AUTO["links"], "probation": "5s"}})
        died = threading.Event()
        self.fabric.links.before_disable = lambda end: died.is_set() or (
            sm1.signal_supervisor(signal.SIGKILL), died.set())
        self.set_counters("leaf03", 5, SymbolErrorCounter=9000)
        self.await_disabled(("spine01", 3))
        sm1.process.wait()
        self.await_text(sm1.start().journal, "enabled by the quarantine: it is tried again")
        self.await_disabled()

    def test_a_new_leader_finishes_what_was_begun(self):
        sm1, sm2 = self.begin()
        self.await_quiet(sm1)
        stall = sm1.stall_next_routing(30, busy=True)
        with ThreadPoolExecutor(1) as pool:
            order = pool.submit(self.refuses, sm1, "link", "disable", "leaf03/5", "--reason", "x",
                                because="on record, and the new leader goes on")
            wait_until(lambda: not stall.exists(), "the master is routing")
            sm1.kill_opensm()
            order.result()
        self.await_disabled(("spine01", 3))
        self.assertEqual(show(sm2, "leaf03/5")["disabled"]["reason"], "x")

    def test_a_quarantine_ends_when_its_cable_is_moved(self):
        sm1, _ = self.begin(topology=fat_tree(16, spines=4), options=AUTO)
        self.set_counters("leaf03", 5, SymbolErrorCounter=9000)
        self.await_disabled(("spine01", 3))
        self.fabric.links.recable("leaf03", ("spine01", 5), 5)
        self.await_disabled()
        wait_until(lambda: links(sm1)["disabled_ports"] == [], "the record has gone")

    def test_an_order_ends_with_the_leaf_that_is_replaced(self):
        sm1, _ = self.begin(topology=fat_tree(16, spines=4))
        self.disable(sm1, "leaf03/5")
        self.fabric.links.unplug("leaf03")
        self.await_text(sm1.journal, "switch leaf03 is lost")
        self.replace("leaf03")
        self.fabric.links.reboot("leaf03")
        wait_until(lambda: links(sm1)["disabled_ports"] == [], "the record has gone")
        self.assertEqual(self.fabric.links.disabled, set())

    def test_a_probation_ends_though_the_clock_is_set_back(self):
        fabric = self.build(options={"links": {**AUTO["links"], "probation": "4s"}})
        clock = Faults(fabric.path / "none", fabric.path)
        fabric.members[0].environment = clock.environment
        sm1, _ = fabric.start()
        self.set_counters("leaf03", 5, SymbolErrorCounter=9000)
        self.await_disabled(("spine01", 3))
        clock.step_clock(-1)
        self.await_disabled()
        self.set_counters("leaf04", 1, SymbolErrorCounter=3)
        self.await_polls(sm1)
        history = show(sm1, "leaf04/1")["history"]
        self.assertEqual(max(max(period["errors"]) for period in history), 3)


class Check(Removal):
    def harm(self, engine):
        members = self.begin(engine, topology=fat_tree(32, leaf_size=4, spines=2))
        self.fabric.links.unplug("spine01", 3)
        self.fabric.links.unplug("spine02", 4)
        return members

    def test_hosts_that_cannot_reach_each_other_are_critical(self):
        _, sm2 = self.harm("updn")
        self.await_text(sm2.check, "^2.*CRITICAL.*hosts on leaf0[34] have no route to hosts on")
        self.assertTrue(self.fabric.observer.tables().faults())
        self.assertEqual(sm2.metrics()['smwarden_routes_faulty{cluster="rig"}'], 1)
        self.fabric.links.merge()
        self.await_text(sm2.check, "^0")

    def test_hosts_behind_a_lost_switch_are_critical_unless_they_were_off(self):
        sm1, sm2 = self.begin(topology=fat_tree(32, leaf_size=4, spines=2))
        for host in "node009", "node010", "node011", "node012", "node013":
            self.fabric.links.unplug(host)
        wait_until(lambda: poll(sm1) == {} and show(sm1, "node013")["state"] == "down", "off")
        self.fabric.links.unplug("leaf03")
        self.await_text(sm2.check, "^0.*switch lost")
        self.fabric.links.split("leaf04")
        self.await_text(sm2.check, r"^2.*CRITICAL.*cannot be reached.*: node\[014-016\]")
        for port in 5, 6:
            sm1.cli("link", "accept", f"leaf04/{port}")
        poll(sm1)
        self.assertRegex(sm1.check(), "^2")
        sm1.cli("topology", "accept", "leaf04")
        self.await_text(sm2.check, "^0")

    def test_no_route_takes_a_shorter_way_before_that_is_active(self):
        sm1, _ = self.harm("minhop")
        before = self.tables()
        sm1.neglect_ports()
        sweeps = sm1.sweeps()
        self.fabric.links.plug("spine01", 3)
        wait_until(lambda: sm1.sweeps() > sweeps + 1, "OpenSM has swept twice")
        self.assertEqual(self.fabric.observer.port_info("spine01", 3).state, "init")
        self.assertEqual(self.fabric.observer.tables().paths_moved_since(before), [])

    def test_a_credit_loop_is_critical(self):
        _, sm2 = self.harm("minhop")
        self.await_text(sm2.check, "^2.*CRITICAL.*credit loop")
        self.assertTrue(self.fabric.observer.tables().credit_loop())
        self.fabric.links.merge()
        self.await_text(sm2.check, "^0")


class Draining(Removal):
    def is_calm(self, member):
        status = member.status()
        return not status["problems"] and not status["links"]["summary"] and \
            not status["routes"]["uneven_switches"]

    def drain_and_resume(self, engine):
        sm1, sm2 = self.begin(engine, topology=WIDE)
        (spine,), group = self.broadcast_switches()
        before, sweeps = self.tables(), sm1.sweeps()
        self.drain(sm2, spine)
        self.assertEqual(self.fabric.observer.tables().routes_through(spine), 0)
        self.assertNotIn(group, self.fabric.observer.lids_over(spine, 3))
        drained = self.tables()
        self.assertEqual(sm1.sweeps(), sweeps + 1)
        self.assertEqual(*([tables.forwarding[spine][tables.lids[host]] for host in tables.hosts]
                           for tables in (before, drained)), "packets under way are delivered")
        self.assertTrue(self.perfquery(spine, 1))

        self.fabric.links.unplug(spine)
        wait_until(lambda: poll(sm1) == {} and show(sm1, f"{spine}/1")["state"] == "down",
                   "it is off")
        wait_until(lambda: self.is_calm(sm1), "there is no alarm")
        self.fabric.links.plug(spine)
        wait_until(lambda: self.fabric.observer.port_info(spine, 1).state == "active", "it is on")
        self.assertEqual(self.tables().paths_moved_since(drained), [])
        self.fabric.await_ready()
        sm1.kill_opensm()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(self.tables().routes_through(spine), 0)
        wait_until(lambda: self.is_calm(sm1), "there is no alarm")
        self.assertRegex(sm1.cli("status").stdout, f"Drained +{spine} .*firmware")
        self.assertNotRegex(sm1.cli("doctor", check=False).stdout, "(?i)warning.*(uplink|route)")
        self.assertEqual(events(sm1, "switch_lost") + events(sm1, "link_down"), [])

        again = self.tables()
        sm1.cli("switch", "resume", spine.upper())
        wait_until(lambda: self.fabric.observer.tables().routes_through(spine), "it has routes")
        self.assertEqual(poll(sm1), {})
        return spine, drained.paths_moved_since(before), self.tables().paths_moved_since(again)

    def moves_only_its_share(self, engine):
        spine, at_drain, at_resume = self.drain_and_resume(engine)
        self.assertEqual([old for old, _ in at_drain if old[1][0] != spine], [])
        self.assertEqual([new for _, new in at_resume if new[1][0] != spine], [])
        share = len(at_drain) if "ftree" in engine else 3 * len(self.fabric.cabling.hosts()) / 4
        self.assertTrue(0.9 * share <= len(at_resume) <= share, len(at_resume))

    def test_minhop(self):
        self.moves_only_its_share("minhop")

    def test_dnup(self):
        self.moves_only_its_share("dnup")

    def test_updn(self):
        self.moves_only_its_share("updn")

    def test_ftree(self):
        self.moves_only_its_share("ftree,no_fallback")

    def test_under_ftree_drains_that_overlap_end_even_and_a_failover_moves_nothing(self):
        sm1, sm2 = self.begin("ftree,no_fallback", topology=fat_tree(24, leaf_size=4, spines=4))
        for spine in "spine01", "spine02":
            self.drain(sm1, spine)
        for spine in "spine01", "spine02":
            sm1.cli("switch", "resume", spine)
            wait_until(lambda: self.tables().routes_through(spine), "it has routes")
        before = self.tables()
        loads = before.uplink_loads("leaf03").values()
        self.assertLessEqual(max(loads) - min(loads), 2, loads)
        self.fabric.await_ready()
        sm1.kill_opensm()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(self.tables().paths_moved_since(before), [])

    def test_hosts_that_boot_on_a_drained_leaf_are_missed_with_it(self):
        sm1, _ = self.begin(topology=fat_tree(24, leaf_size=4, spines=2))
        hosts = "node009", "node010", "node011", "node012"
        for host in hosts:
            self.fabric.links.unplug(host)
        wait_until(lambda: all(show(sm1, host)["state"] == "down" for host in hosts), "all are off")
        self.drain(sm1, "leaf03")
        for host in hosts:
            self.fabric.links.plug(host)
        self.await_text(sm1.check, "^1.*given back")
        wait_until(lambda: all(show(sm1, host)["state"] == "up" for host in hosts), "they are up")
        self.fabric.links.split("leaf03")
        self.await_text(sm1.check, r"^2.*cannot be reached.*node\[009-012\]")

    def test_refusals(self):
        sm1, _ = self.begin()
        for switch, because in (("leaf03", r"cut off node\[009-012\]"), ("node001", "no switch"),
                                (" ", "switch is missing")):
            self.refuses(sm1, "switch", "drain", switch, "--reason", "x", because=because)
        self.refuses(sm1, "switch", "drain", "spine01", because="needs --reason")
        self.refuses(sm1, "switch", "resume", "spine01", because="not drained")
        self.drain(sm1, "spine02", "--dry-run")
        self.drain(sm1, "spine01")
        self.refuses(sm1, "switch", "drain", "spine02", "--reason", "x", because="last path")
        self.refuses(sm1, "link", "disable", "spine02/3", "--reason", "x", because="last path")
        self.assertEqual([drain["switch"] for drain in links(sm1)["drained_switches"]], ["spine01"])

    def test_a_drain_that_is_given_back_is_a_warning_until_it_holds_again(self):
        sm1, _ = self.begin()
        self.drain(sm1, "spine01")
        self.fabric.links.unplug("spine02", 3)
        self.await_text(sm1.check, "^1.*spine01 is to be drained, but was given back.*leaf03")
        self.fabric.await_routed()
        self.fabric.links.unplug("spine02", 4)
        self.fabric.links.plug("spine02", 3)
        self.await_text(sm1.check, "^1.*given back.*leaf04")
        self.fabric.links.merge()
        self.await_text(lambda: sm1.cli("status", check=False).stdout, "Drained +spine01")
        self.assertEqual(self.tables().routes_through("spine01"), 0)

    def test_a_whole_plane_is_drained_and_each_switch_of_it_still_answers(self):
        sm1, _ = self.begin(topology=fat_tree(16, levels=3, spines=2))
        plane = "core01", "spine03", "spine01"
        for switch in plane:
            self.drain(sm1, switch)
        self.disable(sm1, "spine03/1")
        self.fabric.await_ready()
        self.assertTrue(all(self.perfquery(switch, 1) for switch in plane))
        self.assertEqual([self.tables().routes_through(switch) for switch in plane], [0] * 3)

    def test_a_drain_ends_when_a_successor_takes_the_first_cable(self):
        sm1, _ = self.begin()
        self.drain(sm1, "spine01")
        self.fabric.links.unplug("spine01")
        wait_until(lambda: poll(sm1) == {} and show(sm1, "spine01/1")["state"] == "down",
                   "it is off")
        sm1.cli("topology", "accept")
        poll(sm1)
        self.assertTrue(links(sm1)["drained_switches"])
        self.replace("spine01")
        self.fabric.links.plug("spine01", 1)
        self.await_text(sm1.journal, "spine01 resumed.*taken over its cables")
        self.assertNotIn("Drained", sm1.cli("status", check=False).stdout)

    def test_an_apply_that_would_end_a_drain_says_so(self):
        sm1, _ = self.begin()
        self.drain(sm1, "spine01")
        sm1.configure("routing_engine dfsssp\n")
        self.assertIn("routes will cross the drained switch spine01",
                      sm1.cli("config", "apply", "--dry-run").stdout)

    def test_links_that_updn_leaves_out_of_reach_are_unknown(self):
        sm1, _ = self.begin("updn", topology=fat_tree(16, levels=3, spines=2))
        self.drain(sm1, "spine01")
        wait_until(lambda: poll(sm1) == {"spine03/3": ("unknown",)}, "the poll says so")


class DrainingWithLoss(Removal):
    def begin_drained(self):
        sm1, _ = self.begin(topology=fat_tree(16, spines=3), options=NO_PLUGIN)
        self.refuses(sm1, "switch", "drain", "spine01", "--reason", "x", because="--accept-loss")
        self.drain(sm1, "spine01", "--accept-loss")
        self.lost.clear()
        return sm1

    def test_it_takes_consent_and_holds_through_a_reboot(self):
        sm1 = self.begin_drained()
        self.fabric.links.reboot("spine01")
        holds_for(lambda: "spine01" not in self.fabric.cabling.routes_from("observer"),
                  "it is out", 1)
        self.assertEqual((poll(sm1), links(sm1)["unrecorded_ports"]), ({}, []))
        sm1.cli("switch", "resume", "spine01")
        wait_until(lambda: self.tables().forwarding.get("spine01") and poll(sm1) == {},
                   "it is back")
        self.assertTrue(self.tables().routes_through("spine01"))

    def test_it_holds_while_a_leaf_is_off(self):
        sm1 = self.begin_drained()
        self.fabric.links.unplug("leaf03")
        self.await_text(sm1.journal, "switch leaf03 is lost")
        self.refuses(sm1, "link", "enable", "leaf03/5", because="leaf03 is lost")
        self.tables()
        self.assertEqual((len(self.fabric.links.ever_disabled), len(self.fabric.links.disabled)),
                         (4, 4))

    def test_no_port_is_left_where_one_more_fault_would_put_it_out_of_reach(self):
        sm1 = self.begin_drained()
        self.fabric.links.unplug("spine02", 3)
        self.await_disabled()
        self.await_text(sm1.check, "^1.*given back.*leaf03 cut off")
        self.tables()
        self.refuses(sm1, "switch", "drain", "spine01", "--reason", "x", "--accept-loss",
                     because="leaf03 cut off")
        self.assertEqual(len(self.fabric.links.ever_disabled), 4)
