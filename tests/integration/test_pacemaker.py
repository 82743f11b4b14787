"""The OCF agent: under ocf-tester, and in a two-node Corosync and Pacemaker cluster."""

import os
import re
import signal

from machines import CONFIG, UNIT, MachineTest
from rig import wait_until

AGENT = "/usr/lib/ocf/resource.d/smwarden/smwarden"

COROSYNC = """
totem {
    version: 2
    cluster_name: rig
    crypto_cipher: none
    crypto_hash: none
}
quorum {
    provider: corosync_votequorum
    two_node: 1
}
logging {
    to_syslog: yes
}
system {
    sched_rr: no
    move_to_root_cgroup: no
    allow_knet_handle_fallback: yes
}
nodelist {
""" + "".join(f"""
    node {{
        name: sm{number}
        nodeid: {number}
        ring0_addr: 192.0.2.{number}
    }}
""" for number in (1, 2)) + "}\n"

RESOURCE = "/usr/local/share/doc/smwarden/examples/pacemaker/resource.xml"


class Agent(MachineTest):
    def act(self, machine, action, config=CONFIG):
        result = machine.run(f"OCF_RESKEY_config={config} {AGENT} {action}", check=False)
        return f"{result.returncode} {result.stderr}"

    def test_ocf_tester(self):
        sm1, _ = self.boot(mode="pacemaker")
        self.assertIn("passed all tests", sm1.sh(f"ocf-tester -n sm -o config={CONFIG} {AGENT}"))
        self.assertTrue(sm1.elections())
        self.assertEqual((sm1.opensm_pid(), sm1.pid_of("smwardend")), (None, None))

    def test_mistakes_are_named_and_a_unit_is_found(self):
        sm1, _ = self.boot(mode="observe")
        self.assertRegex(self.act(sm1, "monitor", config=""), "^7 ")
        self.assertRegex(self.act(sm1, "start", config="rail0.yaml"), "^6 .*absolute")
        self.assertRegex(self.act(sm1, "start", config="/none.yaml"), "^2 .*/none.yaml")
        self.assertRegex(self.act(sm1, "validate-all", config="/none.yaml"), "^2 .*/none.yaml")
        self.assertRegex(self.act(sm1, "promote"), "^7 ")
        self.assertRegex(self.act(sm1, "start"), "(?s)^2 .*must say mode: pacemaker")
        self.assertIsNone(sm1.pid_of("smwardend"))

        self.configure(sm1)
        sm1.sh(f"systemctl start {UNIT}")
        self.fabric.await_master(sm1)
        with self.undisturbed(sm1, seconds=1):
            self.configure(sm1, mode="pacemaker")
            sm1.sh(f"systemctl restart {UNIT}")
            self.assertRegex(self.act(sm1, "monitor"), "^8 ")
        self.assertRegex(self.act(sm1, "stop"), "^0 ")
        wait_until(lambda: sm1.unit("ActiveState") == "inactive", "the unit has stopped")
        self.assertIsNone(sm1.opensm_pid())

    def test_a_healthy_master_is_left_alone(self):
        sm1, sm2 = self.boot(mode="pacemaker")
        for machine, action in (sm1, "start"), (sm2, "start"), (sm1, "promote"):
            self.assertRegex(self.act(machine, action), "^0 ")
        self.await_ready(sm1)
        with self.undisturbed(sm1, seconds=1):
            self.assertRegex(self.act(sm2, "promote"), "(?s)^1 .*sm1 is a working master")
            os.kill(sm1.pid_of("smwardend"), signal.SIGKILL)
            self.assertRegex(self.act(sm1, "monitor"), "^8 ")
            self.configure(sm1, mode="typo")
            self.assertRegex(self.act(sm1, "monitor"), "^8 ")
        self.assertEqual(sm2.elections(), 0)
        self.assertRegex(self.act(sm1, "stop"), "^0 ")
        self.assertIsNone(sm1.opensm_pid())


class Cluster(MachineTest):
    def await_promoted(self, machine):
        self.fabric.await_master(machine, timeout=90)
        self.await_text(lambda: machine.sh("crm_mon -1"), rf" Promoted: \[ {machine} \]")

    def score(self, machine):
        found = re.search(r"value=(\d+)", self.machines[0].run(
            f"crm_attribute --promotion=sm-rail0 --node {machine} --query", check=False).stdout)
        return found and int(found[1])

    def test_failover(self):
        sm1, sm2 = self.boot(mode="pacemaker")
        for machine in sm1, sm2:
            machine.path("/etc/corosync/corosync.conf").write_text(COROSYNC)
            machine.sh("systemctl start dbus pacemaker")
        # These machines have no power switch.
        wait_until(lambda: sm1.run("crm_attribute -n stonith-enabled -v false && "
                                   "crm_attribute -n dc-deadtime -v 2s", check=False
                                   ).returncode == 0, "the CIB answers")
        wait_until(lambda: "Online: [ sm1 sm2 ]" in sm1.run("crm_mon -1", check=False).stdout,
                   "the cluster forms", 90)
        sm1.sh(f"cibadmin --create --scope resources --xml-file {RESOURCE} && "
               "crm_resource --wait")
        first = self.fabric.await_master(sm1, sm2)
        second = sm2 if first is sm1 else sm1
        self.await_promoted(first)
        wait_until(lambda: (self.score(first), self.score(second)) ==
                   (10000, 1000 + second.priority), "the scores show a master and a ready standby")

        first.kill_opensm()
        self.await_promoted(second)
        self.await_ready(second)

        sm1.sh(f"crm_resource --resource sm-rail0-clone --move --promoted --node {first}")
        self.await_promoted(first)
        sm1.sh("crm_resource --resource sm-rail0-clone --clear && crm_resource --wait")
        self.await_ready(first)

        second.unplug()
        wait_until(lambda: self.score(second) is None, "a member with no link has no score")
        second.plug()
        self.await_ready(first)

        first.power_off()
        self.await_promoted(second)
