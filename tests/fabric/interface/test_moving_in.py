"""From two plain OpenSMs to two supervised ones and back, as docs/guide/moving-in.md tells it."""

import json
import random
import shutil
import signal

from rig import MASTER, STANDBY, FabricTest, fat_tree, holds_for, wait_until


class Site(FabricTest):
    def build_site(self):
        # init looks at every OpenSM on this machine, so the ports must be this test's alone.
        vendor = f"caguid={random.SystemRandom().randrange(0x100000, 0xffffff):#x}"
        return self.build(topology=fat_tree().replace("caguid=0x2c903", vendor)).members

    def cache_of(self, member):
        return self.fabric.simulator.host_directory(member.host)

    def run_plain(self, member, priority, *arguments):
        self.fabric.observer.watch(member.host)
        return self.fabric.spawn(
            member.host, ["opensm", "-F", member.opensm_conf, "-g", f"{member.guid:#x}", "-d2",
                          "-p", str(priority), "-f", member.directory / "plain.log", *arguments],
            member.directory / "plain.out")

    def stop_plain(self, process):
        process.terminate()
        process.wait(40)

    def init(self, member, *words, check=True):
        member.config.unlink(missing_ok=True)
        return member.cli("init", "--state-dir", f"{self.fabric.path}/{{node}}/state",
                          "--run-dir", f"{self.fabric.path}/{{node}}/run", *words, check=check)


