"""A fence that takes time, outlives a reload, or is forgotten by its switch."""

from pathlib import Path

from rig import FabricTest, holds_for, wait_until
from rig.opensm import is_running

SM1_PORT, SM2_PORT = ("leaf01", 1), ("leaf02", 1)
SWITCH_PORT = {"method": "switch-port"}


class SlowAgent(FabricTest):
    """The first method runs until the test lets it fail. The second would disable the port."""

    def freeze_master(self, members=2):
        fabric = self.build(members=members)
        self.agent = fabric.script(
            "slow", 'echo $$ >>"$0.pids"; until [ -e "$0.fail" ]; do sleep 0.1; done; exit 1')
        self.slow = {"method": "agent", "agent": self.agent, "timeout": "300s"}
        fabric.reconfigure({"fencing": [self.slow, SWITCH_PORT]})
        for late in fabric.members[2:]:  # so that its turn to fence comes after the order
            fabric.write_config(late, {"health": {"freeze_timeout": "4s"}})
        sm1, *standbys = fabric.start()
        self.opensm = sm1.opensm_pid()
        sm1.freeze()
        wait_until(self.agents_running, "the agent runs")
        for member in standbys:
            self.await_text(member.check, "^2 .*sm[23] is fencing sm1.*smwarden unfence sm1")
        return fabric.members

    def agents_running(self):
        pids = Path(f"{self.agent}.pids")
        return pids.exists() and any(is_running(int(pid)) for pid in pids.read_text().split())

    def let_it_fail(self):
        Path(f"{self.agent}.fail").touch()

    def ends_unfenced(self, reason):
        sm1, sm2, *_ = self.fabric.members
        self.await_text(sm2.journal, f"sm1 is not fenced after all, because {reason}")
        wait_until(lambda: not self.agents_running(), "the agent has been ended")
        self.let_it_fail()
        holds_for(lambda: not self.fabric.links.ever_disabled, "no port is disabled", 3)
        for member in self.fabric.members[1:]:
            self.assertNotIn("is fencing", member.cli("status", check=False).stdout)

    def still_reigns(self, sm1):
        self.assertIs(self.fabric.await_ready(), sm1)
        self.assertEqual((sm1.opensm_pid(), self.fabric.links.ever_disabled), (self.opensm, []))

    def test_a_master_that_thaws_is_spared(self):
        sm1, _ = self.freeze_master()
        sm1.thaw()
        self.ends_unfenced("it answers again")
        self.still_reigns(sm1)

    def test_a_pause_on_another_member_cancels_it(self):
        sm1, _, sm3 = self.freeze_master(members=3)
        sm3.cli("pause", "on")
        self.ends_unfenced("smwarden is paused")
        sm1.thaw()
        self.fabric.await_master(sm1)
        sm3.cli("pause", "off")
        self.still_reigns(sm1)

    def cancelled_on(self, name):
        members = {member.name: member for member in self.freeze_master(members=3)}
        members[name].cli("unfence", "sm1")
        self.ends_unfenced("an operator has cancelled that")
        members["sm1"].thaw()
        self.still_reigns(members["sm1"])

    def test_unfence_on_the_fencing_member_cancels_it(self):
        self.cancelled_on("sm2")

    def test_unfence_on_another_member_cancels_it(self):
        self.cancelled_on("sm3")
        self.fabric.members[0].freeze()  # which is a new case
        self.fabric.await_master(self.fabric.members[1])
        self.assertEqual(self.fabric.links.disabled, {SM1_PORT})

    def test_a_method_that_a_reload_moves_ahead_of_the_running_one_is_still_tried(self):
        _, sm2 = self.freeze_master()
        self.fabric.reconfigure({"fencing": [SWITCH_PORT, self.slow]})
        sm2.cli("config", "reload")
        self.let_it_fail()
        self.fabric.await_master(sm2)
        self.assertEqual(self.fabric.links.disabled, {SM1_PORT})


