"""Reports scheduling gates other than Usher's. The scheduler skips a pod until its last gate is gone."""

from collections.abc import Sequence

from usher_cli.commands.explain.explanation import Summary
from usher_cli.console.output import first_few
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.reasons import ExplainReason
from usher_core.model import names
from usher_core.model.pod import Pod

_KUEUES_PREFIX = "kueue.x-k8s.io/"


def of_pod(pod: Pod) -> Summary | None:
    """Return a summary that names the pod's gates other than Usher's, or None if it has none."""
    return _summary("It has", [pod]) if _other_gates(pod) else None


def of_job(inspection: Inspection, *, with_quota_only: bool = False) -> Summary | None:
    """Return a summary that names the gates other than Usher's on the job's pods, or None if there are none.

    `with_quota_only` leaves out the pods that have Usher's gate too, since they wait for quota first.
    """

    def counts(pod: Pod) -> bool:
        return bool(_other_gates(pod)) and not (with_quota_only and pod.gated)

    if inspection.job.is_pod and counts(driver := Pod.model_validate(inspection.job.manifest)):
        return of_pod(driver)
    gated = [*filter(counts, _unscheduled(inspection))]
    if not gated:
        return None
    shown = first_few((pod.name for pod in gated), 3)
    return _summary(f"Its pods {shown} have" if gated[1:] else f"Its pod {shown} has", gated)


def _unscheduled(inspection: Inspection) -> list[Pod]:
    """Return the job's pods that have no node, read again because the rules keep only Usher's gate."""
    uids = {pod.metadata.uid for pod in inspection.pods or () if pod.awaits_node}
    if not uids:
        return []
    found = inspection.client.unscheduled_pods(inspection.namespace, inspection.pod_selector)
    return [pod for pod in found if pod.metadata.uid in uids]


def _other_gates(pod: Pod) -> set[str]:
    # Until a pod has quota, Kueue's topology gate is expected, and Usher may lift it with its own.
    expected = {names.QUOTA_GATE, names.TOPOLOGY_GATE} if pod.gated else set()
    return {gate["name"] for gate in pod.gates} - expected if pod.live else set()


def _summary(subject: str, pods: Sequence[Pod]) -> Summary:
    gates = {gate for pod in pods for gate in _other_gates(pod)}
    noun, it = ("gates", "them") if len(gates) > 1 else ("gate", "it")
    cause = f"{subject} the scheduling {noun} {first_few(map(repr, gates))}, which Usher does not remove."
    if gates == {names.TOPOLOGY_GATE}:
        remedy = (
            "Kueue removes it once it has placed the pod in its topology. If this lasts, see Kueue's log."
        )
    elif all(gate.startswith(_KUEUES_PREFIX) for gate in gates):
        remedy = f"Kueue removes {it}. If this lasts, run `usher doctor`: Kueue may be queueing the pod too."
    else:
        remedy = (
            f"A gated pod gets no node. Wait for the controller that added {it}, or look at that controller."
        )
    return Summary(ExplainReason.SCHEDULING_GATED, cause, remedy)
