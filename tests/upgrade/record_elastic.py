"""Makes `2829f7a.json.gz`: all that this commit stores for elastic jobs, driver pods and client mode.

It drives that commit's functions, harness and spark-submit policy on a real API server. Kueue, the operators,
Spark and the kubelet are scripted. To add a state, run it in a checkout of that commit:

    git worktree add --detach ../usher-2829f7a 2829f7a && cd ../usher-2829f7a
    PYTHONPATH=.:core:functions:cli python "$OLDPWD/tests/upgrade/record_elastic.py"
"""

import gzip
import json
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tests.conftest import grant_shipped_rbac
from tests.deploy import spark_pods
from tests.deploy.policies import bound
from tests.harness.drivers import DriverPods, properties
from tests.harness.elastic import ElasticWorld
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.quantity import format_amounts, parse_amounts
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS
from usher_core.rules.job import Job

COMMIT = "2829f7a"
FLAVOR, PRIORITY_CLASS = "old-spot", "old-high"
SPOT = {"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}
QUEUED = {names.QUEUE_LABEL: "team", names.PRIORITY_CLASS_LABEL: PRIORITY_CLASS}
# These settings name no minimum, so the job gets the default guarantee.
DYNAMIC = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "20"}
EXECUTOR_LABEL = "spark.kubernetes.executor.label."


class Recording(ElasticWorld):
    """Plays every part but Usher's, and remembers what the stored objects do not say."""

    def __init__(self, sandbox, jobs):
        super().__init__(sandbox, jobs)
        self.written, self.new_executor, self.executors = None, None, {}

    def admit_with_usage(self, name="job"):
        """Admit a Workload with the usage that Kueue would record. Usher gets no event."""
        usage = {}
        for pod_set in self.workload(name)["spec"]["podSets"]:
            amounts = parse_amounts(requests_of(pod_set["template"]))
            usage[pod_set["name"]] = format_amounts({k: n * pod_set["count"] for k, n in amounts.items()})
        self.kueue.admit(name, flavors=dict.fromkeys(usage, FLAVOR), usage=usage)

    def add_executor(self, role, **options):
        self.new_executor = self.create_executor(**options)
        assert self.usher.notify(self.new_executor, "add") == 204
        self.executors[role] = self.new_executor["metadata"]["name"]
        return self.executors[role]

    def objects(self):
        pods = self.stored(PODS)
        job = next((job for job in self.stored(self.kind.resource) if job["metadata"]["name"] == "job"), None)
        return {
            "recordedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "namespace": self.namespace,
            "job": job,
            "pods": [pod for pod in pods if pod != job],
            "workloads": self.stored(WORKLOADS),
            "configMaps": self.stored(CONFIG_MAPS),
            "written": self.written,
            "podSets": job and [each.manifest for each in Job(self.kind, job).demand.pod_sets],
            "executors": self.executors,
            "newExecutor": self.new_executor and without_managed_fields(self.new_executor),
        }

    def stored(self, resource):
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [kind | without_managed_fields(each) for each in self.admin.list(resource, self.namespace)]


class ApplicationRecording(Recording):
    """Records a SparkApplication. Its pods are made from the templates that its start left in the spec."""

    def queue(self, annotations=None):
        job = self.submit(
            workers=1, priority=PRIORITY_CLASS, annotations=annotations, spec={"sparkConf": DYNAMIC}
        )
        self.written = job["spec"]
        assert self.reconcile() == 204

    def launch(self):
        template = self.kind.pod_sets(self.job())[0].template
        self.operator.run(
            workers=0,
            requests=requests_of(template),
            generateName="job-driver-",
            labels=template["metadata"]["labels"] | self.jobs.pod_labels("job", "driver"),
            annotations=template["metadata"].get("annotations"),
            ownerReferences=[owned_by(self.job())],
        )
        assert self.reconcile() == 204

    def create_executor(self, **options):
        (pod,) = self.operator.request_executors(**options)
        # Spark marks the driver as the controller, which the scripted operator does not.
        owners = [owner | {"controller": True} for owner in pod["metadata"]["ownerReferences"]]
        patch = {"metadata": {"ownerReferences": owners}}
        return self.admin.patch(self.pod_ref(pod["metadata"]["name"]), patch, None)


