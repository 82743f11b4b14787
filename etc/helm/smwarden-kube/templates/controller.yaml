{{- $self := list $ "controller" }}
{{- $args := list }}
{{- with .Values }}
{{- if .labels.enabled }}
{{- $args = concat $args (list "--labels" "--domain-label" .labels.domain) }}
{{- range .labels.fabric }}{{ $args = concat $args (list "--fabric-label" .) }}{{ end }}
{{- end }}
{{- if .domains.enabled }}{{ $args = append $args "--domains" }}{{ end }}
{{- if .taint.effect }}
{{- $args = concat $args (list "--taint" .taint.effect "--taint-percent" (toString .taint.percent)) }}
{{- end }}
{{- with .nfd.namespace }}{{ $args = concat $args (list "--nfd" .) }}{{ end }}
{{- with .slinky }}{{ $args = concat $args (list "--slinky" (toJson .)) }}{{ end }}
{{- end }}
{{- $readsNodes := not (empty $args) }}
{{- if .Values.jobs.enabled }}
{{- $args = concat $args (list "--jobs" "--undersized-after" .Values.jobs.undersizedAfter) }}
{{- end }}

{{- if $args }}
{{- with .Values.managedNodes }}{{ $args = concat $args (list "--node-selector" .) }}{{ end }}
{{- with .Values.adapters }}{{ $args = concat $args (list "--adapters" .) }}{{ end }}
{{- $writes := or .Values.jobs.enabled .Values.domains.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
spec:
  # Two with different settings would undo each other's work.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "smwarden.selector" $self | nindent 6 }}
  template: {{- include "smwarden.pod" (dict "top" $ "component" "controller" "args" $args "token" $writes) | nindent 4 }}

{{- include "smwarden.role" (list $ "controller" "controller" "") }}
{{- if $readsNodes }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- if or .Values.labels.enabled .Values.taint.effect .Values.slinky.useDynamicNodes }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- end }}
{{- if .Values.jobs.enabled }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- include "smwarden.readJobSizes" . }}
{{- end }}

{{- with .Values.nfd.namespace }}
{{- include "smwarden.role" (list $ "controller" "nfd" .) }}
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures, nodefeaturegroups]
    verbs: [list, watch, create, patch, delete]
{{- end }}

{{- with .Values.slinky }}
{{- include "smwarden.role" (list $ "controller" "slinky" (required "slinky needs a namespace" .namespace)) }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ required "slinky needs topologyConfigmapName" .topologyConfigmapName | quote }}]
    verbs: [list, watch, create, patch]
{{- end }}
{{- end }}
