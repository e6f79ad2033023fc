"""Decides which pod sets a job asks Kueue for, and refuses those that could not work. It reads nothing.

Start at `demand.demand_of`.
"""
