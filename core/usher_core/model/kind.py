"""The one interface between the lifecycle and a kind of job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Protocol, TypeGuard

from usher_core.model.manifest import FieldPath, Manifest, dig
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Resource
from usher_core.model.selector import Selector

SECTIONS = ("label", "annotation")


class InvalidJob(Exception):
    """The job cannot be queued as written.

    The cause names the setting and its fault. Both sentences are shown on the job itself, so they may
    quote a size or a count, but never a value that could be a secret.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".rstrip()


@dataclass(frozen=True)
class Problem:
    """What an adapter reports without refusing the job. It is shown on the job, as a refusal is."""

    cause: str
    remedy: str


class SuspendEffect(Enum):
    """What holding a job that has already started does."""

    STOPS = auto()
    DRAINS = auto()
    NOTHING = auto()


class Phase(Enum):
    IDLE = auto()
    """No run has begun, or a hold ended it. The operator creates nothing while the job is held."""
    RESTARTING = auto()
    """Between two attempts of a run that has begun. The operator creates nothing while the job is held."""
    ACTIVE = auto()
    """The operator may have pods, or create some."""
    CONCLUDING = auto()
    """An attempt has ended, and a hold now would make the operator forget its outcome."""
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Progress:
    suspended: bool
    phase: Phase
    operator_state: str = ""
    degraded: bool = False
    """The operator reports missing pods, so an earlier readiness cannot be taken on trust."""
    reruns_on_edit: bool = False
    """A spec edit would run this job again even after its end, unless it is held."""
    submitting: bool = False
    """The operator may be inside a submission, whose outcome it cannot record if the job is written."""
    starting: bool = False
    """The operator may be creating pods that its status does not show yet, and reports no hold from here."""
    suspension_confirmed: bool = False
    """The status proves that the operator creates nothing more, even if it is as old as the last start."""
    pods_may_return: bool = False
    """Although the job has ended, one of its live pods or controllers may still create others."""
    cancelled: bool = False
    """Its user has called it off. Unless it already runs, it leaves the queue."""
    fault: Problem | None = None
    """Why the status could not be read, if the phase is only the safest guess."""

    @property
    def finished(self) -> bool:
        match self.phase:
            case Phase.SUCCEEDED | Phase.FAILED:
                return True
            case Phase.IDLE | Phase.RESTARTING | Phase.ACTIVE | Phase.CONCLUDING:
                return False

    @property
    def active(self) -> bool:
        """Whether the operator may have pods or create some, even if the job is held."""
        match self.phase:
            case Phase.ACTIVE | Phase.CONCLUDING:
                return True
            case Phase.IDLE | Phase.RESTARTING | Phase.SUCCEEDED | Phase.FAILED:
                return False

    @property
    def started(self) -> bool:
        return self.phase is not Phase.IDLE


@dataclass(frozen=True)
class Declaration:
    """A place in a job that gives a label or an annotation a value, even one that another place overrides."""

    section: str
    key: str
    value: str
    source: str
    """The place, as its user would name it."""

    @classmethod
    def all_in(cls, manifest: object, whose: str) -> list["Declaration"]:
        """Those in the `metadata` of an object or a template."""
        return [
            cls(section, key, str(value), f"{whose} {section} {key}")
            for section in SECTIONS
            if isinstance(entries := dig(manifest, "metadata", f"{section}s"), Mapping)
            for key, value in entries.items()
        ]


class Mode(StrEnum):
    """The values of the annotation by which a job chooses how its executors get quota."""

    ELASTIC = "elastic"
    RESERVED = "reserved"
    GATED = "gated"
    """All reserved, and yet each is ungated only into a place. A start runs every reserved job like this."""


@dataclass(frozen=True)
class Elastic:
    """The pods get their quota one by one, and their pod set's count is only what is guaranteed."""

    most: int | None
    """None if the job sets no maximum."""
    source: str = ""
    """Where the count comes from, for people. Empty if `arithmetic` says so already."""
    is_chosen: bool = True
    """False if the count is only the job's minimum, which the default guarantee may exceed."""
    may_get_sidecar: bool = False
    """Set if the pods may turn out larger than their template, and the job could not be queued again."""


