"""Debian's kernel as a host, with IPoIB and RDMA-CM.

RIG_TAKEOVER is the seconds to which a takeover is stretched; with RIG_FIGURES, a file, each test
appends what it has measured.
"""

import os
import time

from rig import MASTER, STANDBY, fat_tree, holds_for, wait_until
from rig.linux.attempts import SLOW_SECONDS, Clock, Probe
from rig.linux.case import GuestTest
from rig.linux.guest import PATIENCE, Guest
from rig.paths import await_armed

TAKEOVER = float(os.environ.get("RIG_TAKEOVER", 5))
ADDRESSES = 60000


def record(text):
    if path := os.environ.get("RIG_FIGURES"):
        with open(path, "a") as figures:
            print(text, file=figures)


def disable_ipv6(guest):
    """It joins groups at moments of its own. Such a join, if an SM's death or a new SM LID catches
    it in flight, holds up the host for the 3.3 s that the manual states."""
    guest.run("echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6")


def new_peers(guest):
    return Probe(guest, "RDMA-CM, new peer", "cm", 0.1, "10.2.0.0", ADDRESSES)


class Failovers(GuestTest):
    """One guest asks; one is its peer; and in the third, another host joins before each fault."""

    # IPoIB keeps a neighbour's path until it registers again, so there must be enough new ones.
    HOSTS = 256
    # How long the kernel takes to notice an event or an answer.
    EDGE = 0.15

    def test_with_the_sms_lid_moving_no_attempt_waits_for_opensm(self):
        self.go_through_faults("auto", self.check_nothing_lost)

    def test_without_that_a_host_loses_three_seconds_at_most(self):
        self.go_through_faults(False, self.check_little_lost)

    def go_through_faults(self, move_sm_lid, check_attempts):
        self.begin(move_sm_lid)
        faults = self.kill, self.death, self.handover
        for number, (fault, late_host) in enumerate(zip(faults, self.latecomers.adapters)):
            self.in_use = self.asker.adapter, self.peer.adapter, late_host
            late_probe = self.join_late(late_host, number)
            probes = [*self.probes, late_probe]
            start, served, end = self.fail_over(fault, probes)
            for probe in probes:  # so that every attempt until then has had its time
                probe.await_success(end + 2 * SLOW_SECONDS)
            record(f"move_sm_lid: {move_sm_lid}, {fault.__name__}: OpenSM served after "
                   f"{served - start:.1f} s; the guests were {self.clock.late(start, end):.2f} s "
                   f"late in {end - start:.0f} s")
            attempts = {probe.name: probe.attempts(start - self.EDGE, end) for probe in probes}
            self.record_attempts(attempts, start)
            with self.subTest(fault.__name__):
                check_attempts(attempts, start)
            with self.subTest(fault.__name__):
                self.check_reported_gap(start, end)
                self.check_fabric(late_host)
            late_probe.stop()
            self.latecomers.stop_ipoib(late_host)

    def begin(self, move_sm_lid):
        fabric = self.build(topology=fat_tree(self.HOSTS), options={
            "opensm": {"move_sm_lid": move_sm_lid},
            "health": {"hang_timeout": "10m", "init_timeout": "10m"}})
        self.asker, self.peer = Guest(self.relay, "node003"), Guest(self.relay, "node250")
        self.latecomers = Guest(self.relay, "node100", "node140", "node180")
        guests = self.asker, self.peer, self.latecomers
        self.clock = Clock(self.relay, *guests)  # their boot would starve the members
        self.master, self.standby = fabric.start()
        self.hosts = self.start_neighbours()
        if not move_sm_lid:
            for guest in guests:
                disable_ipv6(guest)
        self.asker.start_ipoib("10.0.0.1")
        self.peer.start_ipoib("10.0.0.2")
        self.peer.run("busybox ip route add local 10.3.0.0/16 dev lo")
        self.new_peers = new_peers(self.asker)
        self.probes = [
            Probe(self.asker, "a running ping", "ping", 0.25, "10.0.0.2"),
            Probe(self.asker, "a new IPoIB neighbour", "ping", 0.25, "10.1.0.0", ADDRESSES),
            Probe(self.asker, "RDMA-CM, known peer", "cm", 0.25, "10.0.0.2"),
            self.new_peers,
            Probe(self.asker, "a fresh ARP for a guest", "ping", 0.5, "10.3.0.0", ADDRESSES)]
        for probe in self.probes:
            probe.await_success()
        self.lids = self.host_lids()
        await_armed(fabric)

    def host_lids(self):
        return {host: lid for host, lid in self.fabric.observer.tables().lids.items()
                if host not in ("sm1", "sm2")}

    def join_late(self, host, number):
        """No dump of the SA can have this host. Returns a second after its first join."""
        network = f"10.{4 + number}.0.0"
        self.latecomers.run(f"busybox ip route add local {network}/16 dev lo")
        probe = Probe(self.asker, f"a fresh ARP for {host.host}, which joined late", "ping", 0.25,
                      network, ADDRESSES)
        joined = self.latecomers.start_ipoib(f"10.0.1.{number + 1}", host)
        probe.await_success()
        time.sleep(max(0, joined + 1 - time.monotonic()))
        return probe

    def kill(self, master):
        master.kill_opensm()

    def death(self, master):
        master.power_off()

    def handover(self, master):
        self.fabric.spawn(master.host, [master.programs / "smwarden", "-c", master.config,
                                        "--node", master.name, "handover"],
                          master.directory / "cli.log")

    def fail_over(self, fault, probes):
        """Returns the times of the fault, of OpenSM's serving, and of all being as before."""
        fabric, old, new = self.fabric, self.master, self.standby
        # At this pace the discovery would outlast the whole takeover.
        fabric.impair(new.host, pid=new.opensm_pid(), delay=max(0.02, TAKEOVER / 1000))
        stall = new.stall_next_routing(TAKEOVER / 2, busy=False)
        start = time.monotonic()
        self.relay.note(f"the fault: {fault.__name__}")
        fault(old)
        wait_until(lambda: old.state() != MASTER, f"{old} is master no more")
        gone = time.monotonic()
        for probe in probes:
            probe.await_success(gone + self.EDGE)
        self.assertTrue(stall.exists(), "every kind of attempt succeeded before OpenSM routed")
        holds_for(stall.exists, "OpenSM discovers", gone + TAKEOVER / 2 - time.monotonic())
        fabric.impair(new.host, pid=new.opensm_pid())
        wait_until(lambda: not stall.exists(), f"{new} is routing")
        fabric.await_master(new, timeout=PATIENCE)
        served = time.monotonic()
        self.assertGreater(served - start, TAKEOVER)
        if not old.supervisor_pid():
            old.power_on()
        self.assertIs(fabric.await_ready(), new)
        self.await_registrations(start)
        await_armed(fabric)
        self.master, self.standby = new, old
        return start, served, time.monotonic()

    def await_registrations(self, start):
        wait_until(lambda: all(adapter.has_registered_since(start) for adapter in self.in_use)
                   and all(host.reregistered_at > start for host in self.hosts.all()),
                   "every host has been asked to register again")
        self.hosts.await_joined()

    def record_attempts(self, attempts, start):
        for name, series in attempts.items():
            held_up = self.clock.held_up(series)
            record(f"    {name:46}{self.clock.seconds(self.clock.outages(series)):5.2f} s; "
                   f"{len(held_up)} of {len(series)} failed or slow"
                   + "".join(f", at {each.began - start:.2f} s" for each in held_up[:1]))

    def check_nothing_lost(self, attempts, start):
        """Apart from two moments, each of which must be short: a kernel refuses queries from its
        OpenSM's exit until that is noticed, and IPoIB has no groups from the order to register
        again until the answer."""
        refusals = [at for adapter in self.in_use for at in adapter.refused if at > start]
        moments = [(start, max(refusals))] if refusals else []
        moments += [span for adapter in self.in_use for span in adapter.registrations(start)]
        shown = [(round(begin - start, 2), round(end - start, 2)) for begin, end in moments]
        self.assertLess(max(self.clock.seconds([moment]) for moment in moments), 0.3, shown)

        def meets(attempt, begin, end):
            between = (attempt.began, begin) if attempt.began < begin else (end, attempt.began)
            return self.clock.seconds([between]) < self.EDGE

        lost = [(name, round(each.began - start, 2), each.result)
                for name, series in attempts.items() for each in self.clock.held_up(series)
                if not any(meets(each, *moment) for moment in moments)]
        self.assertFalse(lost, f"outside {shown}")

    def check_little_lost(self, attempts, start):
        lost = {name: self.clock.seconds(self.clock.outages(series))
                for name, series in attempts.items()}
        self.assertLessEqual(max(lost.values()), 3, lost)

    def check_reported_gap(self, start, end):
        reported = self.master.status()["timelines"][0]["gap"]
        least, most = self.clock.gap(self.new_peers, start, end)
        record(f"    gap: {reported:.2f} s reported, {least:.2f} to {most:.2f} s at the host")
        self.assertTrue(least - 0.3 <= reported <= most + 0.3, (reported, least, most))

    def check_fabric(self, late_host):
        self.assertEqual(self.host_lids(), self.lids)
        asker, group = self.asker.adapter.host, self.hosts[self.hosts.names[0]].broadcast_lid
        self.assertLessEqual({self.peer.adapter.host, late_host.host, *self.hosts.names},
                             self.fabric.observer.group_reaches(asker, group))


