"""The other end of frame.h, and what the relay reads in a MAD."""

import struct
from typing import BinaryIO, Iterator, NamedTuple

PACKET, PORT, LOCAL, CAPS = range(4)
GSI_QKEY = 0x80010000
PERMISSIVE_LID = 0xffff

DIRECTED, LID_ROUTED, SA, PERFORMANCE, MELLANOX = 0x81, 0x01, 0x03, 0x04, 0x0a
# Offsets in a MAD.
CLASS, METHOD, HOP_POINTER, HOP_COUNT, SA_DATA, SMP_DATA, PATH, RETURN_PATH = (
    1, 3, 6, 7, 56, 64, 128, 192)
STATUS, TID, ATTRIBUTE = slice(4, 6), slice(8, 16), slice(16, 18)

_TRAP_REPRESS = 7
_HEADER = struct.Struct("<HBBIHHIIIHBB16s16s")


class Frame(NamedTuple):
    type: int
    payload: bytes
    device: int = 0
    detail: int = 0
    slid: int = 0
    dlid: int = 0
    sqpn: int = 0
    dqpn: int = 0
    qkey: int = 0
    pkey: int = 0xffff
    sl: int = 0
    has_grh: int = 0
    sgid: bytes = b""
    dgid: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(len(self.payload), self.type, *self[2:]) + self.payload

    def is_multicast(self) -> bool:
        return 0xc000 <= self.dlid < PERMISSIVE_LID


def read_frames(stream: BinaryIO) -> Iterator[Frame]:
    while len(header := stream.read(_HEADER.size)) == _HEADER.size:
        length, kind, *fields = _HEADER.unpack(header)
        yield Frame(kind, stream.read(length), *fields)


def number(field: bytes) -> int:
    return int.from_bytes(field, "big")


def is_smp(mad: bytes) -> bool:
    return mad[CLASS] in (DIRECTED, LID_ROUTED)


def is_answer(mad: bytes) -> bool:
    return bool(mad[METHOD] & 0x80) or mad[METHOD] == _TRAP_REPRESS
