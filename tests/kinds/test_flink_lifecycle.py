"""FlinkDeployments on their real CRD. The tests play Kueue and the Flink operator."""

import pytest

from tests.harness.scripted import condition
from tests.harness.world import World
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
def flink(installed):
    with World(installed, FlinkDeployments()) as world:
        yield world


def report(world, lifecycle, job_state, **more):
    status = {
        **more,
        "lifecycleState": lifecycle,
        "jobStatus": {"state": job_state},
        "observedGeneration": world.job()["metadata"]["generation"],
        "reconciliationStatus": {"lastReconciledSpec": "{}"},
    }
    world.admin.patch(world.ref(), {"status": status}, None, "status")
    world.reconcile()


def run(world, **options):
    world.started(**options)
    world.operator.add_pods("job", "jobmanager", 1)
    world.operator.add_pods("job", "taskmanager", 2)
    report(world, "STABLE", "RUNNING")


def test_it_starts_on_its_flavor_and_is_ready_once_it_has_a_task_manager(flink):
    flink.started(admission={"flavors": {"taskmanager": spot_flavor(flink)}})
    spec = flink.job()["spec"]
    assert (flink.counts(), spec["job"]["state"]) == ([1, 2], "running")
    placed = spec["taskManager"]["podTemplate"]["spec"]
    assert placed == {"nodeSelector": {"pool": "spot"}, "tolerations": [SPOT]}

    flink.operator.add_pods("job", "jobmanager", 1)
    report(flink, "STABLE", "RUNNING")
    flink.usher.sweep()
    assert condition(flink.workload(), "PodsReady") is None
    flink.operator.add_pods("job", "taskmanager", 1)
    flink.reconcile()
    assert condition(flink.workload(), "PodsReady") == ("True", "Started")


@pytest.mark.parametrize("cluster_type", ["flink-native-kubernetes", "flink-standalone-kubernetes"])
def test_the_finished_of_a_suspend_is_not_its_end(flink, cluster_type):
    flink.jobs.cluster_type = cluster_type
    common = {"podTemplate": {"spec": {"tolerations": [{"key": "theirs", "operator": "Exists"}]}}}
    run(flink, spec=common, admission={"flavors": {"taskmanager": spot_flavor(flink)}})
    assert flink.job()["spec"]["taskManager"]["podTemplate"]["spec"]["tolerations"] == [{}, SPOT]
    assert flink.state() == "Running"

    flink.kueue.evict()
    flink.reconcile()
    for lifecycle in ("STABLE", "SUSPENDED"):
        report(flink, lifecycle, "FINISHED")
        assert (flink.suspended(), flink.state(), flink.has_quota()) == (True, "Stopping", True)
        # The operator reads this from the current spec, for as long as the JobManager is there.
        assert flink.job()["spec"]["flinkConfiguration"]["kubernetes.operator.jm-deployment.shutdown-ttl"]
    flink.operator.remove_pods()
    flink.operator.add_pods("job", "web", 1, labels={"app": "job"})
    flink.reconcile()
    assert (flink.state(), flink.has_quota()) == ("Pending", False)

    flink.kueue.admit()
    flink.reconcile()
    flink.reconcile()
    assert (flink.suspended(), flink.state(), flink.has_quota()) == (False, "Running", True)
    assert "spec" not in flink.job()["spec"]["taskManager"]["podTemplate"]


@pytest.mark.parametrize(
    ("lifecycle", "job_state", "outcome"),
    [
        ("STABLE", "FINISHED", "Succeeded"),
        ("FAILED", "FAILED", "Failed"),
        ("FAILED", "RECONCILING", "Failed"),
    ],
)
def test_an_end_frees_its_quota_and_outlasts_a_reapplied_manifest(flink, lifecycle, job_state, outcome):
    run(flink)
    flink.operator.remove_pods(role="taskmanager")
    report(flink, lifecycle, job_state)
    assert flink.has_quota()
    flink.operator.remove_pods()
    flink.reconcile()
    assert (flink.state(), flink.has_quota()) == ("Finished", False)

    flink.set_suspend(True)
    flink.reconcile()
    report(flink, "SUSPENDED", "FINISHED")
    assert condition(flink.workload(), "Finished") == ("True", outcome)
    assert flink.state() == "Finished"
    assert outcome.lower() in flink.message()


def test_a_failure_that_the_operator_retries_keeps_its_quota(flink):
    run(flink, spec={"flinkConfiguration": {"kubernetes.operator.job.restart.failed": True}})
    flink.operator.remove_pods()
    report(flink, "FAILED", "FAILED")
    assert (flink.state(), flink.has_quota()) == ("Running", True)


HEALTH_CHECK = "kubernetes.operator.cluster.health-check.enabled"


@pytest.mark.parametrize(
    "conf", [{HEALTH_CHECK: "true"}, {"kubernetes.operator.cluster": {"health-check.enabled": True}}]
)
def test_the_finished_of_a_health_restart_is_not_its_end(flink, conf):
    run(flink, spec={"flinkConfiguration": conf})
    flink.operator.remove_pods()
    report(flink, "STABLE", "FINISHED", jobManagerDeploymentStatus="MISSING")
    assert (flink.state(), flink.has_quota()) == ("Running", True)

    flink.operator.add_pods("job", "jobmanager", 1)
    report(flink, "STABLE", "FINISHED", jobManagerDeploymentStatus="READY")
    flink.operator.remove_pods()
    report(flink, "STABLE", "FINISHED", jobManagerDeploymentStatus="MISSING")
    assert (flink.state(), flink.has_quota()) == ("Finished", False)


def test_an_end_that_is_first_seen_after_its_job_manager_left_is_told_by_its_health_record(flink):
    run(flink, spec={"flinkConfiguration": {HEALTH_CHECK: "true"}})
    flink.operator.remove_pods()
    record = {"ClusterHealthInfo": "{}"}
    report(flink, "STABLE", "FINISHED", jobManagerDeploymentStatus="MISSING", clusterInfo=record)
    assert (flink.state(), flink.has_quota()) == ("Finished", False)


def test_a_session_cluster_is_refused_and_never_given_a_job(flink):
    spec = {key: value for key, value in flink.jobs.spec(2).items() if key != "job"}
    flink.create(flink.kind.resource, "job", {"labels": {QUEUE_LABEL: "team"}}, spec=spec)
    flink.reconcile()
    assert (flink.job()["spec"], flink.workload(), flink.state()) == (spec, None, "SchedulingFailure")
    assert described("flink-deployment").description.refuse[0].message in flink.message()
