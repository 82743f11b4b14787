"""Planned work: handover, drain, pause, stop, hooks and observing."""

from rig import (BUILD, EAGER_SECONDS, EAGER_STANDBY, MASTER, NOT_ACTIVE, ROOT, STANDBY,
                 FabricTest, Scratch, fat_tree, holds_for, wait_until)


class Commands(FabricTest):
    def test_handover_to_a_chosen_member_from_a_third(self):
        sm1, sm2, sm3 = self.start(members=3)
        self.refuses(sm2, "handover", "--to", "sm9", because="sm9")
        sm2.cli("handover", "--to", "sm3")
        self.assertEqual(sm2.status()["master"], "sm3")
        self.assertIs(self.fabric.await_ready(), sm3)
        self.assertEqual([sm.elections() for sm in (sm1, sm2, sm3)], [1, 0, 1])

    def test_handover_is_refused_without_a_ready_standby(self):
        sm1, sm2 = self.start()
        sm2.power_off()
        wait_until(lambda: not sm1.status()["failover_ready"], "sm2 is missed")
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            self.refuses(sm1, "handover", because="sm2")

    def test_a_forced_handover_goes_to_a_standby_that_is_not_ready(self):
        sm1, sm2 = self.build().members
        self.fabric.write_config(sm2, {"health": {"min_free_mb": 2**31 - 1}})
        self.fabric.await_master(sm1.start())
        sm2.start().await_state(STANDBY)
        sm1.await_role(sm2, "standby")
        self.refuses(sm1, "handover", because="space|disk|free")
        sm1.cli("handover", "--force")
        self.fabric.await_master(sm2)

    def test_a_drained_member_is_never_elected_even_after_a_reboot(self):
        sm1, sm2 = self.start(opensm_conf=EAGER_STANDBY)
        sm1.cli("drain", "sm1")
        self.fabric.await_master(sm2)
        sm1.power_off()
        sm1.power_on()
        self.await_text(lambda: sm1.view_of(sm1).get("reasons"), "drain")
        sm1.await_state(NOT_ACTIVE)
        sm2.power_off()
        holds_for(lambda: sm1.elections() == 1, "sm1 stays out", EAGER_SECONDS)
        sm1.cli("resume", "sm1")
        self.fabric.await_master(sm1)

    def test_a_takeover_passes_over_a_drained_member(self):
        sm1, sm2, sm3 = self.start(members=3)
        sm1.cli("drain", "sm2")
        sm1.kill_opensm()
        self.fabric.await_master(sm3)
        sm3.cli("resume", "sm2")
        self.assertIs(self.fabric.await_ready(), sm3)
        self.assertEqual(sm2.elections(), 0)

    def test_pause_stops_all_automatic_action(self):
        sm1, sm2 = self.start()
        sm1.cli("pause", "on")
        self.await_text(sm2.check, "^[12] .*pause")
        sm1.freeze()
        self.never_elected(sm2)
        self.assertEqual(self.fabric.links.ever_disabled, [])
        sm2.cli("pause", "off")
        self.fabric.await_master(sm2)

    def test_in_a_pause_no_member_expects_a_takeover(self):
        sm1, sm2, sm3 = self.start(members=3)
        sm1.cli("pause", "on")
        sm1.kill_opensm()
        for member in sm1, sm2, sm3:
            self.await_text(member.check, "^2 .*no member will take over while .* is paused")
            self.assertNotIn("expected", member.journal())
        self.assertRegex(sm2.journal(), "would.*takeover")
        sm3.cli("pause", "off")
        self.fabric.await_master(sm2)

    def test_stop_hands_over_and_ends_opensm_too(self):
        sm1, sm2 = self.start()
        sm1.cli("stop")
        self.assertIsNone(sm1.opensm_pid())
        self.assertEqual(sm1.process.wait(30), 0)
        self.fabric.await_master(sm2, timeout=30)


class Advice(FabricTest):
    def test_it_names_the_member_and_offers_only_what_would_help(self):
        sm1, sm2 = self.start()
        sm1.cli("drain", "sm2")
        self.assertIn("run: smwarden resume sm2\n", sm1.check())
        for words in ["handover"], ["handover", "--to", "sm2"], ["drain", "sm1"]:
            self.refuses(sm1, *words, because=r"\(sm2: drained\); [^;]*run: smwarden resume sm2\n")
        sm1.cli("resume", "sm2")
        self.fabric.await_ready()
        stranger = self.fabric.plain_opensm("node003")
        self.await_text(sm1.check, f"stop that SM, or run: smwarden fence {stranger.guid:#018x}\n")
        self.fabric.plain_opensm("leaf03")
        self.await_text(sm1.check, "turn that SM off in the switch")
        sm1.cli("fence", "sm2")
        self.await_text(sm1.check, "run: smwarden unfence sm2\n")


