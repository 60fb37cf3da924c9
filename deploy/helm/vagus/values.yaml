# Build it from the Dockerfile, and push it to your registry.
image:
  repository: vagus
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you make. Each of its keys becomes a variable, which `config` can name.
# It needs VAGUS_STORE (a postgresql:// URL), VAGUS_VALKEY (a redis:// URL) and VAGUS_VAULT_KEY.
existingSecret: vagus

# vagus.json. Add your "model", "mcpServers" and "policy".
config:
  store: ${VAGUS_STORE}
  cluster:
    valkey: ${VAGUS_VALKEY}
  gateway:
    auth: keys
    publicUrl: http://127.0.0.1:8765 # where clients reach it
    drainSeconds: 30
    trustedProxies: [] # the pods' network, for the audit log to have clients' own addresses

gateway:
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 1Gi }

# Workers need config.cluster.temporal.
worker:
  replicas: 0
  resources:
    requests: { cpu: 500m, memory: 1Gi }

# It keeps each caller on one replica.
nginx:
  image: nginx:stable
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 64Mi }

# Macros, uploads and runs' files, which every pod has to see.
persistence:
  existingClaim: ""
  storageClass: "" # one that offers ReadWriteMany
  size: 20Gi

service:
  type: ClusterIP
  port: 8765

# Its host is that of config.gateway.publicUrl. Turn off the controller's retries and buffering, and
# raise its limits on a body's size and a response's time.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecret: ""

nodeSelector: {}
tolerations: []
