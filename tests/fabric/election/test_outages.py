"""What smwarden says of an outage is what a host saw."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from rig import BRISK, FabricTest, holds_for, wait_until

# For a machine that other tests share. Each outage here lasts more than twice as long.
TOLERANCE = 1.5


class Outages(FabricTest):
    def strike(self, fault):
        """Returns the future seconds from the fault to a host's next path record."""
        fault()
        began = time.monotonic()
        pool = self.enterContext(ThreadPoolExecutor(1))
        return pool.submit(lambda: self.fabric.observer.await_sa() - began)

    def is_reported(self, master, seen):
        def reported(member):
            latest = member.status()["timelines"][0]
            return latest["epoch"] == master.status()["epoch"] and latest["outage"]

        for member in self.fabric.members:
            outage = wait_until(lambda: reported(member), f"{member} has the timeline")
            self.assertAlmostEqual(outage, seen, delta=TOLERANCE)
        metrics = master.metrics()
        for name in "smwarden_last_outage_seconds", "smwarden_outage_seconds_sum":
            self.assertAlmostEqual(metrics[name + '{cluster="rig"}'], outage, places=2)

    def test_a_master_that_answers_no_sa_query(self):
        sm1, sm2 = self.start(options={"health": {"hang_timeout": "6s"}})
        outage = self.strike(sm1.ignore_sa)
        for member in sm1, sm2:
            self.await_text(member.check, "^2 .*the master, sm1, has not answered")
        self.is_reported(self.fabric.await_master(sm2), outage.result())

    def test_a_new_master_that_dies_in_its_first_sweep(self):
        sm1, sm2, sm3 = self.start(members=3, options=BRISK)
        order = sm2.stall_next_routing(600, busy=False)
        outage = self.strike(sm1.kill_opensm)
        wait_until(lambda: not order.exists(), "sm2 is routing")
        holds_for(lambda: all(member.check().startswith("2 ") for member in (sm1, sm2, sm3)),
                  "check is critical", 4)
        sm2.kill_opensm()
        self.is_reported(self.fabric.await_master(sm1, sm3), outage.result())

    def test_a_stopped_opensm_is_called_silent_with_the_time_that_it_has_left(self):
        sm1, sm2 = self.start(options={"health": {"hang_timeout": "6s"}})
        outage = self.strike(lambda: sm1.signal_opensm(signal.SIGSTOP))
        for member in sm1, sm2:
            self.await_text(lambda: member.status()["summary"],
                            "^the master is silent, ready to fail over$")
            self.assertRegex(member.check(), r"(?s)^2 .*sm1, has not answered for \d.*"
                                             r"unless it does, it is replaced in \d")
        self.is_reported(self.fabric.await_master(sm2), outage.result())

    def test_a_silent_master_is_promised_no_replacement_during_a_pause(self):
        sm1, sm2 = self.start()
        sm1.cli("pause", "on")
        with self.undisturbed(sm1, seconds=0):
            sm1.signal_opensm(signal.SIGSTOP)
            self.await_text(sm2.check, "^2 .*sm1, has not answered for .*, and is left alone")
            sm1.signal_opensm(signal.SIGCONT)
        sm1.cli("pause", "off")
        self.await_text(sm2.check, "^0 ")
