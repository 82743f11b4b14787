"""The status page, in Chromium."""

import http.server
import itertools
import json
import re
import threading

from cables import BY_HAND, CableTest, poll
from page_browser import Browser
from rig import STANDBY, fat_tree
from rig.dumps import gpu_cluster
from rig.shapes import rail_fabric

MARKUP = "<img src=x onerror=document.title='taken'><b id=evil>"


def a_bad_day(summary):
    """What /v1/links says of an uplink after a day, which a test cannot wait for."""
    guids = {node["name"]: node["guid"] for node in json.loads(summary)["switches"]}
    ends = [{"node": name, "port": port, "guid": guids[name], "host": None, "switch": True}
            for name, port in (("rack0002-rail0", 33), ("pod001-spine0", 2))]
    series = {"step_seconds": 3600, "errors": [0] * 10 + [100] + [0] * 12 + [60000],
              "drops": [0] * 20 + [1, 0, 0, 2]}
    return {"polled": "2026-01-31T03:07:14.250Z", "stale": False,
            "counts": {"links": 10368, "suspect": 0, "bad": 1},
            "links": [{"name": "rack0002-rail0/33 - pod001-spine0/2", "id": "rack0002-rail0/33",
                       "ends": ends, "state": "up", "verdict": "bad", "series": series,
                       "reason": "60000 symbol errors", "advice": "replace the cable"}]}


