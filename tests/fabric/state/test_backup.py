"""`backup` and `restore`, judged by what the fabric holds afterwards."""

import gzip
import json
import shutil
import tarfile

from rig import ISOLATING, FabricTest, Member, wait_until

OUT, IN = {0x7fff}, {0x7fff, 0x8010}
QOS = {"qos": {"rules": [{"min_gpus": 8, "class": "priority"}],
               "agent_url": "http://127.0.0.1:1/{host}"}}


class BackupTest(FabricTest):
    def begin(self, **arguments):
        self.build(partitions=ISOLATING, options=QOS, **arguments)
        # LIDs and routes that a fresh OpenSM would not give.
        self.fabric.links.unplug("node004")
        members = self.fabric.start()
        self.fabric.links.plug("node004")
        members[0].cli("tenant", "add", "blue", "--hosts", "node[002-003]")
        self.fabric.links.unplug("leaf02", uplink := self.uplink("leaf02"))
        self.fabric.await_routed()
        self.fabric.links.plug("leaf02", uplink)
        self.await_quiet(members[0])
        self.file = self.fabric.path / "backup.tar.gz"
        return members

    def uplink(self, leaf):
        return max(self.fabric.cabling.nodes[leaf].cables)

    def keys(self, host):
        return self.fabric.observer.tables().pkeys[host]

    def burn(self):
        """The members' machines are lost, with all that was on them."""
        for member in reversed(self.fabric.members):
            member.power_off()
            shutil.rmtree(member.directory)
            member.directory.mkdir()
        for suffix in "", ".pub":
            self.fabric.key_file.with_name(f"cluster.key{suffix}").unlink()

    def restore_in_place(self, *words):
        self.burn()
        for member in self.fabric.members:
            member.plug()
            member.cli("restore", self.file, *words)
        return self.start_all()

    def start_all(self):
        for member in self.fabric.members:
            member.start()
        master = self.fabric.await_master(*self.fabric.members)
        self.fabric.await_routed()
        self.await_quiet(master)
        return master


