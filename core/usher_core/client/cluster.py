"""The only module that talks to Kubernetes."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client import ApiException, Configuration
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.incluster_config import load_incluster_config

from usher_core.client import faults
from usher_core.client.urls import proxy_for
from usher_core.model import errors
from usher_core.model.decoding import decode, is_whole
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.names import FIELD_MANAGER
from usher_core.model.resources import Ref, Resource
from usher_core.model.selector import Selector

if TYPE_CHECKING:
    from usher_core.client.kubeconfig import Choice
    from usher_core.client.login import Credential, Login

TIMEOUT_SECONDS = 10.0
PAGE_SIZE = 250
MAX_PAGE_BYTES = 4 * 2**20
MAX_PAGE_COLLECTIONS = 100_000

# The page size that is used until the first page has shown how large the objects are.
_FIRST_PAGE_SIZE = 50
# The API server answers both queries from its cache, which ignores the limit for the first.
_CACHED_WHOLE = {"resourceVersion": "0"}
_CACHED_PAGES = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_RESOURCE_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/[^/]+/(?:namespaces/[^/]+/)?(?P<plural>[^/]+)(?:/[^/]+(?P<part>/[^/]+)?)?"
)


@dataclass(frozen=True)
class ApiRequest:
    """A request to the API server that has ended, with or without an answer."""

    method: str
    path: str
    status: int | None
    """The HTTP status, or None if no whole answer came."""
    seconds: float

    @property
    def resource(self) -> str:
        """The resource, such as `workloads.kueue.x-k8s.io/status`. Unlike the path, it names no object."""
        match = _RESOURCE_PATH.fullmatch(self.path)
        if match is None:
            return "other"
        return ".".join(filter(None, match.group("plural", "group"))) + (match["part"] or "")


class Cluster:
    """A client for plain manifests. Every request has a timeout, and fails with a `ClusterError`."""

    def __init__(
        self, configuration: Any, timeout: float = TIMEOUT_SECONDS, login: "Login | None" = None
    ) -> None:
        # One retry covers a connection that died while idle, or a read that is told to wait a moment
        # for the API server's cache. Anything more is the Broker's job.
        configuration.retries = urllib3.Retry(
            total=1, redirect=False, retry_after_max=1, raise_on_status=False
        )
        # The client's upper layers only build paths and convert models, and take long to import.
        self._configuration, self._rest = configuration, RESTClientObject(configuration)
        self._timeout, self._login = timeout, login
        self.on_request: Callable[[ApiRequest], None] = lambda _: None

    @classmethod
    def from_environment(cls, timeout: float = TIMEOUT_SECONDS) -> Self:
        """Return a client for Usher's own pods, which prefer the ServiceAccount to a kubeconfig."""
        configuration = Configuration()
        try:
            load_incluster_config(configuration)
        except ConfigException:
            return cls.from_kubeconfig(timeout=timeout)
        _set_proxy(configuration)
        return cls(configuration, timeout)

    @classmethod
    def from_kubeconfig(
        cls,
        path: str | os.PathLike[str] | None = None,
        context: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Self:
        # Imported here, so that a pod's cold start does not pay for reading kubeconfigs.
        from usher_core.client.kubeconfig import choose

        return cls.from_choice(choose(path, context), timeout)

    @classmethod
    def from_choice(cls, choice: "Choice", timeout: float = TIMEOUT_SECONDS) -> Self:
        from usher_core.client.login import Login

        cluster, login = choice.cluster, Login(choice)
        configuration = Configuration(host=cluster.server.rstrip("/"))
        configuration.ca_cert_data = login.authority.decode() or None
        configuration.verify_ssl = not cluster.insecure_skip_tls_verify
        configuration.tls_server_name = cluster.tls_server_name
        _set_proxy(configuration, cluster.proxy_url)
        if login.impersonation and configuration.proxy and not cluster.has_tls:
            # Through such a proxy, urllib3 joins a repeated header, which would make one group of two.
            raise choice.refusal("Usher cannot impersonate through a proxy without TLS. Use an https server.")
        return cls(configuration, timeout, login)

    @property
    def host(self) -> str:
        return str(self._configuration.host)

    def get(self, ref: Ref) -> Manifest:
        return self.request("GET", _path(ref.resource, ref.namespace, ref.name))

    def pages(
        self,
        resource: Resource,
        namespace: str = "",
        selector: Selector | str = "",
        fields: Selector | str = "",
        *,
        cached: bool = False,
        many: bool = False,
        metadata_only: bool = False,
        token: str = "",
    ) -> Iterator[Manifest]:
        """Yield one consistent list, a page of bounded size at a time. An empty namespace means all of them.

        A `cached` list may lag, but spares etcd a scan for the objects that a selector matches. It is asked
        for in one piece, which even an old API server answers from its cache, unless `many` may match. With
        `many` and a selector, a timeout is raised at once, since a smaller page may not cure it. `token` is
        the `continue` of an earlier page.
        """
        path, accept = _path(resource, namespace), _METADATA_ONLY if metadata_only else _JSON
        limit = PAGE_SIZE if many else min(_FIRST_PAGE_SIZE, PAGE_SIZE)
        freshness = (_CACHED_PAGES if many else _CACHED_WHOLE) if cached else {}
        while True:
            query = {"labelSelector": str(selector), "fieldSelector": str(fields)}
            query |= {"continue": token} if token else freshness
            try:
                text = self._page(path, query, limit, accept)
            except errors.TimedOut:
                # The API server loads a whole page before it answers, which may be hundreds of megabytes.
                if limit <= 8 or (many and selector):
                    raise
                text = None
            if text is None:
                # Ask for fewer objects, since the API server can limit only a page's count and not its size.
                limit, freshness = max(1, limit // 8), _CACHED_PAGES if cached else {}
                continue
            room = 1 / _fullness(text)
            page: Manifest = self._decode(text, wrapped=2)
            del text
            token = page["metadata"].get("continue") or ""
            yield page
            if not token:
                return
            limit = max(1, min(PAGE_SIZE, 8 * limit, int(limit * room * 3 / 4)))

    def _page(self, path: str, query: dict[str, str], limit: int, accept: str) -> bytes | None:
        """Return the text of one page, or None if it is too large and fewer objects have to be asked for."""
        query, headers = query | {"limit": str(limit)}, {"Accept": accept}
        with self._open("GET", path, query, self._timeout, headers=headers) as response:
            text = response.read(MAX_PAGE_BYTES + 1) if limit > 1 else response.data
        return None if limit > 1 and _fullness(text) > 1 else text

    def list(
        self,
        resource: Resource,
        namespace: str = "",
        selector: Selector | str = "",
        fields: Selector | str = "",
        *,
        cached: bool = False,
    ) -> Iterator[Manifest]:
        for page in self.pages(resource, namespace, selector, fields, cached=cached):
            yield from page.pop("items") or ()

    def list_to_show(
        self, resource: Resource, namespace: str, selector: Selector | str
    ) -> Iterator[Manifest]:
        """Yield objects to show to a user. Those of all namespaces come from the cache, which may lag."""
        for page in self.pages(resource, namespace, selector, cached=not namespace, many=not namespace):
            yield from page.pop("items") or ()

    def search(self, resource: Resource, namespace: str, selector: Selector | str) -> Iterator[Manifest]:
        """Yield matching metadata from the API server's cache, which may lag but spares etcd a scan."""
        for page in self.pages(resource, namespace, selector, cached=True, metadata_only=True):
            yield from page.pop("items") or ()

    def has_at_least(
        self, count: int, resource: Resource, namespace: str, selector: Selector, fields: Selector
    ) -> bool:
        """Return whether `count` objects match, by one request. If they overfill a page, return False."""
        if count > PAGE_SIZE:
            return False
        query = {"labelSelector": str(selector), "fieldSelector": str(fields)}
        try:
            text = self._page(_path(resource, namespace), query, count, _METADATA_ONLY)
        except errors.TimedOut:
            return False
        return text is not None and len(self._decode(text, wrapped=2)["items"] or ()) >= count

    def watch(
        self,
        resource: Resource,
        since: str,
        namespace: str = "",
        selector: Selector | str = "",
        seconds: int = 60,
        fields: Selector | str = "",
    ) -> Iterator[tuple[str, Manifest]]:
        """Yield each change after the resource version `since`, bookmarks included, for at most `seconds`."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "labelSelector": str(selector),
            "fieldSelector": str(fields),
            "timeoutSeconds": str(seconds),
        }
        with self._open("GET", _path(resource, namespace), query, seconds + self._timeout) as response:
            for line in response:
                change = self._decode(line, wrapped=1)
                if change["type"] == "ERROR":
                    status = change["object"]
                    raise faults.from_status(status.get("code", 500), status.get("message", ""))
                yield change["type"], change["object"]

    def create(self, resource: Resource, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        path = _path(resource, manifest["metadata"].get("namespace", ""))
        return self.request("POST", path, _write_options(dry_run), manifest)

    def patch(
        self,
        ref: Ref,
        patch: Manifest,
        version: str | None,
        subresource: str = "",
        *,
        dry_run: bool = False,
        manager: str = FIELD_MANAGER,
    ) -> Manifest:
        """Apply a merge patch, provided that the object is still at `version`."""
        path = _path(ref.resource, ref.namespace, ref.name, subresource)
        guarded = with_value(patch, ("metadata", "resourceVersion"), version)
        query = _write_options(dry_run, manager)
        return self.request("PATCH", path, query, guarded, content="application/merge-patch+json")

    def apply(self, ref: Ref, manifest: Manifest, manager: str, *, dry_run: bool = False) -> Manifest:
        """Make a server-side apply, which takes over its fields from any other manager."""
        path = _path(ref.resource, ref.namespace, ref.name)
        query = _write_options(dry_run, manager) | {"force": "true"}
        return self.request("PATCH", path, query, manifest, content="application/apply-patch+yaml")

    def delete(self, ref: Ref, version: str | None, grace_seconds: int | None = None) -> None:
        options: Manifest = {"preconditions": {"resourceVersion": version}} if version else {}
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        self.request("DELETE", _path(ref.resource, ref.namespace, ref.name), body=options)

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Manifest | None = None,
        *,
        content: str = _JSON,
        accept: str = _JSON,
    ) -> Manifest:
        """Make any request that is answered in JSON, for what the methods above do not cover."""
        if not is_whole(body):
            raise errors.Refused("The write would replace a value that is too deep or too large to read.")
        headers = {"Content-Type": content, "Accept": accept}
        with self._open(method, path, query or {}, self._timeout, body, headers) as response:
            answer: Manifest = self._decode(response.data)
            return answer

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        timeout: float,
        body: Manifest | None = None,
        headers: dict[str, str] | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        target = f"{path}?{urlencode({key: value for key, value in query.items() if value})}".rstrip("?")
        credential = self._logged_in()
        began, status = time.perf_counter(), None
        try:
            signed = self._signed(headers or {})
            response = self._rest.request(method, self.host + target, signed, body, None, timeout).response
            status = response.status
            if status == 401 and self._login and credential:
                self._login.forget(credential)
            try:
                if response.status >= 300:
                    raise faults.from_response(response, self.host)
                yield response
            finally:
                if not response.closed:
                    response.close()
                response.release_conn()
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as fault:
            status = None
            raise faults.from_connection(f"{method} {path}", self.host, fault) from fault
        finally:
            self.on_request(ApiRequest(method, path, status, time.perf_counter() - began))

    def _signed(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        """Return the headers with those that say who makes the request."""
        signed = {**headers, "User-Agent": FIELD_MANAGER}
        if token := self._configuration.get_api_key_with_prefix("BearerToken"):
            signed["Authorization"] = token
        if self._login and self._login.impersonation:
            return urllib3.HTTPHeaderDict([*signed.items(), *self._login.impersonation])
        return signed

    def _decode(self, text: bytes, wrapped: int = 0) -> Any:
        try:
            return decode(text, wrapped=wrapped)
        except ValueError as fault:
            raise faults.not_json(self.host) from fault

    def _logged_in(self) -> "Credential | None":
        """Give the client the kubeconfig's current credential. It renews a ServiceAccount's by itself."""
        if self._login is None:
            return None
        credential = self._login.credential()
        authorization = credential.authorization
        self._configuration.api_key = {"BearerToken": authorization} if authorization else {}
        # The client has no setting for this. A new TLS context gets new connections, with its certificate.
        self._rest.pool_manager.connection_pool_kw["ssl_context"] = credential.tls
        return credential


def _set_proxy(configuration: Any, proxy_url: str = "") -> None:
    """Set kubectl's proxy. The client alone would read ALL_PROXY, and let NO_PROXY beat a kubeconfig."""
    url, headers = proxy_for(configuration.host, proxy_url, should_bypass_proxies)
    configuration.proxy, configuration.proxy_headers, configuration.no_proxy = url, headers, ""


def _path(resource: Resource, namespace: str = "", name: str = "", subresource: str = "") -> str:
    root = f"/apis/{resource.api_version}" if resource.group else f"/api/{resource.version}"
    scope = ("namespaces", namespace) if resource.namespaced and namespace else ()
    parts = (*scope, resource.plural, name, subresource)
    return "/".join([root, *(quote(part, safe="") for part in parts if part)])


def _write_options(dry_run: bool, manager: str = FIELD_MANAGER) -> dict[str, str]:
    # Without Strict, a CRD that lacks a field drops it and reports success.
    return {"fieldManager": manager, "fieldValidation": "Strict", "dryRun": "All" if dry_run else ""}


def _fullness(page: bytes) -> float:
    collections = page.count(b"{") + page.count(b"[")
    return max(len(page) / MAX_PAGE_BYTES, (collections + 1) / MAX_PAGE_COLLECTIONS)
