"""Reads which requests a user made from the API server's own audit log."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from usher_cli.sandbox.process import poll
from usher_core.model.manifest import Manifest, dig

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}
_ARRIVED = "RequestReceived"
_ANSWER_SECONDS = 10


@dataclass(frozen=True)
class AuditedRequest:
    """One request to the API server. Parts that it lacks are empty, and `code` is 0 until it is answered."""

    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int
    uri: str


class AuditLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / "audit.log"
        self._policy = directory / "audit-policy.json"
        self._path.touch()
        self._policy.write_text(json.dumps(_POLICY))

    @property
    def flags(self) -> list[str]:
        return [
            f"--audit-policy-file={self._policy}",
            f"--audit-log-path={self._path}",
            "--audit-log-mode=blocking",
            # The log must not rotate, as it does by default at 100 MB, since that would void every mark.
            "--audit-log-maxsize=1000000",
        ]

    def mark(self) -> int:
        return self._path.stat().st_size

    def requests(self, user: str, since: int) -> list[AuditedRequest]:
        """Return the user's requests that arrived between the mark and now, in order of arrival.

        An arrival is logged before the request is served, so none that has returned can be missing. Its
        outcome may be logged just after the client has it, and is waited for.
        """
        latest: dict[str, Manifest] = {}
        until = self.mark()
        position = since

        def all_answered() -> bool:
            nonlocal position
            for end, event in self._events_after(position):
                position = end
                is_new = event["stage"] == _ARRIVED and end <= until and event["user"].get("username") == user
                if is_new or event["auditID"] in latest:
                    latest[event["auditID"]] = event
            return all(event["stage"] != _ARRIVED for event in latest.values())

        poll(all_answered, _ANSWER_SECONDS)
        return [_request(event) for event in latest.values()]

    def _events_after(self, offset: int) -> Iterator[tuple[int, Manifest]]:
        """Yield each whole line after the offset, parsed, with its end. A mark may fall inside a line."""
        with self._path.open("rb") as log:
            if offset:
                log.seek(offset - 1)
                log.readline()
            while (line := log.readline()).endswith(b"\n"):
                yield log.tell(), json.loads(line)


def _request(event: Manifest) -> AuditedRequest:
    target = event.get("objectRef", {})
    return AuditedRequest(
        verb=event["verb"],
        resource=target.get("resource", ""),
        subresource=target.get("subresource", ""),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=dig(event, "responseStatus", "code") or 0,
        uri=event["requestURI"],
    )
