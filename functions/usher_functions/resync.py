"""A PingSource says that it is time to sweep, or an earlier request handed on the rest of its work."""

from collections.abc import Sequence

from pydantic import ValidationError

from usher_core.engine.journal import Journal
from usher_core.model.resources import Resource
from usher_core.sweep.scope import Scope
from usher_functions import fair_sharing
from usher_functions.events import CONTINUE, PING, BadEvent, Event
from usher_functions.replies import UNMANAGED, Reply
from usher_functions.runtime import Context


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    if event.type not in (PING, CONTINUE):
        raise BadEvent(f"This function takes events of type {PING} and {CONTINUE}. Check the Trigger.")
    try:
        return _visit(context, _handed_on(event) or Scope(), journal)
    finally:
        if event.type == PING:
            fair_sharing.sweep(context, journal)


def fan_out(context: Context, event: Event, journal: Journal, resources: Sequence[Resource]) -> Reply:
    """Visits the jobs that depend on the event's object, which is of one of these resources."""
    scope = _handed_on(event) or Scope.around(event.ref(*resources))
    context.memory.answers.drop()
    return _visit(context, scope, journal) if scope else Reply(detail="No job can name it.")


def _handed_on(event: Event) -> Scope | None:
    try:
        return Scope.model_validate(event.data) if event.type == CONTINUE else None
    except ValidationError:
        raise BadEvent(f"The data is not what Usher puts into a {CONTINUE} event.") from None


def _visit(context: Context, scope: Scope, journal: Journal) -> Reply:
    if scope.namespace and not context.settings.manages(scope.namespace):
        return UNMANAGED
    # Imported here, so that the job whose event caused a cold start does not wait for it.
    from usher_core.sweep.run import sweep

    return Reply.to_sweep(sweep(context.reconciler(journal), context.kinds, context.settings, scope))
