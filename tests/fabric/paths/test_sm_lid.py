"""When the SM's LID follows the role, and what becomes of a move that goes wrong."""

import signal

import bridging
from bridging import FOR_EVER
from rig import DISCOVERING, EAGER_STANDBY, fat_tree, mad, wait_until
from rig.paths import await_armed, path_query


class Choice(bridging.BridgeTest):
    def add_interface(self, member, flags):
        self.fabric.simulator.environment(member.host)  # which makes its sysfs
        directory = self.fabric.simulator.host_directory(member.host) / "sys/class/net/ib0"
        directory.mkdir(parents=True, exist_ok=True)
        address = bytes.fromhex("00000048fe80000000000000") + member.guid.to_bytes(8, "big")
        (directory / "address").write_text(address.hex(":") + "\n")
        (directory / "flags").write_text(f"{flags:#x}\n")

    def await_reason(self, members, pattern):
        for member in members:
            self.await_text(lambda member=member: member.cli("status").stdout, f"SM LID +{pattern}")

    def moves_in_a_kill(self, master, standby):
        lid = self.lid(master.host)
        master.kill_opensm()
        self.fabric.await_master(standby)
        return self.lid(standby.host) == lid

    def test_it_stays_while_ipoib_is_up_on_either_members_port(self):
        master, _ = members = self.start_armed()
        self.add_interface(master, 0x1002)
        self.await_reason(members, r"\d+ moves with the role, since nothing else uses")
        self.add_interface(master, 0x1003)
        self.await_reason(members, "stays with its member, since on sm1, the interface ib0 is up")
        self.assertFalse(self.moves_in_a_kill(*members))
        self.fabric.await_ready()
        await_armed(self.fabric)
        self.assertFalse(self.moves_in_a_kill(*reversed(members)))

    def test_true_moves_it_all_the_same(self):
        fabric = self.build(options={"opensm": {"move_sm_lid": True}})
        self.add_interface(fabric.members[0], 0x1003)
        members = fabric.start()
        await_armed(fabric)
        self.assertTrue(self.moves_in_a_kill(*members))

    def test_virtual_functions_and_a_members_own_file_keep_it(self):
        master, standby = members = self.start_armed()
        adapter = self.fabric.simulator.host_directory(standby.host) / "sys/class/infiniband/ibsim0"
        (adapter / "device").mkdir()
        (adapter / "device/sriov_numvfs").write_text("4\n")
        self.await_reason(members, "stays.* on sm2, its adapter has virtual functions")
        self.fabric.write_config(master, {"opensm": {"move_sm_lid": "No"}})
        master.cli("config", "reload")
        self.await_reason(members, "stays.* on sm1, opensm.move_sm_lid is false")

    def test_a_member_without_the_bridge_keeps_it_and_is_a_problem(self):
        master, standby = self.start_armed()
        self.fabric.write_config(standby, {"opensm": {"path_bridge": False}})
        standby.cli("config", "reload")
        self.await_reason([master], "stays.* on sm2, opensm.path_bridge is false")
        self.assertRegex(master.check(), "WARNING.*\n.*sm2 runs without the path bridge")

    def test_it_stays_where_routes_are_not_replayed(self):
        members = self.start_armed(opensm_conf="routing_engine dor\n")
        self.await_reason(members, "stays.* routes are not replayed: the routing engine")
        self.assertFalse(self.moves_in_a_kill(*members))

    def test_a_forced_takeover_from_a_frozen_master_is_a_guess(self):
        master, standby = self.start_armed()
        lids = self.fabric.observer.tables().lids
        self.fabric.links.keep_enabled = True
        master.freeze()
        self.await_text(standby.status, "may be a frozen master")
        standby.cli("takeover", "--force")
        self.fabric.await_master(standby)
        self.assertEqual(self.fabric.observer.tables().lids, lids)


