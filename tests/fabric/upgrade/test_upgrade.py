"""The last release, built from git by `make released`, beside this one."""

import json
import re
import subprocess
import sys

from rig import BUILD, NOT_ACTIVE, ROOT, FabricTest, free_port, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import Agent  # noqa: E402

OLD, NEW = BUILD / "released/bin", BUILD / "bin"
STORAGE = "Default=0x7fff, ipoib : ALL=full;\nStorage=0x0042 : ALL=full;\n"
SCRATCH = STORAGE + "Scratch=0x0043 : ALL=full;\n"
# As the changelog says.
NOW_GUARDED = {"/v1/config/history": "read", "/v1/job-history": "read", "/v1/jobs": "read or jobs",
               "/v1/qos": "read or jobs", "/v1/tasks/": "admin"}
HOSTS = {"127.0.0.1": OLD, "127.0.0.2": NEW}


def field_types(value, path=""):
    """Each path in a JSON value, with its type unless it is null."""
    if isinstance(value, dict):
        below = [field_types(item, f"{path}.{key}") for key, item in value.items()]
    elif isinstance(value, list):
        below = [field_types(item, f"{path}[]") for item in value]
    elif value is None:
        below = []
    else:
        below = [{f"{path}: {type(value).__name__.replace('float', 'int')}"}]
    return {path}.union(*below)


