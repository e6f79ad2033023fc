"""A namespace's jobs, Workloads and pods, as the API server's answers to every write showed them.

The judge looks after each write, and asking the server each time would take most of a test's time.
"""

import json

from tests.harness.wire import TappedCluster


class Store:
    def __init__(self, resources):
        self._objects = {resource.plural: {} for resource in resources}
        self.events = []
        """What a watch would have sent, each as (manifest, action)."""
        self.retries = []
        """The events that Usher has asked to have delivered again."""

    def lose_events(self):
        self.events.clear()
        self.retries.clear()

    def get(self, plural, name):
        return self._objects[plural].get(name)

    def all(self, plural):
        return [manifest for _, manifest in sorted(self._objects[plural].items())]

    def record(self, call, answer):
        """Of a write that succeeded. Returns the object before and after it, each None if there is none."""
        if call.plural not in self._objects:
            return None, answer
        objects, name = self._objects[call.plural], call.name or answer["metadata"]["name"]
        before, is_status = objects.get(name), answer["kind"] == "Status"
        if (is_status and call.method == "DELETE") or _is_gone(answer):
            self.events.append((objects.pop(name), "delete"))
            return before, None
        # A dry run, or a write that changes nothing, makes no new version.
        if not is_status and _version(answer) not in (None, before and _version(before)):
            objects[name] = answer
            self.events.append((answer, "update" if before else "add"))
        return before, objects.get(name)

    def client(self, kubeconfig, on_write):
        """For the writes of everyone but Usher. `on_write` gets each object that one of them changes."""

        def tap(call, send):
            response = send()
            if call.writes and response.status < 300:
                before, after = self.record(call, json.loads(response.data))
                on_write(after or before)
            return response

        cluster = TappedCluster.from_kubeconfig(kubeconfig, timeout=60)
        cluster.tap = tap
        return cluster

    def check(self, plural, listed):
        assert list(map(_version, listed)) == list(map(_version, self.all(plural))), "a write was missed"


def _version(manifest):
    return manifest["metadata"].get("resourceVersion")


def _is_gone(manifest):
    metadata = manifest["metadata"]
    kept = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
    return "deletionTimestamp" in metadata and not kept
