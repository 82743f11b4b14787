"""The topology, the links, the status and the jobs' history tell of one fabric, and so agree."""

import json

from cables import BY_HAND, CableTest, links, named, poll
from faults import FaultTest
from rig import fat_tree, free_port, holds_for, request, wait_until
from rig.shapes import SPARE


def ask(member, *words):
    return json.loads(member.cli(*words, "--json").stdout)


def degraded(member):
    """What the alert goes by."""
    return member.metrics()['smwarden_topology_degraded_links{cluster="rig"}']


def at_rate(topology, rate, *ends):
    for end in ends:
        assert f"{end}\t# lid 0 4xEDR" in topology
        topology = topology.replace(f"{end}\t# lid 0 4xEDR", f"{end}\t# lid 0 {rate}")
    return topology


class TokenTest(CableTest):
    def start_with_token(self, **arguments):
        fabric = self.build(**arguments)
        (token := fabric.path / "token").write_text("admin-secret")
        token.chmod(0o600)
        fabric.reconfigure({"api": {"token_file": str(token)}})
        return fabric.start()

    def call(self, member, method, path):
        return json.loads(request(method, member.url + path, None, "admin-secret")[1])


class Accepting(TokenTest):
    def begin(self, topology):
        members = self.start(topology=topology, options=BY_HAND, opensm_conf="force_link_width 0\n")
        members[0].cli("topology", "show")
        return members

    def differences(self, member):
        return {(change["kind"], change["subject"])
                for change in ask(member, "topology", "diff")["changes"] if not change["implied"]}

    def test_the_links_of_a_slower_replacement_are_degraded_for_both(self):
        sm1, sm2 = self.begin(fat_tree(8, spines=3) + SPARE.replace("4xEDR", "1xEDR"))
        cables = dict(self.fabric.cabling.nodes["leaf03"].cables)
        for port in cables:  # or ibsim would widen the new links from their far ends
            self.narrow("leaf03", port)
        self.fabric.links.unplug("leaf03")
        self.fabric.links.unplug("shelf")
        for port, (peer, peer_port) in cables.items():
            self.fabric.links.recable(peer, ("spare", port), peer_port)
        self.fabric.await_routed()
        self.assertIn(("switch_replaced", "leaf03"), self.differences(sm2))
        poll(sm2)
        wait_until(lambda: degraded(sm2) == len(cables), "each link is degraded")
        differing = {subject for kind, subject in self.differences(sm2) if kind == "link_degraded"}
        judged = [link for link in links(sm2)["links"] if "degraded" in link["faults"]]
        self.assertEqual({link["name"] for link in judged}, differing)
        self.assertEqual(sorted(filter(None, (link["ends"][1]["host"] for link in judged))),
                         ["node005", "node006"])

    def test_a_link_that_is_accepted_by_either_command_is_accepted_for_both(self):
        sm1, sm2 = self.begin(fat_tree(8))
        for command, port in ("link", 1), ("topology", 2):
            self.narrow("leaf03", port)
            wait_until(lambda: "degraded" in poll(sm2).get(f"leaf03/{port}", ()), "it is narrow")
            wait_until(lambda: degraded(sm2) == 1, "the alert fires")
            sm2.cli(command, "accept", f"leaf03/{port}")
            wait_until(lambda: degraded(sm1) == degraded(sm2) == 0, "the alert ends")
            self.assertEqual((self.differences(sm2), poll(sm2)), (set(), {}))

    def test_a_link_that_was_always_slow_is_accepted_only_by_its_name(self):
        sm1, sm2 = self.begin(at_rate(fat_tree(16), "1xEDR", '"node010"[1]', '"leaf03"[2]'))
        sm2.cli("topology", "accept")
        self.assertEqual(poll(sm2), {"leaf03/2": ("bad", "slow")})
        sm2.cli("topology", "accept", "leaf03/2")
        self.assertEqual(poll(sm2), {})

    def test_accepting_one_item_forgets_no_other_lost_link(self):
        sm1, sm2 = self.begin(fat_tree(8))
        self.fabric.links.unplug("node001")
        self.fabric.links.unplug("leaf03", 3)
        self.await_named(sm2, {"leaf03/3": ("bad", "down")})
        sm2.cli("topology", "accept", "node001")
        self.assertEqual(poll(sm2), {"leaf03/3": ("bad", "down")})
        sm2.cli("link", "accept", "leaf03/3")
        self.assertEqual((self.differences(sm2), named(links(sm1))), (set(), {}))

    def test_the_doctor_only_notes_an_uplink_that_is_accepted_as_gone(self):
        def severity():
            findings = json.loads(sm2.cli("doctor", "--json", check=False).stdout)["findings"]
            return next(found["severity"] for found in findings if found["check"] == "uplinks")

        sm1, sm2 = self.begin(fat_tree(8))
        self.fabric.links.unplug("leaf03", 3)
        self.await_named(sm2, {"leaf03/3": ("bad", "down")})
        self.assertEqual(severity(), "warning")
        sm2.cli("link", "accept", "leaf03/3")
        wait_until(lambda: severity() == "note", "the doctor knows of the acceptance")
        self.fabric.links.unplug("leaf04", 4)
        wait_until(lambda: severity() == "warning", "another uplink is missed")

    def test_either_command_says_that_no_standby_has_the_acceptance(self):
        sm1, sm2 = self.begin(fat_tree(8))
        self.fabric.links.unplug("leaf03", 3)
        self.fabric.links.unplug("leaf04", 4)
        self.await_named(sm1, {"leaf03/3": ("bad", "down"), "leaf04/4": ("bad", "down")})
        self.assertTrue(ask(sm1, "link", "accept", "leaf03/3")["replicated"])
        sm2.stop_supervisor()
        self.assertIn("UNREPLICATED", sm1.cli("link", "accept", "leaf04/4").stdout)
        self.assertIn("no other member has it", sm1.cli("topology", "accept").stdout)

    def test_an_acceptance_that_a_frozen_leader_holds_fails_and_stays_undone(self):
        sm1, sm2 = self.start_with_token(topology=fat_tree(8))
        sm1.cli("topology", "show")
        sm1.freeze()
        self.assertIn("sm1 has fallen silent", self.call(sm2, "POST", "/v1/fabric/accept")["error"])
        self.fabric.await_master(sm2)
        self.fabric.links.unplug("node005")
        sm1.thaw()
        self.fabric.await_ready()
        for member in sm1, sm2:
            self.await_text(lambda: self.differences(member), "host_removed.*node005")
            self.assertNotIn("an operator accepted", member.journal())


