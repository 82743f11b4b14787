"""libsmwarden-sl.so: against libibverbs with a made-up device, and on Soft-RoCE in qemu."""

import re

from qos import AGENT, LIBRARY, ROCE_CLASSES, HostTest
from qos.soft_roce import GUEST, MODULES, dscps
from rig import BUILD
from rig.linux.qemu import boot


class Interposing(HostTest):
    def call(self, how, layer="InfiniBand", **color):
        (port := self.scratch.path / "ports/1").mkdir(parents=True, exist_ok=True)
        (port / "link_layer").write_text(f"{layer}\n")
        result = self.scratch.run([BUILD / f"rig/verbs-{how}", self.scratch.path],
                                  {"LD_PRELOAD": LIBRARY, **color})
        self.assertEqual(result.stderr, "")
        return result.stdout.splitlines()

    def test_both_kinds_of_caller_are_recolored(self):
        for how in "linked", "dlvsym":
            self.assertEqual(self.call(how, SMWARDEN_SL="1", SMWARDEN_TOS="138"),
                             ["qp 1 138 alt 5 mtu 5", "qp 5 32 alt 1 mtu 5", "ah 1 138"])
            self.assertEqual(self.call(how, SMWARDEN_SL="8", SMWARDEN_SL_MASK="8")[2], "ah 13 32")

    def test_on_ethernet_the_sl_is_the_classs_priority_or_the_jobs_own(self):
        for color, on_ethernet in [({"SMWARDEN_PRIORITY": "4"}, "ah 4 32"), ({}, "ah 5 32"),
                                   ({"NCCL_IB_SL": "3", "CALLERS_SL": "1"}, "ah 3 32")]:
            self.assertEqual([self.call("dlvsym", layer, SMWARDEN_SL="1", **color)[2]
                              for layer in ("InfiniBand", "Ethernet")], ["ah 1 32", on_ethernet])

    def test_without_a_valid_color_nothing_changes(self):
        for color in {}, {"SMWARDEN_SL": "16"}, {"SMWARDEN_SL": ""}, {"SMWARDEN_SL": "1x"}:
            self.assertEqual(self.call("dlvsym", **color)[::2], ["qp 5 32 alt 5 mtu 5", "ah 5 32"])

    def test_it_needs_glibc_alone_and_exports_three_names(self):
        headers = self.scratch.run(["objdump", "-p", LIBRARY]).stdout
        self.assertEqual(re.findall(r"NEEDED +(\S+)", headers), ["libdl.so.2", "libc.so.6"])
        symbols = self.scratch.run(["nm", "-D", "--defined-only", LIBRARY]).stdout
        self.assertEqual(re.findall(r" T (\w+)", symbols),
                         ["dlvsym", "ibv_create_ah", "ibv_modify_qp"])


class SoftRoce(HostTest):
    def test_the_jobs_dscp_is_on_the_wire(self):
        state = self.agent.hold(self.document(classes=ROCE_CLASSES)).state
        boot(self.scratch, "guest", MODULES, GUEST + f"""
            port=18500
            measure unchecked {AGENT} run big --state-dir {state} --
            {AGENT} roce apply --tool none --state-dir {state} >apply.log
            measure big {AGENT} run big --state-dir {state} --
            {AGENT} roce check --tool dcb --device rxe_left --state-dir {state} >check.log
            ip link add both type bond
            ip link add one type veth peer name two
            for end in one two; do ip link set $end master both; done
            ip link set both up
            rdma link add rxe_both type rxe netdev both
            {AGENT} roce check --tool dcb --device rxe_both --state-dir {state} >bond.log
            """).wait(300)

        self.assertEqual(dscps(self.scratch, "unchecked"), [8] * 4)
        self.assertEqual(dscps(self.scratch, "big"), [34] * 4)
        self.assertRegex((self.scratch.path / "apply.log").read_text(), "default ToS +set: 106")
        self.assertRegex((self.scratch.path / "check.log").read_text(),
                         "RoCE mode +ok: RoCE v2\n.*default ToS +ok: 106\n.*DCB +unknown")
        self.assertEqual(re.findall(r"rxe_both/1 (\w+) +DCB +unknown: .* show dev (\w+)",
                                    (self.scratch.path / "bond.log").read_text()),
                         [("one", "one"), ("two", "two")])
