"""What `config apply` refuses, and that `config check` and the doctor find the same."""

import http.client
import json
import socket

from rig import fat_tree, wait_until
from test_apply import ISOLATING, ApplyTest


class Base(ApplyTest):
    def red(self, *hosts):
        return ISOLATING + self.tenant("red", 0x10, *hosts)

    def test_files_that_are_behind_are_refused_from_a_script_also_after_a_restart(self):
        sm1, sm2 = self.start()
        sm1.configure(partitions=self.red("node002"))
        sm1.cli("config", "apply")
        for _ in range(2):
            self.refuses(sm2, "config", "apply", "--yes", "--json",
                         because="undoes what was applied on sm1")
            self.assertEqual(self.pkeys(), {0x7fff, 0x8010})
            sm2.kill_supervisor()
            sm2.start()
            self.fabric.await_ready()
        sm2.cli("config", "apply", "--force")
        self.assertEqual(self.pkeys(), {0xffff})

    def test_a_member_that_applied_last_week_has_not_seen_a_removal_since(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        sm2.configure(partitions=self.red("node002", "node003"))
        sm2.cli("config", "apply")
        sm1.cli("tenant", "remove", "red", "--hosts", "node002")
        for number in range(11):  # so that the history no longer has its files
            sm1.cli("tenant", "add", f"t{number}", "--hosts", "node009")
        sm2.configure("sweep_interval 20")
        self.refuses(sm2, "config", "apply", because="config pull")
        self.assertEqual(self.pkeys(), {0x7fff})
        sm2.cli("config", "pull")
        sm2.partitions.write_text(self.red("node003"))  # at once, before any look at the files
        sm2.cli("config", "apply")
        self.assertEqual(self.pkeys("node009"), {0x7fff})

    def test_files_that_hold_the_change_have_seen_it(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        sm1.configure(partitions=self.red("node002"))
        sm1.cli("config", "apply")
        sm2.configure(partitions=self.red("node003", "node002"))
        sm2.cli("config", "apply")
        self.assertEqual(self.pkeys("node003"), {0x7fff, 0x8010})

    def test_a_mistake_that_was_rolled_back_does_not_return_with_the_next_edit(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        for hosts in ["node003"], ["node003", "node002"]:
            sm1.configure(partitions=self.red(*hosts))
            sm1.cli("config", "apply")
        sm2.cli("config", "rollback")
        sm1.configure(partitions=self.red("node003", "node002", "node005"))
        self.refuses(sm1, "config", "apply",
                     because=f"still hold what was rolled back.*{self.guid('node002'):x}")
        self.assertEqual(self.pkeys(), {0x7fff})
        sm1.configure(partitions=self.red("node003", "node005"))
        sm1.cli("config", "apply")
        self.assertEqual([self.pkeys(), self.pkeys("node005")], [{0x7fff}, {0x7fff, 0x8010}])

    def test_an_apply_that_changes_nothing_leaves_the_history_alone(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        sm1.cli("config", "apply")
        history = sm2.cli("config", "history").stdout
        sm2.cli("config", "apply")
        self.assertEqual(sm2.cli("config", "history").stdout, history)

    def post(self, member, path, body):
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(str(member.run_dir / "control.sock"))
            connection.request("POST", f"/v1/{path}", json.dumps(body))
            return connection.getresponse().status

    def test_a_body_with_what_is_not_taken_is_refused(self):
        sm1, = self.start(members=1)
        for path, body in (("config/apply", {"files": {}}), ("config/apply", {"force": "no"}),
                           ("config/apply", {"generation": 1}),
                           ("tenants/remove", {"name": "red", "host": "node002"})):
            self.assertEqual(self.post(sm1, path, body), 400)
        self.assertIn("No files have been applied", sm1.cli("config", "history").stdout)


class Harm(ApplyTest):
    def test_a_rate_or_mtu_above_a_link_is_refused_with_its_ports(self):
        slow = fat_tree(16)
        for end in '"node010"[1]', '"leaf03"[2]':
            slow = slow.replace(f"{end}\t# lid 0 4xEDR", f"{end}\t# lid 0 1xEDR")
        sm1, _ = self.start(topology=slow)
        for flag, who in (("rate=17", "and \\d+ other ports"),
                          ("rate=7", "join it: node010 mlx5_0\\.")):
            sm1.configure(partitions=f"Default=0x7fff, ipoib, {flag} : ALL=full;")
            self.refuses(sm1, "config", "apply", because=f"{flag}.*{who}")
        sm1.configure(partitions="Default=0x7fff, ipoib, rate=15 : ALL=full;")
        sm1.cli("config", "apply", "--dry-run")

    def test_losing_ipoib_or_the_sa_is_refused(self):
        sm1, = self.start(members=1)
        for text, why in (("Default=0x7fff : ALL=full;", "loses ipoib"),
                          ("Default=0x7fff, ipoib : SELF=full, ALL=limited;",
                           "cannot reach the SA")):
            sm1.configure(partitions=text)
            self.refuses(sm1, "config", "apply", because=why)
        self.assertEqual(self.pkeys(), {0xffff})

    def test_tenants_are_merged_only_by_force(self):
        sm1, = self.start(members=1, partitions=ISOLATING)
        red = self.tenant("red", 0x10, "node002")
        sm1.configure(partitions=ISOLATING + red + self.tenant("blue", 0x20, "node003"))
        sm1.cli("config", "apply")
        sm1.configure(partitions=sm1.partitions.read_text().replace("limited", "full"))
        self.refuses(sm1, "config", "apply", because="red.*blue.*can reach each other")
        sm1.configure(partitions=ISOLATING + red + self.tenant("blue", 0x8010, "node003"))
        self.refuses(sm1, "config", "apply", "--yes", because="blue has the P_Key of red")
        self.assertEqual(self.pkeys("node003"), {0x7fff, 0x8020})
        sm1.cli("config", "apply", "--force")
        self.assertEqual(self.pkeys("node003"), {0x7fff, 0x8010})
        sm1.configure("sweep_interval 20")
        self.assertRegex(sm1.cli("config", "apply").stdout, "Warning .*blue has the P_Key of red")

    def test_a_handover_that_cannot_happen_is_refused_at_once(self):
        sm1, _ = self.start(partitions=ISOLATING)
        sm1.cli("drain", "sm2")
        sm1.configure("routing_engine updn", ISOLATING + self.tenant("red", 0x10, "node002"))
        with self.undisturbed(sm1, seconds=0):
            self.refuses(sm1, "config", "apply", because="no standby could take over")
        self.assertEqual(self.pkeys(), {0x7fff})
        self.assertIn("as far as they need no restart",
                      sm1.cli("config", "apply", "--force").stdout)
        wait_until(lambda: self.pkeys() == {0x7fff, 0x8010}, "the master has swept")

    def test_the_key_at_index_0_is_previewed_and_read_back(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        red = self.tenant("red", 0x10, "node002")
        sm1.configure(partitions=ISOLATING + red)
        sm1.cli("config", "apply")
        for flag, title, key in (", indx0", "red", 0x8010), ("", "Default", 0x7fff):
            sm1.configure(partitions=ISOLATING + red.replace(" :", f"{flag} :"))
            self.assertRegex(sm1.cli("config", "apply").stdout, f"{title} .* index 0 of node002")
            self.assertEqual(self.fabric.observer.tables().index_0["node002"], key)

    def test_an_index_0_that_opensm_does_not_set_is_rolled_back(self):
        sm1, = self.build(members=1, partitions=ISOLATING).members
        red = ISOLATING + self.tenant("red", 0x10, "node002")
        (other := sm1.directory / "other.conf").write_text(red)
        sm1.configure(partitions=red)
        binary = self.fabric.script("opensm", f'exec /usr/sbin/opensm "$@" --Pconfig {other}')
        self.fabric.write_config(sm1, {"opensm": {"binary": binary}})
        self.fabric.start()
        sm1.configure(partitions=red.replace("0x10 :", "0x10, indx0 :"))
        self.refuses(sm1, "config", "apply", because="node002.* at index 0.*rolled back")


class SameFindings(ApplyTest):
    def findings(self, member, *words):
        said = json.loads(member.cli(*words, "--json", check=False).stdout)
        if "findings" not in said:
            return set(said["warnings"] + said["refusals"])
        return {found["text"] for found in said["findings"]
                if found["check"] in ("opensm_files", "opensm_options")
                and found["severity"] in ("warning", "critical")}

    def test_check_apply_and_the_doctor_agree(self):
        sm1, = self.build(members=1, topology=fat_tree(16, 1, spines=4)).members
        (roots := sm1.directory / "roots").write_text(
            f"{self.guid('spine01'):#x}\n0xa1\n0xa2\n0xa3\n")
        sm1.configure(
            f"routing_engine updn\nroot_guid_file {roots}\nvirt_enabled 2\nsweep_on_trap FALSE",
            ISOLATING + "red=0x10, ipoib, rate=17 : ALL=full;\nblue=0x10 : 0x1234;\n")
        without_daemon = self.findings(sm1, "doctor")
        self.fabric.start()
        found = self.findings(sm1, "config", "check")
        for words in ("0xa1, 0xa2, 0xa3", "virt_enabled", "sweep_on_trap", "rate=17",
                      "blue has the P_Key",
                      "1234 is not a port"):
            self.assertIn(words, str(found))
        self.assertEqual([without_daemon, self.findings(sm1, "doctor"),
                          self.findings(sm1, "config", "apply", "--dry-run")], [found] * 3)
        self.refuses(sm1, "config", "check", because="blue has the P_Key")
        self.assertNotIn("smwarden rebalance", sm1.cli("doctor", check=False).stdout)

    def test_a_hook_that_does_not_exist_is_named(self):
        sm1, = self.build(members=1).members
        self.fabric.make_key()
        for hook in "role_change", "host_link":
            self.fabric.write_config(sm1, {"hooks": {hook: "/no/such/hook"}})
            self.refuses(sm1, "config", "check", because=f"hooks.{hook}: /no/such/hook")

    def test_check_says_which_edits_of_smwarden_yaml_move_the_role(self):
        self.start()
        options = {"opensm": {}}
        for key, value in (("log_limit_mb", 50), ("path_bridge", False), ("keep_routes", False),
                           ("replay_routes", False), ("keep_routes", True),
                           ("log", f"{self.fabric.path}/{{node}}/other.log")):
            master = self.fabric.await_ready()
            pid, options["opensm"][key] = master.opensm_pid(), value
            self.fabric.write_config(master, options)
            said = json.loads(master.cli("config", "check", "--json").stdout)
            if "needs a restart of smwardend" in str(said):
                master.stop_supervisor()
                master.start()
            else:
                master.cli("config", "reload")
            if said["handovers"]:
                wait_until(lambda: master.opensm_pid() not in (pid, None), f"{key} restarts OpenSM")
                other = self.fabric.await_ready()
                master.cli("handover")
                self.fabric.await_master(master)
                self.assertIsNot(other, master)
            else:
                with self.undisturbed(master, seconds=1, may_sweep=True):
                    self.assertEqual(master.opensm_pid(), pid, key)
