"""Records a small state directory, as the programs of a release write it, for test_stored_state.py.

usage: PYTHONPATH=tests/fabric python3 tests/fabric/upgrade/record.py BIN NAME
"""

import shutil
import sys
import time
from pathlib import Path

from lanes import RULES
from rig import Fabric, Member, fat_tree, wait_until

RECORDED = Path(__file__).with_name("recorded")
PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\n"
# The agent says "on" whatever it is asked, unless it has been told "off".
AGENT = """cd "$(dirname "$0")"
action=$(sed -n 's/^action=//p')
case $action in
off) touch off ;;
on) rm -f off ;;
status) ! test -e off || exit 2 ;;
esac"""


def build(fabric: Fabric) -> list[Member]:
    fabric.script("fence_test", AGENT)
    fence = {"method": "agent", "agent": "fence_test"}  # a fence records its name
    fabric.reconfigure({"qos": RULES, "topology": {"settle": "200ms"}, "fencing": [fence]})
    for member in fabric.members:
        member.configure(partitions=PARTITIONS)
        member.environment = {"PATH": f"{fabric.path}:/usr/bin:/usr/sbin"}
    return fabric.members


def make_state(fabric: Fabric, is_first_build: bool) -> None:
    sm1, sm2, sm3 = fabric.start()
    for key in 0x42, 0x43:
        sm1.configure(partitions=f"{PARTITIONS}Tenant={key:#x} : ALL=full;\n")
        sm1.cli("config", "apply")
    for job, gpus in ("large", "512"), ("raised", "8"), ("ended", "512"):
        wait_until(lambda: not sm1.cli("job", "add", job, "--gpus", gpus, "--hosts", "127.0.0.1",
                                       "--ttl", "30d", check=False).returncode, "it is taken")
    sm1.cli("job", "class", "raised", "priority")
    sm1.cli("job", "remove", "ended")
    fabric.links.unplug("node003")
    sm1.cli("topology", "show", "--refresh")
    sm1.cli("topology", "accept")
    fabric.links.unplug("node005")
    sm1.cli("topology", "show", "--refresh")
    if not is_first_build:
        sm1.cli("link", "disable", "leaf04/4", "--reason", "ticket 7")
    sm1.cli("drain", "sm2")
    sm1.cli("fence", "sm3")


def main(programs: Path, name: str) -> None:
    with Fabric(fat_tree(8, members=3), members=3) as fabric:
        for member in build(fabric):
            member.programs = programs
        make_state(fabric, name == "ca779b9")
        time.sleep(3)
        fabric.members[0].stop_supervisor()
        shutil.rmtree(RECORDED / name, ignore_errors=True)
        shutil.copytree(fabric.members[0].state_dir, RECORDED / name,
                        ignore=shutil.ignore_patterns("dumps", "*.previous"))
        journal = RECORDED / name / "journal.jsonl"
        journal.write_text(journal.read_text().replace(str(fabric.path), "/rig"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
