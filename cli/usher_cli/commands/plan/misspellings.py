"""Finds the classes, labels and annotations that a job or a namespace seems to have mistyped."""

from collections.abc import Iterator

from usher_cli.commands.plan.input_objects import InputObjects
from usher_cli.commands.plan.problem import Problem
from usher_core.model import names
from usher_core.model.kind import Declaration
from usher_core.model.manifest import Manifest
from usher_core.model.names import Reason
from usher_core.model.resources import PRIORITY_CLASSES, RUNTIME_CLASSES, Ref
from usher_core.model.text import clean, nearest, suggestion
from usher_core.rules.job import Job
from usher_core.rules.lifecycle.validation import unknown_keys
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.steps import Absent
from usher_core.rules.workload import priority

# Every cluster has these PriorityClasses.
_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
# Where Usher reads each key that users write on a job.
_SECTIONS = {
    **dict.fromkeys((names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL, names.MAX_EXEC_TIME_LABEL), "label"),
    **dict.fromkeys((*names.USER_ANNOTATIONS, names.ADMISSION_GATES_ANNOTATION), "annotation"),
}
_NAMESPACE_LABELS = (names.QUEUEING_LABEL, names.HOLD_LABEL)
# Keys share long prefixes, so only a very near one is taken for a slip.
_NEARLY_THE_SAME = 0.92


def class_problems(job: Job, inputs: InputObjects) -> Iterator[Problem]:
    """Name each class that the job asks for and that is missing, where there are others of its kind."""
    for ref in _classes_of(job):
        existing = inputs.names(ref.resource)
        is_built_in = ref.resource == PRIORITY_CLASSES and ref.name in _SYSTEM_CLASSES
        if not existing or is_built_in or inputs.get(ref) is not Absent.MISSING:
            continue
        where, remedy = ("cluster", "create it") if inputs.is_live else ("input", "add it to the input")
        cause = f"{ref.resource.kind} {ref.name!r} is not among those in the {where}."
        yield Problem(
            "UnknownClass", f"{cause} {suggestion(ref.name, existing)}Correct the name, or {remedy}."
        )


def _classes_of(job: Job) -> list[Ref]:
    refs = [priority.class_asked_for(job)]
    if isinstance(job.demand, Demand):
        runtimes = (pod_set.pod.runtime_class_name for pod_set in job.demand.pod_sets)
        refs += [*priority.pod_classes(job.demand), *(Ref(RUNTIME_CLASSES, "", n) for n in runtimes if n)]
    return [ref for ref in dict.fromkeys(refs) if ref]


def key_problems(manifest: Manifest) -> Iterator[Problem]:
    """Name the job's keys that are in the wrong section, or have a slip outside Usher's prefix.

    The rules themselves warn of an unknown key under that prefix.
    """
    declared = Declaration.all_in(manifest, "its")
    present = {(each.section, each.key) for each in declared}
    for each in declared:
        if section := _SECTIONS.get(each.key):
            if (section, each.key) not in present:
                cause = f"Usher reads {each.key} only among a job's {section}s."
                yield Problem("MisplacedKey", f"{cause} Move it to metadata.{section}s.")
        elif not each.key.startswith(names.PREFIX) and (meant := _nearly(each.key)):
            cause = f"Usher does not know, and so ignores, the key {clean(each.key, 100)}."
            yield Problem(Reason.UNKNOWN_KEY, f"{cause} Did you mean {meant}?")


def _nearly(key: str) -> str:
    """Return the right key for one with a slip in its name, or with a wrong prefix such as kueue-usher.io."""
    prefix, _, name = key.lower().rpartition("/")
    same_name = [known for known in _SECTIONS if known.endswith(f"/{name}")]
    if same_name and prefix.startswith(("kueue", "usher")):
        return same_name[0]
    return nearest(clean(key, 100), _SECTIONS, cutoff=_NEARLY_THE_SAME)


def unknown_keys_on(manifest: Manifest) -> Iterator[str]:
    """Name the unknown keys under Usher's prefix on an object that the rules do not look at."""
    keys = (each.key for each in Declaration.all_in(manifest, "its"))
    likely = _NAMESPACE_LABELS if manifest.get("kind") == "Namespace" else names.USER_ANNOTATIONS
    return (notice.message for notice in unknown_keys(keys, likely))
