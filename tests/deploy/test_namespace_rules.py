"""A default queue and `queueing: required`, for a tenant on the real CRDs. Tests play the operators."""

import json
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, reduce
from types import SimpleNamespace
from uuid import uuid4

import pytest
import yaml

from tests.conftest import ROOT, SHARED
from tests.deploy.policies import GROUP, ORPHAN_OPTIONS, acting_as, assert_outcome, bound, refusal
from tests.faults.rig import EXHAUSTIVE
from tests.harness.jobs import ApacheApplications, ApacheClusters, KubeflowApplications, RenderJobs
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.kinds import BUILT_IN
from usher_core.kinds.described import load
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import dig, with_value
from usher_core.model.names import (
    HOLD_LABEL,
    MANAGED_LABEL,
    PRIORITY_CLASS_LABEL,
    QUEUE_LABEL,
    QUEUEING_LABEL,
    STATE_LABEL,
    WORKLOAD_ANNOTATION,
)
from usher_core.model.resources import LOCAL_QUEUES, NAMESPACES, Ref

APACHE, CLUSTER, KUBEFLOW = BUILT_IN
FLINK, ARGO = (load(ROOT / f"examples/kinds/{name}.yaml") for name in ("flink-deployment", "argo-workflow"))
# Held by the absence of its field, which can cancel it too. The API server cannot evaluate its `applies`.
RENDER = RenderJobs(
    hold={"path": "spec.scene", "held": None, "released": "go", "applies": "cel.bind(x, true, x)"},
    cancel={"path": "spec.scene", "values": ["off"]},
).kind
KINDS = {
    "apache": APACHE,
    "cluster": CLUSTER,
    "kubeflow": KUBEFLOW,
    "flink": FLINK,
    "argo": ARGO,
    "render": RENDER,
}
SAMPLES = {
    APACHE: "examples/apache/pi.yaml",
    CLUSTER: "examples/apache/cluster.yaml",
    KUBEFLOW: "examples/kubeflow/spark-pi.yaml",
    FLINK: "other-kinds/flink-basic.yaml",
}
SPECS = {ARGO: {"entrypoint": "main"}, RENDER: RenderJobs().spec(1) | {"scene": "go"}}
REQUIRED, PODS = {QUEUEING_LABEL: "required"}, {HOLD_LABEL: "pods"}
# Their labels, and whether they have a LocalQueue `default`. Without one, nothing mutates an unlabelled job.
NAMESPACES_WANTED = {
    "plain": ({}, False),
    "plain, cluster": ({}, False),
    "default": ({}, True),
    "default, kubeflow": ({}, True),
    "default, pods": (PODS, True),
    "required": (REQUIRED, False),
    "required, default": (REQUIRED, True),
    "required, pods": (REQUIRED | PODS, False),
}
ON_JOBS = (
    "usher-hold",
    "usher-version",
    "usher-required",
    "usher-suspend",
    "usher-default-queue",
    "usher-charged",
    "usher-reapply",
)
RBAC = "rbac.authorization.k8s.io"


def policies():
    texts = dict.fromkeys((kind.resource.qualified_name for kind in KINDS.values()), "")
    installed = manifests(Choices("image", tuple(KINDS.values()), texts, mutating_version="v1beta1"))
    return [
        e
        for e in installed
        if e["apiVersion"].startswith(GROUP) and e["metadata"]["name"].startswith(ON_JOBS)
    ]


@pytest.fixture(scope="module")
def site(upstream_sandbox):
    box = upstream_sandbox
    crds = (SHARED / "upstream/other-kinds").glob("*.crd.yaml")
    box.apply(yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in crds)
    with ExitStack() as stack:
        jobs = {"default, kubeflow": KubeflowApplications(), "plain, cluster": ApacheClusters()}
        namespaces = {
            n: stack.enter_context(Namespace(box, jobs.get(n, ApacheApplications())))
            for n in NAMESPACES_WANTED
        }
        for name, (labels, has_default) in NAMESPACES_WANTED.items():
            furnish(namespaces[name], labels, has_default)
        first, *others = namespaces.values()
        stack.enter_context(bound(first, policies(), *(each.name for each in others)))
        kubeconfig = box.kubeconfig_for("tenant")
        site = SimpleNamespace(
            box=box,
            namespaces=namespaces,
            kubeconfig=kubeconfig,
            tenant=Cluster.from_kubeconfig(kubeconfig),
            made=[],
        )
        assert poll(lambda: all(is_in_force(site, kind) for kind in KINDS.values()), 30)
        yield site
        for ref in site.made:
            box.cluster.delete(ref, None)


