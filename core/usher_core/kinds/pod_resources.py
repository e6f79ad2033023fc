"""The resources that a pod template states, and whether the API server would take them."""

from usher_core.kinds.pod_template import object_at, objects_at
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import Manifest
from usher_core.model.quantity import Amounts, add_amounts, format_quantity, parse_amounts


def stated_resources(part: Manifest) -> Manifest:
    """Return a container's or pod spec's requests as written, with limits standing in for missing ones."""
    return object_at(part, "resources", "limits") | object_at(part, "resources", "requests")


def check_resources(template: Manifest, pod: str) -> None:
    """Raise InvalidJob if the API server would reject the pod's resources, so that it never takes quota."""
    containers = objects_at(template, "spec", "containers", where=pod)
    init_containers = objects_at(template, "spec", "initContainers", where=pod)
    sidecars = [container for container in init_containers if container.get("restartPolicy") == "Always"]
    for container in init_containers:
        _container_requests(container, pod)
    running = add_amounts(*(_container_requests(container, pod) for container in containers + sidecars))
    for name, allowed in _requests(object_at(template, "spec", where=pod), f"{pod}'s spec").items():
        if running.get(name, 0) > allowed:
            raise InvalidJob(
                f"{pod} allows {format_quantity(allowed, name)} of {name} in spec.resources, but its "
                f"containers request {format_quantity(running[name], name)}.",
                "Raise or remove spec.resources.",
            )


def _container_requests(container: Manifest, pod: str) -> Amounts:
    return _requests(container, f"{pod}'s container {str(container.get('name', ''))[:63]!r}")


def _requests(part: Manifest, where: str) -> Amounts:
    """Return the checked requests of a container or a pod spec, with limits standing in for missing ones."""
    requests, limits = (_amounts(part, side, where) for side in ("requests", "limits"))
    for name, request in requests.items():
        limit = limits.get(name)
        if limit is None or limit == request:
            continue
        asks = f"{where} requests {format_quantity(request, name)} of {name}"
        if request > limit:
            raise InvalidJob(
                f"{asks}, above its limit of {format_quantity(limit, name)}.", "Raise the limit."
            )
        if _is_extended(name):
            raise InvalidJob(
                f"{asks}, with a limit of {format_quantity(limit, name)}.", "Make the two equal."
            )
    return limits | requests


def _amounts(part: Manifest, side: str, where: str) -> Amounts:
    try:
        amounts = parse_amounts(object_at(part, "resources", side, where=where))
    except ValueError as fault:
        raise InvalidJob(f"In the {side} of {where}, {fault}.", "Use one such as '500m' or '2Gi'.") from None
    for name, amount in amounts.items():
        if amount < 0:
            raise InvalidJob(f"In the {side} of {where}, {name} is negative.", "Use 0 or more.")
    return amounts


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource
