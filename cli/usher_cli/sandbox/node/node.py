"""Looks at every Spark pod a few times a second, and takes each one step further."""

import itertools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Self

from usher_cli.sandbox import kubelet
from usher_cli.sandbox.apply import discover
from usher_cli.sandbox.node import status
from usher_cli.sandbox.node.container import (
    ROLE_LABEL,
    Container,
    MissingInput,
    Runtime,
    environment,
    expanded,
    mount_volumes,
    spark_container,
)
from usher_cli.sandbox.node.run import Run
from usher_cli.sandbox.process import SandboxError
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError, NotFound
from usher_core.model.manifest import Manifest, dig, utc_now
from usher_core.model.resources import CONFIG_MAPS, PODS, WORKLOADS, Ref, Resource
from usher_core.model.selector import ALL

NAME = "sandbox"

_NODES = Resource("", "v1", "Node", "nodes", namespaced=False)
_COLLECTED = (PODS, CONFIG_MAPS, Resource("", "v1", "Service", "services"), WORKLOADS)
_PAUSE_SECONDS = 0.2
_ROUNDS_PER_COLLECTION = 5


class Node:
    """Runs pods for the length of a `with` block. Selectors, taints and requests keep no pod off it."""

    def __init__(
        self,
        runtime: Runtime,
        cluster: Cluster,
        directory: Path,
        kubeconfig_for: Callable[[str, Sequence[str]], Path],
        collects_garbage: bool,
    ) -> None:
        self._collects_garbage = collects_garbage
        self.logs = directory / "logs"
        self._directories = directory / "pods"
        self._runtime, self._cluster = runtime, cluster
        self._kubeconfig_for = cache(kubeconfig_for)
        self._runs: dict[str, Run] = {}
        self._written: dict[str, Manifest] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._fault: Exception | None = None

    def __enter__(self) -> Self:
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        self._cluster.create(_NODES, {"metadata": {"name": NAME}, "status": ready})
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def check(self) -> None:
        if self._fault:
            raise SandboxError(f"The node has stopped: {self._fault!r}") from self._fault

    def log(self, namespace: str, pod: str) -> Path:
        """Return the log of the latest pod of this name. Earlier logs end in .1, .2 and so on."""
        return self.logs / namespace / f"{pod}.log"

    def _work(self) -> None:
        try:
            for round_ in itertools.count():
                if self._stopping.wait(_PAUSE_SECONDS):
                    return
                # The next round tries again. If the API server is gone, the sandbox says so.
                with suppress(ClusterError):
                    self._sync_pods()
                    if self._collects_garbage and round_ % _ROUNDS_PER_COLLECTION == 0:
                        _collect_garbage(self._cluster)
        except Exception as fault:
            self._fault = fault
        finally:
            for run in self._runs.values():
                run.kill()

    def _sync_pods(self) -> None:
        pods = {pod["metadata"]["uid"]: pod for pod in self._cluster.list(PODS, selector=ALL.has(ROLE_LABEL))}
        for uid in self._runs.keys() - pods.keys():
            self._runs.pop(uid).kill()
        self._written = {uid: written for uid, written in self._written.items() if uid in pods}
        for pod in pods.values():
            if container := spark_container(pod):
                with suppress(ClusterError):
                    self._sync(pod, container)

    def _sync(self, pod: Manifest, container: Manifest) -> None:
        metadata, spec = pod["metadata"], pod["spec"]
        deleted = "deletionTimestamp" in metadata
        if "nodeName" not in spec:
            # Binding comes first, since an unbound pod would be deleted with no grace period.
            if not deleted and not spec.get("schedulingGates"):
                kubelet.bind(self._cluster, _ref(pod), NAME, metadata["uid"])
        elif spec["nodeName"] != NAME:
            return
        elif run := self._runs.get(metadata["uid"]):
            self._follow(pod, container, run)
        elif deleted:
            self._remove(pod)
        elif status.is_expired(pod, utc_now()):
            self._report(pod, status.expired_while_waiting())
        else:
            try:
                self._runs[metadata["uid"]] = self._start(pod, container)
            except (MissingInput, OSError) as fault:
                # spark-submit creates the driver's ConfigMap after its pod.
                self._report(pod, status.waiting(pod, str(fault), utc_now()))

    def _follow(self, pod: Manifest, container: Manifest, run: Run) -> None:
        """Report the run's status, and stop the run if its pod is deleted or past its deadline."""
        metadata = pod["metadata"]
        deleted, expired = "deletionTimestamp" in metadata, status.is_expired(pod, utc_now())
        run.poll()
        if deleted or expired:
            grace = metadata.get("deletionGracePeriodSeconds", pod["spec"]["terminationGracePeriodSeconds"])
            run.stop(grace, dig(container, "lifecycle", "preStop"))
        pod_status = status.started(pod, container["name"], run.since, run.ended, expired)
        self._report(pod, pod_status)
        if deleted and pod_status["phase"] != "Running":
            self._remove(pod)

    def _start(self, pod: Manifest, container: Manifest) -> Run:
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        directory = self._directories / pod["metadata"]["uid"]
        directory.mkdir(parents=True, exist_ok=True)
        mounts = mount_volumes(self._cluster, pod, container, directory / "volumes")
        env = environment(self._cluster, pod, container)
        args = [expanded(arg, env) for arg in container["args"]]
        # The pod acts under its ServiceAccount's name, which admission policies see, but needs no roles.
        user = f"system:serviceaccount:{namespace}:{pod['spec'].get('serviceAccountName', 'default')}"
        kubeconfig = self._kubeconfig_for(user, ("system:masters",))
        program = self._runtime.program(
            Container(pod, args, env, mounts, directory, self._cluster.host, kubeconfig)
        )
        return Run(name, program, directory, _rotated(self.log(namespace, name)))

    def _report(self, pod: Manifest, pod_status: Manifest) -> None:
        metadata = pod["metadata"]
        if self._written.get(metadata["uid"]) != pod_status:
            self._cluster.patch(_ref(pod), {"status": pod_status}, metadata["resourceVersion"], "status")
            self._written[metadata["uid"]] = pod_status

    def _remove(self, pod: Manifest) -> None:
        """End the pod's grace period, unless that has been done and only a finalizer keeps the pod."""
        if pod["metadata"]["deletionGracePeriodSeconds"]:
            kubelet.remove(self._cluster, _ref(pod), pod["metadata"]["uid"])


