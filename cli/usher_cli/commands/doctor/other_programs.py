"""Settings of other programs that work against Usher."""

import re
from collections.abc import Iterator

from usher_cli.commands.doctor.installation import APACHE, Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation.references import refers_to
from usher_core.model.manifest import Manifest
from usher_core.model.names import MANAGED_LABEL
from usher_core.model.resources import CONFIG_MAPS, PRIORITY_CLASSES, WORKLOADS
from usher_core.model.selector import ALL
from usher_core.model.workload import Workload

_APACHE_CONFIGS = ALL.among(
    "app.kubernetes.io/component", "operator-config", "operator-dynamic-config-overrides"
)
_APACHE_SWITCH = "spark.kubernetes.operator.kueue.enabled"
_APACHE_PROPERTY = re.compile(rf"^[ \t]*{re.escape(_APACHE_SWITCH)}[ \t=:]+(\S*)", re.MULTILINE)


def kueue_integration(installation: Installation) -> Iterator[Finding]:
    ours = {f"{kind.resource.group}/{kind.resource.kind.lower()}" for kind in installation.enabled_kinds}
    if both := ours & installation.integrations("frameworks"):
        remedy = (
            f"Remove it from integrations.frameworks in {installation.kueue_config_map}, and restart Kueue."
        )
        yield failed(f"Kueue's own integration for {first_few(both)} is on.", remedy)
    else:
        yield ok("Kueue's own integrations leave Usher's kinds alone.")


def operator_integration(installation: Installation) -> Iterator[Finding]:
    if not any(kind.resource.group == APACHE for kind in installation.enabled_kinds):
        yield skipped("Apache's operator is not in use.")
        return
    configs = list(installation.find(CONFIG_MAPS, selector=_APACHE_CONFIGS))
    if on := [_namespaced_name(config) for config in configs if _turns_kueue_on(config)]:
        remedy = f"Set {_APACHE_SWITCH}=false in ConfigMap {first_few(on)}, and restart the operator."
        yield failed("The Apache operator's own Kueue integration is on.", remedy)
    elif configs:
        yield ok(
            "The Apache operator's ConfigMaps leave its own Kueue integration off. "
            "Its KueueDisabled Warning on each job says only that: Usher queues the job."
        )
    else:
        yield warning("Found no ConfigMap of Apache's operator.", f"Make sure that {_APACHE_SWITCH} is off.")


def foreign_workloads(installation: Installation) -> Iterator[Finding]:
    foreign = [
        _namespaced_name(workload)
        for workload in installation.find(WORKLOADS, selector=ALL.differs(MANAGED_LABEL, "true"))
        if _competes(installation, workload)
    ]
    if foreign:
        remedy = "Turn that integration off. Usher leaves those jobs alone while the Workloads exist."
        yield failed(f"Another integration made Workloads for Usher's kinds: {first_few(foreign)}.", remedy)
    else:
        yield ok("No other integration has a live Workload for Usher's kinds.")


def default_classes(installation: Installation) -> Iterator[Finding]:
    classes = (each for each in installation.find(PRIORITY_CLASSES) if each.get("globalDefault"))
    defaults = [name for _, name in sorted((each["value"], each["metadata"]["name"]) for each in classes)]
    if defaults[1:]:
        message = (
            f"{first_few(defaults)} are all the global default, and Usher uses {defaults[0]}, the lowest."
        )
        yield warning(message, "Set globalDefault on one PriorityClass only.")
    else:
        yield ok(
            f"The default PriorityClass is {defaults[0]}." if defaults else "No PriorityClass is the default."
        )


def _competes(installation: Installation, workload: Manifest) -> bool:
    metadata = workload["metadata"]
    owners = metadata.get("ownerReferences", ())
    return (
        installation.settings.manages(metadata["namespace"])
        and any(refers_to(owner, kind.resource) for owner in owners for kind in installation.enabled_kinds)
        and not Workload.model_validate(workload | {"spec": {}}).finished
    )


def _turns_kueue_on(config_map: Manifest) -> bool:
    """The setting is a key of its own, or a line of a properties file, where the last one counts."""
    for key, text in (config_map.get("data") or {}).items():
        values = [text] if key == _APACHE_SWITCH else _APACHE_PROPERTY.findall(text)
        if values and values[-1].strip().lower() == "true":
            return True
    return False


def _namespaced_name(manifest: Manifest) -> str:
    return f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}"
