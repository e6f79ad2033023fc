"""Turns an installation on Knative into one Deployment that feeds itself events."""

from copy import deepcopy

from usher_cli.commands.install.authentication import bound_cluster_role
from usher_cli.commands.install.choices import SOURCE_TOKENS, Choices
from usher_cli.installation.deployed import NAME, NAMESPACE, WATCH_OPTION
from usher_core.model.manifest import Manifest
from usher_core.model.names import FORMAT
from usher_core.model.resources import Resource
from usher_functions import telemetry
from usher_functions.standalone import feed, function_server, probes
from usher_functions.subscriptions import subscriptions

_SOURCES = f"{NAME}-sources"
_CHANNEL = f"{NAME}-channel"
_LABELS = {"app.kubernetes.io/name": NAME}


def converted(manifests: list[Manifest], choices: Choices) -> list[Manifest]:
    service = next(each for each in manifests if each["apiVersion"].startswith("serving.knative.dev/"))
    watched = [each.resource for each in subscriptions(choices.kinds, with_fair_sharing=choices.fair_sharing)]
    return [
        *(each for each in manifests if not _is_for_knative(each)),
        *bound_cluster_role(f"{NAME}-watches", watched, "list", "watch"),
        _deployment(service["spec"]["template"]["spec"], watched),
    ]


def _is_for_knative(manifest: Manifest) -> bool:
    """Return whether the object is Knative's own, the sources' identity, or the policy on channels."""
    group, name = manifest["apiVersion"].partition("/")[0], manifest["metadata"]["name"]
    return bool(
        group.endswith(".knative.dev") or name in (_SOURCES, _CHANNEL) or name.startswith(f"{_SOURCES}-")
    )


def _deployment(revision: Manifest, watched: list[Resource]) -> Manifest:
    pod = {
        **{key: revision[key] for key in ("serviceAccountName", "enableServiceLinks", "volumes")},
        "terminationGracePeriodSeconds": feed.DRAIN_SECONDS + function_server.STOP_SECONDS + 10,
        "containers": [_container(revision["containers"][0], watched)],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": NAMESPACE, "labels": _LABELS | FORMAT},
        "spec": {
            "replicas": 1,
            # Two pods at once are as safe as two of Knative's, so the old one works until the new one does.
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "selector": {"matchLabels": dict(_LABELS)},
            "template": {"metadata": {"labels": dict(_LABELS)}, "spec": pod},
        },
    }


def _container(functions: Manifest, watched: list[Resource]) -> Manifest:
    pod_ip = {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    addresses = [{"name": name, **deepcopy(pod_ip)} for name in ("POD_IP", telemetry.PROMETHEUS_HOST)]
    return functions | {
        "command": ["python", "-m", "usher_functions.standalone"],
        "args": ["--probe-address=$(POD_IP)", *(WATCH_OPTION + each.qualified_name for each in watched)],
        "env": [*(each for each in functions["env"] if each["name"] != SOURCE_TOKENS), *addresses],
        "ports": [
            {"name": "probes", "containerPort": probes.PORT},
            {"name": "metrics", "containerPort": telemetry.PROMETHEUS_PORT},
        ],
        "startupProbe": _probe(probes.LIVENESS, period_seconds=2, failures=90),
        "livenessProbe": _probe(probes.LIVENESS, period_seconds=20, failures=3),
        "readinessProbe": _probe(probes.READINESS, period_seconds=5, failures=6),
        # These are the Knative Service's resources, plus room for a second process and its backlog.
        "resources": {"requests": {"cpu": "500m", "memory": "256Mi"}, "limits": {"memory": "768Mi"}},
    }


def _probe(path: str, period_seconds: int, failures: int) -> Manifest:
    return {
        "httpGet": {"path": path, "port": "probes"},
        "periodSeconds": period_seconds,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
