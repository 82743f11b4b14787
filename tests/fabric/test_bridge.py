"""The path bridge and the pointing of hosts, as hosts on the fabric see them."""

import signal

from rig import BRISK, DISCOVERING, EAGER_STANDBY, FabricTest, fat_tree, holds_for, wait_until
from rig.fabric import merged
from rig.hosts import LinuxHosts
from rig.paths import BRIDGED, ask_bridge, await_armed, burst, gid, path_query

ASKERS = ["node001", "node009", "node016"]
FOR_EVER = 3600
TENANTS = "Default=0x7fff, ipoib : ALL=full;\nblue=0x0001 : ALL={};\n"


class BridgeTest(FabricTest):
    def start_armed(self, options=None, **arguments):
        members = self.start(options=merged(BRIDGED, options or {}), **arguments)
        await_armed(self.fabric)
        return members

    def asking_hosts(self):
        hosts = LinuxHosts(self.fabric, ASKERS)
        hosts.await_joined()
        hosts.await_answers()
        return hosts

    def lid(self, host):
        return self.fabric.observer.port_info(host).lid

    def sm_lids(self):
        hosts = [host for host in self.fabric.cabling.hosts() if host.startswith("node")]
        return {self.fabric.observer.port_info(host).sm_lid for host in hosts}

    def bridge_answers(self, standby, wait=1, **fields):
        """Whether a standby, whose OpenSM answers nothing, gives a host a path."""
        query = path_query(self.lid(standby.host), slid=self.lid("node001"),
                           dlid=self.lid("node009"), **fields)
        with self.fabric.simulator.port("node001") as port:
            return bool(port.ask(query, wait))


class Takeovers(BridgeTest):
    def check_takeover(self, master, standby, fault):
        """The successor is slow to discover and never ends routing, so only its bridge answers."""
        hosts = self.asking_hosts()
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.05)
        stall = standby.stall_next_routing(FOR_EVER, busy=True)
        fault(master)
        self.await_text(standby.journal, r"\d+ ports at sm2")
        self.fabric.impair(standby.host, pid=standby.opensm_pid())
        self.assertEqual(self.sm_lids(), {self.lid(standby.host)})
        wait_until(lambda: not stall.exists(), "the successor is routing")
        hosts.await_answers(5)
        self.assertFalse(standby.status()["subnet_up"])
        self.assertEqual(self.fabric.observer.tables().faults(), [])
        self.assertFalse(hosts.answers_differ())

    def test_hosts_get_paths_before_a_killed_masters_successor_serves(self):
        self.check_takeover(*self.start_armed(), lambda master: master.kill_opensm())

    def test_the_same_after_a_hosts_death_with_an_m_key(self):
        members = self.start_armed(opensm_conf="m_key 0x1234\nm_key_protection_level 2\n")
        self.fabric.require_m_key(0x1234)
        self.check_takeover(*members, lambda master: master.power_off())

    def test_the_same_in_a_handover(self):
        def hand_over(master):
            self.fabric.spawn(master.host, [master.programs / "smwarden", "-c", master.config,
                                            "--node", master.name, "handover"],
                              master.directory / "cli.log")

        self.check_takeover(*self.start_armed(), hand_over)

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

    def test_hosts_follow_when_the_successor_dies_in_its_first_sweep(self):
        master, second, third = self.start_armed(members=3)
        stall = second.stall_next_routing(FOR_EVER, busy=True)
        hosts = self.asking_hosts()
        master.power_off()
        wait_until(lambda: not stall.exists(), "the successor is routing")
        hosts.await_answers(5)
        stall = third.stall_next_routing(FOR_EVER, busy=True)
        second.power_off()
        wait_until(lambda: not stall.exists(), "the next is routing")
        hosts.await_answers(5)
        self.assertEqual(self.sm_lids(), {self.lid(third.host)})
        self.assertFalse(hosts.answers_differ())

    def test_hosts_are_left_alone_until_a_frozen_master_is_fenced(self):
        master, standby = self.start_armed()
        old_lid = self.lid(master.host)
        self.fabric.links.keep_enabled = True
        master.freeze()
        self.await_text(standby.status, "may be a frozen master")
        self.assertEqual(self.sm_lids(), {old_lid})
        self.assertEqual(self.fabric.simulator.traffic(standby.host, "opensm").changes, 0)
        master.unplug()
        self.fabric.await_master(standby)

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

    def test_hosts_that_point_at_a_standby_are_put_right(self):
        """As a supervisor finds them that died in a takeover which came to nothing."""
        master, standby = self.start_armed()
        self.await_quiet(master)
        standby.kill_supervisor()
        for host in standby.host, "node003", "node016":
            self.fabric.observer.set_sm_lid(host, self.lid(standby.host))
        with self.undisturbed(master, seconds=0):
            standby.start()
            self.await_text(standby.journal, "3 ports at sm1.*came to nothing")
        self.assertEqual(self.sm_lids(), {self.lid(master.host)})

    def test_the_timeline_tells_the_gap_from_the_outage(self):
        master, standby = self.start_armed()
        standby.stall_next_routing(4, busy=True)
        master.kill_opensm()
        self.fabric.await_ready()
        timeline = wait_until(lambda: (first := standby.status()["timelines"][0])["from"] and first,
                              "the failover is told")
        self.assertGreater(timeline["outage"], 4)
        self.assertLess(timeline["gap"], timeline["outage"] - 2)
        self.assertAlmostEqual(timeline["gap"], sum(gap["seconds"] for gap in timeline["gaps"]))
        self.assertRegex(standby.cli("status").stdout,
                         "Bridge +armed for 19 ports(.|\n)*Without path")

    def test_without_a_bridge_the_stall_at_the_members_return_counts_too(self):
        master, standby = self.start()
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
        self.await_text(standby.journal, "kept queries waiting")
        self.assertGreater(standby.metrics()['smwarden_path_gap_seconds_total{cluster="rig"}'], 1)


class Stalls(BridgeTest):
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


class Trust(BridgeTest):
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
        master, standby = self.start()
        self.fabric.reconfigure(BRIDGED)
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
