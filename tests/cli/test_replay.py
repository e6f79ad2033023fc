"""`usher replay`. Captured events go through the real HTTP entry point, into a real API server.

The replay plays Kueue, Spark, its operator and the kubelet, from what the capture recorded.
"""

import io
import json
import uuid
from contextlib import nullcontext
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.harness.drivers import DriverPods, container
from tests.harness.namespace import Namespace
from tests.harness.scripted import SECRET
from tests.harness.steps import Steps
from usher_cli.commands.demo.objects import SPARK_APPLICATIONS
from usher_cli.commands.record.redact import redact
from usher_cli.commands.replay import capture
from usher_cli.commands.replay.capture import InvalidCapture, read_capture
from usher_cli.commands.replay.order import Ownership, in_playing_order
from usher_cli.commands.replay.replayer import Replayer, Result
from usher_cli.inspection.executors import Counts, Executors
from usher_cli.inspection.spark_pods import in_client_mode
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox, functions
from usher_cli.sandbox.functions import confined_functions
from usher_cli.sandbox.job_status import JobStatus
from usher_core.kinds import installed_kinds
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.manifest import with_value
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS, Ref, Resource
from usher_functions.standalone.events import UNLABELLED, change_event

EXAMPLE = Path(__file__).parents[2] / "examples/captures/queue-and-admit.jsonl"
# An earlier release wrote this one, so each extra has a Workload of its own.
WITH_PODS = EXAMPLE.with_name("grow-and-shrink.jsonl")
FIRST = EXAMPLE.read_bytes().splitlines()[0]


def read(content):
    return read_capture(io.BytesIO(content), "c.jsonl")


class Replays:
    """Plays each capture in a namespace of its own."""

    def __init__(self, box, functions):
        self.cluster, self.functions = box.cluster, functions

    def play(self, events):
        self.namespace = f"replay-{uuid.uuid4().hex[:8]}"
        text = "\n".join(map(json.dumps, events))
        moved = text.replace('"namespace": "default"', f'"namespace": "{self.namespace}"')
        self.replayer = Replayer(self.cluster, self.functions)
        return self.replayer.play(read(moved.encode()))

    def status(self, name, resource=SPARK_APPLICATIONS):
        return JobStatus.read(self.cluster, Ref(resource, self.namespace, name))

    def summary(self, name, resource=SPARK_APPLICATIONS):
        now = self.status(name, resource)
        return now.state, now.job["spec"]["suspend"], now.quota, now.priority

    def workloads(self):
        return list(self.cluster.list(WORKLOADS, self.namespace))

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.cluster.list(PODS, self.namespace)}

    def executors(self):
        [run] = Executors.in_namespace(self.cluster, self.namespace).values()
        return run


def start_replays(crds=()):
    # Not the shared sandboxes, since captures create classes, a global default among them.
    with Sandbox(crds) as box, confined_functions(box.kubeconfig) as functions:
        yield Replays(box, functions)


@pytest.fixture(scope="module")
def replays():
    yield from start_replays()


@pytest.fixture(scope="module")
def upstream_replays(shared):
    yield from start_replays([shared / "upstream/crds"])


def events_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def nightly(kind):
    """The example's events about one application, or about its Workload."""
    return [e for e in events_in(EXAMPLE) if e["kind"] == kind and "nightly" in e["name"]]


def classes():
    return [e for e in events_in(EXAMPLE) if e["kind"] == "WorkloadPriorityClass"]


def later(event, verb, *changes):
    """The event's object after one more write."""
    data = with_value(event["data"], ("metadata", "resourceVersion"), str(version(event) + 1000))
    for path, value in changes:
        data = with_value(data, path, value)
    return {**event, "type": f"dev.knative.apiserver.resource.{verb}", "data": data}


def version(event):
    return int(event["data"]["metadata"]["resourceVersion"])


def state(event):
    return event["data"]["metadata"]["labels"].get(names.STATE_LABEL)


