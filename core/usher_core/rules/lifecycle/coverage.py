"""Checks that a running job is still what its Workload was admitted for. It believes no mark on the job.

A restart by the operator, or an edit that keeps the shape, keeps the admission. An edit that changes the
shape or removes the placement stops the job, which is then queued again with a new Workload.
"""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.pod_set import shape_of
from usher_core.model.workload import Workload
from usher_core.rules import pods
from usher_core.rules.job import Job
from usher_core.rules.lifecycle.cause import Cause, Ending
from usher_core.rules.sizing.demand import Demand, has_quota_gate
from usher_core.rules.workload import placement

_RESHAPED = Cause(Ending.REPLACED, "an edit changed its counts, requests or placement")
_UNPLACED = Cause(Ending.REPLACED, "its spec lacks the placement that its admission requires")
_UNGATED = Cause(Ending.REPLACED, "it was not Usher that removed its scheduling gate")
_HIDDEN = Cause(Ending.REPLACED, "an edit changed the label by which its pods are found")
_REWRITTEN = Cause(
    Ending.FAILED_TO_START,
    "an admission policy or webhook rewrote the spec as Usher started it, so that the admission does not "
    "cover it. Have that policy keep the node selectors and tolerations that it finds",
)
_REVERTED = Cause(
    Ending.FAILED_TO_START,
    "something took the placement out of its spec soon after each of three starts. If that is a GitOps "
    "tool, have it ignore the fields that Usher manages",
)


def reason_to_stop(job: Job, workload: Workload, now: datetime) -> Cause | None:
    if job.start is None or job.start.admission != workload.admission_key:
        return _UNGATED if job.is_pod else _UNPLACED
    if job.is_pod:
        # A pod's placement cannot be edited, and each of its executors is charged at its real size.
        return None
    if isinstance(job.run_demand, Demand) and pods.why_hidden(job, job.run_demand):
        return _HIDDEN
    if covers(job, workload):
        return None
    # The first change of the spec since the record is the start, if any part of the start shows.
    landed = job.placed or names.PLACEMENT_ANNOTATION in job.metadata.annotations
    if landed and job.metadata.generation == job.start.job_generation + 1:
        return _REWRITTEN
    if job.start.intact_in(job.spec):
        return _RESHAPED
    return _lost_placement(job, workload, job.start.is_recent(now))


def covers(job: Job, workload: Workload) -> bool:
    if job.record is None or not job.record.intact_in(job.spec):
        return False
    # An unedited spec that sizes differently means that Usher's rules changed, which stops nothing.
    is_unedited = job.spec_digest == workload.admitted_spec
    # A record that was rebuilt from the job has no start time, and may hide an edit among its own values.
    if is_unedited and job.start and job.start.started_at:
        return True
    if _outgrows_original(job, workload):
        return False
    if is_unedited:
        return True
    if job.sizing_digest == workload.annotation(names.SIZING_INPUTS_ANNOTATION):
        return True
    shapes = (workload.admitted_shape, shape_of(workload.spec.pod_sets))
    return isinstance(job.run_demand, Demand) and job.run_demand.shape in shapes


def _outgrows_original(job: Job, workload: Workload) -> bool:
    """Whether the started spec asks for more than the user's own, or has lost its executors' gate.

    An edit can override what a start placed through another field, and leave the user's own spec as it was.
    """
    if not isinstance(job.run_demand, Demand):
        return False
    if not isinstance(job.placed_demand, Demand):
        return job.spec_digest != workload.admitted_spec
    if job.elastic and not _is_gated(job.placed_demand, workload):
        # New rules may call the same spec reserved. Its gate is then as it was.
        return job.spec_digest != workload.admitted_spec
    # An earlier Usher started a job on fewer pods than it asked for, and lowered its counts to match.
    caps = {p.name: n for p in workload.spec.pod_sets if (n := workload.granted.get(p.name, 0)) < p.count}
    allowed = {p.name: (caps.get(p.name, p.count), p.size) for p in job.run_demand.pod_sets}
    return any(
        p.name not in allowed or p.count > allowed[p.name][0] or p.size != allowed[p.name][1]
        for p in job.placed_demand.pod_sets
    )


def _is_gated(demand: Demand, workload: Workload) -> bool:
    """Whether the executors' template has Usher's gate and labels. The record omits copied ones."""
    template = demand.elastic.template if demand.elastic else {}
    labels = dig(template, "metadata", "labels") or {}
    return has_quota_gate(template) and placement.elastic_labels(workload).items() <= labels.items()


def _lost_placement(job: Job, workload: Workload, soon: bool) -> Cause:
    """Return the cause to stop a job whose placement was removed. The third quick loss fails its start.

    Each loss costs the job its Workload, so the count is a mark on the job. Without the mark, it starts anew.
    """
    this = workload.metadata.uid[:8]
    marked = job.metadata.annotations.get(names.LOST_PLACEMENTS_ANNOTATION, "").split()[:3] if soon else []
    earlier = [loss[:8] for loss in marked if loss != this]
    if len(earlier) >= 2:
        return replace(_REVERTED, marks={names.LOST_PLACEMENTS_ANNOTATION: ""})
    return replace(_UNPLACED, marks={names.LOST_PLACEMENTS_ANNOTATION: " ".join([*earlier, this])})
