"""What `config apply` checks afterwards, and the way back."""

import json
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from rig import ISOLATING, FabricTest, wait_until


class ApplyTest(FabricTest):
    def pkeys(self, host="node002"):
        return self.fabric.observer.tables().pkeys[host]

    def guid(self, host):
        return self.fabric.cabling.nodes[host].guid

    def tenant(self, name, pkey, *hosts):
        return f"{name}={pkey:#x} : {', '.join(f'{self.guid(h):#x}=full' for h in hosts)};\n"

    def elections(self):
        return sum(member.elections() for member in self.fabric.members)

    def fail_over(self):
        elections = self.elections()
        self.fabric.await_ready().kill_opensm()
        wait_until(lambda: self.elections() > elections, "another election")
        return self.fabric.await_ready()


class Isolation(ApplyTest):
    def test_layouts_that_opensm_misreads_work_as_meant_from_the_start(self):
        self.build()
        for member in self.fabric.members:
            member.configure(partitions=f"{ISOLATING}red=0x10 :\n  {self.guid('node002'):#x}=full\n"
                                        ";\nguests=0x20 : ALL_VCAS=full;\n")
        sm1, _ = self.fabric.start()
        self.assertEqual(self.pkeys(), {0x7fff, 0x8010})
        self.assertEqual(sm1.log_count("configuration in error"), 0)
        sm1.configure(partitions="Default=0x7fff, defmember=Full : ALL;")
        self.refuses(sm1, "config", "apply", because="partitions.conf:1: 'Full' is not full")

    def test_a_copy_that_is_deleted_or_spoilt_is_put_back(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        copies = [member.state_dir / "partitions.conf" for member in (sm1, sm2)]
        text = copies[0].read_text()
        copies[0].unlink()
        copies[1].write_text(";")
        wait_until(lambda: all(copy.exists() and copy.read_text() == text for copy in copies),
                   "both are back")
        self.fail_over()
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_standby_whose_copy_cannot_be_put_back_does_not_open_the_fabric(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        (obstacle := sm2.state_dir / "partitions.conf.new").mkdir()
        (sm2.state_dir / "partitions.conf").unlink()
        self.await_text(sm2.check, "partitions.conf")
        elections = self.elections()
        sm1.kill_opensm()
        wait_until(lambda: self.elections() > elections, "another election")
        self.fabric.observer.await_sa()
        self.assertEqual((self.pkeys(), sm2.elections()), ({0x7fff}, 0))
        obstacle.rmdir()
        self.fabric.await_ready()

    def test_a_missing_or_empty_file_is_not_taken_for_no_partitions(self):
        sm1, _ = self.start(partitions=ISOLATING)
        sm1.partitions.write_text("# nothing\n")
        self.refuses(sm1, "config", "apply", because="partitions.conf is empty")
        sm1.partitions.unlink()
        for command in "apply", "reload":
            self.refuses(sm1, "config", command, because="partitions.conf is missing")
        sm1.power_off()
        sm1.power_on()
        self.fail_over()
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_restart_of_the_supervisors_puts_no_edit_in_force(self):
        members = self.start(partitions=ISOLATING)
        with self.undisturbed(members[0], seconds=1):
            for member in members:
                member.configure("routing_engine ftree", "Default=0x7fff : ALL=full;")
                member.kill_supervisor()
                member.start()
                self.fabric.await_ready()
        self.await_text(lambda: members[0].cli("status").stdout, "sm2 have edits that are not in")
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_file_that_does_not_fit_the_adapters_fails_and_is_rolled_back(self):
        sm1, _ = self.start(partitions=ISOLATING)
        sm1.configure(partitions=ISOLATING + "".join(
            self.tenant(f"t{pkey}", pkey, "node002") for pkey in range(1, 200)))
        self.refuses(sm1, "config", "apply", because="node002.*table is full.*rolled back")
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_groups_new_mtu_holds_through_a_handover_and_a_failover(self):
        sm1, _ = self.start(partitions="Default=0x7fff, ipoib, mtu=3 : ALL=full;")
        self.assertEqual(self.fabric.observer.broadcast_mtu(), 3)
        sm1.configure(partitions="Default=0x7fff, ipoib, mtu=4 : ALL=full;")
        self.assertIn("is made anew", sm1.cli("config", "apply").stdout)
        self.assertEqual(self.fabric.observer.broadcast_mtu(), 4)
        self.fabric.await_ready().cli("handover")
        self.assertEqual(self.fabric.observer.broadcast_mtu(), 4)
        self.fail_over()
        self.assertEqual(self.fabric.observer.broadcast_mtu(), 4)

    def test_groups_that_the_sa_hides_are_not_said_to_have_moved(self):
        sm1, sm2 = self.start(opensm_conf="allow_both_pkeys TRUE\nsweep_interval 1",
                              partitions="Default=0x7fff, ipoib : ALL=both;")
        join = self.fabric.observer.join_group
        lids = {group: join("node002", group) for group in (1, 2, 3)}
        dump, replica = sm1.state_dir / "dumps/opensm-sa.dump", sm2.state_dir / "replicas/sa"
        wait_until(lambda: dump.read_text().count("mgid=0xff12601bffff0000") == 3
                   and replica.exists() and replica.stat().st_mtime > dump.stat().st_mtime,
                   "the groups have reached sm2")
        self.await_text(self.fail_over().journal,
                        "partitions, (0 multicast groups|multicast groups not checked)")
        self.assertEqual({group: join("node003", group) for group in (3, 2, 1)}, lids)

    def test_what_self_gives_is_not_said_to_have_moved(self):
        self.start(partitions=ISOLATING)
        self.await_text(self.fail_over().journal, " 0 partitions, ")

    def test_a_policy_follows_a_partition_that_is_renamed(self):
        sm1, = self.start(members=1, opensm_conf="qos TRUE")
        policy = sm1.directory / "policy.conf"
        for name, sl in ("red", 1), ("blue", 2):
            policy.write_text(
                f"port-groups\n port-group\n name: g\n partition: {name}\n end-port-group\n"
                f"end-port-groups\nqos-levels\n qos-level\n name: l\n sl: {sl}\n end-qos-level\n"
                "end-qos-levels\nqos-match-rules\n qos-match-rule\n destination: g\n"
                " qos-level-name: l\n end-qos-match-rule\nend-qos-match-rules\n"
                "qos-ulps\n default : 0\nend-qos-ulps\n")
            sm1.configure(f"qos TRUE\nqos_policy_file {policy}",
                          "Default=0x7fff, ipoib : ALL=full;\n" +
                          self.tenant(name, 0x10, "node002"))
            sm1.cli("config", "apply")
            self.assertEqual(self.fabric.observer.path_sl("node002"), sl)


class Complaints(ApplyTest):
    def complaint(self, member, kind):
        return any(line.startswith("smwarden_opensm_complaint") and f'"{kind}"' in line and
                   line.endswith(" 1") for line in member.get("/metrics").splitlines())

    def test_an_engine_that_cannot_route_is_rolled_back(self):
        sm1, _ = self.start()
        sm1.configure("routing_engine torus-2QoS")
        self.refuses(sm1, "config", "apply", because="fallen back.*It was rolled back")
        master = self.fabric.await_ready()
        self.assertNotIn("torus", (master.run_dir / "opensm.conf").read_text())
        self.assertIn("rolled back by itself", master.cli("config", "history").stdout)

    def test_a_fall_to_minhop_is_a_warning_until_it_ends(self):
        sm1, sm2 = self.start(opensm_conf="routing_engine ftree")
        self.fabric.links.unplug("leaf03", self.uplink("leaf03"))
        self.await_text(sm2.check, "WARNING.*fallen back")
        self.assertTrue(self.complaint(sm2, "fallback"))
        self.assertIn("fallen back", sm1.journal())
        self.fabric.links.plug("leaf03", self.uplink("leaf03"))
        wait_until(lambda: not self.complaint(sm2, "fallback"), "ftree routes again")

    def uplink(self, leaf):
        return next(port for port, (far, _) in self.fabric.cabling.nodes[leaf].cables.items()
                    if far.startswith("spine"))

    def test_a_fabric_that_no_engine_routes_is_critical(self):
        _, sm2 = self.start(opensm_conf="routing_engine ftree,no_fallback")
        self.fabric.links.unplug("leaf03", self.uplink("leaf03"))
        self.await_text(sm2.check, "CRITICAL.*no routing engine can route")

    def test_a_policy_that_only_opensm_rejects_is_rolled_back(self):
        sm1, _ = self.start(opensm_conf="qos TRUE")
        (policy := sm1.directory / "policy.conf").write_text(
            "qos-levels\n qos-level\n name: default\n sl: 2\n rate-limit: 60\n end-qos-level\n"
            "end-qos-levels\n")
        sm1.configure(f"qos TRUE\nqos_policy_file {policy}")
        self.refuses(sm1, "config", "apply", because="rejects the QoS policy.*It was rolled back")
        self.assertEqual(self.fabric.observer.path_sl("node002"), 0)
        self.assertFalse(self.complaint(sm1, "qos_policy"))

    def test_no_rule_of_a_rejected_policy_outlives_the_rollback(self):
        sm1, = self.start(members=1, opensm_conf="qos TRUE")
        pid, policy = sm1.opensm_pid(), sm1.directory / "policy.conf"
        sm1.configure(f"qos TRUE\nqos_policy_file {policy}")
        policy.write_text("qos-ulps\n default : 1\n ipoib, pkey 0x77 : 2\nend-qos-ulps\n")
        self.assertIn("0x0077, which is no partition", sm1.cli("config", "apply").stdout)
        policy.write_text(
            "qos-ulps\n any, pkey 0x7fff : 3\n"
            f" srp, target-port-guid {self.guid('node002'):#x} : 4\n"
            "end-qos-ulps\nqos-levels\n qos-level\n name: default\n sl: 2\n rate-limit: 60\n"
            " end-qos-level\nend-qos-levels\n")
        self.refuses(sm1, "config", "apply", because="It was rolled back")
        self.assertEqual([self.fabric.observer.path_sl("node002", pkey=pkey)
                          for pkey in (0xffff, None)], [1, 1])
        self.assertEqual(sm1.opensm_pid(), pid)

    def test_partitions_that_opensm_rejects_are_critical_until_that_ends(self):
        """No file is known that smwarden passes and OpenSM rejects, so OpenSM is given another."""
        sm1, sm2 = self.build(partitions=ISOLATING).members
        (other := sm1.directory / "other.conf").write_text(ISOLATING)
        binary = self.fabric.script("opensm", f'exec /usr/sbin/opensm "$@" --Pconfig {other}')
        self.fabric.write_config(sm1, {"opensm": {"binary": binary}})
        self.fabric.start()
        other.write_text("stray words\n")
        sm1.signal_opensm(signal.SIGHUP)
        self.await_text(sm2.check, "CRITICAL.*rejects the partitions file")
        wait_until(lambda: self.pkeys() == {0xffff}, "the fabric is open")
        self.assertTrue(self.complaint(sm2, "partitions"))
        self.assertIn("rejects the partitions file", sm1.journal())
        other.write_text(ISOLATING)
        sm1.signal_opensm(signal.SIGHUP)
        wait_until(lambda: not self.complaint(sm2, "partitions"), "the complaint ends")
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_an_engine_of_another_build_is_a_warning_from_the_start_and_bars_no_apply(self):
        sm1, sm2 = self.start(opensm_conf="routing_engine ar_ftree")
        self.await_text(sm2.check, "WARNING.*fallen back")
        sm1.configure("routing_engine ar_ftree", ISOLATING)
        self.assertRegex(sm1.cli("config", "apply").stdout, "Warning .* no engine ar_ftree")
        self.assertEqual(self.pkeys(), {0x7fff})

    def test_a_log_prefix_hides_nothing(self):
        sm1, _ = self.start(opensm_conf="log_prefix rail: 0")
        sm1.configure("log_prefix rail: 0", ISOLATING)
        sm1.cli("config", "apply")
        self.await_text(self.fail_over().journal, "replaying the saved routes")

    def test_a_log_that_says_nothing_is_a_problem(self):
        sm1, sm2 = self.build().members
        sm1.opensm_log.symlink_to("/dev/null")
        self.fabric.await_master(sm1.start())
        self.await_text(sm1.check, "log tells of no sweep")
        sm1.configure(partitions=ISOLATING)
        sm1.cli("config", "apply")
        self.assertEqual(self.pkeys(), {0x7fff})


class Abandoned(ApplyTest):
    """The supervisor that took the command dies while the master sweeps."""

    def policy(self, where, level):
        (policy := where.directory / "policy.conf").write_text(
            f"qos-levels\n qos-level\n name: default\n {level}\n end-qos-level\nend-qos-levels\n")
        return f"qos TRUE\nqos_policy_file {policy}"

    def abandon(self, where, level, restart=True):
        sm1 = self.fabric.members[0]
        where.configure(self.policy(where, level),
                        "Default=0x7fff, ipoib : ALL=full;\n" + self.tenant("t", 0x10, "node002"))
        self.await_quiet(sm1)
        self.pid, stall = sm1.opensm_pid(), sm1.stall_next_routing(4, busy=True)
        with ThreadPoolExecutor(1) as pool:
            order = pool.submit(where.cli, "config", "apply", check=False)
            wait_until(lambda: not stall.exists() and (sm1.state_dir / "replicas/trial").exists(),
                       "the master is routing")
            where.kill_supervisor()
            if where is sm1 and restart:
                sm1.start()
            self.assertEqual(order.result().returncode, 1)
            self.assertIn("its outcome is not known", order.result().stderr)

    def await_outcome(self, words, pkeys, sl):
        sm1 = self.fabric.members[0]
        self.await_text(sm1.journal, f"did not see that through.*{words}")
        self.assertEqual((self.pkeys(), self.fabric.observer.path_sl("node002"), sm1.opensm_pid()),
                         (pkeys, sl, self.pid))

    def test_the_leader_rolls_back_for_a_standby_which_then_leaves_it_so(self):
        sm1, sm2 = self.start(opensm_conf="qos TRUE")
        self.abandon(sm2, "sl: 2\n rate-limit: 60")
        self.await_outcome("It was rolled back", {0xffff}, 0)
        with self.undisturbed(sm1, seconds=1):
            sm2.start()
            self.fabric.await_ready()
        self.assertRegex(sm2.cli("config", "history").stdout, r"\n2 .*by itself.*in force")

    def test_the_masters_supervisor_rolls_back_when_it_returns(self):
        sm1, _ = self.start(opensm_conf="qos TRUE")
        self.abandon(sm1, "sl: 2\n rate-limit: 60")
        self.await_outcome("It was rolled back", {0xffff}, 0)

    def test_a_supervisor_that_returns_amid_the_discovery_waits_for_the_sweep(self):
        sm1, sm2 = self.start(opensm_conf="qos TRUE\nsweep_interval 0")
        sm2.configure(self.policy(sm2, "sl: 2\n rate-limit: 60") + "\nsweep_interval 0")
        self.await_quiet(sm1)
        pid, traffic = sm1.opensm_pid(), self.fabric.simulator.traffic
        before = traffic(sm1.host, "opensm").requests
        self.fabric.impair(sm1.host, pid=pid, delay=0.1)
        with ThreadPoolExecutor(1) as pool:
            order = pool.submit(sm2.cli, "config", "apply", check=False)
            wait_until(lambda: traffic(sm1.host, "opensm").requests > before + 5, "it sweeps")
            sm1.kill_supervisor()
            sm1.start()
            wait_until(lambda: order.done() or sm1.log_count("ERR AC05"), "it reads the policy")
            self.fabric.impair(sm1.host, pid=pid)
            self.assertRegex(order.result().stdout + order.result().stderr,
                             "rejects the QoS policy.*It was rolled back")

    def test_files_on_which_opensm_no_longer_starts_are_rolled_back_without_a_leader(self):
        sm1, = self.build(members=1, opensm_conf="qos TRUE").members
        binary = self.fabric.script("opensm", f'grep -qs "sl: 0x7" {sm1.state_dir}/qos-policy.conf '
                                              '&& [ "$2" != /dev/null ] && exit 1\n'
                                              'exec /usr/sbin/opensm "$@"')
        self.fabric.write_config(sm1, {"opensm": {"binary": binary}})
        self.fabric.start()
        self.abandon(sm1, "sl: 7", restart=False)
        sm1.kill_opensm()
        self.await_text(sm1.start().journal, "did not see that through.*It was rolled back")
        self.assertEqual(self.pkeys(), {0xffff})

    def test_sound_files_stay_and_are_judged_once(self):
        sm1, sm2 = self.start(opensm_conf="qos TRUE")
        self.abandon(sm2, "sl: 2")
        self.await_outcome("the files are in force", {0xffff, 0x8010}, 2)
        sm2.start()
        self.fabric.await_ready()
        with self.undisturbed(sm1, seconds=1):
            sm1.kill_supervisor()
            sm1.start()
            self.fabric.await_ready()


class Whole(ApplyTest):
    def test_a_restart_option_takes_one_handover_from_any_member(self):
        members = self.start(members=3)
        for turn, engine in enumerate(["ftree", "minhop"]):
            master = self.fabric.await_ready()
            where = [master, next(member for member in members if member is not master)][turn]
            elections = self.elections()
            where.cli("config", "pull")
            where.configure(f"routing_engine {engine}")
            where.cli("config", "apply")
            self.fabric.await_ready()
            self.assertEqual(self.elections(), elections + 1)

    def test_an_option_on_which_opensm_does_not_start_leaves_the_master_alone(self):
        sm1, sm2 = self.build().members
        binary = self.fabric.script("opensm", 'grep -qs "^lmc 3" "$2" && exit 1\n'
                                              'exec /usr/sbin/opensm "$@"')
        for member in sm1, sm2:
            self.fabric.write_config(member, {"opensm": {"binary": binary}})
        self.fabric.start()
        pid, elections = sm1.opensm_pid(), self.elections()
        sm1.configure("lmc 3")
        self.refuses(sm1, "config", "apply", because="on sm2, .*It was rolled back")
        self.fabric.await_ready()
        self.assertEqual((sm1.opensm_pid(), self.elections()), (pid, elections))

    def test_a_key_is_set_and_unset(self):
        sm1, _ = self.start()
        sm1.configure("sm_key 0x5ec2e701")
        sm1.cli("config", "apply")
        self.fabric.await_ready()
        self.assertNotIn("5ec2e7", sm1.cli("config", "show").stdout)
        sm1.cli("config", "rollback")
        self.fail_over()

    def sa_takes(self, key):
        return self.fabric.run("node002", ["saquery", "-t", "500", "--smkey", str(key), "-c"],
                               check=False).returncode == 0

    def test_the_sa_key_is_set_and_unset(self):
        sm1, _ = self.start()
        for conf, right, wrong in ("sa_key 0x5ec2e702", 0x5ec2e702, 1), ("", 1, 0x5ec2e702):
            sm1.configure(conf)
            sm1.cli("config", "apply")
            self.fail_over()
            self.assertEqual([self.sa_takes(right), self.sa_takes(wrong)], [True, False])

    def test_the_m_key_is_set_and_unset(self):
        sm1, _ = self.start()
        for conf, key in ("m_key 0x5ec2e703", 0x5ec2e703), ("", 0):
            sm1.configure(conf)
            sm1.cli("config", "apply")
            self.fabric.await_ready()
            self.fabric.require_m_key(key)
            master = self.fail_over()
            self.fabric.require_m_key(0)
            self.assertRegex((master.state_dir / "guid2mkey").read_text(),
                             f"{self.guid('node002'):#018x} {key:#018x}")

    def test_a_named_file_is_replicated_and_rolled_back(self):
        sm1, sm2 = self.start()
        spines = [f"{self.guid(name):#x}\n" for name in self.fabric.cabling.nodes
                  if name.startswith("spine")]
        roots = sm1.directory / "roots"
        sm1.configure(f"routing_engine updn\nroot_guid_file {roots}")
        for text in "".join(spines), spines[0]:
            roots.write_text(text)
            sm1.cli("config", "apply")
        sm1.cli("config", "rollback")
        roots.unlink()
        self.assertEqual(sm2.cli("config", "show", "root_guid_file").stdout, "".join(spines))
        self.refuses(sm1, "config", "apply", because="root_guid_file names, is missing")
        self.fabric.await_ready()
        before = self.fabric.observer.tables()
        for _ in sm1, sm2:
            master = self.fail_over()
            self.await_quiet(master)
            self.assertNotIn("fallen back", master.check())
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])

    def test_any_edit_of_a_name_in_the_name_map_is_a_generation(self):
        sm1, = self.start(members=1)
        names = sm1.directory / "names"
        sm1.configure(f"node_name_map_name {names}")
        for name in "spine #1", "spine #2":
            names.write_text(f'{self.guid("spine01"):#x} "{name}"\n')
            said = sm1.cli("config", "apply").stdout
        self.assertIn("the file of node_name_map_name changes", said)
        sm1.cli("config", "rollback")
        self.assertIn("spine #1", sm1.cli("config", "show", "node_name_map_name").stdout)

    def test_ten_generations_are_kept_and_any_can_be_named(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        for pkey in range(1, 13):
            sm1.configure(partitions=ISOLATING + self.tenant("t", pkey, "node002"))
            sm1.cli("config", "apply")
        history = json.loads(sm2.cli("config", "history", "--json").stdout)["generations"]
        self.assertEqual([(entry["generation"], entry["node"]) for entry in history],
                         [(number, "sm1") for number in range(12, 2, -1)])
        self.assertTrue(all(entry["user"] and entry["time"] for entry in history))
        self.refuses(sm2, "config", "rollback", "2", because="generation 2 is not kept")
        sm2.cli("config", "rollback", "5")
        self.assertEqual(self.pkeys(), {0x7fff, 0x8005})


class Random(ApplyTest):
    """Applies and rollbacks, with a fault in the middle of every third."""

    TURNS = int(os.environ.get("RIG_APPLIES", 12))
    HOSTS = ["node002", "node005", "node009", "node012"]

    def held(self):
        pkeys = self.fabric.observer.tables().pkeys
        return {(host, pkey) for host in self.HOSTS for pkey in pkeys[host]}

    def watch(self, stop, allowed):
        while not stop.wait(0.02):
            self.assertLessEqual(self.held(), allowed)

    def strike(self, dice, where):
        """Returns the member whose OpenSM it killed, if any."""
        victim = dice.choice(self.fabric.members)
        if victim is not where and dice.random() < 0.5:
            victim.kill_supervisor()
            victim.start()
            return None
        victim.signal_opensm(signal.SIGKILL)
        return victim

    def turn(self, dice, now, before):
        """Returns what is in force after it, and what was before that."""
        where, master = dice.choice(self.fabric.members), self.fabric.await_ready()
        pid, goal, command = master.opensm_pid(), before, "rollback"
        if before is None or dice.random() < 0.7:
            pkey, hosts = dice.choice([k for k in range(1, 9) if k | 0x8000 not in
                                       {key for _, key in now}]), dice.sample(self.HOSTS, 2)
            where.configure(partitions=ISOLATING + self.tenant("t", pkey, *hosts).replace(
                ";", dice.choice([";", "\n;"])))
            goal = {(h, 0x7fff) for h in self.HOSTS} | {(h, pkey | 0x8000) for h in hosts}
            command = "apply"
        stop = threading.Event()
        with ThreadPoolExecutor(2) as pool:
            watcher = pool.submit(self.watch, stop, now | goal)
            try:
                order = pool.submit(where.cli, "config", command, "--force", check=False)
                stop.wait(dice.random() * 0.3)  # when the fault comes
                struck = dice.random() < 1 / 3 and self.strike(dice, where)
                result = order.result()
                after = goal if result.returncode == 0 else now
                self.assertEqual(self.held(), after, result.stdout + result.stderr)
                self.fabric.await_ready()
            finally:
                stop.set()
            watcher.result()
        self.assertEqual(self.held(), after)
        self.assertTrue(struck is master or master.opensm_pid() == pid, "the master was replaced")
        return (goal, now) if result.returncode == 0 else (now, None)

    def run_turns(self, members):
        self.start(members=members, partitions=ISOLATING)
        dice, state = random.Random(members), (self.held(), None)
        for _ in range(self.TURNS):
            state = self.turn(dice, *state)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_two_members(self):
        self.run_turns(2)

    def test_three_members(self):
        self.run_turns(3)
