"""One fabric, round after round."""

import contextlib
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Optional

from rig import Fabric, Member, fat_tree, wait_until
from rig.case import DUAL_MASTER_LIMIT
from rig.fabric import merged
from rig.hosts import LinuxHosts
from rig.paths import POINTING, await_armed

from .faults import ON_A_MEMBER, ON_A_NETWORK, Fault
from .files import HOSTS_PKEY, LIMITED, Files
from .jobs import Scheduler
from .orders import ORDERS, TIMEOUT, Apply, Order
from .reign import Reign
from .stale import Staleness, Tenant

# Only to wait less for hangs. Failures of hosts are judged by the default timeouts.
# Reads are open, since a handshake for every look at every status starves the members.
OPTIONS = {"health": {"hang_timeout": "4s", "init_timeout": "8s", "flap_window": "5s"},
           "api": {"open_reads": True}}
GAPS = [0, 0.05, 0.3, 1, 2]


@dataclass
class Result:
    faults: Counter[str] = field(default_factory=Counter)
    orders: Counter[str] = field(default_factory=Counter)
    job_writes: int = 0
    changes_of_master: int = 0
    longest_dual_master: float = 0
    violations: list[str] = field(default_factory=list)


class Round:
    """Perhaps a fault of a network, perhaps an order, and faults of one or two members."""

    def __init__(self, run: "Run") -> None:
        self.run, self.fabric, self.chance = run, run.fabric, run.chance
        self.faults: list[tuple[Fault, Member]] = []
        self.order: Optional[Order] = None
        self.order_lasts = False
        self.doomed: set[Optional[int]] = set()  # OpenSMs that a fatal fault has struck
        self.struck: list[Member] = []
        self.earlier_fences = len(self.fabric.links.ever_disabled)

    def play(self) -> None:
        chance, members = self.chance, self.fabric.members
        if chance.random() < 0.1:
            self.play_staleness()
            return
        kind = chance.choice(ORDERS) if chance.random() < 0.4 else None
        if chance.random() < 0.4 and not (kind and kind.needs_calm):
            self.inject(chance.choice(ON_A_NETWORK), chance.choice(members))
        if kind:
            issuer, subject = chance.sample(members, 2)
            self.give(kind(issuer, subject, self.run.files))
        for victim in self.choose_victims():
            self.strike(chance.choice(ON_A_MEMBER), victim)
        if self.can_fail_over():
            self.await_master()
        for fault, victim in chance.sample(self.faults, len(self.faults)):
            fault.repair(victim)
        if self.order:
            self.finish(self.order)

    def play_staleness(self) -> None:
        run, played = self.run, Staleness(self.fabric, self.run.master, self.chance)
        run.tell(f"{played.absent} misses orders")
        played.miss_orders(run.tenant)
        self.earlier_fences = len(self.fabric.links.ever_disabled)
        run.end_reign()
        played.start_cold()
        run.result.faults += played.faults
        run.result.orders += played.orders
        # So that no later rollback is one of the tenant's.
        self.give(Apply(self.fabric.await_ready(TIMEOUT), played.absent, run.files), calm=True)
        assert self.order
        self.finish(self.order)

    def inject(self, fault: Fault, victim: Member) -> None:
        self.run.tell(f"{fault.name} ({victim})")
        self.run.result.faults[fault.name] += 1
        self.faults.append((fault, victim))
        fault.inject(victim)
        time.sleep(self.chance.choice(GAPS))

    def choose_victims(self) -> list[Member]:
        members = [member for member in self.fabric.members if member is not self.sidelined()]
        self.chance.shuffle(members)
        if self.chance.random() < 0.5:
            members.sort(key=lambda member: member is not self.run.master)
        victims = members[:2 if len(members) > 2 and self.chance.random() < 0.5 else 1]
        return self.chance.sample(victims, len(victims))

    def strike(self, fault: Fault, victim: Member) -> None:
        self.struck.append(victim)
        if fault.fatal:
            self.doomed.add(victim.opensm_pid())
            if victim is self.run.master:
                self.run.end_reign()
        self.inject(fault, victim)

    def sidelined(self) -> Optional[Member]:
        return self.order.subject if self.order and self.order.sidelines_subject else None

    def can_fail_over(self) -> bool:
        spared = set(self.fabric.members) - {*self.struck, self.sidelined()}
        return bool(spared) and not (self.order and self.order.stops_failover)

    def give(self, order: Order, calm: bool = False) -> None:
        """In a calm it must succeed. Otherwise the faults race with it, and it may fail."""
        calm |= order.needs_calm or (not self.faults and self.chance.random() < 0.6)
        self.run.tell(f"{order.name} ({order.subject}, on {order.issuer}"
                      f"{'' if calm else ', not awaited'})")
        self.run.result.orders[order.name] += 1
        self.order, self.order_lasts = order, not calm
        if order.excuses(self.run.master):
            self.run.end_reign()
        order.give()
        if not calm:
            time.sleep(self.chance.choice(GAPS) / 2)
            return
        assert order.has_ended(TIMEOUT) and order.succeeded, f"{order.name}: {order.output}"
        wait_until(order.is_in_effect, f"the fabric shows the {order.name}", TIMEOUT)
        self.await_master()

    def is_excused(self, master: Member) -> bool:
        order = self.order
        if not order or not self.order_lasts:
            return False
        # A command whose supervisor was struck does not tell when the order ended.
        ended = order.has_ended(0) and (order.succeeded or order.issuer not in self.struck)
        return order.excuses(master) and (not ended or order.outlasts_command)

    def await_master(self) -> None:
        """Whichever OpenSM now serves is healthy, unless an order may yet move it."""
        def serving() -> Optional[Member]:
            return self.fabric.serving(*(
                member for member in self.fabric.members
                if member is not self.sidelined() and member.opensm_pid() not in self.doomed))

        if self.run.reign:
            return
        excused = set(filter(self.is_excused, self.fabric.members))
        if self.order_lasts and self.sidelined():  # the order may have been refused
            master = wait_until(lambda: serving() or self.fabric.serving(*self.fabric.members),
                                "an OpenSM serves", TIMEOUT)
            excused |= {master} if master is not serving() else set()
        else:
            master = wait_until(serving, "an OpenSM that no fault has struck serves", TIMEOUT)
        if master not in excused:
            self.run.begin_reign(master)

    def finish(self, order: Order) -> None:
        assert order.has_ended(TIMEOUT * 3), f"the {order.name} has no end"
        order.undo()

    def check_fences(self) -> None:
        port_of = self.fabric.cabling.switch_port
        allowed = {port_of(member.host) for member in [*self.struck, self.sidelined()] if member}
        innocent = set(self.fabric.links.ever_disabled[self.earlier_fences:]) - allowed
        assert not innocent, f"no fault or order accounts for the fence at {innocent}"


