"""Two Soft-RoCE devices in a guest, and the packets between them."""

import re

from rig import Scratch

MODULES = ["veth", "crc32_generic", "rdma_rxe", "rdma_ucm", "bonding"]

# `measure NAME COMMAND...` runs each end under that command.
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


def dscps(scratch: Scratch, name: str) -> list[int]:
    capture = (scratch.path / f"{name}.capture").read_text()
    return [int(tos, 16) >> 2 for tos in re.findall(r"tos (0x\w+)", capture)]