def furnish(ns, labels, has_default):
    ns.admin.patch(Ref(NAMESPACES, "", ns.name), {"metadata": {"labels": labels}}, None)
    ns.create(LOCAL_QUEUES, "default" if has_default else "team", spec={"clusterQueue": "shared"})
    resources = [kind.resource for kind in KINDS.values()]
    rules = [{"apiGroups": [each.group], "resources": [each.plural], "verbs": ["*"]} for each in resources]
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "tenant", "namespace": ns.name}}
    role, subjects = (
        {"apiGroup": RBAC, "kind": "Role", "name": "tenant"},
        [{"kind": "User", "name": "tenant"}],
    )
    binding = named | {"kind": "RoleBinding", "roleRef": role, "subjects": subjects}
    ns.sandbox.apply([named | {"kind": "Role", "rules": rules}, binding])


def is_in_force(site, kind):
    try:
        defaulted = outcome(kind, try_creating(site, "default", sample(kind))) == ("default", True)
        return defaulted and refusal(lambda: try_creating(site, "required", sample(kind)))
    except ClusterError:
        return False


def sample(kind, labels=None):
    spec = (
        SPECS.get(kind)
        or yaml.load((SHARED / "upstream" / SAMPLES[kind]).read_bytes(), yaml.CSafeLoader)["spec"]
    )
    metadata = {"name": f"job-{uuid4().hex[:8]}"} | ({"labels": labels} if labels else {})
    return {
        "apiVersion": kind.resource.api_version,
        "kind": kind.resource.kind,
        "metadata": metadata,
        "spec": spec,
    }


def kind_of(job):
    group = job["apiVersion"].partition("/")[0]
    return next(
        (k for k in KINDS.values() if (k.resource.group, k.resource.kind) == (group, job["kind"])), None
    )


def placed(site, where, job):
    return with_value(job, ("metadata", "namespace"), site.namespaces[where].name)


def try_creating(site, where, job, dry_run=True):
    resource = replace(kind_of(job).resource, version=job["apiVersion"].partition("/")[2])
    return site.tenant.create(resource, placed(site, where, job), dry_run=dry_run)


def ref_of(site, where, job):
    site.made.append(Ref(kind_of(job).resource, site.namespaces[where].name, job["metadata"]["name"]))
    return site.made[-1]


def outcome(kind, job):
    path, suspended = kind.suspend_field.path, kind.suspend_field.suspended
    return dig(job, "metadata", "labels", QUEUE_LABEL), dig(job, *path) == suspended


def suspended(kind, job):
    return kind.suspend_field.with_suspend(job, True)


@cache
def upstream_examples():
    files = [*SHARED.glob("upstream/examples/*/*.yaml"), *SHARED.glob("upstream/other-kinds/flink-*.yaml")]
    # Some leave the registry to be filled in.
    texts = (file.read_text().replace("{IMAGE_REGISTRY}/{IMAGE_REPOSITORY}/", "") for file in sorted(files))
    return [job for text in texts for job in yaml.load_all(text, yaml.CSafeLoader) if job and kind_of(job)]


def older_version():
    return yaml.safe_load((SHARED / "upstream/examples/apache/pi-v1beta1.yaml").read_text())


def test_every_upstream_example_is_labelled_and_held_and_otherwise_as_it_came(site):
    examples = [job for job in upstream_examples() if job != older_version()]
    assert len(examples) > 50
    for job in examples[:: 1 if EXHAUSTIVE else 7]:
        kind, name = kind_of(job), job["metadata"]["name"]
        stored, untouched = (try_creating(site, where, job) for where in ("required, default", "plain"))
        assert (name, *outcome(kind, stored)) == (name, "default", True)
        assert (name, *outcome(kind, untouched)) == (name, None, False)
        assert stored["spec"] == suspended(kind, untouched)["spec"]


