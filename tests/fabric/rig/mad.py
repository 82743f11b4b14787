"""Management datagrams sent straight to the hub, sharing no code with the product."""

import itertools
import socket
import struct
from pathlib import Path
from typing import Iterable, NamedTuple, Optional

from .topology import Route

NOT_ACTIVE, DISCOVERING, STANDBY, MASTER = SM_STATES = (
    "not active", "discovering", "standby", "master")

NODE_INFO, SWITCH_INFO, PORT_INFO, PKEY_TABLE, SL_TO_VL, FORWARDING_TABLE, SM_INFO = (
    0x11, 0x12, 0x15, 0x16, 0x17, 0x19, 0x20)
MULTICAST_TABLE = 0x1b
PATH_RECORD, MULTICAST_RECORD = 0x35, 0x38
GET, SET, GET_TABLE = 1, 2, 0x12

_DIRECTED, _LID_ROUTED, _SA = _CLASSES = (0x81, 0x01, 0x03)
_OBSERVER_DEVICE = 3
_UMAD_HEADER = struct.Struct("=5I4s4s2s34x")
_WINDOW = 32


class Request(NamedTuple):
    mad_class: int
    method: int
    attribute: int
    modifier: int
    body: bytes  # what follows the 24-byte header
    lid: int = 0xffff
    hops: int = 0


def directed(route: Route, attribute: int, modifier: int = 0, method: int = GET,
             data: bytes = b"") -> Request:
    body = struct.pack(">8x4s28x64s64s", b"\xff" * 4, data, bytes((0, *route)))
    return Request(_DIRECTED, method, attribute, modifier, body, hops=len(route))


def lid_routed(lid: int, attribute: int) -> Request:
    return Request(_LID_ROUTED, GET, attribute, 0, b"", lid)


def sa_request(sm_lid: int, method: int, attribute: int, components: Iterable[int],
               record: bytes) -> Request:
    mask = sum(1 << bit for bit in components)
    return Request(_SA, method, attribute, 0, struct.pack(">24xQ", mask) + record, sm_lid)


def encode(request: Request, tid: int) -> bytes:
    return struct.pack(">4B3xBQH2xI232s", 1, request.mad_class, 1 + (request.mad_class == _SA),
                       request.method, request.hops, tid, request.attribute, request.modifier,
                       request.body)


def is_sa(mad: bytes) -> bool:
    return mad[1] == _SA


class PortInfo(NamedTuple):
    lid: int
    lmc: int
    sm_lid: int
    is_sm: bool
    state: str
    disabled: bool

    @staticmethod
    def parse(data: bytes) -> "PortInfo":
        lid, sm_lid, capabilities = struct.unpack_from(">HHI", data, 16)
        state = ("none", "down", "init", "armed", "active")[data[32] & 0xf]
        return PortInfo(lid, data[34] & 7, sm_lid, bool(capabilities & 2), state,
                        data[33] >> 4 == 3)


class Port:
    """An open MAD device on a simulated host, for one thread. No injected fault applies to it."""

    def __init__(self, directory: Path, host: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._tids = itertools.count(1)
        self._socket.connect(str(directory / "hub.sock"))
        self._socket.send(struct.pack("=I32s32s", _OBSERVER_DEVICE, host.encode(), b"observer"))
        if self._socket.recv(128)[:4] != bytes(4):
            self.close()
            raise AssertionError(f"cannot attach to {host}: unknown, or ten hosts are in use")
        for agent, mad_class in enumerate(_CLASSES):
            self._socket.send(struct.pack("3B16x", agent, mad_class == _SA, mad_class))

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, request: Request, timeout: float) -> int:
        """Returns the transaction id. Every request is completed, by an answer or a timeout."""
        tid = next(self._tids)
        is_sa = request.mad_class == _SA
        header = _UMAD_HEADER.pack(_CLASSES.index(request.mad_class), 0, int(timeout * 1000), 0, 0,
                                   int(is_sa).to_bytes(4, "big"), b"",
                                   request.lid.to_bytes(2, "big"))
        self._socket.send(header + encode(request, tid))
        return tid

    def receive_whole(self) -> tuple[int, Optional[bytes]]:
        """A transaction id and the MAD; None for a timeout or a refusal."""
        message = self._socket.recv(512)
        if not message:
            raise ConnectionError("the hub is gone")
        mad = message[_UMAD_HEADER.size:]
        status, tid = struct.unpack_from(">4xH6xI", mad)
        return tid, None if _UMAD_HEADER.unpack_from(message)[1] or status & 0x7fff else mad

    def receive(self) -> tuple[int, Optional[bytes]]:
        """The same, with only the attribute's data."""
        tid, mad = self.receive_whole()
        return tid, mad and (mad[56:] if is_sa(mad) else mad[64:128])

    def ask_all(self, requests: Iterable[Request], timeout: float = 5) -> list[Optional[bytes]]:
        answers: dict[int, Optional[bytes]] = {}
        tids: list[int] = []
        for request in requests:
            tids.append(self.send(request, timeout))
            if len(tids) - len(answers) >= _WINDOW:
                answers.update([self.receive()])
        while len(answers) < len(tids):
            answers.update([self.receive()])
        return [answers[tid] for tid in tids]

    def ask(self, request: Request, timeout: float = 5) -> Optional[bytes]:
        return self.ask_all([request], timeout)[0]

    def status_of(self, request: Request, timeout: float) -> Optional[int]:
        """The status in the answer, or None if there is none."""
        self.send(request, timeout)
        message = self._socket.recv(512)
        timed_out = _UMAD_HEADER.unpack_from(message)[1]
        return None if timed_out else int.from_bytes(message[_UMAD_HEADER.size + 4:][:2], "big")

    def require(self, request: Request) -> bytes:
        answer = self.ask(request)
        assert answer is not None, f"no answer about attribute {request.attribute:#x}"
        return answer

    def info(self, route: Route = (), port: int = 0) -> PortInfo:
        return PortInfo.parse(self.require(directed(route, PORT_INFO, port)))

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> "Port":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