class Walks(TokenTest):
    def test_every_view_follows_a_walk_that_no_sweep_has_followed(self):
        sm1, sm2 = self.start(topology=fat_tree(8), options={"topology": {"settle": "10m"}})
        sm1.cli("topology", "show")
        sweeps = sm1.sweeps()
        sm1.stall_next_routing(30, busy=True)
        self.fabric.links.unplug("leaf03")
        self.await_text(lambda: sm2.status()["links"]["summary"], "1 switch lost")
        for member in sm1, sm2:
            wait_until(lambda: member.status()["fabric"]["switches"] == 5, "it is counted out")
            summary = json.loads(member.get("/v1/fabric/summary"))
            self.assertEqual([switch["name"] for switch in summary["missing"]["switches"]],
                             ["leaf03"])
            self.assertEqual((summary["current"], summary["counts"]["adapters"]),
                             (False, member.status()["fabric"]["adapters"]))
            match, = json.loads(member.get("/v1/locate?q=node005"))["matches"]
            self.assertEqual((match["present"], match["ports"][0]["state"]), (False, "down"))
        self.assertEqual(sm1.sweeps(), sweeps)

    def test_the_doctors_walk_gives_way_to_a_takeover(self):
        sm1, sm2 = self.start_with_token(topology=fat_tree(128))
        self.fabric.impair(sm2.host, sm2.supervisor_pid(), delay=0.05)
        task = f"/v1/tasks/{self.call(sm2, 'POST', '/v1/doctor')['task']}"
        self.await_text(lambda: self.call(sm2, "GET", task)["text"], "reading the fabric")
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.await_text(lambda: self.call(sm2, "GET", task)["text"], "gave way to a change")

    def test_a_job_and_its_link_know_each_other_whatever_the_case_and_domain(self):
        sm1, sm2 = self.start(
            topology=fat_tree(8).replace("node005 mlx5_0", "NODE005.example.org mlx5_0"),
            options={**BY_HAND, "qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                        "agent_url": f"http://127.0.0.1:{free_port()}/{{host}}"}})
        wait_until(lambda: not sm2.cli("job", "add", "7", "--gpus", "8", "--hosts",
                                       "node[001,005]", check=False).returncode, "it is taken")
        poll(sm1)
        self.set_counters("leaf03", 1, SymbolErrorCounter=1000)
        self.assertEqual(poll(sm1), {"leaf03/1": ("bad", "errors")})
        self.assertEqual(ask(sm2, "link", "show", "node005")["routes"]["jobs"], ["7"])
        story, = ask(sm2, "job", "history", "7")["jobs"]
        self.assertEqual([fault["kind"] for fault in story["faults"]], ["link_bad"])


class Clocks(FaultTest):
    def test_a_member_whose_clock_is_ahead_does_not_call_the_links_stale(self):
        sm1, sm2 = self.begin()
        wait_until(lambda: sm2.status()["links"]["polled"], "sm2 has a poll")
        for member in sm2, sm1:
            self.faults[member].step_clock(30)
            holds_for(lambda: not any(each.status()["links"]["stale"] for each in (sm1, sm2)),
                      "the links are fresh", 1)
