"""Refuses a stranger's request before its body is read.

An event must have the token of one of Usher's sources. Where Knative signs its requests, the sender must
also be a ServiceAccount that `USHER_SENDERS` names. With neither setting, only this machine may send.
"""

import time
from functools import lru_cache
from io import BytesIO
from ipaddress import ip_address

from flask import Request

from usher_core.client.cluster import Cluster
from usher_core.model.manifest import dig
from usher_core.model.resources import Resource
from usher_core.model.settings import Settings
from usher_functions.source_tokens import HEADER, REMEMBERED_SECONDS, SourceTokens

AUDIENCE = "kueue-usher.dev"
"""The audience of a token for Usher.

It is not the API server's, so such a token opens nothing else, and a pod's usual token is refused here.
"""
TOKEN_REVIEWS = Resource("authentication.k8s.io", "v1", "TokenReview", "tokenreviews", namespaced=False)

# Knative has one token for each Trigger in each replica of its filter.
_REMEMBERED_TOKENS = 256


class UnknownSender(Exception):
    """The request is not from one of Usher's sources. The text is for the log, and quotes no token."""


def authenticate(cluster: Cluster, settings: Settings, tokens: SourceTokens, request: Request) -> None:
    """Raise `UnknownSender` for a stranger's request, or `ClusterError` if the API server cannot tell."""
    # The body is hidden until the sender is known. After a refusal, functions-framework would read it all.
    body, request.stream = request.stream, BytesIO()
    if settings.senders:
        _require_sender(cluster, settings, request)
    elif not (settings.source_tokens or _is_local(request)):
        raise UnknownSender("The request is from another machine. Set USHER_SOURCE_TOKENS or USHER_SENDERS.")
    token = request.headers.get(HEADER, "")
    if settings.source_tokens and not tokens.accepts(cluster, settings.system_namespace, token):
        raise UnknownSender(
            "The event lacks the token of one of Usher's sources. If a new source sent it, the next sweep "
            "makes up for it. If this lasts, run `usher doctor`."
        )
    request.stream = body


def _is_local(request: Request) -> bool:
    """Return whether the request came over loopback, or over no network at all."""
    # Knative's proxy passes on anyone's request from loopback, and adds this header.
    if "X-Forwarded-For" in request.headers:
        return False
    return not request.remote_addr or ip_address(request.remote_addr.removeprefix("::ffff:")).is_loopback


def _require_sender(cluster: Cluster, settings: Settings, request: Request) -> None:
    credentials = request.authorization
    if not (credentials and credentials.type == "bearer" and credentials.token):
        raise UnknownSender(
            "The request has no bearer token. If Knative sent it, run `usher install` again: "
            "its Trigger has no audience, or authentication-oidc is off."
        )
    user = _user_of(cluster, credentials.token, int(time.monotonic() // REMEMBERED_SECONDS))
    if user not in {f"system:serviceaccount:{settings.system_namespace}:{name}" for name in settings.senders}:
        raise UnknownSender(f"{user} is not among USHER_SENDERS.")


@lru_cache(_REMEMBERED_TOKENS)
def _user_of(cluster: Cluster, token: str, period: int) -> str:
    """Return the user that the token belongs to, by a TokenReview.

    The answer is cached for one `period`. A refusal is not cached, so made-up tokens displace no real ones.
    """
    review = {"metadata": {}, "spec": {"token": token, "audiences": [AUDIENCE]}}
    status = cluster.create(TOKEN_REVIEWS, review).get("status")
    if not dig(status, "authenticated") or AUDIENCE not in (dig(status, "audiences") or ()):
        raise UnknownSender(f"The token is not valid for the audience {AUDIENCE}.")
    return str(dig(status, "user", "username"))
