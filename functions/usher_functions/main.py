"""Sets up the process, and defines the targets that functions-framework can serve.

The targets are HTTP functions, because a CloudEvent function cannot choose its reply.
"""

from contextlib import suppress

import functions_framework
from flask import Request, Response

from usher_functions.imports import fast_imports

with fast_imports():
    from usher_core.client.cluster import Cluster
    from usher_core.fair_sharing.names import POLICIES
    from usher_core.model.errors import ClusterError, NotConfigured
    from usher_core.model.resources import PODS, WORKLOADS
    from usher_core.model.settings import InvalidSettings
    from usher_functions import logs, telemetry
    from usher_functions.context import Context
    from usher_functions.events import CONTINUE, PING
    from usher_functions.handler import handle, handle_any
    from usher_functions.subscriptions import CLASSES, POD_DEFAULTS, resources_for

logs.configure()
try:
    # Failing here keeps a misconfigured revision from ever taking traffic.
    _context = Context.from_environment()
except (InvalidSettings, NotConfigured) as fault:
    logs.log.error("%s", fault)
    raise SystemExit(1) from None
_context = _context.observed_by(telemetry.start(resources_for(_context.kinds)))
if _context.settings.source_tokens:
    # A new installation's sources get their tokens now, so that its first events are not refused. The
    # client is a separate one, since the server forks and must share no connection.
    with suppress(ClusterError):
        _client = Cluster.from_environment(_context.settings.api_timeout_seconds)
        _context.source_tokens.refresh(_client, _context.settings.system_namespace)


@functions_framework.http
def on_event(request: Request) -> Response:
    return handle_any(_context, request)


@functions_framework.http
def on_application(request: Request) -> Response:
    return handle(_context, request, [kind.resource for kind in _context.kinds])


@functions_framework.http
def on_workload(request: Request) -> Response:
    return handle(_context, request, [WORKLOADS])


@functions_framework.http
def on_pod(request: Request) -> Response:
    return handle(_context, request, [PODS])


@functions_framework.http
def on_priority_class(request: Request) -> Response:
    return handle(_context, request, CLASSES, types=[CONTINUE])


@functions_framework.http
def on_pod_defaults(request: Request) -> Response:
    return handle(_context, request, POD_DEFAULTS, types=[CONTINUE])


@functions_framework.http
def on_fair_sharing(request: Request) -> Response:
    return handle(_context, request, [POLICIES])


@functions_framework.http
def on_resync(request: Request) -> Response:
    return handle(_context, request, [], types=[PING, CONTINUE])
