"""The firmware of a guest's adapter: it follows its simulated port, and raises events as mlx5's
does. A change of the SM LID alone raises none."""

import enum
import math
import select
import socket
import threading
import time
from typing import TYPE_CHECKING, Callable, Iterable, Optional

from .. import mad
from .frames import (ATTRIBUTE, CLASS, LOCAL, METHOD, PACKET, PORT, SA, SA_DATA, SMP_DATA, STATUS,
                     Frame, is_answer, number)
from .uplink import ISSM, TAP, Uplink, open_device

if TYPE_CHECKING:
    from ..fabric import Fabric

# No Set announces that a link has dropped.
_LINK_POLL_SECONDS = 0.1
_IS_SM = 2
_GID_PREFIX, _REREGISTER_BYTE = slice(8, 16), 51
_GET_RESPONSE, _NO_AGENT = 0x81, 0xc
_BROADCAST_GROUP = bytes.fromhex("ff12401bffff0000 00000000ffffffff")


class Event(enum.IntEnum):
    """Of the kernel's enum ib_event_type."""

    PORT_ACTIVE = 9
    PORT_ERR = 10
    LID_CHANGE = 11
    PKEY_CHANGE = 12
    CLIENT_REREGISTER = 17
    GID_CHANGE = 18


def _is_about_broadcast(packet: bytes) -> bool:
    return (number(packet[ATTRIBUTE]) == mad.MULTICAST_RECORD
            and packet[SA_DATA:].startswith(_BROADCAST_GROUP))


class Adapter:
    """The lists hold times, on time.monotonic()."""

    def __init__(self, fabric: "Fabric", host: str, index: int, to_guest: Callable[[Frame], None],
                 note: Callable[[str], None]) -> None:
        self.host, self.interface, self.device = host, f"ib{index}", f"sim{index}"
        self.reregistered: list[float] = []
        self.joins_sent: list[float] = []  # for the broadcast group, retries included
        self.joined: list[float] = []
        self.refused: list[float] = []  # by the kernel of a port that has no SA
        self.sm_lid = 0  # at which its kernel last asked the SA
        self._directory, self._index, self._to_guest, self._note = (
            fabric.path, index, to_guest, note)
        self._info, self._pkeys = bytes(64), b""
        self.port = mad.PortInfo.parse(self._info)
        self._reading = threading.Lock()
        self._issm: Optional[socket.socket] = None
        self._tap = open_device(fabric.path, host, TAP)
        self._own = fabric.simulator.port(host)
        self.uplink = Uplink(fabric.path, host)
        self._read_port(with_keys=True)

    def deliver(self, frame: Frame) -> None:
        if frame.type == PACKET and frame.dqpn == 1 and frame.payload[CLASS] == SA:
            self._note_sa("from", frame.slid, frame.payload)
            self._record_answer(frame.payload)
        self._to_guest(frame._replace(device=self._index))

    def note_sent(self, frame: Frame) -> None:
        if frame.dqpn == 1 and frame.payload[CLASS] == SA:
            self._note_sa("to", frame.dlid, frame.payload)
            if not is_answer(frame.payload):
                self.sm_lid = frame.dlid
            if frame.payload[METHOD] == mad.SET and _is_about_broadcast(frame.payload):
                self.joins_sent.append(time.monotonic())

    def _note_sa(self, direction: str, lid: int, packet: bytes) -> None:
        """Leaves out the path queries that go well, which would drown the rest."""
        attribute, status = number(packet[ATTRIBUTE]), number(packet[STATUS])
        what = f"attribute {attribute:#x}"
        if attribute == mad.MULTICAST_RECORD:
            what = "group " + socket.inet_ntop(socket.AF_INET6, packet[SA_DATA:][:16])
        elif not status:
            return
        self._note(f"{self.host}: {direction} LID {lid}, method {packet[METHOD]:#x}, {what}"
                   + (f", status {status:#x}" if status else ""))

    def _record_answer(self, packet: bytes) -> None:
        if packet[METHOD] != _GET_RESPONSE:
            return
        if number(packet[STATUS]) == _NO_AGENT:
            self.refused.append(time.monotonic())
        elif not number(packet[STATUS]) and _is_about_broadcast(packet):
            self.joined.append(time.monotonic())

    def registrations(self, start: float) -> list[tuple[float, float]]:
        """From each order to register again until it was back in the broadcast group."""
        return [(told, next((at for at in self.joined if at > told), math.inf))
                for told in self.reregistered if told > start]

    def has_registered_since(self, start: float) -> bool:
        return any(joined < math.inf for _, joined in self.registrations(start)[-1:])

    def set_capabilities(self, capabilities: int) -> None:
        if capabilities & _IS_SM and not self._issm:
            self._issm = open_device(self._directory, self.host, ISSM)
            self._note(f"{self.host}: sets IsSM")
        elif self._issm and not capabilities & _IS_SM:
            self._issm.close()
            self._issm = None
            self._note(f"{self.host}: clears IsSM")

    def follow_hub(self) -> None:
        for frame in self.uplink.arrivals():
            if frame.type == LOCAL and number(frame.payload[ATTRIBUTE]) == mad.PORT_INFO:
                self._read_port()  # whoever has set its own port must find that in sysfs
            self.deliver(frame)

    def follow_port(self) -> None:
        while True:
            if not select.select([self._tap], [], [], _LINK_POLL_SECONDS)[0]:
                self._read_port()
            elif not (order := self._tap.recv(256)):
                return
            elif number(order[ATTRIBUTE]) == mad.PKEY_TABLE:
                self._read_port(with_keys=True)
            elif number(order[ATTRIBUTE]) == mad.PORT_INFO:
                # ibsim does not keep this bit.
                asked = order[SMP_DATA + _REREGISTER_BYTE] & 0x80
                self._read_port([Event.CLIENT_REREGISTER] if asked else [])

    def _read_port(self, ordered: Iterable[Event] = (), with_keys: bool = False) -> None:
        with self._reading:
            info, pkeys = self._own.require(mad.directed((), mad.PORT_INFO)), self._pkeys
            if with_keys:
                pkeys = b"".join(self._own.require(mad.directed((), mad.PKEY_TABLE, block))
                                 for block in (0, 1))
            old, new = self.port, mad.PortInfo.parse(info)
            changes = {Event.PORT_ACTIVE: old.state != "active" == new.state,
                       Event.PORT_ERR: old.state == "active" != new.state,
                       Event.LID_CHANGE: old.lid != new.lid,
                       Event.PKEY_CHANGE: pkeys != self._pkeys,
                       Event.GID_CHANGE: info[_GID_PREFIX] != self._info[_GID_PREFIX]}
            events = {*ordered, *(event for event, changed in changes.items() if changed)}
            if Event.CLIENT_REREGISTER in events:
                self.reregistered.append(time.monotonic())
            if events or old.sm_lid != new.sm_lid:
                self._note(f"{self.host}: LID {new.lid}, SM LID {new.sm_lid}; raises "
                           f"{' '.join(event.name for event in events) or 'nothing'}")
            if events or info != self._info:
                self.deliver(Frame(PORT, info + pkeys, detail=sum(1 << each for each in events)))
            self._info, self._pkeys, self.port = info, pkeys, new

    def close(self) -> None:
        if self._issm:
            self._issm.close()
        self._tap.close()
        self._own.close()
        self.uplink.close()
