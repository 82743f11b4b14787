"""What a process costs."""

import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    # The clock id that clock_getcpuclockid() returns; /proc has only ticks of 10 ms.
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """Resident memory, shared libraries included; VmHWM is its peak."""
    match = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert match
    return int(match[1]) * 1024 / 1e6
