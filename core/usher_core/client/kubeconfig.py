"""Finds kubeconfigs, merges them and picks a context, as client-go's `clientcmd` does.

The Python client's own loader lets the last file choose the context, ignores impersonation, and goes on
without credentials when it cannot get them.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from usher_core.client.kubeconfig_schema import Config, Context, Section, Server, User
from usher_core.client.urls import is_url
from usher_core.model import yaml_loader
from usher_core.model.errors import NotConfigured
from usher_core.model.manifest import Manifest

_S = TypeVar("_S", bound=Section)
_MAX_NAMES = 8
_WANTED = {
    "string_type": "must be text. Quote it",
    "bool_type": "must be true or false, without quotes",
    "list_type": "must be a list. Start each item with a dash",
    "dict_type": "must be a mapping. Check its indentation",
    "model_type": "must be a mapping. Check its indentation",
    "missing": "is missing. Add it",
}


class NoContext(NotConfigured):
    """Neither an option nor a kubeconfig names a context, so a pod may use its ServiceAccount."""


@dataclass(frozen=True)
class Choice:
    """The chosen context of a kubeconfig, with its cluster and its user. Every path in them is absolute."""

    files: Sequence[Path]
    name: str
    context: Context
    cluster: Server
    user: User

    def read_again(self) -> "Choice":
        """Return this context read afresh, even if another is now current. A pipe is read only once."""
        return self if any(file.is_fifo() for file in self.files) else _choose(self.files, self.name)

    def alone(self) -> Manifest:
        """Return a kubeconfig with only this context, credentials included."""
        parts = {"context": self.context, "cluster": self.cluster, "user": self.user}
        names = {"context": self.name, "cluster": self.context.cluster, "user": self.context.user}
        return {"current-context": self.name} | {
            f"{kind}s": [{"name": names[kind], kind: part.model_dump(by_alias=True)}]
            for kind, part in parts.items()
        }

    def refusal(self, cause: str) -> NotConfigured:
        return NotConfigured(f"Cannot use the context {self.name!r} of {_listed(self.files)}. {cause}")


def choose(path: str | os.PathLike[str] | None = None, context: str | None = None) -> Choice:
    """Return the named or current context from `path`, else the files in KUBECONFIG, else ~/.kube/config."""
    if path:
        files = [Path(path)]
    elif variable := os.environ.get("KUBECONFIG"):
        files = [Path(name) for name in dict.fromkeys(variable.split(os.pathsep)) if name]
    else:
        # Path.home() raises for a user ID without an account, which is usual in a pod.
        files = [Path(os.path.expanduser("~"), ".kube", "config")]  # noqa: PTH111
    return _choose(files, context)


def _choose(files: Sequence[Path], name: str | None) -> Choice:
    merged = _Merged(files)
    name = name or merged.current_context()
    context = merged.entry("context", name, Context)
    cluster = merged.entry("cluster", context.cluster, Server)
    # Without TLS no credentials are sent, so the user need not exist.
    has_user = context.user in merged.names("user") or (context.user and cluster.has_tls)
    user = merged.entry("user", context.user, User) if has_user else User.model_validate({})
    choice = Choice(files, name, context, cluster, user)
    if fault := _fault_of_cluster(cluster):
        raise choice.refusal(f"Its cluster {context.cluster!r} {fault}")
    if fault := _fault_of_user(user, cluster):
        raise choice.refusal(f"Its user {context.user!r} {fault}")
    return choice


class _Merged:
    """Several kubeconfig files read as one.

    The first file to name the current context wins, and so does the whole of the first entry with a name.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._configs = {file: config for file in files if (config := _read(file)) is not None}

    def current_context(self) -> str:
        if name := next((c.current_context for c in self._configs.values() if c.current_context), ""):
            return name
        remedy = "Give --context, or run `kubectl config use-context`."
        raise NoContext(self._lacks("current-context", "context", remedy))

    def names(self, kind: str) -> list[str]:
        return list(dict.fromkeys(e.name for c in self._configs.values() for e in getattr(c, f"{kind}s")))

    def entry(self, kind: str, name: str, model: type[_S]) -> _S:
        for file, config in self._configs.items():
            found = [getattr(each, kind) for each in getattr(config, f"{kind}s") if each.name == name]
            if found[1:]:
                raise _unusable(file, f"It has two {kind}s called {name!r}. Keep one.")
            if found:
                return _parsed(model, found[0], file, f"the {kind} {name!r}")
        raise NotConfigured(self._lacks(f"{kind} {name!r}", kind, "See `kubectl config get-contexts`."))

    def _lacks(self, what: str, kind: str, remedy: str) -> str:
        start = f"Cannot use the kubeconfig {_listed(self._files)}."
        elsewhere = "Set KUBECONFIG, give --kubeconfig, or start a cluster with `usher sandbox`."
        if not self._configs:
            return f"{start} It does not exist. {elsewhere}"
        missing = "".join(f" {file} does not exist." for file in self._files if file not in self._configs)
        if not (names := self.names(kind)):
            return f"{start} It has no {kind}s.{missing} {elsewhere}"
        known = ", ".join(map(repr, names[:_MAX_NAMES])) + (" and more" if names[_MAX_NAMES:] else "")
        return f"{start} It has no {what}. Its {kind}s are {known}.{missing} {remedy}"