class Run:
    def __init__(self, fabric: Fabric, scheduler: Scheduler, seed: int, pkey: int) -> None:
        self.fabric, self.scheduler = fabric, scheduler
        self.hosts = LinuxHosts(fabric, ["node001", "node010", "node020"], pkey=pkey)
        self.chance, self.result = random.Random(seed), Result()
        self.story: list[list[str]] = [["start"]]
        self.files = [Files(pkey=1, hops=0), Files(pkey=2, hops=0)]  # so one can roll back
        self.master = fabric.members[0]
        self.reign: Optional[Reign] = None
        self.lids: dict[str, object] = {}
        self.tenant = Tenant(fabric)

    def start(self) -> None:
        for member in self.fabric.members:
            self.files[0].write(member)
        self.fabric.start(TIMEOUT)
        for files in self.files:
            files.write(self.master)
            self.master.cli("config", "apply")
        self.scheduler.start()
        self.lids = self.fabric.observer.tables().fixed_lids()
        self.begin_reign(self.fabric.await_ready(TIMEOUT))

    def tell(self, event: str) -> None:
        self.story[-1].append(event)
        self.fabric.observer.note(f"chaos: {event}")

    def begin_reign(self, master: Member) -> None:
        self.result.changes_of_master += master is not self.master
        self.master, self.reign = master, Reign(master)

    def end_reign(self) -> None:
        if self.reign:
            self.reign.check()
        self.reign = None

    def play_round(self) -> None:
        self.story.append([f"master {self.master}"])
        played = Round(self)
        played.play()
        master = self.fabric.await_ready(TIMEOUT)
        if self.reign:
            self.reign.check()
        else:
            self.begin_reign(master)
        played.check_fences()
        self.fabric.await_routed(TIMEOUT)
        if any(fault.breaks_routes for fault, _ in played.faults):
            # Until it has routed again, OpenSM offers other LIDs, or a path that is not reversible.
            self.hosts.ask(*self.hosts.askers)
        self.judge()

    def judge(self) -> None:
        fabric = self.fabric
        dual = self.result.longest_dual_master = fabric.observer.longest_dual_master
        assert not self.tenant.violations, f"against its last order, {self.tenant.violations[0]}"
        assert dual <= DUAL_MASTER_LIMIT, f"two masters for {dual:.1f} s"
        assert fabric.observer.tables().fixed_lids() == self.lids, "a LID has moved"
        wait_until(lambda: self.files[-1].are_on_fabric(self.master),
                   "the applied partitions are on the fabric", TIMEOUT)
        self.scheduler.check(self.master)
        wait_until(lambda: len({fabric.observer.port_info(host).sm_lid
                                for host in fabric.cabling.hosts()}) == 1,
                   "all hosts point at one SM", TIMEOUT)
        self.judge_hosts()
        await_armed(fabric, TIMEOUT)

    def judge_hosts(self) -> None:
        hosts, port_info = self.hosts, self.fabric.observer.port_info
        wait_until(lambda: hosts.sm_lids() == {port_info(self.master.host).lid},
                   "every kernel asks the master", TIMEOUT)
        hosts.await_joined(TIMEOUT)
        hosts.await_answers(2, TIMEOUT)
        wait_until(lambda: not hosts.deaf(), "every host hears broadcasts", TIMEOUT)
        assert not hosts.answers_differ(), "a host has had two different paths to its peer"


