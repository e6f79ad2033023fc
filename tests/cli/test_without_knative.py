"""`usher install --without-knative`. The tests play the kubelet, the Deployment's controller and Kueue."""

import json
import os
import re
import signal
import socket
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3
import yaml
from click.testing import CliRunner

from tests.deploy.manifests import example, only
from tests.harness import kubelet
from tests.harness.jobs.render_job import DESCRIPTION, GUIDE, RenderJobs
from usher_cli.commands.demo.objects import SPARK_APPLICATIONS, admit
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests, named
from usher_cli.commands.serve.command import require_right_to_start
from usher_cli.commands.uninstall import still_active
from usher_cli.installation.deployed import USER
from usher_cli.main import usher
from usher_cli.sandbox.job_status import JobStatus
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import DEPLOYMENTS, POLICIES, POLICY
from usher_core.kinds import BUILT_IN
from usher_core.model import errors
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import NAMESPACES, WORKLOADS, Ref
from usher_core.model.settings import Settings
from usher_core.sweep import lease
from usher_functions.standalone.events import PING
from usher_functions.standalone.probes import Health, Monitor

RENDER = RenderJobs().kind
CHOICES = Choices(
    "example.com/usher:1",
    kinds=(*BUILT_IN, RENDER),
    descriptions={RENDER.resource.qualified_name: DESCRIPTION.read_text()},
    namespaces=("team",),
    fair_sharing=True,
    knative=False,
)
OBJECTS = manifests(CHOICES)
DEPLOYMENT = Ref(DEPLOYMENTS, "usher-system", "usher")
WATCHES = named(OBJECTS, "ClusterRole", "usher-watches")


@pytest.fixture(scope="module")
def box(swept_sandbox):
    for name in ("team", "other", "kueue-system"):
        swept_sandbox.cluster.create(NAMESPACES, {"metadata": {"name": name}})
    swept_sandbox.apply(OBJECTS)
    return swept_sandbox


def submit(box, name, namespace="team"):
    metadata = {"name": name, "namespace": namespace, "labels": {QUEUE_LABEL: "analytics"}}
    box.cluster.create(SPARK_APPLICATIONS, example("apache-spark-application") | {"metadata": metadata})
    return Ref(SPARK_APPLICATIONS, namespace, name)


def reaches(box, ref, state):
    return poll(lambda: JobStatus.read(box.cluster, ref).state == state, 60)


def is_ready(pod):
    return poll(lambda: pod.probe("readinessProbe")[0] == 200, 60)


def without_watch(resource):
    rules = [r | {"verbs": ["list"]} if r["resources"] == [resource.plural] else r for r in WATCHES["rules"]]
    return WATCHES | {"rules": rules}


def test_it_has_nothing_of_knatives_and_keeps_the_services_confinement():
    assert [each["kind"] for each in OBJECTS if "knative" in each["apiVersion"]] == []
    assert "usher-sources" not in json.dumps(OBJECTS)
    (ours,), (theirs,) = (
        each["spec"]["template"]["spec"]["containers"]
        for each in (only(OBJECTS, "Deployment"), only(manifests(replace(CHOICES, knative=True)), "Service"))
    )
    assert (ours["image"], ours["securityContext"]) == (CHOICES.image, theirs["securityContext"])