def _read(file: Path) -> Config | None:
    try:
        return _parsed(Config, yaml_loader.load(file.read_bytes()), file, "the file")
    except FileNotFoundError:
        return None
    except OSError as fault:
        raise _unusable(file, f"{fault.strerror}. Name a file that you may read.") from None
    except yaml_loader.InvalidYaml as fault:
        raise NotConfigured(f"Cannot use the kubeconfig {fault.message(file)}") from None


def _parsed(model: type[_S], value: Any, file: Path, where: str) -> _S:
    try:
        return model.model_validate(value, context=file.absolute().parent)
    except ValidationError as faults:
        fault = faults.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        wanted = _WANTED.get(fault["type"], f"is not valid. {fault['msg']}")
        raise _unusable(file, f"In {where}, {field or 'the content'} {wanted}.") from None


def _fault_of_cluster(cluster: Server) -> str:
    if not is_url(cluster.server, ("https", "http")) or set(cluster.server) & set("@?#"):
        return "has no server of the form https://HOST:PORT. Write it so, with no password or query."
    if cluster.certificate_authority and cluster.certificate_authority_data:
        return "has both certificate-authority and certificate-authority-data. Keep one."
    has_authority = cluster.certificate_authority or cluster.certificate_authority_data
    if cluster.has_tls and has_authority and cluster.insecure_skip_tls_verify:
        return "has both a certificate authority and insecure-skip-tls-verify. Keep one."
    return ""


def _fault_of_user(user: User, cluster: Server) -> str:
    rivals = {
        "a token and a password": user.has_token and user.has_password,
        "exec and auth-provider": user.exec and user.auth_provider,
        "client-certificate and client-certificate-data": (
            user.client_certificate and user.client_certificate_data
        ),
        "client-key and client-key-data": user.client_key and user.client_key_data,
    }
    if both := next((pair for pair, given in rivals.items() if given), ""):
        return f"has both {both}. Keep one."
    if user.has_certificate and not (user.client_key or user.client_key_data):
        return "has a client certificate without its key. Add client-key or client-key-data."
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        return "has as-uid, as-groups or as-user-extra without `as`. Add the user to act as."
    if user.auth_provider and user.auth_provider.name != "oidc":
        return (
            f"has the auth-provider {user.auth_provider.name!r}, which kubectl no longer has either. "
            "Use an exec plugin, such as gke-gcloud-auth-plugin or kubelogin."
        )
    known = user.has_token or user.username or user.has_certificate or user.exec or user.auth_provider
    if cluster.has_tls and not known:
        return "has no credentials. Log in, or add a token, a tokenFile, a client certificate or exec."
    return ""


def _unusable(file: Path, cause: str) -> NotConfigured:
    return NotConfigured(f"Cannot use the kubeconfig {file}. {cause}")


def _listed(files: Sequence[Path]) -> str:
    return os.pathsep.join(map(str, files)) or "that KUBECONFIG names"
