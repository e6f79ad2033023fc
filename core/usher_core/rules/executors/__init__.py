"""Decides how gated executors get quota: in a slot of their job's guarantee, or of a block of extras.

`group` decides for a job's waiting executors and its blocks together, and `decide` for one executor that runs
or has ended. Neither reads the job. `claims` takes and frees slots, and `ungating` lets a pod run. `growth`
asks Kueue for the next block, at the priority that `shares` gives it, and `blocks` gives its quota back.
"""
