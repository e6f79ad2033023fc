"""Whatever the API server stores in a job, that job can be stopped, and harms no other job and no command.

Kueue and the operators are scripted. USHER_ODD_JOBS sets how many jobs of each kind are tried.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
import yaml
from click.testing import CliRunner

from tests.cli.asking import ask, queues
from tests.conftest import grant_shipped_rbac
from tests.harness.jobs import JOBS
from tests.harness.jobs.render_job import DESCRIPTION
from tests.harness.namespace import Namespace
from tests.harness.odd import nested, odd_metadata_patch, odd_patch, patch_raw
from tests.harness.steps import Steps
from tests.harness.usher import SERVICE_ACCOUNT, Usher
from tests.harness.wire import TappedCluster
from tests.kinds.shipped import EXAMPLES, described, sample
from usher_cli.commands.uninstall import cleanup
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.model.decoding import is_whole
from usher_core.model.kind import Phase, SuspendEffect
from usher_core.model.resources import CRDS
from usher_core.rules.job import Job

COUNT = int(os.environ.get("USHER_ODD_JOBS", "1"))
MAX_REQUESTS = 40
"""For one job, in an event or a sweep."""

_SIZED = {"name": "extra", "image": "a", "resources": {"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}}}
_POD = {
    "initContainers": [_SIZED | {"restartPolicy": "Always", "env": [{"name": "A", "value": "b"}]}],
    "nodeSelector": {"zone": "a"},
    "tolerations": [{"key": "a", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
}
_SPARK = {"executor.memory": "1g", "executor.cores": "1", "driver.memoryOverheadFactor": "0.1"}


class ShippedJobs:
    """Of a description in examples/kinds."""

    def __init__(self, name, status):
        self.name, self.kind, self._status = name, described(name), status
        self.annotations = sample(name)["metadata"].get("annotations")

    def __str__(self):
        return self.name

    def spec(self, _):
        return sample(self.name)["spec"]

    def worker_pods(self, **_):
        return {}

    def status(self, _):
        return self._status


KINDS = [
    *JOBS,
    ShippedJobs("argo-workflow", {"phase": "Running", "nodes": {"a": {"type": "Pod", "phase": "Running"}}}),
    ShippedJobs("flink-deployment", {"lifecycleState": "STABLE", "jobStatus": {"state": "RUNNING"}}),
]


def open_definition(resource):
    """It stores anything, and so more than the kind's real CRD does."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": resource.version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": resource.group,
        "scope": "Namespaced",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [version | {"schema": schema}],
    }
    metadata = {"name": resource.qualified_name}
    return {"apiVersion": CRDS.api_version, "kind": CRDS.kind, "metadata": metadata, "spec": spec}


