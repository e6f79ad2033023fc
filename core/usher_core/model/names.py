"""Every label, annotation, state, reason and log word that other programs may rely on."""

from enum import StrEnum

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"
MAX_EXEC_TIME_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
PREBUILT_WORKLOAD_KEY = "kueue.x-k8s.io/prebuilt-workload-name"
ADMISSION_GATES_ANNOTATION = "kueue.x-k8s.io/admission-gated-by"
DEFAULT_PRIORITY_CLASS = "default"
JOB_UID_LABEL = "kueue.x-k8s.io/job-uid"
"""On a job's Workload and on its blocks: the job's UID."""
FINALIZER = "kueue.x-k8s.io/resource-in-use"
PROVISIONING_PREFIX = "provreq.kueue.x-k8s.io/"

# What Kueue expects on the pods of an admitted Workload.
POD_SET_LABEL = "kueue.x-k8s.io/podset"
LOCAL_QUEUE_LABEL = "kueue.x-k8s.io/local-queue-name"
CLUSTER_QUEUE_LABEL = "kueue.x-k8s.io/cluster-queue-name"
WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"
UNCONSTRAINED_ANNOTATION = "kueue.x-k8s.io/podset-unconstrained-topology"
TOPOLOGY_GATE = "kueue.x-k8s.io/topology"

# What Spark puts on its pods.
SPARK_ROLE_LABEL = "spark-role"
SPARK_ROLES = ("driver", "executor")
SPARK_APP_LABEL = "spark-app-selector"
SPARK_PROFILE_LABEL = "spark-exec-resourceprofile-id"

PREFIX = "kueue-usher.dev/"

# Written by Usher, on its Workloads and with its marks on a job. Versions 1 and 2 have no such label.
FORMAT_LABEL = "kueue-usher.dev/format"
# Raise the version when an earlier release would misread, or undo, something that this one stores.
FORMAT_VERSION = 3
FORMAT = {FORMAT_LABEL: str(FORMAT_VERSION)}

# Written by users, on a job.
MIN_EXECUTORS_ANNOTATION = "kueue-usher.dev/min-executors"
"""The number of guaranteed executors. It makes the others elastic."""
EXECUTORS_ANNOTATION = "kueue-usher.dev/executors"
"""`reserved` (or `gated`) to reserve every executor, or `elastic` if the scheduler forms no gangs."""
BUDGET_ANNOTATION = "kueue-usher.dev/budget"
"""The quota to reserve for an Argo Workflow. Only the shipped description of that kind reads it."""
USER_ANNOTATIONS = (MIN_EXECUTORS_ANNOTATION, EXECUTORS_ANNOTATION, BUDGET_ANNOTATION)

# Written by Usher, on a job. Tenants can edit them, so none may justify a start.
STATE_LABEL = "kueue-usher.dev/state"
"""The job's state, such as `Pending`."""
AWAITS_LABEL = "kueue-usher.dev/awaits"
"""`PriorityClass` while the job lacks one, so that the event about that class can find the job."""
FENCE_LABEL = "kueue-usher.dev/fence"
"""On a stopping job, or a gated executor that loses its slot: the resource version of its Workload."""
MESSAGE_ANNOTATION = "kueue-usher.dev/message"
"""Why the job has its state, for people. It repeats the warnings that apply, since Events expire."""
REASONS_ANNOTATION = "kueue-usher.dev/reasons"
"""The notices that apply now, as a JSON list for programs. It is absent if there are none."""
REQUESTS_ANNOTATION = "kueue-usher.dev/requests"
"""The job's total charge, as JSON. It is only for display, since Kueue counts from the Workload."""
REQUESTS_BASIS_ANNOTATION = "kueue-usher.dev/requests-basis"
"""A fingerprint of the pod sets that the charge is for. It spares reading pod defaults at each event."""
PLACEMENT_ANNOTATION = "kueue-usher.dev/placement"
"""On a Workload: its `StartRecord`. On the job: the `PlacementRecord`, in case the Workload is lost."""
PLANNED_START_ANNOTATION = "kueue-usher.dev/planned-start"
"""On a new Workload, not on the job: the `StartRecord` for the admission that Usher expects."""
LOST_PLACEMENTS_ANNOTATION = "kueue-usher.dev/lost-placements"
"""The recent starts after which something reverted the placement, separated by spaces."""
MEASURED_SIZE_ANNOTATION = "kueue-usher.dev/measured-size"
"""What a real executor requested, if the job was queued again at that size. An edit voids it."""
FAILED_START_ANNOTATION = "kueue-usher.dev/failed-start"
"""Why the last start failed for a lasting cause. An edit voids it."""
MARK_LABELS = (STATE_LABEL, AWAITS_LABEL, FENCE_LABEL, FORMAT_LABEL)
MARK_ANNOTATIONS = (
    MESSAGE_ANNOTATION,
    REASONS_ANNOTATION,
    REQUESTS_ANNOTATION,
    REQUESTS_BASIS_ANNOTATION,
    PLACEMENT_ANNOTATION,
    LOST_PLACEMENTS_ANNOTATION,
    MEASURED_SIZE_ANNOTATION,
    FAILED_START_ANNOTATION,
)

