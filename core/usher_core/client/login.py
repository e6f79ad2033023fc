"""The credentials of a kubeconfig's user, and when they are fetched again."""

import base64
import json
import math
import ssl
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from urllib3.util import create_urllib3_context

from usher_core.client import exec_plugin
from usher_core.client.kubeconfig import Choice
from usher_core.client.kubeconfig_schema import AuthProvider, Exec
from usher_core.model.errors import NotConfigured, Unavailable

# Credential files are read again as often as client-go reads a token file.
FILE_SECONDS = 60.0


@dataclass(frozen=True, repr=False, eq=False)
class Credential:
    authorization: str = ""
    tls: ssl.SSLContext | None = None
    """The TLS context, if the user has a client certificate."""
    expires: float = math.inf


class Login:
    """Provides a context's credential, after checking all that it can without a connection or a plugin."""

    def __init__(self, choice: Choice) -> None:
        self._choice, self._lock = choice, threading.Lock()
        self.impersonation = self._impersonation()
        self.authority = b""
        self._credential: Credential | None = None
        if not choice.cluster.has_tls:
            # kubectl sends no credentials in the clear.
            self._credential = Credential()
            return
        self.authority = self._authority()
        if not choice.user.plugin:
            self._credential = self._from_kubeconfig()
        elif cause := exec_plugin.why_it_cannot_run(choice.user.plugin):
            raise choice.refusal(cause)

    def credential(self) -> Credential:
        with self._lock:
            if self._credential is None or self._credential.expires <= time.time():
                plugin = self._choice.user.plugin
                try:
                    self._credential = self._from_plugin(plugin) if plugin else self._from_kubeconfig()
                except NotConfigured as fault:
                    # The login worked before, so a file may be in the middle of being replaced.
                    raise Unavailable(str(fault)) from None
            return self._credential

    def forget(self, refused: Credential) -> None:
        with self._lock:
            if self._credential is refused and self._choice.cluster.has_tls:
                self._credential = None

    def _from_plugin(self, plugin: Exec) -> Credential:
        status = exec_plugin.run(plugin, self._choice.cluster, self.authority)
        return Credential(
            self._bearer(status.token),
            self._tls(status.certificate.encode(), status.key.encode()) if status.certificate else None,
            status.expires.timestamp() if status.expires else math.inf,
        )

    def _from_kubeconfig(self) -> Credential:
        user, authorization, tls = self._choice.user, "", None
        if user.has_token:
            authorization = self._bearer(self._token())
        elif user.username:
            authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        elif user.auth_provider:
            authorization = self._bearer(self._id_token(user.auth_provider))
        if user.has_certificate:
            tls = self._tls(
                self._content("client-certificate", user.client_certificate, user.client_certificate_data),
                self._content("client-key", user.client_key, user.client_key_data),
            )
        return Credential(authorization, tls, time.time() + FILE_SECONDS)

    def _token(self) -> str:
        """Return the token from `tokenFile`, or from `token` if that file is empty or cannot be read."""
        user = self._choice.user
        try:
            token = self._content("tokenFile", user.token_file, "").decode(errors="replace")
        except NotConfigured:
            if not user.token:
                raise
            token = ""
        if not (token := token.strip() or user.token.strip()):
            raise self._choice.refusal("Its token or tokenFile is empty. Log in again.")
        return token

    def _id_token(self, provider: AuthProvider) -> str:
        token = provider.config.get("id-token") or ""
        try:
            valid = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time()
        except (ValueError, LookupError, TypeError):
            valid = False
        if not valid:
            # A renewal can spend the refresh token, and Usher writes no kubeconfig to keep the new one in.
            raise self._choice.refusal(
                "The id-token of its auth-provider is missing or has expired. "
                "Run `kubectl auth whoami`, which renews it, or use an exec plugin such as kubelogin."
            )
        return token

    def _bearer(self, token: str) -> str:
        if not (token.isascii() and token.isprintable()):
            raise self._choice.refusal(
                "Its token has a line break or a character beyond ASCII. Copy it again."
            )
        return token and f"Bearer {token}"

    def _impersonation(self) -> list[tuple[str, str]]:
        user = self._choice.user
        headers = [("User", user.as_user), ("Uid", user.as_uid)]
        headers = [(name, value) for name, value in headers if value]
        headers += [("Group", group) for group in user.as_groups]
        for key, values in user.as_user_extra.items():
            headers += [(f"Extra-{quote(key, safe='')}", value) for value in values or ()]
        if not all(value.isprintable() for _, value in headers):
            raise self._choice.refusal("Its `as` or an `as-` field has a control character. Remove that.")
        # The API server reads UTF-8, and Python writes a header as Latin-1.
        return [(f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in headers]

    def _authority(self) -> bytes:
        cluster = self._choice.cluster
        file, data = cluster.certificate_authority, cluster.certificate_authority_data
        # OpenSSL takes only ASCII from memory, and a bundle's comments may have more.
        pem = self._content("certificate-authority", file, data).decode("ascii", "ignore")
        try:
            if file or data:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError):
            raise self._choice.refusal("Its certificate-authority is not in PEM. Copy it again.") from None
        return pem.encode()

    def _tls(self, certificate: bytes, key: bytes) -> ssl.SSLContext:
        verify = not self._choice.cluster.insecure_skip_tls_verify
        try:
            return _tls(certificate, key, self.authority, verify)
        except ssl.SSLError:
            raise self._choice.refusal(
                "Its client certificate and key are not a pair in PEM, without a passphrase. Log in again."
            ) from None

    def _content(self, field: str, file: str, data: str) -> bytes:
        try:
            if file:
                return Path(file).read_bytes()
            return base64.b64decode("".join(data.split()), validate=True)
        except OSError as fault:
            # The path is not quoted, since it may be a key or a token that was pasted in its place.
            cause = f"Cannot read its {field}: {fault.strerror}. Give a path, from the kubeconfig's folder."
        except ValueError:
            cause = f"Its {field} is not a path." if file else f"Its {field}-data is not base64. Encode it."
        raise self._choice.refusal(cause)


# Reusing the TLS context of an unchanged certificate keeps the open connections in use.
@lru_cache(maxsize=8)
def _tls(certificate: bytes, key: bytes, authority: bytes, verify: bool) -> ssl.SSLContext:
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    if authority:
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    # OpenSSL takes a key only from a file. This one is private, and gone at once.
    with tempfile.NamedTemporaryFile() as pair:
        pair.write(certificate + b"\n" + key)
        pair.flush()
        context.load_cert_chain(pair.name, password="")
    return context