def naming_its_drivers_queue(kind, *path):
    return lambda: with_value(sample(kind), ("spec", *path), "team")


def session_cluster(labels=None):
    return with_value(sample(FLINK, labels), ("spec", "job"), None)


SETTING = ("sparkConf", f"spark.kubernetes.driver.label.{QUEUE_LABEL}")
TEMPLATE, TEAM = ("metadata", "labels", QUEUE_LABEL), {QUEUE_LABEL: "team"}
DEFAULTED, UNTOUCHED = ("default", True), (None, False)
NO_QUEUE, NOT_HOLDABLE, TWICE = "Set the label", "in a form that has that field", "to its driver pod"
CREATIONS = {
    **{
        f"{name} gets the default": ("default", lambda k=k: sample(k), DEFAULTED) for name, k in KINDS.items()
    },
    **{f"{name} needs a queue": ("required", lambda k=k: sample(k), NO_QUEUE) for name, k in KINDS.items()},
    **{
        f"{name} names its queue": ("required", lambda k=k: suspended(k, sample(k, TEAM)), ("team", True))
        for name, k in KINDS.items()
    },
    "a named queue is kept": ("default", lambda: sample(APACHE, TEAM), ("team", True)),
    "an empty label gets the default": ("default", lambda: sample(APACHE, {QUEUE_LABEL: ""}), DEFAULTED),
    "an empty label is no queue": ("required", lambda: sample(APACHE, {QUEUE_LABEL: ""}), NO_QUEUE),
    "being held is no queue": ("required", lambda: suspended(APACHE, sample(APACHE)), NO_QUEUE),
    "nor is another version": (
        "required",
        older_version,
        NO_QUEUE,
    ),
    **{
        f"{kind.resource.group} names a queue in {'.'.join(path[:2])}": (
            "default",
            naming_its_drivers_queue(kind, *path),
            UNTOUCHED,
        )
        for kind, path in [
            (APACHE, SETTING),
            (APACHE, ("driverSpec", "podTemplateSpec", *TEMPLATE)),
            (KUBEFLOW, SETTING),
            (KUBEFLOW, ("driver", "labels", QUEUE_LABEL)),
            (KUBEFLOW, ("driver", "template", *TEMPLATE)),
        ]
    },
    "a driver's queue is not enough": ("required", naming_its_drivers_queue(APACHE, *SETTING), NO_QUEUE),
    "so it gets the default": ("required, default", naming_its_drivers_queue(APACHE, *SETTING), DEFAULTED),
    "an application is left to its driver": ("default, pods", lambda: sample(KUBEFLOW), UNTOUCHED),
    "also where queueing is required": ("required, pods", lambda: sample(APACHE), UNTOUCHED),
    "where it may not be queued too": ("required, pods", lambda: sample(APACHE, TEAM), TWICE),
    "a kind with no driver gets the default": ("default, pods", lambda: sample(CLUSTER), DEFAULTED),
    "and still needs a queue": ("required, pods", lambda: sample(CLUSTER), NO_QUEUE),
    "a job that has no hold is left alone": ("default", session_cluster, UNTOUCHED),
    "or is refused": ("required, default", session_cluster, NOT_HOLDABLE),
    "and a label does not give it one": (
        "default",
        lambda: session_cluster(TEAM),
        "must be created suspended",
    ),
    "a cancelled job is left alone": (
        "default",
        lambda: with_value(sample(RENDER), ("spec", "scene"), "off"),
        UNTOUCHED,
    ),
    "a finished job is restored": (
        "required, default",
        lambda: suspended(APACHE, sample(APACHE, {STATE_LABEL: "Finished"})),
        (None, True),
    ),
    "but not to run": ("required", lambda: sample(APACHE, {STATE_LABEL: "Finished"}), NO_QUEUE),
}


@pytest.mark.parametrize(("where", "build", "want"), CREATIONS.values(), ids=list(CREATIONS))
def test_creating(site, where, build, want):
    job = build()
    if isinstance(want, str):
        assert_outcome(lambda: try_creating(site, where, job), want)
    else:
        assert outcome(kind_of(job), try_creating(site, where, job)) == want


MODES = {"client-side": (), "server-side": ("--server-side",)}


def apply(site, jobs, *options):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs})
    site.box.kubectl(
        "apply", f"--kubeconfig={site.kubeconfig}", "--validate=false", *options, "-f-", input=listed
    )


