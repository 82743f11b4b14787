"""The OpenSM files that chaos applies, and which of them are in force."""

import re
from pathlib import Path
from typing import NamedTuple

from rig import Member

FULL_MEMBER = 0x8000
HOSTS_PKEY = 0x7000
TENANT_PKEY = 0x7001
LIMITED = ("Default=0x7fff : ALL=limited, SELF=full;\n"
           f"Hosts={HOSTS_PKEY:#06x}, ipoib : ALL=full;\n")


class Files(NamedTuple):
    pkey: int  # of a partition, which a running OpenSM can take
    hops: int  # OpenSM's max_reverse_hops, which needs a restart

    def write(self, member: Member) -> None:
        """The site's other lines stay."""
        def without(pattern: str, path: Path) -> str:
            return re.sub(f"(?m)^({pattern}).*\n", "", path.read_text())

        member.configure(
            without("max_reverse_hops|partition_config_file|dump_files_dir|$", member.opensm_conf)
            + f"max_reverse_hops {self.hops}",
            without("Chaos=|Tenant=.*NONE", member.partitions) +
            f"Tenant={TENANT_PKEY:#06x} : NONE;\nChaos={self.pkey:#06x} : ALL=full;\n")

    def are_on_fabric(self, member: Member) -> bool:
        keys = member.fabric.observer.tables().pkeys["node002"]
        return keys - {0xffff, 0x7fff, FULL_MEMBER | HOSTS_PKEY} == {FULL_MEMBER | self.pkey}


def files_given_to_opensm(member: Member) -> Files:
    def last(pattern: str, name: str) -> str:
        return str(re.findall(pattern, (member.run_dir / name).read_text())[-1])

    partitions = last(r"partition_config_file (.*)", "opensm.conf")
    return Files(int(last(r"Chaos=(\w+)", partitions), 16),
                 int(last(r"max_reverse_hops (\d+)", "opensm.conf")))
