"""Real Spark runs the shuffle job, and Kueue preempts its executors for newcomers."""

import json
import re
import statistics
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.conformance.kubeflow.real_spark import version_of
from tests.conformance.namespaces.tenant import running_executors
from tests.conformance.preemption import shuffle_job
from tests.harness.scripted import condition
from usher_cli.sandbox.process import LOOPBACK
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import WORKLOADS, Ref, Resource

OPERATOR, SUBMIT, CLIENT = "operator", "spark-submit", "client"
MAP, REDUCE = 0, 1
ONE_SLOT = {names.MIN_EXECUTORS_ANNOTATION: "1"}

_PROGRAM = f"local://{Path(shuffle_job.__file__).absolute()}"
_CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
_STARTED = re.compile(
    r"Starting task \S+ in stage (\d+)\.\d+ \(TID (\d+)\) \(.*executor (\d+), partition (\d+)"
)
_FINISHED = re.compile(r"Finished task \S+ in stage \S+ \(TID (\d+)\)")


def dynamic(most=None):
    """Returns the settings for dynamic allocation."""
    settings = {"spark.dynamicAllocation.enabled": "true"}
    return settings | ({"spark.dynamicAllocation.maxExecutors": str(most)} if most else {})


class Shuffle:
    """Submits and paces the shuffle job, and reads what Spark says of it.

    Every pod needs one CPU. Executors go by Spark's numbers for them.
    """

    def __init__(self, ns, wait, tenant, route):
        self.ns, self.wait, self.tenant, self.route = ns, wait, tenant, route

    def __str__(self):
        return f"Spark {version_of(self.tenant.runtime.real)}, {self.route}"

    # What the job's owner does.

    def start(self, settings, name="job", annotations=ONE_SLOT, megabytes=1, **plan):
        """Submits the shuffle job. `plan` may have `throws`, and `in_program` for the settings it makes."""
        self._block_bytes = megabytes * 10**6 // shuffle_job.TASKS**2
        plan = {"throws": plan.get("throws"), "settings": plan.get("in_program", {})}
        (self.tenant.directory / "plan.json").write_text(
            json.dumps(plan | {"block_bytes": self._block_bytes})
        )
        if self.route == OPERATOR:
            self._create_application(name, settings, annotations)
        elif self.route == SUBMIT:
            own = {f"spark.kubernetes.driver.annotation.{key}": value for key, value in annotations.items()}
            own["spark.kubernetes.submission.waitAppCompletion"] = "false"
            self.tenant.succeeds(
                self.tenant.spark_submit("cluster", [_PROGRAM, self.tenant.directory], settings | own, name)
            )
        else:
            on_loopback = {"spark.driver.host": LOOPBACK, "spark.driver.bindAddress": LOOPBACK}
            self.session = self.tenant.spark_submit(
                "client", [_PROGRAM, self.tenant.directory], settings | on_loopback, name
            )

    def _create_application(self, name, settings, annotations):
        small = {"cores": 1, "memory": "512m"}
        spec = {
            "type": "Python",
            "mode": "cluster",
            "image": "spark",
            "sparkVersion": version_of(self.tenant.runtime.real),
            "mainApplicationFile": _PROGRAM,
            "arguments": [str(self.tenant.directory)],
            "sparkConf": settings,
            "driver": small,
            "executor": small,
        }
        self.ns.create(self.ns.kind.resource, name, {"annotations": annotations}, spec=spec)

    # The job's pace.

    def pause(self):
        (self.tenant.directory / "pause").touch()

    @contextmanager
    def working(self):
        (self.tenant.directory / "pause").unlink()
        yield
        self.pause()

    def hurry(self, *stages):
        for stage in stages:
            (self.tenant.directory / f"hurry-{('map', 'reduce')[stage]}").touch()

    # What Spark says.

    def driver(self, name="job"):
        return f"{name}-driver" if self.route == OPERATOR else name

    def driver_log(self, name="job"):
        in_pod = self.ns.sandbox.node.log(self.ns.name, self.driver(name))
        path = self.session.log if self.route == CLIENT else in_pod
        return path.read_text() if path.exists() else ""

    def executor_log(self, number):
        (path,) = (self.ns.sandbox.node.logs / self.ns.name).glob(f"*-exec-{number}.log")
        return path.read_text()

    def hook_logs(self):
        return [path.read_text() for path in (self.ns.sandbox.node.logs / self.ns.name).glob("*.prestop")]

    def executors(self):
        return {int(name.rpartition("-")[2]) for name in running_executors(self.ns)}

    def tasks(self, stage, finished):
        """Returns the executor and the partition of each finished try, or of each other try."""
        log = self.driver_log()
        done = set(_FINISHED.findall(log))
        return [
            (int(executor), int(partition))
            for in_stage, task, executor, partition in _STARTED.findall(log)
            if int(in_stage) == stage and (task in done) == finished
        ]

    def redone_map_tasks(self):
        times = Counter(partition for _, partition in self.tasks(MAP, finished=True))
        assert len(times) == shuffle_job.TASKS
        return times.total() - len(times)

    def losses(self, name="job"):
        return json.loads(
            dig(self.ns.workload(name), "metadata", "annotations", names.LOSSES_ANNOTATION) or "{}"
        )

    # Waiting.

    def has_executors(self, number, stage=MAP, finished=False):
        """Waits for exactly that many, each with a task of the stage that is running, or else finished."""

        def all_have_tasks():
            assert not self.has_ended(), self.driver_log()[-8000:]
            executors = self.executors()
            return len(executors) == number and executors <= dict(self.tasks(stage, finished)).keys()

        self.wait.until(all_have_tasks)
        return self.executors()

    def have_written(self, number):
        """Waits for that many executors, and lets the paused job work until each has shuffle data."""
        self.has_executors(number)
        with self.working():
            return self.has_executors(number, finished=True)

    def has_ended(self, name="job"):
        return self.session.status is not None if self.route == CLIENT else self.ns.state(name) == "Finished"

    def gives_the_right_answer(self):
        self.hurry(MAP, REDUCE)
        self.wait.until(self.has_ended)
        blocks = (shuffle_job.blocks(task, self._block_bytes) for task in range(shuffle_job.TASKS))
        log = self.driver_log()
        assert shuffle_job.answer(sum(map(shuffle_job.checksum, blocks))) in log, log[-8000:]
        self.wait.until(lambda: not self.ns.blocks())


