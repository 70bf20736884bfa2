metadata:
  annotations:
    berth-ci.github.io/seat: '{"project_id":1,"number":0,"in_project":0}'
    job.runner.gitlab.com/before_sha: ""
    job.runner.gitlab.com/id: "1"
    job.runner.gitlab.com/name: sample
    job.runner.gitlab.com/ref: main
    job.runner.gitlab.com/sha: 0123456789abcdef0123456789abcdef01234567
    job.runner.gitlab.com/timeout: 1h0m0s
    job.runner.gitlab.com/url: https://gitlab.example.com/group/project/-/jobs/1
    karpenter.sh/do-not-disrupt: "true"
    kubectl.kubernetes.io/default-container: build
    project.runner.gitlab.com/id: "1"
  labels:
    app.kubernetes.io/managed-by: berth
    berth-ci.github.io/job: "1"
    berth-ci.github.io/manager: sample
    berth-ci.github.io/runner: e101310414
    job.runner.gitlab.com/pod: berth-e101310414-1-1
    manager.runner.gitlab.com/name: fleet
    pod: berth-e101310414-1-1
    project.runner.gitlab.com/id: "1"
    project.runner.gitlab.com/name: project
    project.runner.gitlab.com/namespace: group
    project.runner.gitlab.com/namespace-id: "1"
    project.runner.gitlab.com/root-namespace: group
  name: berth-e101310414-1-1
  namespace: default
spec:
  activeDeadlineSeconds: 3900
  automountServiceAccountToken: false
  containers:
  - command:
    - /usr/bin/berth-agent
    - helper
    image: berth:1
    imagePullPolicy: IfNotPresent
    lifecycle:
      postStart:
        exec:
          command:
          - touch
          - /tmp/started
      preStop:
        httpGet:
          httpHeaders:
          - name: X-Why
            value: stop
          path: /stop
          port: 8080
    name: helper
    resources: {}
    securityContext:
      capabilities:
        add:
        - NET_RAW
        - SYS_PTRACE
        drop:
        - MKNOD
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /usr/share/zoneinfo
      mountPropagation: HostToContainer
      name: zones
      readOnly: true
    - mountPath: /keys
      name: keys
    - mountPath: /builds
      name: builds-0
      subPath: projects/1
    - mountPath: /etc/ca.crt
      name: ca-example-com
      subPath: ca.crt
    - mountPath: /dev/shm
      name: shm
    - mountPath: /store
      name: store
    - mountPath: /tools
      name: tools
      readOnly: true
    - mountPath: /berth
      name: berth
    - mountPath: /berth-plan
      name: berth-plan
      readOnly: true
    - mountPath: /berth-notice
      name: berth-notice
      readOnly: true
  - command:
    - sh
    - -c
    - trap 'exit 0' TERM; until [ -e /berth/invitation ]; do sleep 0.01 || sleep 1;
      done 2>/dev/null; exec /berth/agent build
    image: alpine:3
    imagePullPolicy: IfNotPresent
    lifecycle:
      postStart:
        exec:
          command:
          - touch
          - /tmp/started
      preStop:
        httpGet:
          httpHeaders:
          - name: X-Why
            value: stop
          path: /stop
          port: 8080
    name: build
    resources: {}
    securityContext:
      capabilities:
        add:
        - SYS_TIME
        drop:
        - MKNOD
      privileged: true
      runAsUser: 0
      seccompProfile:
        type: Unconfined
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /usr/share/zoneinfo
      mountPropagation: HostToContainer
      name: zones
      readOnly: true
    - mountPath: /keys
      name: keys
    - mountPath: /builds
      name: builds-0
      subPath: projects/1
    - mountPath: /etc/ca.crt
      name: ca-example-com
      subPath: ca.crt
    - mountPath: /dev/shm
      name: shm
    - mountPath: /store
      name: store
    - mountPath: /tools
      name: tools
      readOnly: true
    - mountPath: /berth
      name: berth
  dnsConfig:
    nameservers:
    - 192.0.2.53
    options:
    - name: ndots
      value: "2"
    - name: edns0
    searches:
    - example.com
  dnsPolicy: None
  hostAliases:
  - hostnames:
    - gitlab.example.com
    ip: 192.0.2.1
  imagePullSecrets:
  - name: registry
  restartPolicy: Never
  securityContext:
    appArmorProfile:
      localhostProfile: jobs
      type: Localhost
    seLinuxOptions:
      type: container_t
    supplementalGroups:
    - 44
  serviceAccountName: jobs
  terminationGracePeriodSeconds: 10
  volumes:
  - hostPath:
      path: /usr/share/zoneinfo
    name: zones
  - name: keys
    secret:
      secretName: keys
  - name: builds-0
    persistentVolumeClaim:
      claimName: builds-0
  - configMap:
      items:
      - key: root
        path: ca.crt
      name: ca.example.com
    name: ca-example-com
  - emptyDir:
      medium: Memory
      sizeLimit: 1Gi
    name: shm
  - csi:
      driver: csi.example.com
      fsType: ext4
      readOnly: false
      volumeAttributes:
        size: 1Gi
    name: store
  - name: tools
    nfs:
      path: /export
      readOnly: true
      server: nfs.example.com
  - emptyDir: {}
    name: berth
  - name: berth-plan
    secret:
      items:
      - key: plan
        path: plan
      secretName: berth-e101310414-1-1
  - downwardAPI:
      items:
      - fieldRef:
          fieldPath: metadata.annotations['berth-ci.github.io/notice']
        path: notice
      - fieldRef:
          fieldPath: metadata.annotations['berth-ci.github.io/delay']
        path: delay
    name: berth-notice
status: {}
