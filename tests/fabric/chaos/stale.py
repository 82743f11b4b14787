"""A member misses orders, and then all start cold in any order. No port may ever get back a key."""

import random
import threading
import time
from collections import Counter

from rig import Fabric, Member, wait_until

from .files import FULL_MEMBER, TENANT_PKEY
from .orders import TIMEOUT

HOSTS = ["node004", "node005", "node006"]
REPAIRED = "node008"
GAPS = [0, 0.3, 2, 6]


class Tenant:
    """Reads its hosts' keys all the time."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self.hosts: set[str] = set()  # as acknowledged
        self.changing = ""
        self.violations: list[str] = []
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _watch(self) -> None:
        while not self._stop.wait(0.1):
            with self._lock:
                for host in set(HOSTS) - {self.changing}:
                    keys = self.fabric.observer.pkeys(host)
                    if keys and (FULL_MEMBER | TENANT_PKEY in keys) != (host in self.hosts):
                        self.violations.append(f"{host} holds {sorted(map(hex, keys))}")

    def toggle(self, host: str, through: Member) -> str:
        verb = "remove" if host in self.hosts else "add"
        with self._lock:
            self.changing = host
        through.cli("tenant", verb, "Tenant", "--hosts", host)
        with self._lock:
            self.hosts, self.changing = self.hosts ^ {host}, ""
        return f"tenant {verb}"

    def close(self) -> None:
        self._stop.set()
        self._thread.join()


class Staleness:
    def __init__(self, fabric: Fabric, master: Member, chance: random.Random) -> None:
        self.fabric, self.master, self.chance = fabric, master, chance
        self.absent = chance.choice([member for member in fabric.members if member is not master])
        self.faults, self.orders = Counter[str](), Counter[str]()

    def miss_orders(self, tenant: Tenant) -> None:
        self.master.cli("link", "disable", REPAIRED, "--cut-off", "--reason", "chaos")
        self.fabric.await_ready(TIMEOUT)
        if self.chance.random() < 0.5:
            self.fabric.network.cut(self.absent.name)
            self.faults["member cut off across orders"] += 1
        else:
            self.absent.power_off()
            self.faults["member off across orders"] += 1
        wait_until(lambda: str(self.master.view_of(self.absent)["peer"]) == "silent",
                   "it is missed")
        self.master.cli("link", "enable", REPAIRED)
        self.orders["link enable"] += 1
        for host in self.chance.sample(HOSTS, 2):
            self.orders[tenant.toggle(host, self.master)] += 1

    def start_cold(self) -> None:
        """The member that was cut off may also be left running."""
        members = [member for member in self.fabric.members
                   if member is not self.absent or not member.pids() or self.chance.random() < 0.5]
        for member in filter(Member.pids, members):
            member.power_off()
        if self.chance.random() < 0.3:
            self.fabric.network.cut()
        elif self.chance.random() < 0.5:
            self.fabric.network.heal()
        self.chance.shuffle(members)
        for member in members:
            time.sleep(self.chance.choice(GAPS))
            member.power_on()
            self.faults["cold start"] += 1
        wait_until(lambda: self.fabric.serving(*self.fabric.members), "an OpenSM serves", TIMEOUT)
        self.fabric.network.heal()
