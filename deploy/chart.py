"""Derives the Helm chart's templates from the code behind `usher install`.

It builds the objects for every combination of the chart's switches. Where the combinations differ, a template
gets a condition on as few switches as tell them apart. Other values go in where a placeholder stood.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from itertools import combinations, product
from textwrap import indent
from typing import Any, NamedTuple

from usher_cli.commands.install.choices import DERIVED_SETTINGS, Choices
from usher_cli.commands.install.manifests import manifests
from usher_cli.commands.kind.component import built_in_components
from usher_cli.console.output import documents
from usher_cli.installation.deployed import SETTINGS
from usher_core.model.manifest import Manifest, canonical_json, dig, with_value
from usher_core.model.settings import Settings


class Switches(NamedTuple):
    knative: bool
    oidc: bool
    apache: bool
    kubeflow: bool
    mutating: bool
    spark_submit: bool
    fair_sharing: bool
    limited: bool


Cases = dict[Switches, Any]
"""What one part of the manifests is, for each combination that has it."""

_TESTS = (
    *(".Values.knative.enabled", ".Values.knative.oidc", ".Values.operators.apache"),
    *(".Values.operators.kubeflow", '(include "usher.mutatingVersion" .)', ".Values.sparkSubmit"),
    *(".Values.fairSharing", ".Values.namespaces"),
)
_KUEUE = {
    "USHER_KUEUE_NAMESPACE": "kueue-system",
    "USHER_KUEUE_CONFIG_MAP": "kueue-manager-config",
    "USHER_KUEUE_DEPLOYMENT": "kueue-controller-manager",
}
_OBJECT_NAME = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"
_OPTIONAL = ("imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName")
_FILES = {
    "rbac.yaml": "ServiceAccount|.*Role.*",
    "policies.yaml": ".*AdmissionPolicy.*",
    "functions.yaml": "ConfigMap|Service|Deployment",
    "events.yaml": "Broker|Trigger|.*Source|EventPolicy",
    "crd.yaml": "CustomResourceDefinition",
}


def _placeholder(setting: str) -> str:
    return setting.lower().replace("_", "-")


# Each placeholder is a pattern for the text around it, with what takes its place.
_PLACEHOLDERS = {
    r"IMAGE$": '{{ include "usher.image" . | quote }}',
    r"MUTATING_VERSION": '{{ include "usher.mutatingVersion" . }}',
    r"\n *- NAMESPACES$": " {{ toJson .Values.namespaces }}",
    r"SETTINGS_DATA": '{{ include "usher.settings" . }}',
    r"SETTINGS_DIGEST": '{{ include "usher.settings" . | sha256sum | quote }}',
    r"TEXT(\.Values\S+)": r"{{ \1 | quote }}",
    r"JSON(\.Values\S+)": r"{{ toJson \1 }}",
    r"^( *)(\w+): WITH(\S+)": r"\1{{- with \3 }}\n\1\2: {{ toJson . }}\n\1{{- end }}",
    r"^( *)- EACH(\S+)": r"\1{{- range \2 }}\n\1- {{ toJson . }}\n\1{{- end }}",
    r"system:serviceaccount:kueue-system:kueue-controller-manager": "{{ .Values.kueueUser }}",
    **{
        _placeholder(name): f'{{{{ .Values.settings.{name} | default "{default}" | quote }}}}'
        for name, default in _KUEUE.items()
    },
}


def templates() -> dict[str, str]:
    every = (Switches(*each) for each in product((True, False), repeat=len(_TESTS)))
    cases = {
        s: _objects(s) for s in every if (s.knative or not s.oidc) and (s.mutating or not s.spark_submit)
    }
    texts = dict.fromkeys(_FILES, "")
    for (_, kind, _), objects in _members(cases, _identity).items():
        # The Namespace has a template of its own, since Helm may have made it.
        if file := next((name for name, kinds in _FILES.items() if re.fullmatch(kinds, kind)), None):
            texts[file] += _when(objects, cases, f"---\n{_body(objects)}")
    for pattern, text in _PLACEHOLDERS.items():
        texts = {name: re.sub(pattern, text, each, flags=re.MULTILINE) for name, each in texts.items()}
    return texts


def with_settings(schema: Manifest) -> Manifest:
    """Return the schema of the chart's values, with each `USHER_*` setting and its bounds from `Settings`."""
    variables = {}
    for name, field in sorted(Settings.model_json_schema()["properties"].items()):
        if (variable := f"USHER_{name.upper()}") not in DERIVED_SETTINGS:
            bounds = {key: value for key, value in field.items() if key not in ("default", "title")}
            variables[variable] = bounds | ({"pattern": _OBJECT_NAME} if variable in _KUEUE else {})
    return with_value(schema, ("properties", "settings", "properties"), variables)


