"""Tenants by host name, judged by the keys that the ports hold."""

import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from rig import fat_tree, wait_until
from test_apply import ISOLATING, ApplyTest

# node012 calls itself node002.
WITH_NAMESAKE = fat_tree(16).replace("node012 mlx5_0", "node002 mlx5_0")


def ask(member, *words):
    return json.loads(member.cli(*words, "--json", check=False).stdout)


def partitions(member):
    return member.cli("config", "show", "partitions.conf").stdout


class Commands(ApplyTest):
    def test_tenants_on_a_fabric_without_partitions_stay_apart(self):
        self.build()
        for member in self.fabric.members:
            member.configure(partitions="")
        sm1, sm2 = self.fabric.start()
        said = sm2.cli("tenant", "add", "red", "--hosts", "NODE[002-003]").stdout
        self.assertIn("red is a new tenant, with the P_Key 0x0010", said)
        self.assertIn("red (0x0010): from no member to full: node002 mlx5_0, node003 mlx5_0", said)
        sm1.cli("tenant", "add", "blue", "--pkey", "0x8042", "--hosts", "node005",
                "--hosts", "node006")
        tables = self.fabric.observer.tables()
        self.assertEqual([tables.pkeys[host] for host in ("node002", "node005", "node009")],
                         [{0x7fff, 0x8010}, {0x7fff, 0x8042}, {0xffff}])
        self.assertEqual([tables.index_0["node003"], tables.index_0["node006"]], [0x8010, 0x8042])
        self.assertEqual([(tenant["name"], tenant["pkey"], tenant["hosts"])
                          for tenant in ask(sm2, "tenant", "list")["tenants"]],
                         [("red", "0x0010", "node[002-003]"), ("blue", "0x0042", "node[005-006]")])
        self.assertRegex(sm2.cli("tenant", "show", "red").stdout,
                         f"{self.guid('node003'):#018x} +full +node003")
        self.fail_over()
        self.assertEqual(self.fabric.observer.tables().moved_since(tables), [])
        sm2.cli("tenant", "remove", "red", "--hosts", "node002")
        sm2.cli("tenant", "remove", "blue")
        tables = self.fabric.observer.tables()
        self.assertEqual([(tables.pkeys[host], tables.index_0[host])
                          for host in ("node002", "node003", "node005")],
                         [({0x7fff}, 0x7fff), ({0x7fff, 0x8010}, 0x8010), ({0x7fff}, 0x7fff)])
        sm1.cli("config", "rollback")
        self.assertEqual(self.pkeys("node005"), {0x7fff, 0x8042})

    def test_an_order_can_be_repeated_and_a_mistyped_one_changes_nothing(self):
        sm1, sm2 = self.start(partitions=ISOLATING)
        for words in (("add", "red", "--hosts", "node[002-003]"),
                      ("remove", "red", "--hosts", "node003"),
                      ("add", "blue", "--hosts", "node005"), ("remove", "blue")):
            sm2.cli("tenant", *words)
            history = sm2.cli("config", "history").stdout
            self.assertIn(f"tenant {' '.join(words)} (in force)", history)
            self.assertIn("Nothing changes", sm2.cli("tenant", *words).stdout)
            self.assertEqual(sm2.cli("config", "history").stdout, history)
        for words, why in ((("add", "red", "--hosts", "node[012-099]"),
                            r"called node\[0\d\d-099\]"),
                           (("add", "red", "--hosts", "node00"), "no host .* node00;"),
                           (("add", "red", "--hosts", "leaf01"), "no host"),
                           (("add", "red", "--hosts", "node005", "--pkey", "0x11"),
                            "has the P_Key 0x0010"),
                           (("add", "green", "--hosts", "node005", "--pkey", "0x10"),
                            "P_Key of red"),
                           (("add", "Default", "--hosts", "node005"), "is no tenant"),
                           (("add", "a;b", "--hosts", "node005"), "name has 1 to"),
                           (("remove", "red", "--hosts", ""), "is empty"),
                           (("remove", "red", "--hosts", "node002,nod3"), "called nod3"),
                           (("remove", "rde"), "no tenant rde")):
            self.refuses(sm2, "tenant", *words, because=why)
        self.assertIn("to no member: node002",
                      sm2.cli("tenant", "remove", "red", "--dry-run").stdout)
        self.assertEqual((sm1.cli("config", "history").stdout, self.pkeys()),
                         (history, {0x7fff, 0x8010}))

    def test_the_sites_lines_and_comments_stay_and_plain_opensm_reads_the_result(self):
        sm1, = self.build(members=1).members
        a, b, c, d = (f"{self.guid(f'node00{number}'):#x}" for number in (2, 3, 4, 5))
        sm1.configure("qos TRUE",
                      f"# ours\n{ISOLATING}red=0x10, sl=2, defmember=full : {a}, {b}, # two\n"
                      f"  {c};\n# the end\nstore=0x20 : {d}=full")
        self.fabric.start()
        sm1.cli("tenant", "remove", "red", "--hosts", "node002,node004")
        sm1.cli("tenant", "add", "red", "--hosts", "node006")
        sm1.cli("tenant", "add", "blue", "--hosts", "node007")
        self.assertEqual(partitions(sm1), (
            f"# ours\n{ISOLATING}red=0x10, sl=2, defmember=full : {b}, # two\n  NONE;\n"
            f"red=0x0010, sl=2 : {self.guid('node006'):#018x}=full; # host node006\n"
            f"# the end\nstore=0x20 : {d}=full\n    NONE;\n"
            "blue=0x0021, ipoib, indx0, mtu=4, rate=3 : NONE;\n"
            f"blue=0x0021, indx0 : {self.guid('node007'):#018x}=full; # host node007\n"))
        self.assertEqual(self.fabric.observer.path_sl("node003", "node006", 0x10), 2)
        keys, text = self.fabric.observer.tables().pkeys, partitions(sm1)
        sm1.cli("tenant", "remove", "red")
        self.assertIn(f"# ours\n{ISOLATING}# two\n# the end\n", partitions(sm1))
        sm1.kill_supervisor()
        sm1.kill_opensm()
        plain = self.fabric.plain_opensm(sm1.host)
        plain.configure(partitions=text)
        self.fabric.await_master(plain.start())
        self.assertEqual(self.fabric.observer.tables().pkeys, keys)

    def test_no_other_partition_gets_another_key(self):
        sm1, = self.build(members=1).members
        sm1.configure(partitions=f"{ISOLATING}a : {self.guid('node002'):#x}=full;\nb : ALL=full;\n")
        self.fabric.start()
        self.refuses(sm1, "tenant", "remove", "a", because="b .* has no P_Key")
        self.refuses(sm1, "tenant", "remove", "b", "--hosts", "node002", because="by ALL")

    def test_the_doctor_says_what_tenants_rest_on(self):
        def findings():
            return [found["text"] for found in ask(sm1, "doctor")["findings"]
                    if found["check"] == "tenants"]

        sm1, = self.start(members=1)
        self.assertEqual(findings(), [])
        sm1.cli("tenant", "add", "red", "--hosts", "node002")
        self.assertRegex(str(findings()),
                         "no M_Key.*sm_key is OpenSM's default.*sa_key.*in no tenant")


