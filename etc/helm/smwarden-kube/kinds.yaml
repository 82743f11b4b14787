# Where each kind of object keeps its replicas and Pod templates. smwarden-kube has this table built
# in, and the chart lets it read what has a `resource`. The value `jobs.kinds` adds to it; see
# docs/reference/smwarden-kube.md.

- group: batch
  kind: Job
  resource: jobs
  suspended: spec.suspend
  pods: [{template: spec.template, count: spec.parallelism, most: spec.completions}]
- group: apps
  kind: StatefulSet
  resource: statefulsets
  pods: [{template: spec.template, count: spec.replicas}]
- group: jobset.x-k8s.io
  kind: JobSet
  resource: jobsets
  suspended: spec.suspend
  pods:
    - {each: spec.replicatedJobs, template: template.spec.template, times: replicas,
       count: template.spec.parallelism, most: template.spec.completions}
- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  resource: leaderworkersets
  versions: [v1]
  jobKind: inference
  label: leaderworkerset.sigs.k8s.io/name
  replicaLabel: leaderworkerset.sigs.k8s.io/group-index
  pods:
    - template: spec.leaderWorkerTemplate.leaderTemplate|spec.leaderWorkerTemplate.workerTemplate
    - {template: spec.leaderWorkerTemplate.workerTemplate, count: spec.leaderWorkerTemplate.size,
       less: "1"}
- group: batch.volcano.sh
  kind: Job
  resource: jobs
  queue: spec.queue
  pods: [{each: spec.tasks, template: template, count: replicas}]
- group: run.ai
  kind: RunaiJob
  resource: runaijobs
  suspended: spec.suspend
  pods: [{template: spec.template, count: spec.parallelism, most: spec.completions}]
- group: ray.io
  kind: RayCluster
  resource: rayclusters
  suspended: spec.suspend
  pods:
    - template: spec.headGroupSpec.template
    - {each: spec.workerGroupSpecs, template: template, count: replicas, least: minReplicas,
       most: maxReplicas, times: numOfHosts, suspended: suspend}
- group: kubeflow.org
  kind: PyTorchJob
  resource: pytorchjobs
  jobKind: training
  suspended: spec.runPolicy.suspend
  pods: [{each: spec.pytorchReplicaSpecs, template: template, count: replicas}]
- group: kubeflow.org
  kind: MPIJob
  resource: mpijobs
  jobKind: training
  suspended: spec.runPolicy.suspend
  pods: [{each: spec.mpiReplicaSpecs, template: template, count: replicas}]
- group: kubeflow.org
  kind: TFJob
  resource: tfjobs
  jobKind: training
  suspended: spec.runPolicy.suspend
  pods: [{each: spec.tfReplicaSpecs, template: template, count: replicas}]
- group: kubeflow.org
  kind: JAXJob
  resource: jaxjobs
  jobKind: training
  suspended: spec.runPolicy.suspend
  pods: [{each: spec.jaxReplicaSpecs, template: template, count: replicas}]
- group: kubeflow.org
  kind: PaddleJob
  resource: paddlejobs
  jobKind: training
  suspended: spec.runPolicy.suspend
  pods: [{each: spec.paddleReplicaSpecs, template: template, count: replicas}]
- group: kubeflow.org
  kind: XGBoostJob
  resource: xgboostjobs
  jobKind: training
  suspended: spec.runPolicy.suspend
  pods: [{each: spec.xgbReplicaSpecs, template: template, count: replicas}]

# These add no Pods to what they own, but may name its queue.
- {group: trainer.kubeflow.org, kind: TrainJob, resource: trainjobs, jobKind: training}
- {group: ray.io, kind: RayJob, resource: rayjobs}
- {group: ray.io, kind: RayService, resource: rayservices, jobKind: inference}

# Each thing that these own is a job by itself.
- {group: apps, kind: ReplicaSet, jobKind: inference}
- {group: apps, kind: DaemonSet}
- {group: batch, kind: CronJob}
- {group: "", kind: ReplicationController}
- {group: "", kind: Node}
- {group: ray.io, kind: RayCronJob}
- {group: disaggregatedset.x-k8s.io, kind: DisaggregatedSet, jobKind: inference}
- {group: workload.codeflare.dev, kind: AppWrapper}
- {group: argoproj.io, kind: Workflow}
- {group: tekton.dev, kind: TaskRun}
- {group: kubeflow.org, kind: Notebook}
- {group: kubevirt.io, kind: VirtualMachineInstance}
- {group: slinky.slurm.net, kind: NodeSet}
- {group: run.ai, kind: TrainingWorkload, jobKind: training}
- {group: run.ai, kind: DistributedWorkload, jobKind: training}
- {group: run.ai, kind: InteractiveWorkload}

# A batch scheduler's own record of a job, which a mark on the Pod names.
- group: kueue.x-k8s.io
  kind: Workload
  resource: workloads
  versions: [v1beta2, v1beta1]
  marks: [kueue.x-k8s.io/workload, kueue.x-k8s.io/pod-group-name]
  gate: kueue.x-k8s.io/admission
  admitted: status.admission
  queue: spec.queueName
  pods: [{each: spec.podSets, template: template, count: count}]
- group: scheduling.volcano.sh
  kind: PodGroup
  resource: podgroups
  versions: [v1beta1]
  marks: [scheduling.k8s.io/group-name]
  schedulers: [volcano]
  queue: spec.queue
  total: spec.minResources
  members: spec.minMember
- group: scheduling.run.ai
  kind: PodGroup
  resource: podgroups
  versions: [v2alpha2]
  marks: [pod-group-name]
  schedulers: [kai, runai]
  queue: spec.queue
  priority: spec.priorityClassName
  total: status.resourcesStatus.requested
  members: spec.minMember
