# See docs/chart.md. A key that gitlab-runner's chart has too means the same here.

# Berth's image, for the managers and for the agents of their jobs. Copy a release's to your registry: `image` is required.
image:
  registry: ""
  image: ""
  tag: "" # the chart's appVersion
imagePullPolicy: IfNotPresent
# They reach the pods of jobs too, for the agent.
imagePullSecrets: []

gitlabUrl: https://gitlab.com/
# The runner's glrt- token, unless runners.secret has it.
runnerToken: ""
# A Secret with <GitLab's host>.crt, for a private authority.
certsSecretName: ""

replicas: 1
# The most jobs of each manager, or with projectCount, of each manager in each project.
concurrent: 10
checkInterval: 3
logLevel: info
logFormat: runner

runners:
  # A Secret with the key runner-token.
  secret: ""
  # A whole config.toml, in place of `config` and of the values that go into one. It is a template.
  configOverride: ""
  # The namespace of jobs, unless `config` has one.
  jobNamespace: ""
  # One [[runners]] entry of config.toml. It is a template. The namespace defaults to the release's.
  config: |
    [[runners]]
      [runners.kubernetes]
        image = "alpine:3"
  cache:
    # A Secret with the bucket's keys, which is mounted at /secrets. docs/chart.md names its keys.
    secretName: ""

# Each shard is a Deployment with its own token. It takes every key of this file, and overrides the values here:
#
#   - name: private
#     runners: {secret: private-token, config: "..."}
#     projectCount: 9    # numbered cells, whose number is ${CELL}
shards: []

# Secrets that are mounted at /etc/berth/kubeconfigs/<name>/, for cells in other clusters.
kubeconfigSecrets: []
# Secrets whose keys are files in /secrets, each with a name and perhaps items.
secrets: []
# Files in /configmaps, as name: text.
configMaps: {}
configMapLabels: {}
# Further objects of the release. Each is a template.
extraObjects: []

rbac:
  # Gives the managers the rights that their config needs, in its namespaces.
  create: true
  # Gives them in every namespace, as namespace_per_job and namespace_overwrite_allowed need.
  clusterWideAccess: false
  # Further rules.
  rules: []
serviceAccount:
  # `create` follows rbac.create, and `name` is the Deployment's, unless they are set.
  # gitlab-runner's chart names it <release>-gitlab-runner: set `name` to keep what is bound to that.
  annotations: {}
  imagePullSecrets: []

# With a value, jobs get a PriorityClass of their own, or one for each shard.
priorityClass: {}
#  value: 1000
#  preemptionPolicy: Never

# With `hard`, the jobs' namespaces get a quota, which all shards share. A shard's own applies to its PriorityClass.
resourceQuota: {}
#  hard: {requests.cpu: 480, requests.memory: 1920Gi}

# GitLab's web terminal, for which managers get the right to pods/exec. In the operator's release, it lets Runners turn theirs on.
sessionServer: {}
#  enabled: true
#  timeout: 1800
#  internalPort: 8093
#  advertiseAddress: "[${POD_IP}]:8093"

# The store of docker+machine. No other executor needs one.
persistence:
  existingClaim: ""
  storageClass: ""
  size: 1Gi
  # Managers overlap in a rollout, and can be more than one, only with ReadWriteMany.
  accessMode: ReadWriteOnce

metrics:
  # They are always served. `enabled: true` adds the prometheus.io annotations.
  port: 9252
  portName: metrics
  # Both also take namespace, annotations, jobLabel, interval, scrapeTimeout, scheme, path, tlsConfig, relabelings and metricRelabelings.
  serviceMonitor:
    enabled: false
    labels: {}
  # In the operator's release, this one also scrapes the managers of every Runner.
  podMonitor:
    enabled: false
    labels: {}
  # The next two cover every manager that Prometheus scrapes, so one release is enough. Both also take namespace and annotations.
  prometheusRule:
    enabled: false
    labels: {}
    alertLabels: {} # for every alert, as Alertmanager's routes need them
    disabled: []    # names of alerts
    runbookUrl: ""  # your copy of docs/runbook.md
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {}
# A Service for the metrics, besides the headless one. It takes labels, annotations, additionalPorts, and a Service's type and addresses.
service:
  enabled: false

# Runs the operator in place of managers. Give it a namespace of its own.
operator:
  enabled: false
  installCRDs: true
  # Where any Runner may run jobs, besides its own namespace. "*" is everywhere.
  allowedBuildNamespaces: []

# By default, new managers are ready before the old ones stop.
strategy: {}
deploymentAnnotations: {}
deploymentLabels: {}
# The spec of a HorizontalPodAutoscaler and of a PodDisruptionBudget, less their targets.
hpa: {}
podDisruptionBudget: {}

# The variables of `register`, such as RUNNER_ENV, configure the runner, and win over runners.config.
envVars: []
extraEnv: {}         # NAME: value
extraEnvFrom: {}     # NAME: {secretKeyRef: ...}
extraEnvFromRefs: [] # a container's envFrom

# The rest is as in a pod, for the managers or the operator. So are automountServiceAccountToken, dnsConfig, dnsPolicy,
# hostname, runtimeClassName and schedulerName, and a Deployment's revisionHistoryLimit.
extraContainers: []
deploymentLifecycle: {}
livenessProbe: {} # its timings
readinessProbe: {}
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
hostAliases: []
podAnnotations: {}
podLabels: {}
resources:
  requests: {cpu: 100m, memory: 128Mi}
# It outlasts a held job request. Running jobs need none of it.
terminationGracePeriodSeconds: 90
# On OpenShift, an id of 65532 is left out, for the cluster to choose.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch # ssh refuses keys that the group can read
  seccompProfile: {type: RuntimeDefault}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