def _ref(pod: Manifest) -> Ref:
    return Ref(PODS, pod["metadata"]["namespace"], pod["metadata"]["name"])


def _rotated(log: Path) -> Path:
    """Return the log's path, after renaming any earlier log: every driver of a job has the same name."""
    log.parent.mkdir(parents=True, exist_ok=True)
    if log.exists():
        numbered = (log.with_name(f"{log.name}.{number}") for number in itertools.count(1))
        log.rename(next(path for path in numbered if not path.exists()))
    return log


def _collect_garbage(cluster: Cluster) -> None:
    """Delete each object that has lost all its owners, in a sandbox with no kube-controller-manager.

    Spark counts on this: a driver owns its executors, its ConfigMaps and its Service. An object that still
    has an owner only loses its references to those that are gone.
    """

    @cache
    def exists(namespace: str, api_version: str, kind: str, name: str, uid: str) -> bool | None:
        """Return whether this owner exists, or None if its kind is not served."""
        served = discover(cluster, api_version, kind)
        if served is None:
            return None
        group, _, version = api_version.rpartition("/")
        resource = Resource(group, version, kind, served["name"], served["namespaced"])
        try:
            return bool(cluster.get(Ref(resource, namespace, name))["metadata"]["uid"] == uid)
        except NotFound:
            return False

    listed = [(resource, each["metadata"]) for resource in _COLLECTED for each in cluster.list(resource)]
    # An owner that was just listed needs no read, which spares one for each block and each executor.
    present = {metadata["uid"] for _, metadata in listed}
    for resource, metadata in listed:
        namespace, owners = metadata["namespace"], metadata.get("ownerReferences")
        if not owners or "deletionTimestamp" in metadata:
            continue
        found = [
            o["uid"] in present or exists(namespace, o["apiVersion"], o["kind"], o["name"], o["uid"])
            for o in owners
        ]
        if None in found or all(found):
            continue
        ref, version = Ref(resource, namespace, metadata["name"]), metadata["resourceVersion"]
        # A refused write is tried again at the next collection, and must not delay the other objects.
        with suppress(ClusterError):
            if remaining := list(compress(owners, found)):
                cluster.patch(ref, {"metadata": {"ownerReferences": remaining}}, version)
            else:
                cluster.delete(ref, version)