def test_the_life_of_its_pod(box, tmp_path):
    """One test, since each start of the pod takes seconds."""
    early = submit(box, "early")
    with kubelet.running(box, only(OBJECTS, "Deployment"), tmp_path) as pod:
        assert is_ready(pod), pod.log.read_text()
        assert pod.probe("livenessProbe") == pod.probe("startupProbe") == (200, "ok\n")
        assert JobStatus.read(box.cluster, early).state == "Pending", "the first sweep queues it"

        metrics = urllib3.request("GET", f"http://{pod.address}:9464/metrics").data.decode()
        assert re.search(r'^usher_jobs{.*state="Pending".*} 1', metrics, re.MULTILINE)

        port = int(re.search(r"Serving at http://127.0.0.1:(\d+)", pod.log.read_text())[1])
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((pod.address, port))

        elsewhere, job = submit(box, "elsewhere", "other"), submit(box, "new")
        assert reaches(box, job, "Pending")
        admit(box.cluster, JobStatus.read(box.cluster, job).workload)
        assert reaches(box, job, "Running")
        assert box.cluster.get(job)["spec"]["suspend"] is False
        assert JobStatus.read(box.cluster, elsewhere).workload is None
        assert "elsewhere" not in pod.log.read_text()

        policy = {
            "apiVersion": POLICIES.api_version,
            "kind": POLICIES.kind,
            "metadata": {"name": POLICY.name},
        }
        box.cluster.create(POLICIES, policy | {"spec": {"usageHalfLifeTimeSeconds": 60}})
        assert poll(lambda: "status" in box.cluster.get(POLICY), 60)

        # A described kind's CRD arrives with its first job, and at first the kind may not be watched.
        box.apply([without_watch(RENDER.resource), yaml.safe_load((GUIDE / "crd.yaml").read_text())])
        late = yaml.safe_load((GUIDE / "job.yaml").read_text())
        late["metadata"] |= {"namespace": "team", "labels": {QUEUE_LABEL: "analytics"}}
        box.cluster.create(RENDER.resource, late)
        assert reaches(box, Ref(RENDER.resource, "team", late["metadata"]["name"]), "Pending")
        refused = (503, f"The watch of {RENDER.resource.qualified_name} fails: Forbidden.\n")
        assert poll(lambda: pod.probe("readinessProbe") == refused, 60)
        assert pod.probe("livenessProbe")[0] == 200
        box.apply([WATCHES])
        assert is_ready(pod)
        assert poll(lambda: [each.get("event_type") for each in pod.entries()].count(PING) == 2, 60)

        # The functions stand still until the pod is told to stop, so the event has to outlast the signal.
        functions = descendants(pod.process.pid)
        for pid in functions:
            os.kill(pid, signal.SIGSTOP)
        last = submit(box, "last")
        assert poll(lambda: has_unread_request(port), 60)
        pod.process.terminate()
        assert poll(lambda: "Stopping" in pod.log.read_text(), 60)
        for pid in functions:
            os.kill(pid, signal.SIGCONT)
        assert pod.process.wait(60) == 0
        assert JobStatus.read(box.cluster, last).state == "Pending"
        assert [entry for entry in pod.entries() if entry["level"] == "error"] == []


def descendants(pid):
    children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def has_unread_request(port):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(row[1] == f"0100007F:{port:04X}" and int(row[4].partition(":")[2], 16) for row in rows)


def test_the_pod_ends_with_its_functions(box, tmp_path):
    with kubelet.running(box, only(OBJECTS, "Deployment"), tmp_path) as pod:
        assert poll(lambda: pod.probe("startupProbe")[0] == 200, 60)
        os.kill(descendants(pod.process.pid)[0], signal.SIGKILL)
        assert pod.process.wait(60) == 1
        assert "The functions' process exited with status -9" in pod.log.read_text()


HEALTHY = Health({}, frozenset({SPARK_APPLICATIONS}), 10, seconds_unanswered=25, sweep_failed=False)
HEALTH = {
    "all is well": ({}, True, True),
    "an operator is not installed": ({"watch_faults": {SPARK_APPLICATIONS: errors.NotFound()}}, True, True),
    "Kueue is not installed": ({"watch_faults": {WORKLOADS: errors.NotFound()}}, True, False),
    "a watch is broken": ({"watch_faults": {SPARK_APPLICATIONS: errors.Unavailable()}}, True, False),
    "the first sweep is under way": ({"seconds_since_sweep": None}, True, False),
    "a sweep goes on and on": ({"seconds_since_sweep": 901}, True, False),
    "the last sweep failed": ({"sweep_failed": True}, True, False),
    "the functions hang": ({"seconds_unanswered": 301}, False, False),
}


