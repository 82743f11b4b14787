"""State directories that earlier builds wrote, and record.py recorded, open whole."""

import json
import re
import shutil
from datetime import datetime, timezone

from faults import Faults
from record import RECORDED, build
from rig import FabricTest, fat_tree, wait_until


def ask(member, *words):
    return json.loads(member.cli(*words, "--json").stdout)


class Recorded(FabricTest):
    def open(self, name):
        """Only sm1 runs, so no peer can make up for a file that is not understood."""
        sm1, *others = build(self.build(topology=fat_tree(8, members=3), members=3))
        shutil.copytree(RECORDED / name, sm1.state_dir, dirs_exist_ok=True)
        last = json.loads((sm1.state_dir / "journal.jsonl").read_text().splitlines()[-1])
        recorded = datetime.strptime(last["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
        clock = Faults(self.fabric.path / "nothing", self.fabric.path)
        clock.step_clock((recorded - datetime.now(timezone.utc)).days + 1)
        sm1.environment |= clock.environment
        (self.fabric.path / "off").touch()
        for host in "node003", "node005":
            self.fabric.links.unplug(host)
        self.fabric.make_key()
        self.fabric.await_master(sm1.start())
        wait_until(lambda: sm1.status()["subnet_up"], "the subnet is up")
        return sm1

    def pkeys(self):
        return self.fabric.observer.tables().pkeys["node002"] - {0xffff}

    def check(self, name):
        sm1 = self.open(name)
        _, sm2, sm3 = self.fabric.members
        cached = {int(guid, 16): int(lid, 16) for guid, lid, _ in map(str.split, filter(
            None, (RECORDED / name / "guid2lid").read_text().splitlines()))}
        self.assertEqual(self.fabric.observer.tables().lids["node008"],
                         cached[self.fabric.cabling.nodes["node008"].guid])
        for _ in "as recorded", "as migrated":
            jobs = json.loads(wait_until(lambda: sm1.get("/v1/jobs"), "the jobs are listed"))
            self.assertEqual({job["id"]: job["class"] for job in jobs["jobs"]},
                             {"large": "priority", "raised": "priority"})
            self.assertEqual(self.pkeys(), set())  # the switches are new, and the peers silent
            self.assertIn("drained", str(sm1.view_of(sm2)["reasons"]))
            self.assertEqual(sm1.view_of(sm3)["role"], "fenced")
            self.assertEqual([line for line in sm1.cli("topology", "diff").stdout.splitlines()
                              if line.startswith("host")], ["host node005 went: on leaf03/2"])
            hosts = sm1.cli("topology", "export", "--format", "hostfile").stdout.split()
            self.assertEqual([host in hosts for host in ("node003", "node005")], [False, True])
            self.assertIn("set the class of job raised", sm1.cli("events", "--limit", "999").stdout)
            sm1.stop_supervisor()
            wait_until(sm1.start().status, "sm1 is back")
        self.assertFalse({"topology", "accepted", "absent", "cabled", "links"}
                         & {path.name for path in (sm1.state_dir / "replicas").iterdir()})
        self.assertNotIn(" is not used", sm1.log.read_text())
        wait_until(lambda: sm1.status()["leader"], "sm1 leads")
        self.await_text(sm1.check, "cannot know that its partitions")
        wait_until(lambda: "bridge is not armed" not in sm1.check(), "the bridge is armed")
        generations = re.findall(r"^\W*(\d+) ", sm1.cli("config", "history").stdout, re.M)
        for generation, key in zip(generations[:2], (0x8043, 0x8042), strict=True):
            sm1.cli("config", "rollback", generation, "--force")
            self.assertEqual(self.pkeys(), {key})
        sm1.cli("unfence", "sm3")
        self.assertFalse((self.fabric.path / "off").exists())
        return sm1

    def test_ca779b9(self):
        self.check("ca779b9")

    def test_79c24b3(self):
        sm1 = self.check("79c24b3")
        self.assertIn("missed since", sm1.cli("locate", "node003").stdout)
        self.assertEqual(ask(sm1, "link", "show", "leaf04/4")["disabled"]["reason"], "ticket 7")
        wait_until(lambda: self.fabric.cabling.nodes["leaf04"].cables[4] in
                   self.fabric.links.disabled, "the order still holds, at the upper end")
        self.assertEqual([job["id"] for job in ask(sm1, "job", "history", "ended")["jobs"]],
                         ["ended"])