def _objects(switches: Switches) -> list[Manifest]:
    operators = {"apache-spark": switches.apache, "kubeflow-spark": switches.kubeflow}
    choices = Choices(
        "IMAGE",
        tuple(kind for name, kinds in built_in_components().items() if operators[name] for kind in kinds),
        namespaces=("NAMESPACES",) if switches.limited else (),
        fair_sharing=switches.fair_sharing,
        spark_submit=switches.spark_submit,
        knative=switches.knative,
        authenticated=switches.oidc,
        mutating_version="MUTATING_VERSION" if switches.mutating else None,
        settings={name: _placeholder(name) for name in _KUEUE},
    )
    objects = manifests(choices)
    for each in objects:
        _add_placeholders(each)
    return objects


def _add_placeholders(manifest: Manifest) -> None:
    if manifest["kind"] == "CustomResourceDefinition":
        # Helm would otherwise delete the FairSharingPolicy, while Kueue's configuration still follows it.
        manifest["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    if manifest["kind"] == "ConfigMap":
        # Helm deletes a ConfigMap whose name has changed at once, while the old pods may still need it.
        manifest["metadata"]["name"], manifest["data"] = SETTINGS, "SETTINGS_DATA"
    if not (pod := dig(manifest, "spec", "template", "spec")):
        return
    is_service, (container,) = manifest["kind"] == "Service", pod["containers"]
    annotations = manifest["spec"]["template"]["metadata"].setdefault("annotations", {})
    annotations["kueue-usher.dev/settings"] = "SETTINGS_DIGEST"
    for bound in ("min", "max") if is_service else ():
        annotations[f"autoscaling.knative.dev/{bound}-scale"] = f"TEXT.Values.knative.{bound}Scale"
    pod |= {field: f"WITH.Values.{field}" for field in _OPTIONAL}
    container["env"] = [*container["env"], "EACH.Values.env"]
    container["envFrom"] = [{"configMapRef": {"name": SETTINGS}}]
    container["resources"] = f"JSON.Values.{'knative' if is_service else 'deployment'}.resources"


def _identity(manifest: Manifest) -> Hashable:
    return manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"]


def _members(cases: Cases, identity: Callable[[Any], Hashable]) -> dict[Any, Cases]:
    """Return each member of these lists with its own cases, in an order that agrees with every list."""
    order: list[Hashable] = []
    found: dict[Hashable, Cases] = {}
    for switches, members in cases.items():
        position = 0
        for member in members:
            if (key := identity(member)) not in found:
                order.insert(position, key)
            found.setdefault(key, {})[switches] = member
            position = order.index(key) + 1
    return {key: found[key] for key in order}


def _body(cases: Cases) -> str:
    """Return the template of a map or a list, which no case has empty."""
    if isinstance(next(iter(cases.values())), list):
        items = _members(cases, lambda item: dig(item, "name") or canonical_json(item))
        return "".join(_when(each, cases, _entry(None, each)) for each in items.values())
    fields = _members({switches: [*each] for switches, each in cases.items()}, str)
    values = {key: {switches: cases[switches][key] for switches in each} for key, each in fields.items()}
    return "".join(_when(each, cases, _entry(key, each)) for key, each in values.items())


def _entry(key: str | None, cases: Cases) -> str:
    """Return the template of one field of a map, or with no key of one item of a list."""
    variants = _members({switches: [value] for switches, value in cases.items()}, canonical_json).values()
    if len(variants) > 1 and all(value and isinstance(value, dict | list) for value in cases.values()):
        return (f"{key}:\n" if key else "-\n") + indent(_body(cases), "  ")
    values = ((each, next(iter(each.values()))) for each in variants)
    return "".join(_when(each, cases, documents([{key: v} if key else [v]])) for each, v in values)


def _when(present: Cases, among: Cases, text: str) -> str:
    if len(present) == len(among):
        return text
    for numbers in _subsets():
        true, false = (
            {tuple(each[n] for n in numbers) for each in among if (each in present) == wanted}
            for wanted in (True, False)
        )
        if true.isdisjoint(false):
            break
    terms = [_call("and", _tests(numbers, each)) for each in sorted(true, reverse=True)]
    # Where only one combination lacks the text, any switch that differs from it is enough.
    others = _tests(numbers, tuple(not each for each in min(false))) if len(false) == 1 else terms
    condition = _call("or", others if len(true) > 1 else terms)
    return (
        f"{{{{- if {condition[1:-1] if condition.startswith('(') else condition} }}}}\n{text}{{{{- end }}}}\n"
    )


def _subsets() -> Iterator[tuple[int, ...]]:
    return (each for size in range(1, len(_TESTS) + 1) for each in combinations(range(len(_TESTS)), size))


def _tests(numbers: tuple[int, ...], values: tuple[bool, ...]) -> list[str]:
    return [_TESTS[n] if value else f"(not {_TESTS[n]})" for n, value in zip(numbers, values, strict=True)]


def _call(function: str, arguments: list[str]) -> str:
    return arguments[0] if len(arguments) == 1 else f"({function} {' '.join(arguments)})"
