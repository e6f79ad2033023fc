"""The description of a kind of job. These models are also its published JSON Schema."""

import re
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from usher_core.kinds.described.expressions import Expression

_DNS_LABEL = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
_DOMAIN = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_PATH = r"^spec(\.[A-Za-z_][A-Za-z0-9_-]*)+$"
_VARIABLE_USE = re.compile(r"(?<![\w.])variables\.\??(\w+)")


def _path(text: Any) -> tuple[str, ...]:
    if not isinstance(text, str) or not re.fullmatch(_PATH, text):
        raise ValueError("write a path of field names that starts at the spec, such as spec.job.state")
    return tuple(text.split("."))


def _expression(source: Any, result: type | None) -> Expression:
    if not isinstance(source, str | int | float):
        raise ValueError("write a CEL expression, in quotes if it starts with a bracket, a quote or !")
    return Expression.compile(str(source).lower() if isinstance(source, bool) else str(source), result)


def _cel(result: type | None, *types: str) -> tuple[PlainValidator, WithJsonSchema]:
    return PlainValidator(partial(_expression, result=result)), WithJsonSchema({"type": ["string", *types]})


Path = Annotated[tuple[str, ...], PlainValidator(_path), WithJsonSchema({"type": "string", "pattern": _PATH})]
Test = Annotated[Expression, *_cel(bool, "boolean")]
Count = Annotated[Expression, *_cel(int, "integer")]
Entries = Annotated[Expression, *_cel(dict)]
Anything = Annotated[Expression, *_cel(None, "boolean", "integer")]
LabelKey = Annotated[str, Field(pattern=rf"^({_DOMAIN}/)?{_LABEL_VALUE}$")]
LabelValue = Annotated[str, Field(pattern=rf"^{_LABEL_VALUE}$")]


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True
    )


class ApiResource(_Part):
    group: Annotated[str, Field(pattern=rf"^{_DOMAIN}$")]
    version: Annotated[str, Field(pattern=_DNS_LABEL)]
    kind: Annotated[str, Field(pattern=r"^[A-Z][A-Za-z0-9]{0,62}$")]
    plural: Annotated[str, Field(pattern=_DNS_LABEL)]


class Hold(_Part):
    path: Path
    held: bool | int | str | None
    """The field's value while the job waits. null means that the field is absent."""
    released: bool | int | str | None
    """The value that lets the job run. null means that the field is absent."""
    effect: Literal["stops", "drains", "nothing"]
    """What holding a started job does: stops its pods, only keeps new ones from starting, or nothing."""
    applies: Test | None = None
    """False for a job that has no such field to set. Usher then never writes it."""
    deletes_pending_pods: bool = False
    """For a kind that drains, if its operator makes a deleted pod again once the job is released."""

    @model_validator(mode="after")
    def _values_differ(self) -> Self:
        if self.held == self.released:
            raise ValueError("held and released must differ")
        if self.deletes_pending_pods and self.effect != "drains":
            raise ValueError("deletesPendingPods needs the effect drains")
        return self


class Cancel(_Part):
    """How a user calls a job off. One that waits then leaves the queue."""

    path: Path
    values: Annotated[tuple[bool | int | str, ...], Field(min_length=1)]
    """If the path is the hold's own, list only values under which the operator creates no pod."""


class Setting(_Part):
    """Entries that a start adds to a map in the job. The job gets its own back when it is queued again."""

    path: Path
    entries: Entries
    """An expression for the keys and their values, which are written as text."""


class Refusal(_Part):
    when: Test
    message: Annotated[str, Field(min_length=1, max_length=500)]
    """Shown on the job: why it is refused."""
    remedy: Annotated[str, Field(max_length=500)] = ""
    """Shown after the message: what the job's owner can do about it."""


class PlacementPaths(_Part):
    """Where an admission is written: into a pod template, or into separate fields."""

    template: Path | None = None
    labels: Path | None = None
    annotations: Path | None = None
    node_selector: Path | None = None
    tolerations: Path | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.template and (self.labels or self.annotations or self.node_selector or self.tolerations):
            raise ValueError("give either template or the separate fields")
        return self


class SizedContainer(_Part):
    """A container whose resources the operator sets from other fields. Added, if the template lacks it."""

    name: Annotated[str, Field(pattern=_DNS_LABEL)]
    requests: Entries
    limits: Entries | None = None


