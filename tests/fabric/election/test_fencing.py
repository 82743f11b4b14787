"""Frozen masters, and the fence methods."""

import fcntl
import json
import os
import signal
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from rig import EAGER_SECONDS, EAGER_STANDBY, NOT_ACTIVE, ROOT, FabricTest, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import make_certificate  # noqa: E402

SM1_PORT, SM2_PORT = ("leaf01", 1), ("leaf02", 1)


class SwitchPort(FabricTest):
    def test_a_frozen_master_is_fenced_and_changes_nothing_when_it_resumes(self):
        sm1, sm2 = self.start()
        sm1.freeze()
        self.fabric.await_master(sm2, timeout=30)
        self.assertTrue(self.fabric.observer.port_info(*SM1_PORT).disabled)
        sm2.await_role(sm1, "fenced")
        self.assertRegex(sm2.check(), "(?s)^[12] .*fenced")
        changes = sm1.changes()
        sm1.thaw()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.assertEqual(sm1.changes(), changes)
        self.assertEqual(self.fabric.observer.longest_dual_master, 0)
        self.assertEqual(set(self.fabric.links.ever_disabled), {SM1_PORT})
        self.fabric.await_routed()

    def test_a_fence_stands_until_the_fenced_supervisor_reports(self):
        sm1, sm2 = self.start(cuttable=True)
        self.fabric.network.cut()
        sm1.freeze()
        self.fabric.await_master(sm2, timeout=30)
        with self.undisturbed(sm2, seconds=0, may_sweep=True):
            sm1.thaw()
            sm1.await_role(sm1, "down", "fenced", "held")
        self.assertEqual(self.fabric.links.disabled, {SM1_PORT})
        self.fabric.network.heal()
        self.assertIs(self.fabric.await_ready(), sm2)

    def test_another_member_lifts_the_fence_when_the_fencer_is_gone(self):
        sm1, sm2, sm3 = self.start(members=3)
        sm1.freeze()
        self.fabric.await_master(sm2, timeout=30)
        sm3.await_role(sm1, "fenced")
        sm2.power_off()
        self.fabric.await_master(sm3)
        sm1.thaw()
        self.assertIs(self.fabric.await_ready(members=[sm1, sm3]), sm3)

    def test_a_fence_is_remembered_across_a_restart(self):
        sm1, sm2 = self.start()
        sm1.freeze()
        self.fabric.await_master(sm2, timeout=30)
        sm2.kill_supervisor()
        sm2.start().await_role(sm1, "fenced")
        sm1.thaw()
        self.assertIs(self.fabric.await_ready(), sm2)

    def test_a_frozen_standby_is_not_fenced(self):
        sm1, sm2 = self.start()
        with self.undisturbed(sm1):
            sm2.freeze()
        sm2.thaw()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_by_hand(self):
        sm1, sm2 = self.start()
        sm1.cli("fence", "sm2")
        self.assertEqual(self.fabric.links.disabled, {SM2_PORT})
        self.never_elected(sm2, 2)
        self.assertEqual(self.fabric.links.disabled, {SM2_PORT})
        sm1.cli("unfence", "sm2")
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_an_order_given_before_the_first_walk_has_ended_is_carried_out(self):
        sm1, sm2 = self.start()
        for order, disabled in ("fence", {SM2_PORT}), ("unfence", set()):
            sm1.kill_supervisor()
            self.fabric.impair("sm1", sm1.start().supervisor_pid(), hop_delay=0.015)
            wait_until(sm1.status, "sm1 answers")
            sm1.cli(order, "sm2")
            self.assertEqual(self.fabric.links.disabled, disabled)

    def test_unfence_beside_a_supervisor_that_does_not_answer_promises_nothing(self):
        sm1, _ = self.start()
        sm1.cli("fence", "sm2")
        sm1.kill_supervisor()
        directory = os.open(sm1.state_dir, os.O_RDONLY)
        self.addCleanup(os.close, directory)
        fcntl.flock(directory, fcntl.LOCK_EX)  # as one that is starting does
        self.refuses(sm1, "unfence", "sm2", because="may set it again")

    def test_unfence_needs_no_daemon(self):
        sm1, sm2 = self.start()
        sm1.cli("fence", "sm2")
        sm1.stop_supervisor()
        sm1.cli("unfence", "sm2")
        wait_until(lambda: self.fabric.observer.port_info("sm2").state != "down", "its link is up")

    def test_a_port_where_another_host_now_answers_is_never_disabled(self):
        sm1, sm2 = self.start()
        sm2.power_off()
        self.fabric.links.recable("node005", SM2_PORT)
        self.refuses(sm1, "fence", "sm2", because="now leads to")
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_a_switch_is_never_cut_off(self):
        switch = self.build().await_master(self.fabric.plain_opensm("spine01"))
        sm1 = self.fabric.await_master(self.fabric.members[0].start())
        wait_until(lambda: sm1.status()["strangers"], "the switch's SM is noticed")
        self.refuses(sm1, "fence", f"{switch.guid:#x}", because="switch")
        self.assertEqual(self.fabric.links.ever_disabled, [])


