"""smwarden bundle holds the story of a failure, and no secret."""

import json
import tarfile

from rig import FabricTest, wait_until

KEYS = {"m_key": 0x7a11c0de5eed0001, "sm_key": 0x7a11c0de5eed0002, "sa_key": 0x7a11c0de5eed0003}
SECRETS = {"shared": "shared-hunter2", "own": 'own-"hunter2', "filed": "filed-hunter2",
           "token": "token-hunter2-long-enough", "comment": "comment-hunter2"}


class Bundle(FabricTest):
    def unpack(self, member, name):
        member.cli("bundle", name)
        path = self.fabric.path / name
        self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.fabric.scratch.run(["tar", "tzf", path]).stderr, "")
        with tarfile.open(path) as archive:
            return {entry.name.split("/", 1)[1]: archive.extractfile(entry).read().decode()
                    for entry in archive}

    def private(self, name, text):
        path = self.fabric.path / name
        path.touch(0o600)
        path.write_text(text)
        return str(path)

    def test_it_tells_a_failover_and_keeps_the_secrets(self):
        fabric = self.build(
            opensm_conf="".join(f"{name} {key:#x}\n" for name, key in KEYS.items())
            + "#sm_key 0x7a11c0de5eed0004\n", yaml=f"# the BMC: {SECRETS['comment']}\n")
        sm1, sm2 = fabric.members
        sm1.options["fence_options"] = {"passwd": SECRETS["own"]}
        fabric.reconfigure({
            "api": {"token_file": self.private("token", SECRETS["token"])},
            "fencing": [{"method": "agent", "agent": fabric.script("blab", "xargs -0 >&2; exit 1"),
                         "options": {"password": SECRETS["shared"]},
                         "secrets_file": self.private("bmc", f"community={SECRETS['filed']}\n")}]})
        fabric.start()
        sm1.kill_opensm()
        fabric.await_ready()
        with sm2.opensm_log.open("a") as log:
            log.write(f"\0\0ERR 2F18: unexpected {KEYS['sm_key']:016X}; last words\n")
            log.write(f"a tool said {' '.join(SECRETS[n] for n in ('shared', 'own', 'filed'))}\n")
        wait_until(lambda: "verified" in sm2.journal(), "the failover is verified")
        sm2.cli("fence", "sm1", check=False)

        files = self.unpack(sm2, "case.tar.gz")
        self.assertEqual(json.loads(files["manifest.json"])["missing"], {})
        self.assertEqual(json.loads(files["status.json"])["timelines"][0]["from"], "sm1")
        self.assertIn("signal 9", files["peers/sm1/events.json"])
        self.assertIn("last words", files["opensm.log"])
        self.assertIn("leaf01", files["fabric.json"])
        self.assertIn("sm_key (hidden)", files["run/opensm.conf"])
        self.assertRegex(files["smwarden.yaml"], r"password\W+\(hidden")
        self.assertLessEqual({"metrics.txt", "site/partitions.conf", "state/guid2lid",
                              "state/journal.jsonl"}, set(files))
        cluster_key = max(fabric.key_file.read_text().split(), key=len)
        for name, text in files.items():
            self.assertNotRegex(text, f"(?i)hunter2|7a11c0de|{cluster_key[-24:]}", name)
            if name.endswith(".json"):
                json.loads(text)
        self.refuses(sm2, "bundle", "case.tar.gz", because="exists")
        remote = fabric.scratch.run(["smwarden", "--url", sm2.url, "bundle"]).stdout
        self.assertRegex(remote, r"wrote smwarden-\d+T\d+Z.tar.gz: 8 files.*lacks.*jobs.json")
        self.assertIn(": 10 files", fabric.scratch.run(
            ["smwarden", "--url", sm2.url, "--public-key", f"{fabric.key_file}.pub", "bundle",
             "read.tar.gz"], {"SMWARDEN_TOKEN": sm2.token("read")}).stdout)

    def test_it_needs_no_daemon_and_takes_the_end_of_a_long_log(self):
        sm1, _ = self.build(opensm_conf="sm_key 0x7a11c0de\nqos true").members
        sm1.opensm_log.write_text("first\n" + "a line of the log\n" * 1000000 + "last\n")
        files = self.unpack(sm1, "down.tar.gz")
        missing = json.loads(files["manifest.json"])["missing"]
        self.assertEqual(set(missing), {"status.json", "peers/sm2/status.json", "site",
                                        "forwarding-tables.txt"})
        self.assertIn("write TRUE in capitals", missing["site"])
        self.assertIn("sm_key (hidden)\nqos true", files["site/opensm.conf"])
        log = files["opensm.log"]
        self.assertEqual((log[:18], log[-5:]), ("a line of the log\n", "last\n"))
        self.assertAlmostEqual(len(log), 16 << 20, delta=20)
