"""One replica of Usher whose every request is watched, and one of them sabotaged."""

import json
from contextlib import suppress

from tests.faults import promises
from tests.harness.usher import Usher
from tests.harness.wire import Crash, TappedCluster, answer


class Replica:
    def __init__(self, rig, **settings):
        self.rig, self.usher = rig, Usher.of(rig.ns, cluster_class=TappedCluster, warm=True, **settings)
        self.usher.cluster.tap = self._tap
        # It knows its own writes again. Whether it still knew a class would depend on the machine's speed.
        memory = self.usher.context.cache
        memory.answers.current = memory.rivals.current = dict
        self.calls, self._seen, self._sabotage, self.broken = [], {}, None, None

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
                self.usher.notify(*events.pop(0))

        return self._serve(deliver_all, sabotage)

    def sweep(self, *, sabotage=None):
        return self._serve(self.usher.sweep, sabotage)

    @property
    def writes(self):
        return [str(call) for call in self.calls if call.writes and call.plural != "leases"]

    def _serve(self, delivery, sabotage):
        self.calls, self._seen, self._sabotage, self.broken = [], {}, sabotage, None
        with suppress(Crash):
            return delivery()
        if self.broken:
            raise self.broken
        return None

    def _tap(self, call, send):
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
        # Of Workloads, only the list of a ClusterQueue's is live.
        is_live = call.plural == "pods" or "status.admission.clusterQueue" in call.query
        for each in (after.get("items") or ()) if is_live and after else ():
            self._seen[each["metadata"]["name"], each["metadata"]["resourceVersion"]] = each
        if after:
            name, version = (after["metadata"].get(key, "") for key in ("name", "resourceVersion"))
            for key in ((call.plural, name), (name, version), ("uid", promises.uid(after))):
                self._seen[key] = after
        return response


def at(position, fault):
    return lambda index, _: fault if index == position else None


def first(matches, fault):
    """Sabotages the first request that matches."""
    faults = [fault]
    return lambda _, call: faults.pop() if faults and matches(call) else None
