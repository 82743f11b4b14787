"""The hub's quick hosts and its part of a port's work, with plain OpenSM."""

import time

from rig import FabricTest, holds_for, mad, wait_until
from rig.hosts import LinuxHosts
from rig.paths import path_query

LIMITED = "Default=0x7fff, ipoib : ALL=limited, SELF=full;\n"


class QuickHosts(FabricTest):
    def begin(self, partitions=None):
        fabric = self.build()
        master = fabric.plain_opensm("sm1", 10, partitions=partitions)
        fabric.await_master(master)
        self.lids = fabric.observer.tables().lids
        return master

    def status_of_query(self, host, to):
        """None if nothing comes back."""
        query = path_query(self.lids[to], slid=self.lids[host], dlid=self.lids["sm1"])
        with self.fabric.simulator.port(host) as port:
            return port.status_of(query, 1)

    def test_they_join_and_hear_each_other(self):
        self.begin()
        hosts = LinuxHosts(self.fabric, ["node001", "node016"])
        hosts.await_joined()
        hosts.await_answers(3)
        wait_until(lambda: not hosts.deaf(), "the switches carry broadcasts to all")
        self.assertEqual({host.broadcast_lid for host in hosts.all()}, {0xc000})

    def test_a_new_sm_lid_alone_moves_none_and_reregistration_does(self):
        self.begin()
        hosts = LinuxHosts(self.fabric, ["node001", "node016"])
        hosts.await_joined()
        self.fabric.observer.set_sm_lid("node001", self.lids["sm2"])
        hosts.await_answers(3)
        self.assertEqual(hosts.sm_lids(), {self.lids["sm1"]})
        self.fabric.observer.set_sm_lid("node001", self.lids["sm2"], reregister=True)
        self.assertEqual(hosts["node001"][:2], (self.lids["sm2"], 0))

    def test_a_join_that_has_failed_waits_before_the_next(self):
        master = self.begin()
        hosts = LinuxHosts(self.fabric)
        hosts.await_joined()
        master.ignore_sa()
        asked = time.monotonic()
        self.fabric.observer.set_sm_lid("node001", self.lids["sm1"], reregister=True)
        holds_for(lambda: not hosts["node001"].broadcast_lid, "the join has no answer", 4)
        self.fabric.impair(master.host, pid=master.opensm_pid())
        hosts.await_joined()
        self.assertGreater(hosts["node001"].joined_at - asked, 3.3 + 2)

    def test_a_port_with_no_sa_refuses_and_a_dead_one_is_silent(self):
        self.begin()
        self.assertEqual(self.status_of_query("node001", "sm1"), 0)
        self.assertEqual(self.status_of_query("node001", "sm2"), 0xc)
        self.fabric.links.unplug("sm2")
        self.assertIsNone(self.status_of_query("node001", "sm2"))

    def test_two_limited_members_exchange_nothing(self):
        self.begin(LIMITED)
        self.assertEqual(self.fabric.observer.tables().pkeys["sm2"], {0x7fff})
        self.assertEqual(self.status_of_query("node001", "sm1"), 0)
        self.assertIsNone(self.status_of_query("node001", "sm2"))
        with self.fabric.simulator.port("node001") as port:
            self.assertTrue(port.ask(mad.lid_routed(self.lids["sm2"], mad.NODE_INFO)))
