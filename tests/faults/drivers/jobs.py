"""Spark without an operator. spark-submit, the admission policy's part and the kubelet are scripted."""

from itertools import count
from uuid import uuid4

from tests.faults.elastic.facts import guarantee_of, is_gated, is_live, name
from tests.faults.promises import deleting, uid
from tests.faults.tracked_job import TrackedJob
from tests.harness.drivers import GATE, container, driver_pod, properties
from usher_core.model import names
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS, Ref

_SUBMISSIONS = count()


def _executor(labels):
    spec = {"containers": [container("executor")], "nodeSelector": {"disk": "ssd"}, "schedulingGates": [GATE]}
    return {"metadata": {"labels": {names.MANAGED_LABEL: "true", **labels}}, "spec": spec}


class DriverJob(TrackedJob):
    """Usher can delete it, so what exists is read from the store. Its number of workers is its guarantee."""

    submitting, restarting, pinned = None, False, None

    def __init__(self, rig, name):
        self.rig, self.name, self.phase = rig, name, None

    @property
    def pod(self):
        return self.rig.store.get("pods", self.name)

    @property
    def uid(self):
        return uid(self.pod)

    @property
    def pods(self):
        return {self.uid: [self.pod]} if self.pod and is_live(self.pod) and not is_gated(self.pod) else {}

    @property
    def driver(self):
        """While it can ask for executors, which it can until it has terminated."""
        return self.pod if self.pod and self.pod["status"]["phase"] == "Running" else None

    @property
    def template(self):
        metadata = self.pod["metadata"]
        owner, guarantee = (
            metadata["labels"][names.OWNER_LABEL],
            metadata["annotations"][names.WORKLOAD_ANNOTATION],
        )
        return _executor({names.OWNER_LABEL: owner, names.GUARANTEE_LABEL: guarantee})

    def suspended(self):
        return is_gated(self.pod)

    def workload(self):
        return self.pod and super().workload()

    def pod_field(self, field):
        return ("spec", field)

    def check_cover(self, job):
        """No edit can take a pod out of its admission."""

    # spark-submit and the user.

    def arrive(self, workers=1, priority="faults-low", with_settings=True):
        self.workers, self.queue, self.priority = workers, "team", priority
        self.phase = self.granted = self.started_under = self.cached = None
        self.wishes, self.unprompted_starts = {}, 0
        self.config_map, self.has_settings = f"spark-drv-{next(_SUBMISSIONS)}-conf-map", False
        volume = {"name": "spark-conf-volume-driver", "configMap": {"name": self.config_map}}
        pod = driver_pod(self.name, labels={names.PRIORITY_CLASS_LABEL: priority}, volumes=[volume])
        self.rig.ns.create(PODS, self.name, pod["metadata"], spec=pod["spec"])
        if with_settings:
            self._create_settings()
        return self.pod

    def add_settings(self):
        """No event tells of it. The Broker delivers the pod's again, since that was answered with 503."""
        self._create_settings()
        self.rig.store.events.append((self.pod, "add"))

    def _create_settings(self):
        settings = {
            "spark.dynamicAllocation.enabled": "true",
            "spark.dynamicAllocation.minExecutors": str(self.workers),
            "spark.kubernetes.node.selector.disk": "ssd",
        }
        self.rig.ns.create(CONFIG_MAPS, self.config_map, data=properties(settings))
        self.has_settings = True

    def depart(self):
        """One that has a node is then terminating, until `reap`."""
        self.rig.executors.delete(self.pod)

    def lose_mark(self, key):
        self.patch({"metadata": {"annotations": {key: None}}})

    # Kueue.

    def flavors(self, pool):
        return dict.fromkeys(("driver", "executor"), f"faults-{pool}")

    def admit_and_evict(self):
        """Both before Usher looks."""
        self.admit()
        self.evict()

    def finalize(self, workload):
        """As its pod integration does once the driver is gone, whatever executors are left."""
        rig = self.rig
        rig.executors.lost |= {uid(pod) for pod in rig.executors.pods() if guarantee_of(pod, [workload])}
        rig.executors.finish(workload)
        ref = Ref(WORKLOADS, rig.ns.name, name(workload))
        rig.ns.admin.patch(ref, {"metadata": {"finalizers": None}}, None)

    # The scheduler and the kubelet.

    def launch(self):
        self.phase = "running"
        self.rig.executors.run(self.pod)

    def conclude(self):
        self.phase = "succeeded"
        self.rig.executors.end(self.pod)

    def reap(self):
        if self.pod:
            assert deleting(self.pod)
            self.rig.executors.remove(self.pod)


class Notebook:
    """A driver in client mode, which Usher never sees."""

    name, over = "notebook", False
    template = _executor(
        {
            names.GUARANTEE_LABEL: names.NO_GUARANTEE,
            names.QUEUE_LABEL: "notebooks",
            names.PRIORITY_CLASS_LABEL: "faults-high",
        }
    )

    def __init__(self, rig):
        self.rig, self.driver = rig, {"metadata": {"name": self.name, "uid": str(uuid4())}}

    def workload(self):
        return None
