"""Random cohort trees with flavors, limits and running jobs, and one job to submit to each."""

import random
from dataclasses import dataclass, field

from usher_core.model import names
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    COHORTS,
    LOCAL_QUEUES,
    NAMESPACES,
    RESOURCE_FLAVORS,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
)

GPU = "example.com/gpu"
PRIORITIES = (1, 2, 3)
CLASSES = [
    {"apiVersion": WORKLOAD_PRIORITY_CLASSES.api_version, "kind": WORKLOAD_PRIORITY_CLASSES.kind}
    | {"metadata": {"name": f"p{value}"}, "value": value}
    for value in PRIORITIES
]

_ZONES = ("a", "b", "c")
_TAINT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
_SIZES = {"cpu": (12, ""), "memory": (24, "Gi"), GPU: (4, ""), "pods": (10, "")}


@dataclass
class Case:
    """Its name is that of its namespace, and the prefix of its cluster-wide objects."""

    name: str
    objects: list = field(default_factory=list)
    """No queue preempts yet, so that the running jobs and the probes leave each other alone."""
    running: list = field(default_factory=list)
    job: dict = None
    preemption: dict = None
    """For the job's ClusterQueue."""

    @property
    def queue(self):
        return f"{self.name}-q0"

    @property
    def files(self):
        """A cluster needs no object for the root cohort, but it tells `plan` that the tree ends there."""
        root = f"{self.name}-c0"
        is_missing = root not in (each["metadata"]["name"] for each in self.objects)
        return [*self.objects, *([manifest(COHORTS, root)] if is_missing else [])]


def manifest(resource, name, namespace="", **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}


