"""Tracking the fabric, keeping exports current, and Topograph's API."""

import json
import re
import shutil

from rig import BUILD, ROOT, FabricTest, Scratch, fat_tree, request, wait_until
from rig.shapes import mixed_fabric

METRIC = "smwarden_topology_"


def metric(member, name, label=""):
    return next((value for key, value in member.metrics().items()
                 if key.startswith(f"{METRIC}{name}{{") and label in key), None)


def await_metric(member, name, value):
    wait_until(lambda: metric(member, name) == value, f"{name} is {value} on {member}")


def await_settled(member):
    wait_until(lambda: json.loads(member.get("/v1/fabric/summary"))["current"], "it has settled")


def await_event(member, text):
    wait_until(lambda: text in member.journal(), f"{member} journals '{text}'")


def call(member, path, body=None, token=""):
    if body is None:
        return request("GET", member.url + path, token=token)
    return request("POST", member.url + path, json.dumps(body), token)


class TopologyTest(FabricTest):
    """The fabric has 8 hosts, two on each of four leaves, besides the members and the observer."""

    def setUp(self):
        self.files = self.enterContext(Scratch()).path

    def track(self, api=None, opensm_conf="", **topology):
        members = self.start(topology=fat_tree(8), opensm_conf=opensm_conf,
                             options={"topology": {"settle": "200ms", **topology},
                                      **({"api": api} if api else {})})
        members[0].cli("topology", "show")
        for member in members:
            await_metric(member, "hosts", 11)
        return members

    def fake_scontrol(self):
        """Logs its arguments, and fails while the file `refuse` exists."""
        scontrol = self.files / "scontrol"
        scontrol.write_text(f"""#!/bin/sh
cd {self.files}
if [ -e refuse ]; then echo "Unable to contact slurm controller" >&2; exit 1; fi
echo "$*" >> calls
echo "PartitionName=gpu AllocNodes=ALL Nodes=node[001-003] TotalNodes=3"
""")
        scontrol.chmod(0o755)
        (self.files / "calls").touch()
        return str(scontrol)

    def reconfigurations(self):
        return (self.files / "calls").read_text().count("reconfigure")