class SubmitRecording(Recording):
    """Records what Spark creates without an operator. Every pod passes the real mutating policy."""

    def __enter__(self):
        super().__enter__()
        self._policy = ExitStack()
        self._policy.enter_context(bound(self, spark_pods.spark_submit()))
        probe = spark_pods.driver(QUEUED)
        probe["metadata"]["namespace"] = self.namespace
        assert poll(lambda: spark_pods.gates_of(self.admin.create(PODS, probe, dry_run=True)), 30)
        return self

    def __exit__(self, *error):
        self._policy.close()
        super().__exit__(*error)

    def queue(self, settings=None):
        pod = spark_pods.driver(QUEUED)
        volume = {"name": "spark-conf-volume-driver", "configMap": {"name": "job-conf"}}
        driver = self.create_pod("job", pod, volumes=[volume])
        self.written = driver["spec"]
        data = properties(DYNAMIC | (settings or {}))
        self.create(CONFIG_MAPS, "job-conf", {"ownerReferences": [owned_by(driver)]}, data=data)
        assert self.reconcile() == 204

    def launch(self):
        self.enter("job", "Running")

    def create_executor(self):
        number = str(len(self.executors) + 1)
        if driver := self.pod("job"):
            settings = spark_pods.settings_of(driver).items()
            labels = {k.removeprefix(EXECUTOR_LABEL): v for k, v in settings if k.startswith(EXECUTOR_LABEL)}
            options = {"host": "job-driver-svc.team.svc", "owner": owned_by(driver)}
        else:
            labels, options = QUEUED, {}
        pod = spark_pods.executor(labels | {"spark-exec-id": number}, **options)
        return self.create_pod(f"job-exec-{number}", pod)

    def create_pod(self, name, pod, **spec):
        metadata = pod["metadata"] | {"generateName": None}
        return self.create(PODS, name, metadata, spec=pod["spec"] | {"restartPolicy": "Never", **spec})


def requests_of(template):
    (container,) = template["spec"]["containers"]
    return container["resources"]["requests"]


def owned_by(owner):
    return spark_pods.owner(owner["apiVersion"], owner["kind"], "job", owner["metadata"]["uid"])


def without_managed_fields(manifest):
    return manifest | {"metadata": {k: v for k, v in manifest["metadata"].items() if k != "managedFields"}}


def queue(world, **options):
    world.queue(**options)
    assert world.state() == "Pending", world.message()


def admit(world):
    world.admit_with_usage()


def start(world):
    assert world.usher.notify(world.workload()) == 204
    world.launch()


def placed_executor(world):
    executor = world.add_executor("placed")
    world.enter(executor, "Running")
    assert world.places() == [executor]


def running_extra(world, role="running", **options):
    executor = world.add_executor(role, **options)
    world.admit_with_usage(executor)
    assert world.usher.notify(world.workload(executor)) == 204
    world.enter(executor, "Running")


def waiting_extra(world, role="waiting", **options):
    world.add_executor(role, **options)


def sweep(world):
    assert world.usher.sweep() == 204


def unseen_admission(world):
    """Kueue admits an extra after the old version has stopped, so its pod is still gated."""
    world.admit_with_usage(world.executors["admitted"])


def unseen_eviction(world):
    """Kueue evicts an extra after the old version has stopped, so its pod still runs."""
    world.kueue.evict(world.executors["evicted"])


def check_the_warning(world):
    assert names.OVERSIZE_ANNOTATION in world.workload()["metadata"]["annotations"]
    assert world.warnings() == ["PlacesTooSmall"]


LARGE = {"requests": {"cpu": "1500m", "memory": "1408Mi"}}
PLACED = (queue, admit, start, placed_executor)
EXTRAS = (running_extra, partial(waiting_extra, role="admitted"), waiting_extra, sweep, unseen_admission)
OF_APPLICATIONS = {
    "pending": (queue,),
    "admitted": (queue, admit),
    "running": (*PLACED, *EXTRAS),
    "running with no places": (
        partial(queue, annotations={names.MIN_EXECUTORS_ANNOTATION: "0"}),
        admit,
        start,
        *EXTRAS,
    ),
    "running with oversize executors": (
        queue,
        admit,
        start,
        partial(running_extra, **LARGE),
        partial(waiting_extra, **LARGE),
        sweep,
        check_the_warning,
    ),
    "running with an evicted extra": (
        *PLACED,
        running_extra,
        partial(running_extra, role="evicted"),
        waiting_extra,
        sweep,
        unseen_eviction,
    ),
}
WITHOUT_AN_OPERATOR = {
    "pending": (queue,),
    "pending with its own failure limit": (partial(queue, settings={"spark.executor.maxNumFailures": "7"}),),
    "running": (*PLACED, *EXTRAS),
    "client mode": EXTRAS,
}
KINDS = (
    (ApplicationRecording, ApacheApplications(), OF_APPLICATIONS),
    (ApplicationRecording, KubeflowApplications(), OF_APPLICATIONS),
    (SubmitRecording, DriverPods(), WITHOUT_AN_OPERATOR),
)


def record(world, moves):
    with world:
        shared = [world.flavor(FLAVOR, **SPOT), world.workload_priority_class(PRIORITY_CLASS, 100)]
        for move in moves:
            move(world)
        flavor, priority_class = map(without_managed_fields, shared)
        return world.objects() | {"flavor": flavor, "priorityClass": priority_class}


def main():
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)
    assert head.startswith(COMMIT), f"Run this in a checkout of {COMMIT}."
    with Sandbox() as sandbox:
        grant_shipped_rbac(sandbox)
        recorded = {
            str(jobs): {state: record(recording(sandbox, jobs), moves) for state, moves in states.items()}
            for recording, jobs, states in KINDS
        }
    Path(__file__).with_name(f"{COMMIT}.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))


if __name__ == "__main__":
    main()
