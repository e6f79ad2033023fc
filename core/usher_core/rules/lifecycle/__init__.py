"""Decides what happens to a job in each phase of its life. `rules.decide` picks the phase.

Read in the order of a job's life: `adopting`, `queueing`, `starting`, `running`, `finishing`. A job that must
give its quota back early goes through `releasing` and `stopping`, and a deleted one through `orphans`.
"""
