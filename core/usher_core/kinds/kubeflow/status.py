"""Reads the status that the operator writes, whatever JSON it contains."""

from collections.abc import Mapping
from enum import StrEnum

from usher_core.model.kind import Phase, Progress, StateField, SuspendField
from usher_core.model.manifest import Manifest, dig


class _State(StrEnum):
    NEW = ""
    SUBMITTED = "SUBMITTED"
    SUBMISSION_FAILED = "SUBMISSION_FAILED"
    RUNNING = "RUNNING"
    SUCCEEDING = "SUCCEEDING"
    FAILING = "FAILING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    INVALIDATING = "INVALIDATING"
    PENDING_RERUN = "PENDING_RERUN"
    SUSPENDING = "SUSPENDING"
    SUSPENDED = "SUSPENDED"
    RESUMING = "RESUMING"
    UNKNOWN = "UNKNOWN"
    """The operator's UNKNOWN, and any state that is not listed here, such as a newer operator's."""

    @classmethod
    def _missing_(cls, value: object) -> "_State":
        return cls.UNKNOWN


class _ExecutorState(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    UNKNOWN = "UNKNOWN"
    """Spark deleted the executor's pod before the operator saw it end."""


SUSPEND_FIELD = SuspendField(("spec", "suspend"))
# After SUCCEEDING, FAILING or SUBMISSION_FAILED, the operator may still restart the application.
_ENDINGS = {_State.COMPLETED: Phase.SUCCEEDED, _State.FAILED: Phase.FAILED}
STATE_FIELD = StateField(("status", "applicationState", "state"), terminal=tuple(_ENDINGS))
# In these states the operator may be running spark-submit, whose outcome it writes with the resource version
# from before. After a conflict it finds its own driver, takes that for the last run's, and waits for good.
_MAY_BE_SUBMITTING = {
    _State.NEW,
    _State.SUBMISSION_FAILED,
    _State.FAILING,
    _State.INVALIDATING,
    _State.PENDING_RERUN,
    _State.SUSPENDING,
    _State.SUSPENDED,
    _State.RESUMING,
}
# The limit in the restart policy, and the counter in the status that the operator compares with it.
_RETRIES = {
    _State.FAILING: ("onFailureRetries", "executionAttempts"),
    _State.SUBMISSION_FAILED: ("onSubmissionFailureRetries", "submissionAttempts"),
}


def progress(job: Manifest) -> Progress:
    reported = STATE_FIELD.read(job)
    state, suspended = _State(reported), SUSPEND_FIELD.is_suspended(job)
    return Progress(
        suspended=suspended,
        phase=_phase(job, state, suspended),
        operator_state=reported,
        degraded=state is not _State.RUNNING or _lacks_executors(job),
        reruns_on_edit=True,
        submitting=not suspended and state in _MAY_BE_SUBMITTING,
        starting=state is _State.NEW,
        # The operator leaves SUSPENDED before it submits, by a guarded write that a suspension defeats.
        suspension_confirmed=suspended and state is _State.SUSPENDED,
    )


def _phase(job: Manifest, state: _State, suspended: bool) -> Phase:
    match state:
        case _State.NEW | _State.SUSPENDED:
            # The operator reports SUSPENDED without waiting for the pods to end.
            return Phase.IDLE
        case _State.SUBMITTED | _State.RUNNING | _State.SUSPENDING | _State.UNKNOWN:
            return Phase.ACTIVE
        case _State.INVALIDATING | _State.PENDING_RERUN | _State.RESUMING:
            return _phase_before_submission(job, state, suspended)
        case _State.FAILING | _State.SUBMISSION_FAILED:
            # Without a retry, FAILED follows at once. Before one, the state lasts for the whole backoff.
            retries = _will_retry(job, *_RETRIES[state])
            return _phase_before_submission(job, state, suspended) if retries else Phase.CONCLUDING
        case _State.SUCCEEDING:
            return Phase.CONCLUDING
        case _State.COMPLETED | _State.FAILED:
            return _ENDINGS[state]


def _phase_before_submission(job: Manifest, state: _State, suspended: bool) -> Phase:
    if suspended:
        # A spark-submit that began before the suspension may still create a driver. SUSPENDED rules that out.
        return Phase.ACTIVE
    # An edit discards the run, and its counters a moment later.
    has_begun = state is not _State.INVALIDATING and _count(job, "submissionAttempts") > 0
    return Phase.RESTARTING if has_begun else Phase.IDLE


def _will_retry(job: Manifest, limit: str, counter: str) -> bool:
    policy, retries = (dig(job, "spec", "restartPolicy", key) for key in ("type", limit))
    if policy == "OnFailure":
        return isinstance(retries, int) and _count(job, counter) <= retries
    return bool(policy == "Always")


def executors_ran(job: Manifest) -> bool:
    ran = (_ExecutorState.RUNNING, _ExecutorState.COMPLETED, _ExecutorState.UNKNOWN)
    return any(state in ran for state in _executor_states(job))


def _lacks_executors(job: Manifest) -> bool:
    """Return whether an executor is pending, or one failed and none runs. Failures stay listed for good."""
    states = _executor_states(job)
    lost = _ExecutorState.FAILED in states and _ExecutorState.RUNNING not in states
    return lost or _ExecutorState.PENDING in states


def _executor_states(job: Manifest) -> list[object]:
    by_pod = dig(job, "status", "executorState")
    return list(by_pod.values()) if isinstance(by_pod, Mapping) else []


def _count(job: Manifest, counter: str) -> int:
    value = dig(job, "status", counter)
    return value if isinstance(value, int) else 0
