"""What the scenarios of hosts in a failover share."""

from typing import Any, Mapping, Optional

from rig import FabricTest, Member, wait_until
from rig.fabric import merged
from rig.hosts import LinuxHosts
from rig.paths import await_armed, path_query
from rig.tables import Tables

ASKERS = ["node001", "node009", "node016"]
FOR_EVER = 3600


def kill(master: Member) -> None:
    master.kill_opensm()


def die(master: Member) -> None:
    master.power_off()


def hand_over(master: Member) -> None:
    master.fabric.spawn(master.host, [master.programs / "smwarden", "-c", master.config, "--node",
                                      master.name, "handover"], master.directory / "cli.log")


class BridgeTest(FabricTest):
    options: Mapping[str, Any] = {}

    def start_armed(self, options: Optional[Mapping[str, Any]] = None,
                    **arguments: Any) -> list[Member]:
        members = self.start(options=merged(self.options, options or {}), **arguments)
        await_armed(self.fabric)
        return members

    def asking_hosts(self, **arguments: Any) -> LinuxHosts:
        """Returns once every member knows of their joins."""
        hosts = self.hosts = LinuxHosts(self.fabric, ASKERS, **arguments)
        hosts.await_joined()
        hosts.await_answers()
        self.await_memberships(2 * len(hosts.names))
        return hosts

    def await_memberships(self, count: int) -> None:
        wait_until(lambda: all(member.status()["memberships"] == count
                               for member in self.fabric.members if member.supervisor_pid()),
                   f"every member knows of {count} memberships")

    def lid(self, host: str) -> int:
        return self.fabric.observer.port_info(host).lid

    def sm_lids(self) -> set[int]:
        hosts = [host for host in self.fabric.cabling.hosts() if host.startswith("node")]
        return {self.fabric.observer.port_info(host).sm_lid for host in hosts}

    def bridge_answers(self, standby: Member, wait: float = 1, **fields: Any) -> bool:
        """Whether a standby, whose OpenSM answers nothing, gives a host a path."""
        query = path_query(self.lid(standby.host), slid=self.lid("node001"),
                           dlid=self.lid("node009"), **fields)
        with self.fabric.simulator.port("node001") as port:
            return bool(port.ask(query, wait))

    def await_served_by_bridge(self, successor: Member) -> None:
        """Every host asks at its port and is in its groups, though its OpenSM serves none."""
        wait_until(lambda: self.hosts.sm_lids() == {self.lid(successor.host)},
                   f"every kernel asks {successor}")
        self.hosts.await_joined()
        self.hosts.await_answers(5)
        self.assertFalse(successor.status()["subnet_up"])
        self.assertFalse(self.hosts.answers_differ())

    def await_all_well(self, before: Tables) -> Member:
        """By the fabric, once the members are ready again. Returns the master."""
        master = self.fabric.await_ready()
        self.fabric.await_routed()
        wait_until(lambda: self.hosts.sm_lids() == {self.lid(master.host)}, "hosts ask the master")
        self.hosts.await_joined()
        self.hosts.await_answers(2)
        wait_until(lambda: not self.hosts.deaf(), "every host hears broadcasts")
        after = self.fabric.observer.tables()
        self.assertEqual(len(set(after.lids.values())), len(after.lids), "distinct LIDs")
        self.assertEqual([what for what in after.moved_since(before)
                          if not what.startswith("partitions of sm")], [])
        return master
