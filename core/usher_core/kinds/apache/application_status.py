"""What the states of an Apache SparkApplication mean."""

from collections.abc import Mapping
from enum import StrEnum

from usher_core.kinds.apache import STATE_PATH, SUSPEND_FIELD
from usher_core.model.kind import Phase, Progress, StateField
from usher_core.model.manifest import Manifest, dig


class _State(StrEnum):
    NEW = ""
    SUBMITTED = "Submitted"
    SUSPENDED = "Suspended"
    SCHEDULED_TO_RESTART = "ScheduledToRestart"
    DRIVER_REQUESTED = "DriverRequested"
    DRIVER_STARTED = "DriverStarted"
    INITIALIZED_BELOW_THRESHOLD = "InitializedBelowThresholdExecutors"
    RUNNING_HEALTHY = "RunningHealthy"
    RUNNING_WITH_PARTIAL_CAPACITY = "RunningWithPartialCapacity"
    RUNNING_BELOW_THRESHOLD = "RunningWithBelowThresholdExecutors"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    SCHEDULING_FAILURE = "SchedulingFailure"
    DRIVER_EVICTED = "DriverEvicted"
    DRIVER_START_TIMED_OUT = "DriverStartTimedOut"
    DRIVER_READY_TIMED_OUT = "DriverReadyTimedOut"
    EXECUTORS_START_TIMED_OUT = "ExecutorsStartTimedOut"
    RESOURCE_RELEASED = "ResourceReleased"
    TERMINATED_WITHOUT_RELEASE = "TerminatedWithoutReleaseResources"
    UNKNOWN = "Unknown"
    """The operator's Unknown, and any state that is not listed here, such as a newer operator's."""

    @classmethod
    def _missing_(cls, value: object) -> "_State":
        return cls.UNKNOWN


# Succeeded and Failed are not terminal, since the operator may restart the application after them.
STATE_FIELD = StateField(STATE_PATH, (_State.RESOURCE_RELEASED, _State.TERMINATED_WITHOUT_RELEASE))
_IDLE = {_State.NEW, _State.SUBMITTED, _State.SUSPENDED}
_DRIVER_EXITED = {_State.SUCCEEDED, _State.FAILED}
_ATTEMPT_ENDED = _DRIVER_EXITED | {
    _State.SCHEDULING_FAILURE,
    _State.DRIVER_EVICTED,
    _State.DRIVER_START_TIMED_OUT,
    _State.DRIVER_READY_TIMED_OUT,
    _State.EXECUTORS_START_TIMED_OUT,
}
_RUNNING_SHORT = {_State.RUNNING_WITH_PARTIAL_CAPACITY, _State.RUNNING_BELOW_THRESHOLD}
_PODS_MISSING = _RUNNING_SHORT | {
    _State.SCHEDULED_TO_RESTART,
    _State.DRIVER_REQUESTED,
    _State.DRIVER_STARTED,
    _State.INITIALIZED_BELOW_THRESHOLD,
}


def progress(job: Manifest) -> Progress:
    reported = STATE_FIELD.read(job)
    state = _State(reported)
    return Progress(
        suspended=SUSPEND_FIELD.is_suspended(job),
        phase=_phase(job, state),
        operator_state=reported,
        degraded=state in _PODS_MISSING or state in _ATTEMPT_ENDED,
        starting=state in (_State.SUBMITTED, _State.SCHEDULED_TO_RESTART),
        # After a timeout the operator may retain a driver that still runs.
        pods_may_return=state in STATE_FIELD.terminal and _outcome(job) not in _DRIVER_EXITED,
    )


def reports_running(job: Manifest) -> bool:
    return _State(STATE_FIELD.read(job)) in (_State.RUNNING_HEALTHY, *_RUNNING_SHORT)


def _phase(job: Manifest, state: _State) -> Phase:
    if state in _IDLE:
        return Phase.IDLE
    if state is _State.SCHEDULED_TO_RESTART:
        return Phase.RESTARTING
    if state not in STATE_FIELD.terminal:
        # An attempt that ended may still restart, and a state of a newer operator may have pods.
        return Phase.ACTIVE
    return Phase.SUCCEEDED if _outcome(job) is _State.SUCCEEDED else Phase.FAILED


def _outcome(job: Manifest) -> _State:
    return next(
        (past for past in map(_State, _past_states(job)) if past not in STATE_FIELD.terminal), _State.UNKNOWN
    )


def _past_states(job: Manifest) -> list[str]:
    """Return the states in the application's history, newest first."""
    history = dig(job, "status", "stateTransitionHistory")
    if not isinstance(history, Mapping):
        return []
    # The keys are numbers written as text, where "10" would sort before "9".
    keys = sorted((key for key in history if str(key).isdecimal()), key=lambda key: (len(str(key)), str(key)))
    return [_summary(history[key]) for key in reversed(keys)]


def _summary(state: object) -> str:
    summary = dig(state, STATE_PATH[-1])
    return summary if isinstance(summary, str) else ""
