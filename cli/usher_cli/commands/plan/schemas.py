"""The schemas of jobs. A job's schema comes from its CRD in the input, or else from `known_fields.yaml`.

Pass the CRD to check the jobs of a newer operator or of a described kind. Ranges and patterns are checked
only by the API server, under `--cluster`.
"""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import Field

from usher_core.model import yaml_loader
from usher_core.model.view import Object, View

_SCALARS = ("string", "integer", "boolean")
_CLIENT_SCALARS = {"str": "string", "datetime": "string", "int": "integer", "bool": "boolean"}
_CLIENT_COLLECTION = re.compile(r"(?P<collection>List|Dict)\[(?:str, )?(?P<element>.+)\]")
# The client describes a quantity as text, though an integer is one too.
_QUANTITIES = re.compile(
    r".*\.(requests|limits|overhead|sizeLimit|divisor|averageValue|tolerance)"
    r"|V2MetricTarget\.value|V1PersistentVolumeClaimStatus\.(capacity|allocatedResources)"
)


class Schema(View):
    """The part of an OpenAPI schema that gives names and types. An empty schema allows anything."""

    type: str = ""
    properties: dict[str, "Schema"] = Field(default_factory=dict)
    additional_properties: "Schema | bool" = False
    items: "Schema | None" = None
    required: tuple[str, ...] = ()
    enum: tuple[Any, ...] = ()
    default: Any = None
    is_int_or_string: bool = Field(False, alias="x-kubernetes-int-or-string")
    is_open: bool = Field(False, alias="x-kubernetes-preserve-unknown-fields")
    is_resource: bool = Field(False, alias="x-kubernetes-embedded-resource")
    kubernetes_type: str = ""
    """The name of the Kubernetes type that this schema stands for. Its slow lookup waits for `resolved`."""

    def resolved(self) -> "Schema":
        schema = _kubernetes_type(self.kubernetes_type) if self.kubernetes_type else self
        if not schema.is_resource:
            return schema
        text, metadata = Schema(type="string"), Schema(kubernetes_type="V1ObjectMeta")
        common = {"apiVersion": text, "kind": text, "metadata": metadata}
        return schema.model_copy(update={"properties": schema.properties | common})


class _Validation(View):
    root: Schema = Field(Schema(is_open=True), alias="openAPIV3Schema")


class _Version(View):
    name: str
    validation: _Validation = Field(_Validation(), alias="schema")


class _Names(View):
    kind: str


class _DefinitionSpec(View):
    group: str
    names: _Names
    versions: tuple[_Version, ...]


class CustomResourceDefinition(Object):
    spec: _DefinitionSpec

    def schemas(self) -> dict[tuple[str, str], Schema]:
        """Return the schema of each version, by its apiVersion and kind."""
        return {
            (f"{self.spec.group}/{version.name}", self.spec.names.kind): version.validation.root.model_copy(
                update={"type": "object", "is_resource": True}
            )
            for version in self.spec.versions
        }


@cache
def known_schema(group: str, kind: str) -> Schema:
    """Return the schema that Usher ships for the kind. For a described kind, it covers only the metadata."""
    if (name := f"{group}/{kind}") not in _known_fields():
        return Schema(type="object", is_resource=True, is_open=True)
    return Schema(type="object", is_resource=True, properties={"spec": _expanded(name), "status": Schema()})


@cache
def _known_fields() -> dict[str, Any]:
    return dict(yaml_loader.load(files(__package__).joinpath("known_fields.yaml").read_bytes()))


def _expanded(written: Any) -> Schema:
    """Return the schema for a type in the notation of `known_fields.yaml`."""
    match written:
        case [element]:
            return Schema(type="array", items=_expanded(element))
        case {"*": element}:
            return Schema(type="object", additional_properties=_expanded(element))
        case dict():
            fields = {name: _expanded(type_) for names, type_ in written.items() for name in names.split()}
            return Schema(
                type="object",
                properties={name.removesuffix("!"): schema for name, schema in fields.items()},
                required=tuple(name.removesuffix("!") for name in fields if name.endswith("!")),
            )
        case "any" | "quantity":
            return Schema(is_int_or_string=written == "quantity")
        case _ if written in _SCALARS:
            return Schema(type=written)
        case _ if "|" in written:
            return Schema(type="string", enum=tuple(written.split("|")))
        case _ if written in _known_fields():
            return _expanded(_known_fields()[written])
        case _:
            return Schema(kubernetes_type=written)


@cache
def _kubernetes_type(name: str) -> Schema:
    # The import is deferred, since the models of a pod take most of a second to load.
    from kubernetes.client import models

    model = getattr(models, name, None)
    if model is None or not hasattr(model, "openapi_types"):
        return Schema()
    fields = {model.attribute_map[attribute]: type_ for attribute, type_ in model.openapi_types.items()}
    properties = {field: _client_type(type_, f"{name}.{field}") for field, type_ in fields.items()}
    if name == "V1PodSpec":
        # The client has dropped this field, which some releases of Kubernetes have.
        properties.setdefault("workloadRef", Schema())
    return Schema(type="object", properties=properties)


def _client_type(written: str, field: str) -> Schema:
    """Return the schema for a type as the Kubernetes client writes it, such as `List[V1Container]`."""
    if match := _CLIENT_COLLECTION.fullmatch(written):
        element = _client_type(match["element"], field)
        if match["collection"] == "List":
            return Schema(type="array", items=element)
        return Schema(type="object", additional_properties=element)
    if written == "object":
        # The client's `object` means a port or a count that may also be text, except in `fieldsV1`.
        return Schema(is_int_or_string=not field.endswith(".fieldsV1"))
    if written == "str" and _QUANTITIES.fullmatch(field):
        return Schema(is_int_or_string=True)
    return (
        Schema(type=_CLIENT_SCALARS[written])
        if written in _CLIENT_SCALARS
        else Schema(kubernetes_type=written)
    )
