"""Takes out of a manifest whatever could be a secret, and leaves what decides its size and priority.

A secret can sit under any name, so in free-form fields a value stays only if it is known to be harmless.
Keys always stay, since the mere presence of a setting can change a size.
"""

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from usher_cli.inspection.pod_outline import outline, with_driver_parts
from usher_core.kinds import description_of, installed_kinds
from usher_core.kinds.driver.sizes import Sizes
from usher_core.model import names
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.rules.records.start import StartRecord

REDACTED = "redacted"

_DROPPED = ("managedFields", "kubectl.kubernetes.io/last-applied-configuration")
# These fields contain names, quantities and states, which Kubernetes restricts and scheduling depends on.
_PUBLIC_FIELD = re.compile(
    r"([a-z]+L|l)abels|nodeSelector|requests|limits|flavors|resourceUsage|executorState"
)
# Kueue's and Usher's annotations are kept, except a provisioning request's parameters, which are free text.
_PUBLIC_ANNOTATION = re.compile(r"(?!provreq\.)([\w.-]+\.)?(kueue\.x-k8s\.io|kueue-usher\.dev)/")

# These fields are always blanked. An operator's message quotes a failed command line, or a container's log.
_OPAQUE_FIELD = re.compile(
    r"(?i)(args|arguments|command|message|user|volumeAttributes)$"
    r"|^(data|binaryData|stringData|source|manifest|error|result)$"
)
_CONFIGURATION_FIELD = re.compile(r"(Conf|[Cc]onfiguration|Properties|^conf|^properties|^options)$")
_OPTIONS_KEY = re.compile(r"(?i)options$|\bopts\b|_opts$")
_ENVIRONMENT_KEY = re.compile(r"(Env|\benv)\.")
_SECRET_KEY = re.compile(r"(?i)secret|passw|passphrase|pwd|token|credential|auth|(?<!topology)(?<!^)key$")
_POD_METADATA_KEY = re.compile(
    r"spark\.kubernetes\.(driver\.|executor\.)?(label|node\.selector|annotation)\.(.+)"
)
# These keys are matched whole, since anybody's setting may have `master` or `resource` in its name.
_SCHEDULING_KEY = re.compile(
    r"""spark\.(
        master | plugins | submit\.(deployMode|pyFiles) | shuffle\.sort\.io\.plugin\.class
        | memory\.offHeap\.size | dynamicAllocation\.\w+Executors
        | (driver|executor|task)\.(
            cores | cpus | instances | (pyspark\.)?(minM|m)emory(Overhead(Factor)?)?
            | resource\..+\.(amount|vendor)
        )
        | kubernetes\.(driver\.|executor\.)?(
            master | namespace | container\.image | scheduler\.name | memoryOverheadFactor | resource\.type
            | (request|limit)\.cores | podTemplate(File|ContainerName) | pod\.(excludedF|f)eatureSteps
            | allocation\.(pods\.allocator|maxPendingPods)
        )
    )""",
    re.VERBOSE,
)
_AMOUNT_KEY = re.compile(r"(?i)memory|cores|cpu|instances|executors|parallelism|slots|replicas")
_SIZE_VARIABLE = re.compile(r"_(MEMORY|CORES)$")
_SIZE = re.compile(r"\s*\d{1,12}(\.\d{1,12})?\s?([A-Za-z]{0,3}|(?i:(kibi|mebi|gibi|tebi)?bytes))\s*")
_REFERENCE = re.compile(r"\$\{(spark\.[\w.-]+)\}")
_SWITCH = re.compile(r"(?i)\s*(true|false)?\s*")

_JVM_OPTION = re.compile(r"(?<![^\s'\"])(-Xm[sx]\d+[A-Za-z]?(?!\S)|-D[\w.-]+=)")
_INLINE_SECRET = re.compile(
    r"(?i)(secret|passw(or)?d|pwd|token|key|signature)[\"']?\s{0,9}[=:]|\b(jdbc:|bearer\s)|PRIVATE KEY"
)
_BARE_LOGIN = re.compile(r"[:/][^\s:/@]*@(?!sha\d+:)")


