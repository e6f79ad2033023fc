"""`usher doctor` on the shipped manifests. The tests play Knative's controllers and the sweep."""

import json
import socket
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from tests.deploy.manifests import DEFAULT, everything, example, of_kind, parse
from tests.faults.rig import EXHAUSTIVE
from usher_cli.commands.doctor import (
    checks,
    compatibility,
    elastic_quota,
    grades,
    knative,
    other_programs,
    permissions,
)
from usher_cli.commands.doctor.installation import Installation
from usher_cli.installation import ungating_policies
from usher_cli.installation.installed import ref_of
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core import __version__
from usher_core.kinds import installed_kinds
from usher_core.model.classes import PriorityClass
from usher_core.model.manifest import with_value
from usher_core.model.queues import Cohort
from usher_core.model.settings import Settings
from usher_core.sweep.lease import FAILURE_ANNOTATION

SYSTEM = "/namespaces/usher-system"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
BINDING = f"{ADMISSION}/validatingadmissionpolicybindings/usher-hold-apache-application"
SOURCES = f"/apis/sources.knative.dev/v1{SYSTEM}/apiserversources"
SERVICE = f"/apis/serving.knative.dev/v1{SYSTEM}/services/usher"
LEASE = f"/apis/coordination.k8s.io/v1{SYSTEM}/leases/usher-sweep"
KUEUE = "/api/v1/namespaces/kueue-system/configmaps/kueue-manager-config"
OPERATOR = "/api/v1/namespaces/default/configmaps/operator"
QUEUES = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default"
APPLICATIONS = "/apis/spark.apache.org/v1/namespaces/default/sparkapplications"
KUBEFLOW = "sparkapplications.sparkoperator.k8s.io"
MANAGER = "/apis/apps/v1/namespaces/kueue-system/deployments/kueue"
MERGE = "application/merge-patch+json"


def thing(api_version, kind, name, metadata=(), **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **dict(metadata)}, **fields}


def ready(status="True", **more):
    return {"status": {"conditions": [{"type": "Ready", "status": status, **more}]}}


def swept(minutes_ago):
    renewed = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    return {"spec": {"holderIdentity": f"usher/{__version__}", "renewTime": f"{renewed:%FT%T.%fZ}"}}


def kueue(frameworks=("pod",), external=(), **more):
    config = {"integrations": {"frameworks": list(frameworks), "externalFrameworks": list(external)}, **more}
    return {"data": {"controller_manager_config.yaml": yaml.safe_dump(config)}}


def manager(image, **labels):
    selector = {"control-plane": "controller-manager"}
    volume = {"name": "config", "configMap": {"name": "kueue-manager-config"}}
    pod = {"containers": [{"name": "manager", "image": image}], "volumes": [volume]}
    spec = {
        "selector": {"matchLabels": selector},
        "template": {"metadata": {"labels": selector}, "spec": pod},
    }
    return thing(
        "apps/v1",
        "Deployment",
        "kueue",
        {"namespace": "kueue-system", "labels": selector | labels},
        spec=spec,
    )


@pytest.fixture(scope="module")
def box(shared):
    with Sandbox(crds=[shared / "upstream/knative"], audit=True) as box:
        operator = {"labels": {"app.kubernetes.io/component": "operator-config"}}
        box.apply(
            [
                thing("v1", "Namespace", "kueue-system"),
                *everything(),
                thing("v1", "ConfigMap", "kueue-manager-config", {"namespace": "kueue-system"}, **kueue()),
                manager("example.com/kueue:v0.19.0"),
                thing("v1", "ConfigMap", "operator", operator),
                thing(
                    "coordination.k8s.io/v1",
                    "Lease",
                    "usher-sweep",
                    {"namespace": "usher-system"},
                    **swept(0),
                ),
            ]
        )
        for each in of_kind(everything(), "Service", "Broker", "Trigger", "PingSource", "ApiServerSource"):
            path = f"/apis/{each['apiVersion']}{SYSTEM}/{each['kind'].lower()}s/{each['metadata']['name']}"
            box.cluster.request("PATCH", f"{path}/status", body=ready(), content=MERGE)
        yield box


