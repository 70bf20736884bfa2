# Every key that the chart knows, once at least. Keys that rule each other out are in different documents.
nameOverride: runner
namespace: managers
global: {team: ci}
image: {registry: registry.example.com, image: berth, tag: "v{{ .Chart.AppVersion }}"}
imagePullPolicy: Always
imagePullSecrets: [{name: registry}]
gitlabUrl: https://gitlab.example.com
runnerToken: glrt-example
runnerRegistrationToken: GR1348941example
certsSecretName: certs
replicas: 2
revisionHistoryLimit: 0
concurrent: 7
checkInterval: 9
logLevel: debug
logFormat: json
team: {name: platform, unread: true}
concurent: 4
runners:
  name: example
  executor: kubernetes
  jobNamespace: jobs
  config: |
    [[runners]]
      [runners.kubernetes]
        image = "{{ .Values.runners.image }}"
        [[runners.kubernetes.volumes.empty_dir]]
          name = "scratch"
          mount_path = "/scratch"
  configPath: /configmaps/template.toml
  cache:
    secretName: google-application-credentials
    disableGlobalCredentialsExport: true
    cacheType: s3
    cachePath: ci
    cacheShared: true
    s3ServerAddress: s3.example.com
    s3BucketName: cache
    s3BucketLocation: eu
    s3CacheInsecure: false
    gcsBucketName: cache
  tags: linux
  locked: false
  protected: true
  runUntagged: true
  maximumTimeout: 3600
  builds: {cpuLimit: 1}
  cloneUrl: https://git.example.com
  env: {A: b}
  helpers: {cpuLimit: 1}
  image: alpine:3
  imagePullPolicy: always
  imagePullSecrets: [registry]
  namespace: jobs
  nodeSelector: {pool: ci}
  nodeTolerations: [{key: ci}]
  outputLimit: 4096
  podAnnotations: {a: b}
  podLabels: {a: b}
  pod_security_context: {run_as_user: 1000}
  pollTimeout: 180
  privileged: true
  requestConcurrency: 2
  serviceAccountName: jobs
  services: {cpuLimit: 1}
kubeconfigSecrets: [far]
secrets: [{name: more, items: [{key: a, path: b}]}]
configMaps: {motd: hello}
configMapLabels: {team: "{{ .Values.team.name }}"}
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ include "gitlab-runner.secret" . }}-extra'}}
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ include "gitlab-runner.fullname" . }}-text}
rbac:
  create: true
  clusterWideAccess: false
  rules: [{resources: [configmaps], verbs: [get]}]
  generatedServiceAccountName: kept
  serviceAccountAnnotations: {old: "{{ .Release.Name }}"}
  imagePullSecrets: [old-registry]
  podSecurityPolicy: {enabled: true, resourceNames: [runner]}
serviceAccount:
  create: true
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/ci"}
  imagePullSecrets: [{name: account-registry}]
priorityClass: {value: 10, preemptionPolicy: Never}
resourceQuota: {hard: {pods: 9}}
metrics:
  enabled: true
  port: 9000
  portName: http-metrics
  serviceMonitor: &monitor
    enabled: true
    namespace: monitoring
    labels: {release: prometheus}
    annotations: {a: b}
    jobLabel: team
    interval: 15s
    scrapeTimeout: 5s
    scheme: https
    path: /metrics
    tlsConfig: {insecureSkipVerify: true}
    relabelings: [{action: labeldrop, regex: pod}]
    metricRelabelings: [{targetLabel: release, replacement: "{{ .Release.Name }}"}]
  podMonitor: *monitor
  prometheusRule:
    enabled: true
    namespace: monitoring
    labels: {release: prometheus}
    annotations: {a: b}
    alertLabels: {tier: 1}
    disabled: [BerthAPIThrottled]
    runbookUrl: https://wiki.example.com/berth
  dashboard: {enabled: true, namespace: monitoring, labels: {team: ci}, annotations: {grafana_folder: CI}}
service:
  enabled: true
  type: LoadBalancer
  labels: {a: b}
  annotations: {a: 1}
  clusterIP: 10.96.0.9
  externalIPs: [192.0.2.1]
  loadBalancerIP: 192.0.2.2
  loadBalancerSourceRanges: [192.0.2.0/24]
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  additionalPorts: [{name: more, port: 80}]
  metrics: {nodePort: 30900}
strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
deploymentAnnotations: {a: true}
deploymentLabels: {"{{ .Values.team.name }}/tier": 1}
podDisruptionBudget: {maxUnavailable: 0, unhealthyPodEvictionPolicy: AlwaysAllow}
envVars:
  - {name: RUNNER_OUTPUT_LIMIT, value: 2000000}
  - {name: RUNNER_TAG_LIST, value: linux}
  - {name: HOME, value: /tmp/home}