class Hypervisor(BaseHTTPRequestHandler):
    """What fence_docker asks of its server: /VERSION/containers/NAME/json, kill or start."""

    def do_GET(self):
        *_, name, verb = self.path.split("/")
        running = self.server.running
        running[name] = {"kill": False, "start": True, "json": running[name]}[verb]
        body = json.dumps({"State": {"Running": running[name]}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class Agent(FabricTest):
    def start_with(self, *methods, **options):
        self.fabric.reconfigure({"fencing": methods, **options})
        return self.fabric.start()

    def dummy(self, **options):
        for member in self.fabric.members:
            (self.fabric.path / f"{member}.power").write_text("on")
        return {"method": "agent", "agent": "fence_dummy",
                "options": {"status_file": f"{self.fabric.path}/{{target}}.power", **options}}

    def test_fence_dummy_switches_the_frozen_master_off(self):
        self.build()
        sm1, sm2 = self.start_with(self.dummy())
        sm1.freeze()
        self.fabric.await_master(sm2)
        self.assertEqual([(self.fabric.path / f"{sm}.power").read_text() for sm in (sm1, sm2)],
                         ["off", "on"])
        self.assertEqual(self.fabric.links.ever_disabled, [])
        sm1.power_off()  # as a real agent would have
        sm1.power_on()
        self.assertIs(self.fabric.await_ready(), sm2)

    def test_an_agent_that_needs_a_plug_is_given_the_members_name(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*make_certificate(self.build().scratch))
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Hypervisor))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.running = {"sm1": True, "sm2": True}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        sm1, sm2 = self.start_with({
            "method": "agent", "agent": "fence_docker",
            "options": {"ip": "127.0.0.1", "ipport": server.server_port, "ssl_insecure": "yes"}})
        sm1.cli("fence", "sm2")
        self.assertEqual(server.running, {"sm1": True, "sm2": False})
        sm1.cli("unfence", "sm2")
        self.assertEqual(server.running, {"sm1": True, "sm2": True})

    def test_a_mistake_in_the_options_is_named(self):
        self.build()
        sm1, sm2 = self.start_with(self.dummy(power_timeout="soon"))
        self.refuses(sm1, "fence", "sm2", because="power-timeout")

    def test_the_next_method_follows_one_that_fails_hangs_or_lies(self):
        script = self.build().script
        sm1, sm2 = self.start_with(
            {"method": "agent", "agent": script("fails", "exit 1")},
            {"method": "agent", "agent": script("hangs", "sleep 600"), "timeout": "500ms"},
            {"method": "agent", "agent": script("lies", "exit 0")},  # to `status`, 0 means on
            {"method": "switch-port"})
        sm1.freeze()
        self.fabric.await_master(sm2)
        self.assertEqual(self.fabric.links.disabled, {SM1_PORT})

    def test_secrets_reach_the_agent_only_on_its_standard_input(self):
        fabric = self.build()
        (secrets := fabric.path / "secrets").write_text("password=hunter2\n")
        secrets.chmod(0o600)
        agent = fabric.script("agent", 'echo "$*" >>"$0.argv"; env >>"$0.argv"\n'
                                       'tee -a "$0.stdin" | tee /dev/stderr | grep -qx action=off '
                                       '|| exit 2')
        sm1, sm2 = self.start_with({"method": "agent", "agent": agent,
                                    "secrets_file": str(secrets)})
        sm1.freeze()
        fabric.await_master(sm2)
        self.assertIn("password=hunter2\n", Path(f"{agent}.stdin").read_text())
        self.assertNotIn("hunter2", Path(f"{agent}.argv").read_text() + sm2.log.read_text()
                         + sm2.journal() + sm2.get("/v1/status"))


