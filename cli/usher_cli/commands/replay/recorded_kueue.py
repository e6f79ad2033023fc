"""Stands in for Kueue in a replay, by copying its recorded decisions to the Workloads that Usher made.

Nothing is scheduled here. The captured integration's writes, such as a release of quota, are left to Usher.
"""

from collections.abc import Callable
from contextlib import suppress

from usher_cli.commands.replay.counterparts import Counterpart, is_newer
from usher_cli.sandbox.job_status import condition, is_true, workload_of, workload_ref
from usher_core.client.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, RESOURCE_FLAVORS, WORKLOADS, Ref
from usher_core.model.workload import workload_name
from usher_functions.standalone.events import Verb

_DECISIONS = {
    ConditionType.QUOTA_RESERVED: "reserves quota",
    ConditionType.ADMITTED: "admits it",
    ConditionType.EVICTED: "evicts it",
}


class RecordedKueue:
    def __init__(self, cluster: Cluster, tell: Callable[[str], None]) -> None:
        self._cluster = cluster
        self._tell = tell
        self._captured: dict[str, Manifest] = {}
        self._live: dict[str, Manifest] = {}

    def change(self, verb: Verb, owner: Counterpart, captured: Manifest) -> tuple[Verb, Manifest] | None:
        """Copy a captured change to a job's Workload, and return the verb and the Workload to deliver.

        Return None if Usher has never had a Workload for that owner in the sandbox.
        """
        uid = captured["metadata"]["uid"]
        before, known = self._captured.get(uid), self._live.get(uid)
        live = self._workload_of(owner)
        if live is None or (known and known["metadata"]["uid"] != live["metadata"]["uid"]):
            return ("delete", known) if known else None
        if before is None or is_newer(captured, before):
            self._captured[uid] = captured
            deleted = verb == "delete" or dig(captured, "metadata", "deletionTimestamp")
            if deleted:
                self._tell("the Workload was deleted")
                self._cluster.delete(workload_ref(live), None)
                verb, live = "update", workload_of(self._cluster, owner.live) or live
            else:
                live = self.carry_status(before or {}, captured, self._carry_spec(before, captured, live))
        self._live[uid] = live
        return verb, live

    def _workload_of(self, owner: Counterpart) -> Manifest | None:
        if owner.ref.resource != PODS:
            return workload_of(self._cluster, owner.live)
        name = workload_name(owner.ref, owner.live["metadata"]["uid"])
        try:
            return self._cluster.get(Ref(WORKLOADS, owner.ref.namespace, name))
        except errors.NotFound:
            return None

    def _carry_spec(self, before: Manifest | None, after: Manifest, live: Manifest) -> Manifest:
        old, new = (before or {}).get("spec", {}), after.get("spec", {})
        patch = {}
        if new.get("active", True) != old.get("active", True):
            patch["active"] = new.get("active", True)
        # Under the same class, a new value is Kueue's push or an administrator's edit, and not Usher's.
        same_class = new.get("priorityClassRef") == old.get("priorityClassRef")
        if before and same_class and new.get("priority") not in (None, old.get("priority")):
            patch["priority"] = new["priority"]
        if not patch:
            return live
        self._tell("playing Kueue: sets " + ", ".join(f"spec.{key} to {patch[key]}" for key in patch))
        return self._cluster.patch(workload_ref(live), {"spec": patch}, None)

    def carry_status(self, before: Manifest, after: Manifest, live: Manifest) -> Manifest:
        """Copy the decisions that `after` has and `before` lacks to the live Workload, and return that."""
        made = [name for name in _DECISIONS if is_true(after, name) and not is_true(before, name)]
        if not made:
            return live
        status: Manifest = {}
        copied = list(made)
        if ConditionType.QUOTA_RESERVED in made:
            status["admission"] = dig(after, "status", "admission")
            self._ensure_flavors(status["admission"])
            # A reservation also clears an earlier eviction.
            copied += [ConditionType.EVICTED, ConditionType.PREEMPTED, ConditionType.REQUEUED]
        if checks := dig(after, "status", "admissionChecks"):
            status["admissionChecks"] = checks
        conditions = {c["type"]: c for c in dig(live, "status", "conditions") or ()}
        for name in copied:
            if found := condition(after, name):
                conditions[name] = {**found, "observedGeneration": _generation(found, after, live)}
        status["conditions"] = list(conditions.values())
        self._tell("playing Kueue: " + " and ".join(_DECISIONS[name] for name in made))
        return self._cluster.patch(workload_ref(live), {"status": status}, None, "status")

    def _ensure_flavors(self, admission: Manifest | None) -> None:
        assignments = dig(admission, "podSetAssignments") or ()
        for name in sorted({name for a in assignments for name in (dig(a, "flavors") or {}).values()}):
            flavor = {"apiVersion": RESOURCE_FLAVORS.api_version, "kind": RESOURCE_FLAVORS.kind}
            with suppress(errors.Conflict):
                self._cluster.create(RESOURCE_FLAVORS, {**flavor, "metadata": {"name": name}})
                self._tell(f"ResourceFlavor {name} is not in the capture: created with no node labels")


def _generation(decision: Manifest, captured: Manifest, live: Manifest) -> int:
    """Return the `observedGeneration` for a copied condition, since generations differ in the sandbox.

    A decision that Kueue made for an older shape of the Workload must look outdated here too.
    """
    seen = decision.get("observedGeneration")
    if isinstance(seen, int) and seen < _shape_generation(captured):
        return max(_shape_generation(live) - 1, 0)
    return int(live["metadata"]["generation"])


def _shape_generation(workload: Manifest) -> int:
    text = str(dig(workload, "metadata", "annotations", names.SHAPE_GENERATION_ANNOTATION))
    return int(text) if text.isdecimal() and len(text) < 20 else 0
