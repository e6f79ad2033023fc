"""Installing, upgrading and removing, on a real API server. The tests play every controller."""

import copy
import re
import shutil
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from tests.conftest import SHARED
from tests.deploy.manifests import (
    DEFAULT,
    ROOT,
    container,
    everything,
    of_kind,
    only,
    parse,
    render,
    revision,
)
from tests.deploy.policies import mutating, refusal
from usher_cli.commands.install import rollout
from usher_cli.commands.install.coverage import listed_by
from usher_cli.commands.install.manifests import guards_jobs, named
from usher_cli.installation import ungating_policies
from usher_cli.installation.deployed import ADMISSION_BINDINGS, SERVICES
from usher_cli.installation.installed import find_installed, ref_of, remove
from usher_cli.installation.pod_policies import POD_POLICIES
from usher_cli.installation.ungating_policies import UNGATES_LABEL
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.kinds import BUILT_IN
from usher_core.kinds.described import load
from usher_core.model.manifest import with_value
from usher_core.model.names import FORMAT_LABEL, FORMAT_VERSION, MANAGED_LABEL, QUEUE_LABEL, QUEUED_AS_LABEL
from usher_core.model.resources import CONFIG_MAPS, CRDS, PODS, WORKLOADS, Ref
from usher_functions.source_tokens import token_of

IMAGE = "registry.example.com/usher:1"
APPLY = ("apply", "--validate=strict", "--filename=-")
APACHE, APACHE_CLUSTER, _ = (kind.resource for kind in BUILT_IN)
RENDER_JOB = ROOT / "examples/guide/kinds/render-job.yaml"
KUEUE_CONFIG = Ref(CONFIG_MAPS, "kueue-system", "kueue-manager-config")
SERVICE = Ref(SERVICES, "usher-system", "usher")
BINDING = Ref(ADMISSION_BINDINGS, "", "usher-hold-apache-application")


