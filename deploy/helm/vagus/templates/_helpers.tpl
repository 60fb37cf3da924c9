{{/* Short enough for the suffixes and the label that a StatefulSet adds. */}}
{{- define "vagus.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "vagus.labels" -}}
app.kubernetes.io/name: vagus
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The nginx config, with each replica's own Service, whose address outlives its pod. */}}
{{- define "vagus.nginxConfig" -}}
{{- $servers := list }}
{{- range until (int .Values.gateway.replicas) }}
{{- $servers = append $servers (printf "server %s-gateway-%d:8765;" (include "vagus.name" $) .) }}
{{- end }}
{{- $temp := "client_body_temp_path /tmp/body; proxy_temp_path /tmp/proxy; fastcgi_temp_path /tmp/fastcgi; uwsgi_temp_path /tmp/uwsgi; scgi_temp_path /tmp/scgi;" }}
{{- .Files.Get "nginx.conf"
  | replace "server gateway:8765;" (join " " $servers)
  | replace "events {" "pid /tmp/nginx.pid;\nevents {"
  | replace "http {" (printf "http {\n    access_log off;\n    %s" $temp) }}
{{- end }}

{{/* What all pods have in common. Takes the root. */}}
{{- define "vagus.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: {{ add (.Values.config.gateway.drainSeconds | default 30) 15 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "vagus.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* The pod template of a replica or a worker. Takes the root and "gateway" or "worker". */}}
{{- define "vagus.podTemplate" -}}
{{- $root := first . }}
{{- $component := last . -}}
metadata:
  labels: {{- include "vagus.labels" . | nindent 4 }}
  annotations:
    checksum/config: {{ toJson $root.Values.config | sha256sum }}
spec:
  {{- include "vagus.pod" $root | nindent 2 }}
  shareProcessNamespace: true # so that the processes that servers leave behind are reaped
  containers:
    - name: {{ $component }}
      image: "{{ $root.Values.image.repository }}:{{ $root.Values.image.tag }}"
      imagePullPolicy: {{ $root.Values.image.pullPolicy }}
      {{- if eq $component "gateway" }}
      args: [serve, --host, 0.0.0.0]
      ports: [{ name: http, containerPort: 8765 }]
      startupProbe:
        httpGet: { path: /healthz, port: http }
        periodSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: { path: /healthz, port: http }
        timeoutSeconds: 10
      readinessProbe:
        httpGet: { path: /readyz, port: http }
        periodSeconds: 3
        timeoutSeconds: 5
      {{- else }}
      args: [worker]
      {{- end }}
      envFrom: [{ secretRef: { name: {{ $root.Values.existingSecret | quote }} } }]
      env:
        # Named, so that no pod starts without it.
        - name: VAGUS_VAULT_KEY
          valueFrom:
            secretKeyRef: { name: {{ $root.Values.existingSecret | quote }}, key: VAGUS_VAULT_KEY }
      resources: {{ toJson (get $root.Values $component).resources }}
      {{- include "vagus.containerSecurity" . | nindent 6 }}
      volumeMounts:
        - { name: config, mountPath: /etc/vagus, readOnly: true }
        - { name: data, mountPath: /data }
        - { name: home, mountPath: /home/vagus }
        - { name: tmp, mountPath: /tmp }
  volumes:
    - name: config
      configMap: { name: {{ include "vagus.name" $root }} }
    - name: data
      persistentVolumeClaim:
        claimName: {{ $root.Values.persistence.existingClaim | default (include "vagus.name" $root) }}
    - { name: home, emptyDir: {} }
    - { name: tmp, emptyDir: {} }
{{- end }}
