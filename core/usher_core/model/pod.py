"""A pod, as far as quota and readiness depend on it."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, NamedTuple

from pydantic import AliasChoices, AliasPath, AwareDatetime, BeforeValidator, Field

from usher_core.model import names
from usher_core.model.manifest import Manifest, dig, digest
from usher_core.model.pod_set import PodSpec
from usher_core.model.quantity import Amounts, add_amounts
from usher_core.model.resources import PODS, Ref
from usher_core.model.text import clean
from usher_core.model.view import Object, OwnerReference, View, empty, or_default
from usher_core.model.workload import Workload, uncovered, workload_name

# A pod on a lost node is never confirmed dead, and must not keep quota for ever.
STUCK_AFTER = timedelta(minutes=5)
# A tenant chooses a pod's grace period, and could keep an evicted pod's quota for as long.
MAX_GRACE_SECONDS = 300
ENDED_PHASES = ("Succeeded", "Failed")
# The exit codes for SIGKILL, SIGTERM and the SIGPWR of Spark's decommission script.
_STOPPED_BY_SIGNAL = (137, 143, 158)


def spark_role(container: object) -> str:
    """Return `driver` or `executor` for the container that runs Spark, and "" for any other.

    Spark gives its own container the pod's role as the first argument, for the image's entry point.
    """
    arguments = dig(container, "args")
    first = arguments[0] if isinstance(arguments, list) and arguments else ""
    return first if first in names.SPARK_ROLES else ""


def _spark_container_names(containers: object) -> list[str]:
    listed = containers if isinstance(containers, list) else ()
    return [each.get("name", "") for each in listed if spark_role(each)]


class PodCondition(View):
    type: str
    status: str


class Exit(View):
    exit_code: int = 0
    reason: str = ""
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None


class ContainerStatus(View):
    name: str = ""
    exit: Exit | None = Field(None, validation_alias=AliasPath("state", "terminated"))


class PodStatus(View):
    phase: str = "Pending"
    reason: str = ""
    start_time: AwareDatetime | None = None
    conditions: tuple[PodCondition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()

    def is_true(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.conditions)


class Crash(NamedTuple):
    cause: str
    """The failure, such as `exit code 137 (OOMKilled)`. The container's message could quote a secret."""
    at: datetime | None = None
    started_at: datetime | None = None
    """When the container started, which is after its image was pulled."""


class Pod(Object):
    spec: Annotated[PodSpec, or_default] = empty(PodSpec)
    status: PodStatus = empty(PodStatus)
    # The gates are parsed apart from the spec, so that they are known even if the pod's size is not.
    gates: tuple[Manifest, ...] = Field((), validation_alias=AliasPath("spec", "schedulingGates"))
    spark_containers: Annotated[tuple[str, ...], BeforeValidator(_spark_container_names), or_default] = Field(
        (), validation_alias=AliasPath("spec", "containers")
    )
    deadline: int | None = Field(None, validation_alias=AliasPath("spec", "activeDeadlineSeconds"))
    grace_seconds: int = Field(
        0,
        validation_alias=AliasChoices(
            AliasPath("metadata", "deletionGracePeriodSeconds"),
            AliasPath("spec", "terminationGracePeriodSeconds"),
        ),
    )

    @property
    def ref(self) -> Ref:
        return Ref(PODS, self.metadata.namespace, self.name)

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def has_events(self) -> bool:
        """Whether the pod has the label by which Usher gets its events.

        It lacks that if an earlier release started its run, or its kind has no field for labels.
        """
        return self.labels.get(names.MANAGED_LABEL) == "true"

    @property
    def workload_name(self) -> str:
        """The name of the Workload that the pod was started or ungated for."""
        return self.metadata.annotations.get(names.WORKLOAD_ANNOTATION, "")

    @property
    def guarantee_name(self) -> str:
        """The name of an executor's job's Workload: `NO_GUARANTEE` in client mode, empty for other pods."""
        return self.labels.get(names.GUARANTEE_LABEL, "")

    @property
    def has_no_queued_driver(self) -> bool:
        """Whether the pod is an executor whose driver Usher does not queue, as in client mode."""
        return self.guarantee_name == names.NO_GUARANTEE

    @property
    def queue(self) -> str:
        return self.labels.get(names.QUEUE_LABEL, "")

    @property
    def is_driver(self) -> bool:
        return self.labels.get(names.SPARK_ROLE_LABEL) == "driver"

    @property
    def resource_profile(self) -> str:
        return self.labels.get(names.SPARK_PROFILE_LABEL, "0")

    @property
    def has_own_resource_profile(self) -> bool:
        """Whether the pod is an executor that the program has sized for certain stages."""
        return self.resource_profile != "0"

    @property
    def spark_app_id(self) -> str:
        return self.labels.get(names.SPARK_APP_LABEL, "")

    @property
    def driver_reference(self) -> OwnerReference | None:
        return next((owner for owner in self.metadata.owner_references if owner.kind == PODS.kind), None)

    @property
    def names_its_driver(self) -> bool:
        """Whether `is_executor_of` can tell which pod is this executor's driver.

        The garbage collector removes the reference to a driver that is gone if there is another owner.
        Spark's application ID, which is new for each attempt, then tells instead.
        """
        return bool(self.driver_reference or (self.metadata.owner_references and self.spark_app_id))

    def is_executor_of(self, driver: "Pod") -> bool:
        owner = self.driver_reference
        return owner.uid == driver.metadata.uid if owner else self.spark_app_id == driver.spark_app_id

    @property
    def gated(self) -> bool:
        return {"name": names.QUOTA_GATE} in self.gates

    @property
    def ungated_as_extra(self) -> bool:
        """Whether Usher ungated the pod for a block. The proof has the pod's UID, which no template knows."""
        if self.metadata.uid in self._ungated_for_uids[1:]:
            return True
        # Format version 2 gave each extra a Workload of its own, whose name hashes that UID.
        return bool(self.workload_name) and self.workload_name == workload_name(self.ref, self.metadata.uid)

    @property
    def block_name(self) -> str:
        """The name of the block that the pod was ungated for, if any."""
        return self.workload_name if self.ungated_as_extra else ""

    def was_ungated_for(self, block: Workload) -> bool:
        """Return whether the pod was ungated for this block, and not for an earlier one of its name."""
        return self.block_name == block.name and self._ungated_for_uids[:1] in ([], [block.metadata.uid])

    @property
    def _ungated_for_uids(self) -> list[str]:
        return self.metadata.annotations.get(names.WORKLOAD_UID_ANNOTATION, "").split()

    @cached_property
    def shape(self) -> str:
        """A fingerprint that is the same for executors that can share a block."""
        queueing = (self.labels.get(key) for key in (names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL))
        return digest([self.spec.model_dump_json(), self.resource_profile, *queueing])

    @property
    def ready(self) -> bool:
        if self.terminating or self.status.phase != "Running":
            return False
        return self.status.is_true("Ready")

    @property
    def awaits_node(self) -> bool:
        return self.status.phase == "Pending" and not (
            self.status.is_true("PodScheduled") or self.terminating
        )

    @property
    def succeeded(self) -> bool:
        return self.status.phase == "Succeeded"

    @property
    def ended(self) -> bool:
        return self.status.phase in ENDED_PHASES

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def has_long_grace(self) -> bool:
        return self.grace_seconds > MAX_GRACE_SECONDS

    @property
    def live(self) -> bool:
        return not (self.ended or self.terminating)

    @property
    def exit_code(self) -> int:
        """The exit code of Spark's container if that has failed, or else 0."""
        return next((each.exit_code for each in self._failures), 0)

    @property
    def crash(self) -> Crash | None:
        """How the pod failed, or None if it did not, or if its deletion or its node caused the failure."""
        if self.status.is_true("DisruptionTarget") or self.succeeded:
            return None
        for each in self._failures:
            if each.reason == "OOMKilled" or not (self.terminating and each.exit_code in _STOPPED_BY_SIGNAL):
                reason = "" if each.reason in ("", "Error") else f" ({clean(each.reason, 40)})"
                return Crash(f"exit code {each.exit_code}{reason}", each.finished_at, each.started_at)
        if self.status.phase == "Failed" and not (self.terminating or self._exits):
            return Crash(f"the reason {clean(self.status.reason or 'Failed', 40)}")
        return None

    @property
    def _exits(self) -> list[Exit]:
        """The exit of Spark's container, or of any if none is Spark's. A sidecar's exit is no crash."""
        spark = self.spark_containers
        statuses = (each for each in self.status.container_statuses if not spark or each.name in spark)
        exits = [each.exit for each in statuses if each.exit]
        if exits or self.status.phase != "Failed":
            return exits
        return [
            each.exit for each in self.status.init_container_statuses if each.exit and each.exit.exit_code
        ]

    @property
    def _failures(self) -> list[Exit]:
        return [each for each in self._exits if each.exit_code]

    @cached_property
    def requests(self) -> Amounts:
        return add_amounts(self.spec.requests, self.spec.overhead)

    def fits(self, workload: Workload, pod_set: str, size: Amounts | None = None) -> bool:
        """Return whether the pod needs no more than `size`, or else the Workload's quota for one pod."""
        planned = workload.pod_set(pod_set)
        if planned is None or not self.spec.containers:
            return False
        claims_covered = all(claim in planned.pod.resource_claims for claim in self.spec.resource_claims)
        return claims_covered and not uncovered(self.requests, size or workload.quota_per_pod(pod_set))

    def uses_quota(self, now: datetime) -> bool:
        if self.ended:
            return False
        # The deletion timestamp is the end of the grace period, not its start.
        grace_ends = self.metadata.deletion_timestamp
        return grace_ends is None or now < grace_ends + STUCK_AFTER
