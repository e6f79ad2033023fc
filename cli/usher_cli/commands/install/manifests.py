"""Builds the objects of an installation. The folders beside this file are links into deploy/knative."""

from collections.abc import Iterator
from copy import deepcopy
from importlib.resources import files

from usher_cli.commands.install import without_knative
from usher_cli.commands.install.authentication import authenticated
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.coverage import limited_to, selector_of
from usher_cli.commands.kind import component
from usher_cli.commands.kind.mutations import in_version
from usher_cli.installation import pod_policies
from usher_cli.installation.deployed import INSTALLED_LABEL, NAME, NAMESPACE, SETTINGS, VERSION_LABEL
from usher_cli.installation.pod_policies import policy_suffix
from usher_core import __version__
from usher_core.fair_sharing.names import POLICIES
from usher_core.kinds.described import DescribedKind
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig, digest, with_value
from usher_core.model.settings import Settings
from usher_core.model.yaml_loader import load, load_all


def manifests(choices: Choices) -> list[Manifest]:
    objects = _with_knative(choices)
    if not choices.knative:
        objects = without_knative.converted(objects, choices)
    elif choices.authenticated:
        objects = authenticated(objects)
    own = {INSTALLED_LABEL: "true", VERSION_LABEL: __version__}
    return [
        with_value(each, ("metadata", "labels"), each["metadata"].get("labels", {}) | own)
        for each in _with_hashed_settings(objects)
    ]


def named(objects: list[Manifest], kind: str, name: str) -> Manifest:
    return next(each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))


def _with_knative(choices: Choices) -> list[Manifest]:
    """Return the objects of an installation on Knative.

    The ConfigMap's name has no hash yet, so that a later step can find it and add to it.
    """
    objects = [*_folder("base"), _settings(choices), *deepcopy(list(_kinds(choices)))]
    named(objects, "Service", NAME)["spec"]["template"]["spec"]["containers"][0]["image"] = choices.image
    for kinds in _components(choices).values():
        for policy, entries in pod_policies.additions(kinds).items():
            pod_policies.extend(named(objects, "ValidatingAdmissionPolicy", policy), entries)
    if choices.mutating_version:
        objects += in_version(_folder("kueue-claims"), choices.mutating_version)
        if choices.spark_submit:
            objects += in_version(_folder("spark-submit"), choices.mutating_version)
    if choices.fair_sharing:
        objects += _fair_sharing(Settings.from_environment(choices.settings))
        watched = named(objects, "ApiServerSource", "kueue")["spec"]["resources"]
        watched.append({"apiVersion": POLICIES.api_version, "kind": POLICIES.kind})
    return [_limited(each, choices.namespaces) for each in objects] if choices.namespaces else objects


def _folder(name: str) -> list[Manifest]:
    folder = files(__package__) / name
    listed = load((folder / "kustomization.yaml").read_bytes())["resources"]
    return [each for file in listed for each in load_all((folder / file).read_bytes())]


def _settings(choices: Choices) -> Manifest:
    data = with_value(choices.settings, ["USHER_NAMESPACES"], ",".join(choices.namespaces) or None)
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": SETTINGS, "namespace": NAMESPACE},
        "data": dict(sorted((data | {"USHER_SYSTEM_NAMESPACE": NAMESPACE}).items())),
    }


def _with_hashed_settings(objects: list[Manifest]) -> list[Manifest]:
    """Put a hash in the name of the settings' ConfigMap, as kustomize does, so that a change replaces pods.

    The hash covers the descriptions of kinds too, since a pod reads them only when it starts.
    """
    contents = [each["data"] for each in objects if each["kind"] == "ConfigMap"]
    name = named(objects, "ConfigMap", SETTINGS)["metadata"]["name"] = f"{SETTINGS}-{digest(contents)[:10]}"
    for each in objects:
        for container in dig(each, "spec", "template", "spec", "containers") or ():
            for source in container.get("envFrom", ()):
                if dig(source, "configMapRef", "name") == SETTINGS:
                    source["configMapRef"]["name"] = name
    return objects


def _components(choices: Choices) -> dict[str, list[Kind]]:
    described = (kind for kind in choices.kinds if isinstance(kind, DescribedKind))
    return component.built_in_components(choices.kinds) | {policy_suffix(k.resource): [k] for k in described}


def _kinds(choices: Choices) -> Iterator[Manifest]:
    for name, kinds in component.built_in_components(choices.kinds).items():
        for part in component.parts(name, kinds).values():
            yield from part
        if choices.mutating_version:
            for part in component.mutating_parts(name, kinds, choices.mutating_version).values():
                yield from part
    if described := [kind for kind in choices.kinds if isinstance(kind, DescribedKind)]:
        texts = {kind: choices.descriptions[kind.resource.qualified_name] for kind in described}
        yield from component.manifests(texts, choices.mutating_version)


def _fair_sharing(settings: Settings) -> list[Manifest]:
    objects = _folder("fair-sharing")
    role, binding = (named(objects, kind, "usher-fair-sharing") for kind in ("Role", "RoleBinding"))
    role["metadata"]["namespace"] = binding["metadata"]["namespace"] = settings.kueue_namespace
    names = {"configmaps": settings.kueue_config_map, "deployments": settings.kueue_deployment}
    for rule in role["rules"]:
        rule["resourceNames"] = [names[resource] for resource in rule["resources"]]
    return objects


def _limited(manifest: Manifest, namespaces: tuple[str, ...]) -> Manifest:
    """Limit a source or a policy's binding to the namespaces, as the overlay chosen-namespaces does."""
    if manifest["kind"] == "ApiServerSource":
        return with_value(manifest, ("spec", "namespaceSelector"), selector_of(namespaces))
    return limited_to(manifest, namespaces) if guards_jobs(manifest) else manifest


def guards_jobs(manifest: Manifest) -> bool:
    """Return whether the object binds a policy on tenants. Such a binding covers only managed namespaces."""
    part_of = dig(manifest, "metadata", "labels", "app.kubernetes.io/part-of")
    return bool(manifest["kind"].endswith("AdmissionPolicyBinding") and part_of == NAME)
