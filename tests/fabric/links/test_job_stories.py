"""What `job history` says lay on a job's routes, judged by the switches' own tables."""

import os
import random
import time

from cables import BY_HAND, CableTest, poll, show, story
from rig import fat_tree, wait_until

UPLINKS = [("leaf02", port) for port in range(6, 10)]


def faulty_links(job):
    return {link for fault in job["faults"] for link in fault["links"]}


class Stories(CableTest):
    def test_each_job_gets_what_lay_on_its_routes_while_it_ran_with_no_qos(self):
        sm1, sm2 = self.start(topology=fat_tree(16, spines=4), options=BY_HAND)
        poll(sm1)
        for job, hosts in ("4711", "node[005-012]"), ("4712", "node[006-010]"), \
                          ("4713", "node[013-016]"):
            sm2.cli("job", "add", job, "--hosts", hosts)
        self.set_counters("leaf04", 6, SymbolErrorCounter=9000)
        self.congest(sm1, *UPLINKS, PortXmitDiscards=12000)
        for job in "4711", "4713":
            sm2.cli("job", "remove", job)
        poll(sm1)
        sm1.cli("link", "disable", "leaf03/5", "--reason", "maintenance")
        self.fabric.links.unplug("node011")
        self.await_text(sm1.journal, "node011 mlx5_0/1 went down")

        slow, calm = story(sm2, "4711"), story(sm2, "4713")
        self.assertEqual([(port["port"], port["discards"]) for port in slow["congestion"]],
                         [(f"leaf02/{port}", 12000) for _, port in UPLINKS])
        self.assertEqual({link.split()[0] for link in faulty_links(slow)},
                         {f"leaf02/{port}" for _, port in UPLINKS})
        self.assertEqual(slow["other_jobs"], ["4712"])
        self.assertRegex(sm2.cli("job", "history", "4711").stdout.splitlines()[0],
                         r"^It met 4 link faults.*4 congested ports \(leaf02/6 waited \d+% of the "
                         "time and discarded 12000 packets")
        self.assertEqual(calm["answer"], "No fault, congestion or failover lay on its routes.")
        self.assertNotIn("link_disabled", [fault["kind"] for fault in story(sm2, "4712")["faults"]])
        self.assertNotIn("smwarden_qos_host_behind_seconds{", sm1.get("/metrics"))

    def test_a_new_leader_goes_on_and_says_what_it_does_not_know(self):
        sm1, sm2 = self.start(options=BY_HAND)
        poll(sm1)
        self.set_counters("leaf03", 1, SymbolErrorCounter=9000)
        poll(sm1)
        sm1.cli("job", "add", "long", "--hosts", "node[005-012]")
        sm1.cli("job", "add", "elsewhere", "--hosts", "gpu[1-4]")
        self.await_text(lambda: story(sm2, "long")["answer"], "1 link fault.*No poll has measured")
        self.assertEqual(story(sm2, "elsewhere")["answer"], "None of its hosts is on this subnet.")
        self.congest(sm1, ("leaf02", 6))
        self.fabric.await_ready()
        sm1.kill_opensm()
        self.assertIs(self.fabric.await_ready(), sm2)
        self.congest(sm2, ("leaf03", 5))
        job = story(sm1, "long")
        self.assertEqual(({port["port"] for port in job["congestion"]}, len(job["failovers"]),
                          job["routes"]["known"]), ({"leaf02/6", "leaf03/5"}, 1, "yes"))

    def test_the_answer_names_what_was_not_seen(self):
        sm1, sm2 = self.start(options=BY_HAND)
        poll(sm1)
        for job, hosts in ("died", "node[005,009]"), ("half", "node015,nod016"):
            sm1.cli("job", "add", job, "--hosts", hosts)
        poll(sm1)
        self.set_counters("leaf03", 1, SymbolErrorCounter=9000)
        sm1.cli("job", "remove", "died")
        self.assertEqual(story(sm2, "died")["answer"],
                         "Nothing was found. No poll has covered its last moments yet.")
        poll(sm1)
        self.assertEqual([fault["when"] for fault in story(sm2, "died")["faults"]], ["after"])
        self.assertEqual(story(sm2, "half")["answer"],
                         "Nothing was found. This subnet lacks nod016.")
        self.fabric.await_ready()
        sm1.power_off()
        self.await_text(lambda: sm2.cli("job", "history", "half", check=False).stdout,
                        "^It met 1 failover.*What sm1 recorded is missing")

    def test_time_with_no_supervisor_is_named(self):
        members = sm1, _ = self.start(options={"links": {"poll_interval": "200ms"}})
        sm1.cli("job", "add", "long", "--hosts", "node[005-012]")
        self.await_text(lambda: story(sm1, "long")["answer"], "^No fault")
        for member in reversed(members):
            member.stop_supervisor()
        stopped = time.monotonic()
        wait_until(lambda: time.monotonic() > stopped + 12, "the last poll is stale")
        for member in members:
            member.start()
        self.fabric.await_ready()
        self.await_text(lambda: story(sm1, "long")["answer"],
                        r"No member polled for \d.* of its run")
        self.assertGreater(story(sm1, "long")["routes"]["unwatched_seconds"], 12)
        sm1.cli("job", "add", "later", "--hosts", "node[005-012]")
        self.await_text(lambda: story(sm1, "later")["answer"], "^No fault")

    def test_a_poll_after_a_reroute_counts_for_the_old_routes_too(self):
        sm1, _ = self.start(topology=fat_tree(16, spines=3), options=BY_HAND)
        poll(sm1)
        sm1.cli("job", "add", "moved", "--hosts", "node[006,010]")
        uplink, = (end for end in self.fabric.observer.tables().ports_among(["node006", "node010"])
                   if end[0] == "leaf03" and end[1] > 4)
        poll(sm1)
        self.set_counters(*uplink, PortXmitWait=2 * 10**9)
        sm1.cli("link", "disable", "{}/{}".format(*uplink), "--reason", "hot")
        poll(sm1)
        self.assertEqual([port["port"] for port in story(sm1, "moved")["congestion"]],
                         ["{}/{}".format(*uplink)])

    def test_routes_that_were_not_recorded_are_not_known(self):
        sm1, _ = self.start(options=BY_HAND)
        sm1.cli("job", "add", "old", "--hosts", "node[009-012]")
        poll(sm1)
        self.set_counters("leaf03", 5, SymbolErrorCounter=9000)
        poll(sm1)
        sm1.cli("job", "remove", "old")
        records = sm1.state_dir / "jobs.jsonl"
        self.await_text(records.read_text, '"ended"')
        sm1.stop_supervisor()
        records.write_text("".join(line for line in records.read_text().splitlines(True)
                                   if '"kind":"routed"' not in line and '"kind":"met"' not in line))
        sm1.start()
        self.fabric.await_ready()
        self.assertRegex(sm1.cli("job", "history", "old").stdout,
                         r"(?s)routes are not known.*leaf03/5.*whether its routes crossed it is "
                         "not known.*Congestion +not measured")