@pytest.mark.parametrize("options", MODES.values(), ids=list(MODES))
def test_applying_a_manifest_again_changes_nothing_whether_it_waits_or_runs(site, options):
    spelt_out = [
        with_value(sample(KUBEFLOW), ("spec", "suspend"), False),
        with_value(sample(FLINK), ("spec", "job", "state"), "running"),
        sample(APACHE, {QUEUE_LABEL: ""}),
    ]
    jobs = [placed(site, "required, default", job) for job in (*map(sample, KINDS.values()), *spelt_out)]
    refs = [ref_of(site, "required, default", job) for job in jobs]

    def stored():
        return [
            {"spec": e["spec"], "metadata": {"labels": e["metadata"]["labels"]}}
            for e in map(site.tenant.get, refs)
        ]

    def applied(*more):
        apply(site, jobs, *options, *more)
        return stored()

    waiting = applied()
    assert [outcome(kind_of(job), each) for job, each in zip(jobs, waiting, strict=True)] == [
        DEFAULTED
    ] * len(jobs)
    assert applied() == waiting

    for job, ref in zip(jobs, refs, strict=True):
        acting_as(site.box, SERVICE_ACCOUNT).patch(ref, start(kind_of(job)), None)
    running = stored()
    assert applied() == running != waiting

    for job, ref in zip(jobs, refs, strict=True):
        acting_as(site.box, SERVICE_ACCOUNT).patch(ref, stop(kind_of(job)), None)
    assert applied(*(["--force-conflicts"] if options else [])) == waiting


def start(kind):
    released = {FLINK: {"job": {"state": "running"}}, ARGO: {"suspend": None}, RENDER: {"scene": "go"}}
    return {"spec": released.get(kind, {"suspend": False})}


def stop(kind):
    path, value = kind.suspend_field.path, kind.suspend_field.suspended
    return reduce(lambda inner, key: {key: inner}, reversed(path), value)


def label(queue):
    return {"metadata": {"labels": {QUEUE_LABEL: queue}}}


ENDS = {
    APACHE: {"currentState": {"currentStateSummary": "ResourceReleased"}},
    KUBEFLOW: {"applicationState": {"state": "COMPLETED"}, "driverInfo": {}},
    ARGO: {"phase": "Failed"},
}


def existing(site, where, kind, queue, phase):
    """As if it were older than the namespace's labels and queues."""
    job = sample(kind, {QUEUE_LABEL: queue} if queue else None)
    job = suspended(kind, job) if phase == "held" else job
    job = with_value(job, ("spec", "job"), None) if phase == "session" else job
    job = with_value(job, ("spec", "scene"), "off") if phase == "cancelled" else job
    ref, exempt = ref_of(site, where, job), acting_as(site.box, "bob", "kueue-usher.dev:break-glass")
    exempt.create(kind.resource, placed(site, where, job))
    if phase == "finished":
        exempt.patch(ref, {"status": ENDS[kind]}, None, "" if kind == ARGO else "status")
    return ref


