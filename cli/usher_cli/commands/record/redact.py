"""Takes out of a manifest whatever could be a secret, and leaves what decides its size and priority.

A secret can sit under any name, so in free-form places a value stays only if it is known to be harmless.
Keys always stay, since the mere presence of a setting can change a size.
"""

import re
from typing import Any

from usher_cli.inspection.pod_outline import outline, with_driver_parts
from usher_core.kinds.driver.sizes import Sizes
from usher_core.model import names
from usher_core.model.manifest import Manifest
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.rules.records.start import StartRecord

REDACTED = "redacted"

_DROPPED = ("managedFields", "kubectl.kubernetes.io/last-applied-configuration")
# Names, quantities and states, which Kubernetes restricts and the scheduler or Usher reads.
_PUBLIC_FIELD = re.compile(
    r"([a-z]+L|l)abels|nodeSelector|requests|limits|flavors|resourceUsage|executorState"
)
# The parameters of a provisioning request are free text.
_PUBLIC_ANNOTATION = re.compile(r"(?!provreq\.)([\w.-]+\.)?(kueue\.x-k8s\.io|kueue-usher\.dev)/")

# An operator's message quotes the command line that failed, or the end of a container's log.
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
# Whole keys, since anybody's setting may have `master` or `resource` in its name.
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
    is_pod = (manifest.get("apiVersion"), manifest.get("kind")) == (PODS.api_version, PODS.kind)
    redacted = _fields(outline(manifest) if is_pod else manifest)
    if is_pod:
        return with_driver_parts(redacted, manifest)
    if manifest.get("kind") == WORKLOADS.kind and "conditions" in (manifest.get("status") or {}):
        # Kueue's reasons for waiting and evicting are what a bug report is about, and it never sees a spec.
        redacted["status"]["conditions"] = manifest["status"]["conditions"]
    return redacted


def is_harmless_amount(key: str, value: Any) -> bool:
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
        # An environment variable, an HTTP header or a parameter.
        return {**_fields(value), "value": _variable(str(value["name"]), value["value"])}
    return _fields(value)


def _annotation(key: str, text: Any) -> Any:
    if key == names.PLACEMENT_ANNOTATION and (record := StartRecord.parse(str(text))):
        # It contains parts of the spec, and undoes a start only while they match the rest.
        parts = {"placed": _fields(record.placed), "replaced": _fields(record.replaced)}
        return record.model_copy(update=parts).model_dump_json(by_alias=True, exclude_unset=True)
    if key == names.EXECUTOR_SIZES_ANNOTATION and (sizes := Sizes.parse(text)):
        # As one text it would be left out for the `key` of a toleration.
        settings = {name: _text(value) for name, value in sizes.settings.items()}
        return Sizes(settings=settings, template=_fields(sizes.template)).model_dump_json(
            exclude_defaults=True
        )
    public = _PUBLIC_ANNOTATION.match(key) and not _INLINE_SECRET.search(str(text))
    return text if public else _blanked(text)


def _variable(name: str, value: Any) -> Any:
    return value if _SIZE_VARIABLE.search(name) and _SIZE.fullmatch(str(value)) else _blanked(value)


def _settings(settings: Manifest) -> Manifest:
    """A size that another setting refers to, as `${key}`, stays along with the reference."""
    kept: set[str] = set()
    for key in filter(_SCHEDULING_KEY.fullmatch, settings):
        reference = _REFERENCE.fullmatch(str(settings[key]))
        if reference and is_harmless_amount(reference[1], settings.get(reference[1])):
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
    is_amount = _AMOUNT_KEY.search(key) and is_harmless_amount(key, value)
    return value if is_amount else _blanked(value)


def _jvm_options(text: str) -> str:
    """Heap sizes and the names of properties, which can make a job invalid."""
    options = _JVM_OPTION.findall(text)
    return " ".join(option + REDACTED if option.endswith("=") else option for option in options)


def _text(text: str) -> str:
    # A whole document, such as the copy of the spec that Flink's operator keeps in the status.
    if text.lstrip().startswith(("{", "[")) or "\n" in text.strip():
        return REDACTED
    if _JVM_OPTION.search(text):
        return _jvm_options(text)
    scheme, separator, rest = text.partition("://")
    if separator:
        _, user, place = rest.rpartition("@")
        # A query may contain an `@`, and a password a `?`. With both, nothing tells which part is safe.
        if user and "?" in rest:
            return REDACTED
        text = f"{scheme}://{REDACTED + user if user else ''}{place}"
    elif _BARE_LOGIN.search(text):
        return REDACTED
    # The mark stays, because a program's language is told by how its address ends.
    text = re.sub(r"(?s)([?#;]).+", rf"\1{REDACTED}", text)
    return REDACTED if _INLINE_SECRET.search(text) else text


def _blanked(value: Any) -> Any:
    """The same shape and types, so that the object still passes its schema."""
    if isinstance(value, dict):
        return {key: _blanked(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_blanked(item) for item in value]
    if value is None or isinstance(value, bool) or value == "":
        return value
    return REDACTED if isinstance(value, str) else 0
