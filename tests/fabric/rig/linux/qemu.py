"""Boots Debian's kernel, with no network and this machine's files read-only."""

import lzma
import re
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Optional, Sequence

from ..scratch import Scratch

_BOOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p"]
_COMMAND_LINE = ("console=ttyS0 quiet loglevel=5 panic=-1 mitigations=off no_timer_check "
                 "cryptomgr.notests")
# In the header of x86's boot protocol.
_SETUP_SECTORS, _PAYLOAD_OFFSET = 0x1f1, slice(0x248, 0x24c)
_INIT = """#!/busybox sh
for module in $(/busybox cat /modules); do /busybox insmod $module; done
/busybox mkdir /host
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
/busybox mount -t 9p -o trans=virtio scratch /host{scratch}
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sys /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mount -t tmpfs run /host/run
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
/busybox chroot /host /bin/sh -c 'cd {scratch} && exec sh {script}'
/busybox poweroff -f
"""


def _newest_release() -> str:
    image = max(Path("/boot").glob("vmlinuz-*"), key=lambda path: path.stat().st_mtime)
    return image.name.removeprefix("vmlinuz-")


def _unpacked(scratch: Scratch, release: str) -> Path:
    """The kernel, unpacked here if it is xz: that would take an emulated guest half of its boot."""
    image, unpacked = Path(f"/boot/vmlinuz-{release}"), scratch.path / f"vmlinux-{release}"
    if not unpacked.exists():
        packed = image.read_bytes()
        payload = packed[(packed[_SETUP_SECTORS] + 1) * 512
                         + int.from_bytes(packed[_PAYLOAD_OFFSET], "little"):]
        if not payload.startswith(b"\xfd7zXZ"):
            return image
        unpacked.write_bytes(lzma.LZMADecompressor().decompress(payload))
    return unpacked


def _make_initramfs(scratch: Scratch, directory: Path, release: str, modules: Sequence[str],
                    script: Path) -> Path:
    needed = scratch.run(["modprobe", "-aD", "-S", release, *_BOOT_MODULES, *modules]).stdout
    files = dict.fromkeys(map(Path, re.findall(r"^insmod (\S+)", needed, re.MULTILINE)))
    root = directory / "initramfs"
    root.mkdir()
    for file in *files, Path(shutil.which("busybox") or "busybox"):
        shutil.copy(file, root)
    (root / "modules").write_text(" ".join(file.name for file in files))
    (root / "init").write_text(_INIT.format(scratch=scratch.path, script=script))
    (root / "init").chmod(0o755)
    scratch.run(["sh", "-c", 'cd "$0" && find . | cpio -o -H newc >"$0.cpio"', root])
    return root.with_suffix(".cpio")


def boot(scratch: Scratch, name: str, modules: Sequence[str], script: str,
         release: Optional[str] = None, ports: Sequence[socket.socket] = (),
         own_time: bool = False) -> "subprocess.Popen[str]":
    """Starts a guest that runs `script` as root in the scratch directory, and then powers off.

    It can write only there and in /run. Each of `ports` becomes a /dev/vport*pN, from 1 on.
    With `own_time`, its clock counts instructions while it is busy, so it never finds itself slow.
    """
    release = release or _newest_release()
    directory = scratch.path / name
    directory.mkdir()
    (directory / "script").write_text(script)
    initramfs = _make_initramfs(scratch, directory, release, modules, directory / "script")
    share = "local,security_model=none,multidevs=remap"
    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-nodefaults",
               "-display", "none", "-no-reboot", "-serial", "stdio",
               "-kernel", str(_unpacked(scratch, release)), "-initrd", str(initramfs),
               "-append", _COMMAND_LINE,
               "-virtfs", f"{share},mount_tag=host,path=/,readonly=on",
               "-virtfs", f"{share},mount_tag=scratch,path={scratch.path}",
               "-device", "virtio-serial-pci"]
    if own_time:
        command += ["-icount", "shift=2,sleep=on"]
    for number, port in enumerate(ports, 1):
        command += ["-chardev", f"socket,id=port{number},fd={port.fileno()}",
                    "-device", f"virtserialport,chardev=port{number},nr={number}"]
    return scratch.spawn(command, directory / "console.log",
                         pass_fds=[port.fileno() for port in ports])
