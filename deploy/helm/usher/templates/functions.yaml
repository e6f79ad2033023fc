# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
{{- if .Values.knative.enabled }}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: usher
  namespace: usher-system
  labels:
    networking.knative.dev/visibility: cluster-local
    kueue-usher.dev/format: '3'
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/min-scale: {{ .Values.knative.minScale | quote }}
        autoscaling.knative.dev/max-scale: {{ .Values.knative.maxScale | quote }}
        kueue-usher.dev/settings: {{ include "usher.settings" . | sha256sum | quote }}
    spec:
      serviceAccountName: usher
      containerConcurrency: 8
      timeoutSeconds: 90
      enableServiceLinks: false
      volumes:
      - name: kinds
        configMap:
          name: usher-kinds
          optional: true
      containers:
        -
          name: usher
          image: {{ include "usher.image" . | quote }}
          env:
            - name: FUNCTION_TARGET
              value: on_event
            - name: USHER_KINDS_DIR
              value: /etc/usher/kinds
            - name: USHER_SOURCE_TOKENS
              value: 'true'
            {{- if .Values.knative.oidc }}
            - name: USHER_SENDERS
              value: usher-oidc-eventing.knative.dev-trigger
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
          - name: kinds
            mountPath: /etc/usher/kinds
            readOnly: true
          envFrom:
          - configMapRef:
              name: usher-settings
          resources: {{ toJson .Values.knative.resources }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
              - ALL
            seccompProfile:
              type: RuntimeDefault
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-settings
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
data: {{ include "usher.settings" . }}
{{- if not .Values.knative.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  namespace: usher-system
  labels:
    app.kubernetes.io/name: usher
    kueue-usher.dev/format: '3'
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher
      annotations:
        kueue-usher.dev/settings: {{ include "usher.settings" . | sha256sum | quote }}
    spec:
      serviceAccountName: usher
      enableServiceLinks: false
      volumes:
      - name: kinds
        configMap:
          name: usher-kinds
          optional: true
      terminationGracePeriodSeconds: 60
      containers:
        -
          name: usher
          image: {{ include "usher.image" . | quote }}
          env:
          - name: FUNCTION_TARGET
            value: on_event
          - name: USHER_KINDS_DIR
            value: /etc/usher/kinds
          - name: POD_IP
            valueFrom:
              fieldRef:
                fieldPath: status.podIP
          - name: OTEL_EXPORTER_PROMETHEUS_HOST
            valueFrom:
              fieldRef:
                fieldPath: status.podIP
          {{- range .Values.env }}
          - {{ toJson . }}
          {{- end }}
          volumeMounts:
          - name: kinds
            mountPath: /etc/usher/kinds
            readOnly: true
          envFrom:
          - configMapRef:
              name: usher-settings
          resources: {{ toJson .Values.deployment.resources }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
              - ALL
            seccompProfile:
              type: RuntimeDefault
          command:
          - python
          - -m
          - usher_functions.standalone
          args:
            - --probe-address=$(POD_IP)
            {{- if .Values.operators.apache }}
            - --watch=sparkapplications.spark.apache.org
            {{- end }}
            {{- if .Values.operators.apache }}
            - --watch=sparkclusters.spark.apache.org
            {{- end }}
            {{- if .Values.operators.kubeflow }}
            - --watch=sparkapplications.sparkoperator.k8s.io
            {{- end }}
            - --watch=workloads.kueue.x-k8s.io
            - --watch=pods
            - --watch=workloadpriorityclasses.kueue.x-k8s.io
            - --watch=priorityclasses.scheduling.k8s.io
            - --watch=limitranges
            - --watch=runtimeclasses.node.k8s.io
            {{- if .Values.fairSharing }}
            - --watch=fairsharingpolicies.kueue-usher.dev
            {{- end }}
          ports:
          - name: probes
            containerPort: 8081
          - name: metrics
            containerPort: 9464
          startupProbe:
            httpGet:
              path: /healthz
              port: probes
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
{{- end }}
