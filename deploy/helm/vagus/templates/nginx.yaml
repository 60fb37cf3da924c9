{{- $name := printf "%s-nginx" (include "vagus.name" .) }}
{{- $labels := include "vagus.labels" (list . "nginx") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  nginx.conf: |
    {{- include "vagus.nginxConfig" . | trim | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.nginx.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ include "vagus.nginxConfig" . | sha256sum }}
    spec:
      {{- include "vagus.pod" . | nindent 6 }}
      containers:
        - name: nginx
          image: {{ .Values.nginx.image | quote }}
          command: [nginx, -c, /etc/vagus/nginx.conf, -e, stderr, -g, "daemon off;"]
          ports: [{ name: http, containerPort: 8765 }]
          readinessProbe:
            tcpSocket: { port: http }
          resources: {{ toJson .Values.nginx.resources }}
          {{- include "vagus.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/vagus, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: {{ $name }} } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "vagus.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: http, port: {{ .Values.service.port }}, targetPort: http }]
{{- if .Values.ingress.enabled }}
{{- $host := (urlParse .Values.config.gateway.publicUrl).hostname }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "vagus.name" . }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls: [{ hosts: [{{ $host | quote }}], secretName: {{ . | quote }} }]
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "vagus.name" . }}, port: { name: http } }
{{- end }}
