"""Decides what a job's Workload contains, and what its admission adds to the job's pods.

Start at `workload_spec`, which builds a Workload, and at `workload_writes`, which changes one. Most other
modules are named for what they decide, such as `priority`, `charge` and `placement`.
"""