class NoFence(FabricTest):
    def freeze_unfenceable(self, hold_timeout):
        failing = {"method": "agent", "agent": "/bin/false"}
        sm1, sm2 = self.start(options={"fencing": [failing], "hold_timeout": hold_timeout},
                              opensm_conf=EAGER_STANDBY)
        sm1.freeze()
        self.await_text(sm2.journal, "sm2 is held")
        return sm1, sm2

    def test_the_standby_holds_and_alerts_until_the_master_resumes(self):
        sm1, sm2 = self.freeze_unfenceable("never")
        self.await_text(sm2.check, "^2 .*sm1 may be a frozen master.*takeover --force")
        self.assertIn("could not be fenced", sm2.journal())
        sm2.await_state(NOT_ACTIVE)
        self.never_elected(sm2, EAGER_SECONDS)
        sm1.thaw()
        self.assertIs(self.fabric.await_ready(), sm1)

    def test_the_hold_expires_and_the_two_masters_are_soon_one(self):
        sm1, sm2 = self.freeze_unfenceable("5s")
        self.await_quiet(self.fabric.await_master(sm2))
        sm1.thaw()
        self.fabric.await_ready()
        self.fabric.await_routed()

    def test_the_operator_can_force_a_takeover(self):
        sm1, sm2 = self.freeze_unfenceable("never")
        self.refuses(sm2, "takeover", because="--force")
        sm2.cli("takeover", "--force")
        self.await_quiet(self.fabric.await_master(sm2))
        sm1.thaw()
        self.fabric.await_ready()  # unfenced, either may win OpenSM's own tie-break
        self.fabric.await_routed()


class Unheard(FabricTest):
    """A master that waits out lost SMPs answers no SMInfo. Then its heartbeats stop too."""

    alone = True  # for the default freeze_timeout

    def start_and_silence(self):
        """Returns the standby, and the spine over which it reaches the master's SA."""
        sm1, sm2 = self.start(
            cuttable=True, options={"health": {"hang_timeout": "60s", "freeze_timeout": "600ms"}},
            opensm_conf="transaction_timeout 10000\nmax_wire_smps 1\nmax_wire_smps2 1\n")
        self.await_quiet(sm1)
        tables = self.fabric.observer.tables()
        uplink = tables.forwarding["leaf02"][tables.lids["sm1"]]
        self.fabric.simulator.console('Error "leaf03" 100 18')  # SwitchInfo
        sm1.signal_opensm(signal.SIGHUP)
        sm1.await_state(None)
        return sm2, self.fabric.cabling.nodes["leaf02"].cables[uplink][0]

    def test_it_is_not_fenced_while_its_sa_answers_nor_once_that_route_is_lost(self):
        sm2, spine = self.start_and_silence()
        self.fabric.network.cut()
        self.never_elected(sm2)
        self.fabric.links.unplug(spine)
        self.never_elected(sm2)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_nor_when_it_falls_wholly_silent_long_after_its_heartbeats(self):
        sm1, sm2 = self.start(cuttable=True)
        self.fabric.network.cut()
        self.never_elected(sm2, 2)
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            sm1.signal_opensm(signal.SIGSTOP)
            self.never_elected(sm2, 4)
            sm1.signal_opensm(signal.SIGCONT)
        self.assertEqual(self.fabric.links.ever_disabled, [])

    def test_nor_when_the_route_was_lost_first(self):
        sm2, spine = self.start_and_silence()
        self.fabric.links.unplug(spine)
        self.never_elected(sm2)
        self.fabric.network.cut()
        self.never_elected(sm2)
        self.assertEqual(self.fabric.links.ever_disabled, [])
