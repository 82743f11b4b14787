"""`topology diff --plan`, and director switches, on files."""

import json
import unittest

from rig import Scratch
from rig.dumps import of_cables

LEAF1, LEAF2, SPINE = (f"MF0;{name}:MQM9700/U1" for name in ("leaf1", "leaf2", "spine1"))
CABLES = [(LEAF1, "gpu1 mlx5_0"), (LEAF1, "gpu2 mlx5_0"), (LEAF1, SPINE),
          (LEAF2, "gpu1 mlx5_1"), (LEAF2, "gpu2 mlx5_1"), (LEAF2, SPINE)]
PLAN = """StartDevice,StartPort,EndDevice,EndPort
leaf1,Port 1,gpu1 mlx5_0,Port 1
leaf1,Port 2,gpu2 mlx5_0,Port 1
leaf1,Port 3,spine1,Port 1
leaf2,Port 1,gpu1 mlx5_1,Port 1
leaf2,Port 2,gpu2 mlx5_1,Port 1
leaf2,Port 3,spine1,Port 2
"""
SAME_PLANS = [
    PLAN,
    "\ufeffRow 4, as built\r\n\r\n" + PLAN.replace(",", ";").replace("\n", "\r\n").upper(),
    PLAN + "spine1,Port 1,leaf1,Port 3\nleaf1,Port 9,,\n",
    "rack #,#Fields:StartDevice,StartPort,Where,EndDevice,EndPort,State\n" + "".join(
        f'7,"MF0;{a}:MQM9700/U1",{b},"row 1,\n""top""",{c},{d},Active\n'
        for a, b, c, d in (line.split(",") for line in PLAN.splitlines()[1:])),
    "To\tTo port\tFrom\tFrom port\nleaf1\t1/1\tgpu1.example\tmlx5_0\nleaf1\tIB1/1/2\tgpu2\t\n"
    "leaf1\t3.0\tspine1\tP1\nleaf2\t1\tgpu1\t2\nleaf2\t2\tgpu2\t2\nleaf2\t2/1\tspine1\t1/2\n",
    """# from ibdiagnet
MQM9700 leaf1
   P1 -4x-100G-> HCA_mlx5_1 gpu1 mlx5_0/P1
   P2 -4x-100G-> HCA_mlx5_1 gpu2 mlx5_0/P1
   P3 -> MQM9700 spine1 P1

MQM9700 leaf2 CFG: main=4x
   U1/P1 -4x-100G-> HCA_mlx5_1 gpu1 mlx5_1/P1
   P3 -4x-100G-> MQM9700 spine1 P2

HCA_mlx5_1 gpu2
   mlx5_1/P1 -4x-100G-> MQM9700 leaf2 P2
"""]


class OnFiles(unittest.TestCase):
    def setUp(self):
        self.scratch = self.enterContext(Scratch())

    def run_on(self, cables, *words, plan=PLAN):
        (self.scratch.path / "plan").write_bytes(plan.encode())
        return self.scratch.run(["smwarden", *words, "--from", "-"], check=False,
                                stdin=cables if isinstance(cables, str) else of_cables(cables))

    def diff(self, cables, plan=PLAN):
        result = self.run_on(cables, "topology", "diff", "--plan", "plan", "--exit-code", plan=plan)
        return result.returncode, *(result.stdout + result.stderr).splitlines()


