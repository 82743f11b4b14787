"""The base class of scenarios with guests."""

from typing import Any

from ..case import FabricTest
from ..fabric import Fabric
from ..hosts import LinuxHosts
from .guest import require_module
from .relay import Relay


class GuestTest(FabricTest):
    alone = True  # each guest can use up a core
    relay: Relay

    def build(self, **arguments: Any) -> Fabric:
        """Also connects self.relay to it."""
        require_module()
        fabric = super().build(**arguments)
        self.relay = Relay(fabric)
        self.addCleanup(self.relay.close)
        return fabric

    def start_neighbours(self) -> LinuxHosts:
        """Makes quick hosts, which answer the guests, of all that are not otherwise in use."""
        fabric = self.fabric
        taken = {fabric.observer.host, *(member.host for member in fabric.members),
                 *self.relay.adapters}
        hosts = LinuxHosts(fabric, hosts=[host for host in fabric.cabling.hosts()
                                          if host not in taken])
        hosts.await_joined()
        self.relay.add_neighbours(hosts.names)
        return hosts
