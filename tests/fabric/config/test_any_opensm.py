"""Other builds of OpenSM. NVIDIA's has not been run: tests/fabric/nvidia stands in for it."""

import re
import signal
from pathlib import Path

from rig import MASTER, NVIDIA_STAND_IN, STANDBY, FabricTest, wait_until

UNKNOWN_KEY = 0xbad  # to the supervisors; the rig lets OpenSM through
CLASSES = {"qos": {"classes": [{"name": "priority", "sl": 1, "share": 80},
                               {"name": "default", "sl": 0, "share": 20}],
                   "rules": [{"min_gpus": 256, "class": "priority"}]}}


def effective(member):
    """The options that the member's OpenSM was given."""
    lines = (member.run_dir / "opensm.conf").read_text().splitlines()
    return dict(line.split(" ", 1) for line in lines if line and not line.startswith("#"))


def engines(member):
    return set(re.findall(r"(\w+) tables configured", member.opensm_log.read_text()))


def join_groups(master, standby, dump):
    """Returns the LID of group 2, once the standby has the groups."""
    lids = [master.fabric.observer.join_group("node001", group) for group in (1, 2)]
    master.signal_opensm(signal.SIGHUP)
    replica = standby.state_dir / "replicas/sa"
    wait_until(lambda: dump.exists() and dump.read_text().count("mgid=0xff12601bffff0000") == 2
               and replica.exists() and replica.stat().st_mtime > dump.stat().st_mtime,
               "the groups are replicated")
    return lids[1]


class Defaults(FabricTest):
    def test_they_pass_through_run_dir_or_else_tmpdir(self):
        fabric = self.build()
        sm1, calls = fabric.members[0], fabric.path / "calls"
        binary = fabric.script("opensm-logged", f'echo "$*" >>{calls}; exec opensm "$@"')
        fabric.reconfigure({"opensm": {"binary": binary}})
        fabric.make_key()

        def directories():
            paths = re.findall(r"--create-config (\S+)", calls.read_text())
            calls.write_text("")
            return {Path(path).parent for path in paths}

        fabric.run(sm1.host, [sm1.programs / "smwarden", "-c", sm1.config, "--node", sm1.name,
                              "config", "check"], env={"TMPDIR": str(sm1.directory)})
        self.assertEqual(directories(), {sm1.directory})
        fabric.await_master(sm1.start())
        self.assertEqual(directories(), {sm1.run_dir})