def redact(manifest: Manifest) -> Manifest:
    """Return the manifest without possible secrets. `redact_any` also allows for described kinds."""
    is_pod = (manifest.get("apiVersion"), manifest.get("kind")) == (PODS.api_version, PODS.kind)
    redacted = _fields(outline(manifest) if is_pod else manifest)
    if is_pod:
        return with_driver_parts(redacted, manifest)
    if manifest.get("kind") == WORKLOADS.kind and "conditions" in (manifest.get("status") or {}):
        # Kueue's reasons for waiting and evicting are what a bug report is about, and quote no spec.
        redacted["status"]["conditions"] = manifest["status"]["conditions"]
    return redacted


def _is_harmless_amount(key: str, value: Any) -> bool:
    return bool(_SIZE.fullmatch(str(value))) and not _SECRET_KEY.search(key)


def _fields(manifest: Manifest) -> Manifest:
    return {key: _field(key, value) for key, value in manifest.items() if key not in _DROPPED}


def _field(key: str, value: Any) -> Any:
    if _PUBLIC_FIELD.fullmatch(key):
        return value
    if _OPAQUE_FIELD.search(key):
        return _blanked(value)
    if key in ("env", "envVars") and isinstance(value, dict):
        return {name: _variable(name, text) for name, text in value.items()}
    if isinstance(value, list):
        return [_mapping(key, item) if isinstance(item, dict) else _field(key, item) for item in value]
    if isinstance(value, dict):
        return _mapping(key, value)
    if not isinstance(value, str):
        return value
    if _OPTIONS_KEY.search(key):
        return _jvm_options(value)
    if _CONFIGURATION_FIELD.search(key):
        return _blanked(value)
    names_something = key.endswith(("Name", "Path", "Type"))
    return REDACTED if _SECRET_KEY.search(key) and not names_something else _text(value)


def _mapping(key: str, value: Manifest) -> Manifest:
    if key.lower().endswith("annotations"):
        return {name: _annotation(name, text) for name, text in value.items() if name not in _DROPPED}
    if _CONFIGURATION_FIELD.search(key):
        return _settings(value)
    if "name" in value and "value" in value:
        # A name with a value is an environment variable, an HTTP header or a parameter.
        return {**_fields(value), "value": _variable(str(value["name"]), value["value"])}
    return _fields(value)


def _annotation(key: str, text: Any) -> Any:
    is_record = key in (names.PLACEMENT_ANNOTATION, names.PLANNED_START_ANNOTATION)
    if is_record and (record := StartRecord.parse(str(text))):
        # The record copies parts of the spec, and can undo a start only if they are redacted the same way.
        parts = {"placed": _fields(record.placed), "replaced": _fields(record.replaced)}
        return record.model_copy(update=parts).model_dump_json(by_alias=True, exclude_unset=True)
    if key == names.EXECUTOR_SIZES_ANNOTATION and (sizes := Sizes.parse(text)):
        # The sizes are redacted field by field. As one text, a toleration's `key` would look like a secret.
        settings = {name: _text(value) for name, value in sizes.settings.items()}
        return Sizes(settings=settings, template=_fields(sizes.template)).model_dump_json(
            exclude_defaults=True
        )
    public = _PUBLIC_ANNOTATION.match(key) and not _INLINE_SECRET.search(str(text))
    return text if public else _blanked(text)


def _variable(name: str, value: Any) -> Any:
    return value if _SIZE_VARIABLE.search(name) and _SIZE.fullmatch(str(value)) else _blanked(value)


def _settings(settings: Manifest) -> Manifest:
    """Redact a map of settings. A size that a scheduling setting refers to as `${key}` is kept."""
    kept: set[str] = set()
    for key in filter(_SCHEDULING_KEY.fullmatch, settings):
        reference = _REFERENCE.fullmatch(str(settings[key]))
        if reference and _is_harmless_amount(reference[1], settings.get(reference[1])):
            kept |= {key, reference[1]}
    return {key: text if key in kept else _setting(key, text) for key, text in settings.items()}


