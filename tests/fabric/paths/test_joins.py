"""Multicast joins through a takeover: what members know, what the bridge answers, and what OpenSM
is told."""

import random
import signal
import struct

import bridging
from bridging import FOR_EVER
from rig import fat_tree, holds_for, mad, wait_until
from rig.hosts import LinuxHosts
from rig.paths import POINTING, gid, path_query

NO_DUMPS = "sweep_interval 0\n"
PARTITIONS = "Default=0x7fff, ipoib, mtu=4 : ALL=full;\nblue=0x0001, ipoib, sl=2 : ALL=full;\n"
BROADCAST, BLUE = (struct.pack(">QQ", 0xff12401b00000000 | key << 16, 0xffffffff)
                   for key in (0xffff, 0x8001))
MGID, PORT_GID, Q_KEY, TCLASS, P_KEY, SL, FLOW, JOIN_STATE = 0, 1, 2, 6, 7, 12, 13, 16
DELETE = 0x15


def own_group(number):
    return struct.pack(">QQ", 0xff12601bffff0000, number)


class JoinTest(bridging.BridgeTest):
    def record(self, host, group, state=1):
        guid = self.fabric.cabling.nodes[host].guid
        pkey = int.from_bytes(group[4:6], "big")
        return bytearray(group + gid(guid) + struct.pack(">I4xH6xB7x", 0xb1b, pkey, state))

    def request(self, lid, record, method=mad.SET, fields=(Q_KEY, TCLASS, P_KEY, SL, FLOW)):
        return mad.sa_request(lid, method, mad.MULTICAST_RECORD,
                              {MGID, PORT_GID, JOIN_STATE, *fields}, bytes(record))

    def ask(self, host, group, method=mad.SET, state=1, wait=10):
        """The group's LID, or None without an answer."""
        with self.fabric.simulator.port(host) as port:
            answer = port.ask(self.request(port.info().sm_lid, self.record(host, group, state),
                                           method), wait)
        return answer and int.from_bytes(answer[36:38], "big")


class Answers(JoinTest):
    def vary(self, chance, host, groups, real):
        """A join as some program might send it, sound or not."""
        group = chance.choice(groups)
        record = bytearray(real.get((host, group), self.record(host, group)))
        record[48] = record[48] & 0xf0 | chance.choice([1, 1, 1, 1, 8, 9, 2, 0])
        for _ in range(chance.choice([0, 0, 1, 2])):
            record[chance.choice([16, 31, *range(32, 50)])] ^= 1 << chance.randrange(8)
        return self.request(0, record, fields=chance.sample(range(2, 18), chance.randrange(8)))

    def test_each_of_the_bridges_answers_is_opensms_to_the_byte(self):
        master, _ = self.start_armed(partitions=PARTITIONS, opensm_conf="qos TRUE\n")
        chance, lid = random.Random(1), self.lid(master.host)
        hosts, groups = ["node001", "node007"], [BROADCAST, BLUE, own_group(1), own_group(2)]
        real = {}
        for host in hosts:
            with self.fabric.simulator.port(host) as port:
                for group in groups[:3]:
                    real[host, group] = port.require(self.request(
                        lid, self.record(host, group), fields=() if group in groups[:2] else
                        (Q_KEY, TCLASS, P_KEY, SL, FLOW)))[:56]
        self.await_memberships(6)
        joins = [(host, self.vary(chance, host, groups, real)._replace(lid=lid))
                 for host in hosts for _ in range(300)]

        def answers(host, last):
            """By their place in `joins`, once the request `last` has been answered."""
            with self.fabric.simulator.port(host) as port:
                places = {port.send(join, 60): at for at, (who, join) in enumerate(joins)
                          if who == host}
                end, found = port.send(last, 60), {}
                while end not in found:
                    found.update([port.receive_whole()])
            return {places[tid]: answer[:8] + answer[16:112] for tid, answer in found.items()
                    if answer and tid != end}

        master.stall_routing(FOR_EVER, busy=True)
        wait_until(lambda: self.ask("node001", own_group(1)), "the bridge answers joins")
        ours = {}
        for host in hosts:
            ours.update(answers(host, path_query(lid, mark=b"bridge")))
        self.assertGreater(len(ours), 100)
        self.assertLess(len(ours), 400)
        master.kill_opensm()
        self.fabric.await_ready()
        for at, answer in ours.items():
            host, join = joins[at]
            with self.fabric.simulator.port(host) as port:
                port.send(join, 10)
                theirs = port.receive_whole()[1]
            self.assertEqual(answer.hex(" "), theirs and (theirs[:8] + theirs[16:112]).hex(" "))

    def test_a_new_member_and_one_that_has_left_wait_for_opensm(self):
        master, _ = self.start_armed()
        for host in "node001", "node002":
            lid = self.ask(host, own_group(1))
        self.await_memberships(2)
        master.stall_routing(FOR_EVER, busy=True)
        self.assertEqual([self.ask(host, own_group(1)) for host in ("node001", "node002")],
                         [lid, lid])
        self.assertIsNone(self.ask("node003", own_group(1), wait=0.5))
        self.assertIsNone(self.ask("node002", own_group(1), DELETE, wait=0.5))
        self.assertIsNone(self.ask("node002", own_group(1), wait=0.5))


