"""Creates the MutatingAdmissionPolicy that ungates a running job's new executors once Usher is gone."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from usher_cli.commands.uninstall.elastic_runs import GATES, Run
from usher_cli.installation.ungating_policies import binding_of, metadata_for, policy_name
from usher_core.client.cluster import Cluster
from usher_core.model import names
from usher_core.model.errors import Conflict, Forbidden, NotFound, Refused
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, Ref, Resource

LOADING_SECONDS = 10
"""How long to wait for a change of policy to take effect. The API server loads them about once a second."""
POLL_SECONDS = 0.2
_GATE = {"name": names.QUOTA_GATE}


def ref_for(run: Run, policies: Resource) -> Ref:
    return Ref(policies, "", policy_name(run.job))


def leave(cluster: Cluster, run: Run, policies: Resource) -> None:
    ref = ref_for(run, policies)
    specs = {ref: _spec(run), binding_of(ref): {"policyName": ref.name}}
    if not run.job.is_pod:
        job = run.job.ref
        specs[ref]["paramKind"] = {"apiVersion": job.resource.api_version, "kind": job.resource.kind}
        param = {"name": job.name, "namespace": job.namespace, "parameterNotFoundAction": "Allow"}
        specs[binding_of(ref)]["paramRef"] = param
    for target, spec in specs.items():
        manifest = {
            "apiVersion": policies.api_version,
            "kind": target.resource.kind,
            "metadata": metadata_for(run.job, run.workload_uid),
            "spec": spec,
        }
        # An existing policy is kept, since it was made while the Workload still named the flavor.
        with suppress(Conflict):
            cluster.create(target.resource, manifest)


def not_in_effect(cluster: Cluster, runs: Sequence[Run]) -> list[Run]:
    """Wait for the runs' policies to take effect, and return the runs whose policy has not.

    Where no pod can be tried, as under a strict pod policy, this waits the whole time and assumes success.
    """
    deadline = time.monotonic() + LOADING_SECONDS
    while True:
        outcomes = [(run, _is_unserved(cluster, run)) for run in runs]
        runs = [run for run, unserved in outcomes if unserved is not False]
        if not runs or time.monotonic() > deadline:
            return [run for run, unserved in outcomes if unserved]
        time.sleep(POLL_SECONDS)


def is_created_gated(cluster: Cluster, namespace: str, labels: Mapping[str, str]) -> bool:
    return _GATE in (_try_pod(cluster, namespace, labels, []) or {}).get("schedulingGates", ())


def _try_pod(
    cluster: Cluster, namespace: str, labels: Mapping[str, str], gates: Sequence[Manifest]
) -> Manifest | None:
    """Return the spec that a pod with these labels and gates gets in a dry run, or None if it is refused."""
    probe = {
        "metadata": {"namespace": namespace, "generateName": "usher-probe-", "labels": dict(labels)},
        "spec": {"containers": [{"name": "probe", "image": "none"}], "schedulingGates": list(gates)},
    }
    with suppress(Forbidden, NotFound, Refused):
        return dict(cluster.create(PODS, probe, dry_run=True)["spec"])
    return None


def _is_unserved(cluster: Cluster, run: Run) -> bool | None:
    """Return whether a new executor would stay gated or lack its placement, or None if that is unknown."""
    labels = {names.GUARANTEE_LABEL: run.job.workload_name}
    spec = _try_pod(cluster, run.job.ref.namespace, labels, [] if run.job.is_pod else [_GATE])
    if spec is None:
        return None
    has_placement = run.placement.node_selector.keys() <= spec.get("nodeSelector", {}).keys()
    return _GATE in spec.get("schedulingGates", ()) or not has_placement


def _spec(run: Run) -> Manifest:
    of_this_job = {"key": names.GUARANTEE_LABEL, "operator": "In", "values": list(run.job.workload_names)}
    return {
        # A pod on which the policy fails stays gated, which the probe shows and `--wait` can still repair.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": run.job.ref.namespace}},
            "objectSelector": {"matchExpressions": [of_this_job]},
            "resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
        },
        # A driver pod's executors got their gate from a policy that is gone, and still need their placement.
        "matchConditions": [] if run.job.is_pod else _conditions(run),
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _patch(run)}}],
    }


def _conditions(run: Run) -> list[Manifest]:
    """Return the conditions that limit the policy to gated pods, and end it when Usher has the job again.

    However Usher comes back, it marks the job. The marks that the uninstall has yet to remove differ from
    those: they record a start, and a new start would change the job's generation.
    """
    gated = f"object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{names.QUOTA_GATE}')"
    unmarked = f"!params.metadata.?labels[?'{names.STATE_LABEL}'].hasValue()"
    same_start = (
        f"params.metadata.generation == {run.job.manifest['metadata']['generation']}"
        f" && params.metadata.?annotations[?'{names.PLACEMENT_ANNOTATION}'].hasValue()"
    )
    return [
        {"name": "gated", "expression": gated},
        {"name": "usher-is-gone", "expression": f"{unmarked} || ({same_start})"},
    ]


def _patch(run: Run) -> str:
    """Return `ungating_patch` as a JSON patch in CEL. An apply configuration may not change these fields."""
    placement = run.placement
    others = f"object.spec.?schedulingGates.orValue([]).filter(gate, !(gate.name in {list(GATES)}))"
    steps = [
        f"has(object.spec.nodeSelector) ? [] : {_add('/spec/nodeSelector', '{}')}",
        f"has(object.spec.tolerations) ? [] : {_add('/spec/tolerations', '[]')}",
    ]
    for key, value in placement.node_selector.items():
        added = _add(f"/spec/nodeSelector/{key.replace('/', '~1')}", json.dumps(value))
        steps.append(f"object.spec.?nodeSelector[?{json.dumps(key)}].hasValue() ? [] : {added}")
    for toleration in placement.tolerations:
        fields = (f"{json.dumps(key)}: dyn({json.dumps(value)})" for key, value in toleration.items())
        steps.append(_add("/spec/tolerations/-", f"{{{', '.join(fields)}}}"))
    # A driver pod's executors have a gate only once Usher is back, and must then keep it.
    if not run.job.is_pod:
        steps.append(_add("/spec/schedulingGates", f"{others}.map(gate, {{'name': gate.name}})"))
    return " + ".join(f"({step})" for step in steps)


def _add(path: str, value: str) -> str:
    return f"[JSONPatch{{op: 'add', path: {json.dumps(path)}, value: {value}}}]"
