"""Who learns and changes what, under default settings."""

import hashlib
import json
import ssl
import sys

from page_browser import Browser
from rig import BUILD, ISOLATING, ROOT, FabricTest, free_port, request, wait_until

sys.path.insert(0, str(ROOT / "tests/integration"))
from qos import make_certificate  # noqa: E402

QOS = {"qos": {"rules": [{"min_gpus": 8, "class": "priority"},
                         {"account": "hush-account", "class": "priority"}],
               "agent_url": "http://127.0.0.1:1/{host}"}}
JOB = {"id": "hush-job", "hosts": "node[002-005]", "gpus": 512, "account": "hush-account",
       "namespace": "hush-namespace"}


def report(member, token, method="POST", path="", **body):
    return request(method, f"{member.url}/v1/jobs{path}", json.dumps(body), token)[0]


def jobs(member, token):
    return [job["id"] for job in json.loads(request("GET", f"{member.url}/v1/jobs", None,
                                                    token)[1])["jobs"]]


class AccessTest(FabricTest):
    def begin(self, **arguments):
        members = self.start(options=QOS, **arguments)
        wait_until(lambda: all(member.status()["qos"]["recoloring"] for member in members),
                   "recoloring begins")
        return members

    def reload(self, options):
        self.fabric.reconfigure(options)
        for member in self.fabric.members:
            member.cli("config", "reload")

    def remote(self, *words, token=""):
        """The command on a machine that is no member, as its exit status and its output."""
        result = self.fabric.scratch.run([BUILD / "bin/smwarden", *words],
                                         {"SMWARDEN_TOKEN": token}, check=False)
        return f"{result.returncode} {result.stdout}{result.stderr}"

    def curl(self, url, *words):
        return self.fabric.scratch.run(["curl", "-sS", "--noproxy", "*", *words,
                                        url.replace("http:", "https:")], check=False)


class Reading(AccessTest):
    def open_answers(self):
        """By member and path, what anybody gets who asks every route."""
        queries = "", "?all=1", "?nameless=1", "?q=node002", "?link=leaf01/2", "?host=node002"
        paths = [route["path"] + query for query in queries for route
                 in json.loads(self.fabric.members[0].get("/v1/routes"))["routes"]
                 if route["method"] == "GET"] + ["/v1/tenants/x", "/v1/tasks/1"]
        return {(member, path): request("GET", member.url + path)
                for member in self.fabric.members for path in paths}

    def test_nothing_open_names_a_job_an_account_or_a_tenant(self):
        sm1, sm2 = self.begin(partitions=ISOLATING)
        sm2.cli("tenant", "add", "hush-tenant", "--hosts", "node[002-003]")
        self.assertEqual(report(sm2, sm1.token("jobs", "slurm"), **JOB), 200)
        sm1.cli("job", "class", "hush-job", "priority")
        self.fabric.links.unplug("node002")
        sm1.cli("link", "list", "--refresh", check=False)
        sm2.configure(partitions=f"{ISOLATING}hush-other=0x10 : 0x1234=ful;\n")
        self.refuses(sm2, "config", "apply", because="ful")
        self.fabric.await_ready()
        sm1.cli("handover", "--force")
        self.fabric.await_ready()

        answers = self.open_answers()
        self.assertEqual([place for place, (_, text) in answers.items() if "hush" in text], [])
        for path in "/healthz", "/metrics", "/v1/links", "/v1/status", "/v1/events":
            self.assertEqual(answers[sm1, path][0], 200, path)
        for path in "/v1/jobs", "/v1/tenants", "/v1/qos", "/v1/qos/document", "/v1/events?all=1":
            self.assertIn("hush", sm1.get(path), path)
        self.reload({"api": {"open_reads": True}})
        self.assertIn("hush-namespace", request("GET", f"{sm1.url}/v1/jobs")[1])
        self.assertEqual(report(sm1, "", **JOB), 401)

    def test_the_page_asks_for_a_token_and_only_over_https(self):
        sm1, = self.begin(members=1, partitions=ISOLATING)
        sm1.cli("tenant", "add", "hush-tenant", "--hosts", "node002")
        browser = Browser(self.fabric.scratch)
        browser.open(sm1.url)
        self.await_text(lambda: browser.text("#access"), "hidden. Sign in over HTTPS")
        self.assertEqual(browser.each("#sign-in", "e.hidden"), [True])
        browser.sign_in(sm1.url, "wrong")
        self.await_text(lambda: browser.text("#access"), "token is wrong")
        self.assertNotIn("hush", browser.text("body"))
        browser.screenshot("sign-in")
        browser.sign_in(sm1.url, sm1.token("read"))
        self.await_text(lambda: browser.text("body"), "hush-tenant")
        browser.click("#sign-out")
        wait_until(lambda: "hush" not in browser.text("body"), "the names go")
        self.assertEqual(browser.complaints(), [])


