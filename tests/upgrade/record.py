"""Makes `COMMIT.json.gz`: the objects that a released commit leaves behind, by kind and state.

It drives that commit's functions with that commit's harness, on a real API server. Kueue and the operator
are scripted. To add a state, run it in a checkout of that commit, and read the result with `zcat | jq`:

    git worktree add --detach ../usher-9f09e4a 9f09e4a && cd ../usher-9f09e4a
    PYTHONPATH=.:core:functions:cli python "$OLDPWD/tests/upgrade/record.py"
"""

import gzip
import json
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.harness.world import World

from tests.conftest import grant_shipped_rbac
from tests.harness.jobs import JOBS, RenderJobs
from tests.harness.wire import Crash, TappedCluster, crash
from usher_cli.sandbox import Sandbox
from usher_core.model.resources import RUNTIME_CLASSES, Ref
from usher_core.rules.job import Job

SPOT = {"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}


class Recording(World):
    """Remembers the spec as its user wrote it, on a twin that is never queued."""

    last_admission = None

    def submit(self, **options):
        super().submit("twin", **options | {"labels": {"kueue.x-k8s.io/queue-name": None}, "held": True})
        return super().submit(**options)

    def edit(self, spec):
        super().edit(spec, "twin")
        return super().edit(spec)

    def reconcile_until_write(self, number):
        """The old replica is shut down in the middle of a reconcile."""
        usher, writes = self.replica(cluster_class=TappedCluster), []

        def tap(call, send):
            writes.extend([call] if call.writes and call.plural != "events" else [])
            return crash(send) if len(writes) == number else send()

        usher.cluster.tap = tap
        with suppress(Crash):
            usher.notify(self.workload())
        assert len(writes) == number

    def objects(self):
        jobs = {job["metadata"]["name"]: job for job in self.admin.list(self.kind.resource, self.namespace)}
        found = [jobs.get("job"), self.workload(), *self.operator.pods()]
        for manifest in filter(None, found):
            del manifest["metadata"]["managedFields"]
        job, workload, *pods = found
        return {
            "written": jobs["twin"]["spec"],
            "job": job,
            "workload": workload,
            "lastAdmission": self.last_admission,
            "podSets": job and [p.manifest for p in Job(self.kind, job).demand.pod_sets],
            "podRoles": sorted(pod["metadata"]["labels"][self.role_label] for pod in pods),
        }

    @property
    def role_label(self):
        return next(key for key, value in self.jobs.pod_labels("job", "role").items() if value == "role")


def queue(world, **options):
    own = world.jobs.worker_pods(nodeSelector={"disk": "ssd"}, tolerations=[{"key": "own", "value": "yes"}])
    world.submit(**{"spec": own, **options})
    world.reconcile()


def admit(world, **options):
    world.kueue.admit(flavors=dict.fromkeys((world.jobs.leader, world.jobs.workers), "old-spot"), **options)
    world.last_admission = world.workload()["status"]["admission"]


def admit_two(world):
    admit(world, counts={world.jobs.workers: 2})


def admit_with_everything(world):
    update = {"name": world.jobs.workers, "nodeSelector": {"zone": "a"}, "annotations": {"booking": "7"}}
    admit(world, topology=True, checks=[{"name": "capacity", "state": "Ready", "podSetUpdates": [update]}])


def remove_the_runtime_class(world):
    world.create(RUNTIME_CLASSES, "old-runtime", handler="runc")
    queue(world, spec=world.jobs.worker_pods(runtimeClassName="old-runtime"))
    world.admin.delete(Ref(RUNTIME_CLASSES, "", "old-runtime"), None)


def deactivate(world):
    world.edit_workload({"spec": {"active": False}})


def resize(world):
    world.edit(world.jobs.resized(3))


def report(phase):
    return lambda world: world.operator.report(phase)


def until_write(number):
    return lambda world: world.reconcile_until_write(number)


def reconcile(world):
    world.usher.sweep()


def launch(world):
    world.operator.run()


def evict(world):
    world.kueue.evict()


def remove_pods(world):
    world.operator.remove_pods()


def conflicting(world):
    queue(world, spec=world.jobs.worker_pods(nodeSelector={"pool": "mine"}))


RUN = (reconcile, launch, reconcile)
STOP = (reconcile, report("stopped"), remove_pods)
RUNNING = (queue, admit, *RUN)
REQUEUED = (*RUNNING, evict, *STOP, reconcile)
FINISHED = (*RUNNING, report("failed"), remove_pods, reconcile)
PAUSE = (lambda world: world.set_hold(True), report("stopped"), remove_pods)
ACCEPTS_FEWER = (partial(queue, workers=8, annotations={"kueue-usher.dev/min-executors": "2"}),)
CAPPED = (*ACCEPTS_FEWER, admit_two, *RUN)
RERUN = (*FINISHED, resize, report("INVALIDATING"), reconcile, report("SUSPENDED"), reconcile)

STATES = {
    "waiting for a class": (partial(queue, priority="old-class"),),
    "invalid": (partial(queue, labels={"kueue.x-k8s.io/max-exec-time-seconds": "soon"}),),
    "failed to start": (conflicting, admit, reconcile),
    "pending": (queue,),
    "pending after a resize": (queue, resize, reconcile),
    "on hold": (remove_the_runtime_class, reconcile),
    "deactivated": (queue, deactivate, reconcile),
    "reserved": (queue, partial(admit, checks=[{"name": "capacity", "state": "Pending"}]), reconcile),
    "admitted": (queue, admit),
    "just started": (queue, admit, reconcile),
    "running": RUNNING,
    "running with topology and a check": (queue, admit_with_everything, *RUN),
    "running a second time": (*REQUEUED, admit, *RUN),
    "running outside quota": (lambda world: world.submit(held=False), launch, reconcile),
    "suspended by its user": (*RUNNING, *PAUSE),
    "evicted": (*RUNNING, evict),
    "evicted and held": (*RUNNING, evict, reconcile),
    "evicted, with pods left": (*RUNNING, evict, reconcile, report("stopped"), reconcile),
    "evicted, with no pods left": (*RUNNING, evict, *STOP),
    "evicted and released": (*RUNNING, evict, *STOP, until_write(1)),
    "evicted and pending": REQUEUED,
    "resized and barred": (*RUNNING, resize, until_write(1)),
    "resized and held": (*RUNNING, resize, reconcile),
    "resized and released": (*RUNNING, resize, *STOP, until_write(1)),
    "resized and edited": (*RUNNING, resize, *STOP, until_write(2)),
    "workload deleted": (*RUNNING, lambda world: world.admin.delete(world.workload_ref(), None), reconcile),
    "finished, with pods left": (*RUNNING, report("failed"), reconcile),
    "finished": FINISHED,
    "deleted": (*RUNNING, World.delete),
    "deleted, with its workload": (*RUNNING, World.delete, reconcile),
}
OF_SPARK_APPLICATIONS = {
    "running capped": CAPPED,
    "capped, evicted and pending": (*CAPPED, evict, *STOP, reconcile),
}
FURTHER_STATES = {
    "apache-application": OF_SPARK_APPLICATIONS,
    "kubeflow-application": {
        **OF_SPARK_APPLICATIONS,
        "running with a moved selector": (
            partial(queue, spec={"nodeSelector": {"disk": "ssd"}}),
            admit,
            *RUN,
        ),
        "rerun and pending": RERUN,
        "rerun and running": (*RERUN, admit, *RUN),
    },
}

# ac4cd32 is the last to reserve a dynamic job's maximum, and to accept a part of what it asked for.
SCALING = {"enabled": "true", "minExecutors": "1", "maxExecutors": "8"}
DYNAMIC = {"sparkConf": {f"spark.dynamicAllocation.{key}": value for key, value in SCALING.items()}}
RESERVED = (partial(queue, spec=DYNAMIC), admit, *RUN)
PARTIAL_STATES = {
    "pending with minCount": ACCEPTS_FEWER,
    "admitted partially": (*ACCEPTS_FEWER, admit_two),
    "running capped, with a record": CAPPED,
    "paused capped": (*CAPPED, *PAUSE),
}
DYNAMIC_STATES = {"running with its maximum": RESERVED, "paused with its maximum": (*RESERVED, *PAUSE)}

BY_COMMIT = {
    "9f09e4a": {str(jobs): STATES | FURTHER_STATES.get(str(jobs), {}) for jobs in JOBS},
    "ac4cd32": {
        "apache-application": PARTIAL_STATES | DYNAMIC_STATES,
        "kubeflow-application": PARTIAL_STATES | DYNAMIC_STATES,
        "apache-cluster": PARTIAL_STATES,
    },
}


def record(sandbox, jobs, moves):
    with Recording(sandbox, jobs) as world:
        world.flavor("old-spot", **SPOT)
        for move in moves:
            move(world)
        return world.objects()


def main():
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)[:7]
    states = BY_COMMIT[commit]
    with Sandbox() as sandbox:
        grant_shipped_rbac(sandbox)
        RenderJobs().install(sandbox)
        recorded = {
            str(jobs): {state: record(sandbox, jobs, moves) for state, moves in states[str(jobs)].items()}
            for jobs in JOBS
            if str(jobs) in states
        }
    Path(__file__).with_name(f"{commit}.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))


if __name__ == "__main__":
    main()
