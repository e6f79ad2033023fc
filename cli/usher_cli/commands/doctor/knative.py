"""Checks that Knative brings the functions every event that they subscribe to.

Sources and Triggers are judged by what they do, so they may have any names, and be of any number.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from usher_cli.commands.doctor.installation import Installation, watched
from usher_cli.commands.doctor.liveness import why_not_ready
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.inspection.label_selectors import selector_of
from usher_cli.installation.deployed import NAME, REINSTALL, SERVICES
from usher_cli.installation.references import refers_to, watched_as
from usher_core.kinds import installed_kinds
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import PODS, Ref, Resource
from usher_core.model.selector import ALL
from usher_functions.authentication import AUDIENCE
from usher_functions.events import CONTINUE, PING
from usher_functions.source_tokens import API_SERVER_SOURCES, PING_SOURCES
from usher_functions.subscriptions import Subscription

_BROKERS = Resource("eventing.knative.dev", "v1", "Broker", "brokers")
_TRIGGERS = Resource("eventing.knative.dev", "v1", "Trigger", "triggers")
_RESOURCES = (SERVICES, _BROKERS, PING_SOURCES, _TRIGGERS, API_SERVER_SOURCES)
# With this annotation, a source's pod exits while any of its resources is absent, instead of skipping it.
_SKIP_PERMISSIONS = "features.knative.dev/apiserversource-skip-permissions-check"
_SOURCE_LABEL = "eventing.knative.dev/sourceName"


def check(installation: Installation) -> Iterator[Finding]:
    if installation.deployment is not None:
        yield skipped("Usher is installed without Knative.")
        return
    if missing := sorted({each.group for each in _RESOURCES if not installation.definition(each)}):
        remedy = "Install Knative Serving and Eventing, or run `usher install --without-knative`."
        yield failed(f"The cluster lacks {', '.join(missing)}.", remedy)
        return
    found = {each: list(installation.find(each, installation.namespace)) for each in _RESOURCES}
    faults = [fault for each in _RESOURCES for fault in _unready(installation, each, found[each])]
    ours = [each for each in found[_TRIGGERS] if _calls_the_functions(each["spec"])]
    triggers = [each["spec"] for each in ours]
    faults += _sweep_faults(found[PING_SOURCES], triggers)
    faults += _token_faults(installation)
    faults += _sender_faults(installation, ours)
    for subscription in installation.subscriptions:
        faults += _subscription_faults(installation, subscription, triggers)
    count = sum(map(len, found.values()))
    yield from faults or [ok(f"All {count} Knative objects are Ready, and every event has a route.")]


def _unready(installation: Installation, resource: Resource, objects: list[Manifest]) -> Iterator[Finding]:
    namespace = installation.namespace
    by_name = {each["metadata"]["name"]: each for each in objects}
    if resource in (SERVICES, _BROKERS) and NAME not in by_name:
        yield failed(f"{Ref(resource, namespace, NAME)} does not exist.", REINSTALL)
    for name, each in by_name.items():
        ref, why = Ref(resource, namespace, name), why_not_ready(each)
        absent = _absent_kinds(installation, each) if resource == API_SERVER_SOURCES else []
        # A pod that exits for a missing CRD is up for a moment after each restart, so its source looks Ready.
        if absent and (why or dig(each, "metadata", "annotations", _SKIP_PERMISSIONS) == "true"):
            finding = warning if len(absent) == len(watched(each)) else failed
            message = f"{ref} cannot run without the CRD {first_few(absent)}."
            yield finding(message, "Install that operator, or run `usher install` again to leave it out.")
        elif why:
            remedy = f"See `kubectl describe -n {namespace} {resource.qualified_name} {name}`."
            yield failed(f"{ref} is not Ready: {why}.", remedy)


def _absent_kinds(installation: Installation, source: Manifest) -> list[str]:
    return [
        kind.resource.qualified_name
        for kind in installed_kinds()
        if any(refers_to(each, kind.resource) for each in watched(source))
        and not installation.definition(kind.resource)
    ]


def _token_faults(installation: Installation) -> Iterator[Finding]:
    """Report what keeps the functions from telling their sources from strangers."""
    namespace = installation.namespace
    if installation.container and not installation.settings.source_tokens:
        cause = "does not set USHER_SOURCE_TOKENS, so it takes events from any pod"
        yield failed(f"{Ref(SERVICES, namespace, NAME)} {cause}.", REINSTALL)
    for resource in (API_SERVER_SOURCES, PING_SOURCES):
        if denied := [verb for verb in ("list", "patch") if not installation.may(verb, resource, namespace)]:
            cause = f"The functions may not {', '.join(denied)} {resource.qualified_name} in {namespace}"
            yield failed(f"{cause}, so they refuse the events of those sources.", REINSTALL)


def _sender_faults(installation: Installation, triggers: list[Manifest]) -> Iterator[Finding]:
    """Report the Triggers whose tokens the functions refuse, or do not check.

    Knative gives a Trigger a ServiceAccount only while its `authentication-oidc` is on.
    """
    senders = installation.settings.senders
    accounts = {
        each["metadata"]["name"]: dig(each, "status", "auth", "serviceAccountName") for each in triggers
    }
    if not senders:
        if any(accounts.values()):
            yield warning(
                "Knative signs events, but the functions do not check its signature.",
                "Run `usher install` again.",
            )
        return
    for trigger in triggers:
        name = trigger["metadata"]["name"]
        audience = dig(trigger, "spec", "subscriber", "audience")
        if audience != AUDIENCE or accounts[name] not in (None, *senders):
            message = f"The functions refuse the events of {Ref(_TRIGGERS, installation.namespace, name)}."
            yield failed(message, "Run `usher install` again.")


def _sweep_faults(ping_sources: list[Manifest], triggers: list[Manifest]) -> Iterator[Finding]:
    if not any(map(_feeds_the_broker, ping_sources)):
        yield failed(f"No PingSource sends the Broker {NAME} the events that start a sweep.", REINSTALL)
    for event_type, purpose in ((PING, "start a sweep"), (CONTINUE, "continue a long sweep")):
        if not any(passes(trigger, {"type": event_type}) for trigger in triggers):
            yield failed(f"No Trigger passes on the events that {purpose} ({event_type}).", REINSTALL)


def _subscription_faults(
    installation: Installation, subscription: Subscription, triggers: list[Manifest]
) -> Iterator[Finding]:
    resource, name = subscription.resource, subscription.resource.qualified_name
    if watched_as(resource) is None:
        message = f"Knative cannot watch {name}, since it would guess another plural."
        yield warning(message, "Its jobs move only at sweeps, unless you install with --without-knative.")
        return
    sources = [each for each in installation.sources_of(resource) if _sends(each, subscription)]
    if not sources:
        yield failed(f"No ApiServerSource sends the Broker {NAME} every change of {name}.", REINSTALL)
    elif resource.namespaced and (unwatched := _unwatched_namespaces(installation, sources)):
        yield failed(f"No ApiServerSource watches {name} in {first_few(unwatched)}.", REINSTALL)
    for source in sources:
        yield from _source_faults(installation, source, resource)
    events = [event for source in sources or [{}] for event in _events(source, resource)]
    if not all(any(passes(trigger, event) for trigger in triggers) for event in events):
        yield failed(f"No Trigger passes on the events of {name}.", REINSTALL)


def _sends(source: Manifest, subscription: Subscription) -> bool:
    resource, spec = subscription.resource, source["spec"]
    watches_all = any(
        (each.get("apiVersion"), each.get("kind")) == (resource.api_version, watched_as(resource))
        and set(selector_of(each.get("selector")).requirements) <= set(subscription.selector.requirements)
        for each in watched(source)
    )
    unfiltered = not spec.get("owner") and all(passes(spec, event) for event in _events(source, resource))
    return watches_all and unfiltered and _feeds_the_broker(source)


def _unwatched_namespaces(installation: Installation, sources: list[Manifest]) -> set[str]:
    unwatched = set(installation.managed_namespaces)
    for source in sources:
        selector = source["spec"].get("namespaceSelector")
        unwatched -= {installation.namespace} if selector is None else installation.namespaces(selector)
    return unwatched


def _source_faults(installation: Installation, source: Manifest, resource: Resource) -> Iterator[Finding]:
    """Report the faults that keep a Ready source from sending events about the resource."""
    namespace, name = installation.namespace, source["metadata"]["name"]
    ref = Ref(API_SERVER_SOURCES, namespace, name)
    account = source["spec"].get("serviceAccountName") or "default"
    if denied := [verb for verb in ("list", "watch") if not installation.grants(account, verb, resource)]:
        message = f"{ref} runs as {account}, which may not {', '.join(denied)} {resource.qualified_name}."
        yield failed(message, REINSTALL)
    pods = installation.find(PODS, namespace, ALL.equals(_SOURCE_LABEL, name))
    starts = [
        datetime.fromisoformat(started)
        for pod in pods
        for status in dig(pod, "status", "containerStatuses") or ()
        if status["name"] == "receive-adapter" and (started := dig(status, "state", "running", "startedAt"))
    ]
    created = dig(installation.definition(resource), "metadata", "creationTimestamp") if starts else None
    if created and datetime.fromisoformat(created) > max(starts):
        yield failed(
            f"{ref} started before the CRD {resource.qualified_name} existed, so it does not watch it.",
            f"Run `kubectl delete pod -n {namespace} -l {_SOURCE_LABEL}={name}`.",
        )


def _events(source: Manifest, resource: Resource) -> list[Mapping[str, str]]:
    """Return the attributes of the source's add, update and delete events about the resource."""
    mode = "ref" if dig(source, "spec", "mode") == "Reference" else "resource"
    about = {"apiversion": resource.api_version, "kind": resource.kind}
    return [{"type": f"dev.knative.apiserver.{mode}.{verb}", **about} for verb in ("add", "update", "delete")]


