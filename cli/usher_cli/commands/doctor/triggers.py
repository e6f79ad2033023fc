"""Which events Knative's filters let through."""

from collections.abc import Mapping

from usher_core.model.manifest import Manifest, dig


def passes(spec: Manifest, attributes: Mapping[str, str]) -> bool:
    """For the spec of a Trigger or of an ApiServerSource."""
    if filters := spec.get("filters"):
        return all(_matches(each, attributes) for each in filters)
    # In the older form, an empty value matches any.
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
