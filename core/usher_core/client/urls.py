"""The addresses of API servers and of proxies, and which proxy kubectl would use."""

import importlib.util
import ipaddress
import os
from collections.abc import Callable, Collection
from typing import TypeAlias
from urllib.parse import unquote

import urllib3
from urllib3.util import parse_url

from usher_core.model.errors import NotConfigured

Proxy: TypeAlias = tuple[str, dict[str, str]]
"""A proxy's URL, which is empty for no proxy, and the headers to send to it."""


def is_url(text: str, schemes: Collection[str]) -> bool:
    try:
        url = parse_url(text)
    except urllib3.exceptions.LocationParseError:
        return False
    return url.scheme in schemes and bool(url.host) and not any(map(str.isspace, text))


def proxy_for(server: str, proxy_url: str, is_among: Callable[[str, str], bool]) -> Proxy:
    """Return the proxy through which kubectl would reach the server.

    A kubeconfig's `proxy-url` always applies. The environment's proxy is skipped for loopback and NO_PROXY.
    `is_among` says whether a URL matches a list in the form of NO_PROXY.
    """
    if proxy_url:
        return _proxy(proxy_url, f"The proxy-url for {server}")
    url = parse_url(server)
    name = f"{url.scheme}_proxy".upper()
    if _is_loopback(url.host or "") or not (address := _variable(name)):
        return "", {}
    # The client knows `.example.com`, but not `*.example.com`.
    if is_among(server, _variable("NO_PROXY").replace("*.", ".")):
        return "", {}
    return _proxy(address if "://" in address else f"http://{address}", name)


def _proxy(address: str, origin: str) -> Proxy:
    if not is_url(address, ("http", "https", "socks5", "socks5h")):
        # The message does not quote the address, which may contain a password.
        raise NotConfigured(f"{origin} is not a URL that starts with http://, https:// or socks5://. Fix it.")
    url = parse_url(address)
    if url.scheme in ("http", "https"):
        # urllib3 ignores a password in the URL.
        login = unquote(url.auth, "latin-1") if url.auth else None
        return url._replace(auth=None).url, urllib3.make_headers(proxy_basic_auth=login)
    if importlib.util.find_spec("socks") is None:
        raise NotConfigured(
            f"{origin} is a SOCKS proxy, which needs the package PySocks. "
            "Run `pip install pysocks` where Usher is installed, or use an HTTP proxy."
        )
    # Go always has the proxy resolve the name, which urllib3 calls socks5h.
    return url._replace(scheme="socks5h").url, {}


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
