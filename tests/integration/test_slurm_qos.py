"""From srun to the job's environment, with Debian's Slurm, the shipped hooks and a real daemon."""

import json
import signal
from pathlib import Path

from qos import Agent, private_network
from qos.slurm import HOOKS, SPANK, Slurm
from rig import FabricTest, wait_until

SHOW = 'export NCCL_IB_SL=1; printenv NCCL_IB_SL; echo "$UCX_IB_SL$UCX_RC_MLX5_SL"'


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
                           f"{self.rails}\nPATH={spy.parent}:$PATH\nGPUS_PER_NODE=2\n"
                           "case $SLURM_JOB_PARTITION in serve) GPUS_PER_NODE=0 ;; esac",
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

    def test_the_prolog_counts_nodes_without_squeue_and_sync_corrects_it(self):
        self.start_slurm()
        self.assertEqual(self.sls("--nodes=2 --gres=gpu:2"), {"1"})
        self.assertEqual(self.sls("--nodes=1 --gres=gpu:2"), {"0"})
        self.assertEqual(self.sls("--partition=serve"), {"1"})
        wait_until(lambda: not self.jobs(), "the epilog has removed them")

        idle = self.sbatch("--nodes=2", "--partition=serve")
        wait_until(lambda: self.jobs() == {idle: 0}, "the partition's own count applies")
        self.slurm.run("scancel", idle)
        half = self.sbatch("--nodes=2", "--gres=gpu:1")
        wait_until(lambda: self.jobs() == {half: 4}, "whole nodes are counted")
        self.assertFalse(self.squeue_runs.exists())
        self.assertEqual(self.sls(f"--jobid={half} --overlap"), {"1"})
        self.slurm.run(self.slurm.hooks / "sync")
        self.assertTrue(self.squeue_runs.exists())
        self.assertEqual(self.jobs(), {half: 2})
        wait_until(lambda: self.sls(f"--jobid={half} --overlap") == {"0"}, "later steps follow")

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
