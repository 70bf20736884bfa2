# Generated from api/v1beta2 and internal/config by `go generate ./...`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: multirunners.gitlab.k8s.alekc.dev
spec:
  group: gitlab.k8s.alekc.dev
  names:
    kind: MultiRunner
    listKind: MultiRunnerList
    plural: multirunners
    singular: multirunner
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Paused")].message
      name: Paused
      priority: 1
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: MultiRunner is several GitLab runners that share their managers.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: MultiRunnerSpec is a manager with several [[runners]] entries.
            properties:
              caCertificate:
                description: Authorities to trust for GitLab, besides the system's.
                properties:
                  configMapKeyRef:
                    description: CAKeyName is a key of a Secret or a ConfigMap in
                      the same namespace.
                    properties:
                      key:
                        description: Default "ca.crt".
                        type: string
                      name:
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  secretKeyRef:
                    description: CAKeyName is a key of a Secret or a ConfigMap in
                      the same namespace.
                    properties:
                      key:
                        description: Default "ca.crt".
                        type: string
                      name:
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  value:
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give at most one of value, secretKeyRef and configMapKeyRef
                  rule: '(has(self.value) && size(self.value) > 0 ? 1 : 0) + (has(self.secretKeyRef)
                    ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) <= 1'
              check_interval:
                description: The seconds between job requests where GitLab does not
                  hold them open. Default 3.
                minimum: 3
                type: integer
              concurrent:
                description: The most jobs of each manager. Default 1.
                minimum: 1
                type: integer
              entries:
                description: One for each runner.
                items:
                  description: NamedEntry is one runner of a MultiRunner.
                  properties:
                    authentication:
                      description: Where the runner's token comes from.
                      properties:
                        access_token:
                          description: An access token with the scope create_runner.
                            With api too, runners are updated in place and none can
                            be lost.
                          properties:
                            secret_key_ref:
                              description: SecretKey is a key of a Secret in the same
                                namespace.
                              properties:
                                key:
                                  description: Default "token".
                                  type: string
                                name:
                                  minLength: 1
                                  type: string
                                optional:
                                  description: 'Accepted and ignored: no runner works
                                    without its token.'
                                  type: boolean
                              required:
                              - name
                              type: object
                            value:
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: give either value or secret_key_ref
                            rule: (has(self.value) && size(self.value) > 0) != has(self.secret_key_ref)
                        create_options:
                          description: The runner to create.
                          properties:
                            access_level:
                              type: string
                            description:
                              type: string
                            group_id:
                              format: int64
                              type: integer
                            locked:
                              type: boolean
                            maintenance_note:
                              type: string
                            maximum_timeout:
                              type: integer
                            paused:
                              type: boolean
                            project_id:
                              format: int64
                              type: integer
                            run_untagged:
                              type: boolean
                            runner_type:
                              enum:
                              - instance_type
                              - group_type
                              - project_type
                              type: string
                            tag_list:
                              items:
                                type: string
                              type: array
                          required:
                          - runner_type
                          type: object
                          x-kubernetes-validations:
                          - message: group_type needs group_id
                            rule: self.runner_type != 'group_type' || has(self.group_id)
                          - message: project_type needs project_id
                            rule: self.runner_type != 'project_type' || has(self.project_id)
                        token:
                          description: The token of a runner that exists, which begins
                            with glrt-.
                          properties:
                            secret_key_ref:
                              description: SecretKey is a key of a Secret in the same
                                namespace.
                              properties:
                                key:
                                  description: Default "token".
                                  type: string
                                name:
                                  minLength: 1
                                  type: string
                                optional:
                                  description: 'Accepted and ignored: no runner works
                                    without its token.'
                                  type: boolean
                              required:
                              - name
                              type: object
                            value:
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: give either value or secret_key_ref
                            rule: (has(self.value) && size(self.value) > 0) != has(self.secret_key_ref)
                      type: object
                      x-kubernetes-validations:
                      - message: give either token, or both access_token and create_options
                        rule: 'has(self.token) ? !has(self.access_token) && !has(self.create_options)
                          : has(self.access_token) && has(self.create_options)'
                    cache:
                      description: '[runners.cache], spelt as in config.toml.'
                      properties:
                        Incremental:
                          description: Saves only what has changed, beside the last
                            whole archive. Every runner that shares the caches must
                            have it. Default false.
                          type: boolean
                        MaxUploadedArchiveSize:
                          description: 'The largest archive that is uploaded, in bytes.
                            Default: no limit.'
                          type: integer
                        Path:
                          description: 'Goes before every object''s name. Default:
                            none.'
                          type: string
                        Shared:
                          description: Lets all runners use the same objects. Default
                            false.
                          type: boolean
                        Type:
                          description: '"s3", "gcs" or "azure". In their keys and
                            account names, `${NAME}` is a variable of the manager''s.
                            Default: caches stay in cache_dir.'
                          type: string
                        azure:
                          description: Names the container for Type = "azure".
                          properties:
                            AccountKey:
                              description: 'Signs for it. Default: the manager''s
                                own identity asks for a key.'
                              type: string
                            AccountName:
                              description: The storage account. Required.
                              type: string
                            ContainerName:
                              description: The container's name. Required.
                              type: string
                            StorageDomain:
                              description: Follows the account in the host name. Default
                                "blob.core.windows.net".
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        gcs:
                          description: Names the bucket for Type = "gcs".
                          properties:
                            AccessID:
                              description: 'The address of the service account that
                                signs. Default: that of the credentials.'
                              type: string
                            BucketName:
                              description: The bucket's name. Required.
                              type: string
                            CredentialsFile:
                              description: 'A service account''s key, or external
                                or impersonated credentials, in JSON. Default: PrivateKey,
                                or else Google''s default credentials.'
                              type: string
                            PrivateKey:
                              description: 'That account''s key in PEM. Default: none.'
                              type: string
                            UniverseDomain:
                              description: The domain of Google's APIs. Default "googleapis.com".
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        s3:
                          description: Names the bucket for Type = "s3".
                          properties:
                            Accelerate:
                              description: Uses Amazon's transfer acceleration. Default
                                false.
                              type: boolean
                            AccessKey:
                              description: 'The id of the key that signs. Keys stay
                                in the manager: a job gets only signed URLs.'
                              type: string
                            AssumeRoleMaxConcurrency:
                              description: 'Unnecessary: downloads share one session
                                of the role, and each upload gets its own.'
                              type: integer
                            AuthenticationType:
                              description: '"access-key" or "iam". Default: "access-key"
                                if both keys are set.'
                              type: string
                            BucketLocation:
                              description: 'The region. Default: the server is asked.'
                              type: string
                            BucketName:
                              description: The bucket's name. Required.
                              type: string
                            DisableAssumeRoleCredentialsCaching:
                              description: 'Unnecessary: downloads share one session
                                of the role, and each upload gets its own.'
                              type: boolean
                            DualStack:
                              description: Uses Amazon's endpoints for IPv4 and IPv6,
                                unless ServerAddress names another than s3.amazonaws.com.
                                Default true.
                              type: boolean
                            Insecure:
                              description: Uses HTTP. Default false.
                              type: boolean
                            PathStyle:
                              description: 'Puts the bucket in the path rather than
                                the host name. Default: by ServerAddress.'
                              type: boolean
                            RoleARN:
                              description: 'A role that the manager assumes. A job
                                then gets keys that can upload one object, which may
                                be over 5 GB. Default: none.'
                              type: string
                            SecretKey:
                              description: That key's secret.
                              type: string
                            ServerAddress:
                              description: '"host" or "host:port". Default: Amazon''s.'
                              type: string
                            ServerSideEncryption:
                              description: '"S3", "KMS" or "DSSE-KMS". Default: the
                                bucket''s own.'
                              type: string
                            ServerSideEncryptionKeyID:
                              description: 'The key for "KMS" and "DSSE-KMS". Default:
                                the account''s.'
                              type: string
                            SessionToken:
                              description: 'Goes with temporary keys. Default: none.'
                              type: string
                            UploadRoleARN:
                              description: 'RoleARN for uploads only. Default: none.'
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    cache_secret_name:
                      description: 'A Secret with the bucket''s keys: accesskey and
                        secretkey, gcs-access-id and gcs-private-key, or azure-account-name
                        and azure-account-key.'
                      type: string
                    cell_policy:
                      description: Fill each cell before the next, or take the one
                        with the fewest jobs. Default "ordered".
                      enum:
                      - ordered
                      - spread
                      type: string
                    cells:
                      description: '[[runners.cells]], spelt as in config.toml. Each
                        one''s kubernetes overrides executor_config.'
                      items:
                        properties:
                          autoscaler:
                            description: Overrides [runners.autoscaler].
                            properties:
                              capacity_per_instance:
                                type: integer
                              connector_config:
                                properties:
                                  arch:
                                    type: string
                                  host_key:
                                    type: string
                                  keepalive:
                                    x-kubernetes-int-or-string: true
                                  key_path:
                                    type: string
                                  os:
                                    type: string
                                  password:
                                    type: string
                                  protocol:
                                    type: string
                                  protocol_port:
                                    type: integer
                                  timeout:
                                    x-kubernetes-int-or-string: true
                                  use_external_addr:
                                    type: boolean
                                  use_static_credentials:
                                    type: boolean
                                  username:
                                    type: string
                                type: object
                              delete_instances_on_shutdown:
                                type: boolean
                              deletion_retry_interval:
                                x-kubernetes-int-or-string: true
                              failure_threshold:
                                type: integer
                              instance_acquire_timeout:
                                x-kubernetes-int-or-string: true
                              instance_creation_time_buckets:
                                items:
                                  type: number
                                type: array
                              instance_deletion_time_buckets:
                                items:
                                  type: number
                                type: array
                              instance_is_running_time_buckets:
                                items:
                                  type: number
                                type: array
                              instance_life_duration_buckets:
                                items:
                                  type: number
                                type: array
                              instance_operation_time_buckets:
                                items:
                                  type: number
                                type: array
                              instance_readiness_time_buckets:
                                items:
                                  type: number
                                type: array
                              instance_ready_command:
                                type: string
                              log_external_ip:
                                type: boolean
                              log_internal_ip:
                                type: boolean
                              max_instances:
                                type: integer
                              max_use_count:
                                type: integer
                              plugin:
                                type: string
                              plugin_config:
                                properties:
                                  config_file:
                                    type: string
                                  credentials_file:
                                    type: string
                                  endpoint:
                                    type: string
                                  name:
                                    type: string
                                  profile:
                                    type: string
                                  program:
                                    type: string
                                  project:
                                    type: string
                                  region:
                                    type: string
                                  resource_group_name:
                                    type: string
                                  subscription_id:
                                    type: string
                                  zone:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              policy:
                                items:
                                  properties:
                                    idle_count:
                                      type: integer
                                    idle_time:
                                      x-kubernetes-int-or-string: true
                                    periods:
                                      items:
                                        type: string
                                      type: array
                                    preemptive_mode:
                                      type: boolean
                                    scale_factor:
                                      type: number
                                    scale_factor_limit:
                                      type: integer
                                    timezone:
                                      type: string
                                  type: object
                                type: array
                              reservation_throttling:
                                type: boolean
                              scale_throttle:
                                properties:
                                  burst:
                                    type: integer
                                  limit:
                                    type: integer
                                type: object
                              shutdown_deletion_interval:
                                x-kubernetes-int-or-string: true
                              shutdown_deletion_retries:
                                type: integer
                              state_storage:
                                properties:
                                  dir:
                                    type: string
                                  enabled:
                                    type: boolean
                                  keep_instance_with_acquisitions:
                                    type: boolean
                                type: object
                              update_interval:
                                x-kubernetes-int-or-string: true
                              update_interval_when_expecting:
                                x-kubernetes-int-or-string: true
                              vm_isolation:
                                properties:
                                  connector_config:
                                    properties:
                                      arch:
                                        type: string
                                      keepalive:
                                        x-kubernetes-int-or-string: true
                                      key_path:
                                        type: string
                                      os:
                                        type: string
                                      password:
                                        type: string
                                      protocol:
                                        type: string
                                      protocol_port:
                                        type: integer
                                      timeout:
                                        x-kubernetes-int-or-string: true
                                      use_external_addr:
                                        type: boolean
                                      use_static_credentials:
                                        type: boolean
                                      username:
                                        type: string
                                    type: object
                                  enabled:
                                    type: boolean
                                  image:
                                    type: string
                                  nesting_config:
                                    x-kubernetes-preserve-unknown-fields: true
                                  nesting_host:
                                    type: string
                                type: object
                            type: object
                          cache:
                            description: Overrides [runners.cache].
                            properties:
                              Incremental:
                                type: boolean
                              MaxUploadedArchiveSize:
                                type: integer
                              Path:
                                type: string
                              Shared:
                                type: boolean
                              Type:
                                type: string
                              azure:
                                properties:
                                  AccountKey:
                                    type: string
                                  AccountName:
                                    type: string
                                  ContainerName:
                                    type: string
                                  StorageDomain:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              gcs:
                                properties:
                                  AccessID:
                                    type: string
                                  BucketName:
                                    type: string
                                  CredentialsFile:
                                    type: string
                                  PrivateKey:
                                    type: string
                                  UniverseDomain:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              s3:
                                properties:
                                  Accelerate:
                                    type: boolean
                                  AccessKey:
                                    type: string
                                  AssumeRoleMaxConcurrency:
                                    type: integer
                                  AuthenticationType:
                                    type: string
                                  BucketLocation:
                                    type: string
                                  BucketName:
                                    type: string
                                  DisableAssumeRoleCredentialsCaching:
                                    type: boolean
                                  DualStack:
                                    type: boolean
                                  Insecure:
                                    type: boolean
                                  PathStyle:
                                    type: boolean
                                  RoleARN:
                                    type: string
                                  SecretKey:
                                    type: string
                                  ServerAddress:
                                    type: string
                                  ServerSideEncryption:
                                    type: string
                                  ServerSideEncryptionKeyID:
                                    type: string
                                  SessionToken:
                                    type: string
                                  UploadRoleARN:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          count:
                            description: 'Makes that many cells, from `name-1` on,
                              which share their jobs evenly. `${CELL}` in any string
                              is each one''s number. Default: one cell, with the plain
                              name and the number 1.'
                            type: integer
                          custom:
                            description: Overrides [runners.custom].
                            properties:
                              cleanup_args:
                                items:
                                  type: string
                                type: array
                              cleanup_exec:
                                type: string
                              cleanup_exec_timeout:
                                type: integer
                              config_args:
                                items:
                                  type: string
                                type: array
                              config_exec:
                                type: string
                              config_exec_timeout:
                                type: integer
                              force_kill_timeout:
                                type: integer
                              graceful_kill_timeout:
                                type: integer
                              prepare_args:
                                items:
                                  type: string
                                type: array
                              prepare_exec:
                                type: string
                              prepare_exec_timeout:
                                type: integer
                              run_args:
                                items:
                                  type: string
                                type: array
                              run_exec:
                                type: string
                            type: object
                          docker:
                            description: Overrides [runners.docker].
                            properties:
                              allowed_images:
                                items:
                                  type: string
                                type: array
                              allowed_privileged_images:
                                items:
                                  type: string
                                type: array
                              allowed_privileged_services:
                                items:
                                  type: string
                                type: array
                              allowed_pull_policies:
                                items:
                                  type: string
                                type: array
                              allowed_services:
                                items:
                                  type: string
                                type: array
                              allowed_users:
                                items:
                                  type: string
                                type: array
                              cache_dir:
                                type: string
                              cap_add:
                                items:
                                  type: string
                                type: array
                              cap_drop:
                                items:
                                  type: string
                                type: array
                              cgroup_parent:
                                type: string
                              container_labels:
                                additionalProperties:
                                  type: string
                                type: object
                              cpu_shares:
                                type: integer
                              cpus:
                                type: string
                              cpuset_cpus:
                                type: string
                              cpuset_mems:
                                type: string
                              device_cgroup_rules:
                                items:
                                  type: string
                                type: array
                              devices:
                                items:
                                  type: string
                                type: array
                              disable_cache:
                                type: boolean
                              disable_entrypoint_overwrite:
                                type: boolean
                              dns:
                                items:
                                  type: string
                                type: array
                              dns_search:
                                items:
                                  type: string
                                type: array
                              enable_ipv6:
                                type: boolean
                              extra_hosts:
                                items:
                                  type: string
                                type: array
                              gpus:
                                type: string
                              group_add:
                                items:
                                  type: string
                                type: array
                              helper_image:
                                type: string
                              helper_image_flavor:
                                type: string
                              host:
                                type: string
                              hostname:
                                type: string
                              image:
                                type: string
                              ipcmode:
                                type: string
                              isolation:
                                type: string
                              keep_failed_jobs:
                                properties:
                                  duration:
                                    x-kubernetes-int-or-string: true
                                  limit:
                                    type: integer
                                type: object
                              links:
                                items:
                                  type: string
                                type: array
                              log_options:
                                additionalProperties:
                                  type: string
                                type: object
                              mac_address:
                                type: string
                              memory:
                                type: string
                              memory_reservation:
                                type: string
                              memory_swap:
                                type: string
                              network_mode:
                                type: string
                              network_mtu:
                                type: integer
                              oom_kill_disable:
                                type: boolean
                              oom_score_adjust:
                                type: integer
                              pid_mode:
                                type: string
                              privileged:
                                type: boolean
                              pull_policy:
                                x-kubernetes-preserve-unknown-fields: true
                              runtime:
                                type: string
                              security_opt:
                                items:
                                  type: string
                                type: array
                              service_cgroup_parent:
                                type: string
                              service_cpu_shares:
                                type: integer
                              service_cpus:
                                type: string
                              service_cpuset_cpus:
                                type: string
                              service_gpus:
                                type: string
                              service_memory:
                                type: string
                              service_memory_reservation:
                                type: string
                              service_memory_swap:
                                type: string
                              service_slot_cgroup_template:
                                type: string
                              services:
                                items:
                                  properties:
                                    alias:
                                      type: string
                                    command:
                                      items:
                                        type: string
                                      type: array
                                    entrypoint:
                                      items:
                                        type: string
                                      type: array
                                    environment:
                                      items:
                                        type: string
                                      type: array
                                    name:
                                      type: string
                                    suspend_data_path:
                                      type: string
                                  type: object
                                type: array
                              services_devices:
                                additionalProperties:
                                  items:
                                    type: string
                                  type: array
                                type: object
                              services_limit:
                                type: integer
                              services_privileged:
                                type: boolean
                              services_security_opt:
                                items:
                                  type: string
                                type: array
                              services_tmpfs:
                                additionalProperties:
                                  type: string
                                type: object
                              shm_size:
                                type: integer
                              sysctls:
                                additionalProperties:
                                  type: string
                                type: object
                              tls_cert_path:
                                type: string
                              tls_verify:
                                type: boolean
                              tmpfs:
                                additionalProperties:
                                  type: string
                                type: object
                              ulimit:
                                additionalProperties:
                                  type: string
                                type: object
                              user:
                                type: string
                              userns_mode:
                                type: string
                              volume_driver:
                                type: string
                              volume_driver_ops:
                                additionalProperties:
                                  type: string
                                type: object
                              volume_keep:
                                type: boolean
                              volumes:
                                items:
                                  type: string
                                type: array
                              volumes_from:
                                items:
                                  type: string
                                type: array
                              wait_for_services_timeout:
                                type: integer
                            type: object
                          environment:
                            description: Replaces the runner's.
                            items:
                              type: string
                            type: array
                          executor:
                            description: Replaces the runner's.
                            type: string
                          executor_config:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: write kubernetes
                              rule: "false"
                          instance:
                            description: Overrides [runners.instance].
                            properties:
                              allowed_images:
                                items:
                                  type: string
                                type: array
                              use_common_build_dir:
                                type: boolean
                            type: object
                          kubernetes:
                            description: Overrides [runners.kubernetes].
                            properties:
                              affinity:
                                properties:
                                  node_affinity:
                                    properties:
                                      preferred_during_scheduling_ignored_during_execution:
                                        items:
                                          properties:
                                            preference:
                                              properties:
                                                match_expressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                match_fields:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchExpressions:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_expressions
                                                    rule: "false"
                                                matchFields:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_fields
                                                    rule: "false"
                                              type: object
                                            weight:
                                              type: integer
                                          type: object
                                        type: array
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write preferred_during_scheduling_ignored_during_execution
                                          rule: "false"
                                      required_during_scheduling_ignored_during_execution:
                                        properties:
                                          node_selector_terms:
                                            items:
                                              properties:
                                                match_expressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                match_fields:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                matchExpressions:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_expressions
                                                    rule: "false"
                                                matchFields:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_fields
                                                    rule: "false"
                                              type: object
                                            type: array
                                          nodeSelectorTerms:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write node_selector_terms
                                              rule: "false"
                                        type: object
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write required_during_scheduling_ignored_during_execution
                                          rule: "false"
                                    type: object
                                  nodeAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write node_affinity
                                      rule: "false"
                                  pod_affinity:
                                    properties:
                                      preferred_during_scheduling_ignored_during_execution:
                                        items:
                                          properties:
                                            pod_affinity_term:
                                              properties:
                                                label_selector:
                                                  properties:
                                                    match_expressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    match_labels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                    matchExpressions:
                                                      items:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      type: array
                                                      x-kubernetes-validations:
                                                      - message: write match_expressions
                                                        rule: "false"
                                                    matchLabels:
                                                      type: object
                                                      x-kubernetes-preserve-unknown-fields: true
                                                      x-kubernetes-validations:
                                                      - message: write match_labels
                                                        rule: "false"
                                                  type: object
                                                labelSelector:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write label_selector
                                                    rule: "false"
                                                match_label_keys:
                                                  items:
                                                    type: string
                                                  type: array
                                                matchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_label_keys
                                                    rule: "false"
                                                mismatch_label_keys:
                                                  items:
                                                    type: string
                                                  type: array
                                                mismatchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write mismatch_label_keys
                                                    rule: "false"
                                                namespace_selector:
                                                  properties:
                                                    match_expressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    match_labels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                    matchExpressions:
                                                      items:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      type: array
                                                      x-kubernetes-validations:
                                                      - message: write match_expressions
                                                        rule: "false"
                                                    matchLabels:
                                                      type: object
                                                      x-kubernetes-preserve-unknown-fields: true
                                                      x-kubernetes-validations:
                                                      - message: write match_labels
                                                        rule: "false"
                                                  type: object
                                                namespaceSelector:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write namespace_selector
                                                    rule: "false"
                                                namespaces:
                                                  items:
                                                    type: string
                                                  type: array
                                                topology_key:
                                                  type: string
                                                topologyKey:
                                                  type: string
                                                  x-kubernetes-validations:
                                                  - message: write topology_key
                                                    rule: "false"
                                              type: object
                                            podAffinityTerm:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-validations:
                                              - message: write pod_affinity_term
                                                rule: "false"
                                            weight:
                                              type: integer
                                          type: object
                                        type: array
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write preferred_during_scheduling_ignored_during_execution
                                          rule: "false"
                                      required_during_scheduling_ignored_during_execution:
                                        items:
                                          properties:
                                            label_selector:
                                              properties:
                                                match_expressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                match_labels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                matchExpressions:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_expressions
                                                    rule: "false"
                                                matchLabels:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write match_labels
                                                    rule: "false"
                                              type: object
                                            labelSelector:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-validations:
                                              - message: write label_selector
                                                rule: "false"
                                            match_label_keys:
                                              items:
                                                type: string
                                              type: array
                                            matchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-validations:
                                              - message: write match_label_keys
                                                rule: "false"
                                            mismatch_label_keys:
                                              items:
                                                type: string
                                              type: array
                                            mismatchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-validations:
                                              - message: write mismatch_label_keys
                                                rule: "false"
                                            namespace_selector:
                                              properties:
                                                match_expressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                match_labels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                matchExpressions:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_expressions
                                                    rule: "false"
                                                matchLabels:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write match_labels
                                                    rule: "false"
                                              type: object
                                            namespaceSelector:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-validations:
                                              - message: write namespace_selector
                                                rule: "false"
                                            namespaces:
                                              items:
                                                type: string
                                              type: array
                                            topology_key:
                                              type: string
                                            topologyKey:
                                              type: string
                                              x-kubernetes-validations:
                                              - message: write topology_key
                                                rule: "false"
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write required_during_scheduling_ignored_during_execution
                                          rule: "false"
                                    type: object
                                  pod_anti_affinity:
                                    properties:
                                      preferred_during_scheduling_ignored_during_execution:
                                        items:
                                          properties:
                                            pod_affinity_term:
                                              properties:
                                                label_selector:
                                                  properties:
                                                    match_expressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    match_labels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                    matchExpressions:
                                                      items:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      type: array
                                                      x-kubernetes-validations:
                                                      - message: write match_expressions
                                                        rule: "false"
                                                    matchLabels:
                                                      type: object
                                                      x-kubernetes-preserve-unknown-fields: true
                                                      x-kubernetes-validations:
                                                      - message: write match_labels
                                                        rule: "false"
                                                  type: object
                                                labelSelector:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write label_selector
                                                    rule: "false"
                                                match_label_keys:
                                                  items:
                                                    type: string
                                                  type: array
                                                matchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_label_keys
                                                    rule: "false"
                                                mismatch_label_keys:
                                                  items:
                                                    type: string
                                                  type: array
                                                mismatchLabelKeys:
                                                  items:
                                                    type: string
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write mismatch_label_keys
                                                    rule: "false"
                                                namespace_selector:
                                                  properties:
                                                    match_expressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        type: object
                                                      type: array
                                                    match_labels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                    matchExpressions:
                                                      items:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      type: array
                                                      x-kubernetes-validations:
                                                      - message: write match_expressions
                                                        rule: "false"
                                                    matchLabels:
                                                      type: object
                                                      x-kubernetes-preserve-unknown-fields: true
                                                      x-kubernetes-validations:
                                                      - message: write match_labels
                                                        rule: "false"
                                                  type: object
                                                namespaceSelector:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write namespace_selector
                                                    rule: "false"
                                                namespaces:
                                                  items:
                                                    type: string
                                                  type: array
                                                topology_key:
                                                  type: string
                                                topologyKey:
                                                  type: string
                                                  x-kubernetes-validations:
                                                  - message: write topology_key
                                                    rule: "false"
                                              type: object
                                            podAffinityTerm:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-validations:
                                              - message: write pod_affinity_term
                                                rule: "false"
                                            weight:
                                              type: integer
                                          type: object
                                        type: array
                                      preferredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write preferred_during_scheduling_ignored_during_execution
                                          rule: "false"
                                      required_during_scheduling_ignored_during_execution:
                                        items:
                                          properties:
                                            label_selector:
                                              properties:
                                                match_expressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                match_labels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                matchExpressions:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_expressions
                                                    rule: "false"
                                                matchLabels:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write match_labels
                                                    rule: "false"
                                              type: object
                                            labelSelector:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-validations:
                                              - message: write label_selector
                                                rule: "false"
                                            match_label_keys:
                                              items:
                                                type: string
                                              type: array
                                            matchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-validations:
                                              - message: write match_label_keys
                                                rule: "false"
                                            mismatch_label_keys:
                                              items:
                                                type: string
                                              type: array
                                            mismatchLabelKeys:
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-validations:
                                              - message: write mismatch_label_keys
                                                rule: "false"
                                            namespace_selector:
                                              properties:
                                                match_expressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    type: object
                                                  type: array
                                                match_labels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                                matchExpressions:
                                                  items:
                                                    type: object
                                                    x-kubernetes-preserve-unknown-fields: true
                                                  type: array
                                                  x-kubernetes-validations:
                                                  - message: write match_expressions
                                                    rule: "false"
                                                matchLabels:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-validations:
                                                  - message: write match_labels
                                                    rule: "false"
                                              type: object
                                            namespaceSelector:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                              x-kubernetes-validations:
                                              - message: write namespace_selector
                                                rule: "false"
                                            namespaces:
                                              items:
                                                type: string
                                              type: array
                                            topology_key:
                                              type: string
                                            topologyKey:
                                              type: string
                                              x-kubernetes-validations:
                                              - message: write topology_key
                                                rule: "false"
                                          type: object
                                        type: array
                                      requiredDuringSchedulingIgnoredDuringExecution:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write required_during_scheduling_ignored_during_execution
                                          rule: "false"
                                    type: object
                                  podAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write pod_affinity
                                      rule: "false"
                                  podAntiAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write pod_anti_affinity
                                      rule: "false"
                                type: object
                              allow_privilege_escalation:
                                type: boolean
                              allowed_groups:
                                items:
                                  type: string
                                type: array
                              allowed_images:
                                items:
                                  type: string
                                type: array
                              allowed_pull_policies:
                                items:
                                  type: string
                                type: array
                              allowed_services:
                                items:
                                  type: string
                                type: array
                              allowed_users:
                                items:
                                  type: string
                                type: array
                              api_burst:
                                type: integer
                              api_qps:
                                type: integer
                              automount_service_account_token:
                                type: boolean
                              autoscaler:
                                properties:
                                  max_pause_pods:
                                    type: integer
                                  pause_pod_image:
                                    type: string
                                  pause_pod_image_pull_secrets:
                                    items:
                                      type: string
                                    type: array
                                  pause_pod_priority_class_name:
                                    type: string
                                  policy:
                                    items:
                                      properties:
                                        idle_count:
                                          type: integer
                                        idle_time:
                                          x-kubernetes-int-or-string: true
                                        periods:
                                          items:
                                            type: string
                                          type: array
                                        preemptive_mode:
                                          type: boolean
                                        scale_factor:
                                          type: number
                                        scale_factor_limit:
                                          type: integer
                                        timezone:
                                          type: string
                                      type: object
                                    type: array
                                type: object
                              bearer_token:
                                type: string
                              bearer_token_overwrite_allowed:
                                type: boolean
                              build_container_security_context:
                                properties:
                                  allow_privilege_escalation:
                                    type: boolean
                                  allowPrivilegeEscalation:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write allow_privilege_escalation
                                      rule: "false"
                                  app_armor_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  appArmorProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write app_armor_profile
                                      rule: "false"
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  proc_mount:
                                    type: string
                                  procMount:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write proc_mount
                                      rule: "false"
                                  read_only_root_filesystem:
                                    type: boolean
                                  readOnlyRootFilesystem:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write read_only_root_filesystem
                                      rule: "false"
                                  run_as_group:
                                    type: integer
                                  run_as_non_root:
                                    type: boolean
                                  run_as_user:
                                    type: integer
                                  runAsGroup:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_group
                                      rule: "false"
                                  runAsNonRoot:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write run_as_non_root
                                      rule: "false"
                                  runAsUser:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_user
                                      rule: "false"
                                  seccomp_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write seccomp_profile
                                      rule: "false"
                                  selinux_type:
                                    type: string
                                  selinuxType:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write selinux_type
                                      rule: "false"
                                type: object
                              ca_file:
                                type: string
                              cap_add:
                                items:
                                  type: string
                                type: array
                              cap_drop:
                                items:
                                  type: string
                                type: array
                              capacity:
                                properties:
                                  enabled:
                                    type: boolean
                                  quota:
                                    type: string
                                  reservation:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  reserve:
                                    type: string
                                type: object
                              cert_file:
                                type: string
                              cleanup_grace_period_seconds:
                                type: integer
                              cleanup_resources_timeout:
                                x-kubernetes-int-or-string: true
                              container_lifecycle:
                                properties:
                                  post_start:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      http_get:
                                        properties:
                                          host:
                                            type: string
                                          http_headers:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            type: integer
                                          scheme:
                                            type: string
                                        type: object
                                      tcp_socket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            type: integer
                                        type: object
                                    type: object
                                  pre_stop:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      http_get:
                                        properties:
                                          host:
                                            type: string
                                          http_headers:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            type: integer
                                          scheme:
                                            type: string
                                        type: object
                                      tcp_socket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            type: integer
                                        type: object
                                    type: object
                                type: object
                              context:
                                type: string
                              cpu_limit:
                                type: string
                              cpu_limit_overwrite_max_allowed:
                                type: string
                              cpu_request:
                                type: string
                              cpu_request_overwrite_max_allowed:
                                type: string
                              dns_config:
                                properties:
                                  nameservers:
                                    items:
                                      type: string
                                    type: array
                                  options:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      type: object
                                    type: array
                                  searches:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              dns_policy:
                                type: string
                              dnsConfig:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: write dns_config
                                  rule: "false"
                              dnsPolicy:
                                type: string
                                x-kubernetes-validations:
                                - message: write dns_policy
                                  rule: "false"
                              ephemeral_storage_limit:
                                type: string
                              ephemeral_storage_limit_overwrite_max_allowed:
                                type: string
                              ephemeral_storage_request:
                                type: string
                              ephemeral_storage_request_overwrite_max_allowed:
                                type: string
                              helper_container_security_context:
                                properties:
                                  allow_privilege_escalation:
                                    type: boolean
                                  allowPrivilegeEscalation:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write allow_privilege_escalation
                                      rule: "false"
                                  app_armor_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  appArmorProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write app_armor_profile
                                      rule: "false"
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  proc_mount:
                                    type: string
                                  procMount:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write proc_mount
                                      rule: "false"
                                  read_only_root_filesystem:
                                    type: boolean
                                  readOnlyRootFilesystem:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write read_only_root_filesystem
                                      rule: "false"
                                  run_as_group:
                                    type: integer
                                  run_as_non_root:
                                    type: boolean
                                  run_as_user:
                                    type: integer
                                  runAsGroup:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_group
                                      rule: "false"
                                  runAsNonRoot:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write run_as_non_root
                                      rule: "false"
                                  runAsUser:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_user
                                      rule: "false"
                                  seccomp_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write seccomp_profile
                                      rule: "false"
                                  selinux_type:
                                    type: string
                                  selinuxType:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write selinux_type
                                      rule: "false"
                                type: object
                              helper_cpu_limit:
                                type: string
                              helper_cpu_limit_overwrite_max_allowed:
                                type: string
                              helper_cpu_request:
                                type: string
                              helper_cpu_request_overwrite_max_allowed:
                                type: string
                              helper_ephemeral_storage_limit:
                                type: string
                              helper_ephemeral_storage_limit_overwrite_max_allowed:
                                type: string
                              helper_ephemeral_storage_request:
                                type: string
                              helper_ephemeral_storage_request_overwrite_max_allowed:
                                type: string
                              helper_image:
                                type: string
                              helper_image_autoset_arch_and_os:
                                type: boolean
                              helper_image_flavor:
                                type: string
                              helper_memory_limit:
                                type: string
                              helper_memory_limit_overwrite_max_allowed:
                                type: string
                              helper_memory_request:
                                type: string
                              helper_memory_request_overwrite_max_allowed:
                                type: string
                              host:
                                type: string
                              host_aliases:
                                items:
                                  properties:
                                    hostnames:
                                      items:
                                        type: string
                                      type: array
                                    ip:
                                      type: string
                                  type: object
                                type: array
                              hostAliases:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                                x-kubernetes-validations:
                                - message: write host_aliases
                                  rule: "false"
                              image:
                                type: string
                              image_pull_secrets:
                                items:
                                  type: string
                                type: array
                              imagePullSecrets:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                                x-kubernetes-validations:
                                - message: write image_pull_secrets, as a list of
                                    names
                                  rule: "false"
                              init_permissions_container_security_context:
                                properties:
                                  allow_privilege_escalation:
                                    type: boolean
                                  allowPrivilegeEscalation:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write allow_privilege_escalation
                                      rule: "false"
                                  app_armor_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  appArmorProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write app_armor_profile
                                      rule: "false"
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  proc_mount:
                                    type: string
                                  procMount:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write proc_mount
                                      rule: "false"
                                  read_only_root_filesystem:
                                    type: boolean
                                  readOnlyRootFilesystem:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write read_only_root_filesystem
                                      rule: "false"
                                  run_as_group:
                                    type: integer
                                  run_as_non_root:
                                    type: boolean
                                  run_as_user:
                                    type: integer
                                  runAsGroup:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_group
                                      rule: "false"
                                  runAsNonRoot:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write run_as_non_root
                                      rule: "false"
                                  runAsUser:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_user
                                      rule: "false"
                                  seccomp_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write seccomp_profile
                                      rule: "false"
                                  selinux_type:
                                    type: string
                                  selinuxType:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write selinux_type
                                      rule: "false"
                                type: object
                              keep_failed_jobs:
                                properties:
                                  duration:
                                    x-kubernetes-int-or-string: true
                                  limit:
                                    type: integer
                                type: object
                              key_file:
                                type: string
                              kubeconfig:
                                type: string
                              logs_base_dir:
                                type: string
                              memory_limit:
                                type: string
                              memory_limit_overwrite_max_allowed:
                                type: string
                              memory_request:
                                type: string
                              memory_request_overwrite_max_allowed:
                                type: string
                              namespace:
                                type: string
                              namespace_overwrite_allowed:
                                type: string
                              namespace_per_job:
                                type: boolean
                              node_selector:
                                additionalProperties:
                                  type: string
                                type: object
                              node_selector_overwrite_allowed:
                                type: string
                              node_tolerations:
                                x-kubernetes-preserve-unknown-fields: true
                              node_tolerations_overwrite_allowed:
                                type: string
                              nodeSelector:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: write node_selector
                                  rule: "false"
                              pod_annotations:
                                additionalProperties:
                                  type: string
                                type: object
                              pod_annotations_overwrite_allowed:
                                type: string
                              pod_cpu_limit:
                                type: string
                              pod_cpu_limit_overwrite_max_allowed:
                                type: string
                              pod_cpu_request:
                                type: string
                              pod_cpu_request_overwrite_max_allowed:
                                type: string
                              pod_disruption_budget:
                                type: boolean
                              pod_labels:
                                additionalProperties:
                                  type: string
                                type: object
                              pod_labels_overwrite_allowed:
                                type: string
                              pod_memory_limit:
                                type: string
                              pod_memory_limit_overwrite_max_allowed:
                                type: string
                              pod_memory_request:
                                type: string
                              pod_memory_request_overwrite_max_allowed:
                                type: string
                              pod_security_context:
                                properties:
                                  app_armor_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  appArmorProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write app_armor_profile
                                      rule: "false"
                                  fs_group:
                                    type: integer
                                  fsGroup:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write fs_group
                                      rule: "false"
                                  run_as_group:
                                    type: integer
                                  run_as_non_root:
                                    type: boolean
                                  run_as_user:
                                    type: integer
                                  runAsGroup:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_group
                                      rule: "false"
                                  runAsNonRoot:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write run_as_non_root
                                      rule: "false"
                                  runAsUser:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_user
                                      rule: "false"
                                  seccomp_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write seccomp_profile
                                      rule: "false"
                                  selinux_type:
                                    type: string
                                  selinuxType:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write selinux_type
                                      rule: "false"
                                  supplemental_groups:
                                    items:
                                      type: integer
                                    type: array
                                  supplementalGroups:
                                    items:
                                      type: integer
                                    type: array
                                    x-kubernetes-validations:
                                    - message: write supplemental_groups
                                      rule: "false"
                                type: object
                              pod_spec:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    patch:
                                      type: string
                                    patch_path:
                                      type: string
                                    patch_type:
                                      type: string
                                  type: object
                                type: array
                              pod_termination_grace_period_seconds:
                                type: integer
                              poll_interval:
                                type: integer
                              poll_timeout:
                                type: integer
                              print_pod_warning_events:
                                type: boolean
                              priority_class_name:
                                type: string
                              priorityClassName:
                                type: string
                                x-kubernetes-validations:
                                - message: write priority_class_name
                                  rule: "false"
                              privileged:
                                type: boolean
                              pull_policy:
                                x-kubernetes-preserve-unknown-fields: true
                              resource_availability_check_max_attempts:
                                type: integer
                              resources:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: write cpu_request, memory_limit and so
                                    on
                                  rule: "false"
                              retry_backoff_max:
                                type: integer
                              retry_limit:
                                type: integer
                              retry_limits:
                                additionalProperties:
                                  type: integer
                                type: object
                              runtime_class_name:
                                type: string
                              runtimeClassName:
                                type: string
                                x-kubernetes-validations:
                                - message: write runtime_class_name
                                  rule: "false"
                              scheduler_name:
                                type: string
                              schedulerName:
                                type: string
                                x-kubernetes-validations:
                                - message: write scheduler_name
                                  rule: "false"
                              scripts_base_dir:
                                type: string
                              securityContext:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: write pod_security_context or build_container_security_context
                                  rule: "false"
                              service_account:
                                type: string
                              service_account_overwrite_allowed:
                                type: string
                              service_container_security_context:
                                properties:
                                  allow_privilege_escalation:
                                    type: boolean
                                  allowPrivilegeEscalation:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write allow_privilege_escalation
                                      rule: "false"
                                  app_armor_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  appArmorProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write app_armor_profile
                                      rule: "false"
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  proc_mount:
                                    type: string
                                  procMount:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write proc_mount
                                      rule: "false"
                                  read_only_root_filesystem:
                                    type: boolean
                                  readOnlyRootFilesystem:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write read_only_root_filesystem
                                      rule: "false"
                                  run_as_group:
                                    type: integer
                                  run_as_non_root:
                                    type: boolean
                                  run_as_user:
                                    type: integer
                                  runAsGroup:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_group
                                      rule: "false"
                                  runAsNonRoot:
                                    type: boolean
                                    x-kubernetes-validations:
                                    - message: write run_as_non_root
                                      rule: "false"
                                  runAsUser:
                                    type: integer
                                    x-kubernetes-validations:
                                    - message: write run_as_user
                                      rule: "false"
                                  seccomp_profile:
                                    properties:
                                      localhost_profile:
                                        type: string
                                      localhostProfile:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write localhost_profile
                                          rule: "false"
                                      type:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - message: write seccomp_profile
                                      rule: "false"
                                  selinux_type:
                                    type: string
                                  selinuxType:
                                    type: string
                                    x-kubernetes-validations:
                                    - message: write selinux_type
                                      rule: "false"
                                type: object
                              service_cpu_limit:
                                type: string
                              service_cpu_limit_overwrite_max_allowed:
                                type: string
                              service_cpu_request:
                                type: string
                              service_cpu_request_overwrite_max_allowed:
                                type: string
                              service_ephemeral_storage_limit:
                                type: string
                              service_ephemeral_storage_limit_overwrite_max_allowed:
                                type: string
                              service_ephemeral_storage_request:
                                type: string
                              service_ephemeral_storage_request_overwrite_max_allowed:
                                type: string
                              service_memory_limit:
                                type: string
                              service_memory_limit_overwrite_max_allowed:
                                type: string
                              service_memory_request:
                                type: string
                              service_memory_request_overwrite_max_allowed:
                                type: string
                              serviceAccountName:
                                type: string
                                x-kubernetes-validations:
                                - message: write service_account
                                  rule: "false"
                              services:
                                items:
                                  properties:
                                    alias:
                                      type: string
                                    command:
                                      items:
                                        type: string
                                      type: array
                                    entrypoint:
                                      items:
                                        type: string
                                      type: array
                                    environment:
                                      items:
                                        type: string
                                      type: array
                                    name:
                                      type: string
                                    suspend_data_path:
                                      type: string
                                  type: object
                                type: array
                              sizing:
                                properties:
                                  enabled:
                                    type: boolean
                                  max_cpu_request:
                                    type: string
                                  max_memory_request:
                                    type: string
                                  min_cpu_request:
                                    type: string
                                  min_memory_request:
                                    type: string
                                type: object
                              suspend_pvc_size:
                                type: string
                              suspend_pvc_storage_class:
                                type: string
                              terminationGracePeriodSeconds:
                                type: integer
                              tolerations:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                                x-kubernetes-validations:
                                - message: write node_tolerations
                                  rule: "false"
                              use_service_account_image_pull_secrets:
                                type: boolean
                              volumes:
                                properties:
                                  config_map:
                                    items:
                                      properties:
                                        items:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        mount_path:
                                          type: string
                                        name:
                                          type: string
                                        read_only:
                                          type: boolean
                                        sub_path:
                                          type: string
                                      type: object
                                    type: array
                                  csi:
                                    items:
                                      properties:
                                        driver:
                                          type: string
                                        fs_type:
                                          type: string
                                        mount_path:
                                          type: string
                                        name:
                                          type: string
                                        read_only:
                                          type: boolean
                                        sub_path:
                                          type: string
                                        volume_attributes:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    type: array
                                  empty_dir:
                                    items:
                                      properties:
                                        medium:
                                          type: string
                                        mount_path:
                                          type: string
                                        mount_propagation:
                                          type: string
                                        name:
                                          type: string
                                        size_limit:
                                          type: string
                                        sub_path:
                                          type: string
                                      type: object
                                    type: array
                                  host_path:
                                    items:
                                      properties:
                                        host_path:
                                          type: string
                                        mount_path:
                                          type: string
                                        mount_propagation:
                                          type: string
                                        name:
                                          type: string
                                        read_only:
                                          type: boolean
                                        sub_path:
                                          type: string
                                      type: object
                                    type: array
                                  nfs:
                                    items:
                                      properties:
                                        mount_path:
                                          type: string
                                        name:
                                          type: string
                                        path:
                                          type: string
                                        read_only:
                                          type: boolean
                                        server:
                                          type: string
                                        sub_path:
                                          type: string
                                      type: object
                                    type: array
                                  pvc:
                                    items:
                                      properties:
                                        mount_path:
                                          type: string
                                        mount_propagation:
                                          type: string
                                        name:
                                          type: string
                                        read_only:
                                          type: boolean
                                        sub_path:
                                          type: string
                                      type: object
                                    type: array
                                  secret:
                                    items:
                                      properties:
                                        items:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        mount_path:
                                          type: string
                                        name:
                                          type: string
                                        read_only:
                                          type: boolean
                                        sub_path:
                                          type: string
                                      type: object
                                    type: array
                                type: object
                              warm_pods:
                                type: integer
                              warm_pods_policy:
                                items:
                                  properties:
                                    idle_count:
                                      type: integer
                                    idle_time:
                                      x-kubernetes-int-or-string: true
                                    periods:
                                      items:
                                        type: string
                                      type: array
                                    scale_factor:
                                      type: number
                                    scale_factor_limit:
                                      type: integer
                                    timezone:
                                      type: string
                                  type: object
                                type: array
                            type: object
                          limit:
                            description: 'Caps each manager''s jobs in the cell, or
                              in each numbered one. Default: only the runner''s limits
                              do.'
                            type: integer
                          machine:
                            description: Overrides [runners.machine].
                            properties:
                              IdleCount:
                                type: integer
                              IdleCountMin:
                                type: integer
                              IdleScaleFactor:
                                type: number
                              IdleTime:
                                type: integer
                              MachineDriver:
                                type: string
                              MachineName:
                                type: string
                              MachineOptions:
                                items:
                                  type: string
                                type: array
                              MachineOptionsWithName:
                                items:
                                  type: string
                                type: array
                              MaxBuilds:
                                type: integer
                              MaxGrowthRate:
                                type: integer
                              MaxRemovalAttempts:
                                type: integer
                              OffPeakIdleCount:
                                type: integer
                              OffPeakIdleTime:
                                type: integer
                              OffPeakPeriods:
                                items:
                                  type: string
                                type: array
                              OffPeakTimezone:
                                type: string
                              autoscaling:
                                items:
                                  properties:
                                    IdleCount:
                                      type: integer
                                    IdleCountMin:
                                      type: integer
                                    IdleScaleFactor:
                                      type: number
                                    IdleTime:
                                      type: integer
                                    Periods:
                                      items:
                                        type: string
                                      type: array
                                    Timezone:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            description: Names the cell in logs and metrics. It has
                              letters, digits, dots, dashes and underscores. Required.
                            type: string
                          paused:
                            description: Lets the cell's jobs finish, gives it no
                              more, and keeps nothing warm there. Default false.
                            type: boolean
                          ssh:
                            description: Overrides [runners.ssh].
                            properties:
                              disable_strict_host_key_checking:
                                type: boolean
                              host:
                                type: string
                              identity_file:
                                type: string
                              known_hosts_file:
                                type: string
                              password:
                                type: string
                              port:
                                type: string
                              user:
                                type: string
                            type: object
                        type: object
                      maxItems: 100
                      type: array
                    environment:
                      description: '"NAME=value" variables for jobs.'
                      items:
                        type: string
                      type: array
                    executor_config:
                      description: '[runners.kubernetes], spelt as in config.toml.
                        The namespace defaults to the object''s.'
                      properties:
                        affinity:
                          description: Draws job pods to some nodes and pods, and
                            keeps them from others.
                          properties:
                            node_affinity:
                              description: Chooses nodes by their labels and fields.
                              properties:
                                preferred_during_scheduling_ignored_during_execution:
                                  description: 'Says which of them the scheduler favours.
                                    Default: none.'
                                  items:
                                    properties:
                                      preference:
                                        description: Matches the favoured nodes.
                                        properties:
                                          match_expressions:
                                            description: 'Requirements on a node''s
                                              labels. Default: none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          match_fields:
                                            description: 'Requirements on a node''s
                                              fields, such as "metadata.name". Default:
                                              none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          matchExpressions:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_expressions
                                              rule: "false"
                                          matchFields:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_fields
                                              rule: "false"
                                        type: object
                                      weight:
                                        description: 'From 1 to 100: the higher, the
                                          stronger the preference. Required.'
                                        type: integer
                                    type: object
                                  type: array
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write preferred_during_scheduling_ignored_during_execution
                                    rule: "false"
                                required_during_scheduling_ignored_during_execution:
                                  description: Says which nodes may run a job.
                                  properties:
                                    node_selector_terms:
                                      description: 'Alternatives: a node must match
                                        one. Default: any node.'
                                      items:
                                        properties:
                                          match_expressions:
                                            description: 'Requirements on a node''s
                                              labels. Default: none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          match_fields:
                                            description: 'Requirements on a node''s
                                              fields, such as "metadata.name". Default:
                                              none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          matchExpressions:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_expressions
                                              rule: "false"
                                          matchFields:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_fields
                                              rule: "false"
                                        type: object
                                      type: array
                                    nodeSelectorTerms:
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                      x-kubernetes-validations:
                                      - message: write node_selector_terms
                                        rule: "false"
                                  type: object
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write required_during_scheduling_ignored_during_execution
                                    rule: "false"
                              type: object
                            nodeAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write node_affinity
                                rule: "false"
                            pod_affinity:
                              description: Places job pods near other pods.
                              properties:
                                preferred_during_scheduling_ignored_during_execution:
                                  description: 'Holds terms that the scheduler tries
                                    to meet. Default: none.'
                                  items:
                                    properties:
                                      pod_affinity_term:
                                        description: Names the other pods.
                                        properties:
                                          label_selector:
                                            description: 'Matches the other pods.
                                              Default: no pod.'
                                            properties:
                                              match_expressions:
                                                description: 'Further requirements
                                                  on labels. Default: none.'
                                                items:
                                                  properties:
                                                    key:
                                                      description: Names the label
                                                        or field. Required.
                                                      type: string
                                                    operator:
                                                      description: '"In", "NotIn",
                                                        "Exists" or "DoesNotExist",
                                                        or for nodes also "Gt" or
                                                        "Lt". Required.'
                                                      type: string
                                                    values:
                                                      description: What the operator
                                                        compares with. Required, except
                                                        with "Exists" and "DoesNotExist".
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              match_labels:
                                                additionalProperties:
                                                  type: string
                                                description: 'Holds labels that must
                                                  have these values. Default: none.'
                                                type: object
                                              matchExpressions:
                                                items:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                type: array
                                                x-kubernetes-validations:
                                                - message: write match_expressions
                                                  rule: "false"
                                              matchLabels:
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                                x-kubernetes-validations:
                                                - message: write match_labels
                                                  rule: "false"
                                            type: object
                                          labelSelector:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write label_selector
                                              rule: "false"
                                          match_label_keys:
                                            description: 'Lists labels whose values
                                              the other pods must share with the job
                                              pod. Default: none.'
                                            items:
                                              type: string
                                            type: array
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_label_keys
                                              rule: "false"
                                          mismatch_label_keys:
                                            description: 'Lists labels whose values
                                              they must not share with it. Default:
                                              none.'
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write mismatch_label_keys
                                              rule: "false"
                                          namespace_selector:
                                            description: 'Adds namespaces by their
                                              labels, or all if it is empty. Default:
                                              none.'
                                            properties:
                                              match_expressions:
                                                description: 'Further requirements
                                                  on labels. Default: none.'
                                                items:
                                                  properties:
                                                    key:
                                                      description: Names the label
                                                        or field. Required.
                                                      type: string
                                                    operator:
                                                      description: '"In", "NotIn",
                                                        "Exists" or "DoesNotExist",
                                                        or for nodes also "Gt" or
                                                        "Lt". Required.'
                                                      type: string
                                                    values:
                                                      description: What the operator
                                                        compares with. Required, except
                                                        with "Exists" and "DoesNotExist".
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              match_labels:
                                                additionalProperties:
                                                  type: string
                                                description: 'Holds labels that must
                                                  have these values. Default: none.'
                                                type: object
                                              matchExpressions:
                                                items:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                type: array
                                                x-kubernetes-validations:
                                                - message: write match_expressions
                                                  rule: "false"
                                              matchLabels:
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                                x-kubernetes-validations:
                                                - message: write match_labels
                                                  rule: "false"
                                            type: object
                                          namespaceSelector:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write namespace_selector
                                              rule: "false"
                                          namespaces:
                                            description: 'Lists where the other pods
                                              are. Default: the job pod''s namespace.'
                                            items:
                                              type: string
                                            type: array
                                          topology_key:
                                            description: The node label whose equal
                                              values count as near, such as "kubernetes.io/hostname".
                                              Required.
                                            type: string
                                          topologyKey:
                                            type: string
                                            x-kubernetes-validations:
                                            - message: write topology_key
                                              rule: "false"
                                        type: object
                                      podAffinityTerm:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write pod_affinity_term
                                          rule: "false"
                                      weight:
                                        description: 'From 1 to 100: the higher, the
                                          stronger the preference. Required.'
                                        type: integer
                                    type: object
                                  type: array
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write preferred_during_scheduling_ignored_during_execution
                                    rule: "false"
                                required_during_scheduling_ignored_during_execution:
                                  description: 'Holds terms that must all be met.
                                    Default: none.'
                                  items:
                                    properties:
                                      label_selector:
                                        description: 'Matches the other pods. Default:
                                          no pod.'
                                        properties:
                                          match_expressions:
                                            description: 'Further requirements on
                                              labels. Default: none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          match_labels:
                                            additionalProperties:
                                              type: string
                                            description: 'Holds labels that must have
                                              these values. Default: none.'
                                            type: object
                                          matchExpressions:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_expressions
                                              rule: "false"
                                          matchLabels:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write match_labels
                                              rule: "false"
                                        type: object
                                      labelSelector:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write label_selector
                                          rule: "false"
                                      match_label_keys:
                                        description: 'Lists labels whose values the
                                          other pods must share with the job pod.
                                          Default: none.'
                                        items:
                                          type: string
                                        type: array
                                      matchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write match_label_keys
                                          rule: "false"
                                      mismatch_label_keys:
                                        description: 'Lists labels whose values they
                                          must not share with it. Default: none.'
                                        items:
                                          type: string
                                        type: array
                                      mismatchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write mismatch_label_keys
                                          rule: "false"
                                      namespace_selector:
                                        description: 'Adds namespaces by their labels,
                                          or all if it is empty. Default: none.'
                                        properties:
                                          match_expressions:
                                            description: 'Further requirements on
                                              labels. Default: none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          match_labels:
                                            additionalProperties:
                                              type: string
                                            description: 'Holds labels that must have
                                              these values. Default: none.'
                                            type: object
                                          matchExpressions:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_expressions
                                              rule: "false"
                                          matchLabels:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write match_labels
                                              rule: "false"
                                        type: object
                                      namespaceSelector:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write namespace_selector
                                          rule: "false"
                                      namespaces:
                                        description: 'Lists where the other pods are.
                                          Default: the job pod''s namespace.'
                                        items:
                                          type: string
                                        type: array
                                      topology_key:
                                        description: The node label whose equal values
                                          count as near, such as "kubernetes.io/hostname".
                                          Required.
                                        type: string
                                      topologyKey:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write topology_key
                                          rule: "false"
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write required_during_scheduling_ignored_during_execution
                                    rule: "false"
                              type: object
                            pod_anti_affinity:
                              description: Keeps job pods away from other pods.
                              properties:
                                preferred_during_scheduling_ignored_during_execution:
                                  description: 'Holds terms that the scheduler tries
                                    to meet. Default: none.'
                                  items:
                                    properties:
                                      pod_affinity_term:
                                        description: Names the other pods.
                                        properties:
                                          label_selector:
                                            description: 'Matches the other pods.
                                              Default: no pod.'
                                            properties:
                                              match_expressions:
                                                description: 'Further requirements
                                                  on labels. Default: none.'
                                                items:
                                                  properties:
                                                    key:
                                                      description: Names the label
                                                        or field. Required.
                                                      type: string
                                                    operator:
                                                      description: '"In", "NotIn",
                                                        "Exists" or "DoesNotExist",
                                                        or for nodes also "Gt" or
                                                        "Lt". Required.'
                                                      type: string
                                                    values:
                                                      description: What the operator
                                                        compares with. Required, except
                                                        with "Exists" and "DoesNotExist".
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              match_labels:
                                                additionalProperties:
                                                  type: string
                                                description: 'Holds labels that must
                                                  have these values. Default: none.'
                                                type: object
                                              matchExpressions:
                                                items:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                type: array
                                                x-kubernetes-validations:
                                                - message: write match_expressions
                                                  rule: "false"
                                              matchLabels:
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                                x-kubernetes-validations:
                                                - message: write match_labels
                                                  rule: "false"
                                            type: object
                                          labelSelector:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write label_selector
                                              rule: "false"
                                          match_label_keys:
                                            description: 'Lists labels whose values
                                              the other pods must share with the job
                                              pod. Default: none.'
                                            items:
                                              type: string
                                            type: array
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_label_keys
                                              rule: "false"
                                          mismatch_label_keys:
                                            description: 'Lists labels whose values
                                              they must not share with it. Default:
                                              none.'
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write mismatch_label_keys
                                              rule: "false"
                                          namespace_selector:
                                            description: 'Adds namespaces by their
                                              labels, or all if it is empty. Default:
                                              none.'
                                            properties:
                                              match_expressions:
                                                description: 'Further requirements
                                                  on labels. Default: none.'
                                                items:
                                                  properties:
                                                    key:
                                                      description: Names the label
                                                        or field. Required.
                                                      type: string
                                                    operator:
                                                      description: '"In", "NotIn",
                                                        "Exists" or "DoesNotExist",
                                                        or for nodes also "Gt" or
                                                        "Lt". Required.'
                                                      type: string
                                                    values:
                                                      description: What the operator
                                                        compares with. Required, except
                                                        with "Exists" and "DoesNotExist".
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              match_labels:
                                                additionalProperties:
                                                  type: string
                                                description: 'Holds labels that must
                                                  have these values. Default: none.'
                                                type: object
                                              matchExpressions:
                                                items:
                                                  type: object
                                                  x-kubernetes-preserve-unknown-fields: true
                                                type: array
                                                x-kubernetes-validations:
                                                - message: write match_expressions
                                                  rule: "false"
                                              matchLabels:
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                                x-kubernetes-validations:
                                                - message: write match_labels
                                                  rule: "false"
                                            type: object
                                          namespaceSelector:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write namespace_selector
                                              rule: "false"
                                          namespaces:
                                            description: 'Lists where the other pods
                                              are. Default: the job pod''s namespace.'
                                            items:
                                              type: string
                                            type: array
                                          topology_key:
                                            description: The node label whose equal
                                              values count as near, such as "kubernetes.io/hostname".
                                              Required.
                                            type: string
                                          topologyKey:
                                            type: string
                                            x-kubernetes-validations:
                                            - message: write topology_key
                                              rule: "false"
                                        type: object
                                      podAffinityTerm:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write pod_affinity_term
                                          rule: "false"
                                      weight:
                                        description: 'From 1 to 100: the higher, the
                                          stronger the preference. Required.'
                                        type: integer
                                    type: object
                                  type: array
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write preferred_during_scheduling_ignored_during_execution
                                    rule: "false"
                                required_during_scheduling_ignored_during_execution:
                                  description: 'Holds terms that must all be met.
                                    Default: none.'
                                  items:
                                    properties:
                                      label_selector:
                                        description: 'Matches the other pods. Default:
                                          no pod.'
                                        properties:
                                          match_expressions:
                                            description: 'Further requirements on
                                              labels. Default: none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          match_labels:
                                            additionalProperties:
                                              type: string
                                            description: 'Holds labels that must have
                                              these values. Default: none.'
                                            type: object
                                          matchExpressions:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_expressions
                                              rule: "false"
                                          matchLabels:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write match_labels
                                              rule: "false"
                                        type: object
                                      labelSelector:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write label_selector
                                          rule: "false"
                                      match_label_keys:
                                        description: 'Lists labels whose values the
                                          other pods must share with the job pod.
                                          Default: none.'
                                        items:
                                          type: string
                                        type: array
                                      matchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write match_label_keys
                                          rule: "false"
                                      mismatch_label_keys:
                                        description: 'Lists labels whose values they
                                          must not share with it. Default: none.'
                                        items:
                                          type: string
                                        type: array
                                      mismatchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-validations:
                                        - message: write mismatch_label_keys
                                          rule: "false"
                                      namespace_selector:
                                        description: 'Adds namespaces by their labels,
                                          or all if it is empty. Default: none.'
                                        properties:
                                          match_expressions:
                                            description: 'Further requirements on
                                              labels. Default: none.'
                                            items:
                                              properties:
                                                key:
                                                  description: Names the label or
                                                    field. Required.
                                                  type: string
                                                operator:
                                                  description: '"In", "NotIn", "Exists"
                                                    or "DoesNotExist", or for nodes
                                                    also "Gt" or "Lt". Required.'
                                                  type: string
                                                values:
                                                  description: What the operator compares
                                                    with. Required, except with "Exists"
                                                    and "DoesNotExist".
                                                  items:
                                                    type: string
                                                  type: array
                                              type: object
                                            type: array
                                          match_labels:
                                            additionalProperties:
                                              type: string
                                            description: 'Holds labels that must have
                                              these values. Default: none.'
                                            type: object
                                          matchExpressions:
                                            items:
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                            x-kubernetes-validations:
                                            - message: write match_expressions
                                              rule: "false"
                                          matchLabels:
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-validations:
                                            - message: write match_labels
                                              rule: "false"
                                        type: object
                                      namespaceSelector:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        x-kubernetes-validations:
                                        - message: write namespace_selector
                                          rule: "false"
                                      namespaces:
                                        description: 'Lists where the other pods are.
                                          Default: the job pod''s namespace.'
                                        items:
                                          type: string
                                        type: array
                                      topology_key:
                                        description: The node label whose equal values
                                          count as near, such as "kubernetes.io/hostname".
                                          Required.
                                        type: string
                                      topologyKey:
                                        type: string
                                        x-kubernetes-validations:
                                        - message: write topology_key
                                          rule: "false"
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write required_during_scheduling_ignored_during_execution
                                    rule: "false"
                              type: object
                            podAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write pod_affinity
                                rule: "false"
                            podAntiAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write pod_anti_affinity
                                rule: "false"
                          type: object
                        allow_privilege_escalation:
                          description: 'Says whether a process may gain privileges,
                            as with sudo. Default: the cluster''s, which allows it.'
                          type: boolean
                        allowed_groups:
                          description: 'Lists the group ids that a job may ask for
                            in kubernetes:user. Default: any but 0.'
                          items:
                            type: string
                          type: array
                        allowed_images:
                          description: 'Lists patterns for the images that jobs may
                            name, such as "registry.example.com/**". Default: any.'
                          items:
                            type: string
                          type: array
                        allowed_pull_policies:
                          description: 'Lists the pull policies that jobs may ask
                            for. Default: those of pull_policy.'
                          items:
                            type: string
                          type: array
                        allowed_services:
                          description: 'Lists patterns for the services that jobs
                            may name. Default: any.'
                          items:
                            type: string
                          type: array
                        allowed_users:
                          description: 'Lists the user ids that a job may ask for
                            in kubernetes:user. Default: any but 0.'
                          items:
                            type: string
                          type: array
                        api_burst:
                          description: 'How many requests may be sent at once above
                            that rate. Default: twice api_qps.'
                          type: integer
                        api_qps:
                          description: Caps the requests a second that a manager sends
                            to this cluster. Default 200.
                          type: integer
                        automount_service_account_token:
                          description: 'Says whether job pods get that account''s
                            token. Default: as the account says.'
                          type: boolean
                        autoscaler:
                          description: Keeps nodes warm with pods that jobs preempt.
                          properties:
                            max_pause_pods:
                              description: 'Caps each manager''s pause pods. Default:
                                no cap.'
                              type: integer
                            pause_pod_image:
                              description: A program that does nothing. Default "registry.k8s.io/pause:3.10".
                              type: string
                            pause_pod_image_pull_secrets:
                              description: 'Names Secrets that hold the login for
                                that image. Default: none.'
                              items:
                                type: string
                              type: array
                            pause_pod_priority_class_name:
                              description: Must rank below the jobs' class. Default
                                "gitlab-runner-idle-capacity", which is created with
                                the value -1.
                              type: string
                            policy:
                              description: 'Say how many pause pods there are. The
                                last that covers the present applies. Default: there
                                are none.'
                              items:
                                properties:
                                  idle_count:
                                    description: The least number of jobs that there
                                      is spare room for. Default 0.
                                    type: integer
                                  idle_time:
                                    description: How long spare room stays after it
                                      is no longer wanted. Default "5m".
                                    x-kubernetes-int-or-string: true
                                  periods:
                                    description: 'Spans in cron''s five fields: "*
                                      8-18 * * mon-fri" is 08:00 to 18:59. Default:
                                      always.'
                                    items:
                                      type: string
                                    type: array
                                  preemptive_mode:
                                    description: 'Obsolete: it is for VMs, and pause
                                      pods never hold a job request back.'
                                    type: boolean
                                  scale_factor:
                                    description: Raises the number to this many for
                                      each running job. Default 0.
                                    type: number
                                  scale_factor_limit:
                                    description: 'Caps what scale_factor asks for.
                                      Default: no cap.'
                                    type: integer
                                  timezone:
                                    description: 'The periods'' zone, such as "Europe/Berlin".
                                      Default: the manager''s.'
                                    type: string
                                type: object
                              type: array
                          type: object
                        bearer_token:
                          description: 'Authenticates the manager to the API server.
                            Default: the credentials of the kubeconfig or of the manager''s
                            pod.'
                          type: string
                        bearer_token_overwrite_allowed:
                          description: Lets a job have its pod created with the token
                            in KUBERNETES_BEARER_TOKEN. Default false.
                          type: boolean
                        build_container_security_context:
                          description: Applies to the container that runs the job's
                            script.
                          properties:
                            allow_privilege_escalation:
                              description: 'Says whether a process may gain privileges.
                                Default: the runner''s allow_privilege_escalation.'
                              type: boolean
                            allowPrivilegeEscalation:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write allow_privilege_escalation
                                rule: "false"
                            app_armor_profile:
                              description: 'Confines processes with AppArmor. Default:
                                the pod''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            appArmorProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write app_armor_profile
                                rule: "false"
                            capabilities:
                              description: Changes the container's Linux capabilities.
                              properties:
                                add:
                                  description: 'Lists those that the container gains.
                                    Default: those of cap_add.'
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  description: 'Lists those that it loses, or "ALL".
                                    Default: those of cap_drop, and NET_RAW.'
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              description: 'Gives the container full access to its
                                node. Default: the runner''s privileged.'
                              type: boolean
                            proc_mount:
                              description: '"Default", or "Unmasked" to show all of
                                /proc. Default "Default".'
                              type: string
                            procMount:
                              type: string
                              x-kubernetes-validations:
                              - message: write proc_mount
                                rule: "false"
                            read_only_root_filesystem:
                              description: Leaves only volumes writable. Default false.
                              type: boolean
                            readOnlyRootFilesystem:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write read_only_root_filesystem
                                rule: "false"
                            run_as_group:
                              description: 'The group id of processes. Default: the
                                pod''s.'
                              type: integer
                            run_as_non_root:
                              description: 'Refuses to start a container as root.
                                Default: the pod''s.'
                              type: boolean
                            run_as_user:
                              description: 'The user id of processes. Default: the
                                pod''s.'
                              type: integer
                            runAsGroup:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_group
                                rule: "false"
                            runAsNonRoot:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write run_as_non_root
                                rule: "false"
                            runAsUser:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_user
                                rule: "false"
                            seccomp_profile:
                              description: 'Limits the system calls that processes
                                may make. Default: the pod''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            seccompProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write seccomp_profile
                                rule: "false"
                            selinux_type:
                              description: 'The SELinux type of processes. Default:
                                the pod''s.'
                              type: string
                            selinuxType:
                              type: string
                              x-kubernetes-validations:
                              - message: write selinux_type
                                rule: "false"
                          type: object
                        ca_file:
                          description: 'Holds the certificates that vouch for host.
                            Default: the system''s.'
                          type: string
                        cap_add:
                          description: 'Lists Linux capabilities that every container
                            gains. Default: none.'
                          items:
                            type: string
                          type: array
                        cap_drop:
                          description: 'Lists Linux capabilities that every container
                            loses, and wins over cap_add. NET_RAW is dropped too,
                            unless cap_add names it. Default: no others.'
                          items:
                            type: string
                          type: array
                        capacity:
                          description: Says how the namespace's quotas decide when
                            a job is asked for.
                          properties:
                            enabled:
                              description: Makes the runner ask for a job only when
                                the namespace's quotas have room for its pod. Default
                                true.
                              type: boolean
                            quota:
                              description: 'Names a ResourceQuota that must exist
                                and apply to job pods, or no job is asked for. The
                                others apply too. Default: none must.'
                              type: string
                            reservation:
                              additionalProperties:
                                type: string
                              description: 'Replaces amounts of that size, by a quota''s
                                names for them, as in `"requests.memory" = "12Gi"`.
                                Default: none.'
                              type: object
                            reserve:
                              description: 'The size that is held until a job is known:
                                "max" for the largest that overrides allow, or "default"
                                for the configured one. Default "max".'
                              type: string
                          type: object
                        cert_file:
                          description: 'The client certificate for host. Default:
                            none.'
                          type: string
                        cleanup_grace_period_seconds:
                          description: 'Unnecessary: a finished job''s pod is deleted
                            at once, by another manager if need be.'
                          type: integer
                        cleanup_resources_timeout:
                          description: 'Unnecessary: a finished job''s pod is deleted
                            at once, by another manager if need be.'
                          x-kubernetes-int-or-string: true
                        container_lifecycle:
                          description: Holds hooks for the build container, the helper
                            and every service.
                          properties:
                            post_start:
                              description: Runs once a container has started. If it
                                fails, the container is killed.
                              properties:
                                exec:
                                  description: Runs a command in the container.
                                  properties:
                                    command:
                                      description: 'The program and its arguments,
                                        run without a shell. Default: none.'
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                http_get:
                                  description: Sends a request from the node.
                                  properties:
                                    host:
                                      description: 'The address to connect to. Default:
                                        the pod''s.'
                                      type: string
                                    http_headers:
                                      description: 'Sent with the request. Default:
                                        none.'
                                      items:
                                        properties:
                                          name:
                                            description: The header's name. Required.
                                            type: string
                                          value:
                                            description: 'Its value. Default: empty.'
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      description: The path to request. Default "/".
                                      type: string
                                    port:
                                      description: From 1 to 65535. Required.
                                      type: integer
                                    scheme:
                                      description: '"HTTP" or "HTTPS". Default "HTTP".'
                                      type: string
                                  type: object
                                tcp_socket:
                                  description: Accepted by Kubernetes, but fails when
                                    it runs.
                                  properties:
                                    host:
                                      description: 'The address to connect to. Default:
                                        the pod''s.'
                                      type: string
                                    port:
                                      description: From 1 to 65535. Required.
                                      type: integer
                                  type: object
                              type: object
                            pre_stop:
                              description: Runs before a container is stopped, within
                                the pod's grace period.
                              properties:
                                exec:
                                  description: Runs a command in the container.
                                  properties:
                                    command:
                                      description: 'The program and its arguments,
                                        run without a shell. Default: none.'
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                http_get:
                                  description: Sends a request from the node.
                                  properties:
                                    host:
                                      description: 'The address to connect to. Default:
                                        the pod''s.'
                                      type: string
                                    http_headers:
                                      description: 'Sent with the request. Default:
                                        none.'
                                      items:
                                        properties:
                                          name:
                                            description: The header's name. Required.
                                            type: string
                                          value:
                                            description: 'Its value. Default: empty.'
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      description: The path to request. Default "/".
                                      type: string
                                    port:
                                      description: From 1 to 65535. Required.
                                      type: integer
                                    scheme:
                                      description: '"HTTP" or "HTTPS". Default "HTTP".'
                                      type: string
                                  type: object
                                tcp_socket:
                                  description: Accepted by Kubernetes, but fails when
                                    it runs.
                                  properties:
                                    host:
                                      description: 'The address to connect to. Default:
                                        the pod''s.'
                                      type: string
                                    port:
                                      description: From 1 to 65535. Required.
                                      type: integer
                                  type: object
                              type: object
                          type: object
                        context:
                          description: 'The kubeconfig''s context to use. Default:
                            its current one.'
                          type: string
                        cpu_limit:
                          description: 'The most CPU that the build container may
                            use, such as "500m". Default: no limit.'
                          type: string
                        cpu_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_CPU_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        cpu_request:
                          description: 'The CPU reserved for the build container,
                            such as "500m". Default: none.'
                          type: string
                        cpu_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_CPU_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        dns_config:
                          description: Adds to the resolver settings that dns_policy
                            gives.
                          properties:
                            nameservers:
                              description: 'Lists up to three IP addresses. Required
                                with the dns_policy "none". Default: those of the
                                policy.'
                              items:
                                type: string
                              type: array
                            options:
                              description: 'Resolver options, such as ndots. Default:
                                those of the policy.'
                              items:
                                properties:
                                  name:
                                    description: The option's name. Required.
                                    type: string
                                  value:
                                    description: 'Its value. Default: none.'
                                    type: string
                                type: object
                              type: array
                            searches:
                              description: 'Lists further search domains. Default:
                                none.'
                              items:
                                type: string
                              type: array
                          type: object
                        dns_policy:
                          description: '"cluster-first", "cluster-first-with-host-net",
                            "default" (the node''s) or "none". Default "cluster-first".'
                          type: string
                        dnsConfig:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: write dns_config
                            rule: "false"
                        dnsPolicy:
                          type: string
                          x-kubernetes-validations:
                          - message: write dns_policy
                            rule: "false"
                        ephemeral_storage_limit:
                          description: 'The most local disk that the build container
                            may use, such as "10Gi". Default: no limit.'
                          type: string
                        ephemeral_storage_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_EPHEMERAL_STORAGE_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        ephemeral_storage_request:
                          description: 'The local disk reserved for the build container,
                            such as "10Gi". Default: none.'
                          type: string
                        ephemeral_storage_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_EPHEMERAL_STORAGE_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        helper_container_security_context:
                          description: Applies to the agent's container, and to the
                            init container that helper_image needs.
                          properties:
                            allow_privilege_escalation:
                              description: 'Says whether a process may gain privileges.
                                Default: the runner''s allow_privilege_escalation.'
                              type: boolean
                            allowPrivilegeEscalation:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write allow_privilege_escalation
                                rule: "false"
                            app_armor_profile:
                              description: 'Confines processes with AppArmor. Default:
                                the pod''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            appArmorProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write app_armor_profile
                                rule: "false"
                            capabilities:
                              description: Changes the container's Linux capabilities.
                              properties:
                                add:
                                  description: 'Lists those that the container gains.
                                    Default: those of cap_add.'
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  description: 'Lists those that it loses, or "ALL".
                                    Default: those of cap_drop, and NET_RAW.'
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              description: 'Gives the container full access to its
                                node. Default: the runner''s privileged.'
                              type: boolean
                            proc_mount:
                              description: '"Default", or "Unmasked" to show all of
                                /proc. Default "Default".'
                              type: string
                            procMount:
                              type: string
                              x-kubernetes-validations:
                              - message: write proc_mount
                                rule: "false"
                            read_only_root_filesystem:
                              description: Leaves only volumes writable. Default false.
                              type: boolean
                            readOnlyRootFilesystem:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write read_only_root_filesystem
                                rule: "false"
                            run_as_group:
                              description: 'The group id of processes. Default: the
                                pod''s.'
                              type: integer
                            run_as_non_root:
                              description: 'Refuses to start a container as root.
                                Default: the pod''s.'
                              type: boolean
                            run_as_user:
                              description: 'The user id of processes. Default: the
                                pod''s.'
                              type: integer
                            runAsGroup:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_group
                                rule: "false"
                            runAsNonRoot:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write run_as_non_root
                                rule: "false"
                            runAsUser:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_user
                                rule: "false"
                            seccomp_profile:
                              description: 'Limits the system calls that processes
                                may make. Default: the pod''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            seccompProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write seccomp_profile
                                rule: "false"
                            selinux_type:
                              description: 'The SELinux type of processes. Default:
                                the pod''s.'
                              type: string
                            selinuxType:
                              type: string
                              x-kubernetes-validations:
                              - message: write selinux_type
                                rule: "false"
                          type: object
                        helper_cpu_limit:
                          description: 'The most CPU that the helper container may
                            use, such as "500m". Default: no limit.'
                          type: string
                        helper_cpu_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_HELPER_CPU_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        helper_cpu_request:
                          description: 'The CPU reserved for the helper container,
                            such as "500m". Default: none.'
                          type: string
                        helper_cpu_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_HELPER_CPU_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        helper_ephemeral_storage_limit:
                          description: 'The most local disk that the helper container
                            may use, such as "10Gi". Default: no limit.'
                          type: string
                        helper_ephemeral_storage_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_HELPER_EPHEMERAL_STORAGE_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        helper_ephemeral_storage_request:
                          description: 'The local disk reserved for the helper container,
                            such as "10Gi". Default: none.'
                          type: string
                        helper_ephemeral_storage_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_HELPER_EPHEMERAL_STORAGE_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        helper_image:
                          description: 'Runs the agent in place of agent_image, at
                            the price of an init container. A value with variables
                            is ignored, unless its tag is just `${CI_RUNNER_VERSION}`,
                            which is Berth''s release. Default: none.'
                          type: string
                        helper_image_autoset_arch_and_os:
                          description: 'Unnecessary: one agent_image serves amd64
                            and arm64 nodes.'
                          type: boolean
                        helper_image_flavor:
                          description: 'Unnecessary: one agent_image serves amd64
                            and arm64 nodes.'
                          type: string
                        helper_memory_limit:
                          description: 'The most memory that the helper container
                            may use, such as "2Gi". Default: no limit.'
                          type: string
                        helper_memory_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_HELPER_MEMORY_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        helper_memory_request:
                          description: 'The memory reserved for the helper container,
                            such as "2Gi". Default: none.'
                          type: string
                        helper_memory_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_HELPER_MEMORY_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        host:
                          description: 'The API server''s URL. Default: that of kubeconfig,
                            then of $KUBECONFIG or ~/.kube/config, then the manager''s
                            own cluster.'
                          type: string
                        host_aliases:
                          description: 'Added to the pod''s /etc/hosts. Default: none.'
                          items:
                            properties:
                              hostnames:
                                description: 'Lists its names. Default: none.'
                                items:
                                  type: string
                                type: array
                              ip:
                                description: The address. Required.
                                type: string
                            type: object
                          type: array
                        hostAliases:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                          x-kubernetes-validations:
                          - message: write host_aliases
                            rule: "false"
                        image:
                          description: 'For jobs that name none. Default: such jobs
                            fail.'
                          type: string
                        image_pull_secrets:
                          description: 'Names Secrets that hold registry logins. Default:
                            none.'
                          items:
                            type: string
                          type: array
                        imagePullSecrets:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                          x-kubernetes-validations:
                          - message: write image_pull_secrets, as a list of names
                            rule: "false"
                        init_permissions_container_security_context:
                          description: 'Unnecessary: Berth''s pods have no init-permissions
                            container.'
                          properties:
                            allow_privilege_escalation:
                              type: boolean
                            allowPrivilegeEscalation:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write allow_privilege_escalation
                                rule: "false"
                            app_armor_profile:
                              properties:
                                localhost_profile:
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  type: string
                              type: object
                            appArmorProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write app_armor_profile
                                rule: "false"
                            capabilities:
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              type: boolean
                            proc_mount:
                              type: string
                            procMount:
                              type: string
                              x-kubernetes-validations:
                              - message: write proc_mount
                                rule: "false"
                            read_only_root_filesystem:
                              type: boolean
                            readOnlyRootFilesystem:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write read_only_root_filesystem
                                rule: "false"
                            run_as_group:
                              type: integer
                            run_as_non_root:
                              type: boolean
                            run_as_user:
                              type: integer
                            runAsGroup:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_group
                                rule: "false"
                            runAsNonRoot:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write run_as_non_root
                                rule: "false"
                            runAsUser:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_user
                                rule: "false"
                            seccomp_profile:
                              properties:
                                localhost_profile:
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  type: string
                              type: object
                            seccompProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write seccomp_profile
                                rule: "false"
                            selinux_type:
                              type: string
                            selinuxType:
                              type: string
                              x-kubernetes-validations:
                              - message: write selinux_type
                                rule: "false"
                          type: object
                        keep_failed_jobs:
                          description: Leaves a failed job's pod running for a while,
                            for `berth debug`.
                          properties:
                            duration:
                              description: 'How long a failed job''s pod or containers
                                stay for `berth debug`, such as "15m". Default: they
                                are removed at once.'
                              x-kubernetes-int-or-string: true
                            limit:
                              description: How many stay at once, among all the entry's
                                managers. The oldest goes when there are more. Default
                                5.
                              type: integer
                          type: object
                        key_file:
                          description: 'The private key of cert_file. Default: none.'
                          type: string
                        kubeconfig:
                          description: 'The path of a kubeconfig file, used when there
                            is no host. Default: $KUBECONFIG, then ~/.kube/config.'
                          type: string
                        logs_base_dir:
                          description: 'Unnecessary: the agent passes scripts and
                            their output over a socket, not through folders.'
                          type: string
                        memory_limit:
                          description: 'The most memory that the build container may
                            use, such as "2Gi". Default: no limit.'
                          type: string
                        memory_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_MEMORY_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        memory_request:
                          description: 'The memory reserved for the build container,
                            such as "2Gi". Default: none.'
                          type: string
                        memory_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_MEMORY_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        namespace:
                          description: Where job pods run. Default "default".
                          type: string
                        namespace_overwrite_allowed:
                          description: 'A regular expression for the namespace that
                            a job may set in KUBERNETES_NAMESPACE_OVERWRITE. Default:
                            the variable is ignored.'
                          type: string
                          x-kubernetes-validations:
                          - message: it needs rights in every namespace; run such
                              a manager with the chart
                            rule: size(self) == 0
                        namespace_per_job:
                          description: Runs each job in a namespace of its own, "ci-job-<id>",
                            which is deleted afterwards. Default false.
                          type: boolean
                          x-kubernetes-validations:
                          - message: it needs rights in every namespace; run such
                              a manager with the chart
                            rule: '!self'
                        node_selector:
                          additionalProperties:
                            type: string
                          description: 'Holds the labels that a node must have. Default:
                            any node.'
                          type: object
                        node_selector_overwrite_allowed:
                          description: 'A regular expression for the "key=value" pairs
                            that a job may set in KUBERNETES_NODE_SELECTOR_*. Default:
                            the variables are ignored.'
                          type: string
                        node_tolerations:
                          description: 'Maps a taint, as "key=value", "key=" or "key",
                            to the effect that is tolerated, or to "" for any. Default:
                            none. A list as in a pod works too.'
                          x-kubernetes-preserve-unknown-fields: true
                        node_tolerations_overwrite_allowed:
                          description: 'A regular expression for the "key=value:effect"
                            tolerations that a job may set in KUBERNETES_NODE_TOLERATIONS_*.
                            Default: the variables are ignored.'
                          type: string
                        nodeSelector:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: write node_selector
                            rule: "false"
                        pod_annotations:
                          additionalProperties:
                            type: string
                          description: 'Added to job pods. Values may name the job''s
                            variables. Default: none.'
                          type: object
                        pod_annotations_overwrite_allowed:
                          description: 'A regular expression for the "key=value" pairs
                            that a job may set in KUBERNETES_POD_ANNOTATIONS_*. Default:
                            the variables are ignored.'
                          type: string
                        pod_cpu_limit:
                          description: 'The most CPU that the pod as a whole may use,
                            such as "500m". Default: no limit.'
                          type: string
                        pod_cpu_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_POD_CPU_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        pod_cpu_request:
                          description: 'The CPU reserved for the pod as a whole, such
                            as "500m". Default: none.'
                          type: string
                        pod_cpu_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_POD_CPU_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        pod_disruption_budget:
                          description: Gives each job pod a PodDisruptionBudget, so
                            that draining a node waits for the job. Default false.
                          type: boolean
                        pod_labels:
                          additionalProperties:
                            type: string
                          description: 'Added to job pods. Values may name the job''s
                            variables. Default: none.'
                          type: object
                        pod_labels_overwrite_allowed:
                          description: 'A regular expression for the "key=value" pairs
                            that a job may set in KUBERNETES_POD_LABELS_*. Default:
                            the variables are ignored.'
                          type: string
                        pod_memory_limit:
                          description: 'The most memory that the pod as a whole may
                            use, such as "2Gi". Default: no limit.'
                          type: string
                        pod_memory_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_POD_MEMORY_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        pod_memory_request:
                          description: 'The memory reserved for the pod as a whole,
                            such as "2Gi". Default: none.'
                          type: string
                        pod_memory_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_POD_MEMORY_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        pod_security_context:
                          description: Applies to all containers, unless their own
                            says otherwise.
                          properties:
                            app_armor_profile:
                              description: 'Confines processes with AppArmor. Default:
                                the node''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            appArmorProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write app_armor_profile
                                rule: "false"
                            fs_group:
                              description: 'A group that owns the pod''s volumes,
                                and that every process joins. Default: none.'
                              type: integer
                            fsGroup:
                              type: integer
                              x-kubernetes-validations:
                              - message: write fs_group
                                rule: "false"
                            run_as_group:
                              description: 'The group id of processes. Default: the
                                image''s.'
                              type: integer
                            run_as_non_root:
                              description: 'Refuses to start a container as root.
                                Default: false.'
                              type: boolean
                            run_as_user:
                              description: 'The user id of processes. Default: the
                                image''s.'
                              type: integer
                            runAsGroup:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_group
                                rule: "false"
                            runAsNonRoot:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write run_as_non_root
                                rule: "false"
                            runAsUser:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_user
                                rule: "false"
                            seccomp_profile:
                              description: 'Limits the system calls that processes
                                may make. Default: the node''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            seccompProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write seccomp_profile
                                rule: "false"
                            selinux_type:
                              description: 'The SELinux type of processes. Default:
                                the runtime''s.'
                              type: string
                            selinuxType:
                              type: string
                              x-kubernetes-validations:
                              - message: write selinux_type
                                rule: "false"
                            supplemental_groups:
                              description: 'Lists further group ids of every process.
                                Default: none.'
                              items:
                                type: integer
                              type: array
                            supplementalGroups:
                              items:
                                type: integer
                              type: array
                              x-kubernetes-validations:
                              - message: write supplemental_groups
                                rule: "false"
                          type: object
                        pod_spec:
                          description: 'Holds patches to the finished pod''s spec,
                            which apply in order. Default: none.'
                          items:
                            properties:
                              name:
                                description: 'Identifies the patch in messages. Default:
                                  its position.'
                                type: string
                              patch:
                                description: The patch, in YAML or JSON. Required
                                  without patch_path.
                                type: string
                              patch_path:
                                description: 'A file that holds the patch, read when
                                  the config is loaded. Default: none.'
                                type: string
                              patch_type:
                                description: '"strategic", "merge" (RFC 7386) or "json"
                                  (RFC 6902). Default "strategic".'
                                type: string
                            type: object
                          type: array
                        pod_termination_grace_period_seconds:
                          description: 'How long an evicted or deleted pod has to
                            stop. Default: the cluster''s, 30.'
                          type: integer
                        poll_interval:
                          description: 'Unnecessary: Berth watches the cluster and
                            never polls it.'
                          type: integer
                        poll_timeout:
                          description: The seconds that a pod may take to start. Default
                            180.
                          type: integer
                        print_pod_warning_events:
                          description: Lets the manager read a stuck pod's events.
                            Default true.
                          type: boolean
                        priority_class_name:
                          description: 'The PriorityClass of job pods. Default: the
                            cluster''s.'
                          type: string
                        priorityClassName:
                          type: string
                          x-kubernetes-validations:
                          - message: write priority_class_name
                            rule: "false"
                        privileged:
                          description: Gives every container full access to its node.
                            Default false.
                          type: boolean
                        pull_policy:
                          description: '"always", "if-not-present" or "never". A list
                            is tried in order, each with a new pod. Default: the cluster''s.'
                          x-kubernetes-preserve-unknown-fields: true
                        resource_availability_check_max_attempts:
                          description: 'Unnecessary: Berth watches the cluster and
                            never polls it.'
                          type: integer
                        resources:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: write cpu_request, memory_limit and so on
                            rule: "false"
                        retry_backoff_max:
                          description: 'Unnecessary: calls to the cluster are tried
                            again at most 4 s apart.'
                          type: integer
                        retry_limit:
                          description: 'Caps the tries at creating a job''s objects
                            while the API server returns errors. Default: they go
                            on until poll_timeout.'
                          type: integer
                        retry_limits:
                          additionalProperties:
                            type: integer
                          description: 'Gives errors that hold some text their own
                            number of tries, even those that would fail a job at once.
                            Default: none.'
                          type: object
                        runtime_class_name:
                          description: 'The RuntimeClass of job pods, such as "gvisor".
                            Default: the node''s usual runtime.'
                          type: string
                        runtimeClassName:
                          type: string
                          x-kubernetes-validations:
                          - message: write runtime_class_name
                            rule: "false"
                        scheduler_name:
                          description: 'The scheduler that places job pods. Default:
                            the cluster''s.'
                          type: string
                        schedulerName:
                          type: string
                          x-kubernetes-validations:
                          - message: write scheduler_name
                            rule: "false"
                        scripts_base_dir:
                          description: 'Unnecessary: the agent passes scripts and
                            their output over a socket, not through folders.'
                          type: string
                        securityContext:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - message: write pod_security_context or build_container_security_context
                            rule: "false"
                        service_account:
                          description: 'The account that job pods run as. Default:
                            the namespace''s default account.'
                          type: string
                        service_account_overwrite_allowed:
                          description: 'A regular expression for the account that
                            a job may set in KUBERNETES_SERVICE_ACCOUNT_OVERWRITE.
                            Default: the variable is ignored.'
                          type: string
                        service_container_security_context:
                          description: Applies to each service.
                          properties:
                            allow_privilege_escalation:
                              description: 'Says whether a process may gain privileges.
                                Default: the runner''s allow_privilege_escalation.'
                              type: boolean
                            allowPrivilegeEscalation:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write allow_privilege_escalation
                                rule: "false"
                            app_armor_profile:
                              description: 'Confines processes with AppArmor. Default:
                                the pod''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            appArmorProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write app_armor_profile
                                rule: "false"
                            capabilities:
                              description: Changes the container's Linux capabilities.
                              properties:
                                add:
                                  description: 'Lists those that the container gains.
                                    Default: those of cap_add.'
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  description: 'Lists those that it loses, or "ALL".
                                    Default: those of cap_drop, and NET_RAW.'
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              description: 'Gives the container full access to its
                                node. Default: the runner''s privileged.'
                              type: boolean
                            proc_mount:
                              description: '"Default", or "Unmasked" to show all of
                                /proc. Default "Default".'
                              type: string
                            procMount:
                              type: string
                              x-kubernetes-validations:
                              - message: write proc_mount
                                rule: "false"
                            read_only_root_filesystem:
                              description: Leaves only volumes writable. Default false.
                              type: boolean
                            readOnlyRootFilesystem:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write read_only_root_filesystem
                                rule: "false"
                            run_as_group:
                              description: 'The group id of processes. Default: the
                                pod''s.'
                              type: integer
                            run_as_non_root:
                              description: 'Refuses to start a container as root.
                                Default: the pod''s.'
                              type: boolean
                            run_as_user:
                              description: 'The user id of processes. Default: the
                                pod''s.'
                              type: integer
                            runAsGroup:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_group
                                rule: "false"
                            runAsNonRoot:
                              type: boolean
                              x-kubernetes-validations:
                              - message: write run_as_non_root
                                rule: "false"
                            runAsUser:
                              type: integer
                              x-kubernetes-validations:
                              - message: write run_as_user
                                rule: "false"
                            seccomp_profile:
                              description: 'Limits the system calls that processes
                                may make. Default: the pod''s.'
                              properties:
                                localhost_profile:
                                  description: Names a profile on the node. Required
                                    with the type "Localhost".
                                  type: string
                                localhostProfile:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write localhost_profile
                                    rule: "false"
                                type:
                                  description: '"RuntimeDefault", "Localhost" or "Unconfined".
                                    Default: no profile is set.'
                                  type: string
                              type: object
                            seccompProfile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write seccomp_profile
                                rule: "false"
                            selinux_type:
                              description: 'The SELinux type of processes. Default:
                                the pod''s.'
                              type: string
                            selinuxType:
                              type: string
                              x-kubernetes-validations:
                              - message: write selinux_type
                                rule: "false"
                          type: object
                        service_cpu_limit:
                          description: 'The most CPU that each service may use, such
                            as "500m". Default: no limit.'
                          type: string
                        service_cpu_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_SERVICE_CPU_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        service_cpu_request:
                          description: 'The CPU reserved for each service, such as
                            "500m". Default: none.'
                          type: string
                        service_cpu_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_SERVICE_CPU_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        service_ephemeral_storage_limit:
                          description: 'The most local disk that each service may
                            use, such as "10Gi". Default: no limit.'
                          type: string
                        service_ephemeral_storage_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_SERVICE_EPHEMERAL_STORAGE_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        service_ephemeral_storage_request:
                          description: 'The local disk reserved for each service,
                            such as "10Gi". Default: none.'
                          type: string
                        service_ephemeral_storage_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_SERVICE_EPHEMERAL_STORAGE_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        service_memory_limit:
                          description: 'The most memory that each service may use,
                            such as "2Gi". Default: no limit.'
                          type: string
                        service_memory_limit_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_SERVICE_MEMORY_LIMIT.
                            Default: the variable is ignored.'
                          type: string
                        service_memory_request:
                          description: 'The memory reserved for each service, such
                            as "2Gi". Default: none.'
                          type: string
                        service_memory_request_overwrite_max_allowed:
                          description: 'The most that a job may set in KUBERNETES_SERVICE_MEMORY_REQUEST.
                            Default: the variable is ignored.'
                          type: string
                        serviceAccountName:
                          type: string
                          x-kubernetes-validations:
                          - message: write service_account
                            rule: "false"
                        services:
                          description: 'Run beside every job. Default: none.'
                          items:
                            properties:
                              alias:
                                description: 'Holds further host names, separated
                                  by commas or spaces. Default: only those that follow
                                  from the image''s name.'
                                type: string
                              command:
                                description: 'Replaces the image''s CMD. Default:
                                  the image''s.'
                                items:
                                  type: string
                                type: array
                              entrypoint:
                                description: 'Replaces the image''s ENTRYPOINT. Default:
                                  the image''s.'
                                items:
                                  type: string
                                type: array
                              environment:
                                description: 'Adds "KEY=value" variables to the job''s
                                  public ones. Default: none.'
                                items:
                                  type: string
                                type: array
                              name:
                                description: The service's image. Required.
                                type: string
                              suspend_data_path:
                                description: 'Unsupported: Berth does not suspend
                                  a job''s environment for a later job.'
                                type: string
                            type: object
                          type: array
                        sizing:
                          description: Sets the build container's requests from what
                            each job has recently used.
                          properties:
                            enabled:
                              description: Sets the build container's requests from
                                the recent peaks of the same project's jobs of the
                                same name. Default false.
                              type: boolean
                            max_cpu_request:
                              description: 'The most CPU that is requested. Default:
                                cpu_request, or else cpu_limit. With neither, CPU
                                is not sized.'
                              type: string
                            max_memory_request:
                              description: 'The most memory that is requested. Default:
                                memory_request, or else memory_limit. With neither,
                                memory is not sized.'
                              type: string
                            min_cpu_request:
                              description: The least CPU that is requested. Default
                                "100m".
                              type: string
                            min_memory_request:
                              description: The least memory that is requested. Default
                                "64Mi".
                              type: string
                          type: object
                        suspend_pvc_size:
                          description: 'Unsupported: Berth does not suspend a job''s
                            environment for a later job.'
                          type: string
                        suspend_pvc_storage_class:
                          description: 'Unsupported: Berth does not suspend a job''s
                            environment for a later job.'
                          type: string
                        terminationGracePeriodSeconds:
                          description: Has no effect; see pod_termination_grace_period_seconds.
                          type: integer
                        tolerations:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                          x-kubernetes-validations:
                          - message: write node_tolerations
                            rule: "false"
                        use_service_account_image_pull_secrets:
                          description: Pulls with the service account's Secrets alone,
                            in place of image_pull_secrets and the job's own logins.
                            Default false.
                          type: boolean
                        volumes:
                          description: Mounted in the build container, the helper
                            and every service.
                          properties:
                            config_map:
                              description: 'Mounts ConfigMaps. Default: none.'
                              items:
                                properties:
                                  items:
                                    additionalProperties:
                                      type: string
                                    description: 'Maps the keys to mount to their
                                      paths in the volume. Default: every key, under
                                      its own name.'
                                    type: object
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  name:
                                    description: The object's name, in the job's namespace.
                                      Required.
                                    type: string
                                  read_only:
                                    description: Forbids writing. Default false.
                                    type: boolean
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                type: object
                              type: array
                            csi:
                              description: 'Mounts volumes that a CSI driver makes
                                for the pod. Default: none.'
                              items:
                                properties:
                                  driver:
                                    description: The CSI driver's name. Required.
                                    type: string
                                  fs_type:
                                    description: 'The file system, such as "ext4".
                                      Default: the driver''s.'
                                    type: string
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  name:
                                    description: The volume's name in the pod. Required.
                                    type: string
                                  read_only:
                                    description: Forbids writing. Default false.
                                    type: boolean
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                  volume_attributes:
                                    additionalProperties:
                                      type: string
                                    description: 'Passed to the driver. Default: none.'
                                    type: object
                                type: object
                              type: array
                            empty_dir:
                              description: 'Mounts scratch space that lasts as long
                                as the pod. Default: none.'
                              items:
                                properties:
                                  medium:
                                    description: '"Memory" for a tmpfs. Default: the
                                      node''s disk.'
                                    type: string
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  mount_propagation:
                                    description: '"None", "HostToContainer" or "Bidirectional".
                                      Default "None".'
                                    type: string
                                  name:
                                    description: The volume's name in the pod. Required.
                                    type: string
                                  size_limit:
                                    description: 'The most that it may hold, such
                                      as "1Gi". Default: no limit.'
                                    type: string
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                type: object
                              type: array
                            host_path:
                              description: 'Mounts folders and files of the node.
                                Default: none.'
                              items:
                                properties:
                                  host_path:
                                    description: 'The path on the node. Variables
                                      are never filled in. Default: mount_path.'
                                    type: string
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  mount_propagation:
                                    description: '"None", "HostToContainer" or "Bidirectional".
                                      Default "None".'
                                    type: string
                                  name:
                                    description: The volume's name in the pod. Required.
                                    type: string
                                  read_only:
                                    description: Forbids writing. Default false.
                                    type: boolean
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                type: object
                              type: array
                            nfs:
                              description: 'Mounts NFS exports. Default: none.'
                              items:
                                properties:
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  name:
                                    description: The volume's name in the pod. Required.
                                    type: string
                                  path:
                                    description: The exported path. Required.
                                    type: string
                                  read_only:
                                    description: Forbids writing. Default false.
                                    type: boolean
                                  server:
                                    description: The NFS server's name or address.
                                      Required.
                                    type: string
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                type: object
                              type: array
                            pvc:
                              description: 'Mounts PersistentVolumeClaims. Default:
                                none.'
                              items:
                                properties:
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  mount_propagation:
                                    description: '"None", "HostToContainer" or "Bidirectional".
                                      Default "None".'
                                    type: string
                                  name:
                                    description: The claim's name. It may name the
                                      job's variables. Required.
                                    type: string
                                  read_only:
                                    description: Forbids writing. Default false.
                                    type: boolean
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                type: object
                              type: array
                            secret:
                              description: 'Mounts Secrets. Default: none.'
                              items:
                                properties:
                                  items:
                                    additionalProperties:
                                      type: string
                                    description: 'Maps the keys to mount to their
                                      paths in the volume. Default: every key, under
                                      its own name.'
                                    type: object
                                  mount_path:
                                    description: Where containers see the volume.
                                      It may name the job's variables. Required.
                                    type: string
                                  name:
                                    description: The object's name, in the job's namespace.
                                      Required.
                                    type: string
                                  read_only:
                                    description: Forbids writing. Default false.
                                    type: boolean
                                  sub_path:
                                    description: 'The part of the volume to mount.
                                      It may name the job''s variables. Default: all
                                      of it.'
                                    type: string
                                type: object
                              type: array
                          type: object
                        warm_pods:
                          description: How many running pods wait for a job, among
                            all the entry's managers. Each serves one job. Default
                            0.
                          type: integer
                        warm_pods_policy:
                          description: 'Vary that number. The last that covers the
                            present applies, and warm_pods if none does. Default:
                            there are none.'
                          items:
                            properties:
                              idle_count:
                                description: The least number of jobs that there is
                                  spare room for. Default 0.
                                type: integer
                              idle_time:
                                description: How long spare room stays after it is
                                  no longer wanted. Default "5m".
                                x-kubernetes-int-or-string: true
                              periods:
                                description: 'Spans in cron''s five fields: "* 8-18
                                  * * mon-fri" is 08:00 to 18:59. Default: always.'
                                items:
                                  type: string
                                type: array
                              scale_factor:
                                description: Raises the number to this many for each
                                  running job. Default 0.
                                type: number
                              scale_factor_limit:
                                description: 'Caps what scale_factor asks for. Default:
                                  no cap.'
                                type: integer
                              timezone:
                                description: 'The periods'' zone, such as "Europe/Berlin".
                                  Default: the manager''s.'
                                type: string
                            type: object
                          type: array
                      type: object
                    limit:
                      description: 'The most jobs of this entry in each manager. Default:
                        only concurrent caps them.'
                      minimum: 0
                      type: integer
                    name:
                      description: Names the entry in logs, metrics and the status.
                      minLength: 1
                      type: string
                    output_limit:
                      description: The cap on a job's log, in KiB. Default 4096.
                      minimum: 0
                      type: integer
                    pause_reason:
                      description: Why the runner or those cells are paused, for the
                        status and the log.
                      maxLength: 500
                      type: string
                    paused:
                      description: Stops the managers from asking for this runner's
                        jobs. Running jobs go on.
                      type: boolean
                    paused_cells:
                      description: The names of cells that get no new jobs. Running
                        jobs go on.
                      items:
                        maxLength: 63
                        minLength: 1
                        type: string
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: set
                    request_concurrency:
                      description: How many job requests may be open at once. Default
                        1.
                      minimum: 0
                      type: integer
                  required:
                  - authentication
                  - name
                  type: object
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              gitlab_instance_url:
                default: https://gitlab.com/
                description: GitLab's address.
                type: string
              log_format:
                description: Default "runner". A change replaces the managers.
                enum:
                - runner
                - text
                - json
                type: string
              log_level:
                description: Default "info".
                enum:
                - panic
                - fatal
                - error
                - warning
                - info
                - debug
                type: string
              replicas:
                default: 1
                description: How many managers run.
                format: int32
                minimum: 0
                type: integer
              runner_affinity:
                description: The managers' affinity, as in a pod.
                properties:
                  node_affinity:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write nodeAffinity
                      rule: "false"
                  nodeAffinity:
                    properties:
                      preferred_during_scheduling_ignored_during_execution:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        x-kubernetes-validations:
                        - message: write preferredDuringSchedulingIgnoredDuringExecution
                          rule: "false"
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            preference:
                              properties:
                                match_expressions:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchExpressions
                                    rule: "false"
                                match_fields:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchFields
                                    rule: "false"
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchFields:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                              type: object
                              x-kubernetes-map-type: atomic
                            weight:
                              format: int32
                              type: integer
                          required:
                          - preference
                          - weight
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      required_during_scheduling_ignored_during_execution:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: write requiredDuringSchedulingIgnoredDuringExecution
                          rule: "false"
                      requiredDuringSchedulingIgnoredDuringExecution:
                        properties:
                          node_selector_terms:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                            x-kubernetes-validations:
                            - message: write nodeSelectorTerms
                              rule: "false"
                          nodeSelectorTerms:
                            items:
                              properties:
                                match_expressions:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchExpressions
                                    rule: "false"
                                match_fields:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchFields
                                    rule: "false"
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchFields:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                              type: object
                              x-kubernetes-map-type: atomic
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - nodeSelectorTerms
                        type: object
                        x-kubernetes-map-type: atomic
                    type: object
                  pod_affinity:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write podAffinity
                      rule: "false"
                  pod_anti_affinity:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write podAntiAffinity
                      rule: "false"
                  podAffinity:
                    properties:
                      preferred_during_scheduling_ignored_during_execution:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        x-kubernetes-validations:
                        - message: write preferredDuringSchedulingIgnoredDuringExecution
                          rule: "false"
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            pod_affinity_term:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write podAffinityTerm
                                rule: "false"
                            podAffinityTerm:
                              properties:
                                label_selector:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write labelSelector
                                    rule: "false"
                                labelSelector:
                                  properties:
                                    match_expressions:
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                      x-kubernetes-validations:
                                      - message: write matchExpressions
                                        rule: "false"
                                    match_labels:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - message: write matchLabels
                                        rule: "false"
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                match_label_keys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchLabelKeys
                                    rule: "false"
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                mismatch_label_keys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write mismatchLabelKeys
                                    rule: "false"
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                namespace_selector:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write namespaceSelector
                                    rule: "false"
                                namespaceSelector:
                                  properties:
                                    match_expressions:
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                      x-kubernetes-validations:
                                      - message: write matchExpressions
                                        rule: "false"
                                    match_labels:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - message: write matchLabels
                                        rule: "false"
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                topology_key:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write topologyKey
                                    rule: "false"
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      required_during_scheduling_ignored_during_execution:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        x-kubernetes-validations:
                        - message: write requiredDuringSchedulingIgnoredDuringExecution
                          rule: "false"
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            label_selector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write labelSelector
                                rule: "false"
                            labelSelector:
                              properties:
                                match_expressions:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchExpressions
                                    rule: "false"
                                match_labels:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write matchLabels
                                    rule: "false"
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            match_label_keys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-validations:
                              - message: write matchLabelKeys
                                rule: "false"
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            mismatch_label_keys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-validations:
                              - message: write mismatchLabelKeys
                                rule: "false"
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            namespace_selector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write namespaceSelector
                                rule: "false"
                            namespaceSelector:
                              properties:
                                match_expressions:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchExpressions
                                    rule: "false"
                                match_labels:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write matchLabels
                                    rule: "false"
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            namespaces:
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            topology_key:
                              type: string
                              x-kubernetes-validations:
                              - message: write topologyKey
                                rule: "false"
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  podAntiAffinity:
                    properties:
                      preferred_during_scheduling_ignored_during_execution:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        x-kubernetes-validations:
                        - message: write preferredDuringSchedulingIgnoredDuringExecution
                          rule: "false"
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            pod_affinity_term:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write podAffinityTerm
                                rule: "false"
                            podAffinityTerm:
                              properties:
                                label_selector:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write labelSelector
                                    rule: "false"
                                labelSelector:
                                  properties:
                                    match_expressions:
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                      x-kubernetes-validations:
                                      - message: write matchExpressions
                                        rule: "false"
                                    match_labels:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - message: write matchLabels
                                        rule: "false"
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                match_label_keys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchLabelKeys
                                    rule: "false"
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                mismatch_label_keys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write mismatchLabelKeys
                                    rule: "false"
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                namespace_selector:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write namespaceSelector
                                    rule: "false"
                                namespaceSelector:
                                  properties:
                                    match_expressions:
                                      items:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                      x-kubernetes-validations:
                                      - message: write matchExpressions
                                        rule: "false"
                                    match_labels:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - message: write matchLabels
                                        rule: "false"
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                topology_key:
                                  type: string
                                  x-kubernetes-validations:
                                  - message: write topologyKey
                                    rule: "false"
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      required_during_scheduling_ignored_during_execution:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        x-kubernetes-validations:
                        - message: write requiredDuringSchedulingIgnoredDuringExecution
                          rule: "false"
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            label_selector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write labelSelector
                                rule: "false"
                            labelSelector:
                              properties:
                                match_expressions:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchExpressions
                                    rule: "false"
                                match_labels:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write matchLabels
                                    rule: "false"
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            match_label_keys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-validations:
                              - message: write matchLabelKeys
                                rule: "false"
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            mismatch_label_keys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-validations:
                              - message: write mismatchLabelKeys
                                rule: "false"
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            namespace_selector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - message: write namespaceSelector
                                rule: "false"
                            namespaceSelector:
                              properties:
                                match_expressions:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: write matchExpressions
                                    rule: "false"
                                match_labels:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-validations:
                                  - message: write matchLabels
                                    rule: "false"
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            namespaces:
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            topology_key:
                              type: string
                              x-kubernetes-validations:
                              - message: write topologyKey
                                rule: "false"
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                type: object
              runner_env:
                description: The managers' environment, as in a container. Jobs do
                  not get it.
                items:
                  description: EnvVar represents an environment variable present in
                    a Container.
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                    valueFrom:
                      properties:
                        configMapKeyRef:
                          properties:
                            key:
                              type: string
                            name:
                              default: ""
                              type: string
                            optional:
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        fieldRef:
                          properties:
                            apiVersion:
                              type: string
                            fieldPath:
                              type: string
                          required:
                          - fieldPath
                          type: object
                          x-kubernetes-map-type: atomic
                        fileKeyRef:
                          properties:
                            key:
                              type: string
                            optional:
                              default: false
                              type: boolean
                            path:
                              type: string
                            volumeName:
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                          x-kubernetes-map-type: atomic
                        resourceFieldRef:
                          properties:
                            containerName:
                              type: string
                            divisor:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            resource:
                              type: string
                          required:
                          - resource
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          properties:
                            key:
                              type: string
                            name:
                              default: ""
                              type: string
                            optional:
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                type: array
              runner_image:
                description: 'Berth''s image, for the managers and for the agents
                  of their jobs. Default: the operator''s.'
                type: string
              runner_image_pull_policy:
                description: Default "IfNotPresent".
                enum:
                - Always
                - Never
                - IfNotPresent
                type: string
              runner_image_pull_secrets:
                description: Secrets that hold the login for the managers' image.
                items:
                  description: |-
                    LocalObjectReference contains enough information to let you locate the
                    referenced object inside the same namespace.
                  properties:
                    name:
                      default: ""
                      description: |-
                        Name of the referent.
                        This field is effectively required, but due to backwards compatibility is
                        allowed to be empty. Instances of this type with an empty value here are
                        almost certainly wrong.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              runner_node_selector:
                additionalProperties:
                  type: string
                description: The labels that the managers' nodes must have.
                type: object
              runner_priority_class_name:
                description: The managers' PriorityClass.
                type: string
              runner_resources:
                description: 'Replaces the default: requests of 100m and 128Mi, and
                  a limit of 256Mi.'
                properties:
                  claims:
                    items:
                      properties:
                        name:
                          type: string
                        request:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              runner_security_context:
                description: Replaces the default, which passes the restricted Pod
                  Security level and has a read-only root.
                properties:
                  allow_privilege_escalation:
                    type: boolean
                    x-kubernetes-validations:
                    - message: write allowPrivilegeEscalation
                      rule: "false"
                  allowPrivilegeEscalation:
                    type: boolean
                  app_armor_profile:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write appArmorProfile
                      rule: "false"
                  appArmorProfile:
                    properties:
                      localhost_profile:
                        type: string
                        x-kubernetes-validations:
                        - message: write localhostProfile
                          rule: "false"
                      localhostProfile:
                        type: string
                      type:
                        type: string
                    required:
                    - type
                    type: object
                  capabilities:
                    properties:
                      add:
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      drop:
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  privileged:
                    type: boolean
                  proc_mount:
                    type: string
                    x-kubernetes-validations:
                    - message: write procMount
                      rule: "false"
                  procMount:
                    type: string
                  read_only_root_filesystem:
                    type: boolean
                    x-kubernetes-validations:
                    - message: write readOnlyRootFilesystem
                      rule: "false"
                  readOnlyRootFilesystem:
                    type: boolean
                  run_as_group:
                    type: integer
                    x-kubernetes-validations:
                    - message: write runAsGroup
                      rule: "false"
                  run_as_non_root:
                    type: boolean
                    x-kubernetes-validations:
                    - message: write runAsNonRoot
                      rule: "false"
                  run_as_user:
                    type: integer
                    x-kubernetes-validations:
                    - message: write runAsUser
                      rule: "false"
                  runAsGroup:
                    format: int64
                    type: integer
                  runAsNonRoot:
                    type: boolean
                  runAsUser:
                    format: int64
                    type: integer
                  se_linux_options:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write seLinuxOptions
                      rule: "false"
                  seLinuxOptions:
                    properties:
                      level:
                        type: string
                      role:
                        type: string
                      type:
                        type: string
                      user:
                        type: string
                    type: object
                  seccomp_profile:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write seccompProfile
                      rule: "false"
                  seccompProfile:
                    properties:
                      localhost_profile:
                        type: string
                        x-kubernetes-validations:
                        - message: write localhostProfile
                          rule: "false"
                      localhostProfile:
                        type: string
                      type:
                        type: string
                    required:
                    - type
                    type: object
                  windows_options:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: write windowsOptions
                      rule: "false"
                  windowsOptions:
                    properties:
                      gmsa_credential_spec:
                        type: string
                        x-kubernetes-validations:
                        - message: write gmsaCredentialSpec
                          rule: "false"
                      gmsa_credential_spec_name:
                        type: string
                        x-kubernetes-validations:
                        - message: write gmsaCredentialSpecName
                          rule: "false"
                      gmsaCredentialSpec:
                        type: string
                      gmsaCredentialSpecName:
                        type: string
                      host_process:
                        type: boolean
                        x-kubernetes-validations:
                        - message: write hostProcess
                          rule: "false"
                      hostProcess:
                        type: boolean
                      run_as_user_name:
                        type: string
                        x-kubernetes-validations:
                        - message: write runAsUserName
                          rule: "false"
                      runAsUserName:
                        type: string
                    type: object
                type: object
              runner_service_account_annotations:
                additionalProperties:
                  type: string
                description: Annotations for the managers' ServiceAccount, as for
                  a cloud's workload identity.
                type: object
              runner_termination_grace_period_seconds:
                description: How long running jobs may take to finish once the object
                  is deleted. Default 3600.
                format: int64
                minimum: 0
                type: integer
              runner_tolerations:
                description: 'The managers'' tolerations: a list as in a pod, or a
                  map as in executor_config.node_tolerations.'
                x-kubernetes-preserve-unknown-fields: true
              runner_volume_mounts:
                description: Where the managers see those volumes.
                items:
                  description: VolumeMount describes a mounting of a Volume within
                    a container.
                  properties:
                    bindMountOptions:
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: set
                    mountPath:
                      type: string
                    mountPropagation:
                      type: string
                    name:
                      type: string
                    readOnly:
                      type: boolean
                    recursiveReadOnly:
                      type: string
                    subPath:
                      type: string
                    subPathExpr:
                      type: string
                  required:
                  - mountPath
                  - name
                  type: object
                type: array
              runner_volumes:
                description: Volumes for the managers, such as a Secret with a cell's
                  kubeconfig.
                items:
                  description: Volume represents a named volume in a pod that may
                    be accessed by any container in the pod.
                  properties:
                    awsElasticBlockStore:
                      properties:
                        fsType:
                          type: string
                        partition:
                          format: int32
                          type: integer
                        readOnly:
                          type: boolean
                        volumeID:
                          type: string
                      required:
                      - volumeID
                      type: object
                    azureDisk:
                      properties:
                        cachingMode:
                          type: string
                        diskName:
                          type: string
                        diskURI:
                          type: string
                        fsType:
                          default: ext4
                          type: string
                        kind:
                          type: string
                        readOnly:
                          default: false
                          type: boolean
                      required:
                      - diskName
                      - diskURI
                      type: object
                    azureFile:
                      properties:
                        readOnly:
                          type: boolean
                        secretName:
                          type: string
                        shareName:
                          type: string
                      required:
                      - secretName
                      - shareName
                      type: object
                    cephfs:
                      properties:
                        monitors:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        path:
                          type: string
                        readOnly:
                          type: boolean
                        secretFile:
                          type: string
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        user:
                          type: string
                      required:
                      - monitors
                      type: object
                    cinder:
                      properties:
                        fsType:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        volumeID:
                          type: string
                      required:
                      - volumeID
                      type: object
                    configMap:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        defaultUser:
                          format: int64
                          type: integer
                        items:
                          items:
                            properties:
                              key:
                                type: string
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                              user:
                                format: int64
                                type: integer
                            required:
                            - key
                            - path
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        name:
                          default: ""
                          type: string
                        optional:
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                    csi:
                      properties:
                        driver:
                          type: string
                        fsType:
                          type: string
                        nodePublishSecretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        readOnly:
                          type: boolean
                        volumeAttributes:
                          additionalProperties:
                            type: string
                          type: object
                      required:
                      - driver
                      type: object
                    downwardAPI:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        defaultUser:
                          format: int64
                          type: integer
                        items:
                          items:
                            properties:
                              fieldRef:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldPath:
                                    type: string
                                required:
                                - fieldPath
                                type: object
                                x-kubernetes-map-type: atomic
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                              resourceFieldRef:
                                properties:
                                  containerName:
                                    type: string
                                  divisor:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    type: string
                                required:
                                - resource
                                type: object
                                x-kubernetes-map-type: atomic
                              user:
                                format: int64
                                type: integer
                            required:
                            - path
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    emptyDir:
                      properties:
                        medium:
                          type: string
                        mode:
                          format: int32
                          type: integer
                        sizeLimit:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      type: object
                    ephemeral:
                      properties:
                        volumeClaimTemplate:
                          properties:
                            metadata:
                              type: object
                            spec:
                              properties:
                                accessModes:
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                dataSource:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                  x-kubernetes-map-type: atomic
                                dataSourceRef:
                                  properties:
                                    apiGroup:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                resources:
                                  properties:
                                    limits:
                                      additionalProperties:
                                        anyOf:
                                        - type: integer
                                        - type: string
                                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                        x-kubernetes-int-or-string: true
                                      type: object
                                    requests:
                                      additionalProperties:
                                        anyOf:
                                        - type: integer
                                        - type: string
                                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                        x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                selector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                storageClassName:
                                  type: string
                                volumeAttributesClassName:
                                  type: string
                                volumeMode:
                                  type: string
                                volumeName:
                                  type: string
                              type: object
                          required:
                          - spec
                          type: object
                      type: object
                    fc:
                      properties:
                        fsType:
                          type: string
                        lun:
                          format: int32
                          type: integer
                        readOnly:
                          type: boolean
                        targetWWNs:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        wwids:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    flexVolume:
                      properties:
                        driver:
                          type: string
                        fsType:
                          type: string
                        options:
                          additionalProperties:
                            type: string
                          type: object
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - driver
                      type: object
                    flocker:
                      properties:
                        datasetName:
                          type: string
                        datasetUUID:
                          type: string
                      type: object
                    gcePersistentDisk:
                      properties:
                        fsType:
                          type: string
                        partition:
                          format: int32
                          type: integer
                        pdName:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - pdName
                      type: object
                    gitRepo:
                      properties:
                        directory:
                          type: string
                        repository:
                          type: string
                        revision:
                          type: string
                      required:
                      - repository
                      type: object
                    glusterfs:
                      properties:
                        endpoints:
                          type: string
                        path:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - endpoints
                      - path
                      type: object
                    hostPath:
                      properties:
                        path:
                          type: string
                        type:
                          type: string
                      required:
                      - path
                      type: object
                    image:
                      properties:
                        pullPolicy:
                          type: string
                        reference:
                          type: string
                      type: object
                    iscsi:
                      properties:
                        chapAuthDiscovery:
                          type: boolean
                        chapAuthSession:
                          type: boolean
                        fsType:
                          type: string
                        initiatorName:
                          type: string
                        iqn:
                          type: string
                        iscsiInterface:
                          default: default
                          type: string
                        lun:
                          format: int32
                          type: integer
                        portals:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        targetPortal:
                          type: string
                      required:
                      - iqn
                      - lun
                      - targetPortal
                      type: object
                    name:
                      type: string
                    nfs:
                      properties:
                        path:
                          type: string
                        readOnly:
                          type: boolean
                        server:
                          type: string
                      required:
                      - path
                      - server
                      type: object
                    persistentVolumeClaim:
                      properties:
                        claimName:
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - claimName
                      type: object
                    photonPersistentDisk:
                      properties:
                        fsType:
                          type: string
                        pdID:
                          type: string
                      required:
                      - pdID
                      type: object
                    portworxVolume:
                      properties:
                        fsType:
                          type: string
                        readOnly:
                          type: boolean
                        volumeID:
                          type: string
                      required:
                      - volumeID
                      type: object
                    projected:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        defaultUser:
                          format: int64
                          type: integer
                        sources:
                          items:
                            properties:
                              clusterTrustBundle:
                                properties:
                                  labelSelector:
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                              x-kubernetes-list-type: atomic
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                  path:
                                    type: string
                                  signerName:
                                    type: string
                                  user:
                                    format: int64
                                    type: integer
                                required:
                                - path
                                type: object
                              configMap:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                        user:
                                          format: int64
                                          type: integer
                                      required:
                                      - key
                                      - path
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  name:
                                    default: ""
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                                x-kubernetes-map-type: atomic
                              downwardAPI:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          required:
                                          - fieldPath
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              anyOf:
                                              - type: integer
                                              - type: string
                                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          required:
                                          - resource
                                          type: object
                                          x-kubernetes-map-type: atomic
                                        user:
                                          format: int64
                                          type: integer
                                      required:
                                      - path
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              podCertificate:
                                properties:
                                  certificateChainPath:
                                    type: string
                                  credentialBundlePath:
                                    type: string
                                  keyPath:
                                    type: string
                                  keyType:
                                    type: string
                                  maxExpirationSeconds:
                                    format: int32
                                    type: integer
                                  signerName:
                                    type: string
                                  user:
                                    format: int64
                                    type: integer
                                  userAnnotations:
                                    additionalProperties:
                                      type: string
                                    type: object
                                required:
                                - keyType
                                - signerName
                                type: object
                              secret:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                        user:
                                          format: int64
                                          type: integer
                                      required:
                                      - key
                                      - path
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  name:
                                    default: ""
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                                x-kubernetes-map-type: atomic
                              serviceAccountToken:
                                properties:
                                  audience:
                                    type: string
                                  expirationSeconds:
                                    format: int64
                                    type: integer
                                  path:
                                    type: string
                                  user:
                                    format: int64
                                    type: integer
                                required:
                                - path
                                type: object
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    quobyte:
                      properties:
                        group:
                          type: string
                        readOnly:
                          type: boolean
                        registry:
                          type: string
                        tenant:
                          type: string
                        user:
                          type: string
                        volume:
                          type: string
                      required:
                      - registry
                      - volume
                      type: object
                    rbd:
                      properties:
                        fsType:
                          type: string
                        image:
                          type: string
                        keyring:
                          default: /etc/ceph/keyring
                          type: string
                        monitors:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        pool:
                          default: rbd
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        user:
                          default: admin
                          type: string
                      required:
                      - image
                      - monitors
                      type: object
                    scaleIO:
                      properties:
                        fsType:
                          default: xfs
                          type: string
                        gateway:
                          type: string
                        protectionDomain:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        sslEnabled:
                          type: boolean
                        storageMode:
                          default: ThinProvisioned
                          type: string
                        storagePool:
                          type: string
                        system:
                          type: string
                        volumeName:
                          type: string
                      required:
                      - gateway
                      - secretRef
                      - system
                      type: object
                    secret:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        defaultUser:
                          format: int64
                          type: integer
                        items:
                          items:
                            properties:
                              key:
                                type: string
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                              user:
                                format: int64
                                type: integer
                            required:
                            - key
                            - path
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        optional:
                          type: boolean
                        secretName:
                          type: string
                      type: object
                    storageos:
                      properties:
                        fsType:
                          type: string
                        readOnly:
                          type: boolean
                        secretRef:
                          properties:
                            name:
                              default: ""
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                        volumeName:
                          type: string
                        volumeNamespace:
                          type: string
                      type: object
                    vsphereVolume:
                      properties:
                        fsType:
                          type: string
                        storagePolicyID:
                          type: string
                        storagePolicyName:
                          type: string
                        volumePath:
                          type: string
                      required:
                      - volumePath
                      type: object
                  required:
                  - name
                  type: object
                type: array
              sentry_dsn:
                description: 'Accepted and ignored: errors go to the manager''s log.'
                type: string
              session_server:
                description: Turns on GitLab's web terminal. The operator's release
                  must have sessionServer.enabled.
                properties:
                  advertise_address:
                    description: 'Where GitLab reaches each manager, as "host:port".
                      It can hold ${POD_IP} and ${POD_NAME}. Default: the pod''s address.
                      A change replaces the managers.'
                    type: string
                  session_timeout:
                    description: The seconds for which an open terminal keeps a job
                      running after its last stage. Default 1800.
                    minimum: 1
                    type: integer
                type: object
            required:
            - entries
            type: object
          status:
            description: MultiRunnerStatus adds the records of managed runners, by
              their entries' names.
            properties:
              conditions:
                description: Ready; Warning while there is something to look at; and
                  Paused while a runner or a cell is.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              config_map_version:
                description: A checksum of the managers' config.
                type: string
              error:
                description: Why the object is not ready.
                type: string
              observed_generation:
                description: The generation that the operator last acted on.
                format: int64
                type: integer
              ready:
                description: True if a manager runs, and GitLab accepts the token
                  of each of its entries.
                type: boolean
              registration_hashes:
                additionalProperties:
                  type: string
                description: Checksums of the create_options that GitLab has.
                type: object
              replicas:
                description: How many managers are ready.
                format: int32
                type: integer
              runner_ids:
                additionalProperties:
                  format: int64
                  type: integer
                description: The ids in GitLab of the runners that the operator created.
                type: object
              token_expires_at:
                additionalProperties:
                  format: date-time
                  type: string
                description: When those runners' tokens expire. The operator renews
                  them before then.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
