"""Linux hosts through a takeover, in both ways: pointed at the successor, or with the SM's LID
moving to it."""

import signal

import bridging
from bridging import FOR_EVER, die, hand_over, kill
from rig import DISCOVERING, EAGER_STANDBY, fat_tree, holds_for, wait_until
from rig.paths import POINTING, await_armed

TENANTS = "Default=0x7fff : ALL=limited, SELF=full;\nblue=0x0001, ipoib : ALL=full;\n"


class BothWays:
    def check_takeover(self, master, standby, fault):
        """The successor is slow to discover and never ends routing, so only its bridge answers."""
        hosts = self.asking_hosts()
        old_lid, own_lid = self.lid(master.host), self.lid(standby.host)
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.05)
        stall = standby.stall_next_routing(FOR_EVER, busy=True)
        fault(master)
        self.await_served_by_bridge(standby)
        self.fabric.impair(standby.host, pid=standby.opensm_pid())
        wait_until(lambda: not stall.exists(), "the successor is routing")
        self.await_served_by_bridge(standby)
        self.assertEqual(self.lid(standby.host), old_lid if self.moves else own_lid)
        self.assertEqual(self.fabric.observer.tables().faults(), [])
        if self.moves:
            self.assertEqual({host.reregistrations for host in hosts.all()}, {1}, "at their boot")

    def test_hosts_reach_new_peers_before_a_killed_masters_successor_serves(self):
        self.check_takeover(*self.start_armed(), kill)

    def test_the_same_after_a_hosts_death_with_an_m_key_and_several_lids(self):
        members = self.start_armed(opensm_conf="m_key 0x1234\nm_key_protection_level 2\nlmc 2\n")
        self.fabric.require_m_key(0x1234)
        self.check_takeover(*members, die)

    def test_the_same_in_a_handover(self):
        self.check_takeover(*self.start_armed(), hand_over)

    def test_a_handover_ends_though_a_discovery_outlasts_the_standbys_polling(self):
        master, standby = self.start_armed(
            topology=fat_tree(160),
            opensm_conf="sminfo_polling_timeout 5500\n")  # OpenSM ignores more frequent traps
        self.fabric.impair(master.host, pid=master.opensm_pid(), delay=0.04)
        master.cli("handover")
        self.assertIs(self.fabric.await_ready(), standby)
        self.assertNotIn("abandoned", master.journal())

    def test_the_same_after_a_freeze_and_a_fence(self):
        master, standby = self.start_armed()
        self.check_takeover(master, standby, type(master).freeze)
        self.assertNotIn("is not fenced", standby.journal())

    def test_the_successor_is_a_full_member_from_the_first_moment(self):
        master, standby = self.start_armed(topology=fat_tree(64), partitions=TENANTS)
        self.assertNotIn(0xffff, self.fabric.observer.tables().pkeys[standby.host])
        self.asking_hosts(pkey=1)
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.15)
        master.kill_opensm()
        self.await_served_by_bridge(standby)
        self.assertEqual(standby.elections(), 0)

    def test_each_fault_in_turn_moves_nothing_and_every_host_registers_again(self):
        members = self.start_armed(opensm_conf="lmc 1\n")
        hosts, before = self.asking_hosts(), self.fabric.observer.tables()
        master = members[0]
        for fault in kill, die, hand_over:
            successor, = set(members) - {master}
            told = [host.reregistrations for host in hosts.all()]
            fault(master)
            self.fabric.await_master(successor)
            if fault is die:
                master.power_on()
            # OpenSM tells them itself if it has read their ports before they were pointed.
            wait_until(lambda: not any(successor.run_dir.glob("bridge.owed*")), "nothing is owed")
            wait_until(lambda: all(host.reregistrations > count
                                   for host, count in zip(hosts.all(), told)), "hosts are told")
            self.assertIs(master := self.await_all_well(before), successor)
            await_armed(self.fabric)
            moved = wait_until(lambda: master.status()["timelines"][0].get("moved"), "it is told")
            self.assertEqual((moved["lids"], moved["routes"], moved["multicast_groups"]), (0, 0, 0))
        self.assertFalse(hosts.answers_differ())

    def start_with_a_successor_that_routes(self):
        master, second, third = self.start_armed(members=3)
        stall = second.stall_next_routing(FOR_EVER, busy=True)
        self.asking_hosts()
        master.power_off()
        wait_until(lambda: not stall.exists(), "the successor is routing")
        self.await_served_by_bridge(second)
        return second, third

    def test_hosts_follow_when_the_successor_dies_in_its_first_sweep(self):
        second, third = self.start_with_a_successor_that_routes()
        stall = third.stall_next_routing(FOR_EVER, busy=True)
        second.power_off()
        wait_until(lambda: not stall.exists(), "the next is routing")
        self.await_served_by_bridge(third)

    def test_a_gap_is_not_whole_if_joins_may_have_gone_to_a_dead_lid(self):
        second, third = self.start_with_a_successor_that_routes()
        second.power_off()
        timeline = wait_until(lambda: "moved" in (first := third.status()["timelines"][0])
                              and first["master"] == "sm3" and first, "the failover is told")
        self.assertEqual((timeline["gap_is_whole"], timeline["moved"]["lids"]), (self.moves, 0))

    def test_a_restart_of_the_successors_supervisor_leaves_its_bridge_armed(self):
        first, second = self.start_armed()
        first.cli("handover")
        self.fabric.await_ready()
        await_armed(self.fabric)
        self.await_text(lambda: first.cli("status").stdout, "sm1 to sm2")
        self.asking_hosts()
        stall = first.stall_next_routing(FOR_EVER, busy=True)
        second.kill_opensm()
        wait_until(lambda: not stall.exists(), "the successor is routing")
        self.await_served_by_bridge(first)
        first.stop_supervisor()
        first.start()
        wait_until(lambda: first.status().get("bridge", {}).get("armed"), "it is armed again")
        holds_for(lambda: self.bridge_answers(first), "it outlasts the old lease", 2.5)
        self.assertNotIn("sm1 to sm2", first.cli("status").stdout, "an earlier failover's story")

    def test_hosts_are_left_alone_until_a_frozen_master_is_fenced(self):
        master, standby = self.start_armed()
        lids = self.fabric.observer.tables().lids
        self.fabric.links.keep_enabled = True
        master.freeze()
        self.await_text(standby.status, "may be a frozen master")
        self.assertEqual(self.sm_lids(), {lids[master.host]})
        self.assertEqual(self.fabric.observer.tables().lids, lids)
        self.assertEqual(self.fabric.simulator.traffic(standby.host, "opensm").changes, 0)
        master.unplug()
        self.fabric.await_master(standby)

    def test_the_reported_gap_is_the_hosts(self):
        master, standby = self.start_armed()
        hosts = self.asking_hosts()
        standby.stall_next_routing(4, busy=True)
        began = hosts.await_answers()
        master.freeze()
        self.fabric.await_master(standby)
        timeline = wait_until(lambda: (first := standby.status()["timelines"][0])["from"] and first,
                              "the failover is told")
        self.assertGreater(timeline["outage"], timeline["gap"] + 3)
        self.assertTrue(timeline["gap_is_whole"])
        self.assertAlmostEqual(timeline["gap"], sum(hosts.gaps_since(began)), delta=1)
        self.assertAlmostEqual(timeline["gap"], sum(gap["seconds"] for gap in timeline["gaps"]))
        self.assertRegex(standby.cli("status").stdout, r"could reach no new peer for \d")

    def test_with_every_supervisor_dead_opensms_own_election_brings_every_host_along(self):
        first, second = self.start_armed(opensm_conf=EAGER_STANDBY)
        hosts = self.asking_hosts()
        first.kill_opensm()
        self.assertIs(self.fabric.await_ready(), second)
        for member in first, second:
            member.kill_supervisor()
        second.kill_opensm()
        self.fabric.await_master(first)
        wait_until(lambda: hosts.sm_lids() == {self.lid(first.host)}, "every kernel asks it")
        hosts.await_joined()
        hosts.await_answers(2)