class Newcomers:
    """Other users' Workloads, which preempt the job's executors."""

    def __init__(self, ns, wait):
        self.ns, self.wait, self.waits = ns, wait, []
        self._numbers = count(1)

    def preempt(self, cpus=1, priority=0):
        """Creates a bare Workload in the full queue, notes how long it waits, and returns its Ref.

        It has a ConfigMap for an owner, since the judges tell Workloads apart by their owners.
        """
        name = f"newcomer-{next(self._numbers)}"
        uid = self.ns.create(_CONFIG_MAPS, name)["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": _CONFIG_MAPS.kind, "name": name, "uid": uid}
        container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}
        pods = {"name": "main", "count": cpus, "template": {"spec": {"containers": [container]}}}
        spec = {"queueName": "team", "priority": priority, "podSets": [pods]}
        ref, since = Ref(WORKLOADS, self.ns.name, name), time.monotonic()
        self.ns.create(WORKLOADS, name, {"ownerReferences": [owner]}, spec=spec)
        self.wait.until(lambda: condition(self.ns.admin.get(ref), "Admitted") == ("True", "Admitted"))
        self.waits.append(time.monotonic() - since)
        return ref

    def end(self, ref):
        self.ns.admin.delete(ref, None)

    def summary_of_waits(self):
        each = ", ".join(f"{seconds:.1f}" for seconds in self.waits)
        return f"Newcomers waited {statistics.median(self.waits):.1f} s at the median ({each})."