extraEnv: {CACHE_SHARED: true, KUBERNETES_POLL_INTERVAL: 5}
extraEnvFrom: {RUNNER_ENV: {secretKeyRef: {name: more, key: a}}}
extraEnvFromRefs: [{secretRef: {name: more}}]
extraContainers: [{name: proxy, image: proxy}]
volumes: [{name: more, emptyDir: {}}]
volumeMounts: [{name: more, mountPath: /more}]
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
priorityClassName: high
runtimeClassName: runc
schedulerName: other
hostname: runner
hostAliases: [{ip: 192.0.2.3, hostnames: [gitlab.example.com]}]
dnsPolicy: Default
dnsConfig: {searches: [example.com]}
automountServiceAccountToken: false
podAnnotations: {karpenter.sh/do-not-disrupt: true}
podLabels: {team: "{{ .Values.team.name }}"}
resources: {limits: {memory: 1Gi}}
terminationGracePeriodSeconds: 3600
podSecurityContext: {runAsUser: 100, fsGroup: 65533}
securityContext: {readOnlyRootFilesystem: false}
deploymentLifecycle: {preStop: {exec: {command: [/entrypoint, unregister]}}}
probeTimeoutSeconds: 4
readinessProbe: {initialDelaySeconds: 1, periodSeconds: 3, timeoutSeconds: 2, successThreshold: 2, failureThreshold: 9}
livenessProbe: {initialDelaySeconds: 1, periodSeconds: 3, successThreshold: 1, failureThreshold: 9, terminationGracePeriodSeconds: 7}
useTini: false
unregisterRunners: true
shutdown_timeout: 0
connectionMaxAge: 15m
sentryDsn: https://sentry.example.com/1
sessionServer:
  {enabled: true, timeout: 600, internalPort: 8094, advertiseAddress: "${POD_NAME}.example.com:443", publicIP: 192.0.2.1, externalPort: 9000,
   serviceType: LoadBalancer, annotations: {a: b}, loadBalancerSourceRanges: [192.0.2.0/24], ingress: {enabled: true}}
preEntrypointScript: echo hello
---
# A whole config, and all that it makes moot.
image: registry.example.com/berth:1
fullnameOverride: fleet
nameOverride: runner
gitlabUrl: https://gitlab.example.com
runnerToken: glrt-example
concurrent: 7
checkInterval: 9
projectCount: 2
logLevel: debug
logFormat: json
replicas: 3
hpa: {minReplicas: 2, maxReplicas: 4, behavior: {scaleDown: {selectPolicy: Min}}, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]}
podDisruptionBudget: {enabled: true, minAvailable: 50%}
configMapLabels: {a: b}
extraEnv: {RUNNER_ENV: A=b, CI_SERVER_URL: "https://gitlab.example.com"}
priorityClass: {preemptionPolicy: Never}
rbac: {create: false, clusterWideAccess: true, rules: [{verbs: [get]}], serviceAccountName: own, generatedServiceAccountName: other}
serviceAccount: {annotations: {a: b}, imagePullSecrets: [registry]}
metrics: {enabled: false, serviceMonitor: {labels: {a: b}}, podMonitor: {enabled: false, interval: 1s}, dashboard: {namespace: a}}
service: {type: NodePort, metrics: {nodePort: ""}}
persistence: {size: 2Gi}
operator: {installCRDs: false}
livenessProbe: {timeoutSeconds: 2}
sessionServer: {enabled: false}
runners:
  name: example
  executor: shell
  jobNamespace: jobs
  config: "[[runners]]"
  configOverride: |
    listen_address = ":9000"
    [[runners]]
      url = "${CI_SERVER_URL}"
      token = "glrt-inline"
      executor = "kubernetes"
---
# Shards, one of which has a store.
image: {image: berth}
name: unused
runnerToken: glrt-example
strategy: {type: RollingUpdate}
serviceAccount: {name: shared}
rbac: {serviceAccountName: other}
persistence: {storageClass: fast, size: 2Gi}
runners: {name: example, secret: unused}
shards:
  - name: pods
    namespace: elsewhere
    extraObjects: [{kind: ConfigMap}]
    gitlabUrl: https://gitlab.example.com
    runnerToken: glrt-example
    runners: {secret: token, executor: shell, config: "[[runners]]\nurl = 'https://other.example.com'\nexecutor = 'kubernetes'"}
  - name: vms
    projectCount: 2
    runnerRegistrationToken: glrt-example
    strategy: {rollingUpdate: {maxSurge: 1}}
    runners: {executor: docker+machine}
---
image: {image: berth}
secrets: [{name: token}]
persistence: {existingClaim: store, size: 2Gi, accessMode: ReadWriteMany}
runners: {executor: docker+machine, config: "", configPath: /secrets/template.toml}
---
image: {image: berth}
operator: {enabled: true, installCRDs: false, allowedBuildNamespaces: [builds]}
imagePullSecrets: [{name: registry}]
logLevel: debug
concurrent: 7
certsSecretName: certs
extraEnv: {RUNNER_ENV: A=b}
runners: {cache: {secretName: bucket}}
rbac: {clusterWideAccess: true}
---
# What is blank counts as left out.
image: {image: berth, registry: null}
runnerToken: glrt-example
gitlabUrl: null
logLevel: ""
replicas: null
concurrent: null
metrics: null
rbac: null
serviceAccount: []
envVars: {}
podAnnotations: []
podSecurityContext: null
resourceQuota: null
topologySpreadConstraints: {}
runners: {cache: null, config: null}
