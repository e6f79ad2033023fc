"""Puts the objects that `record.py` recorded into a namespace, as if a released version had run there.

The API server gives new UIDs, so whatever was derived from one is derived again. The formulas and keys
here are those of those versions, and must not follow the present code.
"""

import gzip
import hashlib
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.faults.rig import EXHAUSTIVE
from usher_core.model.manifest import merge_patch
from usher_core.model.resources import WORKLOADS

_FENCE = "kueue-usher.dev/fence"
_HASH_DIGITS = {"9f09e4a": 5, "ac4cd32": 16}


def _recorded():
    """By kind and state. No two commits have a state of the same name."""
    cases = {}
    for commit in _HASH_DIGITS:
        stored = json.loads(gzip.decompress(Path(__file__).with_name(f"{commit}.json.gz").read_bytes()))
        for kind, states in stored.items():
            cases.setdefault(kind, {}).update({state: c | {"commit": commit} for state, c in states.items()})
    return cases


RECORDED = _recorded()


def cases_of(recordings, states, kinds, sampled):
    """Parametrizes a test by kind and recorded state. A sample has every state, for one kind in turn."""
    cases = []
    for number, state in enumerate(states):
        having = [jobs for jobs in kinds if state in recordings[str(jobs)]]
        if sampled and not EXHAUSTIVE:
            having = [having[number % len(having)]]
        cases += [(jobs, state) for jobs in having]
    return pytest.mark.parametrize(("jobs", "state"), cases, ids=str)


def workload_name(resource, name, uid, commit="9f09e4a"):
    digits = _HASH_DIGITS[commit]
    suffix = hashlib.sha1("\n".join((resource.kind, resource.group, name, uid)).encode()).hexdigest()[:digits]
    return f"{f'{resource.kind.lower()}-{name}'[: 62 - digits].rstrip('.')}-{suffix}"


def admission_key(workload_uid, admission):
    assignments = admission["podSetAssignments"]
    granted, flavors = {a["name"]: a["count"] for a in assignments}, [a["flavors"] for a in assignments]
    return _digest([workload_uid, admission["clusterQueue"], granted, flavors])


def requests_basis(job_uid, pod_sets):
    return _digest([job_uid, *pod_sets])


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:20]


def load(ns, operator, state):
    """Returns the spec as the job's user wrote it."""
    # Everything has just happened, so that no timer has run out.
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    case = json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", now, json.dumps(RECORDED[str(ns.jobs)][state])))
    job, workload, renamed = case["job"], case["workload"], {}
    if job:
        job_uid = ns.create(ns.kind.resource, "job", spec=case["written"])["metadata"]["uid"]
        old, new = (_derived_from_the_job(ns, case, uid) for uid in (job["metadata"]["uid"], job_uid))
        renamed = dict(zip(old, new, strict=True))
    if workload:
        workload = _with_new_values(workload, renamed)
        stored = _store_workload(ns, workload)
        if admission := case["lastAdmission"]:
            old, new = (admission_key(w["metadata"]["uid"], admission) for w in (workload, stored))
            renamed[old] = new
            # From ac4cd32 on, the Workload has a record of the start too.
            annotations = _with_new_values(workload, renamed)["metadata"]["annotations"]
            stored = ns.edit_workload({"metadata": {"annotations": annotations}})
        if job and job["metadata"]["labels"].get(_FENCE) == workload["metadata"]["resourceVersion"]:
            job = _with_fence(job, stored["metadata"]["resourceVersion"])
    if job:
        _store_job(ns, _with_new_values(job, renamed))
    annotations = {"kueue.x-k8s.io/workload": workload["metadata"]["name"]} if workload else {}
    for role in case["podRoles"]:
        operator.add_pods("job", role, 1, annotations=annotations)
    return case["written"]


def _derived_from_the_job(ns, case, uid):
    name = workload_name(ns.kind.resource, "job", uid, case["commit"])
    return [uid, name, requests_basis(uid, case["podSets"])]


def _with_new_values(manifest, renamed):
    text = json.dumps(manifest)
    for old, new in renamed.items():
        text = text.replace(old, new)
    return json.loads(text)


def _with_fence(job, version):
    return job | {"metadata": job["metadata"] | {"labels": job["metadata"]["labels"] | {_FENCE: version}}}


def _store_workload(ns, workload):
    metadata, spec = workload["metadata"], workload["spec"]
    kept = {key: metadata.get(key) for key in ("labels", "annotations", "finalizers", "ownerReferences")}
    deleting = "deletionTimestamp" in metadata
    # Admissions name the generation. Each flip of `active` adds one, and so does a deletion.
    flips = metadata["generation"] - 1 - deleting
    active = spec["active"] ^ (flips % 2 == 1)
    stored = ns.create(WORKLOADS, metadata["name"], kept, spec=spec | {"active": active})
    for _ in range(flips):
        stored = ns.edit_workload({"spec": {"active": not stored["spec"]["active"]}})
    if "status" in workload:
        ns.admin.patch(ns.workload_ref(), {"status": workload["status"]}, None, "status")
    if deleting:
        ns.admin.delete(ns.workload_ref(), None)
    return ns.workload()


def _store_job(ns, job):
    marks = {key: job["metadata"].get(key) for key in ("labels", "annotations")}
    spec = merge_patch(ns.job()["spec"], job["spec"])
    ns.admin.patch(ns.ref(), {"metadata": marks, "spec": spec}, None)
    if "status" in job:
        ns.admin.patch(ns.ref(), {"status": job["status"]}, None, "status")
