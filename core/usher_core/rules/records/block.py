"""Reads a block: one Workload that has slots for several extras of one job, all of one shape and priority."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from usher_core.model import names
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, digest, timestamp
from usher_core.model.pod import Pod
from usher_core.model.quantity import Amounts
from usher_core.model.resources import is_label_value
from usher_core.model.selector import ALL, Selector
from usher_core.model.view import Object
from usher_core.model.workload import Workload
from usher_core.rules.records.slots import Reservation, Slots
from usher_core.rules.records.start import EXECUTOR_POD_SET

OPEN_AFTER_CLAIM = timedelta(seconds=4)
"""How long a block keeps its empty slots after a claim. Spark asks for more executors once a second."""

_NEW_FOR = timedelta(seconds=5)
_LOWEST_PRIORITY = -(2**31)
_PRIORITY_LABELS = (names.JOB_PRIORITY_LABEL, names.PROMOTED_PRIORITY_LABEL)


@dataclass(frozen=True)
class Group:
    """Identifies the executors and the blocks of one job, or of one session in client mode."""

    namespace: str
    guarantee_name: str
    app_id: str = ""
    """Spark's application ID. Only a session in client mode has it, since that has no Workload to name."""

    @classmethod
    def of(cls, executor_or_block: Object) -> Self:
        metadata = executor_or_block.metadata
        name, app_id = (
            metadata.labels.get(key, "") for key in (names.GUARANTEE_LABEL, names.SPARK_APP_LABEL)
        )
        # An event's payload may have any text in a label, and these two go into selectors.
        name = name if is_label_value(name) else ""
        return cls(
            metadata.namespace, name, app_id if name == names.NO_GUARANTEE and is_label_value(app_id) else ""
        )

    @property
    def in_client_mode(self) -> bool:
        return self.guarantee_name == names.NO_GUARANTEE

    @property
    def labels(self) -> dict[str, str]:
        session = {names.SPARK_APP_LABEL: self.app_id} if self.app_id else {}
        return {names.GUARANTEE_LABEL: self.guarantee_name, **session}

    @property
    def selector(self) -> Selector:
        selector = ALL.equals(names.GUARANTEE_LABEL, self.guarantee_name)
        if self.app_id:
            return selector.equals(names.SPARK_APP_LABEL, self.app_id)
        return selector.lacks(names.SPARK_APP_LABEL) if self.in_client_mode else selector

    @property
    def waiting_selector(self) -> Selector:
        """The labels of the executors that Usher may ungate."""
        return self.selector.equals(names.MANAGED_LABEL, "true").lacks(names.UNGATED_FOR_LABEL)

    def has_waiting(self, pod: Pod) -> bool:
        return pod.gated and self.waiting_selector.selects(pod.labels)

    @property
    def key(self) -> str:
        return digest([self.guarantee_name, self.app_id])

    @property
    def name(self) -> str:
        """The beginning of its blocks' names, which with a number added is still short enough for a label."""
        job = self.guarantee_name.partition("-")[2].rpartition("-")[0]
        return "-".join(filter(None, ["extras", job[:32].strip(".-"), self.key[:12]]))


@dataclass(frozen=True)
class Rank:
    """A block's priority, as its job's priority and the number of steps below that."""

    job_priority: int
    grade: int

    @property
    def is_promoted(self) -> bool:
        """Whether the block stands in for guaranteed executors, and so has the job's own priority."""
        return self.grade == 0

    @property
    def priority(self) -> int:
        return max(_LOWEST_PRIORITY, self.job_priority - self.grade)

    @property
    def labels(self) -> dict[str, str | None]:
        key = names.PROMOTED_PRIORITY_LABEL if self.is_promoted else names.JOB_PRIORITY_LABEL
        # A label cannot begin with a minus sign.
        own = {key: f"p{self.job_priority}", names.GRADE_LABEL: str(self.grade)}
        return {**dict.fromkeys(_PRIORITY_LABELS), **own}


