"""smwarden-kube, installed by its chart, between a real control plane and a simulated fabric."""

import signal
import ssl

from k8s import gpu_pod, variables
from k8s.case import NODES, TIER, KubeTest, job, owned_by
from k8s.release import CHART
from qos import make_certificate
from rig import Scratch, wait_until

DOMAIN = "accelerator.topograph.run/domain"
NFD = "nfd.k8s-sigs.io/v1alpha1"


class Kubernetes(KubeTest):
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
            self.set_ready(f"worker-{number}")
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

    def test_slinkys_nodes_by_their_slurm_names_once_ready_and_as_dynamic_nodes(self):
        slinky = {"namespace": "slurm", "podSelector": {"matchLabels": {"app": "slurmd"}},
                  "topologyConfigmapName": "topology"}
        configmap = "/api/v1/namespaces/slurm/configmaps/topology"
        self.cluster.call("DELETE", configmap)
        sm1, _ = self.begin(slinky=slinky)

        def data(key="topology.conf"):
            return self.cluster.call("GET", configmap)[1].get("data", {}).get(key)

        for number in range(1, 7):
            mode = {"nodeset.slinky.slurm.net/scaling-mode": "DaemonSet"} if number == 2 else {}
            self.add_pod(gpu_pod(f"w{number}", 0, nodeName=f"node{number:03}",
                                 hostname=f"gpu-{number}", hostNetwork=number < 3,
                                 metadata={"labels": {"app": "slurmd", **mode}}), "slurm")
        for number in range(1, 6):
            self.set_ready(f"w{number}")
        self.controller.start()
        self.await_text(data, r"leaf01 Nodes=gpu-\[2-4\],node001\n.*leaf02 Nodes=gpu-5\n")
        self.set_ready("w5", False)
        self.set_ready("w6")
        self.await_text(data, r"leaf02 Nodes=gpu-\[5-6\]\n")

        self.controller.kill()
        for number in range(1, 5):
            self.cluster.do("PATCH", f"{NODES}/node{number:03}",
                            {"metadata": {"annotations": {"topograph.run/instance": "other"}}})
        self.controller.start()
        self.await_problem(self.controller, "slinky-hosts", "lose 4 of its 6 hosts.*accept")
        self.assertIn("node001", data())
        sm1.cli("topology", "accept")
        wait_until(lambda: "node001" not in data(), "the hosts leave")

        self.controller.kill()
        self.release.install(slinky={**slinky, "useDynamicNodes": True, "topologies": {
            "tree": {"plugin": "topology/tree", "clusterDefault": True},
            "racks": {"plugin": "topology/block"}}})
        self.controller.start()
        self.await_equal(lambda: [
            node["metadata"].get("annotations", {}).get("topology.slinky.slurm.net/spec")
            for name, node in self.cluster.items(NODES).items() if name in ("node005", "node016")],
            ["racks:block001,tree:spine01:leaf02", "racks:block003,tree:spine01:leaf04"])
        self.assertIn('- switch: "leaf04"\n', data("topology.yaml"))
        self.assertNotIn("nodes", data("topology.yaml"))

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
            ["0", "0", "0", "a\0b $(NCCL_IB_SL)", "default"])
        self.assertEqual(variables(self.add_pod(gpu_pod("plain", 0, nodeName="node066"))), {})
        for node in "node066", "node067", "node068":
            self.cluster.do("PATCH", f"{NODES}/{node}", {"spec": {"unschedulable": True}})

        # The webhook has just seen it suspended when its Pods come.
        large = job("large", 64)
        large["spec"]["suspend"] = True
        owner = owned_by(self.cluster.create("lab", "batch/v1", "Job", large))
        self.assertEqual(self.sl(gpu_pod("probe", metadata=owner), "lab"), "0")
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
        self.webhook.start("healthz")
        wait_until(lambda: self.sl(greedy, "serve") == "7"
                   and self.webhook.metric("admissions_guessed_total"), "it sees and leaves a Pod")
        self.assertFalse(self.webhook.passes("readyz"))

    def test_a_limit_range_and_a_borrowed_name_do_not_trouble_the_library(self):
        self.begin()
        self.release.start_webhook()
        self.cluster.add_namespace("limited")
        self.cluster.create("limited", "v1", "LimitRange", {"metadata": {"name": "range"}, "spec": {
            "limits": [{"type": "Container", "min": {"memory": "64Mi", "cpu": "1"},
                        "max": {"memory": "1Gi", "cpu": "2"}}]}})
        pod = gpu_pod("borrower", env={"NCCL_IB_SL": "1"},
                      metadata={"annotations": {"smwarden/preload": "true"}})
        pod["spec"]["containers"][0]["name"] = "smwarden-preload"
        self.await_equal(lambda: "cpu" in self.release.admit(gpu_pod("plain"), "limited")
                         ["spec"]["containers"][0]["resources"]["limits"], True)
        stored = self.release.admit(pod, "limited")
        self.assertEqual((variables(stored)["NCCL_IB_SL"], len(stored["spec"]["initContainers"])),
                         ("0", 1))

    def test_no_pod_passes_unseen_through_an_upgrade_or_a_new_certificate(self):
        self.begin()
        self.release.start_webhook()
        greedy, before = gpu_pod("greedy", env={"NCCL_IB_SL": "7"}), self.release.trusted()
        self.release.install(interval="600ms")
        self.assertEqual((self.release.trusted(), self.sl(greedy)), (before, "0"))
        self.webhook.kill()
        self.release.start_webhook()
        self.assertTrue(self.release.trusted().endswith(before))

        with Scratch() as scratch:
            first, renewed = ([path.read_text() for path in make_certificate(scratch)]
                              for _ in range(2))
        self.cluster.create("smwarden", "v1", "Secret", {
            "metadata": {"name": "own"}, "stringData": dict(zip(["tls.crt", "tls.key"], first))})
        self.webhook.kill()
        self.cluster.helm("uninstall", "smwarden", "-n", "smwarden")
        self.release.install(webhook={"url": f"https://127.0.0.1:{self.release.webhook_port}/m",
                                      "tlsSecret": "own", "caBundle": first[0]})
        self.release.start_webhook()
        self.webhook.project("etc/smwarden/secret/tls.crt", renewed[0].encode())
        self.await_problem(self.webhook, "certificate", "keeping the old one.*match")
        self.assertEqual(self.sl(greedy), "0")
        self.webhook.project("etc/smwarden/secret/tls.key", renewed[1].encode())
        self.await_equal(lambda: ssl.get_server_certificate(
            ("127.0.0.1", self.release.webhook_port)), renewed[0])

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
        self.assertIn('"--webhook-host","a-webhook.b.svc"', made)
        self.assertEqual(self.cluster.helm("template", "a", CHART, "-n", "b", "--set",
                                           f"{given},jobs.enabled=false").stdout, made)
