"""Turns a failed request into a `ClusterError`, with its cause and remedy in words."""

import json
import socket
import ssl
from collections.abc import Iterator
from typing import TypeVar

import urllib3

from usher_core.model import errors
from usher_core.model.manifest import Manifest, dig
from usher_core.model.text import clean

# Admission refusals arrive as 403, like those of RBAC, and differ only in their wording.
_ADMISSION_DENIALS = ("denied the request", "denied request")
_TERMINATING = "because it is being terminated"
# The refusals of etcd, and of the API server's client for it, arrive as 500.
_TOO_LARGE = ("request is too large", "trying to send message larger than max")
_CHECK_SERVER = "Check that the cluster is up, and that the kubeconfig's context names the right server."
_CHECK_NETWORK = "Try again, or check the network and the kubeconfig's server."
_Fault = TypeVar("_Fault", bound=BaseException)


def from_response(response: urllib3.BaseHTTPResponse, host: str) -> errors.ClusterError:
    """Return the error for an answer whose status is not a success."""
    status = _status_in(response)
    if status is None:
        # A proxy or another server has answered, or the API server does not serve that path.
        said = f"The server at {host} answered {response.status} {response.reason}."
        return from_status(response.status, said if response.status == 404 else f"{said} {_CHECK_SERVER}")
    error = from_status(response.status, str(status.get("message", "")))
    if isinstance(error, errors.Expired):
        error.token = dig(status, "metadata", "continue") or ""
    return error


def _status_in(response: urllib3.BaseHTTPResponse) -> Manifest | None:
    """Return the Status in which the API server explains an error, or None if the answer has none."""
    if not response.headers.get("Content-Type", "").startswith("application/json"):
        return None
    try:
        status = json.loads(response.data)
    except ValueError:
        return None
    return status if isinstance(status, dict) and status.get("message") else None


def from_connection(request: str, host: str, fault: Exception) -> errors.Unavailable:
    """Return the error, with a cause and a remedy, for a request that failed below HTTP."""
    causes = [*_causes(fault)]
    server = f"The API server at {host}"

    def first(kind: type[_Fault]) -> _Fault | None:
        return next((each for each in causes if isinstance(each, kind)), None)

    system = first(OSError)
    detail = clean((system.strerror or str(system)) if system else str(causes[-1]), 80).rstrip(".")
    if first(urllib3.exceptions.ProxyError):
        return errors.Unavailable(
            f"{server} cannot be reached through the proxy: {detail}.",
            "Check the kubeconfig's proxy-url, or HTTPS_PROXY and NO_PROXY.",
        )
    if untrusted := first(ssl.SSLCertVerificationError):
        return errors.Unavailable(
            f"The certificate of {host} is not trusted: {untrusted.verify_message.rstrip('.')}.",
            "Check the kubeconfig's server, certificate-authority and tls-server-name.",
        )
    if tls := first(ssl.SSLError):
        why = (getattr(tls, "reason", None) or "closed early").replace("_", " ").lower()
        return errors.Unavailable(
            f"The TLS connection to {host} failed: {why}.",
            "Check the scheme and port of the kubeconfig's server, and its client certificate.",
        )
    if first(socket.gaierror):
        return errors.Unavailable(
            f"The host name in {host} cannot be resolved.",
            "Check the kubeconfig's server, and your DNS or VPN.",
        )
    if first(ConnectionRefusedError):
        return errors.Unavailable(f"{server} refused the connection.", _CHECK_SERVER)
    if first(urllib3.exceptions.ReadTimeoutError):
        return errors.TimedOut(f"{server} timed out on {request}.", _CHECK_NETWORK)
    if first(TimeoutError):
        return errors.Unavailable(f"The connection to the API server at {host} timed out.", _CHECK_NETWORK)
    if first(urllib3.exceptions.ProtocolError):
        return errors.Unavailable(f"{server} gave no whole answer to {request}.", _CHECK_SERVER)
    return errors.Unavailable(f"{server} cannot be reached: {detail}.", _CHECK_NETWORK)


def _causes(fault: BaseException) -> Iterator[BaseException]:
    """Yield a fault and those that it wraps, outermost first. urllib3 nests them in three ways."""
    yield fault
    wrapped = (getattr(fault, "reason", None), *fault.args, fault.__cause__)
    if inner := next((each for each in wrapped if isinstance(each, BaseException)), None):
        yield from _causes(inner)


def from_status(status: int, message: str) -> errors.ClusterError:
    """Return the error of the right type for an HTTP status and the API server's message."""
    if status == 401:
        # A 401 may pass too, since a token that has just expired is read again.
        return errors.Unavailable(
            "The API server refused the credentials.", "Log in, or check the kubeconfig."
        )
    if status == 403 and "exceeded quota" in message:
        return errors.OverQuota(message)
    if status == 403 and _TERMINATING in message:
        return errors.NamespaceTerminating(message)
    if status == 413 or (status == 500 and any(phrase in message for phrase in _TOO_LARGE)):
        return errors.TooLarge(message)
    if status == 422 and message.startswith('Pod "'):
        # The further lines are a diff of its spec, with the values of its environment.
        message = message.partition("\n")[0]
    denied = status < 500 and any(denial in message for denial in _ADMISSION_DENIALS)
    if denied or status in (400, 422):
        return errors.Refused(message)
    by_status = {403: errors.Forbidden, 404: errors.NotFound, 409: errors.Conflict, 410: errors.Expired}
    return by_status.get(status, errors.Unavailable)(message)


def not_json(host: str) -> errors.Unavailable:
    """Return the error for a successful answer that is not in JSON."""
    cause = f"The server at {host} did not answer in JSON, as an API server would."
    return errors.Unavailable(cause, _CHECK_SERVER)