def anew(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": None, "uid": None}}


def patch(path, change):
    def step(cluster, undo):
        before = cluster.request("GET", path)
        after = cluster.request("PATCH", path, body=change, content=MERGE)
        before["metadata"]["resourceVersion"] = after["metadata"]["resourceVersion"]
        undo.callback(cluster.request, "PUT", path, body=before)

    return step


def delete(path):
    def step(cluster, undo):
        before = cluster.request("GET", path)
        cluster.request("DELETE", path)
        if "knative" in path:
            undo.callback(cluster.request, "PATCH", f"{path}/status", body=ready(), content=MERGE)
        undo.callback(cluster.request, "POST", path.rpartition("/")[0], body=anew(before))

    return step


def create(path, manifest):
    def step(cluster, undo):
        cluster.request("POST", path, body=manifest)
        undo.callback(cluster.request, "DELETE", f"{path}/{manifest['metadata']['name']}")

    return step


def doctor(box, *arguments, kubeconfig=None):
    command = ["doctor", f"--kubeconfig={kubeconfig or box.kubeconfig}", *arguments]
    return CliRunner().invoke(usher, command, catch_exceptions=False)


def troubles(result):
    findings = json.loads(result.stdout)["findings"]
    worst_last = ("warning", "failed")
    return {
        each["check"]: verdict for verdict in worst_last for each in findings if each["verdict"] == verdict
    }


def only_in(*namespaces):
    term = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}
    return {"matchExpressions": [term]}


def managing(namespaces, tokens="true"):
    env = {"USHER_NAMESPACES": namespaces, "USHER_SOURCE_TOKENS": tokens}
    container = {"image": "a", "env": [{"name": name, "value": value} for name, value in env.items()]}
    return patch(SERVICE, {"spec": {"template": {"spec": {"containers": [container]}}}})