ALLOWED, KEEP_LABEL, NO_RESTART = "", "cannot be removed or emptied", "or run it again, with no queue"
STOP, EDIT = {"spec": {"suspend": True}}, {"spec": {"arguments": ["1"]}}
ANNOTATE = {"metadata": {"annotations": {"note": "x"}}}
UPDATES = {
    **{
        f"a held {n} keeps its label": ("required", k, "team", "held", label(None), KEEP_LABEL)
        for n, k in KINDS.items()
    },
    **{
        f"an older {n} is not started": ("required", k, None, "held", start(k), NO_RESTART)
        for n, k in KINDS.items()
    },
    **{
        f"an older {n} runs on": ("required", k, None, "running", ANNOTATE, ALLOWED) for n, k in KINDS.items()
    },
    "the label is not emptied": ("required", APACHE, "team", "held", label(""), KEEP_LABEL),
    "a finished job keeps it": ("required", KUBEFLOW, "team", "finished", label(None), KEEP_LABEL),
    "a running job keeps it": ("required", APACHE, "team", "running", label(None), QUEUE_LABEL),
    "a waiting job changes queue": ("required", APACHE, "team", "held", label("other"), ALLOWED),
    "elsewhere it may leave": ("default", APACHE, "default", "held", label(None), ALLOWED),
    "a patch that starts it is refused, not undone": (
        "default",
        APACHE,
        "default",
        "held",
        start(APACHE),
        "Only Usher",
    ),
    "an older job is stopped": ("required", KUBEFLOW, None, "running", STOP, ALLOWED),
    "and then joins a queue": ("required", KUBEFLOW, None, "held", label("team"), ALLOWED),
    "an edit would restart it": ("required", KUBEFLOW, None, "running", EDIT, NO_RESTART),
    "or rerun it": ("required", KUBEFLOW, None, "finished", EDIT, NO_RESTART),
    "unless that is queued": (
        "required",
        KUBEFLOW,
        None,
        "finished",
        label("team") | {"spec": EDIT["spec"] | STOP["spec"]},
        ALLOWED,
    ),
    "its time to live reruns nothing": (
        "required",
        KUBEFLOW,
        None,
        "finished",
        {"spec": {"timeToLiveSeconds": 9}},
        ALLOWED,
    ),
    "an older workflow is terminated": (
        "required",
        ARGO,
        None,
        "running",
        {"spec": {"shutdown": "Terminate"}},
        ALLOWED,
    ),
    "it ends": ("required", ARGO, None, "running", {"status": ENDS[ARGO]}, ALLOWED),
    "it is not retried": ("required", ARGO, None, "finished", {"status": {"phase": "Running"}}, NO_RESTART),
    "nor edited once it has ended": (
        "required",
        ARGO,
        None,
        "finished",
        {"spec": {"entrypoint": "b"}},
        NO_RESTART,
    ),
    "an older session cluster is edited": (
        "required",
        FLINK,
        None,
        "session",
        {"spec": {"image": "b"}},
        ALLOWED,
    ),
    "but gets no job": ("required", FLINK, None, "session", start(FLINK), NO_RESTART),
    "an older job is cancelled": ("required", RENDER, None, "held", {"spec": {"scene": "off"}}, ALLOWED),
    "which is no way to start it": ("required", RENDER, None, "cancelled", start(RENDER), NO_RESTART),
    "a rerun is left to its driver": ("required, pods", KUBEFLOW, None, "finished", EDIT, ALLOWED),
    "which is the only route there": ("required, pods", KUBEFLOW, None, "held", label("team"), TWICE),
    "so an older label may go": ("required, pods", KUBEFLOW, "team", "held", label(None), ALLOWED),
}


@pytest.mark.parametrize(
    ("where", "kind", "queue", "phase", "patch", "want"), UPDATES.values(), ids=list(UPDATES)
)
def test_updating(site, where, kind, queue, phase, patch, want):
    ref = existing(site, where, kind, queue, phase)
    assert_outcome(lambda: site.tenant.patch(ref, patch, None, manager="kubectl-patch"), want)


def test_a_job_that_is_older_than_the_default_queue_is_left_alone_when_applied_again(site):
    ref = existing(site, "required, default", KUBEFLOW, None, "running")
    job = with_value(sample(KUBEFLOW), ("metadata", "name"), ref.name)
    assert outcome(KUBEFLOW, site.tenant.apply(ref, job, "kubectl")) == UNTOUCHED


@pytest.mark.parametrize(("patch", "part"), [(ANNOTATE, ""), ({"status": ENDS[APACHE]}, "status")])
def test_an_older_job_is_not_started_by_a_write_through_a_version_without_the_hold(site, patch, part):
    ref = existing(site, "required", APACHE, None, "held")
    through = replace(ref, resource=replace(ref.resource, version="v1beta1"))
    assert_outcome(lambda: site.box.cluster.patch(through, patch, None, part), "Use apiVersion")
    assert_outcome(lambda: site.box.cluster.patch(ref, patch, None, part), ALLOWED)


def test_a_job_made_through_that_version_is_stored_held(site):
    job = older_version()
    try_creating(site, "default", job, dry_run=False)
    assert outcome(APACHE, site.tenant.get(ref_of(site, "default", job))) == DEFAULTED


PLACING = {
    "apache": (APACHE, "default", "spark-connect-server-usw2-az2"),
    "kubeflow": (KUBEFLOW, "default, kubeflow", "spark-pi-pod-template"),
}


