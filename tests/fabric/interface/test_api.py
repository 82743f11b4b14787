"""The HTTP routes against strangers: credentials, limits, crowds and hostile names."""

import json
import os
import re
import resource
import shutil
import socket
import sys
import threading
from pathlib import Path

from rig import ROOT, FabricTest, fat_tree, free_port, request, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import document  # noqa: E402

MIB = 2 ** 20


def status_of(member, route, token="", body="{}"):
    path = route["path"] + ("1" if route["path"].endswith("/") else "")
    return request(route["method"], member.url + path, body, token)[0]


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


class ApiTest(FabricTest):
    def build_with_tokens(self, **arguments):
        fabric = self.build(**arguments)
        for name in ("admin", "jobs"):
            (fabric.path / name).write_text(f"{name}-secret\r\n")
            os.chmod(fabric.path / name, 0o600)
        self.options = {"api": {"token_file": str(fabric.path / "admin"),
                                "job_token_file": str(fabric.path / "jobs")},
                        "qos": {"rules": [{"min_gpus": 256, "class": "priority"}],
                                "agent_url": f"http://127.0.0.1:{free_port()}/{{host}}"}}
        fabric.reconfigure(self.options)
        return fabric

    def start_with_tokens(self, **arguments):
        members = self.build_with_tokens(**arguments).start()
        wait_until(lambda: all(member.status()["qos"]["recoloring"] for member in members),
                   "recoloring begins")
        return members

    def routes(self, member, *access):
        routes = [route for route in json.loads(member.get("/v1/routes"))["routes"]
                  if route["access"] in access]
        self.assertTrue(routes)
        return routes

    def send(self, member, text):
        """A connection that has sent `text`, unless it was closed meanwhile."""
        client = self.enterContext(socket.create_connection(("127.0.0.1", member.port), 30))
        try:
            client.sendall(text)
        except ConnectionError:
            pass
        return client

    def report(self, member, method, body):
        text = body if isinstance(body, str) else json.dumps(body)
        status, reply = request(method, f"{member.url}/v1/jobs", text, "jobs-secret")
        return f"{status} {reply}"


class Access(ApiTest):
    def test_every_guarded_route_refuses_a_missing_wrong_or_wrong_scope_credential(self):
        sm1, sm2 = self.start_with_tokens()
        # These only compute an answer, unless their body asks for a file.
        self.assertEqual({r["path"] for r in self.routes(sm1, "open") if r["method"] != "GET"},
                         {"/v1/generate", "/v1/lookup"})
        guarded = self.routes(sm1, "read", "jobs", "read or jobs", "admin")
        guarded.append({"method": "POST", "path": "/v1/generate", "access": "admin"})
        body = json.dumps({"engine": {"params": {"reconfigure": True}}})
        forged = document(self.fabric.scratch, "stranger", cluster="rig", epoch=900)
        with self.undisturbed(sm1, seconds=0.5):
            for member, route in [(member, route) for member in (sm1, sm2) for route in guarded]:
                for token in ("", " ", "wrong", "admin-secre", "admin-secret2", "ADMIN-SECRET"):
                    self.assertEqual(status_of(member, route, token, body), 401, (route, token))
                if route["access"] in ("read", "admin"):
                    self.assertEqual(status_of(member, route, "jobs-secret", body), 403, route)
            # Only a seal or a signature counts here.
            for route in self.routes(sm1, "peer"):
                for text in "", body, forged:
                    self.assertIn(status_of(sm1, route, "admin-secret", text), (401, 403), route)

    def test_a_token_is_good_until_it_is_replaced(self):
        sm1, sm2 = self.start_with_tokens()
        pause = {"method": "POST", "path": "/v1/pause"}
        self.assertEqual(status_of(sm1, pause, "admin-secret", "[1"), 400)
        self.assertEqual(status_of(sm1, pause, "admin-secret", '{"on": true}'), 202)
        self.await_text(lambda: sm2.status()["paused"], "True")
        (self.fabric.path / "admin").write_text("another\n")
        for route in self.routes(sm1, "jobs", "admin"):
            self.assertEqual(status_of(sm1, route, "admin-secret"), 401, route)

    def test_a_recorded_call_or_document_does_nothing_again(self):
        sm1, sm2 = self.start_with_tokens()
        shutil.copy(self.fabric.key_file, self.fabric.scratch.path / "key")
        newer = document(self.fabric.scratch, cluster="rig", epoch=40)
        for text in newer, newer, document(self.fabric.scratch, cluster="rig", epoch=39):
            self.assertEqual(request("PUT", f"{sm1.url}/v1/qos/document", text)[0], 200)
            wait_until(lambda: sm1.status()["epoch"] == 41, "the epoch is one above")

        call = self.record_call(sm2, sm1)
        self.assertIn(b" 200 ", self.send(sm1, call).recv(100))
        self.assertIn(b" 401 ", self.send(sm1, call).recv(100))
        self.assertIn(b" 401 ", self.send(sm2, call).recv(100))

    def record_call(self, caller, callee):
        """A sealed call that the callee has not got, from a relay that takes heartbeats only."""
        port = free_port()
        relay = self.enterContext(socket.create_server(("127.0.0.1", port)))
        datagrams = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        datagrams.bind(("127.0.0.1", port))

        def forward():
            try:
                while True:
                    datagrams.sendto(datagrams.recv(65536), ("127.0.0.1", callee.port))
            except OSError:
                pass

        threading.Thread(target=forward, daemon=True).start()
        caller.stop_supervisor()
        caller.config.write_text(caller.config.read_text().replace(f":{callee.port}", f":{port}"))
        caller.start()
        self.fabric.await_ready()
        self.send(caller, b"GET /v1/links HTTP/1.0\r\n\r\n")
        relay.settimeout(30)
        with relay.accept()[0] as connection, connection.makefile("rb") as stream:
            head = b"".join(iter(stream.readline, b"\r\n")) + b"\r\n"
            return head + stream.read(int(re.search(rb"Content-Length: (\d+)", head)[1]))


