"""The names of the deployed Usher's objects, and ways to read its permissions and settings."""

from collections.abc import Callable

from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import CONFIG_MAPS, Ref, Resource
from usher_core.model.settings import Settings

NAME = "usher"
"""The name of the ServiceAccount, and of the Service and Broker or else the Deployment."""

NAMESPACE = Settings().system_namespace
"""The namespace in which the shipped manifests install Usher."""
USER = f"system:serviceaccount:{NAMESPACE}:{NAME}"

HOLD_POLICY = "usher-hold"
"""The start of the name of each admission policy that guards a kind's suspend field."""
SPARK_SUBMIT = "usher-spark-submit"
"""The ClusterRole, and its binding, that only an installation with `--spark-submit` has."""
ENABLE_MUTATING = (
    "Upgrade Kubernetes to 1.36, or start the API server of 1.34 or 1.35 with "
    "--feature-gates=MutatingAdmissionPolicy=true and "
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true"
)
WATCH_OPTION = "--watch="
"""The start of each argument of the Deployment that names a resource to watch."""
REINSTALL = "Run `usher install` again, or apply Usher's manifests again."

INSTALLED_LABEL = "kueue-usher.dev/installed"
"""The label on each object that `usher install` made, so that it can remove those no longer wanted."""
VERSION_LABEL = "app.kubernetes.io/version"
"""The label with the release that the objects are from. Those of 0.1.0 have none."""
SETTINGS = "usher-settings"
"""The ConfigMap of the functions' environment. In a cluster, a hash follows its name."""

KINDS = "usher-kinds"
"""The ConfigMap of descriptions, each under the qualified name of its resource."""
KIND_LABEL = "kueue-usher.dev/kind"
"""The label on each object that belongs to one described kind."""
FETCH_KINDS = f"Set USHER_KINDS_DIR to a folder with the descriptions in the ConfigMap {KINDS}."

SERVICES = Resource("serving.knative.dev", "v1", "Service", "services")

_ADMISSION = "admissionregistration.k8s.io"
ADMISSION_POLICIES = Resource(
    _ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False
)
ADMISSION_BINDINGS = Resource(
    _ADMISSION, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)

_REVIEWS = Resource("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews", False)


def user_in(system_namespace: str, account: str = NAME) -> str:
    return f"system:serviceaccount:{system_namespace}:{account}"


def may(
    cluster: Cluster, system_namespace: str, verb: str, resource: Resource, account: str = NAME, **where: str
) -> bool:
    """Return whether a ServiceAccount in `system_namespace`, by default Usher's, may use the verb.

    `where` is a namespace, a subresource or a name.
    """
    accounts = "system:serviceaccounts"
    review = {
        "user": user_in(system_namespace, account),
        "groups": ["system:authenticated", accounts, f"{accounts}:{system_namespace}"],
        "resourceAttributes": {"verb": verb, "group": resource.group, "resource": resource.plural, **where},
    }
    return bool(cluster.create(_REVIEWS, {"metadata": {}, "spec": review})["status"]["allowed"])


def why_not_rolled_out(deployment: Manifest) -> str:
    """Return why a Deployment is not rolled out, or "" if all its pods are ready and up to date."""
    status, wanted = deployment.get("status") or {}, deployment["spec"]["replicas"]
    if not wanted:
        return "it is scaled to zero"
    if status.get("observedGeneration", 0) < deployment["metadata"]["generation"]:
        return "its latest change has not been seen"
    if (ready := status.get("readyReplicas", 0)) < wanted:
        return f"{ready} of {wanted} pods are ready"
    if status.get("updatedReplicas", 0) < status.get("replicas", 0):
        return "a pod from before its latest change still runs"
    return ""


def settings_of(
    container: Manifest, system_namespace: str, get: Callable[[Ref], Manifest | None]
) -> Settings:
    """Return the settings in a container's spec and ConfigMaps. A value from elsewhere counts as unset."""
    environment = {"USHER_SYSTEM_NAMESPACE": system_namespace}
    for source in container.get("envFrom", ()):
        if name := dig(source, "configMapRef", "name"):
            environment |= dig(get(Ref(CONFIG_MAPS, system_namespace, name)), "data") or {}
    environment |= {each["name"]: each.get("value", "") for each in container.get("env", ())}
    return Settings.from_environment(environment)


def described_kinds(system_namespace: str, get: Callable[[Ref], Manifest | None]) -> set[str]:
    """Return the qualified names of the kinds whose descriptions are deployed."""
    return {
        key.removesuffix(".yaml") for key in dig(get(Ref(CONFIG_MAPS, system_namespace, KINDS)), "data") or ()
    }