class MovingIn(Site):
    def observe(self, master, standby, priorities):
        """Starts the plain pair, and then an observing supervisor beside each."""
        arguments = "-R", "updn", "-k", "51c4e7a9"
        self.plain = {master: self.run_plain(master, priorities[0], *arguments)}
        self.fabric.await_master(master)
        self.plain[standby] = self.run_plain(standby, priorities[1], *arguments)
        standby.await_state(STANDBY)
        self.lids = self.fabric.observer.tables().lids
        wait_until(lambda: (self.cache_of(master) / "guid2lid").exists(), "the LIDs are cached")
        for host in "node001", "node002":
            self.fabric.links.unplug(host, forget_lid=True)

        report = json.loads(self.init(master, "--json", *(
            f"--member={m.name},127.0.0.1:{m.port}" for m in (standby, master))).stdout)
        self.assertEqual([(entry["name"], entry["found"]) for entry in report["members"]],
                         [(master.name, f"master at priority {priorities[0]}"),
                          (standby.name, f"standby at priority {priorities[1]}")])
        self.assertEqual((report["lids"]["live"], report["lids"]["absent"]),
                         (len(self.lids) - 2, 2))
        for path in report["wrote"]:
            shutil.copy(path, standby.directory)
        for member in master, standby:
            member.start()
        for member in master, standby:
            self.await_text(lambda: member.status().get("master"), master.name)

    def convert(self, member):
        self.stop_plain(self.plain[member])
        member.config.write_text(member.config.read_text().replace("mode: observe", "mode: manage"))
        member.stop_supervisor()
        member.start()

    def plain_elections(self, member):
        return (member.directory / "plain.log").read_text().count("Entering MASTER state")

    def supervised_elections(self, member):
        return (member.state_dir / "opensm.log").read_text().count("Entering MASTER state")

    def move_in(self, master, standby, priorities, hand_over):
        self.observe(master, standby, priorities)
        standby.cli("init", "--lids-only", "--cache-dir", str(self.cache_of(master)))
        self.convert(standby)
        self.await_text(lambda: standby.view_of(standby).get("role"), "standby")
        self.fabric.await_master(master)
        hand_over()
        self.fabric.await_master(standby)
        self.convert(master)
        self.assertIs(self.fabric.await_ready(), standby)
        master.cli("check", "--wait", "--timeout", "30s")
        self.assertEqual([self.plain_elections(master), self.plain_elections(standby),
                          self.supervised_elections(master), self.supervised_elections(standby)],
                         [1, 0, 0, 1])
        self.assertEqual(standby.status()["fabric"]["engine"], "updn")
        self.assertTrue(standby.status()["routes"]["kept"])

    def assert_no_lid_changed(self):
        for host in "node002", "node001":  # first come would otherwise get the lower LID
            self.fabric.links.plug(host)
            self.await_text(lambda: self.fabric.observer.port_info(host).state, "active")
        self.assertEqual(self.fabric.observer.tables().lids, self.lids)

    def test_one_handover_moves_in(self):
        sm1, sm2 = self.build_site()
        self.move_in(sm1, sm2, (5, 3), lambda: sm2.cli("handover"))
        self.assert_no_lid_changed()

    def test_a_master_at_15_with_the_higher_guid_hands_over(self):
        sm1, sm2 = self.build_site()
        self.move_in(sm2, sm1, (15, 14), lambda: sm1.cli("handover"))
        self.assert_no_lid_changed()

    def test_a_master_at_15_with_the_lower_guid_is_stopped(self):
        sm1, sm2 = self.build_site()

        def hand_over():
            self.refuses(sm2, "handover", because="priority 15.*Stop its OpenSM")
            self.stop_plain(self.plain[sm1])

        self.move_in(sm1, sm2, (15, 14), hand_over)
        self.assert_no_lid_changed()

    def test_two_at_priority_0_move_in_and_back_out(self):
        sm1, sm2 = self.build_site()
        self.move_in(sm1, sm2, (0, 0), lambda: sm2.cli("handover"))
        sm1.cli("stop")
        for path in *sm2.state_dir.glob("guid2*"), sm2.state_dir / "neighbors":
            shutil.copy(path, self.cache_of(sm1))
        sm2.cli("stop")
        self.run_plain(sm1, 0)
        self.fabric.await_master(sm1)
        self.run_plain(sm2, 0)
        sm2.await_state(STANDBY)
        self.assertEqual([member.pids() for member in (sm1, sm2)], [[], []])
        self.assert_no_lid_changed()

    def test_no_advice_stops_the_only_sm(self):
        fabric = self.build(options={"mode": "observe"})
        sm1 = fabric.members[0]
        fabric.await_master(fabric.plain_opensm("node003", 10))
        sm1.start()
        self.await_text(sm1.check, r"stranger[^\n]* is master\nNext +leave it running")
        self.assertNotRegex(sm1.check(), "stop|fence")
        fabric.plain_opensm("sm1", 1).await_state(STANDBY)
        self.await_text(sm1.check, r"stranger[^\n]* is master\nNext +stop that SM, or add its host")

    def test_no_advice_stops_the_only_sm_for_having_another_key(self):
        fabric = self.build(options={"mode": "observe"})
        sm1 = fabric.members[0]
        fabric.await_master(fabric.plain_opensm("node003", 10, "sm_key 0x07e4"))
        self.await_text(sm1.start().check, "Make the keys equal")
        self.assertNotRegex(sm1.check(), "stop|fence")

    def test_observing_changes_nothing(self):
        sm1, sm2 = self.build_site()
        self.observe(sm1, sm2, (5, 3))
        self.refuses(sm2, "handover", because="observe mode")
        self.plain[sm1].kill()
        self.await_text(lambda: sm1.journal() + sm2.journal(), "takeover.*observing only")
        self.assertEqual(sm2.state(), STANDBY)
        self.assertEqual([self.fabric.simulator.traffic(member.host, program).changes
                          for member in (sm1, sm2) for program in ("smwarden", "smwardend")],
                         [0] * 4)

    def test_a_frozen_unsupervised_master_is_not_fenced(self):
        sm1, sm2 = self.build_site()
        self.observe(sm1, sm2, (5, 3))
        self.convert(sm2)
        self.await_text(lambda: sm2.view_of(sm2).get("role"), "standby")
        self.plain[sm1].send_signal(signal.SIGSTOP)
        sm1.freeze()
        sm2.await_role(sm2, "held")
        holds_for(lambda: not self.fabric.links.ever_disabled, "sm1 is not fenced", 3)
        self.plain[sm1].send_signal(signal.SIGCONT)
        sm1.thaw()
        self.fabric.await_master(sm1)
        self.assertEqual(self.supervised_elections(sm2), 0)


