"""The procedures of docs/guide/maintenance.md."""

import json
import re
import sys

from rig import BUILD, ROOT, FabricTest, free_port, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import Agent  # noqa: E402


class Members(FabricTest):
    def settle(self, member):
        member.cli("check", "--wait", "--timeout", "40s")

    def configure(self, *members):
        """Writes the file, for those members, that lists only them."""
        everyone, self.fabric.members = self.fabric.members, list(members)
        for member in members:
            self.fabric.write_config(member)
        self.fabric.members = everyone

    def restart_supervisors(self, *members):
        for member in members:
            pid = member.opensm_pid()
            member.stop_supervisor()
            member.start()
            member.await_role(member, "master", "standby")
            self.assertEqual(member.opensm_pid(), pid)

    def test_a_rolling_patch_costs_one_handover(self):
        sm1, sm2 = self.start()
        before = self.fabric.observer.tables()
        for member, other in (sm2, sm1), (sm1, sm2):
            member.cli("drain", member.name)
            self.assertEqual(other.status()["master"], other.name)
            member.power_off()
            self.refuses(other, "drain", other.name, because="no standby is ready")
            member.power_on()
            self.await_text(lambda: member.view_of(member), "'held'.*'drained'")
            member.cli("resume", member.name)
            self.settle(member)
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual([sm1.elections(), sm2.elections()], [1, 1])
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])

    def test_a_member_is_added_and_another_removed(self):
        sm1, sm2, sm3 = self.build(members=3).members
        self.configure(sm1, sm2)
        sm1.start(), sm2.start()
        self.fabric.await_ready(members=[sm1, sm2])
        before = self.fabric.observer.tables()
        # An SM that comes or goes makes the master sweep.
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            self.configure(sm1, sm2, sm3)
            self.refuses(sm1, "config", "reload", because="members needs a restart")
            self.restart_supervisors(sm2, sm1)
            sm3.start()
            self.settle(sm3)

            sm2.cli("stop")
            self.configure(sm1, sm3)
            self.restart_supervisors(sm3, sm1)
            self.settle(sm1)
        self.assertEqual([entry["name"] for entry in sm1.status()["members"]], ["sm1", "sm3"])
        sm1.kill_opensm()
        self.fabric.await_master(sm3)
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])

    def test_an_adapter_is_replaced_and_can_be_fenced(self):
        sm1, sm2 = self.start()
        place = self.fabric.cabling.switch_port(sm2.host)
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            sm2.cli("drain", "sm2")
            sm2.power_off()
            sm2.host, sm2.guid = "node016", self.fabric.cabling.nodes["node016"].guid
            self.fabric.links.recable(sm2.host, place)
            self.assertNotEqual(sm2.start().process.wait(40), 0)
            self.assertRegex(sm2.log.read_text().splitlines()[-1], "(?i)guid")
            self.configure(sm1, sm2)
            self.restart_supervisors(sm1)
            sm2.start().await_role(sm2, "held")
            sm2.cli("resume", "sm2")
            self.settle(sm2)
        self.fabric.await_ready()

        def hand_over():
            """A late sweep may still change the LID cache, which sm2 must then fetch."""
            result = sm1.cli("handover", check=False)
            return "state is not current" not in result.stderr and result

        self.assertEqual(wait_until(hand_over, "sm2 has caught up").returncode, 0)
        self.assertIs(self.fabric.await_ready(), sm2)
        sm2.freeze()
        sm1.await_role(sm1, "master")
        self.assertEqual(self.fabric.links.ever_disabled, [place])