class BaseTemplate(_Part):
    """A common template that the operator merges a pod set's own into: maps by key, lists by position."""

    template: Path
    lists_by_name: Test | None = None
    """True for a job whose lists are merged by name, where every item has one."""


class PodSetDescription(_Part):
    name: Annotated[str, Field(pattern=_DNS_LABEL)]
    count: Count | None = None
    """How many pods it can have at most. One, if left out; a pod set of none is left out of the Workload."""
    template: Path | None = None
    """Its pod template."""
    base: BaseTemplate | None = None
    container: SizedContainer | None = None
    budget: LabelKey | None = None
    """In place of pods: an annotation in which each job declares its total requests, as a JSON object."""
    placement: PlacementPaths | None = None
    """Into the pod template, if left out."""

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if self.budget and (self.template or self.container or self.count):
            raise ValueError("a budget takes the place of template, container and count")
        if not (self.budget or self.template or self.container):
            raise ValueError("give a template, a container or a budget")
        if self.base and (self.placement or not self.template):
            raise ValueError("a base needs a template, which also takes the placement")
        return self


class Pods(_Part):
    label: LabelKey
    """The label whose value, on each of a job's pods, is the job's name."""
    also: dict[LabelKey, LabelValue | Annotated[tuple[LabelValue, ...], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Labels that its pods have too, each with a value or one of a list. Needed if other pods use `label`."""


class Status(_Part):
    active: Test
    """The operator has begun a run, and has not yet stopped it."""
    ready: Test
    """The least that the job needs is running. It may use `pods`, each with labels, phase and ready."""
    succeeded: Test
    failed: Test
    """Both mean a final end, after which the operator retries nothing."""
    reruns: bool = False
    """A finished job can be made to run again. Usher then holds it, so that the rerun is queued."""
    pods_may_return: bool = True
    """False if nothing replaces a pod once the job has ended. Each pod's quota then goes back as it ends."""


class Description(_Part):
    """A kind of job that Usher queues. Expressions are CEL over the job, which is `object`."""

    model_config = ConfigDict(title="Usher kind description")

    resource: ApiResource
    hold: Hold
    cancel: Cancel | None = None
    variables: dict[Annotated[str, Field(pattern=r"^[a-z][A-Za-z0-9]*$")], Anything] = Field(
        default_factory=dict
    )
    """Named expressions, as `variables.NAME` in `refuse`, `podSets`, `onStart` and later variables."""
    refuse: tuple[Refusal, ...] = ()
    pod_sets: Annotated[tuple[PodSetDescription, ...], Field(min_length=1, max_length=18)]
    on_start: tuple[Setting, ...] = ()
    pods: Pods
    status: Status

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        names = [pod_set.name for pod_set in self.pod_sets]
        if len(set(names)) < len(names):
            raise ValueError("podSets: each needs a name of its own")
        known: set[str] = set()
        for field, expression in self.expressions().items():
            visible = known if field.startswith(("variables.", "refuse", "podSets", "onStart")) else set()
            if unknown := sorted(set(_VARIABLE_USE.findall(expression.source)) - visible):
                raise ValueError(f"{field}: variables.{unknown[0]} is not defined at that point")
            if field.startswith("variables."):
                known.add(field.removeprefix("variables."))
        return self

    @model_validator(mode="after")
    def _cancel_differs_from_hold(self) -> Self:
        if {self.hold.held, self.hold.released} & set(self.cancelling_holds):
            raise ValueError(
                "cancel.values: in the hold's own field, they must differ from held and released"
            )
        return self

    @property
    def cancelling_holds(self) -> tuple[bool | int | str, ...]:
        """The values of the field at `hold.path` that cancel a job."""
        return self.cancel.values if self.cancel and self.cancel.path == self.hold.path else ()

    def expressions(self) -> dict[str, Expression]:
        """Return every expression of the description by its field's path, in the order of the fields."""
        return dict(_walk(self, ""))


def _walk(value: Any, field: str) -> list[tuple[str, Expression]]:
    if isinstance(value, Expression):
        return [(field.removeprefix("."), value)]
    if isinstance(value, _Part):
        children = {f"{field}.{to_camel(name)}": child for name, child in value}
    elif isinstance(value, dict):
        children = {f"{field}.{name}": child for name, child in value.items()}
    elif isinstance(value, tuple):
        children = {f"{field}[{n}]": child for n, child in enumerate(value)}
    else:
        return []
    return [found for name, child in children.items() for found in _walk(child, name)]
