"""Neither a disk nor a large file keeps a supervisor from deciding, answering and being heard."""

from concurrent.futures import ThreadPoolExecutor

from faults import Faults
from rig import FabricTest, holds_for, wait_until

FOR_EVER = 3600


class StallTest(FabricTest):
    def all_are_awake(self):
        """Each answers, and hears the others."""
        return all(member.view_of(other).get("peer") in ("self", "heard")
                   for member in self.fabric.members for other in self.fabric.members)

    def none_has_stalled(self):
        for member in self.fabric.members:
            self.assertNotIn("did not run for", member.journal())
            self.assertIn('"start"', member.journal())


class Stalls(StallTest):
    def build_on_disks(self):
        """state_dir and the log's directory are both on the member's entry in `disks`."""
        fabric = self.build(options={"qos": {"rules": [{"min_gpus": 256, "class": "priority"}]}})
        fabric.reconfigure({"state_dir": f"{fabric.path}/{{node}}/disk/state",
                            "opensm": {"log": f"{fabric.path}/{{node}}/disk/log/opensm.log"}})
        self.disks = {}
        for member in fabric.members:
            member.state_dir = member.directory / "disk/state"
            (member.directory / "disk/log").mkdir(parents=True)
            (member.directory / "disk/log/opensm.log").touch()
            member.opensm_log.symlink_to("disk/log/opensm.log")
            self.disks[member] = Faults(member.directory / "disk", fabric.path)
            member.environment = self.disks[member].environment
        return fabric

    def test_members_on_hung_disks_go_on_through_sweeps_and_orders(self):
        sm1, sm2 = self.build_on_disks().start()
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            for disk in self.disks.values():
                disk.slow_disk(FOR_EVER)
            self.fabric.links.unplug("node003")
            for member in sm1, sm2:
                self.await_text(member.check, "^1 .*has not finished")
                self.assertIn("smwarden_probes_total", member.get("/metrics"))
                member.cli("config", "reload", timeout=30)
                member.cli("config", "diff", timeout=30)
            sm2.cli("job", "add", "big", "--gpus", "512", "--hosts", "127.0.0.1", timeout=30)
            for words in ("pause", "on"), ("pause", "off"), ("topology", "show"), ("events",):
                sm1.cli(*words, timeout=30)
            holds_for(self.all_are_awake, "all are awake", 2)
        for disk in self.disks.values():
            disk.mend_disk()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.none_has_stalled()

    def test_a_standby_takes_over_on_a_hung_disk(self):
        sm1, sm2 = self.build_on_disks().start()
        self.disks[sm2].slow_disk(FOR_EVER)
        self.await_text(sm2.check, "has not finished")
        sm1.power_off()
        self.fabric.await_master(sm2)
        wait_until(lambda: self.fabric.observer.priority("sm2") == 15, "sm2 is raised")
        self.fabric.await_routed()
        self.disks[sm2].mend_disk()
        self.await_text(sm2.journal, "sm2's SA answers")
        sm1.power_on()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.none_has_stalled()

    def test_opensm_is_started_on_a_slow_disk(self):
        sm1, sm2 = self.build_on_disks().start()
        sm2.power_off()
        self.disks[sm1].slow_disk(0.2)
        sm1.kill_opensm()
        wait_until(lambda: sm1.elections() == 2, "sm1 is elected again")
        self.fabric.await_master(sm1)
        self.assertTrue(self.disks[sm1].struck())
        self.disks[sm1].mend_disk()
        sm2.power_on()
        self.assertIs(self.fabric.await_ready(), sm1)
        self.none_has_stalled()


class LargeFiles(StallTest):
    alone = True  # or the other scenarios' use of the CPU could pass for a stall

    def test_a_partitions_file_of_3_6_mb_is_reloaded_compared_and_applied(self):
        def tenants(first_key):
            ports = (f"    {0x0002c90500000000 + number:#018x}=full" for number in range(125000))
            return ("Default=0x7fff, ipoib : ALL=full;\n"
                    + "".join(f"tenant{key}={key:#x} :\n" + ",\n".join(
                        port for _, port in zip(range(1250), ports)) + ";\n"
                        for key in range(first_key, first_key + 100))
                    + f"last={first_key + 100:#x} : ALL=full;\n")

        def operate():
            sm1.configure(partitions=tenants(0x100))
            self.assertGreater(sm1.partitions.stat().st_size, 3.6e6)
            sm1.cli("config", "reload")
            self.assertIn("tenant256", sm2.cli("config", "diff", check=False).stdout)
            sm1.configure(partitions=tenants(0x200))
            self.assertIn("tenant512", sm1.cli("config", "diff", check=False).stdout)
            sm1.cli("config", "apply")
            sm2.cli("config", "reload")

        sm1, sm2 = self.start()
        with self.undisturbed(sm1, seconds=0, may_sweep=True), ThreadPoolExecutor(1) as pool:
            work = pool.submit(operate)
            while not work.done():
                holds_for(self.all_are_awake, "all are awake", 0.1)
            work.result()
        self.assertIn(0x8264, self.fabric.observer.tables().pkeys["node002"])
        self.none_has_stalled()
