"""Stores what a decision has read so far, about one job, one executor, or a job's executors together."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import AliasPath, Field

from usher_core.model import names
from usher_core.model.errors import Forbidden, Refused
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, Resource, is_label_value, is_object_name
from usher_core.model.selector import ALL
from usher_core.model.settings import Settings
from usher_core.model.view import View, or_default
from usher_core.model.workload import Workload, pod_label_value
from usher_core.rules.job import Job
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.steps import Absent, Answer, Awaited, Find, Get, Read

T = TypeVar("T")

_WRITTEN = "its last write"


class Unread(Exception):
    """Raised when a rule asks for something that is not read yet. `decide` turns it into a `Need`."""

    def __init__(self, read: Read) -> None:
        self.read = read


@dataclass(frozen=True, kw_only=True)
class Reads:
    answers: Mapping[Read, Any] = field(default_factory=dict)
    refusals: Mapping[str | Ref, Refused] = field(default_factory=dict)
    """The API server's error for each write that it rejected in this reconcile, and for each of a batch."""
    announced: frozenset[str] = frozenset()

    def get(self, read: Get[T]) -> T | Absent:
        if not is_object_name(read.ref.name):
            return Absent.MISSING
        answer: T | Absent = self._answer(read)
        return answer

    def find(self, read: Find[T]) -> tuple[T, ...] | Absent:
        answer: tuple[T, ...] | Absent = self._answer(read)
        return answer

    def require(self, read: Get[T]) -> T | None:
        """Return an object that Usher cannot work without, or None if it is missing. May raise Forbidden."""
        answer = self.get(read)
        if answer is Absent.FORBIDDEN:
            raise Forbidden(f"RBAC does not let Usher get {read.ref.resource.qualified_name}.")
        return None if isinstance(answer, Absent) else answer

    def require_all(self, read: Find[T]) -> tuple[T, ...]:
        answer = self.find(read)
        if answer is Absent.FORBIDDEN:
            raise Forbidden(f"RBAC does not let Usher list {read.resource.qualified_name}.")
        return () if isinstance(answer, Absent) else answer

    def knowing(self, read: Read, found: Answer) -> Self:
        answer: Any
        if isinstance(found, Absent):
            answer = found
        elif isinstance(found, dict):
            answer = read.parse(found)
        else:
            answer = tuple(map(read.parse, found))
        return replace(self, answers={**self.answers, read: answer})

    def without(self, reads: Collection[Read]) -> Self:
        return replace(self, answers={r: a for r, a in self.answers.items() if r not in reads})

    def after_write(self, ref: Ref, result: Manifest | Absent | None) -> Self:
        """Return the snapshot with `result` as the written object. With None, it is read again if needed."""
        about_it = [read for read in self.answers if isinstance(read, Get) and read.ref == ref]
        snapshot = self.without(about_it)
        if result is not None:
            for read in about_it:
                snapshot = snapshot.knowing(read, result)
        return snapshot

    def after_refusal(self, subject: str | Ref, refusal: Refused) -> Self:
        return replace(self, refusals={**self.refusals, subject: refusal})

    def after_announcing(self, name: str) -> Self:
        return replace(self, announced=self.announced | {name})

    def _answer(self, read: Read) -> Any:
        if read not in self.answers:
            raise Unread(read)
        return self.answers[read]


def find_everywhere(reads: Reads, find: Find[T], namespace: str) -> tuple[T, ...]:
    """List objects in all namespaces, or only in `namespace` if Usher is forbidden to list them all."""
    for scope in ("", namespace):
        if not isinstance(found := reads.find(replace(find, namespace=scope)), Absent):
            return found
    return ()


