"""A wall clock that is stepped, or wrong, changes only the labels on events."""

import json

from faults import Faults, FaultTest
from rig import wait_until


class Clocks(FaultTest):
    def jobs(self, member):
        listing = wait_until(lambda: (result := member.cli("job", "list", "--json", check=False))
                             .returncode == 0 and result.stdout, "a leader lists the jobs")
        return [job["id"] for job in json.loads(listing)["jobs"]]

    def outlast_a_brief_job(self, member):
        """Shows that expiry has run, and still works."""
        member.cli("job", "add", "brief", "--gpus", "1", "--hosts", "127.0.0.1", "--ttl", "1s")
        wait_until(lambda: "brief" not in self.jobs(member), "the brief job expires")

    def test_steps_move_nothing_and_expire_no_job(self):
        sm1, sm2 = self.begin()
        host = Faults(self.fabric.path / "nothing", self.fabric.path)
        agent = self.start_agent(host)
        self.add_job(sm1, "0")
        with self.undisturbed(sm1):
            for turn, days in enumerate((30, -90, 60), 1):
                self.faults[sm1].step_clock(days)
                self.faults[sm2].step_clock(-days)
                host.step_clock(2 * days)
                self.outlast_a_brief_job(sm1)
                self.assertEqual(self.jobs(sm2), list(map(str, range(turn))))
                sm1.stop_supervisor()
                sm1.start()
                self.fabric.await_ready()
                self.add_job(sm2, str(turn))
                wait_until(lambda: agent.sl(str(turn)) == "1", "the host takes the document")
        self.assertEqual(self.fabric.links.ever_disabled, [])
        events = json.loads(sm1.journal())["events"]
        self.assertEqual([event["seq"] for event in events], list(range(1, len(events) + 1)))
        self.assertNotEqual([event["time"] for event in events],
                            sorted(event["time"] for event in events))

    def test_jobs_survive_a_failover_to_a_member_whose_clock_is_wrong(self):
        sm1, sm2 = self.begin()
        self.faults[sm2].step_clock(30)
        self.add_job(sm1, "big")
        for old, new in (sm1, sm2), (sm2, sm1):
            old.kill_opensm()
            self.fabric.await_master(new)
            self.fabric.await_ready()
            self.outlast_a_brief_job(new)
            self.assertEqual(self.jobs(new), ["big"])
