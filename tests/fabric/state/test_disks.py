"""A write that is cut short, fails or hangs loses nothing that was acknowledged."""

import errno
import itertools
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

from faults import HANG, KILL, Faults, FaultTest, replica
from qos import HostTest
from rig import BUILD, holds_for, request, wait_until

WARNING = "(?i)warning|unsaved"


def accepted(member):
    head, _, views = replica(member, "inventory").partition("\n")
    offset, size = json.loads(head)["views"][1] if head else (0, 0)
    return views[offset:offset + size]


def agreement(member):
    return json.loads((member.state_dir / "state.json").read_text())["agreement"]


class Orders(FaultTest):
    """Each order is given, and returns its result and a test of whether it is on sm1's disk."""

    def pause(self, sm1, turn):
        on = not sm1.status().get("paused")  # another write may have met the fault already
        return (sm1.cli("pause", "on" if on else "off", check=False),
                lambda: agreement(sm1).get("paused", [0, 0])[1] == on)

    def fence(self, sm1, turn):
        on = sm1.view_of(self.fabric.members[1]).get("role") != "fenced"
        return (sm1.cli("fence" if on else "unfence", "sm2", check=False),
                lambda: agreement(sm1)["fences"].get("sm2", {}).get("active", False) == on)

    def job(self, sm1, turn):
        return (sm1.cli("job", "add", f"job{turn}", "--gpus", "1", "--hosts", "127.0.0.1",
                        check=False), lambda: f'"job{turn}"' in replica(sm1, "qos-jobs"))

    def accept(self, sm1, turn):
        (self.fabric.links.plug if turn % 2 else self.fabric.links.unplug)("node003")
        sm1.cli("topology", "show", "--refresh", check=False)
        return (sm1.cli("topology", "accept", check=False),
                lambda: ("node003" in accepted(sm1)) == bool(turn % 2))

    def apply(self, sm1, turn):
        sm1.configure(partitions="Default=0x7fff, ipoib : ALL=full;\n"
                                 f"turn{turn}={0x100 + turn:#x} : ALL=full;\n")

        def attempt():
            """A supervisor that has restarted first sees the last apply through."""
            result = sm1.cli("config", "apply", "--force", check=False)
            return "under way" not in result.stderr and result

        return (wait_until(attempt, "no other change is under way"),
                lambda: f"turn{turn}=".encode().hex() in replica(sm1, "config"))

    def await_leader(self, sm1):
        wait_until(lambda: sm1.status().get("leader") == "sm1"
                   and sm1.cli("job", "list", check=False).returncode == 0, "sm1 leads")


