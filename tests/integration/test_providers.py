"""The providers, against mocks on loopback in a network namespace that has nothing else. aws and
gcloud are the vendors' own, with made-up credentials; oci and nebius are stand-ins. Every mock has
the same six hosts, and gives them two at a time."""

import base64
import http.server
import json
import subprocess
import unittest
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from qos import make_certificate, private_network, serve, serve_https
from rig import ROOT
from test_slurm_topology import SlurmTest, fields

CLIENTS = Path(subprocess.check_output([ROOT / "scripts/install-cloud-clients", "--path"],
                                       text=True).strip())
SECRET = "s3cret"
HOSTS = [{"id": f"{100 + n}", "name": f"gpu{n}", "domain": f"nvl{n // 3}",
          "up": [f"leaf{n // 2}", f"spine{n // 4}", "core"]} for n in range(6)]
NAMES = "".join(f"{host['id']} {host['name']}\n" for host in HOSTS)


def page(start):
    """Two hosts, and where the next page starts."""
    start = int(start or 0)
    return HOSTS[start:start + 2], str(start + 2) if start + 2 < len(HOSTS) else None


def netq(path, query, headers):
    if path == "/api/netq/auth/v1/login":
        assert query == {"username": "admin", "password": SECRET}
        return {"access_token": "first", "premises": [{"opid": 7, "config_key_viewed": True},
                                                      {"opid": 8, "config_key_viewed": False}]}
    if path == "/nmx/v1/compute-nodes":
        assert base64.b64decode(headers["Authorization"][6:]).decode() == f"admin:{SECRET}"
        return [{"Name": host["name"], "DomainUUID": host["domain"]} for host in HOSTS]
    if path == "/api/netq/auth/v1/select/opid/7":
        assert headers["Authorization"] == "Bearer first"
        return {"access_token": "second"}
    assert headers["Authorization"] == "Bearer second"
    # Each switch has a twin, as on a second rail.
    tiers, links = {}, {"leaf0-*-leaf1"}
    for host in HOSTS:
        for rail in "", "b":
            chain = [host["name"], *(name + rail for name in host["up"])]
            tiers.update({name: tier for tier, name in enumerate(chain, -1)})
            links.update(f"{high}-*-{low}" for low, high in zip(chain, chain[1:]))
    return [{"links": [{"id": link} for link in links], "nodes": [{"compounded_nodes": [
        {"id": name, "name": name, "tier": tier} for name, tier in tiers.items()]}]}]


def nscale(path, query, headers):
    assert headers["Authorization"] == f"Bearer {SECRET}"
    if path == "/v2/instances":
        return [{"metadata": {"id": host["id"], "name": host["name"]}} for host in HOSTS]
    assert (path, headers["X-Organization"], headers["X-Region"]) == ("/v1/topology", "o", "r")
    return {"results": [{"instance_id": host["id"], "network_node_path": host["up"][::-1],
                         "block_id": host["domain"]} for host in page(query["offset"])[0]]}


def lambda_cloud(path, query, headers):
    assert (path, headers["Authorization"], query["workspace_id"], query["region"]) == (
        "/api/v1/topology/instance", f"Bearer {SECRET}", "w", "r")
    hosts, token = page(query.get("page_token"))
    return {"page_token": token, "data": [
        {"id": host["id"], "networkPath": [{"id": name} for name in host["up"]],
         "nvlink": {"domain_id": host["domain"], "clique_id": "1"}} for host in hosts]}


def ec2(path, query, headers):
    assert headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=made-up/")
    hosts, token = page(query.get("NextToken"))
    if query["Action"] == "DescribeInstances":
        body = "<reservationSet><item><instancesSet>{}</instancesSet></item></reservationSet>"
        items = [f"<privateDnsName>{host['name']}.ec2.internal</privateDnsName>" for host in hosts]
    else:
        body = "<instanceSet>{}</instanceSet>"
        items = [f"<capacityBlockId>{host['domain']}</capacityBlockId><networkNodeSet>"
                 + "".join(f"<item>{name}</item>" for name in host["up"][::-1])
                 + "</networkNodeSet>" for host in hosts]
    body = body.format("".join(f"<item><instanceId>{host['id']}</instanceId>{item}</item>"
                               for host, item in zip(hosts, items)))
    return f"<Response>{body}{f'<nextToken>{token}</nextToken>' if token else ''}</Response>"