class Tracking(TopologyTest):
    def test_changes_are_journalled_until_accepted(self):
        names = self.files / "names"
        names.write_text('0x0002c90200000004 "last-rack"\n')
        sm1, sm2 = self.track(opensm_conf=f"node_name_map_name {names}\n")
        dump = self.files / "dump"
        dump.write_text(self.fabric.run("node001", ["ibnetdiscover"]).stdout)
        self.assertEqual(json.loads(sm1.cli("topology", "diff", str(dump), "--json").stdout)
                         ["changes"], [])
        self.assertIn("node[007-008],observer", sm2.cli("topology", "show").stdout)

        self.fabric.links.unplug("node008")
        await_event(sm1, "host node008 went: on last-rack/2")
        self.fabric.links.unplug("spine02")
        await_event(sm1, "switch spine02 went")
        self.fabric.links.plug("spine02")
        await_event(sm2, "switch spine02 came")
        self.fabric.links.unplug("spine01", 3)
        await_metric(sm2, "links", 11 + 8 - 2)
        await_metric(sm2, "differences", 2)
        self.assertEqual(metric(sm1, "changes_total", "host_removed"), 1)
        difference = sm2.cli("topology", "diff", "--exit-code", check=False)
        self.assertEqual((difference.returncode, difference.stdout.splitlines()),
                         (1, ["host node008 went: on last-rack/2",
                              "link leaf03/3 - spine01/3 went down: 4xEDR"]))

        self.assertIn(call(sm1, "/v1/fabric/accept", {})[0], (401, 403))
        sm2.cli("topology", "accept")
        sm2.cli("topology", "diff", "--exit-code")
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.fabric.links.plug("node008")
        await_event(sm2, "host node008 came")
        self.assertEqual(sm2.cli("topology", "diff").stdout, "host node008 came: on last-rack/2\n")

    def test_a_burst_is_one_discovery_and_a_command_does_not_wait(self):
        sm1, _ = self.track(settle="10m")
        self.await_quiet(sm1, 0.5)
        sm1.cli("topology", "show")
        before = metric(sm1, "discoveries_total")
        for host in "node001", "node002", "node003":
            sweeps = sm1.sweeps()
            self.fabric.links.unplug(host)
            wait_until(lambda: sm1.sweeps() > sweeps, "OpenSM has swept")
        self.await_quiet(sm1, 0.5)
        self.assertEqual(metric(sm1, "discoveries_total"), before)
        self.assertNotIn("node002", sm1.cli("topology", "export", "--format", "hostfile",
                                            "--live").stdout)
        self.assertEqual(metric(sm1, "discoveries_total"), before + 1)
        await_event(sm1, "3 hosts went: node[001-003]")

    def test_the_walk_after_a_sweep_is_not_made_twice(self):
        sm1, _ = self.track(settle="10m")
        self.fabric.links.unplug("node001")
        wait_until(lambda: sm1.status()["fabric"]["adapters"] == 10, "sm1 has walked")
        self.await_quiet(sm1)
        self.fabric.await_ready()  # which takes the walk after the last sweep
        # Only a new walk would find this, as no sweep follows.
        self.fabric.simulator.console('Baselid "node007"[1] 99')
        self.assertEqual(sm1.cli("topology", "diff").stdout, "host node001 went: on leaf01/2\n")
        sm1.cli("topology", "show", "--refresh")
        self.assertIn("changed LID", sm1.cli("topology", "diff").stdout)

    def test_status_and_show_agree_on_names_and_counts(self):
        names = self.files / "names"
        names.write_text('0x0002c90200000002 "mapped"\n')
        topology = (mixed_fabric().replace('# "leaf01"', '# "MF0;rack1:MQM9700/U1"')
                    .replace("node003 mlx5_0", "Mellanox Technologies Aggregation Node"))
        sm1, _ = self.start(topology=topology, options={"topology": {"node_name_map": str(names)}})
        shown = json.loads(sm1.cli("topology", "show", "--json").stdout)
        status = sm1.status()
        self.assertEqual((status["fabric"]["adapters"], shown["counts"]["adapters"]), (5, 5))
        places = [member["cabled_to"] for member in status["members"]]
        self.assertEqual(places, ["rack1/1", "mapped/1"])
        self.assertLess({"rack1", "mapped"}, {switch["name"] for switch in shown["switches"]})

    def test_rates_are_read_as_ibnetdiscover_reads_them(self):
        rates = {"leaf01": "4xFDR10", "leaf02": "4xQDR", "leaf03": "2xHDR", "leaf04": "1xDDR"}
        lines = fat_tree(8).splitlines()
        for switch, rate in rates.items():
            start = next(n for n, line in enumerate(lines) if re.match(f'Switch.*"{switch}"', line))
            for n, line in enumerate(lines):
                if f'"{switch}"[' in line or start < n < lines.index("", start):
                    lines[n] = line.replace("4xEDR", rate)
        # ibnetdiscover looks for FDR10 only on models that it knows, such as this SwitchX.
        text = "\n".join(lines).replace("switchguid=", "devid=0xc738\nswitchguid=")
        sm1, _ = self.start(topology=text.replace("caguid=", "devid=0x1003\ncaguid=") + "\n")
        dump = self.files / "dump"
        dump.write_text(self.fabric.run("node001", ["ibnetdiscover"]).stdout)
        ours, theirs = (json.loads(sm1.cli("topology", "show", "--json", *source).stdout)
                        for source in ((), ("--from", str(dump))))
        self.assertEqual(ours["link_rates"], theirs["link_rates"])
        self.assertEqual(set(ours["link_rates"]), set(rates.values()))

    def test_a_duplicated_guid_is_named(self):
        sm1, _ = self.track()
        guid = self.fabric.cabling.nodes["node001"].guid
        self.fabric.simulator.console(f'Guid "node008" {guid - 1:#x}')
        self.assertIn(f"two cables claim to lead to {guid - 1:#018x} port 1",
                      sm1.cli("topology", "show", "--refresh").stderr)

    def test_faulty_links(self):
        sm1, _ = self.track(refresh="1s", stuck_after="500ms")
        links, console = self.fabric.links, self.fabric.simulator.console
        lid = self.fabric.observer.port_info("leaf03").lid
        self.fabric.run("node001", ["ibportstate", str(lid), "1", "width", "1"])
        links.unplug("node005")
        links.plug("node005")
        await_event(sm1, "link leaf03/1 - node005 mlx5_0/1 lost width or speed: 4xEDR to 1xEDR")
        await_metric(sm1, "degraded_links", 1)
        sm1.cli("topology", "accept")
        await_metric(sm1, "degraded_links", 0)

        console('PerformanceSet "leaf03"[2] PortCounters.LinkDownedCounter=5')
        await_event(sm1, "link leaf03/2 - node006 mlx5_0/1 flapped: down 5 times in 10 min")
        console('Baselid "node007"[1] 99')
        await_event(sm1, "port node007 mlx5_0/1 changed LID")

        console('Error "node008"[1] 100')
        links.unplug("node008")
        links.plug("node008")
        await_event(sm1, "link leaf04/2 - (no answer) did not become Active: stuck in Init")
        await_metric(sm1, "stuck_links", 1)
        self.assertRegex(sm1.cli("topology", "show").stdout, r"flapped(.|\n)*stuck in Init")

    def test_an_observer_tracks_with_the_m_key_and_writes_nothing(self):
        conf, keyed = self.files / "topology.conf", "m_key 0x1234\n"
        fabric = self.build(topology=fat_tree(8), opensm_conf=keyed, options={
            "mode": "observe", "topology": {"settle": "200ms", "exports": [{"path": str(conf)}]}})
        fabric.await_master(fabric.plain_opensm("node001", opensm_conf=keyed))
        fabric.require_m_key(0x1234)
        fabric.make_key()
        sm1 = fabric.members[0].start()
        await_metric(sm1, "hosts", 11)
        await_event(sm1, "accepted the first topology")
        fabric.links.unplug("node008")
        self.assertEqual(sm1.cli("topology", "diff").stdout, "host node008 went: on leaf04/2\n")
        await_event(sm1, "host node008 went")
        self.assertFalse(conf.exists())

    def test_a_bad_line_of_the_name_map_is_a_warning_and_a_lost_map_keeps_the_last_topology(self):
        names = self.files / "names"
        names.write_text('0x0002c90200000001 "first"\nTBD "second"\n')
        sm1, sm2 = self.track(node_name_map=str(names))
        exported = sm2.cli("topology", "export", "--format", "slurm-tree")
        self.assertIn("SwitchName=first ", exported.stdout)
        self.assertIn("names:2: expected a GUID", exported.stderr)
        checked = sm1.cli("check", check=False)
        self.assertEqual(checked.returncode, 1)
        self.assertIn("names:2: expected a GUID", checked.stdout)

        names.unlink()
        shown = sm1.cli("topology", "show", "--refresh")
        self.assertIn("names: No such file", shown.stderr)
        self.assertIn("node[007-008]", shown.stdout)
        self.assertEqual(sm1.cli("check", check=False).returncode, 1)
        refused = sm2.cli("topology", "export", "--format", "hostfile", check=False)
        self.assertEqual((refused.returncode, refused.stdout), (1, ""))
        names.write_text('0x0002c90200000001 "again"\n')
        self.assertIn(" again ", sm2.cli("topology", "show").stdout)
        self.assertNotIn("names", json.dumps(sm1.status()["problems"]))