class Releases(FabricTest):
    def setUp(self):
        made = subprocess.run(["flock", BUILD, "nice", "make", "-s", "-j2", "-C", ROOT, "released",
                               f"BUILD={BUILD}"], capture_output=True, text=True)
        if "lacks the released commit" in made.stderr:
            self.skipTest(made.stderr)
        self.assertEqual(made.returncode, 0, made.stderr)
        self.jobs, self.ended = {}, []

    def begin(self, *releases):
        """A member of each release; an agent of both that is pushed to; a new one that pulls."""
        port = free_port()
        fabric = self.build(members=len(releases), options={"qos": {
            "rules": [{"min_gpus": 256, "class": "priority"}],
            "agent_url": f"http://{{host}}:{port}"}})
        for member, release in zip(fabric.members, releases):
            member.programs = release
        members = fabric.start()
        wait_until(lambda: all(member.status()["qos"]["recoloring"] for member in members),
                   "recoloring begins")
        self.trust = ["--public-key", f"{fabric.key_file}.pub"]
        self.agents = [Agent(fabric.scratch, f"{host}:{port}", release / "smwarden-agent").start(
            *self.trust, "--pull-interval", "1h") for host, release in HOSTS.items()]
        self.agents.append(Agent(fabric.scratch).start(
            *self.trust, "--pull-interval", "1s", "--leader", members[0].url))
        return members

    def write_job(self, member, *words):
        wait_until(lambda: json.loads(member.cli("job", *words, "--json", check=False).stdout
                                      or "{}").get("replicated"), f"job {words} is replicated")

    def write_jobs(self, member, name):
        """Through `member`: a job that stays, one whose class is set by hand, and one that ends."""
        for job, gpus in (name, "512"), (f"{name}-raised", "8"), (f"{name}-ended", "512"):
            self.write_job(member, "add", job, "--gpus", gpus, "--hosts", ",".join(HOSTS))
        self.write_job(member, "class", f"{name}-raised", "priority")
        self.jobs.update({job: "priority" for job in (name, f"{name}-raised")})
        self.end_job(member, f"{name}-ended")

    def end_job(self, member, job):
        self.write_job(member, "remove", job)
        self.jobs.pop(job, None)
        self.ended.append(job)

    def await_jobs(self, *members):
        def listed(member):
            status, text = member.ask("/v1/jobs")
            return status == 200 and json.loads(text)

        leaders_name = members[0].status()["leader"]
        leader, = (each for each in self.fabric.members if each.name == leaders_name)
        for member in members:
            if member.programs != leader.programs:
                self.refuses(member, "job", "list", because="runs smwarden 0.* ask it directly")
                continue
            jobs = wait_until(lambda: listed(member), f"{member} lists the jobs")["jobs"]
            self.assertEqual({job["id"]: job["class"] for job in jobs}, self.jobs, member)

    def await_agents(self, leader):
        for agent in self.agents:
            wait_until(lambda: agent.versions().get("rig", [0])[0] == leader.status()["epoch"]
                       and all(agent.sl(job) == "1" for job in self.jobs)
                       and all(agent.sl(job) == "0" for job in self.ended),
                       f"{agent.program} at {agent.address} has the jobs from {leader}")

    def apply(self, member, partitions):
        """Afterwards only the applied copy has them."""
        member.configure(partitions=partitions)
        member.cli("config", "apply")
        member.configure(partitions="Default=0x7fff, ipoib : ALL=full;\n")

    def pkeys(self):
        return self.fabric.observer.tables().pkeys["node002"] - {0xffff}

    def replace(self, members, release):
        """What installing a package and restarting the unit does."""
        for member in members:
            self.assertEqual(member.stop_supervisor(), 0)
        for member in members:
            member.programs = release
            member.start()
        for member in members:
            wait_until(member.status, f"{member} answers")

    def begin_with_state(self, release):
        """sm1 is master and sm2 ready, sm3 is drained and sm4 fenced."""
        sm1, sm2, sm3, sm4 = self.begin(*[release] * 4)
        self.apply(sm2, STORAGE)
        self.write_jobs(sm2, "first")
        sm1.cli("drain", "sm3")
        sm1.cli("fence", "sm4")
        wait_until(lambda: not sm4.opensm_pid(), "sm4 has ended its OpenSM")
        self.await_state(sm1)
        return self.fabric.members

    def await_state(self, master):
        sm1, sm2, sm3, sm4 = members = self.fabric.members
        self.assertIs(self.fabric.await_ready(members=[sm1, sm2]), master)
        for member in members:
            self.await_text(lambda: member.view_of(sm3).get("reasons"), "drained")
            member.await_role(sm4, "fenced")
        sm3.await_state(NOT_ACTIVE)
        self.assertEqual(self.fabric.links.disabled, {("leaf04", 1)})
        self.assertEqual(self.pkeys(), {0x8042})
        self.await_jobs(sm1, sm2, sm3)
        self.await_agents(master)

    def change_release(self, groups, release):
        members = self.fabric.members
        pids = [member.opensm_pid() for member in members]
        for group in groups:
            with self.undisturbed(members[0], seconds=1):
                self.replace(group, release)
                self.await_state(members[0])
        self.assertEqual([member.opensm_pid() for member in members], pids)

    def fail_over_and_undo(self, master, standby):
        """What one release has ordered, the other can end."""
        master.kill_opensm()
        self.await_state(self.fabric.await_master(standby))
        standby.cli("unfence", "sm4")
        standby.cli("resume", "sm3")
        self.fabric.await_ready()
        standby.cli("config", "rollback")
        self.assertEqual(self.pkeys(), set())

    def test_a_status_tells_the_releases_apart(self):
        old, new = (member.status()["version"] for member in self.begin(OLD, NEW))
        self.assertGreater(*([int(part) for part in each.split(".")] for each in (new, old)))

    def test_members_are_upgraded_one_at_a_time(self):
        members = self.begin_with_state(OLD)
        self.change_release([[member] for member in reversed(members)], NEW)
        self.fail_over_and_undo(*members[:2])

    def test_each_release_reads_the_state_directory_of_the_other(self):
        """All members change at once, so no peer can make up for a file that is not understood."""
        members = self.begin_with_state(OLD)
        for number, release in enumerate([NEW, OLD, NEW]):
            self.change_release([members], release)
            self.end_job(members[1], min(self.jobs))
            self.write_jobs(members[1], f"round{number}")
        self.fail_over_and_undo(*members[:2])

    def test_a_named_file_restarts_nothing_at_an_upgrade(self):
        sm1, sm2 = members = self.build().members
        spines = "".join(f"{node.guid:#x}\n" for name, node in self.fabric.cabling.nodes.items()
                         if name.startswith("spine"))
        (roots := self.fabric.path / "roots").write_text(spines)
        for member in members:
            member.programs = OLD
            member.configure(f"routing_engine updn\nroot_guid_file {roots}")
        self.fabric.start()
        sm1.cli("config", "apply")
        pids = [member.opensm_pid() for member in members]
        for member in sm2, sm1:
            with self.undisturbed(sm1, seconds=1):
                self.replace([member], NEW)
                self.fabric.await_ready()
        self.assertEqual([member.opensm_pid() for member in members], pids)
        roots.unlink()
        before = self.fabric.observer.tables()
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.await_quiet(self.fabric.await_ready())
        self.assertEqual(sm2.cli("config", "show", "root_guid_file").stdout, spines)
        self.assertEqual(sm1.log_count("minhop tables") + sm2.log_count("minhop tables"), 0)
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])

    def fail_over_in_a_mix(self, upgraded):
        leader, standby, drained, _ = members = self.begin_with_state(OLD)
        self.change_release([[members[upgraded]], [drained]], NEW)
        for number in range(2):
            self.write_jobs(leader, f"mix{number}")
            self.await_agents(leader)
            leader.kill_opensm()
            leader, standby = self.fabric.await_master(standby), leader
            self.await_state(leader)
            self.assertIn("replaying the saved routes", leader.journal())
        self.assertEqual([member.elections() for member in members], [2, 1, 0, 0])

    def test_an_old_leader_fails_over_to_a_new_standby_and_back(self):
        self.fail_over_in_a_mix(upgraded=1)

    def test_a_new_leader_fails_over_to_an_old_standby_and_back(self):
        self.fail_over_in_a_mix(upgraded=0)

    def test_either_release_applies_files_asks_for_the_role_and_fences_the_other(self):
        leader, standby = self.begin(OLD, NEW)
        for partitions, pkeys in (STORAGE, {0x8042}), (SCRATCH, {0x8042, 0x8043}):
            self.apply(standby, partitions)
            self.assertEqual(self.pkeys(), pkeys)
            self.fabric.await_ready()
            standby.cli("handover")
            self.assertIs(self.fabric.await_ready(), standby)
            standby.freeze()
            self.fabric.await_master(leader)
            self.assertEqual(self.fabric.links.disabled, {(f"leaf0{standby.name[-1]}", 1)})
            standby.thaw()
            self.assertIs(self.fabric.await_ready(), leader)
            leader.cli("handover")
            leader, standby = standby, leader
            self.assertIs(self.fabric.await_ready(), leader)
            self.assertEqual(self.pkeys(), pkeys)

    def test_an_agent_keeps_its_jobs_when_it_changes_release_with_no_leader(self):
        sm1, sm2 = self.begin(OLD, NEW)
        self.write_jobs(sm1, "first")
        self.await_agents(sm1)
        sm1.stop_supervisor()
        sm2.stop_supervisor()
        for agent in self.agents:
            versions = agent.versions()
            agent.kill()
            agent.program = (NEW if agent.program.parent == OLD else OLD) / "smwarden-agent"
            self.assertEqual(agent.start(*self.trust).versions(), versions)
            self.assertEqual([agent.sl("first"), agent.sl("first-ended")], ["1", "0"])

    def interface(self):
        """The routes, the fields of the answers, and each metric with its type and labels."""
        names = set()
        for member in self.fabric.members:
            names |= {"{method} {path} for {access}".format(**route)
                      for route in json.loads(member.get("/v1/routes"))["routes"]}
            for path in "/v1/status", "/v1/jobs", "/v1/qos":
                names |= field_types(json.loads(member.get(path) or "{}"), path)
            names |= set(re.findall(r"(?m)^# TYPE .*", member.get("/metrics")))
            names |= {re.sub(r'="(\\.|[^"\\])*"', "", sample) for sample in member.metrics()}
        return names

    def test_no_released_route_field_or_metric_is_missing(self):
        def after_a_failover():
            master = self.fabric.await_ready(members=members[:2])
            master.kill_opensm()
            successor = self.fabric.await_master(members[master is members[0]])
            self.await_state(successor)
            wait_until(lambda: successor.status()["strangers"], "the stranger is noticed")

        members = self.begin_with_state(OLD)
        self.fabric.plain_opensm("node003")
        after_a_failover()
        released = self.interface()
        self.assertLessEqual({"POST /v1/handover for admin", "/v1/status.members[].role: str",
                              "# TYPE smwarden_qos_hosts_behind gauge"}, released)
        for path, access in NOW_GUARDED.items():
            released ^= {f"GET {path} for open", f"GET {path} for {access}"}
        self.replace(members, NEW)
        after_a_failover()
        try:
            wait_until(lambda: released <= self.interface(), "all that was released is there")
        except AssertionError:
            self.fail(f"missing: {sorted(released - self.interface())}")
