"""What Kueue's scheduler will do with a Workload, worked out for `explain` and `plan`."""
