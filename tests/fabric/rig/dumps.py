"""What ibnetdiscover would print on a GPU cluster, at any size and with no simulator."""

import math

RACK_HOSTS = 32
POD_RACKS = 16
SPINES = 8
_SWITCH_BASE, _ADAPTER_BASE = 0x0002c90200000000, 0x0002c90300000000


class _Dump:
    def __init__(self) -> None:
        self.guids: dict[str, int] = {}
        self.links: dict[str, list[tuple[str, int]]] = {}

    def cable(self, one: str, other: str) -> None:
        for name in one, other:
            base = _SWITCH_BASE if name.startswith("MF0;") else _ADAPTER_BASE
            self.guids.setdefault(name, base + len(self.guids))
        near, far = self.links.setdefault(one, []), self.links.setdefault(other, [])
        near.append((other, len(far) + 1))
        far.append((one, len(near)))

    def _id(self, name: str) -> str:
        return f'"{"S" if name.startswith("MF0;") else "H"}-{self.guids[name]:016x}"'

    def _lid(self, name: str) -> int:
        return self.guids[name] % 2**32 % 0xbfff + 1

    def _port(self, name: str, port: int) -> str:
        return f"[{port}]" if name.startswith("MF0;") else f"[{port}]({self.guids[name]:x}) "

    def record(self, name: str) -> str:
        switch, guid, links = name.startswith("MF0;"), self.guids[name], self.links[name]
        lines = ["vendid=0x2c9", f"devid={0xd2f2 if switch else 0x1021:#x}",
                 f"sysimgguid={guid:#x}", f"{'switch' if switch else 'ca'}guid={guid:#x}",
                 f'{"Switch" if switch else "Ca"}\t{len(links)} {self._id(name)}\t\t# "{name}"'
                 + (f" enhanced port 0 lid {self._lid(name)} lmc 0" if switch else "")]
        own = "" if switch else f"lid {self._lid(name)} lmc 0 "
        lines += [f'{self._port(name, port)}\t{self._id(peer)}{self._port(peer, far)}\t\t'
                  f'# {own}"{peer}" lid {self._lid(peer)} 4xNDR'
                  for port, (peer, far) in enumerate(links, 1)]
        return "\n".join(lines) + "\n"


def gpu_cluster(hosts: int, rails: int = 1) -> str:
    """Hosts gpu00001..., in racks of 32 with a leaf rackNNNN-railN for each rail. Pods of 16 racks
    have 8 spines podNNN-spineN and, if there are several, share 8 cores."""
    def switch(name: str) -> str:
        return f"MF0;{name}:MQM9700/U1"

    dump = _Dump()
    racks = math.ceil(hosts / RACK_HOSTS)
    for rack in range(racks):
        for rail in range(rails):
            leaf = switch(f"rack{rack + 1:04}-rail{rail}")
            for host in range(rack * RACK_HOSTS, min(hosts, (rack + 1) * RACK_HOSTS)):
                dump.cable(leaf, f"gpu{host + 1:05} mlx5_{rail}")
            for spine in range(SPINES):
                dump.cable(leaf, switch(f"pod{rack // POD_RACKS + 1:03}-spine{spine}"))
    for pod in range(math.ceil(racks / POD_RACKS) if racks > POD_RACKS else 0):
        for spine in range(SPINES):
            dump.cable(switch(f"pod{pod + 1:03}-spine{spine}"), switch(f"core{spine}"))
    return "\n".join(dump.record(name) for name in sorted(dump.guids, key=dump.guids.__getitem__))


def of_cables(cables: list[tuple[str, str]]) -> str:
    """Nodes by their descriptions, of which a switch's starts with MF0. Ports are used in order."""
    dump = _Dump()
    for one, other in cables:
        dump.cable(one, other)
    return "\n".join(map(dump.record, dump.links))
