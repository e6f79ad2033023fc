"""The `USHER_*` environment variables."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from usher_core.model.resources import is_object_name

_PREFIX = "USHER_"


class InvalidSettings(Exception):
    pass


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    namespaces: frozenset[str] = frozenset()
    """The namespaces that Usher manages. An empty set means all."""
    system_namespace: str = "usher-system"
    """Where the sweep's Lease lives."""
    source_tokens: bool = False
    """Whether an event must have the token of a Knative source in `system_namespace`. The Service sets it."""
    senders: Annotated[frozenset[str], Field(min_length=1)] = frozenset()
    """The ServiceAccounts of `system_namespace` that may send events. If unset, no token is asked for."""
    metadata_conflicts: Literal["warn", "reject"] = "warn"
    api_timeout_seconds: Annotated[float, Field(gt=0, le=300)] = 10
    work_seconds: Annotated[float, Field(ge=0, le=300)] = 20
    """How long a sweep or a fan-out works before it hands on the rest."""
    hold_answer_seconds: Annotated[float, Field(ge=0, le=3600)] = 90
    """How long quota waits for an operator to answer a suspension, if it has been silent since the start."""
    eviction_seconds: Annotated[float, Field(ge=0, le=86400)] = 300
    """How long an evicted or deleted job may take to stop before Usher deletes its pods."""
    kueue_namespace: str = "kueue-system"
    kueue_config_map: str = "kueue-manager-config"
    kueue_deployment: str = "kueue-controller-manager"
    """The Deployment that fair sharing restarts, after it has edited `kueue_config_map`."""

    @field_validator("kueue_namespace", "kueue_config_map", "kueue_deployment")
    @classmethod
    def _one_name(cls, name: str) -> str:
        if not is_object_name(name):
            raise ValueError(f"{name!r} is not an object's name; give the name alone, as kubectl lists it")
        return name

    @field_validator("namespaces", "senders", mode="before")
    @classmethod
    def _split(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str):
            return value
        names = value.replace(",", " ").split()
        kind = "namespace" if info.field_name == "namespaces" else "ServiceAccount"
        for name in names:
            if not is_object_name(name):
                raise ValueError(f"{name!r} is not a {kind}'s name; list names, separated by commas")
        return names

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        given = {name: environment.get(_PREFIX + name.upper(), "").strip() for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as invalid:
            faults = (f"{_PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in invalid.errors())
            raise InvalidSettings(" ".join(faults)) from None

    def manages(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces
