"""The path bridge as hosts on the fabric see it."""

import signal

import bridging
from bridging import FOR_EVER
from rig import BRISK, DISCOVERING, fat_tree, holds_for, wait_until
from rig.paths import UNBRIDGED, ask_bridge, await_armed, burst, gid, path_query

TENANTS = "Default=0x7fff, ipoib : ALL=full;\nblue=0x0001 : ALL={};\n"


class Alarms(bridging.BridgeTest):
    def test_a_false_alarm_changes_nothing(self):
        master, standby = self.start_armed(cuttable=True)
        with self.undisturbed(master):
            self.fabric.network.cut()
            master.kill_supervisor()
        self.assertEqual(self.sm_lids(), {self.lid(master.host)})
        self.assertEqual(self.fabric.simulator.traffic(standby.host, "smwardend").changes, 0)

    def test_a_standby_that_discovers_beside_an_unheard_master_points_no_host(self):
        master, standby = self.start_armed(topology=fat_tree(128), cuttable=True)
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.15)
        self.fabric.network.cut()
        self.fabric.observer.order_discovery(standby.host)
        standby.await_state(DISCOVERING)
        holds_for(lambda: self.sm_lids() == {self.lid(master.host)}, "hosts are left alone", 3)
        self.assertEqual(self.fabric.simulator.traffic(standby.host, "smwardend").changes, 0)

    def test_without_a_bridge_the_stall_at_the_members_return_counts_too(self):
        master, standby = self.start(options=UNBRIDGED)
        master.power_off()
        self.fabric.await_master(standby)
        self.await_text(standby.journal, "verified")
        self.await_quiet(standby)
        stall = standby.stall_next_routing(2, busy=True)
        master.plug()
        wait_until(lambda: not stall.exists(), "OpenSM is routing")
        master.start()

        def later_gaps():
            timeline = standby.status()["timelines"][0]
            return timeline["gap"] - timeline["outage"]

        wait_until(lambda: later_gaps() > 1, "the timeline has the stall")
        self.assertIn("no new peer for at least", standby.cli("status").stdout)
        self.await_text(standby.journal, "kept queries waiting")
        self.assertGreater(standby.metrics()['smwarden_path_gap_seconds_total{cluster="rig"}'], 1)


class Stalls(bridging.BridgeTest):
    def test_a_burst_is_answered_while_opensm_routes(self):
        master, _ = self.start_armed()
        hosts, nodes = self.asking_hosts(), self.fabric.cabling.nodes
        master.stall_routing(FOR_EVER, busy=True)
        hosts.await_answers(5)
        query = path_query(0, sgid=gid(nodes["node002"].guid), dgid=gid(nodes["node011"].guid),
                           pkey=0xffff, count=1)
        burst(self.fabric, master.host, [(self.lid("node002"), query)] * 5000)
        wait_until(lambda: self.fabric.simulator.hub("burst_answers") == ["5000"], "all answered")
        self.assertFalse(hosts.answers_differ())

    def test_an_unheard_master_that_is_too_busy_for_sminfo_is_not_fenced(self):
        master, standby = self.start_armed({"health": {"hang_timeout": "60s"}}, cuttable=True)
        master.stall_routing(FOR_EVER, busy=True)
        master.swamp()
        master.await_state(None)
        self.fabric.network.cut()
        self.never_elected(standby)
        self.assertEqual(self.fabric.links.ever_disabled, [])
        master.freeze()
        self.fabric.await_master(standby)

    def test_a_hung_opensm_is_replaced_though_its_bridge_is_busy(self):
        master, standby = self.start_armed(BRISK)
        master.stall_routing(FOR_EVER, busy=False)
        self.asking_hosts()
        lid = self.lid("node002")
        queries = [(lid, path_query(0, slid=lid, dlid=lid))] * 5000

        def replaced():
            burst(self.fabric, master.host, queries)
            return self.fabric.serving(standby)

        wait_until(replaced, "the standby has taken over")
        self.await_text(standby.journal, "hung")


class Trust(bridging.BridgeTest):
    def test_a_dead_supervisors_table_is_not_used(self):
        _, standby = self.start_armed()
        wait_until(lambda: self.bridge_answers(standby), "the bridge answers")
        standby.signal_supervisor(signal.SIGKILL)
        wait_until(lambda: not self.bridge_answers(standby), "its lease has run out")
        standby.start()
        wait_until(lambda: self.bridge_answers(standby), "the bridge answers again")

    def test_a_table_that_no_leader_confirms_is_not_used(self):
        master, standby = self.start_armed()
        master.kill_supervisor()
        self.await_text(standby.status, "no leader has confirmed")
        wait_until(lambda: not self.bridge_answers(standby), "the bridge is silent")

    def test_a_table_that_has_lapsed_in_a_stall_is_made_again_without_a_sweep(self):
        master, standby = self.start_armed()
        self.await_quiet(master)
        sweeps = master.sweeps()
        master.signal_supervisor(signal.SIGSTOP)
        self.await_text(standby.status, "no leader has confirmed")
        self.await_text(standby.check, "^1 .*the path bridge is not armed")
        master.signal_supervisor(signal.SIGCONT)
        await_armed(self.fabric)
        wait_until(lambda: self.bridge_answers(standby), "the bridge answers")
        self.assertEqual(master.sweeps(), sweeps)

    def test_a_torn_table_is_refused_and_written_again(self):
        _, standby = self.start_armed()
        table = standby.run_dir / "bridge.table"
        whole, pid = table.read_bytes(), standby.opensm_pid()
        table.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
        standby.kill_opensm()
        wait_until(lambda: standby.opensm_pid() not in (None, pid), "OpenSM has restarted")
        wait_until(lambda: self.bridge_answers(standby), "the bridge answers")
        self.assertEqual(table.read_bytes(), whole)

    def test_a_change_of_partitions_disarms_it_until_the_table_has_caught_up(self):
        master, standby = self.start_armed(partitions=TENANTS.format("full"))
        wait_until(lambda: self.bridge_answers(standby, pkey=1), "the bridge answers")
        stall = master.stall_next_routing(3, busy=True)
        master.configure(partitions=TENANTS.format("limited"))
        master.cli("config", "apply")
        self.assertFalse(stall.exists())
        for member in master, standby:
            self.await_text(member.journal, "not armed: the table is for other partitions")
        await_armed(self.fabric)
        wait_until(lambda: self.bridge_answers(standby), "the bridge answers again")
        lids = {"slid": self.lid("node001"), "dlid": self.lid("node009")}
        self.assertEqual(ask_bridge(self.fabric, "node001", self.lid(standby.host),
                                    [path_query(0, pkey=1, **lids)]), [None])

    def test_an_opensm_that_answers_otherwise_disarms_every_bridge(self):
        master, standby = self.start_armed()
        master.signal_supervisor(signal.SIGSTOP)
        conf = master.run_dir / "opensm.conf"
        conf.write_text(conf.read_text() + "subnet_timeout 9\n")
        master.signal_opensm(signal.SIGHUP)
        self.await_quiet(master)
        master.signal_supervisor(signal.SIGCONT)
        for member in master, standby:
            self.await_text(member.check, "^1 .*packet lifetime 9, where the table has 18")
        wait_until(lambda: not self.bridge_answers(standby), "the bridge is silent")

    def test_turning_it_on_restarts_the_standby_and_hands_over_once(self):
        master, standby = self.start(options=UNBRIDGED)
        self.fabric.reconfigure({"opensm": {"path_bridge": True}})
        for member in standby, master:
            member.cli("config", "reload")
        self.fabric.await_master(standby)
        await_armed(self.fabric)
        self.assertEqual([master.elections(), standby.elections()], [1, 1])
        self.fabric.reconfigure({"opensm": {"path_bridge": False}})
        master.cli("config", "reload")
        wait_until(lambda: not self.bridge_answers(master), "the bridge is silent")
        pid = master.opensm_pid()
        holds_for(lambda: master.opensm_pid() == pid, "turning it off restarts nothing", 1)

    def test_turning_it_off_and_on_arms_it_again_without_a_sweep(self):
        master, standby = members = self.start_armed()
        with self.undisturbed(master, seconds=0):
            for wanted in False, True:
                self.fabric.reconfigure({"opensm": {"path_bridge": wanted}})
                for member in members:
                    member.cli("config", "reload")
                wait_until(lambda: self.bridge_answers(standby) == wanted, "the bridge follows")

    def test_an_opensm_that_is_found_without_it_is_left_alone_until_its_next_start(self):
        master, standby = members = self.start(
            options={"opensm": {"path_bridge": False, "keep_routes": False}})
        pids = [member.opensm_pid() for member in members]
        self.fabric.reconfigure({"opensm": {"path_bridge": True, "keep_routes": True}})
        with self.undisturbed(master, may_sweep=True):
            for member in standby, master:
                member.stop_supervisor()
                member.start()
                for what in "the path bridge", "opensm.keep_routes":
                    self.await_text(member.status, f"{what} waits for the next start")
            for member in members:
                self.await_text(member.check, "^0 ")
        self.assertEqual([member.opensm_pid() for member in members], pids)
        standby.kill_opensm()
        wait_until(lambda: self.bridge_answers(standby), "the bridge answers")
        wait_until(lambda: "waits for" not in str(standby.status()["problems"]), "nothing waits")