def _setting(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _setting(f"{key}.{name}", child) for name, child in value.items()}
    if metadata := _POD_METADATA_KEY.fullmatch(key):
        return _annotation(metadata[3], value) if metadata[2] == "annotation" else value
    if _OPTIONS_KEY.search(key) and isinstance(value, str):
        return _jvm_options(value)
    if _ENVIRONMENT_KEY.search(key):
        return _variable(key, value)
    if _SWITCH.fullmatch(str(value)):
        return value
    if _SCHEDULING_KEY.fullmatch(key):
        return _field("", value)
    is_amount = _AMOUNT_KEY.search(key) and _is_harmless_amount(key, value)
    return value if is_amount else _blanked(value)


def _jvm_options(text: str) -> str:
    """Return only the heap sizes and the names of the properties, since those can make a job invalid."""
    options = _JVM_OPTION.findall(text)
    return " ".join(option + REDACTED if option.endswith("=") else option for option in options)


def _text(text: str) -> str:
    # A whole document is blanked, such as the copy of the spec that Flink's operator keeps in the status.
    if text.lstrip().startswith(("{", "[")) or "\n" in text.strip():
        return REDACTED
    if _JVM_OPTION.search(text):
        return _jvm_options(text)
    scheme, separator, rest = text.partition("://")
    if separator:
        _, user, address = rest.rpartition("@")
        # A query may contain an `@`, and a password a `?`. With both, nothing tells which part is safe.
        if user and "?" in rest:
            return REDACTED
        text = f"{scheme}://{REDACTED + user if user else ''}{address}"
    elif _BARE_LOGIN.search(text):
        return REDACTED
    # The `?`, `#` or `;` stays, because a program's language is told by how its address ends.
    text = re.sub(r"(?s)([?#;]).+", rf"\1{REDACTED}", text)
    return REDACTED if _INLINE_SECRET.search(text) else text


def _blanked(value: Any) -> Any:
    """Blank every value but keep the shape and the types, so that the object still passes its schema."""
    if isinstance(value, dict):
        return {key: _blanked(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_blanked(item) for item in value]
    if value is None or isinstance(value, bool) or value == "":
        return value
    return REDACTED if isinstance(value, str) else 0


if TYPE_CHECKING:
    from usher_core.kinds.described import Description

_FIELD_OR_KEY = re.compile(r"""'([^']*)'|"([^"]*)"|\.\??(\w+)""")


def redact_any(manifest: Manifest) -> Manifest:
    """Redact an object of any kind. A described job keeps the values that size, suspend or cancel it."""
    redacted, what = redact(manifest), (manifest.get("apiVersion"), manifest.get("kind"))
    for kind in installed_kinds():
        if (kind.resource.api_version, kind.resource.kind) == what and (description := description_of(kind)):
            return _restored(redacted, manifest, description)
    return redacted


def _restored(redacted: Manifest, job: Manifest, description: "Description") -> Manifest:
    sources = (expression.source for expression in description.expressions().values())
    # `value` is where every environment variable and parameter keeps its text.
    named = {"".join(parts) for source in sources for parts in _FIELD_OR_KEY.findall(source)} - {"value"}
    redacted = _with_amounts(redacted, job, named)
    hold = description.hold
    if (value := dig(job, *hold.path)) is not None and value in (hold.held, hold.released):
        redacted = with_value(redacted, hold.path, value)
    if (cancel := description.cancel) and (value := dig(job, *cancel.path)) in cancel.values:
        redacted = with_value(redacted, cancel.path, value)
    for path in (("metadata", "annotations", each.budget) for each in description.pod_sets if each.budget):
        if _is_budget(text := dig(job, *path)):
            redacted = with_value(redacted, path, text)
    return redacted


def _with_amounts(redacted: Any, original: Any, named: set[str], key: str = "") -> Any:
    """Return `redacted` with the original amounts put back under the keys in `named`."""
    if isinstance(redacted, dict):
        return {name: _with_amounts(child, original[name], named, name) for name, child in redacted.items()}
    if isinstance(redacted, list):
        return [_with_amounts(child, whole, named) for child, whole in zip(redacted, original, strict=True)]
    return original if key in named and _is_harmless_amount(key, original) else redacted


def _is_budget(text: Any) -> bool:
    with suppress(TypeError, ValueError, AttributeError, RecursionError):
        return all(_is_harmless_amount(name, amount) for name, amount in json.loads(text).items())
    return False
