/* The parts that options turn on. */
#pragma once

#include "smwarden/kube/kube.h"

/* Labels, taints, NVLink domains, NFD's objects and Slinky's ConfigMap. */
void placement_start(struct kube *kube);
bool slinky_check(const json_t *parameters, struct error *error);
/* Reports the jobs that have Pods on Nodes. */
void jobs_start(struct kube *kube);
/* Sets kube->identity, and keeps it current. */
bool certificate_start(struct kube *kube, struct error *error);
bool webhook_start(struct kube *kube, struct error *error);
