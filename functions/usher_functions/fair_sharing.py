"""The FairSharingPolicy was added, changed or deleted."""

from usher_core.engine.journal import Journal
from usher_core.fair_sharing.names import POLICIES
from usher_core.model.errors import Forbidden, NotFound
from usher_core.rules.steps import Done
from usher_functions.events import Event
from usher_functions.logs import log
from usher_functions.replies import Reply
from usher_functions.runtime import Context

RESOURCES = (POLICIES,)


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    event.ref(*RESOURCES)
    return Reply.to_reconcile(_reconcile(context, journal))


def sweep(context: Context, journal: Journal) -> None:
    """Never raises: a redelivered ping would sweep every job again, and the next ping will do."""
    try:
        if _is_installed(context):
            _reconcile(context, journal)
    except Exception:
        log.exception("The sweep could not reconcile fair sharing.")


def _is_installed(context: Context) -> bool:
    """An empty list counts, since a deleted policy may have left something to restore."""
    try:
        next(context.cluster.pages(POLICIES))
    except (Forbidden, NotFound):
        return False
    return True


def _reconcile(context: Context, journal: Journal) -> Done:
    # Imported here, so that installations without the component do not load it at each cold start.
    from usher_core.fair_sharing.reconcile import reconcile

    return reconcile(context.cluster, context.settings, journal)