class Tokens(AccessTest):
    def test_none_is_accepted_in_clear_or_once_revoked(self):
        sm1, sm2 = self.begin()
        made, other = json.loads(sm1.cli("token", "admin", "--json").stdout), sm1.token("admin")
        in_clear = self.fabric.scratch.run(["curl", "-s", "--noproxy", "*", "--oauth2-bearer",
                                            made["token"], f"{sm2.url}/v1/jobs"]).stdout
        self.assertIn("over HTTPS only", in_clear)
        self.assertEqual(report(sm2, made["token"], **JOB), 200)
        self.assertEqual(report(sm2, sm1.token("read"), **JOB), 403)
        self.assertEqual(report(sm2, sm1.token("read").replace("read", "admin"), **JOB), 401)
        self.fabric.write_config(sm1, {"api": {"revoked_tokens": [made["id"]]}})
        sm1.cli("config", "reload")
        self.await_text(sm2.check, "sm1 has other api.revoked_tokens")
        self.reload({"api": {"revoked_tokens": [made["id"]]}})
        self.await_text(sm2.check, "^0 ")
        sm1.cli("token", "read", "--output", "kept")
        self.refuses(sm1, "token", "read", "--output", "kept", because="exists")
        self.assertEqual([report(sm2, token, **JOB) for token in (made["token"], other)],
                         [401, 200])

    def test_a_job_token_speaks_for_its_own_source_alone(self):
        sm1, sm2 = self.begin()
        slurm, kube = sm1.token("jobs", "slurm"), sm2.token("jobs", "kubernetes")
        self.assertEqual([report(sm2, slurm, **JOB), report(sm1, kube, **{**JOB, "id": "pods"})],
                         [200, 200])
        for member in sm1, sm2:
            self.assertEqual([report(member, kube, **{**JOB, "gpus": 1}),
                              report(member, kube, **{**JOB, "id": "new", "source": "slurm"}),
                              report(member, kube, "DELETE", "/hush-job"),
                              report(member, kube, "PUT", source="slurm", jobs=[])], [403] * 4)
            self.assertEqual(jobs(member, kube), ["pods"])
        report(sm2, kube, "PUT", source="kubernetes", jobs=[{**JOB, "gpus": 1}], grace_seconds=0)
        left, = json.loads(sm1.get("/v1/jobs"))["jobs"][:1]
        self.assertEqual((left["id"], left["gpus"], left["source"]), ("hush-job", 512, "slurm"))


class Certificates(AccessTest):
    def test_clients_know_a_member_by_the_public_key(self):
        sm1, sm2 = self.begin()
        token, ours, other = sm1.token("read"), f"{self.fabric.key_file}.pub", "other.key.pub"
        sm1.cli("keygen", "other.key")
        self.assertIn(sm1.cli("pin").stdout, self.remote("pin", "--public-key", ours))
        for member in sm1, sm2:
            command = "--url", member.url, "job", "list"
            self.assertRegex(self.remote(*command, "--public-key", ours, token=token), "^0 ")
            self.assertRegex(self.remote(*command, "--public-key", other, token=token),
                             "^1 .*key")
            self.assertRegex(self.remote(*command, token=token), "^1 .*--public-key")
            for key, status in (ours, 0), (other, 90):
                pin = self.remote("pin", "--public-key", key).split()[1]
                self.assertEqual(self.curl(f"{member.url}/healthz", "--insecure", "--pinnedpubkey",
                                           pin).returncode, status)
            shown = self.fabric.scratch.run(
                ["openssl", "s_client", "-connect", f"127.0.0.1:{member.port}", "-sigalgs",
                 "ecdsa_secp256r1_sha256"], stdin="").stdout
            shown = shown[shown.index(ssl.PEM_HEADER):shown.index(ssl.PEM_FOOTER)] + ssl.PEM_FOOTER
            self.assertEqual(hashlib.sha256(ssl.PEM_cert_to_DER_cert(shown)).hexdigest(),
                             sm1.cli("pin", "--browser").stdout.strip())

    def test_the_sites_certificate_is_taken_up_on_each_reload(self):
        def is_trusted_by(authority):
            return self.curl(f"{sm1.url}/healthz", "--cacert", authority).returncode == 0

        sm1, = self.begin(members=1)
        certificate, key = make_certificate(self.fabric.scratch)
        (first := self.fabric.path / "first.crt").write_text(certificate.read_text())
        self.assertFalse(is_trusted_by(first))
        with self.undisturbed(sm1, seconds=0):
            self.reload({"api": {"tls_certificate": str(certificate), "tls_key": str(key)}})
            self.assertTrue(is_trusted_by(first))
            make_certificate(self.fabric.scratch)
            sm1.cli("config", "reload")
            self.assertEqual([is_trusted_by(first), is_trusted_by(certificate)], [False, True])
            good = key.read_text()
            key.write_text("spoilt")
            self.refuses(sm1, "config", "reload", because="tls.key")
            self.assertTrue(is_trusted_by(certificate))
            key.write_text(good)
        extra = f"127.0.0.1:{free_port()}"
        self.fabric.reconfigure({"api": {"tls_listen": extra}})
        sm1.stop_supervisor()
        self.fabric.start()
        for url in sm1.url, f"https://{extra}":
            for trust in f"--ca-file={certificate}", f"--public-key={self.fabric.key_file}.pub":
                self.assertRegex(self.remote("--url", url, trust, "job", "list",
                                             token=sm1.token("read")), "^0 ")
