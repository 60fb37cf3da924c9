{{- $name := printf "%s-gateway" (include "vagus.name" .) }}
{{- $labels := include "vagus.labels" (list . "gateway") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template: {{- include "vagus.podTemplate" (list . "gateway") | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: http, port: 8765 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- range until (int .Values.gateway.replicas) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ . }}
  ports: [{ name: http, port: 8765 }]
{{- end }}
