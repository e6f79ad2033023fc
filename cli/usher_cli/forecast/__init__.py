"""Predicts what Kueue's scheduler will do with a Workload, for `explain`, `plan` and `wait`."""