def running():
    """What `usher record` begins with when it finds the application running."""
    application = next(e for e in nightly("SparkApplication") if "RunningHealthy" in json.dumps(e))
    workload = next(e for e in nightly("Workload") if e["data"].get("status", {}).get("admission"))
    return later(application, "add"), later(workload, "add")


def test_the_example_ends_as_it_did_when_captured(replays):
    assert set(replays.play(events_in(EXAMPLE))) == {Result.DELIVERED}
    assert replays.summary("nightly") == ("Finished", False, "Finished", "1000 (high)")
    assert replays.summary("backfill") == ("Pending", True, "Queued", "100 (low)")
    assert replays.summary("fraud") == ("Pending", True, "Queued", "500 (urgnet)")
    assert len(replays.workloads()) == 3


def test_a_captured_start_is_not_copied(replays):
    events = nightly("SparkApplication")
    until_running = events[: [state(e) for e in events].index("Running") + 1]
    replays.play([*classes(), *until_running])
    now = replays.status("nightly")
    assert (replays.summary("nightly")[:3], now.job["metadata"]["generation"]) == (
        ("Pending", True, "Queued"),
        1,
    )


def test_an_application_that_was_already_running_is_started_again(replays):
    replays.play([*classes(), *running()])
    assert replays.summary("nightly") == ("Running", False, "Admitted", "1000 (high)")
    status = replays.status("nightly").job["status"]
    assert status["currentState"]["currentStateSummary"] == "RunningHealthy"


def test_a_captured_eviction_stops_the_application(replays):
    application, workload = running()
    stopped = (("status", "currentState", "currentStateSummary"), "Suspended"), (("spec", "suspend"), True)
    eviction = evicted(workload)
    replays.play([*classes(), application, workload, eviction, later(application, "update", *stopped)])
    assert replays.summary("nightly") == ("Pending", True, "Queued", "1000 (high)")


def test_a_late_event_does_not_undo_a_later_change(replays):
    added = nightly("SparkApplication")[0]
    raised = later(added, "update", (("metadata", "labels", names.PRIORITY_CLASS_LABEL), "high"))
    replays.play([*classes(), added, raised, added])
    assert replays.status("nightly").priority == "1000 (high)"


def test_a_deletion_takes_the_workload_along(replays):
    added = nightly("SparkApplication")[0]
    replays.play([*classes(), added, later(added, "delete")])
    assert replays.workloads() == []
    with pytest.raises(NotFound):
        replays.status("nightly")


def test_a_lost_label_keeps_the_application(replays):
    added = nightly("SparkApplication")[0]
    replays.play([*classes(), added, {**later(added, "delete"), UNLABELLED: "true"}])
    assert replays.workloads() == []
    assert names.QUEUE_LABEL not in replays.status("nightly").job["metadata"]["labels"]


def test_an_application_that_comes_back_had_only_lost_its_label(replays):
    added = nightly("SparkApplication")[0]
    lost = later(added, "delete")
    replays.play([*classes(), added, lost, later(lost, "add")])
    assert replays.summary("nightly") == ("Pending", True, "Queued", "100 (low)")


def when_grown():
    """What `usher record` begins with when it finds the elastic application at its largest."""
    events = events_in(WITH_PODS)
    newest = {e["name"]: e for e in events[: [e["name"] for e in events].index("adhoc")]}
    kinds = ["WorkloadPriorityClass", "SparkApplication", "Pod", "Workload"]
    found = (e for kind in kinds for _, e in sorted(newest.items()) if e["kind"] == kind)
    return {
        e["name"].rpartition("-")[0] if e["kind"] == "Workload" else e["name"]: later(e, "add") for e in found
    }


def evicted(workload):
    conditions = workload["data"]["status"]["conditions"]
    eviction = {**conditions[0], "type": "Evicted", "status": "True", "reason": "Preempted"}
    return later(workload, "update", (("status", "conditions"), [*conditions, eviction]))


