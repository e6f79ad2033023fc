"""Runs the functions without Knative, in the Deployment that `usher install --without-knative` makes.

`__main__` starts the `function_server`, a `feed` of events for it, and the `probes`. In the feed, a `source`
turns watches into `events`, and a `broker` delivers them. `usher serve` uses the same parts.
"""