def _feeds_the_broker(source: Manifest) -> bool:
    return _is_ushers(dig(source, "spec", "sink", "ref"), _BROKERS)


def _calls_the_functions(trigger: Manifest) -> bool:
    return trigger.get("broker") == NAME and _is_ushers(dig(trigger, "subscriber", "ref"), SERVICES)


def _is_ushers(reference: Manifest | None, resource: Resource) -> bool:
    return reference is not None and refers_to(reference, resource) and reference.get("name") == NAME


def passes(spec: Manifest, attributes: Mapping[str, str]) -> bool:
    """Return whether the filters in a Trigger's or an ApiServerSource's spec let an event through."""
    if filters := spec.get("filters"):
        return all(_matches(each, attributes) for each in filters)
    # In the older `filter` field, an empty value matches any value of the attribute.
    wanted = dig(spec, "filter", "attributes") or {}
    return all(name in attributes and value in ("", attributes[name]) for name, value in wanted.items())


def _matches(expression: Manifest, attributes: Mapping[str, str]) -> bool:
    match expression:
        case {"all": parts}:
            return all(_matches(each, attributes) for each in parts)
        case {"any": parts}:
            return any(_matches(each, attributes) for each in parts)
        case {"not": part}:
            return not _matches(part, attributes)
        case {"exact": wanted}:
            return all(attributes.get(name) == value for name, value in wanted.items())
        case {"prefix": wanted}:
            return all(attributes.get(name, "").startswith(value) for name, value in wanted.items())
        case {"suffix": wanted}:
            return all(attributes.get(name, "").endswith(value) for name, value in wanted.items())
        case _:
            # CloudEvents SQL is not evaluated here, so it cannot count as a route.
            return not expression
