"""A change of master moves no LID, route, partition or multicast group."""

import shutil

from rig import MASTER, STANDBY, FabricTest, wait_until

PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\nStorage=0x0042 : ALL=full;\n"
LEFT = "node001", "node006", "node011"


class AgedFabric(FabricTest):
    def age(self, **arguments):
        """Members of a fabric whose routes a fresh computation would not repeat."""
        members = self.start(**arguments)
        for host in LEFT:
            self.fabric.links.unplug(host, forget_lid=True)
        self.settle(members[0])
        return members

    def settle(self, master, members=None):
        self.await_quiet(master)
        self.fabric.await_ready(members=members)
        self.before = self.fabric.observer.tables()

    def await_verified(self, master):
        """Waits until the takeover is over, and every host reaches every other."""
        self.fabric.await_master(master)
        self.await_text(master.journal, r"moved: \d")
        self.await_quiet(master)
        self.fabric.await_routed()

    def assert_nothing_moved(self, master):
        self.await_verified(master)
        self.assertEqual(self.fabric.observer.tables().moved_since(self.before), [])


class NothingMoves(AgedFabric):
    def fail_over(self, **arguments):
        sm1, sm2 = self.age(**arguments)
        sm1.kill_opensm()
        self.assert_nothing_moved(sm2)
        return sm2

    def test_with_minhop(self):
        master = self.fail_over(partitions=PARTITIONS)
        self.assertIn(0x8042, self.before.pkeys["node002"])
        self.assertIn("0 LIDs, 0 routes", master.journal())
        moved = {name: value for name, value in master.metrics().items() if "_moved" in name}
        self.assertEqual((len(moved), set(moved.values())), (4, {0}), moved)

    def test_with_updn(self):
        master = self.fail_over(opensm_conf="routing_engine updn")
        self.assertGreater(master.fabric.members[0].log_count("updn tables configured"), 0)

    def test_with_ftree(self):
        master = self.fail_over(opensm_conf="routing_engine ftree")
        self.assertGreater(master.fabric.members[0].log_count("ftree tables configured"), 0)

    def test_with_several_lids_for_each_port(self):
        self.fail_over(opensm_conf="lmc 2")
        self.assertEqual(self.before.ports["node002"].lmc, 2)

    def test_in_a_handover_and_back(self):
        sm1, sm2 = self.age()
        sm1.cli("handover")
        self.assert_nothing_moved(sm2)
        self.fabric.await_ready()
        sm2.cli("handover")
        self.assert_nothing_moved(sm1)

    def test_when_the_masters_host_dies(self):
        sm1, sm2 = self.age()
        sm1.power_off()
        self.assert_nothing_moved(sm2)

    def test_when_a_lone_master_restarts(self):
        sm1, sm2 = self.age()
        sm2.power_off()
        self.await_quiet(sm1, 2)
        self.before = self.fabric.observer.tables()
        sm1.kill_opensm()
        wait_until(lambda: sm1.elections() == 2, "sm1 is elected again")
        self.assert_nothing_moved(sm1)

    def test_hosts_that_were_down_get_their_lids_back(self):
        sm1, sm2 = self.start()
        lids = self.fabric.observer.tables().fixed_lids()
        for host in LEFT:
            self.fabric.links.unplug(host, forget_lid=True)
        self.settle(sm1)
        sm1.kill_opensm()
        self.await_verified(sm2)
        for host in reversed(LEFT):
            self.fabric.links.plug(host)
            self.fabric.await_routed()
        self.assertEqual(self.fabric.observer.tables().fixed_lids(), lids)

    def test_multicast_groups_keep_their_lids(self):
        sm1, sm2 = self.start(opensm_conf="sweep_interval 1")  # OpenSM saves them at each sweep
        groups = {group: self.fabric.observer.join_group("node002", group) for group in (3, 2, 1)}
        dump, replica = sm1.state_dir / "dumps/opensm-sa.dump", sm2.state_dir / "replicas/sa"
        wait_until(lambda: dump.read_text().count("mgid=0xff12601bffff0000") == 3
                   and replica.exists() and replica.stat().st_mtime > dump.stat().st_mtime,
                   "the groups have reached sm2")
        sm1.kill_opensm()
        self.await_verified(sm2)
        self.assertEqual({group: self.fabric.observer.group_lid(group) for group in groups}, groups)

    def test_without_replay_the_report_counts_what_moved(self):
        sm1, sm2 = self.age(options={"opensm": {"replay_routes": False}})
        sm1.kill_opensm()
        self.await_verified(sm2)
        moved = self.fabric.observer.tables().moved_since(self.before)
        self.assertNotEqual(moved, [])
        self.assertIn(f"0 LIDs, {len(moved)} routes", sm2.journal())

    def test_an_engine_with_lane_state_routes_anew_and_says_why(self):
        sm1, sm2 = self.age(opensm_conf="routing_engine dfsssp\nqos TRUE")
        sm1.kill_opensm()
        self.await_verified(sm2)
        self.assertEqual(sm2.log_count("file tables configured"), 0)
        self.assertRegex(sm2.journal(), "dfsssp.*(lane|state)")

    def test_routes_are_replayed_only_between_members_with_the_same_roots(self):
        fabric = self.build(members=3)
        roots = fabric.path / "roots"
        for member, spine in zip(fabric.members, ("spine01", "spine01", "spine02")):
            roots.write_text(f"{fabric.cabling.nodes[spine].guid:#018x}\n")
            member.configure(f"routing_engine updn\nroot_guid_file {roots}")
            member.start().await_state(MASTER, STANDBY)
        sm1, sm2, sm3 = fabric.members
        fabric.await_ready(members=[sm1, sm2])
        sm1.power_off()
        self.await_text(sm2.journal, "replaying the saved routes.*moved: ")
        wait_until(lambda: sm3.view_of(sm3)["reasons"]
                   == ["its routing options differ from the master's"], "sm3 has sm2's tables")
        sm2.power_off()
        self.await_text(sm3.journal, "routing afresh, because this member's routing options differ")


