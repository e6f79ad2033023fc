"""The reasons that are stored on a job, and their Events. The tests play Kueue."""

from usher_core.model import names


def test_one_cause_is_one_event_and_one_log_warning(ns, usher, steps, caplog):
    steps.started(annotations={names.QUEUE_LABEL: "other"})
    usher.sweep()
    [event] = ns.events(type_="Warning")
    assert event["reason"] == "InconsistentMetadata"
    assert [record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [
        event["message"]
    ]


def test_garbled_reasons_are_written_again_with_no_second_event(ns, usher):
    usher.notify(ns.submit(priority="absent"))
    assert usher.notify(ns.annotate(names.REASONS_ANNOTATION, "[{")) == 204
    assert ns.reasons() == ns.warnings() == ["WorkloadPriorityClassNotFound"]
    assert usher.writes_during(usher.sweep) == []
