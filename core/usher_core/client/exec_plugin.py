"""Runs a kubeconfig's credential plugin, as client-go does.

The Python client's runner hides what a plugin asks of the user unless stdout is a terminal, ignores
`interactiveMode`, and runs it in another folder.
"""

import base64
import json
import os
import shutil
import subprocess
from typing import Literal

from pydantic import AwareDatetime, Field, ValidationError

from usher_core.client.kubeconfig_schema import Exec, Section, Server
from usher_core.model.errors import Unavailable
from usher_core.model.manifest import Manifest

_EXTENSION = "client.authentication.k8s.io/exec"


class Status(Section):
    token: str = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp", strict=False)


class _ExecCredential(Section):
    api_version: str = Field(alias="apiVersion")
    kind: Literal["ExecCredential"]
    status: Status


def why_it_cannot_run(plugin: Exec) -> str:
    if shutil.which(plugin.command) is None:
        remedy = plugin.install_hint or "Install it, or correct `exec.command`."
        return f"Its credential plugin {plugin.command} is not installed, or not executable. {remedy}"
    if plugin.interactive_mode == "Always" and not os.isatty(0):
        return f"Its credential plugin {plugin.command} has `interactiveMode: Always`. Use a terminal."
    return ""


def run(plugin: Exec, cluster: Server, authority: bytes) -> Status:
    """Run the plugin for a credential. It often needs the network, so a failure is `Unavailable`."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    spec: Manifest = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _described(cluster, authority)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": json.dumps(request)}
    try:
        # The plugin shares the user's stderr, where it may ask them to log in.
        ended = subprocess.run(
            [plugin.command, *plugin.args],
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
        )
    except OSError as fault:
        raise failure(plugin, f"did not start: {fault.strerror}") from None
    if ended.returncode:
        raise failure(plugin, f"exited with status {ended.returncode}")
    try:
        answer = _ExecCredential.model_validate_json(ended.stdout)
    except ValidationError:
        raise failure(plugin, "printed no valid ExecCredential in JSON") from None
    if answer.api_version != plugin.api_version:
        raise failure(plugin, f"answered in another version than {plugin.api_version}")
    status = answer.status
    if not (status.token or status.certificate) or bool(status.certificate) != bool(status.key):
        raise failure(plugin, "gave neither a token nor a certificate with its key")
    return status


def failure(plugin: Exec, what: str) -> Unavailable:
    return Unavailable(
        f"The kubeconfig's credential plugin {plugin.command} {what}. Log in again, or check its `exec`."
    )


def _described(cluster: Server, authority: bytes) -> Manifest:
    fields = cluster.model_dump(by_alias=True, exclude={"certificate_authority", "extensions"})
    fields["certificate-authority-data"] = base64.b64encode(authority).decode()
    fields["config"] = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {name: value for name, value in fields.items() if value}