def terminating(event):
    return later(event, "update", (("metadata", "deletionTimestamp"), "2030-01-01T00:00:00Z"))


def test_the_example_with_pods_ends_as_it_did_by_ushers_own_writes(replays, capsys):
    assert set(replays.play(events_in(WITH_PODS))) == {Result.DELIVERED, Result.NOTED}
    run = replays.executors()
    assert (run.counts, run.blocks, sorted(replays.pods())) == (
        Counts(places=1, guaranteed=1, extra=0, waiting=0),
        [],
        ["etl-driver", "etl-exec-2"],
    )
    told = capsys.readouterr().out
    assert [told.count(step) for step in ("ungate\n", "delete-pod", "delete-workload")] == [4, 2, 3]


def reversed_pods(events):
    """So that the extras come first, and the driver last."""
    pods = iter([e for e in reversed(events.values()) if e["kind"] == "Pod"])
    return [next(pods) if e["kind"] == "Pod" else e for e in events.values()]


def test_pods_that_ran_before_the_capture_get_their_places_owners_and_workloads_again(replays):
    events = when_grown()
    driver = {key: events["etl-driver"]["data"]["metadata"][key] for key in ("name", "uid")}
    owners = ("metadata", "ownerReferences"), [{"apiVersion": "v1", "kind": "Pod", **driver}]
    events["etl-exec-1"] = later(events["etl-exec-1"], "add", owners)
    assert set(replays.play(reversed_pods(events))) == {Result.DELIVERED, Result.NOTED}
    run, pods = replays.executors(), replays.pods()
    assert (run.counts, set(run.guarantee.slots.holders)) == (Counts(1, 1, 3, 0), {"etl-exec-1"})
    assert [pod.ready for pod in run.pods] == [True] * 4
    assert (
        pods["etl-exec-1"]["metadata"]["ownerReferences"][0]["uid"] == pods["etl-driver"]["metadata"]["uid"]
    )
    named = {pod["metadata"]["annotations"][names.WORKLOAD_ANNOTATION] for pod in pods.values()}
    assert named == {workload["metadata"]["name"] for workload in replays.workloads()}


def test_extras_that_ran_before_the_capture_are_played_after_the_guaranteed():
    events = when_grown()
    names_in_file = ["etl", "sparkapplication-etl", "etl-exec-2", "etl-exec-1", "pod-etl-exec-2"]
    captured = read("\n".join(json.dumps(events[name]) for name in names_in_file).encode())
    played = in_playing_order(captured, Ownership.of(captured, installed_kinds()))
    assert [each.line for each in played] == [1, 2, 4, 3, 5]


def test_an_admission_that_the_clusters_usher_missed_is_played(replays):
    events = when_grown()
    gated = next(e for e in events_in(WITH_PODS) if e["name"] == "etl-exec-2")
    start = [events[name] for name in ("low", "etl", "sparkapplication-etl", "etl-exec-1")]
    replays.play([*start, gated, events["pod-etl-exec-2"]])
    assert replays.executors().counts == Counts(1, 1, 1, 0)


def test_the_deletion_of_an_evicted_extra_is_left_to_usher(replays):
    events = when_grown()
    start = [events[name] for name in ("low", "etl", "sparkapplication-etl", "etl-exec-2")]
    replays.play([*start, evicted(events["pod-etl-exec-2"]), terminating(events["etl-exec-2"])])
    # Here it took the place that was free, so nothing evicts it.
    assert replays.executors().counts == Counts(1, 1, 0, 0)


