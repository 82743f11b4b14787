"""What `config apply` says beforehand."""

import os
import pty
import subprocess

from rig import wait_until
from test_apply import ISOLATING, ApplyTest


class Preview(ApplyTest):
    def on_terminal(self, member, answer):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        os.write(ours, answer)
        command = [member.programs / "smwarden", "-c", member.config, "--node", member.name,
                   "config", "apply"]
        result = subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, timeout=60)
        return result.returncode, os.read(ours, 65536).decode()

    def test_a_dry_run_names_hosts_and_doubts_and_changes_nothing(self):
        sm1, sm2 = self.start()
        sm2.configure("sweep_intervall 30\nsweep_interval 20\nrouting_engine ftree",
                      ISOLATING + self.tenant("red", 0x10, "node002") +
                      f"blue=0x8010 : {self.guid('node003') - 1:#x}, 0x1234;\n")
        with self.undisturbed(sm1, seconds=0):
            said = sm2.cli("config", "apply", "--dry-run", check=False).stdout
        for line in (r"Default \(0x7fff\): from full to limited: .* other ports",
                     r"red \(0x0010\): from no member to full: node002",
                     "takes as it runs: sweep_interval", "need a restart .*routing_engine",
                     "routes will move", "one handover", r"did you mean sweep_interval\?",
                     "Fault .*blue has the P_Key of red", "is the node GUID of node003",
                     "0x0+1234 is not a port on the fabric"):
            self.assertRegex(said, line)
        self.assertEqual(self.pkeys(), {0xffff})

    def test_values_that_opensm_misreads_and_a_limited_master_are_named(self):
        sm1, = self.start(members=1)
        sm1.configure("sweep_on_trap yes\nforce_link_speed 200\nsweep_interval 010\nsm_sl 0x1\n"
                      "port_shifting TRUE", "Default=0x7fff, ipoib : SELF=full, ALL=limited;")
        said = sm1.cli("config", "apply", "--dry-run", check=False).stdout
        for line in ("'sweep_on_trap yes' for FALSE", "'force_link_speed 200' for 15",
                     "'sweep_interval 010' for 8", "cannot reach the SA"):
            self.assertIn(line, said)
        self.assertEqual((said.count("Warning"), said.count("Fault")), (3, 1), said)

    def test_an_unknown_engine_is_refused(self):
        sm1, _ = self.start()
        sm1.configure("routing_engine ftre")
        self.refuses(sm1, "config", "apply", because="no engine ftre; did you mean ftree")

    def test_a_terminal_is_asked_before_membership_is_taken_away(self):
        sm1, _ = self.start()
        sm1.configure(partitions=ISOLATING)
        status, said = self.on_terminal(sm1, b"n\n")
        self.assertIn("takes membership away", said)
        self.assertEqual((status, self.pkeys()), (1, {0xffff}))
        self.assertEqual((self.on_terminal(sm1, b"y\n")[0], self.pkeys()), (0, {0x7fff}))

    def test_a_tenant_from_another_member_is_not_lost_unawares(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        sm2.configure(partitions=ISOLATING + self.tenant("red", 0x10, "node002"))
        sm2.cli("config", "apply")
        self.await_text(lambda: sm2.cli("status").stdout, "files of sm1 are behind")
        sm1.configure(partitions=ISOLATING + self.tenant("blue", 0x20, "node003"))
        self.refuses(sm1, "config", "apply", "--dry-run",
                     because=r"undoes what was applied on sm2.*red \(0x0010\)")
        sm1.cli("config", "pull")
        self.assertIn("blue", (sm1.directory / "partitions.conf.before-pull").read_text())
        self.assertIn(str(sm1.partitions), sm1.opensm_conf.read_text())
        sm1.configure(partitions=sm1.partitions.read_text() + self.tenant("blue", 0x20, "node003"))
        self.assertNotIn("undoes", sm1.cli("config", "apply").stdout)
        self.assertEqual([self.pkeys(), self.pkeys("node003")],
                         [{0x7fff, 0x8010}, {0x7fff, 0x8020}])

    def test_a_standby_knows_of_a_host_that_has_just_come(self):
        self.build(partitions=ISOLATING).links.unplug("node002")
        sm1, sm2 = self.fabric.start()
        self.fabric.links.plug("node002")
        wait_until(lambda: self.fabric.observer.port_info("node002", 1).lid, "node002 has a LID")
        sm2.configure(partitions=ISOLATING + self.tenant("red", 0x10, "node002"))
        said = sm2.cli("config", "apply", "--dry-run").stdout
        self.assertIn("from no member to full: node002", said)
        self.assertNotIn("not a port", said)

    def test_a_group_that_is_no_longer_defined_is_named(self):
        sm1, = self.start(members=1, partitions=f"{ISOLATING}red=0x10, ipoib : ALL=full;\n"
                                                "gone=0x20, ipoib : ALL=full;\n")
        sm1.configure(partitions=f"{ISOLATING}red=0x10 : ALL=full;\n"
                                 "Default=0x7fff : mgid=ff12::1\n;\n")
        said = sm1.cli("config", "apply", "--dry-run", check=False).stdout
        self.assertRegex(said, r"Fault +red \(0x0010\) loses ipoib")
        self.assertRegex(said, r"Change +Default \(0x7fff\) gains a multicast group")
        self.assertEqual((said.count("loses"), said.count("gains")), (1, 1))

    def test_what_a_policy_names_in_vain_is_named(self):
        sm1, = self.start(members=1)
        (policy := sm1.directory / "policy.conf").write_text(
            "port-groups\n port-group\n name: g\n partition: Default, bleu\n"
            f" port-guid: {self.guid('node002'):#x}, {self.guid('node003') - 1:#x}, 0x10-0x20\n"
            " end-port-group\nend-port-groups\n"
            "qos-ulps\n default : 0\n any, pkey 0xffff, 0x77 : 1\nend-qos-ulps\n")
        sm1.configure(f"qos_policy_file {policy}")
        self.assertIn("ignores the QoS policy without 'qos TRUE'",
                      sm1.cli("config", "apply", "--dry-run").stdout)
        sm1.configure(f"qos TRUE\nqos_policy_file {policy}")
        said = sm1.cli("config", "apply", "--dry-run").stdout
        for line in ("line 4: no partition is called bleu", "line 5: .* node GUID of node003",
                     "line 10: names 0x0077"):
            self.assertRegex(said, f"Warning +QoS policy, {line}")
        self.assertEqual(said.count("Warning"), 3, said)

    def test_paths_that_get_another_sl_are_named(self):
        sm1, = self.build(members=1).members
        red = "Default=0x7fff : ALL=full;\n" + self.tenant("red", 0x10, "node002", "node003")
        sm1.configure("qos TRUE", red)
        self.fabric.start()
        policy = sm1.directory / "policy.conf"
        sm1.configure(f"qos TRUE\nqos_policy_file {policy}", red.replace("0x10", "0x10, sl=1"))
        self.assertEqual(sm1.cli("config", "apply").stdout.splitlines()[0].split(maxsplit=1)[1],
                         "SL 0 becomes 1 on new paths from node002 mlx5_0, node003 mlx5_0 to "
                         "node002 mlx5_0, node003 mlx5_0, in red (0x0010)")
        policy.write_text(f"qos-ulps\n default : 0\n any, pkey 0x10 : 1\n sdp : 4\n"
                          f" srp, target-port-guid {self.guid('node005'):#x} : 2\nend-qos-ulps\n")
        said = sm1.cli("config", "apply").stdout
        self.assertIn("SL 0 becomes 2 on new paths from any host to node005 mlx5_0, in Default "
                      "(0x7fff)\n", said)
        self.assertRegex(said, "SL 0 becomes 4 .* any host to any host, .* for some services")
        self.assertEqual(said.count("SL"), 2, said)
        path_sl = self.fabric.observer.path_sl
        self.assertEqual([path_sl("node005"), path_sl("node003", "node002", 0x10),
                          path_sl("node002", service=0x10016)], [2, 1, 4])
