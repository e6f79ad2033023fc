"""Tells the user when the next sweep will take a step that Usher has missed."""

import re
from datetime import datetime, timedelta

from usher_cli.inspection.user_client import UserClient
from usher_cli.installation.deployed import NAMESPACE
from usher_core.model.manifest import dig
from usher_core.model.resources import Ref, Resource
from usher_core.rules.steps import Absent

DEFAULT_MINUTES = 2

_SWEEP = Ref(Resource("sources.knative.dev", "v1", "PingSource", "pingsources"), NAMESPACE, "sweep")
_EVERY_FEW_MINUTES = re.compile(r"\*(?:/([1-9]\d?))? \* \* \* \*")


def remedy(client: UserClient, now: datetime) -> str:
    return (
        f"That takes seconds, unless an event was lost. Then the next sweep does it, {_when(client, now)}. "
        "If it takes longer, Usher is down or not installed: run `usher doctor`."
    )


def _when(client: UserClient, now: datetime) -> str:
    source = client.get(_SWEEP)
    if isinstance(source, Absent):
        return f"by default within {DEFAULT_MINUTES} minutes"
    schedule = str(dig(source, "spec", "schedule"))
    if not (match := _EVERY_FEW_MINUTES.fullmatch(schedule)):
        return f"on the schedule {schedule!r}"
    step = int(match[1] or 1)
    # Cron starts counting again at each full hour.
    minutes = min((now.minute // step + 1) * step, 60)
    return f"at {now.replace(minute=0) + timedelta(minutes=minutes):%H:%M} UTC"
