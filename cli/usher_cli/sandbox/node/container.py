"""Prepares a pod's Spark container for a local process: volumes become folders, and variables get values."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from usher_cli.sandbox.process import LOOPBACK
from usher_core.client.cluster import Cluster
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import CONFIG_MAPS, Ref, Resource

ROLE_LABEL = "spark-role"
DRIVER, EXECUTOR = "driver", "executor"
MAIN_PID = "USHER_SANDBOX_MAIN_PID"
"""The variable that gives a hook the ID of its container's main process. All pods share the machine."""

_SECRETS = Resource("", "v1", "Secret", "secrets")
_VARIABLE = re.compile(r"\$\(([^()]+)\)")


class MissingInput(Exception):
    """A ConfigMap, a Secret or a key that the container needs is not there yet."""


@dataclass(frozen=True)
class Container:
    pod: Manifest
    args: Sequence[str]
    env: Mapping[str, str]
    mounts: Mapping[str, Path]
    """Where each mount path is on this machine."""
    directory: Path
    """The pod's own directory, which is deleted when the pod ends."""
    api_server: str
    kubeconfig: Path


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    env: Mapping[str, str]
    localize: Callable[[str], str] = str
    """Replaces the container's paths with this machine's, in one word of a hook's command."""


class Runtime(Protocol):
    """Stands in for the container's image, by naming the local program to run."""

    def program(self, container: Container) -> Program: ...


def spark_container(pod: Manifest) -> Manifest | None:
    """Return the container that runs Spark, or None if this is not one of Spark's pods.

    Spark gives that container the pod's role as its first argument, for the image's entry point.
    """
    role = dig(pod, "metadata", "labels", ROLE_LABEL)
    if role not in (DRIVER, EXECUTOR):
        return None
    return next((each for each in pod["spec"]["containers"] if each.get("args", [])[:1] == [role]), None)


def mount_volumes(cluster: Cluster, pod: Manifest, container: Manifest, directory: Path) -> dict[str, Path]:
    """Return a folder for each mount path. All volumes but ConfigMaps and Secrets are empty folders."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    mounts = {}
    for mount in container.get("volumeMounts", ()):
        folder = directory / mount["name"]
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _files(cluster, pod, volumes[mount["name"]]).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        mounts[mount["mountPath"].rstrip("/")] = folder / mount.get("subPath", "")
    return mounts


def environment(cluster: Cluster, pod: Manifest, container: Manifest) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        for resource, reference in _references(source, "configMapRef", "secretRef"):
            data = _data(cluster, pod, resource, reference["name"], reference)
            env |= {source.get("prefix", "") + key: _text(value) for key, value in data.items()}
    for variable in container.get("env", ()):
        source = variable.get("valueFrom") or {}
        if "fieldRef" in source:
            env[variable["name"]] = _field(pod, source["fieldRef"]["fieldPath"])
        elif not source:
            env[variable["name"]] = expanded(variable.get("value", ""), env)
        for resource, reference in _references(source, "configMapKeyRef", "secretKeyRef"):
            key = reference["key"]
            data = _data(cluster, pod, resource, reference["name"], reference, [key])
            if key in data:
                env[variable["name"]] = _text(data[key])
    return env


def expanded(text: str, env: Mapping[str, str]) -> str:
    """Return the text with each `$(NAME)` replaced. As in the kubelet, one with no value stays as it is."""
    return _VARIABLE.sub(lambda match: env.get(match[1], match[0]), text)


def _files(cluster: Cluster, pod: Manifest, volume: Manifest) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for resource, reference in _references(volume, "configMap", "secret"):
        items = reference.get("items", ())
        name = reference.get("secretName") or reference["name"]
        data = _data(cluster, pod, resource, name, reference, [item["key"] for item in items])
        files = {item["path"]: data[item["key"]] for item in items if item["key"] in data} if items else data
    return files


def _references(source: Manifest, config_map: str, secret: str) -> Iterator[tuple[Resource, Manifest]]:
    for resource, field in ((CONFIG_MAPS, config_map), (_SECRETS, secret)):
        if field in source:
            yield resource, source[field]


def _data(
    cluster: Cluster,
    pod: Manifest,
    resource: Resource,
    name: str,
    reference: Manifest,
    keys: Sequence[str] = (),
) -> dict[str, bytes]:
    ref, optional = Ref(resource, pod["metadata"]["namespace"], name), reference.get("optional")
    try:
        stored = cluster.get(ref)
    except NotFound:
        if optional:
            return {}
        raise MissingInput(f"{ref} does not exist.") from None
    plain = stored.get("data", {}) if resource == CONFIG_MAPS else {}
    encoded = stored.get("binaryData" if resource == CONFIG_MAPS else "data", {})
    data = {key: text.encode() for key, text in plain.items()}
    data |= {key: base64.b64decode(text) for key, text in encoded.items()}
    if not optional and (missing := [key for key in keys if key not in data]):
        raise MissingInput(f"{ref} has no key {missing[0]}.")
    return data


def _field(pod: Manifest, path: str) -> str:
    if path.startswith(("status.podIP", "status.hostIP")):
        return LOOPBACK
    fields, _, key = path.removesuffix("']").partition("['")
    return str(dig(pod, *fields.split("."), *([key] if key else [])) or "")


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")