# Written by Usher on a job, and guarded by an admission policy. The annotation of this name has the job's
# record of usage, and the label its UID. Unlike the marks, both stay when the job leaves its queue.
USAGE_KEY = "kueue-usher.dev/usage"

# Written by Usher, on its Workloads and on the pods of the jobs that it starts.
MANAGED_LABEL = "kueue-usher.dev/managed"
"""Always `true`. Usher touches no Workload without it, and gets no events about pods without it."""
FINISHED_LABEL = "kueue-usher.dev/finished"
"""`true` on the Workload of a job that has ended, once nothing is left to do. A sweep selects by it."""
GUARANTEE_LABEL = "kueue-usher.dev/guarantee"
"""On an elastic executor and on a block of extras: the name of their job's Workload."""
RESERVED_PODS_LABEL = "kueue-usher.dev/reserved-pods"
"""On a SparkCluster's pods: how many of their StatefulSet have quota. Kueue claims any further one."""
QUOTA_GATE = "kueue-usher.dev/quota"
"""The scheduling gate that an executor has until it has quota."""
UNGATED_FOR_LABEL = "kueue-usher.dev/ungated-for"
"""On an executor: the name of the Workload that it was ungated for. It stays if the executor moves."""
WORKLOAD_UID_ANNOTATION = "kueue-usher.dev/workload-uid"
"""On an executor ungated as an extra: its block's UID, since the name can be used again, and its own."""

# Written by the admission policy, on a Spark pod that belongs to no application that Usher queues.
QUEUED_AS_LABEL = "kueue-usher.dev/queued-as"
"""`driver` on a driver pod that is itself a job. No other pod is a job."""
QUEUED_AS_DRIVER = "driver"
# The guarantee label of an executor whose driver is not queued. No Workload of Usher's has this name.
NO_GUARANTEE = "none"

# Written by Usher, on a driver pod that is a job.
EXECUTOR_SIZES_ANNOTATION = "kueue-usher.dev/executor-sizes"
"""The settings that size the executors, which Usher has copied from the driver's ConfigMaps."""
SETTING_ANNOTATIONS = tuple(f"kueue-usher.dev/spark-setting-{number}" for number in range(1, 17))
"""Each holds one `key=value` for Spark. The admission policy gives a driver as many `--conf` arguments."""
# A driver of format version 2 has these two annotations instead.
MAX_PENDING_ANNOTATION = "kueue-usher.dev/max-pending-executors"
MAX_FAILURES_ANNOTATION = "kueue-usher.dev/max-executor-failures"

# Written by administrators, on a namespace.
QUEUEING_LABEL = "kueue-usher.dev/queueing"
QUEUEING_REQUIRED = "required"
HOLD_LABEL = "kueue-usher.dev/hold"
HOLD_PODS = "pods"
DEFAULT_QUEUE = "default"