class Killed(Orders):
    def at_every_step(self, sm1, order):
        """Kills the master's supervisor at the first step of the order's writes, then at the
        second, and so on until there are no more."""
        faults = self.faults[sm1]
        for turn in itertools.count():
            faults.break_disk(KILL, after=turn)
            result, is_on_disk = order(sm1, turn)
            if faults.struck():
                sm1.process.wait(30)
            sm1.kill_supervisor()
            faults.mend_disk()
            if result.returncode == 0:
                self.assertTrue(is_on_disk(), f"lost at step {turn}: {result.stdout}")
            else:
                self.assertTrue(faults.struck(), result.stdout + result.stderr)
            self.await_leader(sm1.start())
            self.after_restart(sm1)
            if not faults.struck():
                break
        self.assertGreater(turn, 4)
        self.assertNotRegex(sm1.log.read_text(), "damaged|is not used")
        numbers = [event["seq"] for event in json.loads(sm1.journal())["events"]]
        self.assertEqual(numbers, sorted(set(numbers)))

    def after_restart(self, sm1):
        pass

    def moves_nothing(self, order, may_sweep=False):
        sm1, _ = self.begin(under="")
        with self.undisturbed(sm1, seconds=0, may_sweep=may_sweep):
            self.at_every_step(sm1, order)

    def test_during_a_pause(self):
        self.moves_nothing(self.pause)

    def test_during_a_job(self):
        self.moves_nothing(self.job)

    def test_during_a_fence(self):
        self.moves_nothing(self.fence, may_sweep=True)

    def test_during_the_acceptance_of_a_topology(self):
        self.moves_nothing(self.accept, may_sweep=True)

    def test_during_config_apply(self):
        def has_the_files_partition(sm1):
            key = re.search(r"turn\d+=0x(\w+)", (sm1.state_dir / "partitions.conf").read_text())
            keys = self.fabric.run("sm1", ["smpquery", "-D", "pkeys", "0"]).stdout
            return not key or hex(0x8000 | int(key[1], 16)) in keys

        self.after_restart = lambda sm1: wait_until(lambda: has_the_files_partition(sm1),
                                                    "OpenSM has read its partitions file")
        self.moves_nothing(self.apply, may_sweep=True)

    def test_during_a_takeover(self):
        members = self.begin(under="")
        self.add_job(members[0], "big")
        for step in itertools.count(step=int(os.environ.get("RIG_STRIDE", 9))):
            old = self.fabric.await_ready()
            new = next(member for member in members if member is not old)
            epoch, faults = old.status()["epoch"], self.faults[new]
            faults.break_disk(KILL, after=step)
            old.kill_opensm()
            wait_until(lambda: faults.struck() or new.status().get("failover_ready")
                       and new.status().get("epoch", 0) > epoch, "it is struck, or all is over")
            new.kill_supervisor()
            faults.mend_disk()
            new.start()
            master = self.fabric.await_ready()
            self.fabric.await_routed()
            self.assertGreater(master.status()["epoch"], epoch)
            self.assertIn("big", master.cli("job", "list").stdout)
            self.assertNotRegex(new.log.read_text(), "damaged|is not used")
            if not faults.struck():
                break
        self.assertGreater(step, 20)