def thing(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def loose_crd(resource):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": resource.version, "served": True, "storage": True, "schema": schema}
    spec = {
        "group": resource.group,
        "names": {"kind": resource.kind, "plural": resource.plural},
        "scope": "Namespaced",
        "versions": [version | {"subresources": {"status": {}}}],
    }
    return thing(CRDS.api_version, CRDS.kind, resource.qualified_name, spec=spec)


@pytest.fixture(scope="module")
def box():
    """With Knative's own CRDs where they are at hand."""
    knative = {ref_of(each).resource for each in everything() if ".knative.dev/" in each["apiVersion"]}
    with Sandbox(crds=[SHARED / "upstream/knative"] if SHARED.is_dir() else []) as box:
        box.apply([] if SHARED.is_dir() else map(loose_crd, knative))
        box.apply(thing("v1", "Namespace", name) for name in ("kueue-system", "analytics", "research"))
        config = {"controller_manager_config.yaml": "{}"}
        box.apply([thing("v1", "ConfigMap", KUEUE_CONFIG.name, KUEUE_CONFIG.namespace, data=config)])
        yield box


@pytest.fixture
def cluster(box, monkeypatch):
    """Knative reports that all is ready as soon as the command waits, after the test's `while_waiting`."""
    played = SimpleNamespace(while_waiting=lambda: None)

    def play_knative(_seconds):
        played.while_waiting()
        for ref, each in find_installed(box.cluster).items():
            if ref.resource.group.endswith(".knative.dev"):
                conditions = [{"type": "Ready", "status": "True"}]
                status = {"observedGeneration": each["metadata"]["generation"], "conditions": conditions}
                box.cluster.patch(ref, {"status": status}, None, "status")
            elif ref.resource == DEPLOYMENTS:
                status = dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas"), 1)
                status["observedGeneration"] = each["metadata"]["generation"]
                box.cluster.patch(ref, {"status": status}, None, "status")

    def run(*arguments, kinds="", kubeconfig=box.kubeconfig):
        arguments = [*arguments, "--kubeconfig", str(kubeconfig)]
        return CliRunner().invoke(
            usher, arguments, env={"USHER_KINDS_DIR": str(kinds)}, catch_exceptions=False
        )

    monkeypatch.setattr(rollout, "sleep", play_knative)
    played.run = run
    played.install = lambda *options, **more: run("install", "--image", IMAGE, *options, **more)
    yield played
    remove(box.cluster, find_installed(box.cluster), lambda _: None)


def job(resource, namespace, **spec):
    required = {"runtimeVersions": {"sparkVersion": "4.0.0"}} if resource == APACHE else {}
    manifest = thing(resource.api_version, resource.kind, "job", namespace, spec=required | spec)
    return with_value(manifest, ("metadata", "labels"), {QUEUE_LABEL: "team"})


def versions(box):
    return {ref: each["metadata"]["resourceVersion"] for ref, each in find_installed(box.cluster).items()}


def watched_kinds(result):
    sources = of_kind(parse(result.stdout), "ApiServerSource")
    return {each["metadata"]["name"] for each in sources} - {"kueue"}


def test_kustomize_applies_strictly_and_all_that_it_applies_is_found_again(box, cluster):
    first, second = (box.kubectl(*APPLY, input=yaml.safe_dump_all(everything())) for _ in range(2))
    box.apply([thing("v1", "ConfigMap", "usher-settings-of-mine", "usher-system")])

    assert first.stderr == ""
    assert [line.split()[-1] for line in second.stdout.splitlines()] == ["unchanged"] * len(everything())
    assert set(find_installed(box.cluster)) == {ref_of(e) for e in everything() if e["kind"] != "Namespace"}


def test_a_misspelt_field_would_be_refused(box, shared):
    service = yaml.safe_dump(only(render(), "Service")).replace("runAsNonRoot", "runAsNonroot")
    result = box.kubectl(*APPLY, input=service.replace("usher-system", "default"), check=False)
    assert "unknown field" in result.stderr
    assert "runAsNonroot" in result.stderr


def test_it_installs_changes_nothing_when_repeated_leaves_knative_and_is_removed(box, cluster):
    left = mutating()[0]
    box.apply([left | {"metadata": {"name": "usher-ungate-1", "labels": {UNGATES_LABEL: "default"}}}])
    assert "An uninstall left usher-ungate-1" in cluster.run("doctor").stdout

    first = cluster.install()
    assert first.exit_code == 0, first.output
    assert "usher-ungate-1 is deleted" in first.stderr
    assert "is guarded wherever Usher manages it" in first.stdout
    before = versions(box)

    assert cluster.install().exit_code == 0
    assert versions(box) == before

    moved = cluster.install("--without-knative")
    before = versions(box)
    assert moved.exit_code == 0, moved.output
    assert [ref for ref in before if "knative" in ref.resource.group or "sources" in ref.name] == []
    assert {ref_of(each) for each in parse(cluster.install("--export").stdout)} > set(before)

    assert "Add --all" in cluster.run("uninstall").stderr
    assert (
        "Deployment usher-system/usher would be deleted"
        in cluster.run("uninstall", "--all", "--dry-run").stdout
    )
    assert versions(box) == before
    assert cluster.run("uninstall", "--all").exit_code == 0
    assert versions(box) == {}


@pytest.mark.parametrize(
    "options",
    [(), pytest.param(("--without-knative", "--spark-submit"), marks=pytest.mark.exhaustive)],
    ids=str,
)
def test_a_first_installation_holds_no_job_until_it_is_ready(box, cluster, options):
    def guards():
        return {ref for ref, each in find_installed(box.cluster).items() if guards_jobs(each)}

    for _ in range(2):
        stalled = cluster.install(*options, "--timeout=0")
        assert (stalled.exit_code, "they hold no job" in stalled.stderr, guards()) == (1, True, set())

    assert cluster.install(*options).exit_code == 0
    assert guards() == {
        ref_of(each) for each in parse(cluster.install("--export").stdout) if guards_jobs(each)
    }
    assert BINDING in guards()


def spark_submit_parts(objects):
    return {
        (each["kind"], each["metadata"]["name"])
        for each in objects
        if SPARKS_OWN.search(each["metadata"]["name"])
    }


SPARKS_OWN = re.compile("spark-(submit|pods)")


def test_spark_submit_is_kept_through_an_upgrade_and_is_taken_back_once_its_pods_have_ended(
    box, cluster, request
):
    first = cluster.install("--spark-submit", "--without-knative", "--namespaces=research")
    assert first.exit_code == 0, first.output
    live = find_installed(box.cluster).values()
    assert len(spark_submit_parts(live)) == 5
    assert spark_submit_parts(parse(cluster.install("--export").stdout)) == spark_submit_parts(live)
    assert {listed_by(each) for each in of_kind(live, "MutatingAdmissionPolicyBinding")} == {("research",)}

    labels = {QUEUED_AS_LABEL: "driver", "spark-role": "driver"}
    driver = thing("v1", "Pod", "driver", "research", spec={"containers": [{"name": "a", "image": "a"}]})
    box.apply([with_value(driver, ("metadata", "labels"), labels)])
    request.addfinalizer(lambda: box.cluster.delete(Ref(PODS, "research", "driver"), None))
    for option in ("--no-spark-submit", "--namespaces=analytics"):
        assert "unfinished jobs: pods research/driver" in cluster.install(option, "--export").stderr

    box.cluster.patch(Ref(PODS, "research", "driver"), {"status": {"phase": "Succeeded"}}, None, "status")
    assert cluster.install("--no-spark-submit").exit_code == 0
    assert spark_submit_parts(find_installed(box.cluster).values()) == set()


def test_spark_submit_is_refused_without_mutating_policies(box, cluster, monkeypatch):
    """Usher asks only for a version that no API server serves."""
    monkeypatch.setattr(ungating_policies, "MUTATING_VERSIONS", ("v0",))
    result = cluster.install("--spark-submit")
    assert (result.exit_code, "Upgrade Kubernetes to 1.36" in result.stderr, versions(box)) == (1, True, {})
    assert "MutatingAdmissionPolicy" not in cluster.install("--export").stdout


def test_what_the_mutating_components_apply_is_found_again(box, cluster):
    files = [
        *DEFAULT.glob("components/*/*-spark/policy.yaml"),
        DEFAULT / "components/kueue-claims/policy.yaml",
    ]
    files += [DEFAULT / "components/spark-submit" / name for name in ("rbac.yaml", "policy.yaml")]
    objects = [each for file in files for each in parse(file.read_text())]
    box.apply(objects)
    assert set(find_installed(box.cluster)) == set(map(ref_of, objects))


def test_kind_manifests_has_the_default_queue_if_the_cluster_serves_it_or_says_that_it_cannot_tell(cluster):
    asked = cluster.run("kind", "manifests", str(RENDER_JOB))
    blind = CliRunner().invoke(usher, ["kind", "manifests", str(RENDER_JOB)], env={"KUBECONFIG": "/nowhere"})

    printed = of_kind(parse(asked.stdout), "MutatingAdmissionPolicy")
    assert [each["metadata"]["name"] for each in printed] == [
        "usher-suspend-renderjobs-example-com",
        "usher-reapply-renderjobs-example-com",
        "usher-default-queue-renderjobs-example-com",
    ]
    assert (blind.exit_code, of_kind(parse(blind.stdout), "MutatingAdmissionPolicy")) == (0, [])
    assert "add --mutating-policies v1" in blind.stderr


EXEMPTION = "!('on-call' in request.userInfo.groups)"


def earlier_installation(tmp_path):
    """Tuned, for two namespaces, with the separate sources and the condition that the first release had."""
    overlay = shutil.copytree(DEFAULT, tmp_path / "knative") / "overlays/chosen-namespaces"
    file, suspend = overlay / "kustomization.yaml", "  - ../../components/suspend-on-create/apache-spark\n"
    file.write_text(file.read_text().replace("apache-spark\n", f"apache-spark\n{suspend}"))
    objects = render(overlay)
    only(objects, "ConfigMap")["data"]["USHER_METADATA_CONFLICTS"] = "reject"
    objects = [
        each
        for each in objects
        if not each["metadata"]["name"].startswith(("usher-reapply", "usher-charged"))
    ]
    only(objects, "MutatingAdmissionPolicy")["spec"]["matchConditions"] += [
        {"name": "queued", "expression": "true"}
    ]
    revision(objects)["metadata"]["annotations"]["autoscaling.knative.dev/min-scale"] = "1"
    container(objects)["resources"]["limits"]["memory"] = "1Gi"
    container(objects)["env"] += [
        {"name": "USHER_WORK_SECONDS", "value": "5"},
        {"name": "TZ", "value": "UTC"},
        {"name": "OTEL_SERVICE_NAME", "value": "old"},
        {"name": "OTEL_EXPORTER_OTLP_HEADERS", "value": "authorization=hunter2"},
    ]
    objects = [each for each in objects if each["metadata"]["name"] not in (*POD_POLICIES, "pods")]
    named(objects, "ValidatingAdmissionPolicy", BINDING.name)["spec"]["matchConditions"][0]["expression"] = (
        EXEMPTION
    )
    of_kind(objects, "ApiServerSource")[0]["spec"]["mode"] = "Reference"
    only(objects, "PingSource")["spec"]["schedule"] = "*/5 * * * *"
    only(objects, "Broker")["spec"]["delivery"]["retry"] = 7
    source = of_kind(objects, "ApiServerSource")[0]
    retired = ("limit-ranges", "priority-classes", "runtime-classes")
    return [*objects, *(with_value(source, ("metadata", "name"), name) for name in retired)]


def test_an_upgrade_from_kustomize_keeps_settings_and_removes_nothing_until_it_is_ready(
    box, cluster, tmp_path
):
    box.kubectl(*APPLY, input=yaml.safe_dump_all(earlier_installation(tmp_path)))
    before = set(versions(box))

    stalled = cluster.install("--namespaces=research,default", "--timeout=0")
    assert (stalled.exit_code, "Service usher-system/usher is not ready" in stalled.stderr) == (1, True)
    assert before < set(versions(box))
    assert listed_by(box.cluster.get(BINDING)) == ("analytics", "default", "research")

    exported = cluster.install("--export")
    assert (exported.exit_code, "hunter2" in exported.output, "Secret" in exported.stderr) == (1, False, True)

    result = cluster.install("--set=OTEL_SERVICE_NAME=new")
    assert result.exit_code == 0, result.output
    assert listed_by(box.cluster.get(BINDING)) == ("default", "research")
    live = list(find_installed(box.cluster).values())
    assert {each["metadata"]["name"] for each in of_kind(live, "ApiServerSource")} == {
        "kueue",
        "apache-spark",
        "kubeflow-spark",
    }
    assert only(live, "ConfigMap")["data"] == {
        "OTEL_SERVICE_NAME": "new",
        "USHER_METADATA_CONFLICTS": "reject",
        "USHER_NAMESPACES": "default,research",
        "USHER_SYSTEM_NAMESPACE": "usher-system",
        "USHER_WORK_SECONDS": "5",
    }
    assert revision(live)["metadata"]["annotations"]["autoscaling.knative.dev/min-scale"] == "1"
    assert (container(live)["image"], container(live)["resources"]["limits"]) == (IMAGE, {"memory": "1Gi"})
    assert only(live, "Broker")["spec"]["delivery"]["retry"] == 7
    assert only(live, "PingSource")["spec"]["schedule"] == only(render(), "PingSource")["spec"]["schedule"]
    assert {"name": "TZ", "value": "UTC"} in container(live)["env"]
    assert "OTEL_SERVICE_NAME" not in [each["name"] for each in container(live)["env"]]
    exempting = {each["metadata"]["name"] for each in live if EXEMPTION in str(each.get("spec"))}
    assert exempting >= {"usher-hold-apache-application", *POD_POLICIES}
    assert "Reference" in [each["spec"]["mode"] for each in of_kind(live, "ApiServerSource")]
    suspending = [
        each for each in of_kind(live, "MutatingAdmissionPolicy") if "suspend" in each["metadata"]["name"]
    ]
    assert {len(each["spec"]["matchConditions"]) for each in suspending} == {1}


def test_a_namespace_is_not_dropped_from_under_a_job_even_one_that_has_just_arrived(box, cluster, request):
    box.apply(render())
    request.addfinalizer(lambda: box.cluster.delete(Ref(APACHE, "analytics", "job"), None))
    cluster.while_waiting = lambda: box.apply([job(APACHE, "analytics", suspend=True)])

    late = cluster.install("--namespaces=research")
    before = versions(box)
    early = cluster.install()

    for result in (late, early):
        assert "unfinished jobs: sparkapplications.spark.apache.org analytics/job" in result.stderr
        assert result.exit_code == 1
    assert (listed_by(box.cluster.get(BINDING)), versions(box)) == ((), before)
    assert cluster.install("--export", "--abandon-jobs").exit_code == 0
    assert cluster.install("--export", "--all-namespaces").exit_code == 0


def test_described_kinds_are_kept_until_a_folder_leaves_them_out(box, cluster, tmp_path):
    bake = tmp_path / "bake.yaml"
    bake.write_text(RENDER_JOB.read_text().replace("RenderJob", "BakeJob").replace("renderjobs", "bakejobs"))
    baked, rendered = load(bake).resource, load(RENDER_JOB).resource
    box.apply([loose_crd(baked), loose_crd(rendered), *render(DEFAULT / "base")])
    printed = (
        CliRunner()
        .invoke(usher, ["kind", "manifests", "--mutating-policies=none", str(bake), str(RENDER_JOB)])
        .stdout
    )
    box.apply(parse(printed))
    box.apply([job(baked, "default", paused=True)])

    assert {"bakejobs-example-com", "renderjobs-example-com"} < watched_kinds(cluster.install("--export"))
    assert "bakejobs.example.com default/job" in cluster.install(kinds=RENDER_JOB.parent).stderr

    box.cluster.delete(Ref(baked, "default", "job"), None)
    result = cluster.install(kinds=RENDER_JOB.parent)
    assert result.exit_code == 0, result.output
    assert [ref for ref in versions(box) if "bake" in ref.name] == []
    assert list(box.cluster.get(Ref(CONFIG_MAPS, "usher-system", "usher-kinds"))["data"]) == [
        "renderjobs.example.com.yaml"
    ]

    def held_when_created():
        return box.cluster.create(rendered, job(rendered, "default"), dry_run=True)["spec"]

    assert poll(lambda: not refusal(held_when_created) and held_when_created() == {"paused": True}, 30)


def test_fair_sharing_is_kept_and_is_not_dropped_while_it_has_a_policy(box, cluster):
    box.apply([*everything(), *parse((ROOT / "examples/fair-sharing-policy.yaml").read_text())])

    assert "Fair sharing edits Deployment kueue-system/kueue-controller-manager" in cluster.install().stderr
    for result in (cluster.install("--no-fair-sharing"), cluster.run("uninstall", "--all")):
        assert (result.exit_code, "FairSharingPolicy cluster is in use" in result.stderr) == (1, True)


def test_events_are_authenticated_where_knative_has_that_on(box, cluster, request):
    features = thing("v1", "ConfigMap", "config-features", "knative-eventing")
    box.apply(
        [
            thing("v1", "Namespace", "knative-eventing"),
            features | {"data": {"authentication-oidc": "Enabled"}},
        ]
    )
    request.addfinalizer(lambda: box.cluster.delete(ref_of(features), None))
    exported = parse(cluster.install("--export").stdout)
    assert len(of_kind(exported, "EventPolicy")) == 1
    assert "USHER_SENDERS" in str(container(exported))

    box.apply([*of_kind(exported, "Namespace", "ConfigMap", "Service"), features | {"data": {}}])
    assert "USHER_SENDERS" not in cluster.install("--export").stdout


def test_each_source_gets_a_token_that_an_upgrade_keeps_and_nothing_prints(box, cluster):
    def tokens():
        return [token_of(each) for each in find_installed(box.cluster).values() if "Source" in each["kind"]]

    results = [cluster.install()]
    first = tokens()
    results += [cluster.install("--namespaces=research"), cluster.install("--export"), cluster.run("doctor")]

    assert (all(first), tokens()) == (True, first)
    assert [token for token in first for result in results if token in result.output] == []
    assert "USHER_SOURCE_TOKENS" in results[2].stdout
    assert "USHER_SOURCE_TOKENS" not in cluster.install("--export", "--without-knative").stdout


NEWER = {FORMAT_LABEL: str(FORMAT_VERSION + 1)}


def labelled(manifest, labels):
    return with_value(manifest, ("metadata", "labels"), manifest["metadata"].get("labels", {}) | labels)


@pytest.mark.parametrize("newer", ["Service usher-system/usher", "Workload research/newer"])
def test_no_command_goes_back_past_a_later_format_version(box, cluster, request, newer):
    box.apply(render())
    if newer.startswith("Service"):
        box.cluster.patch(SERVICE, {"metadata": {"labels": NEWER}}, None)
    else:
        pod_set = {"name": "a", "count": 1, "template": {"spec": {"containers": [{"name": "a"}]}}}
        workload = thing(WORKLOADS.api_version, "Workload", "newer", "research", spec={"podSets": [pod_set]})
        box.apply([labelled(workload, NEWER | {MANAGED_LABEL: "true"})])
        request.addfinalizer(lambda: box.cluster.delete(Ref(WORKLOADS, "research", "newer"), None))
    before = versions(box)

    for result in (cluster.install(), cluster.run("uninstall", "--all"), cluster.run("doctor")):
        said = " ".join(result.output.split())
        assert (result.exit_code, f"{newer} in format version {FORMAT_VERSION + 1}" in said) == (1, True)
    assert versions(box) == before


def test_a_tenants_format_label_blocks_no_installation_and_its_job_is_left_alone(box, cluster, request):
    role = thing("rbac.authorization.k8s.io/v1", "Role", "usher-sweep", "research")
    box.apply(labelled(each, NEWER) for each in (job(APACHE, "research", suspend=True), role))
    ref = Ref(APACHE, "research", "job")
    request.addfinalizer(lambda: box.cluster.delete(ref, None))

    installed = cluster.install()
    assert (installed.exit_code, "SparkApplication research/job" in installed.stdout) == (0, True)
    before, removed = box.cluster.get(ref), cluster.run("uninstall", "--all")
    assert (removed.exit_code, "keeps its marks" in removed.stdout) == (1, True)
    assert (box.cluster.get(ref), versions(box)) == (before, {})


@pytest.mark.parametrize("option", ["--with-knative", "--without-knative"])
def test_the_api_server_refuses_the_manifests_of_an_earlier_release(box, cluster, option):
    assert cluster.install(option).exit_code == 0
    recording = [
        e for e in parse(cluster.install("--export").stdout) if FORMAT_LABEL in e["metadata"]["labels"]
    ]
    assert [each["metadata"]["labels"][FORMAT_LABEL] for each in recording] == [str(FORMAT_VERSION)] * 2

    def refused(manifest, version):
        manifest = with_value(manifest, ("metadata", "labels", FORMAT_LABEL), version and str(version))
        return refusal(lambda: box.cluster.apply(ref_of(manifest), manifest, "usher-install", dry_run=True))

    assert poll(lambda: refused(recording[0], None), 30)
    for each in recording:
        assert all("To go back" in refused(each, version) for version in (None, FORMAT_VERSION - 1))
        assert not any(refused(each, version) for version in (FORMAT_VERSION, FORMAT_VERSION + 7))


def test_it_leaves_alone_an_installation_in_another_namespace(box, cluster):
    binding = of_kind(render(), "ClusterRoleBinding")[0]
    box.apply([binding | {"subjects": [binding["subjects"][0] | {"namespace": "research"}]}])
    assert "Usher is installed in research" in cluster.install().stderr
    assert "Usher is installed in research" in cluster.run("uninstall", "--all").stderr


def test_it_keeps_an_administrators_binding_and_is_not_misled_by_a_tenants_role(box, cluster):
    rbac = "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "usher-view-queues"}
    binding = thing(f"{rbac}/v1", "ClusterRoleBinding", "usher-view-queues", roleRef=role)
    box.apply([binding, thing(f"{rbac}/v1", "Role", "usher-fair-sharing", "research")])
    assert cluster.install().exit_code == 0
    assert "usher-fair-sharing" not in [ref.name for ref in find_installed(box.cluster)]
    box.cluster.request("DELETE", f"/apis/{rbac}/v1/clusterrolebindings/usher-view-queues")


def test_a_write_that_would_be_refused_stops_it_before_the_first(box, cluster):
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    rule = {"apiGroups": [""], "resources": ["namespaces", "serviceaccounts"], "verbs": ["create", "patch"]}
    reader = box.kubeconfig_for("reader")
    assert "as an administrator" in cluster.install(kubeconfig=reader).stderr
    box.apply([thing("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", rules=[reading, rule])])
    box.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")

    assert poll(
        lambda: "Cannot apply ClusterRole usher" in cluster.install(kubeconfig=reader).stderr,
        10,
    )
    assert versions(box) == {}


@pytest.fixture
def edit(box, request):
    def change(ref, patch):
        before = box.cluster.get(ref)
        request.addfinalizer(lambda: box.cluster.patch(ref, {key: before[key] for key in patch}, None))
        box.cluster.patch(ref, patch, None)

    return change


def drop_suspend(box, edit, *resources):
    for resource in resources:
        ref = Ref(CRDS, "", resource.qualified_name)
        spec = copy.deepcopy(box.cluster.get(ref)["spec"])
        for version in spec["versions"]:
            version["schema"] = {"openAPIV3Schema": {"type": "object"}}
        edit(ref, {"spec": spec})


def test_it_leaves_out_an_operator_that_cannot_suspend_and_refuses_if_none_is_left(box, cluster, edit):
    drop_suspend(box, edit, APACHE, APACHE_CLUSTER)
    result = cluster.install("--export")
    assert watched_kinds(result) == {"kubeflow-spark"}
    assert "Left out: sparkapplications.spark.apache.org has no spec.suspend" in result.stderr

    frameworks = "integrations: {frameworks: [sparkoperator.k8s.io/sparkapplication]}"
    edit(KUEUE_CONFIG, {"data": {"controller_manager_config.yaml": frameworks}})
    result = cluster.install()
    assert (result.exit_code, versions(box)) == (1, {})
    assert "Upgrade the operator" in result.stderr
    assert "is queued by Kueue's own integration" in result.stderr
    alone = cluster.install("--spark-submit", "--export")
    assert (alone.exit_code, watched_kinds(alone)) == (0, set())


def test_it_names_all_that_an_unfit_cluster_lacks(box, cluster, edit):
    for resource in (SERVICES, WORKLOADS):
        ref = Ref(CRDS, "", resource.qualified_name)
        served = box.cluster.get(ref)["spec"]["versions"]
        edit(ref, {"spec": {"versions": [each | {"served": False} for each in served]}})

    assert poll(lambda: "lacks Knative Serving" in cluster.install("--export").stderr, 30)
    assert "Install or upgrade Kueue" in cluster.install().stderr


BAD_OPTIONS = {
    "--image=two words": "is no image",
    "--namespaces=": "cannot be the name of a namespace",
    "--namespaces=a --all-namespaces": "not both",
    "--set=USHER_WORK_SECOND=1": "Did you mean 'USHER_WORK_SECONDS'",
    "--set=USHER_NAMESPACES=a": "follows from the other choices",
    "--set=TZ": "Write NAME=VALUE",
}


@pytest.mark.parametrize(("options", "want"), BAD_OPTIONS.items())
def test_bad_options_are_refused_before_any_look_at_the_cluster(options, want):
    words = options.replace(" --", "\n--").splitlines()
    result = CliRunner().invoke(usher, ["install", "--image", IMAGE, *words], env={"KUBECONFIG": "/nowhere"})
    assert (result.exit_code, want in result.stderr) == (2, True)


def test_a_dry_run_says_what_would_change_and_shows_no_value_of_a_variable(box, cluster):
    assert "Service usher-system/usher would be created." in cluster.install("--dry-run").stdout
    assert Ref(SERVICES, "usher-system", "usher") not in find_installed(box.cluster)
    cluster.install("--namespaces=analytics", "--spark-submit")
    before = versions(box)
    unchanged = cluster.install("--dry-run")
    assert (unchanged.stdout, "Nothing would change." in unchanged.stderr) == ("", True)

    options = ["--all-namespaces", "--no-spark-submit", "--set=OTEL_EXPORTER_OTLP_HEADERS=hunter2"]
    changed = cluster.run("install", "--image=example.com/usher:2", "--dry-run", *options)
    assert changed.exit_code == 0, changed.stderr
    assert (
        f'  spec.template.spec.containers[usher].image: "{IMAGE}" -> "example.com/usher:2"' in changed.stdout
    )
    assert '.matchExpressions[0].values: ["analytics"] -> unset' in changed.stdout
    assert "ClusterRole usher-spark-submit would be deleted." in changed.stdout
    assert ("hunter2" in changed.output, versions(box)) == (False, before)
    cluster.install(*options)
    assert "Nothing would change." in cluster.install("--dry-run").stderr


def test_an_upgrade_drops_the_former_scale_bounds_unless_an_administrator_chose_them(box, cluster):
    def bounds_after_an_upgrade_from(least, most, labels):
        keys = [f"autoscaling.knative.dev/{bound}-scale" for bound in ("min", "max")]
        template = {"metadata": {"annotations": dict(zip(keys, (least, most), strict=True))}}
        box.cluster.patch(SERVICE, {"metadata": {"labels": labels}, "spec": {"template": template}}, None)
        annotations = revision(parse(cluster.install("--export").stdout))["metadata"]["annotations"]
        return [annotations[key] for key in keys]

    cluster.install()
    assert bounds_after_an_upgrade_from("0", "10", {}) == ["0", "10"]
    assert bounds_after_an_upgrade_from("0", "10", {"app.kubernetes.io/version": None}) == ["1", "2"]
    assert bounds_after_an_upgrade_from("0", "5", {}) == ["1", "5"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--operator=apache"], "Add --export"),
        (["--export", "--dry-run"], "Leave out --dry-run"),
        (["--export", "--offline", "--spark-submit"], "Give --mutating-policies"),
    ],
)
def test_options_that_cannot_work_together_are_named(cluster, options, words):
    result = cluster.install(*options)
    assert (bool(result.exit_code), words in result.stderr) == (True, True), result.stderr
