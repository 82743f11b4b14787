"""From srun to the job's environment, with Debian's Slurm, the shipped hooks and a real daemon."""

import json
import signal
from pathlib import Path

from qos import Agent, private_network
from qos.slurm import HOOKS, SPANK, Slurm
from rig import FabricTest, request, wait_until

SHOW = 'export NCCL_IB_SL=1; printenv NCCL_IB_SL; echo $UCX_IB_SL $UCX_RC_MLX5_SL'


class SlurmJobs(FabricTest):
    def setUp(self):
        self.enterContext(private_network())
        rules = [{"partition": "serve", "class": "priority"}, {"min_gpus": 3, "class": "priority"}]
        # Both nodes are this machine, and share one agent.
        fabric = self.build(options={"qos": {"rules": rules, "agent_url": "http://127.0.0.1:9471"}})
        self.sm1, self.sm2 = fabric.start()
        self.agent = Agent(fabric.scratch, "127.0.0.1:9471")
        self.agent.start("--public-key", f"{fabric.key_file}.pub")
        token = fabric.path / "jobs.token"
        self.sm1.cli("token", "jobs", "slurm", "--output", str(token))
        self.rails = (f"RAILS='{token} {self.sm2.url} {self.sm1.url}'\n"
                      f"PUBLIC_KEY={fabric.key_file}.pub")
        wait_until(lambda: self.sm1.status()["qos"]["recoloring"], "recoloring begins")

    def start_slurm(self):
        """As docs/guide/slurm.md says. The hooks find an squeue that leaves a trace."""
        spy = Path(self.fabric.script("squeue", 'echo >>"$0.runs"; exec /usr/bin/squeue "$@"'))
        self.squeue_runs = Path(f"{spy}.runs")
        self.slurm = Slurm(self.fabric.scratch,
                           f"{self.rails}\nPATH={spy.parent}:$PATH\nGPUS_PER_NODE=2",
                           "prolog-slurmctld", "epilog-slurmctld")
        self.slurm.plug(f"{SPANK} state-dir={self.agent.state}")

    def sls(self, options):
        """Every SL that the tasks see, although the user asks for SL1 in three ways."""
        return set(self.slurm.run("srun", *options.split(), "sh", "-c", SHOW,
                                  NCCL_IB_SL="1", UCX_RC_MLX5_SL="1").split())

    def sbatch(self, *options):
        return self.slurm.run("sbatch", "--parsable", *options, "--wrap=sleep 600").strip()

    def jobs(self):
        return {job["id"]: job["gpus"] for job in json.loads(self.sm1.get("/v1/jobs"))["jobs"]}

    def test_the_prolog_asks_squeue_only_where_the_size_decides_the_class(self):
        self.start_slurm()
        self.assertEqual(self.sls("--nodes=1 --gres=gpu:2"), {"0"})
        self.assertEqual(self.sls("--partition=serve --nodes=2"), {"1"})
        self.assertFalse(self.squeue_runs.exists())
        self.assertEqual(self.sls("--nodes=2 --gres=gpu:2"), {"1"})
        self.assertEqual(self.sls("--nodes=2"), {"0"})
        self.assertEqual(self.sls("--nodes=2 --gres=gpu:1"), {"0"})
        wait_until(lambda: not self.jobs(), "the epilog has removed them")

        small = self.sbatch("--gres=gpu:1")
        wait_until(lambda: self.jobs() == {small: 2}, "a whole node is counted")
        self.slurm.run(self.slurm.hooks / "sync")
        self.assertEqual(self.jobs(), {small: 1})

    def test_an_estimate_that_squeue_cannot_confirm_earns_nothing(self):
        self.start_slurm()
        self.fabric.script("squeue", "echo down >&2; exit 1")
        large = self.sbatch("--nodes=2", "--gres=gpu:2")
        self.await_text(lambda: self.sm1.cli("job", "list").stdout,
                        rf"{large} +default .*may be larger: squeue failed: down")

    def test_two_clusters_with_the_same_job_ids_leave_each_other_alone(self):
        def other(*jobs):
            body = {"source": "slurm", "scheduler": "other", "grace_seconds": 0,
                    "jobs": [{"id": each, "gpus": 8, "hosts": "gpu9"} for each in jobs]}
            self.assertEqual(request("PUT", f"{self.sm1.url}/v1/jobs", json.dumps(body),
                                     self.sm1.token("jobs", "slurm"))[0], 200)

        self.start_slurm()
        other(1, 2)
        self.assertEqual(self.sls("--nodes=1 --gres=gpu:1"), {"0"})
        ours = self.sbatch("--nodes=2", "--gres=gpu:2")
        wait_until(lambda: self.jobs() == {"1": 8, "2": 8, f"test.{ours}": 4}, "all are known")
        self.slurm.run(self.slurm.hooks / "sync")
        self.assertEqual(self.jobs(), {"1": 8, "2": 8, "test.2": 4})
        other()
        self.assertEqual(self.jobs(), {"test.2": 4})
        self.assertEqual(self.sls(f"--jobid={ours} --overlap"), {"1"})
        self.slurm.run("scancel", ours)
        wait_until(lambda: not self.jobs(), "the epilog has removed it")

    def test_a_full_table_takes_a_list_that_replaces_it(self):
        for first, count in (0, 9000), (10000, 900):
            jobs = [{"id": first + number, "hosts": "gpu1"} for number in range(count)]
            _, answer = request("PUT", f"{self.sm1.url}/v1/jobs",
                                json.dumps({"source": "slurm", "grace_seconds": 0, "jobs": jobs}),
                                self.sm1.token("jobs", "slurm"))
            self.assertEqual(json.loads(answer)["running"], count, answer)

    def test_the_task_prolog_and_a_hooks_conf_without_gpus_per_node(self):
        self.slurm = Slurm(self.fabric.scratch,
                           f"{self.rails}\nSTATE_DIR={self.agent.state}\nunset GPUS_PER_NODE",
                           *HOOKS)
        self.assertEqual(self.sls("--nodes=2 --gres=gpu:2"), {"1"})
        self.assertEqual(self.sls("--nodes=2 --gres=gpu:1 --job-name=|gres/gpu=999|"), {"0"})
        self.assertEqual(self.sls("--gpus=3"), {"1"})
        self.assertEqual(self.sls("--partition=serve"), {"1"})
        wait_until(lambda: not self.jobs(), "the epilog has removed them")

        job = self.sbatch("--ntasks=4", "--gpus-per-task=1")
        wait_until(lambda: self.jobs() == {job: 4}, "the prolog reports the batch job")
        self.sm1.cli("job", "remove", job)
        self.slurm.run(self.slurm.hooks / "sync")
        self.assertEqual(self.jobs(), {job: 4})

    def test_with_everything_frozen_a_job_still_runs_and_no_node_drains(self):
        self.start_slurm()
        self.assertEqual(self.sls("--nodes=1"), {"0"})
        for member in self.sm1, self.sm2:
            member.signal_supervisor(signal.SIGSTOP)
        self.agent.process.send_signal(signal.SIGSTOP)
        self.assertEqual(self.sls("--nodes=2 --gres=gpu:2"), {"0"})
        self.slurm.await_idle()
