"""Plays many cases at once on a real Kueue, since each step has to wait for it to fall silent."""

import json
import random
import time
from dataclasses import dataclass, field
from fractions import Fraction

from click.testing import CliRunner

from tests.conformance.forecasts import clusters
from tests.harness.jobs import ApacheApplications
from tests.harness.scripted import condition
from tests.harness.usher import Usher, credentials
from usher_cli.main import usher
from usher_cli.sandbox.process import poll
from usher_core.model import resources
from usher_core.model.manifest import dig, with_value
from usher_core.model.quantity import format_quantity, parse_quantity
from usher_core.model.resources import CLUSTER_QUEUES, WORKLOADS, Ref, Resource

TENANT = "tenant"

_KIND = ApacheApplications().kind
_RESOURCES = {
    each.kind: each for each in (*vars(resources).values(), _KIND.resource) if isinstance(each, Resource)
}
# Longer than the second for which Kueue batches updates.
_QUIET_SECONDS = 2


@dataclass
class Record:
    """What Usher said of one case, and what Kueue did."""

    case: clusters.Case
    running: list = field(default_factory=list)
    probes: list = field(default_factory=list)
    """The row that Usher showed, the request, and whether Kueue admitted it."""
    planned: dict = None
    planned_from_files: dict = None
    explained: dict = None
    explained_to_tenant: dict = None
    flavors: dict = None
    """By pod set, if Kueue admitted the job at once."""
    victims: set = None
    admitted_when_emptied: bool = None

    @property
    def outcome(self):
        if self.flavors is not None:
            return "Starts"
        if self.victims:
            return "Preempts"
        return "Waits" if self.admitted_when_emptied else "Never"

    @property
    def recording(self):
        """An input for `usher plan`, and what Kueue did with it."""
        case = self.case
        objects = [
            with_value(each, ("spec", "preemption"), case.preemption)
            if (each["kind"], each["metadata"]["name"]) == (CLUSTER_QUEUES.kind, case.queue)
            else each
            for each in case.files
        ]
        return {
            "name": case.name,
            "outcome": self.outcome,
            "flavors": self.flavors or {},
            "victims": sorted(self.victims),
            "input": [case.job, *objects, *map(_slim, self.running)],
        }


def foretells(forecast, recording):
    flavors = {}
    for each in forecast["flavors"] if forecast["outlook"] == "Starts" else ():
        flavors.setdefault(each["pods"], {}).update(dict.fromkeys(each["resources"], each["flavor"]))
    victims = sorted(each["workload"] for each in forecast.get("preempts", ()))
    return [forecast["outlook"], flavors, victims] == [
        recording[key] for key in ("outcome", "flavors", "victims")
    ]


def _slim(workload):
    kept = {key: workload["metadata"][key] for key in ("name", "namespace", "uid", "creationTimestamp")}
    reserved = next(each for each in workload["status"]["conditions"] if each["type"] == "QuotaReserved")
    status = {
        "admission": workload["status"]["admission"],
        "conditions": [{key: reserved[key] for key in ("type", "status", "lastTransitionTime")}],
    }
    return workload | {"metadata": kept, "spec": {"priority": workload["spec"]["priority"]}, "status": status}


