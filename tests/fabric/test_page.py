"""The status page, in Chromium."""

import http.server
import itertools
import threading

from page_browser import Browser
from rig import STANDBY, FabricTest, fat_tree
from rig.dumps import gpu_cluster

MARKUP = "<img src=x onerror=document.title='taken'><b id=evil>"


class Page(FabricTest):
    def shows(self, selector, pattern):
        self.await_text(lambda: self.browser.text(selector), pattern)

    def assert_fits(self, width):
        self.browser.resize(width, 900)
        self.assertLessEqual(self.browser.value("document.documentElement.scrollWidth"), width)

    def test_it_follows_a_failover_and_keeps_descriptions_as_text(self):
        topology = fat_tree().replace('# "node005 mlx5_0"', f'# "{MARKUP}"')
        fabric = self.build(topology=topology.replace('# "spine02"', f'# "{MARKUP}"'),
                            options={"qos": {"rules": [{"min_gpus": 8, "class": "priority"}]}})
        browser = self.browser = Browser(fabric.scratch)
        sm1, sm2 = fabric.start()
        sm2.cli("topology", "show")  # discovers at once
        browser.open(sm2.url)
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
        for part in "#members", "#problems", "#selection":
            self.assertIn(MARKUP, browser.text(part))
        self.assertEqual(browser.each("img, #evil, form"), [])
        self.assertEqual(browser.value("document.title"), "rig WARNING - smwarden")
        self.assertNotIn("onerror", sm2.get("/metrics"))
        browser.click("[title^=leaf03]")
        self.assertIn("2 links to 2 switches. Hosts: node[009-012]", browser.text("#selection"))
        browser.screenshot("failover")
        self.assert_fits(400)
        browser.screenshot("phone")

        sm2.stop_supervisor()
        self.shows("#stale:not([hidden])", "does not answer")
        sm2.start()
        self.await_text(lambda: browser.each("#stale", "e.hidden"), "True")
        self.assertEqual(browser.complaints(), [])
        fetched = browser.value("performance.getEntriesByType('resource').map(e => e.name)")
        self.assertEqual({url.removeprefix(sm2.url) for url in fetched},
                         {"/v1/status", "/v1/events?limit=12", "/v1/fabric/summary"})

    def serve_with_summary(self, member, summary):
        """A proxy, below a prefix, that puts another fabric in the member's place."""
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                path = self.path.removeprefix("/prefix")
                self.send_response(200)
                self.send_header("Content-Type", "text/html" if path == "/" else "application/json")
                self.end_headers()
                self.wfile.write((summary if "summary" in path else member.get(path)).encode())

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
        browser.open(self.serve_with_summary(sm1, summary))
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
        for host, found in (("gpu09000", "No host or switch"), ("gpu0033", "No host or switch"),
                            ("gpu00033", "^rack0002-"), ("gpu04100", "^rack0129-")):
            browser.type("#find", host)
            self.assertRegex(browser.text("#selection"), found)
        self.assertEqual((len(browser.each("#groups .neighbor")), len(browser.each("line"))),
                         (8, 8))
        browser.screenshot("large")
        self.assert_fits(400)
        self.assertEqual(browser.complaints(), [])
