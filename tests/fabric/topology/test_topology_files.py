"""The topology commands on files, with no daemon and no configuration."""

import json
import unittest

from rig import Scratch
from rig.dumps import gpu_cluster


class Files(unittest.TestCase):
    def setUp(self):
        self.scratch = self.enterContext(Scratch())

    def write(self, name, text):
        (self.scratch.path / name).write_text(text)
        return name

    def topology(self, *words, stdin=""):
        return self.scratch.run(["smwarden", "topology", *words], stdin=stdin, check=False)

    def test_what_is_left_out_is_reported(self):
        dump = "$ ibnetdiscover\n" + gpu_cluster(3).replace("gpu00002 mlx5_0", "MT4129 ConnectX7")
        result = self.topology("export", "--format", "hostfile", "--from", "-", stdin=dump)
        self.assertEqual((result.returncode, result.stdout), (0, "gpu00001\ngpu00003\n"))
        self.assertIn("line 1 ignored", result.stderr)
        self.assertIn("on rack0001-rail0/2", result.stderr)
        names = self.write("names", '0x0002c90300000002 "found"\n')
        result = self.topology("export", "--format", "hostfile", "--from", "-",
                               "--node-name-map", names, stdin=dump)
        self.assertEqual(result.stdout, "found\ngpu00001\ngpu00003\n")

    def test_a_truncated_file_needs_consent(self):
        dump = gpu_cluster(40)
        cut = self.write("cut", dump[:dump.index("\nCa")])
        result = self.topology("export", "--format", "slurm-tree", "--from", cut)
        self.assertEqual((result.returncode != 0, result.stdout), (True, ""))
        self.assertIn("truncated", result.stderr)
        result = self.topology("export", "--format=slurm-tree", "--from", cut, "--allow-incomplete")
        self.assertEqual(result.returncode, 0)
        self.assertIn("Nodes=gpu[00033-00040]", result.stdout)

    def test_two_files_are_compared(self):
        old = self.write("old", gpu_cluster(2))
        saved = self.write("old.json", self.topology("export", "--format", "json", "--from",
                                                     old).stdout)
        self.assertEqual(self.topology("diff", old, saved, "--exit-code").returncode, 0)
        slower = self.write("new", gpu_cluster(2).replace("4xNDR", "2xNDR", 1))
        result = self.topology("diff", saved, slower, "--json")
        self.assertEqual([(change["kind"], change["detail"])
                          for change in json.loads(result.stdout)["changes"]],
                         [("link_degraded", "4xNDR to 2xNDR")])

    def test_show_and_doctor(self):
        dump = self.write("dump", gpu_cluster(64, rails=2))
        summary = json.loads(self.topology("show", "--from", dump, "--json").stdout)
        self.assertEqual((summary["counts"]["hosts"], summary["counts"]["adapters"]), (64, 128))
        self.assertEqual([tier["oversubscription"] for tier in summary["tiers"]], [4, None])
        self.assertRegex(self.topology("show", "--from", dump).stdout,
                         r"rack0002-rail1 .* gpu\[00033-00064\]")
        self.assertIn("oversubscribed by up to 4.00:1",
                      self.scratch.run(["smwarden", "doctor", "--from", dump]).stdout)

    def test_a_placement_is_exported_to_a_file_only_on_success(self):
        out = self.scratch.path / "out"

        def export(text, path=out):
            return self.topology("export", "--format", "slurm-block", "--from", "-",
                                 "--output", path, stdin=text)

        self.assertIn("wrote", export("hosts=n[1-4] tiers=a,b domain=d\n").stdout)
        self.assertIn("line 2: n1 is also in line 1", export("hosts=n1\nhosts=n1\n").stderr)
        self.assertEqual(export("").returncode, 1)
        self.assertIn("not a regular file", export("hosts=n1\n", self.scratch.path).stderr)
        self.assertIn("# block001=d\nBlockName=block001 Nodes=n[1-4]\n", out.read_text())
        self.assertIn("has no cables",
                      self.topology("show", "--from", "-", stdin="hosts=n1\n").stderr)

    def test_labelling_goes_on_after_a_missing_node_and_then_fails(self):
        script = self.topology("export", "--format", "k8s-labels", "--from", "-",
                               stdin="hosts=n1 tiers=a\nhosts=n2 tiers=b\n").stdout
        for missing, status in ("n1", 1), ("n3", 0):
            kubectl = f'kubectl() {{ echo "$4"; [ "$4" != {missing} ]; }}\n'
            result = self.scratch.run(["sh"], stdin=kubectl + script, check=False)
            self.assertEqual((result.stdout, result.returncode), ("n1\nn2\n", status))

    def test_mistakes_are_named(self):
        dump = self.write("dump", gpu_cluster(2))
        for words, cause in [(["--from", dump], "slurm-tree, slurm-block"),
                             (["--from", dump, "--format", "xml"], 'unknown format "xml"'),
                             (["--from", "absent", "--format", "dot"], "absent: No such file"),
                             (["--from", self.write("empty", ""), "--format", "dot"], "no switch"),
                             (["--from", dump, "--format", "slurm-yaml", "--partition", "a"],
                              "NAME=PLUGIN")]:
            result = self.topology("export", *words)
            self.assertEqual((result.returncode != 0, result.stdout), (True, ""), words)
            self.assertIn(cause, result.stderr)

    def test_large_files_are_read_or_refused_in_bounded_memory(self):
        def nodes(count, ports):
            return "".join(f'Ca {ports} "H-{guid:x}"\n' for guid in range(1, count + 1))

        def as_json(node, count, between):
            return ('{"kind":"smwarden-topology","version":1,"nodes":[\n' +
                    between.join(node.replace("N", f"{n + 1:x}") for n in range(count)) + "\n]}")

        adapter = '{"guid":"N","kind":"adapter","port_count":250}'
        for text, said in [(nodes(200000, 1), "200,?000"),
                           (nodes(200001, 1), "more than 200000 nodes"),
                           (nodes(16000, 250), "16,?000"),
                           (nodes(200000, 250), "more than 4000000 ports"),
                           (as_json(adapter, 16001, ",\n"), "more than 4000000 ports"),
                           (as_json("{}", 10 ** 6, ","), r"nodes\[0\] has a bad"),
                           (as_json("[" + "{}," * 10 ** 7 + "{}]", 1, ""), "limit of 1 MiB"),
                           ("{" + " " * 2 ** 25 + "}", "this JSON is not from"),
                           (None, "limit of 268435456 bytes")]:
            result = self.scratch.run(
                ["prlimit", f"--as={2 ** 30}", "smwarden", "topology", "show", "--from",
                 self.write("large", text) if text else "/dev/zero"], check=False)
            self.assertEqual(result.returncode, 0 if ",?" in said else 1, result.stderr)
            self.assertRegex(result.stderr if result.returncode else result.stdout, said)
