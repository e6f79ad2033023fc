# The names and types of the fields that the Spark operators accept, for `usher plan` without a cluster.
#
# A key lists the fields that share a type, and `!` marks a required one. A type is one of these:
#   string, integer, boolean, quantity, any
#   A|B          one of these words
#   [T]          a list of T
#   {"*": T}     a map with any keys, and values of T
#   V1Name       that type of Kubernetes, as its Python client describes it
#   Name         another entry of this file
# An entry with a slash in its name is the spec of that kind. A test compares these with the operators' CRDs.

Texts: {"*": string}

spark.apache.org/SparkApplication:
  suspend: boolean
  runtimeVersions!: RuntimeVersions
  sparkConf: Texts
  mainClass jars files pyFiles sparkRFiles proxyUser: string
  driverArgs: [string]
  deploymentMode: ClusterMode|ClientMode
  driverSpec executorSpec: {podTemplateSpec: V1PodTemplateSpec}
  configMapSpecs: [{name!: string, data labels annotations: Texts}]
  applicationTolerations:
    instanceConfig: {initExecutors minExecutors maxExecutors: integer}
    resourceRetainPolicy: Always|Never|OnFailure
    resourceRetainDurationMillis ttlAfterStopMillis: integer
    applicationTimeoutConfig:
      driverStartTimeoutMillis driverReadyTimeoutMillis executorStartTimeoutMillis: integer
      forceTerminationGracePeriodMillis terminationRequeuePeriodMillis: integer
    restartConfig:
      restartPolicy: Always|Never|OnFailure|OnInfrastructureFailure
      maxRestartAttempts maxRestartOnFailure maxRestartOnSchedulingFailure restartCounterResetMillis: integer
      restartBackoffMillis restartBackoffMillisForFailure restartBackoffMillisForSchedulingFailure: integer
  driverServiceIngressList:
    - {serviceMetadata! ingressMetadata!: V1ObjectMeta, serviceSpec!: V1ServiceSpec, ingressSpec: V1IngressSpec}
  driverHttpRouteList:
    - {serviceMetadata! httpRouteMetadata!: V1ObjectMeta, serviceSpec!: V1ServiceSpec, httpRouteSpec: Route}
  driverGrpcRouteList:
    - {serviceMetadata! grpcRouteMetadata!: V1ObjectMeta, serviceSpec!: V1ServiceSpec, grpcRouteSpec: Route}

Route:
  hostnames: [string]
  parentRefs: [{group kind name namespace sectionName: string, port: integer}]
  rules: [any]
  useDefaultGateways: string

RuntimeVersions: {sparkVersion! scalaVersion jdkVersion: string}

spark.apache.org/SparkCluster:
  suspend: boolean
  runtimeVersions!: RuntimeVersions
  sparkConf: Texts
  clusterTolerations!: {instanceConfig!: {initWorkers! minWorkers! maxWorkers!: integer}}
  masterSpec: &stateful-set
    statefulSetMetadata serviceMetadata: V1ObjectMeta
    statefulSetSpec: V1StatefulSetSpec
    serviceSpec: V1ServiceSpec
  workerSpec:
    <<: *stateful-set
    horizontalPodAutoscalerSpec: V2HorizontalPodAutoscalerSpec

sparkoperator.k8s.io/SparkApplication:
  suspend driverPodDisruptionBudget: boolean
  type!: Java|Scala|Python|R
  mode: cluster|client
  pythonVersion: 2|3
  sparkVersion! mainApplicationFile! mainClass image imagePullPolicy proxyUser: string
  sparkConfigMap hadoopConfigMap memoryOverheadFactor batchScheduler: string
  arguments imagePullSecrets: [string]
  sparkConf hadoopConf nodeSelector: Texts
  failureRetries retryInterval timeToLiveSeconds: integer
  volumes: [V1Volume]
  driver!:
    <<: &pod
      cores terminationGracePeriodSeconds: integer
      coreRequest coreLimit memory memoryLimit memoryOverhead: string
      image javaOptions serviceAccount schedulerName priorityClassName: string
      hostNetwork shareProcessNamespace: boolean
      labels annotations nodeSelector envVars: Texts
      gpu: {name!: string, quantity!: integer}
      configMaps: [{name! path!: string}]
      secrets: [{name! path! secretType!: string}]
      ports: [{name! protocol!: string, containerPort!: integer}]
      envSecretKeyRefs: {"*": {name! key!: string}}
      template: V1PodTemplateSpec
      sidecars initContainers: [V1Container]
      env: [V1EnvVar]
      envFrom: [V1EnvFromSource]
      volumeMounts: [V1VolumeMount]
      tolerations: [V1Toleration]
      hostAliases: [V1HostAlias]
      affinity: V1Affinity
      lifecycle: V1Lifecycle
      dnsConfig: V1PodDNSConfig
      securityContext: V1SecurityContext
      podSecurityContext: V1PodSecurityContext
    podName kubernetesMaster: string
    serviceLabels serviceAnnotations: Texts
  executor!:
    <<: *pod
    instances: integer
    deleteOnTermination: boolean
  dynamicAllocation:
    enabled shuffleTrackingEnabled: boolean
    initialExecutors minExecutors maxExecutors shuffleTrackingTimeout: integer
  deps: {jars files pyFiles archives packages excludePackages repositories: [string]}
  restartPolicy:
    type: Always|Never|OnFailure
    onFailureRetries onFailureRetryInterval onSubmissionFailureRetries onSubmissionFailureRetryInterval: integer
  batchSchedulerOptions: {queue priorityClassName: string, resources: {"*": quantity}}
  monitoring:
    exposeDriverMetrics! exposeExecutorMetrics!: boolean
    metricsProperties metricsPropertiesFile: string
    prometheus: {jmxExporterJar! portName configFile configuration: string, port: integer}
  sparkUIOptions:
    <<: &service
      serviceType: string
      serviceLabels serviceAnnotations ingressAnnotations: Texts
      ingressTLS: [V1IngressTLS]
    servicePort: integer
    servicePortName: string
  driverIngressOptions:
    - {<<: *service, servicePort!: integer, servicePortName! ingressURLFormat: string}

sparkoperator.k8s.io/ScheduledSparkApplication:
  template!: sparkoperator.k8s.io/SparkApplication
  schedule! timeZone concurrencyPolicy: string
  suspend: boolean
  successfulRunHistoryLimit failedRunHistoryLimit: integer
