"""Runs the functions with the user's credentials, and with --watch also feeds them events."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from usher_cli.console.connection import POD_VARIABLES, Connection
from usher_cli.console.options import context_option, kubeconfig_option, until_interrupted
from usher_cli.console.output import first_few, note
from usher_cli.inspection.label_selectors import namespaces_matching
from usher_cli.installation.deployed import ADMISSION_BINDINGS, ADMISSION_POLICIES, HOLD_POLICY, user_in
from usher_cli.sandbox.functions import Functions, is_log_entry, run_functions
from usher_cli.sandbox.process import scratch_directory
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.manifest import dig
from usher_core.model.resources import Resource
from usher_core.model.settings import Settings
from usher_core.model.text import clean
from usher_functions.standalone.feed import feeding
from usher_functions.standalone.function_server import ROUTER
from usher_functions.subscriptions import subscriptions

_RELAY_SECONDS = 0.1


@click.command()
@click.option("--watch", is_flag=True, help="Also feed the functions the events that Knative would send.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one."
)
@click.option("--target", default=ROUTER, show_default=True, help="The function to run.")
@click.option(
    "--sweep-seconds",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    help="With --watch, the time between sweeps.",
)
@kubeconfig_option
@context_option
def serve(
    watch: bool, port: int, target: str, sweep_seconds: int, kubeconfig: Path | None, context: str | None
) -> None:
    """Run the functions on loopback, against the current cluster.

    They act with your credentials, on every job that has a queue label. Their log goes to
    stdout, one JSON line for each event. USHER_NAMESPACES limits them to some namespaces.

    Where Usher's admission policy applies, only Usher's own ServiceAccount may start a job, so other
    credentials are refused. Use a kubeconfig with the token from `kubectl create token usher -n
    usher-system`, or choose namespaces that the policy does not cover.

    \b
    Examples:
      usher serve --watch                   # all of Usher, without Knative
      usher serve --target on_application   # one function, for you to send events to
    """
    if watch and target != ROUTER:
        raise click.UsageError(
            f"--watch sends every kind of event, which only {ROUTER} takes. Drop --target."
        )
    settings = Settings.from_environment(os.environ)
    connection = Connection(kubeconfig, context)
    cluster = connection.connect()
    require_right_to_start(cluster, settings)
    with until_interrupted(), ExitStack() as cleanup:
        with environment_for(connection) as environment:
            functions = cleanup.enter_context(run_functions(environment, target, port))
        cleanup.callback(_relay_log, functions)
        pause: Callable[[float], None] = time.sleep
        if watch:
            wanted = subscriptions(with_fair_sharing=True)
            feed = feeding(functions.url, cluster, settings, wanted, sweep_seconds, note)
            # Unlike `time.sleep`, the source's `wait` raises if a watch has died.
            pause = cleanup.enter_context(feed).source.wait
        doing = "watching" if watch else "for"
        note(f"Serving {target} at {functions.url}, {doing} {cluster.host}. Ctrl-C stops it.")
        while True:
            pause(_RELAY_SECONDS)
            _relay_log(functions)
            functions.check()


def _relay_log(functions: Functions) -> None:
    for line in functions.new_log_lines():
        if is_log_entry(line):
            click.echo(line)
        else:
            note(line)


_BREAK_GLASS = "kueue-usher.dev:break-glass"
_SELF_REVIEWS = Resource("authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", False)


def require_right_to_start(cluster: Cluster, settings: Settings) -> None:
    """Raise a ClickException if the admission policy would not let these credentials start a job.

    A start that the policy refuses fails its job for good, so it is too late to find out by trying.
    """
    user = cluster.create(_SELF_REVIEWS, {"metadata": {}})["status"]["userInfo"]
    usher = user_in(settings.system_namespace)
    if user["username"] == usher or _BREAK_GLASS in user.get("groups", ()):
        return
    harm = f"lets only {usher} start a job. As {clean(user['username'])}, every admitted job would fail."
    remedy = (
        f"Use a kubeconfig with the token from `kubectl create token usher -n {settings.system_namespace}`"
    )
    try:
        guarded = _guarded_namespaces(cluster, settings)
    except Forbidden as fault:
        raise click.ClickException(
            f"Cannot tell whether Usher's admission policy is installed, which {harm} "
            f"{remedy}, or get the permission that is missing: {clean(str(fault))}"
        ) from fault
    if guarded:
        raise click.ClickException(
            f"In {first_few(guarded)}, Usher's admission policy {harm} "
            f"{remedy}, or set USHER_NAMESPACES to namespaces that the policy does not cover."
        )


def _guarded_namespaces(cluster: Cluster, settings: Settings) -> set[str]:
    """Return the managed namespaces in which the admission policy lets only Usher start a job."""
    try:
        policies = {each["metadata"]["name"]: each["spec"] for each in cluster.list(ADMISSION_POLICIES)}
    except NotFound:
        return set()
    guarded: set[str] = set()
    for binding in (each["spec"] for each in cluster.list(ADMISSION_BINDINGS)):
        name = binding["policyName"]
        if HOLD_POLICY in name and name in policies and "Deny" in binding["validationActions"]:
            scopes = policies[name]["matchConstraints"], binding.get("matchResources")
            selectors = [dig(scope, "namespaceSelector") for scope in scopes]
            guarded |= namespaces_matching(cluster, *selectors)
            if not any(selectors):
                # A binding without selectors also covers namespaces that do not exist yet.
                guarded |= settings.namespaces
    return set(filter(settings.manages, guarded))


@contextmanager
def environment_for(connection: Connection) -> Iterator[dict[str, str]]:
    """Yield an environment that gives the functions the same cluster and user as `serve` has.

    Start the functions within the block. They read their kubeconfig once, before they listen.
    """
    if (choice := connection.choice) is None:
        yield dict(os.environ)
        return
    kubeconfig = choice.alone()
    if plugin := choice.user.plugin:
        if plugin.interactive_mode == "Always":
            raise choice.refusal(
                "Its credential plugin has `interactiveMode: Always`, and the functions have no terminal. "
                "Use IfAvailable, or a token."
            )
        # A plugin may itself run kubectl, which needs the user's own environment.
        own = [{"name": name, "value": os.environ.get(name, "")} for name in ("KUBECONFIG", *POD_VARIABLES)]
        kubeconfig["users"][0]["user"]["exec"]["env"][:0] = own
    with scratch_directory() as directory:
        file = directory / "kubeconfig"
        file.touch(mode=0o600)
        file.write_text(json.dumps(kubeconfig, ensure_ascii=False), encoding="utf-8")
        # In a pod, the functions would prefer its ServiceAccount.
        kept = {name: value for name, value in os.environ.items() if name not in POD_VARIABLES}
        yield kept | {"KUBECONFIG": str(file)}