class Words(FabricTest):
    def setUp(self):
        self.scratch = Scratch()
        self.addCleanup(self.scratch.close)

    def test_every_group_has_help(self):
        for group, member in dict(config="apply", job="add", qos="plan", topology="diff").items():
            for words in [group, "--help"], ["-h", group], ["help", group]:
                output = self.scratch.run(["smwarden", *words]).stdout
                self.assertIn(f"\n  {group} {member} ", output)
                self.assertNotIn("handover ", output)
            for words in [group], [group, "nonsense"]:
                result = self.scratch.run(["smwarden", *words], check=False)
                self.assertEqual(result.returncode, 2)
                self.assertRegex(result.stderr, f"one of: .*{member}.*\nSee: .* {group} --help")

    def beside_two_rails(self, script):
        """The output of a script, with an /etc of its own that configures rail0 and rail1."""
        prepare = ("mount -t tmpfs etc /etc; mkdir /etc/smwarden; for n in 0 1; do "
                   "echo not_in_rail$n: 1 >/etc/smwarden/rail$n.yaml; done; exec 2>&1")
        return self.scratch.run(["unshare", "--map-root-user", "--mount", "bash", "-ec",
                                 f"{prepare}; set +e; {script}"], check=False).stdout

    def test_a_rails_name_stands_for_its_file(self):
        (self.scratch.path / "rail1").mkdir()
        for command in "smwarden status -c rail1", "smwardend -c rail1":
            self.assertRegex(self.beside_two_rails(command), "/etc/smwarden/rail1.yaml:1:.*_rail1")
        self.assertIn("-c rail0 or -c rail1", self.beside_two_rails("smwarden pause off"))
        self.assertEqual(self.beside_two_rails(
            f". {BUILD}/share/smwarden.bash; COMP_WORDS=(smwarden -c rail0); COMP_CWORD=2; "
            "_smwarden; echo ${COMPREPLY[*]}"), "rail0\n")
        (self.scratch.path / "rail0").write_text("in_this_directory: 1\n")
        self.assertIn("in_this_directory", self.beside_two_rails("smwarden status -c rail0"))


class Hooks(FabricTest):
    def test_each_change_of_role_runs_the_hook(self):
        fabric = self.build()
        hook = fabric.script("hook", 'echo "$SMWARDEN_NODE $1 $2" >>"$0.calls"')
        (calls := fabric.path / "hook.calls").touch()
        fabric.reconfigure({"hooks": {"role_change": hook}})
        sm1, _ = fabric.start()
        sm1.kill_opensm()
        for call in "sm1 master", r"sm1 \w+ master", "sm2 master standby":
            self.await_text(calls.read_text, call)

    def test_a_hook_that_hangs_delays_nothing_and_is_killed(self):
        fabric = self.build()
        hook = fabric.script("hook", "sleep 600")
        fabric.reconfigure({"hooks": {"role_change": hook, "timeout": "2s"}})
        sm1, sm2 = fabric.start()
        sm1.kill_opensm()
        fabric.await_master(sm2)
        self.await_text(sm2.journal, "hook")


class Observe(FabricTest):
    def test_a_master_that_it_finds_is_no_failover(self):
        fabric = self.build(options={"mode": "observe"})
        master = fabric.await_master(fabric.plain_opensm("sm1", 10))
        sm1 = fabric.members[0]
        for starts in 1, 2:
            master.freeze()  # so that its first answer comes after the supervisor's first step
            wait_until(sm1.start().status, "sm1 answers")
            master.thaw()
            wait_until(lambda: sm1.status().get("subnet_up"), "sm1 sees the subnet up")
            self.assertEqual(sm1.journal().count("master in epoch 1, as found at start"), starts)
            holds_for(lambda: not sm1.status()["timelines"], "there is no timeline", 1.2)
            self.assertFalse([name for name, count in sm1.metrics().items()
                              if name.startswith("smwarden_failovers_total") and count])
            sm1.stop_supervisor()

    def test_it_follows_plain_opensm_and_changes_nothing(self):
        fabric = self.build(options={"mode": "observe"})
        first = fabric.await_master(fabric.plain_opensm("sm1", 10))
        second = fabric.plain_opensm("sm2", 9)
        sm1, sm2 = [member.start() for member in fabric.members]
        sm2.await_role(sm1, "master")
        sm1.await_role(sm2, "standby")
        second.await_state(STANDBY)
        first.kill_opensm()
        self.await_text(sm2.journal, "would.*takeover")
        self.never_elected(second)
        fabric.observer.order_discovery("sm2")
        sm1.await_role(sm2, "master")
        self.refuses(sm2, "fence", "sm1", because="observ")
        self.assertEqual((sm1.state(), sm2.state()), (None, MASTER))
        self.assertEqual([fabric.simulator.traffic(host, "smwardend").changes
                          for host in ("sm1", "sm2")], [0, 0])


class Demo(FabricTest):
    def demo(self, scratch, *arguments):
        return scratch.run(["python3", ROOT / "tests/fabric/demo.py", *arguments], check=False)

    def test_it_rehearses_on_a_dump_of_ibnetdiscover(self):
        fabric = self.build(topology=fat_tree(12))
        fabric.await_master(fabric.plain_opensm("sm1"))
        dump = fabric.run("observer", ["ibnetdiscover"]).stdout
        (fabric.path / "dump").write_bytes(dump.replace("\n", "\r\n").encode())
        result = self.demo(fabric.scratch, "--topology", "dump")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"(?s)15 adapters.*Outage.*\d s.*moved: 0\n.*routes: 0\n")

    def test_it_rehearses_with_another_opensm(self):
        with Scratch() as scratch:
            result = self.demo(scratch, "--hosts", "16",
                               "--opensm", ROOT / "tests/fabric/nvidia/opensm")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, "Bridge +armed for 19 ports")
        self.assertIn("routed by ar_updn", result.stdout)

    def test_it_says_what_is_wrong_with_another_file(self):
        with Scratch() as scratch:
            (scratch.path / "notes").write_text("not a fabric\n")
            result = self.demo(scratch, "--topology", "notes")
        self.assertEqual(result.returncode, 2)
        self.assertIn("not ibnetdiscover's default output", result.stderr)
