{{- with .Values.webhook }}{{ if .enabled }}
{{- $self := list $ "webhook" }}
{{- $name := printf "%s-webhook" $.Release.Name }}
{{- $args := list "--webhook" ":9473" "--tls-dir" "/etc/smwarden/secret" }}
{{- if ne .preload "none" }}{{ $args = concat $args (list "--preload-image" $.Values.image) }}{{ end }}
{{- if eq .preload "all" }}{{ $args = append $args "--preload-all" }}{{ end }}
{{- $caBundle := b64enc .caBundle }}

{{- if not .tlsSecret }}
{{- $host := printf "%s.%s.svc" $name $.Release.Namespace }}
{{- with .url }}{{ $host = (urlParse .).hostname }}{{ end }}
{{- /* An upgrade keeps the certificate, or Pods would pass unseen until the kubelet had the new one. */}}
{{- $data := (lookup "v1" "Secret" $.Release.Namespace $name).data | default dict }}
{{- if ne (get $data "host") (b64enc $host) }}
{{- $ca := genCA "smwarden-kube" 3650 }}
{{- $isAddress := regexMatch "^[0-9.]+$|:" $host }}
{{- $pair := genSignedCert "smwarden-kube-webhook" (ternary (list $host) list $isAddress) (ternary list (list $host) $isAddress) 3650 $ca }}
{{- $data = dict "host" (b64enc $host) "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {{- include "smwarden.metadata" $self | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
---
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
  template: {{- include "smwarden.pod" (dict "top" $ "component" "webhook" "args" $args "token" true "secret" (.tlsSecret | default $name)) | nindent 4 }}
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
  name: {{ include "smwarden.globalName" $self }}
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
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
      {{- if .url }}
      url: {{ quote .url }}
      {{- else }}
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, path: /mutate}
      {{- end }}
{{- include "smwarden.role" (list $ "webhook" "webhook" "") }}
{{- include "smwarden.readJobSizes" . }}
{{- end }}{{ end }}
