"""The base of the tests that run smwarden-kube between a control plane and a simulated fabric."""

import json
import unittest
from typing import Any, Callable, Optional

from cables import CableTest
from rig import Member, fat_tree, holds_for, wait_until

from .cluster import MISSING, Cluster, Object, gpu_pod, is_installed, variables
from .release import Program, Release

NODES = "/api/v1/nodes"
TIER = "fabric.topograph.run/tier-"
RULES: list[Object] = [{"namespace": "serve", "kind": "inference", "class": "priority"},
                       {"namespace": "lab", "queue": "urgent", "class": "priority"},
                       {"min_gpus": 256, "class": "priority"}]


def job(name: str, pods: int, template: Optional[Object] = None, **metadata: Any) -> Object:
    return {"metadata": {"name": name, **metadata},
            "spec": {"parallelism": pods, "completions": pods, "template": template or gpu_pod()}}


def owned_by(owner: Object) -> Object:
    return {"ownerReferences": [{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
                                 "name": owner["metadata"]["name"],
                                 "uid": owner["metadata"]["uid"]}]}


@unittest.skipUnless(is_installed(), MISSING)
class KubeTest(CableTest):
    alone = True  # the API server gives a webhook only 3 s
    cluster: Cluster
    release: Release
    controller: Program
    webhook: Program

    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = Cluster()
        cls.addClassCleanup(cls.cluster.close)
        cls.cluster.start()
        cls.release = Release(cls.cluster)
        cls.controller, cls.webhook = cls.release.controller, cls.release.webhook
        for name in "default", "lab", "serve", "slurm", "nfd":
            cls.cluster.add_namespace(name)

    def failure_logs(self) -> str:
        return f"{super().failure_logs()}\n{self.cluster.scratch.logs(25)}"

    def begin(self, hosts: int = 16, options: Optional[Object] = None,
              **values: Any) -> list[Member]:
        """Nodes node001... on four leaves, and the chart; its programs are not started."""
        self.addCleanup(self.clear)
        self.release.start_fabric(self.build(topology=fat_tree(hosts)), RULES, **options or {})
        for number in range(1, hosts + 1):
            self.cluster.add_node(f"node{number:03}")
        self.release.install(**values)
        return self.fabric.members

    def clear(self) -> None:
        self.controller.kill()
        self.webhook.kill()
        for name in "default", "lab", "serve", "slurm":
            for kind in "batch/v1/namespaces/{}/jobs", "apps/v1/namespaces/{}/statefulsets":
                self.cluster.do("DELETE", f"/apis/{kind.format(name)}",
                                {"propagationPolicy": "Background"})
        self.cluster.do("DELETE", NODES)
        wait_until(self.delete_pods, "the Pods are gone")

    def delete_pods(self) -> bool:
        """True if there were none. A controller may still make one for an owner that is gone."""
        left = {pod["metadata"]["namespace"] for pod in self.cluster.items("/api/v1/pods").values()}
        for name in left:
            self.cluster.do("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
        return not left

    def labels(self, key: str) -> dict[str, str]:
        return {name: node["metadata"]["labels"][key]
                for name, node in self.cluster.items(NODES).items()
                if key in node["metadata"].get("labels", {})}

    def label(self, node: str, labels: Object) -> None:
        self.cluster.do("PATCH", f"{NODES}/{node}", {"metadata": {"labels": labels}})

    def await_equal(self, read: Callable[[], object], expected: object) -> None:
        try:
            wait_until(lambda: read() == expected, "they are equal")
        except AssertionError:
            self.assertEqual(read(), expected)

    def await_cabling(self, key: str = f"{TIER}0", hosts: int = 16) -> None:
        names = [f"node{number:03}" for number in range(1, hosts + 1)]
        self.await_equal(lambda: self.labels(key),
                         {name: self.fabric.cabling.switch_port(name)[0] for name in names})

    def move(self, host: str, leaf: str) -> None:
        self.fabric.links.recable(host, (leaf, max(self.fabric.cabling.nodes[leaf].cables) + 1))

    def pods(self, namespace: str = "default") -> dict[str, Object]:
        return self.cluster.items(f"/api/v1/namespaces/{namespace}/pods")

    def add_pod(self, pod: Object, namespace: str = "default") -> Object:
        return self.cluster.create(namespace, "v1", "Pod", pod)

    def finish(self, name: str, namespace: str = "default") -> None:
        self.cluster.do("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}/status",
                        {"status": {"phase": "Succeeded"}})

    def set_ready(self, name: str, ready: bool = True) -> None:
        self.cluster.do("PATCH", f"/api/v1/namespaces/slurm/pods/{name}/status", {"status": {
            "phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}})

    def jobs(self, *fields: str, member: Optional[Member] = None) -> dict[str, list[Any]]:
        """By ID without its hash; a doubled job would give a list of two."""
        found: dict[str, list[Any]] = {}
        said = (member or self.fabric.members[0]).cli("job", "list", "--json", check=False).stdout
        for each in json.loads(said or "{}").get("jobs", []):
            found.setdefault(each["id"].rpartition("-")[0], []).extend(map(each.get, fields))
        return found

    def sl(self, pod: Object, namespace: str = "default") -> Optional[str]:
        return variables(self.release.admit(pod, namespace)).get("NCCL_IB_SL")

    def await_problem(self, program: Program, part: str, pattern: str) -> None:
        self.await_text(lambda: program.problems().get(part), pattern)

    def await_restart_without_writes(self, *parts: str) -> None:
        self.controller.kill()
        self.controller.start()
        wait_until(lambda: set(parts) <= set(self.controller.problems()), "the parts have run")
        holds_for(lambda: self.controller.metric("writes_total") == 0, "nothing is written", 1.5)
        self.assertEqual(set(self.controller.problems().values()), {""})