class Mishaps(bridging.BridgeTest):
    def interrupt_move(self, members=2):
        """Returns with the successor's port moved and its supervisor stopped, and switches left."""
        master, successor, *_ = group = self.start_armed(
            topology=fat_tree(64, members, leaf_size=2, spines=2), members=members)
        self.asking_hosts()
        self.before = self.fabric.observer.tables()
        self.fabric.impair(successor.host, pid=successor.supervisor_pid(), delay=0.015)
        self.fabric.impair(successor.host, pid=successor.opensm_pid(), delay=0.1)
        master.kill_opensm()
        with self.fabric.simulator.port(successor.host) as port:
            while port.info().lid != self.before.lids[master.host]:
                self.assertEqual(successor.elections(), 0)
        successor.signal_supervisor(signal.SIGSTOP)
        self.fabric.impair(successor.host, pid=successor.supervisor_pid())
        return group

    def test_a_move_whose_supervisor_dies_is_settled(self):
        _, successor = self.interrupt_move()
        successor.kill_supervisor()
        self.fabric.impair(successor.host, pid=successor.opensm_pid())
        successor.start()
        self.await_hosts_served()

    def test_so_is_one_whose_host_dies(self):
        _, successor, _ = self.interrupt_move(members=3)
        successor.power_off()
        self.fabric.await_master(*set(self.fabric.members) - {successor})
        successor.power_on()
        self.await_hosts_served()

    def test_so_is_one_that_wakes_under_another_master(self):
        _, successor, _ = self.interrupt_move(members=3)
        successor.kill_opensm()
        self.fabric.await_master(*set(self.fabric.members) - {successor})
        successor.signal_supervisor(signal.SIGCONT)
        self.await_hosts_served()

    def await_hosts_served(self):
        """Routes may have moved, since the successor had no saved ones."""
        self.fabric.await_ready()
        now = self.fabric.observer.tables()
        self.assertEqual([what for what in now.moved_since(self.before) if "LID" in what], [])
        self.before.forwarding.clear()
        self.await_all_well(self.before)

    def test_the_master_mends_a_switch_that_leads_its_lid_to_another_member(self):
        master, standby = self.start_armed()
        hosts, before = self.asking_hosts(), self.fabric.observer.tables()
        self.await_quiet(master)
        leaf, exit_port = self.fabric.cabling.switch_port(standby.host)
        block = bytearray(before.forwarding[leaf].ljust(64, b"\xff"))
        block[before.lids[master.host]] = exit_port
        with self.fabric.simulator.port(standby.host) as port:
            port.require(mad.directed((1,), mad.FORWARDING_TABLE, 0, mad.SET, bytes(block)))
        self.assertTrue(self.fabric.observer.tables().faults())
        self.await_text(master.journal, "lead one member's LID to another")
        self.assertIs(self.await_all_well(before), master)
        self.assertFalse(hosts.answers_differ())

    def test_a_master_that_freezes_after_a_trade_is_fenced(self):
        """The others' maps still have its old LID, at which a live member now answers."""
        first, second, third = self.start_armed(members=3)
        first.cli("handover")
        self.assertIs(self.fabric.await_ready(), second)
        await_armed(self.fabric)
        second.freeze()
        self.fabric.await_master(first, third)

    def test_the_host_of_a_dead_master_refuses_no_query_while_hosts_still_ask_there(self):
        master, standby = self.start_armed()
        standby.signal_supervisor(signal.SIGSTOP)
        lid = self.lid(master.host)
        master.cli("pause", "on", check=False)  # so that its OpenSM stays dead
        master.kill_opensm()
        with self.fabric.simulator.port("node001") as port:
            def status():
                return port.status_of(path_query(lid, slid=lid, dlid=lid), 0.1)

            wait_until(lambda: status() is None, "queries are left to time out and be sent again")
            wait_until(lambda: status() == 0xc, "the port is free again for any SM")


class Elections(bridging.BridgeTest):
    def test_an_opensm_that_elects_itself_gets_the_routes_and_the_hosts(self):
        master, standby = self.start_armed(topology=fat_tree(64), opensm_conf=EAGER_STANDBY)
        self.asking_hosts()
        before = self.fabric.observer.tables()
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.15)
        stall = standby.stall_next_routing(FOR_EVER, busy=True)
        self.fabric.observer.order_discovery(standby.host)
        standby.await_state(DISCOVERING)
        master.power_off()
        self.await_served_by_bridge(standby)
        self.fabric.impair(standby.host, pid=standby.opensm_pid())
        wait_until(lambda: not stall.exists(), "it is routing")
        self.assertIn("replaying the saved routes", standby.journal())
        self.assertNotIn('"takeover"', standby.journal())
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])
