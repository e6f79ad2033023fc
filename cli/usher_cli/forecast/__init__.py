"""Predicts what Kueue's scheduler will do with a Workload, for `explain`, `plan` and `wait`.

A forecast follows Kueue's own steps: it counts the requests, chooses flavors, finds the quota available in
the tree of cohorts, and looks for Workloads to preempt. What it cannot see becomes one of its `doubts`:

- Without the other queues of the cohort, only the queue's own borrowing limit can prove `Never`.
- A ResourceFlavor, a Topology or a Namespace that cannot be read is assumed to allow the job.
- Hidden Workloads are counted from their ClusterQueue's status, and are never chosen for preemption.
- Without Kueue's ConfigMap, Kueue's defaults are assumed.
- Nodes are not read, so room in a topology is not counted.
- Preemption between queues under `fairSharing` is not worked out.

Kueue's alpha features `PriorityBoost` and `ConcurrentAdmission` are left out, and raise no doubt.
"""