@dataclass(frozen=True)
class Block(Reservation):
    @classmethod
    def of(cls, workload: Workload | None) -> Self | None:
        return cls(workload) if workload and workload.guarantee_name else None

    @classmethod
    def parse(cls, manifest: Manifest) -> Self:
        return cls(Workload.model_validate(manifest))

    @cached_property
    def group(self) -> Group:
        return Group.of(self.workload)

    @property
    def shape(self) -> str:
        return self.workload.annotation(names.SHAPE_ANNOTATION)

    @property
    def is_of_version_2(self) -> bool:
        """Whether it is the Workload of a single extra, as format version 2 made. That takes no other pod."""
        return not self.shape

    @property
    def first_pod(self) -> str:
        """The name of the executor that it was sized from."""
        return self.workload.annotation(names.POD_ANNOTATION)

    @cached_property
    def number(self) -> int:
        """The number at the end of its name. A new block has a higher one than the job's other blocks."""
        return 0 if self.is_of_version_2 else _count(self.workload.name.rpartition("-")[2], 0)

    @property
    def age(self) -> tuple[int, str, str]:
        """A key that sorts a job's blocks from the oldest to the newest."""
        return self.number, str(self.workload.metadata.creation_timestamp), self.workload.name

    @cached_property
    def rank(self) -> Rank:
        """The rank that Usher last gave it. An edit of its priority by hand stays until this changes."""
        labels = self.workload.metadata.labels
        grade = _count(labels.get(names.GRADE_LABEL, ""), int(names.PROMOTED_PRIORITY_LABEL not in labels))
        with suppress(ValueError):
            return Rank(
                int(next(filter(None, map(labels.get, _PRIORITY_LABELS)), "").removeprefix("p")), grade
            )
        return Rank((self.workload.spec.priority or 0) + grade, grade)

    @property
    def has_own_resource_profile(self) -> bool:
        return names.SPARK_PROFILE_LABEL in self.workload.metadata.labels

    # Its size.

    @property
    def pod_set(self) -> str:
        return EXECUTOR_POD_SET

    @property
    def size(self) -> int:
        """The number of slots that it asks for."""
        return sum(each.count for each in self.workload.spec.pod_sets)

    @property
    def usual_size(self) -> int:
        """The most slots that it keeps. It asks for more only so that Kueue preempts for several blocks."""
        return _count(self.workload.annotation(names.USUAL_SIZE_ANNOTATION), self.size)

    @cached_property
    def charged(self) -> int:
        """The number of slots that Kueue counts. It may have granted fewer, and some may have gone back."""
        workload = self.workload
        return min(workload.granted.get(self.pod_set, 0), self.size - workload.reclaimed.get(self.pod_set, 0))

    @property
    def count(self) -> int:
        if self.assignment.topology_assignment is not None:
            # Each slot is on a node of its own, and Usher selects only the first.
            return min(1, self.charged)
        # What an admission check has provided would be lost with the slots.
        return self.charged if self.workload.status.admission_checks else min(self.charged, self.usual_size)

    def surplus(self, now: datetime) -> int:
        """Return how many slots Kueue has just granted beyond those that the block keeps."""
        is_too_large = self.is_claimed and self.is_open(now) and self.size > self.usual_size
        return max(0, self.workload.granted.get(self.pod_set, 0) - self.count) if is_too_large else 0

    @cached_property
    def slot_size(self) -> Amounts:
        return self.workload.quota_per_pod(self.pod_set)

    # Its slots.

    @cached_property
    def slots(self) -> Slots:
        if self.is_of_version_2 and self.workload.reserved:
            return Slots.parse(self.workload.annotation(names.SLOTS_ANNOTATION) or f"- {self.first_pod}")
        return Slots.parse(self.workload.annotation(names.SLOTS_ANNOTATION))

    def fits(self, pod: Pod) -> bool:
        return pod.shape == self.shape and pod.fits(self.workload, self.pod_set, self.slot_size)

    def may_be_used_by(self, pod: Pod) -> bool:
        return self.group.has_waiting(pod) if pod.gated else pod.was_ungated_for(self.workload)

    def has(self, pod: Pod) -> bool:
        """Return whether the pod was ungated for this block, and still has its slot."""
        return pod.name in self.slots and pod.was_ungated_for(self.workload)

    def marks_of_claim(self, now: datetime) -> dict[str, str | None]:
        return {names.CLAIMED_AT_ANNOTATION: timestamp(now)}

    def open_slots(self, now: datetime) -> int:
        return super().open_slots(now) if self.is_open(now) else 0

    # Its life: it waits, has quota, is open for claims, is closed, and ends.

    def is_new(self, now: datetime) -> bool:
        """Return whether Kueue may not have had the time to look at it."""
        return now - (self.workload.metadata.creation_timestamp or now) < _NEW_FOR

    @property
    def is_claimed(self) -> bool:
        """Whether any executor has ever had a slot in it."""
        return bool(self.slots.last_claim)

    @cached_property
    def waits(self) -> bool:
        """Whether it is in the queue, or on its way back there without ever having been used."""
        return not (self.is_claimed or self.is_lost or self._keeps_quota)

    @cached_property
    def takes_executors(self) -> bool:
        return self._keeps_quota and self.workload.admitted and not self.is_lost

    def is_open(self, now: datetime) -> bool:
        """Return whether it keeps its empty slots for executors that are yet to come."""
        if self.is_of_version_2 or self.is_lost or not self._keeps_quota:
            return False
        with suppress(ValueError, TypeError):
            claimed_at = datetime.fromisoformat(self.workload.annotation(names.CLAIMED_AT_ANNOTATION))
            return abs(now - claimed_at) < OPEN_AFTER_CLAIM
        return not self.is_claimed

    @cached_property
    def is_ending(self) -> bool:
        """Whether its executors have to go, because its quota is asked back or is gone."""
        is_usable = self.workload.admitted and not self.workload.if_true(ConditionType.EVICTED)
        return self.is_lost or (self.is_claimed and not is_usable)

    @property
    def is_held(self) -> bool:
        """Whether its quota counts towards its job's share: it has some, and is not giving it back."""
        return not (self.waits or self.is_ending)

    @property
    def is_lost(self) -> bool:
        return self.workload.deleting or self.workload.finished

    @property
    def has_deleted_its_pods(self) -> bool:
        return bool(self.workload.annotation(names.RELEASING_ANNOTATION))

    @property
    def yields(self) -> bool:
        """Whether it leaves its queue's quota to a waiting job."""
        return names.YIELDS_IN_LABEL in self.workload.metadata.labels

    @property
    def _keeps_quota(self) -> bool:
        workload = self.workload
        return workload.has_quota and workload.spec.active and not workload.if_true(ConditionType.EVICTED)


def _count(text: str, default: int) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else default
