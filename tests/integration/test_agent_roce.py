"""smwarden-agent roce, on a made-up sysfs with stand-ins for dcb and mlnx_qos, which need a
DCB-capable adapter. test_verbs.py runs the rest against a real kernel."""

import re

from qos import AGENT, ROCE_CLASSES, HostTest
from rig import ROOT

# Shows the file "before" until it has been asked to change something.
STAND_IN = """#!/bin/sh
case "$*" in
*show* | "-i eth0") if [ -e changes ]; then cat after; else cat before; fi ;;
*) echo "$*" >>changes ;;
esac
"""

# As STAND_IN, for each interface by itself; a bond refuses, as in the kernel.
BONDED_STAND_IN = r"""#!/bin/sh
dev=$(echo "$*" | sed 's/.* dev \([^ ]*\).*/\1/')
case "$*" in
*bond0*) echo "Attribute read: Operation not supported" >&2; exit 1 ;;
*show*) if [ -e "changes-$dev" ]; then cat after; else cat before; fi ;;
*) echo "$1" >>"changes-$dev" ;;
esac
"""

DCB_BEFORE = """prio-pfc 0:off 1:off 2:off 3:off 4:off 5:off 6:on 7:off
prio-tc 0:1 1:0 2:2 3:3 4:4 5:5 6:6 7:7
tc-tsa 0:vendor 1:vendor 2:vendor 3:vendor 4:vendor 5:vendor 6:vendor 7:vendor
tc-bw 0:0 1:0 2:0 3:0 4:0 5:0 6:0 7:0
"""
DCB_AFTER = """dscp-prio 26:3 34:4 48:6
prio-pfc 0:off 1:off 2:off 3:on 4:on 5:off 6:on 7:off
prio-tc 0:0 1:0 2:0 3:0 4:1 5:0 6:6 7:0
tc-tsa 0:ets 1:ets 2:strict 3:strict 4:strict 5:strict 6:strict 7:strict
tc-bw 0:20 1:80 2:0 3:0 4:0 5:0 6:0 7:0
"""
MLNX_BEFORE = """Priority trust state: pcp
PFC configuration:
\tpriority    0   1   2   3   4   5   6   7
\tenabled     0   0   0   0   0   0   1   0
tc: 0 ratelimit: unlimited, tsa: vendor
\t priority:  1
"""
MLNX_AFTER = """Priority trust state: dscp
dscp2prio mapping:
\tprio:3 dscp:31,30,29,28,27,26,25,24,
\tprio:4 dscp:39,38,37,36,35,34,33,32,
\tprio:6 dscp:55,54,53,52,51,50,49,48,
PFC configuration:
\tpriority    0   1   2   3   4   5   6   7
\tenabled     0   0   0   1   1   0   1   0
tc: 0 ratelimit: unlimited, tsa: ets, bw: 20%
""" + "".join(f"\t priority:  {number}\n" for number in (0, 1, 2, 3, 5, 7)) + """\
tc: 1 ratelimit: unlimited, tsa: ets, bw: 80%
\t priority:  4
tc: 6 ratelimit: unlimited, tsa: strict
\t priority:  6
"""

BOUNCE = "--allow-link-bounce"
DEFAULTS = "sys/kernel/config/rdma_cm/mlx5_0/ports/1"


