"""A member that has missed an order undoes nothing, judged by the ports and by who is master."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

from rig import ISOLATING, FabricTest, fat_tree, holds_for, wait_until

HOSTS = "node002", "node003", "node005"
OUT, IN = {0x7fff}, {0x7fff, 0x8010}
OPEN = "Default=0x7fff, ipoib : ALL=full;\n"


class StaleTest(FabricTest):
    def begin(self, **arguments):
        members = self.start(partitions=ISOLATING, **arguments)
        members[0].cli("tenant", "add", "blue", "--hosts", "node[002-003]")
        self.fabric.await_ready()
        return members

    def keys(self, host):
        return self.fabric.observer.tables().pkeys[host]

    def cut(self, member, leader):
        self.fabric.network.cut(member.name)
        wait_until(lambda: leader.view_of(member)["peer"] == "silent", f"{member} is silent")

    def exchange(self, member):
        """node002 leaves, and node005 comes."""
        member.cli("tenant", "remove", "blue", "--hosts", "node002")
        member.cli("tenant", "add", "blue", "--hosts", "node005")

    def watch_node002(self):
        """Fails the test if it has the tenant's key at any time from now on."""
        def watch():
            while not stop.wait(0.005):
                self.assertNotIn(0x8010, self.fabric.observer.pkeys("node002"))

        stop, pool = threading.Event(), self.enterContext(ThreadPoolExecutor(1))
        self.addCleanup(pool.submit(watch).result)
        self.addCleanup(stop.set)

    def stands(self, master):
        self.fabric.await_master(master)
        self.await_quiet(master)
        tables = self.fabric.observer.tables()
        self.assertEqual([tables.pkeys[host] for host in HOSTS], [OUT, IN, IN])
        self.assertEqual(tables.index_0["node005"], 0x8010)


