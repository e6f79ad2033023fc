"""Chooses the cluster and the namespace of a command, as kubectl chooses them."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import click

from usher_core.client.cluster import TIMEOUT_SECONDS, Cluster
from usher_core.client.kubeconfig import Choice, NoContext, choose
from usher_core.model.resources import is_object_name

POD_VARIABLES = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _checked(_ctx: click.Context, _param: click.Parameter, name: str | None) -> str | None:
    if name and not is_object_name(name):
        raise click.BadParameter(f"{name!r} cannot be the name of a namespace.")
    return name


namespace_option = click.option(
    "-n", "--namespace", callback=_checked, help="The namespace, in place of the kubeconfig context's."
)
all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")


@dataclass(frozen=True)
class Connection:
    kubeconfig: Path | None = None
    context: str | None = None
    chosen_namespace: str | None = None

    def connect(self, timeout: float = TIMEOUT_SECONDS) -> Cluster:
        """Return a client with the newest credentials of the context that the first call chose."""
        was_chosen = "choice" in vars(self)
        if self.choice is None:
            return Cluster.from_environment(timeout)
        return Cluster.from_choice(self.choice.read_again() if was_chosen else self.choice, timeout)

    @cached_property
    def choice(self) -> Choice | None:
        """The chosen kubeconfig context, or None to use the pod's own ServiceAccount as a last resort."""
        try:
            return choose(self.kubeconfig, self.context)
        except NoContext:
            # kubectl falls back even from a named kubeconfig, so a mistyped path means the pod's cluster.
            if self.kubeconfig or os.environ.get("KUBECONFIG") or not _in_pod():
                raise
            return None

    @cached_property
    def namespace(self) -> str:
        named = self.chosen_namespace or (self.choice and self.choice.context.namespace)
        return named or _namespace_of_pod() or "default"


def _in_pod() -> bool:
    return all(map(os.environ.get, POD_VARIABLES)) and (_SERVICE_ACCOUNT / "token").is_file()


def _namespace_of_pod() -> str:
    if not _in_pod():
        return ""
    file = _SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (file.read_text().strip() if file.is_file() else "")
