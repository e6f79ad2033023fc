"""Applies LimitRanges to a pod as the API server does: fills in defaults, then checks the bounds."""

from collections.abc import Iterator, Sequence

from usher_core.model.classes import Limit, LimitRange
from usher_core.model.pod_set import Container, PodSpec
from usher_core.model.quantity import Amounts, format_quantity


def with_defaults(pod: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec:
    """Return the pod with the ranges' defaults. Where several ranges give one, the first wins."""
    for limit_range in ranges:
        for limit in limit_range.limits_for("Container"):
            containers = tuple(_defaulted(each, limit) for each in pod.containers)
            init_containers = tuple(_defaulted(each, limit) for each in pod.init_containers)
            pod = pod.model_copy(update={"containers": containers, "init_containers": init_containers})
    return pod


def violations(pod: PodSpec, ranges: Sequence[LimitRange]) -> Iterator[tuple[str, str]]:
    """Yield the name of each range that would reject the pod, and why. The pod must have its defaults."""
    containers = (*pod.init_containers, *pod.containers)
    for limit_range in ranges:
        for limit in limit_range.limits_for("Container"):
            for container in containers:
                requests, limits = container.requests, container.resources.limits
                for fault in (
                    *_above_default(limit, requests, limits),
                    *_out_of_bounds(limit, requests, limits),
                ):
                    yield limit_range.name, f"container {container.name!r} {fault}"
        for limit in limit_range.limits_for("Pod"):
            for fault in _out_of_bounds(limit, pod.requests, pod.limits):
                yield limit_range.name, f"the pod {fault}"


def _defaulted(container: Container, limit: Limit) -> Container:
    resources = {
        "requests": limit.default_request | container.requests,
        "limits": limit.default | container.resources.limits,
    }
    return container.model_copy(update={"resources": container.resources.model_copy(update=resources)})


def _above_default(limit: Limit, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, default in limit.default.items():
        if limits.get(name) == default and requests.get(name, 0) > default:
            yield f"requests {_amount(requests, name)}, over default limit {_amount(limit.default, name)}"


def _out_of_bounds(limit: Limit, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, least in limit.min.items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"needs a request and any limit of at least {_amount(limit.min, name)}"
    for name, most in limit.max.items():
        if name not in limits or max(limits[name], requests.get(name, most)) > most:
            yield f"needs a limit and a request of at most {_amount(limit.max, name)}"
    for name, ratio in limit.max_limit_request_ratio.items():
        if not requests.get(name) or not limits.get(name) or limits[name] > ratio * requests[name]:
            yield f"needs a {name} limit of at most {float(ratio):g} times its request"


def _amount(amounts: Amounts, name: str) -> str:
    return f"{format_quantity(amounts[name], name)} {name}"
