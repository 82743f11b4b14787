"""Jobs of every kind, against a real API server. Jobs and StatefulSets have their real controllers.
The other objects and their Pods are made here, shaped as each operator's source makes them."""

import copy
import json

from k8s import gpu_pod, variables
from k8s.case import NODES, KubeTest, job, owned_by
from qos.ssh import environment_of_rank, own_settings
from rig import wait_until

LWS = "leaderworkerset.sigs.k8s.io/"
KUEUE = "kueue.x-k8s.io/"
GANG = {"group": "example.org", "kind": "Gang", "resource": "gangs",
        "pods": [{"each": "spec.roles", "template": "pod", "count": "size"}]}


def placed(gpus=8, **spec):
    """A template whose Pods need no scheduler, and set an SL of their own."""
    return gpu_pod(gpus=gpus, env={"NCCL_IB_SL": "7"}, nodeName="node001", **spec)


def replicas(**roles):
    return {role: {"replicas": count, "template": template}
            for role, (count, template) in roles.items()}


def stateful(count, template, **metadata):
    labels = {"set": metadata["name"], **metadata.get("labels", {})}
    template = {"metadata": {"labels": labels},
                "spec": {**template["spec"], "restartPolicy": "Always"}}
    return {"metadata": metadata, "spec": {
        "replicas": count, "podManagementPolicy": "Parallel", "serviceName": "none",
        "selector": {"matchLabels": labels}, "template": template}}


