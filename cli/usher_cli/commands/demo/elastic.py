"""The part of the demo in which an elastic job grows, loses extra executors to a new job, and shrinks."""

from collections.abc import Callable, Iterable

from usher_cli.commands.demo import objects
from usher_cli.commands.demo.narrator import Narrator, suspended
from usher_cli.console.output import counted
from usher_cli.inspection.executors import Counts, Executors
from usher_cli.sandbox import kubelet
from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Ref
from usher_core.model.workload import Workload

JOB, NEWCOMER = "etl", "adhoc"
_QUEUE, _CLASS, _PRIORITY = "pipelines", "low", "100 (low)"


class ElasticJob:
    def __init__(self, cluster: Cluster, narrator: Narrator) -> None:
        self._cluster = cluster
        self._narrator = narrator
        self._line = narrator.line

    def run(self) -> None:
        self._grow()
        self._lose_extras_to_newcomer()
        self._shrink()

    def _grow(self) -> None:
        self._narrator.heading("An elastic application starts on its guarantee, and grows")
        conf = objects.submit_elastic(self._cluster, JOB, _CLASS, _QUEUE, 1, 50)["spec"]["sparkConf"]
        least, most = (conf[f"spark.dynamicAllocation.{end}Executors"] for end in ("min", "max"))
        self._line(
            "you",
            f"submit SparkApplication {JOB}: {least} to {most} executors, {least} guaranteed, class {_CLASS}",
        )
        self._narrator.await_queued(JOB, _PRIORITY)
        job = self._narrator.start(JOB).job
        driver = objects.run_pod(
            self._cluster, _ref(objects.create_pod(self._cluster, job, "driver", "driver"))
        )
        status = objects.report(self._cluster, JOB, "DriverRequested", "RunningHealthy")["status"]
        state = status["currentState"]["currentStateSummary"]
        self._line("operator*", f"create {driver['metadata']['name']}, and report {JOB} as {state}")
        made = [
            objects.create_pod(self._cluster, job, "executor", f"exec-{number}") for number in range(1, 5)
        ]
        gate = made[0]["spec"]["schedulingGates"][0]["name"]
        self._line("Spark*", f"create {counted(len(made), 'executor')}, each with the gate {gate}")

        run = self._await(Counts(1, 1, 0, 3), lambda run: len(_extras(run)) == 3)
        priority = _extras(run)[0].spec.priority
        self._line("Usher", f"ungate {_names(_in_slots(run))} into the guarantee")
        self._line("Usher", f"queue a Workload for each of the others, at priority {priority}")
        self._say_counts(run)
        admitted = [objects.admit(self._cluster, self._cluster.get(extra.ref)) for extra in _extras(run)]
        self._line("Kueue*", f"admit those {len(admitted)} Workloads")
        run = self._await(Counts(1, 1, 3, 0))
        self._say_counts(run)
        running = [objects.run_pod(self._cluster, pod.ref) for pod in run.live]
        self._line("kubelet*", f"run {counted(len(running), 'executor')}")

    def _lose_extras_to_newcomer(self) -> None:
        self._narrator.heading("It gives way to a newcomer of the same priority, and runs on")
        generation = self._narrator.read(JOB).job["metadata"]["generation"]
        objects.submit(self._cluster, NEWCOMER, _CLASS, 1, "1g", _QUEUE)
        self._line("you", f"submit SparkApplication {NEWCOMER}: 1 executor, class {_CLASS}")
        self._narrator.await_queued(NEWCOMER, _PRIORITY)
        # Wait until Usher has marked the extras ready, or its write would race with the scripted preemption.
        run = self._await(Counts(1, 1, 3, 0), lambda run: all(each.has_been_ready for each in _extras(run)))
        victims = _extras(run)[-2:]
        for victim in victims:
            objects.preempt(self._cluster, victim.ref)
        self._line("Kueue*", f"preempt the Workloads of {', '.join(victim.pod_name for victim in victims)}")

        run = self._await(Counts(1, 1, 1, 0))
        ending = [pod for pod in run.pods or () if pod.terminating]
        kept = sum(
            extra.has_quota for extra in _extras(run) if extra.pod_name in {pod.name for pod in ending}
        )
        self._line(
            "Usher", f"delete {_names(ending)}; {counted(kept, 'Workload')} keep quota until they are gone"
        )
        for pod in ending:
            kubelet.remove(self._cluster, pod.ref)
        self._line("kubelet*", f"end {_names(ending)}")
        run = self._await(Counts(1, 1, 1, 0), lambda run: len(_extras(run)) == 1)
        self._line("Usher", "delete their Workloads, freeing their quota")
        self._narrator.start(NEWCOMER)
        now = self._narrator.await_job(
            JOB, "left to run", lambda s: s.job["metadata"]["generation"] == generation
        )
        self._line("Usher", f"{JOB} is still {now.state}: spec.suspend stayed {suspended(now)}")
        self._say_counts(run)

    def _shrink(self) -> None:
        self._narrator.heading("It shrinks to its guarantee when it is idle")
        [idle] = _in_slots(self._read())
        kubelet.remove(self._cluster, idle.ref)
        self._line("Spark*", f"remove the idle executor {idle.name}")
        run = self._await(Counts(1, 1, 0, 0), lambda run: not _extras(run))
        self._line("Usher", f"move {_names(_in_slots(run))} into the guarantee, and delete its own Workload")
        self._say_counts(run)

    def _say_counts(self, run: Executors) -> None:
        self._line("Usher", f"{JOB}'s executors: {run.counts}")

    def _await(self, counts: Counts, also: Callable[[Executors], bool] = lambda _: True) -> Executors:
        goal = f"at {counts}"
        return self._narrator.wait(JOB, goal, self._read, lambda run: run.counts == counts and also(run))

    def _read(self) -> Executors:
        [run] = Executors.in_namespace(self._cluster, objects.NAMESPACE).values()
        return run


def _extras(run: Executors) -> list[Workload]:
    return list(run.extras or ())


def _in_slots(run: Executors) -> list[Pod]:
    return [pod for pod in run.live if pod.name in run.guarantee.slots]


def _names(some: Iterable[Pod]) -> str:
    return ", ".join(pod.name for pod in some)


def _ref(pod: Manifest) -> Ref:
    return Ref(PODS, pod["metadata"]["namespace"], pod["metadata"]["name"])
