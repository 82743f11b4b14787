"""Trouble in a supervisor or on the management network harms nothing."""

import contextlib
import errno
import json
import signal
import urllib.error
import urllib.request

from rig import BUILD, EAGER_STANDBY, STANDBY, FabricTest, free_port, holds_for, wait_until


class SupervisorFaults(FabricTest):
    def outlives(self, number):
        sm1, sm2 = self.start()
        pids = sm1.opensm_pid(), sm2.opensm_pid()
        with self.undisturbed(sm1, seconds=1):
            for member, peer in (sm1, sm2), (sm2, sm1):
                member.stop_supervisor(number)
                self.await_text(peer.check, f"^[12] .*{member}")
                self.never_elected(sm2)
                member.start()
                self.fabric.await_ready()
        self.assertEqual((sm1.opensm_pid(), sm2.opensm_pid()), pids)
        sm1.kill_opensm()
        self.fabric.await_master(sm2)

    def test_opensm_outlives_a_killed_supervisor_and_is_adopted(self):
        self.outlives(signal.SIGKILL)

    def test_opensm_outlives_a_stopped_supervisor_and_is_adopted(self):
        self.outlives(signal.SIGTERM)

    def test_frozen_supervisors_move_nothing(self):
        sm1, sm2 = self.start()
        with self.undisturbed(sm1, seconds=1):
            for member in sm1, sm2:
                member.signal_supervisor(signal.SIGSTOP)
                self.never_elected(sm2)
                member.signal_supervisor(signal.SIGCONT)
                self.fabric.await_ready()
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_a_master_without_its_supervisor_is_still_replaced(self):
        sm1, sm2 = self.start()
        sm1.kill_supervisor()
        sm1.kill_opensm()
        self.fabric.await_master(sm2, timeout=30)

    def test_with_every_supervisor_dead_opensm_fails_over_by_itself(self):
        sm1, sm2 = self.start(opensm_conf=EAGER_STANDBY)
        sm1.kill_supervisor()
        sm2.kill_supervisor()
        sm1.kill_opensm()
        self.fabric.await_master(sm2)

    def test_a_standby_without_its_supervisor_does_not_block_a_takeover(self):
        sm1, sm2, sm3 = self.start(members=3)
        sm2.kill_supervisor()
        sm1.power_off()
        self.fabric.await_master(sm2, sm3, timeout=30)

    def test_the_journal_survives_a_restart(self):
        sm1, sm2 = self.start()
        sm1.kill_opensm()
        self.await_text(sm2.journal, "verified")
        told = sm2.cli("events", "--local").stdout
        sm2.kill_supervisor()
        sm2.start()
        self.fabric.await_ready()
        self.assertIn(told.strip().splitlines()[-1], sm2.cli("events", "--local").stdout)

    def test_a_second_instance_on_the_port_is_refused(self):
        sm1, _ = self.start()
        self.fabric.write_config(sm1, {
            "run_dir": f"{sm1.run_dir}2", "state_dir": f"{sm1.state_dir}2",
            "api": {"listen": f"127.0.0.1:{free_port()}"}})
        with self.undisturbed(sm1, seconds=1):
            result = self.fabric.run(
                "sm1", [BUILD / "bin/smwardend", "-c", sm1.config], check=False, timeout=30)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, "already|another")

    def test_a_port_that_is_not_infiniband_is_refused(self):
        sm1, _ = self.build().members
        self.fabric.simulator.environment("sm1")
        host = self.fabric.simulator.host_directory("sm1")
        next(host.rglob("link_layer")).write_text("Ethernet\n")
        self.assertNotEqual(sm1.start().process.wait(30), 0)
        self.assertIn("Ethernet", sm1.log.read_text())


class ManagementNetwork(FabricTest):
    def test_its_loss_moves_nothing(self):
        sm1, sm2, sm3 = self.start(members=3, cuttable=True)
        with self.undisturbed(sm1):
            self.fabric.network.cut()
            self.await_text(sm1.check, "^[12] ")
        self.assertEqual(sm3.status()["master"], "sm1")
        with self.undisturbed(sm1, seconds=1):
            self.fabric.network.heal()
            self.fabric.await_ready()

    def test_its_loss_in_either_direction_moves_nothing(self):
        sm1, _ = self.start(cuttable=True)
        for path in ("sm1", "sm2"), ("sm2", "sm1"):
            with self.undisturbed(sm1):
                self.fabric.network.heal()
                self.fabric.network.cut_one_way(*path)

    def test_without_it_a_killed_master_is_replaced(self):
        sm1, sm2, sm3 = self.start(members=3, cuttable=True)
        self.fabric.network.cut()
        self.never_elected(sm2, 1)
        sm1.kill_opensm()
        wait_until(lambda: sum(sm.elections() for sm in (sm1, sm2, sm3)) > 1, "an election", 30)
        master = self.fabric.await_master(sm1, sm2, sm3)
        self.fabric.network.heal()
        self.assertIs(self.fabric.await_ready(), master)
        self.assertEqual(sum(sm.elections() for sm in (sm1, sm2, sm3)), 2)

    def test_without_it_a_dead_host_is_replaced_by_one_member(self):
        sm1, sm2, sm3 = self.start(members=3, cuttable=True)
        self.fabric.network.cut()
        sm1.power_off()
        master = self.fabric.await_master(sm2, sm3, timeout=30)
        self.never_elected(sm3 if master is sm2 else sm2)

    def test_a_replayed_heartbeat_is_not_believed(self):
        sm1, sm2 = self.start(cuttable=True)
        heartbeat = self.fabric.network.last_datagram["sm2", "sm1"]
        sm2.stop_supervisor()
        wait_until(lambda: not sm1.view_of(sm2)["ready"], "sm2 is missed")

        def unmoved():
            self.fabric.network.inject("sm2", "sm1", heartbeat)
            return not sm1.view_of(sm2)["ready"]
        holds_for(unmoved, "sm2 is not ready", 2)

    def test_a_member_with_another_cluster_key_is_not_believed(self):
        sm1, sm2 = self.build().members
        self.fabric.scratch.run(["smwarden", "keygen", sm2.directory / "key"])
        self.fabric.write_config(sm2, {"key_file": str(sm2.directory / "key")})
        self.fabric.await_master(sm1.start())
        sm2.start().await_state(STANDBY)
        self.await_text(sm1.check, "^[12] .*sm2")
        self.await_text(lambda: sm1.cli("status").stdout + sm1.log.read_text(), "key")


