"""Parses the annotations in which Usher records a run on the job's Workload, out of its owner's reach.

Start at `start`, which records what a start changed in the job. `guarantee` combines that record with the
`slots` and the `losses` of an elastic run.
"""
