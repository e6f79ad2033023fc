"""Takes the executors' sizes from the ConfigMaps that spark-submit makes, and leaves the rest there.

A driver's `spark.properties` has every setting of its job, credentials included.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field, ValidationError

from usher_core.kinds import spark
from usher_core.model import spark_settings as keys
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.manifest import Manifest, dig
from usher_core.model.view import View
from usher_core.rules.sizing.demand import for_workload
from usher_core.rules.sizing.topology import ANNOTATION_PREFIX

_PROPERTIES_VOLUME, _PROPERTIES_FILE = "spark-conf-volume-driver", "spark.properties"
_TEMPLATE_VOLUME, _TEMPLATE_FILE = "pod-template-volume", "podspec-configmap-key"
_MAX_SETTINGS, _MAX_TEXT = 100, 400
_SIZES = re.compile(
    rf"""spark\.(
        executor\.(instances|maxNumFailures|cores|memory|(minM|m)emoryOverhead(Factor)?|pyspark\.memory)
      | executor\.resource\.[\w-]+\.(amount|vendor)
      | memory\.offHeap\.(enabled|size)
      | (streaming\.)?dynamicAllocation\.(enabled|(min|initial|max)Executors)
      | kubernetes\.(memoryOverheadFactor|resource\.type|executor\.(request|limit)\.cores)
      | kubernetes\.allocation\.maxPendingPods(PerRp)?
      | kubernetes\.executor\.podTemplateContainerName
      | kubernetes\.(executor\.)?(scheduler\.name|node\.selector\..+)
      | kubernetes\.executor\.annotation\.{re.escape(ANNOTATION_PREFIX)}.+
    )""",
    re.VERBOSE,
)
# The settings that an elastic start would add, and so must know whether the job has set.
_OF_A_START = {
    *keys.DECOMMISSIONING,
    *keys.RETRIES,
    *(keys.FAILURE_WINDOW, keys.SIGNAL, keys.SCRIPT, keys.KILL_TIMEOUT, spark.GRACE_PERIOD),
}
# Usher's rules read these fields of a template, though no Workload has them.
_POD_FIELDS = ("schedulerName", "terminationGracePeriodSeconds")
# Of the fields that Usher keeps of a template, only these are numbers. The others are text.
_INTEGER_FIELDS = ("terminationGracePeriodSeconds", "tolerationSeconds", "weight", "maxSkew", "minDomains")
_MAPS_OF_TEXT = ("nodeSelector", "matchLabels")
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}(?=(\.[0-9]*)?$)")
RESUBMIT = "Delete the pod, and submit the job again."


class Sizes(View):
    """The executors' settings and template, kept in an annotation so that the ConfigMaps are read once."""

    settings: dict[str, str] = Field(default_factory=dict)
    template: Manifest = Field(default_factory=dict)
    """The fields of the executors' pod template that a Workload may have."""

    @classmethod
    def of(cls, config_maps: Sequence[Manifest]) -> Self:
        """Return the sizes in the ConfigMaps that `config_maps` named. May raise InvalidJob."""
        properties, *template = config_maps
        return cls(settings=_settings(properties), template=_template(*template) if template else {})

    @classmethod
    def parse(cls, text: object) -> Self | None:
        try:
            return cls.model_validate_json(text) if isinstance(text, str) else None
        except ValidationError:
            return None


def config_maps(driver: Manifest) -> tuple[str, ...]:
    """Return the ConfigMaps with a driver's settings and executor template, if spark-submit made it."""
    volumes = {each["name"]: dig(each, "configMap", "name") for each in dig(driver, "spec", "volumes") or ()}
    properties, template = volumes.get(_PROPERTIES_VOLUME), volumes.get(_TEMPLATE_VOLUME)
    return tuple(filter(None, (properties, template))) if properties else ()


def _settings(config_map: Manifest) -> dict[str, str]:
    # Imported here, so that a cold start for any other event does not pay for it.
    import javaproperties

    try:
        written: Mapping[str, str] = javaproperties.loads(_file(config_map, _PROPERTIES_FILE))
    except ValueError:
        # The parser's own message quotes the file.
        raise InvalidJob(f"Its {_PROPERTIES_FILE} is not in Java's properties format.", RESUBMIT) from None
    sizes = {key: value for key, value in written.items() if _SIZES.fullmatch(key) or key in _OF_A_START}
    if len(sizes) > _MAX_SETTINGS or any(len(key + value) > _MAX_TEXT for key, value in sizes.items()):
        raise InvalidJob(
            f"Its {_PROPERTIES_FILE} has over {_MAX_SETTINGS} settings about the executors' size and nodes, "
            f"or one of over {_MAX_TEXT} characters.",
            RESUBMIT,
        )
    # The master's URL may have credentials.
    masters = (written.get(key, "") for key in ("spark.master", "spark.kubernetes.driver.master"))
    return sizes | ({"spark.master": "local"} if any(each.startswith("local") for each in masters) else {})


def _template(config_map: Manifest) -> Manifest:
    # Imported here, since no other event needs YAML, and each cold start would pay for it.
    from usher_core.model import yaml_loader

    try:
        written = _with_integers(yaml_loader.load(_file(config_map, _TEMPLATE_FILE), yaml_loader.SparkLoader))
    except yaml_loader.InvalidYaml:
        raise InvalidJob("The executors' pod template is not valid YAML.", RESUBMIT) from None
    if not isinstance(dig(written, "spec") or {}, dict):
        raise InvalidJob("The spec of the executors' pod template is not an object.", RESUBMIT)
    pod_set = for_workload(PodSet(spark.EXECUTOR, 1, written if isinstance(written, dict) else {}))
    annotations = dig(written, "metadata", "annotations") or {}
    topology = {key: value for key, value in annotations.items() if str(key).startswith(ANNOTATION_PREFIX)}
    spec = pod_set.pod.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    spec |= {key: value for key in _POD_FIELDS if isinstance(value := dig(written, "spec", key), str | int)}
    spec |= {key: True for key in spark.GANG_FIELDS if dig(written, "spec", key)}
    for kept, container in zip(
        spec.get("containers", ()), dig(written, "spec", "containers") or (), strict=False
    ):
        # A hook's command may hold a secret.
        kept |= {"lifecycle": {"isSet": True}} if dig(container, "lifecycle") else {}
    return {"metadata": {"annotations": topology}, "spec": spec}


def _with_integers(value: Any, field: str = "") -> Any:
    """Turn the text in a template's integer fields into numbers, as Spark does with or without quotes."""
    if isinstance(value, dict) and field not in _MAPS_OF_TEXT:
        return {key: _with_integers(child, key) for key, child in value.items()}
    if isinstance(value, list):
        return [_with_integers(child) for child in value]
    if field in _INTEGER_FIELDS and isinstance(value, str) and (integer := _INTEGER.match(value)):
        return int(integer[0])
    return value


def _file(config_map: Manifest, name: str) -> str:
    text = dig(config_map, "data", name)
    if not isinstance(text, str):
        raise InvalidJob(f"ConfigMap {dig(config_map, 'metadata', 'name')} has no {name}.", RESUBMIT)
    return text
