"""Reads the status that the Apache Spark operator writes, whatever JSON it contains."""

from collections.abc import Mapping

from usher_core.model.manifest import Manifest, dig


def current_state(job: Manifest) -> str:
    return _summary(dig(job, "status", "currentState"))


def past_states(job: Manifest) -> list[str]:
    """Return the states in the application's history, newest first."""
    history = dig(job, "status", "stateTransitionHistory")
    if not isinstance(history, Mapping):
        return []
    # The keys are numbers written as text, where "10" would sort before "9".
    keys = sorted((key for key in history if str(key).isdecimal()), key=lambda key: (len(str(key)), str(key)))
    return [_summary(history[key]) for key in reversed(keys)]


def _summary(state: object) -> str:
    summary = dig(state, "currentStateSummary")
    return summary if isinstance(summary, str) else ""
