"""Taking whole switches out of use, judged by the switches' own tables."""

from cables import NO_PLUGIN, WIDE, RemovalTest, events, links, poll, show
from rig import fat_tree, holds_for, wait_until


class Draining(RemovalTest):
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


class DrainingWithLoss(RemovalTest):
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
