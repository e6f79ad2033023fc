# The sweep repairs whatever lost events left, and finds the jobs that are older than the sources.
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: sweep
  namespace: usher-system
spec:
  # This is how long a job waits when its event is lost, as when the in-memory channel restarts.
  schedule: "*/2 * * * *"
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
