"""--all, and the page, on a node that serves two subnets."""

import json
import tarfile
import tempfile
from pathlib import Path

from cables import BY_HAND, CableTest, poll
from page_browser import Browser
from rig import fat_tree

READING = ("status", "check", "events", "doctor", "locate node001", "link list",
           "link show node001", "path node001 node005", "job list", "job history", "qos show",
           "qos plan", "topology show", "topology diff", "config check", "config diff",
           "config history", "config show")


class Rails(CableTest):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.masters = []
        for number, hosts in (0, 8), (1, 12):
            sm1, _ = self.start(topology=fat_tree(hosts),
                                options={**BY_HAND, "cluster": f"rail{number}"})
            (self.directory / f"rail{number}.yaml").symlink_to(sm1.config)
            sm1.cli("topology", "show")
            sm1.cli("job", "add", "4711", "--hosts", "node[001-008]")
            poll(sm1)
            self.masters.append(sm1)

    def on_all(self, *words):
        return self.fabric.run(
            "sm1", ["smwarden", "-c", self.directory, "--node=sm1", *words, "--all"], False)

    def merged(self, key, *words):
        return json.loads(self.on_all(*words, "--json").stdout)[key]

    def test_every_command_that_reads_names_each_rail(self):
        self.set_counters("leaf02", 2, SymbolErrorCounter=9000)
        poll(self.masters[1])
        for words in map(str.split, READING):
            result = self.on_all(*words)
            self.assertIn(result.returncode, (0, 1) if words == ["doctor"] else (0,), result.stderr)
            for rail in "rail0", "rail1":
                self.assertIn(rail, result.stdout, words)
                self.assertIn(f'"cluster": "{rail}"', self.on_all(*words, "--json").stdout, words)
        self.assertRegex(self.on_all("status").stdout,
                         r"^RAIL .*\nrail0 +OK +sm1 .*\nrail1 +OK +sm1 .*1 bad link\n"
                         r"rail1 +Problem +1 link is bad: leaf02/2.*\nrail1 +Next ")
        self.assertIn("acts on one subnet", self.on_all("link", "clear", "leaf02/2").stderr)

    def test_lists_are_merged_and_a_silent_rail_is_named(self):
        self.congest(self.masters[1], ("leaf03", 1))
        first = self.merged("links", "link", "list", "--by", "wait", "--limit", "3")
        self.assertEqual((len(first), first[0]["cluster"], first[0]["id"]),
                         (3, "rail1", "leaf03/1"))
        self.assertRegex(self.on_all("job", "history", "4711").stdout,
                         r"^rail0 +.*\nrail1 +It met 1 congested port \(leaf03/1")
        times = [event["time"] for event in self.merged("events", "events", "--limit", "25")]
        self.assertEqual((len(times), times), (25, sorted(times)))
        self.assertEqual([path["cluster"] for path in self.merged("paths", "path", "sm1", "sm2")],
                         ["rail0", "rail0", "rail1", "rail1"])

        only = self.on_all("link", "show", "node012")
        self.assertEqual((only.returncode, only.stderr, only.stdout[:5]), (0, "", "rail1"))
        self.assertEqual(self.on_all("link", "show", "node099").returncode, 1)
        self.masters[0].stop_supervisor()
        for words in ("link", "show", "node012"), ("link", "list"), ("status",):
            result = self.on_all(*words)
            self.assertEqual((result.returncode, "rail1" in result.stdout), (1, True), words)
            self.assertIn("rail0: cannot reach", result.stderr)

    def test_one_bundle_has_each_rails_tables_and_doctor(self):
        self.assertEqual(self.on_all("bundle", "all.tar.gz").returncode, 0)
        with tarfile.open(self.fabric.path / "all.tar.gz") as archive:
            files = {member.name.split("/", 1)[1]: archive.extractfile(member).read().decode()
                     for member in archive}
        self.assertEqual(json.loads(files["manifest.json"])["missing"], {})
        for number, master in enumerate(self.masters):
            tables = master.fabric.observer.tables()
            guid, lid = master.fabric.cabling.nodes["leaf01"].guid, tables.lids["node008"]
            entry = f"{lid:#x} {tables.forwarding['leaf01'][lid]}"
            self.assertRegex(files[f"rail{number}/forwarding-tables.txt"],
                             f"guid {guid:#018x} \n(0x.*\n)*{entry}\n")
            self.assertIn("credit loop", files[f"rail{number}/doctor.txt"])

    def test_the_page_shows_the_nodes_other_rail(self):
        for master in self.masters:
            master.stop_supervisor()
            place = master.run_dir.rename(self.directory / master.fabric.path.name)
            master.run_dir.symlink_to(place)
            master.start()
        self.fabric.await_ready()
        self.fabric.links.unplug("spine01", 3)
        browser = Browser(self.fabric.scratch)
        browser.open(self.masters[0].url)
        self.await_text(lambda: browser.text("#rails"),
                        r"rail0\s+ok.*rail1\s+ok\s+sm1.*uplink lost")
        self.assertEqual(browser.each("#rails a", "e.href"), [f"{self.masters[1].url}/"])
        browser.screenshot("overview")
        self.masters[1].stop_supervisor()
        self.await_text(lambda: browser.text("#rails"), r"rail1\s+unknown.*does not answer")