class Init(Site):
    def test_it_reads_the_service_defaults_when_no_opensm_runs(self):
        sm1, sm2 = self.build_site()
        self.run_plain(sm1, 15)
        self.fabric.await_master(sm1)
        self.fabric.plain_opensm("leaf03", priority=1).await_state(STANDBY)
        defaults = self.fabric.path / "sysconfig"
        defaults.write_text(f'GUIDS="{sm2.guid:#x} 0x99"\nPRIORITY=4\n'
                            f'OPTIONS="-F {sm2.opensm_conf} -R ftree"\n'
                            f"OSM_CACHE_DIR={self.cache_of(sm2)}\n")
        self.assertIn("names 2 ports", self.init(sm2, f"--defaults={defaults}", check=False).stderr)
        output = self.init(sm2, f"--defaults={defaults}", f"--guid={sm2.guid:#x}").stdout
        self.assertRegex(output, r"(?s)sm1 at sm1:9470: master at priority 15\n"
                                 r"Member.*sm2 at sm2:9470: no SM answers\n"
                                 r"Stranger.*leaf03: standby.*only it knows the LIDs")
        options = sm2.directory / "rail0.opensm.conf"
        self.assertTrue(options.read_text().startswith(sm2.opensm_conf.read_text()))
        self.assertTrue(options.read_text().endswith("\nrouting_engine ftree\n"))
        self.assertEqual(options.stat().st_mode & 0o777, 0o600)
        self.assertIn("2 members", sm2.cli("config", "check").stdout)
        self.refuses(sm2, "init", because="exists, and init overwrites nothing")

    def test_the_fabric_outranks_a_stale_cache(self):
        sm1, _ = self.build_site()
        sm1.configure("m_key 0x77aa\nlmc 1\n")
        self.run_plain(sm1, 1)
        self.fabric.await_master(sm1)
        lids = self.fabric.observer.tables().lids
        stale = self.fabric.path / "stale"
        stale.mkdir()
        (stale / "guid2lid").write_text(
            f"{sm1.guid:#018x} 0x0200 0x0201\n\n0x00000000000000aa 0x0300 0x0301\n\n"
            f"0x00000000000000bb {lids['node003'] + 1:#06x} {lids['node003'] + 1:#06x}\n\n")
        self.fabric.require_m_key(0x77aa)
        self.assertIn("needs a second member", self.init(sm1, f"--cache-dir={stale}").stdout)
        cache = (sm1.state_dir / "guid2lid").read_text()
        self.assertIn(f"{sm1.guid:#018x} {lids['sm1']:#06x} {lids['sm1'] + 1:#06x}\n", cache)
        self.assertIn("0x00000000000000aa 0x0300 0x0301\n", cache)
        self.assertEqual(len(cache.split("\n\n")) - 1, len(lids) + 1)

    def test_it_says_so_where_opensm_does_not_find_the_plugin(self):
        sm1, _ = self.build_site()
        self.assertNotIn("routes will not be kept", str(self.init(sm1, f"--guid={sm1.guid:#x}")))
        sm1.config.unlink()
        output = self.fabric.run(
            sm1.host, ["smwarden", "-c", sm1.config, "init", f"--guid={sm1.guid:#x}",
                       "--state-dir", sm1.state_dir], env={"LD_LIBRARY_PATH": ""}).stdout
        self.assertIn("routes will not be kept", output)

    def test_a_copy_of_the_file_elsewhere_is_valid(self):
        sm1, _ = self.build_site()
        self.run_plain(sm1, 5, "-R", "updn")
        self.fabric.await_master(sm1)
        self.init(sm1)
        shutil.copy(sm1.config, copy := self.fabric.path / "source")
        sm1.config = copy
        self.assertIn("is valid", sm1.cli("config", "check").stdout)

    def test_a_multi_port_sm_is_refused(self):
        sm1, _ = self.build_site()
        ports = f"{sm1.guid:#x},0x99"
        self.assertIn("multi-port", self.init(sm1, f"--guid={ports}", check=False).stderr)
        plain = self.run_plain(sm1, 1, "--guid", ports)  # this OpenSM takes the first
        sm1.await_state(MASTER)
        self.assertIn(f"arguments: guid {ports} makes OpenSM a multi-port SM",
                      self.init(sm1, check=False).stderr)
        self.stop_plain(plain)
        sm1.configure(f"guid {ports}\n")
        self.assertRegex(self.init(sm1, f"--opensm-config={sm1.opensm_conf}", check=False).stderr,
                         f"opensm.conf: guid {ports} makes OpenSM a multi-port SM")
        self.assertFalse(sm1.config.exists())

    def test_only_an_opensm_that_wants_the_port_counts(self):
        sm1, _ = self.build_site()
        plain = self.run_plain(sm1, 1)
        sm1.await_state(MASTER)
        waiting = self.fabric.script("opensm", "echo started; sleep 600; exit")

        def start_another(log, *words):
            other = self.fabric.spawn(sm1.host, [waiting, *words], self.fabric.path / log)
            wait_until((self.fabric.path / log).read_text, "the other one runs")
            return other

        start_another("asked.out", "--version")
        self.assertIn("named twice",
                      self.init(sm1, "--member=sm1", "--member=sm1", check=False).stderr)
        rival = start_another("rival.out", "-g", f"{sm1.guid:#x}")
        complaint = self.init(sm1, check=False).stderr
        for process in plain, rival:
            self.assertRegex(complaint, rf"two OpenSMs, pids.* {process.pid}\b.*stop one")

    def test_it_follows_nvidias_cache_and_keeps_the_dump_directory(self):
        sm1, _ = self.build_site()
        cache, dumps = self.fabric.path / "cache", self.fabric.path / "dumps"
        cache.mkdir(), dumps.mkdir()
        files = {"guid2groupid": b"0x00000000000000aa 0x0001 0x0002\n\n", "guid2cckey": b"\0\xff"}
        for name, content in files.items():
            (cache / name).write_bytes(content)
        (cache / "guid2lid").write_text(f"{sm1.guid:#018x} 0x0001 0x0001\n\n"
                                        "0x00000000000000aa 0x0300 0x0300\n\n")
        sm1.configure(f"cache_files_dir {cache}\n")
        self.run_plain(sm1, 1, "--dump_files_dir", dumps)
        self.fabric.await_master(sm1)
        self.assertIn("and 1 absent one,", self.init(sm1).stdout)
        for name, content in files.items():
            self.assertEqual((sm1.state_dir / name).read_bytes(), content)
            self.assertEqual((sm1.state_dir / name).stat().st_mode & 0o777, 0o600)
        self.assertIn(f"\ndump_files_dir {dumps}\n",
                      (sm1.directory / "rail0.opensm.conf").read_text())

    def test_it_refuses_and_leaves_nothing_behind(self):
        sm1, sm2 = self.build_site()
        plain = self.run_plain(sm1, 1, "-R", "updn")
        sm1.await_state(MASTER)
        (self.fabric.path / "guid2lid").write_text("0x1 nonsense\n")
        for words, complaint in (
                (["--member=sm1", "--member=sm9"], "0 SMs have that host name"),
                (["--member=sm1", "--member=b,b,0x5"], "no port on this fabric"),
                ([f"--member=sm2,,{sm2.guid:#x}"], "this node's port.*must be one of"),
                (["--member=sm1", "--member=sm1"], "named twice"),
                (["--member=sm1,a:port"], "would be invalid"),
                (["--member=sm 1"], "does not fit"),
                (["--cluster=../x"], "--cluster takes"),
                (["--guid=mlx5_0"], "not a port GUID"),
                (["--cache-dir=nowhere"], "there is no nowhere/guid2lid"),
                ([f"--cache-dir={self.fabric.path}"], "1 line that OpenSM could not read")):
            with self.subTest(words):
                self.assertRegex(self.init(sm1, *words, check=False).stderr, complaint)
                self.assertEqual({path.name for path in sm1.directory.iterdir()},
                                 {"opensm.conf", "partitions.conf", "plain.log", "plain.out"})
        self.stop_plain(plain)
        self.fabric.write_config(sm1)
        sm1.start()
        self.fabric.await_master(sm1)
        self.assertIn("smwarden already runs", self.init(sm1, check=False).stderr)


