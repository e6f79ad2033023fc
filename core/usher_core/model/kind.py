"""The one interface between the lifecycle and a kind of job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Protocol, TypeGuard

from usher_core.model.manifest import FieldPath, Manifest, dig, is_among, with_value
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Resource
from usher_core.model.selector import ALL, Selector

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
    """A fault that an adapter reports without refusing the job. It is shown on the job, as a refusal is."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class SuspendField:
    """The field that keeps a job from running. Its adapter and its admission policies both use this."""

    path: tuple[str, ...]
    suspended: object = True
    """The field's value while the job waits. None means that the field is absent."""
    released: object = False
    """The value that lets the job run. None means that the field is absent."""

    def is_suspended(self, job: Manifest) -> bool:
        return is_among(dig(job, *self.path), (self.suspended,))

    def with_suspend(self, job: Manifest, suspended: bool) -> Manifest:
        return with_value(job, self.path, self.suspended if suspended else self.released)


@dataclass(frozen=True)
class StateField:
    """The field in which an operator reports a job's state. The adapter and the policies both use this."""

    path: tuple[str, ...]
    terminal: tuple[str, ...]
    """The states of a job that has ended for good, after which the operator retries nothing."""

    def read(self, job: Manifest) -> str:
        state = dig(job, *self.path)
        return state if isinstance(state, str) else ""


class SuspendEffect(Enum):
    """What suspending a job that has already started does to its pods."""

    STOPS = auto()
    DRAINS = auto()
    NOTHING = auto()


class Phase(Enum):
    IDLE = auto()
    """No run has begun, or a suspension ended it. The operator creates nothing while the job is suspended."""
    RESTARTING = auto()
    """The run is between two attempts. The operator creates nothing while the job is suspended."""
    ACTIVE = auto()
    """The operator may have pods, or create some."""
    CONCLUDING = auto()
    """An attempt has ended, and suspending the job now would make the operator forget its outcome."""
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
    """A spec edit would run this job again even after its end, unless it is suspended."""
    submitting: bool = False
    """The operator may be inside a submission, whose outcome it cannot record if the job is written."""
    starting: bool = False
    """The operator may be creating pods that its status does not show yet, and reports no suspension now."""
    suspension_confirmed: bool = False
    """The status proves that the operator creates nothing more, even if it is as old as the last start."""
    pods_may_return: bool = False
    """Although the job has ended, one of its live pods or controllers may still create others."""
    cancelled: bool = False
    """The job's user has cancelled it. Unless the job already runs, it leaves the queue."""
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
        """Whether the operator may have pods or create some, even if the job is suspended."""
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
    """A job's field or setting that gives a label or annotation a value, even if another overrides it."""

    section: str
    key: str
    value: str
    source: str
    """The field or setting, as the job's user would name it."""

    @classmethod
    def all_in(cls, manifest: object, whose: str) -> list["Declaration"]:
        """Return the labels and annotations in the `metadata` of an object or a template."""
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
    """All executors are reserved, yet each is ungated only into a slot. Every reserved job starts so."""


@dataclass(frozen=True)
class Elastic:
    """Marks a pod set whose pods get their quota one by one. Its count is only what is guaranteed."""

    most: int | None
    """The most pods that the job can have, or None if it sets no maximum."""
    source: str = ""
    """Where the count comes from, for a message. It is empty if `arithmetic` says so already."""
    is_chosen: bool = True
    """Whether the count was chosen, and is not just the job's minimum, which the default may exceed."""
    may_get_sidecar: bool = False
    """Whether the pods may turn out larger than their template, in a job that could not be queued again."""


@dataclass(frozen=True)
class PodSet:
    name: str
    count: int
    template: Manifest
    """The pod template as the operator will submit it. The core keeps only what scheduling needs."""
    arithmetic: tuple[str, ...] = ()
    """Lines that explain to the user how the sizes came about."""
    guess: Problem | None = None
    """The warning to show if a size is an estimate, and not what the pods request."""
    declarations: tuple[Declaration, ...] = ()
    elastic: Elastic | None = None
    """The terms of elastic pods. At most one of a job's pod sets has them."""
    needed: int = 0
    """How many of these pods must run for the job to be ready, if its kind can tell in advance."""
    limits_failures: bool = False
    """Whether the job sets its own limit on failures of these pods, so that Usher does not judge them."""