@pytest.mark.parametrize("options", MODES.values(), ids=list(MODES))
@pytest.mark.parametrize(("kind", "where", "name"), PLACING.values(), ids=list(PLACING))
def test_usher_starts_an_example_whose_own_placement_then_undoes_nothing(site, kind, where, name, options):
    """The test plays Kueue."""
    ns = site.namespaces[where]
    steps = Steps.of(ns)
    unique = uuid4().hex[:8]
    (job,) = (
        each for each in upstream_examples() if (kind_of(each), each["metadata"]["name"]) == (kind, name)
    )
    job = with_value(placed(site, where, job), ("metadata", "name"), unique)
    ns.flavor(unique, nodeLabels={"pool": "spot"}, tolerations=[{"key": "spot", "operator": "Exists"}])

    apply(site, [job], *options)
    steps.reconcile(unique)
    assert (ns.workload(unique)["spec"]["queueName"], ns.suspended(unique)) == ("default", True)
    steps.kueue.admit(unique, flavors={"driver": unique, "executor": unique})
    steps.reconcile(unique)
    started = ns.job(unique)
    apply(site, [job], *options)

    assert (ns.suspended(unique), "spot" in str(started["spec"])) == (False, True)
    assert (ns.job(unique)["spec"], ns.job(unique)["metadata"]["labels"]) == (
        started["spec"],
        started["metadata"]["labels"],
    )


EXAMPLES = {
    "apache-spark-application": "default",
    "apache-spark-cluster": "plain, cluster",
    "elastic-spark-application": "default, kubeflow",
    "kubeflow-spark-application": "default, kubeflow",
    "pyspark/count-primes": "default, kubeflow",
    "default-queue/spark-application": "default",
}


def example(site, where, name):
    (job,) = filter(kind_of, yaml.safe_load_all((ROOT / f"examples/{name}.yaml").read_text()))
    job = with_value(job, ("metadata", "labels", PRIORITY_CLASS_LABEL), None)
    return with_value(placed(site, where, job), ("metadata", "name"), f"job-{uuid4().hex[:8]}")


@pytest.mark.parametrize("options", MODES.values(), ids=list(MODES))
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_shipped_example_is_applied_again_while_it_runs(site, name, options):
    """The test plays Kueue."""
    where = EXAMPLES[name]
    job = example(site, where, name)
    ns = site.namespaces[where]
    steps = Steps.of(ns)
    ref = ref_of(site, where, job)
    apply(site, [job], *options)
    steps.reconcile(ref.name)
    steps.kueue.admit(ref.name)
    steps.reconcile(ref.name)
    started = site.tenant.get(ref)
    assert not outcome(kind_of(job), started)[1]

    apply(site, [job], *options)
    assert site.tenant.get(ref) == started


@pytest.mark.parametrize(
    ("name", "options"),
    [("flink-deployment", ()), ("flink-deployment", ("--server-side",)), ("argo-workflow", ())],
)
def test_so_is_that_of_a_described_kind(site, name, options):
    """Argo's spec is atomic, so a server-side apply would undo the placement, and reports a conflict."""
    job = example(site, "plain", f"kinds/jobs/{name}")
    ref = ref_of(site, "plain", job)
    apply(site, [job], *options)
    started = acting_as(site.box, SERVICE_ACCOUNT).patch(ref, start(kind_of(job)), None)
    apply(site, [job], *options)
    assert site.tenant.get(ref) == started


def test_a_manifest_that_is_changed_to_hold_a_running_job_is_still_refused(site):
    job = placed(site, "plain", sample(APACHE, TEAM))
    apply(site, [job])
    acting_as(site.box, SERVICE_ACCOUNT).patch(ref_of(site, "plain", job), start(APACHE), None)
    result = site.box.kubectl("apply", "-f-", input=json.dumps(suspended(APACHE, job)), check=False)
    assert "Only Usher suspends" in result.stderr


def deleting(site, ref, options, collection=False):
    path = f"/apis/{ref.resource.api_version}/namespaces/{ref.namespace}/{ref.resource.plural}"
    path += f"?fieldSelector=metadata.name={ref.name}" if collection else f"/{ref.name}"
    return lambda: site.tenant.request("DELETE", path, body=options | {"dryRun": ["All"]})