def compute_engine(path, query, headers):
    assert (path, headers["Authorization"]) == ("/compute/v1/projects/p/aggregated/instances",
                                                "Bearer made-up")
    hosts, token = page(query.get("pageToken"))
    return {"nextPageToken": token, "items": {"zones/z": {"instances": [
        {"id": host["id"], "name": host["name"], "selfLink": host["name"], "resourceStatus": {
            "physicalHostTopology": dict(zip(("subblock", "block", "cluster"), host["up"]))}}
        for host in hosts]}}}


def stand_in(answers):
    """A program that gives the answer for the first of these texts that its arguments have."""
    return "#!/bin/sh\ncase \"$*\" in\n" + "".join(
        f"*'{words}'*) echo '{json.dumps(answer)}' ;;\n" for words, answer in answers.items()
    ) + "*) exit 1 ;;\nesac\n"


OCI = stand_in({
    "compute instance list --all --compartment-id=t": {"data": [
        {"id": host["id"], "display-name": host["name"]} for host in HOSTS]},
    "compute compute-host list --all --compartment-id=t": {"data": {"items": [
        {"instance-id": None}, *({
            "instance-id": host["id"], "gpu-memory-fabric-id": host["domain"],
            **dict(zip(("local-block-id", "network-block-id", "hpc-island-id"), host["up"]))}
            for host in HOSTS)]}}})
NEBIUS = stand_in({
    f"--page-token={start}" if start else "compute instance list --parent-id=p": {
        "next_page_token": page(start)[1], "items": [
            {"metadata": {"id": host["id"], "name": host["name"]},
             "spec": {"nvl_instance_group_id": host["domain"]},
             "status": {"infiniband_topology_path": {"path": host["up"][::-1]}}}
            for host in page(start)[0]]} for start in (4, 2, 0)})