@pytest.fixture(scope="module")
def kinds_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    for path in (DESCRIPTION, *EXAMPLES.glob("*.yaml")):
        shutil.copy(path, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("USHER_KINDS_DIR", str(folder))
        yield folder


@pytest.fixture(scope="module")
def box(kinds_dir):
    with Sandbox() as box:
        grant_shipped_rbac(box)
        box.apply([open_definition(jobs.kind.resource) for jobs in KINDS[3:]])
        box.kubectl(
            "create", "clusterrolebinding", "all", "--clusterrole=cluster-admin", f"--user={SERVICE_ACCOUNT}"
        )
        # With Kueue's pod integration on, `doctor` sizes every job.
        settings = yaml.safe_dump({"integrations": {"frameworks": ["pod"]}})
        literal = f"--from-literal=controller_manager_config.yaml={settings}"
        box.kubectl("create", "namespace", "kueue-system")
        box.kubectl("create", "configmap", "kueue-manager-config", "--namespace=kueue-system", literal)
        yield box


@pytest.fixture(scope="module")
def capture(box, tmp_path_factory):
    """What `usher record` has seen of every job so far."""
    path = tmp_path_factory.mktemp("capture") / "capture.jsonl"
    command = [
        Path(sys.executable).with_name("usher"),
        "record",
        "-o",
        path,
        f"--kubeconfig={box.kubeconfig}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as record:
        try:
            assert any(line.startswith("Recording") for line in record.stderr)
            yield path
        finally:
            record.terminate()


def submit(ns, name):
    """A job with many of the fields that Usher reads."""
    spec = ns.jobs.worker_pods(**_POD)
    if "Spark" in ns.kind.resource.kind:
        spec["sparkConf"] = {f"spark.{key}": value for key, value in _SPARK.items()}
    ns.submit(name, spec=spec, annotations=getattr(ns.jobs, "annotations", None))


def make_odd(ns, name, random):
    for _ in range(100):
        section = random.choice(["spec", "spec", "spec", "status", "metadata"])
        if section == "metadata":
            patch = odd_metadata_patch(random)
        else:
            usual = ns.job(name)["spec"] if section == "spec" else ns.jobs.status("running")
            patch = odd_patch(random, section, usual)
        if patch_raw(ns, patch, name, "status" if section == "status" else "").status == 200:
            return patch
    raise AssertionError("The API server stores none of them.")


def counted(usher, deliver, jobs=1):
    calls = []
    usher.cluster.tap = lambda call, send: calls.append(call) or send()
    assert deliver() in (204, 503)
    assert len(calls) <= MAX_REQUESTS * jobs


def is_stopped(ns, name):
    """Or in one of the states in which no job is held."""
    job = Job(ns.kind, ns.job(name))
    unstoppable = not job.has_suspend_field or ns.kind.suspend_effect is SuspendEffect.NOTHING
    return (
        job.progress.suspended
        or job.progress.finished
        or job.progress.phase is Phase.CONCLUDING
        or unstoppable
    )


def try_odd_job(steps, name, random):
    def notify():
        counted(steps.usher, lambda: steps.usher.notify(steps.ns.job(name)))

    submit(steps.ns, name)
    if random.random() < 1 / 3:
        notify()
        steps.kueue.admit(name)
        notify()
        assert not steps.ns.suspended(name), steps.ns.message(name)
        steps.ns.admin.patch(steps.ns.ref(name), {"status": steps.ns.jobs.status("running")}, None, "status")
    print(name, make_odd(steps.ns, name, random)[:3000])
    notify()
    if steps.ns.workload(name) and not steps.ns.has_quota(name):
        steps.kueue.admit(name)
        notify()
    if steps.ns.has_quota(name):
        steps.kueue.evict(name)
        counted(steps.usher, lambda: steps.usher.notify(steps.ns.workload(name)))
        assert is_stopped(steps.ns, name), steps.ns.message(name)


def run_commands(ns, jobs, tmp_path):
    resource = ns.kind.resource
    listed = json.loads(ask(ns, "list", "-o", "json").stdout)["items"]
    assert len(listed) == len(jobs)
    assert ask(ns, "list").exit_code == 0
    for name in jobs:
        assert ask(ns, "explain", f"{resource.qualified_name}/{name}").exit_code == 0
    path = f"/apis/{resource.api_version}/namespaces/{ns.name}/{resource.plural}"
    with ns.admin._open("GET", path, {}, 60) as response:
        (tmp_path / "jobs.json").write_bytes(response.data)
    planned = CliRunner().invoke(usher, ["plan", "-f", str(tmp_path / "jobs.json")], catch_exceptions=False)
    assert all(name in planned.stdout for name in jobs), planned.stderr
    assert "double-counting" in ask(ns, "doctor", "-n", "usher-system").stdout
    assert ask(ns, "uninstall", "--dry-run").exit_code == 0


@pytest.mark.parametrize("jobs", KINDS, ids=str)
def test_an_odd_job_can_be_stopped_and_harms_no_other(box, capture, jobs, tmp_path, caplog):
    with Namespace(box, jobs) as ns:
        steps = Steps.of(ns, Usher.of(ns, cluster_class=TappedCluster))
        queues(ns)
        odd = [f"odd-{number}" for number in range(COUNT)]
        for name in odd:
            try_odd_job(steps, name, Random(f"{jobs} {name}"))

        submit(ns, "plain")
        counted(steps.usher, steps.usher.sweep, COUNT + 1)
        steps.kueue.admit("plain")
        counted(steps.usher, steps.usher.sweep, COUNT + 1)
        assert not ns.suspended("plain")
        # Each exception is logged with its traceback, or else as an error.
        assert [r.getMessage() for r in caplog.records if r.exc_info or r.levelname == "ERROR"] == []

        run_commands(ns, [*odd, "plain"], tmp_path)
        last = ns.label("last", ns.name, "plain")["metadata"]["resourceVersion"]
        assert poll(lambda: f'"resourceVersion":"{last}"' in capture.read_text(), 60)


@pytest.mark.parametrize("section", ["spec", "status"])
def test_a_running_job_that_gets_too_deep_is_evicted_and_uninstalled_whole(box, section):
    with Namespace(box, JOBS[0]) as ns:
        steps = Steps.of(ns)
        steps.running()
        deep = nested(1100)
        patch_raw(
            ns,
            f'{{"{section}":{{"driverSpec":{{"extra":{deep}}}}}}}',
            subresource=section.replace("spec", ""),
        )
        before = ns.job()[section]["driverSpec"]["extra"]
        assert not is_whole(before)
        steps.kueue.evict()
        steps.usher.sweep()
        ns.admin.patch(ns.ref(), {"status": ns.jobs.status("stopped")}, None, "status")
        steps.operator.remove_pods()
        assert (steps.usher.sweep(), ns.suspended(), ns.state()) == (
            204,
            True,
            "SchedulingFailure" if section == "spec" else "Pending",
        )
        found = cleanup.find(ns.admin, [ns.kind], ns.name)
        cleanup.restore(ns.admin, *found.jobs)
        assert (ns.state(), ns.job()[section]["driverSpec"]["extra"]) == (None, before)
