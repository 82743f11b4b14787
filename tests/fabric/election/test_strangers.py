"""Subnet managers that are not members, and failures known from the field."""

from rig import BRISK, MASTER, STANDBY, FabricTest, wait_until


class Strangers(FabricTest):
    def await_named(self, member, stranger, state):
        def named():
            return [entry for entry in member.status().get("strangers", [])
                    if int(entry["guid"], 16) == stranger.guid and entry["state"] == state]
        entry, = wait_until(named, f"{member} names {stranger} as {state}")
        self.assertIn(stranger.host, entry["description"])

    def test_a_standby_stranger_is_named_until_it_leaves(self):
        sm1, sm2 = self.start()
        stranger = self.fabric.plain_opensm("node009")
        for member in sm1, sm2:
            self.await_named(member, stranger, "standby")
        self.assertRegex(sm1.cli("status").stdout, "node009.*leaf03/1")
        stranger.kill_opensm()
        wait_until(lambda: not sm1.status()["strangers"], "it is forgotten")

    def test_a_stranger_standby_does_not_win_the_failover(self):
        sm1, sm2 = self.start()
        stranger = self.fabric.plain_opensm("node009")
        self.await_named(sm2, stranger, "standby")
        sm1.kill_opensm()
        self.fabric.await_master(sm2, timeout=30)
        self.assertEqual(stranger.elections(), 0)

    def wins_first(self, host, priority):
        fabric = self.build()
        stranger = fabric.await_master(fabric.plain_opensm(host, priority))
        for member in fabric.members:
            member.start()
        fabric.await_ready()
        stranger.await_state(STANDBY)
        self.assertEqual(fabric.links.ever_disabled, [])

    def test_a_switchs_sm_that_won_hands_over(self):
        self.wins_first("spine01", 0)

    def test_a_compute_node_that_outranks_the_standbys_hands_over(self):
        self.wins_first("node009", 13)

    def test_a_stranger_that_cannot_be_outranked_is_fenced_only_on_command(self):
        fabric = self.build(options={"master_priority": 14})
        stranger = fabric.await_master(fabric.plain_opensm("node009", 15))
        sm1, sm2 = [member.start() for member in fabric.members]
        self.await_named(sm1, stranger, "master")
        self.await_text(sm1.check, "^[12] .*node009")
        self.never_elected(sm1)
        self.assertEqual(fabric.links.ever_disabled, [])
        sm1.cli("fence", f"{stranger.guid:#x}")
        self.assertEqual(fabric.links.disabled, {fabric.cabling.switch_port("node009")})
        fabric.await_master(sm1, sm2)

    def test_the_only_sm_is_fenced_only_by_force(self):
        fabric = self.build()
        stranger = fabric.await_master(fabric.plain_opensm("node009", 15, "sm_key 0x07e4"))
        sm1 = fabric.members[0].start()
        self.await_named(sm1, stranger, "master")
        sm1.cli("drain", "sm1", "--force")
        self.refuses(sm1, "fence", f"{stranger.guid:#x}", because="no member could take over")
        self.assertEqual(fabric.links.ever_disabled, [])
        sm1.cli("fence", f"{stranger.guid:#x}", "--force")
        self.assertEqual(fabric.links.disabled, {fabric.cabling.switch_port("node009")})

    def test_a_fence_that_its_switch_forgets_is_reported(self):
        sm1, _ = self.start()
        stranger = self.fabric.plain_opensm("node009")
        port = self.fabric.cabling.switch_port("node009")
        self.await_named(sm1, stranger, "standby")
        sm1.cli("fence", f"{stranger.guid:#x}")
        self.assertNotIn("no longer holds", sm1.get("/v1/status"))
        self.fabric.links.reboot(port[0])
        self.await_text(sm1.status, "was fenced at .* the fence no longer holds")
        self.await_named(sm1, stranger, "standby")
        sm1.cli("fence", f"{stranger.guid:#x}")
        self.assertEqual(self.fabric.links.disabled, {port})
        self.assertNotIn("no longer holds", sm1.get("/v1/status"))

    def test_a_master_with_another_sm_key_is_named(self):
        self.dual_master_limit = float("inf")  # only the operator may end a stranger
        sm1, _ = self.start(opensm_conf="sm_key 0x5ec2e7")
        stranger = self.fabric.plain_opensm("node009", 0, "sm_key 0x07e4")
        self.await_named(sm1, stranger, "master")
        self.await_text(sm1.check, "^2 .*node009")
        self.assertEqual((sm1.state(), self.fabric.links.ever_disabled), (MASTER, []))


class FieldFailures(FabricTest):
    def test_a_failback_does_not_leave_both_in_standby(self):
        sm1, sm2 = self.start(options=BRISK)
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.fabric.await_ready()
        # With no supervisor, the lower one finds the higher standby, yields, and nobody is master.
        for member in sm1, sm2:
            member.kill_supervisor()
        sm2.kill_opensm()
        leftover = self.fabric.plain_opensm("sm2", 9)
        leftover.await_state(STANDBY)
        self.assertEqual(self.fabric.observer.masters(), [])
        self.fabric.await_master(sm1.start(), timeout=30)

    def test_members_told_to_ignore_other_sms_still_have_one_master(self):
        sm1, sm2 = self.start(opensm_conf="ignore_other_sm TRUE")
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(sm1.elections(), 1)

    def test_members_with_different_sm_keys_still_have_one_master(self):
        sm1, sm2 = self.build().members
        sm1.configure("sm_key 0x5ec2e7")
        sm2.configure("sm_key 0x07e4")
        self.fabric.await_master(sm1.start())
        sm2.start()
        self.await_text(lambda: sm1.view_of(sm2).get("reasons"), "keys differ")
        self.await_text(sm2.check, "(?s)^[12] .*sm_key")
        self.never_elected(sm2)

    def test_a_standby_whose_opensm_cannot_bind_is_not_ready(self):
        sm1, sm2 = self.build().members
        broken = self.fabric.script("opensm", 'exec /usr/sbin/opensm "$@" --guid 0xbad')
        self.fabric.write_config(sm2, {"opensm": {"binary": broken}})
        self.fabric.await_master(sm1.start())
        sm2.start()
        self.await_text(lambda: sm1.view_of(sm2).get("reasons"), "OpenSM")
        self.assertRegex(sm1.check(), "^[12] ")
        self.refuses(sm1, "handover", because="sm2")
        self.fabric.script("opensm", 'exec /usr/sbin/opensm "$@"')
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_a_rolling_patch_cannot_take_out_the_last_sm(self):
        sm1, sm2 = self.start()
        sm2.cli("drain", "sm2")
        sm2.power_off()
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            self.refuses(sm1, "drain", "sm1", because="ready|standby")
            self.assertRegex(sm1.check(), "^[12] ")
        sm2.power_on()
        wait_until(sm2.status, "sm2 answers")
        sm2.cli("resume", "sm2")
        sm1.cli("check", "--wait")
        sm1.cli("drain", "sm1")
        self.fabric.await_master(sm2)
