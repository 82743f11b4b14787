"""A guest's MADs on their way to and from the hub."""

import socket
import struct
from pathlib import Path
from typing import Iterator, NamedTuple, Optional

from .frames import (CLASS, DIRECTED, GSI_QKEY, HOP_COUNT, HOP_POINTER, LID_ROUTED, LOCAL,
                     MELLANOX, PACKET, PATH, PERFORMANCE, SA, TID, Frame, is_answer, is_smp,
                     number)

# Of enum wire_device in wire.h.
UMAD, ISSM, TAP = 0, 1, 4

_CLASSES = DIRECTED, LID_ROUTED, SA, PERFORMANCE, MELLANOX
_UMAD_HEADER = struct.Struct("=5I4s4s2s34x")
# The guest's kernel has the timeouts that count, and sends the retries.
_PATIENCE_MS = 30000


def open_device(directory: Path, host: str, device: int) -> socket.socket:
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.connect(str(directory / "hub.sock"))
    link.send(struct.pack("=I32s32s", device, host.encode(), b"kernel"))
    if link.recv(128)[:4] != bytes(4):
        link.close()
        raise AssertionError(f"cannot attach to {host}: unknown, or ten hosts are in use")
    return link


class _Request(NamedTuple):
    tid: bytes
    local_call: Optional[int]


class Uplink:
    """The hub and ibsim overwrite the half of a TID by which the kernel finds its agent. So each
    request gets a number in the other half, which its retries keep."""

    def __init__(self, directory: Path, host: str) -> None:
        self._umad = open_device(directory, host, UMAD)
        self._numbers: dict[_Request, int] = {}
        self._requests: list[_Request] = []
        self._hubs_requests: dict[bytes, int] = {}  # the hop count that each TID came with
        for agent, mad_class in enumerate(_CLASSES):  # the kernel takes or refuses every method
            self._umad.send(struct.pack("3B16s", agent, mad_class not in (DIRECTED, LID_ROUTED),
                                        mad_class, b"\xff" * 16))

    def has_asked(self, answer: bytes) -> bool:
        """Whether the request came through the hub, where its answer must then go."""
        return answer[TID] in self._hubs_requests

    def send(self, frame: Frame) -> None:
        mad = bytearray(frame.payload)
        if mad[CLASS] not in _CLASSES:
            return
        if mad[CLASS] == DIRECTED:
            mad[HOP_POINTER] = 0  # as ibsim wants it
            mad[HOP_COUNT] = self._hubs_requests.get(frame.payload[TID], mad[HOP_COUNT])
        if not is_answer(mad):
            request = _Request(frame.payload[TID], frame.detail if frame.type == LOCAL else None)
            if request not in self._numbers:
                self._numbers[request] = len(self._requests)
                self._requests.append(request)
            mad[TID] = self._numbers[request].to_bytes(8, "big")
        self._umad.send(_UMAD_HEADER.pack(
            _CLASSES.index(mad[CLASS]), 0, 0 if is_answer(mad) else _PATIENCE_MS, 0, 0,
            frame.dqpn.to_bytes(4, "big"), b"", frame.dlid.to_bytes(2, "big")) + mad)

    def arrivals(self) -> Iterator[Frame]:
        while message := self._umad.recv(512):
            _, timed_out, *_, slid = _UMAD_HEADER.unpack_from(message)
            if not timed_out:
                yield self._frame(bytearray(message[_UMAD_HEADER.size:].ljust(256, b"\0")),
                                  number(slid))

    def _frame(self, mad: bytearray, slid: int) -> Frame:
        if is_answer(mad):
            mad[TID], local_call = self._requests[number(mad[TID][4:])]
            if local_call is not None:
                return Frame(LOCAL, bytes(mad), detail=local_call)
        else:
            self._hubs_requests[bytes(mad[TID])] = mad[HOP_COUNT]
            if mad[CLASS] == DIRECTED and not mad[HOP_COUNT]:
                # The observer asks on the port itself, but that answer would stay in the guest.
                mad[HOP_COUNT] = mad[PATH + 1] = 1
        if mad[CLASS] == DIRECTED:  # as the last switch would leave it
            mad[HOP_POINTER] = 1 if is_answer(mad) else mad[HOP_COUNT]
        qp = int(not is_smp(mad))
        return Frame(PACKET, bytes(mad), slid=slid, sqpn=qp, dqpn=qp, qkey=GSI_QKEY)

    def close(self) -> None:
        self._umad.close()
