"""A real slurmctld loads the exported tree, and Graphviz the exported graph.

SMWARDEN_DUMP names a dump of your own to try with Slurm instead of the generated one.
"""

import json
import os
import unittest
from pathlib import Path

from rig import Scratch, wait_until
from rig.dumps import gpu_cluster

SLURM_CONF = """\
ClusterName=topology
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
StateSaveLocation={path}
SlurmctldPidFile={path}/slurmctld.pid
TopologyPlugin=topology/tree
"""
# Slurm resolves names only if the host has an address other than 127.0.0.1.
SLURMCTLD = ("ip link set lo up && ip address add 192.0.2.1/32 dev lo && hostname localhost && "
             "exec slurmctld -D")


def fields(text):
    return [dict(word.split("=", 1) for word in line.split())
            for line in text.splitlines() if line.startswith("SwitchName=")]


class SlurmTest(unittest.TestCase):
    def setUp(self):
        self.scratch = self.enterContext(Scratch())
        self.dump = self.scratch.path / "dump.txt"

    def failure_logs(self):
        return self.scratch.logs()

    def export(self, form):
        return self.scratch.run(["smwarden", "topology", "export", "--from", self.dump,
                                 "--format", form]).stdout

    def start_slurm(self, hosts, tree):
        path = self.scratch.path
        (path / "topology.conf").write_text(tree)
        (path / "slurm.conf").write_text(SLURM_CONF.format(path=path) + "".join(
            f"NodeName={host} NodeAddr=127.0.0.1\n" for host in hosts)
            + "PartitionName=all Nodes=ALL\n")
        self.scratch.environment["SLURM_CONF"] = str(path / "slurm.conf")
        log = path / "slurmctld.log"
        self.slurmctld = self.scratch.spawn(["unshare", "--net", "--uts", "sh", "-c", SLURMCTLD],
                                            log)
        wait_until(lambda: "Running as primary" in log.read_text(), "slurmctld runs")
        return log

    def scontrol(self, *words):
        return self.scratch.run(["nsenter", "--net", "--uts", "--target", str(self.slurmctld.pid),
                                 "scontrol", *words]).stdout

    def expand(self, hostlist):
        return sorted(self.scontrol("show", "hostnames", hostlist).split())


class Exports(SlurmTest):
    def test_slurm_agrees_with_the_dump(self):
        own = os.environ.get("SMWARDEN_DUMP")
        self.dump.write_text(Path(own).read_text() if own else gpu_cluster(530, rails=2))
        nodes = {node["guid"]: node for node in json.loads(self.export("json"))["nodes"]}
        cabled = {}
        for node in filter(lambda node: "host" in node, nodes.values()):
            cabled.setdefault(node["host"], set()).update(
                nodes[port["peer"]]["name"] for port in node["ports"])
        tree = self.export("slurm-tree")
        log = self.start_slurm(cabled, tree)

        shown = {switch["SwitchName"]: switch for switch in fields(self.scontrol("show", "topo"))}
        written = {switch["SwitchName"]: switch for switch in fields(tree)}
        self.assertEqual(shown.keys(), written.keys())
        merged = dict(line[2:].split("=") for line in tree.splitlines()[1:] if line[0] == "#")
        placed = []
        for name, switch in written.items():
            key = "Nodes" if "Nodes" in switch else "Switches"
            below = self.expand(shown[name][key])
            self.assertEqual(below, self.expand(switch[key]))
            if key == "Nodes":
                leaves = set(self.expand(merged.get(name, name.removesuffix("-hosts"))))
                self.assertEqual([host for host in below if not cabled[host] & leaves], [])
                placed += below
        self.assertEqual(sorted(placed), sorted(cabled))
        root = max(shown.values(), key=lambda switch: int(switch["Level"]))
        self.assertEqual(self.expand(root["Nodes"]), sorted(cabled))
        self.assertNotRegex(log.read_text(), r"(?i)(error|warning).*(switch|topolog)")
        if not own:
            self.assertEqual((root["SwitchName"], root["Level"], len(shown)), ("core0", "2", 20))
            self.assertEqual(shown["rack0017-rail0"]["Nodes"], "gpu[00513-00530]")

    def test_graphviz_reads_the_graph(self):
        self.dump.write_text(gpu_cluster(3, rails=2))
        drawing = self.scratch.run(["dot", "-Tplain"], stdin=self.export("dot")).stdout
        kinds = [line.split()[0] for line in drawing.splitlines()]
        self.assertEqual((kinds.count("node"), kinds.count("edge")), (3 + 2 + 8, 3 * 2 + 2 * 8))
        self.assertIn(" gpu00003 ", drawing)
