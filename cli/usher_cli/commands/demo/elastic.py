"""The part of the demo in which an elastic job grows, loses extra executors to a new job, and shrinks."""

from collections.abc import Callable, Iterable

from usher_cli.commands.demo import objects
from usher_cli.commands.demo.narrator import Narrator, suspended
from usher_cli.console.output import counted
from usher_cli.inspection.executors import Counts, Executors, unused
from usher_cli.sandbox import kubelet
from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Ref
from usher_core.rules.records.block import Block

JOB, NEWCOMER = "etl", "adhoc"
_QUEUE, _CLASS, _PRIORITY = "pipelines", "low", "100 (low)"
_CPUS = 5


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
        objects.create_queue(self._cluster, _QUEUE, _CPUS)
        self._line("you", f"create the queue {_QUEUE}, with {_CPUS} CPUs")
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

        run = self._await(Counts(1, 1, 0, 3))
        self._line("Usher", f"ungate {_names(_in_slots(run))} into the guarantee")
        self._say_counts(run)
        for extras in range(3):
            self._admit_next_block(Counts(1, 1, extras, 3 - extras))
        run = self._await(Counts(1, 1, 3, 0))
        self._say_counts(run)
        running = [objects.run_pod(self._cluster, pod.ref) for pod in run.live]
        self._line("kubelet*", f"run {counted(len(running), 'executor')}")

    def _admit_next_block(self, counts: Counts) -> None:
        run = self._await(counts, lambda run: any(block.waits for block in _blocks(run)))
        block = unused(_blocks(run))[0]
        why = "lower, since the job holds more" if counts.extra else "below the job's own"
        asked = f"a block for {counted(block.size, 'extra executor')}"
        self._line("Usher", f"queue {asked}, at priority {block.workload.spec.priority}: {why}")
        objects.admit(self._cluster, self._cluster.get(block.workload.ref))
        self._line("Kueue*", f"admit {block.workload.name}")

    def _lose_extras_to_newcomer(self) -> None:
        self._narrator.heading("It gives way to a newcomer of the same priority, and runs on")
        generation = self._narrator.read(JOB).job["metadata"]["generation"]
        objects.submit(self._cluster, NEWCOMER, _CLASS, 1, "1g", _QUEUE)
        self._line("you", f"submit SparkApplication {NEWCOMER}: 1 executor, class {_CLASS}")
        self._narrator.await_queued(NEWCOMER, _PRIORITY)
        # Wait until Usher has marked the blocks ready, or its write would race with the scripted preemption.
        run = self._await(
            Counts(1, 1, 3, 0), lambda run: all(each.workload.has_been_ready for each in _blocks(run))
        )
        victims = _blocks(run)[-2:]
        for victim in victims:
            objects.preempt(self._cluster, victim.workload.ref)
        self._line("Kueue*", f"preempt the {len(victims)} blocks of the lowest priority")

        run = self._await(Counts(1, 1, 1, 0))
        ending = [pod for pod in run.pods or () if pod.terminating]
        kept = sum(block.workload.has_quota for block in _blocks(run) if any(map(block.has, ending)))
        self._line(
            "Usher", f"delete {_names(ending)}; {counted(kept, 'block')} keep quota until they are gone"
        )
        for pod in ending:
            kubelet.remove(self._cluster, pod.ref)
        self._line("kubelet*", f"end {_names(ending)}")
        run = self._await(Counts(1, 1, 1, 0), lambda run: len(_blocks(run)) == 1)
        self._line("Usher", "delete their blocks, freeing their quota")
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
        run = self._await(Counts(1, 1, 0, 0), lambda run: not _blocks(run))
        self._line("Usher", f"move {_names(_in_slots(run))} into the guarantee, and delete its block")
        self._say_counts(run)

    def _say_counts(self, run: Executors) -> None:
        self._line("Usher", f"{JOB}'s executors: {run.counts}")

    def _await(self, counts: Counts, also: Callable[[Executors], bool] = lambda _: True) -> Executors:
        goal = f"at {counts}"
        return self._narrator.wait(JOB, goal, self._read, lambda run: run.counts == counts and also(run))

    def _read(self) -> Executors:
        [run] = Executors.in_namespace(self._cluster, objects.NAMESPACE).values()
        return run


def _blocks(run: Executors) -> list[Block]:
    return list(run.blocks or ())


def _in_slots(run: Executors) -> list[Pod]:
    return [pod for pod in run.live if pod.name in run.guarantee.slots]


def _names(some: Iterable[Pod]) -> str:
    return ", ".join(pod.name for pod in some)


def _ref(pod: Manifest) -> Ref:
    return Ref(PODS, pod["metadata"]["namespace"], pod["metadata"]["name"])