class QuickHosts(GuestTest):
    """One real kernel and one quick host go through the same, under plain OpenSM."""

    QUICK = "node002"

    def test_they_fare_as_the_real_kernel_does(self):
        fabric = self.build()
        guest = Guest(self.relay, "node001")
        self.real = guest.adapter
        self.master = fabric.await_master(fabric.plain_opensm("sm1", 10))
        self.standby = fabric.plain_opensm("sm2", 9)
        self.standby.await_state(STANDBY)
        self.lids = fabric.observer.tables().lids
        self.hosts = self.start_neighbours()
        self.hosts.ask(self.QUICK, "node016")
        disable_ipv6(guest)
        guest.start_ipoib("10.0.0.1")
        self.clock, self.probe = Clock(self.relay, guest), new_peers(guest)
        for step in (self.a_new_sm_lid_alone_moves_neither, self.an_open_join_is_not_cut_short,
                     self.a_refused_join_backs_off, self.a_takeover_outlasts_two_joins):
            self.await_both()
            with self.subTest(step.__name__):
                step()

    def await_both(self):
        self.probe.await_success()
        self.hosts.await_answers()

    def point_both(self, host, reregister):
        for each in self.real.host, self.QUICK:
            self.fabric.observer.set_sm_lid(each, self.lids[host], reregister)

    def check_same_cost(self, what, start, at_least):
        """Within 0.3 s and a tenth: the kernel's timer wheel rounds each wait up by an eighth at
        most, and a sixteenth on average."""
        self.await_both()
        end = time.monotonic()
        quick = sum(last - max(first, start) for first, last in self.hosts[self.QUICK].gaps
                    if last > start)
        least, most = self.clock.gap(self.probe, start, end)
        record(f"{what}: the kernel {least:.2f} to {most:.2f} s, a quick host {quick:.2f} s")
        tolerance = 0.3 + quick / 10
        self.assertTrue(least - tolerance <= quick <= most + tolerance, (quick, least, most))
        self.assertGreater(min(most, quick), at_least - 0.3)

    def a_new_sm_lid_alone_moves_neither(self):
        self.point_both("sm2", reregister=False)
        wait_until(lambda: self.real.port.sm_lid == self.lids["sm2"], "the port has it")
        for _ in range(10):
            self.await_both()
        self.assertEqual((self.real.sm_lid, self.hosts[self.QUICK].sm_lid), (self.lids["sm1"],) * 2)

    def an_open_join_is_not_cut_short(self):
        start = time.monotonic()
        self.point_both("sm2", reregister=True)  # a standby takes joins, and answers none
        self.await_joins(start, 2)
        self.point_both("sm1", reregister=True)
        self.check_same_cost("A join at a standby", start, 3.3)

    def await_joins(self, start, count):
        """Returns when the kernel sent each."""
        def sent():
            return [at for at in self.real.joins_sent if at > start]

        wait_until(lambda: len(sent()) >= count, f"the kernel has sent {count} joins")
        return sent()[:count]

    def a_refused_join_backs_off(self):
        start = time.monotonic()
        self.point_both("observer", reregister=True)  # where there is no SA
        first, second = self.await_joins(start, 2)
        self.assertAlmostEqual(second - first, 2, delta=0.3 + self.clock.late(start, second))
        self.point_both("sm1", reregister=True)  # which ends the second wait, of 4 s
        self.check_same_cost("Two refused joins", start, 2)

    def a_takeover_outlasts_two_joins(self):
        """OpenSM serves after 10 s, but the third join comes after 3.3 + 2 + 3.3 + 4 s."""
        self.standby.stall_next_routing(10, busy=False)
        start = time.monotonic()
        self.master.kill_opensm()
        self.fabric.observer.order_discovery(self.standby.host)
        self.check_same_cost("A takeover of 10 s", start, 12.6)