def workload_of(api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1"}
    spec = {"podSets": [{"name": "a", "template": {"spec": {"containers": [{"name": "a"}]}}}]}
    return create(
        f"{QUEUES}/workloads",
        thing("kueue.x-k8s.io/v1beta2", "Workload", "w", {"ownerReferences": [owner]}, spec=spec),
    )


def adapter(source, started):
    """The pod that Knative runs for a source."""
    pods, container = f"/api/v1{SYSTEM}/pods", {"name": "receive-adapter", "image": "a"}
    labels = {"labels": {"eventing.knative.dev/sourceName": source}}
    status = {"containerStatuses": [container | {"state": {"running": {"startedAt": started}}}]}

    def step(cluster, undo):
        create(pods, thing("v1", "Pod", "adapter", labels, spec={"containers": [container]}))(cluster, undo)
        cluster.request("PATCH", f"{pods}/adapter/status", body={"status": status}, content=MERGE)

    return step


def labelled(**labels):
    own = {f"kueue-usher.dev/{key}": value for key, value in labels.items()}
    return patch("/api/v1/namespaces/default", {"metadata": {"labels": own}})


def pod(labels):
    spec = {"containers": [{"name": "a", "image": "a"}]}
    return create("/api/v1/namespaces/default/pods", thing("v1", "Pod", "pod", {"labels": labels}, spec=spec))


def component(*files):
    """Of cluster-wide objects."""
    found = [each for file in files for each in parse((DEFAULT / "components" / file).read_text())]
    return [create(f"/apis/{each['apiVersion']}/{ref_of(each).resource.plural}", each) for each in found]


def without_mutating_policies(_cluster, undo):
    """Usher asks only for a version that no API server serves."""
    undo.enter_context(pytest.MonkeyPatch.context()).setattr(ungating_policies, "MUTATING_VERSIONS", ("v0",))


DEFAULTING = component("default-queue/apache-spark/policy.yaml", "default-queue/kubeflow-spark/policy.yaml")
CLAIMS = component("kueue-claims/policy.yaml")
SPARK_SUBMIT = component("spark-submit/rbac.yaml", "spark-submit/policy.yaml")
DEFAULT_QUEUE = create(
    f"{QUEUES}/localqueues",
    thing("kueue.x-k8s.io/v1beta2", "LocalQueue", "default", spec={"clusterQueue": "a"}),
)
JOB = example("apache-spark-application")
LABELLING = JOB | {
    "spec": JOB["spec"] | {"sparkConf": {"spark.kubernetes.driver.label.kueue.x-k8s.io/queue-name": "a"}}
}
FAIR = "/apis/kueue-usher.dev/v1alpha1/fairsharingpolicies"
POLICY = create(
    FAIR,
    thing("kueue-usher.dev/v1alpha1", "FairSharingPolicy", "cluster", spec={"usageHalfLifeTimeSeconds": 60}),
)
CLUSTER_QUEUE = create(
    "/apis/kueue.x-k8s.io/v1beta2/clusterqueues",
    thing("kueue.x-k8s.io/v1beta2", "ClusterQueue", "a", spec={}),
)
FOUR_CPUS = {
    "coveredResources": ["cpu"],
    "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 4}]}],
}
QUEUE_OF_FOUR = create(
    "/apis/kueue.x-k8s.io/v1beta2/clusterqueues",
    thing("kueue.x-k8s.io/v1beta2", "ClusterQueue", "a", spec={"resourceGroups": [FOUR_CPUS]}),
)
SWITCH = "spark.kubernetes.operator.kueue.enabled"

CASES = {
    "healthy": ([], {}, "Knative objects are Ready"),
    "a Trigger that sends no token": (
        [
            patch(
                SERVICE,
                {
                    "spec": {
                        "template": {
                            "spec": {
                                "containers": [
                                    {"image": "a", "env": [{"name": "USHER_SENDERS", "value": "a"}]}
                                ]
                            }
                        }
                    }
                },
            )
        ],
        {"knative": "failed"},
        "refuse the events of Trigger",
    ),
    "functions that ask for no token": ([managing("", tokens="")], {"knative": "failed"}, "from any pod"),
    "functions that cannot give out tokens": (
        [delete(f"{RBAC}{SYSTEM}/rolebindings/usher-sources-tokens")],
        {"knative": "failed"},
        "refuse the events of those sources",
    ),
    "a lost binding of a role": (
        [delete(f"{RBAC}/clusterrolebindings/usher-apache-spark")],
        {"rbac": "failed"},
        "may not get, list, patch sparkclusters",
    ),
    "a source that is not ready": (
        [patch(f"{SOURCES}/apache-spark/status", ready("False", message="no sink"))],
        {"knative": "failed"},
        "not Ready: no sink",
    ),
    "a lost source": ([delete(f"{SOURCES}/apache-spark")], {"knative": "failed"}, "No ApiServerSource"),
    "a lost Trigger": (
        [delete(f"/apis/eventing.knative.dev/v1{SYSTEM}/triggers/usher")],
        {"knative": "failed"},
        "No Trigger",
    ),
    "a source that sends elsewhere": (
        [patch(f"{SOURCES}/kubeflow-spark", {"spec": {"sink": {"ref": {"name": "another"}}}})],
        {"knative": "failed"},
        f"every change of {KUBEFLOW}",
    ),
    "a source that misses a namespace": (
        [patch(f"{SOURCES}/kubeflow-spark", {"spec": {"namespaceSelector": only_in("kueue-system")}})],
        {"knative": "failed"},
        f"watches {KUBEFLOW} in default",
    ),
    "a source that may not watch": (
        [delete(f"{RBAC}/clusterrolebindings/usher-sources-kubeflow-spark")],
        {"knative": "failed"},
        f"may not list, watch {KUBEFLOW}",
    ),
    "a source older than its CRD": (
        [adapter("kubeflow-spark", started="2020-01-01T00:00:00Z")],
        {"knative": "failed"},
        f"started before the CRD {KUBEFLOW}",
    ),
    "a source younger than its CRD": ([adapter("kubeflow-spark", started="2120-01-01T00:00:00Z")], {}, ""),
    "an old sweep": ([patch(LEASE, swept(60))], {"sweep": "failed"}, "min ago"),
    "a sweep that failed": (
        [patch(LEASE, {"metadata": {"annotations": {FAILURE_ANNOTATION: "The webhook is down"}}})],
        {"sweep": "failed"},
        "The webhook is down.",
    ),
    "an old Kueue": ([patch(MANAGER, manager("kueue:v0.18.2"))], {"kueue-version": "failed"}, "0.18.3"),
    "no Kueue to be seen": ([delete(MANAGER)], {"kueue-version": "warning"}, "Cannot tell"),
    "no sweep": ([delete(LEASE)], {"sweep": "failed"}, "No sweep"),
    "a lost policy": (
        [delete(BINDING.replace("policybindings", "policies"))],
        {"admission-policy": "failed"},
        "There is no policy",
    ),
    "a binding that only warns": (
        [patch(BINDING, {"spec": {"validationActions": ["Warn"]}})],
        {"admission-policy": "failed"},
        "no binding that denies",
    ),
    "a binding narrower than Usher": (
        [patch(BINDING, {"spec": {"matchResources": {"namespaceSelector": only_in("a")}}})],
        {"admission-policy": "failed"},
        "outside the queue in default",
    ),
    "a binding wider than Usher": (
        [managing("default")],
        {"admission-policy": "failed"},
        "Usher starts nothing",
    ),
    "a label where Usher does not work": (
        [managing("kueue-system"), labelled(queueing="required")],
        {"admission-policy": "failed", "namespaces": "failed"},
        "Usher does not manage default",
    ),
    "no policy on tenants' pods": (
        [delete(f"{ADMISSION}/validatingadmissionpolicies/usher-pods")],
        {"pod-policies": "failed"},
        "Tenants can ungate executors in default",
    ),
    "nothing that binds Usher to its own pods": (
        [delete(f"{ADMISSION}/validatingadmissionpolicybindings/usher-pod-deletions")],
        {"pod-policies": "failed"},
        "Usher may delete any pod",
    ),
    "a ClusterQueue with Kueue's defaults": (
        [DEFAULT_QUEUE, CLUSTER_QUEUE, patch(KUEUE, kueue([]))],
        {"preemption": "warning", "namespaces": "warning"},
        "withinClusterQueue to LowerPriority",
    ),
    "classes of two kinds that are adjacent": (
        [
            create(
                "/apis/scheduling.k8s.io/v1/priorityclasses",
                thing("scheduling.k8s.io/v1", "PriorityClass", "low", value=99),
            ),
            create(
                "/apis/kueue.x-k8s.io/v1beta2/workloadpriorityclasses",
                thing("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "high", value=100),
            ),
        ],
        {"grades": "warning"},
        "high (100) above low (99)",
    ),
    "no policy that makes Kueue wait for a lower priority": (
        [delete(f"{ADMISSION}/validatingadmissionpolicybindings/usher-priorities")],
        {"pod-policies": "warning"},
        "usher-priorities",
    ),
    "a ResourceQuota that is no larger than its queue": (
        [
            DEFAULT_QUEUE,
            QUEUE_OF_FOUR,
            patch(KUEUE, kueue([])),
            create(
                "/api/v1/namespaces/default/resourcequotas",
                thing("v1", "ResourceQuota", "cap", spec={"hard": {"requests.cpu": "4", "memory": "1Ti"}}),
            ),
        ],
        {"resource-quotas": "warning", "preemption": "warning", "namespaces": "warning"},
        ": requests.cpu is 4 where Kueue can admit 4. It counts gated executors",
    ),
    "Kueue's own integration": (
        [patch(KUEUE, kueue(["sparkoperator.k8s.io/sparkapplication"]))],
        {"rival-in-kueue": "failed"},
        "integrations.frameworks",
    ),
    "the operator's own": (
        [patch(OPERATOR, {"data": {"a.properties": f"a=b\n{SWITCH} = true\n"}})],
        {"rival-in-operator": "failed"},
        "default/operator",
    ),
    "the operator's own, commented out": ([patch(OPERATOR, {"data": {"a": f"#{SWITCH}=true"}})], {}, ""),
    "a foreign Workload": (
        [workload_of("spark.apache.org/v1", "SparkCluster")],
        {"rival-workloads": "failed"},
        "default/w",
    ),
    "a Job's Workload": ([workload_of("batch/v1", "Job")], {}, ""),
    "a default queue without its policies": (
        [DEFAULT_QUEUE],
        {"double-counting": "failed", "namespaces": "warning"},
        "add the component kueue-claims",
    ),
    "a default queue with them, and Kueue as it is shipped": (
        [
            DEFAULT_QUEUE,
            *DEFAULTING,
            *CLAIMS,
            *SPARK_SUBMIT,
            create(APPLICATIONS, LABELLING),
            labelled(hold="pods", queueing="required"),
        ],
        {},
        "default: a default queue; default: queueing required; default: pods held.",
    ),
    "a default queue on a cluster without mutating policies": (
        [DEFAULT_QUEUE, without_mutating_policies],
        {"double-counting": "failed", "namespaces": "warning"},
        "Or remove the LocalQueue named default",
    ),
    "a pod that both have claimed": (
        [*CLAIMS, pod({"kueue.x-k8s.io/managed": "true", "kueue-usher.dev/managed": "true"})],
        {"double-counting": "failed"},
        "have Usher's label: default/pod",
    ),
    "a job and a driver from before the namespace required queueing": (
        [
            create(APPLICATIONS, with_value(JOB, ("metadata", "labels"), None)),
            pod({"spark-role": "driver"}),
            labelled(queueing="required"),
        ],
        {"unqueued": "warning", "namespaces": "warning"},
        f"Pod default/pod, SparkApplication default/{JOB['metadata']['name']}",
    ),
    "required without a kind's policy": (
        [labelled(queueing="required"), delete(BINDING.replace("-hold-", "-required-"))],
        {"namespaces": "failed"},
        "sparkapplications.spark.apache.org can run unqueued in default",
    ),
    "required without the policy on pods": (
        [
            labelled(queueing="required"),
            delete(f"{ADMISSION}/validatingadmissionpolicies/usher-required-pods"),
        ],
        {"namespaces": "failed"},
        "Spark's pods can run unqueued in default",
    ),
    "pods held by nothing": (
        [labelled(hold="pods")],
        {"namespaces": "failed"},
        "Run `usher install --spark-submit`",
    ),
    "pods held with no default queue": (
        [labelled(hold="pods"), *CLAIMS, *SPARK_SUBMIT],
        {"namespaces": "warning"},
        "only drivers that name a queue",
    ),
    "a mistyped value": ([labelled(queueing="Required")], {"namespaces": "failed"}, "Set it to required"),
    "a mistyped label": ([labelled(queuing="required")], {"namespaces": "failed"}, "Did you mean 'queueing'"),
    "spark-submit with only its role": (
        SPARK_SUBMIT[:1],
        {"rbac": "failed", "pod-policies": "failed", "double-counting": "failed"},
        "may not get configmaps",
    ),
    "a default queue without the pod integration": (
        [DEFAULT_QUEUE, *DEFAULTING, patch(KUEUE, kueue([]))],
        {},
        "",
    ),
    "a default queue where Kueue does not look": (
        [DEFAULT_QUEUE, *DEFAULTING, patch(KUEUE, kueue(managedJobsNamespaceSelector=only_in("a")))],
        {},
        "",
    ),
    "Kueue manages everything": (
        [patch(KUEUE, kueue(manageJobsWithoutQueueName=True)), without_mutating_policies],
        {"double-counting": "failed"},
        "remove manageJobsWithoutQueueName",
    ),
    "pods with a queue label": (
        [create(APPLICATIONS, LABELLING), without_mutating_policies],
        {"double-counting": "failed"},
        "off the pods",
    ),
    "Kueue's settings are elsewhere": (
        [delete(KUEUE)],
        {"rival-in-kueue": "failed", "double-counting": "failed"},
        "--kueue-namespace",
    ),
    "fair sharing without its access to Kueue": (
        [delete(f"{RBAC}/namespaces/kueue-system/rolebindings/usher-fair-sharing")],
        {"rbac": "failed"},
        "may not get, patch configmaps",
    ),
    "a policy that nothing renders": ([POLICY], {"fair-sharing": "failed"}, "nothing has reported"),
}


@pytest.mark.parametrize(("steps", "want", "words"), CASES.values(), ids=list(CASES))
def test_it_finds(box, steps, want, words, monkeypatch):
    if want and not EXHAUSTIVE:
        # Only the exhaustive run shows that a fault troubles no other check.
        monkeypatch.setattr(
            checks, "CHECKS", {name: each for name, each in checks.CHECKS.items() if name in want}
        )
    with ExitStack() as undo:
        for step in steps:
            step(box.cluster, undo)
        # The authorizer learns of a change to RBAC a moment later.
        results = []
        poll(lambda: results.append(doctor(box, "-o", "json")) or troubles(results[-1]) == want, 5)
    result = results[-1]
    assert troubles(result) == want
    assert words in result.stdout
    assert result.exit_code == ("failed" in want.values())


def test_no_trigger_can_be_lost_unnoticed(box):
    installation = Installation(box.cluster, "usher-system", None)
    for trigger in of_kind(everything(), "Trigger"):
        with ExitStack() as undo:
            delete(f"/apis/eventing.knative.dev/v1{SYSTEM}/triggers/{trigger['metadata']['name']}")(
                box.cluster, undo
            )
            said = {(each.verdict, each.message[:20]) for each in knative.check(installation)}
        assert said == {("failed", "No Trigger passes on")}, trigger["metadata"]["name"]


def queue(cohort="", within="LowerPriority", reclaim="Any", flavor="any", strategy="BestEffortFIFO", **quota):
    flavors = [{"name": flavor, "resources": [{"name": "cpu", "nominalQuota": "4", **quota}]}]
    return {
        "cohortName": cohort,
        "queueingStrategy": strategy,
        "preemption": {"withinClusterQueue": within, "reclaimWithinCohort": reclaim},
        "resourceGroups": [{"flavors": flavors}],
    }


GRADES = {
    "ten apart": ({"a": 10, "b": 20}, []),
    "equal values are one class": ({"a": 100, "b": 100}, []),
    "nine apart": ({"a": 100, "b": 109}, ["room for few grades: b (109) above a (100)."]),
    "one grade is as good as none": ({"a": 100, "b": 102}, ["no room for grades: b (102) above a (100)."]),
    "close to jobs with no class": (
        {"a": -1, "b": 5},
        [
            "no room for grades: jobs with no class (0) above a (-1).",
            "few grades: b (5) above jobs with no class",
        ],
    ),
}


@pytest.mark.parametrize(("values", "told"), GRADES.values(), ids=list(GRADES))
def test_classes_that_are_too_close_for_grades_are_named(values, told):
    classes = [PriorityClass.model_validate(thing("", "", name, value=n)) for name, n in values.items()]
    for finding, text in zip(grades.findings(classes), told, strict=True):
        assert (text in finding.message, "at least 10 apart" in finding.remedy) == (True, True)


WITHIN, RECLAIM, ORDER = "withinClusterQueue", "reclaimWithinCohort", "queueingStrategy"
# Usher's jobs reach only the first of the two. The cohort `child` is in `root`, and `loop` is in itself.
PREEMPTION = {
    "both preempt": (queue("root"), queue("root"), []),
    "its own jobs wait": (queue(within="Never"), queue(), [("ours", WITHIN)]),
    "one without Spark jobs need not preempt": (queue(), queue(within="Never", reclaim="Never"), []),
    "a lender never reclaims": (queue("root"), queue("root", reclaim="Never"), [("theirs", RECLAIM)]),
    "across nested cohorts": (queue("child"), queue("root", reclaim="Never"), [("theirs", RECLAIM)]),
    "in a cycle of cohorts": (queue("loop"), queue("loop", reclaim="Never"), [("theirs", RECLAIM)]),
    "the borrower need not reclaim": (queue("root", reclaim="Never"), queue("root"), []),
    "another cohort": (queue("root"), queue("other", reclaim="Never"), []),
    "another flavor": (queue("root"), queue("root", reclaim="Never", flavor="gpu"), []),
    "no borrowing": (queue("root", borrowingLimit=0), queue("root", reclaim="Never"), []),
    "no lending": (queue("root"), queue("root", reclaim="Never", lendingLimit="0"), []),
    "nothing to lend": (queue("root"), queue("root", reclaim="Never", nominalQuota="0"), []),
    "a strict order": (queue(strategy="StrictFIFO"), queue(strategy="StrictFIFO"), [("ours", ORDER)]),
}


@pytest.mark.parametrize(("ours", "theirs", "want"), PREEMPTION.values(), ids=list(PREEMPTION))
def test_which_clusterqueue_has_which_setting_to_change(ours, theirs, want):
    parents = {"child": "root", "root": "", "loop": "loop"}
    cohorts = {name: Cohort(metadata={}, spec={"parentName": parent}) for name, parent in parents.items()}
    findings = elastic_quota.findings({"ours": ours, "theirs": theirs}, {"ours"}, cohorts)
    named = [(each.message.split("ClusterQueue ")[1].split()[0], each.remedy.split()[1]) for each in findings]
    assert [(name.rstrip(","), field.rpartition(".")[2]) for name, field in named] == want


FILTERS = {
    "none": ({}, True),
    "the older form": ({"filter": {"attributes": {"type": "a.b", "kind": ""}}}, True),
    "the older form, for another type": ({"filter": {"attributes": {"type": "a"}}}, False),
    "all must match": ({"filters": [{"prefix": {"type": "a."}}, {"exact": {"kind": "L"}}]}, False),
    "any": ({"filters": [{"any": [{"exact": {"kind": "L"}}, {"suffix": {"type": ".b"}}]}]}, True),
    "not": ({"filters": [{"not": {"all": [{"exact": {"kind": "K"}}]}}]}, False),
    "one that only some objects pass": ({"filters": [{"exact": {"namespace": "a"}}]}, False),
    "SQL": ({"filters": [{"cesql": "false"}]}, False),
}


@pytest.mark.parametrize(("spec", "want"), FILTERS.values(), ids=list(FILTERS))
def test_filters(spec, want):
    assert knative.passes(spec, {"type": "a.b", "kind": "K"}) == want


def test_a_crd_without_its_hold_field_and_an_api_that_is_not_served(box):
    def versions(name, **change):
        return [each | change for each in box.cluster.request("GET", f"{CRDS}/{name}")["spec"]["versions"]]

    old = {"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object"}}}}
    flavors = "resourceflavors.kueue.x-k8s.io"
    with ExitStack() as undo:
        for name, change in ((KUBEFLOW, {"schema": old}), (flavors, {"served": False})):
            before, after = (
                {"spec": {"versions": each}} for each in (versions(name), versions(name, **change))
            )
            undo.callback(box.cluster.request, "PATCH", f"{CRDS}/{name}", body=before, content=MERGE)
            box.cluster.request("PATCH", f"{CRDS}/{name}", body=after, content=MERGE)
        result = doctor(box)
    assert f"failed   kinds              {KUBEFLOW} has no spec.suspend" in result.stdout
    assert "does not serve resourceflavors" in result.stdout


