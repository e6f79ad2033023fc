"""Plays the kubelet: a pod's containers are processes that share its network namespace.

It follows readiness probes, preStop hooks and grace periods, and restarts a container that exits. Nothing
limits a container's resources, makes its files read-only or changes its user. A job's pod is not run.
"""

import compileall
import http.client
import os
import shutil
import ssl
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from tests.conformance.knative.node.network import API_ADDRESS, SECRETS, run
from tests.harness.kubelet import entry_point, unpack_image
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.manifest import dig, timestamp, utc_now
from usher_core.model.resources import CONFIG_MAPS, PODS, Ref

NODE, USHERS_IMAGE = "node", "dev.local/kueue-usher"

_PAUSE_SECONDS = 0.1


class Kubelet:
    def __init__(self, cluster, network, programs):
        """`programs` has the folder of each project's programs, by the start of its images' names."""
        self.cluster, self.network, self._programs, self._seen = cluster, network, programs, set()
        self.image = network.directory / "image"
        self.image_variables = unpack_image(self.image)
        compileall.compile_dir(self.image, quiet=1)
        (self.image / "dev/shm").mkdir(parents=True)

    def reconcile(self):
        for key, pod in self.network.stored[PODS.kind].items():
            if pod["spec"].get("nodeName") != NODE or pod["metadata"]["uid"] in self._seen:
                continue
            if all(map(self.command_of, pod["spec"]["containers"])):
                self._seen.add(pod["metadata"]["uid"])
                threading.Thread(target=_Pod(self, pod).live, daemon=True).start()
            elif "deletionTimestamp" in pod["metadata"]:
                self._seen.add(pod["metadata"]["uid"])
                self.remove(Ref(PODS, *key))

    def command_of(self, container):
        image = container["image"]
        if image.startswith(USHERS_IMAGE):
            return [f"{self.image}{word}" if word.startswith("/") else word for word in entry_point()]
        # In Knative's source, an image is named by its program's import path.
        folder = next((path for prefix, path in self._programs.items() if image.startswith(prefix)), None)
        return folder and [f"{folder}/{image.rpartition('/')[2]}"]

    def remove(self, ref):
        with suppress(NotFound):
            self.cluster.delete(ref, None, 0)


