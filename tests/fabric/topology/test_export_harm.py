"""What must not empty Slurm's topology, and Topograph 1.1's requests."""

import json
import re

from rig import FabricTest, Scratch, request, wait_until


def hosts_in(text):
    return re.findall(r"Nodes=(\S+)", text)


class Harm(FabricTest):
    def setUp(self):
        self.files = self.enterContext(Scratch()).path
        self.conf = self.files / "topology.conf"

    def start_members(self, **export):
        members = self.start(options={"topology": {
            "settle": "200ms", "topograph_paths": [f"{self.files}/graph.json"],
            "exports": [{"path": str(self.conf), "member": "sm1", **export}]}})
        wait_until(self.conf.exists, "the file is written")
        return members

    def report(self, member, hosts):
        self.assertEqual(request("PUT", f"{member.url}/v1/domains", json.dumps({"hosts": hosts}),
                                 member.token("admin"))[0], 200)

    def generate(self, member, body):
        status, uid = request("POST", f"{member.url}/v1/generate", json.dumps(body),
                              member.token("admin"))
        self.assertEqual(status, 202, uid)
        url = f"{member.url}/v1/topology?uid={uid}"
        wait_until(lambda: request("GET", url)[0] != 202, "it is done")
        return request("GET", url)

    def test_the_first_domain_of_a_roll_out_takes_no_host_out_of_the_blocks(self):
        sm1, _ = self.start_members(format="slurm-block", hosts="node[001-016]")
        self.report(sm1, {"node001": "nvl.1"})
        self.await_text(self.conf.read_text, "nvl.1")
        self.assertEqual(hosts_in(self.conf.read_text()), [
            "node001", "node[002-004]", "node[005-008]", "node[009-012]", "node[013-016]"])
        self.report(sm1, {f"node{n:03}": f"nvl.{(n + 3) // 4 + (n == 16)}" for n in range(1, 17)})
        self.await_text(self.conf.read_text, "nvl.5.*Nodes=node016\nBlockSizes=4,8,16\n")

    def test_a_rewrite_that_drops_many_hosts_waits_for_an_acceptance(self):
        sm1, _ = self.start_members(format="slurm-tree")
        own = self.files / "own.conf"

        def export(*more):
            return sm1.cli("topology", "export", "--format=slurm-tree", "--output", str(own), *more,
                           check=False)

        export()
        # An acceptance from before the loss is none of it.
        sm1.cli("topology", "accept")
        before = own.read_text()
        self.assertIn("lose 15 of its 19 hosts", export("--hosts=node[001-004]").stderr)
        self.assertEqual(own.read_text(), before)
        for name in "nfd", "graph", "placement":
            words = [f"--format={name}", f"--output={self.files}/{name}"]
            sm1.cli("topology", "export", *words)
            self.assertIn("lose 15 of its 19 hosts", sm1.cli(
                "topology", "export", *words, "--hosts=node[001-004]", check=False).stderr)

        self.conf.write_text(before + "SwitchName=old Nodes=gone[1-9]\n")
        sm1.cli("topology", "show", "--refresh")
        sm1.cli("config", "reload")
        self.await_text(lambda: sm1.cli("check", check=False).stdout,
                        r"WARNING.*lose 9 of its 28 hosts, gone\[1-9\].*topology accept")
        self.assertIn("gone", self.conf.read_text())
        sm1.cli("topology", "accept")
        wait_until(lambda: self.conf.read_text() == before, "the file is written")
        self.await_text(lambda: sm1.cli("check", check=False).stdout, "OK")
        self.assertEqual(export("--hosts=node[001-004]").returncode, 0)

    def test_hosts_that_are_accepted_as_gone_leave_at_once_and_no_others(self):
        sm1, _ = self.start_members(format="slurm-tree")
        self.fabric.links.unplug("leaf04")
        self.await_text(lambda: sm1.cli("topology", "diff").stdout, "leaf04")
        export = ["topology", "export", "--format=slurm-tree", f"--output={self.files}/own.conf"]
        sm1.cli(*export)
        self.assertEqual(sm1.cli(*export, "--hosts=node[001-004]", check=False).returncode, 1)
        sm1.cli("topology", "accept", "leaf04", "node013", "node014", "node015", "node016")
        wait_until(lambda: "node016" not in self.conf.read_text(), "they leave")
        self.assertIn("lose 15", sm1.cli(*export, "--hosts=node[001-004]", check=False).stderr)
        self.assertIn("wrote", sm1.cli(*export).stdout)

    def test_topographs_accelerator_graph_file_and_look_up(self):
        sm1, _ = self.start_members(format="slurm-tree")
        self.report(sm1, {"node001": "nvl.1"})
        for section, expected in [({"source": "nvidia-smi"}, True), ({"source": "none"}, False),
                                  ({}, False)]:
            _, text = self.generate(sm1, {
                "provider": {"name": "infiniband-bm", "params": {"accelerator": section}},
                "engine": {"params": {"plugin": "topology/block"}}})
            self.assertEqual("nvl.1" in text, expected, text)
        engine = {"name": "graph", "params": {"topologyConfigPath": f"{self.files}/graph.json"}}
        body = {"provider": {"creds": {"a": "b"}}, "engine": engine,
                "nodes": [{"instances": {"node002.site.org": "node002.site.org"}}]}
        self.assertEqual(request("POST", f"{sm1.url}/v1/generate", json.dumps(body))[0], 401)
        self.assertEqual(self.generate(sm1, body), (200, "OK\n"))
        self.assertEqual([each["id"] for each in json.loads(
            (self.files / "graph.json").read_text())["instances"]], ["node002.site.org"])
        self.assertEqual(request("POST", f"{sm1.url}/v1/lookup", json.dumps({"engine": engine})),
                         (200, "OK\n"))
