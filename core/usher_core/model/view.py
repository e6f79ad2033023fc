"""The base of every read-only view of an API object. Views parse only the fields that Usher needs."""

from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

from usher_core.model.names import FORMAT_LABEL

V = TypeVar("V", bound=BaseModel)


def _default_if_invalid(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise PydanticUseDefault from None


or_default = WrapValidator(_default_if_invalid)
"""A validator that gives a field its default if its value is invalid, so that the rest can still be read."""


class View(BaseModel):
    # Schemas are built on first use, so that a cold start pays only for what its event needs.
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)


def empty(view: type[V]) -> V:
    """Return the default for a field that is a view. Calling the class would build its schema at import."""
    return view.model_construct()


class OwnerReference(View):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False


class Metadata(View):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def format_version(self) -> int:
        """The format version of what Usher stored here. Versions 1 and 2 had no label, and both read as 2."""
        label = self.labels.get(FORMAT_LABEL, "")
        return int(label) if label.isdecimal() else 2


class Object(View):
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def format_version(self) -> int:
        return self.metadata.format_version