@dataclass(frozen=True)
class Snapshot(Reads):
    """What a decision about one job has read."""

    kind: Kind
    ref: Ref
    settings: Settings = field(default_factory=Settings)
    named_workloads: tuple[str, ...] = ()
    """The Workloads that the event or sweep is about. They may belong to an earlier job of this name."""

    def job(self, after: str = "") -> Job | None:
        return self.require(self.job_read(after))

    def job_read(self, after: str = "") -> Get[Job]:
        return Get(self.ref, partial(Job, self.kind), after)

    def workload(self, name: str) -> Workload | None:
        return self.require(_workload_read(self.ref.namespace, name))

    def pod(self, name: str) -> Pod | None:
        """Return the pod of that name. A job that is a pod is read apart from this, as a `Job`."""
        return self.require(Get(Ref(PODS, self.ref.namespace, name), Pod.model_validate, "its job"))

    def pods(self) -> tuple[Pod, ...]:
        """Return the pods of every job that has had this name."""
        if not is_label_value(value := pod_label_value(self.kind.pod_label, self.ref)):
            return ()
        selector = self.kind.pod_filter.equals(self.kind.pod_label, value)
        labels = (self.kind.pod_label, self.kind.role_label)
        return self.require_all(Find(PODS, Pod.model_validate, self.ref.namespace, selector, labels=labels))

    def after_write(self, ref: Ref, result: Manifest | Absent | None) -> Self:
        snapshot = super().after_write(ref, result)
        if ref != self.ref and ref.resource != PODS:
            return snapshot
        # A pod list shows only the time before it, so it is dropped after a write such as a fence.
        return snapshot.without([r for r in self.answers if isinstance(r, Find) and r.resource == PODS])

    # A rule calls the methods below to ask whether it may skip a read. A sweep never may, so each answer here
    # is no. `engine.shortcuts` overrides them for events, and gives the reasons.

    def can_skip_predecessor_search(self) -> bool:
        return False

    def can_skip_old_name_lookup(self, job: Job) -> bool:
        return False

    def can_skip_class_read(self, guarantee: Guarantee) -> bool:
        return False

    def can_expect_admission(self, job: Job) -> bool:
        return False

    def arrived_alone(self) -> bool:
        return False

    def can_keep_charge(self, job: Job, *bases: str) -> bool:
        return False

    def can_keep_readiness(self, job: Job, workload: Workload, needed: int) -> bool:
        return False

    def standing_notice(self, job: Job, possible: Iterable[Notice]) -> Notice | None:
        return None

    def still_awaited(self, basis: str, is_awaited: Callable[[Pod], bool]) -> Awaited | None:
        return None


@dataclass(frozen=True)
class ExecutorReads(Reads):
    """The reads that decisions about one executor and about a group of them have in common."""

    group: Group

    def pod_named(self, name: str, after: str = "") -> Pod | None:
        """Return a pod. Naming another read in `after` reads the pod again, after that one."""
        return self.require(Get(Ref(PODS, self.group.namespace, name), Pod.model_validate, after))

    def workload(self, name: str, after: str = "") -> Workload | None:
        is_none = name == names.NO_GUARANTEE
        return None if is_none else self.require(_workload_read(self.group.namespace, name, after))

    def guarantee(self) -> Guarantee | None:
        return Guarantee.of(self.workload(self.group.guarantee_name))

    def block(self, name: str) -> Block | None:
        return Block.of(self.workload(name))

    def drivers(self, owner: str) -> tuple[Pod, ...]:
        """Return the driver pods that are themselves jobs, and were started with this owner label."""
        label = names.OWNER_LABEL
        selector = ALL.equals(names.QUEUED_AS_LABEL, names.QUEUED_AS_DRIVER).equals(label, owner)
        namespace = self.group.namespace
        return self.require_all(Find(PODS, Pod.model_validate, namespace, selector, labels=(label,)))

    def drivers_of(self, executor: Pod) -> list[Pod] | None:
        """Return a list with the executor's driver, empty if that is gone, or None if it names none."""
        if not executor.names_its_driver:
            return None
        namespace, found = self.group.namespace, list[Pod | None]()
        if owner := executor.driver_reference:
            found = [self.pod_named(owner.name)]
        elif is_label_value(executor.spark_app_id):
            selector = ALL.equals(names.SPARK_APP_LABEL, executor.spark_app_id).equals(
                names.SPARK_ROLE_LABEL, "driver"
            )
            found = [*self.require_all(Find(PODS, Pod.model_validate, namespace, selector))]
        return [pod for pod in found if pod and executor.is_executor_of(pod)]