class SecondRail(Site):
    """The first rail is only files here: its configuration, its keys and its cache."""

    def setUp(self):
        self.sm1, _ = self.build_site()
        self.etc, self.state = self.fabric.path / "etc", self.fabric.path / "state"
        self.etc.mkdir()
        for key in "cluster.key", "new.key":
            self.sm1.cli("keygen", self.etc / key)
        (self.etc / "rail0.yaml").write_text(
            f"cluster: rail0\nkey_file: new.key\nstate_dir: {self.state}/rail0\n"
            "members: [{name: sm1, address: 'sm1:9470', port_guid: '0xa1', priority: 1}]\n")
        self.run_plain(self.sm1, 1)
        self.fabric.await_master(self.sm1)

    def first_rails_cache(self, directory):
        directory.mkdir(parents=True)
        moved_host = self.fabric.cabling.nodes["node001"].guid
        (directory / "guid2lid").write_text("0x00000000000000a1 0x0300 0x0300\n\n"
                                            f"{moved_host:#018x} 0x0301 0x0301\n\n")
        for name in "guid2mkey", "guid2cckey":
            (directory / name).write_text("0x00000000000000a1 0x0000000000000077\n\n")
        return directory

    def init_rail(self, *words, check=True):
        return self.fabric.run("sm1", ["smwarden", "init", "-c", self.etc / "rail1.yaml",
                                       f"--state-dir={self.state}/{{cluster}}", *words], check)

    def test_it_takes_a_free_port_number(self):
        self.init_rail("--cluster=rail1")
        self.assertIn('"sm1:9480"', (self.etc / "rail1.yaml").read_text())

    def test_it_takes_the_key_in_force(self):
        self.init_rail("--cluster=rail1")
        self.assertIn(f'key_file: "{self.etc}/new.key"\n', (self.etc / "rail1.yaml").read_text())

    def test_it_leaves_out_the_first_rails_cache(self):
        cache = self.first_rails_cache(self.fabric.path / "cache")
        self.sm1.configure(f"cache_files_dir {cache}\n")
        self.assertRegex(self.init_rail("--cluster=rail1").stdout,
                         "(?s)and 0 absent ones.*guid2lid is another subnet's")
        self.assertEqual([path.name for path in (self.state / "rail1").iterdir()], ["guid2lid"])

    def test_it_shares_nothing_else_with_the_first(self):
        cache = self.first_rails_cache(self.state / "rail0")
        copy = self.first_rails_cache(self.state / "copy")
        before = (cache / "guid2lid").read_text()
        for words, complaint in (
                ([], "rail0.yaml calls its subnet rail0 already"),
                (["--cluster=rail1", "--member=sm1,sm1:9470"], "uses sm1:9470 already"),
                (["--cluster=rail1", f"--state-dir={cache}"], "has the state_dir"),
                (["--cluster=rail1", f"--state-dir={copy}"], "another subnet's.*own state_dir"),
                (["--cluster=rail1", f"--cache-dir={cache}"], "--cache-dir: .*another subnet's")):
            with self.subTest(words):
                (self.etc / "rail1.yaml").unlink(missing_ok=True)
                self.assertRegex(self.init_rail(*words, check=False).stderr, complaint)
                self.assertFalse((self.etc / "rail1.yaml").exists())
                self.assertEqual((cache / "guid2lid").read_text(), before)
        self.init_rail("--cluster=rail1")
        self.assertRegex(self.init_rail("-c", self.etc / "rail2.yaml", "--cluster=rail2",
                                        check=False).stderr, "rail1.yaml configures the subnet of")