# Written by Usher, on a block of extras.
POD_ANNOTATION = "kueue-usher.dev/pod"
"""The name of the executor that the block was sized from."""
SHAPE_ANNOTATION = "kueue-usher.dev/shape"
"""A hash that executors must share to use the block."""
USUAL_SIZE_ANNOTATION = "kueue-usher.dev/usual-size"
"""The most slots that the block keeps, and the size that it falls back to if Kueue finds no room."""
SURPLUS_OF_ANNOTATION = "kueue-usher.dev/surplus-of"
"""The name of the block that has just given back the slots for which this one asks."""
CLAIMED_AT_ANNOTATION = "kueue-usher.dev/claimed-at"
"""The time of the last claim of a slot in the block."""
JOB_PRIORITY_LABEL = "kueue-usher.dev/job-priority"
"""The job's priority when Usher last ranked the block."""
PROMOTED_PRIORITY_LABEL = "kueue-usher.dev/promoted-priority"
"""The job's priority, in place of `JOB_PRIORITY_LABEL` on a block that has that priority itself."""
GRADE_LABEL = "kueue-usher.dev/grade"
"""How far below its job's priority Usher last ranked the block."""
YIELDS_IN_LABEL = "kueue-usher.dev/yields-in"
"""On a block that leaves its quota to a waiting job: a hash of the ClusterQueue's name."""
YIELDED_FLAVORS_ANNOTATION = "kueue-usher.dev/yielded-flavors"
"""On a block that yields: the flavors that it gave up, separated by spaces."""

# Written by Usher, on a Workload.
OWNER_LABEL = "kueue-usher.dev/owner"
"""A hash of the job's kind and name, which finds the Workloads of a deleted job. A driver pod that is a job
has it too, as do its executors."""
PRIORITY_SOURCE_ANNOTATION = "kueue-usher.dev/priority-source"
"""The class that the priority was resolved from, as `Kind/name`, unless the job named none."""
SHAPE_GENERATION_ANNOTATION = "kueue-usher.dev/shape-generation"
"""The Workload's generation after the last edit of its pod sets or its queue."""
SIZED_FROM_ANNOTATION = "kueue-usher.dev/sized-from"
"""Fingerprints of the job's accepted spec and of its shape, joined by a colon."""
SIZING_INPUTS_ANNOTATION = "kueue-usher.dev/sizing-inputs"
"""A fingerprint of the job's spec without the fields, such as arguments, that never bear on size."""
RELEASING_ANNOTATION = "kueue-usher.dev/releasing"
"""The `Cause` for which the quota is about to be given back. It bars a start."""
SUSPENDED_AT_ANNOTATION = "kueue-usher.dev/held-at"
"""The time since which Usher has waited for a silent operator, or for pods that are slow to go."""
EXCESS_ANNOTATION = "kueue-usher.dev/excess"
"""The run's peak requests, for each resource of which its pods requested more than is reserved."""
SLOTS_ANNOTATION = "kueue-usher.dev/places"
"""On a job's Workload or a block: a hash of the last claimants' UIDs, then the slot holders' names."""
OVERSIZE_ANNOTATION = "kueue-usher.dev/oversize"
"""What a real executor requests, for each resource of which a slot has too little."""
RETURNED_SLOTS_ANNOTATION = "kueue-usher.dev/returned-places"
"""How many slots were given back, because the job's executors could not use them."""
SLOT_SIZE_ANNOTATION = "kueue-usher.dev/place-size"
"""The size of the slots, for each resource in which they were enlarged."""
PROMOTED_ANNOTATION = "kueue-usher.dev/promoted"
"""The name of an executor that fitted no slot, and was given a promoted block."""
EXTRAS_PRIORITY_ANNOTATION = "kueue-usher.dev/extras-priority"
"""The job priority that the extras have settled at, and then any that they are being lowered to."""
EXTRAS_DUE_ANNOTATION = "kueue-usher.dev/extras-due"
"""`true` if the extras need a visit, as after a freed slot or a new priority. The next claim removes it."""
EXTRAS_YIELD_ANNOTATION = "kueue-usher.dev/extras-yield"
"""The `YIELDS_IN_LABEL` value of the blocks that this Workload's events have to wake."""
LOSSES_ANNOTATION = "kueue-usher.dev/losses"
"""How many executors were preempted and how many crashed, with the latest details."""
PREEMPTOR_ANNOTATION = "kueue-usher.dev/preemptor"
"""The UID of the job that the Workload was last preempted for, and then its kind and name."""
# The annotations of a Workload that belong to one admission, and last through a pause.
ADMISSION_ANNOTATIONS = (
    SLOTS_ANNOTATION,
    OVERSIZE_ANNOTATION,
    RETURNED_SLOTS_ANNOTATION,
    SLOT_SIZE_ANNOTATION,
    PROMOTED_ANNOTATION,
    EXTRAS_PRIORITY_ANNOTATION,
    EXTRAS_DUE_ANNOTATION,
)
# A Workload's annotations about one run. The placement record has the same key as its copy on the job.
RUN_ANNOTATIONS = (
    PLACEMENT_ANNOTATION,
    RELEASING_ANNOTATION,
    SUSPENDED_AT_ANNOTATION,
    EXCESS_ANNOTATION,
    *ADMISSION_ANNOTATIONS,
)

