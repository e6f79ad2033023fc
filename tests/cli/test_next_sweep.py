"""When `explain` expects the next sweep."""

from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from usher_cli.commands.explain import next_sweep
from usher_core.rules.steps import Absent

NOW = datetime(2030, 1, 1, 23, 57, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("schedule", "want"),
    [
        ("*/2 * * * *", "at 23:58 UTC"),
        ("* * * * *", "at 23:58 UTC"),
        ("*/7 * * * *", "at 00:00 UTC"),
        ("0 9 * * 1", "'0 9 * * 1'"),
        (None, "within 2 minutes"),
    ],
)
def test_it_follows_the_schedule_if_the_user_may_read_that(schedule, want):
    source = {"spec": {"schedule": schedule}} if schedule else Absent.FORBIDDEN
    assert want in next_sweep.remedy(SimpleNamespace(get=lambda _: source), NOW)


def test_the_default_is_the_shipped_schedule():
    shipped = (Path(__file__).parents[2] / "deploy/knative/base/sweep.yaml").read_text()
    assert f"*/{next_sweep.DEFAULT_MINUTES} * * * *" in shipped
