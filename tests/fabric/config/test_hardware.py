"""What real fabrics have, and a plain simulated fat tree lacks."""

import json
import random
import re
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor

from rig import BUILD, MASTER, NOT_ACTIVE, STANDBY, FabricTest, fat_tree, wait_until
from rig.shapes import mixed_fabric
from rig.topology import _Builder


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
        fabric.simulator.limit_queues(1000, 0)  # the observer is less patient
        self.assert_nothing_moved(sm2, before)


class Queues(FabricTest):
    def test_no_device_is_sent_more_than_two_smps_at_once(self):
        fabric = self.build(topology=fat_tree(16), opensm_conf="lmc 5", options={"mode": "observe"})
        master = fabric.plain_opensm("sm1", opensm_conf="lmc 5\nsweep_interval 0")
        fabric.await_master(master)
        cache = fabric.simulator.host_directory("sm1")
        wait_until((cache / "neighbors").read_text, "OpenSM has written its cache")
        fabric.reconfigure({"opensm": {"cache_dir": str(cache)}})
        self.await_quiet(master)
        fabric.simulator.limit_queues(2, 0.001)
        findings = json.loads(fabric.members[1].cli("doctor", "--json", check=False).stdout)
        self.assertEqual([finding["severity"] for finding in findings["findings"]
                          if finding["check"] in ("credit_loops", "routes", "fabric")], ["ok"])
        self.assertEqual(fabric.simulator.overflows(), 0)


class MultiPlane(FabricTest):
    def test_the_supervisor_refuses_to_start(self):
        sm1, _ = self.build().members
        self.fabric.simulator.add_plane("sm1")
        self.assertEqual(sm1.start().process.wait(60), 1)
        self.assertIn("is a multi-plane adapter", sm1.log.read_text())
        self.assertIsNone(sm1.opensm_pid())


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

    def fail_amid_a_change(self, conf, key):
        """OpenSM keys the ports before it routes, and writes guid2mkey afterwards."""
        fabric = self.build(opensm_conf="m_key 0xaaaa")
        fabric.require_m_key(0xaaaa)
        sm1, sm2 = fabric.start()
        self.await_quiet(sm1)
        fabric.require_m_key(0)
        sm1.configure(conf)
        stall = sm1.stall_next_routing(60, busy=True)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(sm1.cli, "config", "apply", check=False)
            wait_until(lambda: not stall.exists(), "the master is routing")
            self.await_text(sm2.journal, "taking OpenSM's files of generation")
            fabric.require_m_key(key)
            sm1.kill_supervisor()
            sm1.kill_opensm()
        fabric.await_master(sm2, timeout=20)  # its own election would take 40 s
        self.assertIn("OpenSM ignores orders", sm2.journal())

    def test_a_standby_that_holds_the_old_key_still_takes_over(self):
        self.fail_amid_a_change("m_key 0xbbbb", 0xbbbb)

    def test_a_standby_that_holds_a_key_that_is_unset_still_takes_over(self):
        self.fail_amid_a_change("", 0)


