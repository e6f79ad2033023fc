"""Finds and completes the job that `KIND/NAME` or `KIND NAME` means, with the help of API discovery."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from usher_cli.console.connection import Connection
from usher_core.client.cluster import Cluster
from usher_core.kinds import queued_kinds
from usher_core.model.errors import ClusterError, Forbidden, NotFound
from usher_core.model.kind import Kind, is_pod_kind, jobs_among
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, Ref, Resource, is_object_name
from usher_core.model.selector import ALL
from usher_core.model.text import suggestion
from usher_core.rules.job import Job

_COMPLETION_SECONDS = 2


def kind_name(resource: Resource) -> str:
    """Return the kind's name as `kubectl get -o name` prints it."""
    return f"{resource.kind.lower()}.{resource.group}".rstrip(".")


def split(words: Sequence[str]) -> tuple[str, str]:
    parts = [part for word in words for part in word.split("/")]
    if len(parts) != 2 or not all(parts):
        raise click.UsageError("Name one job as KIND/NAME or KIND NAME, such as sparkapp/report.")
    if not is_object_name(parts[1]):
        raise click.UsageError(f"{parts[1]!r} cannot be the name of a job.")
    return parts[0], parts[1]


def kinds_called(cluster: Cluster, text: str) -> list[Kind]:
    """Return the kinds with this singular, plural or short name, in any case, with an optional group.

    The group may be cut short at a dot, as with kubectl.
    """
    name, _, qualifier = text.lower().partition(".")
    resources = [kind.resource for kind in queued_kinds()]
    meant = {resource.kind for resource in resources if name in (resource.kind.lower(), resource.plural)}
    meant = meant or {resource.kind for resource in resources if name in _short_names(cluster, resource)}
    called = [k for k in queued_kinds() if k.resource.kind in meant and _is_in(k.resource, qualifier)]
    if not called:
        known = ", ".join(kind_name(kind.resource) for kind in queued_kinds())
        raise click.UsageError(f"Usher queues no kind called {text!r} here. It knows {known}.")
    return called


def find(cluster: Cluster, namespace: str, kind_text: str, name: str) -> Job:
    """Return the job of that kind and name. Any pod is found, even one that is not a job.

    Two API groups may have a kind of the same name, which is an error only if both have this job.
    """
    kinds = kinds_called(cluster, kind_text)
    found, refusals = [], []
    for kind in kinds:
        try:
            found.append(Job(kind, cluster.get(Ref(kind.resource, namespace, name))))
        except NotFound:
            continue
        except Forbidden as refusal:
            refusals.append(str(refusal))
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"{kind_name(job.kind.resource)}/{name}" for job in found)
        raise click.ClickException(f"Two kinds have a job {name!r} in {namespace!r}. Say {choices}.")
    if len(refusals) == len(kinds):
        raise Forbidden(refusals[0])
    hint = suggestion(name, _names(cluster, namespace, kinds)) or "Check -n, or try `usher list -A`. "
    if is_pod_kind(kinds[0]):
        events = f"kubectl get events -n {namespace} --field-selector involvedObject.name={name}"
        hint += f"An eviction deletes a pod, which `{events}` would show."
    missing = f"There is no {kinds[0].resource.kind} {name!r} in namespace {namespace!r}"
    raise NotFound(f"{missing}{' that you may read' if refusals else ''}. {hint}".strip())


def is_served(cluster: Cluster, resource: Resource) -> bool:
    """Whether the resource is installed. Any user may ask discovery, but a list may get a 403 either way."""
    return _discover(cluster, resource) is not None


def _short_names(cluster: Cluster, resource: Resource) -> list[str]:
    try:
        return list((_discover(cluster, resource) or {}).get("shortNames", ()))
    except Forbidden:
        return []


def _discover(cluster: Cluster, resource: Resource) -> Manifest | None:
    if resource == PODS:
        return {"shortNames": ["po"]}
    try:
        served = cluster.request("GET", f"/apis/{resource.api_version}")["resources"]
    except NotFound:
        return None
    return next((each for each in served if each["name"] == resource.plural), None)


def _is_in(resource: Resource, qualifier: str) -> bool:
    spellings = (f"{resource.group}.", f"{resource.version}.{resource.group}.")
    return not qualifier or any(spelling.startswith(f"{qualifier}.") for spelling in spellings)


def _names(cluster: Cluster, namespace: str, kinds: Sequence[Kind]) -> Iterator[str]:
    for kind in kinds:
        with suppress(NotFound, Forbidden):
            found = cluster.search(kind.resource, namespace, jobs_among(kind, ALL))
            yield from (each["metadata"]["name"] for each in found)


def complete_kind(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    names = (kind_name(kind.resource) for kind in queued_kinds())
    return sorted(name for name in names if name.startswith(typed.lower()))


def _complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    earlier = ctx.params.get("target") or ()
    if not earlier and "/" not in typed:
        return complete_kind(ctx, param, typed)
    if len(earlier) > 1 or any("/" in word for word in earlier):
        return []
    kind_text = earlier[0] if earlier else typed.partition("/")[0]
    prefix = "" if earlier else f"{kind_text}/"
    connection = Connection(*map(ctx.params.get, ("kubeconfig", "context", "namespace")))
    try:
        cluster = connection.connect(_COMPLETION_SECONDS)
        names = set(_names(cluster, connection.namespace, kinds_called(cluster, kind_text)))
    except (ClusterError, click.UsageError):
        return []
    return sorted(prefix + name for name in names if (prefix + name).startswith(typed))


target_argument = click.argument("target", nargs=-1, metavar="KIND/NAME", shell_complete=_complete)