class Rails(FabricTest):
    """sm1 is master of rail0 and of rail1."""

    def setUp(self):
        self.rails = [self.start(options={"cluster": f"rail{number}"}) for number in (0, 1)]
        self.directory = self.fabric.path / "etc"
        self.directory.mkdir()
        for number, (sm1, _) in enumerate(self.rails):
            (self.directory / f"rail{number}.yaml").symlink_to(sm1.config)

    def on_all(self, *words):
        return self.fabric.run("sm1", ["smwarden", "-c", self.directory, *words, "--all"], False)

    def drained(self):
        return ["drained" in sm1.view_of(sm1)["reasons"] for sm1, _ in self.rails]

    def test_a_host_is_drained_on_every_rail_or_on_none(self):
        self.rails[1][0].cli("drain", "sm2")
        result = self.on_all("drain")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "rail1: no standby is ready.*\n.*no subnet was drained")
        self.assertEqual(self.drained(), [False, False])
        for output in result.stderr, self.on_all("status").stdout:
            self.assertIn(f"run: smwarden -c {self.directory}/rail1.yaml resume sm2\n", output)
        self.assertEqual([sm2.elections() for _, sm2 in self.rails], [0, 0])

        self.assertEqual(self.on_all("resume", "sm2").returncode, 0)
        self.assertEqual(self.on_all("check", "--timeout=40s").returncode, 0)
        result = self.on_all("drain")
        self.assertEqual((result.returncode, result.stdout),
                         (0, "rail0: sm1 is drained; sm2 is master\n"
                             "rail1: sm1 is drained; sm2 is master\n"))
        for sm1, sm2 in self.rails:
            sm1.fabric.await_master(sm2)

        self.rails[0][0].stop_supervisor()
        result = self.on_all("resume", "--json", "--node=sm1")
        self.assertEqual(result.returncode, 1)
        self.assertEqual([sorted(entry) for entry in json.loads(result.stdout)],
                         [["cluster", "error"], ["cluster", "text"]])
        self.rails[1][0].fabric.await_ready()

    def test_a_drain_that_fails_halfway_is_undone(self):
        (first, _), (second, standby) = self.rails
        # rail0 waits for its master's SA, and meanwhile rail1 loses its standby.
        first.fabric.impair("sm2", drop_sa=True)
        log = self.fabric.path / "drain.out"
        drain = self.fabric.spawn("sm1", ["smwarden", "-c", self.directory, "drain", "--all"], log)
        wait_until(lambda: self.drained()[0], "rail0 is being drained")
        second.cli("drain", standby.name)
        first.fabric.impair("sm2")
        self.assertEqual(drain.wait(60), 1)
        self.assertRegex(log.read_text(), "(?s)rail1: no standby.*rail0: sm1 is no longer drained")
        self.assertEqual(self.drained(), [False, False])


