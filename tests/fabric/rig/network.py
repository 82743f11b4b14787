"""A management network that can be cut: a relay for each member's view of each other member."""

import asyncio
import contextlib
import itertools
import threading
from typing import Any, Coroutine

from .scratch import free_port

_LOOPBACK = "127.0.0.1"
Path = tuple[str, str]  # from, to


class _DatagramRelay(asyncio.DatagramProtocol):
    def __init__(self, network: "Network", path: Path) -> None:
        self._network, self._path = network, path

    def datagram_received(self, data: bytes, address: Any) -> None:
        self._network.forward(self._path, data)


class Network:
    """A cut loses datagrams and stalls connections, with no error, as a dead switch does."""

    def __init__(self, ports: dict[str, int]) -> None:
        self._ports = ports
        self._relay_ports = {(one, other): free_port()
                             for one, other in itertools.permutations(ports, 2)}
        self._cut: set[Path] = set()
        self._streams_cut = False
        self._datagrams: dict[Path, asyncio.DatagramTransport] = {}
        self._servers: list[asyncio.AbstractServer] = []
        self.last_datagram: dict[Path, bytes] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        for path in self._relay_ports:
            self._call(self._listen(path))

    def _call(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def port(self, viewer: str, member: str) -> int:
        """Where `viewer` finds `member`."""
        return self._relay_ports.get((viewer, member), self._ports[member])

    def cut(self, *members: str) -> None:
        """Cuts the named members off from every other; with no name, cuts everything."""
        self._cut |= {path for path in self._relay_ports if not members or set(path) & set(members)}

    def cut_one_way(self, sender: str, receiver: str) -> None:
        self._cut.add((sender, receiver))

    def cut_streams(self) -> None:
        """Stalls every connection, and lets datagrams pass."""
        self._streams_cut = True

    def heal(self) -> None:
        self._cut, self._streams_cut = set(), False

    def forward(self, path: Path, data: bytes) -> None:
        if path not in self._cut:
            self.last_datagram[path] = data
            self._deliver(path, data)

    def inject(self, sender: str, receiver: str, data: bytes) -> None:
        """Delivers a datagram as if from `sender`, even across a cut."""
        self._loop.call_soon_threadsafe(self._deliver, (sender, receiver), data)

    def _deliver(self, path: Path, data: bytes) -> None:
        # Sent from the address at which the receiver knows the sender.
        self._datagrams[path[1], path[0]].sendto(data, (_LOOPBACK, self._ports[path[1]]))

    async def _listen(self, path: Path) -> None:
        address = (_LOOPBACK, self._relay_ports[path])
        self._datagrams[path], _ = await self._loop.create_datagram_endpoint(
            lambda: _DatagramRelay(self, path), local_addr=address)
        self._servers.append(await asyncio.start_server(
            lambda reader, writer: self._relay(path, reader, writer), *address))

    async def _passable(self, path: Path) -> None:
        while self._streams_cut or {path, path[::-1]} & self._cut:  # TCP needs both directions
            await asyncio.sleep(0.05)

    async def _relay(self, path: Path, reader: asyncio.StreamReader,
                     writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            await self._passable(path)
            far_reader, far_writer = await asyncio.open_connection(_LOOPBACK, self._ports[path[1]])
            with contextlib.closing(far_writer):
                await asyncio.gather(self._pump(path, reader, far_writer),
                                     self._pump(path, far_reader, writer))

    async def _pump(self, path: Path, reader: asyncio.StreamReader,
                    writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(1 << 16):
            await self._passable(path)
            writer.write(data)
            await writer.drain()
        await self._passable(path)
        writer.write_eof()

    async def _shut_down(self) -> None:
        for server in self._servers:
            server.close()
        for transport in self._datagrams.values():
            transport.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in filter(None, tasks):
            task.cancel()
        await asyncio.sleep(0.01)

    def close(self) -> None:
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