class MovedMethod(FabricTest):
    def outlet(self, name, agent="fence_dummy"):
        (self.fabric.path / name).write_text("on")
        return {"method": "agent", "agent": agent,
                "options": {"status_file": f"{self.fabric.path}/{name}"}}

    def reload(self, *methods):
        self.fabric.reconfigure({"fencing": methods})
        self.fabric.members[0].cli("config", "reload")

    def test_a_fence_is_lifted_by_the_method_that_set_it(self):
        fabric = self.build()
        used, same_agent = self.outlet("used"), self.outlet("unused")
        other_agent = self.outlet("unused", fabric.script("other", 'exec fence_dummy "$@"'))
        mended = {**used, "options": {**used["options"], "power_timeout": "30"}}
        sm1, _ = fabric.start()
        for methods in ([SWITCH_PORT, used], [other_agent, used], [same_agent, used],
                        [other_agent, mended]):
            self.reload(used, SWITCH_PORT)
            sm1.cli("fence", "sm2")
            self.assertEqual((fabric.path / "used").read_text(), "off")
            self.reload(other_agent)
            self.refuses(sm1, "unfence", "sm2", because="no longer under fencing")
            self.reload(*methods)
            sm1.cli("unfence", "sm2")
            self.assertEqual((fabric.path / "used").read_text(), "on", methods)
        self.assertIs(fabric.await_ready(), sm1)


class RebootedSwitch(FabricTest):
    def fenced_again(self, master, port):
        self.fabric.links.reboot(port[0])
        self.await_text(master.journal, "its switch has forgotten the fence")
        wait_until(lambda: self.fabric.links.disabled == {port}, "the port is disabled again")
        self.assertEqual(set(self.fabric.links.ever_disabled), {port})

    def test_a_frozen_master_is_fenced_again_and_cannot_take_the_role_back(self):
        sm1, sm2 = self.start()
        sm1.freeze()
        self.fabric.await_master(sm2)
        self.fenced_again(sm2, SM1_PORT)
        changes = sm1.changes()
        sm1.thaw()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual((sm1.changes(), self.fabric.observer.longest_dual_master), (changes, 0))

    def test_an_operators_fence_is_set_again_and_stays_an_operators(self):
        sm1, sm2 = self.start()
        sm1.cli("fence", "sm2")
        self.fenced_again(sm1, SM2_PORT)
        self.await_text(sm1.check, r"^1 .*fenced \S+( s)? ago;.*smwarden unfence sm2")
        holds_for(lambda: self.fabric.links.disabled == {SM2_PORT}, "it is not lifted", 2)
        sm1.cli("unfence", "sm2")
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_a_fence_that_cannot_be_set_again_is_reported_until_it_can(self):
        sm1, sm2 = self.start()
        sm1.freeze()
        self.fabric.await_master(sm2)
        self.fabric.links.keep_enabled = True
        self.fabric.links.reboot("leaf01")
        self.await_text(sm2.check, "^1 .*the fence no longer holds.*sm1 could not be fenced")
        self.assertNotEqual(sm2.view_of(sm1)["role"], "fenced")
        self.fabric.links.keep_enabled = False
        sm2.await_role(sm1, "fenced")
        self.assertEqual(self.fabric.links.disabled, {SM1_PORT})

    def test_a_pause_keeps_it_from_being_set_again_and_that_is_reported(self):
        sm1, _ = self.start()
        sm1.cli("fence", "sm2")
        sm1.cli("pause", "on")
        self.fabric.links.reboot("leaf02")
        self.await_text(sm1.check, "^1 .*the fence no longer holds")
        self.await_text(sm1.journal, r"forgotten the fence \(paused\)")
        self.assertEqual(self.fabric.links.disabled, set())
        sm1.cli("pause", "off")
        wait_until(lambda: self.fabric.links.disabled == {SM2_PORT}, "the port is disabled again")
