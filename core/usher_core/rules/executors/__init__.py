"""Decides what happens to one gated executor: it gets a slot of the guarantee, or is queued as an extra.

Start at `decide`, which never reads the job and so costs the same in a job of any size. `claims` takes and
frees slots, `extras` manages an executor's own Workload, and `ungating` lets the pod run.
"""
