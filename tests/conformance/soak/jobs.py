"""What a tenant asks for, and the pods that Spark makes of it. Nothing here asks Usher for a size."""

from copy import deepcopy
from dataclasses import dataclass

from tests.conformance.soak.judge import JOB_LABEL
from tests.conformance.spark_pods import executor_labels, reference_to
from tests.deploy import spark_pods
from usher_core.model.errors import Refused
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS

APACHE, KUBEFLOW, DRIVER_POD, SESSION = KINDS = ("apache", "kubeflow", "driver-pod", "session")
NAME_LABELS = {APACHE: "spark.operator/spark-app-name", KUBEFLOW: "sparkoperator.k8s.io/app-name"}


def create_pod(cluster, pod):
    """Creates the pod, unless Kueue's webhook refuses it because its owner has just been deleted."""
    try:
        cluster.create(PODS, pod)
    except Refused as refusal:
        if not str(refusal).endswith("not found"):
            raise


@dataclass
class Job:
    name: str
    kind: str
    labels: dict
    least: int
    most: int
    """An elastic job wants any number of executors from `least` to this."""
    cores: int
    """Of one executor."""
    seconds: float
    """How long a run has to have an executor."""
    stored: dict | None = None
    """The application as its operator last submitted it."""

    def __str__(self):
        count = self.least if self.least == self.most else f"{self.least} to {self.most}"
        priority = self.labels["kueue.x-k8s.io/priority-class"].rpartition("-")[2]
        return f"{self.name}, {priority}, {count} executors of {self.cores} CPUs, {self.seconds:.0f} s"

    def settings(self):
        scaling = {"enabled": "true", "minExecutors": self.least, "maxExecutors": self.most}
        dynamic = {f"spark.dynamicAllocation.{key}": str(value) for key, value in scaling.items()}
        fixed = {"spark.executor.instances": str(self.least), "spark.executor.cores": str(self.cores)}
        return fixed | (dynamic if self.most > self.least else {})

    def driver(self):
        """Returns the pod that the application's operator submits."""
        pod = self._from_template(spark_pods.driver(), "driver")
        pod["metadata"]["name"] = f"{self.name}-driver"
        pod["metadata"]["ownerReferences"] = [reference_to(self.stored, blockOwnerDeletion=True)]
        return pod

    def executor(self, driver, number):
        pod = spark_pods.executor({JOB_LABEL: self.name, "spark-exec-id": str(number)})
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = str(self.cores)
        owners = [reference_to(driver)]
        if self.kind == SESSION:
            pod["metadata"]["labels"] |= self.labels | {"spark-app-selector": self.name}
        elif self.kind == DRIVER_POD:
            pod["metadata"]["labels"] |= executor_labels(driver)
        else:
            pod = self._from_template(pod, "executor")
        if self.kind == KUBEFLOW:
            owners.append(reference_to(self.stored, controller=False, blockOwnerDeletion=True))
        name = f"{self.name}-{driver['metadata']['uid'][:4]}-exec-{number}"
        pod["metadata"] |= {"namespace": driver["metadata"]["namespace"], "name": name}
        pod["metadata"]["ownerReferences"] = owners
        return pod

    def _from_template(self, pod, role):
        spec = deepcopy(self.stored["spec"])
        fields = spec.get(role, {})
        template = dig(spec, f"{role}Spec", "podTemplateSpec") or fields.get("template") or {}
        metadata = {
            part: (pod["metadata"][part] or {})
            | (dig(template, "metadata", part) or {})
            | fields.get(part, {})
            for part in ("labels", "annotations")
        }
        own = {JOB_LABEL: self.name, NAME_LABELS[self.kind]: self.name, "spark-app-selector": self.name}
        metadata["labels"] |= own
        placement = {key: fields[key] for key in ("nodeSelector", "tolerations") if key in fields}
        return pod | {
            "metadata": metadata | {"namespace": self.stored["metadata"]["namespace"]},
            "spec": template.get("spec", {}) | placement | {"containers": pod["spec"]["containers"]},
        }
