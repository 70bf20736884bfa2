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
  containers:
  - command:
    - /usr/bin/berth-agent
    - helper
    image: berth:1
    name: helper
    resources: {}
    securityContext:
      capabilities:
        drop:
        - NET_RAW
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /builds
      name: repo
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
    name: build
    resources: {}
    securityContext:
      capabilities:
        drop:
        - NET_RAW
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /builds
      name: repo
    - mountPath: /berth
      name: berth
  restartPolicy: Never
  volumes:
  - emptyDir: {}
    name: repo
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