@dataclass(frozen=True)
class ExecutorSnapshot(ExecutorReads):
    """What a decision about one executor has read."""

    ref: Ref
    named_workloads: tuple[str, ...] = ()
    """The blocks that the event or sweep is about. A slot in one may be an earlier pod's of this name."""
    reported: Pod | None = None
    """The pod as its event showed it, which is all that can tell how a pod ended once it is gone."""


class PodPage(View):
    items: Annotated[tuple[Pod, ...], or_default] = ()
    token: str = Field("", validation_alias=AliasPath("metadata", "continue"))


@dataclass(frozen=True)
class GroupSnapshot(ExecutorReads):
    """What a decision about a job's waiting executors and its blocks has read.

    Each list is made once. A write changes what the snapshot shows of it, so that no pod is ever newer than
    the Workloads that were read after it.
    """

    arrivals: tuple[str, ...] = ()
    """The names of some new executors. If there are any, only these and `likely_blocks` are read."""
    likely_blocks: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """The gated pods that have changed or gone, and so may have left a claim unused."""

    @property
    def ref(self) -> Ref:
        return Ref(PODS, self.group.namespace, self.group.name)

    def waiting(self) -> list[Pod]:
        """Return the gated executors. Of very many, it returns the first page."""
        found = map(self.pod_named, self.arrivals) if self.arrivals else self._as_written(self._page().items)
        return [pod for pod in found if pod and pod.live and self.group.has_waiting(pod)]

    def has_more_waiting(self) -> bool:
        return bool(self._page().token)

    def blocks(self) -> list[Block]:
        """Return the blocks, the oldest first."""
        if self.arrivals:
            return [block for block in map(self.block, self.likely_blocks) if block]
        listed = self.require_all(blocks_read(self.group))
        by_name = {block.workload.name: block for block in listed} | self._written(WORKLOADS)
        own = (each for each in by_name.values() if each and each.group == self.group)
        return sorted(own, key=lambda block: block.age)

    def pods_of(self, block: Block) -> list[Pod]:
        """Return the pods that were ungated for the block, and still have a slot in it."""
        found: Iterable[Pod | None]
        if block.is_of_version_2:
            found = map(self.pod_named, block.slots.holders)
        else:
            selector = self.group.selector.equals(names.UNGATED_FOR_LABEL, block.workload.name)
            find = Find(PODS, Pod.model_validate, self.group.namespace, selector)
            found = self._as_written(self.require_all(find))
        return [pod for pod in found if pod and block.has(pod)]

    def after_write(self, ref: Ref, result: Manifest | Absent | None) -> Self:
        parse = Pod.model_validate if ref.resource == PODS else Block.parse
        written = Get[Pod | Block](ref, parse, _WRITTEN)
        return super().after_write(ref, result).knowing(written, result or Absent.MISSING)

    def _page(self) -> PodPage:
        selector = self.group.waiting_selector
        namespace, pending = self.group.namespace, ALL.equals("status.phase", "Pending")
        found = self._answer(
            Find(PODS, PodPage.model_validate, namespace, selector, fields=pending, first_page=True)
        )
        if found is Absent.FORBIDDEN:
            raise Forbidden(f"RBAC does not let Usher list {PODS.qualified_name}.")
        return found if isinstance(found, PodPage) else PodPage()

    def _as_written(self, listed: Iterable[Pod]) -> list[Pod | None]:
        written = self._written(PODS)
        return [written.get(pod.name, pod) for pod in listed]

    def _written(self, resource: Resource) -> dict[str, Any]:
        """Return the objects that this attempt has written, by name. One that it has deleted is None."""
        return {
            read.ref.name: None if isinstance(answer, Absent) else answer
            for read, answer in self.answers.items()
            if isinstance(read, Get) and read.after == _WRITTEN and read.resource == resource
        }


AnySnapshot: TypeAlias = Snapshot | ExecutorSnapshot | GroupSnapshot


def blocks_read(group: Group) -> Find[Block]:
    return Find(WORKLOADS, Block.parse, group.namespace, group.selector.equals(names.MANAGED_LABEL, "true"))


def _workload_read(namespace: str, name: str, after: str = "") -> Get[Workload]:
    return Get(Ref(WORKLOADS, namespace, name), Workload.model_validate, after)