class Election(StaleTest):
    def long_cut(self, member, leader):
        self.cut(member, leader)
        holds_for(lambda: self.fabric.serving(leader), "the master stays", 3.5)

    def test_a_current_standby_wins_over_a_higher_one_that_was_drained_unheard(self):
        sm1, sm2, sm3 = self.start(members=3, cuttable=True)
        self.long_cut(sm2, sm1)
        sm1.cli("drain", "sm2")
        sm1.power_off()
        self.fabric.await_master(sm3)
        self.never_elected(sm2)

    def test_the_old_master_wins_over_a_standby_that_it_has_not_heard(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.long_cut(sm2, sm1)
        self.exchange(sm1)
        self.watch_node002()
        sm1.kill_opensm()
        self.stands(sm1)
        self.assertEqual(sm2.elections(), 0)

    def test_at_a_cold_start_in_silence_the_member_with_the_latest_files_wins(self):
        sm1, sm2 = self.begin(cuttable=True)
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.exchange(sm2)
        self.watch_node002()
        sm2.power_off()
        self.fabric.network.cut("sm1")
        for member in sm1, sm2:
            member.plug()
        for member in sm1, sm2:
            member.start()
        self.stands(sm2)

    def test_the_later_of_two_orders_that_missed_each_other_stands(self):
        sm1, sm2, sm3 = self.start(members=3, cuttable=True)
        self.cut(sm2, sm1)
        for order in "drain", "resume", "drain", "resume":
            sm1.cli(order, "sm2", check=False)
        holds_for(lambda: self.fabric.serving(sm1),
                  "the clock moves on by more than four orders", 5)
        sm2.cli("drain", "sm2")
        self.fabric.network.heal()
        wait_until(lambda: sm3.view_of(sm2)["peer"] == "heard", "they hear each other")
        sm1.power_off()
        self.fabric.await_master(sm3)


class Keys(StaleTest):
    def test_the_last_member_serves_with_the_keys_that_the_ports_hold(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.cut(sm2, sm1)
        self.exchange(sm1)
        self.watch_node002()
        sm1.power_off()
        self.stands(sm2)
        self.assertRegex(sm2.check(), "(?s)CRITICAL.*lacks the partitions")
        self.assertEqual(sm2.metrics()['smwarden_keys_withheld{cluster="rig"}'], 1)
        self.refuses(sm2, "tenant", "add", "blue", "--hosts", "node006", because="lacks the files")
        self.fabric.links.unplug("node002")
        sm2.kill_supervisor()
        self.await_text(sm2.start().check, "lacks the partitions")
        self.fabric.links.plug("node002")
        self.stands(sm2)
        self.fabric.network.heal()
        sm1.power_on()
        wait_until(lambda: not sm2.status()["keys_withheld"], "it has the files")
        sm2.cli("tenant", "add", "blue", "--hosts", "node006")
        self.stands(sm2)

    def test_a_rollback_leads_to_what_the_fabric_had_and_not_to_stale_files(self):
        sm1, sm2 = self.begin(cuttable=True)
        self.cut(sm2, sm1)
        self.exchange(sm1)
        self.watch_node002()
        sm1.power_off()
        self.stands(sm2)
        sm2.configure(partitions=ISOLATING)
        sm2.cli("config", "apply", "--force")
        self.assertEqual(self.keys("node005"), OUT)
        self.assertIn("as found on the fabric", sm2.cli("config", "history").stdout)
        sm2.cli("config", "rollback")
        self.stands(sm2)

    def erase_records(self, *but):
        for switch in set(self.fabric.cabling.switches()) - set(but):
            self.fabric.observer.erase_record(switch)

    def miss_the_exchange(self, **arguments):
        """Both end up off."""
        sm1, sm2 = self.begin(**arguments)
        sm2.power_off()
        self.exchange(sm1)
        sm1.power_off()
        return sm1, sm2

    def test_a_member_remembers_that_it_is_stale_when_the_switches_forget(self):
        _, sm2 = self.miss_the_exchange()
        self.watch_node002()
        sm2.power_on()
        self.stands(sm2)
        sm2.power_off()
        self.erase_records()
        sm2.power_on()
        self.stands(sm2)
        self.assertRegex(sm2.check(), "(?s)CRITICAL.*lacks the partitions")
        sm2.power_off()
        (sm2.state_dir / "state.json").unlink()  # it has told the switches again
        sm2.power_on()
        self.stands(sm2)

    def test_a_far_switch_is_asked_when_the_near_ones_have_forgotten(self):
        _, sm2 = self.miss_the_exchange(topology=fat_tree(48, leaf_size=4))
        self.watch_node002()
        self.erase_records("leaf12")
        sm2.power_on()
        self.stands(sm2)

    def start_unsure(self, member):
        member.power_on()
        self.fabric.await_master(member)
        self.await_text(member.check, "(?s)CRITICAL.*cannot know that its partitions")
        self.await_quiet(member)

    def test_where_every_switch_forgot_a_lone_member_grants_nothing_until_it_hears_all(self):
        sm1, sm2 = self.miss_the_exchange()
        self.watch_node002()
        self.erase_records()
        self.start_unsure(sm2)
        self.refuses(sm2, "tenant", "add", "red", "--hosts", "node008", because="may lack")
        sm2.kill_supervisor()
        self.await_text(sm2.start().check, "cannot know that its partitions")
        self.stands(sm2)
        sm1.power_on()
        wait_until(lambda: not sm2.status()["keys_withheld"], "it has the files")
        sm2.cli("tenant", "add", "red", "--hosts", "node008")
        self.stands(sm2)

    def test_a_current_member_that_is_unsure_gives_the_keys_once_it_hears_all(self):
        sm1, sm2 = self.miss_the_exchange()
        self.erase_records()
        self.fabric.links.unplug("node005")
        self.start_unsure(sm1)
        self.fabric.links.plug("node005")
        self.fabric.await_routed()
        self.assertEqual(self.keys("node005"), OUT)
        sm2.power_on()
        wait_until(lambda: self.keys("node005") == IN, "the host has its key")
        self.stands(sm1)

    def test_the_advised_command_ends_the_doubt_and_what_it_overrules_is_named(self):
        sm1, sm2 = self.miss_the_exchange()
        self.erase_records()
        self.start_unsure(sm2)
        advice = " ".join(problem["advice"] or "" for problem in sm2.status()["problems"])
        sm2.cli(*re.search("smwarden (config rollback .*? --force)", advice)[1].split())
        self.assertEqual([self.keys("node002"), self.keys("node005")], [IN, OUT])
        self.assertNotIn("cannot know", sm2.check())
        sm1.power_on()
        self.await_text(sm1.check, r"WARNING.*\(tenant add blue --hosts node005\) is not in force")

    def cut_the_sites_power(self):
        for member in self.fabric.members:
            member.power_off()
        self.erase_records()
        for host in HOSTS:
            self.fabric.observer.reset_pkeys(host)
            self.fabric.links.unplug(host)
            self.fabric.links.plug(host)

    def miss_the_exchange_of_three(self, *absent):
        members = self.begin(members=3)
        for index in absent:
            members[index].power_off()
        self.exchange(members[0])
        for index in {1, 2} - set(absent):
            self.await_text(members[index].journal, "generation 3")
        self.cut_the_sites_power()
        self.watch_node002()
        self.start_unsure(members[2])
        self.assertEqual([self.keys(host) for host in HOSTS], [OUT] * 3)
        members[1].power_on()
        self.await_text(members[1].check, "cannot know that its partitions")
        return members

    def test_a_standby_is_no_surer_than_its_master(self):
        _, sm2, sm3 = self.miss_the_exchange_of_three(1, 2)
        holds_for(lambda: sm2.status()["keys_withheld"], "it withholds keys too", 3)
        sm3.power_off()
        self.fabric.await_master(sm2)
        self.await_quiet(sm2)
        self.assertEqual([self.keys(host) for host in HOSTS], [OUT] * 3)

    def test_the_doubt_can_be_ended_on_a_standby_but_only_by_force(self):
        _, sm2, sm3 = self.miss_the_exchange_of_three(2)
        self.refuses(sm2, "config", "rollback", "3", because="may lack")
        sm2.cli("config", "rollback", "3", "--force")
        self.stands(sm3)

    def test_nothing_is_built_on_the_keys_that_a_power_cut_left(self):
        sm1, sm2 = self.begin()
        self.exchange(sm1)
        self.cut_the_sites_power()
        self.start_unsure(sm1)
        for command in ("config", "pull"), ("tenant", "list"):
            self.refuses(sm1, *command, because="cannot know which partitions")
        sm1.cli("tenant", "add", "red", "--hosts", "node008", "--force")
        self.stands(sm1)

    def miss_an_apply(self, before, after):
        """Both end up off, and every switch forgets. Gives the member that missed it."""
        sm1, sm2 = self.start(partitions=before)
        sm2.power_off()
        sm1.configure(partitions=after.format(node003=self.fabric.cabling.nodes["node003"].guid))
        sm1.cli("config", "apply", "--force")
        sm1.power_off()
        self.erase_records()
        return sm2

    def test_a_lone_member_keeps_an_open_default_partition_and_withholds_the_others(self):
        stale = self.miss_an_apply(f"{OPEN}store=0x10 : ALL=full;",
                                   OPEN + "store=0x10 : {node003:#x}=full;")
        self.watch_node002()
        self.fabric.links.unplug("node005")
        self.start_unsure(stale)
        self.fabric.links.plug("node005")
        self.fabric.await_routed()
        self.assertEqual([self.keys(host) for host in HOSTS],
                         [{0xffff}, {0xffff, 0x8010}, {0xffff}])

    def test_a_host_that_stayed_up_shows_a_lone_member_that_the_fabric_was_isolated(self):
        stale = self.miss_an_apply(OPEN, ISOLATING)
        for host in set(self.fabric.cabling.hosts()) - {"sm1", "sm2"}:
            self.fabric.links.unplug(host)
            self.fabric.links.plug(host)
        self.fabric.observer.reset_pkeys("node002")
        self.start_unsure(stale)
        self.assertEqual([self.keys(host) for host in HOSTS], [OUT] * 3)

    def test_a_fabric_without_partitions_comes_up_whole_under_a_lone_member(self):
        _, sm2 = self.start(partitions=OPEN)
        self.cut_the_sites_power()
        sm2.power_on()
        self.fabric.await_master(sm2)
        self.assertEqual([self.keys(host) for host in HOSTS], [{0xffff}] * 3)
        self.assertFalse(sm2.status()["keys_withheld"])

    def test_a_lone_member_that_is_current_gives_a_new_port_its_keys(self):
        sm1, sm2 = self.begin()
        self.fabric.links.unplug("node005")
        self.exchange(sm1)
        for member in sm2, sm1:
            member.power_off()
        sm1.power_on()
        self.fabric.await_master(sm1)
        self.fabric.links.plug("node005")
        self.fabric.await_routed()
        self.stands(sm1)
        self.assertNotIn("lacks", sm1.check())

    def test_a_cold_start_with_streams_that_stall(self):
        sm1, sm2 = self.begin(cuttable=True)
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.exchange(sm2)
        self.watch_node002()
        sm2.power_off()
        self.fabric.network.cut_streams()
        for member in sm1, sm2:
            member.power_on()
        self.stands(self.fabric.await_master(sm1, sm2))

    def damage(self, member):
        copy = member.state_dir / "replicas/config"
        copy.write_bytes(copy.read_bytes()[:-20])

    def test_a_damaged_copy_is_a_problem_and_no_step_back(self):
        sm1, sm2 = self.begin()
        sm1.cli("tenant", "add", "blue", "--hosts", "node005")
        sm1.cli("tenant", "remove", "blue", "--hosts", "node002")
        self.watch_node002()
        sm2.power_off()
        sm1.kill_supervisor()
        self.damage(sm1)
        sm1.start()
        self.await_text(lambda: sm1.cli("status", check=False).stdout,
                        "state is damaged.*replicas/config")
        self.stands(sm1)
        sm1.power_off()
        sm1.power_on()
        self.stands(sm1)
        sm2.power_on()
        wait_until(lambda: sm1.check().startswith("0"), "the peer's copy mends it")

    def test_a_damaged_ledger_is_a_problem(self):
        sm1, = self.start(members=1)
        sm1.kill_supervisor()
        (sm1.state_dir / "state.json").write_text("{")
        self.await_text(sm1.start().check, "WARNING.*drains, fences and a pause are forgotten")
        self.assertEqual(sm1.metrics()['smwarden_state_dir_ok{cluster="rig"}'], 0)

    def lose_all_state(self):
        for member in self.fabric.members:
            member.power_off()
        for member in self.fabric.members:
            shutil.rmtree(member.state_dir)
            member.configure(partitions="")
            member.power_on()
        return self.fabric.await_master(*self.fabric.members)

    def test_with_all_state_lost_the_fabric_still_has_its_tenants_and_disabled_ports(self):
        sm1, _ = self.begin()
        self.exchange(sm1)
        port = "{}/{}".format(*self.fabric.cabling.switch_port("node009"))
        sm1.cli("link", "disable", "node009", "--cut-off", "--reason", "repair")
        self.watch_node002()
        self.stands(master := self.lose_all_state())
        self.assertRegex(master.check(), "(?s)CRITICAL.*lacks the partitions")
        self.await_text(lambda: master.cli("link", "list").stdout, f"no order on record: {port}")
        master.cli("link", "enable", port)
        self.assertFalse(self.fabric.links.disabled)
        master.cli("config", "pull")
        self.refuses(master, "config", "apply", because="lacks the files")
        master.cli("config", "apply", "--force")
        self.stands(self.fabric.await_ready())
        self.assertNotIn("lacks", master.check())

    def test_keys_that_another_sm_gave_count_as_partitions_in_force(self):
        sm1, = self.build(members=1).members
        plain = self.fabric.plain_opensm("node001")
        guid = self.fabric.cabling.nodes["node003"].guid
        plain.configure(partitions=f"{ISOLATING}blue=0x10 : {guid:#x}=full;")
        self.fabric.await_master(plain.start())
        plain.kill_opensm()
        sm1.configure(partitions="")
        self.fabric.await_master(sm1.start())
        self.assertEqual([self.keys("node002"), self.keys("node003")], [OUT, IN])
        self.assertRegex(sm1.check(), "(?s)CRITICAL.*lacks the partitions")

    def test_an_old_copy_of_state_dir_puts_nothing_on_the_fabric(self):
        sm1, sm2 = self.begin()
        for _ in range(3):  # so that the copy has a high epoch
            self.fabric.await_ready().cli("handover")
        sm1.cli("tenant", "add", "blue", "--hosts", "node007")
        self.fabric.await_ready()
        sm2.power_off()
        shutil.copytree(sm2.state_dir, old := self.fabric.path / "old")
        self.fabric.await_master(sm1)
        self.exchange(sm1)
        self.watch_node002()
        master = self.lose_all_state()
        standby, = {sm1, sm2} - {master}
        for forced in False, True:
            if forced:
                master.cli("config", "pull")
                master.cli("config", "apply", "--force")
            standby.power_off()
            shutil.rmtree(standby.state_dir)
            shutil.copytree(old, standby.state_dir)
            standby.power_on()
            wait_until(lambda: len({member.cli("config", "history", check=False).stdout
                                    for member in (sm1, sm2)}) == 1, "they have the same files")
            self.stands(master)
        self.assertNotIn("lacks", master.check())

    def test_an_acknowledged_apply_is_not_rolled_back_by_a_member_that_missed_its_end(self):
        sm1, sm2 = self.begin(topology=fat_tree(16, spines=4), opensm_conf="routing_engine ftree")
        self.await_quiet(sm1)
        stall = sm1.stall_next_routing(2, busy=True)
        with ThreadPoolExecutor(1) as pool:
            order = pool.submit(sm1.cli, "tenant", "remove", "blue", "--hosts", "node002")
            wait_until(lambda: not stall.exists(), "the master is routing")
            self.await_text(sm2.journal, "generation 2")
            sm2.kill_supervisor()
            order.result()
        self.watch_node002()
        self.fabric.links.unplug("leaf03", 5)
        sm1.power_off()
        self.await_text(sm2.start().journal, "did not see that through.*not rolled back")
        self.assertEqual(self.keys("node002"), OUT)


class Links(StaleTest):
    def disable(self, member, link):
        member.cli("link", "disable", link, "--cut-off", "--reason", "repair")

    def on_record(self, member):
        return sorted(json.loads(member.cli("link", "list", "--json").stdout)["disabled_ports"])

    def test_orders_on_both_sides_of_a_cut_all_stand(self):
        sm1, sm2 = self.start(cuttable=True)
        ports = {host: "{}/{}".format(*self.fabric.cabling.switch_port(host))
                 for host in ("node005", "node007", "node009")}
        self.disable(sm1, "node009")
        self.fabric.await_ready()
        self.cut(sm2, sm1)
        sm1.cli("link", "enable", "node009")
        self.disable(sm1, "node005")
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.await_text(sm2.check, f"{ports['node009']} was disabled, but is up")
        self.disable(sm2, "node007")
        self.fabric.network.heal()
        sm1.power_on()
        wait_until(lambda: self.fabric.await_ready() and self.on_record(sm1) == self.on_record(sm2)
                   == sorted([ports["node005"], ports["node007"]]), "both have both")
        self.assertEqual(
            self.fabric.links.ever_disabled.count(self.fabric.cabling.switch_port("node009")), 1)
        self.assertEqual(len(self.fabric.links.disabled), 2)
