"""The doctor, on routes that a real OpenSM has programmed."""

import json
import re

from rig import FabricTest, Scratch, fat_tree
from rig.shapes import dragonfly_plus, ring

CLASSES = {"qos": {"classes": [{"name": "priority", "sl": 1, "share": 80},
                               {"name": "default", "sl": 0, "share": 20}]}}


class Doctor(FabricTest):
    def setUp(self):
        self.files = self.enterContext(Scratch()).path

    def script(self, name, text):
        (self.files / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.files / name).chmod(0o755)
        return str(self.files / name)

    def prepare(self, units="", **arguments):
        """A fabric whose hosts have a systemctl that lists `units`, whatever this machine runs."""
        self.script("systemctl", f'[ "$1" = list-unit-files ] && echo "{units}"')
        environment = self.build(**arguments).scratch.environment
        environment["PATH"] = f"{self.files}:{environment['PATH']}"
        self.fabric.make_key()
        return self.fabric.members

    def findings(self, result):
        by_check = {}
        for finding in json.loads(result.stdout)["findings"]:
            self.assertEqual(finding["advice"] is None, finding["severity"] == "ok", finding)
            by_check.setdefault(finding["check"], []).append(finding)
        return by_check

    def examine(self, member):
        return self.findings(member.cli("doctor", "--json", check=False))

    def assert_is_cycle(self, lines, lane):
        hops = [re.fullmatch(rf"(\w+)/(\d+) -> (\w+)/(\d+) on VL{lane}", line).groups()
                for line in lines]
        for (near, out, far, far_port), following in zip(hops, hops[1:] + hops[:1]):
            self.assertEqual(self.fabric.cabling.nodes[near].cables[int(out)], (far, int(far_port)))
            self.assertEqual(far, following[0])

    def test_a_ring_has_a_loop_under_minhop(self):
        sm1, _ = self.prepare(topology=ring(6), options=CLASSES)
        self.fabric.start()
        result = sm1.cli("doctor", "--json", check=False)
        self.assertEqual(result.returncode, 2)
        priority, default = self.findings(result)["credit_loops"]
        self.assertIn("credit loop in class priority (SL 1): these 6 links", priority["text"])
        self.assert_is_cycle(priority["details"], 1)
        self.assert_is_cycle(default["details"], 0)

    def test_a_ring_has_none_under_updn(self):
        roots = self.files / "roots"
        roots.write_text("0x0002c90200000001\n")
        _, sm2 = self.prepare(topology=ring(6), options=CLASSES,
                              opensm_conf=f"routing_engine updn\nroot_guid_file {roots}\n")
        self.fabric.start()
        found = self.examine(sm2)
        for check in "credit_loops", "shared_leaf", "opensm_versions", "opensm_options":
            self.assertEqual([finding["severity"] for finding in found[check]], ["ok"], check)
        self.assertFalse({"routes", "competing_service"} & found.keys())

    def test_members_and_options(self):
        sm1, sm2 = self.prepare("opensm.service enabled enabled", topology=fat_tree(4, leaf_size=4),
                                opensm_conf="sweep_on_trap FALSE\n")
        other = self.script("opensm", '[ "$1" = --version ] && exec echo OpenSM 5.19.0.MLNX\n'
                                      'exec /usr/sbin/opensm "$@"')
        self.fabric.write_config(sm2, {"opensm": {"binary": other}})
        self.fabric.start()
        text = sm1.cli("doctor", check=False).stdout
        for expected in ("CRITICAL  opensm.service is enabled on sm2",
                         "To do: on sm1, run `systemctl mask --now opensm.service`",
                         "sm1 and sm2 share the leaf switch leaf01", "sm2: OpenSM 5.19.0.MLNX",
                         "`sweep_on_trap FALSE`", "oversubscribed by up to 3.50:1"):
            self.assertIn(expected, text)

    def test_dragonfly_plus_before_the_first_start(self):
        _, sm2 = self.prepare(topology=dragonfly_plus())
        self.fabric.await_master(self.fabric.plain_opensm("sm1"))
        self.fabric.simulator.hub("firmware", self.fabric.observer.port_info("spine02").lid)
        found = self.examine(sm2)
        self.assertEqual(found["credit_loops"][0]["severity"], "ok")
        self.assertIn("Dragonfly+", found["adaptive_routing"][0]["text"])
        self.assertIn("sideways", found["oversubscription"][0]["details"][-1])
        self.assertIn("sm1 could not be asked", found["members"][0]["text"])
        firmware, = found["firmware"]
        self.assertEqual(firmware["details"], ["12.8.1 on 1: spine02",
                                               "28.39.1002 on 11: leaf[01-06],spine[01,03-06]"])
