"""Taking links out of use, judged by the switches' own tables."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from cables import NO_PLUGIN, WIDE, RemovalTest, links, poll, show
from faults import Faults
from rig import fat_tree, wait_until

AUTO = {"links": {"poll_interval": "300ms", "quarantine": "auto"}}


class Disabling(RemovalTest):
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


class GivingBack(RemovalTest):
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


class Records(RemovalTest):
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


class Check(RemovalTest):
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
