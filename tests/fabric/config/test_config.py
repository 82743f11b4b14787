"""One OpenSM configuration for all members."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

from rig import ISOLATING, STANDBY, FabricTest, wait_until

STORAGE = "Default=0x7fff, ipoib : ALL=full;\nStorage=0x0042 : ALL=full;\n"
BROKEN = "Default=0x7fff : ALL=limited, SELF=full\nStorage=0xzz : ALL=;\n"


class Apply(FabricTest):
    def pkeys(self):
        return self.fabric.observer.tables().pkeys["node002"]

    def path_record(self):
        lids = [self.fabric.observer.port_info(host).lid for host in ("node002", "node009")]
        return self.fabric.run("node002", ["saquery", "--src-to-dst", "%d:%d" % tuple(lids)],
                               check=False).stdout

    def test_partitions_applied_on_a_standby_reach_the_fabric_and_survive_a_failover(self):
        sm1, sm2 = self.start()
        sm2.configure(partitions=STORAGE)
        self.assertIn("Storage", sm2.cli("config", "diff", check=False).stdout)
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            sm2.cli("config", "apply")
            self.assertIn(0x8042, self.pkeys())
        self.assertNotIn("Storage", sm2.cli("config", "diff").stdout)
        self.assertNotIn("Storage", sm1.partitions.read_text())
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.assertIn(0x8042, self.pkeys())

    def test_a_qos_policy_is_applied_and_survives_a_failover(self):
        sm1, sm2 = self.start(opensm_conf="qos TRUE")
        (policy := sm1.directory / "policy.conf").write_text(
            "qos-ulps\n    default : 3\nend-qos-ulps\n")
        sm1.configure(f"qos TRUE\nqos_policy_file {policy}")
        sm1.cli("config", "apply")
        self.await_text(self.path_record, r"\bsl\.+0x3")
        self.fabric.await_ready().kill_opensm()
        wait_until(lambda: sm1.elections() + sm2.elections() > 1, "another election")
        self.fabric.await_ready()
        self.assertRegex(self.path_record(), r"\bsl\.+0x3")

    def test_rollback(self):
        sm1, _ = self.start()
        sm1.configure(partitions=STORAGE)
        sm1.cli("config", "apply")
        self.assertIn(0x8042, self.pkeys())
        sm1.cli("config", "rollback")
        self.assertNotIn(0x8042, self.pkeys())

    def test_an_edit_does_nothing_until_it_is_applied(self):
        sm1, _ = self.start()
        sm1.configure(partitions=STORAGE)
        self.fabric.links.unplug("node003")
        self.await_quiet(sm1)
        self.assertNotIn(0x8042, self.pkeys())

    def test_an_option_that_needs_a_restart_is_rolled_through_the_members(self):
        members = self.start(members=3)
        pids = {member.opensm_pid() for member in members}
        members[0].configure("routing_engine ftree")
        members[0].cli("config", "apply")
        master = self.fabric.await_ready()
        self.assertFalse(pids & {member.opensm_pid() for member in members})
        wait_until(lambda: master.log_count("ftree tables configured"), "ftree routes")
        self.fabric.await_routed()

    def test_the_handovers_of_repeated_applies_fence_and_kill_no_master(self):
        members = self.start()
        for turn in range(int(os.environ.get("RIG_APPLIES", 4))):
            master = self.fabric.await_ready()
            pid = master.opensm_pid()
            master.cli("config", "pull")
            master.configure(f"routing_engine {('updn', 'ftree', 'minhop')[turn % 3]}")
            master.cli("config", "apply")
            self.assertNotEqual(master.opensm_pid(), pid)
        self.fabric.await_ready()
        for member in members:
            log = member.log.read_text()
            self.assertNotRegex(log, " fenced?: ")
            self.assertEqual(set(re.findall(r" kill: (\S+ \S+ \S+)", log)),
                             {"restarting this standby"})
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_a_force_that_failed_does_not_act_later_during_a_pause(self):
        sm1, sm2 = self.build(partitions=ISOLATING, cuttable=True).members
        sm2.configure(partitions=BROKEN)
        self.fabric.network.cut_streams()
        self.fabric.await_master(sm1.start())
        self.await_text(sm2.start().check, "no valid partitions file")
        sm1.power_off()
        self.await_text(sm2.check, "no master, and this member cannot take over")
        self.refuses(sm2, "takeover", "--force", because="partitions file")
        sm2.cli("pause", "on")
        sm2.configure(partitions=ISOLATING)
        sm2.cli("config", "reload")
        self.await_text(sm2.journal, r'takeover: [^"]*\(paused\)')
        self.never_elected(sm2)
        sm2.cli("pause", "off")
        self.fabric.await_master(sm2)
        self.assertNotIn("on an operator's order", sm2.journal())
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_pause_ends_a_force_that_is_still_trying(self):
        sm1, sm2 = self.build().members
        binary = self.fabric.script("opensm", "exit 1")
        self.fabric.write_config(sm2, {"opensm": {"binary": binary}})
        self.fabric.await_master(sm1.start())
        wait_until(sm2.start().status, "sm2 answers")
        sm1.power_off()
        wait_until(lambda: sm2.status()["phase"] == "waiting", "sm2 has seen that")
        with ThreadPoolExecutor(1) as pool:
            force = pool.submit(self.refuses, sm2, "takeover", "--force", because="was paused")
            self.await_text(sm2.journal, "on an operator's order")
            sm2.cli("pause", "on")
            force.result()
        self.fabric.script("opensm", 'exec /usr/sbin/opensm "$@"')
        self.await_text(sm2.journal, r'takeover: [^"]*\(paused\)')
        self.never_elected(sm2)

    def test_broken_partitions_never_reach_opensm(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        sm1.configure(partitions=BROKEN)
        self.refuses(sm1, "config", "apply", because=r"partitions\.conf(:| line )\d")
        sm1.power_off()
        sm1.power_on()
        self.fabric.await_ready().kill_opensm()
        wait_until(lambda: sm1.elections() + sm2.elections() > 2, "another election")
        self.fabric.await_ready()
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_member_with_broken_partitions_never_breaks_isolation(self):
        sm1, sm2 = self.build(partitions=ISOLATING, cuttable=True).members
        sm2.configure(partitions=BROKEN)
        self.fabric.network.cut_streams()
        self.fabric.await_master(sm1.start())
        sm2.start()
        self.await_text(lambda: sm1.view_of(sm2).get("reasons"), "partition")
        sm1.power_off()
        self.never_elected(sm2)
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_differences_at_the_first_start_are_reported_and_apply_ends_them(self):
        sm1, sm2 = self.build().members
        sm2.configure("routing_engine updn", STORAGE)
        self.fabric.await_master(sm1.start())
        sm2.start().await_state(STANDBY)
        for difference in "routing", "partition":
            self.await_text(lambda: sm1.view_of(sm2).get("reasons"), difference)
        sm1.cli("config", "apply")
        self.fabric.await_ready()

    def test_unknown_options_are_kept_and_the_users_file_is_not_edited(self):
        sm1, sm2 = self.start(opensm_conf="sm_priority 3\nar_sl_mask 0xfffe")
        sm1.configure("sm_priority 3\nar_sl_mask 0xfffe\nshield_mode auto")
        written = sm1.opensm_conf.read_bytes()
        sm1.cli("config", "apply")
        self.assertRegex((sm2.run_dir / "opensm.conf").read_text(),
                         "(?s)ar_sl_mask 0xfffe.*shield_mode auto")
        self.assertEqual(sm1.opensm_conf.read_bytes(), written)

    def test_keys_are_never_shown(self):
        sm1, sm2 = self.start(opensm_conf="m_key 0x5ec2e701\nsm_key 0x5ec2e702\nsa_key 0x5ec2e703")
        sm1.configure("m_key 0x5ec2e704\nsm_key 0x5ec2e705\nsa_key 0x5ec2e706")
        diff = sm1.cli("config", "diff", check=False).stdout
        self.assertIn("sm_key", diff)
        shown = [diff, sm1.cli("config", "diff", "--json", check=False).stdout]
        for member in sm1, sm2:
            shown += [member.log.read_text(), member.journal(), member.get("/v1/status"),
                      member.get("/metrics")]
        self.assertNotIn("5ec2e7", "".join(shown).lower())
