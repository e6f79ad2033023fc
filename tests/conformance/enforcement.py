"""Applies the shipped admission policies to a whole sandbox, and waits until they act."""

from tests.deploy import policies, spark_pods
from tests.harness.jobs import KubeflowApplications
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.resources import PODS


def enforce_policies(sandbox):
    """The API server loads policies about once a second. One kind refuses the probe, the other mends it."""
    resource = KubeflowApplications.kind.resource
    probe = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"namespace": "default", "name": "probe", "labels": {names.QUEUE_LABEL: "team"}},
        "spec": KubeflowApplications().spec(1) | {"image": "spark", "suspend": False},
    }

    def refusal():
        return policies.refusal(lambda: sandbox.cluster.create(resource, probe, dry_run=True))

    sandbox.apply(policies.validating())
    assert poll(lambda: "ValidatingAdmissionPolicy" in refusal(), 60), refusal()
    sandbox.apply(policies.mutating())
    assert poll(lambda: not refusal(), 60), refusal()


def enforce_pod_policies(sandbox):
    """Adds the components that queue Spark's own pods, and that take Kueue's claim off them."""
    probe = spark_pods.executor(spark_pods.QUEUE)
    probe["metadata"]["namespace"] = "default"

    def gates():
        return spark_pods.gates_of(sandbox.cluster.create(PODS, probe, dry_run=True))

    sandbox.apply([*spark_pods.kueue_claims(), *spark_pods.spark_submit()])
    assert poll(lambda: gates() == [names.QUOTA_GATE], 60), gates()