class Roce(HostTest):
    def setUp(self):
        super().setUp()
        self.agent.hold(self.document(classes=ROCE_CLASSES))
        self.write({"sys/class/infiniband/mlx5_0/ports/1/link_layer": "Ethernet\n",
                    "sys/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/0": "eth0\n",
                    "sys/class/infiniband/mlx5_1/ports/1/link_layer": "InfiniBand\n",
                    f"{DEFAULTS}/default_roce_mode": "IB/RoCE v1\n",
                    f"{DEFAULTS}/default_roce_tos": "0\n",
                    "bin/dcb": STAND_IN, "bin/mlnx_qos": STAND_IN,
                    "before": DCB_BEFORE, "after": DCB_AFTER})

    def write(self, files):
        for name, text in files.items():
            path = self.scratch.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)

    def read(self, name):
        path = self.scratch.path / name
        return path.read_text().splitlines() if path.exists() else []

    def roce(self, *words, status):
        result = self.scratch.run(
            [AGENT, "roce", *words, "--sysfs", "sys", "--state-dir", self.agent.state],
            {"PATH": f"{self.scratch.path}/bin:/usr/bin:/bin"}, check=False)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def test_check_and_dry_run_change_nothing_and_apply_does(self):
        self.assertEqual(self.roce("check", status=1).count("differs"), 5)
        proposed = self.roce("apply", "--dry-run", status=0)
        self.assertEqual(self.read("changes") + self.read(f"{DEFAULTS}/default_roce_tos"), ["0"])
        self.assertIn("link of eth0 down", proposed)
        self.assertIn("nothing is changed", self.roce("apply", status=1))
        self.assertEqual(self.read("changes") + self.read(f"{DEFAULTS}/default_roce_tos"), ["0"])
        self.roce("apply", BOUNCE, status=0)
        self.assertEqual(self.read(f"{DEFAULTS}/default_roce_tos"), ["106"])
        self.assertEqual(self.read(f"{DEFAULTS}/default_roce_mode"), ["RoCE v2"])
        self.assertEqual(self.read("changes"), [
            "app replace dev eth0 dscp-prio 26:3 34:4 48:6",
            "pfc set dev eth0 prio-pfc 3:on 4:on",
            "ets set dev eth0 prio-tc 0:0 1:0 2:0 3:0 4:1 5:0 6:6 7:0 "
            "tc-tsa all:strict 0:ets 1:ets tc-bw all:0 0:20 1:80"])
        for change in self.read("changes"):
            self.assertIn(f"dcb {change}\n", proposed)
        self.assertNotIn("mlx5_1", self.roce("check", status=0))

    def test_mlnx_qos_keeps_other_lossless_priorities(self):
        self.write({"before": MLNX_BEFORE, "after": MLNX_AFTER})
        self.roce("apply", BOUNCE, "--tool", "mlnx_qos", "--device", "mlx5_0/1", status=0)
        self.assertEqual([line.removeprefix("-i eth0 ") for line in self.read("changes")], [
            "--trust dscp", "--dscp2prio set,26,3", "--dscp2prio set,34,4", "--dscp2prio set,48,6",
            "--pfc 0,0,0,1,1,0,1,0",
            "--prio_tc 0,0,0,0,1,0,6,0 --tsa ets,ets,strict,strict,strict,strict,strict,strict "
            "--tcbw 20,80,0,0,0,0,0,0"])

    def test_a_link_that_is_down_needs_no_consent_and_a_terminal_is_asked(self):
        command = f"{AGENT} roce apply --sysfs sys --state-dir {self.agent.state}"
        for answer, changes in ("n\n", 0), ("y\n", 3):
            said = self.scratch.run(["script", "-qec", command, "/dev/null"],
                                    {"PATH": f"{self.scratch.path}/bin:/usr/bin:/bin"},
                                    stdin=answer, check=False).stdout
            self.assertIn("Go on? [y/N]", said)
            self.assertEqual(len(self.read("changes")), changes)
        (self.scratch.path / "changes").unlink()
        self.write({"sys/class/net/eth0/operstate": "down\n"})
        self.roce("apply", status=0)

    def test_the_unit_applies_the_same_again_after_a_boot(self):
        unit = (ROOT / "systemd/smwarden-roce.service").read_text()
        words = re.search(r"ExecStart=\S+ roce (.*)", unit)[1].split()
        self.assertIn("roce.json: No such file", self.roce(*words, status=2))
        self.write({"before": MLNX_BEFORE, "after": MLNX_AFTER})
        self.roce("apply", BOUNCE, "--tool", "mlnx_qos", status=0)
        applied = self.read("changes")
        for gone in self.scratch.path / "changes", self.agent.state / "rail0.qos":
            gone.unlink()
        self.roce(*words, status=0)
        self.assertEqual(self.read("changes"), applied)

    def test_notifications_keep_a_priority_that_the_site_gave_them(self):
        self.write({"before": f"dscp-prio 48:7\n{DCB_BEFORE}"})
        self.assertRegex(self.roce("apply", "--dry-run", status=0), "(?s)48:7\n.* 6:0 7:6 tc-tsa")
        self.assertIn("to congestion notifications",
                      self.roce("check", "--class", "default:48:5:100", status=2))

    def test_a_bond_is_set_through_each_of_its_ports(self):
        self.write({"bin/dcb": BONDED_STAND_IN,
                    "sys/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/0": "bond0.7\n",
                    "sys/class/net/bond0.7/lower_bond0": "",
                    "sys/class/net/bond0/lower_eth0": "", "sys/class/net/bond0/lower_eth1": ""})
        self.roce("apply", BOUNCE, status=0)
        for port in "eth0", "eth1":
            self.assertEqual(self.read(f"changes-{port}"), ["app", "pfc", "ets"])
        self.roce("check", status=0)
        (self.scratch.path / "changes-eth0").unlink()
        self.assertRegex(self.roce("check", status=1),
                         "(?s)mlx5_0/1 eth0 +PFC +differs.*mlx5_0/1 eth1 +PFC +ok")

    def test_a_change_that_does_not_stick_is_a_failure(self):
        self.write({"after": DCB_AFTER.replace("1:80", "1:50"),
                    "sys/class/infiniband/mlx5_0/tc/1/traffic_class": "Global tclass=106\n"})
        output = self.roce("apply", BOUNCE, status=1)
        self.assertIn("FAILED: traffic class 1 does not have 80%", output)
        self.assertIn("overrides every job", output)

    def test_switch_settings_and_bad_arguments(self):
        self.assertRegex(self.roce("switch", status=0), r"priority +34 +4 +on +on +1 +80%")
        self.assertRegex(self.roce("switch", "--class", "default:24:3:100", status=0), "24 +3")
        self.assertIn("add up to 70", self.roce("switch", "--class", "default:24:3:70", status=2))
        self.assertIn("NAME:DSCP", self.roce("check", "--class", "default:24", status=2))
        self.assertIn("no RoCE port", self.roce("check", "--device", "mlx5_1", status=1))