class ManyJobs(CableTest):
    """Twenty jobs come and go on 640 hosts, among hot ports, errors and pulled cables."""

    def name(self, end):
        node = self.fabric.cabling.nodes[end[0]]
        return f"{end[0]}/{end[1]}" if node.is_switch else f"{node.description}/{end[1]}"

    def ends_of(self, end):
        return frozenset([end, self.fabric.cabling.nodes[end[0]].cables[end[1]]])

    def look(self):
        """Notes each running job's routes, and the sick links and other jobs that lie on them."""
        tables = self.fabric.observer.tables()
        self.routes = {job: tables.ports_among(self.hosts[job]) for job in self.running}
        for job, ports in self.routes.items():
            self.faults[job] |= {link for link in self.sick if link & ports}
            self.others[job] |= {other for other, theirs in self.routes.items()
                                 if other != job and theirs & ports}
        poll(self.sm1)

    def some_port(self, between_switches=False):
        """Half lie on some job's routes."""
        used = sorted(set().union(*self.routes.values()))
        while True:
            end = self.random.choice(self.random.choice([used, self.ports]))
            link = self.ends_of(end)
            if link not in self.spent and (not between_switches or all(
                    self.fabric.cabling.nodes[node].is_switch for node, _ in link)):
                self.spent.add(link)
                return end

    def change_jobs(self):
        for job in self.random.sample(self.running, len(self.running) // 3):
            self.running.remove(job)
            self.sm2.cli("job", "remove", job)
        for job in map(str, range(len(self.hosts), len(self.hosts) + 4)):
            first = self.random.randrange(len(self.nodes) - 96)
            self.hosts[job] = self.random.sample(self.nodes[first:][:self.random.choice([24, 96])],
                                                 self.random.choice([2, 4, 16]))
            self.faults[job], self.hot[job], self.others[job] = set(), set(), set()
            self.running.append(job)
            self.sm2.cli("job", "add", job, "--hosts", ",".join(self.hosts[job]))
        self.look()

    def plant(self):
        hot = {self.some_port() for _ in range(6)}
        for end in self.some_port(), self.some_port():
            self.set_counters(*end, SymbolErrorCounter=self.random.choice([20, 9000]))
            self.sick.add(self.ends_of(end))
        self.congest(self.sm1, *hot)
        for job, ports in self.routes.items():
            self.hot[job] |= hot & ports
        self.look()
        mended = self.random.choice(sorted(map(sorted, self.sick)))
        self.sm1.cli("link", "clear", self.name(mended[0]))
        self.sick.remove(frozenset(mended))

    def settle(self, end, state):
        wait_until(lambda: show(self.sm1, self.name(end))["state"] == state, f"it is {state}")
        self.fabric.await_routed()
        self.await_quiet(self.sm1)
        self.fabric.await_ready()
        self.look()

    def pull_a_cable(self):
        end = self.some_port(between_switches=True)
        for job, ports in self.routes.items():
            self.faults[job] |= {self.ends_of(end)} if self.ends_of(end) & ports else set()
        self.fabric.links.unplug(*end)
        self.settle(end, "down")
        self.fabric.links.plug(*end)
        self.settle(end, "up")

    def test_each_story_has_what_lay_on_its_routes_and_nothing_else(self):
        self.random = random.Random(os.environ.get("RIG_SEED", "1"))
        self.sm1, self.sm2 = self.start(topology=fat_tree(640), options=BY_HAND)
        cabling = self.fabric.cabling
        self.nodes = sorted(host for host in cabling.hosts() if host.startswith("node"))
        self.ports = [(node, port) for node in [*cabling.switches(), *self.nodes]
                      for port in cabling.nodes[node].cables]
        self.hosts, self.faults, self.hot, self.others = {}, {}, {}, {}
        self.running, self.sick, self.spent = [], set(), set()
        self.sm1.cli("topology", "show")
        poll(self.sm1)
        for _ in range(5):
            self.change_jobs()
            self.plant()
            self.pull_a_cable()
        for job in self.hosts:
            told = story(self.sm2, job)
            self.assertEqual(
                ({frozenset(link.split(" - ")) for link in faulty_links(told)},
                 {port["port"] for port in told["congestion"]}, set(told["other_jobs"])),
                ({frozenset(map(self.name, link)) for link in self.faults[job]},
                 set(map(self.name, self.hot[job])), self.others[job]), f"job {job}")
        for met in self.faults, self.hot, self.others:
            self.assertTrue(5 <= sum(map(bool, met.values())) < len(self.hosts) == 20, met)
