"""Whether a job starts, waits or never fits. `usher plan` reads each cluster from its input."""

import json
from fractions import Fraction
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conformance.forecasts import clusters
from tests.conformance.forecasts.batch import foretells
from usher_cli.forecast.kueue_config import Resources
from usher_cli.main import usher
from usher_core.model import names
from usher_core.model.quantity import parse_quantity

GPU = "example.com/gpu"
SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
WITH_GPUS = {"spark.executor.resource.gpu.amount": "1", "spark.executor.resource.gpu.vendor": "example.com"}


def kueue(kind, name, **fields):
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, **fields}


def groups(flavors):
    """Each flavor has a number of CPUs, or their quota's fields, and 4 GPUs."""
    quotas = [
        {
            "name": name,
            "resources": [
                {"name": "cpu", **(cpu if isinstance(cpu, dict) else {"nominalQuota": cpu})},
                {"name": "memory", "nominalQuota": "1Ti"},
                {"name": GPU, "nominalQuota": 4},
            ],
        }
        for name, cpu in flavors.items()
    ]
    return [{"coveredResources": ["cpu", "memory", GPU], "flavors": quotas}]


def queue(name, flavors, status=None, **spec):
    spec = {"namespaceSelector": {}, "resourceGroups": groups(flavors), **spec}
    return kueue("ClusterQueue", name, spec=spec, status=status or {})


def cohort(name, flavors=None, **spec):
    return kueue("Cohort", name, spec=spec | ({"resourceGroups": groups(flavors)} if flavors else {}))


def pair(ours=10, theirs=10, **spec):
    return [
        queue("a", {"any": ours}, cohortName="all", **spec),
        queue("b", {"any": theirs}, cohortName="all"),
    ]


def holder(name, of, cpus, priority=0, flavor="any", ready=True, **status):
    assignment = {"count": 1, "flavors": {"cpu": flavor}, "resourceUsage": {"cpu": cpus}}
    conditions = [{"type": "QuotaReserved", "status": "True"}, {"type": "PodsReady", "status": str(ready)}]
    admission = {"clusterQueue": of, "podSetAssignments": [assignment]}
    spec = {"priority": priority, "podSets": [{"count": 1, "template": {}}]}
    return kueue(
        "Workload", name, spec=spec, status={"admission": admission, "conditions": conditions, **status}
    )


def waiter(name, cpus):
    pod = {"containers": [{"resources": {"requests": {"cpu": cpus}}}]}
    spec = {"queueName": "team", "priority": 9, "podSets": [{"count": 1, "template": {"spec": pod}}]}
    return kueue("Workload", name, spec=spec)


def reserved(cpus):
    return {"flavorsReservation": [{"name": "any", "resources": [{"name": "cpu", "total": cpus}]}]}


def job(cpus=5, conf=None, executor=None, annotations=None, to="team"):
    """A driver and executors, of one CPU each, at priority 5."""
    labels = {names.QUEUE_LABEL: to, names.PRIORITY_CLASS_LABEL: "five"}
    spec = {
        "suspend": True,
        "mainClass": "A",
        "runtimeVersions": {"sparkVersion": "4.0.0"},
        "sparkConf": {"spark.executor.instances": str(cpus - 1), **(conf or {})},
        **({"executorSpec": {"podTemplateSpec": executor}} if executor else {}),
    }
    metadata = {"name": "job", "labels": labels, "annotations": annotations or {}}
    return {
        "apiVersion": "spark.apache.org/v1",
        "kind": "SparkApplication",
        "metadata": metadata,
        "spec": spec,
    }


def config(text):
    data = {"controller_manager_config.yaml": text}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kueue-manager-config"},
        "data": data,
    }


BASICS = [
    kueue("WorkloadPriorityClass", "five", value=5),
    kueue("LocalQueue", "team", spec={"clusterQueue": "a"}),
    kueue("ResourceFlavor", "any", spec={"nodeLabels": {"zone": "north"}}),
    kueue("ResourceFlavor", "other"),
    kueue("ResourceFlavor", "spot", spec={"nodeLabels": {"zone": "south"}, "nodeTaints": [SPOT]}),
    kueue("ResourceFlavor", "racks", spec={"topologyName": "racks"}),
    kueue("Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]}),
]


def run(objects, *arguments):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return CliRunner().invoke(usher, ["plan", "-f", "-", *arguments], input=text, catch_exceptions=False)


def forecast(objects):
    (found,) = json.loads(run(objects, "-o", "json").stdout)["forecasts"]
    return found


def said(found):
    return " ".join([found["cause"], found["remedy"], *found["doubts"]])


def limits(nominal, **more):
    return {"nominalQuota": nominal, **more}


def on_topology(level):
    return {"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": level}}}


