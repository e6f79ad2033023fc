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
    """The namespaces that Usher manages, separated by commas; if unset, all. Set it with `usher install
    --namespaces`, which narrows the admission policies too."""
    system_namespace: str = "usher-system"
    """The namespace of the sweep's Lease and of Usher's event sources. The Role `usher-sweep` must be there
    too."""
    source_tokens: bool = False
    """Whether an event must have the token of one of Usher's Knative sources; the Service turns this on. With
    neither this nor `USHER_SENDERS`, requests must come over loopback."""
    senders: Annotated[frozenset[str], Field(min_length=1)] = frozenset()
    """The ServiceAccounts in Usher's namespace that may send events, separated by commas. If unset, no
    ServiceAccount token is asked for."""
    metadata_conflicts: Literal["warn", "reject"] = "warn"
    """What happens to a job whose metadata and pods name different queues or priority classes: `warn` queues
    it with a Warning, and `reject` makes it a `SchedulingFailure`."""
    api_timeout_seconds: Annotated[float, Field(gt=0, le=300)] = 10
    """The time limit on each request to the API server."""
    work_seconds: Annotated[float, Field(ge=0, le=300)] = 20
    """How long one request works on a sweep, or on the jobs that a changed class affects, before it hands the
    rest on to the next request."""
    hold_answer_seconds: Annotated[float, Field(ge=0, le=3600)] = 90
    """How long a stopped job keeps its quota if its operator has reported nothing since the start, and so may
    still be creating the first pod."""
    eviction_seconds: Annotated[float, Field(ge=0, le=86400)] = 300
    """How long an evicted or deleted job may take to stop before Usher deletes its pods."""
    kueue_namespace: str = "kueue-system"
    """The namespace in which Kueue runs. Only fair sharing uses it."""
    kueue_config_map: str = "kueue-manager-config"
    """The ConfigMap with Kueue's configuration, which fair sharing edits."""
    kueue_deployment: str = "kueue-controller-manager"
    """Kueue's Deployment, which fair sharing restarts after it has edited the ConfigMap."""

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