# Every key that Usher has ever had under its prefix. Keep a retired key, since old jobs still have it.
# A test searches the source for any key that is missing here.
OWN_KEYS = frozenset(
    [
        *USER_ANNOTATIONS,
        *MARK_LABELS,
        *MARK_ANNOTATIONS,
        *RUN_ANNOTATIONS,
        *SETTING_ANNOTATIONS,
        *(MANAGED_LABEL, FINISHED_LABEL, GUARANTEE_LABEL, RESERVED_PODS_LABEL, QUOTA_GATE),
        *(WORKLOAD_UID_ANNOTATION, QUEUED_AS_LABEL, QUEUEING_LABEL, HOLD_LABEL, USAGE_KEY),
        *(EXECUTOR_SIZES_ANNOTATION, MAX_PENDING_ANNOTATION, MAX_FAILURES_ANNOTATION),
        *(
            POD_ANNOTATION,
            SHAPE_ANNOTATION,
            USUAL_SIZE_ANNOTATION,
            SURPLUS_OF_ANNOTATION,
            CLAIMED_AT_ANNOTATION,
        ),
        *(JOB_PRIORITY_LABEL, PROMOTED_PRIORITY_LABEL, GRADE_LABEL, UNGATED_FOR_LABEL),
        *(YIELDS_IN_LABEL, YIELDED_FLAVORS_ANNOTATION, EXTRAS_YIELD_ANNOTATION),
        *(OWNER_LABEL, PRIORITY_SOURCE_ANNOTATION, LOSSES_ANNOTATION, PREEMPTOR_ANNOTATION),
        *(
            SHAPE_GENERATION_ANNOTATION,
            SIZED_FROM_ANNOTATION,
            SIZING_INPUTS_ANNOTATION,
            PLANNED_START_ANNOTATION,
        ),
        # These are on the objects of Usher's installation, and are defined where they are used.
        *(PREFIX + name for name in ("installed", "image-id", "kind", "kinds", "ungates", "job")),
        *(PREFIX + name for name in ("failure", "finished-jobs", "version", "settings")),
        *(PREFIX + name for name in ("retry", "fair-sharing-original", "fair-sharing-restart")),
    ]
)

FIELD_MANAGER = "usher"
SWEEP_LEASE = "usher-sweep"


class State(StrEnum):
    """The value of a job's state label."""

    WAITING = "Waiting"
    """The job cannot be queued yet, for example because its WorkloadPriorityClass does not exist. This may
    clear without an edit of the job."""
    SCHEDULING_FAILURE = "SchedulingFailure"
    """The job cannot be queued or started as it is written. Its message says what to change."""
    PENDING = "Pending"
    """The job's Workload is in Kueue's queue. Its message gives Kueue's reason for the wait."""
    RUNNING = "Running"
    """The job is unsuspended, whether or not it has pods yet."""
    STOPPING = "Stopping"
    """The job is being stopped, or has ended and still has pods. Its quota goes back once its operator has
    stopped and its pods are gone."""
    FINISHED = "Finished"
    """The job has succeeded or failed and its quota is free, or it was cancelled while it waited."""


