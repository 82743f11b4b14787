"""Path queries as hosts send them."""

import struct
from typing import TYPE_CHECKING, Any, Iterable, Optional

from . import mad
from .waiting import PATIENCE, wait_until

if TYPE_CHECKING:
    from .fabric import Fabric

UNBRIDGED = {"opensm": {"path_bridge": False}}
POINTING = {"opensm": {"move_sm_lid": False}}
LINK_LOCAL = 0xfe80 << 48

# Each field's bits in the component mask, its place in the record, and its format.
_FIELDS = {
    "service_id": ((0, 1), 0, ">Q"), "dgid": ((2,), 8, ">16s"), "sgid": ((3,), 24, ">16s"),
    "dlid": ((4,), 40, ">H"), "slid": ((5,), 42, ">H"), "hop_limit": ((9,), 47, "B"),
    "tclass": ((10,), 48, "B"), "reversible": ((11,), 49, "B"), "count": ((12,), 49, "B"),
    "pkey": ((13,), 50, ">H"), "qos_class": ((14,), 52, ">H"), "sl": ((15,), 53, "B"),
    "mtu": ((16, 17), 54, "B"), "rate": ((18, 19), 55, "B"), "lifetime": ((20, 21), 56, "B"),
    "mark": ((), 58, "6s")}
_SHIFTS = {"reversible": 7, "qos_class": 4}


def gid(guid: int, prefix: int = LINK_LOCAL) -> bytes:
    return struct.pack(">QQ", prefix, guid)


def path_query(sm_lid: int, method: int = mad.GET, **fields: Any) -> mad.Request:
    """`mtu`, `rate` and `lifetime` include their selectors."""
    record, components = bytearray(64), list[int]()
    for name, value in fields.items():
        bits, offset, form = _FIELDS[name]
        components += bits
        for at, byte in enumerate(struct.pack(form, value << _SHIFTS[name] if name in _SHIFTS
                                              else value)):
            record[offset + at] |= byte
    return mad.sa_request(sm_lid, method, mad.PATH_RECORD, components, bytes(record))


def ask_bridge(fabric: "Fabric", host: str, standby_lid: int,
               queries: Iterable[mad.Request]) -> list[Optional[bytes]]:
    """The whole answers of the bridge in a standby, whose OpenSM gives none.

    Once it has answered a query, it answers in order. So a query is known to be left unanswered
    when the answer to a later ping has come.
    """
    with fabric.simulator.port(host) as port:
        tids = [port.send(query._replace(lid=standby_lid), PATIENCE) for query in queries]
        ping = port.send(path_query(standby_lid, mark=b"bridge"), PATIENCE)
        answers: dict[int, Optional[bytes]] = {}
        while ping not in answers:
            answers.update([port.receive_whole()])
        assert answers[ping], "the bridge is not armed"
        return [answers.get(tid) for tid in tids]


def await_armed(fabric: "Fabric", timeout: float = PATIENCE) -> None:
    wait_until(lambda: all(member.status().get("bridge", {}).get("armed")
                           for member in fabric.members), "every bridge is armed", timeout)


def burst(fabric: "Fabric", sm_host: str, queries: Iterable[tuple[int, mad.Request]]) -> None:
    """Queues each query for the SM at once, as if from the LID beside it."""
    path = fabric.path / "burst"
    path.unlink(missing_ok=True)  # the hub may still be reading the last
    path.write_bytes(b"".join(lid.to_bytes(2, "big") + mad.encode(query, number)
                              for number, (lid, query) in enumerate(queries)))
    fabric.simulator.hub("burst", sm_host, path)