class Plans(OnFiles):
    def test_every_form_of_a_plan_gives_the_same_result(self):
        for plan in SAME_PLANS:
            self.assertEqual(self.diff(CABLES, plan), (0, "no differences"), plan)
            self.assertEqual(self.diff(CABLES[:-1], plan), (
                1, "cable leaf2/3 (panel 2/1) - spine1/2 (panel 1/2) is missing"), plan)

    def test_each_cable_that_is_missing_misplaced_or_extra_is_named_once(self):
        cables = [(LEAF1, "gpu2 mlx5_0"), (LEAF1, "gpu1 mlx5_1"), (LEAF1, SPINE), (LEAF1, SPINE),
                  (LEAF2, "login1 mlx5_0"), (LEAF2, "gpu2 mlx5_1"), (LEAF2, SPINE)]
        result = self.run_on(of_cables(cables).replace("MQM9700", "SB7800").replace("d2f2", "cf08"),
                             "topology", "diff", "--plan", "plan", "--json")
        self.assertEqual([(change["kind"], change["subject"], change["detail"])
                          for change in json.loads(result.stdout)["changes"]], [
            ("cable_missing", "leaf1/1 - gpu1 mlx5_0/Port 1", "the fabric has no gpu1 mlx5_0"),
            ("cable_misplaced", "leaf1/2 - gpu2 mlx5_0/1", "it is leaf1/1 - gpu2 mlx5_0/1"),
            ("cable_misplaced", "leaf2/1 - gpu1 mlx5_1/1", "it is leaf1/2 - gpu1 mlx5_1/1"),
            ("cable_misplaced", "leaf2/3 - spine1/2", "it is leaf2/3 - spine1/3"),
            ("cable_extra", "leaf1/4 - spine1/2", ""),
            ("cable_extra", "leaf2/1 - login1 mlx5_0/1", "")])

    def test_a_plan_of_only_the_switches_calls_no_host_extra(self):
        plan = "".join(line for line in PLAN.splitlines(True) if "gpu" not in line)
        self.assertEqual(self.diff(CABLES, plan), (0, "no differences"))

    def test_split_ports_go_by_their_labels(self):
        cables = [(LEAF1, f"gpu{number} mlx5_0") for number in range(1, 129)]
        labels = [f"{cage}/{port}/{half}" for cage in range(1, 33) for port in (1, 2)
                  for half in (1, 2)]
        labels[78:80] = labels[79], labels[78]
        plan = "switch,port,peer,peer port\n" + "".join(
            f"leaf1,{label},gpu{number},1\n" for number, label in enumerate(labels, 1))
        self.assertEqual(self.diff(cables, plan)[:2], (
            1, "cable leaf1/79 (panel 20/2/1) - gpu80 mlx5_0/1 is on a wrong port: it is "
               "leaf1/80 (panel 20/2/2) - gpu80 mlx5_0/1"))

    def test_a_plan_that_cannot_be_meant_is_refused_with_its_line(self):
        for plan, why in (("a,b,c,d\n", "no row has the headings"),
                          (PLAN.splitlines()[0], "lists no cable"),
                          (PLAN + "leaf1,3,spine1,2\n", "line 8: line 4 has another cable"),
                          (PLAN + "leaf1,2-Jan,spine1,5\n", "line 8: '2-Jan' is no port of leaf1"),
                          (PLAN + "leaf1,,spine1,5\n", "line 8: '' is no port of leaf1"),
                          (PLAN + ",4,spine1,5\n", "line 8: one end of the cable has no device"),
                          (SAME_PLANS[-1] + "P4 -> spine1\n", "line 13: expected")):
            status, message = self.diff(CABLES, plan)
            self.assertEqual(status, 2)
            self.assertIn(why, message)


class Directors(OnFiles):
    @staticmethod
    def director():
        """Each edge switch is cabled to two of its four leaf chips."""
        def chip(name):
            return f"MF0;core:MCS8500/{name}/U1"

        edges = [f"MF0;edge{number}:MQM8700/U1" for number in range(4)]
        return ([(edge, f"n{number}{host} mlx5_0") for number, edge in enumerate(edges)
                 for host in (1, 2)] +
                [(edge, chip(f"L0{(number + step) % 4 + 1}")) for number, edge in enumerate(edges)
                 for step in (0, 1)] +
                [(chip(f"L0{leaf}"), chip(f"S0{spine}")) for leaf in range(1, 5)
                 for spine in (1, 2)])

    def warnings(self, cables):
        findings = json.loads(self.run_on(cables, "doctor", "--json").stdout)["findings"]
        return [found["details"] for found in findings if found["severity"] == "warning"]

    def test_a_director_is_a_tree_and_only_a_link_that_it_lacks_is_named(self):
        self.assertEqual(self.warnings(self.director()), [])
        self.assertEqual(self.warnings(self.director()[:-1]),
                         [["core-L04-U1 has 1 of 2; lacks 1 to core-S02-U1"]])
        lacking = self.director()
        del lacking[8]
        self.assertRegex(str(self.warnings(lacking)), r"^\[\['edge0 has 1 of 2; lacks 1 to core")
        self.assertRegex(self.run_on(self.director(), "topology", "export", "--format",
                                     "slurm-tree").stdout, r"Switches=edge\[0-3\]")
