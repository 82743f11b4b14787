{{- with .Values.webhook }}{{ if .enabled }}
{{- $self := list $ "webhook" }}
{{- $name := printf "%s-webhook" $.Release.Name }}
{{- $args := list "--webhook" ":9473" }}
{{- $configuration := include "smwarden.globalName" $self }}
{{- if ne .preload "none" }}{{ $args = concat $args (list "--preload-image" $.Values.image) }}{{ end }}
{{- if eq .preload "all" }}{{ $args = append $args "--preload-all" }}{{ end }}
{{- if .tlsSecret }}
{{- $args = concat $args (list "--tls-dir" "/etc/smwarden/secret") }}
{{- else }}
{{- $host := printf "%s.%s.svc" $name $.Release.Namespace }}
{{- with .url }}{{ $host = (urlParse .).hostname }}{{ end }}
{{- $args = concat $args (list "--webhook-config" $configuration "--webhook-host" $host) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{- include "smwarden.selector" $self | nindent 6 }}
  template: {{- include "smwarden.pod" (dict "top" $ "component" "webhook" "args" $args "token" true "secret" .tlsSecret) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "smwarden.selector" $self | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "smwarden.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: 9473}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $configuration }}
  annotations: {{ toJson .annotations }}
webhooks:
  - name: class.pods.smwarden
    admissionReviewVersions: [v1]
    sideEffects: None
    # QoS never stops a job.
    failurePolicy: Ignore
    timeoutSeconds: 3
    # Other webhooks add containers, variables and the labels of a Pod's group.
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ append .excludedNamespaces $.Release.Namespace | toJson }}
    clientConfig:
      {{- if and .tlsSecret .caBundle }}
      caBundle: {{ b64enc .caBundle }}
      {{- end }}
      {{- if .url }}
      url: {{ quote .url }}
      {{- else }}
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, path: /mutate}
      {{- end }}
{{- include "smwarden.role" (list $ "webhook" "webhook" "") }}
{{- include "smwarden.readJobSizes" $ }}
{{- if not .tlsSecret }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $configuration }}]
    verbs: [list, watch, patch]
{{- end }}
{{- end }}{{ end }}
