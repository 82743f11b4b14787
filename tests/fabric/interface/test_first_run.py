from pathlib import Path

from rig import FabricTest, wait_until

SCRIPT = Path(__file__).resolve().parents[3] / "scripts/first-run-check"


class FirstRunCheck(FabricTest):
    def test_it_passes_on_a_managed_subnet_and_names_what_is_wrong_otherwise(self):
        fabric = self.build()
        master = fabric.await_master(fabric.plain_opensm("sm1"))
        guid = f"{fabric.members[1].guid:X}"
        with self.undisturbed(master, seconds=0.5):
            result = fabric.run("sm2", [SCRIPT, guid], check=False)
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertIn("no port of this host", fabric.run("sm1", [SCRIPT, guid], check=False).stdout)
        fabric.require_m_key(0xabc)
        self.assertEqual(fabric.run("sm2", [SCRIPT, guid, "0xabc"], check=False).returncode, 0)
        conf = fabric.path / "keyed.conf"
        conf.write_text("m_key_lease_period 60\r\nm_key 0xabc\r\n")
        self.assertEqual(fabric.run("sm2", [SCRIPT, guid, conf], check=False).returncode, 0)
        fabric.require_m_key(0)
        fabric.links.unplug("sm2")
        result = fabric.run("sm2", [SCRIPT, guid], check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("FAILED  its link is up", result.stdout)

    def test_it_finds_each_ports_key_in_opensms_cache(self):
        fabric = self.build()
        fabric.simulator.key_each_port(0x5ec2e700)
        fabric.await_master(fabric.plain_opensm("sm1"))
        cache, guid = fabric.simulator.host_directory("sm1"), f"{fabric.members[1].guid:#x}"
        wait_until((cache / "neighbors").read_text, "OpenSM has written its cache")
        tools = "smpquery", "ibroute", "sminfo"
        for tool in tools:
            fabric.script(tool, f'echo {tool} "$@" >>arguments; exec /usr/sbin/{tool} "$@"')
        result = fabric.run("sm2", [SCRIPT, guid, cache], check=False,
                            env={"PATH": f"{fabric.path}:/usr/sbin:/usr/bin:/sbin:/bin"})
        self.assertEqual((result.returncode, fabric.simulator.violations()), (0, 0), result.stdout)
        arguments = (fabric.path / "arguments").read_text()
        self.assertEqual({line.split()[0] for line in arguments.splitlines()}, set(tools))
        self.assertNotIn("5ec2e7", result.stdout + result.stderr + arguments)
        result = fabric.run("sm2", [SCRIPT, guid, fabric.path], check=False)
        self.assertIn("cannot read guid2mkey", result.stderr)

    def test_it_refuses_a_multi_plane_adapter(self):
        fabric = self.build()
        fabric.simulator.add_plane("sm1")
        result = fabric.run("sm1", [SCRIPT, f"{fabric.members[0].guid:#x}"], check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("this is a multi-plane adapter", result.stdout)
