from pathlib import Path

from rig import FabricTest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/first-run-check"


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
        fabric.require_m_key(0)
        fabric.links.unplug("sm2")
        result = fabric.run("sm2", [SCRIPT, guid], check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("FAILED  its link is up", result.stdout)
