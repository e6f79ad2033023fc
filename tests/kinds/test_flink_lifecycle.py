"""FlinkDeployments on their real CRD. The tests play Kueue and the Flink operator."""

import pytest

from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from tests.kinds.shipped import SPOT, described, install, sample, spot_flavor
from usher_core.model.names import QUEUE_LABEL


class FlinkDeployments:
    kind = described("flink-deployment")
    cluster_type = "flink-native-kubernetes"

    def spec(self, workers):
        return sample("flink-deployment")["spec"]

    def pod_labels(self, name, role):
        return {"app": name, "type": self.cluster_type, "component": role}


@pytest.fixture(scope="module")
def installed(shared, sandbox):
    install(sandbox, shared / "upstream/other-kinds/flinkdeployments.crd.yaml", FlinkDeployments.kind)
    return sandbox


@pytest.fixture
def ns(installed):
    with Namespace(installed, FlinkDeployments()) as ns:
        yield ns


def report(ns, steps, lifecycle, job_state, **more):
    status = {
        **more,
        "lifecycleState": lifecycle,
        "jobStatus": {"state": job_state},
        "observedGeneration": ns.job()["metadata"]["generation"],
        "reconciliationStatus": {"lastReconciledSpec": "{}"},
    }
    ns.admin.patch(ns.ref(), {"status": status}, None, "status")
    steps.reconcile()


def run(steps, **options):
    steps.started(**options)
    steps.operator.add_pods("job", "jobmanager", 1)
    steps.operator.add_pods("job", "taskmanager", 2)
    report(steps.ns, steps, "STABLE", "RUNNING")


def test_it_starts_on_its_flavor_and_is_ready_once_it_has_a_task_manager(ns, usher, operator, steps):
    steps.started(admission={"flavors": {"taskmanager": spot_flavor(ns)}})
    spec = ns.job()["spec"]
    assert (ns.counts(), spec["job"]["state"]) == ([1, 2], "running")
    placed = spec["taskManager"]["podTemplate"]["spec"]
    assert placed == {"nodeSelector": {"pool": "spot"}, "tolerations": [SPOT]}

    operator.add_pods("job", "jobmanager", 1)
    report(ns, steps, "STABLE", "RUNNING")
    usher.sweep()
    assert condition(ns.workload(), "PodsReady") is None
    operator.add_pods("job", "taskmanager", 1)
    steps.reconcile()
    assert condition(ns.workload(), "PodsReady") == ("True", "Started")


@pytest.mark.parametrize("cluster_type", ["flink-native-kubernetes", "flink-standalone-kubernetes"])
def test_the_finished_of_a_suspend_is_not_its_end(ns, kueue, operator, steps, cluster_type):
    ns.jobs.cluster_type = cluster_type
    common = {"podTemplate": {"spec": {"tolerations": [{"key": "theirs", "operator": "Exists"}]}}}
    run(steps, spec=common, admission={"flavors": {"taskmanager": spot_flavor(ns)}})
    assert ns.job()["spec"]["taskManager"]["podTemplate"]["spec"]["tolerations"] == [{}, SPOT]
    assert ns.state() == "Running"

    kueue.evict()
    steps.reconcile()
    for lifecycle in ("STABLE", "SUSPENDED"):
        report(ns, steps, lifecycle, "FINISHED")
        assert (ns.suspended(), ns.state(), ns.has_quota()) == (True, "Stopping", True)
        # The operator reads this from the current spec, for as long as the JobManager is there.
        assert ns.job()["spec"]["flinkConfiguration"]["kubernetes.operator.jm-deployment.shutdown-ttl"]
    operator.remove_pods()
    operator.add_pods("job", "web", 1, labels={"app": "job"})
    steps.reconcile()
    assert (ns.state(), ns.has_quota()) == ("Pending", False)

    kueue.admit()
    steps.reconcile()
    steps.reconcile()
    assert (ns.suspended(), ns.state(), ns.has_quota()) == (False, "Running", True)
    assert "spec" not in ns.job()["spec"]["taskManager"]["podTemplate"]


@pytest.mark.parametrize(
    ("lifecycle", "job_state", "outcome"),
    [
        ("STABLE", "FINISHED", "Succeeded"),
        ("FAILED", "FAILED", "Failed"),
        ("FAILED", "RECONCILING", "Failed"),
    ],
)
def test_an_end_frees_its_quota_and_outlasts_a_reapplied_manifest(
    ns, operator, steps, lifecycle, job_state, outcome
):
    run(steps)
    operator.remove_pods(role="taskmanager")
    report(ns, steps, lifecycle, job_state)
    assert ns.has_quota()
    operator.remove_pods()
    steps.reconcile()
    assert (ns.state(), ns.has_quota()) == ("Finished", False)

    ns.set_suspend(True)
    steps.reconcile()
    report(ns, steps, "SUSPENDED", "FINISHED")
    assert condition(ns.workload(), "Finished") == ("True", outcome)
    assert ns.state() == "Finished"
    assert outcome.lower() in ns.message()


def test_a_failure_that_the_operator_retries_keeps_its_quota(ns, operator, steps):
    run(steps, spec={"flinkConfiguration": {"kubernetes.operator.job.restart.failed": True}})
    operator.remove_pods()
    report(ns, steps, "FAILED", "FAILED")
    assert (ns.state(), ns.has_quota()) == ("Running", True)


HEALTH_CHECK = "kubernetes.operator.cluster.health-check.enabled"


@pytest.mark.parametrize(
    "conf", [{HEALTH_CHECK: "true"}, {"kubernetes.operator.cluster": {"health-check.enabled": True}}]
)
def test_the_finished_of_a_health_restart_is_not_its_end(ns, operator, steps, conf):
    run(steps, spec={"flinkConfiguration": conf})
    operator.remove_pods()
    report(ns, steps, "STABLE", "FINISHED", jobManagerDeploymentStatus="MISSING")
    assert (ns.state(), ns.has_quota()) == ("Running", True)

    operator.add_pods("job", "jobmanager", 1)
    report(ns, steps, "STABLE", "FINISHED", jobManagerDeploymentStatus="READY")
    operator.remove_pods()
    report(ns, steps, "STABLE", "FINISHED", jobManagerDeploymentStatus="MISSING")
    assert (ns.state(), ns.has_quota()) == ("Finished", False)


def test_an_end_that_is_first_seen_after_its_job_manager_left_is_told_by_its_health_record(
    ns, operator, steps
):
    run(steps, spec={"flinkConfiguration": {HEALTH_CHECK: "true"}})
    operator.remove_pods()
    record = {"ClusterHealthInfo": "{}"}
    report(ns, steps, "STABLE", "FINISHED", jobManagerDeploymentStatus="MISSING", clusterInfo=record)
    assert (ns.state(), ns.has_quota()) == ("Finished", False)


def test_a_session_cluster_is_refused_and_never_given_a_job(ns, steps):
    spec = {key: value for key, value in ns.jobs.spec(2).items() if key != "job"}
    ns.create(ns.kind.resource, "job", {"labels": {QUEUE_LABEL: "team"}}, spec=spec)
    steps.reconcile()
    assert (ns.job()["spec"], ns.workload(), ns.state()) == (spec, None, "SchedulingFailure")
    assert described("flink-deployment").description.refuse[0].message in ns.message()
