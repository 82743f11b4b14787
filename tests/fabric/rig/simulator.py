"""ibsim, the hub in front of it, and the hosts' view of both."""

import os
import re
import shutil
import subprocess
import threading
from pathlib import Path
from typing import Mapping, NamedTuple

from .mad import Port
from .scratch import BUILD, Scratch
from .topology import Cabling, declared_nodes

HUB = BUILD / "rig/hub"
PRELOAD = BUILD / "rig/preload.so"
_PROMPT = b"sim> "


class Traffic(NamedTuple):
    requests: int  # MADs sent, retries aside
    changes: int  # SMP Sets that another node answered


class Simulator:
    def __init__(self, scratch: Scratch, topology: str) -> None:
        if not (HUB.exists() and PRELOAD.exists()):
            raise RuntimeError(f"{HUB.parent} is not built: run make")
        self._scratch = scratch
        self._console_lock, self._hub_lock = threading.Lock(), threading.Lock()
        self._start_ibsim(topology)
        self._start_hub({name: ports for _, ports, name, _ in declared_nodes(topology)})

    def _start_ibsim(self, topology: str) -> None:
        nodes = declared_nodes(topology)
        if not nodes:
            raise ValueError("no Switch or Ca line: this is not ibnetdiscover's default output")
        path = self._scratch.path
        (path / "topology.txt").write_text(re.sub(r"(\d)x[NX]DR\b", r"\1xHDR", topology), "utf-8")
        self._ibsim = self._scratch.spawn(
            ["ibsim", "-s", "-N", str(len(nodes)),
             "-S", str(1 + sum(kind == "Switch" for kind, *_ in nodes)),
             "-P", str(sum(ports + 1 for _, ports, *_ in nodes)), "-L", "49152", "topology.txt"],
            path / "ibsim.err", {"IBSIM_SOCKNAME": path.name},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._read_to_prompt()
        self.cabling = Cabling(self.console("Dump"), {name: text for *_, name, text in nodes})

    def _write_cabling(self, port_counts: Mapping[str, int]) -> Path:
        """In the form that hub/nodes.h gives."""
        nodes = self.cabling.nodes
        lines = {name: number for number, name in enumerate(nodes, 1)}
        path = self._scratch.path / "cabling.tsv"
        with path.open("w", encoding="utf-8") as file:
            for name, node in nodes.items():
                ends = (node.cables.get(port, ("", 0)) for port in range(1, port_counts[name] + 1))
                print(name, node.guid, int(node.is_switch), port_counts[name],
                      *(f"{lines.get(far, 0)}\t{port}" for far, port in ends), sep="\t", file=file)
        return path

    def _start_hub(self, port_counts: Mapping[str, int]) -> None:
        path = self._scratch.path
        events, writer = os.pipe()
        self._hub = self._scratch.spawn(
            [HUB, path.name, path / "hub.sock", str(writer), self._write_cabling(port_counts)],
            path / "hub.log", stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[writer])
        os.close(writer)
        self.events = os.fdopen(events)
        self.hub("counters")

    def _read_to_prompt(self) -> str:
        assert self._ibsim.stdout
        output = bytearray()
        while not output.endswith(_PROMPT):
            if not (chunk := os.read(self._ibsim.stdout.fileno(), 1 << 16)):
                errors = (self._scratch.path / "ibsim.err").read_text(errors="replace")
                raise ValueError("\n".join(["ibsim gave up:", *errors.splitlines()[-3:]]))
            output += chunk
        return output[:-len(_PROMPT)].decode(errors="replace")

    def console(self, command: str) -> str:
        """Runs a command of ibsim's console."""
        with self._console_lock:
            print(command, file=self._ibsim.stdin, flush=True)
            return self._read_to_prompt()

    def hub(self, *words: object) -> list[str]:
        """Runs one of the commands in hub/control.c."""
        assert self._hub.stdout
        with self._hub_lock:
            print(*words, sep="\t", file=self._hub.stdin, flush=True)
            if not (answer := self._hub.stdout.readline()):
                raise ConnectionError("the hub is gone")
        return answer.split("\t")[:-1]

    def link_up(self, command: str) -> None:
        """Runs a console command that brings up a link, hiding that ibsim then forgets IsSM."""
        assert self._hub.stdout
        with self._hub_lock:
            print("pause", file=self._hub.stdin, flush=True)
            self._hub.stdout.readline()
            self.console(command)
            print("restore_is_sm", file=self._hub.stdin, flush=True)
            self._hub.stdout.readline()

    def traffic(self, host: str, program: str) -> Traffic:
        words = self.hub("counters")
        for row in range(0, len(words), 4):
            if words[row:row + 2] == [host, program]:
                return Traffic(int(words[row + 2]), int(words[row + 3]))
        return Traffic(0, 0)

    def limit_queues(self, depth: int, service: float) -> None:
        """From now on each node takes `service` seconds over an SMP, and holds `depth` of them.
        The same goes for requests for counters."""
        self.hub("queues", depth, round(service * 1e6))

    def key_each_port(self, first_key: int) -> None:
        """Plays NVIDIA's m_key_per_port: a node gets an M_Key of its own, a little above
        `first_key`, when an SM first configures it. OpenSM then records it in guid2mkey."""
        self.hub("port_keys", first_key)

    def vary_mtus(self) -> None:
        """From now on some nodes show a smaller MTU than the others."""
        self.hub("vary_mtus")

    def violations(self) -> int:
        """How many SMPs have been dropped for their M_Key."""
        return int(self.hub("violations")[0])

    def add_plane(self, host: str) -> None:
        """Gives the host a second device with its port's GUID, as a multi-plane adapter has."""
        self.environment(host)
        devices = self.host_directory(host) / "sys/class/infiniband"
        shutil.copytree(devices / "ibsim0", devices / "smi0")
        port = devices / "smi0/ports/1"
        for name in "lid", "sm_lid", "cap_mask", "lid_mask_count", "state", "phys_state":
            (port / name).write_text("0\n", "utf-8")

    def overflows(self) -> int:
        """How many MADs have been dropped at a full queue."""
        return int(self.hub("overflows")[0])

    def port(self, host: str) -> Port:
        return Port(self._scratch.path, host)

    def host_directory(self, host: str) -> Path:
        return self._scratch.path / "hosts" / host

    def environment(self, host: str) -> dict[str, str]:
        """What puts a process on a simulated host, and keeps it from every real adapter."""
        directory = self.host_directory(host)
        if not directory.exists():
            self._write_sysfs(host, directory / "sys/class")
        return {"SIM_DIR": str(self._scratch.path), "SIM_HOST": host, "LD_PRELOAD": str(PRELOAD),
                "OSM_CACHE_DIR": str(directory), "OSM_TMP_DIR": str(directory),
                "LD_LIBRARY_PATH": str(BUILD / "lib")}  # for OpenSM's plugin

    def _write_sysfs(self, host: str, root: Path) -> None:
        def colons(number: int) -> str:
            return number.to_bytes(8, "big").hex(":", 2)

        node = self.cabling.nodes[host]
        number = 0 if node.is_switch else 1
        adapter, port = "infiniband/ibsim0", f"infiniband/ibsim0/ports/{number}"
        files = {
            "infiniband_mad/abi_version": "5",
            f"{adapter}/node_type": "2: switch" if node.is_switch else "1: CA",
            f"{adapter}/node_desc": node.description,
            f"{adapter}/node_guid": colons(node.guid - number),
            f"{adapter}/sys_image_guid": colons(node.guid - number),
            f"{adapter}/hca_type": "simulator",
            f"{adapter}/fw_ver": "1",
            f"{adapter}/hw_rev": "1",
            f"{port}/gids/0": f"fe80:0000:0000:0000:{colons(node.guid)}",
            f"{port}/pkeys/0": "0xffff",
            f"{port}/link_layer": "InfiniBand",
            f"{port}/rate": "100 Gb/sec (4X EDR)",
            f"{port}/sm_sl": "0",
        }
        for device in "umad0", "issm0":
            files[f"infiniband_mad/{device}/ibdev"] = "ibsim0"
            files[f"infiniband_mad/{device}/port"] = str(number)
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n", "utf-8")