class SharpCases(AgedFabric):
    def during_the_outage(self, change):
        sm1, sm2 = self.age()
        sm1.freeze()
        change()
        sm1.power_off()
        return sm2

    def test_a_host_joins_after_the_snapshot(self):
        master = self.during_the_outage(lambda: self.fabric.links.plug("node006"))
        self.assert_nothing_moved(master)
        self.assertIn("node006", self.fabric.observer.tables().hosts)

    def test_a_link_is_lost_during_the_outage(self):
        self.assert_nothing_moved(
            self.during_the_outage(lambda: self.fabric.links.unplug("spine01", 3)))

    def test_the_masters_leaf_is_lost(self):
        self.assert_nothing_moved(
            self.during_the_outage(lambda: self.fabric.links.unplug("leaf01")))

    def test_a_host_moves_to_another_leaf_during_the_outage(self):
        self.await_verified(
            self.during_the_outage(lambda: self.fabric.links.recable("node003", ("leaf03", 3))))

    def test_a_stale_snapshot(self):
        sm1, sm2 = self.age(cuttable=True)
        self.fabric.network.cut()
        self.fabric.links.unplug("spine01")
        self.fabric.links.plug("node006")
        self.fabric.await_routed()
        self.fabric.links.plug("spine01")
        self.await_quiet(sm1)
        sm1.power_off()
        self.await_verified(sm2)

    def damaged(self, damage):
        """Damages every file that the standby has stored, and then needs them."""
        sm1, sm2 = self.age(cuttable=True)
        self.fabric.network.cut()
        sm2.power_off()
        for path in sm2.state_dir.rglob("*"):
            if path.is_file():
                path.write_bytes(damage(path.read_bytes()))
        sm2.power_on()
        sm2.await_state(STANDBY)
        self.await_quiet(sm1)
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.await_quiet(sm2)
        self.fabric.await_routed()

    def test_empty_files(self):
        self.damaged(lambda data: b"")

    def test_truncated_files(self):
        self.damaged(lambda data: data[:len(data) // 2])

    def test_garbled_files(self):
        self.damaged(lambda data: data[:40] + data[40:].replace(b"0", b"\xff"))

    def test_the_supervisor_is_killed_halfway_and_stays_dead(self):
        sm1, sm2 = self.age()
        stall = sm2.stall_next_routing(1, busy=False)
        sm1.power_off()
        wait_until(lambda: not stall.exists(), "sm2 is routing")
        sm2.kill_supervisor()
        self.fabric.await_master(sm2)
        self.fabric.links.plug("node006")
        self.fabric.links.unplug("spine01")
        self.await_quiet(sm2)
        self.fabric.await_routed()

    def test_the_supervisor_is_killed_halfway_and_restarted(self):
        sm1, sm2 = self.age()
        stall = sm2.stall_next_routing(1, busy=False)
        sm1.power_off()
        wait_until(lambda: not stall.exists(), "sm2 is routing")
        sm2.kill_supervisor()
        self.fabric.await_master(sm2.start())
        self.await_quiet(sm2)
        self.assertEqual(self.fabric.observer.tables().moved_since(self.before), [])
        self.fabric.links.plug("node006")
        self.fabric.await_routed()


class Replication(AgedFabric):
    def test_a_member_that_was_away_and_lost_its_disk_catches_up(self):
        sm1, sm2 = self.start()
        sm2.power_off()
        shutil.rmtree(sm2.state_dir)
        for host in LEFT:
            self.fabric.links.unplug(host)
        sm2.power_on()
        self.settle(sm1)
        sm1.kill_opensm()
        self.assert_nothing_moved(sm2)

    def test_a_returning_members_old_state_does_not_replace_the_new(self):
        sm1, sm2, sm3 = self.start(members=3)
        sm1.power_off()
        self.fabric.await_master(sm2)
        for host in LEFT:
            self.fabric.links.unplug(host)
        sm1.power_on()
        self.settle(sm2)
        sm2.cli("handover", "--to", "sm3")
        self.assert_nothing_moved(sm3)

    def test_a_standby_that_is_behind_is_not_ready(self):
        sm1, sm2 = self.start(cuttable=True)
        self.fabric.network.cut_streams()
        self.fabric.links.unplug("node003")
        self.await_text(lambda: sm1.view_of(sm2)["reasons"], "behind|current|state")
        self.assertFalse(sm1.status()["failover_ready"])
        self.fabric.network.heal()
        self.fabric.await_ready()

    def test_the_states_own_files_carry_a_format_version(self):
        _, sm2 = self.age()
        self.assertTrue(replicas := list(sm2.state_dir.glob("replicas/*")))
        for path in [sm2.state_dir / "FORMAT", sm2.state_dir / "state.json", *replicas]:
            self.assertRegex(path.read_bytes()[:200], rb"(?i)(format|version)\W*\d", path)

    def test_a_corrupt_guid2lid_does_not_stop_a_cold_start(self):
        fabric = self.build()
        for member in fabric.members:
            member.state_dir.mkdir(mode=0o700)
            (member.state_dir / "guid2lid").write_bytes(b"0x0002c9 \xff\xfe\n\0 0x0001\nnonsense")
        fabric.start()
        fabric.await_routed()
