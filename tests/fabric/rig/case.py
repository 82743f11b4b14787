"""The base class of scenarios."""

import contextlib
import os
import re
import time
import unittest
from typing import Any, Callable, Iterator

from .fabric import Fabric, merged
from .member import Member
from .opensm import SmHost
from .waiting import holds_for, wait_until

# Promise P1: where two masters meet, one of them ends within this time.
DUAL_MASTER_LIMIT = 2.0

# Options for scenarios that would otherwise only wait.
BRISK = {"health": {"hang_timeout": "4s", "init_timeout": "8s"}}
# An opensm.conf with which a standby, unless it is held, takes over by itself within seconds.
EAGER_STANDBY = "sminfo_polling_timeout 1000\npolling_retry_number 3\n"
EAGER_SECONDS = 8
# Tests share the machine, and a process that waits its turn must not pass for frozen. The
# benchmarks, the stress run and chaos use the default.
FREEZE_TIMEOUT = 2


class FabricTest(unittest.TestCase):
    """Closes each fabric after the test, and fails it if two masters shared one for too long."""

    dual_master_limit = DUAL_MASTER_LIMIT
    fabric: Fabric

    def build(self, **arguments: Any) -> Fabric:
        """A fabric, also kept as self.fabric, with nothing running on it. See Fabric."""
        options = merged({"health": {"freeze_timeout": f"{FREEZE_TIMEOUT}s"}},
                         arguments.pop("options", None) or {})
        fabric = self.fabric = Fabric(options=options, **arguments)
        self.addCleanup(fabric.close)
        if os.environ.get("RIG_CLEAN_EXIT"):
            self.addCleanup(self._stop_supervisors, fabric)
        self.addCleanup(self._check_dual_masters, fabric)
        return fabric

    def start(self, **arguments: Any) -> list[Member]:
        """The members of a new fabric, once sm1 is master and the others are ready."""
        return self.build(**arguments).start()

    def _stop_supervisors(self, fabric: Fabric) -> None:
        """So that a sanitizer sees their way out, and looks for leaks."""
        for member in filter(Member.supervisor_pid, fabric.members):
            member.thaw()
            member.stop_supervisor()

    def _check_dual_masters(self, fabric: Fabric) -> None:
        self.assertLessEqual(fabric.observer.longest_dual_master, self.dual_master_limit,
                             "seconds with two masters on one fabric")

    def failure_logs(self) -> str:
        """What the test runner prints under a failure."""
        if not hasattr(self, "fabric"):
            return ""
        statuses = [f"--- status of {member}\n{member.cli('status', check=False).stdout}"
                    for member in self.fabric.members if member.status()]
        return "\n".join([self.fabric.logs(), *statuses])

    def await_text(self, read: Callable[[], object], pattern: str) -> None:
        """Waits until what read() returns matches, in any case."""
        try:
            wait_until(lambda: re.search(pattern, str(read()), re.I | re.S), f"{pattern!r} appears")
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{read()}") from None

    def refuses(self, member: Member, *words: str, because: str) -> None:
        """Checks that a command fails, and names the reason."""
        result = member.cli(*words, check=False)
        self.assertNotEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout + result.stderr, f"(?i){because}")

    def never_elected(self, sm: SmHost, seconds: float = FREEZE_TIMEOUT + 1.5) -> None:
        holds_for(lambda: sm.elections() == 0, f"{sm} has never been master", seconds)

    @contextlib.contextmanager
    def undisturbed(self, master: SmHost, seconds: float = FREEZE_TIMEOUT + 1.5,
                    may_sweep: bool = False) -> Iterator[None]:
        """Checks that, in the block and for `seconds` after it, the same process stays the only
        master, nobody else is elected, and nothing is routed anew."""
        def facts() -> dict[str, Any]:
            return {"pid": master.opensm_pid(), "sweeps": None if may_sweep else master.sweeps(),
                    "elections": [member.elections() for member in self.fabric.members]}

        self.await_quiet(master)
        before = facts()
        yield
        holds_for(lambda: set(self.fabric.observer.masters()) <= {master.host},
                  f"{master} is the only master", seconds)
        self.assertEqual(facts(), before)
        self.fabric.await_master(master)

    def await_quiet(self, master: SmHost, seconds: float = 1) -> None:
        """Waits out the sweeps that earlier events have caused."""
        sweeps = -1
        while sweeps != (sweeps := master.sweeps()):
            time.sleep(seconds)
