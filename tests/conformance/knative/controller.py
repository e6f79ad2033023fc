"""What the scripted parts of the cluster share."""

import threading
from datetime import UTC, datetime

from usher_core.model.errors import Conflict, NotFound, Unavailable
from usher_core.model.manifest import dig
from usher_core.model.resources import CONFIG_MAPS, Ref

_PAUSE_SECONDS = 0.5


class Controller:
    """Calls `reconcile` in a thread for the length of a `with` block, and `close` after it."""

    def __enter__(self):
        self._stopped, self._fault = threading.Event(), None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self.close()

    def close(self):
        pass

    def check(self):
        if self._fault:
            raise self._fault

    def _run(self):
        while not self._stopped.wait(_PAUSE_SECONDS):
            try:
                self.reconcile()
            except (Conflict, NotFound, Unavailable):
                continue
            except Exception as fault:
                self._fault = fault
                return


def environment(cluster, container, namespace, pod):
    """A container's variables, as the kubelet resolves them."""

    def data(name):
        return cluster.get(Ref(CONFIG_MAPS, namespace, name)).get("data", {})

    variables = {}
    for source in container.get("envFrom", ()):
        variables |= data(source["configMapRef"]["name"])
    for variable in container.get("env", ()):
        value = variable.get("value", "")
        if field := dig(variable, "valueFrom", "fieldRef", "fieldPath"):
            value = {"metadata.namespace": namespace, "metadata.name": pod}[field]
        elif key := dig(variable, "valueFrom", "configMapKeyRef"):
            value = data(key["name"])[key["key"]]
        variables[variable["name"]] = value
    return variables


def conditions(**statuses):
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return [{"type": type_, "status": str(met), "lastTransitionTime": now} for type_, met in statuses.items()]
