"""A dead master is replaced, and a returning one stays standby."""

import json

from rig import MASTER, STANDBY, FabricTest, fat_tree, wait_until


class Failover(FabricTest):
    def test_a_killed_master_is_replaced_and_returns_as_standby(self):
        sm1, sm2 = self.start()
        epoch = sm1.status()["epoch"]
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual((sm1.elections(), sm2.elections()), (1, 1))
        self.assertGreater(sm2.status()["epoch"], epoch)
        self.fabric.await_routed()

    def test_the_timeline_tells_each_step(self):
        sm1, sm2 = self.start(opensm_conf="routing_engine updn",
                              options={"opensm": {"replay_routes": False}})
        sm1.kill_opensm()
        self.await_text(lambda: sm2.cli("status").stdout,
                        r"routed by updn.*sm1 to sm2.*detected its OpenSM exited.*discovery "
                        r"\d.*routing \d.*programming \d.*SA answers")

    def test_the_master_is_raised_only_after_it_has_won(self):
        sm1, sm2 = self.start()
        priority = self.fabric.observer.priority
        wait_until(lambda: (priority("sm1"), priority("sm2")) == (15, 9), "sm1 is raised")
        sm1.kill_opensm()
        wait_until(lambda: (priority("sm1"), priority("sm2")) == (10, 15), "sm2 is raised")

    def test_with_no_standby_the_master_restarts_as_master(self):
        sm1, sm2 = self.start()
        sm2.power_off()
        sm1.kill_opensm()
        wait_until(lambda: sm1.elections() == 2, "sm1 is elected again")
        self.fabric.await_master(sm1)

    def test_a_killed_standby_is_restarted_and_nothing_else_happens(self):
        sm1, sm2 = self.start()
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            sm2.kill_opensm()
            wait_until(sm2.opensm_pid, "sm2 has a new OpenSM")
            self.fabric.await_ready()

    def test_the_best_of_three_takes_over(self):
        sm1, sm2, sm3 = self.start(members=3)
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.fabric.await_ready()
        sm2.kill_opensm()
        self.fabric.await_master(sm1)
        self.fabric.await_ready()
        self.assertEqual(sm3.elections(), 0)

    def test_five_members_die_one_by_one(self):
        members = self.start(members=5, topology=fat_tree(24, 5, leaf_size=4))
        while len(members) > 1:
            members.pop(0).power_off()
            self.fabric.await_master(members[0])
            self.fabric.await_ready(members=members)
            self.assertEqual([member.elections() for member in members[1:]],
                             [0] * len(members[1:]))

    def test_the_master_and_the_best_standby_die_together(self):
        sm1, sm2, sm3, sm4 = self.start(members=4)
        sm2.freeze()
        sm1.power_off()
        sm2.power_off()
        self.fabric.await_master(sm3)
        self.assertEqual(sm4.elections(), 0)

    def test_two_members_on_one_leaf(self):
        sm1, sm2 = self.start(topology=fat_tree(4, leaf_size=4))
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.assertIs(self.fabric.await_ready(), sm2)

    def test_every_mad_carries_the_m_key(self):
        fabric = self.build(opensm_conf="m_key 0x1234abcd\nsm_key 0x77\nsa_key 0x78")
        fabric.require_m_key(0x1234abcd)
        sm1, sm2 = fabric.start()
        sm1.freeze()
        fabric.await_master(sm2)

    def test_slow_links_change_nothing(self):
        fabric = self.build(topology=fat_tree(8, levels=3))
        fabric.impair(hop_delay=0.001)
        sm1, sm2 = fabric.start()
        sm1.kill_opensm()
        fabric.await_master(sm2)
        self.assertIs(fabric.await_ready(), sm2)


class Repetition(FabricTest):
    def test_twenty_failovers(self):
        master, standby = members = self.start()
        for _ in range(20):
            master.kill_opensm()
            self.fabric.await_master(standby)
            self.assertIs(self.fabric.await_ready(), standby)
            master, standby = standby, master
        self.assertEqual(sum(member.elections() for member in members), 21)

    def test_twenty_handovers(self):
        master, standby = members = self.start()
        for _ in range(20):
            master.cli("handover")
            self.assertEqual(json.loads(master.cli("status", "--json").stdout)["master"],
                             standby.name)
            self.assertIs(self.fabric.await_ready(), standby)
            master, standby = standby, master
        self.assertEqual(sum(member.elections() for member in members), 21)
        for member in members:
            self.assertNotIn("no handover is coming", member.log.read_text())


class ColdStart(FabricTest):
    def test_four_members_at_once_hold_one_election(self):
        members = [member.start() for member in self.build(members=4).members]
        self.fabric.await_ready()
        self.assertEqual(sum(member.elections() for member in members), 1)

    def test_one_member_alone_serves_and_keeps_the_role(self):
        sm1, sm2 = self.build().members
        sm1.power_off()
        self.fabric.await_master(sm2.start())
        self.assertFalse(sm2.status()["failover_ready"])
        sm1.power_on()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(sm1.elections(), 0)

    def test_all_members_reboot_and_the_epoch_goes_on(self):
        members = self.start(members=3)
        members[0].cli("handover")
        epoch = self.fabric.await_ready().status()["epoch"]
        for member in members:
            member.freeze()
        for member in members:
            member.power_off()
        for member in members:
            member.power_on()
        self.assertGreater(self.fabric.await_ready().status()["epoch"], epoch)

    def test_members_that_cannot_hear_each_other_elect_one_master(self):
        fabric = self.build(members=3, cuttable=True)
        fabric.network.cut()
        master = fabric.await_master(*[member.start() for member in fabric.members])
        for member in fabric.members:
            member.await_state(MASTER if member is master else STANDBY)
        self.assertEqual(sum(member.elections() for member in fabric.members), 1)