class Hosts(FabricTest):
    def begin(self):
        self.listen = f"127.0.0.1:{free_port()}"
        members = self.start(options={"qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                              "agent_url": f"http://{self.listen}"}})
        wait_until(lambda: members[0].status()["qos"]["recoloring"], "recoloring begins")
        return members

    def add_job(self, member, job):
        member.cli("job", "add", job, "--gpus", "512", "--hosts", "127.0.0.1")

    def test_the_key_is_rotated_with_no_gap(self):
        sm1, sm2 = self.begin()
        old, new = str(self.fabric.key_file), str(self.fabric.path / "new.key")
        sm1.cli("keygen", new)
        agent = Agent(self.fabric.scratch, self.listen).start(
            "--public-key", f"{old}.pub", "--public-key", f"{new}.pub")
        steps = [(member, keys) for keys in ({"key_file": old, "second_key_file": new},
                                             {"key_file": new, "second_key_file": old},
                                             {"key_file": new}) for member in (sm1, sm2)]
        with self.undisturbed(sm1, seconds=1):
            for number, (member, keys) in enumerate(steps):
                self.fabric.write_config(member, keys)
                member.cli("config", "reload")
                member.take_read_token()
                if number < 2:  # afterwards, nothing but the new key prompts a new document
                    self.add_job(sm2, f"job{number}")
                    wait_until(lambda: agent.sl(f"job{number}") == "1", "the job arrives")
                for each in sm1, sm2:
                    self.assertIn('"jobs"', each.get("/v1/jobs"))
                    self.assertRegex(each.check(), "^0 ")
        for member in sm1, sm2:
            self.assertRegex(member.get("/metrics"), r'reason="unauthentic"\} 0\n')
        agent.kill()
        agent.start("--public-key", f"{new}.pub")
        self.assertEqual(agent.sl("job0"), "1")
        sm1.kill_opensm()
        self.fabric.await_ready()
        self.add_job(sm1, "last")
        wait_until(lambda: agent.sl("last") == "1", "the new leader's document arrives")

    def test_the_gate_of_a_rotation_knows_an_agent_that_only_pulls(self):
        def hosts():
            return json.loads(sm2.cli("qos", "show", "--json").stdout)["hosts"]

        def start_agent(*keys):
            agent.start("--leader", sm2.url, "--pull-interval", "100ms", "--host-name", "gpu7",
                        *(word for key in keys for word in ("--public-key", f"{key}.pub")))

        sm1, sm2 = self.begin()
        old, new = str(self.fabric.key_file), str(self.fabric.path / "new.key")
        agent = Agent(self.fabric.scratch)
        start_agent(old)
        self.await_text(lambda: sm2.cli("qos", "show").stdout, "1 of 1 ")
        sm1.cli("keygen", new)
        self.fabric.reconfigure({"second_key_file": new})
        for member in sm1, sm2:
            member.cli("config", "reload")
        self.await_text(lambda: sm2.cli("qos", "show").stdout, "half of second_key_file: gpu7")
        self.fabric.reconfigure({"key_file": new, "second_key_file": old})
        for member in sm1, sm2:
            member.cli("config", "reload")
        self.await_text(lambda: sm2.cli("qos", "show").stdout, "0 of 1 .*half of key_file: gpu7")
        agent.kill()
        start_agent(old, new)
        wait_until(lambda: not hosts().get("lack_key"), "the gate opens")
        self.await_text(lambda: sm2.cli("qos", "show").stdout, "1 of 1 ")

    def test_backing_out_leaves_jobs_their_own_sl(self):
        sm1, sm2 = self.begin()
        agent = Agent(self.fabric.scratch, self.listen).start(
            "--public-key", f"{self.fabric.key_file}.pub")
        self.add_job(sm1, "big")
        wait_until(lambda: agent.sl("big") == "1", "the job arrives")
        self.fabric.reconfigure({"qos": {"plan_only": True}})
        for member in sm1, sm2:
            member.cli("config", "reload")
        wait_until(lambda: agent.sl("big") is None, "recoloring ends")
        sm2.cli("stop"), sm1.cli("stop")
        agent.kill()
        for job in "big", "unlisted":
            environment = agent.environment(job, NCCL_IB_SL="5")
            self.assertEqual(environment["NCCL_IB_SL"], "5")
            self.assertNotIn("libsmwarden", environment.get("LD_PRELOAD", ""))

    def commands(self, manifest, places):
        """The manifest's commands, with its mounts and addresses replaced."""
        text = (ROOT / "etc/kubernetes" / manifest).read_text()
        text = re.sub("|".join(places), lambda match: str(places[match[0]]), text)
        return list(map(json.loads, re.findall(r"(?sm)command: (\[.*?\])$", text)))

    def test_the_kubernetes_manifests_commands_recolor_a_job(self):
        sm1, sm2 = self.begin()
        scratch, volume = self.fabric.scratch, self.fabric.path / "volume"
        volume.mkdir()
        places = {"/var/lib/smwarden-agent": scratch.path / "agent", "/etc/smwarden": scratch.path,
                  "/usr/lib/smwarden": BUILD / "lib", "/smwarden/": f"{volume}/",
                  "0.0.0.0:9471": self.listen,
                  "http://sm1:9470": sm1.url, "http://sm2:9470": sm2.url}
        serve, = self.commands("daemonset.yaml", places)
        prepare, launch = self.commands("pod.yaml", places)
        scratch.spawn([*serve, "--host-name", "127.0.0.1"], scratch.path / "agent.log")
        self.add_job(sm1, "train-42")
        self.await_text(lambda: sm1.cli("qos", "show").stdout, "1 of 1 current")
        scratch.run(prepare, {"JOB": "train-42"})
        output = scratch.run([*launch, "sh", "-c", "env; cat /proc/self/maps"]).stdout
        self.assertIn("NCCL_IB_SL=1\n", output)
        self.assertIn(f" {volume}/libsmwarden-sl.so\n", output)