@dataclass(frozen=True)
class Placement:
    """What an admission adds to the pods of one pod set. It never conflicts with the job's own values."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[Manifest, ...] = ()
    scheduling_gates: tuple[Manifest, ...] = ()
    domain: Mapping[str, str] = field(default_factory=dict)
    """The node labels of the first topology domain, for a pod that exists and so cannot get Kueue's gate."""
    guaranteed_count: int | None = None
    """How many of the pods the admission covers, or None if they are not elastic."""
    most: int | None = None
    """The job's maximum of elastic pods, if it has one."""
    likely: int = 0
    """How many elastic pods the job can expect to get, if its queue is large."""
    max_waiting: int | None = None
    """How many elastic pods may wait at one time, if they count against a ResourceQuota."""
    may_fill_resource_quota: bool = False
    """Whether that ResourceQuota may refuse the pods of a healthy job despite `max_waiting`."""


class Kind(Protocol):
    """Translates one kind of job. An adapter has no client and no policy, and mutates no argument."""

    resource: Resource
    suspend_field: SuspendField
    state_field: StateField | None = None
    """The job's state and its terminal values, or None if a description's CEL says when a job ends."""
    suspend_effect: SuspendEffect = SuspendEffect.STOPS
    deletes_pending_pods: bool = False
    """Whether the operator leaves a suspended job's unscheduled pods, and remakes them if deleted."""
    pod_label: str
    """The label whose value, on each of a job's pods, is the job's name. See `pod_label_value`."""
    pod_filter: Selector = ALL
    """A further selector that all of a job's pods match, needed if other pods use `pod_label` too."""
    role_label: str
    """The label whose value, on each of a job's pods, is the name of its pod set."""
    inert_fields: tuple[FieldPath, ...] = ()
    """Fields that bear on no pod's size, count or placement. Leaving one out is always safe."""

    def __hash__(self) -> int:
        return id(self)

    def observe(self, job: Manifest) -> Progress:
        """Return the job's progress. Never raises, because a job that cannot be sized must still stop."""

    def pod_sets(self, job: Manifest) -> tuple[PodSet, ...]:
        """Return the pods that the job needs quota for. May raise InvalidJob."""

    def ready(self, job: Manifest, pods: Sequence[Pod], *, was_ready: bool = False) -> bool:
        """Return whether the pods that the job needs run. `was_ready` is about this run. Never raises."""

    def with_suspend(self, job: Manifest, suspended: bool) -> Manifest:
        return self.suspend_field.with_suspend(job, suspended)

    def with_placement(self, job: Manifest, placement: Mapping[str, Placement]) -> Manifest:
        """Return a copy of the job whose pods get the placement, which is keyed by pod set name.

        Only `spec` changes, and its lists are only appended to. Doing it twice equals doing it once. May
        raise InvalidJob.
        """


class PodKind(Kind, Protocol):
    """A kind whose job is itself a pod. It is suspended by a scheduling gate, which can never be put back."""

    job_filter: Selector
    """The selector that tells this kind's jobs from all other pods."""

    def config_maps(self, job: Manifest) -> tuple[str, ...]:
        """Return the names of the ConfigMaps that `with_sizes` needs, or none once the job has its sizes."""

    def with_sizes(self, job: Manifest, config_maps: Sequence[Manifest]) -> Manifest:
        """Return a copy with the sizes in its annotations, for `pod_sets`. May raise InvalidJob."""


def is_pod_kind(kind: Kind) -> TypeGuard[PodKind]:
    return kind.resource == PODS


def jobs_among(kind: Kind, selector: Selector) -> Selector:
    """Return the selector, narrowed so that it matches only jobs among the kind's objects."""
    return (
        Selector((*selector.requirements, *kind.job_filter.requirements)) if is_pod_kind(kind) else selector
    )
