"""The members on Debian's kernel, with its umad, issm and RMPP, and no preload of the rig."""

import operator
import re

from rig import MASTER, wait_until
from rig.linux.case import GuestTest
from rig.linux.guest import PATIENCE, Guest
from rig.linux.members import move_into
from rig.paths import await_armed


class SmNode(GuestTest):
    def test_members_on_the_real_kernel(self):
        """One scenario, since a boot takes as long as a step."""
        fabric = self.build()
        self.guest = Guest(self.relay, "sm1", "sm2", "node001", own_time=True)
        sm1, sm2 = move_into(self.guest, fabric)
        sm1.start().await_state(MASTER, timeout=PATIENCE)
        sm2.start()
        self.await_ready(sm1)
        self.hosts = self.start_neighbours()
        self.lids = fabric.observer.tables().lids
        self.check_devices(sm1)
        self.check_table()
        self.check_bridge(sm1, sm2)

        self.sm_lids = [self.lids["sm1"]]
        sm1.kill_opensm()
        self.check_taken_over(sm2)
        sm2.cli("handover")
        self.check_taken_over(sm1)
        self.assertEqual(fabric.links.ever_disabled, [])
        self.check_fence(sm1, sm2)
        # Not each time: an OpenSM that is quick on so small a fabric may get ahead of the move.
        self.assertTrue(any(map(operator.eq, self.sm_lids, self.sm_lids[1:])),
                        f"the SM's LID never followed the role: {self.sm_lids}")
        self.check_ipoib_pins_the_lid(sm1)

    def await_ready(self, master):
        self.fabric.await_master(master, timeout=PATIENCE)
        self.assertIs(self.fabric.await_ready(PATIENCE), master)
        await_armed(self.fabric, PATIENCE)
        self.await_verdict(moves=True)

    def await_verdict(self, moves):
        """Returns what each member's status says about the SM's LID."""
        def said():
            answers = [member.status().get("sm_lid", {}) for member in self.fabric.members]
            return answers if all(each.get("moves") is moves for each in answers) else None

        return wait_until(said, f"both members say that sm_lid.moves is {moves}", PATIENCE)

    def saquery(self, words):
        return self.guest.run(f"saquery -C {self.relay.adapters['node001'].device} -t 10000 "
                              f"{words}").stdout

    def check_devices(self, master):
        files = master.opensm_files()
        for name in "/dev/infiniband/umad0", "/dev/infiniband/issm0", "libsmwarden-bridge.so":
            self.assertIn(name, files)
        self.assertNotIn("preload.so", files)

    def check_table(self):
        """It takes many segments, of which the hub would carry only the first."""
        self.assertCountEqual(re.findall(r"NodeDescription\.+(\S+)", self.saquery("NodeRecord")),
                              self.fabric.cabling.nodes)

    def check_bridge(self, master, standby):
        """A standby's OpenSM answers nothing, so what comes from there is the bridge's."""
        asker, answers = self.relay.adapters["node001"], []
        for member in standby, master:
            lid = self.lids[member.host]
            self.fabric.observer.set_sm_lid(asker.host, lid)
            wait_until(lambda: asker.port.sm_lid == lid, "the host is pointed")
            answers.append(self.saquery(f"--src-to-dst {asker.port.lid}:{self.lids['node016']}"))
            self.assertEqual(asker.sm_lid, lid)
        self.assertRegex(answers[0], rf"dlid\.+{self.lids['node016']}\n")
        self.assertEqual(*answers)

    def check_taken_over(self, successor):
        self.await_ready(successor)
        self.hosts.await_joined(PATIENCE)
        tables = self.fabric.observer.tables()
        self.assertEqual(tables.faults(), [])
        self.assertEqual([tables.lids[host] for host in self.hosts.names],
                         [self.lids[host] for host in self.hosts.names])
        wait_until(lambda: self.hosts.sm_lids() == {tables.lids[successor.host]},
                   f"every host asks {successor}", PATIENCE)
        self.sm_lids.append(tables.lids[successor.host])

    def check_fence(self, master, standby):
        port = self.fabric.cabling.switch_port(master.host)
        master.freeze()
        self.fabric.await_master(standby, timeout=PATIENCE)
        self.assertTrue(self.fabric.observer.port_info(*port).disabled)
        standby.await_role(master, "fenced")
        master.thaw()
        self.check_taken_over(standby)
        self.assertEqual(set(self.fabric.links.ever_disabled), {port})

    def check_ipoib_pins_the_lid(self, standby):
        """A new LID would break that interface's connections. One that is down has none."""
        self.guest.start_ipoib("10.0.0.1", standby.adapter)
        for answer in self.await_verdict(moves=False):
            self.assertIn(standby.adapter.interface, answer["reason"])
        self.guest.stop_ipoib(standby.adapter)
        self.await_verdict(moves=True)
