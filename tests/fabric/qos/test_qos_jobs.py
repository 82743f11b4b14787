"""Jobs from a scheduler to the hosts' agents, through failovers."""

import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from rig import ROOT, FabricTest, free_port, request, wait_until
from faults import replica

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import Agent, document  # noqa: E402

TOKEN = "a-token-for-jobs-only"


class Jobs(FabricTest):
    def begin(self, members=2, cuttable=False):
        self.port = free_port()
        fabric = self.build(members=members, cuttable=cuttable,
                            options={"qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                             "agent_url": f"http://{{host}}:{self.port}"}})
        self.token = fabric.path / "jobs.token"
        self.token.touch(0o600)
        self.token.write_text(TOKEN)
        fabric.reconfigure({"api": {"job_token_file": str(self.token), "job_token_source": "pbs"}})
        members = fabric.start()
        wait_until(lambda: all(member.status()["qos"]["recoloring"] for member in members),
                   "recoloring begins")
        return members

    def agent(self, host, *options):
        return Agent(self.fabric.scratch, f"{host}:{self.port}").start(
            "--public-key", f"{self.fabric.key_file}.pub", "--pull-interval", "1h", *options)

    def call(self, member, method, path, body=None, token=TOKEN):
        status, text = request(method, member.url + path, body and json.dumps(body), token)
        return status, json.loads(text)

    def jobs(self, member):
        return {job["id"]: job["class"] for job in self.call(member, "GET", "/v1/jobs")[1]["jobs"]}

    def add(self, member, job, gpus, hosts="127.0.0.1", **more):
        """Repeats the report until it is replicated, as a careful scheduler would."""
        body = {"id": job, "gpus": gpus, "hosts": hosts, **more}
        return wait_until(lambda: (reply := self.call(member, "POST", "/v1/jobs", body)[1])
                          .get("replicated") and reply, f"job {job} is replicated")

    def test_an_acknowledged_job_survives_the_leaders_death(self):
        sm1, sm2 = self.begin()
        pushed, elsewhere = self.agent("127.0.0.1"), self.agent("127.0.0.9", "--leader", sm1.url)
        self.assertEqual(self.add(sm2, "big", 256)["class"], "priority")
        self.assertEqual(self.add(sm2, "small", 255)["class"], "default")
        wait_until(pushed.versions, "the push arrives")
        self.assertEqual([pushed.sl("big"), pushed.sl("small")], ["1", "0"])
        wait_until(elsewhere.versions, "the first pull")
        sm1.power_off()
        self.fabric.await_master(sm2)
        wait_until(lambda: pushed.versions()["rig"][0] == sm2.status()["epoch"], "sm2 pushes")
        self.assertEqual(self.jobs(sm2), {"big": "priority", "small": "default"})
        self.assertEqual(pushed.sl("big"), "1")
        said = sm2.cli("job", "add", "late", "--gpus", "512", "--hosts", "127.0.0.1").stdout
        self.assertRegex(said, r"(?s)class priority \(SL1\).*UNREPLICATED")
        wait_until(lambda: elsewhere.sl("late") == "1", "a pull finds the new leader")
        sm2.cli("job", "remove", "big")
        wait_until(lambda: pushed.sl("big") == "0", "the job's end arrives")

    def write(self, member, method, job):
        """Repeats the write until a leader takes it."""
        path, body = (f"/v1/jobs/{job}", None) if method == "DELETE" else (
            "/v1/jobs", {"id": job, "gpus": 1, "hosts": "127.0.0.1"})
        return wait_until(lambda: (reply := self.call(member, method, path, body))[0] == 200
                          and reply[1], f"{member} takes the write")

    def await_jobs(self, member, *jobs):
        wait_until(lambda: sorted(job["id"] for job in self.call(member, "GET", "/v1/jobs")[1]
                                  .get("jobs", [])) == sorted(jobs), f"the jobs are {jobs}")

    def test_a_leader_that_missed_writes_undoes_none(self):
        sm1, sm2, sm3 = self.begin(members=3, cuttable=True)
        self.add(sm1, "ended", 1)
        wait_until(lambda: '"ended"' in replica(sm2, "qos-jobs"), "sm2 has the job")
        self.fabric.network.cut("sm2")
        self.add(sm1, "missed", 1)
        wait_until(lambda: self.write(sm1, "DELETE", "ended")["replicated"], "sm3 has the removal")
        sm3.signal_opensm(signal.SIGSTOP)  # so that sm2 is the one to take over
        sm1.power_off()
        self.fabric.await_master(sm2)
        sm3.signal_opensm(signal.SIGCONT)
        self.assertFalse(self.write(sm2, "POST", "later")["replicated"])
        self.assertEqual(sorted(self.jobs(sm2)), ["ended", "later"])
        self.fabric.network.heal()
        self.await_jobs(sm3, "later", "missed")

    def test_a_job_that_the_leader_never_saw_stays_removed(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.add(sm1, "shared", 1)
        self.fabric.network.cut_streams()
        for job in "ended", "running":
            self.assertFalse(self.write(sm1, "POST", job)["replicated"])
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.fabric.network.heal()
        reply = self.write(sm2, "DELETE", "ended")
        self.assertEqual((reply["removed"], reply["replicated"]), (False, False))
        sm1.power_on()
        self.await_jobs(sm2, "running", "shared")

    def test_a_write_that_waits_when_leadership_ends_is_refused(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.fabric.network.cut_streams()
        writes = []
        with ThreadPoolExecutor(64) as pool:
            def keep_writing():
                job = {"id": "j", "hosts": "n1"}
                writes.append(pool.submit(self.call, sm1, "POST", "/v1/jobs", job))
                return True

            wait_until(lambda: keep_writing() and "j" in self.jobs(sm1), "the leader has the job")
            sm1.kill_opensm()
            wait_until(lambda: keep_writing() and sm1.status()["leader"] != "sm1", "sm1 follows")
        replies = [write.result() for write in writes]
        self.assertFalse([reply for _, reply in replies if reply.get("replicated")])
        self.assertEqual({status for status, reply in replies
                          if "before this was safe" in reply.get("error", "")}, {503})
        self.fabric.network.heal()
        self.fabric.await_master(sm2)
        self.add(sm1, "j", 1)
        self.await_jobs(sm1, "j")

    def test_hosts_that_are_behind_are_named_until_they_return(self):
        sm1, sm2 = self.begin()
        self.agent("127.0.0.1")
        self.add(sm1, "big", 512, "127.0.0.[1-3]")
        wait_until(lambda: "1 of 3 current; behind: 127.0.0.[2-3]" in sm2.cli("qos", "show").stdout,
                   "qos show names them")
        metrics = sm1.get("/metrics")
        self.assertRegex(metrics, r'smwarden_qos_hosts_behind\{.*\} 2\n')
        self.assertRegex(metrics, r'smwarden_qos_host_behind_seconds\{.*host="127.0.0.3"')
        wait_until(self.agent("127.0.0.2").versions, "the push is tried again")
        wait_until(lambda: "80/20 verified; 2 of 3 hosts current (127.0.0.3 behind)"
                   in sm2.cli("status", check=False).stdout, "the standby's status says so")

    def test_the_job_token_does_nothing_else(self):
        sm1, sm2 = self.begin()
        job = {"id": "j", "gpus": 1, "hosts": "127.0.0.1"}
        self.assertEqual(self.call(sm2, "POST", "/v1/jobs", job, token="")[0], 401)
        self.assertEqual(self.call(sm2, "POST", "/v1/jobs", {**job, "hosts": "n[1-"})[0], 400)
        for method, path in (("POST", "/v1/handover"), ("POST", "/v1/qos/verify"),
                             ("POST", "/v1/jobs"), ("POST", "/v1/qos/overrides"),
                             ("PUT", "/v1/qos/overrides/j")):
            self.assertEqual(self.call(sm2, method, path, {**job, "class": "priority"})[0], 403)
        self.call(sm2, "PUT", "/v1/jobs",
                  {"source": "pbs", "jobs": [{**job, "class": "priority"}]})
        self.assertEqual(self.jobs(sm1), {"j": "default"})
        sm2.cli("job", "class", "j", "priority")
        self.add(sm2, "j", 1)
        self.assertRegex(sm1.cli("job", "list").stdout, r"j +priority\* +1 ")
        self.assertTrue(self.call(sm2, "DELETE", "/v1/jobs/j")[1]["removed"])
        self.assertEqual(self.jobs(sm1), {})

    def test_missed_ends_expire_or_are_reconciled_and_new_rules_apply(self):
        sm1, _ = self.begin()
        agent = self.agent("127.0.0.1")
        for job in "ended", "running":
            self.add(sm1, job, 512, source="pbs")
        reply = self.call(sm1, "PUT", "/v1/jobs", {"source": "pbs", "grace_seconds": 0, "jobs": [
            {"id": "running", "gpus": 512, "hosts": "127.0.0.1"}, {"id": "odd"}]})[1]
        self.assertEqual((reply["removed"], reply["refused"]), (1, 1))
        self.add(sm1, "brief", 512, ttl_seconds=1)
        wait_until(lambda: self.jobs(sm1) == {"running": "priority"}, "the brief job expires")
        wait_until(lambda: agent.sl("running") == "1", "the host knows the job")
        self.fabric.write_config(sm1, {"qos": {"rules": [{"min_gpus": 999, "class": "priority"}]}})
        sm1.signal_supervisor(signal.SIGHUP)
        wait_until(lambda: agent.sl("running") == "0", "the new threshold applies")
        self.fabric.write_config(sm1, {"qos": {"rules": []}})
        sm1.signal_supervisor(signal.SIGHUP)
        wait_until(lambda: agent.sl("running") is None, "the host hears that QoS is off")

    def test_thousands_of_jobs_are_reconciled_through_a_standby_and_survive_a_failover(self):
        sm1, sm2 = self.begin()
        self.add(sm1, "ended", 512, source="pbs")
        wanted = {str(number): "default" if number % 10 else "priority" for number in range(3000)}
        reports = [{"id": job, "gpus": 512 if name == "priority" else 8, "hosts": "127.0.0.1"}
                   for job, name in wanted.items()]
        reply = self.call(sm2, "PUT", "/v1/jobs",
                          {"source": "pbs", "grace_seconds": 0, "jobs": reports})[1]
        self.assertEqual((reply["running"], reply["removed"]), (3000, 1))
        self.assertEqual(self.jobs(sm2), wanted)
        self.assertEqual(request("PUT", f"{sm2.url}/v1/jobs", "{", TOKEN)[0], 400)
        self.add(sm1, "1", 8)
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.fabric.await_ready()
        self.assertEqual(self.jobs(sm2), wanted)

    def test_the_leader_goes_above_an_epoch_that_a_host_holds(self):
        sm1, _ = self.begin()
        agent, scratch = self.agent("127.0.0.1"), self.fabric.scratch
        forged = document(scratch, "stranger", cluster="rig", epoch=900)
        self.assertEqual(request("PUT", f"{sm1.url}/v1/qos/document", forged)[0], 403)
        shutil.copy(self.fabric.key_file, scratch.path / "key")
        self.assertEqual(agent.push(document(scratch, cluster="rig", epoch=40, jobs={}))[0], 200)
        with self.undisturbed(sm1, seconds=0.5):
            self.add(sm1, "big", 512)
            wait_until(lambda: agent.sl("big") == "1", "the host accepts the leader's document")
        self.assertEqual(sm1.status()["epoch"], 41)