class StandIn(FabricTest):
    def build(self, **arguments):
        return super().build(opensm=NVIDIA_STAND_IN, **arguments)

    def test_its_default_engine_routes_before_and_after_a_failover(self):
        sm1, sm2 = self.start()
        before = self.fabric.observer.tables()
        groups = wait_until(lambda: list(sm2.state_dir.glob("guid2groupid")), "sm2 has the groups")
        numbering = groups[0].read_text()
        self.assertIn(f" {sm1.opensm_pid()}\n", numbering)
        sm1.kill_opensm()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(engines(sm1) | engines(sm2), {"ar_updn"})
        self.assertNotIn("routing_engine", effective(sm2))
        self.assertEqual(effective(sm2)["master_sm_priority"], effective(sm2)["sm_priority"])
        self.assertEqual(self.fabric.observer.tables().lids, before.lids)
        self.assertEqual((sm2.state_dir / "guid2groupid").read_text(), numbering)
        self.assertRegex(sm2.cli("status").stdout, "(?s)OK.*routed by ar_updn.*Replay +off")

    def test_dumps_stay_where_the_site_has_them_and_groups_survive(self):
        fabric = self.build()
        for member in fabric.members:
            (member.directory / "cache").mkdir()
            member.configure(f"sa_db_dump_file {member.directory}/groups\n"
                             f"cache_files_dir {member.directory}/cache")
        sm1, sm2 = fabric.start()
        self.assertTrue((sm1.directory / "opensm-smdb.dump").exists())
        lid = join_groups(sm1, sm2, sm1.directory / "groups")
        self.assertIs(fabric.await_ready(), sm1)
        self.assertIn(f"{sm1.guid:#018x}", (sm2.state_dir / "guid2lid").read_text())
        sm1.kill_opensm()
        fabric.await_master(sm2)
        self.assertEqual(fabric.observer.group_lid(2), lid)
        wait_until((sm2.directory / "opensm-smdb.dump").exists, "the new master has dumped")

    def test_the_repairing_sweep_happens_whatever_the_site_says_of_sighup(self):
        sm1, sm2 = self.start(opensm_conf="routing_engine minhop\nsweep_every_hup_signal FALSE")
        sm1.kill_opensm()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(engines(sm2), {"file", "minhop"})
        sweeps = sm2.sweeps()
        sm2.configure("routing_engine minhop\nsweep_every_hup_signal FALSE",
                      "Default=0x7fff, ipoib : ALL=full;\nblue=0x12 : ALL=full;\n")
        sm2.cli("config", "apply")
        self.assertGreater(sm2.sweeps(), sweeps)

    def test_the_plan_replaces_the_tables_between_switches(self):
        sm1, _ = self.start(options=CLASSES, opensm_conf="qos_sw2sw_vlarb_low 0:200")
        self.await_text(lambda: sm1.cli("qos", "verify", check=False).returncode, "^0$")
        self.assertIn("qos_sw2sw_vlarb_low 0:200 is replaced", sm1.cli("qos", "plan").stdout)

    def test_more_classes_than_its_default_lanes_need_consent(self):
        three = [{"name": name, "sl": sl, "share": share}
                 for name, sl, share in (("a", 2, 50), ("priority", 1, 30), ("default", 0, 20))]
        sm1, _ = self.build(options={"qos": {**CLASSES["qos"], "classes": three}}).members
        self.refuses(sm1, "qos", "plan", "--offline", because="max_op_vls 2 allows")

    def test_a_mute_switch_does_not_stop_a_handover(self):
        sm1, sm2 = self.start()
        self.fabric.simulator.console('Error "spine01" 100 25')  # LinearForwardingTable
        sm1.signal_opensm(signal.SIGHUP)
        self.await_text(sm1.status, "forwarding tables cannot be saved")
        self.assertIs(self.fabric.await_ready(), sm1)
        sm1.cli("handover")
        self.fabric.await_master(sm2)

    def test_a_port_held_back_is_a_note_and_a_standby_has_the_list(self):
        fabric = self.build(options={"health": {"hang_timeout": "4s", "init_timeout": "4s"}})
        listed = f"{fabric.cabling.nodes['leaf03'].guid:#018x}\n"
        (fabric.path / "held").write_text(listed)
        for member in fabric.members:
            member.configure(f"held_back_sw_file {fabric.path}/held\nhm_sw_manual_action ignore")
        sm1, sm2 = fabric.start()
        self.assertEqual(Path(effective(sm2)["held_back_sw_file"]).read_text(), listed)
        self.assertIn(str(sm2.state_dir), effective(sm2)["held_back_sw_file"])
        self.ports_stay_in_init(sm1)

    def test_so_is_a_port_isolated_as_unhealthy(self):
        sm1, _ = self.start(options={"health": {"hang_timeout": "4s", "init_timeout": "4s"}},
                            opensm_conf="hm_sw_manual_action isolate")
        self.ports_stay_in_init(sm1)

    def ports_stay_in_init(self, master):
        """The stand-in holds nothing back by itself, so the rig does it."""
        with self.undisturbed(master, seconds=10, may_sweep=True):
            master.neglect_ports()
            self.fabric.links.unplug("node007", forget_lid=True)
            self.fabric.links.plug("node007")
            self.await_text(lambda: master.cli("status", check=False).stdout,
                            "left 1 responsive port inactive.*holds them back on purpose")
            severity, = (problem["severity"] for problem in master.status()["problems"]
                         if "responsive port inactive" in str(problem))
            self.assertEqual(severity, "notice")

    def test_what_cannot_work_is_refused_by_name_before_anything_starts(self):
        sm1, sm2 = self.build().members
        self.fabric.make_key()
        for option, reason in ((f"guid {sm1.guid:#x},{sm2.guid:#x}", "guid names several ports"),
                               ("allowed_sm_guids 0", "allowed_sm_guids lacks"),
                               (f"allowed_sm_guids {sm1.guid:#x}", "lacks .* the port of sm2")):
            sm1.configure(option)
            self.refuses(sm1, "config", "check", because=reason)
        sm1.start()
        self.await_text(sm1.check, "allowed_sm_guids lacks")
        self.never_elected(sm1, 1)
        self.assertIsNone(sm1.opensm_pid())
        sm1.configure(f"allowed_sm_guids {sm2.guid:#x}, {sm1.guid:#x}")
        sm1.cli("config", "reload")
        self.fabric.await_master(sm1)


