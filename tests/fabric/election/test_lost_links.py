"""Dead hosts, lost links, and fabrics that split and merge."""

import re

from rig import (EAGER_SECONDS, EAGER_STANDBY, MASTER, NOT_ACTIVE, STANDBY, FabricTest, fat_tree,
                 holds_for, wait_until)


class HostAndLink(FabricTest):
    def test_a_dead_host_is_replaced_unfenced_and_returns_as_standby(self):
        sm1, sm2 = self.start()
        sm1.power_off()
        self.fabric.await_master(sm2, timeout=30)
        sm1.power_on()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual((sm1.elections(), self.fabric.links.ever_disabled), (1, []))

    def test_a_master_that_loses_its_link_is_killed_before_it_returns(self):
        sm1, sm2 = self.start()
        pid = sm1.opensm_pid()
        sm1.unplug()
        self.fabric.await_master(sm2, timeout=30)
        wait_until(lambda: sm1.opensm_pid() != pid, "the cut-off master is gone")
        sm1.plug()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(sm1.elections(), 1)

    def test_a_standby_that_loses_its_link_neither_fences_nor_takes_over(self):
        sm1, sm2 = self.start(opensm_conf=EAGER_STANDBY, cuttable=True)
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            self.fabric.network.cut()
            sm2.unplug()
            self.never_elected(sm2, EAGER_SECONDS)
            sm2.plug()
            self.fabric.network.heal()
            self.fabric.await_ready()
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_the_loss_of_any_spine_is_not_mistaken_for_a_dead_master(self):
        sm1, _ = self.start(cuttable=True)
        self.fabric.network.cut()
        for spine in "spine01", "spine02":
            with self.undisturbed(sm1, may_sweep=True):
                self.fabric.links.merge()
                self.fabric.await_routed()
                self.fabric.links.unplug(spine)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_mad_loss_is_not_mistaken_for_a_dead_master(self):
        sm1, _ = self.start(cuttable=True)
        with self.undisturbed(sm1, seconds=8, may_sweep=True):
            self.fabric.network.cut()
            self.fabric.impair(loss=0.05)

    def test_a_member_moved_to_another_switch_is_found_again(self):
        sm1, sm2 = self.start()
        spare = ("leaf03", len(self.fabric.cabling.nodes["leaf03"].cables) + 1)
        self.fabric.links.recable("sm2", spare)
        self.await_text(lambda: sm1.cli("status").stdout, "sm2 .*%s/%d" % spare)
        self.assertIs(self.fabric.await_ready(), sm1)


class CutOff(FabricTest):
    def blames_only_itself(self, member, ready):
        def problems():
            return [problem["text"] for problem in member.status()["problems"]]

        self.await_text(member.check, "cut off; ask another.*this member cannot see")
        wait_until(lambda: [entry["ready"] for entry in member.status()["members"]] == ready
                   and not [text for text in problems()
                            if re.search("sm[12]|no standby|subnet has no master", text)],
                   f"{member} blames no other")

    def test_a_member_without_a_link_blames_only_itself(self):
        *_, sm3 = self.start(members=3, cuttable=True)
        sm3.unplug()
        self.blames_only_itself(sm3, ready=[True, True, False])
        self.fabric.network.cut()
        self.blames_only_itself(sm3, ready=[False, False, False])

    def test_so_does_one_on_the_smaller_side(self):
        _, sm2, sm3 = self.start(members=3)
        self.fabric.links.split("leaf03")
        self.blames_only_itself(sm3, ready=[True, True, False])
        sm2.cli("drain", "sm2", "--force")
        self.await_text(sm3.check, "^2 .*sm2 is not ready: drained\n")