def test_what_usher_does_not_do_again_is_not_copied(replays, capsys):
    events = when_grown()
    # It was never admitted here, so Usher has no reason to ungate it or to delete anything.
    waiting = later(events["pod-etl-exec-2"], "add", (("status",), None))
    kept = [events[name] for name in ("low", "etl", "sparkapplication-etl", "etl-exec-1", "etl-exec-2")]
    gone = later(waiting, "delete")
    replays.play([*kept, waiting, later(events["etl-exec-2"], "update"), gone])
    run = replays.executors()
    assert (run.counts, [block.first_pod for block in run.blocks]) == (Counts(1, 1, 0, 1), ["etl-exec-2"])
    assert "nodeName" not in replays.pods()["etl-exec-2"]["spec"]
    # A copied deletion would have made it create this one twice.
    assert capsys.readouterr().out.count("create-workload") == 2


def test_an_evicted_job_keeps_its_quota_until_the_captured_pods_are_gone(replays):
    events = when_grown()
    start = [events[name] for name in ("low", "etl", "sparkapplication-etl", "etl-driver")]
    suspended = (("status", "currentState", "currentStateSummary"), "Suspended"), (("spec", "suspend"), True)
    stopped = later(events["etl"], "update", *suspended)
    ending = [*start, evicted(events["sparkapplication-etl"]), stopped, terminating(events["etl-driver"])]
    assert set(replays.play(ending)) == {Result.DELIVERED}
    assert replays.summary("etl")[:3] == ("Stopping", True, "Admitted")
    replays.play([*ending, later(ending[-1], "delete")])
    assert (replays.summary("etl")[:3], replays.pods()) == (("Pending", True, "Queued"), {})


def test_the_pods_of_a_job_that_is_not_started_here_are_skipped(replays):
    events = when_grown()
    assert replays.play([events["etl-driver"]]) == {Result.SKIPPED: 1}
    assert replays.play([events["low"], events["etl"], events["etl-driver"]])[Result.SKIPPED] == 1
    assert replays.pods() == {}


def test_a_pod_that_came_and_went_before_an_admission_is_not_played_after_it():
    events = when_grown()
    lines = [events["etl"], events["etl-driver"], later(events["etl-driver"], "delete"), events["etl-exec-1"]]
    captured = read("\n".join(map(json.dumps, [*lines, events["sparkapplication-etl"]])).encode())
    played = in_playing_order(captured, Ownership.of(captured, installed_kinds()))
    assert [each.line for each in played] == [1, 2, 3, 5, 4]


def test_unknown_kinds_are_skipped_and_their_text_is_made_safe(replays, capsys):
    strange = Resource("example.com", "v1", "Strange", "stranges")
    event = change_event("test", "add", strange, {"metadata": {"name": "a\x1b[2J\x9b\nb", "uid": "1"}})
    assert replays.play([event]) == {Result.SKIPPED: 1}
    assert capsys.readouterr().out.splitlines() == [
        r"   1  add Strange a\x1b[2J\x9b\nb",
        "        skipped: Usher does not handle this kind of example.com/v1",
    ]


on_both_crds = pytest.mark.parametrize(
    "venue", ["replays", pytest.param("upstream_replays", marks=pytest.mark.exhaustive)]
)


@on_both_crds
def test_the_shared_captures_replay(venue, shared, request):
    replays = request.getfixturevalue(venue)
    by_reference = replays.play(events_in(shared / "events/applications-and-classes.ref.jsonl"))
    assert (by_reference, replays.workloads()) == ({Result.DELIVERED: 12}, [])

    assert replays.play(events_in(shared / "events/applications-and-classes.jsonl")) == {Result.DELIVERED: 12}
    owners = {w["metadata"]["ownerReferences"][0]["name"]: w["spec"] for w in replays.workloads()}
    assert {name: spec.get("priorityClassRef", {}).get("name") for name, spec in owners.items()} == {
        "nightly": "high",
        "urgent": "high",
        "plain": "batch-default",
    }
    assert replays.status("audit").state == "SchedulingFailure"


