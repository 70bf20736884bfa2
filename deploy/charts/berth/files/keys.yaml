# Generated from internal/helmvalues by `go generate ./...`.
# Every value of Berth's chart and of gitlab-runner's, and when it has no effect. See Key and Note in keys.go.
# The chart's schema, its notes and `berth check` all follow this file. Run `go generate ./...` after a change.

# Notes and keys that are used more than once.
shared:
  - &operator
    code: no-effect
    when: [{set: [operator.enabled]}]
    message: it is for managers, and this release runs the operator; set it in each Runner
  - &override
    code: no-effect
    when: [{set: [runners.configOverride]}]
    message: runners.configOverride is the whole config; write the setting there
  - &release
    code: no-effect
    when: [{inShard: true}]
    message: it is for the whole release; set it at the top level
  - &sharedToken
    code: no-effect
    when: [{set: [shards]}]
    message: each shard has a token of its own; move it into one
  - &unreadToken
    code: no-effect
    when: [{set: [runners.configOverride], lacks: {runners.configOverride: CI_SERVER_TOKEN}}]
    message: runners.configOverride does not use it; write token = "${CI_SERVER_TOKEN}" there
  - &tokenInSecret
    code: no-effect
    when: [{set: [runners.secret]}]
    message: the token comes from runners.secret, which this chart does not create; create that Secret, or remove runners.secret
  - &noRights
    code: no-effect
    when: [{unset: [rbac.create]}]
    message: rbac.create is false; turn it on, or grant the rights yourself
  - &noAccount
    code: no-effect
    when: [{isFalse: [serviceAccount.create]}, {unset: [serviceAccount.create, rbac.create]}]
    message: the chart creates no ServiceAccount; set serviceAccount.create, or put this on your own
  - &named
    code: no-effect
    when: [{set: [serviceAccount.name]}]
    message: serviceAccount.name names the ServiceAccount; remove one of them
  - &boundAccount
    code: chart-difference
    when: [{unset: [serviceAccount.name, rbac.serviceAccountName, rbac.generatedServiceAccountName, fullnameOverride, nameOverride]}]
    message: >-
      the ServiceAccount is named RELEASE-berth (with a shard's name added), not RELEASE-gitlab-runner;
      if IRSA or Workload Identity is bound to the old name, set serviceAccount.name to that
  - &claimed
    code: no-effect
    when: [{set: [persistence.existingClaim]}]
    message: the volume is persistence.existingClaim; remove one of them
  - &inGitLab
    notes: [{code: unsupported, message: "GitLab keeps this for a runner with a glrt- token; set it on the runner's page there"}]
  - &retired
    notes: [{code: unsupported, message: "gitlab-runner's chart has retired it too; write the setting in runners.config"}]
  - &probe
    initialDelaySeconds: {type: integer, minimum: 0}
    periodSeconds: {type: integer, minimum: 1}
    timeoutSeconds: {type: integer, minimum: 1}
    successThreshold: {type: integer, minimum: 1}
    failureThreshold: {type: integer, minimum: 1}
  - &monitor
    enabled: {type: boolean, default: false}
    namespace: {type: string}
    labels: {type: object}
    annotations: {type: object}
    jobLabel: {type: string}
    interval: {type: string}
    scrapeTimeout: {type: string}
    scheme: {type: string}
    path: {type: string}
    tlsConfig: {type: object}
    relabelings: {type: array, items: object}
    metricRelabelings: {type: array, items: object}

unknown:
  code: unknown-key
  message: neither this chart nor gitlab-runner's reads it; correct its spelling or its place, or remove it

# Of a variable of `register`, in envVars, extraEnv or extraEnvFrom.
variableNotes: [*operator, *override]

keys:
  name:
    type: string
    pattern: "^[a-z0-9]([-a-z0-9]{0,28}[a-z0-9])?$"
    notes:
      - *operator
      - {code: no-effect, when: [{set: [shards]}], message: each shard has a name of its own; remove it}
  nameOverride:
    type: string
    notes:
      - *release
      - {code: no-effect, when: [{set: [fullnameOverride]}], message: fullnameOverride gives the whole name; remove one of them}
  fullnameOverride: {type: string, notes: [*release]}
  namespace: {type: string, notes: [*release]}
  global:
    notes: [{code: unnecessary, message: "Helm shares it between charts, and this one reads none of it"}]

  image:
    type: object
    or: string
    closed: true
    keys:
      registry: {type: string}
      image:
        type: string
        notes:
          - code: chart-difference
            severity: warning
            when: [{matches: {image.image: "(^|/)gitlab-runner$"}}]
            message: the chart refuses gitlab-runner's image; set image.registry, image.image and image.tag to a build of Berth
      tag: {type: string, or: integer}
  imagePullPolicy: {type: string, enum: [Always, IfNotPresent, Never]}
  imagePullSecrets: {type: array, items: object}

  gitlabUrl:
    type: string
    default: https://gitlab.com/
    notes:
      - *operator
      - *override
      - {code: no-effect, when: [{matches: {runners.config: '(?m)^\s*url\s*='}}], message: the url in runners.config wins; remove one of them}
  runnerToken: {type: string, notes: [*sharedToken, *unreadToken, *tokenInSecret]}
  runnerRegistrationToken:
    type: string
    notes:
      - *operator
      - *sharedToken
      - code: unsupported
        when: [{lacks: {runnerRegistrationToken: ^glrt-}}]
        message: managers do not register; create the runner in GitLab, and put its glrt- token in runnerToken or runners.secret
      - *unreadToken
      - *tokenInSecret
      - {code: no-effect, when: [{set: [runnerToken]}], message: runnerToken has the token; remove one of them}
  certsSecretName: {type: string, notes: [*operator]}

  replicas:
    type: integer
    minimum: 0
    default: 1
    notes: [{code: no-effect, when: [{set: [hpa]}], message: hpa decides the number; set hpa.minReplicas}]
  concurrent: {type: integer, minimum: 1, default: 10, notes: [*operator, *override]}
  checkInterval: {type: integer, minimum: 0, default: 3, notes: [*operator, *override]}
  projectCount: {type: integer, minimum: 1, maximum: 1000, notes: [*operator, *override]}
  logLevel: {type: string, enum: [debug, info, warn, warning, error, fatal, panic], default: info, notes: [*override]}
  logFormat: {type: string, enum: [runner, text, json], default: runner, notes: [*override]}

  runners:
    type: object
    notes: [*operator]
    keys:
      secret: {type: string, notes: [*sharedToken, *unreadToken]}
      config:
        type: string
        default: |
          [[runners]]
            [runners.kubernetes]
              image = "alpine:3"
        notes: [*override]
      configOverride:
        type: string
        notes:
          - code: chart-difference
            when: [{matches: {runners.configOverride: '(?m)^listen_address\s*='}}]
            message: managers listen on metrics.port, where their probes go, whatever its listen_address says
      configPath:
        type: string
        notes:
          - *override
          - {code: no-effect, when: [{set: [runners.config]}], message: 'runners.config is the template; set that to "" to use this file'}
      executor:
        type: string
        notes:
          - *override
          - {code: no-effect, when: [{matches: {runners.config: '(?m)^\s*executor\s*='}}], message: the executor in runners.config wins; remove one of them}
      name:
        type: string
        notes:
          - *override
          - {code: no-effect, when: [{set: [name]}], message: a shard's runner has the shard's name; write name in its runners.config}
          - code: no-effect
            when: [{matches: {runners.config: '\[\[runners\]\].*\n(\s*[^\s\[].*\n)*\s*name\s*='}}]
            message: the name in runners.config wins; remove one of them
      jobNamespace: {type: string, notes: [*override]}
      cache:
        type: object
        keys:
          secretName: {type: string}
          disableGlobalCredentialsExport:
            type: boolean
            notes:
              - code: unnecessary
                when: [{lacks: {runners.cache.secretName: ^google-application-credentials$}}]
                message: a manager passes the cache's keys to no other program; remove it
          cacheType: *retired
          cachePath: *retired
          cacheShared: *retired
          s3ServerAddress: *retired
          s3BucketName: *retired
          s3BucketLocation: *retired
          s3CacheInsecure: *retired
          gcsBucketName: *retired
      tags: *inGitLab
      locked: *inGitLab
      protected: *inGitLab
      runUntagged: *inGitLab
      maximumTimeout: *inGitLab
      builds: *retired
      cloneUrl: *retired
      env: *retired
      helpers: *retired
      image: *retired
      imagePullPolicy: *retired
      imagePullSecrets: *retired
      namespace: *retired
      nodeSelector: *retired
      nodeTolerations: *retired
      outputLimit: *retired
      podAnnotations: *retired
      podLabels: *retired
      pod_security_context: *retired
      pollTimeout: *retired
      privileged: *retired
      requestConcurrency: *retired
      serviceAccountName: *retired
      services: *retired

  shards:
    type: array
    items: object
    notes: [*release]
  kubeconfigSecrets: {type: array, items: string, notes: [*operator]}
  secrets: {type: array, items: object, notes: [*operator]}
  configMaps: {type: object, notes: [*operator]}
  configMapLabels:
    type: object
    notes:
      - *operator
      - {code: no-effect, when: [{set: [runners.configOverride], unset: [configMaps]}], message: "runners.configOverride is kept in a Secret, so there is no ConfigMap; remove it"}
  extraObjects: {type: array, notes: [*release]}

  rbac:
    type: object
    keys:
      create: {type: boolean, default: true}
      clusterWideAccess: {type: boolean, default: false, notes: [*operator, *noRights]}
      rules: {type: array, items: object, notes: [*operator, *noRights]}
      serviceAccountName: {type: string, notes: [*named]}
      generatedServiceAccountName:
        type: string
        notes:
          - *named
          - {code: no-effect, when: [{set: [rbac.serviceAccountName]}], message: rbac.serviceAccountName names the ServiceAccount; remove one of them}
          - {code: no-effect, when: [{unset: [serviceAccount.create, rbac.create]}], message: the chart creates no ServiceAccount; name your own in serviceAccount.name}
      serviceAccountAnnotations: {type: object, notes: [*noAccount, *boundAccount]}
      imagePullSecrets: {type: array, notes: [*noAccount]}
      podSecurityPolicy:
        notes: [{code: unnecessary, message: Kubernetes 1.25 removed PodSecurityPolicy; label the namespace for Pod Security Admission instead}]
  serviceAccount:
    type: object
    keys:
      create: {type: boolean}
      name: {type: string}
      annotations: {type: object, notes: [*noAccount, *boundAccount]}
      imagePullSecrets: {type: array, notes: [*noAccount]}

  priorityClass:
    type: object
    closed: true
    notes: [*operator]
    keys:
      value:
        type: integer
        maximum: 1000000000
        notes:
          - code: chart-difference
            severity: warning
            when: [{set: [runners.configOverride], lacks: {runners.configOverride: priority_class_name}}]
            message: jobs get the class only if runners.configOverride has its name, which is NAMESPACE-DEPLOYMENT, in priority_class_name
      preemptionPolicy:
        type: string
        enum: [Never, PreemptLowerPriority]
        notes: [{code: no-effect, when: [{lacks: {priorityClass.value: .}}], message: there is no PriorityClass; set priorityClass.value}]
  resourceQuota:
    type: object
    closed: true
    notes: [*operator]
    keys:
      hard: {type: object}
  persistence:
    type: object
    closed: true
    notes:
      - *operator
      - code: no-effect
        when: [{lacks: {runners: docker\+machine, envVars: docker\+machine, extraEnv: docker\+machine}}]
        message: only docker+machine has a store; remove it
    keys:
      existingClaim: {type: string}
      storageClass: {type: string, notes: [*claimed]}
      size: {type: string, default: 1Gi, notes: [*claimed]}
      accessMode: {type: string, enum: [ReadWriteOnce, ReadWriteMany], default: ReadWriteOnce}

  metrics:
    type: object
    keys:
      enabled:
        type: boolean
        notes: [{code: unnecessary, when: [{isFalse: [metrics.enabled]}], message: "metrics are always served, on the probes' port; close that with a NetworkPolicy if need be"}]
      port: {type: integer, minimum: 1024, maximum: 65535}
      portName: {type: string}
      serviceMonitor:
        type: object
        notes: [{code: no-effect, when: [{unset: [metrics.serviceMonitor.enabled]}], message: there is no ServiceMonitor; set metrics.serviceMonitor.enabled}]
        keys: *monitor
      podMonitor:
        type: object
        notes: [{code: no-effect, when: [{unset: [metrics.podMonitor.enabled]}], message: there is no PodMonitor; set metrics.podMonitor.enabled}]
        keys: *monitor
      prometheusRule:
        type: object
        notes:
          - *release
          - {code: no-effect, when: [{unset: [metrics.prometheusRule.enabled]}], message: there is no PrometheusRule; set metrics.prometheusRule.enabled}
        keys:
          enabled: {type: boolean, default: false, notes: [*release]}
          namespace: {type: string}
          labels: {type: object}
          annotations: {type: object}
          alertLabels: {type: object}
          disabled: {type: array, items: string}
          runbookUrl: {type: string}
      dashboard:
        type: object
        notes:
          - *release
          - {code: no-effect, when: [{unset: [metrics.dashboard.enabled]}], message: there is no dashboard; set metrics.dashboard.enabled}
        keys:
          enabled: {type: boolean, default: false, notes: [*release]}
          namespace: {type: string}
          labels: {type: object}
          annotations: {type: object}
  service:
    type: object
    notes: [{code: no-effect, when: [{unset: [service.enabled]}], message: there is no such Service; set service.enabled}]
    keys:
      enabled: {type: boolean, default: false}
      type: {type: string, default: ClusterIP}
      labels: {type: object}
      annotations: {type: object}
      clusterIP: {type: string}
      externalIPs: {type: array}
      loadBalancerIP: {type: string}
      loadBalancerSourceRanges: {type: array}
      externalTrafficPolicy: {type: string}
      internalTrafficPolicy: {type: string}
      additionalPorts: {type: array, items: object}
      metrics:
        type: object
        keys:
          nodePort:
            type: integer
            or: string
            notes: [{code: no-effect, when: [{lacks: {service.type: NodePort|LoadBalancer}}], message: the Service has no node port; set service.type to NodePort}]

  operator:
    type: object
    closed: true
    notes:
      - *release
      - {code: no-effect, when: [{unset: [operator.enabled]}], message: this release runs managers; set operator.enabled}
    keys:
      enabled: {type: boolean, default: false, notes: [*release]}
      installCRDs: {type: boolean, default: true}
      allowedBuildNamespaces: {type: array, items: string}

  strategy:
    type: object
    notes:
      - code: no-effect
        when: [{matches: {runners: docker\+machine, persistence.accessMode: ReadWriteOnce}}]
        message: only one manager can have docker+machine's store, so the strategy is Recreate; set persistence.accessMode to ReadWriteMany
  revisionHistoryLimit: {type: integer, minimum: 0}
  deploymentAnnotations: {type: object}
  deploymentLabels: {type: object}
  hpa:
    type: object
    keys:
      minReplicas: {type: integer, minimum: 1}
      maxReplicas: {type: integer, minimum: 1}
      metrics: {type: array, items: object}
      behavior: {type: object}
  podDisruptionBudget:
    type: object
    notes: [{code: no-effect, when: [{isFalse: [podDisruptionBudget.enabled]}], message: podDisruptionBudget.enabled is false; turn it on}]
    keys:
      enabled: {type: boolean}
      minAvailable: {type: integer, or: string}
      maxUnavailable: {type: integer, or: string}
      unhealthyPodEvictionPolicy: {type: string}

  envVars: {type: array, items: object}
  extraEnv: {type: object}
  extraEnvFrom: {type: object}
  extraEnvFromRefs: {type: array, items: object}
  extraContainers: {type: array, items: object}
  volumes: {type: array, items: object}
  volumeMounts: {type: array, items: object}
  nodeSelector: {type: object}
  tolerations: {type: array, items: object}
  affinity: {type: object}
  topologySpreadConstraints: {type: array, items: object}
  priorityClassName: {type: string}
  runtimeClassName: {type: string}
  schedulerName: {type: string}
  hostname: {type: string}
  hostAliases: {type: array, items: object}
  dnsPolicy: {type: string}
  dnsConfig: {type: object}
  automountServiceAccountToken: {type: boolean}
  podAnnotations: {type: object}
  podLabels: {type: object}
  resources: {type: object}
  terminationGracePeriodSeconds: {type: integer, minimum: 0}
  podSecurityContext: {type: object}
  securityContext: {type: object}
  deploymentLifecycle:
    type: object
    notes:
      - code: chart-difference
        severity: warning
        when: [{matches: {deploymentLifecycle: gitlab-runner|/entrypoint|bash}}]
        message: Berth's image has no gitlab-runner, /entrypoint or bash, so a hook that calls them fails; use sh, or remove the hook
  probeTimeoutSeconds:
    type: integer
    minimum: 1
    notes: [{code: no-effect, when: [{set: [livenessProbe.timeoutSeconds, readinessProbe.timeoutSeconds]}], message: each probe has its own timeoutSeconds; remove it}]
  readinessProbe: {type: object, keys: *probe}
  livenessProbe:
    type: object
    keys:
      <<: *probe
      terminationGracePeriodSeconds: {type: integer, minimum: 1}

  useTini:
    notes: [{code: unnecessary, message: a manager needs no init process; remove it}]
  unregisterRunners:
    notes: [{code: unnecessary, message: "managers never register, so a pod leaves nothing to unregister; remove it"}]
  shutdown_timeout:
    notes: [{code: unnecessary, message: "jobs outlive their manager, so a shutdown has none to wait for; remove it"}]
  connectionMaxAge:
    notes: [{code: unnecessary, message: a manager probes its connections to GitLab and replaces those that are dead; remove it}]
  sentryDsn:
    notes: [{code: unsupported, message: "errors go to the log only; collect that, with logFormat json"}]
  sessionServer:
    type: object
    notes: [{code: no-effect, when: [{unset: [sessionServer.enabled]}], message: sessionServer.enabled is not set; turn it on}]
    keys:
      enabled: {type: boolean, notes: [*override]}
      timeout: {type: integer, or: string, notes: [*operator, *override]}
      internalPort: {type: integer, or: string, notes: [*operator, *override]}
      advertiseAddress: {type: string, notes: [*operator, *override]}
      publicIP: &noSessionService
        notes:
          - code: unsupported
            message: the chart creates no Service for the web terminal, and each manager advertises its pod's address; set sessionServer.advertiseAddress for another
      externalPort: *noSessionService
      serviceType: *noSessionService
      annotations: *noSessionService
      loadBalancerSourceRanges: *noSessionService
      ingress: *noSessionService
  preEntrypointScript:
    notes:
      - code: unsupported
        message: >-
          no script runs before a manager, and its config is read-only; write the script's settings in runners.config
          or runners.configOverride, put certificates in certsSecretName, and build other steps into the image
