"""The installed units, with their sandboxes, under a real systemd."""

import json
import os
import signal

from machines import CONFIG, UNIT, MachineTest
from rig import MASTER, ROOT, wait_until


def override(machine, unit, settings):
    directory = machine.path(f"/run/systemd/system/{unit}.service.d")
    directory.mkdir()
    (directory / "test.conf").write_text(f"[Service]\n{settings}\n")
    machine.sh("systemctl daemon-reload")


class Supervisor(MachineTest):
    def test_restart_reload_and_watchdog_leave_opensm_alone(self):
        sm1, sm2 = self.boot()
        override(sm1, UNIT, "WatchdogSec=5s\nLimitCORE=0")
        self.start_units()
        self.await_text(lambda: sm1.unit("StatusText"), "^master; subnet up; ready to fail over$")

        with self.undisturbed(sm1, seconds=1):
            first = sm1.unit("MainPID")
            sm1.sh(f"systemctl restart {UNIT}")
            self.assertNotEqual(sm1.unit("MainPID"), first)
            self.await_ready(sm1)

            self.configure(sm1, hold_timeout="90s")
            sm1.sh(f"systemctl reload {UNIT}")
            self.await_text(lambda: sm1.sh("journalctl SMWARDEN_EVENT=reload"), "is in force")
            self.configure(sm1, hold_timeout="soon")
            self.assertNotEqual(sm1.run(f"systemctl reload {UNIT}", check=False).returncode, 0)
            self.await_text(lambda: sm1.sh(f"journalctl -u {UNIT}"), "rail0.yaml:.*hold_timeout")
            sm1.sh(f"systemctl kill --kill-who=main -s HUP {UNIT}")
            self.await_text(lambda: sm1.sh("journalctl SMWARDEN_EVENT=reload"), "keeping the old")
            self.assertEqual(sm1.unit("ActiveState"), "active")
            self.configure(sm1)
            self.await_ready(sm1)

            sm1.sh(f"systemctl kill --kill-who=main -s SEGV {UNIT}")
            wait_until(lambda: sm1.unit("NRestarts") == "1", "the crashed supervisor is restarted")
            self.await_ready(sm1)

            os.kill(sm1.pid_of("smwardend"), signal.SIGSTOP)
            wait_until(lambda: sm1.unit("NRestarts") == "2", "the watchdog restarts it")
            self.assertIn("Watchdog timeout", sm1.sh(f"journalctl -u {UNIT}"))
            self.await_ready(sm1)
        self.assertEqual(sm2.unit("NRestarts"), "0")

        entry = json.loads(sm1.sh("journalctl -o json -n 1 SMWARDEN_EVENT=takeover"))
        self.assertEqual((entry["SMWARDEN_CLUSTER"], entry["SMWARDEN_NODE"]), ("rail0", "sm1"))

    def test_failover_in_the_sandbox_then_handover_at_shutdown(self):
        sm1, sm2 = self.boot()
        self.start_units()
        inside = f"/proc/{sm2.unit('MainPID')}"
        self.assertRegex(sm2.sh(f"cat {inside}/status"), r"NoNewPrivs:\s1\sSeccomp:\s2")
        self.assertIn("Read-only", sm2.run(f"touch {inside}/root/etc/x", check=False).stderr)

        # OpenSM, in the first supervisor's sandbox, reads saved routes from the second's.
        sm2.sh(f"systemctl restart {UNIT}")
        self.await_ready(sm1)
        sm1.kill_opensm()
        self.await_ready(sm2)
        self.assertTrue(sm2.log_count("file tables configured on all switches"))

        standby = sm1.opensm_pid()
        sm2.sh("systemctl --no-block start poweroff.target")
        sm2.process.wait(60)
        self.assertEqual(sm1.state(), MASTER)
        self.assertEqual(sm1.opensm_pid(), standby)
        self.assertIn("the role from sm2", sm1.sh("journalctl SMWARDEN_EVENT=claim"))

    def test_slurms_directory_can_be_written_and_others_after_a_drop_in(self):
        sm1, _ = self.boot()
        sm1.sh("mkdir -p /etc/slurm /srv/dumps && rm -f /etc/slurm/topology.conf")
        exports = [{"path": f"{directory}/topology.conf", "format": "slurm-tree"}
                   for directory in ("/etc/slurm", "/srv/dumps")]
        self.configure(sm1, topology={"settle": "1s", "exports": exports})
        sm1.sh(f"systemctl start {UNIT}")
        self.await_text(lambda: sm1.sh("journalctl SMWARDEN_EVENT=export"),
                        "/srv/dumps/topology.conf: Read-only.*ReadWritePaths=")
        self.assertIn("SwitchName=", sm1.sh("cat /etc/slurm/topology.conf"))

        sm1.sh("smwarden stop")
        wait_until(lambda: sm1.unit("ActiveState") == "inactive", "the unit has stopped")
        sm1.path("/etc/opensm/opensm.conf").write_text("dump_files_dir /srv/dumps\n")
        override(sm1, UNIT, "ReadWritePaths=/srv/dumps")
        sm1.sh(f"systemctl start {UNIT}")
        for name in "topology.conf", "opensm-sa.dump":
            wait_until(sm1.path(f"/srv/dumps/{name}").exists, f"{name} is written")

    def test_a_bad_file_is_not_retried_and_stop_is_final(self):
        sm1, _ = self.boot(priority=3)
        self.assertNotEqual(sm1.run(f"systemctl start {UNIT}", check=False).returncode, 0)
        self.assertEqual((sm1.unit("ActiveState"), sm1.unit("ExecMainStatus")), ("failed", "78"))

        self.configure(sm1)
        sm1.sh(f"systemctl start {UNIT}")
        self.fabric.await_master(sm1)
        sm1.sh(f"smwarden -c {CONFIG} stop")
        wait_until(lambda: sm1.unit("ActiveState") == "inactive", "the unit has stopped")
        self.assertIsNone(sm1.opensm_pid())

    def test_logrotate_moves_opensms_log(self):
        sm1, _ = self.boot()
        sm1.sh(f"systemctl start {UNIT}")
        self.fabric.await_master(sm1)
        pid, log = sm1.opensm_pid(), sm1.path("/var/log/smwarden/opensm.log")
        sm1.sh("logrotate --force /etc/logrotate.d/smwarden")

        def sweeps_into_the_new_log():
            sm1.signal_opensm(signal.SIGHUP)
            return log.exists() and "tables configured" in log.read_text()

        wait_until(sweeps_into_the_new_log, "OpenSM writes to a new log")
        self.assertIn("Entering MASTER", next(log.parent.glob("opensm.log-*")).read_text())
        self.assertEqual(sm1.opensm_pid(), pid)

    def test_all_covers_every_rail(self):
        sm1, _ = self.boot()
        # The second rail is another adapter, and so to the simulator another host.
        other = self.fabric.simulator.environment("node001")["SIM_HOST"]
        self.configure(sm1, cluster="rail1", mode="observe", opensm={}, members=[{
            "name": "sm1", "address": f"{sm1.address}:9480", "priority": 1,
            "port_guid": f"{self.fabric.cabling.nodes[other].guid:#018x}"}])
        sm1.sh(f"mv {CONFIG} /etc/smwarden/rail1.yaml")
        override(sm1, "smwardend@rail1", f"Environment=SIM_HOST={other}")
        self.configure(sm1)
        sm1.sh(f"systemctl start {UNIT} smwardend@rail1")

        def rails():
            return json.loads(sm1.run("smwarden --all status --json", check=False).stdout)

        self.assertEqual([(rail["cluster"], rail["mode"]) for rail in rails()],
                         [("rail0", "manage"), ("rail1", "observe")])
        self.assertRegex(sm1.run("smwarden --all status", check=False).stdout, "(?s)rail0.*rail1")
        sm1.sh("systemctl stop smwardend@rail1")
        self.assertEqual(["error" in rail for rail in rails()], [False, True])
        self.assertNotEqual(sm1.run("smwarden --all status", check=False).returncode, 0)


class Others(MachineTest):
    def test_the_units_verify_and_the_agent_runs_unprivileged(self):
        sm1, _ = self.boot()
        units = [path.name.replace("@", "@rail0") for path in (ROOT / "systemd").iterdir()
                 if path.suffix in (".service", ".timer")]
        self.assertEqual(sm1.sh(f"systemd-analyze verify {' '.join(units)} 2>&1"), "")

        agent = "smwarden-agent.service"
        sm1.sh(f"systemctl start {agent} && systemctl reload {agent}")
        self.assertEqual(sm1.sh(f"stat -c %U /proc/{sm1.unit('MainPID', agent)}"), "smwarden-agent")
        # A list of devices would miss those whose driver is loaded later.
        self.assertEqual(sm1.unit("DeviceAllow", agent), "")
        self.assertIn("smwarden-roce.service", sm1.unit("Wants", "multi-user.target"))
        fed = sm1.unit("WatchdogTimestampMonotonic", agent)
        self.assertNotEqual(fed, "0")
        as_user = "setpriv --reuid nobody --regid nogroup --clear-groups"
        self.assertRegex(sm1.run(f"{as_user} smwarden-agent status", check=False).stdout,
                         "is running")