def run_fabric(seed: int, faults: int, deadline: float) -> Result:
    """Twelve seeds in a row have each size of cluster with each way and each site."""
    members, moves, limited = 2 + seed % 3, seed % 2 == 0, seed % 4 >= 2
    options = OPTIONS if moves else merged(OPTIONS, POINTING)
    # The observer's leaf is never the one cut off.
    with Fabric(fat_tree(20, members, leaf_size=4), members, options, cuttable=True,
                opensm_conf="lmc 1\n" * limited,
                partitions=LIMITED if limited else None) as fabric, \
            contextlib.closing(Scheduler(fabric, seed)) as scheduler:
        run = Run(fabric, scheduler, seed, HOSTS_PKEY if limited else 0x7fff)
        try:
            run.start()
            while sum(run.result.faults.values()) < faults and time.time() < deadline:
                run.play_round()
            run.end_reign()
        except AssertionError as error:
            rounds = [" + ".join(events) for events in run.story]
            summary = f"seed {seed}, round {len(rounds) - 1}, {rounds[-1]}: {error}"
            run.result.violations.append(summary)
            print("\n".join([f"VIOLATION {summary}", *rounds, fabric.logs(60)]), flush=True)
        run.tenant.close()
        run.result.job_writes = scheduler.acknowledged
        print(f"seed {seed}: {members} members, {'moving the LID' if moves else 'pointing'}, "
              f"{'limited with LMC, ' * limited}{sum(run.result.faults.values())} faults, "
              f"{run.result.changes_of_master} changes of master", flush=True)
        return run.result
