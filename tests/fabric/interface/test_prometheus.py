"""The metrics, the alert rules and the dashboard, against a real Prometheus."""

import json
import os
import re
import subprocess
import unittest
import urllib.parse
import urllib.request

from cables import CableTest, poll
from rig import ROOT, fat_tree, free_port, wait_until

REFERENCE = ROOT / "docs/reference"
RULES = ROOT / "etc/prometheus/alerts.yml"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def families(text):
    return set(re.findall(r"^# TYPE (\w+)", text, re.M))


class Rules(unittest.TestCase):
    def test_promtool_passes_the_files(self):
        for words in ("check", "config", "prometheus.yml"), ("test", "rules", "alerts_test.yml"):
            # Each case makes a database, and would wait for the disk.
            result = subprocess.run(["promtool", *words], cwd=RULES.parent, text=True,
                                    capture_output=True, env={**os.environ, "TMPDIR": "/dev/shm"})
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_each_alert_has_a_case_and_a_runbook_entry(self):
        alerts = re.findall(r"alert: (\w+)", RULES.read_text())
        self.assertEqual(re.findall(r"runbook_url: .*/runbook.md#(\w+)", RULES.read_text()),
                         [alert.lower() for alert in alerts])
        self.assertEqual(re.findall(r"^## (Smwarden\w+)$", (REFERENCE / "runbook.md").read_text(),
                                    re.M), alerts)
        self.assertEqual(re.findall(r"^ +alertname: (\w+)",
                                    RULES.with_name("alerts_test.yml").read_text(), re.M), alerts)


class Scraping(CableTest):
    def start_prometheus(self, members):
        config = RULES.with_name("prometheus.yml").read_text()
        for member in members:
            config = config.replace(f"{member.name}:9470", f"127.0.0.1:{member.port}")
        path, self.address = self.fabric.path, f"127.0.0.1:{free_port()}"
        (path / "prometheus.yml").write_text(
            "global: {evaluation_interval: 1s}\n"
            + config.replace("15s", "1s").replace("alerts.yml", str(RULES)))
        self.fabric.scratch.spawn(
            ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
             f"--web.listen-address={self.address}"], path / "prometheus.log")

    def ask(self, path, **query):
        try:
            with DIRECT.open(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(query)}",
                             timeout=10) as response:
                return json.load(response)["data"]
        except OSError as error:
            if getattr(error, "code", 503) != 503:
                raise
            return {}

    def values(self, query):
        return [float(row["value"][1]) for row in self.ask("query", query=query).get("result", [])]

    def await_value(self, query, *expected):
        wait_until(lambda: self.values(query) == list(expected), f"{query} gives {expected}")

    def test_a_failover_shows_in_every_panel_and_fires_its_alert(self):
        sm1, sm2 = self.build(topology=fat_tree(16, spines=3), options={"links": {
            "congested_after": "0s"}, "qos": {
            "rules": [{"min_gpus": 256, "class": "priority"}],
            "agent_url": f"http://127.0.0.1:{free_port()}"}}).members
        self.start_prometheus([sm1, sm2])
        self.fabric.start()
        self.await_value('smwarden_failover_ready{cluster="rig"}', 1, 1)
        self.await_value('count(ALERTS{alertstate="firing"}) or vector(0)', 0)
        sm1.kill_opensm()
        self.fabric.await_ready()
        sm2.cli("topology", "show")  # discovers at once
        sm2.cli("job", "add", "big", "--gpus", "512", "--hosts", "127.0.0.1")
        self.await_value('ALERTS{alertname="SmwardenFailedOver", alertstate="firing", '
                         'cluster="rig", cause="exited"}', 1)
        self.await_value('max(smwarden_last_moved{what="lids"})', 0)
        self.await_value("max(smwarden_last_outage_seconds)",
                         sm2.status()["timelines"][0]["outage"])
        self.await_value('smwarden_member_role{member="sm2", role="master"}', 1, 1)
        self.await_value('smwarden_qos_jobs{class="priority"}', 1)
        self.await_value("smwarden_topology_switches", 7, 7)
        self.plant_trouble(sm2)
        self.check_dashboard()
        self.check_rules()
        for member in sm1, sm2:
            self.fabric.scratch.run(["promtool", "check", "metrics"], stdin=member.get("/metrics"))
        self.assertEqual(self.values('{__name__=~"smwarden_.*", cluster!="rig"}'), [])
        documented = re.findall(r"`(smwarden_\w+)`", (REFERENCE / "metrics.md").read_text())
        self.assertEqual(set(documented), families(sm2.get("/metrics")))

    def plant_trouble(self, master):
        """Alerts name their subjects, so those series exist only while something is wrong."""
        self.narrow("leaf04", 1)
        self.fabric.links.unplug("spine03")
        self.fabric.links.unplug("spine02", 3)
        self.fabric.await_routed()
        poll(master)
        self.congest(master, ("leaf02", 1))
        for alert, labels in (("SwitchLost", 'switch="spine03"'), ("BadLinks", 'host="node013"'),
                              ("UplinksLost", 'link="leaf03/6 - spine02/3"'),
                              ("FaultyLinks", 'host="node013"'), ("Congestion", 'port="leaf02/1"')):
            self.await_value(f'count(ALERTS{{alertname="Smwarden{alert}", {labels}}})', 1)

    def check_dashboard(self):
        dashboard = json.loads((ROOT / "etc/grafana/smwarden.json").read_text())
        metric, label = re.findall(r"\w+", dashboard["templating"]["list"][1]["query"])[1:]
        self.assertEqual(self.ask(f"label/{label}/values", **{"match[]": metric}), ["rig"])
        targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
        self.assertGreater(len(targets), 20)
        for target in targets:
            query = re.sub(r"\$__(rate_interval|range)", "5m", target["expr"])
            query = query.replace("$cluster", "rig")
            rows = wait_until(lambda: self.ask("query", query=query)["result"], f"{query} has data")
            for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                self.assertIn(label, rows[0]["metric"], query)

    def check_rules(self):
        """A rule with a misspelt name or label would pass its own test, and never fire."""
        selectors = set(re.findall(r"(?<=[( ])smwarden_(?!manual)\w+(?:{.*?})?", RULES.read_text()))
        for selector in selectors - {'smwarden_info{mode="observe"}'}:
            wait_until(lambda: self.values(selector), f"{selector} has data")
        rules = self.ask("rules")["groups"][0]["rules"]
        self.assertEqual({rule["health"] for rule in rules}, {"ok"})

    def test_a_larger_fabric_adds_no_series(self):
        def series(hosts):
            master, _ = self.start(topology=fat_tree(hosts=hosts))
            master.cli("topology", "show")  # discovers at once
            self.await_text(lambda: master.get("/metrics"), rf"topology_hosts\S+ {hosts + 3}\n")
            return {line.rpartition(" ")[0] for line in master.get("/metrics").splitlines()
                    if line.startswith("smwarden_") and not line.startswith("smwarden_last_")}

        small = series(8)
        self.assertEqual(series(200), small)
        self.assertLess(len(small), 150)
