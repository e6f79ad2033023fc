"""Puts the objects that `record_elastic.py` recorded into a namespace, as if commit 2829f7a had run there.

The API server gives new UIDs, so whatever was derived from one is derived again. The formulas and keys
here are those of that commit, and must not follow the present code.
"""

import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path

from tests.upgrade.released import admission_key, requests_basis, workload_name
from usher_core.model.manifest import merge_patch
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS, Ref

RECORDED = json.loads(gzip.decompress(Path(__file__).with_name("2829f7a.json.gz").read_bytes()))

_GATE = {"name": "kueue-usher.dev/quota"}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


class Released:
    """One recorded state, which `load` stores in a namespace."""

    def __init__(self, ns, usher, state):
        self._ns, self._usher = ns, usher
        self._case = _moved_to_now(RECORDED[str(ns.jobs)][state])
        self._new_values = {self._case["namespace"]: ns.name}
        self.written = self._case["written"]
        """The job's spec as its user wrote it."""
        self.executors = self._case["executors"]
        """Pod names by role: `placed`, or an extra that is `running`, `admitted`, `waiting` or `evicted`."""

    def load(self):
        """Create each object to learn its UID, and then write the values that are derived from UIDs."""
        ns, case, job = self._ns, self._case, self._case["job"]
        ns.flavor(case["flavor"]["metadata"]["name"], **case["flavor"]["spec"])
        priority_class = case["priorityClass"]
        ns.workload_priority_class(priority_class["metadata"]["name"], priority_class["value"])

        # Each owner comes before what it owns, so that the references can name its new UID.
        pods = sorted(case["pods"], key=lambda pod: pod["metadata"]["labels"]["spark-role"] != "driver")
        objects = [(ns.kind.resource, job)] if job else []
        objects += [(PODS, pod) for pod in pods]
        objects += [(WORKLOADS, workload) for workload in case["workloads"]]
        objects += [(CONFIG_MAPS, config_map) for config_map in case["configMaps"]]
        created = [self._create(resource, manifest) for resource, manifest in objects]
        for (resource, manifest), stored in zip(objects, created, strict=True):
            self._complete(resource, stored, self._with_new_values(manifest))
        return self

    def request_executor(self, name):
        """Create one more executor exactly as the recorded driver does, and deliver its event."""
        pod = self._with_new_values(self._case["newExecutor"])
        stored = self._ns.create(PODS, name, _marks_and_owners(pod), spec=pod["spec"])
        assert self._usher.notify(stored, "add") == 204
        return name

    def _create(self, resource, recorded):
        manifest = self._with_new_values(recorded)
        fields = {key: manifest[key] for key in ("spec", "data") if key in manifest}
        if resource == PODS and manifest["metadata"].get("generation", 1) > 1:
            # The pod was ungated. A driver's start record counts on the generation that this added.
            fields["spec"] = fields["spec"] | {"schedulingGates": [_GATE]}
        elif resource == self._ns.kind.resource != PODS:
            fields["spec"] = self.written
        name = manifest["metadata"]["name"]
        stored = self._ns.create(resource, name, _marks_and_owners(manifest), **fields)
        uids = recorded["metadata"]["uid"], stored["metadata"]["uid"]
        old, new = (self._derived_from(uid, resource, recorded) for uid in uids)
        self._new_values.update(zip(old, new, strict=True))
        return stored

    def _derived_from(self, uid, resource, recorded):
        values = [uid, workload_name(resource, recorded["metadata"]["name"], uid, "ac4cd32")]
        if recorded is self._case["job"]:
            values.append(requests_basis(uid, self._case["podSets"]))
        if resource == WORKLOADS and (admission := recorded.get("status", {}).get("admission")):
            values.append(admission_key(uid, admission))
        return values

    def _complete(self, resource, stored, wanted):
        admin, metadata = self._ns.admin, wanted["metadata"]
        ref = Ref(resource, self._ns.name, metadata["name"])
        if patch := merge_patch(_marks_and_spec(stored), _marks_and_spec(wanted)):
            stored = admin.patch(ref, patch, None)
        if "status" in wanted and wanted["status"] != stored.get("status"):
            admin.patch(ref, {"status": wanted["status"]}, None, "status")
        generations = stored["metadata"].get("generation"), metadata.get("generation")
        assert generations[0] == generations[1], f"{ref}: start records and admissions name its generation"

    def _with_new_values(self, manifest):
        text = json.dumps(manifest)
        for old, new in self._new_values.items():
            text = text.replace(old, new)
        return json.loads(text)


def _moved_to_now(case):
    """Shift every time as if the recording had just ended, so that no timer has run out."""
    age = datetime.now(UTC) - datetime.fromisoformat(case["recordedAt"])

    def shifted(match):
        return f"{datetime.fromisoformat(match[0]) + age:%Y-%m-%dT%H:%M:%S}"

    return json.loads(_TIME.sub(shifted, json.dumps(case)))


def _marks_and_owners(manifest):
    kept = ("labels", "annotations", "finalizers", "ownerReferences")
    return {key: value for key, value in manifest["metadata"].items() if key in kept}


def _marks_and_spec(manifest):
    return {"metadata": _marks_and_owners(manifest), "spec": manifest.get("spec", {})}