@on_both_crds
def test_kueues_own_lifecycle_of_kubeflow_applications_replays(venue, shared, request):
    replays = request.getfixturevalue(venue)
    # The capture begins after its classes were created.
    events = [*classes(), *events_in(shared / "events/kueue-builtin-lifecycle.jsonl")]
    first_deletion = next(at for at, event in enumerate(events) if event["type"].endswith(".delete"))
    assert set(replays.play(events[:first_deletion])) == {Result.DELIVERED}
    assert replays.summary("urgent", KubeflowApplication.resource)[:3] == ("Finished", True, "Finished")
    assert replays.summary("nightly", KubeflowApplication.resource)[:3] == ("Running", False, "Admitted")

    assert Result.FAILED not in replays.play(events)
    assert replays.workloads() == []


def test_the_command_reports_a_refused_object_and_ignores_the_users_settings(monkeypatch, tmp_path):
    (tmp_path / "kubeconfig").write_text("not a kubeconfig")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("USHER_NAMESPACES", "elsewhere")
    added = nightly("SparkApplication")[0]
    refused = later(added, "add", (("metadata", "uid"), "2"), (("metadata", "name"), "Not_A_Name"))
    lines = "\n".join(map(json.dumps, [*classes(), refused, added]))
    result = CliRunner().invoke(usher, ["replay", "-"], input=lines)
    assert result.exit_code == 1
    assert "failed: the sandbox refused it" in result.stdout
    assert "SparkApplication default/nightly Pending yes Queued 100 (low)" in " ".join(result.stdout.split())


def test_in_cluster_credentials_never_reach_the_functions(monkeypatch, tmp_path):
    given = {}
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr(
        functions, "run_functions", lambda environment: nullcontext(given.update(environment))
    )
    with confined_functions(tmp_path / "kubeconfig"):
        assert [name for name in given if name.startswith("KUBE")] == ["KUBECONFIG"]


