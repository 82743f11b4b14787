"""A rank that is started through the real ssh and sshd, which talk over a pipe."""

import shlex
from pathlib import Path
from typing import Mapping, Sequence

from rig import Scratch


def _confined(scratch: Scratch, name: str, files: Mapping[str, str],
              command: Sequence[str]) -> list[str]:
    """The command, where /etc/ssh's two directories have only these files."""
    steps = [f"mount -t tmpfs -o mode=755 none {place}"
             for place in ("/run", "/etc/ssh/ssh_config.d", "/etc/ssh/sshd_config.d")]
    steps += [f"printf %s {shlex.quote(text)} >{path}" for path, text in files.items()]
    script = scratch.path / name
    script.write_text(" && ".join([*steps, "mkdir /run/sshd", f"exec {shlex.join(command)}"]))
    return ["unshare", "--mount", "sh", str(script)]


def own_settings(scratch: Scratch) -> Path:
    """An sshd_config that includes nothing, like that of mpi-operator's images."""
    (scratch.path / "sshd_config").write_text("UsePAM no\n")
    return scratch.path / "sshd_config"


def environment_of_rank(scratch: Scratch, variables: Mapping[str, str],
                        launchers_files: Mapping[str, str], workers_files: Mapping[str, str],
                        sshd_arguments: Sequence[str] = ()) -> dict[str, str]:
    key = scratch.path / "ssh-key"
    if not key.exists():
        scratch.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
    sshd = ["/usr/sbin/sshd", "-ie", "-h", str(key), f"-oAuthorizedKeysFile={key}.pub",
            "-oStrictModes=no", "-oPermitRootLogin=yes", "-oPermitUserRC=no", *sshd_arguments]
    proxy = shlex.join(_confined(scratch, "worker", workers_files, sshd))
    ssh = ["ssh", "-i", str(key), "-oIdentitiesOnly=yes", "-oBatchMode=yes",
           "-oUserKnownHostsFile=/dev/null", "-oStrictHostKeyChecking=no",
           f"-oProxyCommand={proxy}", "worker", "env"]
    said = scratch.run(_confined(scratch, "launcher", launchers_files, ssh), variables).stdout
    return dict(line.split("=", 1) for line in said.splitlines() if "=" in line)
