{{- $hasTemporal := (.Values.config.cluster | default dict).temporal }}
{{- if gt (int .Values.worker.replicas) 0 }}
{{- if not $hasTemporal }}
{{- fail "Workers need config.cluster.temporal." }}
{{- end }}
{{- $labels := include "vagus.labels" (list . "worker") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "vagus.name" . }}-worker
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template: {{- include "vagus.podTemplate" (list . "worker") | nindent 4 }}
{{- else if $hasTemporal }}
{{- fail "With config.cluster.temporal, runs wait for a worker. Set worker.replicas." }}
{{- end }}