RECLAIMS = {"preemption": {"reclaimWithinCohort": "Any"}}
BESIDE_SPOT = [queue("a", {"any": 10, "spot": 10})]
OUTSIDE = [cohort("all", {"any": limits(0, borrowingLimit=2)}, parentName="top"), cohort("top", {"any": 100})]
CASES = {
    "it fits": ([job(), queue("a", {"any": 5})], "Starts", "room for it in flavor 'any'"),
    "it borrows": ([job(12), *pair()], "Starts", "by borrowing 2 cpu"),
    "it is far too large": (
        [job(501), queue("a", {"any": 4})],
        "Never",
        "501 cpu (the queue can have at most 4)",
    ),
    "lent quota is not free": (
        [job(), *pair(), holder("big", "b", 18)],
        "Waits",
        "5 cpu with 2 available. Of the cpu, ClusterQueue 'b' borrows 8. Preemption cannot",
    ),
    "the policy that would take it back": (
        [job(), *pair(), holder("big", "b", 18, priority=9)],
        "Waits",
        "set to reclaimWithinCohort: Any.",
    ),
    "it is taken back": (
        [job(), *pair(**RECLAIMS), holder("big", "b", 18, 9)],
        "Preempts",
        "Workload default/big",
    ),
    "but not for a job that would itself borrow": (
        [job(11), *pair(**RECLAIMS), holder("big", "b", 18)],
        "Waits",
        "borrowWithinCohort",
    ),
    "fair sharing decides that by itself": (
        [job(), *pair(**RECLAIMS), holder("big", "b", 18), config("fairSharing: {}")],
        "Waits",
        "fair sharing may preempt",
    ),
    "its guarantee would fit the cohort": (
        [job(50, annotations={names.MIN_EXECUTORS_ANNOTATION: "14"}), *pair(), holder("big", "b", 10)],
        "Waits",
        "15 cpu with 10 available",
    ),
    "a higher priority would do": (
        [
            job(),
            queue("a", {"any": 5}, preemption={"withinClusterQueue": "LowerPriority"}),
            holder("x", "a", 5, 5),
        ],
        "Waits",
        "give it a higher priority",
    ),
    "reclaimed pods hold nothing": (
        [job(), queue("a", {"any": 5}), holder("x", "a", 5, reclaimablePods=[{"name": "main", "count": 1}])],
        "Starts",
        "",
    ),
    "a borrowing limit": (
        [job(), *pair(limits(1, borrowingLimit=3))],
        "Never",
        "borrowingLimit of ClusterQueue 'a'",
    ),
    "a lending limit": (
        [job(), *pair(1, limits(10, lendingLimit=3))],
        "Never",
        "lendingLimit of ClusterQueue 'b' raised",
    ),
    "a lending limit that only delays it": (
        [job(), *pair(5, limits(10, lendingLimit=1)), holder("x", "a", 5)],
        "Waits",
        "But for the lendingLimit of ClusterQueue 'b', it would fit",
    ),
    "what a lending limit keeps is its own": (
        [job(), *pair(limits(10, lendingLimit=5)), holder("big", "b", 15)],
        "Starts",
        "",
    ),
    "a cohort's own quota": ([job(22), *pair(), *OUTSIDE], "Starts", ""),
    "a cohort's limit": ([job(23), *pair(), *OUTSIDE], "Never", "borrowingLimit of Cohort 'all'"),
    "a cycle of cohorts": (
        [job(), *pair(), cohort("all", parentName="x"), cohort("x", parentName="all")],
        "Never",
        "cycle",
    ),
    "a queue without its cohort": (
        [job(50), pair()[0]],
        "Unknown",
        "The rest of cohort 'all' is out of sight",
    ),
    "which cannot lift its own limit": (
        [job(50), pair(limits(1, borrowingLimit=3))[0]],
        "Never",
        "at most 4",
    ),
    "a queue of v1beta1": ([job(12), queue("a", {"any": 10}, cohort="all"), pair()[1]], "Starts", ""),
    "too many GPUs beside a taint": (
        [job(6, WITH_GPUS), *BESIDE_SPOT],
        "Never",
        f"'spot', its executor pods need 5 {GPU}",
    ),
    "a plain wait beside a taint": (
        [job(), *BESIDE_SPOT, holder("x", "a", 8)],
        "Waits",
        "no room: in flavor 'any' it needs 5 cpu with 2 available. Of the cpu, the queue's own jobs hold 8.",
    ),
    "the toleration that would end that wait": (
        [job(), *BESIDE_SPOT, holder("x", "a", 8)],
        "Waits",
        "Its executor pods can use flavor 'spot' if you add a toleration of spot=true:NoSchedule.",
    ),
    "a selector that matches no flavor": (
        [job(executor={"spec": {"nodeSelector": {"zone": "west"}}}), *BESIDE_SPOT],
        "Never",
        "In flavor 'any', its executor pods select zone=west, and it has zone=north.",
    ),
    "a selector of a label that no flavor has": (
        [job(executor={"spec": {"nodeSelector": {"disk": "ssd"}}}), *BESIDE_SPOT],
        "Starts",
        "",
    ),
    "Kueue moves the driver on to make room": (
        [job(), queue("a", {"any": 4, "other": 1})],
        "Starts",
        "'other' and 'any'",
    ),
    "a pod set is never split": (
        [job(), queue("a", {"any": 3, "other": 3})],
        "Never",
        "its executor pods need 4 cpu",
    ),
    "a flavor for topology only": (
        [job(), queue("a", {"racks": 9, "any": 1})],
        "Never",
        "ask for no topology",
    ),
    "a level that is not there": (
        [job(executor=on_topology("row")), queue("a", {"racks": 9})],
        "Never",
        "level row",
    ),
    "nodes are not counted": (
        [job(executor=on_topology("rack")), queue("a", {"racks": 9})],
        "Unknown",
        "room on nodes",
    ),
    "a misspelt flavor": ([job(), queue("a", {"anny": 9})], "Waits", "Did you mean 'any'?"),
    "a stopped queue that is too small anyway": (
        [job(), queue("a", {"any": 1}, stopPolicy="Hold")],
        "Never",
        "",
    ),
    "a cohort with no other queue in the input": ([job(50), pair()[0], cohort("all")], "Unknown", ""),
    "a tree that goes on beyond the input": (
        [job(50), *pair(), cohort("all", parentName="top")],
        "Unknown",
        "",
    ),
    "a victim's quota is promised once": (
        [
            job(4),
            queue("a", {"any": 6}, preemption={"withinClusterQueue": "LowerPriority"}),
            holder("victim", "a", 5),
            waiter("first", 4),
        ],
        "Waits",
        "goes first to Workload default/first",
    ),
    "what is left after those ahead is enough": (
        [job(2), queue("a", {"any": 6}), waiter("first", 4)],
        "Starts",
        "",
    ),
    "the head of its strict queue can never fit": (
        [job(2), queue("a", {"any": 6}, queueingStrategy="StrictFIFO"), waiter("huge", 12)],
        "Waits",
        "Workload default/huge is ahead and can never fit",
    ),
    "a borrower that is out of sight": (
        [job(), pair()[0], queue("b", {"any": 10}, reserved(18), cohortName="all")],
        "Waits",
        "set to reclaimWithinCohort: Any.",
    ),
    "a resource without quota": (
        [job(conf=WITH_GPUS | {"spark.executor.resource.gpu.vendor": "a.io"}), queue("a", {"any": 9})],
        "Never",
        "a.io/gpu",
    ),
    **{
        f"unless Kueue has {text}": (
            [
                job(conf=WITH_GPUS | {"spark.executor.resource.gpu.vendor": "a.io"}),
                queue("a", {"any": 9}),
                config(f"resources: {{{text}}}"),
            ],
            "Starts",
            "",
        )
        for text in ("excludeResourcePrefixes: [a.io]", "quotaCheckStrategy: IgnoreUndeclared")
    },
    "a misspelt queue": ([job(to="taem"), queue("a", {"any": 9})], "Never", "Did you mean 'team'?"),
    "no namespace selector": (
        [job(), queue("a", {"any": 9}, namespaceSelector=None)],
        "Never",
        "no namespaceSelector",
    ),
    "a selector of other namespaces": (
        [
            job(),
            queue("a", {"any": 9}, namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "x"}}),
        ],
        "Never",
        "only from namespaces with kubernetes.io/metadata.name=x",
    ),
    "a selector of labels that are not in the input": (
        [job(), queue("a", {"any": 9}, namespaceSelector={"matchLabels": {"team": "x"}})],
        "Starts",
        "labels, which are out of sight",
    ),
    "a stopped queue": ([job(), queue("a", {"any": 9}, stopPolicy="Hold")], "Waits", "stopPolicy"),
    "blocked admission": (
        [
            job(),
            *pair(),
            holder("slow", "b", 1, ready=False),
            config("waitForPodsReady: {blockAdmission: true}"),
        ],
        "Waits",
        "until the pods of Workload default/slow are ready",
    ),
    "the head of a strict queue in its cohort": (
        [
            job(),
            pair()[0],
            queue("b", {"any": 1}, {"pendingWorkloads": 1}, cohortName="all", queueingStrategy="StrictFIFO"),
        ],
        "Starts",
        "may keep the room for a Workload that waits in ClusterQueue 'b'",
    ),
    "an admission check": (
        [job(), queue("a", {"any": 9}, admissionChecksStrategy={"admissionChecks": [{"name": "nodes"}]})],
        "Starts",
        "admission check 'nodes'",
    ),
}


