---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: modeltunings.myorg.example.com
spec:
  group: myorg.example.com
  names:
    kind: ModelTuning
    listKind: ModelTuningList
    plural: modeltunings
    shortNames:
    - mt
    singular: modeltuning
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.loss
      name: Loss
      type: string
    - jsonPath: .status.heldOutLoss
      name: Held-Out
      type: string
    - jsonPath: .status.reward
      name: Reward
      type: string
    - jsonPath: .status.score
      name: Score
      type: string
    - jsonPath: .status.baseScore
      name: Base-Score
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .spec.gpus
      name: GPUs
      priority: 1
      type: integer
    - jsonPath: .spec.nodes
      name: Nodes
      priority: 1
      type: integer
    - jsonPath: .status.estimatedCost
      name: Cost
      priority: 1
      type: string
    - jsonPath: .status.attempts
      name: Attempts
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Served")].reason
      name: Served
      priority: 1
      type: string
    - jsonPath: .status.output
      name: Output
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: ModelTuning is one run that tunes a model on a dataset.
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
            description: |-
              Spec defines a run. Only pool, suspend, priority, retries, activeDeadlineSeconds, ttlSecondsAfterFinished, serveAs, env and
              envFrom can change later: a checkpoint is only good for the settings that made it.
            properties:
              activeDeadlineSeconds:
                description: The run fails this long after status.startTime.
                format: int32
                minimum: 1
                type: integer
              baseModel:
                default: Qwen/Qwen3-0.6B
                description: A Hugging Face id, or a path on the volume.
                maxLength: 1024
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              command:
                description: 'Your own trainer''s command. It reaches the container
                  as typed: nothing is split or expanded.'
                items:
                  maxLength: 16384
                  type: string
                maxItems: 128
                type: array
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              dataSetName:
                description: |-
                  A ConfigMap of this name, a path under datasets/ on the volume, or a Hugging Face id. It is optional with image or command.
                  Any other run without it trains nothing and takes no GPU, and its result is the adapter that startFrom names.
                maxLength: 1024
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              env:
                description: Variables for the trainer, as on a container, except
                  that a value is never expanded. A change reaches the next attempt.
                items:
                  description: EnvVar represents an environment variable present in
                    a Container.
                  properties:
                    name:
                      description: |-
                        Name of the environment variable.
                        May consist of any printable ASCII characters except '='.
                      type: string
                    value:
                      description: |-
                        Variable references $(VAR_NAME) are expanded
                        using the previously defined environment variables in the container and
                        any service environment variables. If a variable cannot be resolved,
                        the reference in the input string will be unchanged. Double $$ are reduced
                        to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                        "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                        Escaped references will never be expanded, regardless of whether the variable
                        exists or not.
                        Defaults to "".
                      type: string
                    valueFrom:
                      description: Source for the environment variable's value. Cannot
                        be used if value is not empty.
                      properties:
                        configMapKeyRef:
                          description: Selects a key of a ConfigMap.
                          properties:
                            key:
                              description: The key to select.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the ConfigMap or its key
                                must be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        fieldRef:
                          description: |-
                            Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                            spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                          properties:
                            apiVersion:
                              description: Version of the schema the FieldPath is
                                written in terms of, defaults to "v1".
                              type: string
                            fieldPath:
                              description: Path of the field to select in the specified
                                API version.
                              type: string
                          required:
                          - fieldPath
                          type: object
                          x-kubernetes-map-type: atomic
                        fileKeyRef:
                          description: |-
                            FileKeyRef selects a key of the env file.
                            Requires the EnvFiles feature gate to be enabled.
                          properties:
                            key:
                              description: |-
                                The key within the env file. An invalid key will prevent the pod from starting.
                                The keys defined within a source may consist of any printable ASCII characters except '='.
                                During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                              type: string
                            optional:
                              default: false
                              description: |-
                                Specify whether the file or its key must be defined. If the file or key
                                does not exist, then the env var is not published.
                                If optional is set to true and the specified key does not exist,
                                the environment variable will not be set in the Pod's containers.

                                If optional is set to false and the specified key does not exist,
                                an error will be returned during Pod creation.
                              type: boolean
                            path:
                              description: |-
                                The path within the volume from which to select the file.
                                Must be relative and may not contain the '..' path or start with '..'.
                              type: string
                            volumeName:
                              description: The name of the volume mount containing
                                the env file.
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                          x-kubernetes-map-type: atomic
                        resourceFieldRef:
                          description: |-
                            Selects a resource of the container: only resources limits and requests
                            (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                          properties:
                            containerName:
                              description: 'Container name: required for volumes,
                                optional for env vars'
                              type: string
                            divisor:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Specifies the output format of the exposed
                                resources, defaults to "1"
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            resource:
                              description: 'Required: resource to select'
                              type: string
                          required:
                          - resource
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: Selects a key of a secret in the pod's namespace
                          properties:
                            key:
                              description: The key of the secret to select from.  Must
                                be a valid secret key.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the Secret or its key must
                                be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: the operator sets the variables that start with TUNING_
                    or PET_; use other names
                  rule: self.all(v, !v.name.startsWith('TUNING_') && !v.name.startsWith('PET_'))
              envFrom:
                description: Secrets and ConfigMaps whose keys become variables, as
                  on a container. A change reaches the next attempt.
                items:
                  description: EnvFromSource represents the source of a set of ConfigMaps
                    or Secrets
                  properties:
                    configMapRef:
                      description: The ConfigMap to select from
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
                        optional:
                          description: Specify whether the ConfigMap must be defined
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                    prefix:
                      description: |-
                        Optional text to prepend to the name of each environment variable.
                        May consist of any printable ASCII characters except '='.
                      type: string
                    secretRef:
                      description: The Secret to select from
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
                        optional:
                          description: Specify whether the Secret must be defined
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
              gpus:
                default: 1
                description: GPUs on each node. 0 trains on CPU.
                format: int32
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              image:
                description: Your own trainer's image. Without command, its entrypoint
                  runs.
                maxLength: 1024
                pattern: ^\S+$
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              method:
                default: lora
                description: 'Which weights are trained: an adapter (lora), an adapter
                  on a 4-bit model (qlora), or all (full).'
                enum:
                - lora
                - qlora
                - full
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              modelType:
                default: transformer
                description: The kind of model. Any value but transformer needs image.
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              nodes:
                default: 1
                description: Nodes in the run, one pod for each.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              objective:
                default: sft
                description: 'What is learnt from: examples (sft), preferences (dpo),
                  answers marked good or bad (kto), or rewards (grpo).'
                enum:
                - sft
                - dpo
                - kto
                - grpo
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              parameters:
                additionalProperties:
                  description: Text is a parameter's value.
                  maxLength: 2048
                  type: string
                description: 'Training parameters, such as learningRate and numberOfEpochs.
                  Values are strings: quote numbers.'
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: names and values may take 256000 bytes in all, since they
                    travel in a pod's annotations; put long text on the volume
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() || self.map(name, size(bytes(name)) + size(bytes(self[name]))).sum()
                    <= 256000
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              pool:
                default: gpu
                description: The stack's GPU pool to run on. The default is the stack's
                  defaultPool. It can be changed unless the run is Running.
                maxLength: 63
                minLength: 1
                type: string
              priority:
                description: Orders the runs of one namespace. A high run goes first,
                  and may take the GPUs of the namespace's low runs. The default is
                  normal.
                enum:
                - low
                - normal
                - high
                type: string
              retries:
                default: 2
                description: How often the run is tried again after an error. Preemptions
                  are not counted.
                format: int32
                minimum: 0
                type: integer
              serveAs:
                description: When the run has succeeded, the gateway serves its adapter
                  under this name. It can be set, changed or cleared at any time.
                maxLength: 128
                pattern: ^(\w[\w./-]*)?$
                type: string
              shareWith:
                description: The other teams that may call the adapter, or ["*"] for
                  every caller. It can be changed at any time.
                items:
                  maxLength: 40
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 20
                type: array
              startFrom:
                description: Another run's name, or a path on the volume, which has
                  a slash. This run goes on from the weights there, and needs no baseModel.
                maxLength: 1024
                pattern: ^\S(.*\S)?$
                type: string
                x-kubernetes-validations:
                - message: is immutable; create a new ModelTuning
                  rule: self == oldSelf
              suspend:
                description: Stops the run and frees its GPUs. It goes on from its
                  last checkpoint when this is false again.
                type: boolean
              ttlSecondsAfterFinished:
                description: The ModelTuning is deleted this long after it finishes,
                  unless it has succeeded and has serveAs. Its results stay on the
                  volume.
                format: int32
                minimum: 0
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .modelType
              message: the built-in trainer only tunes modelType transformer; set
                image to bring your own
              rule: self.modelType == 'transformer' || has(self.image)
            - fieldPath: .parameters
              message: is immutable; create a new ModelTuning
              rule: (has(self.parameters) && size(self.parameters) > 0) == (has(oldSelf.parameters)
                && size(oldSelf.parameters) > 0)
            - fieldPath: .image
              message: is immutable; create a new ModelTuning
              rule: has(self.image) == has(oldSelf.image)
            - fieldPath: .command
              message: is immutable; create a new ModelTuning
              rule: (has(self.command) && size(self.command) > 0) == (has(oldSelf.command)
                && size(oldSelf.command) > 0)
            - fieldPath: .startFrom
              message: is immutable; create a new ModelTuning
              rule: has(self.startFrom) == has(oldSelf.startFrom)
            - fieldPath: .dataSetName
              message: name the data to train on; only a run with image or command,
                or one that serves the adapter of startFrom as it is, needs none
              reason: FieldValueRequired
              rule: has(self.dataSetName) || has(self.startFrom) || has(self.image)
                || has(self.command) && size(self.command) > 0
            - fieldPath: .dataSetName
              message: is immutable; create a new ModelTuning
              rule: has(self.dataSetName) == has(oldSelf.dataSetName)
          status:
            default:
              message: The operator has not seen this run yet.
              reason: Created
              state: Pending
            description: Status is where a run stands. It is also all that the operator
              remembers about it.
            properties:
              attempts:
                description: How many times the run has been started. Each attempt
                  has a Job of its own.
                format: int32
                type: integer
              baseModel:
                description: The model that the result was tuned from, as the trainer
                  reported it.
                type: string
              baseScore:
                description: The same for the model that the run started from.
                type: string
              completionTime:
                description: When the run succeeded or failed.
                format: date-time
                type: string
              conditions:
                description: Running, Succeeded, Failed and Finished, for kubectl
                  wait; with spec.serveAs, also Served.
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
              estimatedCost:
                description: What their share of those nodes has cost, in US dollars
                  at list prices. It is empty where no price is known.
                type: string
              fallbackFrom:
                description: While the run is in a fallback pool, the spec.pool that
                  it fell back from.
                type: string
              fitted:
                description: The stack has had room for this run. If it shrinks, the
                  run waits and does not fail.
                type: boolean
              furthestStep:
                description: The highest step that an earlier attempt reached.
                format: int64
                type: integer
              gpuSeconds:
                description: For how long the pods of all its attempts have had a
                  node, times their GPUs.
                format: int64
                type: integer
              heldOutLoss:
                description: The latest loss on the rows that are held out. This is
                  the figure to compare runs by.
                type: string
              job:
                description: The Job of the attempt in progress, or of the one that
                  ended the run.
                type: string
              loss:
                description: The loss of the last step, on that step's rows alone.
                type: string
              message:
                description: The cause and, where there is one, the remedy.
                type: string
              meter:
                description: What the operator needs in order to go on counting gpuSeconds
                  and estimatedCost.
                properties:
                  countedUntil:
                    description: Everything before this time has been counted.
                    format: date-time
                    type: string
                  microDollars:
                    description: The cost so far.
                    format: int64
                    type: integer
                  microDollarsPerHour:
                    description: What each of those pods costs.
                    format: int64
                    type: integer
                  pods:
                    description: The pods that had a node at that time.
                    format: int32
                    type: integer
                type: object
              nextAttemptTime:
                description: When a run whose start timed out joins the queue again.
                format: date-time
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                type: integer
              output:
                description: Where the trainer says the model is, relative to the
                  volume.
                type: string
              pool:
                description: The pool that the run is in, waits for, or ended in.
                  It differs from spec.pool after a fallback.
                type: string
              preparation:
                description: Done once the run's data has been checked and tokenized
                  on CPU, or Skipped if that is left to its first attempt.
                enum:
                - Done
                - Skipped
                type: string
              preparationRestarts:
                description: How many times the pod that prepares the data has been
                  made again.
                format: int32
                type: integer
              progress:
                description: Steps done and steps in all, such as 12/100.
                type: string
              queueOrder:
                description: Orders the runs that were created in the same second;
                  the lowest goes first.
                format: int64
                type: integer
              reason:
                description: Why the run is in this state, in one word.
                type: string
              restartsWithoutProgress:
                description: Restarts in a row that used no retry and got no further
                  than furthestStep. Too many fail the run.
                format: int32
                type: integer
              retriesUsed:
                description: How many of spec.retries are used up.
                format: int32
                type: integer
              reward:
                description: The mean reward of the last step's answers, with objective
                  grpo.
                type: string
              score:
                description: The tuned model's mean score on held-out rows, such as
                  the share of its answers that are right. See parameters.score.
                type: string
              startFrom:
                description: The folder on the volume that the run named in spec.startFrom
                  left.
                type: string
              startTime:
                description: When the run first left the queue. Suspending it clears
                  this.
                format: date-time
                type: string
              state:
                description: State is a run's stage of life.
                enum:
                - Pending
                - Queued
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              timestamp:
                description: When state last changed.
                format: date-time
                type: string
              unfitPools:
                description: The fallback pools whose GPUs have turned out too small
                  for the run.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.pool
          message: can't change while the run is Running; suspend it too, and it goes
            on from its last checkpoint
          rule: self.spec.pool == oldSelf.spec.pool || oldSelf.?status.?state.orValue('Pending')
            != 'Running' || self.spec.?suspend.orValue(false)
    served: true
    storage: true
    subresources:
      status: {}
