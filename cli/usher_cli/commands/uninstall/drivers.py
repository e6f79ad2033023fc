"""Handles driver pods that are jobs. A driver cannot stay suspended: its spark-submit would wait for ever."""

import time
from collections.abc import Iterable
from contextlib import suppress

from usher_cli.commands.uninstall.ungating_policy import LOADING_SECONDS, POLL_SECONDS, is_created_gated
from usher_cli.inspection.label_selectors import namespaces_matching
from usher_cli.installation.pod_policies import SPARK_PODS_POLICY
from usher_cli.installation.ungating_policies import binding_of
from usher_core.client.cluster import Cluster
from usher_core.kinds import DRIVER_POD, spark
from usher_core.model import names
from usher_core.model.errors import Forbidden
from usher_core.model.kind import InvalidJob, Placement
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import Ref, Resource
from usher_core.rules.job import Job


def waits(job: Job) -> bool:
    return job.is_pod and job.progress.suspended and not (job.progress.finished or job.deleting)


def started(driver: Manifest, workload: str) -> Manifest:
    """Return the driver without its gate, and with the settings of a start in its annotations.

    The driver passes its Workload's name on to its executors, by which a later installation knows them.
    """
    placement = Placement(annotations={names.WORKLOAD_ANNOTATION: workload})
    with suppress(InvalidJob):
        driver = DRIVER_POD.with_placement(driver, {spark.DRIVER: placement})
    return DRIVER_POD.with_suspend(driver, False)


def gating_bindings(cluster: Cluster, policies: Resource | None, namespace: str) -> list[str]:
    """Return the bindings that still gate new Spark pods in the namespace, or in any if it is empty."""
    if policies is None:
        return []
    try:
        bindings = list(cluster.list(binding_of(Ref(policies, "", "")).resource))
    except Forbidden:
        # An administrator of one namespace may not list them. `still_gated_in` needs no such right.
        return []
    return [
        each["metadata"]["name"]
        for each in bindings
        if each["spec"]["policyName"] == SPARK_PODS_POLICY
        and (not namespace or namespace in _namespaces_of(cluster, each))
    ]


def still_gated_in(cluster: Cluster, namespaces: Iterable[str]) -> list[str]:
    """Wait for the API server to stop gating new pods, and return the namespaces where it still does.

    Without the wait, a deleted policy could gate a pod after the search for gated pods.
    """
    labels = {DRIVER_POD.role_label: spark.EXECUTOR, names.QUEUE_LABEL: names.DEFAULT_QUEUE}
    deadline, left = time.monotonic() + LOADING_SECONDS, sorted(namespaces)
    while left := [each for each in left if is_created_gated(cluster, each, labels)]:
        if time.monotonic() > deadline:
            break
        time.sleep(POLL_SECONDS)
    return left


def _namespaces_of(cluster: Cluster, binding: Manifest) -> set[str]:
    return namespaces_matching(cluster, dig(binding, "spec", "matchResources", "namespaceSelector"))
