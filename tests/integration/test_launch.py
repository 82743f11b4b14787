"""A job's class, after what real launches do to it: sshd, and UCX's own file of settings."""

import re

from qos import ROCE_CLASSES, HostTest
from qos.ssh import environment_of_rank
from rig import ROOT


def shipped(side):
    path = f"etc/ssh/{side}_config.d/smwarden.conf"
    return {f"/{path}": (ROOT / path).read_text()}


class Launch(HostTest):
    def setUp(self):
        super().setUp()
        self.agent.hold(self.document(classes=ROCE_CLASSES))
        said = self.scratch.run([self.agent.program, "env", "big", "--format=plain", "--no-preload",
                                 "--state-dir", self.agent.state]).stdout
        self.variables = dict(line.split("=") for line in said.splitlines())

    def test_a_rank_that_ssh_starts_has_every_variable(self):
        def of_rank(*files):
            found = environment_of_rank(self.scratch, self.variables, *files)
            return {name: found[name] for name in self.variables if name in found}

        self.assertEqual(self.variables["NCCL_ENV_PLUGIN"], "none")
        self.assertEqual(of_rank({}, {}), {})
        self.assertEqual(of_rank(shipped("ssh"), shipped("sshd")), self.variables)

    def test_no_setting_in_a_ucx_conf_beats_the_class(self):
        def settings(variables):
            said = self.scratch.run(["ucx_info", "-c"], variables).stdout
            return [set(re.findall(rf"^UCX_\w+_{name}=(.*)", said, re.M))
                    for name in ("SL", "TRAFFIC_CLASS", "AR_ENABLE")]

        (self.scratch.path / "ucx.conf").write_text(
            "UCX_RC_MLX5_SL=5\nUCX_UD_SL=6\nUCX_DC_MLX5_TRAFFIC_CLASS=8\nUCX_IB_AR_ENABLE=yes\n")
        self.assertEqual(settings({"UCX_IB_SL": "1"})[0], {"1", "5", "6"})
        self.assertEqual(settings(self.variables), [{"1"}, {"138"}, {"auto"}])
