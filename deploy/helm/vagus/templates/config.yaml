{{- if eq (toString .Values.config.gateway.auth) "none" }}
{{- fail "config.gateway.auth cannot be \"none\", which serves only the gateway's own machine." }}
{{- end }}
{{- if and (gt (int .Values.gateway.replicas) 1) (not .Values.config.store) }}
{{- fail "Several replicas need a PostgreSQL in config.store." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "vagus.name" . }}
  labels: {{- include "vagus.labels" (list . "gateway") | nindent 4 }}
data:
  vagus.json: |
    {{- toPrettyJson .Values.config | nindent 4 }}
{{- if not .Values.persistence.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "vagus.name" . }}
  labels: {{- include "vagus.labels" (list . "gateway") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.persistence.size | quote }} }
{{- end }}
