"""The policy's status: its Ready condition, and the count of writes that something has reverted.

The count is kept here because whatever reverts the ConfigMap may wipe its annotations too.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from usher_core.fair_sharing.names import POLICY, RETRY_ANNOTATION, ReadyReason
from usher_core.model.manifest import Manifest, dig, digest, timestamp
from usher_core.model.names import Action
from usher_core.model.text import clean
from usher_core.rules.steps import Done, Patch, Write

MAX_WRITES = 3
# The count is kept for over a day, so that a nightly job that reverts the block still counts.
FORGET_AFTER = timedelta(hours=48)


@dataclass(frozen=True)
class Status:
    policy: Manifest
    now: datetime

    @property
    def overwritten(self) -> list[str]:
        """The versions of the ConfigMap that Usher set out to overwrite since the last edit or retry."""
        writes = dig(self.policy, "status", "writes") or {}
        return list(writes.get("over", ())) if writes.get("round") == self._round else []

    def count(self, version: str) -> Write | None:
        """Return the write that counts an overwrite of the ConfigMap, or None after too many.

        It comes before the overwrite, so that none goes uncounted.
        """
        earlier = self.overwritten
        if self._ready.get("reason") == ReadyReason.WRITE_REFUSED:
            # The last write was refused and restarted nothing, so it does not count.
            earlier = earlier[:-1]
        if len(earlier) >= MAX_WRITES:
            return None
        writes = {"round": self._round, "over": [*earlier, version], "lastTime": timestamp(self.now)}
        return self._write(Action.COUNT_WRITE, {"writes": writes})

    def report(self, reason: ReadyReason, message: str) -> Write | Done:
        status = str(reason is ReadyReason.APPLIED)
        since = self._ready.get("lastTransitionTime") if self._ready.get("status") == status else None
        ready = {
            "type": "Ready",
            "status": status,
            "reason": reason.value,
            "message": clean(message),
            "observedGeneration": self.policy["metadata"]["generation"],
            "lastTransitionTime": since or timestamp(self.now),
        }
        if ready != self._ready:
            others = [condition for condition in self._conditions if condition["type"] != "Ready"]
            return self._write(Action.REPORT_READY, {"conditions": [*others, ready]})
        last = dig(self.policy, "status", "writes", "lastTime")
        if reason is ReadyReason.APPLIED and last and self.now - datetime.fromisoformat(last) > FORGET_AFTER:
            return self._write(Action.FORGET_WRITES, {"writes": None})
        return Done(detail=f"{reason}: {ready['message']}")

    @property
    def _round(self) -> str:
        metadata = self.policy["metadata"]
        return digest([metadata["generation"], dig(metadata, "annotations", RETRY_ANNOTATION)])

    @property
    def _conditions(self) -> list[Manifest]:
        return dig(self.policy, "status", "conditions") or []

    @property
    def _ready(self) -> Manifest:
        return next((condition for condition in self._conditions if condition["type"] == "Ready"), {})

    def _write(self, action: Action, status: Manifest) -> Write:
        version = self.policy["metadata"]["resourceVersion"]
        return Write(action, Patch(POLICY, version, {"status": status}, "status"))