NO_ORPHANS, ORPHAN = "--cascade=background", {"metadata": {"finalizers": ["orphan"]}}


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_a_queued_job_that_runs_cannot_orphan_its_pods(site, kind):
    ref = existing(site, "plain", kind, "team", "running")
    for options in ORPHAN_OPTIONS:
        assert_outcome(deleting(site, ref, options), NO_ORPHANS)
        assert_outcome(deleting(site, ref, options, collection=True), NO_ORPHANS)
    for options in ({}, {"propagationPolicy": "Foreground"}, {"orphanDependents": False}):
        assert_outcome(deleting(site, ref, options), ALLOWED)
    assert_outcome(lambda: site.tenant.patch(ref, ORPHAN, None), "Leave that finalizer out")


@pytest.mark.parametrize(("queue", "phase"), [("team", "held"), ("team", "finished"), (None, "running")])
def test_any_other_job_can_unless_it_is_stopping(site, queue, phase):
    ref = existing(site, "plain", APACHE, queue, phase)
    assert_outcome(deleting(site, ref, ORPHAN_OPTIONS[0]), ALLOWED)
    site.tenant.patch(ref, {"metadata": {"labels": {STATE_LABEL: "Stopping"}}}, None)
    assert_outcome(deleting(site, ref, ORPHAN_OPTIONS[0]), NO_ORPHANS)


def test_an_orphan_finalizer_from_before_the_queue_label_counts_too(site):
    ref = existing(site, "plain", APACHE, None, "held")
    site.tenant.patch(ref, ORPHAN, None)
    site.tenant.patch(ref, label("team"), None)
    acting_as(site.box, SERVICE_ACCOUNT).patch(ref, start(APACHE), None)
    assert_outcome(deleting(site, ref, {}), NO_ORPHANS)
    assert_outcome(deleting(site, ref, {"propagationPolicy": "Background"}), ALLOWED)
    site.tenant.patch(ref, {"metadata": {"finalizers": None}}, None)


MARKED = "which marks the pods of a job that has quota"
MARKS = {
    "Apache's settings": (APACHE, ("spec", "sparkConf", f"spark.kubernetes.driver.label.{MANAGED_LABEL}")),
    "its template": (APACHE, ("spec", "driverSpec", "podTemplateSpec", "metadata", "labels", MANAGED_LABEL)),
    "Kubeflow's driver": (KUBEFLOW, ("spec", "driver", "annotations", WORKLOAD_ANNOTATION)),
    "its own labels": (KUBEFLOW, ("metadata", "labels", MANAGED_LABEL)),
    "a workflow": (ARGO, ("spec", "podMetadata", "labels", MANAGED_LABEL)),
    "Flink's template": (FLINK, ("spec", "podTemplate", "metadata", "labels", MANAGED_LABEL)),
}


@pytest.mark.parametrize(("kind", "path"), MARKS.values(), ids=list(MARKS))
def test_a_job_with_no_queue_cannot_have_its_operator_mark_its_pods(site, kind, path):
    marks = with_value({}, path, "true")
    assert_outcome(lambda: try_creating(site, "plain", with_value(sample(kind), path, "true")), MARKED)
    assert_outcome(
        lambda: site.tenant.patch(existing(site, "plain", kind, None, "running"), marks, None), MARKED
    )

    left = existing(site, "plain", kind, "team", "held")
    site.tenant.patch(left, marks, None)
    site.tenant.patch(left, label(None), None)
    assert_outcome(lambda: site.tenant.patch(left, start(kind), None), MARKED)

    older = existing(site, "plain", kind, None, "running")
    acting_as(site.box, "bob", "kueue-usher.dev:break-glass").patch(older, marks, None)
    assert_outcome(lambda: site.tenant.patch(older, ANNOTATE, None), ALLOWED)


def test_the_search_for_marks_refuses_no_job_for_its_size_or_its_values(site):
    odd = {"nothing": None, "share": 0.5, "nested": [[1, True, None], {}], "script": "é%s" * 300_000}
    assert_outcome(
        lambda: try_creating(site, "plain", with_value(sample(ARGO), ("spec", "odd"), odd)), ALLOWED
    )