VERSIONS = {
    "kueue:v0.16.9": "failed",
    "kueue:v0.17.6": "failed",
    "kueue:v0.17.10": "ok",
    "example.com:5000/kueue:v0.18.3@sha256:0": "ok",
    "kueue:0.20.0-rc.1": "ok",
    "kueue:v1.0.0-vendor.2": "ok",
    "kueue:v0.19.0-rc.0": "warning",
    "kueue:main": "warning",
    "example.com:5000/kueue@sha256:0": "failed",
}


@pytest.mark.parametrize(("image", "verdict"), VERSIONS.items(), ids=list(VERSIONS))
def test_kueues_version_is_its_images_tag_or_else_its_charts(image, verdict):
    assert (
        compatibility._check_version(manager(image, **{"app.kubernetes.io/version": "v0.18.0"})).verdict
        == verdict
    )


@pytest.mark.parametrize(("states", "healthy"), [(["Failed"], False), (["Failed", "Suspended"], True)])
def test_apaches_operator_needs_its_suspended_state(box, states, healthy):
    path = f"{CRDS}/sparkclusters.spark.apache.org"
    before = box.cluster.request("GET", path)["spec"]["versions"]
    status = {"type": "string", "enum": states}
    for key in ("currentStateSummary", "currentState"):
        status = {"type": "object", "properties": {key: status}}
    after = [with_value(before[0], ("schema", "openAPIV3Schema", "properties", "status"), status)]
    with ExitStack() as undo:
        undo.callback(box.cluster.request, "PATCH", path, body={"spec": {"versions": before}}, content=MERGE)
        box.cluster.request("PATCH", path, body={"spec": {"versions": after}}, content=MERGE)
        result = doctor(box)
    assert (result.exit_code == 0, "no state Suspended" not in result.stdout) == (healthy, healthy)
    assert "KueueDisabled" in result.stdout


