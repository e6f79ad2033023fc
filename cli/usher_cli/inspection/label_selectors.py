"""Converts the API's LabelSelector objects to selectors."""

from functools import reduce

from usher_core.client.cluster import Cluster
from usher_core.model.errors import Refused
from usher_core.model.manifest import Manifest
from usher_core.model.resources import NAMESPACES
from usher_core.model.selector import ALL, Selector


def selector_of(*label_selectors: Manifest | None) -> Selector:
    """Return a selector for the objects that match all of these LabelSelectors."""
    return reduce(_narrowed, filter(None, label_selectors), ALL)


def namespaces_matching(cluster: Cluster, *label_selectors: Manifest | None) -> set[str]:
    """Return the names of the namespaces that match all of these LabelSelectors, by asking the API server."""
    found = cluster.list(NAMESPACES, selector=selector_of(*label_selectors))
    return {each["metadata"]["name"] for each in found}


def _narrowed(selector: Selector, by: Manifest) -> Selector:
    for key, value in (by.get("matchLabels") or {}).items():
        selector = selector.equals(key, str(value))
    for term in by.get("matchExpressions") or ():
        key, values = str(term.get("key")), [str(value) for value in term.get("values") or ()]
        match term.get("operator"):
            case "In":
                selector = selector.among(key, *values)
            case "NotIn":
                for value in values:
                    selector = selector.differs(key, value)
            case "Exists":
                selector = selector.has(key)
            case "DoesNotExist":
                selector = selector.lacks(key)
            case _:
                raise Refused(
                    "A label selector has an unknown operator. Use In, NotIn, Exists or DoesNotExist."
                )
    return selector
