"""One replica of Usher whose every request is watched, and one of them sabotaged."""

import json
from contextlib import suppress
from threading import Lock
from urllib.parse import unquote

from tests.faults import promises
from tests.harness.usher import Usher
from tests.harness.wire import Crash, TappedCluster, answer
from usher_core.model import names


class Replica:
    def __init__(self, rig, **settings):
        self.rig, self.usher = rig, Usher.of(rig.ns, cluster_class=TappedCluster, warm=True, **settings)
        self.usher.cluster.tap = self._tap
        self.calls, self._seen, self._sabotage, self.broken = [], {}, None, None
        self._one_at_a_time, self._has_crashed = Lock(), False
        self.restart()

    def restart(self):
        self.usher.restart()
        # It knows its own writes again. Whether it still knew a class would depend on the machine's speed.
        memory = self.usher.context.cache
        memory.answers.current = memory.rivals.current = dict

    def notify(self, manifest, action="update", mode="resource", *, sabotage=None):
        """`sabotage(index, call)` gives the fault for a request, or None."""
        return self._serve(lambda: self.usher.notify(manifest, action, mode), sabotage)

    def drain(self, *, sabotage=None):
        """Delivers every event that waits, and those that its own writes cause. Retries none."""

        def deliver_all():
            events = self.rig.store.events
            while events:
                assert len(self.calls) < 2000, "6: its writes and their events never end"
                self._seen = {}
                if self.usher.notify(*(event := events.pop(0))) == 503:
                    self.rig.store.retries.append(event)

        return self._serve(deliver_all, sabotage)

    def sweep(self, *, sabotage=None):
        return self._serve(self.usher.sweep, sabotage)

    @property
    def writes(self):
        return [str(call) for call in self.calls if call.writes and call.plural != "leases"]

    def _serve(self, delivery, sabotage):
        self.calls, self._seen, self._sabotage, self.broken = [], {}, sabotage, None
        self._has_crashed = False
        with suppress(Crash):
            return delivery()
        if self.broken:
            raise self.broken
        return None

    def _tap(self, call, send):
        """A large batch is written by several threads, and a crash ends them all."""
        with self._one_at_a_time:
            if self._has_crashed:
                raise Crash
            try:
                return self._tamper(call, send)
            except Crash:
                self._has_crashed = True
                raise

    def _tamper(self, call, send):
        fault = self._sabotage and self._sabotage(len(self.calls), call)
        self.calls.append(call)
        if self.rig.classes_unreadable and call.plural.endswith("priorityclasses"):
            fault = answer(403)
        try:
            return fault(lambda: self._watch(call, send)) if fault else self._watch(call, send)
        except (AssertionError, LookupError, TypeError, AttributeError) as broken:
            # Usher would turn the test's own exception into a 503.
            self.broken = broken
            raise Crash from None

    def _watch(self, call, send):
        rig = self.rig
        judged = call.writes and call.plural in ("workloads", "pods", rig.ns.kind.resource.plural)
        if judged:
            promises.judge_precondition(call, self._seen)
        response = send()
        if response.status >= 300:
            return response
        after = json.loads(response.data)
        if call.plural == "events" and after["type"] == "Warning":
            rig.warned.append(after["reason"])
        if judged:
            before, after = rig.store.record(call, after)
            print(
                f"      {call} {(before or after)['metadata']['name'][-24:]}: {json.dumps(call.body)[:400]}"
            )
            rig.tally["write"] += 1
            rig.tally[call.method] += call.plural == "workloads"
            rig.judge(call, before, after, self._seen)
        listed = (after.get("items") or ()) if after and _is_live_list(call) else ()
        for each in filter(None, [*listed, after]):
            name, version = (each["metadata"].get(key, "") for key in ("name", "resourceVersion"))
            for key in ((call.plural, name), (name, version), ("uid", promises.uid(each))):
                self._seen[key] = each
        return response


def _is_live_list(call):
    """Of Workloads, only the lists of a ClusterQueue's and of one job's blocks are."""
    live = ("status.admission.clusterQueue", f"{names.GUARANTEE_LABEL}=")
    return call.plural == "pods" or any(each in unquote(call.query) for each in live)


def at(position, fault):
    return lambda index, _: fault if index == position else None


def first(matches, fault):
    """Sabotages the first request that matches."""
    faults = [fault]
    return lambda _, call: faults.pop() if faults and matches(call) else None