class Jobs(KubeTest):
    def begin_jobs(self, **values):
        members = self.begin(**values)
        self.controller.start()
        self.release.start_webhook()
        return members

    def make(self, name, api, kind, spec, status=None, **metadata):
        if "." in api and "resource.k8s.io" not in api:
            self.cluster.define(api, kind)
        return self.cluster.create("lab", api, kind, {
            "metadata": {"name": name, **metadata}, "spec": spec,
            **({"status": status} if status else {})})

    def add_pods(self, name, count, template, **metadata):
        for number in range(count):
            self.add_pod({"metadata": {"name": f"{name}-{number}", **metadata},
                          "spec": template["spec"]}, "lab")

    def held(self):
        """By the first word of their names, the SLs of the Pods."""
        found = {}
        for name, pod in self.pods("lab").items():
            found.setdefault(name.partition("-")[0], []).append(variables(pod).get("NCCL_IB_SL"))
        return found

    def add_kubeflow(self):
        for name, scheduler in ("torch", ""), ("kai", "kai-scheduler"), ("run", "runai-scheduler"):
            template = placed(schedulerName=scheduler)
            owner = self.make(name, "kubeflow.org/v1", "PyTorchJob", {
                "pytorchReplicaSpecs": replicas(Master=(1, template), Worker=(63, template))})
            self.add_pods(name, 64, template, **owned_by(owner))
        launcher = placed(0)
        owner = owned_by(self.make("mpi", "kubeflow.org/v2beta1", "MPIJob", {
            "mpiReplicaSpecs": replicas(Launcher=(1, launcher), Worker=(64, placed()))}))
        self.add_pods("mpi", 64, placed(), **owner)
        self.cluster.create("lab", "batch/v1", "Job", job("mpi-launcher", 1, launcher, **owner))
        owner = owned_by(self.make("train", "trainer.kubeflow.org/v1alpha1", "TrainJob",
                                   {"runtimeRef": {"name": "torch"}}))
        part = {"spec": job("", 32, placed())["spec"]}
        owner = owned_by(self.make("train", "jobset.x-k8s.io/v1alpha2", "JobSet", {
            "replicatedJobs": [{"name": "node", "replicas": 2, "template": part}]}, **owner))
        for number in range(2):
            self.cluster.create("lab", "batch/v1", "Job",
                                job(f"train-{number}", 32, placed(), **owner))

    def add_sets(self):
        self.cluster.create("lab", "apps/v1", "StatefulSet", stateful(64, placed(), name="set"))
        owner = owned_by(self.make("lws", "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", {
            "replicas": 1, "leaderWorkerTemplate": {"size": 64, "workerTemplate": placed()}}))
        labels = {f"{LWS}name": "lws", f"{LWS}group-index": "0"}
        self.cluster.create("lab", "apps/v1", "StatefulSet",
                            stateful(1, placed(), name="lws", labels=labels, **owner))
        wait_until(lambda: "lws-0" in self.pods("lab"), "the leader is there")
        leader = {"apiVersion": "v1", "kind": "Pod", **self.pods("lab")["lws-0"]}
        self.cluster.create("lab", "apps/v1", "StatefulSet",
                            stateful(63, placed(), name="lws-0", labels=labels, **owned_by(leader)))
        owner = owned_by(self.make("ray", "ray.io/v1", "RayCluster", {
            "headGroupSpec": {"template": placed(0)}, "workerGroupSpecs": [
                {"groupName": "a", "replicas": 40, "minReplicas": 0, "maxReplicas": 32,
                 "numOfHosts": 2, "template": placed()},
                {"groupName": "b", "replicas": 9, "minReplicas": 0, "maxReplicas": 9,
                 "suspend": True, "template": placed()}]}))
        self.add_pods("ray-head", 1, placed(0), **owner)
        self.add_pods("ray", 64, placed(), **owner)

    def add_others(self):
        self.make("eight", "resource.k8s.io/v1", "ResourceClaimTemplate", {"spec": {"devices": {
            "requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com",
                                                     "count": 8}}]}}})
        self.cluster.create("lab", "batch/v1", "Job", job("dra", 64, placed(
            0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "eight"}])))
        self.make("kueue", f"{KUEUE}v1beta1", "Workload", {
            "queueName": "q", "podSets": [{"name": "main", "count": 64, "template": placed()}]},
            status={"admission": {"clusterQueue": "all", "podSetAssignments": []}})
        self.add_pods("kueue", 64, placed(), annotations={f"{KUEUE}workload": "kueue"})
        owner = owned_by(self.make("volcano", "batch.volcano.sh/v1alpha1", "Job", {
            "queue": "low", "tasks": [{"replicas": 64, "template": placed()}]}))
        self.add_pods("volcano", 64, placed(), **owner)
        self.make("gang", "scheduling.volcano.sh/v1beta1", "PodGroup", {"minMember": 64})
        self.add_pods("gang", 64, placed(schedulerName="volcano"),
                      annotations={"scheduling.k8s.io/group-name": "gang"})
        owner = owned_by(self.make("runai", "run.ai/v1", "RunaiJob", job("", 64, placed())["spec"]))
        self.add_pods("runai", 64, placed(), **owner)
        owner = owned_by(self.make("site", "example.org/v1", "Gang", {
            "roles": {"a": {"size": 63, "pod": placed()}, "b": {"pod": placed()}}}))
        self.add_pods("site", 64, placed(), **owner)

    def test_512_gpus_of_each_kind_get_sl1_in_every_pod(self):
        sm1, _ = self.begin_jobs(jobs={"kinds": [GANG]})
        self.add_kubeflow()
        self.add_sets()
        self.add_others()
        kinds = {**dict.fromkeys(["torch", "kai", "run", "mpi", "train"], "training"),
                 **dict.fromkeys("set ray dra kueue volcano gang runai site".split(), "batch"),
                 "lws": "inference"}
        self.await_equal(self.held, {name: ["1"] * (64 + (name in ("mpi", "ray")))
                                     for name in kinds})
        self.await_equal(
            lambda: self.jobs("gpus", "placed_gpus", "kind", "class", "miscolored_pods"),
            {f"lab.{name}{'-0' * (name == 'lws')}": [512, 512, kind, "priority", None]
             for name, kind in kinds.items()})
        self.assertNotIn("!", sm1.cli("job", "list").stdout)

        pod = "/api/v1/namespaces/lab/pods/set-0"
        for program, method, path in [
                (self.controller, "GET", "/api/v1/namespaces/smwarden/secrets"),
                (self.controller, "GET", "/api/v1/namespaces/slurm/configmaps"),
                (self.controller, "DELETE", pod), (self.controller, "DELETE", f"{NODES}/node001"),
                (self.webhook, "GET", pod), (self.webhook, "GET", NODES),
                (self.webhook, "PATCH", "/apis/admissionregistration.k8s.io/v1/"
                                        "mutatingwebhookconfigurations/another")]:
            self.assertEqual(self.cluster.call(method, path, token=program.token)[0], 403, path)

    def test_no_pod_gets_a_size_that_no_object_backs(self):
        self.begin_jobs()
        large = job("large", 64, gpu_pod(schedulerName="nobody"))
        running = owned_by(self.cluster.create("lab", "batch/v1", "Job", large))
        idle = job("idle", 512, placed(1))
        idle["spec"]["suspend"] = True
        idle = owned_by(self.cluster.create("lab", "batch/v1", "Job", idle))
        gone = copy.deepcopy(running)
        gone["ownerReferences"][0]["uid"] = "another"
        self.make("waiting", f"{KUEUE}v1beta1", "Workload",
                  {"podSets": [{"name": "main", "count": 512, "template": placed(1)}]})
        ended = self.make("ended", "batch.volcano.sh/v1alpha1", "Job",
                          {"tasks": [{"replicas": 512, "template": placed(1)}]})
        self.cluster.do("PATCH", "/apis/batch.volcano.sh/v1alpha1/namespaces/lab/jobs/ended",
                        {"status": {"state": {"phase": "Completed"}}})
        for metadata in [
                running, idle, gone, owned_by(ended),
                {"annotations": {f"{KUEUE}workload": "waiting"}},
                {"labels": {f"{KUEUE}pod-group-name": "g"},
                 "annotations": {f"{KUEUE}pod-group-total-count": "512"}},
                {"labels": {f"{LWS}name": "made-up", f"{LWS}group-index": "0"},
                 "annotations": {f"{LWS}size": "512"}}]:
            pod = gpu_pod("pretender", 1, {"NCCL_IB_SL": "1"}, metadata)
            self.assertEqual(self.sl(pod, "lab"), "0", metadata)
        for resource in "nvidia.com/mig-1g.10gb", "amd.com/gpu", "rdma/hca":
            pod = gpu_pod("other", env={"NCCL_IB_SL": "1"})
            pod["spec"]["containers"][0]["resources"] = {"limits": {resource: 1}}
            self.assertEqual(self.sl(pod, "lab"), "0", resource)
        on_cpus = self.cluster.create("lab", "batch/v1", "Job", job("cpus", 2, gpu_pod(gpus=0)))
        self.assertIsNone(self.sl(gpu_pod("cpu", 0, metadata=owned_by(on_cpus)), "lab"))

    def test_what_jobs_hold_and_what_is_not_known_is_reported(self):
        sm1, _ = self.begin(jobs={"undersizedAfter": "1s"})
        self.controller.start()
        self.cluster.create("lab", "batch/v1", "Job", job("unseen", 2, placed(256)))
        self.await_equal(self.held, {"unseen": ["7", "7"]})
        self.release.start_webhook()
        owner = owned_by(self.make("short", "kubeflow.org/v1", "PyTorchJob",
                                   {"pytorchReplicaSpecs": replicas(Worker=(64, placed()))}))
        self.add_pods("short", 2, placed(), **owner)
        owner = owned_by(self.make("strange", "example.org/v1", "Gang", {}))
        self.add_pods("strange", 2, placed(), **owner)
        owner = owned_by(self.make("unlike", "kubeflow.org/v1", "PyTorchJob", {}))
        self.add_pods("unlike", 1, placed(), **owner)
        # KAI makes its group after the Pod.
        self.add_pods("late", 1, placed(schedulerName="kai-scheduler"))
        self.make("late", "scheduling.run.ai/v2alpha2", "PodGroup", {"queue": "urgent"})
        self.cluster.do("PATCH", "/api/v1/namespaces/lab/pods/late-0",
                        {"metadata": {"annotations": {"pod-group-name": "late"}}})
        self.assertEqual(self.held(), {"unseen": ["7", "7"], "short": ["1", "1"],
                                       "strange": ["7", "7"], "unlike": ["0"], "late": ["0"]})
        self.await_equal(lambda: {name.split('"')[-2]: value for name, value
                                  in sm1.metrics().items() if "qos_faulty_jobs" in name},
                         {"miscolored": 3, "undersized": 1, "unsized": 2})
        said = sm1.cli("job", "list").stdout
        for line in [r"lab.unseen-\w+ +priority! +512 ", "should have SL1, but 2 Pods hold SL7",
                     r"late-\w+ should have SL1, but 1 Pod holds SL0",
                     r"short-\w+ declares 512 GPUs, but stays at 16",
                     r"unlike-0-\w+ may be larger: its owner has no template like its Pod",
                     r"strange-\w+ may be larger: its kind, Gang, is not in jobs.kinds"]:
            self.assertRegex(said, line)
        heading, *rows = said.splitlines()[:5]
        self.assertEqual({row.index("node001") for row in rows}, {heading.index("HOSTS")})
        self.assertIn("Pods lack their class in 3 jobs", json.dumps(sm1.status()["problems"]))

    def test_the_class_reaches_ranks_that_a_launcher_without_gpus_starts_through_sshd(self):
        self.begin_jobs()
        scratch = self.cluster.scratch
        launcher, worker = gpu_pod(gpus=0), gpu_pod()
        worker["spec"]["containers"][0].update(command=["/usr/sbin/sshd"],
                                               args=["-f", str(own_settings(scratch))])
        owner = owned_by(self.make("ssh", "kubeflow.org/v2beta1", "MPIJob", {
            "mpiReplicaSpecs": replicas(Launcher=(1, launcher), Worker=(64, worker))}))
        launcher, worker = (self.release.admit({**pod, "metadata": {"name": "pod", **owner}}, "lab")
                            for pod in (launcher, worker))
        self.assertEqual(self.release.admit(worker, "lab")["spec"], worker["spec"])

        def files(pod):
            """As the kubelet makes and mounts them."""
            volume, = pod["spec"]["volumes"]
            texts = {item["path"]: pod["metadata"]["annotations"][
                item["fieldRef"]["fieldPath"].split("'")[1]]
                for item in volume["downwardAPI"]["items"]}
            return {mount["mountPath"]: texts[mount["subPath"]]
                    for mount in pod["spec"]["containers"][0]["volumeMounts"]}

        self.assertEqual(variables(launcher)["NCCL_IB_SL"], "1")
        for arguments in worker["spec"]["containers"][0]["args"], []:
            rank = environment_of_rank(scratch, variables(launcher), files(launcher), files(worker),
                                       arguments)
            self.assertEqual({name: rank.get(name) for name in variables(worker)},
                             variables(worker))
