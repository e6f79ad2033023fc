"""Plays the kubelet for the Deployment's pod. Nothing makes its files read-only, or changes its user."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import urllib3

from usher_cli.installation.deployed import user_in
from usher_core.model.resources import CONFIG_MAPS, Ref

ROOT = Path(__file__).parents[2]


@dataclass
class Pod:
    container: dict
    address: str
    process: subprocess.Popen
    log: Path

    def probe(self, name):
        """The status and the text of the answer."""
        get = self.container[name]["httpGet"]
        (port,) = (each["containerPort"] for each in self.container["ports"] if each["name"] == get["port"])
        try:
            response = urllib3.request("GET", f"http://{self.address}:{port}{get['path']}", retries=False)
        except urllib3.exceptions.HTTPError:
            return None, ""
        return response.status, response.data.decode()

    def entries(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]


@contextmanager
def running(sandbox, deployment, root):
    """Runs the container's own command and environment as its ServiceAccount, on the image's own files."""
    namespace, spec = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    # A loopback address of its own, as a pod has an IP of its own.
    address = "127.1.{}.{}".format(*divmod(os.getpid() % 2**16, 256))

    def data(name):
        return sandbox.cluster.get(Ref(CONFIG_MAPS, namespace, name))["data"]

    variables = unpack_image(root)
    for source in container["envFrom"]:
        variables |= data(source["configMapRef"]["name"])
    for each in container["env"]:
        field = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        variables[each["name"]] = {"status.podIP": address, None: each.get("value")}[field]
    for mount in container["volumeMounts"]:
        (volume,) = (each for each in spec["volumes"] if each["name"] == mount["name"])
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        for name, text in data(volume["configMap"]["name"]).items():
            (folder / name).write_text(text)
    (root / "dev/shm").mkdir(parents=True)
    variables = {name: f"{root}{text}" if text.startswith("/") else text for name, text in variables.items()}
    words = [*container["command"], *container["args"]]
    command = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in words]
    variables["PATH"] = str(Path(sys.executable).parent)
    variables["KUBECONFIG"] = str(sandbox.kubeconfig_for(user_in(namespace, spec["serviceAccountName"])))
    log = root / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=variables, cwd=root, stdout=output, process_group=0) as process,
    ):
        try:
            yield Pod(container, address, process, log)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def unpack_image(root):
    """Follows the Dockerfile's COPY lines, and returns its ENV."""
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    for source, target in re.findall(r"^COPY (\S+) /(\S+)", dockerfile, re.MULTILINE):
        (root / target).mkdir(parents=True, exist_ok=True)
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, root / target, dirs_exist_ok=True)
        else:
            shutil.copy(ROOT / source, root / target)
    return dict(pair.split("=") for pair in re.search(r"^ENV (.*)", dockerfile, re.MULTILINE)[1].split())


def entry_point():
    return json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])
