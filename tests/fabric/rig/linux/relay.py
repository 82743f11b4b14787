"""The guests' wire. MADs go to the hub, unless they are for another guest. Those, and all data,
are carried here, to wherever the simulated switches' tables lead."""

import math
import queue
import socket
import threading
import time
import traceback
from datetime import datetime
from typing import TYPE_CHECKING, Callable, Collection, Optional, Sequence

from .. import mad
from .adapter import Adapter
from .frames import (ATTRIBUTE, CAPS, CLASS, DIRECTED, HOP_COUNT, HOP_POINTER, LID_ROUTED, LOCAL,
                     MELLANOX, PATH, PERFORMANCE, PERMISSIVE_LID, RETURN_PATH, Frame, is_answer,
                     number, read_frames)
from .neighbours import Neighbours

if TYPE_CHECKING:
    from ..fabric import Fabric

# Reading a group's tree would hold up every packet, so one in use is renewed in the background.
_TREE_REFRESH_SECONDS = 0.25
_TREE_LIFE_SECONDS = 2


class Relay:
    """Close it before its fabric. What it sees of the SA and the ports is in relay.log."""

    def __init__(self, fabric: "Fabric") -> None:
        self.fabric = fabric
        self.adapters: dict[str, Adapter] = {}
        self._neighbours: Optional[Neighbours] = None
        self._multicasts: queue.SimpleQueue[tuple[str, Frame]] = queue.SimpleQueue()
        self._trees: dict[tuple[str, int], tuple[float, set[str]]] = {}
        self._stale_trees: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
        self._failures: list[str] = []
        self._closed = False
        self.background(self._carry_multicasts)
        self.background(self._refresh_trees)

    def note(self, text: str) -> None:
        with open(self.fabric.path / "relay.log", "a") as log:
            print(f"{datetime.now():%H:%M:%S.%f} {text}", file=log)

    def background(self, work: Callable[[], None]) -> None:
        """Runs it in a thread. If it fails, so does close()."""
        def guarded() -> None:
            try:
                work()
            except Exception:
                if not self._closed:
                    self._failures.append(traceback.format_exc())
                    self.note(self._failures[-1])

        threading.Thread(target=guarded, daemon=True).start()

    def attach(self, wire: socket.socket, hosts: Sequence[str]) -> list[Adapter]:
        """Connects a guest, whose module has an adapter for each of `hosts`, in that order."""
        outbox: queue.SimpleQueue[Frame] = queue.SimpleQueue()
        adapters = [Adapter(self.fabric, host, index, outbox.put, self.note)
                    for index, host in enumerate(hosts)]
        self.adapters = {**self.adapters, **dict(zip(hosts, adapters))}

        def write() -> None:
            while True:
                wire.sendall(outbox.get().encode())

        def read() -> None:
            for frame in read_frames(wire.makefile("rb")):
                self._take(adapters[frame.device], frame)

        for adapter in adapters:
            self.background(adapter.follow_port)
            self.background(adapter.follow_hub)
        self.background(write)
        self.background(read)
        return adapters

    def add_neighbours(self, hosts: Sequence[str]) -> None:
        """See neighbours.py. The hosts must have their LIDs."""
        self._neighbours = Neighbours(self.fabric.cabling, hosts,
                                      self.fabric.observer.tables().lids)

    def _take(self, sender: Adapter, frame: Frame) -> None:
        if frame.type == CAPS:
            sender.set_capabilities(frame.detail)
        elif frame.type == LOCAL:
            sender.uplink.send(frame._replace(dlid=sender.port.lid))
        elif frame.dqpn == 0:
            if not self._carry_sm_info(sender, frame):
                sender.uplink.send(frame)
        elif frame.is_multicast():
            self._multicasts.put((sender.host, frame))
        elif frame.dqpn == 1:
            self._carry_mad(sender, frame)
        else:
            self._hand_out(frame, self._receivers(sender.host, frame.dlid))

    def _receivers(self, sender: str, lid: int) -> list[str]:
        """One node, or none."""
        return self.fabric.simulator.hub("receiver", sender, lid)

    def _guest_at(self, sender: Adapter, lid: int) -> Optional[Adapter]:
        return self.adapters.get("".join(self._receivers(sender.host, lid)))

    def _carry_mad(self, sender: Adapter, frame: Frame) -> None:
        """Between guests it keeps what the hub would lose: its P_Key, and RMPP."""
        sender.note_sent(frame)
        is_firmwares = frame.payload[CLASS] in (PERFORMANCE, MELLANOX)
        receiver = None if is_firmwares else self._guest_at(sender, frame.dlid)
        if receiver and not sender.uplink.has_asked(frame.payload):
            receiver.deliver(frame)
        else:
            sender.uplink.send(frame)

    def _carry_sm_info(self, sender: Adapter, frame: Frame) -> bool:
        """Between guests, so that a kernel with no SM refuses it, where ibsim would be silent."""
        smp = bytearray(frame.payload)
        if number(smp[ATTRIBUTE]) != mad.SM_INFO or sender.uplink.has_asked(frame.payload):
            return False
        if smp[CLASS] == LID_ROUTED:
            receiver = self._guest_at(sender, frame.dlid)
        else:
            receiver = self.adapters.get(self._walk(sender.host, smp))
        if receiver:
            slid = PERMISSIVE_LID if smp[CLASS] == DIRECTED else frame.slid
            receiver.deliver(frame._replace(payload=bytes(smp), slid=slid))
        return bool(receiver)

    def _walk(self, node: str, smp: bytearray) -> str:
        """Does the switches' part to a directed SMP. Returns where it ends, or nothing."""
        cabling, hops, returns = self.fabric.cabling, smp[HOP_COUNT], is_answer(smp)
        for hop in range(hops, 0, -1) if returns else range(1, hops + 1):
            port = smp[(RETURN_PATH if returns else PATH) + hop]
            if port not in cabling.nodes[node].cables or (node, port) in cabling.down:
                return ""
            node, arrival = cabling.nodes[node].cables[port]
            if not returns:
                smp[RETURN_PATH + hop] = arrival
        smp[HOP_POINTER] = 1 if returns else hops
        return node

    def _tree(self, sender: str, lid: int, oldest: float) -> set[str]:
        read_at, receivers = self._trees.get((sender, lid), (-math.inf, set()))
        if time.monotonic() - read_at > oldest:
            receivers = self.fabric.observer.group_reaches(sender, lid)
            self._trees[sender, lid] = time.monotonic(), receivers
        return receivers

    def _refresh_trees(self) -> None:
        while True:
            self._tree(*self._stale_trees.get(), _TREE_REFRESH_SECONDS)

    def _carry_multicasts(self) -> None:
        while True:
            sender, frame = self._multicasts.get()
            self._hand_out(frame, self._tree(sender, frame.dlid, _TREE_LIFE_SECONDS))
            self._stale_trees.put((sender, frame.dlid))

    def _hand_out(self, frame: Frame, receivers: Collection[str]) -> None:
        for host, adapter in self.adapters.items():
            if host in receivers:
                adapter.deliver(frame)
        if self._neighbours and (answer := self._neighbours.answer(frame, receivers)):
            neighbour, reply = answer
            self._hand_out(reply, self._receivers(neighbour, reply.dlid))

    def close(self) -> None:
        self._closed = True
        for adapter in self.adapters.values():
            adapter.close()
        assert not self._failures, "\n".join(["the relay failed:", *self._failures])
