# See docs/guide/kubernetes.md. A part that is off gets no permissions.

# Required: an image built from etc/kubernetes/Containerfile, with its tag.
image: ""
imagePullSecrets: []
# Required: every member of one subnet, such as https://sm1:9470.
members: []
# Required: the text of cluster.key.pub, by which the members are verified.
publicKey: ""
# Or a ConfigMap whose key `ca.crt` vouches for the members' api.tls_certificate.
caConfigMap: ""
# A Secret whose key `token` is from `smwarden token jobs NAME`, with the `name` below. `jobs`,
# `domains` and `webhook` need it.
tokenSecret: smwarden-token
# Marks the labels, taints, objects and jobs that are this installation's. Give each subnet its own.
name: kubernetes
# How often the members are asked for the topology and the links' verdicts.
interval: 30s
# A label selector. Other Nodes are left as they are.
managedNodes: ""
# Place hosts by these adapters only, such as "mlx5_[0-3]". Empty for all.
adapters: ""

labels:
  enabled: true
  # A key for each tier, nearest first; further tiers are dropped. Empty for Topograph's keys.
  fabric: []
  domain: accelerator.topograph.run/domain

# Reports each Node's nvidia.com/gpu.clique to the members as its NVLink domain.
domains:
  enabled: true

taint:
  # NoSchedule or PreferNoSchedule, for a Node whose link is bad. Empty for no taints.
  effect: ""
  # No further Node is tainted once this share of them is.
  percent: 10

nfd:
  # Node Feature Discovery's namespace. Empty for no NFD objects.
  namespace: ""

# The parameters of Topograph's slinky engine. Empty for no ConfigMap.
slinky: {}
#  namespace: slurm
#  podSelector: {matchLabels: {app.kubernetes.io/name: slurmd}}
#  topologyConfigmapName: slurm-topology
#  plugin: topology/block
#  useDynamicNodes: true    # for Slinky 1.1 and later

jobs:
  enabled: true
  # The resources and DRA device classes that count as GPUs.
  gpuResources: [nvidia.com/gpu, amd.com/gpu, gpu.nvidia.com, gpu.amd.com]
  # Further rows for kinds.yaml, which is beside this file.
  kinds: []
  # A job that has under half the GPUs that it declares for so long is reported.
  undersizedAfter: 10m

webhook:
  enabled: true
  replicas: 2
  # Which GPU Pods load the preload library: `asked` (by an annotation), `all` or `none`.
  preload: asked
  # Besides the release's own.
  excludedNamespaces: [kube-system]
  # A Secret of your own with tls.crt and tls.key, and the PEM of its CA. Otherwise each replica
  # makes a certificate. With cert-manager, leave caBundle empty and set `annotations`.
  tlsSecret: ""
  caBundle: ""
  annotations: {}
  # For an API server that cannot reach Services: the webhook's URL.
  url: ""

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