class Pointed(BothWays, bridging.BridgeTest):
    options, moves = POINTING, False

    def check_pointed_on_waking(self, standby):
        """Its supervisor is stopped, and its OpenSM is in a long discovery."""
        lid = self.lid(standby.host)
        holds_for(lambda: not standby.elections(), "OpenSM discovers through the stall", 0.7)
        standby.signal_supervisor(signal.SIGCONT)
        self.await_text(standby.journal, "did not run for")
        wait_until(lambda: self.sm_lids() == {lid}, "every host is pointed")
        self.assertEqual(standby.elections(), 0)

    def test_pointing_goes_on_after_a_stall_of_the_successors_supervisor(self):
        master, standby = self.start_armed(topology=fat_tree(128))
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.15)
        self.fabric.impair(standby.host, pid=standby.supervisor_pid(), delay=0.018)
        master.kill_opensm()
        standby.await_state(DISCOVERING)
        standby.signal_supervisor(signal.SIGSTOP)
        self.fabric.impair(standby.host, pid=standby.supervisor_pid())
        self.check_pointed_on_waking(standby)

    def test_hosts_are_pointed_in_an_election_that_opensm_began_during_a_stall(self):
        master, standby = self.start_armed(topology=fat_tree(128), opensm_conf=EAGER_STANDBY)
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.15)
        standby.signal_supervisor(signal.SIGSTOP)
        master.kill_supervisor()
        master.kill_opensm()
        standby.await_state(DISCOVERING)
        self.check_pointed_on_waking(standby)

    def test_hosts_that_point_at_a_standby_are_put_right(self):
        """As a supervisor finds them that died in a takeover which came to nothing."""
        master, standby = self.start_armed()
        hosts = self.asking_hosts()
        self.await_quiet(master)
        standby.kill_supervisor()
        for host in standby.host, "node003", "node016":
            self.fabric.observer.set_sm_lid(host, self.lid(standby.host), reregister=True)
        with self.undisturbed(master, seconds=0):
            standby.start()
            self.await_text(standby.journal, "3 ports at sm1.*came to nothing")
        self.assertEqual(hosts.sm_lids(), {self.lid(master.host)})


class Moving(BothWays, bridging.BridgeTest):
    moves = True
