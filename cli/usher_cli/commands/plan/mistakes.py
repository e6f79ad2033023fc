"""Finds the mistakes in a job: unknown, missing or wrongly typed fields, and misspelled classes and keys.

No message about a field quotes its value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from usher_cli.commands.plan.as_stored import needing_quotes
from usher_cli.commands.plan.input_jobs import WrittenJob
from usher_cli.commands.plan.input_objects import InputObjects
from usher_cli.commands.plan.schemas import Schema, known_schema
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model import names
from usher_core.model.errors import ClusterError, Conflict, OverQuota, Refused
from usher_core.model.kind import Declaration
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.names import Reason
from usher_core.model.resources import PRIORITY_CLASSES, RUNTIME_CLASSES, Ref
from usher_core.model.text import clean, nearest, suggestion
from usher_core.model.yaml_loader import Location
from usher_core.rules.job import Job
from usher_core.rules.reporting import marks
from usher_core.rules.sizing.demand import Demand
from usher_core.rules.steps import Absent
from usher_core.rules.workload import priority

NOTE = "Note"
"""The label of a problem that does not count as a warning, even with --strict."""


@dataclass(frozen=True)
class Problem:
    label: str
    message: str
    fails: bool = False
    """Whether the job could never run as it is written."""


_WRONG_TYPE = "WrongType"
_MAX_PROBLEMS = 20
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_IN_WORDS = {
    "string": "text",
    "boolean": "a boolean",
    "integer": "an integer",
    "number": "a number",
    "array": "a list",
    "object": "a mapping",
    "null": "empty",
}


class _Fault(NamedTuple):
    at: Location
    problem: Problem
    is_fraction: bool = False
    """Whether the fault is a number such as 0.5 in a field that takes a quantity."""


def field_problems(source: WrittenJob, inputs: InputObjects) -> list[Problem]:
    """Return what the schema says of the job's fields."""
    return _first_problems(_schema_faults(source, inputs))


def judged_problems(source: WrittenJob, job: Job, inputs: InputObjects) -> list[Problem]:
    """Return what a server-side dry run says of the job, or else what the schema says."""
    if inputs.cluster is None:
        return field_problems(source, inputs)
    try:
        inputs.cluster.create(source.resource, _to_create(source, job, inputs), dry_run=True)
    except (Conflict, OverQuota):
        # The API server finds a name taken, or a ResourceQuota full, only once the job has proved valid.
        pass
    except Refused as refusal:
        refused = Problem("Refused", f"A dry run of its creation fails: {refusal}", fails=True)
        # The API server stops at the first kind of fault, and offers no nearest word.
        return [refused, *field_problems(source, inputs)]
    except ClusterError as fault:
        note = Problem(
            NOTE, f"Its fields were checked without the cluster, as no dry run was possible: {fault}"
        )
        return [note, *field_problems(source, inputs)]
    return _first_problems(
        each for each in _schema_faults(source, inputs) if _is_in_kubeflow_template(source, each.at)
    )


def _to_create(source: WrittenJob, job: Job, inputs: InputObjects) -> Manifest:
    """Return the manifest for a dry run. A job copied from a cluster is made new and suspended again."""
    manifest = source.written.manifest
    if job.metadata.uid and source.resource == job.kind.resource:
        manifest = job.kind.with_suspend(marks.without_marks(job.original), True)
    for key in ("uid", "resourceVersion", "managedFields"):
        manifest = with_value(manifest, ("metadata", key), None)
    return with_value(manifest, ("metadata", "namespace"), inputs.namespace_of(job))


def _schema_faults(source: WrittenJob, inputs: InputObjects) -> Iterator[_Fault]:
    resource, manifest = source.resource, source.written.manifest
    schema = inputs.schemas.get((resource.api_version, resource.kind))
    unquoted = needing_quotes(source.written)
    for fault in _check(manifest, schema or known_schema(resource.group, resource.kind), ()):
        is_reported_as_unquoted = fault.at in unquoted and fault.problem.label == _WRONG_TYPE
        in_template = _is_in_kubeflow_template(source, fault.at)
        # Kubeflow's operator takes any number for a quantity, where a CRD takes only an integer.
        is_allowed = fault.is_fraction and in_template
        if in_template and fault.at[-3:-1] == ("spec", "securityContext") and not fault.problem.fails:
            # Kubeflow's own example has a container's settings here. Its operator drops them, and runs it.
            yield fault._replace(problem=Problem(NOTE, fault.problem.message))
        elif not (is_reported_as_unquoted or is_allowed):
            yield fault


def _is_in_kubeflow_template(source: WrittenJob, at: Location) -> bool:
    """Return whether the location is in a Kubeflow pod template, which the API server stores unchecked."""
    in_spec = at[len(source.spec_at) :]
    is_template = in_spec[:2] in (("driver", "template"), ("executor", "template"))
    return is_template and isinstance(source.kind, KubeflowApplication)


