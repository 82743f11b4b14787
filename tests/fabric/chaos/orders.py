"""What an operator may order, which master each order excuses, and how it is undone."""

import threading

from rig import MASTER, NOT_ACTIVE, Member, wait_until

from .files import Files, files_given_to_opensm

TIMEOUT = 90


class Order:
    """Given on `issuer`, about `subject`, which is another member."""

    name = ""
    sidelines_subject = False  # it cannot be master until the order is undone
    stops_failover = False
    needs_calm = False  # it is carried out before any fault
    outlasts_command = False  # if faults get in its way, its work goes on after the command

    def __init__(self, issuer: Member, subject: Member, history: list[Files]) -> None:
        """`history` has the files that have been in force, the present ones last."""
        self.issuer, self.subject, self.history = issuer, subject, history
        self.fabric = issuer.fabric
        self.succeeded, self.output = False, "no answer"
        self._thread = threading.Thread(target=self._carry_out, daemon=True)

    def words(self) -> list[str]:
        raise NotImplementedError

    def excuses(self, master: Member) -> bool:
        """Whether the order may take the role from this master."""
        return self.sidelines_subject and master is self.subject

    def is_in_effect(self) -> bool:
        """By the fabric, where it shows there."""
        return True

    def undo(self) -> None:
        """Called once the command has ended, well or not, and all faults are repaired."""

    def _carry_out(self) -> None:
        result = self.issuer.cli(*self.words(), check=False, timeout=300)
        self.succeeded, self.output = result.returncode == 0, result.stdout + result.stderr
        self.fabric.observer.note(f"chaos: {self.name} ends: {self.output.strip()[-200:]}")

    def give(self) -> None:
        self._thread.start()

    def has_ended(self, within: float) -> bool:
        self._thread.join(within)
        return not self._thread.is_alive()

    def insist(self, *words: str) -> None:
        """Members that have just been repaired may refuse at first."""
        wait_until(lambda: self.issuer.cli(*words, check=False).returncode == 0,
                   f"{self.issuer} carries out: {' '.join(words)}", TIMEOUT)


class Handover(Order):
    name = "handover"

    def words(self) -> list[str]:
        return ["handover", "--to", self.subject.name]

    def excuses(self, master: Member) -> bool:
        return master is not self.subject

    def is_in_effect(self) -> bool:
        return bool(self.fabric.serving(self.subject))


class Drain(Order):
    name, sidelines_subject = "drain and resume", True

    def words(self) -> list[str]:
        return ["drain", self.subject.name]

    def is_in_effect(self) -> bool:
        return self.subject.state() == NOT_ACTIVE

    def undo(self) -> None:
        self.insist("resume", self.subject.name)


class Fence(Order):
    name, sidelines_subject = "fence and unfence", True

    def words(self) -> list[str]:
        return ["fence", self.subject.name]

    def is_in_effect(self) -> bool:
        return self.fabric.links.is_disabled(self.fabric.cabling.switch_port(self.subject.host))

    def undo(self) -> None:
        if self.succeeded or self.is_in_effect():
            self.insist("unfence", self.subject.name)


class Stop(Order):
    name, sidelines_subject = "stop", True

    def __init__(self, issuer: Member, subject: Member, history: list[Files]) -> None:
        super().__init__(subject, subject, history)

    def words(self) -> list[str]:
        return ["stop"]

    def is_in_effect(self) -> bool:
        return not self.subject.pids()

    def undo(self) -> None:
        assert self.succeeded, f"stop failed: {self.output}"
        wait_until(self.is_in_effect, f"{self.subject} has stopped", TIMEOUT)
        self.subject.start()


class Pause(Order):
    name, stops_failover = "pause", True

    def words(self) -> list[str]:
        return ["pause", "on"]

    def undo(self) -> None:
        self.insist("pause", "off")


class Takeover(Pause):
    """In a pause the master's host dies, which leaves the subnet with no master."""

    name, needs_calm = "forced takeover", True

    def excuses(self, master: Member) -> bool:
        return True

    def _carry_out(self) -> None:
        self.issuer.cli("pause", "on")
        master = next(member for member in self.fabric.members if member.state() == MASTER)
        if self.issuer is master:
            self.issuer = self.subject
        self.subject = master
        master.power_off()
        wait_until(lambda: self.issuer.view_of(master).get("role") != "master",
                   f"{self.issuer} misses the master", TIMEOUT)
        super()._carry_out()
        self.sidelines_subject = True

    def words(self) -> list[str]:
        return ["takeover", "--force"]

    def is_in_effect(self) -> bool:
        return bool(self.fabric.serving(self.issuer))

    def undo(self) -> None:
        self.subject.power_on()
        super().undo()


class Apply(Order):
    name, outlasts_command = "config apply", True

    def __init__(self, issuer: Member, subject: Member, history: list[Files]) -> None:
        super().__init__(issuer, subject, history)
        self.before, self.wanted = history[-1], self.choose_files()
        self._pids = {member.opensm_pid() for member in self.fabric.members}

    def choose_files(self) -> Files:
        return self.history[-1]._replace(pkey=len(self.history) + 1)

    def words(self) -> list[str]:
        self.issuer.cli("config", "pull", check=False)
        self.wanted.write(self.issuer)
        return ["config", "apply"]

    def excuses(self, master: Member) -> bool:
        return self.wanted.hops != self.before.hops

    def is_in_effect(self) -> bool:
        return self.wanted.are_on_fabric(self.issuer)

    def undo(self) -> None:
        """The files stay. If the command failed, the old ones will do too, on all or on none."""
        members = self.fabric.members
        allowed = [{self.wanted}] if self.succeeded else [{self.wanted}, {self.before}]
        self.fabric.await_ready(TIMEOUT)
        wait_until(lambda: set(map(files_given_to_opensm, members)) in allowed,
                   f"every member has one of {allowed}", TIMEOUT)
        if files_given_to_opensm(self.issuer) == self.before:
            return
        self.history.append(self.wanted)
        if self.excuses(self.issuer):
            wait_until(lambda: not self._pids & {member.opensm_pid() for member in members},
                       "every OpenSM has been restarted", TIMEOUT)


class ApplyWithRestart(Apply):
    name = "config apply with a restart"

    def choose_files(self) -> Files:
        return super().choose_files()._replace(hops=self.history[-1].hops ^ 1)


class Rollback(Apply):
    name = "config rollback"

    def choose_files(self) -> Files:
        return self.history[-2]

    def words(self) -> list[str]:
        return ["config", "rollback"]


ORDERS = [Handover, Drain, Fence, Stop, Pause, Takeover, Apply, ApplyWithRestart, Rollback]