class Reason(StrEnum):
    """The reason of a notice. Events, logs, the reasons annotation and the CLI all use these words."""

    # Something has happened. Each is a Normal Event.
    STARTED = "Started"
    """Kueue admitted the job, and Usher started it."""
    STOPPED = "Stopped"
    """Usher suspended the job, or deleted it if it is a driver pod. The message says why."""
    SUSPENDED = "Suspended"
    """The job was created unsuspended and had not started, so Usher suspended it in order to queue it."""
    FINISHED = "Finished"
    """The job succeeded or failed."""
    PRIORITY_UPDATED = "PriorityUpdated"
    """The job's Workload has a new priority."""
    EXECUTORS_PREEMPTED = "ExecutorsPreempted"
    """Kueue gave the quota of some of the job's extra executors to other jobs. The job runs on."""

    # Someone wants the job to wait, so these have no Event.
    DEACTIVATED = "Deactivated"
    """The job's Workload has `spec.active: false`, set by a person or by Kueue, so Kueue passes it over.
    `kueuectl resume workload` queues it again."""
    ADMISSION_GATED = "AdmissionGated"
    """The job has the annotation `kueue.x-k8s.io/admission-gated-by`. It is queued once that is removed."""

    # Something is wrong. Each is a Warning Event.
    SCHEDULING_FAILURE = "SchedulingFailure"
    """The job, or one of its executors, cannot be queued or started as it is written. For example, a setting
    is invalid, conflicts with the flavor that Kueue chose, or is refused by the API server."""
    WORKLOAD_PRIORITY_CLASS_NOT_FOUND = "WorkloadPriorityClassNotFound"
    """The WorkloadPriorityClass in the job's label `kueue.x-k8s.io/priority-class` does not exist. A new job
    waits until the class is created or the label is corrected, and a queued job keeps its priority."""
    PRIORITY_CLASS_NOT_FOUND = "PriorityClassNotFound"
    """The job's pods name a PriorityClass that does not exist, so they could not be created. Create the
    class, or correct `priorityClassName`."""
    PRIORITY_CLASS_UNREADABLE = "PriorityClassUnreadable"
    """RBAC forbids Usher to read priority classes. A new job that names a class waits, one that names none is
    queued with no priority, and a queued job keeps its priority."""
    PRIORITY_CLASS_FROZEN = "PriorityClassFrozen"
    """The job now asks for another priority class, but Kueue forbids that change while the job has quota. It
    applies once the quota is released; until then, you can edit `spec.priority` of the Workload."""
    RESOURCE_FLAVOR_NOT_FOUND = "ResourceFlavorNotFound"
    """Kueue admitted the job on a ResourceFlavor that no longer exists."""
    RUNTIME_CLASS_NOT_FOUND = "RuntimeClassNotFound"
    """The job's pods name a RuntimeClass that does not exist. The job waits until the class is created or its
    spec is corrected."""
    LIMIT_RANGE_VIOLATED = "LimitRangeViolated"
    """A LimitRange in the job's namespace would reject one of its pods. The job waits until the LimitRange or
    its spec changes."""
    SPARK_SETTINGS_UNREADABLE = "SparkSettingsUnreadable"
    """The ConfigMap that `spark-submit` creates for a driver pod is missing, or Usher may not read it. The
    driver waits, because the size of its executors is unknown."""
    POD_DEFAULTS_UNREADABLE = "PodDefaultsUnreadable"
    """RBAC forbids Usher to read LimitRanges or RuntimeClasses. The job is queued all the same, but Usher
    cannot show what it requests."""
    INCONSISTENT_METADATA = "InconsistentMetadata"
    """The job and its pods name different queues, priority classes or YuniKorn application IDs. The message
    says which one is used; with `USHER_METADATA_CONFLICTS=reject`, the job is not queued."""
    UNKNOWN_KEY = "UnknownKey"
    """The job or its pod templates have a label or annotation under `kueue-usher.dev/` that Usher does not
    know. The job is queued as if the key were not there."""
    SIZE_ESTIMATED = "SizeEstimated"
    """Some of the job's pods state no CPU or memory request, so their size was taken from their settings or
    from the namespace's defaults. Set requests on them."""
    NEWER_FORMAT = "NewerFormat"
    """A later release of Usher has written the job or its Workload, so this release leaves the job alone."""
    FOREIGN_WORKLOAD = "ForeignWorkload"
    """Another Kueue integration has made a Workload for the job, so Usher leaves the job alone. On an
    executor, it means that someone else's Workload has the name that Usher needs."""
    RUNNING_OUTSIDE_QUOTA = "RunningOutsideQuota"
    """The job was already running when Usher first saw it. It is left to finish, and uses no quota."""
    PODS_EXCEED_RESERVATION = "PodsExceedReservation"
    """The job's pods have requested more than its Workload reserves, as when a webhook adds a sidecar to the
    driver. The job runs on."""
    SLOTS_TOO_SMALL = "PlacesTooSmall"
    """The job's executors are larger than the slots reserved for them, as when a webhook adds a sidecar. They
    are charged at their real size, so some may have to wait for quota."""
    EXECUTORS_CRASHED = "ExecutorsCrashed"
    """Some of the job's executors have crashed. The message says how many, and how the last one exited."""
    EXECUTORS_KEEP_CRASHING = "ExecutorsKeepCrashing"
    """The job's executors and their replacements keep crashing, so Usher has failed its driver. The
    operator's restart policy then applies."""
    CLIENT_MODE_SETTINGS = "ClientModeSettings"
    """Kueue may preempt the executors of this client-mode session, and Usher cannot change its driver's
    settings. The message lists the Spark settings that the session needs in order to survive that."""

    @property
    def is_warning(self) -> bool:
        return self not in _NO_WARNINGS