class Rails(ApplyTest):
    def test_a_tenant_has_one_key_on_every_rail_and_a_bad_name_changes_none(self):
        def on_all(*words):
            return self.fabric.run("sm1", ["smwarden", "-c", etc, "tenant", *words, "--all"], False)

        def keys():
            return [rail.fabric.observer.tables().pkeys["node002"] for rail in rails]

        rails = [self.start(members=1, topology=fat_tree(hosts, members=1), partitions=ISOLATING,
                            options={"cluster": f"rail{hosts}"})[0] for hosts in (16, 8)]
        (etc := self.fabric.path / "etc").mkdir()
        for number, rail in enumerate(rails):
            (etc / f"rail{number}.yaml").symlink_to(rail.config)
        rails[1].cli("tenant", "add", "own", "--hosts", "node003")
        self.assertRegex(on_all("add", "red", "--hosts", "node002,node016").stderr,
                         "rail8: no host .*node016")
        self.assertEqual(keys(), [{0x7fff}] * 2)
        self.assertEqual(on_all("add", "red", "--hosts", "node002").returncode, 0)
        self.assertEqual(keys(), [{0x7fff, 0x8011}] * 2)
        self.assertRegex(on_all("list").stdout, "(?s)rail16 +red +0x0011.*rail8 +red +0x0011")
        self.assertEqual(on_all("remove", "red").returncode, 0)
        self.assertEqual(keys(), [{0x7fff}] * 2)


