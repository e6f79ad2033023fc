"""Everything that makes one installation differ from another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from usher_core.model.kind import Kind

KINDS_DIR = "USHER_KINDS_DIR"
SOURCE_TOKENS = "USHER_SOURCE_TOKENS"
DERIVED_SETTINGS = ("USHER_NAMESPACES", "USHER_SYSTEM_NAMESPACE", "USHER_SENDERS", SOURCE_TOKENS, KINDS_DIR)
"""These have to agree with other objects, so they are neither kept nor given."""


@dataclass(frozen=True)
class Wishes:
    """What the command line asks for. None leaves a choice as it is."""

    image: str
    namespaces: tuple[str, ...] | None
    fair_sharing: bool | None
    spark_submit: bool | None
    knative: bool | None
    settings: Mapping[str, str]
    """An empty value removes one."""


@dataclass(frozen=True)
class Choices:
    image: str
    kinds: tuple[Kind, ...] = ()
    """Built-in and described."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """The text of each described kind, by the qualified name of its resource."""
    namespaces: tuple[str, ...] = ()
    """None listed means all."""
    fair_sharing: bool = False
    spark_submit: bool = False
    """Whether Spark's own pods are queued. It needs `mutating_version`."""
    knative: bool = True
    authenticated: bool = False
    """Whether Knative Eventing has `authentication-oidc` enabled."""
    mutating_version: str | None = None
    """The version in which the cluster serves MutatingAdmissionPolicies, if it does."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The functions' environment. `namespaces` decides USHER_NAMESPACES."""