def workload(namespace, name, queue, requests, *, priority=0, flavor=None):
    """One pod that tolerates everything. Its owner is not there, so it keeps its quota when evicted."""
    container = {"name": "main", "image": "none", "resources": {"requests": requests, "limits": requests}}
    pod = {"containers": [container], "tolerations": [{"operator": "Exists"}]}
    pod_set = {
        "count": 1,
        "template": {"spec": pod | ({"nodeSelector": {"flavor": flavor}} if flavor else {})},
    }
    spec = {"queueName": queue, "priority": priority, "podSets": [pod_set]}
    made = manifest(WORKLOADS, name, namespace, spec=spec)
    owner = {"apiVersion": "example.com/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def generate(seed):
    return _Generator(seed).case()


class _Generator:
    def __init__(self, seed):
        self.random, self.name = random.Random(seed), f"case-{seed}"
        general = ["cpu", "memory", *(["pods"] if self.chance(0.15) else [])]
        self.groups = [(general, self.names("f", 1, 3))]
        self.has_gpus = self.chance(0.4)
        if self.has_gpus and self.chance(0.6):
            self.groups.append(([GPU], self.names("g", 1, 2)))
        elif self.has_gpus:
            general.append(GPU)

    def chance(self, probability):
        return self.random.random() < probability

    def names(self, prefix, least, most):
        return [f"{self.name}-{prefix}{number}" for number in range(self.random.randint(least, most))]

    def case(self):
        cohorts = self.names("c", 0, 1) if self.chance(0.3) else self.names("c", 1, 4)
        queues = self.names("q", 2, 4) if cohorts else self.names("q", 1, 1)
        namespace = manifest(NAMESPACES, self.name)
        namespace["metadata"]["labels"] = {"team": "red"}
        objects = [
            namespace,
            *(self.flavor(name) for _, flavors in self.groups for name in flavors),
            *filter(None, (self.cohort(name, cohorts[:number]) for number, name in enumerate(cohorts))),
            *(self.queue(name, cohorts, is_own=name == queues[0]) for name in queues),
            *(manifest(LOCAL_QUEUES, name, self.name, spec={"clusterQueue": name}) for name in queues),
        ]
        running = [self.running(f"running-{number}", queues) for number in range(self.random.randint(4, 12))]
        return Case(self.name, objects, running, self.job(queues[0]), self.preemption())

    def flavor(self, name):
        spec = {"nodeLabels": {"flavor": name} | ({"zone": self.zone()} if self.chance(0.7) else {})}
        if self.chance(0.25):
            effect = self.random.choice(("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"))
            spec["nodeTaints"] = [_TAINT | {"effect": effect}]
            spec["tolerations"] = [self.toleration()] if self.chance(0.15) else []
        return manifest(RESOURCE_FLAVORS, name, spec=spec)

    def cohort(self, name, earlier):
        """A root may have no object of its own."""
        if not earlier and self.chance(0.4):
            return None
        spec = {"parentName": self.random.choice(earlier)} if earlier else {}
        if self.chance(0.5):
            spec["resourceGroups"] = self.quotas(shares=bool(earlier), scale=0.5)
        return manifest(COHORTS, name, spec=spec)

    def queue(self, name, cohorts, *, is_own):
        selector = {}
        if is_own and self.chance(0.1):
            selector = {"matchLabels": {"team": self.random.choice(("red", "red", "blue"))}}
        spec = {"namespaceSelector": selector, "resourceGroups": self.quotas(shares=bool(cohorts))}
        spec |= {"cohortName": self.random.choice(cohorts)} if cohorts else {}
        if self.chance(0.5):
            spec["flavorFungibility"] = {
                key: self.random.choice(("MayStopSearch", "TryNextFlavor"))
                for key in ("whenCanBorrow", "whenCanPreempt")
            }
            if set(spec["flavorFungibility"].values()) == {"TryNextFlavor"} and self.chance(0.5):
                spec["flavorFungibility"]["preference"] = "PreemptionOverBorrowing"
        return manifest(CLUSTER_QUEUES, name, spec=spec)

    def quotas(self, *, shares, scale=1):
        return [
            {
                "coveredResources": resources,
                "flavors": [
                    {"name": name, "resources": [self.quota(each, shares, scale) for each in resources]}
                    for name in self.random.sample(
                        flavors, self.random.randint(len(flavors) // 2 + 1, len(flavors))
                    )
                ],
            }
            for resources, flavors in self.groups
        ]

    def quota(self, resource, shares, scale):
        most, unit = _SIZES[resource]
        nominal = self.random.randint(0 if self.chance(0.15) else most // 2, most) * scale // 1
        quota = {"name": resource, "nominalQuota": f"{nominal:.0f}{unit}"}
        if shares and self.chance(0.3):
            quota["borrowingLimit"] = f"{self.random.randint(0, most // 2)}{unit}"
        if shares and self.chance(0.3):
            quota["lendingLimit"] = f"{self.random.randint(0, int(nominal))}{unit}"
        return quota

    def running(self, name, queues):
        requests = {"cpu": str(self.random.randint(2, 12)), "memory": f"{self.random.randint(1, 12)}Gi"}
        requests |= {GPU: str(self.random.randint(1, 3))} if self.has_gpus and self.chance(0.4) else {}
        queue, priority = self.random.choice(queues), self.random.choice(PRIORITIES)
        return workload(self.name, name, queue, requests, priority=priority)

    def preemption(self):
        policy = {
            "withinClusterQueue": self.random.choice(("Never", "LowerPriority", "LowerOrNewerEqualPriority")),
            "reclaimWithinCohort": self.random.choice(("Never", "LowerPriority", "Any")),
        }
        if policy["reclaimWithinCohort"] != "Never" and self.chance(0.4):
            threshold = {"maxPriorityThreshold": 1} if self.chance(0.4) else {}
            policy["borrowWithinCohort"] = {"policy": "LowerPriority", **threshold}
        return policy

    def job(self, queue):
        executors = self.random.randint(1, 4)
        conf = {
            "spark.executor.instances": executors,
            "spark.executor.cores": self.random.randint(1, 3),
            "spark.executor.memory": f"{self.random.randint(1, 3)}g",
            "spark.driver.cores": self.random.randint(1, 3),
        }
        if self.chance(0.4 if self.has_gpus else 0.02):
            conf |= {
                "spark.executor.resource.gpu.amount": 1,
                "spark.executor.resource.gpu.vendor": "example.com",
            }
        spec = {
            "suspend": True,
            "mainClass": "Report",
            "runtimeVersions": {"sparkVersion": "4.0.0"},
            "sparkConf": {key: str(value) for key, value in conf.items()},
            **{
                f"{role}Spec": {"podTemplateSpec": {"spec": self.placement()}}
                for role in ("driver", "executor")
            },
        }
        labels = {
            names.QUEUE_LABEL: queue,
            names.PRIORITY_CLASS_LABEL: f"p{self.random.choice((1, 2, 3, 3))}",
        }
        least = {names.MIN_EXECUTORS_ANNOTATION: str(self.random.randint(0, executors))}
        metadata = {"name": "job", "namespace": self.name, "labels": labels}
        metadata |= {"annotations": least} if self.chance(0.2) else {}
        return {
            "apiVersion": "spark.apache.org/v1",
            "kind": "SparkApplication",
            "metadata": metadata,
            "spec": spec,
        }

    def placement(self):
        pod = {"tolerations": [self.toleration()]} if self.chance(0.5) else {}
        pod |= (
            {"nodeSelector": {self.random.choice(("zone", "disk")): self.zone()}} if self.chance(0.2) else {}
        )
        if self.chance(0.15):
            terms = [{"matchExpressions": [self.expression()]} for _ in range(self.random.randint(1, 2))]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            pod["affinity"] = {"nodeAffinity": required}
        return pod

    def expression(self):
        operator = self.random.choice(("In", "NotIn", "Exists", "DoesNotExist"))
        values = {"values": [self.zone()]} if operator.endswith("In") else {}
        return {"key": self.random.choice(("zone", "zone", "disk")), "operator": operator, **values}

    def toleration(self):
        exists = {"operator": "Exists"}
        return self.random.choice((exists, exists | {"key": "spot"}, _TAINT, _TAINT | {"value": "false"}))

    def zone(self):
        return self.random.choice(_ZONES)
