"""Installs the chart, and does for its Deployments what a kubelet would."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any, Optional

from rig import BUILD, ROOT, Fabric, free_port, request, wait_until

from .cluster import Cluster, gpu_pod, variables

CHART = ROOT / "etc/helm/smwarden-kube"
NAMESPACE = "smwarden"


class Program:
    """One Deployment's container, with its own arguments, Secret and service account."""

    def __init__(self, cluster: Cluster, component: str, *extra: str) -> None:
        self._cluster, self._name, self._extra = cluster, f"smwarden-{component}", extra
        self.directory = cluster.scratch.path / component
        self.log = cluster.scratch.path / f"{component}.log"
        self._address = f"127.0.0.1:{free_port()}"
        self.process: Optional[subprocess.Popen[str]] = None

    def project(self, name: str, data: bytes) -> None:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_bytes(data)
        path.with_suffix(".new").replace(path)

    def renew_token(self) -> None:
        self.token = self._cluster.do(
            "POST", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{self._name}/token",
            {"spec": {}})["status"]["token"]
        self.project("account/token", self.token.encode())

    def mount(self) -> list[str]:
        """Writes its files, and returns its arguments."""
        pod = self._cluster.do("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/"
                               + self._name)["spec"]["template"]["spec"]
        container, = pod["containers"]
        assert pod["serviceAccountName"] == self._name
        self.renew_token()
        self.project("account/ca.crt", self._cluster.certificate.read_bytes())
        for volume, mount in zip(pod.get("volumes", []), container.get("volumeMounts", [])):
            is_secret = "secret" in volume
            source = (f"secrets/{volume['secret']['secretName']}" if is_secret
                      else f"configmaps/{volume['configMap']['name']}")
            files = self._cluster.do("GET", f"/api/v1/namespaces/{NAMESPACE}/{source}")["data"]
            for name, data in files.items():
                self.project(f".{mount['mountPath']}/{name}",
                             base64.b64decode(data) if is_secret else data.encode())
        return [f"{self.directory}{word}" if word.startswith("/") else word
                for word in container["args"]]

    def start(self, probe: str = "readyz") -> None:
        self.process = self._cluster.scratch.spawn(
            [BUILD / "bin/smwarden-kube", *self.mount(), *self._extra, "--listen", self._address,
             "--account-dir", self.directory / "account"], self.log,
            {"KUBERNETES_SERVICE_HOST": "127.0.0.1",
             "KUBERNETES_SERVICE_PORT": str(self._cluster.port)})
        wait_until(lambda: self.passes(probe), f"{self._name} passes /{probe}")

    def passes(self, probe: str) -> bool:
        return request("GET", f"http://{self._address}/{probe}")[0] == 200

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def problems(self) -> dict[str, str]:
        """Empty text for a part that works; no entry for one that has not run yet."""
        return dict(json.loads(request("GET", f"http://{self._address}/healthz")[1])["problems"])

    def metric(self, name: str) -> float:
        lines = request("GET", f"http://{self._address}/metrics")[1].splitlines()
        return next(float(line.split()[-1]) for line in lines
                    if line.startswith(f"smwarden_kube_{name}{{"))


class Release:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.webhook_port = free_port()
        self.controller = Program(cluster, "controller")
        self.webhook = Program(cluster, "webhook", "--webhook", f"127.0.0.1:{self.webhook_port}")
        cluster.add_namespace(NAMESPACE, {"pod-security.kubernetes.io/warn": "restricted"})
        cluster.create(NAMESPACE, "v1", "Secret", {"metadata": {"name": "smwarden-token"}})
        self._members: dict[str, Any] = {}

    def start_fabric(self, fabric: Fabric, rules: list[dict[str, Any]], **options: Any) -> None:
        """Starts the members that the next installation is for."""
        # No agent runs, and no Node's name is looked up.
        qos = {"rules": rules, "agent_url": f"http://127.0.0.1:{free_port()}/{{host}}"}
        fabric.reconfigure({"qos": qos, "topology": {"settle": "200ms"}, **options})
        members = fabric.start(300)
        wait_until(lambda: all(member.status()["qos"]["recoloring"] for member in members),
                   "recoloring begins", 300)
        self._members = {"members": [f"https://127.0.0.1:{member.port}" for member in members],
                         "publicKey": Path(f"{fabric.key_file}.pub").read_text()}
        self._cluster.do("PATCH", f"/api/v1/namespaces/{NAMESPACE}/secrets/smwarden-token",
                         {"stringData": {"token": members[0].token("jobs", "kubernetes") + "\n"}})

    def install(self, **values: Any) -> None:
        values = {"image": "registry.example/smwarden-kube:1", "interval": "500ms", **self._members,
                  "webhook": {"url": f"https://127.0.0.1:{self.webhook_port}/mutate"}, **values}
        said = self._cluster.helm("upgrade", "--install", "smwarden", CHART, "-n", NAMESPACE,
                                  "-f", "-", stdin=json.dumps(values)).stderr
        assert "PodSecurity" not in said, said

    def admit(self, pod: dict[str, Any], namespace: str = "default") -> dict[str, Any]:
        """The Pod as it would be stored."""
        return self._cluster.do("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)

    def trusted(self) -> str:
        """The certificates that the API server takes from the webhook."""
        configuration, = self._cluster.items(
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations").values()
        return base64.b64decode(configuration["webhooks"][0]["clientConfig"]["caBundle"]).decode()

    def start_webhook(self) -> None:
        self.webhook.start()
        wait_until(lambda: self.webhook.problems().get("rules") == "", "the webhook has the rules")
        wait_until(lambda: "NCCL_IB_SL" in variables(self.admit(gpu_pod("probe"))),
                   "the API server calls the webhook")
