"""A waiting job that is a pod, and whose executors' sizes are still in its ConfigMaps."""

from datetime import datetime, timedelta

from usher_core.model.kind import InvalidJob, is_pod_kind
from usher_core.model.manifest import Manifest
from usher_core.model.names import Action, Reason, State
from usher_core.model.notice import Notice, Report
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.rules.job import Job
from usher_core.rules.lifecycle import validation
from usher_core.rules.reporting import marks
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent, Done, Get, Step, Write

# spark-submit creates the ConfigMaps after the pod, and no event tells of that.
_EXPECTED_WITHIN = timedelta(seconds=30)
_FORBIDDEN = Notice(
    Reason.SPARK_SETTINGS_UNREADABLE,
    "Usher is forbidden to read the ConfigMap that says how large its executors are",
    "Have an administrator run `usher install --spark-submit`",
)


def read_sizes(snapshot: Snapshot, job: Job, now: datetime) -> Step | None:
    """Copy the executors' sizes from a waiting driver pod's ConfigMaps onto it. Return None if not needed."""
    kind = job.kind
    if not (is_pod_kind(kind) and job.progress.suspended and (needed := kind.config_maps(job.manifest))):
        return None
    found: list[Manifest] = []
    for name in needed:
        ref = Ref(CONFIG_MAPS, job.metadata.namespace, name)
        answer = snapshot.get(Get(ref, dict))
        if isinstance(answer, Absent):
            return _wait_for(snapshot, job, ref, answer, now)
        found.append(answer)
    try:
        sized = kind.with_sizes(job.manifest, found)
    except InvalidJob as invalid:
        return marks.publish(snapshot, job, validation.failure(Notice.of(invalid)), now)
    if refusal := snapshot.refusals.get(Action.NOTE_SIZES):
        cause = f"The API server refuses the annotation with its executors' sizes: {refusal}"
        problem = Notice(Reason.SCHEDULING_FAILURE, cause, refused=Action.NOTE_SIZES)
        return marks.publish(snapshot, job, validation.failure(problem), now)
    return Write(Action.NOTE_SIZES, marks.patch_to(job, sized), refusable=True)


def _wait_for(snapshot: Snapshot, job: Job, config_map: Ref, answer: Absent, now: datetime) -> Step:
    if answer is Absent.FORBIDDEN:
        return marks.publish(snapshot, job, Report.of(State.WAITING, _FORBIDDEN), now)
    if now < (job.metadata.creation_timestamp or now) + _EXPECTED_WITHIN:
        return Done(look_again=True, detail="spark-submit has yet to create its ConfigMap.")
    cause, remedy = f"Its {config_map} does not exist", "If spark-submit has failed, delete this pod"
    missing = Notice(Reason.SPARK_SETTINGS_UNREADABLE, cause, remedy)
    return marks.publish(snapshot, job, Report.of(State.WAITING, missing), now)