@pytest.mark.parametrize(("objects", "outlook", "words"), CASES.values(), ids=list(CASES))
def test_the_outlook_and_its_wording(objects, outlook, words):
    found = forecast([*BASICS, *objects])
    assert (found["outlook"], run([*BASICS, *objects]).exit_code) == (outlook, outlook == "Never")
    assert words in said(found)


@pytest.mark.parametrize("case", ["too many GPUs beside a taint", "a plain wait beside a taint"])
def test_a_taint_is_not_blamed_for_what_it_does_not_cause(case):
    assert "taint" not in forecast([*BASICS, *CASES[case][0]])["cause"]


def test_strict_allows_a_wait_for_quota_and_no_stopped_queue():
    codes = [
        run([*BASICS, *CASES[case][0]], "--strict").exit_code
        for case in ("lent quota is not free", "a stopped queue")
    ]
    assert codes == [0, 1]


def test_an_input_with_no_queues_gets_no_forecast_and_one_with_some_is_told_what_it_lacks():
    assert "forecasts" not in json.loads(run([job()], "-o", "json").stdout)
    for objects, lacking in (
        ([job(), *BASICS], "ClusterQueue 'a'"),
        ([job(), pair()[0]], "LocalQueue 'team'"),
    ):
        assert (forecast(objects)["outlook"], lacking in forecast(objects)["cause"]) == ("Unknown", True)
        assert (run(objects).exit_code, run(objects, "--strict").exit_code) == (0, 1)


