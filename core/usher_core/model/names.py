"""Every label, annotation, state, reason and log word that other programs may rely on."""

from enum import StrEnum

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"
MAX_EXEC_TIME_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
PREBUILT_WORKLOAD_KEY = "kueue.x-k8s.io/prebuilt-workload-name"
ADMISSION_GATES_ANNOTATION = "kueue.x-k8s.io/admission-gated-by"
DEFAULT_PRIORITY_CLASS = "default"
JOB_UID_LABEL = "kueue.x-k8s.io/job-uid"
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
EXECUTORS_ANNOTATION = "kueue-usher.dev/executors"
# The shipped description of Argo's Workflows reads the budget.
BUDGET_ANNOTATION = "kueue-usher.dev/budget"
USER_ANNOTATIONS = (MIN_EXECUTORS_ANNOTATION, EXECUTORS_ANNOTATION, BUDGET_ANNOTATION)

# Written by Usher, on a job. Tenants can edit them, so none may justify a start.
STATE_LABEL = "kueue-usher.dev/state"
AWAITS_LABEL = "kueue-usher.dev/awaits"
FENCE_LABEL = "kueue-usher.dev/fence"
MESSAGE_ANNOTATION = "kueue-usher.dev/message"
REASONS_ANNOTATION = "kueue-usher.dev/reasons"
REQUESTS_ANNOTATION = "kueue-usher.dev/requests"
REQUESTS_BASIS_ANNOTATION = "kueue-usher.dev/requests-basis"
PLACEMENT_ANNOTATION = "kueue-usher.dev/placement"
PLANNED_START_ANNOTATION = "kueue-usher.dev/planned-start"
LOST_PLACEMENTS_ANNOTATION = "kueue-usher.dev/lost-placements"
MEASURED_SIZE_ANNOTATION = "kueue-usher.dev/measured-size"
FAILED_START_ANNOTATION = "kueue-usher.dev/failed-start"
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
# On the Workload of a job that has ended, once nothing is left to do for it. A sweep selects by it.
FINISHED_LABEL = "kueue-usher.dev/finished"
# On an elastic executor and on a block of extras: the name of their job's Workload.
GUARANTEE_LABEL = "kueue-usher.dev/guarantee"
# On a SparkCluster's pods: how many of their StatefulSet have quota. Kueue claims any further one.
RESERVED_PODS_LABEL = "kueue-usher.dev/reserved-pods"
# An elastic executor has this scheduling gate until it has quota.
QUOTA_GATE = "kueue-usher.dev/quota"
# On an ungated executor: the name of the guarantee or the block that it was ungated for.
UNGATED_FOR_LABEL = "kueue-usher.dev/ungated-for"
# On an executor that was ungated as an extra: its block's UID, since the name can be used again, and its own.
WORKLOAD_UID_ANNOTATION = "kueue-usher.dev/workload-uid"

# Written by the admission policy, on a Spark pod that belongs to no application that Usher queues.
QUEUED_AS_LABEL = "kueue-usher.dev/queued-as"
QUEUED_AS_DRIVER = "driver"
# The guarantee label of an executor whose driver is not queued. No Workload of Usher's has this name.
NO_GUARANTEE = "none"

# Written by Usher, on a driver pod that is a job.
EXECUTOR_SIZES_ANNOTATION = "kueue-usher.dev/executor-sizes"
# Each holds one `key=value` for Spark. The admission policy gives a driver as many `--conf` arguments.
SETTING_ANNOTATIONS = tuple(f"kueue-usher.dev/spark-setting-{number}" for number in range(1, 17))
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
# The executor that the block was sized from.
POD_ANNOTATION = "kueue-usher.dev/pod"
SHAPE_ANNOTATION = "kueue-usher.dev/shape"
USUAL_SIZE_ANNOTATION = "kueue-usher.dev/usual-size"
SURPLUS_OF_ANNOTATION = "kueue-usher.dev/surplus-of"
CLAIMED_AT_ANNOTATION = "kueue-usher.dev/claimed-at"
# A block has its job's priority in one of these labels: the second if the block has that priority itself.
JOB_PRIORITY_LABEL = "kueue-usher.dev/job-priority"
PROMOTED_PRIORITY_LABEL = "kueue-usher.dev/promoted-priority"
GRADE_LABEL = "kueue-usher.dev/grade"
# These two are on a block that leaves its queue's quota to a waiting job.
YIELDS_IN_LABEL = "kueue-usher.dev/yields-in"
YIELDED_FLAVORS_ANNOTATION = "kueue-usher.dev/yielded-flavors"

# Written by Usher, on a Workload.
OWNER_LABEL = "kueue-usher.dev/owner"
PRIORITY_SOURCE_ANNOTATION = "kueue-usher.dev/priority-source"
SHAPE_GENERATION_ANNOTATION = "kueue-usher.dev/shape-generation"
SIZED_FROM_ANNOTATION = "kueue-usher.dev/sized-from"
SIZING_INPUTS_ANNOTATION = "kueue-usher.dev/sizing-inputs"
RELEASING_ANNOTATION = "kueue-usher.dev/releasing"
SUSPENDED_AT_ANNOTATION = "kueue-usher.dev/held-at"
EXCESS_ANNOTATION = "kueue-usher.dev/excess"
SLOTS_ANNOTATION = "kueue-usher.dev/places"
OVERSIZE_ANNOTATION = "kueue-usher.dev/oversize"
RETURNED_SLOTS_ANNOTATION = "kueue-usher.dev/returned-places"
SLOT_SIZE_ANNOTATION = "kueue-usher.dev/place-size"
PROMOTED_ANNOTATION = "kueue-usher.dev/promoted"
EXTRAS_PRIORITY_ANNOTATION = "kueue-usher.dev/extras-priority"
EXTRAS_DUE_ANNOTATION = "kueue-usher.dev/extras-due"
EXTRAS_YIELD_ANNOTATION = "kueue-usher.dev/extras-yield"
LOSSES_ANNOTATION = "kueue-usher.dev/losses"
PREEMPTOR_ANNOTATION = "kueue-usher.dev/preemptor"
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
