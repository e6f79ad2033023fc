"""Reads and sets the namespaces that a policy's binding covers, and finds jobs that an upgrade would drop."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.previous import Previous
from usher_cli.inspection.spark_pods import CLIENT_MODE_EXECUTORS
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES, HOLD_POLICY
from usher_cli.installation.installed import Installed
from usher_cli.installation.pod_policies import PODS_POLICY
from usher_core.client.cluster import Cluster
from usher_core.kinds import DRIVER_POD
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.names import STATE_LABEL, State
from usher_core.model.resources import PODS, Ref, Resource
from usher_core.model.selector import NOT_ENDED, QUEUED_JOBS

_NAME_LABEL = "kubernetes.io/metadata.name"
_SELECTOR = ("spec", "matchResources", "namespaceSelector")


def selector_of(namespaces: tuple[str, ...]) -> Manifest:
    return {"matchExpressions": [{"key": _NAME_LABEL, "operator": "In", "values": list(namespaces)}]}


def limited_to(binding: Manifest, namespaces: tuple[str, ...]) -> Manifest:
    resources = {"namespaceSelector": selector_of(namespaces)} if namespaces else None
    return with_value(binding, ("spec", "matchResources"), resources)


def listed_by(binding: Manifest) -> tuple[str, ...]:
    """Return the namespaces that the binding is limited to by name. An empty tuple means all of them."""
    terms = dig(binding, *_SELECTOR, "matchExpressions") or ()
    lists = (term["values"] for term in terms if (term["key"], term["operator"]) == (_NAME_LABEL, "In"))
    return tuple(next(lists, ()))


def left_behind(cluster: Cluster, previous: Previous, choices: Choices) -> list[str]:
    """Return the unfinished jobs that are guarded now, and whose kind or namespace the choices leave out."""
    kept_kinds = {kind.resource.qualified_name for kind in choices.kinds}
    names = []
    for resource, guarded in _guarded(previous.objects):
        kept = resource.qualified_name in kept_kinds
        if kept and not choices.namespaces:
            continue
        for namespace, name in _unfinished(cluster, resource):
            if (not guarded or namespace in guarded) and not (kept and namespace in choices.namespaces):
                names.append(f"{resource.qualified_name} {namespace}/{name}")
    if previous.spark_submit:
        names += _pods_left_behind(cluster, previous, choices)
    return names


def _pods_left_behind(cluster: Cluster, previous: Previous, choices: Choices) -> Iterator[str]:
    if choices.spark_submit and not choices.namespaces:
        return
    # The pods' own binding still covers a namespace that an unfinished upgrade is dropping.
    guarded = listed_by(previous.objects.get(Ref(ADMISSION_BINDINGS, "", PODS_POLICY), {}))
    for selector in (DRIVER_POD.job_filter, CLIENT_MODE_EXECUTORS):
        pages = cluster.pages(PODS, selector=selector, fields=NOT_ENDED, metadata_only=True)
        for namespace, name in _names_in(pages):
            kept = choices.spark_submit and namespace in choices.namespaces
            if (not guarded or namespace in guarded) and not kept:
                yield f"pods {namespace}/{name}"


def _guarded(installed: Installed) -> Iterator[tuple[Resource, tuple[str, ...]]]:
    for ref, policy in installed.items():
        if ref.resource == ADMISSION_POLICIES and ref.name.startswith(HOLD_POLICY):
            binding = installed.get(Ref(ADMISSION_BINDINGS, "", ref.name), {})
            for rule in policy["spec"]["matchConstraints"]["resourceRules"]:
                group, version, plural = (rule[key][0] for key in ("apiGroups", "apiVersions", "resources"))
                yield Resource(group, version, "", plural), listed_by(binding)


def _unfinished(cluster: Cluster, resource: Resource) -> Iterator[tuple[str, str]]:
    with suppress(NotFound):
        selector = QUEUED_JOBS.differs(STATE_LABEL, State.FINISHED)
        yield from _names_in(cluster.pages(resource, selector=selector, metadata_only=True))


def _names_in(pages: Iterable[Manifest]) -> Iterator[tuple[str, str]]:
    for page in pages:
        yield from ((each["metadata"]["namespace"], each["metadata"]["name"]) for each in page["items"] or ())
