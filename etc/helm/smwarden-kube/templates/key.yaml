{{- if not .Values.caConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "smwarden.metadata" (list $ "key") | nindent 2 }}
data:
  cluster.key.pub: {{ required "give the members' key: --set-file publicKey=cluster.key.pub" .Values.publicKey | toJson }}
{{- end }}
