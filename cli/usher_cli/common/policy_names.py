"""What a kind's objects in a cluster are called."""

from hashlib import sha256

from usher_core.model.resources import Resource

BUILT_IN_SUFFIXES = {
    "sparkapplications.spark.apache.org": "apache-application",
    "sparkclusters.spark.apache.org": "apache-cluster",
    "sparkapplications.sparkoperator.k8s.io": "kubeflow-application",
}
_MAX_NAME = 63


def policy_suffix(resource: Resource) -> str:
    """Ends the names of a kind's policies. A described kind's also names its component.

    It is fit to be a label's value, which Knative makes of it.
    """
    name = BUILT_IN_SUFFIXES.get(resource.qualified_name) or resource.qualified_name.replace(".", "-")
    digest = sha256(resource.qualified_name.encode()).hexdigest()[:8]
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - len(digest)]}{digest}"
