# For `promtool test rules`. A sample stands for one minute, and `_` for a minute without one.
rule_files: [rules.yaml]
group_eval_order: [usher, usher-telemetry]
tests:
  - name: a sound Usher raises nothing, though one sweep fails in a burst of redeliveries
    interval: 1m
    input_series:
      - {series: 'kube_lease_renew_time{lease="usher-sweep"}', values: 0+60x40}
      - {series: 'usher_sweeps_total{instance="a",outcome="sound"}', values: 1+1x40}
      - {series: 'usher_sweeps_total{instance="a",outcome="failed"}', values: _x10 20+0x30}
      - {series: 'usher_events_total{instance="a",outcome="done"}', values: 1+1x40}
      - {series: 'usher_events_total{instance="a",outcome="retry",error="TimedOut"}', values: _x10 500+0x30}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: a dead Usher leaves its Lease to age
    interval: 1m
    input_series:
      - {series: 'kube_lease_renew_time{lease="usher-sweep"}', values: 0+0x20}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="UsherSweepStale"}', value: 1}]

  - name: an Usher that never swept has no Lease
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="UsherSweepAbsent"}', value: 1}]

  - name: each sweep fails in a pod that sends one sample, until one is sound
    interval: 1m
    input_series:
      - {series: 'usher_sweeps_total{instance="a",outcome="sound"}', values: "1"}
      - {series: 'usher_sweeps_total{instance="b",outcome="failed"}', values: _x5 1}
      - {series: 'usher_sweeps_total{instance="c",outcome="failed"}', values: _x10 1}
      - {series: 'usher_sweeps_total{instance="d",outcome="sound"}', values: _x14 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 13m
        exp_samples: [{labels: '{alertname="UsherSweepsFailing"}', value: 1}]
      - {expr: *firing, eval_time: 14m, exp_samples: []}

  - name: a pod that stays up is not excused by its earlier sweeps
    interval: 1m
    input_series:
      - {series: 'kube_lease_renew_time{lease="usher-sweep"}', values: 0+60x20 1200+0x15}
      - {series: 'usher_sweeps_total{instance="a",outcome="sound"}', values: 1+1x20 21+0x15}
      - {series: 'usher_sweeps_total{instance="a",outcome="failed"}', values: _x21 1+1x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 33m
        exp_samples: [{labels: '{alertname="UsherSweepsFailing"}', value: 1}]

  - name: events fail while sweeps are sound, and a stranger's requests do not hide that
    interval: 1m
    input_series:
      - {series: 'kube_lease_renew_time{lease="usher-sweep"}', values: 0+60x20}
      - {series: 'usher_events_total{instance="a",outcome="done"}', values: 2+2x20}
      - {series: 'usher_events_total{instance="b",outcome="retry",error="Forbidden"}', values: 1+1x20}
      - {series: 'usher_events_total{instance="a",outcome="unauthorized"}', values: 99+99x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="UsherEventsFailing"}', value: 1}]

  - name: waiting for pods to end is no error
    interval: 1m
    input_series:
      - {series: 'kube_lease_renew_time{lease="usher-sweep"}', values: 0+60x20}
      - {series: 'usher_events_total{instance="a",outcome="retry"}', values: 9+9x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: only the latest count of jobs holds, and not for ever
    interval: 1m
    input_series:
      - {series: 'usher_jobs{instance="a",state="Pending"}', values: "7"}
      - {series: 'usher_jobs{instance="a",state="Waiting",reason="ForeignWorkload"}', values: "1"}
      - {series: 'usher_jobs_counted_seconds{instance="a"}', values: "0"}
      - {series: 'usher_jobs{instance="b",state="Pending"}', values: _x2 3}
      - {series: 'usher_jobs_counted_seconds{instance="b"}', values: _x2 120}
    promql_expr_test:
      - expr: usher:jobs
        eval_time: 3m
        exp_samples: [{labels: 'usher:jobs{state="Pending"}', value: 3}]
      - {expr: "usher:jobs", eval_time: 20m, exp_samples: []}

  - name: a start and an eviction stall, until another replica counts them as over
    interval: 1m
    input_series:
      - {series: 'kube_lease_renew_time{lease="usher-sweep"}', values: 0+60x40}
      - {series: 'usher_jobs_counted_seconds{instance="a"}', values: 0+60x30}
      - {series: 'usher_stalled_seconds{instance="a",cause="starting",cluster_queue="q"}', values: 0+60x30}
      - {series: 'usher_stalled_seconds{instance="a",cause="evicting",cluster_queue="q"}', values: 0+60x30}
      - {series: 'usher_jobs_counted_seconds{instance="b"}', values: _x32 1920}
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="UsherJobHeldWithoutProgress"}', value: 1}]
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - {labels: '{alertname="UsherJobHeldWithoutProgress"}', value: 1}
          - {labels: '{alertname="UsherEvictionNotCompleting"}', value: 1}
      - expr: *firing
        eval_time: 33m
        exp_samples: []
