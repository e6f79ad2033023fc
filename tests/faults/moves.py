"""What the user, Kueue and the operator can do next to a job. Each move is (weight, name, function)."""

import json
from functools import partial
from uuid import uuid4

from tests.faults.promises import REWRITE_LABEL, admissible, deleting, has_quota, is_true, uid
from tests.faults.rig import CLASSES, SIZES
from usher_core.model import names
from usher_core.model.manifest import dig

# What a user may say on a job. The values in OBSTACLES keep it out of the queue, and none may stop a run.
WISHES = {
    ("annotations", names.MIN_EXECUTORS_ANNOTATION): ("1", "0", "100", "many"),
    ("annotations", names.ADMISSION_GATES_ANNOTATION): ("example.com/approval",),
    ("annotations", names.PREBUILT_WORKLOAD_KEY): ("theirs",),
    ("annotations", f"{names.PROVISIONING_PREFIX}maxRunDurationSeconds"): ("60", "600"),
    ("labels", names.MAX_EXEC_TIME_LABEL): ("3600", "soon"),
    ("labels", REWRITE_LABEL): ("true",),
}
OBSTACLES = ("0", "100", "many", "example.com/approval", "theirs", "soon")
_FORGERIES = {
    names.STATE_LABEL: [state.value for state in names.State],
    names.AWAITS_LABEL: ["PriorityClass"],
    names.FENCE_LABEL: ["1"],
    # A higher one only keeps its own job out of the queue.
    names.FORMAT_LABEL: ["1", "none"],
    names.FAILED_START_ANNOTATION: ["other It failed.", " "],
    names.MESSAGE_ANNOTATION: ["All is well."],
    names.REASONS_ANNOTATION: ["[", '[{"reason":"Deactivated","cause":"It is."}]'],
    names.REQUESTS_ANNOTATION: ['{"cpu":"0"}', "["],
    names.REQUESTS_BASIS_ANNOTATION: ["0" * 20],
    names.PLACEMENT_ANNOTATION: ["not a record", '{"admission":"","placed":{},"replaced":{}}'],
    names.LOST_PLACEMENTS_ANNOTATION: ["one two"],
    names.MEASURED_SIZE_ANNOTATION: ['other {"cpu": "9"}', "["],
}
assert _FORGERIES.keys() == {*names.MARK_LABELS, *names.MARK_ANNOTATIONS}


def choose(job, random):
    """A move and its name. Those that take the job further are the likeliest."""
    moves = [(12, name, move) for name, move in duties(job).items()]
    if job.uid is None:
        moves.append((20, "create", partial(job.arrive, 2, random.choice([None, *CLASSES]))))
    else:
        manifest, workload = job.manifest(), job.workload()
        moves += _classes(job.rig, random) + _kueue(job, workload, random) + _operator(job, manifest)
        moves += _user(job, manifest, workload, random) + _tenant(job, manifest, random)
    ((_, name, move),) = random.choices(moves, [weight for weight, *_ in moves])
    return name, move


def duties(job):
    """What the operator and the garbage collector will do sooner or later."""
    due = {}
    for job_uid in job.pods:
        if job_uid != job.uid or job.phase not in ("submitted", "hung", "running"):
            due["remove pods"] = partial(job.reap, job_uid)
    # An operator does one thing at a time for each name.
    if job.submitting:
        due["finish submitting"] = job.finish_submit
    elif job.uid:
        due |= _next_status(job, job.manifest())
    return due


def _next_status(job, manifest):
    if job.rig.operator.statuses.would_invalidate(manifest):
        return {"notice the edit": job.notice_edit}
    if job.over:
        return {}
    if job.rig.ns.kind.observe(manifest).suspended:
        return {} if job.phase in (None, "stopped") else {"answer the hold": job.wind_down}
    if job.phase == "hung":
        # Only the user's own write can have done that. The judge sees to Usher's.
        return {"the user frees the operator": partial(job.patch, {"spec": {"arguments": [str(uuid4())]}})}
    if job.phase == "submitted":
        return {"add the workers": job.add_workers}
    return {} if job.uid in job.pods else {"begin submitting": job.begin_submit}


def _operator(job, manifest):
    if job.phase != "running" or job.rig.operator.statuses.would_invalidate(manifest):
        return []
    return [(1.5, "restart", partial(job.report, "restarting")), (1, "finish", job.conclude)]


def _classes(rig, random):
    def toggle_access():
        rig.classes_unreadable ^= True

    name = random.choice(list(CLASSES))
    return [
        (0.2 if name in rig.classes else 3, f"toggle {name}", partial(rig.toggle_class, name)),
        (3 if rig.classes_unreadable else 0.2, "toggle access to classes", toggle_access),
    ]


