"""Lane tables on a simulated fabric, as OpenSM programs them and smpquery reads them."""

import json
import re
import signal
from pathlib import Path

from lanes import RULES, await_verified
from qos_torus import torus, torus_conf
from rig import FabricTest, mad, wait_until

SET, VL_ARBITRATION = 2, 0x18
OPENSMS_SL2VL = {(*range(8), *range(7), 7)}
THREE = {"classes": [{"name": "inference", "sl": 2, "share": 60},
                     {"name": "training", "sl": 1, "share": 30},
                     {"name": "default", "sl": 0, "share": 10}]}


def qos(member, *words):
    return json.loads(member.cli("qos", *words, "--json", check=False).stdout)


class Tables(FabricTest):
    def smpquery(self, *words):
        return self.fabric.run("node001", ["smpquery", "-D", *words]).stdout

    def sl2vl(self, route, port):
        rows = re.findall(r"^ports:.*: (\|.*)", self.smpquery("sl2vl", route, port), re.MULTILINE)
        return {tuple(map(int, re.findall(r"\d+", row))) for row in rows}

    def vlarb(self, route, port):
        """The low and the high table, as OpenSM's options spell them."""
        rows = [[int(number, 16) for number in re.findall(r"0x\w+", line)]
                for line in self.smpquery("vlarb", route, port).splitlines() if line[0] in "VW"]
        return [",".join(f"{lane}:{weight}" for lane, weight in zip(*rows[at:at + 2]) if weight)
                for at in (0, 2)]

    def assert_planned(self, plan):
        tables = {entry["ports"]: entry for entry in plan["tables"]}
        for kind, route, port in (("adapters", "0", "0"), ("switch ports", "0,1", "2"),
                                  ("switch ports", "0,1", "6"), ("switch ports", "0,1,6", "3")):
            self.assertEqual(self.sl2vl(route, port), {tuple(tables[kind]["sl2vl"])})
            self.assertEqual(self.vlarb(route, port), [tables[kind]["vlarb_low"], ""])

    def test_the_tables_match_the_plan_before_and_after_a_failover(self):
        sm1, sm2 = self.start(options={"qos": RULES}, opensm_conf="qos_swe_vlarb_high 0:255\n")
        await_verified(sm1)
        plan = qos(sm2, "plan")
        self.assertEqual(plan["tables"][0]["vlarb_low"], "0:64,1:64,1:64,1:64,1:64")
        self.assert_planned(plan)
        self.assertRegex(sm1.cli("qos", "plan").stdout,
                         r"(?s)priority +VL1 +80.0% +80.0%.*model.*qos_swe_vlarb_high 0:255")
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        verification = await_verified(sm2)
        self.assertEqual((verification["ports"], verification["matching"]), (54, 54))
        self.assert_planned(plan)
        self.assertEqual(qos(sm2, "plan")["options"], plan["options"])

    def reconfigure(self, **options):
        for member in self.fabric.members:
            self.fabric.write_config(member, {"qos": options})
            member.signal_supervisor(signal.SIGHUP)

    def test_qos_is_turned_on_and_off_under_a_running_master(self):
        sm1, _ = self.start(options={"qos": {**RULES, "plan_only": True}})
        plan, pid = qos(sm1, "plan"), sm1.opensm_pid()
        self.assertEqual((plan["note"], self.vlarb("0,1", "2")[1]),
                         ("It is not in force: qos.plan_only is set.", "0:4"))
        self.reconfigure(plan_only=False)
        await_verified(sm1)
        self.assert_planned(plan)
        self.reconfigure(rules=[], plan_only=False)
        wait_until(lambda: self.sl2vl("0,1", "2") == OPENSMS_SL2VL, "OpenSM's own tables are back")
        self.assertEqual(sm1.opensm_pid(), pid)

    def test_a_new_plan_causes_no_sweep_until_the_pause_ends(self):
        sm1, _ = self.start(options={"qos": {**RULES, "plan_only": True}})
        before = self.sl2vl("0,1", "2")
        sm1.cli("pause", "on")
        with self.undisturbed(sm1):
            self.reconfigure(plan_only=False)
            wait_until(lambda: sm1.status()["qos"]["state"] == "ready", "the plan is made")
            sm1.cli("qos", "verify", check=False)
        self.assertEqual(self.sl2vl("0,1", "2"), before)
        sm1.cli("pause", "off")
        await_verified(sm1)
        self.assert_planned(qos(sm1, "plan"))

    def test_verify_names_a_port_that_differs(self):
        sm1, sm2 = self.start(options={"qos": RULES})
        await_verified(sm1)
        self.await_quiet(sm1)
        sm2.cli("qos", "verify", "--all-pairs")
        with self.fabric.simulator.port("observer") as port:
            port.require(mad.directed((1,), VL_ARBITRATION, 1 << 16 | 2, SET, bytes([0, 9])))
        result = sm2.cli("qos", "verify", check=False)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"53 of 54 .*\n +leaf04/2: the low-priority table is 0:9, ")
        self.assertEqual(sm1.metrics()['smwarden_qos_ports_differing{cluster="rig"}'], 1)
        wait_until(lambda: "leaf04/2" in sm1.cli("status", check=False).stdout, "status names it")

    def test_links_bounce_only_with_consent(self):
        sm1, _ = self.start(options={"qos": THREE}, opensm_conf="max_op_vls 2\n")
        plan = qos(sm1, "plan")
        self.assertEqual((plan["state"], plan["bounce"]["count"]), ("refused", 27))
        self.assertIn("leaf01/1: from 2 to 4 lanes", sm1.cli("qos", "plan", check=False).stdout)
        self.assertRegex(self.smpquery("portinfo", "0"), r"OperVLs:\.+VL0-1\n")
        self.assertFalse(qos(sm1, "show")["recoloring"])
        self.reconfigure(allow_link_bounce=True)
        await_verified(sm1)
        self.assertRegex(self.smpquery("portinfo", "0"), r"OperVLs:\.+VL0-3\n")
        self.assert_planned(plan)

    def test_an_engine_that_owns_the_sl_keeps_its_tables(self):
        sm1, _ = self.start(options={"qos": RULES}, opensm_conf="routing_engine lash\nqos TRUE\n")
        self.assertRegex(sm1.cli("qos", "show", check=False).stdout, "NOT recolored: .* lash")
        self.assertEqual(self.sl2vl("0,1", "6"), OPENSMS_SL2VL)

    def test_the_engine_that_runs_counts_and_not_the_one_configured(self):
        # Without its own configuration file torus-2QoS fails, and minhop routes.
        sm1, _ = self.start(options={"qos": RULES}, opensm_conf="routing_engine torus-2QoS\n")
        await_verified(sm1)
        plan = qos(sm1, "plan")
        self.assertEqual((plan["engine"], plan["sl_mask"]), ("minhop", 15))
        self.assert_planned(plan)

    def build_torus(self, engine):
        fabric = self.build(topology=torus(), options={"qos": RULES})
        (fabric.path / "torus.conf").write_text(torus_conf())
        for member in fabric.members:
            member.configure(f"routing_engine {engine}\ntorus_config {fabric.path}/torus.conf\n")
        return fabric

    def test_lanes_are_learned_from_an_engine_that_chooses_them(self):
        # No Dragonfly+ engine is at hand, so a copy of OpenSM runs torus-2QoS under that name.
        fabric = self.build_torus("dfp2")
        program = Path("/usr/sbin/opensm").read_bytes()
        renamed = fabric.path / "opensm"
        renamed.write_bytes(program.replace(b"torus-2QoS\0", b"dfp2".ljust(11, b"\0")))
        renamed.chmod(0o755)

        def configure(sl):
            classes = [{"name": "priority", "sl": sl, "share": 80},
                       {"name": "default", "sl": 0, "share": 20}]
            for member in fabric.members:
                # That engine also rewrites the weights on the four ports that lead to hosts.
                fabric.write_config(member, {"opensm": {"binary": str(renamed)},
                                             "qos": {"classes": classes, "tolerated_ports": 4}})

        configure(sl=1)
        sm1, sm2 = fabric.start()
        wait_until(lambda: "choose from: SL0 on VL0,2; SL3 on VL1,3; SL8 on VL4,6"
                   in sm1.status()["qos"]["reason"], "overlapping lanes are refused")
        configure(sl=8)
        for member in sm1, sm2:
            member.signal_supervisor(signal.SIGHUP)
        await_verified(sm1)
        self.assertEqual(self.vlarb("0,1", "1")[0], "0:64,2:64,4:255,6:255,1:1,3:1,5:1,7:1")
        self.assertIn((2, 3) * 4 + (6, 7) * 4, self.sl2vl("0,1", "1"))

    def test_a_torus_keeps_its_sl2vl_and_gets_weights(self):
        sm1, _ = self.build_torus("torus-2QoS").start()
        await_verified(sm1)
        self.assertEqual(qos(sm1, "show")["classes"][0]["sl"], 8)
        self.assertEqual(self.sl2vl("0,1", "1"),
                         {(0, 1) * 4 + (4, 5) * 4, (2, 3) * 4 + (6, 7) * 4})
        self.assertEqual(self.vlarb("0,1", "1"),
                         ["0:64,1:64,2:64,3:64,4:255,5:255,6:255,7:255", ""])
        self.assertEqual(self.vlarb("0,1", "5"), ["0:64,1:255", ""])

    def test_plan_needs_no_daemon(self):
        sm1, _ = self.build(options={"qos": THREE}, opensm_conf="ar_sl_mask 0x3\n").members
        self.fabric.make_key()
        self.assertRegex(sm1.cli("qos", "plan").stdout,
                         r"(?s)inference +VL1 +60.0%.*adaptive routing off for class inference")
