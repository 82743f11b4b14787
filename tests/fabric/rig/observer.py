"""What is true on the fabric, learnt without asking smwarden."""

import contextlib
import itertools
import select
import struct
import threading
import time
from datetime import datetime
from typing import Callable, Collection, Optional

from . import mad
from .paths import path_query
from .simulator import Simulator
from .tables import Tables, group_reaches, routes_out_of
from .waiting import PATIENCE, T

SAMPLE_SECONDS = 0.05
SILENCE_SECONDS = 0.5
# A longer gap between samples is the machine's stall, in which no supervisor could act either.
LONGEST_COUNTED_GAP = 0.15


def _path_query(info: mad.PortInfo) -> mad.Request:
    """For the path from a port to its SM. No bridge answers it."""
    return path_query(info.sm_lid, dlid=info.sm_lid, slid=info.lid, mark=b"opensm")


class _Watch:
    def __init__(self, port: mad.Port) -> None:
        self.port = port
        self.state: Optional[str] = None
        self.priority = 0
        self.asked_at = self.true_at = self.died_at = 0.0
        self.waiting = False


class Observer:
    """Samples SMInfo on the own port of every watched host, so it sees cut-off SMs too."""

    def __init__(self, simulator: Simulator, host: str, members: Collection[str] = ()) -> None:
        self.host, self.members = host, members
        self.history: list[str] = []
        # The longest time for which two masters that could reach each other both answered.
        self.longest_dual_master = 0.0
        self._simulator = simulator
        self._watches: dict[str, _Watch] = {}
        self._duals: dict[tuple[str, str], tuple[float, float]] = {}  # seconds, counted until
        self._closed = False
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()

    def watch(self, host: str) -> None:
        if host not in self._watches:
            self._watches = {**self._watches, host: _Watch(self._simulator.port(host))}

    def forget(self, host: str) -> None:
        """The host's SM has died: what it said so far no longer holds."""
        if watch := self._watches.get(host):
            watch.died_at, watch.state = time.monotonic(), None

    def note(self, text: str) -> None:
        self.history.append(f"{datetime.now():%H:%M:%S.%f} {text}")

    def state(self, host: str) -> Optional[str]:
        """The state of the host's SM, or None if none answers."""
        return self._watches[host].state

    def priority(self, host: str) -> int:
        return self._watches[host].priority

    def masters(self) -> list[str]:
        """The hosts whose SM says that it is master, whether or not anyone can reach them."""
        return sorted(host for host, watch in self._watches.items() if watch.state == mad.MASTER)

    def _sample(self) -> None:
        with contextlib.suppress(OSError):
            while not self._closed:
                time.sleep(SAMPLE_SECONDS)
                watches = self._watches
                poller = select.poll()
                for watch in watches.values():
                    poller.register(watch.port, select.POLLIN)
                ready = {fd for fd, _ in poller.poll(0)}
                for host, watch in watches.items():
                    if watch.port.fileno() in ready:
                        self._record(host, watch)
                    if not watch.waiting:
                        watch.asked_at, watch.waiting = time.monotonic(), True
                        watch.port.send(mad.directed((), mad.SM_INFO), SILENCE_SECONDS)
                self._look_for_dual_masters()

    def _record(self, host: str, watch: _Watch) -> None:
        _, info = watch.port.receive()
        state = mad.SM_STATES[info[20] & 3] if info and watch.asked_at > watch.died_at else None
        if state != watch.state:
            self.note(f"{host} is {state or 'silent'}")
        watch.priority = info[20] >> 4 if info else 0
        watch.state, watch.true_at, watch.waiting = state, watch.asked_at, False

    def _look_for_dual_masters(self) -> None:
        routes_from = self._simulator.cabling.routes_from
        self._duals = {
            pair: self._duals.get(pair, (0, time.monotonic()))
            for pair in itertools.combinations(self.masters(), 2) if pair[1] in routes_from(pair[0])
        }
        for pair, (seconds, counted_until) in self._duals.items():
            until = min(self._watches[host].true_at for host in pair)
            if until > counted_until:
                seconds += min(until - counted_until, LONGEST_COUNTED_GAP)
                self._duals[pair] = (seconds, until)
                self.longest_dual_master = max(self.longest_dual_master, seconds)

    def await_sa(self, timeout: float = PATIENCE, interval: float = 0.02,
                 other_than: Optional[str] = None, host: Optional[str] = None) -> float:
        """Asks for a path every `interval`, as a host would; returns when the first answer came.

        Nothing is asked while the host's SM LID leads to the host `other_than`.
        """
        deadline = time.monotonic() + timeout
        with self._simulator.port(host or self.host) as local, \
                self._simulator.port(host or self.host) as queries:
            poller = select.poll()
            poller.register(queries, select.POLLIN)
            while time.monotonic() < deadline:
                info = local.info()
                receiver = self._simulator.hub("receiver", host or self.host, info.sm_lid)
                if info.sm_lid and receiver != [other_than]:
                    queries.send(_path_query(info), 1)
                next_query = time.monotonic() + interval
                while poller.poll(max(0, next_query - time.monotonic()) * 1000):
                    if queries.receive()[1]:
                        return time.monotonic()
        raise AssertionError(f"the SA did not answer within {timeout:g} s")

    def send_path_queries(self, count: int) -> None:
        """Waits for no answer."""
        with self._simulator.port(self.host) as port:
            query = _path_query(port.info())
            for _ in range(count):
                port.send(query, 1)

    def _steadily(self, read: Callable[[], T]) -> T:
        """Reads again if a link changed meanwhile, since the routes taken may have led over it."""
        while True:
            down = self._simulator.cabling.down
            try:
                return read()
            except AssertionError:
                if self._simulator.cabling.down is down:
                    raise

    def port_info(self, node: str, port: int = 0) -> mad.PortInfo:
        """Read from the observer's host if it has a route, otherwise on the node itself."""
        return self._steadily(lambda: self._port_info(node, port))

    def _port_info(self, node: str, port: int) -> mad.PortInfo:
        route = self._simulator.cabling.routes_from(self.host).get(node)
        with self._simulator.port(node if route is None else self.host) as local:
            return local.info(route or (), port)

    def erase_record(self, switch: str) -> None:
        """Blanks the end of its forwarding table, as a reboot of a real switch does."""
        route = self._simulator.cabling.routes_from(self.host)[switch]
        with self._simulator.port(self.host) as port:
            info = port.require(mad.directed(route, mad.SWITCH_INFO))
            blocks = int.from_bytes(info[:2], "big") // 64
            for block in range(blocks - 3, blocks):
                port.require(mad.directed(route, mad.FORWARDING_TABLE, block, mad.SET,
                                          b"\xff" * 64))

    def reset_pkeys(self, host: str) -> None:
        """Leaves it only the default key, as a real adapter has at power-on."""
        route = self._simulator.cabling.routes_from(self.host)[host]
        with self._simulator.port(self.host) as port:
            port.require(mad.directed(route, mad.PKEY_TABLE, 0, mad.SET, b"\xff\xff" + bytes(62)))

    def pkeys(self, host: str) -> set[int]:
        """The first block of its table; empty while it is out of reach."""
        route = self._simulator.cabling.routes_from(self.host).get(host)
        with self._simulator.port(self.host) as port:
            block, = port.ask_all([mad.directed(route, mad.PKEY_TABLE)]) if route else [None]
        return {key for key in struct.unpack(">32H", block or bytes(64)) if key & 0x7fff}

    def set_sm_lid(self, host: str, sm_lid: int, reregister: bool = False) -> None:
        with self._simulator.port(host) as port:
            info = bytearray(port.require(mad.directed((), mad.PORT_INFO)))
            info[18:20] = sm_lid.to_bytes(2, "big")
            info[32:34] = info[32] & 0xf0, 0  # its states stay
            info[51] |= reregister << 7
            port.require(mad.directed((), mad.PORT_INFO, 0, mad.SET, bytes(info)))

    def tables(self) -> Tables:
        with self._simulator.port(self.host) as port:
            return self._steadily(
                lambda: Tables(port, self._simulator.cabling, self.host, self.members))

    def lids_over(self, switch: str, number: int) -> set[int]:
        """Those that a switch sends over a link, either way. A group must have it at both ends."""
        cabling = self._simulator.cabling
        routes = cabling.routes_from(self.host)
        with self._simulator.port(self.host) as port:
            near, far = (routes_out_of(port, routes[node], exit_port) for node, exit_port in
                         ((switch, number), cabling.nodes[switch].cables[number]))
        return near[0] | far[0] | near[1] & far[1]

    def group_reaches(self, sender: str, lid: int) -> set[str]:
        """The other hosts that get what `sender` sends to a multicast LID."""
        with self._simulator.port(self.host) as port:
            return group_reaches(port, self._simulator.cabling, self.host, sender, lid)

    def join_group(self, host: str, group: int) -> int:
        """Joins a multicast group, creating it if need be. Returns its LID."""
        guid = self._simulator.cabling.nodes[host].guid
        record = struct.pack(">QQQQI4xH6xB", 0xff12601bffff0000, group, 0xfe80 << 48, guid, 0xb1b,
                             0xffff, 0x21)
        lid = self._ask_about_group(host, mad.SET, (0, 1, 2, 6, 7, 12, 13, 16), record)
        assert lid, f"{host} could not join multicast group {group}"
        return lid

    def group_lid(self, group: int) -> Optional[int]:
        record = struct.pack(">QQ", 0xff12601bffff0000, group)
        return self._ask_about_group(self.host, mad.GET, (0,), record)

    def broadcast_mtu(self) -> int:
        """The MTU code of IPoIB's broadcast group in the default partition."""
        record = struct.pack(">QQ", 0xff12401bffff0000, 0xffffffff)
        return self._require_record(mad.MULTICAST_RECORD, (0,), record)[38] & 0x3f

    def path_sl(self, host: str, source: Optional[str] = None, pkey: Optional[int] = None,
                qos_class: Optional[int] = None, service: Optional[int] = None) -> int:
        """The SL that the SA gives `source`, or else the observer, for its path to a host."""
        source = source or self.host
        record = struct.pack(">Q32xHH6xHH", service or 0, self.port_info(host).lid,
                             self.port_info(source).lid, pkey or 0, (qos_class or 0) << 4)
        given = {0: service, 1: service, 4: host, 5: source, 13: pkey, 14: qos_class}
        components = tuple(bit for bit, value in given.items() if value is not None)
        return self._require_record(mad.PATH_RECORD, components, record, source)[53] & 0xf

    def _require_record(self, attribute: int, components: tuple[int, ...], record: bytes,
                        host: Optional[str] = None) -> bytes:
        with self._simulator.port(host or self.host) as port:
            answer = port.ask(mad.sa_request(port.info().sm_lid, mad.GET, attribute, components,
                                             record), PATIENCE)
        assert answer, "the SA has no such record"
        return answer

    def _ask_about_group(self, host: str, method: int, components: tuple[int, ...],
                         record: bytes) -> Optional[int]:
        with self._simulator.port(host) as port:
            answer = port.ask(mad.sa_request(port.info().sm_lid, method, mad.MULTICAST_RECORD,
                                             components, record), PATIENCE)
        return int.from_bytes(answer[36:38], "big") if answer else None

    def order_discovery(self, host: str, sm_key: int = 1) -> None:
        """Tells a standby to look for a master now."""
        info = struct.pack(">8xQ4xB", sm_key, mad.SM_STATES.index(mad.MASTER))
        with self._simulator.port(host) as port:
            port.require(mad.directed((), mad.SM_INFO, 5, mad.SET, info))

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        for watch in self._watches.values():
            watch.port.close()