def only_failure(result):
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["verdict"]) == (1, "failed")
    return finding["check"], f"{finding['message']} {finding['remedy']}"


def reader(user, *plurals):
    """Steps that let the user read these resources everywhere."""
    rule = {"apiGroups": ["*"], "resources": plurals, "verbs": ["get", "list"]}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": user}
    version, subjects = "rbac.authorization.k8s.io/v1", [{"kind": "User", "name": user}]
    binding = thing(version, "ClusterRoleBinding", user, roleRef=role, subjects=subjects)
    return [
        create(f"{RBAC}/clusterroles", thing(version, "ClusterRole", user, rules=[rule])),
        create(f"{RBAC}/clusterrolebindings", binding),
    ]


@pytest.mark.parametrize("flags", [[], ["-n", "default"]])
def test_a_tenant_gets_one_line(box, flags):
    check, text = only_failure(doctor(box, "-ojson", *flags, kubeconfig=box.kubeconfig_for("tenant")))
    assert (check, "is for administrators" in text, "usher explain" in text) == ("access", True, True)


def test_the_checks_that_a_reader_may_not_make_share_one_line(box):
    kubeconfig = box.kubeconfig_for("reader")
    with ExitStack() as undo:
        for step in reader("reader", "deployments", "services", "customresourcedefinitions"):
            step(box.cluster, undo)
        assert poll(lambda: "is served" in doctor(box, kubeconfig=kubeconfig).stdout, 10)
        findings = json.loads(doctor(box, "-ojson", kubeconfig=kubeconfig).stdout)["findings"]
    (failure,) = (each for each in findings if each["verdict"] == "failed")
    assert (failure["check"], "rbac, " in failure["message"]) == ("access", True)


