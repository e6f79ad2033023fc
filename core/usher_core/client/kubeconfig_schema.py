"""The fields of a kubeconfig. Unknown fields are ignored, as kubectl ignores them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator


def _beside_its_file(path: str, info: ValidationInfo) -> str:
    return path and str(Path(info.context or "", path))


def _command(command: str, info: ValidationInfo) -> str:
    return _beside_its_file(command, info) if "/" in command else command


File = Annotated[str, AfterValidator(_beside_its_file)]
"""A path, resolved against its kubeconfig's folder, which is passed as the validation's context."""


class Section(BaseModel):
    model_config = ConfigDict(
        strict=True,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return {} if fields is None else fields

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Leave all fields out of the repr, since many are secrets."""
        return []


class Entry(Section):
    """A named entry of a list. Only chosen entries are parsed further, so a fault in another is harmless."""

    name: str = ""
    cluster: Any = None
    user: Any = None
    context: Any = None
    extension: Any = None


class Config(Section):
    kind: Literal["Config", ""] = ""
    current_context: str = ""
    clusters: list[Entry] = Field(default_factory=list)
    users: list[Entry] = Field(default_factory=list)
    contexts: list[Entry] = Field(default_factory=list)


class Context(Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Server(Section):
    """An entry of `clusters`."""

    server: str = ""
    certificate_authority: File = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Entry] = Field(default_factory=list)

    @property
    def has_tls(self) -> bool:
        return self.server.lower().startswith("https://")


class Variable(Section):
    name: str = Field(pattern="^[^=]+$")
    value: str = ""


class Exec(Section):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] = Field(
        alias="apiVersion"
    )
    command: Annotated[str, Field(min_length=1), AfterValidator(_command)]
    args: list[str] = Field(default_factory=list)
    env: list[Variable] = Field(default_factory=list)
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = Field("", alias="interactiveMode")


class AuthProvider(Section):
    name: str = ""
    config: dict[str, str | None] = Field(default_factory=dict)


class User(Section):
    token: str = ""
    token_file: File = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: File = ""
    client_certificate_data: str = ""
    client_key: File = ""
    client_key_data: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = Field(default_factory=list)
    as_user_extra: dict[str, list[str] | None] = Field(default_factory=dict)

    @property
    def has_token(self) -> bool:
        return bool(self.token or self.token_file)

    @property
    def has_password(self) -> bool:
        return bool(self.username or self.password)

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def plugin(self) -> Exec | None:
        """The credential plugin to run, if any. kubectl runs it only for a user with no other credentials."""
        return None if self.has_token or self.has_password or self.has_certificate else self.exec