class Restoring(BackupTest):
    def test_new_machines_carry_on_and_nothing_on_the_fabric_changes(self):
        def record(member):
            return ([job["id"] for job in json.loads(member.get("/v1/jobs"))["jobs"]],
                    json.loads(member.get("/v1/config/history"))["generations"])

        sm1, sm2 = self.begin()
        fabric = self.fabric
        sm1.cli("job", "add", "big", "--gpus", "64", "--hosts", "node002")
        sm1.cli("link", "disable", "node009", "--cut-off", "--reason", "repair")
        self.await_quiet(sm1)
        token, known, before = sm1.token("read"), record(sm1), fabric.observer.tables()
        fabric.await_ready()
        sm2.cli("backup", self.file)
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)
        self.burn()

        fabric.members = [Member(fabric, "sm1", "node007", 10), Member(fabric, "sm2", "node014", 9)]
        self.refuses(fabric.members[0], "restore", self.file, because="none of the old.*tar -xOf")
        for member in fabric.members:
            fabric.write_config(member)
            said = member.cli("restore", self.file, "--dry-run").stdout
            self.assertRegex(said, "(?s)LIDs stay.*routes stay.*stays disabled.*1 job")
            self.assertFalse(member.opensm_conf.exists() or member.state_dir.exists())
            member.cli("restore", self.file)
            self.assertIn(f"partition_config_file {sm2.partitions}", member.opensm_conf.read_text())
        self.assertIn("# host node002", sm2.partitions.read_text())
        self.start_all()
        master = fabric.await_ready()
        # An SM's own port is a full member of the default partition.
        self.assertEqual(set(fabric.observer.tables().moved_since(before))
                         - {"partitions of node007", "partitions of node014"}, set())
        self.assertEqual(record(master), known)
        self.assertIn("repair", master.cli("link", "list").stdout)
        self.assertEqual(len(fabric.links.disabled), 1)
        self.assertIn("blue", fabric.run("node001", [
            "smwarden", "--url", master.url, "--public-key", f"{fabric.key_file}.pub", "tenant",
            "list"], env={"SMWARDEN_TOKEN": token}).stdout)
        master.cli("tenant", "add", "blue", "--hosts", "node005")
        self.assertEqual(self.keys("node005"), IN)

    def test_a_fabric_that_lost_its_power_gets_its_lids_keys_and_routes_back(self):
        sm1, _ = self.begin()
        before = self.fabric.observer.tables()
        sm1.cli("backup", self.file)
        self.burn()
        for member in self.build(options=QOS).members:  # the same cabling, never configured
            self.assertIn("the backup's are replayed", member.cli("restore", self.file).stdout)
        self.start_all()
        self.assertEqual(self.fabric.observer.tables().moved_since(before), [])

    def test_with_an_m_key(self):
        self.build(opensm_conf="m_key 0x1234\nm_key_protection_level 2").start()
        self.fabric.require_m_key(0x1234)
        self.file = self.fabric.path / "backup.tar.gz"
        self.fabric.members[0].cli("backup", self.file)
        self.burn()
        for member in self.fabric.members:
            member.plug()
            self.assertIn("routes stay", member.cli("restore", self.file).stdout)
            self.assertEqual(member.opensm_conf.stat().st_mode & 0o077, 0)

    def test_an_older_backup_gives_no_key_back_unless_it_is_forced(self):
        sm1, _ = self.begin()
        sm1.cli("backup", self.file)
        sm1.cli("tenant", "remove", "blue", "--hosts", "node002")
        master = self.restore_in_place()
        self.assertEqual([self.keys("node002"), self.keys("node003")], [OUT, IN])
        self.assertRegex(master.check(), "(?s)CRITICAL.*lacks the partitions")
        for member in self.fabric.members:
            member.power_off()
        sm1.plug()
        self.assertRegex(sm1.cli("restore", self.file, "--dry-run").stdout,
                         "with --force, .*to full: node002")
        master = self.restore_in_place("--force")
        wait_until(lambda: self.keys("node002") == IN, "the backup's files are in force")
        self.assertIn("restored from a backup", master.cli("config", "history").stdout)
        self.assertNotIn("lacks", master.check())

    def test_one_member_is_replaced_beside_a_master_that_has_moved_on(self):
        sm1, sm2 = self.begin()
        sm2.cli("backup", self.file)
        sm1.cli("tenant", "remove", "blue", "--hosts", "node002")
        sm2.power_off()
        shutil.rmtree(sm2.state_dir)
        sm2.plug()
        with self.undisturbed(sm1, seconds=1, may_sweep=True):
            sm2.cli("restore", self.file)
            sm2.start()
            self.fabric.await_ready()
        sm1.power_off()
        self.fabric.await_master(sm2)
        self.await_quiet(sm2)
        self.assertEqual([self.keys("node002"), self.keys("node003")], [OUT, IN])
        self.assertNotIn("lacks", sm2.check())


class Refusals(BackupTest):
    def test_what_is_no_good_backup_changes_nothing(self):
        sm1, = self.begin(members=1)
        sm1.cli("backup", self.file)
        self.refuses(sm1, "backup", self.file, because="exists")
        self.refuses(sm1, "restore", self.file, because="smwardend is running")
        sm1.cli("bundle", bundle := self.fabric.path / "bundle.tar.gz")
        sm1.stop_supervisor()
        self.refuses(sm1, "backup", "other.tar.gz", because="out of date.*--force")
        with tarfile.open(self.file) as archive:
            self.assertIn("smwarden-backup/state/replicas/config", archive.getnames())
        good, state = self.file.read_bytes(), sorted(sm1.state_dir.rglob("*"))
        outside = gzip.decompress(good).replace(b"state/CLUSTER", b"state/../../x")
        for data, why in ((b"", "not a"), (b"cluster: rig\n", "not a"), (good[:-9], "damaged"),
                          (good[:len(good) // 2], "damaged"), (bundle.read_bytes(), "not a"),
                          (good[:-6] + b"\0\0" + good[-4:], "damaged"),
                          (gzip.compress(outside), "did not put there")):
            self.file.write_bytes(data)
            self.refuses(sm1, "restore", self.file, "--force", because=why)
        self.file.write_bytes(good)
        self.fabric.write_config(sm1, {"cluster": "other"})
        self.refuses(sm1, "restore", self.file, because="is of cluster rig")
        self.assertEqual(sorted(sm1.state_dir.rglob("*")), state)
