"""Whether the admission policy would let these credentials start a job."""

import click

from usher_cli.console.output import first_few
from usher_cli.inspection.label_selectors import namespaces_matching
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES, HOLD_POLICY, user_in
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.manifest import dig
from usher_core.model.resources import Resource
from usher_core.model.settings import Settings
from usher_core.model.text import clean

_BREAK_GLASS = "kueue-usher.dev:break-glass"
_SELF_REVIEWS = Resource("authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", False)


def require_right_to_start(cluster: Cluster, settings: Settings) -> None:
    """A start that the policy refuses fails its job for good, so it is too late to find out by trying."""
    user = cluster.create(_SELF_REVIEWS, {"metadata": {}})["status"]["userInfo"]
    usher = user_in(settings.system_namespace)
    if user["username"] == usher or _BREAK_GLASS in user.get("groups", ()):
        return
    harm = f"lets only {usher} start a job. As {clean(user['username'])}, every admitted job would fail."
    remedy = (
        f"Use a kubeconfig with the token from `kubectl create token usher -n {settings.system_namespace}`"
    )
    try:
        guarded = _guarded_namespaces(cluster, settings)
    except Forbidden as fault:
        raise click.ClickException(
            f"Cannot tell whether Usher's admission policy is installed, which {harm} "
            f"{remedy}, or get the permission that is missing: {clean(str(fault))}"
        ) from fault
    if guarded:
        raise click.ClickException(
            f"In {first_few(guarded)}, Usher's admission policy {harm} "
            f"{remedy}, or set USHER_NAMESPACES to namespaces that the policy does not cover."
        )


def _guarded_namespaces(cluster: Cluster, settings: Settings) -> set[str]:
    """Of those that the functions would act in."""
    try:
        policies = {each["metadata"]["name"]: each["spec"] for each in cluster.list(ADMISSION_POLICIES)}
    except NotFound:
        return set()
    guarded: set[str] = set()
    for binding in (each["spec"] for each in cluster.list(ADMISSION_BINDINGS)):
        name = binding["policyName"]
        if HOLD_POLICY in name and name in policies and "Deny" in binding["validationActions"]:
            scopes = policies[name]["matchConstraints"], binding.get("matchResources")
            selectors = [dig(scope, "namespaceSelector") for scope in scopes]
            guarded |= namespaces_matching(cluster, *selectors)
            if not any(selectors):
                # It covers those that are yet to be created, too.
                guarded |= settings.namespaces
    return set(filter(settings.manages, guarded))