_NO_WARNINGS = {
    *(Reason.STARTED, Reason.STOPPED, Reason.SUSPENDED, Reason.FINISHED, Reason.PRIORITY_UPDATED),
    *(Reason.EXECUTORS_PREEMPTED, Reason.DEACTIVATED, Reason.ADMISSION_GATED),
}


class Action(StrEnum):
    # On a job.
    MARK = "mark"
    NOTE_SIZES = "note-sizes"
    SUSPEND = "suspend"
    START = "start"
    STOP = "stop"
    STOP_PLAINLY = "stop-plainly"
    STOP_UNMARKED = "stop-unmarked"
    RESTORE = "restore"
    SUSPEND_FINISHED = "hold"
    LET_GO = "let-go"

    # On a Workload.
    CREATE_WORKLOAD = "create-workload"
    UPDATE_WORKLOAD = "update-workload"
    DELETE_WORKLOAD = "delete-workload"
    REMOVE_FINALIZER = "remove-finalizer"
    UPDATE_PRIORITY = "update-priority"
    KEEP_PRIORITY = "keep-priority"
    ACCEPT_SPEC = "accept-spec"
    RECORD_START = "record-start"
    RECORD_PLAN = "record-plan"
    BAR_START = "bar-start"
    ALLOW_START = "allow-start"
    NOTE_SUSPENSION = "note-hold"
    NOTE_EXCESS = "note-excess"
    NOTE_PREEMPTOR = "note-preemptor"
    NOTE_LOSS = "note-loss"
    ANNOUNCE_LOSSES = "announce-losses"
    NOTE_YIELDING = "note-yielding"
    SETTLE_PRIORITY = "settle-priority"
    FORGET_RUN = "forget-run"
    CLAIM_SLOT = "claim-place"
    FREE_SLOT = "free-place"
    RETURN_SLOTS = "return-places"
    PROMOTE = "promote"
    YIELD = "yield"
    STOP_YIELDING = "stop-yielding"

    # On a Workload's status.
    DEQUEUE = "dequeue"
    REQUEUE = "requeue"
    PODS_READY = "pods-ready"
    RELEASE = "release"
    RECLAIM = "reclaim"
    ALLOW_REACTIVATION = "allow-reactivation"
    FINISH = "finish"

    # On a job, or on the status of its Workload.
    COUNT_USAGE = "count-usage"

    # On a pod.
    UNGATE = "ungate"
    FAIL_DRIVER = "fail-driver"
    FENCE_POD = "fence-pod"
    DELETE_POD = "delete-pod"

    # An Event.
    WARN = "warn"

    # For fair sharing.
    COUNT_WRITE = "CountWrite"
    REPORT_READY = "ReportReady"
    FORGET_WRITES = "ForgetWrites"
    WRITE_CONFIG = "WriteConfig"
    RESTORE_CONFIG = "RestoreConfig"
    SETTLE_RESTART = "SettleRestart"
    RESTART_KUEUE = "RestartKueue"
