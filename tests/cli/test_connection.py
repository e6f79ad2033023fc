"""Which cluster a command reaches, and as whom. Where kubectl has an answer, it must be the same."""

import base64
import errno
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler

import pytest
import yaml
from click.testing import CliRunner
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import incluster_config

from tests.conftest import ROOT
from usher_cli.commands.serve.command import environment_for
from usher_cli.console import connection
from usher_cli.console.connection import Connection
from usher_cli.main import usher
from usher_core.client import login
from usher_core.client.cluster import Cluster
from usher_core.client.urls import proxy_for
from usher_core.model.errors import NotConfigured, Unavailable

SECRET = "hunter2"
TOKEN = {"token": SECRET}
V1 = "client.authentication.k8s.io/v1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")


@pytest.fixture(autouse=True)
def _nothing_inherited(tmp_path, monkeypatch):
    for name in (
        "KUBECONFIG",
        "POD_NAMESPACE",
        *connection.POD_VARIABLES,
        *PROXIES,
        *map(str.lower, PROXIES),
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def deaf():
    """An address of this test's own, which refuses every connection."""
    with socket.socket() as suspended:
        suspended.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{suspended.getsockname()[1]}"


@pytest.fixture
def served(sandbox):
    return yaml.safe_load(sandbox.kubeconfig.read_text())["clusters"][0]["cluster"]


def write(path, cluster, user, name="mine", namespace=None, **top):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config | top))
    return path


def token_of(sandbox, user, *groups):
    return yaml.safe_load(sandbox.kubeconfig_for(user, groups).read_text())["users"][0]["user"]["token"]


def whoami(cluster):
    return cluster.request("POST", REVIEWS, body={"metadata": {}})["status"]["userInfo"]


def kubectl_whoami(sandbox, files):
    return json.loads(sandbox.kubectl("auth", "whoami", "-ojson", kubeconfig=files).stdout)["status"][
        "userInfo"
    ]


def plugin(script, **fields):
    return {"apiVersion": V1, "interactiveMode": "Never", "command": "sh", "args": ["-c", script], **fields}


def answer(version=V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


def jwt(expires):
    return (
        f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expires}).encode()).decode().rstrip('=')}.{SECRET}"
    )


def oidc(token):
    return {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}


