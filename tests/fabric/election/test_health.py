"""Dead, hung and busy masters are told apart."""

import re
import signal

from rig import (BRISK, EAGER_SECONDS, EAGER_STANDBY, NOT_ACTIVE, STANDBY, FabricTest,
                 fat_tree, free_port, holds_for, wait_until)

# With the plugin, a first sweep leaves the lane tables to the next, and is soon over.
NO_PLUGIN = {"opensm": {"keep_routes": False}}


class Health(FabricTest):
    def replaced(self, fault, reason):
        sm1, sm2 = self.start(options=BRISK)
        pid = sm1.opensm_pid()
        fault(sm1)
        self.fabric.await_master(sm2)
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertNotEqual(sm1.opensm_pid(), pid)
        self.assertEqual(self.fabric.links.ever_disabled, [])
        self.await_text(sm1.journal, reason)
        evidence = sm1.state_dir / "last-hang.txt"
        self.await_text(lambda: evidence.exists() and evidence.read_text(), reason)

    def test_a_stopped_opensm_is_killed_by_its_supervisor(self):
        self.replaced(lambda sm: sm.signal_opensm(signal.SIGSTOP), "answered (SMInfo|no SA query)")

    def test_a_master_that_answers_no_sa_query_is_killed(self):
        self.replaced(lambda sm: sm.ignore_sa(), "no SA query")

    def test_a_master_asleep_on_its_lock_is_killed(self):
        self.replaced(lambda sm: sm.stall_routing(600, busy=False), "no SA query")

    def reboot(self, host):
        self.fabric.links.unplug(host, forget_lid=True)
        self.fabric.links.plug(host)

    def test_a_master_that_no_longer_sweeps_is_killed(self):
        def neglect(sm):
            sm.stop_sweeping()
            self.reboot("node007")
        self.replaced(neglect, "ignored a request to sweep, and left responsive ports in Init")
        self.fabric.await_routed()

    def test_a_master_whose_sweep_leaves_a_port_in_init_is_left_alone(self):
        sm1, _ = self.start(options={"health": {"hang_timeout": "4s", "init_timeout": "4s"}})
        with self.undisturbed(sm1, seconds=10, may_sweep=True):
            sm1.neglect_ports()
            self.reboot("node007")
            self.await_text(sm1.check, "^1 .*sweep has left 1 responsive port inactive")

    def test_so_is_a_master_that_cannot_route(self):
        sm1, _ = self.start(options={"health": {"init_timeout": "2s"}},
                            opensm_conf="routing_engine ftree,no_fallback\nsweep_interval 0")
        pid = sm1.opensm_pid()
        self.fabric.links.unplug("spine01", 3)
        self.reboot("node007")
        sm1.stop_supervisor()  # the next one walks the fabric, and so finds the port
        sm1.start()
        wait_until(lambda: sm1.status().get("fabric", {}).get("ports_in_init"),
                   "sm1 has found the port")
        holds_for(lambda: sm1.opensm_pid() == pid, "sm1 keeps its OpenSM", 8)
        self.assertRegex(sm1.check(), "(?s)^2 .*no routing engine can route")

    def former_master_and_master(self, fabric):
        """An SA's silence counts only for a supervisor that has had an answer, as sm1's has."""
        sm1, sm2 = fabric.start()
        self.await_text(sm1.journal, "sm1's SA answers")
        sm1.cli("handover")
        self.assertIs(fabric.await_ready(), sm2)
        fabric.write_config(sm1, {"health": {"hang_timeout": "1s"}})
        sm1.cli("config", "reload")
        return sm1, sm2

    def survives_its_first_sweep(self, sm, pid, sweeps, relief):
        holds_for(lambda: sm.opensm_pid() == pid and sm.log_count("SUBNET UP") == sweeps,
                  f"{sm} is in its first sweep", 12)
        relief()
        self.fabric.await_master(sm)
        self.assertEqual(sm.opensm_pid(), pid)

    def test_a_first_sweep_that_waits_on_the_fabric_is_left_alone(self):
        fabric = self.build(topology=fat_tree(32), opensm_conf="qos TRUE", options=NO_PLUGIN)
        sm1, sm2 = self.former_master_and_master(fabric)
        pid, sweeps = sm1.opensm_pid(), sm1.log_count("SUBNET UP")
        order = sm1.stall_next_routing(2, busy=True)
        sm2.kill_supervisor()
        sm2.kill_opensm()
        wait_until(lambda: not order.exists(), "sm1 is routing")
        fabric.impair(sm1.host, pid=pid, delay=0.1)
        self.survives_its_first_sweep(sm1, pid, sweeps, lambda: fabric.impair(sm1.host, pid=pid))

    def test_so_is_one_that_waits_out_lost_smps_where_the_site_keeps_the_console(self):
        fabric = self.build(topology=fat_tree(32), options=NO_PLUGIN)
        for member in fabric.members:
            member.configure(f"qos TRUE\nconsole loopback\nconsole_port {free_port()}")
        sm1, sm2 = self.former_master_and_master(fabric)
        pid, sweeps = sm1.opensm_pid(), sm1.log_count("SUBNET UP")
        sm2.kill_supervisor()
        fabric.simulator.console('Error "leaf03" 100 23')  # SLtoVLMappingTable
        sm2.kill_opensm()
        wait_until(lambda: sm1.log_count("ERR 3113"), "sm1 loses SMPs")
        self.survives_its_first_sweep(sm1, pid, sweeps,
                                      lambda: fabric.simulator.console('Error "leaf03" 0'))

    def test_a_master_that_computes_routes_for_30_seconds_is_left_alone(self):
        sm1, _ = self.start(options=BRISK)
        with self.undisturbed(sm1, seconds=30, may_sweep=True):
            sm1.stall_routing(30, busy=True)

    def test_a_standby_is_held_while_the_master_is_too_busy_to_answer_it(self):
        sm1, sm2 = self.start(opensm_conf=EAGER_STANDBY)
        with self.undisturbed(sm1, seconds=EAGER_SECONDS, may_sweep=True):
            sm1.stall_routing(EAGER_SECONDS + 2, busy=True)
            sm1.swamp()
            sm2.await_state(NOT_ACTIVE)
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_a_master_that_is_mute_in_every_sweep_makes_one_event(self):
        def events():
            return re.findall(r"sm2 +(hold|release|role) ", sm2.cli("events").stdout)

        sm1, sm2 = self.start(opensm_conf="sweep_interval 2\ntransaction_timeout 300")
        before = events()
        self.fabric.simulator.console('Error "spine01" 100')
        for _ in range(3):
            sm2.await_state(NOT_ACTIVE)
            self.assertEqual([member.view_of(sm2)["role"] for member in (sm1, sm2)],
                             ["standby"] * 2)
            sm2.await_state(STANDBY)
        self.assertEqual(events(), before + ["hold"])
        sm2.await_state(NOT_ACTIVE)
        sm1.kill_opensm()
        self.await_text(sm2.journal, "sm2's SA answers")

    def test_a_standby_that_overlooks_a_busy_master_is_ended_at_once(self):
        sm1, sm2 = self.start()
        pid = sm1.opensm_pid()
        self.fabric.impair(sm2.host, pid=sm2.opensm_pid(), delay=0.1)  # to reach sm1 late
        sm1.stall_routing(15, busy=True)
        self.fabric.observer.order_discovery(sm2.host)
        sm1.swamp()
        self.await_text(sm2.journal, "made itself master while sm1 was too busy")
        self.assertIs(self.fabric.await_ready(), sm1)
        self.assertEqual((sm1.opensm_pid(), self.fabric.links.ever_disabled), (pid, []))
        self.assertNotIn("to keep the role", sm2.journal())
        for member in sm1, sm2:
            self.await_text(lambda each=member: each.cli("status").stdout, "sm1, epoch 3, since")

    def test_a_member_that_returns_starts_no_opensm_until_its_port_is_swept(self):
        sm1, sm2 = self.start()
        sm2.power_off()
        sm1.stop_sweeping()
        sm2.plug()
        sm2.start()
        self.await_text(sm2.journal, "once sm1 has brought this member's port up")
        holds_for(lambda: not sm2.opensm_pid(), "sm2 runs no OpenSM", 1)
        self.assertEqual(self.fabric.observer.port_info(sm2.host).state, "init")
        sm1.power_off()
        self.fabric.await_master(sm2)

    def test_a_master_that_computes_for_ever_is_killed_in_the_end(self):
        sm1, sm2 = self.start(options={"health": {"hang_timeout": "3s", "busy_timeout": "5s"}})
        sm1.stall_routing(600, busy=True)
        self.fabric.await_master(sm2)

    def test_a_new_master_that_hangs_in_its_first_sweep_is_replaced(self):
        sm1, sm2 = self.start(options={"health": {"hang_timeout": "3s"}})
        sm2.stall_next_routing(600, busy=False)
        sm1.kill_opensm()
        wait_until(lambda: sm1.elections() == 2, "sm1 is elected again")
        self.fabric.await_master(sm1)

    def test_a_hung_standby_is_restarted(self):
        sm1, sm2 = self.start(options=BRISK)
        pid = sm2.opensm_pid()
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            sm2.signal_opensm(signal.SIGSTOP)
            wait_until(lambda: sm2.opensm_pid() not in (pid, None), "sm2 has a new OpenSM")
            sm2.await_state(STANDBY)

    def test_a_fault_that_follows_the_role_does_not_bounce_it_for_ever(self):
        sm1, sm2 = self.start(options={"health": {"hang_timeout": "2s", "flap_limit": 2}})
        sm1.ignore_sa()
        self.await_text(sm2.journal, "sm2's SA answers")  # silence counts only after an answer
        self.fabric.impair(drop_sa=True)
        wait_until(lambda: sm1.elections() + sm2.elections() == 3, "two masters were killed")
        pid = sm1.opensm_pid()
        self.await_text(sm1.journal, "left alone|leaves? it|not kill")
        with self.undisturbed(sm1, seconds=0):
            self.await_text(sm1.check, "^2 ")
            self.fabric.impair()
        self.assertEqual(sm1.opensm_pid(), pid)
