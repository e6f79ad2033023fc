"""A place to stand between Usher and the API server, below the code that interprets HTTP statuses."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from io import BytesIO
from types import SimpleNamespace
from urllib.parse import urlsplit

import urllib3

from usher_core.client.cluster import Cluster


class Crash(BaseException):
    """The process dies: no `except Exception` gets to tidy up."""


@dataclass(frozen=True)
class Call:
    method: str
    plural: str
    name: str
    body: dict | None
    query: str

    @classmethod
    def to(cls, method, url, body):
        parts = urlsplit(url).path.split("/")
        parts = parts[3:] if parts[1] == "api" else parts[4:]
        plural, name, *_ = [*(parts[2:] if parts[0] == "namespaces" and parts[2:] else parts), ""]
        return cls(method, plural, name, body, urlsplit(url).query)

    @property
    def writes(self):
        return self.method != "GET"

    def __str__(self):
        return f"{self.method} {self.plural}"


class PromptCluster(Cluster):
    """As if the API server's cache never lagged, so that a test need not wait for it after each write."""

    def pages(self, *arguments, **options):
        return super().pages(*arguments, **options | {"cached": False})


class TappedCluster(PromptCluster):
    """Hands each request to `tap(call, send)`, which returns the HTTP response or raises."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tap = lambda _, send: send()
        request = self._rest.request

        def tapped(method, url, headers, body, *options):
            def send():
                return request(method, url, headers, body, *options).response

            # The tap may have read the body, and a list is read as a stream.
            seen = self.tap(Call.to(method, url, body), send)
            unread = urllib3.HTTPResponse(
                BytesIO(seen.data), seen.headers, seen.status, preload_content=False
            )
            return SimpleNamespace(response=unread)

        self._rest.request = tapped


def answer(status, **fields):
    def fault(_):
        body = json.dumps({"kind": "Status", "code": status, "message": HTTPStatus(status).phrase, **fields})
        return urllib3.HTTPResponse(BytesIO(body.encode()), {"Content-Type": "application/json"}, status)

    return fault


def time_out(_):
    raise urllib3.exceptions.ReadTimeoutError(None, "", "Read timed out.")


def lose_the_answer(send):
    send().drain_conn()
    time_out(send)


def crash(send):
    send().drain_conn()
    raise Crash


def stall(meanwhile):
    def fault(send):
        meanwhile()
        return send()

    return fault


ERRORS = {
    "timeout": time_out,
    **{str(status): answer(status) for status in (500, 429, 409, 403)},
    "lost answer": lose_the_answer,
}