class Limits(ApiTest):
    def test_requests_are_taken_up_to_each_limit(self):
        sm1, sm2 = self.start_with_tokens()
        job = '{"id": "j", "hosts": "a"}'
        self.assertRegex(self.report(sm2, "POST", job.ljust(4 * MIB)), "^200")
        head = f"POST /v1/jobs HTTP/1.0\r\nContent-Length: {4 * MIB + 1}\r\n\r\n"
        self.assertRegex(self.send(sm1, head.encode()).makefile().read(),
                         "(?s) 413 .*limit of 4194304 bytes")
        for body, answer in [("{}".ljust(2 * MIB), "404 .*no such request"),
                             ("{}".ljust(2 * MIB + 1), "413 .*2 MiB"),
                             (json.dumps({"a": [{}] * 131070}), "404"),
                             (json.dumps({"a": [{}] * 131071}), "400 .*131072 objects and arrays"),
                             (json.dumps({"a": '"[' * 200000}), "404"),
                             ('{"a":' + "[" * 2046 + "]" * 2046 + "}", "404"),
                             ('{"a":' + "[" * 2048 + "]" * 2048 + "}", "400 .*depth")]:
            self.assertRegex("%d %s" % request("POST", f"{sm1.url}/v1/lookup", body), f"^{answer}")
        # Naming one host again and again counts as much, and is not pushed anywhere.
        jobs = [{"id": number, "hosts": "a," * 65536} for number in range(4)]
        self.assertRegex(self.report(sm1, "PUT", {"source": "slurm", "jobs": jobs}), '"running":4')
        for more in [{"id": 4, "hosts": "a"}], [{"id": 4, "hosts": "n[1-65536]"}] * 50000:
            self.assertRegex(self.report(sm1, "PUT", {"source": "slurm", "jobs": jobs + more}),
                             "^400 .*limit of 262144 hosts")
        self.assertLess(peak_memory(sm1.supervisor_pid()), 128 * MIB)

    def test_a_crowd_keeps_out_neither_members_nor_operators(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        sm1, sm2 = self.start_with_tokens()
        unfinished = b"POST /v1/peer HTTP/1.0\r\nContent-Length: 4000000\r\n\r\n" + bytes(3 * MIB)
        with self.undisturbed(sm1, seconds=0.5):
            for text, count in (b"", 800), (b"GET / HT", 800), (unfinished, 60):
                for _ in range(count):
                    self.send(sm1, text)
                wait_until(lambda: '"replicated":true' in self.report(
                    sm2, "POST", {"id": count + len(text), "hosts": "a"}), "a job is replicated")
                self.assertEqual(sm1.status()["master"], "sm1")
        self.assertIn("more than the limit of", sm1.log.read_text())
        self.assertLess(peak_memory(sm1.supervisor_pid()), 128 * MIB)


class Names(ApiTest):
    def test_names_of_jobs_and_hosts_carry_nothing_else(self):
        sm1, sm2 = self.start_with_tokens()
        for name in ("$(id)", "a;b", "a`b`", "a'b", 'a"b', "-rf", "..", "a/../b", "a@b", "a:80",
                     "a?b", "a#b", "a%2fb", "a{host}", "a\\b", "a\x1b[2J", "a\u202eb", "a\0b"):
            for job in {"id": name, "hosts": "a"}, {"id": "j", "hosts": name}:
                self.assertRegex(self.report(sm2, "POST", job), r"^400 [ -~]*\n$", job)
        self.assertRegex(self.report(sm2, "POST", {"id": "a\nb", "hosts": "a"}), "^400")
        for method, path in ("DELETE", "/v1/jobs/"), ("PUT", "/v1/qos/overrides/"):
            status, reply = request(method, f"{sm2.url}{path}..%2F%0Aforged%1B",
                                    '{"class": "priority"}', "admin-secret")
            self.assertRegex(f"{status} {reply}", r"^40[04] [^\\]*$")
        self.refuses(sm1, "job", "remove", "../stop", because="a job's ID is")
        self.refuses(sm1, "job", "slurm", "1,2", because="a job's ID is")

        text = 'x\nforged\x1b[2J"} 1'
        job = {"id": "j", "hosts": "a", **dict.fromkeys(("kind", "partition", "source"), text)}
        self.assertEqual(request("POST", f"{sm2.url}/v1/jobs", json.dumps(job), "admin-secret")[0],
                         200)
        sm1.cli("job", "class", "j", "priority")
        self.assertIn('x?forged?[2J"} 1', sm1.cli("job", "list").stdout)
        self.assert_harmless(sm1.cli("job", "list").stdout, sm1.get("/metrics"),
                             sm1.cli("events").stdout, sm1.log.read_text())

    def test_node_descriptions_carry_nothing_else(self):
        tree = fat_tree(16)
        for name, description in [("node001 mlx5_0", "$(forged);`id` x"),
                                  ("node002 mlx5_0", "\x1b[2Jforged\u202e\\"),
                                  ("node003 mlx5_0", "-oProxyCommand=forged"),
                                  ("node004 mlx5_0", "../../forged"),
                                  ("leaf03", "a} 1 Nodes=$(forged)\x1b[2J\\")]:
            tree = tree.replace(f'# "{name}"', f'# "{description}"')
        sm1, _ = self.start(topology=tree)
        self.fabric.plain_opensm("node002", 1)
        self.fabric.links.unplug("node001")
        self.await_text(lambda: sm1.status()["strangers"], "forged")
        for form in "slurm-tree", "slurm-block", "slurm-yaml", "hostfile", "k8s-labels", "dot":
            self.assertNotRegex(sm1.cli("topology", "export", "--format", form).stdout,
                                r"[$`\\\x1b]|\.\./|Proxy|Nodes=.*Nodes=", form)
        self.assertIn("?[2Jforged???\\", [node["description"] for node in
                                          json.loads(sm1.get("/v1/fabric"))["nodes"]])
        self.assert_harmless(sm1.get("/metrics"), sm1.log.read_text(), *(
            (result := sm1.cli(*command.split(), check=False)).stdout + result.stderr
            for command in ("status", "events", "doctor", "topology show", "topology diff")))

    def assert_harmless(self, *outputs):
        for output in outputs:
            self.assertNotRegex(output, "(?m)[\x00-\x09\x0b-\x1f\u202e]|^forged")
