"""Has the hosts that no guest plays answer ARP and ping, so that there are always new neighbours.

NETWORK.x.y is host number x.y, modulo their count. They need no join and no path of their own.
"""

import struct
from typing import Container, Mapping, Optional, Sequence

from ..paths import gid
from ..topology import Cabling
from .frames import PACKET, Frame, number

# Two networks of 16 bits, so that two kinds of attempt share no ARP entry.
NETWORKS = "10.1", "10.2"

_PREFIXES = [bytes(map(int, network.split("."))) for network in NETWORKS]
_QPN = 0x48
_ARP, _IP, _ICMP = b"\x08\x06", b"\x08\x00", 1
_ARP_REQUEST, _ARP_REPLY, _ECHO_REQUEST = 1, 2, 8
# Offsets after IPoIB's header of four bytes.
_ARP_OPERATION, _ARP_SENDER, _ARP_TARGET = 11, slice(12, 36), slice(56, 60)
_PROTOCOL, _SOURCE, _DESTINATION = 13, slice(16, 20), slice(20, 24)
_ICMP_TYPE, _ICMP_CHECKSUM = 24, slice(26, 28)


def _arp_reply(request: bytes, guid: int) -> bytes:
    return (request[:_ARP_OPERATION] + struct.pack(">BI", _ARP_REPLY, _QPN) + gid(guid)
            + request[_ARP_TARGET] + request[_ARP_SENDER])


def _echo_reply(request: bytes) -> bytes:
    reply = bytearray(request)
    reply[_SOURCE], reply[_DESTINATION] = request[_DESTINATION], request[_SOURCE]
    reply[_ICMP_TYPE] = 0
    checksum = sum(divmod(number(request[_ICMP_CHECKSUM]) + (_ECHO_REQUEST << 8), 1 << 16))
    reply[_ICMP_CHECKSUM] = checksum.to_bytes(2, "big")
    return bytes(reply)


class Neighbours:
    def __init__(self, cabling: Cabling, hosts: Sequence[str], lids: Mapping[str, int]) -> None:
        self._cabling, self._hosts, self._lids = cabling, hosts, lids

    def answer(self, frame: Frame, receivers: Container[str]) -> Optional[tuple[str, Frame]]:
        """Who answers and with what, if the one that is meant is among the receivers."""
        packet = frame.payload
        is_arp = packet.startswith(_ARP) and packet[_ARP_OPERATION] == _ARP_REQUEST
        is_echo = (packet.startswith(_IP) and packet[_PROTOCOL] == _ICMP
                   and packet[_ICMP_TYPE] == _ECHO_REQUEST)
        address = packet[_ARP_TARGET if is_arp else _DESTINATION]
        host = self._hosts[number(address[2:]) % len(self._hosts)]
        if not (is_arp or is_echo) or address[:2] not in _PREFIXES or host not in receivers:
            return None
        reply = (_arp_reply(packet, self._cabling.nodes[host].guid) if is_arp
                 else _echo_reply(packet))
        return host, Frame(PACKET, reply, slid=self._lids[host], dlid=frame.slid, sqpn=_QPN,
                           dqpn=frame.sqpn, qkey=frame.qkey, pkey=frame.pkey)