class Disk(FabricTest):
    def fill(self, disk):
        with self.assertRaises(OSError) as caught, open(disk / "ballast", "wb", 0) as ballast:
            while True:
                ballast.write(bytes(4096))
        self.assertEqual(caught.exception.errno, errno.ENOSPC)

    def start_on_small_disks(self):
        fabric = self.build(options={"health": {"min_free_mb": 1}})
        disks = []
        for member in fabric.members:
            fabric.write_config(member, {"opensm": {"log": f"{member.state_dir}/opensm.log"}})
            disks.append(member.start_on_small_disk(8))
        fabric.await_ready()
        return disks

    def test_a_full_disk_under_the_master_moves_nothing(self):
        disk, _ = self.start_on_small_disks()
        sm1, sm2 = self.fabric.members
        pid = sm1.opensm_pid()
        self.fill(disk)
        self.fabric.links.unplug("node003")
        self.fabric.links.plug("node003")
        self.fabric.await_routed()
        self.await_text(sm1.check, "^[12] .*(space|disk|free)")
        holds_for(lambda: sm2.state() == STANDBY and sm1.opensm_pid() == pid, "sm1 is master", 3)

    def test_a_full_disk_blocks_neither_a_fence_nor_a_takeover(self):
        _, disk = self.start_on_small_disks()
        sm1, sm2 = self.fabric.members
        self.fill(disk)
        self.await_text(lambda: sm1.view_of(sm2)["reasons"], "space|disk|free")
        sm1.freeze()
        self.fabric.await_master(sm2)
        self.fabric.await_routed()

    def test_a_talkative_opensm_cannot_fill_the_disk(self):
        sm1, _ = self.start(options={"opensm": {"log_limit_mb": 1}}, opensm_conf="log_flags 0x1f")

        def size():
            with contextlib.suppress(FileNotFoundError):
                return sum(log.stat().st_size for log in sm1.directory.glob("opensm.log*"))
        for _ in range(8):
            changes = sm1.changes()
            self.fabric.links.unplug("node003")
            self.fabric.links.plug("node003")
            wait_until(lambda: sm1.changes() > changes, "sm1 sweeps")
            self.fabric.await_routed()
        # OpenSM itself empties a log that one burst overfills, and the probes then fill it again.
        wait_until(lambda: len(list(sm1.directory.glob("opensm.log*"))) > 1, "the log is rotated")
        wait_until(lambda: 0 < (size() or 0) < 3 << 20, "the logs are within their limit")
        self.assertIs(self.fabric.await_ready(), sm1)


class Interface(FabricTest):
    def test_status_check_and_metrics_agree_with_the_fabric(self):
        sm1, sm2 = self.start()
        status = json.loads(sm2.cli("status", "--json").stdout)
        self.assertEqual((status["node"], status["master"], status["strangers"]),
                         ("sm2", "sm1", []))
        self.assertEqual([(entry["name"], entry["role"], entry["ready"], entry["reasons"])
                          for entry in status["members"]],
                         [("sm1", "master", True, []), ("sm2", "standby", True, [])])
        self.assertRegex(sm1.check(), "^0 ")
        self.assertTrue(sm1.get("/healthz"))
        self.assertIn(status["epoch"], [value for name, value in sm2.metrics().items()
                                        if name.startswith("smwarden_epoch")])
        screen = self.fabric.scratch.run(["smwarden", "--url", sm1.url, "status"]).stdout
        self.assertRegex(screen, r"sm2 +standby .*leaf02/1")
        self.assertNotIn("\x1b", screen)

    def test_check_without_a_daemon_is_unknown(self):
        sm1, _ = self.build().members
        self.assertRegex(sm1.check(), "^3 ")

    def test_a_write_over_http_needs_a_token(self):
        sm1, _ = self.start()
        with self.undisturbed(sm1, seconds=0):
            with self.assertRaises(urllib.error.HTTPError) as caught:
                urllib.request.urlopen(f"{sm1.url}/v1/handover", b"{}")
            self.assertIn(caught.exception.code, (401, 403))

    def test_events_can_be_followed(self):
        sm1, sm2 = self.start()
        output = self.fabric.path / "followed"
        self.fabric.spawn("sm2", ["smwarden", "--url", sm2.url, "events", "--follow"], output)
        sm1.kill_opensm()
        self.await_text(output.read_text, "serving")
