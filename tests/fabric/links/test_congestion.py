"""The load of links, and where congestion starts."""

import json
import time
from datetime import datetime, timezone

from cables import BY_HAND, CableTest, events, links, poll, show
from rig import fat_tree, free_port, request, wait_until

EDR_BYTES_PER_SECOND = 12.5e9
LASTING = {"links": {"poll_interval": "never", "congested_after": "0s"}}


def now():
    return datetime.now(timezone.utc).isoformat()


def ranked(member, by, *words):
    return [link["id"] for link in links(member, "--by", by, "--limit", "2", *words)["links"]]


class Congestion(CableTest):
    def hops(self, source, target):
        """The ports that send on the way there."""
        tables = self.fabric.observer.tables()
        end, ports = (source, 1), []
        while end[0] != target:
            ports.append(end)
            node = self.fabric.cabling.nodes[end[0]].cables[end[1]][0]
            end = node, tables.forwarding.get(node, bytes(999))[tables.lids[target]]
        return ports

    def test_links_are_ranked_in_shares_of_time_and_rate_now_and_in_the_past(self):
        sm1, sm2 = self.start(options=BY_HAND)
        poll(sm1)
        began = now()
        self.set_counters("leaf03", 5, PortXmitWait=20 * 10**6, PortXmitDiscards=3)
        self.set_counters("node002", 1, PortXmitWait=10 * 10**6, PortXmitDiscards=40)
        self.set_counters("leaf04", 2, "PortCountersExtended", PortXmitData=10**7)
        listing = links(sm2, "--refresh", "--by", "wait")
        seconds, first = listing["period"]["seconds"], listing["links"][0]
        self.assertAlmostEqual(first["ends"][0]["load"]["wait_percent"],
                               100 * 8 * 20e6 / EDR_BYTES_PER_SECOND / seconds, delta=0.06)
        busiest = links(sm1, "--by", "traffic")["links"][0]
        self.assertEqual(busiest["id"], "leaf04/2")
        self.assertAlmostEqual(busiest["ends"][0]["load"]["traffic_percent"],
                               100 * 4 * 1e7 / EDR_BYTES_PER_SECOND / seconds, delta=0.1)
        self.assertEqual(ranked(sm1, "wait"), ["leaf03/5", "leaf01/3"])
        self.assertEqual(ranked(sm1, "discards"), ["leaf01/3", "leaf03/5"])
        self.assertRegex(sm1.cli("link", "list", "--by", "discards").stdout,
                         r"DISCARDS.*\nnode002 mlx5_0/1 +leaf01/3 +4xEDR +\S+% +\S+% +40 +suspect")

        ended = listing["polled"]
        wait_until(lambda: len(list((sm2.state_dir / "links").iterdir())) == 2, "sm2 keeps both")
        self.congest(sm1, ("leaf02", 2))
        self.assertEqual(ranked(sm1, "wait")[0], "leaf02/2")
        self.assertEqual(ranked(sm1, "wait", "--since", began), ["leaf02/2", "leaf03/5"])
        for kept in (sm1.state_dir / "links").iterdir():
            kept.unlink()
        self.assertEqual(ranked(sm1, "wait", "--since", began, "--until", ended),
                         ["leaf03/5", "leaf01/3"])
        self.refuses(sm1, "link", "list", "--until", "2020-01-01", because="no two polls enclose")
        self.refuses(sm1, "link", "list", "--by", "speed", because="wait, discards or traffic")

    def test_discards_are_a_fault_unless_the_link_went_down(self):
        sm1, _ = self.start(options=BY_HAND)
        poll(sm1)
        self.set_counters("leaf03", 5, PortXmitDiscards=1)
        self.set_counters("leaf03", 1, PortXmitDiscards=500, LinkDownedCounter=1)
        self.fabric.links.unplug("node013")
        self.set_counters("leaf04", 1, PortXmitDiscards=500)
        self.assertEqual(poll(sm1), {"leaf03/5": ("suspect", "discards")})
        sm1.cli("link", "clear", "leaf03/5")
        self.assertEqual(poll(sm1), {})

    def test_a_wait_counter_that_is_full_gives_no_figure(self):
        sm1, _ = self.start(options=BY_HAND)
        self.set_counters("leaf03", 5, PortXmitWait=2**32 - 1)
        poll(sm1)
        poll(sm1)
        load = show(sm1, "leaf03/5")["ends"][0]["load"]
        self.assertEqual((load["wait_percent"], load["wait_is_capped"]), (None, True))
        self.assertIn("The wait of 1 port is not known",
                      sm1.cli("link", "list", "--by=wait").stdout)

    def test_it_is_traced_to_where_it_starts_and_named_while_it_lasts(self):
        sm1, sm2 = self.start(topology=fat_tree(16, spines=3), options=LASTING)
        sm1.cli("job", "add", "incast", "--hosts", "node[001,005,009]")
        sm1.cli("job", "add", "apart", "--hosts", "node[013-014]")
        tree = {*self.hops("node001", "node009"), *self.hops("node005", "node009")}
        self.congest(sm1, *tree, ("leaf04", 3))
        found = [(each["port"], each["spread"], each["jobs"])
                 for each in links(sm1, "--by", "wait")["congestion"]]
        self.assertEqual(found, [("leaf03/1", len(tree) - 1, ["incast"]), ("leaf04/3", 0, [])])
        self.await_text(lambda: sm2.cli("status").stdout,
                        r"congestion starts at leaf03/1 \(.*spreads to 5 ports; jobs: incast")
        for path in "/v1/status", "/v1/links?by=wait", "/v1/links/show?link=leaf03/1":
            status, text = request("GET", sm2.url + path)
            self.assertEqual((status, "leaf03/1" in text, "incast" in text), (200, True, False))
        self.assertEqual(sm2.metrics()['smwarden_congestion_origins{cluster="rig"}'], 2)

        # A full link hardly waits itself.
        *before, bottleneck, _ = self.hops("node001", "node009")
        for port in before:
            self.set_counters(*port, PortXmitWait=0)
        poll(sm1)
        self.assertEqual([event["level"] for event in events(sm1, "congestion")],
                         ["warning", "info"])
        for port in before:
            self.set_counters(*port, PortXmitWait=2 * 10**9)
        self.set_counters(*bottleneck, "PortCountersExtended", PortXmitData=10**12)
        origin, = links(sm1, "--by", "wait", "--refresh")["congestion"]
        self.assertEqual((origin["port"], origin["spread"]), ("{}/{}".format(*bottleneck), 2))

    def test_a_burst_is_no_lasting_congestion(self):
        sm1, _ = self.start(options={"links": {"poll_interval": "never", "congested_after": "40s"}})
        began = time.monotonic()
        self.congest(sm1, ("leaf03", 1))
        origin, = links(sm1, "--by", "wait")["congestion"]
        self.assertEqual(origin["lasting"], time.monotonic() - began > 40)
        self.assertEqual(sm1.status()["links"]["congested"], origin["lasting"])

    def test_a_link_shows_its_waits_and_its_past_jobs(self):
        sm1, sm2 = self.start(options=BY_HAND)
        sm1.cli("job", "add", "4711", "--hosts", "node[005-012]")
        sm1.cli("job", "add", "4713", "--hosts", "node[009-012]")
        self.congest(sm1, ("leaf03", 5))
        for job in "4711", "4713":
            sm1.cli("job", "remove", job)
        poll(sm1)
        later = now()
        poll(sm1)
        text = sm2.cli("link", "show", "leaf03/5").stdout
        self.assertRegex(text, r"Jobs +none that is running\nEarlier +job 4711, from .*\n\n")
        self.assertRegex(text, r"up +4xEDR +0 +0 +0 +\S+% +[1-9]\S+%\n")
        recent = json.loads(sm1.cli("link", "show", "leaf03/5", "--since", later, "--json").stdout)
        self.assertEqual((len(recent["history"]), recent["past_jobs"]), (1, []))

    def test_qos_show_says_whether_the_classes_compete(self):
        sm1, _ = self.start(options={**BY_HAND, "qos": {
            "rules": [{"min_gpus": 8, "class": "priority"}],
            "agent_url": f"http://127.0.0.1:{free_port()}"}})
        wait_until(lambda: sm1.status()["qos"]["recoloring"], "recoloring begins")
        sm1.cli("job", "add", "big", "--gpus", "8", "--hosts", "node[005,009-010]")
        sm1.cli("job", "add", "small", "--hosts", "node[006,009]")
        for ports, verdict in (((), "nowhere: no port"), ([("leaf03", 2)], "nowhere: no jobs"),
                               ([("leaf03", 1)], "at 1 of 1 busy port, such as leaf03/1")):
            self.congest(sm1, *ports)
            self.assertIn(f"the classes compete {verdict}", sm1.cli("qos", "show").stdout)
