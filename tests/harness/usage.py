"""Admissions that charge CPUs, and a clock for Usher that moves only when a test moves it."""

from collections import Counter
from datetime import timedelta

from usher_core.model.manifest import utc_now
from usher_core.model.view import Metadata
from usher_core.model.workload import Workload
from usher_core.rules.records.usage import used_by_job

_READERS = ("usher_core.engine.reconcile", "usher_core.engine.screening", "usher_core.sweep.run")


class Clock:
    def __init__(self, monkeypatch):
        self.now = utc_now().replace(microsecond=0)
        for module in (*_READERS, "usher_functions.routing", "usher_cli.commands.usage.command"):
            monkeypatch.setattr(f"{module}.utc_now", lambda: self.now)

    def advance(self, seconds):
        self.now += timedelta(seconds=seconds)


def admitted(clock, **cpus):
    """Return the options with which the scripted Kueue admits these pod sets at the clock's time."""
    usage = {name: {"cpu": str(count)} for name, count in cpus.items()}
    return {"usage": usage, "flavors": dict.fromkeys(cpus, "any"), "at": clock.now}


def used(ns, clock, name="job", *, with_workloads=True):
    """Return the job's CPU-seconds, by part."""
    stored = ns.workload(name) if with_workloads else None
    job, workload = (
        Metadata.model_validate(ns.job(name)["metadata"]),
        stored and Workload.model_validate(stored),
    )
    total = used_by_job(job, workload, [block.workload for block in ns.blocks()], clock.now)
    return dict(sum((Counter({key.part: amount}) for key, amount in total.items()), Counter()))