class Providers(SlurmTest):
    def setUp(self):
        super().setUp()
        self.enterContext(private_network())
        self.certificate = make_certificate(self.scratch)
        self.write("secret", f"{SECRET}\n", 0o600)
        self.write("names", NAMES)
        self.scratch.environment = {
            name: value for name, value in self.scratch.environment.items()
            if not name.upper().startswith(("AWS_", "CLOUDSDK_", "GOOGLE_", "XDG_"))
            and not name.upper().endswith("_PROXY")}
        self.scratch.environment.update(
            HOME=str(self.scratch.path),
            PATH=f"{self.scratch.path}:{self.scratch.environment['PATH']}:{CLIENTS}/bin")

    def write(self, name, text, mode=0o755):
        (self.scratch.path / name).write_text(text)
        (self.scratch.path / name).chmod(mode)

    def mock(self, answer, tls=True):
        """`answer` may also give a status and headers."""
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
                query = json.loads(body) if body[:1] == "{" else dict(parse_qsl(body or url.query))
                given = answer(url.path, query, self.headers)
                status, headers, given = (*given, "") if isinstance(given, tuple) else (
                    200, {}, given)
                text = given if isinstance(given, str) else json.dumps(given)
                self.send_response(status)
                for name, value in {"Content-Length": len(text), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        if tls:
            return serve_https(self, Handler, *self.certificate)
        serve(self, server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        return f"http://127.0.0.1:{server.server_port}"

    def provide(self, name, *options, words=("--format=placement",)):
        return self.scratch.run(["smwarden", "topology", "export", "--provider", name, *words,
                                 *(f"--provider-option={each}" for each in options)], check=False)

    def assert_loads(self, name, *options, domain="nvl1"):
        result = self.provide(name, *options)
        self.assertIn(f"hosts=gpu5 tiers=leaf2,spine1,core domain={domain}\n", result.stdout,
                      result.stderr)
        self.dump.write_text(result.stdout)
        self.start_slurm([host["name"] for host in HOSTS], self.export("slurm-tree"))
        self.assertEqual(
            {switch["SwitchName"]: switch["Nodes"]
             for switch in fields(self.scontrol("show", "topology"))},
            {"leaf0": "gpu[0-1]", "leaf1": "gpu[2-3]", "leaf2": "gpu[4-5]", "spine0": "gpu[0-3]",
             "spine1": "gpu[4-5]", "core": "gpu[0-5]"})

    def of_lambda(self, answer):
        return [f"url={self.mock(answer)}", "token-file=secret", "workspace=w", "region=r",
                "names=names", "ca-file=tls.crt"]

    def test_netq(self):
        self.assert_loads("netq", f"url={self.mock(netq)}", "ca-file=tls.crt", "user=admin",
                          "password-file=secret")

    def test_nscale(self):
        self.assert_loads("nscale", f"url={self.mock(nscale)}", "ca-file=tls.crt",
                          "token-file=secret", "organization=o", "region=r")

    def test_lambda(self):
        self.assert_loads("lambda", *self.of_lambda(lambda_cloud), domain="nvl1.1")

    @unittest.skipUnless((CLIENTS / "installed").exists(), "needs scripts/install-cloud-clients")
    def test_aws(self):
        self.scratch.environment.update(
            AWS_ACCESS_KEY_ID="made-up", AWS_SECRET_ACCESS_KEY="made-up",
            AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL=self.mock(ec2, tls=False))
        self.assert_loads("aws", "region=us-east-1")

    @unittest.skipUnless((CLIENTS / "installed").exists(), "needs scripts/install-cloud-clients")
    def test_gcp(self):
        url = self.mock(compute_engine, tls=False)
        self.scratch.environment.update(
            CLOUDSDK_PYTHON=f"{CLIENTS}/bin/python", CLOUDSDK_AUTH_ACCESS_TOKEN="made-up",
            CLOUDSDK_CORE_CHECK_GCE_METADATA="false", CLOUDSDK_CORE_DISABLE_USAGE_REPORTING="true",
            CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK="true",
            CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=f"{url}/compute/v1/")
        self.assert_loads("gcp", "project=p", domain="spine1.leaf2")

    def test_oci(self):
        self.write("oci", OCI)
        self.assert_loads("oci", "tenancy=t")

    def test_nebius(self):
        self.write("nebius", NEBIUS)
        self.assert_loads("nebius", "project=p")

    def test_a_sites_own(self):
        self.write("ours", "#!/bin/sh\necho hosts=gpu1 tiers=${1#--leaf=}")
        self.assertEqual(self.provide("./ours", "leaf=a").stdout, "hosts=gpu1 tiers=a\n")
        self.assertIn("choose netq", self.provide("azure").stderr)

    def test_a_failed_empty_or_short_answer_replaces_no_file(self):
        def later(trouble):
            return self.of_lambda(lambda path, query, headers: trouble if "page_token" in query
                                  else lambda_cloud(path, query, headers))

        words = ["--format=slurm-tree", "--output=topology.conf"]
        good = self.of_lambda(lambda_cloud)
        self.assertEqual(self.provide("lambda", *good, words=words).returncode, 0)
        before = (self.scratch.path / "topology.conf").read_text()
        self.write("open", SECRET, 0o644)
        for options, cause in [
                (later((500, {})), "HTTP 500"), (later("<html>"), "Expecting value"),
                (later({"data": [{}]}), "not of the expected form"),
                (later((302, {"Location": f"{self.mock(lambda_cloud)}/"})), "HTTP 302"),
                (later({"data": [], "page_token": "2"}), "never end"),
                (later({"data": []}), "lose 4 of its 6 hosts, gpu[2-5]"),
                (self.of_lambda(lambda *_: {"data": []}), "none of the 0 hosts"),
                (good[:-1], "certificate verify failed"),
                ([*good, "url=http://127.0.0.1:1"], "must begin with https"),
                ([*good, "token-file=open"], "everybody can read")]:
            result = self.provide("lambda", *options, words=words)
            self.assertIn(cause, result.stderr)
            self.assertNotIn(SECRET, result.stderr)
            self.assertEqual((result.returncode, (self.scratch.path / "topology.conf").read_text()),
                             (1, before))
        self.provide("lambda", *later({"data": []}), words=[*words, "--allow-drop"])
        self.assertNotIn("leaf2", (self.scratch.path / "topology.conf").read_text())

    def test_a_busy_server_is_asked_again_and_like_named_switches_stay_apart(self):
        answers = [{"data": [{"id": host["id"], "networkPath": [{"id": "a b"}, {"id": top}]}
                             for host, top in zip(HOSTS, "xy")]}, (429, {"Retry-After": "0"})]
        self.assertEqual(self.provide("lambda", *self.of_lambda(lambda *_: answers.pop())).stdout,
                         "hosts=gpu0 tiers=a_b,x\nhosts=gpu1 tiers=y.a_b.0,y\n")

    def test_names_as_a_spreadsheet_saves_them_and_one_that_the_answer_lacks(self):
        self.write("names", f'\ufeff"{HOSTS[0]["id"].upper()}";"first"\r\ngone,second\r\n')
        result = self.provide("lambda", *self.of_lambda(lambda_cloud))
        self.assertRegex(result.stdout, r"\Ahosts=first .*\n\Z")
        self.assertIn("1 of its hosts: second", result.stderr)
