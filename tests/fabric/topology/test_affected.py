"""Who is behind which cable, and what happened while nobody looked."""

import json
import sys
from datetime import datetime, timezone

from faults import replica
from rig import ROOT, FabricTest, fat_tree, free_port, wait_until
from rig.shapes import SPARE, back_to_back, rail_fabric

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import Agent  # noqa: E402

QUICK = {"topology": {"settle": "200ms"}}


def ask(member, *words):
    return json.loads(member.cli(*words, "--json").stdout)


class Cabling(FabricTest):
    def places(self, member, text):
        match, = ask(member, "locate", text)["matches"]
        return [f"{port['peer']['name']}/{port['peer']['port']} {port['state']}"
                for port in match["ports"]]

    def differences(self, member):
        return member.cli("topology", "diff").stdout.splitlines()

    def test_a_host_is_located_while_it_is_down_and_crossed_rails_are_named(self):
        sm1, sm2 = self.start(topology=rail_fabric(), options=QUICK)
        links = self.fabric.links
        up = [f"rack2-rail{rail}/2 active" for rail in range(4)]
        lid = self.fabric.observer.port_info("gpu06-2").lid
        for text in "GPU06", str(lid), hex(self.fabric.cabling.nodes["gpu06-3"].guid):
            self.assertEqual(self.places(sm2, text), up)
        self.refuses(sm2, "locate", "gpu6&q=gpu06", because="no host or switch")

        for rail in range(4):
            links.unplug(f"gpu06-{rail}")
        down = [place.replace("active", "down") for place in up]
        wait_until(lambda: self.places(sm2, "gpu06") == down, "gpu06 is down")
        sm2.cli("topology", "accept", "gpu06")
        self.assertEqual(self.differences(sm2), ["no differences"])
        wait_until(lambda: "missed_ms" in replica(sm2, "inventory"), "sm2 stores it")
        sm2.stop_supervisor()
        sm2.start()
        self.fabric.await_ready()
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.assertRegex(sm2.cli("locate", "gpu06").stdout,
                         r"(?s)not on the fabric.*mlx5_3/1 +rack2-rail3/2 +down .*missed since")

        links.unplug("gpu07-1")
        links.recable("gpu07-0", ("leaf06", 3))
        links.recable("gpu07-1", ("leaf05", 3))
        links.unplug("spine02", 8)
        self.await_text(lambda: sm2.cli("doctor", check=False).stdout,
                        "1 of 8 leaves lacks uplinks.*rack2-rail3 has 1 of 2; lacks 1 to spine02.*"
                        "gpu07 mlx5_0 is on rack2-rail1/3, the leaf for mlx5_1; it belongs on "
                        "rack2-rail0")

    def test_a_leaf_is_replaced(self):
        sm1, sm2 = self.start(topology=fat_tree(8, spines=3) + SPARE, options=QUICK)
        links = self.fabric.links
        sm1.cli("topology", "show")
        cables = dict(self.fabric.cabling.nodes["leaf03"].cables)
        links.unplug("leaf03")
        self.await_text(lambda: self.differences(sm2), "switch leaf03 went")
        links.unplug("shelf")
        for port in 1, 2, 3, 4:
            links.recable(cables[port][0], ("spare", port), cables[port][1])
        self.await_text(lambda: self.places(sm2, "node006"), "S-0002c902000000ff/2 active")
        lid = self.fabric.observer.port_info("spare").lid
        self.fabric.run("node001", ["ibportstate", str(lid), "4", "width", "1"])
        links.unplug("spare", 4)
        links.plug("spare", 4)
        new = "S-0002c902000000ff"
        wrong = [f"link spine03/3 - {new}/5 went down: 4xEDR",
                 f"link spine02/3 - {new}/4 lost width or speed: 4xEDR to 1xEDR"]
        replaced = ("switch leaf03 got replaced: 0x0002c90200000003 by 0x0002c902000000ff, "
                    f"named {new}")
        expected = [replaced, wrong[0].replace(new, "leaf03"), wrong[1]]
        wait_until(lambda: self.differences(sm2) == expected, f"the differences are {expected}")

        self.refuses(sm2, "topology", "accept", "leaf03", "leaf33", because='has "leaf33"')
        self.assertEqual(self.differences(sm2), expected)
        self.assertIn(replaced, sm2.cli("topology", "accept", "leaf03").stdout)
        self.refuses(sm2, "topology", "accept", new, because="is accepted already")
        self.assertEqual(self.differences(sm1), wrong)
        self.await_text(lambda: sm1.status()["links"]["lost_uplinks"], r"^\[[^,]*spine03/3[^,]*$")
        self.assertEqual(sm1.status()["links"]["lost_switches"], [])
        sm1.cli("topology", "accept", "spine03/3")
        wait_until(lambda: not sm1.status()["links"]["lost_uplinks"], "no uplink counts as lost")
        self.assertEqual(self.differences(sm2), wrong[1:])

    def test_the_doctor_says_that_there_is_no_switch(self):
        fabric = self.build(topology=back_to_back())
        sm1, sm2 = fabric.members
        sm1.start()
        self.await_text(lambda: sm1.cli("check", check=False).stdout, "subnet up")
        report = sm1.cli("doctor", check=False).stdout
        self.assertIn("there is no switch: the adapters are cabled back to back", report)
        self.assertNotRegex(report, "change of master|leaf|not examined")