@dataclass(frozen=True)
class PodSet:
    name: str
    count: int
    template: Manifest
    """The pod template as the operator will submit it. The core keeps only what scheduling needs."""
    arithmetic: tuple[str, ...] = ()
    """How the sizes came about, a line each, for people."""
    guess: Problem | None = None
    """Set if a size is an estimate and not what the pods request."""
    declarations: tuple[Declaration, ...] = ()
    elastic: Elastic | None = None
    """Set on at most one pod set."""
    needed: int = 0
    """How many of these pods must run for the job to be ready, if its kind can tell in advance."""
    limits_failures: bool = False
    """The job says itself how many of these pods may fail, so Usher does not judge that."""


@dataclass(frozen=True)
class Placement:
    """What an admission adds to the pods of one pod set. It never conflicts with the job's own values."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[Manifest, ...] = ()
    scheduling_gates: tuple[Manifest, ...] = ()
    domain: Mapping[str, str] = field(default_factory=dict)
    """With topology, the first pod's nodes: for a pod that exists, and so cannot be given Kueue's gate."""
    guaranteed_count: int | None = None
    """Set if the pods are elastic: how many of them the admission covers."""
    most: int | None = None
    """Set if the pods are elastic and the job has a maximum."""
    max_waiting: int | None = None
    """Set if the pods are elastic and count against a ResourceQuota: how many may wait at one time."""
    may_fill_resource_quota: bool = False
    """Set if, even so, that ResourceQuota may refuse the pods of a healthy job."""


class Kind(Protocol):
    """Translates one kind of job. An adapter has no client and no policy, and mutates no argument."""

    @property
    def resource(self) -> Resource: ...

    @property
    def suspend_effect(self) -> SuspendEffect: ...

    @property
    def deletes_pending_pods(self) -> bool:
        """Its operator leaves a held job's unscheduled pods, and makes them again if they are deleted."""

    @property
    def pod_label(self) -> str:
        """The label whose value, on each of a job's pods, is the job's name. See `pod_label_value`."""

    @property
    def pod_filter(self) -> Selector:
        """What all of its pods match too, if other pods use the same label."""

    @property
    def role_label(self) -> str:
        """The label whose value, on each of a job's pods, is the name of its pod set."""

    @property
    def inert_fields(self) -> tuple[FieldPath, ...]:
        """Fields that bear on no pod's size, count or placement. Leaving one out is always safe."""

    def __hash__(self) -> int: ...

    def observe(self, job: Manifest) -> Progress:
        """Never raises, because a job that cannot be sized must still stop."""

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        """May raise InvalidJob."""

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        """Whether the least that the job needs is running. `was_ready` is about this run. Never raises."""

    def with_suspend(self, job: Manifest, suspended: bool) -> Manifest: ...

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        """Changes only `spec`, and only appends to its lists. Doing it twice equals doing it once.

        The keys are pod set names. May raise InvalidJob.
        """


class PodKind(Kind, Protocol):
    """A kind whose job is itself a pod. Its hold is a scheduling gate, which can never be put back."""

    @property
    def job_filter(self) -> Selector:
        """Tells its jobs from all other pods."""

    def config_maps(self, job: Manifest) -> tuple[str, ...]:
        """The ConfigMaps that `with_sizes` needs. None once the job has its sizes."""

    def with_sizes(self, job: Manifest, config_maps: Sequence[Manifest]) -> Manifest:
        """A copy that `pod_sets` can size alone. Changes only annotations, and may raise InvalidJob."""


def is_pod_kind(kind: Kind) -> TypeGuard[PodKind]:
    return kind.resource == PODS


def jobs_among(kind: Kind, selector: Selector) -> Selector:
    """Narrows a selector of the kind's resource to its jobs."""
    return (
        Selector((*selector.requirements, *kind.job_filter.requirements)) if is_pod_kind(kind) else selector
    )
