"""A guest whose adapters are hosts of the simulated fabric, and its shell."""

import queue
import socket
import subprocess
import time
import unittest
from typing import Optional

from .. import waiting
from ..scratch import BUILD
from ..waiting import wait_until
from .adapter import Adapter
from .qemu import boot
from .relay import Relay

PROGRAMS = BUILD / "rig/linux"
# Emulated on a busy machine, anything is slow. A test that passes does not wait this long.
PATIENCE = 3 * waiting.PATIENCE

_MODULES = ["ib_umad", "ib_ipoib", "rdma_ucm"]
_SCRIPT = """
busybox insmod {programs}/simhca.ko guids={guids} || exit
{programs}/pump <>$(echo /dev/vport*p1) &
busybox ip link set lo up
cd /proc/sys/net/ipv4
echo 0 0 >ping_group_range
for limit in neigh/default/gc_thresh?; do echo 20000 >$limit; done
cd /run
exec 3<>$(echo /dev/vport*p2) 4>$(echo /dev/vport*p3)
sh <&3 >&3 2>&3
"""
_END = "\0"


def require_module() -> None:
    if not (PROGRAMS / "simhca.ko").exists():
        raise unittest.SkipTest("needs `make rig-linux`, and Linux 6.1's image and headers")


class Guest:
    """Creating one starts it, and the first command waits for it. It ends with the fabric.

    IPoIB flushes all of a kernel's ports on one queue, so hosts that use it at the same time need
    a guest each. See boot() for `own_time`.
    """

    def __init__(self, relay: Relay, *hosts: str, own_time: bool = False) -> None:
        require_module()
        fabric = relay.fabric
        self.name = f"guest-{hosts[0]}"
        # Each line that was written to its descriptor 4, and when it came.
        self.reports: list[tuple[float, str]] = []
        self._lines: queue.SimpleQueue[Optional[str]] = queue.SimpleQueue()
        (wire, self._shell, self._reports), far_ends = zip(*(socket.socketpair() for _ in range(3)))
        guids = ",".join(hex(fabric.cabling.nodes[host].guid) for host in hosts)
        boot(fabric.scratch, self.name, _MODULES, _SCRIPT.format(programs=PROGRAMS, guids=guids),
             (PROGRAMS / "release").read_text().strip(), far_ends, own_time)
        for end in far_ends:
            end.close()
        self.adapters = relay.attach(wire, hosts)
        self.adapter = self.adapters[0]
        relay.background(self._read_shell)
        relay.background(self._read_reports)

    def __repr__(self) -> str:
        return self.name

    def _read_shell(self) -> None:
        try:
            for line in self._shell.makefile(errors="replace"):
                self._lines.put(line)
        finally:
            self._lines.put(None)

    def _read_reports(self) -> None:
        for line in self._reports.makefile(errors="replace"):
            self.reports.append((time.monotonic(), line.rstrip("\n")))

    def _next_line(self, script: str) -> str:
        try:
            line = self._lines.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"{self} did not finish: {script}") from None
        assert line is not None, f"{self} has powered off"
        return line

    def run(self, script: str, check: bool = True) -> "subprocess.CompletedProcess[str]":
        """Runs it in the guest's one shell. Errors are in `stdout` too."""
        self._shell.sendall(f"{{ {script}\n}} </dev/null\nprintf '\\0%d\\n' $?\n".encode())
        output = ""
        while _END not in output:
            output += self._next_line(script)
        output, _, status = output.rpartition(_END)
        if check and int(status):
            raise AssertionError(f"in {self}, {script} exited with {int(status)}:\n{output}")
        return subprocess.CompletedProcess(script, int(status), output, "")

    def start_ipoib(self, address: str, adapter: Optional[Adapter] = None) -> float:
        """Brings an interface up in 10.0.0.0/8. Returns when it joined the broadcast group."""
        port = adapter or self.adapter
        joins = len(port.joined)
        self.run(f"busybox ip address add {address}/8 dev {port.interface} && "
                 f"busybox ip link set {port.interface} up")
        return wait_until(lambda: port.joined[joins:], f"{port.host} has joined", PATIENCE)[0]

    def stop_ipoib(self, adapter: Optional[Adapter] = None) -> None:
        interface = (adapter or self.adapter).interface
        self.run(f"busybox ip link set {interface} down && "
                 f"busybox ip address flush dev {interface}")