@contextmanager
def listening(handler, tls=None):
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), quiet) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Echo(BaseHTTPRequestHandler):
    """Tells what the client showed it."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        peer = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        body = json.dumps([self.headers["Authorization"], peer and peer["subject"][0][0][1]]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


# Who the API server takes the user for

EXTRA = {"example.com/team": ["a", "b, c"], "Reason": ["Zoë"]}
USERS = {
    "as": ({"token": "ADMIN", "as": "carol"}, "carol"),
    "every field of impersonation": (
        {"token": "ADMIN", "as": "Zoë 李", "as-uid": "7", "as-groups": ["a", "b,c"], "as-user-extra": EXTRA},
        "Zoë 李",
    ),
    "a relative tokenFile that ends in a line break": ({"tokenFile": "bob"}, "bob"),
    "a tokenFile comes before a token": ({"token": "ALICE", "tokenFile": "bob"}, "bob"),
    "a token stands in for a missing tokenFile": ({"token": "ALICE", "tokenFile": "none"}, "alice"),
    "null and empty fields": ({"token": "ALICE", "exec": None, "as": "", "client-key-data": None}, "alice"),
    "a plugin beside the kubeconfig": ({"exec": plugin("", command="./plugin", env=None)}, "bob"),
    "a token comes before a plugin": ({"token": "ALICE", "exec": plugin("exit 1")}, "alice"),
}


@pytest.mark.parametrize(("user", "name"), USERS.values(), ids=list(USERS))
def test_the_user_is_kubectls(sandbox, served, tmp_path, user, name):
    tokens = {"ADMIN": token_of(sandbox, "root", "system:masters"), "ALICE": token_of(sandbox, "alice")}
    bob = token_of(sandbox, "bob")
    (tmp_path / "bob").write_text(f"{bob}\n")
    (tmp_path / "plugin").write_text(f"#!/bin/sh\necho '{answer(token=bob)}'")
    (tmp_path / "plugin").chmod(0o700)
    file = write(tmp_path / "config", served, user | {"token": tokens.get(user.get("token"))})
    seen = whoami(Connection(file).connect())
    assert (seen["username"], seen) == (name, kubectl_whoami(sandbox, file))


def test_an_administrator_who_impersonates_has_only_that_users_rights(sandbox, served, tmp_path):
    user = {"token": token_of(sandbox, "root", "system:masters"), "as": "nobody"}
    file = write(tmp_path / "config", served, user)
    result = CliRunner().invoke(usher, ["uninstall", "--dry-run", "-n", "default", f"--kubeconfig={file}"])
    assert (result.exit_code, 'User "nobody" cannot' in result.stderr) == (1, True)


def test_the_first_file_wins_and_paths_are_relative_to_their_own_file(sandbox, served, tmp_path, monkeypatch):
    first = write(tmp_path / "a/config", served, {"tokenFile": "token"}, "one", clusters=None)
    second = write(tmp_path / "b/config", served | {"certificate-authority": "ca"}, TOKEN, "one", "second's")
    (tmp_path / "a/token").write_text(token_of(sandbox, "alice"))
    (tmp_path / "b/ca").write_bytes(Path(served["certificate-authority"]).read_bytes())
    (tmp_path / "empty").touch()
    (tmp_path / "unset").write_text('current-context: ""')
    last = write(tmp_path / "last", served, {"token": token_of(sandbox, "bob")}, "two")
    files = ":".join(
        map(str, [tmp_path / "none", "", tmp_path / "empty", tmp_path / "unset", first, second, last])
    )
    monkeypatch.setenv("KUBECONFIG", files)
    assert whoami(Connection().connect())["username"] == kubectl_whoami(sandbox, files)["username"] == "alice"
    assert Connection().namespace == "default"
    assert whoami(Connection(context="two").connect())["username"] == "bob"


def test_the_certificate_is_checked_against_tls_server_name(sandbox, served, tmp_path):
    def connect(name):
        user = {"token": token_of(sandbox, "alice")}
        return Connection(write(tmp_path / "config", served | {"tls-server-name": name}, user)).connect()

    assert whoami(connect("kubernetes.default"))["username"] == "alice"
    with pytest.raises(Unavailable, match="not trusted: Hostname mismatch"):
        whoami(connect("another.invalid"))


# Credentials that change


@pytest.mark.parametrize(("expires", "then"), [("2001", "bob"), ("2999", "alice"), (None, "alice")])
def test_a_plugin_runs_again_only_once_its_token_has_expired(sandbox, served, tmp_path, expires, then):
    out, when = tmp_path / "out", expires and f"{expires}-01-01T00:00:00Z"
    cluster = Connection(write(tmp_path / "config", served, {"exec": plugin(f"cat {out}")})).connect()
    out.write_text(answer(token=token_of(sandbox, "alice"), expirationTimestamp=when))
    assert whoami(cluster)["username"] == "alice"
    out.write_text(answer(token=token_of(sandbox, "bob")))
    assert whoami(cluster)["username"] == then


def test_a_plugin_runs_again_once_its_token_is_refused(sandbox, served, tmp_path):
    out = tmp_path / "out"
    cluster = Connection(write(tmp_path / "config", served, {"exec": plugin(f"cat {out}")})).connect()
    out.write_text(answer(token="revoked"))
    with pytest.raises(Unavailable, match="refused the credentials"):
        whoami(cluster)
    out.write_text(answer(token=token_of(sandbox, "bob")))
    assert whoami(cluster)["username"] == "bob"


def test_a_token_file_is_read_again(sandbox, served, tmp_path, monkeypatch):
    monkeypatch.setattr(login, "FILE_SECONDS", 0)
    (tmp_path / "token").write_text(token_of(sandbox, "alice"))
    cluster = Connection(write(tmp_path / "config", served, {"tokenFile": "token"})).connect()
    (tmp_path / "token").unlink()
    with pytest.raises(Unavailable, match="tokenFile"):
        whoami(cluster)
    (tmp_path / "token").write_text(token_of(sandbox, "bob"))
    assert whoami(cluster)["username"] == "bob"


def test_connecting_again_takes_a_new_token_but_no_other_context(sandbox, served, tmp_path):
    chosen = Connection(write(tmp_path / "config", served, TOKEN))
    chosen.connect()
    write(tmp_path / "config", served, {"token": token_of(sandbox, "bob")}, **{"current-context": "other"})
    assert whoami(chosen.connect())["username"] == "bob"


def test_a_kubeconfig_from_a_pipe_is_read_once(tmp_path, deaf):
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb", buffering=0) as pipe:
        pipe.write(
            write(tmp_path / "config", {"server": f"https://{deaf}"}, TOKEN, namespace="a").read_bytes()
        )
        pipe.close()
        chosen = Connection(Path(f"/dev/fd/{reading}"))
        assert (chosen.connect().host, chosen.namespace) == (f"https://{deaf}", "a")


def test_what_is_shown_over_tls_and_without(tmp_path):
    pem = {}
    for name in ("alice", "bob"):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        command = ["openssl", "req", "-x509", *key, *names, "-out", f"{name}.crt"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        pem[name] = [(tmp_path / f"{name}.{part}").read_text() for part in ("crt", "key")]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=pem["alice"][0] + pem["bob"][0])
    tls.load_cert_chain(tmp_path / "alice.crt", tmp_path / "alice.key")
    tls.verify_mode = ssl.CERT_OPTIONAL

    def connect(server, user, authority="alice.crt"):
        cluster = {"server": server, "certificate-authority": authority}
        return Connection(write(tmp_path / "config", cluster, user)).connect()

    key = base64.b64encode(pem["bob"][1].encode()).decode()
    bob = {"client-certificate": "bob.crt", "client-key-data": key}
    with listening(Echo, tls) as secure, listening(Echo) as plain:
        server = f"https://{secure}"
        assert connect(server, bob | {"exec": plugin("exit 1")}).request("GET", "/") == [None, "bob"]
        assert connect(server, {"username": "a", "password": "b"}).request("GET", "/") == ["Basic YTpi", None]
        assert connect(server, oidc(jwt(2**40))).request("GET", "/") == [f"Bearer {jwt(2**40)}", None]
        assert connect(f"http://{plain}", TOKEN).request("GET", "/") == [None, None]
        with pytest.raises(Unavailable, match="is not trusted"):
            connect(server, bob, "bob.crt").request("GET", "/")

        cluster = connect(server, {"exec": plugin(f"cat {tmp_path}/out")})
        for name, (certificate, key) in pem.items():
            pair = {"clientCertificateData": certificate, "clientKeyData": key}
            (tmp_path / "out").write_text(
                answer(token="t", expirationTimestamp="2001-01-01T00:00:00Z", **pair)
            )
            assert cluster.request("GET", "/") == ["Bearer t", name]


def test_a_plugin_is_told_what_kubectl_tells_it(sandbox, served, tmp_path):
    told = tmp_path / "told"
    token = answer(token=token_of(sandbox, "alice"))
    script = f"""echo "[$KUBERNETES_EXEC_INFO, \\"$PWD\\", $OWN]" > {told}; echo '{token}'"""
    user = {"exec": plugin(script, provideClusterInfo=True, env=[{"name": "OWN", "value": "1"}])}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    file = write(tmp_path / "config", served | {"extensions": extensions}, user)
    whoami(Connection(file).connect())
    ours = json.loads(told.read_text())
    kubectl_whoami(sandbox, file)
    assert ours == json.loads(told.read_text())


# Proxies


def test_proxy_url_applies_even_to_loopback_and_with_its_password(sandbox, served, tmp_path, monkeypatch):
    logins = []

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            logins.append(self.headers["Proxy-Authorization"])
            with socket.create_connection(("127.0.0.1", int(served["server"].rpartition(":")[2]))) as far:
                self.send_response(200)
                self.end_headers()
                other = {far: self.connection, self.connection: far}
                while (ready := select.select(other, [], [], 2)[0]) and (data := ready[0].recv(65536)):
                    other[ready[0]].sendall(data)

    monkeypatch.setenv("NO_PROXY", "*")
    user = {"token": token_of(sandbox, "root", "system:masters"), "as": "carol", "as-groups": ["a", "b"]}
    with listening(Tunnel) as proxy:
        file = write(tmp_path / "config", served | {"proxy-url": f"http://me:p%40ss@{proxy}"}, user)
        assert whoami(Connection(file).connect())["groups"] == ["a", "b", "system:authenticated"]
    assert logins == [f"Basic {base64.b64encode(b'me:p@ss').decode()}"]


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({"https_proxy": "proxy.invalid:3128"}, "http://proxy.invalid:3128"),
        ({"HTTPS_PROXY": "socks5://proxy.invalid:1080"}, "socks5h://proxy.invalid:1080"),
        ({"HTTPS_PROXY": "proxy.invalid", "NO_PROXY": "a, *.cluster.invalid"}, ""),
        ({"ALL_PROXY": "socks5://proxy.invalid", "HTTP_PROXY": "proxy.invalid"}, ""),
    ],
)
def test_the_environments_proxy(monkeypatch, variables, url):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: True)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for("https://api.cluster.invalid", "", should_bypass_proxies)[0] == url


# Refusals

TWICE = [{"name": "mine", "user": TOKEN}] * 2
PAIR = {"client-certificate-data": "YQ==", "client-key-data": "YQ=="}
REFUSALS = {
    "no current-context": (
        {},
        TOKEN,
        {"current-context": None},
        "no current-context. Its contexts are 'mine'",
    ),
    "an unknown context": (
        {},
        TOKEN,
        {"current-context": "min"},
        "no context 'min'. Its contexts are 'mine'",
    ),
    "null clusters": ({}, TOKEN, {"clusters": None}, "It has no clusters"),
    "an unknown user": ({}, TOKEN, {"users": [{"name": "other"}]}, "no user 'mine'"),
    "a name twice": ({}, TOKEN, {"users": TWICE}, "two users called 'mine'"),
    "a mapping for a list": ({}, TOKEN, {"users": {"mine": TOKEN}}, "users must be a list"),
    "another kind": ({}, TOKEN, {"kind": "Secret"}, "kind is not valid"),
    "no server": ({"server": None}, TOKEN, {}, "no server of the form"),
    "no scheme": ({"server": "DEAF"}, TOKEN, {}, "no server of the form"),
    "a password in the server": ({"server": f"https://a:{SECRET}@DEAF"}, TOKEN, {}, "no server of the form"),
    "a quoted false": ({"insecure-skip-tls-verify": "false"}, TOKEN, {}, "must be true or false"),
    "verified and not": ({"insecure-skip-tls-verify": True, "certificate-authority": "a"}, TOKEN, {}, "both"),
    "two authorities": (
        {"certificate-authority": "a", "certificate-authority-data": "YQ=="},
        TOKEN,
        {},
        "both",
    ),
    "a missing authority": ({"certificate-authority": "ca.crt"}, TOKEN, {}, "certificate-authority: No such"),
    "not base64": ({"certificate-authority-data": "-----BEGIN"}, TOKEN, {}, "not base64"),
    "not PEM": ({"certificate-authority-data": "YQ=="}, TOKEN, {}, "not in PEM"),
    "SOCKS without its package": (
        {"proxy-url": f"socks5://a:{SECRET}@DEAF"},
        TOKEN,
        {},
        "pip install pysocks",
    ),
    "an odd proxy": ({"proxy-url": f"ftp://a:{SECRET}@DEAF"}, TOKEN, {}, "proxy-url for https://"),
    "groups that a proxy would join": (
        {"server": "http://DEAF", "proxy-url": "http://DEAF"},
        {"as": "a", "as-groups": ["b", "c"]},
        {},
        "cannot impersonate",
    ),
    "a null user": ({}, None, {}, "no credentials"),
    "a misspelt field": ({}, {"token-file": "token"}, {}, "no credentials"),
    "a token of two lines": ({}, {"token": f"{SECRET}\nmore"}, {}, "line break"),
    "an empty tokenFile": ({}, {"tokenFile": os.devnull}, {}, "is empty"),
    "a token for a path": ({}, {"tokenFile": f"a.{SECRET}.{'b' * 43}"}, {}, "Cannot read its tokenFile"),
    "a token and a password": ({}, TOKEN | {"password": SECRET}, {}, "both a token and a password"),
    "half a pair": ({}, {"client-certificate-data": "YQ=="}, {}, "without its key"),
    "a broken pair": ({}, PAIR, {}, "not a pair"),
    "two keys": ({}, PAIR | {"client-key": "a"}, {}, "both client-key and"),
    "groups without a user": ({}, TOKEN | {"as-groups": ["a"]}, {}, "without `as`"),
    "a user of two lines": ({}, TOKEN | {"as": "a\nb"}, {}, "control character"),
    "a number for text": ({}, TOKEN | {"as": "a", "as-uid": 7}, {}, "as-uid must be text"),
    "a removed provider": ({}, {"auth-provider": {"name": "azure"}}, {}, "auth-provider 'azure'"),
    "an expired id-token": ({}, oidc(jwt(1)), {}, "kubectl auth whoami"),
    "a missing plugin": ({}, {"exec": plugin("", command="./no", installHint="Ask Ann.")}, {}, "Ask Ann."),
    "an old plugin": ({}, {"exec": plugin("", apiVersion=f"{V1}alpha1")}, {}, "exec.apiVersion is not valid"),
    "a plugin that needs a terminal": ({}, {"exec": plugin("", interactiveMode="Always")}, {}, "a terminal"),
    "a plugin that fails": ({}, {"exec": plugin("exit 3")}, {}, "plugin sh exited with status 3"),
    "a bare token from a plugin": ({}, {"exec": plugin(f"echo {SECRET}")}, {}, "no valid ExecCredential"),
    "nothing from a plugin": ({}, {"exec": plugin(f"echo '{answer()}'")}, {}, "neither a token nor"),
    "a plugin of another version": ({}, {"exec": plugin(f"echo '{answer('v2', **TOKEN)}'")}, {}, "version"),
}


@pytest.mark.parametrize(("cluster", "user", "top", "words"), REFUSALS.values(), ids=list(REFUSALS))
def test_a_refusal_names_the_cause_and_no_secret(tmp_path, monkeypatch, deaf, cluster, user, top, words):
    monkeypatch.setitem(sys.modules, "socks", None)
    monkeypatch.setattr(os, "isatty", lambda _: False)
    file = write(tmp_path / "config", {"server": "https://DEAF"} | cluster, user, **top)
    file.write_text(file.read_text().replace("DEAF", deaf))
    result = CliRunner().invoke(usher, ["list", f"--kubeconfig={file}"])
    assert result.exit_code == 1
    assert words in result.stderr.replace(str(tmp_path), "")
    assert SECRET not in result.output


# A server that gives no usable answer


def replying(reply):
    """A handler that reads what comes first, and sends these bytes whatever that was."""

    class Fixed(BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)
            self.request.sendall(reply)

    return Fixed


def http(status, body="<html>", kind="text/html", length=None):
    head = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length or len(body)}"
    return f"{head}\r\nConnection: close\r\n\r\n{body}".encode()


def assert_is_one_sentence_and_a_remedy(text, words):
    cause, remedy = text.strip().split(". ")
    assert (words in cause, "127.0.0.1" in cause, "heck" in remedy) == (True, True, True), text
    assert len(text) < 250


REPLIES = {
    "no TLS on that port": ("https", http("400 Bad Request"), "The TLS connection"),
    "it hangs up in the handshake": ("https", b"", "The TLS connection"),
    "it hangs up": ("http", b"", "no whole answer"),
    "it stops halfway": ("http", http("200 OK", "{", "application/json", 99), "no whole answer"),
    "another protocol": ("http", b"SSH-2.0-OpenSSH\r\n", "no whole answer"),
    "a web page": ("http", http("200 OK"), "did not answer in JSON"),
    "a redirect to a login": ("http", http("302 Found"), "answered 302 Found"),
    "a load balancer with no server": ("http", http("502 Bad Gateway"), "answered 502 Bad Gateway"),
    "an error in broken JSON": ("http", http("500 Oops", "{", "application/json"), "answered 500"),
}


@pytest.mark.parametrize(("scheme", "reply", "words"), REPLIES.values(), ids=list(REPLIES))
def test_a_server_that_is_no_api_server_gets_one_sentence(tmp_path, scheme, reply, words):
    with listening(replying(reply)) as address:
        file = write(tmp_path / "config", {"server": f"{scheme}://{address}"}, TOKEN)
        result = CliRunner().invoke(usher, ["list", f"--kubeconfig={file}"], catch_exceptions=False)
    assert result.exit_code == 1
    assert_is_one_sentence_and_a_remedy(result.stderr, words)


@pytest.mark.parametrize(
    "command",
    [
        *("list", "explain pod/a", "wait pod/a --timeout 0", "doctor", "record", "serve", "uninstall"),
        "install --image example.com/usher:1",
        "plan --cluster -f examples/apache-spark-application.yaml",
        "kind check examples/guide/kinds/render-job.yaml",
        "kind manifests examples/guide/kinds/render-job.yaml",
    ],
)
def test_a_closed_port_gets_one_sentence_from_every_command(tmp_path, monkeypatch, deaf, command):
    monkeypatch.chdir(ROOT)
    file = write(tmp_path / "config", {"server": f"https://{deaf}"}, TOKEN)
    result = CliRunner().invoke(usher, [f"--kubeconfig={file}", *command.split()], catch_exceptions=False)
    assert result.exit_code == 1
    assert_is_one_sentence_and_a_remedy(
        result.stdout if command == "doctor" else result.stderr, "refused the connection"
    )


def fault_of(tmp_path, cluster):
    with pytest.raises(Unavailable) as raised:
        Connection(write(tmp_path / "config", cluster, TOKEN)).connect(0.1).request("GET", "/version")
    return str(raised.value)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_silent_server_gets_one_sentence(tmp_path, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        text = fault_of(tmp_path, {"server": f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"})
    assert_is_one_sentence_and_a_remedy(text, "timed out")


def test_a_closed_proxy_is_named(tmp_path, deaf):
    text = fault_of(tmp_path, {"server": f"https://{deaf}", "proxy-url": f"http://a:{SECRET}@{deaf}"})
    assert_is_one_sentence_and_a_remedy(text, "through the proxy: Connection refused")
    assert SECRET not in text


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (socket.gaierror(socket.EAI_NONAME, "Name or service not known"), "cannot be resolved"),
        (OSError(errno.EHOSTUNREACH, "No route to host"), "cannot be reached: No route to host"),
        (TimeoutError("timed out"), "The connection to the API server"),
    ],
)
def test_a_fault_of_the_network_gets_one_sentence(tmp_path, monkeypatch, deaf, fault, words):
    """Loopback has none of these, so the test raises them where the socket would."""

    def connect(*_, **__):
        raise fault

    monkeypatch.setattr("urllib3.util.connection.create_connection", connect)
    assert_is_one_sentence_and_a_remedy(fault_of(tmp_path, {"server": f"https://{deaf}"}), words)


# In a pod


@pytest.fixture
def pod(tmp_path, monkeypatch, deaf):
    """Returns the address of its cluster."""
    account = tmp_path / "serviceaccount"
    account.mkdir()
    for name, text in {"token": SECRET, "ca.crt": "none", "namespace": "pods\n"}.items():
        (account / name).write_text(text)
    monkeypatch.setattr(connection, "_SERVICE_ACCOUNT", account)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(account / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(account / "ca.crt"))
    for name, value in zip(connection.POD_VARIABLES, deaf.split(":"), strict=True):
        monkeypatch.setenv(name, value)
    return f"https://{deaf}"


COMMANDS = ["list", "explain pod/a", "wait pod/a --timeout 0", "doctor", "record", "serve", "uninstall"]


@pytest.mark.parametrize("source", ["KUBECONFIG", "home", "ServiceAccount"])
@pytest.mark.parametrize("command", [*COMMANDS, "install --image example.com/usher:1"])
def test_in_a_pod_every_command_uses_the_same_cluster(pod, tmp_path, monkeypatch, command, source):
    hosts = set()

    def first_request(cluster, *_, **__):
        hosts.add(cluster.host)
        raise SystemExit

    monkeypatch.setattr(Cluster, "_open", first_request)
    if source == "KUBECONFIG":
        monkeypatch.setenv("KUBECONFIG", str(write(tmp_path / "a", {"server": f"{pod}/{source}"}, TOKEN)))
    if source != "ServiceAccount":
        write(tmp_path / ".kube/config", {"server": f"{pod}/home"}, TOKEN)
    CliRunner().invoke(usher, command.split())
    assert hosts == {pod if source == "ServiceAccount" else f"{pod}/{source}"}


def test_a_mistyped_kubeconfig_never_means_the_pods_cluster(pod, tmp_path, monkeypatch):
    with pytest.raises(NotConfigured, match="does not exist"):
        Connection(context="mine").connect()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    with pytest.raises(NotConfigured, match=r"typo\. It does not exist"):
        Connection().connect()


def test_the_pods_namespace_stands_in_for_the_contexts(pod, tmp_path, monkeypatch):
    assert Connection().namespace == "pods"
    assert Connection(write(tmp_path / "config", {"server": pod}, TOKEN)).namespace == "pods"
    monkeypatch.setenv("POD_NAMESPACE", "told")
    assert Connection().namespace == "told"
    assert Connection(write(tmp_path / "config", {"server": pod}, TOKEN, namespace="a")).namespace == "a"


def test_deployed_functions_keep_their_serviceaccount(pod, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(write(tmp_path / "config", {"server": f"{pod}/other"}, TOKEN)))
    assert Cluster.from_environment().host == pod
    schema = "usher_core.client.kubeconfig_schema"
    loaded = f"import sys, usher_core.client.cluster; sys.exit({schema!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", loaded], check=True)


def test_the_functions_of_serve_are_the_same_user_even_in_a_pod(pod, sandbox, served, tmp_path, monkeypatch):
    token = answer(token=token_of(sandbox, "root", "system:masters"))
    user = {"exec": plugin(f"[ -z \"$KUBECONFIG\" ] && echo '{token}'"), "as": "carol", "as-groups": ["a"]}
    chosen = Connection(write(tmp_path / "a:b", served, user, **{"current-context": "other"}), "mine")
    with environment_for(chosen) as environment, monkeypatch.context() as theirs:
        for name in os.environ.keys() - environment.keys():
            theirs.delenv(name)
        theirs.setenv("KUBECONFIG", environment["KUBECONFIG"])
        seen = whoami(Cluster.from_environment())
    assert seen == whoami(chosen.connect())
    assert not Path(environment["KUBECONFIG"]).exists()


def test_serve_refuses_a_plugin_that_needs_a_terminal(tmp_path, deaf):
    user = {"exec": plugin("", interactiveMode="Always")}
    chosen = Connection(write(tmp_path / "config", {"server": f"https://{deaf}"}, user))
    with pytest.raises(NotConfigured, match="no terminal"), environment_for(chosen):
        pass
