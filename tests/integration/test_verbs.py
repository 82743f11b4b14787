"""libsmwarden-sl.so: against libibverbs with a made-up device, and on Soft-RoCE in qemu."""

import re

from qos import AGENT, LIBRARY, ROCE_CLASSES, HostTest
from rig import BUILD
from rig.linux.qemu import boot


class Interposing(HostTest):
    def call(self, how, **color):
        result = self.scratch.run([BUILD / f"rig/verbs-{how}"], {"LD_PRELOAD": LIBRARY, **color})
        self.assertEqual(result.stderr, "")
        return result.stdout.splitlines()

    def test_both_kinds_of_caller_are_recolored(self):
        for how in "linked", "dlvsym":
            self.assertEqual(self.call(how, SMWARDEN_SL="1", SMWARDEN_TOS="138"),
                             ["qp 1 138 alt 5 mtu 5", "qp 5 32 alt 1 mtu 5", "ah 1 138"])
            self.assertEqual(self.call(how, SMWARDEN_SL="8", SMWARDEN_SL_MASK="8")[2], "ah 13 32")

    def test_without_a_valid_color_nothing_changes(self):
        for color in {}, {"SMWARDEN_SL": "16"}, {"SMWARDEN_SL": ""}, {"SMWARDEN_SL": "1x"}:
            self.assertEqual(self.call("dlvsym", **color)[::2], ["qp 5 32 alt 5 mtu 5", "ah 5 32"])

    def test_it_needs_glibc_alone_and_exports_three_names(self):
        headers = self.scratch.run(["objdump", "-p", LIBRARY]).stdout
        self.assertEqual(re.findall(r"NEEDED +(\S+)", headers), ["libdl.so.2", "libc.so.6"])
        symbols = self.scratch.run(["nm", "-D", "--defined-only", LIBRARY]).stdout
        self.assertEqual(re.findall(r" T (\w+)", symbols),
                         ["dlvsym", "ibv_create_ah", "ibv_modify_qp"])


MODULES = ["veth", "crc32_generic", "rdma_rxe", "rdma_ucm", "bonding"]

# The two ends are two Soft-RoCE devices, on a veth pair.
GUEST = """
mount -t configfs config /sys/kernel/config
ip link add left type veth peer name right
sysctl() { echo $2 >/proc/sys/net/ipv4/conf/$1; }
end() {
    echo 1 >/proc/sys/net/ipv6/conf/$1/disable_ipv6
    ip address add $2/24 dev $1
    sysctl $1/accept_local 1
    ip link set $1 up
    rdma link add rxe_$1 type rxe netdev $1
}
end left 192.0.2.1
end right 192.0.2.2
ip link set lo up

measure() {
    name=$1
    shift
    tcpdump -Z root -nqvl -c 4 -i right udp port 4791 >$name.capture 2>$name.tcpdump &
    capture=$!
    options="--tclass=32 --sl=5 -x 1 -s 64 -n 20 -F -p $((port += 1))"
    "$@" ib_write_bw -d rxe_left $options &
    until grep -q listening $name.tcpdump && grep -q ":$(printf %04X $port) " /proc/net/tcp*; do
        sleep 0.1
    done
    "$@" ib_write_bw -d rxe_right $options 127.0.0.1 && wait $capture
}
"""


class SoftRoce(HostTest):
    def test_the_jobs_dscp_is_on_the_wire(self):
        state = self.agent.hold(self.document(classes=ROCE_CLASSES)).state
        boot(self.scratch, "guest", MODULES, GUEST + f"""
            port=18500
            measure plain
            measure big {AGENT} run big --state-dir {state} --
            for verb in apply check; do
                {AGENT} roce $verb --device rxe_left --state-dir {state} >$verb.log
            done
            ip link add both type bond
            ip link add one type veth peer name two
            for end in one two; do ip link set $end master both; done
            ip link set both up
            rdma link add rxe_both type rxe netdev both
            {AGENT} roce check --device rxe_both --state-dir {state} >bond.log""").wait(300)

        def seen(name):
            capture = (self.scratch.path / f"{name}.capture").read_text()
            return [int(tos, 16) >> 2 for tos in re.findall(r"tos (0x\w+)", capture)]

        self.assertEqual(seen("plain"), [8] * 4)
        self.assertEqual(seen("big"), [34] * 4)
        self.assertRegex((self.scratch.path / "apply.log").read_text(), "default ToS +set: 106")
        self.assertRegex((self.scratch.path / "check.log").read_text(),
                         "RoCE mode +ok: RoCE v2\n.*default ToS +ok: 106\n.*DCB +unknown")
        self.assertEqual(re.findall(r"rxe_both/1 (\w+) +DCB +unknown: .* show dev (\w+)",
                                    (self.scratch.path / "bond.log").read_text()),
                         [("one", "one"), ("two", "two")])