class PerPortKeys(FabricTest):
    """Upstream's OpenSM ignores m_key_per_port; the hub gives the ports their keys."""

    CONF = "m_key 0x5eed\nm_key_per_port TRUE\nm_key_protection_level 2\n"
    FIRST_KEY = 0x7a11c0de00000000

    def build_keyed(self, **arguments):
        fabric = self.build(opensm_conf=self.CONF, **arguments)
        fabric.simulator.key_each_port(self.FIRST_KEY)
        return fabric

    def await_hosts(self, member, count):
        wait_until(lambda: member.status().get("fabric", {}).get("adapters") == count,
                   f"{member} sees {count} adapters")

    def test_failover_and_fences(self):
        fabric = self.build_keyed()
        sm1, sm2 = fabric.start()
        keys = (sm2.state_dir / "guid2mkey").read_text().split()[1::2]
        self.assertEqual(len(set(keys)), len(fabric.cabling.nodes))
        self.await_quiet(sm1)
        violations = fabric.simulator.violations()
        # The rig plays that option, which this OpenSM does not know.
        self.assertNotRegex(sm2.cli("doctor", check=False).stdout,
                            "not examined|(?<!know the option )m_key_per_port")
        self.assertIn("node016", sm2.cli("topology", "export", "--format", "hostfile").stdout)
        sm1.freeze()
        fabric.await_master(sm2)
        self.assertEqual(fabric.links.disabled, {("leaf01", 1)})
        self.await_text(sm2.journal, "replaying the saved routes.*0 LIDs, 0 routes")

        sm2.stop_supervisor()
        sm1.signal_supervisor(signal.SIGKILL)
        sm1.kill_opensm()
        sm2.cli("unfence", "sm1")
        self.assertEqual(fabric.links.disabled, set())
        self.assertEqual(fabric.simulator.violations(), violations)

    def test_the_first_master_is_left_alone_until_it_has_written_the_keys(self):
        """It keys its own port early in its first sweep, and writes guid2mkey at the end."""
        fabric = self.build_keyed(options={"health": {"hang_timeout": "3s"}})
        sm1, sm2 = fabric.members
        fabric.simulator.environment(sm1.host)  # makes its directory
        sm1.stall_next_routing(8, busy=True)
        fabric.start()
        self.assertGreater(fabric.simulator.violations(), 0)
        self.assertEqual((sm1.elections(), sm2.elections(), fabric.links.ever_disabled), (1, 0, []))

    def test_a_new_hosts_key_reaches_master_and_standby_but_no_log(self):
        fabric = self.build_keyed()
        fabric.links.unplug("node016")
        sm1, sm2 = fabric.start()
        self.await_hosts(sm2, 18)
        fabric.links.plug("node016")
        self.await_hosts(sm1, 19)
        self.await_hosts(sm2, 19)
        sm2.cli("bundle", str(fabric.path / "bundle.tar.gz"))
        with tarfile.open(fabric.path / "bundle.tar.gz") as bundle:
            texts = [bundle.extractfile(entry).read().decode(errors="replace")
                     for entry in bundle if entry.isfile()]
        for text in *texts, sm1.log.read_text(), sm2.log.read_text(), sm1.journal():
            self.assertNotIn("7a11c0de", text.lower())

    def test_a_hold_is_released_for_a_dead_supervisor(self):
        fabric = self.build_keyed()
        sm1, sm2 = fabric.start()
        sm2.kill_supervisor()
        key = re.search(rf"{sm2.guid:#018x} (\w+)", (sm2.state_dir / "guid2mkey").read_text())[1]
        fabric.run("sm2", ["sminfo", "-y", key, "-s", "3", "-D", "0", "3"], check=False)
        sm2.await_state(NOT_ACTIVE)
        fabric.run("sm2", [BUILD / "bin/smwardend", "-c", sm2.config, "--node", "sm2",
                           "--release-hold"])
        sm2.await_state(STANDBY)

    def test_init_and_an_observer_use_the_plain_opensms_cache(self):
        # init looks at every OpenSM on this machine, so the ports must be this test's alone.
        vendor = f"caguid={random.SystemRandom().randrange(0x100000, 0xffffff):#x}"
        fabric = self.build_keyed(topology=fat_tree().replace("caguid=0x2c903", vendor))
        fabric.links.unplug("node016")
        fabric.await_master(fabric.plain_opensm("sm1", opensm_conf=self.CONF))
        cache, (sm1, sm2) = fabric.simulator.host_directory("sm1"), fabric.members
        wait_until((cache / "neighbors").read_text, "OpenSM has written its cache")
        written = fabric.path / "init/rail0.yaml"
        fabric.run("sm1", [BUILD / "bin/smwarden", "-c", written, "init",
                           "--state-dir", fabric.path / "init/state"])
        self.assertIn(f'cache_dir: "{cache}"', written.read_text())

        fabric.reconfigure({"mode": "observe", "opensm": {"cache_dir": str(cache)}})
        self.await_hosts(sm1.start(), 18)
        self.assertEqual(fabric.simulator.violations(), 0)
        fabric.links.plug("node016")
        self.await_hosts(sm1, 19)

        fabric.write_config(sm2, {"mode": "manage"})
        sm2.cli("init", "--lids-only", "--cache-dir", str(cache))
        sm2.start().await_state(STANDBY)