class Builds(FabricTest):
    def test_no_engine_is_named_that_the_site_did_not(self):
        sm1, _ = self.start()
        self.assertEqual(effective(sm1)["routing_engine"], "file")
        self.assertEqual(engines(sm1), {"minhop"})

    def test_a_package_replaced_under_a_running_supervisor_is_asked_again(self):
        fabric = self.build()
        binary = fabric.script("opensm", 'PATH=$PATH:/usr/sbin exec opensm "$@"')
        fabric.reconfigure({"opensm": {"binary": binary}})
        sm1, sm2 = fabric.start()
        fabric.script("opensm", f'exec {NVIDIA_STAND_IN} "$@"')
        sm2.kill_opensm()
        self.await_text(sm1.check, "sm2 is not ready: its routing options differ")
        sm2.await_state(STANDBY)
        sm1.cli("handover", "--force")
        fabric.await_master(sm2)
        self.assertEqual(engines(sm2), {"ar_updn"})

    def test_one_that_tells_no_defaults_runs_as_it_is(self):
        fabric = self.build()
        fabric.reconfigure({"opensm": {"binary": fabric.script(
            "opensm", 'case "$*" in *create-config*) exit 1; esac\n'
                      'PATH=$PATH:/usr/sbin exec opensm "$@"')}})
        sm1, _ = fabric.start()
        self.assertNotIn("routing_engine", effective(sm1))
        self.assertRegex(sm1.check(), "(?s)^1 .*defaults of .* are not known")

    def test_two_subnets_never_share_an_sa_dump(self):
        fabric = self.build()
        for member in fabric.members:  # which share a file system, as two subnets' members would
            member.configure(f"dump_files_dir {fabric.path}")
        sm1, sm2 = fabric.start()
        self.assertEqual(effective(sm1)["dump_files_dir"], str(fabric.path))
        self.assertEqual(effective(sm2)["dump_files_dir"], str(sm2.state_dir / "dumps"))
        self.assertIn("dumps to", sm2.check())
        lid = join_groups(sm1, sm2, fabric.path / "opensm-sa.dump")
        fabric.await_ready()
        sm1.kill_opensm()
        fabric.await_master(sm2)
        self.assertEqual(fabric.observer.group_lid(2), lid)

    def test_supervision_sends_no_errors_to_syslog(self):
        sm1, sm2 = self.start(opensm_conf="qos TRUE")
        sm1.cli("handover")
        self.assertIs(self.fabric.await_ready(), sm2)
        for member in sm1, sm2:
            self.assertRegex(member.opensm_log.read_text(), "0x80 -> Entering MASTER")
            self.assertNotRegex(member.opensm_log.read_text(), "0x81 -> |ERR 6302|ERR 4C02")
            self.assertEqual(member.metrics()['smwarden_opensm_errors_total{cluster="rig"}'], 0)


class Blind(FabricTest):
    def test_members_that_cannot_read_the_fabric_fall_back_to_plain_opensm(self):
        fabric = self.build(options={"hold_timeout": "8s"})
        sm1, sm2 = fabric.members
        fabric.require_m_key(UNKNOWN_KEY)
        sm1.start()
        sm2.start()
        self.await_text(sm1.check, "cannot read the fabric.*runs alone after hold_timeout")
        self.await_text(sm1.check, "OpenSM runs as it would with no supervisor")
        wait_until(lambda: {sm1.state(), sm2.state()} == {MASTER, STANDBY}, "the other stands by")
        master = fabric.await_master(sm1, sm2)
        with self.undisturbed(master, may_sweep=True):
            fabric.require_m_key(0)
            self.assertIs(fabric.await_ready(), master)

    def test_a_master_is_not_blamed_for_the_time_that_its_supervisor_was_blind(self):
        sm1, _ = self.start(options={"health": {"hang_timeout": "2s"}})
        with self.undisturbed(sm1):
            self.fabric.require_m_key(UNKNOWN_KEY)
            self.await_text(sm1.check, "cannot read the fabric")
            self.fabric.require_m_key(0)
