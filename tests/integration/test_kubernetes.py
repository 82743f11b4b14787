"""smwarden-kube, installed by its chart, between a real control plane and a simulated fabric."""

import base64
import json
import signal
import ssl
import unittest

from cables import CableTest
from k8s import MISSING, Cluster, Release, gpu_pod, is_installed, variables
from k8s.release import CHART
from qos import make_certificate
from rig import BUILD, Scratch, fat_tree, holds_for, wait_until

NODES = "/api/v1/nodes"
TIER = "fabric.topograph.run/tier-"
DOMAIN = "accelerator.topograph.run/domain"
NFD = "nfd.k8s-sigs.io/v1alpha1"
RULES = [{"namespace": "serve", "kind": "inference", "class": "priority"},
         {"namespace": "lab", "queue": "urgent", "class": "priority"},
         {"min_gpus": 256, "class": "priority"}]


def job(name, pods, template=None, **metadata):
    return {"metadata": {"name": name, **metadata},
            "spec": {"parallelism": pods, "completions": pods, "template": template or gpu_pod()}}


def owned_by(owner):
    return {"ownerReferences": [{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
                                 "name": owner["metadata"]["name"],
                                 "uid": owner["metadata"]["uid"]}]}


@unittest.skipUnless(is_installed(), MISSING)
class Kubernetes(CableTest):
    alone = True  # the API server gives a webhook only 3 s

    @classmethod
    def setUpClass(cls):
        cls.cluster = Cluster()
        cls.addClassCleanup(cls.cluster.close)
        cls.cluster.start()
        cls.release = Release(cls.cluster)
        cls.controller, cls.webhook = cls.release.controller, cls.release.webhook
        for name in "default", "lab", "serve", "slurm", "nfd":
            cls.cluster.add_namespace(name)

    def failure_logs(self):
        return f"{super().failure_logs()}\n{self.cluster.scratch.logs(25)}"

    def begin(self, hosts=16, options=None, **values):
        """Nodes node001... on four leaves, and the chart; its programs are not started."""
        self.addCleanup(self.clear)
        self.release.start_fabric(self.build(topology=fat_tree(hosts)), RULES, **options or {})
        for number in range(1, hosts + 1):
            self.cluster.add_node(f"node{number:03}")
        self.release.install(**values)
        return self.fabric.members

    def clear(self):
        self.controller.kill()
        self.webhook.kill()
        for name in "default", "lab", "serve", "slurm":
            self.cluster.do("DELETE", f"/apis/batch/v1/namespaces/{name}/jobs",
                            {"propagationPolicy": "Background"})
            self.cluster.do("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
        self.cluster.do("DELETE", NODES)
        wait_until(lambda: not self.cluster.items("/api/v1/pods"), "the Pods are gone")

    def labels(self, key):
        return {name: node["metadata"]["labels"][key]
                for name, node in self.cluster.items(NODES).items()
                if key in node["metadata"].get("labels", {})}

    def label(self, node, labels):
        self.cluster.do("PATCH", f"{NODES}/{node}", {"metadata": {"labels": labels}})

    def await_equal(self, read, expected):
        try:
            wait_until(lambda: read() == expected, "they are equal")
        except AssertionError:
            self.assertEqual(read(), expected)

    def await_cabling(self, key=f"{TIER}0", hosts=16):
        names = [f"node{number:03}" for number in range(1, hosts + 1)]
        self.await_equal(lambda: self.labels(key),
                         {name: self.fabric.cabling.switch_port(name)[0] for name in names})

    def move(self, host, leaf):
        self.fabric.links.recable(host, (leaf, max(self.fabric.cabling.nodes[leaf].cables) + 1))

    def pods(self, namespace="default"):
        return self.cluster.items(f"/api/v1/namespaces/{namespace}/pods")

    def add_pod(self, pod, namespace="default"):
        return self.cluster.create(namespace, "v1", "Pod", pod)

    def finish(self, name, namespace="default"):
        self.cluster.do("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}/status",
                        {"status": {"phase": "Succeeded"}})

    def jobs(self, *fields, member=None):
        """By ID without its hash; a doubled job would give a list of two."""
        found = {}
        said = (member or self.fabric.members[0]).cli("job", "list", "--json", check=False).stdout
        for each in json.loads(said or "{}").get("jobs", []):
            found.setdefault(each["id"].rpartition("-")[0], []).extend(map(each.get, fields))
        return found

    def sl(self, pod, namespace="default"):
        return variables(self.release.admit(pod, namespace)).get("NCCL_IB_SL")

    def await_problem(self, program, part, pattern):
        self.await_text(lambda: program.problems().get(part), pattern)

    def await_restart_without_writes(self, *parts):
        self.controller.kill()
        self.controller.start()
        wait_until(lambda: set(parts) <= set(self.controller.problems()), "the parts have run")
        holds_for(lambda: self.controller.metric("writes_total") == 0, "nothing is written", 1.5)
        self.assertEqual(set(self.controller.problems().values()), {""})

    def test_nodes_follow_the_fabric_and_the_scheduler_packs_by_them(self):
        sm1, sm2 = self.begin()
        self.cluster.add_node("login", labels={f"{TIER}1": "by-hand"})
        self.cluster.add_node("sm2.example.org")
        self.cluster.add_node("head", annotations={"topograph.run/instance": "SM1"})
        self.label("node001", {"team": "a", f"{TIER}7": "by-hand"})
        self.controller.start()
        self.await_equal(lambda: len(self.labels(f"{TIER}0")), 18)
        leaves = self.labels(f"{TIER}0")
        self.assertEqual((leaves["head"], leaves["sm2.example.org"]), ("leaf01", "leaf02"))
        for name in "head", "sm2.example.org":
            self.cluster.do("DELETE", f"{NODES}/{name}")
        self.await_cabling()
        self.assertEqual(set(self.labels(f"{TIER}1").values()), {"spine01", "by-hand"})

        self.fabric.links.unplug("node016")  # which changes nothing
        self.move("node002", "leaf03")
        self.label("node009", {f"{TIER}0": "tampered"})
        self.await_cabling()
        self.await_restart_without_writes("labels", "fabric", "node-watch")

        # Only leaf03 has five hosts now, and the first Pod is led there.
        together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": f"{TIER}0", "labelSelector": {"matchLabels": {"job": "packed"}}}]}}
        marked = {"labels": {"job": "packed"}}
        self.add_pod(gpu_pod("first", metadata=marked, nodeName="node010"))
        self.cluster.create("default", "batch/v1", "Job",
                            job("packed", 4, gpu_pod(metadata=marked, affinity=together)))
        self.await_equal(lambda: {pod["spec"].get("nodeName") for pod in self.pods().values()},
                         {"node002", "node009", "node010", "node011", "node012"})

        self.controller.kill()
        self.release.install(labels={"fabric": ["example.org/leaf"]})
        self.controller.start()
        self.await_cabling("example.org/leaf")
        self.assertEqual([self.labels(key) for key in (f"{TIER}0", f"{TIER}1", f"{TIER}7", "team")],
                         [{}, {"login": "by-hand"}, {"node001": "by-hand"}, {"node001": "a"}])

        self.controller.kill()
        self.release.install(adapters="mlx5_9")
        self.controller.start()
        self.await_problem(self.controller, "fabric", "nothing is changed.*no host has any")
        for member in sm1, sm2:
            member.kill_supervisor()
        self.await_problem(self.controller, "fabric", "nothing is changed.*refused")
        wait_until(lambda: "labels" in self.controller.problems(), "the Nodes are compared")
        self.assertEqual(self.controller.metric("writes_total"), 0)

    def test_nfd_objects_slinkys_configmap_and_nvlink_domains(self):
        for kind in "NodeFeature", "NodeFeatureGroup":
            self.cluster.define(NFD, kind)
        self.cluster.create("nfd", NFD, "NodeFeature", {"metadata": {"name": "theirs"}})
        slinky = {"namespace": "slurm", "podSelector": {"matchLabels": {"app": "slurmd"}},
                  "topologyConfigmapName": "topology"}
        self.begin(nfd={"namespace": "nfd"}, slinky={**slinky, "plugin": "topology/block"})
        for number in range(1, 9):
            self.label(f"node{number:03}", {"nvidia.com/gpu.clique": f"nvl.{(number - 1) // 4}"})
        for number, node in enumerate(["node001", "node002", "node005"]):
            self.add_pod(gpu_pod(f"worker-{number}", 0, nodeName=node, hostname=f"gpu-{number}",
                                 metadata={"labels": {"app": "slurmd", "on": node}}), "slurm")
        self.add_pod(gpu_pod("login", 0, nodeName="node003"), "slurm")
        self.controller.start()
        self.await_equal(lambda: self.labels(DOMAIN),
                         {f"node{n:03}": f"nvl.{(n - 1) // 4}" for n in range(1, 9)})

        features = f"/apis/{NFD}/namespaces/nfd/nodefeatures"
        configmap = "/api/v1/namespaces/slurm/configmaps/topology"

        def place(node):
            feature = self.cluster.items(features).get(f"smwarden-{node}.kubernetes")
            return feature and feature["spec"]["features"]["attributes"]["topograph.network"]

        def groups():
            rules = [group["spec"]["featureGroupRules"][0] for group in self.cluster.items(
                f"/apis/{NFD}/namespaces/nfd/nodefeaturegroups").values()]
            return sorted(match["value"][0] for rule in rules
                          for match in rule["matchFeatures"][0]["matchExpressions"].values())

        def data():
            return self.cluster.call("GET", configmap)[1].get("data", {})

        self.await_equal(lambda: place("node005"), {"elements": {
            "fabric-tier-0": "leaf02", "fabric-tier-1": "spine01", "accelerator-domain": "nvl.1"}})
        self.await_equal(groups, [*(f"leaf0{n}" for n in "1234"), "nvl.0", "nvl.1", "spine01"])
        self.await_text(lambda: data().get("topology.conf"),
                        r"=nvl.0\n.* Nodes=gpu-\[0-1\]\n.*=nvl.1\n.* Nodes=gpu-2\n")

        self.cluster.do("PATCH", configmap, {"data": {"theirs": "stays", "topology.conf": "no"}})
        self.cluster.do("DELETE", f"{NODES}/node016")
        self.cluster.do("DELETE", "/api/v1/namespaces/slurm/pods/worker-1?gracePeriodSeconds=0")
        for number in range(5, 9):
            self.label(f"node{number:03}", {"nvidia.com/gpu.clique": "nvl.2"})
        self.await_equal(groups, [*(f"leaf0{n}" for n in "1234"), "nvl.0", "nvl.2", "spine01"])
        self.await_equal(lambda: {place(f"node00{n}")["elements"]["accelerator-domain"]
                                  for n in "5678"}, {"nvl.2"})
        self.await_equal(lambda: set(self.cluster.items(features)), {
            "theirs", *(f"smwarden-node{n:03}.kubernetes" for n in range(1, 16))})
        self.await_text(lambda: data()["topology.conf"], r"Nodes=gpu-0\n.*=nvl.2\n.* Nodes=gpu-2\n")
        self.await_equal(lambda: list(self.labels(DOMAIN).values()).count("nvl.2"), 4)
        self.await_restart_without_writes("nfd", "slinky-export", "domains", "nodefeatures")

        self.controller.kill()
        self.release.install(slinky={**slinky, "topologies": {
            name: {"plugin": "topology/tree", "podSelector": {"matchLabels": {"on": node}},
                   "clusterDefault": name == "some"}
            for name, node in [("some", "node005"), ("none", "node009")]}})
        self.controller.start()
        self.await_text(lambda: data().get("topology.yaml"),
                        r'"none".*flat: true.*"some".*"leaf02"\s+nodes: "gpu-2"\n$')

        self.controller.kill()
        before = data()
        self.cluster.do("DELETE", "/api/v1/namespaces/slurm/pods?gracePeriodSeconds=0")
        self.controller.start()
        self.await_problem(self.controller, "slinky-export", "stays as it is: no Pod")
        self.assertEqual((data(), before["theirs"]), (before, "stays"))

    def test_a_node_is_tainted_while_its_link_is_bad_up_to_a_limit(self):
        sm1, _ = self.begin(options={"links": {"poll_interval": "1s"}},
                            taint={"effect": "NoSchedule", "percent": 5})
        theirs = {"key": "theirs", "effect": "PreferNoSchedule"}
        ours = {"key": "smwarden/bad-link", "value": "kubernetes", "effect": "NoSchedule"}
        self.cluster.do("PATCH", f"{NODES}/node006", {"spec": {"taints": [theirs]}})

        def taints():
            return {name: node["spec"]["taints"] for name, node in self.cluster.items(NODES).items()
                    if "taints" in node["spec"]}

        self.controller.start()
        self.await_equal(lambda: self.controller.problems().get("link-verdicts"), "")
        first, second = map(self.fabric.cabling.switch_port, ("node006", "node002"))
        self.set_counters(*first, SymbolErrorCounter=60000)
        self.await_equal(taints, {"node006": [theirs, ours]})
        self.set_counters(*second, SymbolErrorCounter=60000)
        self.await_problem(self.controller, "taint-limit", "1 Node with a bad link left untainted")
        self.assertEqual(taints(), {"node006": [theirs, ours]})
        sm1.cli("link", "clear", "{}/{}".format(*first))
        self.await_equal(taints, {"node006": [theirs], "node002": [ours]})

        self.controller.kill()
        self.release.install()
        self.controller.start()
        self.await_equal(taints, {"node006": [theirs]})

    def test_a_large_job_gets_sl1_and_a_small_one_cannot_take_it(self):
        sm1, _ = self.begin(hosts=68)
        self.controller.start()
        self.release.start_webhook()
        small = self.add_pod(gpu_pod("small", nodeName="node065", env={
            "NCCL_IB_SL": "1", "UCX_RC_MLX5_SL": "1", "OWN": "a\0b $(NCCL_IB_SL)"}))
        self.assertEqual([variables(small).get(name) for name in (
            "NCCL_IB_SL", "UCX_IB_SL", "UCX_RC_MLX5_SL", "OWN", "SMWARDEN_CLASS")],
            ["0", "0", None, "a\0b $(NCCL_IB_SL)", "default"])
        self.assertEqual(variables(self.add_pod(gpu_pod("plain", 0, nodeName="node066"))), {})
        for node in "node066", "node067", "node068":
            self.cluster.do("PATCH", f"{NODES}/{node}", {"spec": {"unschedulable": True}})

        # On a loaded machine the first reading of a Job may take longer than a Pod is kept waiting.
        large = job("large", 64)
        large["spec"]["suspend"] = True
        owner = owned_by(self.cluster.create("lab", "batch/v1", "Job", large))
        self.await_equal(lambda: self.sl(gpu_pod("probe", metadata=owner), "lab"), "1")
        self.cluster.do("PATCH", "/apis/batch/v1/namespaces/lab/jobs/large",
                        {"spec": {"suspend": False}})
        self.await_equal(lambda: self.jobs("gpus", "hosts", "class", "kind", "namespace"), {
            "lab.large": [512, "node[001-064]", "priority", "batch", "lab"],
            "default.small": [8, "node065", "default", "batch", "default"]})
        self.assertEqual([variables(pod).get("NCCL_IB_SL") for pod in self.pods("lab").values()],
                         ["1"] * 64)
        self.assertRegex(sm1.cli("job", "list").stdout, r"lab\.large-\w+ .*priority")

        large_id, = (each for each, in self.jobs("id").values() if "large" in each)
        sm1.cli("job", "class", large_id, "default")
        self.await_equal(lambda: self.sl(gpu_pod("again", metadata=owner), "lab"), "0")

        self.finish("small")
        self.await_equal(lambda: list(self.jobs()), ["lab.large"])
        for name in self.pods("lab"):
            self.finish(name, "lab")
        self.await_equal(self.jobs, {})

    def test_each_batch_system_is_read_with_the_charts_permissions(self):
        systems = {
            "set": ("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": [
                {"replicas": 4, "template": job("", 8)}]}),
            "lws": ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", {"leaderWorkerTemplate": {
                "size": 3, "leaderTemplate": gpu_pod(gpus=0), "workerTemplate": gpu_pod()}}),
            "kueue": ("kueue.x-k8s.io/v1beta2", "Workload", {
                "queueName": "urgent", "podSets": [{"count": 3, "template": gpu_pod()}]}),
            "kai": ("scheduling.run.ai/v2alpha2", "PodGroup", {
                "minMember": 5, "queue": "team", "priorityClassName": "train"}),
            "gang": ("scheduling.volcano.sh/v1beta1", "PodGroup", {
                "minMember": 2, "minResources": {"nvidia.com/gpu": "1k"}, "queue": "low"}),
            "volcano": ("batch.volcano.sh/v1alpha1", "Job", {
                "queue": "urgent", "tasks": [{"replicas": 6, "template": gpu_pod()}]})}
        for api, kind, _ in systems.values():
            self.cluster.define(api, kind)
        self.begin()
        made = {name: self.cluster.create("serve" if name == "lws" else "lab", api, kind,
                                          {"metadata": {"name": name}, "spec": spec})
                for name, (api, kind, spec) in systems.items()}
        self.controller.start()
        self.release.start_webhook()
        lws = {"labels": {"leaderworkerset.sigs.k8s.io/name": "lws",
                          "leaderworkerset.sigs.k8s.io/group-index": "0"}}
        for name, sl, scheduler, metadata in [
                ("set", "1", "", {"labels": {"jobset.sigs.k8s.io/jobset-name": "set"}}),
                ("lws", "1", "", lws),
                ("kueue", "1", "", {"annotations": {"kueue.x-k8s.io/workload": "kueue"}}),
                ("kai", "0", "kai-scheduler", {"annotations": {"pod-group-name": "kai"}}),
                ("gang", "1", "volcano", {"annotations": {"scheduling.k8s.io/group-name": "gang"}}),
                ("volcano", "1", "volcano", owned_by(made["volcano"])),
                ("pretender", "0", "", {"labels": {"smwarden/kind": "inference",
                                                   "kai.scheduler/queue": "urgent"}})]:
            pod = gpu_pod(name, metadata=metadata, schedulerName=scheduler, nodeName="node001")
            namespace = "serve" if name == "lws" else "lab"
            self.await_equal(lambda: self.sl(pod, namespace), sl)
            self.add_pod(pod, namespace)
        self.await_equal(lambda: self.jobs("gpus", "kind", "queue", "class"), {
            "lab.set": [256, "batch", None, "priority"],
            "serve.lws-0": [16, "inference", None, "priority"],
            "lab.kueue": [24, "batch", "urgent", "priority"],
            "lab.kai": [40, "training", "team", "default"],
            "lab.gang": [1000, "batch", "low", "priority"],
            "lab.volcano": [48, "batch", "urgent", "priority"],
            "lab.pretender": [8, "inference", None, "default"]})

        pod = "/api/v1/namespaces/lab/pods/set"
        for program, method, path in [
                (self.controller, "GET", "/api/v1/namespaces/smwarden/secrets"),
                (self.controller, "GET", "/api/v1/namespaces/slurm/configmaps"),
                (self.controller, "DELETE", pod), (self.controller, "DELETE", f"{NODES}/node001"),
                (self.webhook, "GET", pod), (self.webhook, "GET", NODES)]:
            self.assertEqual(self.cluster.call(method, path, token=program.token)[0], 403, path)

    def test_the_webhook_brings_the_library_and_never_stops_a_pod(self):
        members = self.begin()
        self.release.start_webhook()
        self.cluster.add_namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"})
        asking = gpu_pod("asking", env={"LD_PRELOAD": "/own.so"},
                         metadata={"annotations": {"smwarden/preload": "true"}})
        asking["spec"]["containers"][0]["securityContext"] = {
            "runAsNonRoot": True, "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}
        stored = self.release.admit(asking, "strict")
        copier, = stored["spec"]["initContainers"]
        mount, = stored["spec"]["containers"][0]["volumeMounts"]
        self.assertEqual(variables(stored)["LD_PRELOAD"],
                         f"/own.so:{mount['mountPath']}/libsmwarden-sl.so")
        self.assertEqual((copier["image"], copier["command"][-1]),
                         ("registry.example/smwarden-kube:1", mount["mountPath"]))
        self.assertEqual(self.release.admit({**asking, "spec": stored["spec"]})["spec"],
                         stored["spec"])
        self.assertNotIn("initContainers", self.release.admit(gpu_pod("silent"))["spec"])

        greedy = gpu_pod("greedy", env={"NCCL_IB_SL": "7"},
                         metadata={"labels": {"smwarden/kind": "inference"}})
        for member in members:
            member.kill_supervisor()
        self.await_problem(self.webhook, "rules", "refused")
        self.assertEqual([self.sl(greedy, "serve"), self.sl(greedy)], ["1", "0"])
        self.webhook.kill()
        self.assertEqual(self.sl(greedy, "serve"), "7")
        self.webhook.start()
        self.await_equal(lambda: self.sl(greedy, "serve"), "0")
        self.assertGreater(self.webhook.metric("admissions_guessed_total"), 0)

        with Scratch() as scratch:
            certificate, key = (path.read_bytes() for path in make_certificate(scratch))
        self.webhook.project("etc/smwarden/secret/tls.crt", certificate)
        self.await_problem(self.webhook, "certificate", "keeping the old one.*match")
        self.assertEqual(self.sl(greedy), "0")
        self.webhook.project("etc/smwarden/secret/tls.key", key)
        self.await_equal(lambda: ssl.get_server_certificate(
            ("127.0.0.1", self.release.webhook_port)), certificate.decode())

    def test_no_job_is_lost_or_doubled_by_restarts(self):
        sm1, sm2 = self.begin()
        sm1.cli("job", "add", "slurm-1", "--gpus", "8", "--hosts", "127.0.0.1")
        self.controller.start()
        self.cluster.create("lab", "batch/v1", "Job", job("stays", 1, gpu_pod(
            gpus=256, nodeName="node001")))
        for name in "ends", "lingers":
            self.add_pod(gpu_pod(name, nodeName="node002"))
        self.await_equal(lambda: set(self.jobs()),
                         {"slurm", "lab.stays", "default.ends", "default.lingers"})
        first = self.jobs("id", "class", "added_ms")["lab.stays"]

        self.controller.kill()
        self.finish("ends")
        self.controller.start()
        self.await_equal(lambda: set(self.jobs()), {"slurm", "lab.stays", "default.lingers"})

        # It sleeps through a restart, after which its token is void and its watches have expired.
        self.await_equal(lambda: self.controller.metric("lists_total"), 2)
        self.controller.process.send_signal(signal.SIGSTOP)
        self.cluster.add_namespace("time-passes")
        self.cluster.stop()
        self.cluster.start()
        self.finish("lingers")
        self.add_pod(gpu_pod("late", nodeName="node003"))
        self.controller.process.send_signal(signal.SIGCONT)
        self.await_problem(self.controller, "pod-watch", "401")
        self.assertEqual(set(self.jobs()), {"slurm", "lab.stays", "default.lingers"})
        self.controller.renew_token()
        self.await_equal(lambda: set(self.jobs()), {"slurm", "lab.stays", "default.late"})
        self.assertRegex(self.controller.log.read_text(), "pod-watch: .*too old resource version")
        self.assertEqual(self.jobs("id", "class", "added_ms")["lab.stays"], first)

        sm1.power_off()
        self.finish("late")
        self.add_pod(gpu_pod("last", nodeName="node004"))
        self.fabric.await_master(sm2)
        self.await_equal(lambda: set(self.jobs(member=sm2)), {"slurm", "lab.stays", "default.last"})
        self.assertEqual(self.jobs("id", "class", member=sm2)["lab.stays"], first[:2])

    def test_the_chart_refuses_what_is_missing_or_misspelt(self):
        given = "image=i,members={https://sm1:9470},publicKey=k"
        for values, cause in [("image=i", "members"), (f"{given},taint.efect=x", "efect"),
                              (f"{given},publicKey=", "--set-file publicKey=cluster.key.pub"),
                              (f"{given},slinky.plugin=tree", "slinky needs a namespace")]:
            result = self.cluster.helm("template", CHART, "--set", values, check=False)
            self.assertIn(cause, result.stderr)
        made = self.cluster.helm("template", "a", CHART, "-n", "b", "--set",
                                 f"{given},jobs.enabled=false").stdout
        self.assertNotIn("resources: [pods], verbs", made)
        secret, = (line for line in made.splitlines() if line.startswith("data: "))
        certificate = base64.b64decode(json.loads(secret[6:])["tls.crt"]).decode()
        self.assertIn("DNS:a-webhook.b.svc", self.cluster.scratch.run(
            ["openssl", "x509", "-text"], stdin=certificate).stdout)


class CommandLine(unittest.TestCase):
    def test_mistakes_are_named(self):
        given = "--member http://127.0.0.1:1 --api-server https://127.0.0.1:1 "
        with Scratch() as scratch:
            for words, cause in [
                    ("--labels", "--member"), ("--member sm1:9470", "takes one URL"),
                    (given, "at least one of"), (given + "--jobs", "need --token-file"),
                    (given + "--labels --interval 5", "--interval: expected a time"),
                    (given + "--labels --fabric-label a/b/c", "not the key of a label"),
                    (given + "--labels --fabric-label a --fabric-label a", "given twice"),
                    (given + "--taint NoExecute", "NoSchedule"),
                    (given + '--slinky {"namespace":"a"}', "topologyConfigmapName"),
                    (given + "--labels --account-dir nowhere", "nowhere/token: No such file")]:
                result = scratch.run([BUILD / "bin/smwarden-kube", *words.split()], check=False)
                self.assertNotEqual(result.returncode, 0)
                self.assertIn(cause, result.stderr)
