"""Generated files, given to smwarden on one fabric and to a plain OpenSM on another."""

import contextlib
import os
import signal
import subprocess

from layouts import Author, policy_partitions
from rig import BUILD, Fabric, FabricTest, fat_tree, wait_until
from rig.waiting import PATIENCE

FILES = int(os.environ.get("RIG_FILES", 50))  # in each test
STEP_LIMIT = 3 * PATIENCE  # for the start, and for each file
POLICY = "qos-ulps\n default : 0\nend-qos-ulps\n"


class Differential(FabricTest):
    def limit_step(self):
        """Not every wait of the rig has a limit, so this one breaks whichever is under way."""
        signal.setitimer(signal.ITIMER_REAL, STEP_LIMIT, PATIENCE)

    def setUp(self):
        signal.signal(signal.SIGALRM, lambda *_: self.fail(f"stuck for {STEP_LIMIT:g} s"))
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)
        self.limit_step()
        topology = fat_tree(8, members=1)
        self.other = self.enterContext(Fabric(topology, members=1))
        self.policy = self.other.path / "policy.conf"
        self.policy.write_text(POLICY)
        conf = f"qos TRUE\nqos_policy_file {self.policy}"
        self.member, = self.start(topology=topology, members=1, opensm_conf=conf)
        self.plain = self.other.plain_opensm(self.member.host, opensm_conf=conf)
        self.other.await_master(self.plain)
        self.guids = {host: self.fabric.cabling.nodes[host].guid
                      for host in self.fabric.observer.tables().hosts}

    def failure_logs(self):
        return f"{super().failure_logs()}\n=== plain OpenSM's fabric\n{self.other.logs()}"

    @contextlib.contextmanager
    def trying(self, seed, sample):
        """The first failure ends the test, since the files after it would meet what it left."""
        self.limit_step()
        try:
            yield
        except Exception as error:
            state = "runs" if self.plain.opensm_pid() else "has died"
            raise AssertionError(f"seed {seed}; plain OpenSM {state}; the file:\n"
                                 f"{sample.text[:3000]}") from error

    def complaints_of_plain(self, text):
        """Has it sweep, and tells whether it logged the text."""
        before, sweeps = self.plain.log_count(text), self.plain.log_count("SUBNET UP")
        self.plain.signal_opensm(signal.SIGHUP)
        wait_until(lambda: self.plain.log_count("SUBNET UP") > sweeps, "plain OpenSM has swept")
        return self.plain.log_count(text) > before

    def predicted_sls(self, paths):
        hosts = sorted(self.guids, key=self.guids.get)
        lines = [f"host {self.guids[host]} {self.fabric.cabling.nodes[host].description}"
                 for host in hosts]
        for host, source, *values in paths:
            lines.append(f"path {hosts.index(source)} {hosts.index(host)} " +
                         " ".join(str(-1 if value is None else value) for value in values))
        said = subprocess.run([BUILD / "rig/path_sls", self.member.opensm_conf,
                               str(self.member.guid)], input="\n".join(lines), text=True,
                              stdout=subprocess.PIPE, check=True).stdout
        return dict(zip(paths, map(int, said.split())))

    def path_sls(self, fabric, paths):
        return {path: fabric.observer.path_sl(*path) for path in paths}

    def compare(self, sample, rejected, read, meant):
        """meant() is what read(fabric) should give for a sound file."""
        before = None if sample.sound else read(self.fabric)
        # A file that is sound may still merge tenants, or end IPoIB.
        result = self.member.cli("config", "apply", "--force", check=False)
        self.assertEqual(result.returncode == 0, sample.sound, result.stdout + result.stderr)
        expected = meant() if sample.sound else before
        self.assertEqual(read(self.fabric), expected)
        if not sample.sound:
            self.assertRegex(result.stderr, r"\.conf:\d+: ")
            self.assertTrue(rejected, "plain OpenSM takes a file that smwarden refuses")
        elif not sample.awkward:
            self.assertFalse(rejected)
            self.assertEqual(read(self.other), expected)

    def partitions(self, first_seed):
        self.policy.write_text("")  # with any policy, no partition's SL would count
        for seed in range(first_seed, first_seed + FILES):
            sample = Author(seed, self.guids, self.member.host).partitions()
            paths = sample.paths * sample.sound
            with self.trying(seed, sample):
                for sm in self.member, self.plain:
                    sm.partitions.write_bytes(sample.text.encode())
                self.compare(
                    sample, self.complaints_of_plain("configuration in error"),
                    lambda fabric: (fabric.observer.tables().pkeys, self.path_sls(fabric, paths)),
                    lambda: (sample.pkeys, self.predicted_sls(paths)))

    def policies(self, first_seed):
        for sm in self.member, self.plain:
            sm.partitions.write_text(policy_partitions(self.guids))
        self.member.cli("config", "apply")
        for seed in range(first_seed, first_seed + FILES):
            sample = Author(seed, self.guids, self.member.host).policy()
            with self.trying(seed, sample):
                self.policy.write_bytes(sample.text.encode())
                rejected = self.complaints_of_plain("parse_policy_file: ERR")
                self.compare(sample, rejected, lambda fabric: self.path_sls(fabric, sample.paths),
                             lambda: self.predicted_sls(sample.paths))
                if rejected:
                    # OpenSM keeps the qos-ulps rules of a policy that it rejects, but frees their
                    # port groups. They join the next policy, where a path query can crash it.
                    self.policy.write_text(POLICY)
                    self.assertFalse(self.complaints_of_plain("parse_policy_file: ERR"))

    def test_partitions(self):
        self.partitions(0)

    def test_more_partitions(self):
        self.partitions(1_000_000)

    def test_policies(self):
        self.policies(0)

    def test_more_policies(self):
        self.policies(1_000_000)