def test_before_installation_there_is_one_line():
    with Sandbox() as empty:
        check, text = only_failure(doctor(empty, "-ojson"))
        assert (check, "is not installed" in text, "usher install" in text) == ("installation", True, True)
        assert len(doctor(empty).stdout.splitlines()) == 1


def test_the_wrong_namespace_is_one_line_with_the_right_one(box):
    check, text = only_failure(doctor(box, "-ojson", "-n", "default"))
    assert (check, "`usher doctor -n usher-system`" in text) == ("installation", True)


def test_it_writes_nothing_but_access_reviews(box):
    mark = box.audit_mark()
    doctor(box, kubeconfig=box.kubeconfig_for("doctor", ["system:masters"]))
    writes = {each.resource for each in box.requests("doctor", mark) if each.verb not in ("get", "list")}
    assert writes == {"subjectaccessreviews"}


def test_several_default_classes_are_a_warning_that_names_the_lowest():
    """The API server admits a second default only in a race, so the check is given the list."""
    classes = [
        {"metadata": {"name": name}, "value": value, "globalDefault": default}
        for name, value, default in (("a", 10, True), ("b", 9, True), ("c", 1, False))
    ]
    (finding,) = other_programs.check_default_classes(SimpleNamespace(find=lambda _: classes))
    assert finding.verdict == "warning"
    assert finding.message == "a, b are all the global default, and Usher uses b, the lowest."