class Failing(Orders):
    def test_no_order_is_called_durable_and_all_are_saved_once_the_disk_is_mended(self):
        sm1, _ = self.begin()
        faults, cases = self.faults[sm1], itertools.count()
        sm1.cli("topology", "accept")
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            for fault, orders in ((errno.ENOSPC, [self.job, self.accept, self.apply]),
                                  (errno.EROFS, [self.pause, self.fence])):
                faults.break_disk(fault)
                given = [order(sm1, 2 * next(cases)) for order in orders]
                for result, is_on_disk in given:
                    self.assertFalse(is_on_disk())
                    self.assertRegex(result.stdout + result.stderr, WARNING + "|cannot write")
                self.await_text(sm1.check, "^1 .*cannot write")
                faults.mend_disk()
                wait_until(lambda: all(is_on_disk() for _, is_on_disk in given), "all is saved")
        self.await_text((sm1.state_dir / "journal.jsonl").read_text, "fence sm2")

    def test_an_error_at_any_step_of_a_job_is_told(self):
        sm1, _ = self.begin()
        faults = self.faults[sm1]
        self.await_quiet(sm1)
        for turn in range(10):
            faults.break_disk(errno.EIO, after=turn)
            result, is_on_disk = self.job(sm1, turn)
            self.assertEqual(result.returncode, 0)
            self.assertTrue(is_on_disk() or re.search(WARNING, result.stdout), turn)

    def test_a_member_takes_over_from_a_read_only_disk_and_restarts_on_it(self):
        sm1, sm2 = self.begin()
        self.add_job(sm1, "big")
        wait_until(lambda: '"big"' in replica(sm2, "qos-jobs"), "sm2 has saved the job")
        self.faults[sm2].break_disk(errno.EROFS)
        sm1.freeze()
        self.fabric.await_master(sm2)
        wait_until(lambda: sm2.status()["subnet_up"] and "verified" in sm2.journal(), "it is over")
        with self.undisturbed(sm2, seconds=0):
            sm2.kill_supervisor()
            sm2.start()
            self.await_text(lambda: sm2.cli("job", "list", check=False).stdout, "big")

    def test_a_member_takes_over_with_a_full_run_dir_and_stays_raised_when_it_has_room(self):
        sm1, sm2 = self.begin(under="run")
        self.faults[sm2].break_disk(errno.ENOSPC)
        sm1.kill_opensm()
        self.fabric.await_master(sm2)
        self.fabric.await_routed()
        self.faults[sm2].mend_disk()
        self.await_text((sm2.run_dir / "opensm.conf").read_text, r"\nsm_priority 15")
        self.assertIs(self.fabric.await_ready(), sm2)

    def test_a_hung_disk_is_reported_and_does_not_silence_the_master(self):
        sm1, sm2 = self.begin()
        with self.undisturbed(sm1, seconds=0, may_sweep=True):
            self.faults[sm1].break_disk(HANG)
            sm1.configure(partitions="Default=0x7fff, ipoib : ALL=full;\nnew=0x100 : ALL=full;\n")
            sm1.cli("config", "reload", timeout=30)
            self.assertRegex(self.add_job(sm2, "big"), WARNING)
            self.assertRegex(self.pause(sm1, 0)[0].stdout, WARNING)
            self.await_text(sm1.check, "^1 .*has not finished")
            holds_for(lambda: sm2.view_of(sm1)["peer"] == "heard", "sm1 is heard", 0.5)
            self.faults[sm1].mend_disk()
            wait_until(lambda: "new=" in (sm1.state_dir / "partitions.conf").read_text()
                       and "big" in replica(sm1, "qos-jobs"), "the writes end")

    def test_a_token_on_a_hung_disk_holds_up_only_those_who_bring_a_token(self):
        fabric = self.build()
        sm1, sm2 = fabric.members
        (token := fabric.path / "secrets/token").parent.mkdir()
        token.write_text("admin-secret")
        token.chmod(0o600)
        fabric.reconfigure({"api": {"token_file": str(token)}})
        faults = Faults(token.parent, fabric.path)
        sm1.environment = faults.environment
        fabric.start()
        with self.undisturbed(sm1, seconds=0), ThreadPoolExecutor(1) as pool:
            faults.slow_disk(600)
            reply = pool.submit(request, "POST", f"{sm1.url}/v1/pause", '{"on": true}',
                                "admin-secret")
            wait_until(faults.struck, "the token is being read")
            holds_for(lambda: sm1.status() and sm2.view_of(sm1)["peer"] == "heard",
                      "sm1 answers and is heard", 2)
            self.assertFalse(reply.done())
            faults.mend_disk()
            self.assertLess(reply.result()[0], 300)
        wait_until(lambda: sm2.status()["paused"], "the order is carried out")


class OnHosts(HostTest):
    def test_an_agent_confirms_only_a_document_that_is_on_its_disk(self):
        faults = Faults(self.agent.state, self.scratch.path)
        held, generations = 0, itertools.count(1)

        def start():
            self.agent.start("--public-key", "key.pub", env=faults.environment)

        start()
        for fault in KILL, errno.ENOSPC:
            for step in itertools.count():
                generation = next(generations)
                faults.break_disk(fault, after=step)
                confirmed = self.agent.push(self.document(generation=generation))[0] == 200
                self.assertNotEqual(confirmed, faults.struck())
                self.agent.kill()
                faults.mend_disk()
                start()
                before, held = held, self.agent.versions().get("rail0", (1, 0))[1]
                self.assertIn(held, [generation] if confirmed else [before, generation])
                if confirmed:
                    break

    def test_keygen_leaves_a_whole_pair_or_can_be_repeated(self):
        for fault in KILL, errno.ENOSPC:
            for step in itertools.count():
                key = self.scratch.path / f"made{fault}-{step}"
                faults = Faults(self.scratch.path, self.scratch.path)
                faults.break_disk(fault, after=step)
                keygen = [BUILD / "bin/smwarden", "keygen", key]
                result = self.scratch.run(keygen, faults.environment, check=False)
                self.assertEqual(result.returncode != 0, faults.struck())
                if not key.exists():
                    self.scratch.run(keygen)
                self.agent.start("--public-key", f"{key}.pub")
                self.assertEqual(self.agent.push(self.document(key.name))[0], 200)
                self.agent.kill()
                if not faults.struck():
                    break
