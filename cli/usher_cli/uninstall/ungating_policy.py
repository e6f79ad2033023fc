"""Has the API server ungate the executors that a run creates once Usher is gone."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from usher_cli.common.ungating_policies import binding_of, metadata_for, policy_name
from usher_cli.uninstall.executors import GATES, Run
from usher_core.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Conflict, Forbidden, NotFound, Refused
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, Ref, Resource

LOADING_SECONDS = 10
"""The API server loads policies about once a second."""
POLL_SECONDS = 0.2
_GATE = {"name": names.QUOTA_GATE}


def ref_for(run: Run, policies: Resource) -> Ref:
    return Ref(policies, "", policy_name(run.job))


def leave(cluster: Cluster, run: Run, policies: Resource) -> None:
    ref = ref_for(run, policies)
    specs = {ref: _spec(run), binding_of(ref): {"policyName": ref.name}}
    for target, spec in specs.items():
        manifest = {
            "apiVersion": policies.api_version,
            "kind": target.resource.kind,
            "metadata": metadata_for(run.job, run.workload_uid),
            "spec": spec,
        }
        # One that exists was made while the Workload still told the flavor.
        with suppress(Conflict):
            cluster.create(target.resource, manifest)


def not_in_effect(cluster: Cluster, runs: Sequence[Run]) -> list[Run]:
    """Waits for the policies. Where no pod can be tried, as under a strict pod policy, it waits in full."""
    deadline = time.monotonic() + LOADING_SECONDS
    while True:
        outcomes = [(run, _stays_gated(cluster, run)) for run in runs]
        runs = [run for run, gated in outcomes if gated is not False]
        if not runs or time.monotonic() > deadline:
            return [run for run, gated in outcomes if gated]
        time.sleep(POLL_SECONDS)


def is_created_gated(
    cluster: Cluster, namespace: str, labels: Mapping[str, str], gates: Sequence[Manifest] = ()
) -> bool | None:
    """By a dry run. None if the pod is refused."""
    probe = {
        "metadata": {"namespace": namespace, "generateName": "usher-probe-", "labels": dict(labels)},
        "spec": {"containers": [{"name": "probe", "image": "none"}], "schedulingGates": list(gates)},
    }
    with suppress(Forbidden, NotFound, Refused):
        return _GATE in cluster.create(PODS, probe, dry_run=True)["spec"].get("schedulingGates", ())
    return None


def _stays_gated(cluster: Cluster, run: Run) -> bool | None:
    labels = {names.GUARANTEE_LABEL: run.job.workload_name}
    return is_created_gated(cluster, run.job.ref.namespace, labels, [_GATE])


def _spec(run: Run) -> Manifest:
    guarantee = {"key": names.GUARANTEE_LABEL, "operator": "In", "values": list(run.job.workload_names)}
    gated = f"object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{names.QUOTA_GATE}')"
    return {
        # A pod that it fails on stays gated, which the probe shows and `--wait` can still repair.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": run.job.ref.namespace}},
            "objectSelector": {"matchExpressions": [guarantee]},
            "resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
        },
        # A driver pod's executors got their gate from a policy that is gone, and still need their placement.
        "matchConditions": [] if run.job.is_pod else [{"name": "gated", "expression": gated}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _patch(run)}}],
    }


def _patch(run: Run) -> str:
    """What `ungating_patch` does, in CEL. An apply configuration may change none of these fields."""
    placement = run.placement
    others = f"object.spec.?schedulingGates.orValue([]).filter(gate, !(gate.name in {list(GATES)}))"
    steps = [
        _add("/spec/schedulingGates", f"{others}.map(gate, {{'name': gate.name}})"),
        f"has(object.spec.nodeSelector) ? [] : {_add('/spec/nodeSelector', '{}')}",
        f"has(object.spec.tolerations) ? [] : {_add('/spec/tolerations', '[]')}",
    ]
    for key, value in placement.node_selector.items():
        added = _add(f"/spec/nodeSelector/{key.replace('/', '~1')}", json.dumps(value))
        steps.append(f"object.spec.?nodeSelector[?{json.dumps(key)}].hasValue() ? [] : {added}")
    for toleration in placement.tolerations:
        fields = (f"{json.dumps(key)}: dyn({json.dumps(value)})" for key, value in toleration.items())
        steps.append(_add("/spec/tolerations/-", f"{{{', '.join(fields)}}}"))
    if run.job.is_pod:
        # By this label a later installation would gate it again, for a Workload that is gone.
        label = f"/metadata/labels/{names.GUARANTEE_LABEL.replace('/', '~1')}"
        steps.append(f"[JSONPatch{{op: 'remove', path: '{label}'}}]")
    return " + ".join(f"({step})" for step in steps)


def _add(path: str, value: str) -> str:
    return f"[JSONPatch{{op: 'add', path: {json.dumps(path)}, value: {value}}}]"
