"""What tenants and bad luck do to one namespace. Each move says what it did, or nothing if it could not."""

from itertools import count

from tests.conformance.api_requests import delete
from tests.conformance.history import is_live
from tests.conformance.soak.jobs import KINDS, KUBEFLOW, NAME_LABELS, SESSION, Job
from tests.conformance.soak.judge import JOB_LABEL, STRAY_LABEL
from tests.conformance.soak.kubelet import ref_of
from tests.deploy import spark_pods
from usher_core.model.names import PRIORITY_CLASS_LABEL
from usher_core.model.resources import PODS

# For each priority, so that waiting jobs never keep out the newcomers that would preempt.
_MOST_UNFINISHED = 2


class Moves:
    def __init__(self, players, random):
        self._players, self._random, self._numbers = players, random, count(1)
        self._weights = {
            self.submit: 12,
            self.crash_executor: 3,
            self.delete_executor: 3,
            self.change_priority: 3,
            self.delete_job: 1.5,
            self.add_stray: 2,
            self.crash_driver: 0.5,
            self.delete_driver: 0.5,
            self.kill_replica: 1,
        }

    def choose(self):
        return self._random.choices(list(self._weights), list(self._weights.values()))[0]

    def submit(self):
        random = self._random
        kind, least, cores = random.choice(KINDS), random.randint(1, 2), random.choice([1, 1, 2])
        labels = spark_pods.QUEUE | {PRIORITY_CLASS_LABEL: random.choice(self._players.priorities)}
        if sum(job.labels == labels for job in self._players.unfinished.values()) >= _MOST_UNFINISHED:
            return None
        most, seconds = least + random.choice([0, 0, 2, 4, 6]), random.uniform(4, 15)
        job = Job(f"{kind}-{next(self._numbers)}", kind, labels, least, most, cores, seconds)
        self._players.add(job)
        return str(job)

    def delete_job(self):
        if job := self._any(self._players.unfinished.values()):
            propagation = self._random.choice(["Background", "Foreground"])
            delete(self._players.ns.admin, self._players.ref_of(job), propagationPolicy=propagation)
            return f"{job.name}, {propagation}"
        return None

    def change_priority(self):
        """Spares an application under Kubeflow's spark-submit, since any write then hangs that operator."""
        operator = self._players.operators[KUBEFLOW]
        jobs = self._players.unfinished.values()
        if job := self._any(j for j in jobs if j.kind != SESSION and not operator.is_submitting(j.name)):
            job.labels[PRIORITY_CLASS_LABEL] = self._random.choice(self._players.priorities)
            self._players.ns.admin.patch(
                self._players.ref_of(job), {"metadata": {"labels": job.labels}}, None
            )
            return str(job)
        return None

    def add_stray(self):
        """Creates a pod that runs for good, with the label by which an application's pods name it."""
        if job := self._any(job for job in self._players.unfinished.values() if job.kind in NAME_LABELS):
            role = self._random.choice([{}, {"spark-role": "executor"}])
            labels = {STRAY_LABEL: "true", NAME_LABELS[job.kind]: job.name, **role}
            name = f"stray-{next(self._numbers)}"
            self._players.ns.create(PODS, name, {"labels": labels}, spec=spark_pods.pod()["spec"])
            return f"{name}, {labels}"
        return None

    def crash_executor(self):
        return self._crash("executor")

    def crash_driver(self):
        return self._crash("driver")

    def delete_executor(self):
        return self._delete("executor")

    def delete_driver(self):
        return self._delete("driver")

    def kill_replica(self):
        self._players.installation.broker.replicas.kill_one()
        return "at its next request"

    def _crash(self, role):
        if pod := self._any(filter(self._players.kubelet.runs, self._pods(role))):
            self._players.kubelet.end(pod, self._random.choice([1, 137]), at_once=True)
            return pod["metadata"]["name"]
        return None

    def _delete(self, role):
        if pod := self._any(self._pods(role)):
            self._players.ns.admin.delete(ref_of(pod), None)
            return pod["metadata"]["name"]
        return None

    def _pods(self, role):
        labelled = ((pod, pod["metadata"]["labels"]) for pod in filter(is_live, self._players.pods))
        return [pod for pod, labels in labelled if JOB_LABEL in labels and labels.get("spark-role") == role]

    def _any(self, candidates):
        return self._random.choice(list(candidates) or [None])