@pytest.mark.parametrize("broken", ["server", "token"])
def test_a_cluster_out_of_reach_is_one_failure(box, tmp_path, broken):
    config = yaml.safe_load(box.kubeconfig.read_text())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if broken == "server":
            config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        else:
            config["users"][0]["user"] = {"token": "wrong"}
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        result = doctor(box, "-o", "json", kubeconfig=tmp_path / "config")
    assert (result.exit_code, troubles(result)) == (1, {"cluster": "failed"})


def test_a_cluster_without_knative(sandbox):
    result = doctor(sandbox)
    assert result.exit_code == 1
    assert "Install Knative" in result.stdout


def test_it_asks_for_exactly_what_the_manifests_grant():
    roles = of_kind(everything(), "Role", "ClusterRole")
    roles = [
        role for role in roles if not role["metadata"]["name"].startswith(("usher-sources", "usher-view"))
    ]
    rules = [rule for role in roles for rule in role["rules"]]
    granted = {
        (*rule["apiGroups"], name, verb)
        for rule in rules
        for name in rule["resources"]
        for verb in rule["verbs"]
    }
    assert granted == {
        (need.resource.group, f"{need.resource.plural}/{need.subresource}".rstrip("/"), verb)
        for need in (*permissions.needs(installed_kinds(), "a"), *permissions.fair_sharing_needs(Settings()))
        for verb in need.verbs
    }