class Page(CableTest):
    def shows(self, selector, pattern):
        self.await_text(lambda: self.browser.text(selector), pattern)

    def assert_fits(self, width):
        self.browser.resize(width, 900)
        self.assertLessEqual(self.browser.value("document.documentElement.scrollWidth"), width)
        cut_off = self.browser.each("td, .tile", "(e.getBoundingClientRect().right > innerWidth || "
                                    "e.scrollWidth > e.clientWidth + 1) && e.innerText")
        self.assertEqual(list(filter(None, cut_off)), [])

    def finds(self, text, pattern):
        self.browser.type("#find", "nothing-is-called-so")
        self.shows("#found", "No host or switch")
        self.browser.type("#find", text)
        self.shows("#found", pattern)

    def test_it_follows_a_failover_and_keeps_descriptions_as_text(self):
        topology = fat_tree().replace('# "node005 mlx5_0"', f'# "{MARKUP}"')
        fabric = self.build(topology=topology.replace('# "spine02"', f'# "{MARKUP}"'),
                            options={"qos": {"rules": [{"min_gpus": 8, "class": "priority"}]}})
        browser = self.browser = Browser(fabric.scratch)
        sm1, sm2 = fabric.start()
        sm2.cli("topology", "show")  # discovers at once
        browser.sign_in(sm2.url, sm2.token("read"))
        self.shows("#verdict", r"rig\s*OK: subnet up, ready to fail over\s+Master sm1")
        self.shows("#members", r"sm1\s+master\s+15\s+heard\s+leaf01/1\s.*yes\s+sm2\s+standby")
        self.shows("#qos", r"(?s)80/20 verified.*priority\s+1\s+80%")
        self.shows("#groups .master", r"leaf01\s+5 adapters\s+sm1: master")
        self.assertEqual((len(browser.each("#groups .tile")), len(browser.each("line"))), (6, 8))

        sm1.power_off()
        self.shows("#members", r"sm1\s+down.*no: its supervisor is silent")
        self.shows("#timelines details[open]",
                   r"(?s)sm1 to sm2 \(link-lost\): [\d.]+ s without.*detected.*serving.*0 LIDs")
        self.shows("#groups .master", "sm2: master")
        self.shows("#verdict", "WARNING: subnet up, cannot fail over")

        sm2.cli("topology", "accept")
        lid = fabric.observer.port_info("leaf04").lid
        fabric.run("node001", ["ibportstate", str(lid), "1", "width", "1"])
        fabric.links.unplug("node013")
        fabric.links.plug("node013")
        sm2.cli("topology", "show", "--refresh")
        self.shows("#groups .faulty", r"leaf04\s+5 adapters\s+faulty link")

        fabric.plain_opensm("node005").await_state(STANDBY)
        self.shows("#members", "stranger, standby")
        self.shows("#groups .faulty", "leaf02")
        browser.type("#find", "onerror")
        self.shows("#found", "(?s)switch.*onerror")
        for part in "#members", "#problems", "#found":
            self.assertIn(MARKUP, browser.text(part))
        self.assertEqual(browser.each("img, #evil"), [])
        self.assertEqual(browser.value("document.title")[:11], "rig WARNING")
        self.assertNotIn("onerror", sm2.get("/metrics"))
        browser.click("[title^=leaf03]")
        self.assertIn("2 links to 2 switches. Hosts: node[009-012]", browser.text("#selection"))
        browser.screenshot("failover")
        self.assert_fits(390)
        browser.screenshot("failover-phone")

        sm2.stop_supervisor()
        self.shows("#stale:not([hidden])", "sm2 does not answer: it (cannot be reached|has been)")
        self.assertEqual(browser.each("#stale a", "e.href"),
                         [f"https://127.0.0.1:{sm1.port}/#find=onerror&switch=leaf03"])
        sm2.start()
        self.await_text(lambda: browser.each("#stale", "e.hidden"), "True")
        self.assertEqual(browser.complaints(), [])
        fetched = browser.value("performance.getEntriesByType('resource').map(e => e.name)")
        self.assertEqual({url.removeprefix(f"https://127.0.0.1:{sm2.port}").split("?")[0]
                          for url in fetched},
                         {"/v1/status", "/v1/events", "/v1/fabric/summary", "/v1/locate",
                          "/v1/links", "/v1/rails", "/v1/job-history"})

    def test_it_finds_every_port_and_shows_what_is_missing(self):
        fabric = self.build(topology=rail_fabric(racks=3, spines=3),
                            options={"topology": {"settle": "200ms"}})
        browser = self.browser = Browser(fabric.scratch)
        sm1, sm2 = fabric.start()
        sm2.cli("topology", "show")
        sm2.cli("link", "list", "--refresh")
        browser.open(f"{sm2.url}/#find=GPU06")
        gpu06 = "(?s)" + ".*".join(rf"gpu06 mlx5_{rail}/1\s+rack2-rail{rail}/2\s+active"
                                   for rail in range(4))
        self.shows("#found", gpu06)
        self.shows("#groups .found b", r"^(rack2-rail[0-3]\s?){4}$")
        self.finds(str(fabric.observer.port_info("gpu06-2").lid), gpu06)
        self.finds(hex(fabric.cabling.nodes["gpu06-3"].guid), gpu06)
        self.finds("sm1", r"sm1 mlx5_0/1\s+rack1-rail0/\d+\s+active")
        self.finds("pu1", "(?s)gpu10 .*gpu11 .*gpu12 ")
        browser.click("#found a")
        self.shows("#found", r"(?s)^rack3-rail0 switch.*2\s+gpu10 mlx5_0/1.*spine03/9.*unused")

        # What the reader has selected, focused and closed outlasts the changes below.
        browser.click("#timelines summary")
        browser.click("[title^=rack1-rail2]")
        browser.value("getSelection().selectAllChildren(document.querySelector('#members td'))")
        for node in "leaf12", "spine03", *(f"gpu06-{rail}" for rail in range(4)):
            fabric.links.unplug(node)
        fabric.links.unplug("spine01", 3)
        self.set_counters("leaf09", 2, SymbolErrorCounter=60000)
        sm2.cli("link", "list", "--refresh")
        self.shows("#verdict", "2 switches lost")
        self.shows("#links", r"bad\s+rack3-rail0/2 - gpu10 mlx5_0/1\s+60,000 errors, 0 drops")
        self.shows("#links td:nth-child(2)", r"^rack3-rail0/2 - .*\srack1-rail2/5 - spine01/3$")
        self.shows("#groups .faulty b", "^rack3-rail0$")
        self.shows("#links", re.escape(sm2.status()["links"]["summary"]))
        self.shows("#problems", "Problem:? +2 switches are lost")
        self.assertRegex(sm2.cli("status", check=False).stdout, "Problem:? +2 switches are lost")
        self.shows("#found", r"gpu10 mlx5_0/1\s+active.*bad: 60000 symbol errors")
        self.shows("#groups .missing b", r"^spine03\srack3-rail3$")
        self.shows("#fabric-facts", "switches missing: rack3-rail3, spine03; 1 host missing: gpu06")
        self.shows("#groups .suspect",
                   r"^spine01\s1 switch link down\srack1-rail2\s.*\s1 switch link down$")
        self.shows("#events", "gpu06")
        self.shows("[title^=rack2-rail2]", "1 adapter down")
        self.assertEqual(browser.value("[`${getSelection()}`, document.activeElement.dataset.key,"
                                       "document.querySelector('#timelines details').open]"),
                         ["sm1", "rack1-rail2", False])
        self.finds("gpu06", "(?s)not on the fabric.*" + gpu06[4:].replace("active", "down"))
        tiles, picture = (browser.each(part, "e.getBoundingClientRect().right")
                          for part in ("#groups .tile", "#picture"))
        self.assertAlmostEqual(max(tiles), picture[0], delta=2)
        browser.screenshot("rails")
        self.assert_fits(390)
        browser.screenshot("rails-phone")
        self.assertEqual(browser.complaints(), [])

    def visit(self, address, pattern, name):
        """In a new document, as whoever gets that address in a ticket does."""
        self.browser.open("about:blank")
        self.browser.open(address)
        self.shows("#view", pattern)
        self.browser.screenshot(name)
        self.assert_fits(390)
        self.browser.screenshot(f"{name}-phone")

    def test_a_slow_job_is_followed_to_its_links(self):
        fabric = self.build(topology=fat_tree(16, spines=3), options=BY_HAND)
        browser = self.browser = Browser(fabric.scratch)
        sm1, sm2 = fabric.start()
        poll(sm1)
        sm1.cli("job", "add", "4711", "--hosts", "node[005-012]")
        sm1.cli("job", "add", "other", "--hosts", "node[005-006,009]")
        sm1.cli("link", "disable", "spine03/4", "--reason", MARKUP)
        self.set_counters("leaf02", 3, SymbolErrorCounter=9000)
        self.congest(sm1, ("leaf03", 1), PortXmitDiscards=12000)
        self.set_counters("leaf03", 1, "PortCountersExtended", PortXmitData=3 * 10**8)
        self.congest(sm1, ("leaf03", 1), ("node005", 1), *((f"spine0{n}", 3) for n in (1, 2, 3)))
        browser.sign_in(sm2.url, sm2.token("read"))
        self.shows("#links", r"(?s)leaf02/3 - node006.*Since \d{4}-.*Jobs: 4711")
        self.shows("#links", f"Disabled by .*: {re.escape(MARKUP)}")
        self.shows("#busiest", r"starts at leaf03/1 and spreads to \d ports?, .*there: 4711, other")
        self.shows("#groups .congested b", r"^spine01\sspine02")
        browser.screenshot("congested")
        browser.click("#busiest a[href*='by=discards']")
        self.shows("#busiest", "No link shows any discards")

        self.finds("4711", "Job 4711: It met 2 link faults")
        browser.click("#found a[href='#job=4711']")
        self.visit(browser.value("location.href"),
                   r"(?s)Job 4711.*leaf03/1 waited up to.*12,000 packets; also there: other", "job")
        browser.click("#view a[href^='#link=leaf03']")
        self.shows("#view h2", "Link leaf03/1 - node009")
        sm1.cli("job", "remove", "other")
        self.visit(browser.value("location.href"),
                   r"(?s)suspect since \d{4}-.*to node009.*Jobs\s+4711\s+Earlier\s+other, from",
                   "link")
        self.assertEqual(len(browser.each("#view rect.wait")), 2)
        self.assertTrue(browser.each("#view rect.discards"))
        self.assertTrue(browser.each("#view text.time"))
        between_round_times = [(100, 900), (500, 4500), (61_000, 239_000)]
        for begins, ends in between_round_times:
            self.assertTrue(browser.value(f"timeTicks({begins}, {ends}, 300)"), (begins, ends))
        browser.type("#path-form [name=from]", "node005")
        browser.type("#path-form [name=to]", "node009")
        browser.click("#path-form button")
        self.visit(browser.value("location.href"),
                   r"(?s)P_Key 0xffff, SL 0.*Held up by leaf03/1.*Congestion starts here", "path")
        self.visit(f"{sm2.url}/#job=4711", "Cannot show that: .*token", "no-token")
        self.assertEqual((browser.each("img, #evil"), browser.complaints()), ([], []))

    def test_whatever_it_prints_is_found_and_the_journal_has_pages(self):
        fabric = self.build(members=3, options=BY_HAND)
        browser = self.browser = Browser(fabric.scratch)
        sm1, sm2, sm3 = fabric.start()
        sm3.cli("topology", "show")
        poll(sm1)
        for _ in range(15):
            sm1.cli("link", "clear", "leaf03/1")
        browser.open(sm3.url)
        guid = fabric.cabling.nodes["node006"].guid
        for text in ("node006 mlx5_0/1", f"H-{guid:016x}", "NODE[006-007]",
                     f"LID {self.lid('node006')}"):
            self.finds(text, r"node006 mlx5_0/1\s+leaf02/3")
        for text in "LEAF02/3", "leaf02/3 - node006 mlx5_0/1":
            self.finds(text, r"(?s)Link leaf02/3\s+leaf02 switch")

        newest = browser.each("#events tr", "e.dataset.key")
        browser.click("#events .pages a")
        self.shows("#events .pages", "Newest")
        self.assertEqual(len(newest), 25)
        self.assertLessEqual(len(set(newest) & set(browser.each("#events tr", "e.dataset.key"))), 5)
        browser.type("#journal-form [name=text]", "STARTS AS SM2")
        browser.click("#journal-form button")
        self.shows("#events table", r"^[^\n]*starts as sm2[^\n]*$")

        sm1.power_off()
        self.shows("#events", "What sm1 recorded is missing")
        self.shows("#members", r"sm1\s+down")
        sm3.stop_supervisor()
        self.shows("#stale", r"Try sm2 or sm1 \(which was silent\)")
        self.assertEqual(browser.complaints(), [])

    def serve_with(self, member, answers):
        """A proxy, below a prefix, that gives its own answers on some routes."""
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                path = self.path.removeprefix("/prefix")
                self.send_response(200)
                self.send_header("Content-Type", "text/html" if path == "/" else "application/json")
                self.end_headers()
                self.wfile.write((answers.get(path.split("?")[0]) or member.get(path)).encode())

            def log_message(self, *arguments):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/prefix/"

    def test_8000_hosts_fit_on_a_screen(self):
        fabric = self.build()
        browser = self.browser = Browser(fabric.scratch)
        (fabric.path / "large.txt").write_text(gpu_cluster(8192))
        summary = fabric.scratch.run(["smwarden", "topology", "show", "--from", "large.txt",
                                      "--json"]).stdout
        sm1, _ = fabric.start()
        answers = {"/v1/fabric/summary": summary, "/v1/links": json.dumps(a_bad_day(summary))}
        browser.open(self.serve_with(sm1, answers))
        self.shows("#fabric-facts", "8,192 hosts.* 392 switches in 3 tiers")
        self.assertEqual(len(browser.each("figure")), 1 + 16)
        self.assertIn("rack0017-rail0 to rack0032-rail0: 512 adapters", browser.each("figcaption"))
        self.assertLess(browser.each("#picture", "e.offsetHeight")[0], 700)
        boxes = browser.each("#groups .tile", "e.getBoundingClientRect()")
        self.assertEqual(len(boxes), 392)
        self.assertGreaterEqual(min(box["width"] for box in boxes), 15)
        self.assertFalse(any(a["left"] < b["right"] and a["top"] < b["bottom"]
                             and b["left"] < a["right"] and b["top"] < a["bottom"]
                             for a, b in itertools.combinations(boxes, 2)), "tiles overlap")
        self.shows("#groups .faulty", r"^! pod001-spine0\s! rack0002-rail0$")
        self.shows("#links", "60,100 errors, 3 drops in 24 h")
        low, high = browser.each("#links rect", "e.getBoundingClientRect()")
        self.assertTrue(low["x"] < high["x"] and 0 < low["height"] < high["height"])
        self.assertEqual(len(browser.each("#links circle")), 2)
        self.assertEqual(len(browser.each("line")), 1)
        browser.click("[title^=rack0129-]")
        self.assertIn("Hosts: gpu[04097-04128]", browser.text("#selection"))
        captions = browser.each("figcaption")[1:]
        self.assertEqual(captions, sorted(captions))
        self.assertEqual((len(browser.each("#groups .neighbor")), len(browser.each("line.chosen"))),
                         (8, 8))
        browser.screenshot("large")
        self.assert_fits(390)
        browser.each("[title^=rack0001-]", "(e.scrollIntoView(), e.click())")
        box, = browser.each("#selection", "e.getBoundingClientRect()")
        self.assertTrue(0 <= box["top"] < box["bottom"] <= 900, "the details are on the screen")
        browser.screenshot("large-phone")
        self.assertEqual(browser.complaints(), [])
