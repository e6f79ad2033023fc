"""Where a kind of job is suspended."""

from typing import TYPE_CHECKING

from usher_core.model.kind import Kind

if TYPE_CHECKING:
    from usher_core.kinds.described import Description


def description_of(kind: Kind) -> "Description | None":
    """None for a built-in kind. Asking for the class would load CEL."""
    return getattr(kind, "description", None)


def hold_field(kind: Kind) -> tuple[tuple[str, ...], object]:
    """The field's path, and the value that holds a job. None means that the field is absent."""
    if description := description_of(kind):
        return description.hold.path, description.hold.held
    path: tuple[str, ...] = ()
    value: object = kind.with_suspend({}, True)
    while isinstance(value, dict):
        key, value = next(iter(value.items()))
        path += (key,)
    return path, value
