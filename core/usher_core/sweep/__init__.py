"""Visits many jobs: all of them, to repair what lost events left, or those that a changed class affects.

Start reading at `run`. It takes the jobs of a `scope` in the order of `listing`, which reads them through
`paging`. It screens each job against an `index` of its page, and reconciles the job unless it is settled.
`health` then judges whether Usher works, and `lease` stores that verdict and where the next request goes on.
"""