class Takeovers(JoinTest):
    def test_joins_and_leaves_since_the_last_dump_are_carried_over(self):
        master, standby = self.start_armed(opensm_conf=NO_DUMPS)
        self.await_quiet(master)
        freed = self.ask("node001", own_group(1))
        master.signal_opensm(signal.SIGHUP)
        wait_until(lambda: "mcm_port" in (master.state_dir / "dumps/opensm-sa.dump").read_text(),
                   "OpenSM has dumped the first group")
        self.await_quiet(master)
        self.ask("node001", own_group(1), DELETE)
        lids = {self.ask(host, own_group(2)) for host in ("node002", "node016")}
        self.assertEqual(lids, {freed})
        self.await_memberships(2)
        master.power_off()
        self.fabric.await_master(standby)
        self.assertEqual([self.fabric.observer.group_lid(group) for group in (1, 2)], [None, freed])
        wait_until(lambda: self.fabric.observer.group_reaches("node002", freed) == {"node016"},
                   "the switches carry the group")

    def start_with_an_unheard_join(self):
        master, standby = self.start_armed(opensm_conf=NO_DUMPS)
        hosts = self.asking_hosts(hosts=bridging.ASKERS)
        self.await_quiet(master)
        (master.run_dir / "bridge.joins").unlink()
        hosts.start("node002")
        hosts.await_joined()
        return master, standby, hosts

    def test_a_join_that_no_member_heard_of_is_made_again(self):
        master, standby, hosts = self.start_with_an_unheard_join()
        self.assertEqual(standby.status()["memberships"], 6)
        master.power_off()
        self.await_text(standby.journal, "reregistered")
        hosts.await_joined()
        wait_until(lambda: not hosts.deaf(), "it hears broadcasts")

    def test_a_standby_has_hosts_register_again_for_a_master_without_a_supervisor(self):
        master, standby, hosts = self.start_with_an_unheard_join()
        stall = standby.stall_next_routing(2, busy=True)
        master.kill_opensm()
        wait_until(lambda: not stall.exists(), "the successor is routing")
        standby.kill_supervisor()
        self.await_text(master.journal, "reregistered")
        hosts.await_joined()
        wait_until(lambda: not hosts.deaf(), "it hears broadcasts")

    def test_a_join_that_the_bridge_answered_reaches_opensm(self):
        master, standby = self.start_armed(POINTING)
        lids = {self.ask(host, own_group(1)) for host in ("node001", "node016")}
        self.await_memberships(2)
        self.fabric.impair(standby.host, pid=standby.opensm_pid(), delay=0.2)
        master.kill_opensm()
        self.await_text(standby.journal, "ports at sm2")
        (standby.run_dir / "sa.restore").write_text("")  # so that OpenSM knows of no group
        self.assertEqual({self.ask(host, own_group(1)) for host in ("node001", "node016")}, lids)
        self.assertEqual(standby.elections(), 0)
        self.fabric.impair(standby.host, pid=standby.opensm_pid())
        self.fabric.await_master(standby)
        lid = wait_until(lambda: self.fabric.observer.group_lid(1), "OpenSM has the group")
        wait_until(lambda: self.fabric.observer.group_reaches("node001", lid) == {"node016"},
                   "the switches carry it")

    def test_hosts_register_again_one_by_one_and_only_once_opensm_serves(self):
        master, standby = self.start_armed(topology=fat_tree(128))
        hosts = self.asking_hosts()
        stall = standby.stall_next_routing(2, busy=True)
        master.kill_opensm()
        wait_until(lambda: not stall.exists(), "the successor is routing")
        master.kill_supervisor()
        standby.kill_supervisor()  # the next one owes it to them
        self.fabric.await_master(standby)
        holds_for(lambda: hosts["node001"].reregistrations == 1, "none is told", 0.5)
        self.await_text(standby.start().journal, "reregistered")
        hosts.await_joined()
        told = [host.reregistered_at for host in hosts.all() if host.reregistrations == 2]
        self.assertEqual(len(told), 128)
        self.assertGreater(max(told) - min(told), 0.1)

    def test_without_the_masters_last_word_opensm_has_hosts_register_itself(self):
        master, standby = self.start_armed()
        hosts = LinuxHosts(self.fabric, bridging.ASKERS)
        hosts.await_joined()
        master.kill_supervisor()
        self.await_text(standby.status, "no leader has confirmed")
        master.kill_opensm()
        self.fabric.await_master(standby)
        self.assertEqual(hosts.sm_lids(), {self.lid(standby.host)})
        timeline = wait_until(lambda: (first := standby.status()["timelines"][0])["from"] and first,
                              "the failover is told")
        self.assertFalse(timeline["gap_is_whole"])
