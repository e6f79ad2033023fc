"""Writes an installation over the previous one, in an order that leaves no job unguarded or unserved.

Until the new functions are ready, permissions and policies only widen. `finish` narrows them. A first
installation binds its policies on jobs only in `finish`, since until then nothing could start a job that
those policies keep suspended.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from time import monotonic, sleep

import click

from usher_cli.commands.doctor.liveness import why_not_ready
from usher_cli.commands.install.changes import content
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.coverage import limited_to, listed_by
from usher_cli.commands.install.manifests import guards_jobs
from usher_cli.console.output import note
from usher_cli.installation import ungating_policies
from usher_cli.installation.deployed import KINDS, NAME, NAMESPACE, why_not_rolled_out
from usher_cli.installation.detaching import detach_survivors
from usher_cli.installation.installed import Installed, in_writing_order, remove
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError, NotFound, Refused, Unavailable
from usher_core.model.manifest import Manifest, dig, merge_patch, with_value
from usher_core.model.resources import CONFIG_MAPS, NAMESPACES, Ref
from usher_core.model.selector import ALL
from usher_core.model.text import clean, sentence
from usher_functions.source_tokens import TOKEN_FIELD, issue_tokens

_MANAGER = "usher-install"
_DESCRIPTIONS = Ref(CONFIG_MAPS, NAMESPACE, KINDS)
_MADE_FOR_THE_BROKER = ALL.equals("eventing.knative.dev/broker-name", NAME)
_POLL_SECONDS = 0.5
_POLICY_LOADING_SECONDS = 10
_REPORT_READINESS = ("Service", "Broker", "Trigger", "ApiServerSource", "PingSource", "EventPolicy")


@dataclass(frozen=True)
class Rollout:
    cluster: Cluster
    wanted: Installed
    installed: Installed

    @cached_property
    def is_first(self) -> bool:
        """Whether no policy guards jobs yet, which is also the case after a failed first attempt."""
        return not any(ref in self.installed for ref, each in self.wanted.items() if guards_jobs(each))

    def rehearse(self) -> Installed:
        """Write each object as a dry run, so that RBAC, validation and webhooks refuse before any change.

        Return the objects as they would be stored.
        """
        stored: Installed = {}
        for ref, manifest in self.wanted.items():
            try:
                # An object in a new namespace, or a binding of a new role, cannot be tried yet.
                with suppress(NotFound):
                    stored[ref] = self._store(ref, manifest, dry_run=True)
            except ClusterError as fault:
                message = f"Cannot apply {ref}: {sentence(str(fault))} Nothing was changed."
                raise click.ClickException(clean(message)) from fault
        return stored

    def apply(self) -> None:
        ungating_policies.prune(self.cluster, note)
        if self.is_first:
            detach_survivors(self.cluster)
        for ref in in_writing_order(self.wanted):
            if not self._is_deferred(ref):
                self._write(ref, self._widened(ref))
            if ref.resource == CONFIG_MAPS and ref != _DESCRIPTIONS:
                self._drop_descriptions()
        self._drop_event_policies()
        # The functions would issue the tokens too, but perhaps only after the sources count as ready.
        issue_tokens(self.cluster, NAMESPACE)

    def wait(self, seconds: float) -> list[str]:
        """Wait for the objects to become ready, and return a line for each that does not in time."""
        deadline, reported = monotonic() + seconds, 0
        while (pending := list(self._not_ready())) and monotonic() < deadline:
            if len(pending) != reported:
                reported = len(pending)
                note(f"Waiting for {reported} more. {pending[0]}")
            sleep(_POLL_SECONDS)
        return pending

    def finish(self, choices: Choices) -> None:
        # An uninstall's ungating policies must go first: where queueing is required, an executor that
        # one of them ungates would be refused.
        ungating_policies.take_over(self.cluster, note, choices.namespaces, with_drivers=choices.spark_submit)
        for ref, manifest in self.wanted.items():
            if self._is_deferred(ref) or self._widened(ref) != manifest:
                self._write(ref, manifest)
        remove(self.cluster, self._unwanted(), note)

    def _is_deferred(self, ref: Ref) -> bool:
        return self.is_first and guards_jobs(self.wanted[ref])

    def _unwanted(self) -> set[Ref]:
        return self.installed.keys() - self.wanted.keys()

    def _widened(self, ref: Ref) -> Manifest:
        """Return the wanted object, with a binding extended to the namespaces that it covered before.

        The old functions may go on working in those namespaces until the new ones are ready.
        """
        manifest = self.wanted[ref]
        if not (guards_jobs(manifest) and ref in self.installed and (new := listed_by(manifest))):
            return manifest
        old = listed_by(self.installed[ref])
        return limited_to(manifest, tuple(sorted({*old, *new})) if old else ())

    def _store(self, ref: Ref, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        live = self.installed.get(ref)
        if live and (ref.resource.kind in ("ApiServerSource", "Trigger") or "Admission" in ref.resource.kind):
            # An apply leaves alone what only kubectl has set, such as a former condition or selector.
            token = dig(live, *TOKEN_FIELD)
            wanted = with_value(manifest, TOKEN_FIELD, token) if token else manifest
            labels = manifest["metadata"]["labels"]
            patch = {"metadata": {"labels": labels}, "spec": merge_patch(live["spec"], wanted["spec"])}
            replaced = self.cluster.patch(ref, patch, None, manager=_MANAGER, dry_run=dry_run)
            if dry_run:
                # The apply would not see the patch, and can fail without it.
                return replaced
        return self.cluster.apply(ref, manifest, _MANAGER, dry_run=dry_run)

    def _write(self, ref: Ref, manifest: Manifest) -> None:
        live, stored = self.installed.get(ref), self._store(ref, manifest)
        if live is None and ref.resource != NAMESPACES:
            note(f"{ref} is created.")
        elif live and content(stored) != content(live):
            note(f"{ref} is updated.")

    def _drop_descriptions(self) -> None:
        """Remove the unwanted descriptions of kinds before the new pods start, which read them only once."""
        live, wanted = (dig(each.get(_DESCRIPTIONS), "data") or {} for each in (self.installed, self.wanted))
        if not wanted:
            remove(self.cluster, self.installed.keys() & {_DESCRIPTIONS}, note)
        elif dropped := live.keys() - wanted.keys():
            patch, deadline = {"data": dict.fromkeys(dropped)}, monotonic() + _POLICY_LOADING_SECONDS
            while True:
                try:
                    self.cluster.patch(_DESCRIPTIONS, patch, None, manager=_MANAGER)
                    return
                except Refused:
                    # The API server takes a moment to replace an older usher-keep-kinds, which refuses this.
                    if monotonic() > deadline:
                        raise
                    sleep(_POLL_SECONDS)

    def _drop_event_policies(self) -> None:
        """Delete Usher's unwanted EventPolicy, and the one that Knative made for the Broker's channel.

        Once `authentication-oidc` is off, they keep the Broker and its channel from becoming Ready, and
        Knative does not delete its own.
        """
        for ours in (ref for ref in self._unwanted() if ref.resource.kind == "EventPolicy"):
            made = self.cluster.list(ours.resource, NAMESPACE, _MADE_FOR_THE_BROKER)
            theirs = [Ref(ours.resource, NAMESPACE, each["metadata"]["name"]) for each in made]
            # Usher's own policy is deleted last, so that a run that is interrupted here is repeated.
            remove(self.cluster, theirs, note)
            remove(self.cluster, [ours], note)

    def _not_ready(self) -> Iterator[str]:
        for ref in in_writing_order(self.wanted):
            if ref.resource.kind in (*_REPORT_READINESS, "Deployment"):
                judge = why_not_rolled_out if ref.resource.kind == "Deployment" else why_not_ready
                try:
                    why = judge(self.cluster.get(ref))
                except Unavailable as fault:
                    why = str(fault).rstrip(".")
                if why:
                    yield f"{ref} is not ready: {why}."
