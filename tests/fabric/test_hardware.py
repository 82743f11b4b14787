"""What real fabrics have, and a plain simulated fat tree lacks."""

import re
import signal

from rig import MASTER, FabricTest, fat_tree, wait_until
from rig.topology import _Builder


def mixed_fabric():
    """Both members and a host have a second port, and there is a router."""
    tree = _Builder()
    leaves = tree.switches("leaf", 2)
    for number, name in enumerate(("sm1", "sm2", "node001", "node002", "node003", "observer")):
        tree.host(name, leaves[number % 2])
    for name, leaf in ("sm1", "leaf02"), ("sm2", "leaf01"), ("node002", "leaf01"):
        tree.cable(name, leaf)
    tree.host("router", "leaf01")
    tree.mesh(leaves, tree.switches("spine", 2))
    return re.sub(r'caguid(=\w+\n)Ca(?=\t1 "router")', r"rtguid\1Rt", tree.text())


def chain(hops):
    """Switches in a row, with a member at each end."""
    row = _Builder()
    switches = row.switches("leaf", hops - 1)
    for name, index in ("sm1", 0), ("sm2", -1), ("observer", hops // 2), ("node001", hops // 2):
        row.host(name, switches[index])
    for one, other in zip(switches, switches[1:]):
        row.cable(one, other)
    return row.text()


class Shapes(FabricTest):
    def fail_over(self, master, standby, fault):
        self.fabric.links.unplug("node001", forget_lid=True)
        self.await_quiet(master)
        self.fabric.await_ready()
        before = self.fabric.observer.tables()
        fault()
        self.fabric.await_master(standby)
        self.await_text(standby.journal, r"moved: \d")
        self.assertRegex(standby.journal(), "(?s)replaying the saved routes.*0 LIDs, 0 routes")
        return before

    def assert_nothing_moved(self, master, before):
        self.await_quiet(master)
        self.fabric.await_routed()
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])

    def test_second_ports_a_router_and_many_lids_for_each_port(self):
        sm1, sm2 = self.start(topology=mixed_fabric(), opensm_conf="lmc 5")
        before = self.fail_over(sm1, sm2, sm1.freeze)
        self.assertGreater(max(before.lids.values()), 3 * 64)
        self.assert_nothing_moved(sm2, before)
        self.assertEqual(set(self.fabric.links.ever_disabled), {("leaf01", 1)})

    def test_members_as_far_apart_as_a_directed_route_goes(self):
        # ibsim routes by LID over 16 hops at most, so the observer cannot ask the SA.
        sm1, sm2 = self.build(topology=chain(63)).members
        sm1.start().await_state(MASTER)
        sm2.start()
        wait_until(lambda: sm2.status().get("failover_ready"), "sm2 is ready")
        sm1.freeze()
        sm2.await_state(MASTER)
        self.assertEqual(self.fabric.links.disabled, {("leaf01", 1)})

    def test_switches_with_small_management_queues(self):
        fabric = self.build(topology=fat_tree(16), opensm_conf="lmc 5\nmax_wire_smps 1")
        fabric.simulator.limit_queues(2, 0.0005)
        sm1, sm2 = fabric.start()
        before = self.fail_over(sm1, sm2, sm1.kill_opensm)
        self.assertGreater(fabric.simulator.overflows(), 0)
        fabric.simulator.limit_queues(1000, 0)  # the observer is less patient
        self.assert_nothing_moved(sm2, before)


class AdapterReset(FabricTest):
    def reset(self, member):
        """Returns once the same supervisor runs a new OpenSM."""
        supervisor, opensm = member.supervisor_pid(), member.opensm_pid()
        self.fabric.simulator.hub("reset", member.host)
        wait_until(lambda: member.opensm_pid() not in (None, opensm), "OpenSM is restarted")
        self.assertEqual(member.supervisor_pid(), supervisor)

    def test_a_master_is_replaced_and_can_take_over_again(self):
        sm1, sm2 = self.start()
        self.reset(sm1)
        self.assertIs(self.fabric.await_ready(), sm2)
        sm2.kill_opensm()
        self.fabric.await_master(sm1)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_a_standby_disturbs_nobody(self):
        sm1, sm2 = self.start()
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            self.reset(sm2)
            self.assertIs(self.fabric.await_ready(), sm1)


class MKey(FabricTest):
    def test_a_standby_obeys_after_the_key_has_changed(self):
        fabric = self.build(opensm_conf="m_key 0xaaaa")
        fabric.require_m_key(0xaaaa)
        sm1, sm2 = fabric.start()
        fabric.require_m_key(0)  # while it changes, some ports have either key
        sm1.configure("m_key 0xbbbb")
        sm1.cli("config", "apply")
        fabric.require_m_key(0xbbbb)
        sm1.signal_opensm(signal.SIGHUP)
        wait_until(lambda: "bbbb" in (sm2.state_dir / "guid2mkey").read_text(), "sm2 has the keys")
        self.await_quiet(sm1)
        self.assertIs(fabric.await_ready(), sm1)
        sm1.kill_opensm()
        fabric.await_master(sm2, timeout=20)