def test_without_any_flavor_in_the_input_it_says_what_it_assumes():
    found = forecast([job(), *BASICS[:2], queue("a", {"any": 9})])
    assert (found["outlook"], "'any' are out of sight" in said(found)) == ("Starts", True)


RECORDED = [*map(json.loads, (Path(__file__).parent / "recorded/forecasts.jsonl").read_text().splitlines())]


@pytest.mark.parametrize("recording", RECORDED, ids=lambda each: each["name"])
def test_it_foretells_what_a_real_kueue_did(recording):
    assert foretells(forecast([*recording["input"], *clusters.CLASSES]), recording)


def test_of_two_alike_the_later_to_be_admitted_is_preempted():
    def since(name, time):
        made = holder(name, "a", 5)
        made["status"]["conditions"][0]["lastTransitionTime"] = f"2030-01-01T{time}:00Z"
        return made

    own = queue("a", {"any": 10}, preemption={"withinClusterQueue": "LowerPriority"})
    found = forecast([*BASICS, job(), own, since("early", "09:00"), since("late", "10:00")])
    assert [each["workload"] for each in found["preempts"]] == ["late"]


def test_kueues_transformations_of_resources():
    rules = [
        {
            "input": "a.io/slices",
            "strategy": "Replace",
            "multiplyBy": "a.io/gpu",
            "outputs": {"a.io/memory": "2"},
        },
        {"input": "cpu", "outputs": {"credits": "500m"}},
    ]
    asked = {"cpu": Fraction(4), "a.io/slices": Fraction(3), "a.io/gpu": Fraction(5)}
    counted = Resources.model_validate({"transformations": rules}).counted(asked)
    assert counted == {"cpu": 4, "a.io/gpu": 5, "a.io/memory": 30, "credits": 2}


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_on_any_empty_cluster_all_that_a_job_could_have_is_available_and_it_does_not_wait(seed):
    case = clusters.generate(seed)
    found = forecast([case.job, *case.files, *clusters.CLASSES])
    assert (found["outlook"] in ("Starts", "Never"), found["doubts"]) == (True, [])
    for row in found.get("quota", ()):
        assert (
            parse_quantity(row["nominal"]) <= parse_quantity(row["available"]) == parse_quantity(row["most"])
        )


def paths(value, at=()):
    yield at
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield from paths(child, (*at, key))


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.randoms(), st.sampled_from([None, "", "x", -1, True, [], [1], {}, {"a": 1}]))
def test_no_wrong_value_in_a_queue_or_a_job_crashes_a_plan(seed, random, wrong):
    case = clusters.generate(seed)
    objects = json.loads(json.dumps([case.job, *case.files, *clusters.CLASSES, holder("x", case.queue, 3)]))
    *parents, last = random.choice([*paths(objects)][1:])
    reduce(getitem, parents, objects)[last] = wrong
    assert run(objects).exit_code in (0, 1)