class Split(FabricTest):
    def test_the_larger_side_gets_a_master_and_keeps_it_at_the_merge(self):
        sm1, sm2 = self.start()
        self.fabric.links.split("leaf01")
        self.fabric.await_master(sm2, timeout=30)
        self.fabric.observer.await_sa(host="node001")
        wait_until(lambda: self.fabric.observer.priority("sm1") == 10, "sm1 is lowered")
        self.assertEqual(sm1.state(), MASTER)
        self.fabric.links.merge()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.await_text(sm2.journal, "the other master has gone")  # even if no probe saw it
        self.fabric.await_routed()

    def test_the_same_with_no_management_network(self):
        sm1, sm2 = self.start(cuttable=True)
        self.fabric.network.cut()
        self.fabric.links.split("leaf01")
        self.fabric.await_master(sm2, timeout=30)
        wait_until(lambda: self.fabric.observer.priority("sm1") == 10, "sm1 is lowered")
        self.fabric.links.merge()
        sm1.await_state(STANDBY)
        self.fabric.await_master(sm2)
        self.fabric.await_routed()

    def test_a_standby_on_the_smaller_side_holds(self):
        sm1, sm2 = self.start(opensm_conf=EAGER_STANDBY)
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            self.fabric.links.split("leaf02")
            sm2.await_state(NOT_ACTIVE)
            sm2.await_role(sm2, "held")
            self.never_elected(sm2, EAGER_SECONDS)
            self.fabric.links.merge()
            self.fabric.await_ready()

    def test_a_standby_on_the_smaller_side_leaves_it_to_a_stranger_there(self):
        sm1, sm2 = self.start()
        stranger = self.fabric.plain_opensm("node005", 12, EAGER_STANDBY)
        self.await_text(sm2.check, "node005.* is standby")
        self.fabric.links.split("leaf02")
        stranger.await_state(MASTER)
        self.never_elected(sm2, 6)
        self.assertEqual((sm2.state(), stranger.elections()), (NOT_ACTIVE, 1))
        stranger.kill_opensm()
        self.fabric.links.merge()
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_a_hold_expires_and_the_island_yields_at_the_merge(self):
        sm1, sm2 = self.start(options={"hold_timeout": "5s"})
        self.fabric.links.split("leaf02")
        sm2.await_state(MASTER)
        self.assertIn("sm2 is held", sm2.journal())
        self.fabric.observer.await_sa(host="node005")
        holds_for(lambda: self.fabric.observer.priority("sm2") == 9, "sm2 is not raised", 1)
        self.fabric.links.merge()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.fabric.await_routed()

    def test_a_stopping_supervisor_releases_its_hold(self):
        _, sm2 = self.start(opensm_conf=EAGER_STANDBY, options={"hold_timeout": "never"})
        self.fabric.links.split("leaf02")
        sm2.await_state(NOT_ACTIVE)
        sm2.stop_supervisor()
        sm2.await_state(MASTER)

    def test_a_peer_releases_the_hold_of_a_dead_supervisor(self):
        sm1, sm2 = self.start(options={"hold_timeout": "never"})
        self.fabric.links.split("leaf02")
        sm2.await_state(NOT_ACTIVE)
        sm2.kill_supervisor()
        self.fabric.links.merge()
        sm2.await_state(STANDBY)
        self.fabric.await_master(sm1)

    def test_with_four_members_only_the_larger_side_elects(self):
        sm1, sm2, sm3, sm4 = self.start(members=4, topology=fat_tree(24, 4, leaf_size=4, spines=3))
        self.fabric.links.split("leaf01", "leaf02", "spine01")
        self.fabric.await_master(sm3, timeout=30)
        self.fabric.links.merge()
        self.assertIs(self.fabric.await_ready(), sm3)
        self.assertEqual((sm2.elections(), sm4.elections()), (0, 0))
        self.fabric.await_routed()

    def test_the_masters_leaf_dies_with_it(self):
        sm1, sm2 = self.start()
        sm1.freeze()
        self.fabric.links.unplug("leaf01")
        self.fabric.await_master(sm2, timeout=30)
        self.fabric.await_routed()