class Batch:
    def __init__(self, sandbox, cases):
        self.sandbox, self.admin = sandbox, sandbox.cluster
        self.records = [Record(case) for case in cases]

    def play(self):
        self._fill()
        self._probe()
        submitted = self._submit()
        self._empty(submitted)
        self._delete_all(WORKLOADS, _KIND.resource, resources.LOCAL_QUEUES)
        self._delete_all(CLUSTER_QUEUES, resources.COHORTS, resources.RESOURCE_FLAVORS)
        return self.records

    def _fill(self):
        for record in self.records:
            self._create(*record.case.objects)
        assert poll(lambda: all(_is(each, "Active") for each in self.admin.list(CLUSTER_QUEUES)), 120)
        for record in self.records:
            self._create(*record.case.running)
        stored = self._settled()
        for record in self.records:
            for each in stored[record.case.name].values():
                if _is(each, "QuotaReserved"):
                    record.running.append(each)
                else:
                    self._delete(each)
        self._settled()

    def _probe(self):
        """Asks for just what is shown as available, and first for the least amount more."""
        asked = []
        for record in self.records:
            case = record.case
            rows = [
                row for row in self._plan(case, "--cluster").get("quota", ()) if row["resource"] != "pods"
            ]
            # Where pods have a quota, a probe could be short of that instead.
            counts_pods = "pods" in json.dumps(case.objects)
            for number, row in enumerate(
                random.Random(case.name).sample(rows, 0 if counts_pods else min(3, len(rows)))
            ):
                available, step = (
                    parse_quantity(row["available"]),
                    Fraction(1, 1000 if row["resource"] == "cpu" else 1),
                )
                for name, amount, priority in (
                    (f"more-{number}", available + step, 1),
                    (f"all-{number}", available, 0),
                ):
                    requests = {row["resource"]: format_quantity(amount, row["resource"])}
                    probe = clusters.workload(
                        case.name, name, case.queue, requests, priority=priority, flavor=row["flavor"]
                    )
                    asked.append((record, row, amount, *self._create(probe)))
        stored = self._settled()
        for record, row, amount, probe in asked:
            record.probes.append(
                (row, amount, _is(stored[record.case.name][probe["metadata"]["name"]], "Admitted"))
            )
        for *_, probe in asked:
            self._delete(probe)

    def _submit(self):
        for record in self.records:
            change = {"spec": {"preemption": record.case.preemption}}
            self.admin.patch(Ref(CLUSTER_QUEUES, "", record.case.queue), change, None)
        self._settled()
        functions = Usher(self.sandbox, [_KIND])
        for record in self.records:
            record.planned = self._plan(record.case, "--cluster")
            record.planned_from_files = self._plan(record.case, beside=record.case.files)
        for record in self.records:
            assert functions.notify(*self._create(record.case.job)) == 204
        stored, submitted = self._settled(), []
        for record in self.records:
            name = record.case.name
            (own,) = (each for key, each in stored[name].items() if key.startswith("sparkapplication"))
            record.victims = {key for key, each in stored[name].items() if _is(each, "Evicted")}
            if admission := dig(own, "status", "admission"):
                record.flavors = {
                    each["name"]: each.get("flavors", {}) for each in admission["podSetAssignments"]
                }
            else:
                record.explained = self._ask("explain", "sparkapp/job", "-n", name)
                record.explained_to_tenant = self._ask("explain", "sparkapp/job", "-n", name, user=TENANT)
            submitted.append(own)
        return submitted

    def _empty(self, submitted):
        """The jobs come back as new Workloads, so that none is admitted to a cluster that is half emptied."""
        for own in submitted:
            self._delete(own)
        self._delete_all(WORKLOADS)
        self._settled()
        for own in submitted:
            self._create(
                clusters.manifest(WORKLOADS, "again", own["metadata"]["namespace"], spec=own["spec"])
            )
        stored = self._settled()
        for record in self.records:
            record.admitted_when_emptied = _is(stored[record.case.name]["again"], "Admitted")

    def _settled(self):
        """The Workloads by namespace and name, once Kueue has counted each and then written nothing.

        With two resource groups it can go round a job's flavors for ever, so in the end only quota counts.
        """
        history = []
        for _ in range(30):
            workloads, queues = [*self.admin.list(WORKLOADS)], [*self.admin.list(CLUSTER_QUEUES)]
            versions = [each["metadata"]["resourceVersion"] for each in (*workloads, *queues)]
            history.append(
                (versions, [(_is(each, "QuotaReserved"), _is(each, "Evicted")) for each in workloads])
            )
            counted = sum(q["status"]["pendingWorkloads"] + q["status"]["reservingWorkloads"] for q in queues)
            is_silent = history[-2:-1] == history[-1:]
            only_retries = [quota for _, quota in history[-5:]] == [history[-1][1]] * 5
            if counted == len(workloads) and (is_silent or only_retries):
                stored = {record.case.name: {} for record in self.records}
                for each in workloads:
                    stored[each["metadata"]["namespace"]][each["metadata"]["name"]] = each
                return stored
            time.sleep(_QUIET_SECONDS)
        raise AssertionError(f"Kueue has not settled. It counts {counted} of {len(workloads)} Workloads.")

    def _plan(self, case, *arguments, beside=()):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": [case.job, *beside]})
        (forecast,) = self._ask("plan", "-f", "-", *arguments, input=text)["forecasts"]
        return forecast

    def _ask(self, *arguments, user=None, input=None):
        environment = {
            "KUBECONFIG": str(credentials(self.sandbox, user) if user else self.sandbox.kubeconfig)
        }
        command = [*arguments, "-o", "json"]
        return json.loads(
            CliRunner().invoke(usher, command, input, environment, catch_exceptions=False).stdout
        )

    def _create(self, *manifests):
        return [self.admin.create(_RESOURCES[each["kind"]], each) for each in manifests]

    def _delete(self, workload):
        ref = Ref(WORKLOADS, workload["metadata"]["namespace"], workload["metadata"]["name"])
        if workload["metadata"].get("finalizers"):
            self.admin.patch(ref, {"metadata": {"finalizers": None}}, None)
        self.admin.delete(ref, None)

    def _delete_all(self, *kinds):
        for resource in kinds:
            for each in [*self.admin.list(resource)]:
                self.admin.delete(
                    Ref(resource, each["metadata"].get("namespace", ""), each["metadata"]["name"]), None
                )
            assert poll(lambda resource=resource: not any(self.admin.list(resource)), 120)


def _is(manifest, type_):
    return (condition(manifest, type_) or ("",))[0] == "True"
