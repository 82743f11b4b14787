"""etcd, kube-apiserver, kube-scheduler and two of the controllers. There is no kubelet."""

import http.client
import json
import secrets
import ssl
import subprocess
import threading
from pathlib import Path
from typing import Any, Mapping, Optional, Union

from qos import make_certificate
from rig import ROOT, Scratch, free_port, wait_until

TOOLS = Path(subprocess.check_output([ROOT / "scripts/install-kubernetes", "--path"],
                                     text=True).strip()) / "bin"
MISSING = "needs Kubernetes: install micromamba, then run scripts/install-kubernetes"
# On a machine that other tests share.
START_SECONDS = 240

Object = dict[str, Any]


def is_installed() -> bool:
    return (TOOLS.parent / "installed").exists()


def gpu_pod(name: str = "", gpus: int = 8, env: Optional[Mapping[str, str]] = None,
            metadata: Optional[Object] = None, **spec: Any) -> Object:
    """Without a name, a template."""
    container = {"name": "main", "image": "none",
                 "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
                 "resources": {"limits": {"nvidia.com/gpu": gpus} if gpus else {}}}
    return {"metadata": {**({"name": name} if name else {}), **(metadata or {})},
            "spec": {"restartPolicy": "Never", "containers": [container], **spec}}


def variables(pod: Object) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "")
            for entry in pod["spec"]["containers"][0].get("env", [])}


class Cluster:
    def __init__(self, durable: bool = False) -> None:
        self.scratch = Scratch()
        self.port, self._etcd = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, _ = make_certificate(self.scratch)
        self._token = secrets.token_hex()
        self._tls = ssl.create_default_context(cafile=self.certificate)
        self._thread = threading.local()
        self._servers: list[subprocess.Popen[str]] = []
        self._write_credentials()
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn("etcd", data_dir="etcd", listen_client_urls=self._etcd,
                    advertise_client_urls=self._etcd, listen_peer_urls=peer,
                    initial_advertise_peer_urls=peer, initial_cluster=f"default={peer}",
                    unsafe_no_fsync=str(not durable).lower())

    def _write_credentials(self) -> None:
        path = self.scratch.path
        (path / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        (path / "kubeconfig").touch(0o600)
        (path / "kubeconfig").write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": self.url, "certificate-authority": str(self.certificate)}}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
        # Nothing of the user's own may lead these tools to another cluster.
        self.scratch.environment = {
            **{name: value for name, value in self.scratch.environment.items()
               if not name.startswith(("HELM_", "KUBE", "ETCD_", "XDG_"))},
            "HOME": str(path), "KUBECONFIG": str(path / "kubeconfig"), "NO_PROXY": "127.0.0.1"}

    def _spawn(self, program: str, **flags: Union[str, int]) -> "subprocess.Popen[str]":
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        return self.scratch.spawn([TOOLS / program, *words], self.scratch.path / f"{program}.log")

    def start(self, controllers: bool = True) -> None:
        """Starts all but etcd. The signing key is new each time, so older tokens are void."""
        self.scratch.run("openssl ecparam -name prime256v1 -genkey -noout -out sa.key".split())
        self._servers = [self._spawn(
            "kube-apiserver", etcd_servers=self._etcd, bind_address="127.0.0.1",
            secure_port=self.port, advertise_address="127.0.0.1", endpoint_reconciler_type="none",
            tls_cert_file="tls.crt", tls_private_key_file="tls.key", token_auth_file="tokens.csv",
            authorization_mode="RBAC", service_account_issuer=self.url,
            service_account_key_file="sa.key", service_account_signing_key_file="sa.key",
            service_cluster_ip_range="10.96.0.0/24",
            # These would wait for controllers and kubelets that are not here.
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition")]
        wait_until(lambda: self.call("GET", "/readyz")[0] == 200, "the API server is ready",
                   START_SECONDS)
        if controllers:
            common = {"kubeconfig": "kubeconfig", "leader_elect": "false", "secure_port": "0",
                      "kube_api_qps": "200"}
            self._servers += [self._spawn("kube-scheduler", **common),
                              self._spawn("kube-controller-manager", controllers="job,statefulset",
                                          **common)]

    def stop(self) -> None:
        for server in self._servers:
            server.kill()
            server.wait()
        self._thread = threading.local()

    def close(self) -> None:
        self.scratch.close()

    def call(self, method: str, path: str, body: Any = None, token: str = "") -> tuple[int, Any]:
        """The status, or 0, and the answer. A PATCH is a merge patch."""
        if not hasattr(self._thread, "connection"):
            self._thread.connection = http.client.HTTPSConnection("127.0.0.1", self.port,
                                                                  context=self._tls, timeout=90)
        kind = "merge-patch+json" if method == "PATCH" else "json"
        try:
            self._thread.connection.request(
                method, path, None if body is None else json.dumps(body).encode(),
                {"Authorization": f"Bearer {token or self._token}",
                 "Content-Type": f"application/{kind}"})
            reply = self._thread.connection.getresponse()
            text = reply.read()
        except (OSError, http.client.HTTPException) as error:
            self._thread.connection.close()
            return 0, str(error)
        return reply.status, json.loads(text) if text.startswith(b"{") else text

    def do(self, method: str, path: str, body: Any = None) -> Object:
        status, answer = self.call(method, path, body)
        assert status // 100 == 2, f"{method} {path}: {status} {answer}"
        return dict(answer)

    def items(self, path: str) -> dict[str, Object]:
        return {item["metadata"]["name"]: item for item in self.do("GET", path)["items"]}

    def helm(self, *words: Union[str, Path], stdin: str = "",
             check: bool = True) -> "subprocess.CompletedProcess[str]":
        return self.scratch.run([TOOLS / "helm", *words], stdin=stdin, check=check)

    def add_namespace(self, name: str, labels: Optional[Mapping[str, str]] = None) -> None:
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    def add_node(self, name: str, **metadata: Any) -> None:
        room = {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": "8"}
        self.do("POST", "/api/v1/nodes", {"metadata": {"name": name, **metadata},
                                          "status": {"capacity": room, "allocatable": room}})

    def define(self, api: str, kind: str) -> None:
        """A custom resource with no schema, in place of another project's."""
        group, version = api.split("/")
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        if self.call("GET", f"/apis/{api}/{plural}")[0] == 200:
            return
        self.do("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
            "metadata": {"name": f"{plural}.{group}",
                         "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": group, "scope": "Namespaced",
                     "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": version, "served": True, "storage": True,
                                   "schema": {"openAPIV3Schema": schema}}]}})

    def create(self, namespace: str, api: str, kind: str, body: Object) -> Object:
        path = f"/{'api' if api == 'v1' else 'apis'}/{api}/namespaces/{namespace}/{kind.lower()}s"
        wait_until(lambda: self.call("GET", f"{path}?limit=1")[0] == 200, f"{kind} is served")
        return self.do("POST", path, {"apiVersion": api, "kind": kind, **body})
