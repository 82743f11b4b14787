"""Ends a rig's processes and removes its directory once stdin closes, however the test ended.

OpenSM leaves its parent and its session, so processes are known by an inherited variable.
"""

import os
import shutil
import signal
import sys
import time


def marked_processes(directory: str) -> list[int]:
    mark = f"\0SIM_DIR={directory}\0".encode()
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/environ", "rb") as environment:
                if mark in b"\0" + environment.read():
                    found.append(int(pid))
        except OSError:
            continue
    return found


def end_processes(directory: str) -> None:
    # A process in the middle of exec shows no environment, hence more than one empty pass.
    empty_passes = 0
    while empty_passes < 2:
        pids = marked_processes(directory)
        empty_passes = 0 if pids else empty_passes + 1
        for pid in pids:
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                continue
        time.sleep(0.02)


if __name__ == "__main__":
    sys.stdin.read()
    end_processes(sys.argv[1])
    if not os.environ.get("RIG_KEEP"):
        shutil.rmtree(sys.argv[1], ignore_errors=True)
