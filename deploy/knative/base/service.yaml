apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: usher
  namespace: usher-system
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/min-scale: "0"
        # Bounds the load that a burst of events can put on the API server.
        autoscaling.knative.dev/max-scale: "10"
    spec:
      serviceAccountName: usher
      # The image's THREADS. More would queue inside the pod, where no other pod can take them.
      containerConcurrency: 8
      # A request takes up to about 30 s. This is also a stopping pod's grace period, which must
      # outlast Knative's 30 s drain and then the last request.
      timeoutSeconds: 90
      enableServiceLinks: false
      volumes:
        # `usher kind manifests` prints it. Until then, the folder is empty.
        - name: kinds
          configMap:
            name: usher-kinds
            optional: true
      containers:
        - name: usher
          # Knative looks up no registry for dev.local. `make deploy` or an overlay names yours.
          image: dev.local/kueue-usher:dev
          env:
            - name: FUNCTION_TARGET
              value: on_event
            - name: USHER_KINDS_DIR
              value: /etc/usher/kinds
            # Any pod can reach this Service and the Broker, so events must have a source's token.
            - name: USHER_SOURCE_TOKENS
              value: "true"
          volumeMounts:
            - name: kinds
              mountPath: /etc/usher/kinds
              readOnly: true
          envFrom:
            - configMapRef:
                name: usher-settings
          # docs/performance.md has the measurements behind these.
          resources:
            requests:
              cpu: 500m
              memory: 160Mi
            limits:
              memory: 512Mi
          # On the container, since Knative refuses a pod's securityContext by default.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            # The image keeps its scratch files in /dev/shm, so it needs no writable volume.
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
