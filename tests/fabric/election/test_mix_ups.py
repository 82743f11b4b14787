"""A member that has the wrong cable, the wrong smwarden.yaml or the wrong state directory."""

import shutil

from rig import MASTER, FabricTest, fat_tree, holds_for, wait_until

THEIRS = "Default=0x7fff, ipoib : ALL=full;\nTheirs=0x0042 : ALL=full;\n"


def star(switch, guid, hosts, ports=8):
    """One switch that is cabled to no other, with hosts on its first ports."""
    lines = [f"switchguid={guid:#x}", f'Switch\t{ports} "{switch}"']
    lines += [f'[{port}]\t"{host}"[1]' for port, host in enumerate(hosts, 1)]
    for port, host in enumerate(hosts, 1):
        lines += ["", f"caguid={guid + 16 * port:#x}", f'Ca\t1 "{host}"',
                  f'[1]\t"{switch}"[{port}]']
    return "\n".join(lines) + "\n\n"


TWO_SUBNETS = fat_tree() + star("far", 0x0002c90400000000, ["far1", "far2"])


class Cables(FabricTest):
    def start_known(self, **arguments):
        """Returns once every member has stored the agreed fabric."""
        members = self.start(**arguments)
        wait_until(lambda: all((member.state_dir / "replicas/switches").exists()
                               for member in members), "the fabric is agreed")
        return members

    def move(self, member, end):
        member.unplug()
        wait_until(lambda: not member.opensm_pid(), f"{member} has noticed")
        self.fabric.links.recable(member.host, end)

    def start_their_sm(self):
        theirs = self.fabric.plain_opensm("far1", partitions=THEIRS)
        self.fabric.observer.await_sa(host="far2")
        return theirs

    def stays_out(self, member):
        self.await_text(member.check, "^[12] .*cabled into another subnet")
        holds_for(lambda: not member.opensm_pid(), f"{member} runs no OpenSM", 4)

    def is_untouched(self, theirs):
        port_info = self.fabric.observer.port_info
        self.assertEqual((theirs.state(), theirs.elections()), (MASTER, 1))
        self.assertEqual(port_info("far2").sm_lid, port_info("far1").lid)
        self.assertIn("0x8042", self.fabric.run("far2", ["smpquery", "-D", "pkeys", "0"]).stdout)

    def test_a_standby_leaves_another_subnet_alone(self):
        sm1, sm2 = self.start_known(topology=TWO_SUBNETS, cuttable=True,
                                    options={"hold_timeout": "2s"})
        theirs = self.start_their_sm()
        self.fabric.network.cut()
        self.move(sm2, ("far", 5))
        self.stays_out(sm2)
        sm2.kill_supervisor()
        self.stays_out(sm2.start())
        self.is_untouched(theirs)
        self.move(sm2, ("leaf02", 1))
        self.fabric.network.heal()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.assertEqual(sm2.elections(), 0)

    def test_all_members_together_leave_another_subnet_alone(self):
        sm1, sm2 = self.start_known(topology=TWO_SUBNETS, options={"hold_timeout": "2s"})
        theirs = self.start_their_sm()
        self.move(sm2, ("far", 5))
        self.move(sm1, ("far", 6))
        self.stays_out(sm1)
        self.assertIsNone(sm2.opensm_pid())
        self.is_untouched(theirs)

    def test_force_adopts_a_fabric_that_was_wholly_replaced(self):
        sm1, sm2 = self.start_known(topology=TWO_SUBNETS, options={"hold_timeout": "2s"})
        sm2.power_off()
        self.fabric.links.recable("observer", ("far", 4))
        self.fabric.links.unplug("observer")  # it is one of the old hosts
        self.move(sm1, ("far", 5))
        self.stays_out(sm1)
        sm1.cli("takeover", "--force")
        self.fabric.observer.await_sa(host="far2")
        wait_until(lambda: sm1.view_of(sm1)["ready"], "sm1 is ready")
        sm1.kill_opensm()
        wait_until(lambda: sm1.elections() == 3, "it needs no force the next time")
        self.fabric.links.plug("observer")
        self.fabric.links.recable("sm2", ("far", 6))
        sm2.start()
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_a_new_fabric_with_every_member_and_no_other_sm_needs_no_force(self):
        sm1, sm2 = self.start_known(topology=TWO_SUBNETS)
        self.move(sm2, ("far", 5))
        self.move(sm1, ("far", 6))
        self.fabric.observer.await_sa(host="far2")
        self.fabric.links.recable("observer", ("far", 4))
        self.fabric.await_ready()

    def test_the_only_switch_is_replaced_under_the_same_hosts(self):
        hosts = ["node1", "node2", "observer", "sm1"]
        sm1, sm2 = self.start_known(
            topology=star("old", 0x0002c90400000000, [*hosts, "sm2"])
            + star("new", 0x0002c90500000000, []), options={"hold_timeout": "2s"})
        sm2.power_off()
        self.fabric.links.unplug("old")
        wait_until(lambda: not sm1.opensm_pid(), "sm1 has noticed")
        for port, host in enumerate(hosts, 1):
            self.fabric.links.recable(host, ("new", port))
        self.fabric.await_master(sm1)
        self.fabric.links.recable("sm2", ("new", 5))
        sm2.start()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.assertNotIn("another subnet", sm1.journal() + sm2.journal())