class _Pod:
    def __init__(self, kubelet, manifest):
        self._kubelet, self._cluster, self._manifest = kubelet, kubelet.cluster, manifest
        self._ref = Ref(PODS, manifest["metadata"]["namespace"], manifest["metadata"]["name"])
        self._containers = {each["name"]: each for each in manifest["spec"]["containers"]}
        self._folder = kubelet.network.directory / "pods" / self._ref.name
        self._processes, self._restarts = {}, -len(self._containers)

    def live(self):
        try:
            self._namespace, self._address = self._kubelet.network.add_pod()
            self._mount_service_account()
            self._run_until_deleted()
            with ThreadPoolExecutor() as pool:
                list(pool.map(self._stop, self._processes))
            self._kubelet.remove(self._ref)
            run(f"ip netns delete {self._namespace}")
        except Exception:
            # The whole node stops, so that the test fails with the cause.
            traceback.print_exc()
            os._exit(1)

    def _run_until_deleted(self):
        is_ready = False
        while (
            stored := self._kubelet.network.stored[PODS.kind].get((self._ref.namespace, self._ref.name))
        ) and ("deletionTimestamp" not in stored["metadata"]):
            if ended := [n for n in self._containers if n not in self._processes or self._has_exited(n)]:
                time.sleep(min(max(self._restarts, 0), 5))
                self._processes |= {name: self._start(self._containers[name]) for name in ended}
                self._restarts += len(ended)
                self._report(is_ready := False)
            elif not is_ready and all(
                self._gets(each, "readinessProbe") for each in self._containers.values()
            ):
                self._report(is_ready := True)
            time.sleep(_PAUSE_SECONDS)

    def _has_exited(self, name):
        return self._processes[name].poll() is not None

    def _mount_service_account(self):
        (folder := self._folder / "account").mkdir(parents=True)
        account = self._manifest["spec"]["serviceAccountName"]
        path = f"/api/v1/namespaces/{self._ref.namespace}/serviceaccounts/{account}/token"
        (folder / "token").write_text(
            self._cluster.request("POST", path, body={"spec": {}})["status"]["token"]
        )
        (folder / "namespace").write_text(self._ref.namespace)
        shutil.copy(self._kubelet.network.directory / "ca.crt", folder)

    def _start(self, container):
        variables = {"KUBERNETES_SERVICE_HOST": API_ADDRESS, "KUBERNETES_SERVICE_PORT": "443"}
        variables |= self._environment(container)
        if container["image"].startswith(USHERS_IMAGE):
            image = self._kubelet.image
            variables = self._kubelet.image_variables | variables
            variables = {
                name: f"{image}{text}" if text.startswith("/") else text for name, text in variables.items()
            }
            # No scenario describes a kind, so that volume is an empty folder.
            Path(variables["USHER_KINDS_DIR"]).mkdir(parents=True, exist_ok=True)
            # The pods share the image's files, and each needs a /dev/shm of its own.
            variables |= dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR"), str(self._folder))
        variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        confined = ["nsenter", f"--net=/run/netns/{self._namespace}", "unshare", "--mount", "sh", "-ec"]
        confined += [f'mount --bind "$0" {SECRETS}; exec "$@"', self._folder / "account"]
        with (self._folder / f"{container['name']}.log").open("ab") as log:
            command = [*confined, *self._kubelet.command_of(container)]
            return subprocess.Popen(command, env=variables, cwd=self._folder, stdout=log, stderr=log)

    def _environment(self, container):
        def data(name):
            return self._cluster.get(Ref(CONFIG_MAPS, self._ref.namespace, name)).get("data", {})

        fields = {"metadata.namespace": self._ref.namespace, "metadata.name": self._ref.name}
        variables = {}
        for source in container.get("envFrom", ()):
            with suppress(NotFound):
                variables |= data(source["configMapRef"]["name"])
        for variable in container.get("env", ()):
            value = variable.get("value", "")
            if field := dig(variable, "valueFrom", "fieldRef", "fieldPath"):
                value = fields.get(field, self._address)
            elif key := dig(variable, "valueFrom", "configMapKeyRef"):
                value = data(key["name"])[key["key"]]
            variables[variable["name"]] = value
        return variables

    def _gets(self, container, *path, timeout=1):
        """Make the container's HTTP probe or hook, if it has one. Return whether that succeeded."""
        if not (get := dig(container, *path, "httpGet")):
            return True
        named = {each.get("name"): each["containerPort"] for each in container.get("ports", ())}
        address = self._address, named.get(get["port"], get["port"])
        # Knative's servers know a probe by its agent. A probe verifies no certificate.
        headers = {"User-Agent": "kube-probe/1"} | {h["name"]: h["value"] for h in get.get("httpHeaders", ())}
        client = (
            http.client.HTTPSConnection(*address, timeout=timeout, context=ssl._create_unverified_context())
            if get["scheme"] == "HTTPS"
            else http.client.HTTPConnection(*address, timeout=timeout)
        )
        with closing(client), suppress(OSError, http.client.HTTPException):
            client.request("GET", f"/{get['path'].lstrip('/')}", headers=headers)
            return client.getresponse().status < 400
        return False

    def _stop(self, name):
        process, grace = self._processes[name], self._manifest["spec"]["terminationGracePeriodSeconds"]
        deadline = time.monotonic() + grace
        self._gets(self._containers[name], "lifecycle", "preStop", timeout=grace)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(2, deadline - time.monotonic()))
        process.kill()

    def _report(self, is_ready):
        now = timestamp(utc_now())
        containers = [
            {
                "name": name,
                "ready": is_ready,
                "restartCount": self._restarts,
                "containerID": f"process://{process.pid}",
                "state": {"running": {"startedAt": now}},
            }
            for name, process in self._processes.items()
        ]
        status = {
            "phase": "Running",
            "podIP": self._address,
            "podIPs": [{"ip": self._address}],
            "startTime": self._manifest["metadata"]["creationTimestamp"],
            "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}],
            "containerStatuses": containers,
        }
        with suppress(Conflict, NotFound):
            self._cluster.patch(self._ref, {"status": status}, None, "status")
