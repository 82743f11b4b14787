"""NVLink domains, as hosts and operators report them."""

import http.client
import json
import random
import re

from rig import BUILD, FabricTest, Scratch, fat_tree, free_port, request, wait_until

TOKEN = "0123456789abcdef" * 2
# Hosts that are named by their addresses need no resolver.
FIRST, SECOND = "127.0.0.1", "127.0.0.2"


def call(member, method, path, body=None, token=TOKEN):
    status, text = request(method, f"{member.url}/v1/domains{path}", body and json.dumps(body),
                           token)
    return status, json.loads(text)


def claim(member, host, domain, source=FIRST, as_root=True):
    """A report without a token, as its status and its answer."""
    def connects():
        connection.source_address = (source, random.randrange(600, 1024) * as_root)
        try:
            connection.connect()
        except OSError:  # that port is taken
            return False
        return True

    connection = http.client.HTTPConnection(member.url.removeprefix("http://"), timeout=30)
    try:
        wait_until(connects, f"{member} takes a connection")
        connection.request("PUT", f"/v1/domains/{host}", json.dumps({"domain": domain}))
        response = connection.getresponse()
        return f"{response.status} {response.read().decode()}"
    finally:
        connection.close()


def reported(member):
    return call(member, "GET", "", token="")[1]["hosts"]


class Domains(FabricTest):
    def setUp(self):
        self.files = self.enterContext(Scratch()).path
        self.agent_port = free_port()

    def start_members(self, **topology):
        (self.files / "token").write_text(TOKEN)
        (self.files / "token").chmod(0o600)
        members = self.start(
            topology=fat_tree(8).replace("node001", FIRST).replace("node002", SECOND),
            options={"api": {"job_token_file": str(self.files / "token")},
                     "qos": {"agent_url": f"http://{{host}}:{self.agent_port}"},
                     "topology": {"settle": "200ms", **topology}})
        for member in members:
            member.cli("topology", "show")
        return members

    def test_an_address_speaks_for_no_host_and_a_token_for_any(self):
        sm1, sm2 = self.start_members()
        self.await_text(lambda: claim(sm2, FIRST, "a.1"), "^403 .*does not confirm")
        self.assertRegex(claim(sm2, FIRST, "a.1", as_root=False), "(?s)^403 .*port below 1024")
        for domain in "a.1", None:
            self.assertRegex(claim(sm1, SECOND, domain),
                             f"(?s)^403 .*only for itself: this came from {FIRST}")
        self.assertRegex(claim(sm1, "127.0.0.3", "a", source="127.0.0.3"), "^404")
        many = {"hosts": {"Node003": "b.1", "node004": "b.1", "node005": "c.1"}}
        self.assertEqual(call(sm2, "PUT", "", many, "")[0], 401)
        self.assertEqual(call(sm2, "PUT", f"/{FIRST}", {"domain": "a.1"}, "wrong")[0], 401)
        self.assertEqual(reported(sm1), {})
        self.assertEqual(call(sm2, "PUT", f"/{SECOND}", {"domain": "a.1"}),
                         (200, {"replicated": True}))
        self.assertEqual(call(sm2, "PUT", "", many)[0], 200)
        self.assertEqual(call(sm1, "PUT", "/node005", {"domain": None})[0], 200)
        for path, body in [("", {"hosts": []}), ("", {"hosts": {"node003": "x", "a b": "x"}}),
                           ("", {"domain": "x"}), ("/node003", {"domain": "x\ny"}),
                           ("/node003", {"domain": 1}), ("/node003", {"x": 1}),
                           ("/%ff", {"domain": "x"}), ("/", {"domain": "x"})]:
            self.assertEqual(call(sm1, "PUT", path, body)[0], 400, (path, body))

        expected = {SECOND: "a.1", "node003": "b.1", "node004": "b.1"}
        wait_until(lambda: reported(sm2) == expected, "sm2 has the reports")
        sm1.power_off()
        self.fabric.await_master(sm2)
        sm2.stop_supervisor()
        wait_until(sm2.start().status, "sm2 is back")
        self.assertEqual(reported(sm2), expected)
        wait_until(lambda: call(sm2, "PUT", f"/{FIRST}", {"domain": "a.1"})
                   == (200, {"replicated": False}), "the new leader takes a report")
        self.assertEqual(reported(sm2), {FIRST: "a.1", **expected})

    def test_the_agent_reports_what_nvidia_smi_tells_and_the_map_overrides(self):
        conf, answer, log = (self.files / name for name in ("conf", "answer", "agent.log"))
        (self.files / "map").write_text("by-hand node003\n")
        sm1, sm2 = self.start_members(domains_file=str(self.files / "map"),
                                      exports=[{"path": str(conf), "format": "slurm-block",
                                                "member": "sm1"}])
        call(sm1, "PUT", "", {"hosts": {"node003": "x", "NODE005.example": "y"}})
        stand_in = self.files / "nvidia-smi"
        stand_in.write_text(f"""#!/bin/sh
case $* in --query-gpu=fabric.clusterUuid,fabric.cliqueId*" --format=csv,noheader") ;;
*) exit 2 ;; esac
exec cat {answer}
""")
        stand_in.chmod(0o755)

        def tell(lines, logged):
            (self.files / "new").write_text(lines)
            (self.files / "new").rename(answer)
            self.await_text(log.read_text, logged)

        uuid = "7b968a6d-c8aa-45e1-9e07-e1e51be99c31"
        good = f"{uuid}, 7, Completed, Success\n"
        self.fabric.scratch.spawn(
            [BUILD / "bin/smwarden-agent", "serve", "--listen", f"{FIRST}:{self.agent_port}",
             "--state-dir", self.files / "agent", "--public-key", f"{self.fabric.key_file}.pub",
             "--leader", sm2.url, "--pull-interval", "100ms", "--host-name", FIRST,
             "--nvidia-smi", stand_in], log)
        self.await_text(log.read_text, "no NVLink domain: nvidia-smi exited with 1")
        tell("00000000-0000-0000-0000-000000000000, 0, Completed, Success\n", "in no NVLink")
        tell(f"{uuid}, 7, In Progress, [N/A]\n", "fabric state is In Progress")
        tell(good + good.replace(" 7", " 8"), f"in both {uuid}.7 and {uuid}.8")
        self.assertNotIn(FIRST, reported(sm1))
        tell(good * 4, f"reported NVLink domain {uuid}.7")
        self.await_text(lambda: conf.exists() and conf.read_text(), f"={uuid}.7\n")
        self.assertEqual(dict(re.findall(r"=(?!leaf)(\S+)\nBlockName=\S+ Nodes=(\S+)",
                                         conf.read_text())),
                         {f"{uuid}.7": FIRST, "by-hand": "node003", "y": "node005"})
        remote = ["smwarden", "--url", sm2.url, "topology", "export", "--format", "slurm-block"]
        wait_until(lambda: self.fabric.scratch.run(remote).stdout == conf.read_text(),
                   "the command gives what the member wrote")

        # As from a container, which has the host's address and any port.
        self.assertRegex(claim(sm1, FIRST, "mine"), "(?s)^403 .*does not confirm")
        tell("", "lists no GPU")
        self.assertEqual(reported(sm1)[FIRST], f"{uuid}.7")
        tell(good.replace(" 7", " 9"), f"reported NVLink domain {uuid}.9")
        self.await_text(conf.read_text, f"={uuid}.9\n")