def test_an_absent_operator_is_no_failure(box):
    definition = box.cluster.request("GET", f"{CRDS}/{KUBEFLOW}")
    metadata = {key: definition["metadata"][key] for key in ("name", "annotations")}
    with ExitStack() as undo:
        patch(f"{SOURCES}/kubeflow-spark/status", ready("False"))(box.cluster, undo)
        box.cluster.request("DELETE", f"{CRDS}/{KUBEFLOW}")
        undo.callback(
            box.apply,
            [definition | {"metadata": metadata}],
        )
        assert poll(lambda: "its operator is not installed" in doctor(box).stdout, 10)
        result = doctor(box, "-o", "json")
        # A source that exits for want of one CRD silences its other kinds too, though it is Ready at times.
        apache, kubeflow = (
            box.cluster.request("GET", f"{SOURCES}/{n}-spark") for n in ("apache", "kubeflow")
        )
        both = apache["spec"]["resources"] + kubeflow["spec"]["resources"]
        patch(f"{SOURCES}/apache-spark", {"spec": {"resources": both}})(box.cluster, undo)
        shared_source = doctor(box)
    assert (result.exit_code, troubles(result)) == (0, {"knative": "warning"})
    assert shared_source.exit_code == 1
    assert f"apache-spark cannot run without the CRD {KUBEFLOW}" in shared_source.stdout


@pytest.mark.parametrize(
    ("path", "change", "words"),
    [
        (SERVICE, {"metadata": {"labels": {"app.kubernetes.io/version": None}}}, "the cluster has 0.1.0"),
        (SERVICE, {"metadata": {"labels": {"app.kubernetes.io/version": "9.0.0"}}}, "the cluster has 9.0.0"),
        (LEASE, {"spec": {"holderIdentity": "usher/9.0.0"}}, "the last sweep was by 9.0.0"),
        (LEASE, {"spec": {"holderIdentity": "usher"}}, "the last sweep was by 0.1.0"),
    ],
)
def test_a_version_that_differs_is_reported(box, path, change, words):
    with ExitStack() as undo:
        patch(path, change)(box.cluster, undo)
        result = doctor(box, "-o", "json")
    assert (troubles(result)["version"], words in result.stdout) == ("warning", True)