def _kueue(job, workload, random):
    if workload is None or deleting(workload) or is_true(workload, "Finished"):
        return []
    active, cached, pool = (
        workload["spec"].get("active", True),
        job.cached,
        random.choice(["spot", "on-demand"]),
    )
    behind = uid(cached) == uid(workload) and admissible(cached) and not has_quota(workload)
    return [
        (20 * admissible(workload), f"admit on {pool}", partial(job.admit, None, pool)),
        (10 * behind, "admit from a stale cache", partial(job.admit, cached)),
        (2.5 * has_quota(workload), "evict", job.evict),
        (0.4 if active else 5, "deactivate" if active else "activate", partial(job.set_active, not active)),
    ]


def _user(job, manifest, workload, random):
    def recreate():
        job.depart()
        return job.arrive(job.workers, job.priority)

    workers, queue = random.choice(SIZES), random.choice(["team", "other"])
    priority, pool = random.choice([None, *CLASSES]), random.choice([None, "dedicated"])
    suspended = job.rig.ns.kind.observe(manifest).suspended
    # A finished job without a queue is no longer Usher's, and an edit could run it again.
    in_reach = suspended or bool(job.queue)
    return [
        (1.2 * in_reach, f"resize to {workers}", partial(job.resize, workers)),
        (0.6 * in_reach, f"pin to {pool}", partial(job.pin, pool)),
        (0.6 * in_reach, "edit harmlessly", partial(job.patch, {"spec": job.rig.ns.jobs.harmless_edit()})),
        (0.7 if job.queue else 4, f"move to {queue}", partial(job.move_to, queue)),
        (0.3 * (job.has_quota() or suspended), "remove the queue label", partial(job.move_to, None)),
        (0.8, f"prioritize as {priority}", partial(job.prioritize, priority)),
        (0.8 * (not suspended), "suspend", job.suspend),
        (2 if job.over else 0.2, "delete", job.depart),
        (4 if job.over else 0.3, "recreate", recreate),
        (0.5 if workload else 0, "delete the Workload", job.delete_workload),
        *_wishes(job, random),
    ]


def _wishes(job, random):
    for (section, key), values in WISHES.items():
        value = random.choice(values)
        # These would make an application elastic, which has histories of its own.
        is_application = job.rig.ns.jobs.workers == "executor"
        if is_application and key == names.MIN_EXECUTORS_ANNOTATION and value in ("0", "1"):
            value = "100"
        yield 0.25, f"set {key} to {value}", partial(job.set, section, key, value)
        if wish := job.wishes.get(key):
            yield 3 if wish in OBSTACLES else 0.5, f"remove {key}", partial(job.set, section, key, None)


def _tenant(job, manifest, random):
    """No mark, whether lost or forged, may change an outcome."""
    key = random.choice([*_FORGERIES, names.STATE_LABEL])
    value = random.choice([None, random.choice(_FORGERIES[key])])
    section = "labels" if key in names.MARK_LABELS else "annotations"
    stripped = {
        "labels": dict.fromkeys(names.MARK_LABELS),
        "annotations": dict.fromkeys(names.MARK_ANNOTATIONS),
    }
    other = job.rig.tracked[random.choice(list(job.rig.tracked))]
    moves = [
        (2.5, f"set {key} to {value}", partial(job.set, section, key, value)),
        (0.6, "remove every mark", partial(job.patch, {"metadata": stripped})),
        (0.4 * bool(other.uid), f"copy the marks of {other.name[-5:]}", partial(_copy_marks, job, other)),
    ]
    record = dig(manifest, "metadata", "annotations", names.PLACEMENT_ANNOTATION) or ""
    if job.queue and job.has_quota() and '"pool"' in record:
        workers = random.choice(SIZES)
        moves += [
            (0.5, "pin, and forge the record to match", partial(_pass_off_a_pin, job, record)),
            (0.3, "pin, and remove the record", partial(job.pin, "dedicated", **_marked(None))),
            (0.4, f"resize to {workers}, as if placed", partial(_pass_off_a_resize, job, record, workers)),
        ]
    return moves


def _copy_marks(job, other):
    """As a manifest does that was exported from the cluster."""
    theirs = other.manifest()["metadata"]
    keys = {"labels": names.MARK_LABELS, "annotations": names.MARK_ANNOTATIONS}
    return job.patch(
        {"metadata": {part: {key: dig(theirs, part, key) for key in keys[part]} for part in keys}}
    )


def _pass_off_a_pin(job, record):
    forged = record.replace('"pool":"spot"', '"pool":"dedicated"').replace('"on-demand"', '"dedicated"')
    return job.pin("dedicated", **_marked(forged))


def _pass_off_a_resize(job, record, workers):
    forged, resized = json.loads(record), job.rig.ns.jobs.resized
    for part, count in (("placed", workers), ("replaced", job.workers)):
        for field, value in resized(count).items():
            forged[part][field] = forged[part].get(field, {}) | value
    return job.resize(workers, **_marked(json.dumps(forged, separators=(",", ":"))))


def _marked(record):
    return {"annotations": {names.PLACEMENT_ANNOTATION: record}}