INDENTED = json.dumps(json.loads(FIRST), indent=2).encode()
SAVED = {
    "as UTF-16": (FIRST + b"\r\n").decode().encode("utf-16") * 2,
    "as jq prints": INDENTED + b"\n" + INDENTED,
    "with a byte order mark": b"\xef\xbb\xbf" + FIRST + b"\n" + FIRST,
    "with CRLF": FIRST + b"\r\n" + FIRST + b"\r\n",
    "with blank lines": b"\n" + FIRST + b"\n \t\n" + FIRST + b"\n\n",
}
BAD = {
    "cut short": (FIRST[:50], "c.jsonl, line 3: this is not JSON"),
    "indented, without a comma": (INDENTED.replace(b",", b"", 1), "c.jsonl, line 5: this is not JSON"),
    "an indented array": (b"[\n" + FIRST + b"\n]", "c.jsonl, line 3: .* unpack it"),
    "a list": (b"[]", "c.jsonl, line 3: this is not a JSON object"),
    "a bare manifest": (b'{"kind": "Pod"}', "c.jsonl, line 3: specversion: Field required"),
    "no UID": (FIRST.replace(b'"uid"', b'"other"'), "c.jsonl, line 3: data.metadata.uid: Field required"),
    "not UTF-8": (b"\xff", "c.jsonl, line 3: this is not UTF-8"),
    "nested without end": (b"[" * 100_000, "c.jsonl, line 3: this is not JSON"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=list(SAVED))
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert [captured.event for captured in read(content)] == [json.loads(FIRST)] * 2


@pytest.mark.parametrize(("line", "message"), BAD.values(), ids=list(BAD))
def test_a_bad_line_is_named(line, message):
    with pytest.raises(InvalidCapture, match=message):
        read(FIRST + b"\n\n" + line)


@pytest.mark.parametrize(("limit", "value"), [("MAX_EVENTS", 1), ("MAX_MEBIBYTES", 0)])
def test_a_capture_past_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(capture, limit, value)
    with pytest.raises(InvalidCapture, match="holds more than"):
        read(FIRST + b"\n" + FIRST)


@pytest.fixture(scope="module")
def without_an_operator(sandbox):
    """The redacted events of a driver, of its executors and of a block in client mode, then of evictions.

    The test plays Kueue, Spark and the admission policy.
    """
    seen, events = {}, []

    def capture():
        now = {
            each["metadata"]["uid"]: (
                resource,
                {"apiVersion": resource.api_version, "kind": resource.kind, **each},
            )
            for resource in (WORKLOADS, PODS)
            for each in ns.admin.list(resource, ns.name)
        }
        changes = [
            ("update" if uid in seen else "add", *new) for uid, new in now.items() if seen.get(uid) != new
        ]
        changes += [("delete", *old) for uid, old in seen.items() if uid not in now]
        for verb, resource, manifest in changes:
            event = json.dumps(change_event("host", verb, resource, redact(manifest)))
            events.append(json.loads(event.replace(ns.name, "default")))
        seen.clear()
        seen.update(now)
        return list(events)

    with Namespace(sandbox, DriverPods()) as ns:
        steps = Steps.of(ns)
        toleration = {"key": "spot", "operator": "Exists"}
        template = {"spec": {"tolerations": [toleration], "containers": [container("executor")]}}
        ns.create(CONFIG_MAPS, "job-template", data={"podspec-configmap-key": json.dumps(template)})
        spark = container("driver") | {"args": ["driver", "--conf", f"password={SECRET}"]}
        ns.submit(workers=1, template=True, containers=[spark])
        capture()
        for step in (
            steps.reconcile,
            steps.kueue.admit,
            steps.reconcile,
            lambda: steps.spark.enter("job", "Running"),
        ):
            step()
            capture()
        steps.running_executors(2)
        alone = [steps.spark.request_in_client_mode() for _ in range(2)]
        capture()
        steps.admit(alone[0])
        assert len(ns.block_of(alone[0]).slots) == 2
        running = capture()
        events.clear()
        seen.clear()
        midway, events[:] = capture(), running
        steps.kueue.evict()
        evicted = capture()
        steps.kueue.evict(alone[0])
        block_evicted = capture()
    return {
        "from the start": running,
        "from midway": midway,
        "evicted": evicted,
        "block evicted": block_evicted,
    }


@pytest.mark.parametrize("part", ["from the start", "from midway"])
def test_a_driver_pod_and_client_mode_replay_without_a_config_map(replays, without_an_operator, part):
    events = without_an_operator[part]
    assert SECRET not in json.dumps(events)
    assert set(replays.play(events)) == {Result.DELIVERED, Result.NOTED}
    driver = replays.status("job", PODS)
    assert (driver.state, driver.quota, replays.executors().counts) == (
        "Running",
        "Admitted",
        Counts(1, 1, 1, 0),
    )
    assert driver.workload["spec"]["podSets"][1]["template"]["spec"]["tolerations"][0]["key"] == "spot"
    gated = [name for name, pod in replays.pods().items() if pod["spec"].get("schedulingGates")]
    assert (len(replays.pods()), gated) == (5, [])


def test_the_eviction_of_a_driver_pod_is_ushers_to_repeat(replays, without_an_operator, capsys):
    assert Result.FAILED not in replays.play(without_an_operator["evicted"])
    replays.replayer.say_final_state()
    said = capsys.readouterr().out
    assert [f"{replays.namespace}/job", "deleted"] in [line.split()[1:3] for line in said.splitlines()]
    assert "Executors in client mode: 2 extra, 0 waiting." in said


def test_the_eviction_of_a_block_takes_all_of_its_executors(replays, without_an_operator, capsys):
    assert Result.FAILED not in replays.play(without_an_operator["block evicted"])
    assert capsys.readouterr().out.count("playing Kueue: evicts it") == 3
    assert [pod for pod in replays.pods().values() if in_client_mode(pod)] == []


def test_a_driver_whose_sizes_were_never_captured_is_skipped(replays, without_an_operator):
    assert replays.play(without_an_operator["from the start"][:1]) == {Result.SKIPPED: 1}
