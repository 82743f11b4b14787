{{/* Templates that take a component get (list $ COMPONENT). */}}

{{- define "smwarden.selector" -}}
app.kubernetes.io/name: smwarden-kube
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "smwarden.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "smwarden.selector" . | nindent 2 }}
{{- end }}

{{/* For what lies outside the release's namespace. */}}
{{- define "smwarden.globalName" -}}
{{ (first .).Release.Namespace }}-{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{/* A role, bound to a component's account: (list $ COMPONENT ROLE NAMESPACE). Its rules follow. */}}
{{- define "smwarden.role" -}}
{{- $top := first . }}
{{- $name := include "smwarden.globalName" (list $top (index . 2)) }}
{{- $kind := ternary "ClusterRole" "Role" (empty (last .)) }}
{{- $metadata := dict "name" $name }}
{{- with last . }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ $top.Release.Name }}-{{ index . 1 }}
    namespace: {{ $top.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
{{- end }}

{{- define "smwarden.readJobSizes" }}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get]}
{{- range concat (.Files.Get "kinds.yaml" | fromYamlArray) .Values.jobs.kinds }}
{{- if .resource }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [get]}
{{- end }}
{{- end }}
{{- end }}

{{/* A Deployment's template: (dict "top" $ "component" NAME "args" LIST "token" BOOL
"secret" NAME). The Secret, if any, is mounted at /etc/smwarden/secret. */}}
{{- define "smwarden.pod" -}}
{{- $values := .top.Values }}
{{- $args := concat .args (list "--name" $values.name "--interval" $values.interval) }}
{{- range $values.members }}{{ $args = concat $args (list "--member" .) }}{{ end }}
{{- range $values.jobs.gpuResources }}{{ $args = concat $args (list "--gpu-resource" .) }}{{ end }}
{{- with $values.jobs.kinds }}{{ $args = concat $args (list "--kinds" (toJson .)) }}{{ end }}
{{- $volumes := list }}
{{- with .secret }}
{{- $volumes = append $volumes (dict "name" "secret" "secret" (dict "secretName" .)) }}
{{- end }}
{{- if .token }}
{{- $name := required "jobs, domains and the webhook need tokenSecret" $values.tokenSecret }}
{{- $volumes = append $volumes (dict "name" "token" "secret" (dict "secretName" $name)) }}
{{- $args = concat $args (list "--token-file" "/etc/smwarden/token/token") }}
{{- end }}
{{- with $values.caConfigMap }}
{{- $volumes = append $volumes (dict "name" "members" "configMap" (dict "name" .)) }}
{{- $args = concat $args (list "--ca-file" "/etc/smwarden/members/ca.crt") }}
{{- else }}
{{- $volumes = append $volumes (dict "name" "members" "configMap" (dict "name" (printf "%s-key" .top.Release.Name))) }}
{{- $args = concat $args (list "--public-key" "/etc/smwarden/members/cluster.key.pub") }}
{{- end -}}
metadata:
  labels: {{- include "smwarden.selector" (list .top .component) | nindent 4 }}
spec:
  serviceAccountName: {{ .top.Release.Name }}-{{ .component }}
  imagePullSecrets: {{ toJson $values.imagePullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  priorityClassName: {{ quote $values.priorityClassName }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "smwarden.selector" (list .top .component) | nindent 10 }}
  volumes: {{ toJson $volumes }}
  containers:
    - name: {{ .component }}
      image: {{ quote $values.image }}
      args: {{ toJson $args }}
      ports:
        - {name: metrics, containerPort: 9472}
      livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
      readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
      {{- if eq .component "webhook" }}
      # It goes on answering until the Service has stopped sending it Pods.
      lifecycle: {preStop: {exec: {command: [sleep, "10"]}}}
      {{- end }}
      resources: {{ toJson $values.resources }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      {{- with $volumes }}
      volumeMounts:
        {{- range . }}
        - {name: {{ .name }}, mountPath: /etc/smwarden/{{ .name }}, readOnly: true}
        {{- end }}
      {{- end }}
{{- end }}