class Names(ApplyTest):
    def begin(self):
        self.build(topology=WITH_NAMESAKE, partitions=ISOLATING).links.unplug("node012")
        sm1, sm2 = self.fabric.start()
        sm1.cli("topology", "show")
        sm1.cli("tenant", "add", "red", "--hosts", "node002")
        return sm1, sm2

    def test_a_host_that_takes_anothers_name_gets_nothing(self):
        sm1, sm2 = self.begin()
        self.fabric.links.plug("node012")
        self.fabric.await_routed()
        sm1.cli("topology", "show")
        self.refuses(sm2, "tenant", "add", "red", "--hosts", "node002", because="ambiguous")
        self.fabric.links.unplug("node002")
        self.await_text(lambda: sm2.cli("locate", "node002").stdout, "down")
        self.refuses(sm2, "tenant", "add", "red", "--hosts", "node002", because="has moved")
        self.assertEqual(self.pkeys("node012"), {0x7fff})
        sm2.cli("topology", "accept", "node002")
        sm2.cli("tenant", "add", "red", "--hosts", "node002")
        self.fabric.links.plug("node002")
        self.fabric.await_routed()
        self.assertEqual([self.pkeys("node012"), self.pkeys()], [{0x7fff, 0x8010}, {0x7fff}])

    def test_a_replaced_adapter_is_a_problem_that_gives_the_command(self):
        sm1, sm2 = self.begin()
        self.fabric.links.recable("node012", self.fabric.cabling.switch_port("node002"))
        self.await_text(sm2.check, "WARNING.*node002 has another adapter")
        self.assertIn("smwarden tenant add red --hosts node002", sm2.cli("status").stdout)
        self.assertRegex(sm2.cli("topology", "diff").stdout,
                         f"node002 got another adapter.*{self.guid('node012'):x}")
        self.assertEqual(self.pkeys("node012"), {0x7fff})
        self.assertEqual(sm2.metrics()['smwarden_tenant_hosts_lost{cluster="rig"}'], 1)
        sm2.cli("tenant", "add", "red", "--hosts", "node002")
        self.assertEqual(self.pkeys("node012"), {0x7fff, 0x8010})
        self.assertNotIn(f"{self.guid('node002'):x}", partitions(sm2))
        wait_until(lambda: "another adapter" not in sm2.check(), "the problem ends")

    def test_a_host_that_is_off_can_be_added_and_removed(self):
        sm1, _ = self.begin()
        for host in "node002", "node003":
            self.fabric.links.unplug(host)
        self.await_text(lambda: sm1.cli("locate", "node003").stdout, "not on the fabric")
        sm1.cli("tenant", "add", "red", "--hosts", "node003")
        self.assertIn("red is taken from 1 port not on the fabric",
                      sm1.cli("tenant", "remove", "red", "--hosts", "node002").stdout)
        for host in "node002", "node003":
            self.fabric.links.plug(host)
        wait_until(lambda: [self.pkeys(), self.pkeys("node003")] == [{0x7fff}, {0x7fff, 0x8010}],
                   "both are back")

    def test_locate_fails_unless_every_name_is_whole(self):
        sm1, = self.start(members=1)
        self.refuses(sm1, "locate", "node[002-003,998-999]", "--json",
                     because=r"called node\[998-999\]")
        self.assertFalse(ask(sm1, "locate", "node[002,999]")["exact"])
        self.refuses(sm1, "locate", "node00", because="only contain it")


class Load(ApplyTest):
    """Clients change tenants through all members, while masters fail. Each has hosts of its own."""

    CHANGES = int(os.environ.get("RIG_TENANT_CHANGES", 40))
    CLIENTS = [[f"node{number:03}" for number in range(first, first + 3)]
               for first in (1, 4, 7, 10)]
    KEYS = {"red": 0x8010, "blue": 0x8020}

    def client(self, hosts):
        """Returns the memberships that each host may have in the end, and the outcomes."""
        dice, outcomes = random.Random(hosts[0]), []
        possible = {(host, name): {False} for host in hosts for name in self.KEYS}
        while len(outcomes) < self.CHANGES // len(self.CLIENTS):
            name, some = dice.choice(list(self.KEYS)), dice.sample(hosts, 2)
            adds = dice.random() < 0.6
            member = dice.choice([member for member in self.fabric.members if member.status()])
            task = ask(member, "tenant", "add" if adds else "remove", name,
                       "--hosts", ",".join(some))
            outcomes.append(outcome := task["result"]["outcome"])
            for host in some if outcome in ("in force", "unknown") else ():
                before = possible[host, name] if outcome == "unknown" else set()
                possible[host, name] = {adds} | before
        return possible, outcomes

    def fail_masters(self, stop):
        dice, count = random.Random(1), 0
        while not stop.wait(1 + 3 * dice.random()):
            master, count = self.fabric.await_ready(), count + 1
            if dice.random() < 0.5:
                master.kill_opensm()
            else:
                master.power_off()
                self.fabric.await_master(*set(self.fabric.members) - {master})
                master.power_on()
        return count

    def test_the_fabric_ends_with_what_was_acknowledged(self):
        self.start(members=3, topology=fat_tree(20, 3), partitions=ISOLATING + "".join(
            f"{name}={key:#x} : NONE;\n" for name, key in self.KEYS.items()))
        stop = threading.Event()
        with ThreadPoolExecutor(5) as pool:
            failures = pool.submit(self.fail_masters, stop)
            try:
                results = list(pool.map(self.client, self.CLIENTS))
            finally:
                stop.set()
        self.await_quiet(self.fabric.await_ready())
        keys = self.fabric.observer.tables().pkeys
        outcomes = [outcome for _, some in results for outcome in some]
        print(f"{failures.result()} failovers:",
              {name: outcomes.count(name) for name in set(outcomes)})
        self.assertEqual([(host, name) for possible, _ in results
                          for (host, name), states in possible.items()
                          if (self.KEYS[name] in keys[host]) not in states], [])
        self.assertGreater(failures.result(), 1)
        self.assertGreater(outcomes.count("in force"), len(outcomes) / 4)
