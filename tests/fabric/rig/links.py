"""Cables, and the link training that ibsim lacks."""

import contextlib
import threading
from typing import Callable, Iterable, Optional

from .mad import NODE_INFO, directed, lid_routed
from .simulator import Simulator
from .topology import End

TRAINING_SECONDS = 0.1


class Links:
    """A link is up while its cable is plugged in and neither of its ports is disabled."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._cabling = simulator.cabling
        self._lock = threading.RLock()
        self._following = threading.Lock()
        self._unplugged: set[End] = set()
        self.disabled: set[End] = set()
        self.ever_disabled: list[End] = []
        self.keep_enabled = False  # every order to disable a port is lost
        self.before_disable: Callable[[End], None] = lambda end: None  # the order waits for it
        threading.Thread(target=self._follow_port_changes, daemon=True).start()

    def _ends(self, node: str, port: Optional[int]) -> Iterable[tuple[End, End]]:
        cables = self._cabling.nodes[node].cables
        return [((node, each), cables[each]) for each in ([port] if port else cables)]

    def unplug(self, node: str, port: Optional[int] = None, forget_lid: bool = False) -> None:
        """Pulls one of a node's cables, or all. With `forget_lid` the node has also lost power."""
        with self._lock:
            for near, far in self._ends(node, port):
                self._unplugged |= {near, far}
                self._train(near)
                if forget_lid:
                    self._simulator.link_up(f'Clear "{node}"[{near[1]}]')

    def plug(self, node: str, port: Optional[int] = None) -> None:
        with self._lock:
            for near, far in self._ends(node, port):
                self._unplugged -= {near, far}
                self._train(near)

    def reboot(self, switch: str) -> None:
        """Its links drop and return, on the ports that were disabled too."""
        with self._lock:
            self.unplug(switch)
            self.disabled = {end for end in self.disabled if end[0] != switch}
            self.plug(switch)

    def split(self, *island: str) -> None:
        """Cuts the named switches, with their hosts, off from the other switches."""
        with self._lock:
            for switch in island:
                for port, (far, _) in self._cabling.nodes[switch].cables.items():
                    if self._cabling.nodes[far].is_switch and far not in island:
                        self.unplug(switch, port)

    def merge(self) -> None:
        """Plugs in every cable between switches."""
        nodes = self._cabling.nodes
        with self._lock:
            for node, port in sorted(self._unplugged):
                if nodes[node].is_switch and nodes[nodes[node].cables[port][0]].is_switch:
                    self.plug(node, port)

    def recable(self, node: str, end: End, port: int = 1) -> None:
        """Moves the far end of a node's cable to a switch port, and pulls what was there."""
        nodes = self._cabling.nodes
        with self._lock:
            for one in (node, port), end:
                if one[1] in nodes[one[0]].cables:
                    self.unplug(*one)
                    far = nodes[one[0]].cables.pop(one[1])
                    del nodes[far[0]].cables[far[1]]
            with self._cabling.change({end}, up=False):
                nodes[node].cables[port], nodes[end[0]].cables[end[1]] = end, (node, port)
            self.plug(node, port)

    def is_disabled(self, end: End) -> bool:
        """Waits for an order that is being carried out."""
        with self._following:
            return end in self.disabled

    def _train(self, near: End) -> None:
        far = self._cabling.nodes[near[0]].cables.get(near[1])
        if far is None:
            return
        ends = {near, far}
        usable = not ends & (self._unplugged | self.disabled)
        if usable and near in self._cabling.down:
            with self._cabling.change(ends, up=True):
                self._simulator.hub("link", *near, *far)
                self._simulator.link_up(f'Link "{near[0]}"[{near[1]}] "{far[0]}"[{far[1]}]')
        elif not usable and near not in self._cabling.down:
            with self._cabling.change(ends, up=False):
                self._simulator.hub("unlink", *near)
                self._simulator.console(f'Unlink "{near[0]}"[{near[1]}]')

    def _target(self, sender: str, lid: int, route: tuple[int, ...]) -> Optional[str]:
        request = directed(route, NODE_INFO) if lid == 0xffff else lid_routed(lid, NODE_INFO)
        with self._simulator.port(sender) as port:
            info = port.ask(request, timeout=1)
        guid = int.from_bytes(info[20:28], "big") if info else None
        return next((node.name for node in self._cabling.nodes.values() if node.guid == guid), None)

    def _retrain(self, end: End) -> None:
        with self._lock, contextlib.suppress(OSError, ValueError):  # the fabric may be closed
            self._train(end)

    def _port_changed(self, what: str, end: End) -> None:
        with self._lock:
            if what == "disable":
                if end not in self.disabled:  # an order that we were slow to answer comes again
                    self.ever_disabled.append(end)
                self.disabled.add(end)
                self._train(end)
                return
            self._unplugged, unplugged = self._unplugged | {end}, self._unplugged
            self._train(end)  # a port that is told to poll first drops its link
            self._unplugged = unplugged
            self.disabled.discard(end)
        timer = threading.Timer(TRAINING_SECONDS, self._retrain, [end])
        timer.daemon = True
        timer.start()

    def _follow_port_changes(self) -> None:
        with self._simulator.events as events, contextlib.suppress(OSError, ValueError):
            for line in events:
                what, token, sender, port, lid, *route = line.rstrip("\n").split("\t")
                if what == "disable" and self.keep_enabled:
                    continue
                with self._following:
                    if node := self._target(sender, int(lid), tuple(map(int, route))):
                        if what == "disable":
                            self.before_disable((node, int(port) or 1))
                        self._port_changed(what, (node, int(port) or 1))
                self._simulator.hub("release", token)
