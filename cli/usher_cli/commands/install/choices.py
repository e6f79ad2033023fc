"""The choices that make one installation differ from another, as asked for and as settled."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from usher_core.model.kind import Kind

KINDS_DIR = "USHER_KINDS_DIR"
SOURCE_TOKENS = "USHER_SOURCE_TOKENS"
DERIVED_SETTINGS = ("USHER_NAMESPACES", "USHER_SYSTEM_NAMESPACE", "USHER_SENDERS", SOURCE_TOKENS, KINDS_DIR)
"""The settings that must agree with other objects. Neither an upgrade nor `--set` supplies them."""


@dataclass(frozen=True)
class Wishes:
    """The choices on the command line. None keeps the choice of the previous installation."""

    image: str
    namespaces: tuple[str, ...] | None
    fair_sharing: bool | None
    spark_submit: bool | None
    knative: bool | None
    settings: Mapping[str, str]
    """The variables given with `--set`. An empty value removes the variable."""


@dataclass(frozen=True)
class Choices:
    image: str
    kinds: tuple[Kind, ...] = ()
    """The kinds of job to queue, both built-in and described."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """The text of each described kind, by the qualified name of its resource."""
    namespaces: tuple[str, ...] = ()
    """The namespaces to manage. An empty tuple means all of them."""
    fair_sharing: bool = False
    spark_submit: bool = False
    """Whether Spark's own pods are queued, which requires a `mutating_version`."""
    knative: bool = True
    authenticated: bool = False
    """Whether Knative Eventing has `authentication-oidc` enabled."""
    mutating_version: str | None = None
    """The version in which the cluster serves MutatingAdmissionPolicies, if it does."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The functions' environment. `namespaces` decides USHER_NAMESPACES."""