class Past(FabricTest):
    def test_a_job_through_a_lost_link_and_a_failover(self):
        port = free_port()
        topology = fat_tree(8).replace('# "node005 mlx5_0"', '# "127.0.0.2 mlx5_0"')
        sm1, sm2 = self.start(topology=topology, options={
            **QUICK, "qos": {"rules": [{"partition": "debug", "class": "default"},
                                       {"min_gpus": 8, "class": "priority"}],
                             "agent_url": f"http://{{host}}:{port}"}})
        Agent(self.fabric.scratch, f"127.0.0.1:{port}").start(
            "--public-key", f"{self.fabric.key_file}.pub")
        wait_until(lambda: sm1.status()["qos"]["recoloring"], "recoloring begins")
        sm1.cli("topology", "show")
        began = datetime.now(timezone.utc).isoformat()
        sm2.cli("job", "add", "big", "--gpus", "8", "--hosts", "127.0.0.[1-2]")
        self.await_text(lambda: sm2.cli("job", "history", "big").stdout, "Unconfirmed")
        sm1.cli("link", "list", "--refresh")
        self.fabric.links.unplug("node005")
        for member in sm1, sm2:
            self.await_text(member.journal, "host 127.0.0.2 went")
        self.fabric.links.unplug("node007")  # no host of the job
        self.await_text(sm1.journal, '"link_down"[^}]*node007')
        sm1.kill_opensm()
        self.await_text(sm2.journal, '"verified"')
        wait_until(lambda: sm1.cli("job", "remove", "big", check=False).returncode == 0, "it ends")

        job, = ask(sm1, "job", "history", "big")["jobs"]
        self.assertEqual([job[key] for key in ("class", "rule", "confirmed", "unconfirmed")],
                         ["priority", "rule 2: min_gpus 8", "127.0.0.1", "127.0.0.2"])
        self.assertEqual([(each["links"], each["hosts"], each["when"]) for each in job["faults"]],
                         [(["leaf03/1 - 127.0.0.2 mlx5_0/1"], "127.0.0.2", "during")])
        self.assertRegex(sm1.cli("job", "history", "big").stdout,
                         r"Failovers +\S+ +sm2's SA answers, .*exited, from sm1")
        self.assertRegex(sm1.cli("job", "history", "--since", "-1h").stdout,
                         r"big .* priority +1 +1 +0 +127.0.0.\[1-2\]")
        sm1.cli("bundle", "case.tar.gz")
        self.assertIn('"big"', self.fabric.scratch.run(
            ["tar", "-xOf", "case.tar.gz", "--wildcards", "*/state/jobs.jsonl"]).stdout)
        self.refuses(sm1, "job", "history", "bi", because="no member .* has a record")

        def told(member, *words):
            events = ask(member, "events", *words)["events"]
            return [(event["node"], event["kind"]) for event in events]

        self.assertEqual(told(sm1, "--kind", "serving"), [("sm1", "serving"), ("sm2", "serving")])
        self.assertEqual(told(sm1, "--kind", "serving", "--since", began), [("sm2", "serving")])
        self.assertEqual(told(sm2, "--kind", "serving", "--until", began), [("sm1", "serving")])
        self.assertEqual(told(sm2, "--kind", "serving", "--local"), [("sm2", "serving")])
        self.assertEqual(sm2.cli("events", "--kind", "host-removed", "--since", "1 hour ago")
                         .stdout.count("127.0.0.2 went"), 1)
        self.assertIn("serving", sm1.cli("events", "--kind", "fialover").stderr)
        self.refuses(sm1, "events", "--since", "last night", because="not a time such as")

        sm1.stop_supervisor()
        self.await_text(lambda: sm2.cli("events").stderr, "what sm1 recorded is missing")
        job, = ask(sm2, "job", "history", "big")["jobs"]
        self.assertEqual((job["class"], len(job["failovers"])), ("priority", 1))