class Settings(FabricTest):
    def test_standbys_that_rank_each_other_higher_do_not_wait_for_each_other(self):
        sm1, sm2, sm3 = self.build(members=3, options={"hold_timeout": "never"}).members
        sm2.priority, sm3.priority = sm3.priority, sm2.priority
        self.fabric.write_config(sm2)
        self.fabric.start()
        for member in sm1, sm2, sm3:
            self.await_text(member.check, "^1 .*smwarden.yaml differs on .*the priority of")
        sm1.power_off()
        self.fabric.await_master(sm2, sm3)
        self.assertEqual(sm2.elections() + sm3.elections(), 1)

    def test_a_handover_works_both_ways_with_another_master_priority(self):
        sm1, sm2 = self.build().members
        self.fabric.write_config(sm2, {"master_priority": 12})
        self.fabric.start()
        for member in sm1, sm2:
            self.await_text(member.check, "^1 .*master_priority is .* the highest, 15, counts")
        for successor in sm2, sm1:
            sm1.cli("handover", "--to", successor.name, timeout=40)
            self.assertIs(self.fabric.await_ready(), successor)
            self.assertEqual(self.fabric.observer.priority(successor.host), 15)
        self.fabric.write_config(sm2)
        sm2.cli("config", "reload")
        self.await_text(sm1.check, "^0 ")

    def test_no_member_waits_for_a_standby_that_waits_for_pacemaker(self):
        sm1, sm2, sm3 = self.build(members=3, options={"hold_timeout": "never"}).members
        self.fabric.write_config(sm2, {"mode": "pacemaker"})
        self.fabric.start()
        self.await_text(sm1.check, "^1 .*differs on sm2: mode is pacemaker there and manage here")
        self.await_text(sm2.check, "^1 .*mode is manage there and pacemaker here")
        sm1.power_off()
        self.fabric.await_master(sm3)
        self.assertEqual(sm2.elections(), 0)

    def test_a_member_that_one_file_lacks_is_named(self):
        sm1, sm2, sm3 = self.build(members=3).members
        self.fabric.members.remove(sm3)
        self.fabric.write_config(sm2)
        self.fabric.members.append(sm3)
        sm1.start(), sm2.start()
        self.await_text(sm1.check, "differs on sm2: sm3 is not among the members there")

    def test_a_port_guid_that_differs_is_named(self):
        sm1, sm2 = self.build().members
        wrong = self.fabric.cabling.nodes["node016"].guid
        sm1.config.write_text(sm1.config.read_text().replace(f"{sm2.guid:#018x}", f"{wrong:#018x}"))
        sm1.start(), sm2.start()
        self.await_text(sm1.check, f"differs on sm2: its port_guid is {sm2.guid:#018x} there "
                                   f"and {wrong:#018x} here")


class StateDirectories(FabricTest):
    def other_clusters_state(self, **arguments):
        """What a standby of a paused cluster with its own partitions leaves behind."""
        first, second = self.start(**arguments)
        first.configure(partitions=THEIRS)
        first.cli("config", "apply")
        first.cli("pause", "on")
        self.await_text((second.state_dir / "state.json").read_text, r'"paused": ?\[\d+, ?1\]')
        for member in second, first:
            member.stop_supervisor()
            member.kill_opensm()
        return second.state_dir

    def is_refused(self, state, because):
        sm1, sm2 = self.start()
        sm2.stop_supervisor()
        shutil.rmtree(sm2.state_dir)
        shutil.copytree(state, sm2.state_dir)
        with self.undisturbed(sm1, seconds=0):
            self.assertNotEqual(sm2.start().process.wait(40), 0)
        self.assertRegex(sm2.log.read_text(), f"holds the state of another cluster{because}")
        self.assertEqual((sm2.state_dir / "state.json").read_text(),
                         (state / "state.json").read_text())
        sm2.state_dir.rename(sm2.directory / "moved-away")
        sm2.start()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.assertFalse(sm1.status()["paused"])
        self.assertNotIn(0x8042, self.fabric.observer.tables().pkeys["node002"])

    def test_that_of_a_cluster_with_another_name_is_refused(self):
        self.is_refused(self.other_clusters_state(options={"cluster": "rail1"}), ", rail1")

    def test_an_unnamed_one_with_other_ports_is_refused(self):
        state = self.other_clusters_state(topology=fat_tree(8, leaf_size=4))
        (state / "CLUSTER").unlink()
        self.is_refused(state, ": none of the members")

    def test_an_unnamed_one_of_our_own_opens(self):
        sm1, sm2 = self.start()
        sm1.cli("drain", "sm2")
        with self.undisturbed(sm1, seconds=0):
            for member in sm1, sm2:
                member.stop_supervisor()
                (member.state_dir / "CLUSTER").unlink()
            for member in sm1, sm2:
                self.await_text(member.start().check, "drained")
                self.assertIn("\nrig\n", (member.state_dir / "CLUSTER").read_text())