def _first_problems(found: Iterator[_Fault]) -> list[Problem]:
    problems = [fault.problem for fault in islice(found, _MAX_PROBLEMS + 1)]
    if len(problems) > _MAX_PROBLEMS:
        problems[-1] = Problem(NOTE, f"Only the first {_MAX_PROBLEMS} faults in its fields are shown.")
    return problems


def _check(value: Any, schema: Schema, at: Location) -> Iterator[_Fault]:
    schema, given = schema.resolved(), _TYPES[type(value)]
    wanted = ("integer", "string") if schema.is_int_or_string else (schema.type or given,)
    if given not in wanted and (given, schema.type) != ("integer", "number"):
        yield _Fault(at, _wrong_type(at, given, wanted), schema.is_int_or_string and given == "number")
    elif schema.enum and value not in schema.enum:
        choices = [*map(str, schema.enum)]
        remedy = f"{suggestion(str(value), choices)}Use one of {', '.join(choices)}."
        yield _Fault(at, Problem("UnknownValue", f"{_dotted(at)} has a value that is not allowed. {remedy}"))
    elif isinstance(value, list) and schema.items:
        for index, element in enumerate(value):
            yield from _check(element, schema.items, (*at, index))
    elif isinstance(value, dict) and schema.type:
        yield from _check_mapping(value, schema, at)


def _check_mapping(mapping: Manifest, schema: Schema, at: Location) -> Iterator[_Fault]:
    for key, value in mapping.items():
        inner = schema.properties.get(key, schema.additional_properties)
        if inner is False and not schema.is_open:
            yield _Fault((*at, key), _unknown_field(key, schema, at))
        elif isinstance(inner, Schema) and value is not None:
            yield from _check(value, inner, (*at, key))
    for key in schema.required:
        if mapping.get(key) is None and schema.properties.get(key, Schema()).default is None:
            yield _Fault((*at, key), Problem("MissingField", f"{_dotted((*at, key))} is required. Add it."))


def _unknown_field(key: str, schema: Schema, at: Location) -> Problem:
    remedy = f"{suggestion(clean(key, 100), schema.properties)}Check its spelling and indentation."
    if key == "resources" and "cores" in schema.properties:
        remedy = "Give the size in cores, coreRequest, coreLimit and memory."
    return Problem("UnknownField", f"{_dotted((*at, key))} is not a known field. {remedy}")


def _wrong_type(at: Location, given: str, wanted: tuple[str, ...]) -> Problem:
    remedy = "Correct it, and check its indentation."
    if "string" in wanted and given in ("integer", "number", "boolean"):
        remedy = "Quote it."
    elif given == "string" and wanted[0] in ("integer", "number", "boolean"):
        remedy = "Write one, without quotes."
    expected = " or ".join(_IN_WORDS.get(each, each) for each in wanted)
    return Problem(
        _WRONG_TYPE, f"{_dotted(at)} is {_IN_WORDS[given]}, and must be {expected}. {remedy}", fails=True
    )


def _dotted(at: Location) -> str:
    return ".".join(clean(str(step), 100) for step in at)


# Every cluster has these PriorityClasses.
_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
# For each key that users write on a job, whether Usher reads it as a label or as an annotation.
_SECTIONS = {
    **dict.fromkeys((names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL, names.MAX_EXEC_TIME_LABEL), "label"),
    **dict.fromkeys((*names.USER_ANNOTATIONS, names.ADMISSION_GATES_ANNOTATION), "annotation"),
}
# Keys share long prefixes, so only a very similar key is taken for a misspelling.
_NEARLY_THE_SAME = 0.92


def class_problems(job: Job, inputs: InputObjects) -> Iterator[Problem]:
    """Report each missing class that the job asks for, provided that other classes of that kind exist."""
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
    """Report the job's labels and annotations that are in the wrong section, or are misspelled.

    Keys under Usher's prefix are left out, since the rules themselves warn of an unknown key there.
    """
    declared = Declaration.all_in(manifest, "its")
    present = {(each.section, each.key) for each in declared}
    for each in declared:
        if section := _SECTIONS.get(each.key):
            if (section, each.key) not in present:
                cause = f"Usher reads {each.key} only among a job's {section}s."
                yield Problem("MisplacedKey", f"{cause} Move it to metadata.{section}s.")
        elif not each.key.startswith(names.PREFIX) and (meant := _intended_key(each.key)):
            cause = f"Usher does not know, and so ignores, the key {clean(each.key, 100)}."
            yield Problem(Reason.UNKNOWN_KEY, f"{cause} Did you mean {meant}?")


def _intended_key(key: str) -> str:
    """Return the key that was meant by a misspelled name, or by a wrong prefix such as kueue-usher.io."""
    prefix, _, name = key.lower().rpartition("/")
    same_name = [known for known in _SECTIONS if known.endswith(f"/{name}")]
    if same_name and prefix.startswith(("kueue", "usher")):
        return same_name[0]
    return nearest(clean(key, 100), _SECTIONS, cutoff=_NEARLY_THE_SAME)
