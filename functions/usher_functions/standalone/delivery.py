"""Sends CloudEvents to a function over HTTP, in binary mode as Knative does."""

import json
import string
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

import urllib3

from usher_functions.standalone.events import Event

NO_ANSWER = 0
# Knative Serving's default limit on a request.
_TIMEOUT = urllib3.Timeout(connect=5, read=300)
_SAFE_IN_HEADERS = "".join(set(string.punctuation) - set('"%'))


@dataclass(frozen=True, slots=True)
class Message:
    headers: dict[str, str]
    body: bytes

    @classmethod
    def of(cls, event: Event) -> Self:
        headers = {
            f"ce-{name}": quote(str(value), _SAFE_IN_HEADERS, errors="replace")
            for name, value in event.items()
            if name not in ("data", "data_base64", "datacontenttype")
        }
        if event.get("data") is None:
            return cls(headers, b"")
        body = json.dumps(event["data"], separators=(",", ":")).encode()
        return cls({**headers, "content-type": "application/json"}, body)

    def __str__(self) -> str:
        return f"{self.headers.get('ce-type')} {self.headers.get('ce-subject', '')}".strip()


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    reply: Message | None = None
    """An event that the function wants delivered next."""

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def worth_retrying(self) -> bool:
        """The answers that Knative's Broker retries."""
        return self.status in (NO_ANSWER, 404, 408, 409, 429) or self.status >= 500

    def __str__(self) -> str:
        return "no answer" if self.status == NO_ANSWER else f"HTTP {self.status}"


class Sink:
    """Kept-alive connections to one function. Safe to share between threads."""

    def __init__(self, url: str, connections: int = 1) -> None:
        self._pool = urllib3.connection_from_url(url, maxsize=connections, timeout=_TIMEOUT, retries=False)

    def send(self, message: Message) -> Answer:
        try:
            response = self._pool.urlopen("POST", "/", message.body, message.headers, redirect=False)
        except urllib3.exceptions.HTTPError:
            return Answer(NO_ANSWER)
        if response.status != 200 or "ce-id" not in response.headers:
            return Answer(response.status)
        headers = {name.lower(): value for name, value in response.headers.items()}
        kept = {name: value for name, value in headers.items() if name.startswith(("ce-", "content-type"))}
        return Answer(response.status, Message(kept, response.data))

    def close(self) -> None:
        self._pool.close()