@pytest.mark.parametrize(("change", "alive", "ready"), HEALTH.values(), ids=list(HEALTH))
def test_probes(change, alive, ready):
    health = replace(HEALTHY, **change)
    assert (not health.why_not_alive, not health.why_not_ready) == (alive, ready)


def test_a_sweep_counts_only_if_it_renewed_its_lease(box):
    settings, sweeper = Settings(system_namespace="other"), SimpleNamespace(unanswered_since=None)
    monitor = Monitor(
        box.cluster, settings, SimpleNamespace(source=SimpleNamespace(faults={}), sweeper=sweeper)
    )

    def counts():
        sweeper.ended = time.monotonic()
        monitor.update()
        return not monitor.health().why_not_ready

    assert not counts()
    lease.report(box.cluster, settings, "")
    assert counts()
    lease.report(box.cluster, settings, "Every write fails")
    assert not counts()


def roll_out(box, **change):
    generation = box.cluster.get(DEPLOYMENT)["metadata"]["generation"]
    status = {"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}
    box.cluster.patch(DEPLOYMENT, {"status": status | change}, None, "status")


def failures(box):
    result = CliRunner().invoke(usher, ["doctor", f"--kubeconfig={box.kubeconfig}", "-o", "json"])
    return [
        each["message"]
        for each in json.loads(result.stdout)["findings"]
        if each["check"] in ("knative", "deployment", "rbac", "admission-policy")
        and each["verdict"] == "failed"
    ]


def test_doctor_judges_the_deployment(box):
    it = "The Deployment usher-system/usher"
    roll_out(box)
    assert failures(box) == []
    roll_out(box, readyReplicas=0)
    assert failures(box) == [f"{it} is not ready: 0 of 1 pods are ready."]
    roll_out(box, replicas=2)
    assert failures(box) == [f"{it} is not ready: a pod from before its latest change still runs."]

    narrower = deepcopy(only(OBJECTS, "Deployment"))
    narrower["spec"]["template"]["spec"]["containers"][0]["args"].remove(f"--watch={POLICIES.qualified_name}")
    box.apply([narrower, without_watch(WORKLOADS)])
    roll_out(box)
    want = [
        f"ServiceAccount usher-system/usher may not watch {WORKLOADS.qualified_name}.",
        f"{it} does not watch {POLICIES.qualified_name}.",
    ]
    try:
        assert poll(lambda: failures(box) == want, 30), failures(box)
    finally:
        box.apply([only(OBJECTS, "Deployment"), WATCHES])


def test_uninstall_knows_where_the_deployment_can_act(box):
    roll_out(box)
    assert [still_active.ignores(box.cluster, each) for each in ("team", "other")] == [False, True]
    roll_out(box, replicas=2)
    assert not still_active.ignores(box.cluster, "other")


def test_serve_refuses_credentials_that_could_start_no_job(box):
    def serve(kubeconfig):
        return CliRunner().invoke(usher, ["serve", "--watch", "--port=0", f"--kubeconfig={kubeconfig}"])

    as_admin, as_tenant = serve(box.kubeconfig), serve(box.kubeconfig_for("tenant"))
    assert as_admin.exit_code == as_tenant.exit_code == 1
    assert f"In team, Usher's admission policy lets only {USER} start a job" in as_admin.stderr
    assert "Cannot tell whether Usher's admission policy is installed" in as_tenant.stderr

    require_right_to_start(box.cluster, Settings(namespaces={"other"}))
    for identity in ((USER,), ("on-call", ["kueue-usher.dev:break-glass"])):
        require_right_to_start(Cluster.from_kubeconfig(box.kubeconfig_for(*identity)), Settings())
