"""The rig itself, with plain OpenSM: each fault does what the scenarios rely on."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from rig import (EAGER_STANDBY, MASTER, ROOT, STANDBY, FabricTest, Scratch, fat_tree, holds_for,
                 wait_until)
from rig.janitor import marked_processes


class PlainPair(FabricTest):
    def pair(self, opensm_conf="", **arguments):
        fabric = self.build(**arguments)
        first = fabric.plain_opensm("sm1", 10, opensm_conf)
        fabric.await_master(first)
        second = fabric.plain_opensm("sm2", 9, opensm_conf)
        second.await_state(STANDBY)
        return first, second


class Simulation(PlainPair):
    def test_a_killed_master_loses_is_sm_and_is_replaced(self):
        first, second = self.pair(EAGER_STANDBY)
        self.assertTrue(self.fabric.observer.port_info("sm1").is_sm)
        first.kill_opensm()
        self.assertFalse(self.fabric.observer.port_info("sm1").is_sm)
        self.fabric.await_master(second)
        self.fabric.await_routed()

    def test_a_native_handover_completes(self):
        first, second = self.pair()
        first.kill_opensm()
        self.fabric.observer.order_discovery("sm2")
        self.fabric.await_master(second)
        first.start()
        self.fabric.await_master(first)
        second.await_state(STANDBY)

    def test_is_sm_survives_a_bounce_of_the_link(self):
        _, second = self.pair()
        second.unplug()
        self.assertEqual(self.fabric.observer.port_info("sm2").state, "down")
        second.plug()
        self.assertTrue(self.fabric.observer.port_info("sm2").is_sm)
        self.fabric.await_routed()

    def test_a_disabled_port_drops_its_link_and_an_enabled_one_trains(self):
        self.pair()
        observer = self.fabric.observer
        leaf, port = self.fabric.cabling.switch_port("node001")
        target = [str(observer.port_info(leaf).lid), str(port)]
        self.fabric.run("sm2", ["ibportstate", *target, "disable"])
        self.assertTrue(observer.port_info(leaf, port).disabled)
        self.assertEqual(observer.port_info("node001").state, "down")
        self.fabric.run("sm2", ["ibportstate", *target, "enable"])
        wait_until(lambda: observer.port_info("node001").state == "active", "node001 is back")

    def test_three_levels_route_with_ftree_and_diagnostics_see_them(self):
        fabric = self.build(topology=fat_tree(64, leaf_size=8, levels=3))
        fabric.await_master(opensm := fabric.plain_opensm("sm1", 1, "routing_engine ftree"))
        fabric.await_routed()
        self.assertGreater(opensm.log_count("ftree tables configured"), 0)
        self.assertEqual(len(fabric.run("node002", ["ibhosts"]).stdout.splitlines()), 67)

    def test_an_sm_can_run_on_a_switch(self):
        fabric = self.build()
        fabric.await_master(fabric.plain_opensm("spine01"))


class Faults(PlainPair):
    def sa_answers(self):
        try:
            return self.fabric.observer.await_sa(timeout=0.5)
        except AssertionError:
            return None

    def test_a_master_that_ignores_the_sa_still_says_master(self):
        first, _ = self.pair()
        first.ignore_sa()
        self.assertIsNone(self.sa_answers())
        first.await_state(MASTER)

    def test_a_neglectful_master_leaves_a_rebooted_host_in_init(self):
        self.pair("sweep_interval 1")[0].neglect_ports()
        self.fabric.links.unplug("node003", forget_lid=True)
        self.fabric.links.plug("node003")
        holds_for(lambda: self.fabric.observer.port_info("node003").state == "init", "Init", 2)
        self.assertIn("node003 is init", self.fabric.observer.tables().faults())

    def test_a_stall_in_routing_blocks_the_sa_until_it_ends(self):
        first, _ = self.pair()
        first.stall_routing(8, busy=False)
        self.assertIsNone(self.sa_answers())
        first.await_state(MASTER)
        self.fabric.await_master(first)

    def test_loss_and_delay_apply_to_one_host(self):
        fabric = self.build()
        query = ["smpquery", "-t", "100", "-D", "nodeinfo", "0,1"]
        fabric.impair("node001", loss=1)
        self.assertNotEqual(fabric.run("node001", query, check=False).returncode, 0)
        fabric.run("node002", [*query, "-t", "5000"])
        fabric.impair("node001", hop_delay=0.5)
        start = time.monotonic()
        fabric.run("node001", [*query, "-t", "5000"])
        self.assertGreaterEqual(time.monotonic() - start, 0.5)

    def test_a_full_management_queue_drops_smps(self):
        fabric = self.build()
        fabric.simulator.limit_queues(depth=2, service=0.02)
        fabric.run("node001", ["ibnetdiscover", "--outstanding_smps", "1"])
        self.assertEqual(fabric.simulator.overflows(), 0)
        fabric.spawn("node001", ["ibnetdiscover", "--outstanding_smps", "8"], fabric.path / "out")
        wait_until(fabric.simulator.overflows, "a queue has overflowed")

    def test_the_management_network_is_cut_one_way(self):
        fabric = self.build(cuttable=True)
        with socket.socket(type=socket.SOCK_DGRAM) as one, \
                socket.socket(type=socket.SOCK_DGRAM) as two:
            for end, member in zip((one, two), fabric.members):
                end.bind(("127.0.0.1", member.port))
            fabric.network.cut_one_way("sm1", "sm2")
            one.sendto(b"lost", ("127.0.0.1", fabric.network.port("sm1", "sm2")))
            two.sendto(b"heard", ("127.0.0.1", fabric.network.port("sm2", "sm1")))
            one.settimeout(20)
            self.assertEqual(one.recv(16), b"heard")
            two.settimeout(0.5)
            self.assertRaises(TimeoutError, two.recv, 16)


class Judgement(PlainPair):
    """The observer can tell when things go wrong."""

    def test_it_sees_two_masters_that_ignore_each_other(self):
        self.dual_master_limit = float("inf")
        fabric = self.build()
        fabric.await_master(fabric.plain_opensm("sm1", 10, "ignore_other_sm TRUE"))
        fabric.plain_opensm("sm2", 9, "ignore_other_sm TRUE")
        wait_until(lambda: fabric.observer.longest_dual_master > 1, "two masters are seen")

    def test_it_sees_the_routes_that_a_plain_failover_moves(self):
        first, second = self.pair()
        for host in "node001", "node006", "node011":
            self.fabric.links.unplug(host)
        self.await_quiet(first)
        before = self.fabric.observer.tables()
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])
        first.kill_opensm()
        self.fabric.observer.order_discovery("sm2")
        self.fabric.await_master(second)
        self.assertNotEqual(self.fabric.observer.tables().moved_since(before), [])

    def test_it_sees_routes_over_a_dead_link(self):
        first, _ = self.pair()
        group = self.fabric.observer.join_group("node001", 7)
        self.assertEqual(self.fabric.observer.group_lid(7), group)
        first.freeze()
        self.fabric.links.unplug("spine01")
        self.assertIn("does not reach", self.fabric.observer.tables().faults()[0])


class Cleanliness(FabricTest):
    def test_nothing_is_left_of_a_killed_test(self):
        script = ("import rig, sys; fabric = rig.Fabric(); sm = fabric.plain_opensm('sm1');"
                  "fabric.await_master(sm); sm.freeze(); print(fabric.path, flush=True); input()")
        with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[1],
                              text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              start_new_session=True) as test:
            directory = test.stdout.readline().strip()
            self.assertEqual(len(marked_processes(directory)), 3)
            os.killpg(test.pid, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(directory), "its directory is gone")
        self.assertEqual(marked_processes(directory), [])

    def test_installing_a_package_neither_starts_nor_enables_its_service(self):
        # In a mount namespace, with an apt-get that does what a package's scripts would.
        apt_get = """#!/bin/sh
            /usr/sbin/policy-rc.d opensm start; echo "may start: $?" >&2
            ln -sf opensm.service /etc/systemd/system/rdma.target.wants/opensm.service
            ln -sf opensm /etc/rc2.d/S01opensm"""
        steps = """for place in /usr/sbin /etc/systemd/system /etc/rc2.d; do
                mount -t tmpfs scratch $place
            done
            mkdir /etc/systemd/system/rdma.target.wants
            ln -s old.service /etc/systemd/system/rdma.target.wants/old.service
            echo "the site's policy" >/usr/sbin/policy-rc.d
            PATH=$PWD:$PATH "$0" list >/dev/null
            cat /usr/sbin/policy-rc.d
            find /etc/systemd/system /etc/rc2.d -type l -printf '%f\\n'"""
        with Scratch() as scratch:
            (scratch.path / "list").write_text("not-an-installed-package # a comment\n")
            (scratch.path / "apt-get").write_text(apt_get)
            (scratch.path / "apt-get").chmod(0o755)
            result = scratch.run(["unshare", "--map-root-user", "--mount", "sh", "-ec", steps,
                                  ROOT / "scripts/install-packages"])
        self.assertEqual(set(result.stderr.splitlines()), {"may start: 101"})
        self.assertEqual(result.stdout, "the site's policy\nold.service\nK01opensm\n")