class Exporting(TopologyTest):
    def test_slurm_is_reconfigured_only_after_a_change(self):
        conf = self.files / "topology.conf"
        sm1, _ = self.track(scontrol=self.fake_scontrol(), exports=[
            {"path": str(conf), "hosts": "node[001-007]", "reconfigure": True}])
        wait_until(lambda: self.reconfigurations() == 1, "Slurm is reconfigured")
        self.assertIn("SwitchName=leaf04 Nodes=node007\n", conf.read_text())
        first = conf.stat()

        self.fabric.links.unplug("node007")
        await_metric(sm1, "hosts", 10)
        await_settled(sm1)
        (self.files / "refuse").touch()
        self.assertEqual(conf.stat().st_ino, first.st_ino)
        sm1.cli("topology", "accept", "node007")
        await_metric(sm1, "failing_exports", 1)
        self.assertNotIn("node007", conf.read_text())
        self.assertRegex(json.dumps(sm1.status()),
                         "Unable to contact slurm controller.*ReadWritePaths=")
        self.assertEqual(self.reconfigurations(), 1)

        sm1.stop_supervisor()
        (self.files / "refuse").unlink()
        sm1.start()
        wait_until(lambda: self.reconfigurations() == 2, "the owed reconfiguration is made")

    def test_what_is_off_changes_no_byte_until_it_is_accepted_as_gone(self):
        sm1, sm2 = self.track()
        links = self.fabric.links

        def export(member, form, *words):
            return member.cli("topology", "export", "--format", form, *words).stdout

        def everything(member):
            return [export(member, form)
                    for form in ("slurm-tree", "slurm-block", "k8s-labels", "nfd", "hostfile")]

        def await_numbering(text):
            for member in sm1, sm2:
                wait_until(lambda: text in member.get("/v1/fabric/numbering"), "it is numbered")

        await_numbering("leaf04")
        before = everything(sm1)
        for node in "node001", "leaf03", "spine01":
            links.unplug(node)
        await_metric(sm2, "switches", 4)
        await_metric(sm2, "hosts", 8)
        await_settled(sm2)
        self.assertEqual(everything(sm2), before)
        self.assertIn("SwitchName=spine02 Switches=leaf[01-02,04]\n",
                      export(sm2, "slurm-tree", "--live"))

        links.recable("node008", ("leaf01", 2))
        self.await_text(lambda: export(sm2, "slurm-tree"), r"leaf01 Nodes=node\[002,008],sm1")
        sm2.cli("topology", "accept", "leaf03", "spine01")
        await_numbering('"vacant":true')
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        sm2.stop_supervisor()
        wait_until(sm2.start().status, "sm2 is back")
        self.await_text(lambda: sm2.cli("topology", "export", "--format", "slurm-tree",
                                        check=False).stdout,
                        r"SwitchName=spine01 Switches=leaf\[01-02,04]")
        self.assertIn("# block004=leaf04\n", export(sm2, "slurm-block"))
        sm2.cli("topology", "renumber")
        self.assertIn("# block003=leaf04\n", export(sm2, "slurm-block"))

    def test_a_host_that_was_never_accepted_stays_until_it_is_accepted_as_gone(self):
        sm1, sm2 = self.track()

        def hosts():
            return sm2.cli("topology", "export", "--format", "hostfile").stdout.split()

        def change(action, count):
            for host in "node001", "node002":
                action(host)
            for member in sm1, sm2:
                await_metric(member, "hosts", count)

        change(self.fabric.links.unplug, 9)
        sm2.cli("topology", "accept")
        self.assertEqual(len(hosts()), 9)
        change(self.fabric.links.plug, 11)
        change(self.fabric.links.unplug, 9)
        self.assertEqual(len(hosts()), 11)
        self.assertIn("host node001 went", sm1.cli("topology", "accept", "node001").stdout)
        self.assertEqual([host in hosts() for host in ("node001", "node002")], [False, True])
        sm1.cli("topology", "accept")
        self.assertEqual(len(hosts()), 9)

    def test_the_timers_script_pulls_the_file_from_any_member(self):
        sm1, sm2 = self.track()
        conf, script = self.files / "topology.conf", self.files / "topology"
        self.fake_scontrol()
        shutil.copy(ROOT / "etc/slurm/topology", script)

        def pull(hosts, key=f"{self.fabric.key_file}.pub"):
            (self.files / "hooks.conf").write_text(
                f'RAILS="\n/no/token {sm2.url} {sm1.url}\n/no/token other\n"\nPUBLIC_KEY={key}\n'
                f'TOPOLOGY_FILE={conf}\nTOPOLOGY_OPTIONS="--format slurm-tree --hosts {hosts}"\n'
                f"PATH={self.files}:{BUILD}/bin:/usr/bin:/bin\n")
            return self.fabric.scratch.run([script], check=False).returncode

        sm1.cli("keygen", str(self.files / "other"))
        self.assertEqual((pull("node001", self.files / "other.pub"), conf.exists()), (1, False))
        self.assertEqual([pull("node[001-002]"), pull("node[001-002]")], [0, 0])
        self.assertEqual((conf.read_text().count("Nodes="), self.reconfigurations()), (1, 1))
        sm2.stop_supervisor()
        (self.files / "refuse").touch()
        self.assertEqual(pull("node[001-004]"), 1)
        (self.files / "refuse").unlink()
        self.assertEqual(pull("node[001-004]"), 0)
        self.assertEqual(pull("none"), 1)
        self.assertEqual((conf.read_text().count("Nodes="), self.reconfigurations()), (2, 2))

    def test_topograph(self):
        token, conf = "0123456789abcdef" * 2, self.files / "topology.conf"
        (self.files / "token").write_text(token)
        (self.files / "token").chmod(0o600)
        sm1, sm2 = self.track(api={"token_file": str(self.files / "token")},
                              scontrol=self.fake_scontrol(), topograph_paths=[str(conf)])

        def generate(member, secret="", **params):
            status, uid = call(member, "/v1/generate", {"engine": {"params": params}}, secret)
            self.assertEqual(status, 202, uid)
            path = f"/v1/topology?uid={uid}"
            wait_until(lambda: call(member, path)[0] != 202, "the result is ready")
            return call(member, path)

        tree = sm1.cli("topology", "export", "--format", "slurm-tree").stdout
        self.assertEqual(generate(sm2), (200, tree))
        self.assertEqual(call(sm2, "/v1/lookup", {"engine": {"params": {}}}), (200, tree))
        status, text = generate(sm1, topologies={"t": {"plugin": "topology/block",
                                                       "partition": "gpu"}})
        self.assertEqual((status, text.count("nodes:"), "node003" in text), (200, 2, True))
        self.assertIn("flat: true",
                      generate(sm1, topologies={"t": {"plugin": "tree", "nodes": ["x"]}})[1])
        self.assertEqual(generate(sm1, adapters="x")[0], 500)

        writing = {"topologyConfigPath": str(conf), "reconfigure": True}
        self.assertEqual(call(sm1, "/v1/generate", {"engine": {"params": writing}})[0], 401)
        other = {"engine": {"params": {"topologyConfigPath": str(self.files / "other")}}}
        self.assertEqual(call(sm1, "/v1/generate", other, token)[0], 403)
        self.assertFalse(conf.exists())
        for _ in range(2):
            self.assertEqual(generate(sm1, token, **writing), (200, "OK\n"))
        self.assertEqual((conf.read_text(), self.reconfigurations()), (tree, 1))

        self.assertEqual(call(sm1, "/v1/generate", {"provider": {"name": "aws"}})[0], 400)
        self.assertEqual(call(sm1, "/v1/generate")[0], 405)
        self.assertEqual(call(sm1, "/v1/topology")[0], 400)
        self.assertEqual(call(sm1, "/v1/topology?uid=none")[0], 404)
