image:
  repository: vqaprobe # built from deploy/Dockerfile, and pushed to a registry that the cluster can reach
  tag: "" # the chart's appVersion
  pullSecrets: []

server:
  host: 0.0.0.0 # "::" in an IPv6 cluster
  port: 50051
  metricsPort: 9464
  mountRoot: /srv/vqaprobe # holds data/, tokens/ and tls/
  drainDelay: 5 # seconds from SIGTERM to refusing calls, while the pod leaves the endpoints
  drainSeconds: 25
  extraArgs: [] # further options of `vqaprobe serve`
  resources:
    requests: { cpu: "1", memory: 4Gi } # one core, and with a GPU up to six workers on spare ones
    limits: { memory: 8Gi }

triton:
  image: nvcr.io/nvidia/tritonserver:26.09-py3
  gpus: 1
  grpcPort: 8001 # both on the pod's loopback
  httpPort: 8000
  allowClientShm: true # false for a release that does not know --allow-client-shm
  sharedMemory: 2Gi
  threads: 0 # for graphs on the CPU; 0 is every core of the node
  resources:
    requests: { cpu: "2", memory: 8Gi }
    limits: { memory: 16Gi }

# The storage holds models/, a folder of bundles, and the image stores.
storage:
  images: [] # the stores and folders of photographs to serve, as paths in the storage
  claim: vqaprobe # a PersistentVolumeClaim that several nodes can read
  volume: {} # or any volume source, such as {nfs: {server: ..., path: ...}}
  remote: "" # or object storage as rclone names it, such as ":s3,env_auth:bucket/folder"; each pod keeps a copy
  rclone:
    image: rclone/rclone:1.71
    secret: "" # its keys become rclone's environment
    intervalSeconds: 60 # between copies of models/
    resources:
      requests: { cpu: 100m, memory: 128Mi }
      limits: { memory: 1Gi }

tokens:
  # Each team gets a generated token, which upgrades keep. A team may have `models` and `share`.
  teams:
    default: {}
  secret: "" # or a Secret of your own, with the key tokens.toml

tls:
  enabled: true # false sends the tokens in plain text, for a service mesh that encrypts them
  names: [] # for the generated certificate, besides those of the two services; a change makes a new authority
  secret: "" # or a Secret of your own, with tls.crt and tls.key
  mutual: false # clients need a certificate signed by ca.crt in that Secret

service:
  type: ClusterIP

replicas: 2 # without autoscaling
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 8
  cpuPercent: 70 # of the service's request, or without GPUs of the whole pod's
  backlogSeconds: 0 # above 0, also scales on vqaprobe_backlog_seconds; needs an adapter for custom metrics

networkPolicy:
  enabled: true
  clients:
    - podSelector: {} # every pod in the release's namespace
  scrapers:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }

monitoring:
  enabled: true # the ServiceMonitor and the rules need the Prometheus Operator, and are left out without it
  labels: {} # those that your Prometheus selects by
  interval: 15s

serviceAccountName: "" # for a workload identity that may read the remote
nodeSelector: {}
tolerations:
  - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
