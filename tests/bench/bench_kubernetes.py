"""smwarden-kube against a real API server and etcd: labelling, the webhook, and many Pods."""

import argparse
import contextlib
import http.client
import json
import ssl
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from latency import percentile
from outages import Report
from rig import ROOT, Fabric, Member, fat_tree, wait_until
from usage import cpu_seconds, megabytes

sys.path.insert(0, str(ROOT / "tests/integration"))
from k8s import MISSING, Cluster, Release, gpu_pod, is_installed  # noqa: E402

PODS_OF_A_JOB = 8
PATIENCE = 600


def in_parallel(make: Callable[[int], object], count: int) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(make, range(count)))


def host(index: int) -> str:
    return f"node{index + 1:03}"


def measure_labels(report: Report, cluster: Cluster, release: Release, nodes: int) -> None:
    controller = release.controller
    in_parallel(lambda index: cluster.add_node(host(index)), nodes)
    start = time.monotonic()
    controller.start()
    wait_until(lambda: f"labels: wrote {nodes} " in controller.log.read_text(), "all are written",
               PATIENCE)
    report.target(f"labelling {nodes} Nodes", time.monotonic() - start, 30, " s")
    assert not cluster.items("/api/v1/nodes?labelSelector=!fabric.topograph.run/tier-0")

    controller.kill()
    controller.start()
    wait_until(lambda: {"fabric", "node-watch", "labels"} <= set(controller.problems()),
               "the Nodes are compared", PATIENCE)
    time.sleep(3)
    report.target("writes of a second pass, after a restart", controller.metric("writes_total"), 0)
    controller.kill()


def make_jobs(cluster: Cluster, count: int) -> list[dict[str, Any]]:
    """A Pod of each, with the size and the kinds of fields that a training job's has."""
    pods: list[dict[str, Any]] = []

    def make(index: int) -> None:
        template = gpu_pod(env={f"SETTING_{n}": "x" * 40 for n in range(40)})
        job = cluster.do("POST", "/apis/batch/v1/namespaces/default/jobs", {
            "metadata": {"name": f"job-{index}"},
            "spec": {"parallelism": PODS_OF_A_JOB, "template": template}})
        pod = job["spec"]["template"]
        pod["metadata"].update(namespace="default", generateName=f"job-{index}-", ownerReferences=[
            {"apiVersion": "batch/v1", "kind": "Job", "name": f"job-{index}",
             "uid": job["metadata"]["uid"]}])
        pods.append(pod)

    in_parallel(make, count)
    return pods


def measure_webhook(report: Report, release: Release, pods: list[dict[str, Any]]) -> None:
    """Each job's first Pod waits for the Job to be read from the API server."""
    release.start_webhook()
    trust = ssl.create_default_context(cadata=release.trusted())
    connection = http.client.HTTPSConnection("127.0.0.1", release.webhook_port, context=trust)
    connection.connect()
    samples = []
    for pod in pods:
        review = json.dumps({"request": {"uid": "1", "operation": "CREATE",
                                         "kind": {"kind": "Pod"}, "object": pod}}).encode()
        for _ in range(PODS_OF_A_JOB):
            start = time.perf_counter()
            connection.request("POST", "/mutate", review)
            answer = connection.getresponse().read()
            samples.append((time.perf_counter() - start) * 1000)
            assert b'"patch"' in answer and b"warnings" not in answer, answer
    report.line(f"webhook, median of {len(samples)}", f"{statistics.median(samples):.2f} ms")
    report.target("webhook, 99th percentile", percentile(samples, 0.99), 10, " ms")
    release.webhook.kill()


def measure_pods(report: Report, cluster: Cluster, release: Release, leader: Member,
                 templates: list[dict[str, Any]], nodes: int) -> None:
    def make(index: int) -> None:
        pod = templates[index // PODS_OF_A_JOB]
        cluster.do("POST", "/api/v1/namespaces/default/pods",
                   {**pod, "spec": {**pod["spec"], "nodeName": host(index % nodes)}})

    count, controller = len(templates) * PODS_OF_A_JOB, release.controller
    cluster.do("DELETE", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")
    in_parallel(make, count)
    start = time.monotonic()
    controller.start()
    wait_until(lambda: controller.metric("jobs") == len(templates), "all are reported", PATIENCE)
    report.line(f"from a start until {len(templates)} jobs are reported",
                f"{time.monotonic() - start:.1f} s")
    jobs = json.loads(leader.get("/v1/jobs"))["jobs"]
    assert [job["gpus"] for job in jobs] == [8 * PODS_OF_A_JOB] * len(templates)
    assert controller.process
    report.line("CPU time until then", f"{cpu_seconds(controller.process.pid):.1f} s")
    report.target(f"peak memory with {count} Pods", megabytes(controller.process.pid, "VmHWM"), 150,
                  " MB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--pods", type=int, default=20000)
    arguments = parser.parse_args()
    if not is_installed():
        print(f"Skipped: {MISSING}")
        return 0
    report = Report("smwarden-kube")
    with Fabric(fat_tree(arguments.nodes, members=1), members=1) as fabric, \
            contextlib.closing(Cluster(durable=True)) as cluster:
        cluster.start(controllers=False)
        release, leader = Release(cluster), fabric.members[0]
        release.start_fabric(fabric, [{"min_gpus": 256, "class": "priority"}])
        leader.cli("topology", "show")
        fabric.observer.close()
        release.install(interval="30s")
        measure_labels(report, cluster, release, arguments.nodes)
        templates = make_jobs(cluster, arguments.pods // PODS_OF_A_JOB)
        measure_webhook(report, release, templates[:500])
        measure_pods(report, cluster, release, leader, templates, arguments.nodes)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
