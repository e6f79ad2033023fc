# For the Prometheus operator. Without it, `spec` is a Prometheus rule file as it stands.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: usher
  namespace: usher-system
spec:
  groups:
    - name: usher
      rules:
        # The Lease's name alone selects it: a scrape may overwrite the label `namespace`.
        - alert: UsherSweepStale
          expr: time() - max(kube_lease_renew_time{lease="usher-sweep"}) > 900
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Usher has completed no sound sweep for 15 minutes, so queued jobs may not start or stop.
            description: Run `usher doctor`, and read Usher's logs.
        - alert: UsherSweepAbsent
          expr: absent(kube_lease_renew_time{lease="usher-sweep"})
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: There is no record of a sweep by Usher.
            description: No sweep has completed, the Lease was deleted, or kube-state-metrics does not report it.

    # These need Usher's own metrics, and are silent without them.
    - name: usher-telemetry
      rules:
        # `increase` misses what a series counted before its first sample, which is everything for a pod that
        # lives for one sweep. Each process has series of its own, so one that is new has risen from zero.
        - record: usher:sweeps:increase10m
          expr: |
            sum by (outcome) (
              last_over_time(usher_sweeps_total[10m]) - last_over_time(usher_sweeps_total[1h] offset 10m)
              or last_over_time(usher_sweeps_total[10m])
            )
        - record: usher:events:increase10m
          expr: |
            sum by (kind, outcome, error) (
              last_over_time(usher_events_total[10m]) - last_over_time(usher_events_total[1h] offset 10m)
              or last_over_time(usher_events_total[10m])
            )
        # Any replica may end a sweep, and only the latest count holds.
        - record: usher:jobs
          expr: |
            sum by (state, reason) (
              last_over_time(usher_jobs[15m])
              and ignoring (state, reason) topk(1, last_over_time(usher_jobs_counted_seconds[15m]))
            )
        - record: usher:executors
          expr: |
            sum by (state, cluster_queue) (
              last_over_time(usher_executors[15m])
              and ignoring (state, cluster_queue) topk(1, last_over_time(usher_jobs_counted_seconds[15m]))
            )
        - record: usher:stalled:seconds
          expr: |
            max by (cause, cluster_queue) (
              last_over_time(usher_stalled_seconds[15m])
              and ignoring (cause, cluster_queue) topk(1, last_over_time(usher_jobs_counted_seconds[15m]))
            )
        - record: usher:executors_preempted:increase10m
          expr: |
            sum by (cluster_queue) (
              last_over_time(usher_executors_preempted_total[10m])
              - last_over_time(usher_executors_preempted_total[1h] offset 10m)
              or last_over_time(usher_executors_preempted_total[10m])
            )
        # With its default settings, Kueue itself evicts a job whose pods are not ready after 30 minutes.
        - alert: UsherJobHeldWithoutProgress
          expr: usher:stalled:seconds{cause="starting"} > 900
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              A job has held quota in {{ $labels.cluster_queue }} for 20 minutes, without the pods that it needs.
            description: Run `usher top -A` to see who holds that queue, and `usher explain` on its jobs.
        # Usher's deadline ends an eviction within about 15 minutes, or 20 if a node is lost.
        - alert: UsherEvictionNotCompleting
          expr: usher:stalled:seconds{cause="evicting"} > 1200
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              An evicted job has kept its quota in {{ $labels.cluster_queue }} for 25 minutes, so others wait for it.
            description: Run `usher list -A -l kueue-usher.dev/state=Stopping`, and `usher explain` on those jobs.
        - alert: UsherSweepsFailing
          expr: |
            sum(usher:sweeps:increase10m{outcome="failed"}) > 0
            unless sum(usher:sweeps:increase10m{outcome="sound"}) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Usher runs, but every sweep of the last 10 minutes has failed.
            description: Run `usher doctor`, which prints the cause.
        # Any pod can send what is rejected or unauthorized, so that neither raises nor hides this alert.
        # It waits for longer than its window, which one short burst would fill.
        - alert: UsherEventsFailing
          expr: |
            sum(usher:events:increase10m{error!=""})
            / sum(usher:events:increase10m{outcome!~"rejected|unauthorized"}) > 0.25
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Usher runs, but over a quarter of its events end in an error, so jobs wait for sweeps.
            description: Read the lines of level `error` in Usher's logs.
