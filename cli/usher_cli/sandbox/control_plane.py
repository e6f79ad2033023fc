"""Builds the processes of etcd, kube-apiserver and kube-controller-manager."""

import os
from collections.abc import Sequence
from pathlib import Path

import urllib3

from usher_cli.sandbox.process import LOOPBACK, Process

# etcd has no authentication, so it listens only on sockets inside the private directory. It insists
# on the form host:port, which it takes as a file name relative to where it runs.
ETCD_SOCKET = "etcd.sock:0"
_PEER_SOCKET = "peer.sock:0"
# The default namespace is created in the background, and readiness does not wait for it.
_READY_PATHS = ("/readyz", "/api/v1/namespaces/default")
_CONTROLLERS = ("garbage-collector-controller", "namespace-controller", "resourcequota-controller")


def etcd(binary: Path, directory: Path) -> Process:
    flags = [
        "--data-dir=etcd",
        f"--listen-client-urls=unix://{ETCD_SOCKET}",
        f"--advertise-client-urls=unix://{ETCD_SOCKET}",
        f"--listen-peer-urls=unix://{_PEER_SOCKET}",
        "--unsafe-no-fsync",
    ]
    return _server("etcd", [binary, *flags], directory)


def kube_apiserver(binary: Path, directory: Path, port: int, extra_flags: Sequence[str]) -> Process:
    certificate = serving_certificate(directory)
    # The server makes itself a key for TLS before it looks for one to sign tokens with.
    key = certificate.with_suffix(".key")
    flags = [
        f"--etcd-servers=unix://{ETCD_SOCKET}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={port}",
        f"--cert-dir={certificate.parent}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-jwks-uri=https://kubernetes.default.svc/openid/v1/jwks",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--authorization-mode=RBAC",
        # No controller creates the default ServiceAccount, without which every pod would be refused.
        "--disable-admission-plugins=ServiceAccount",
        # With WatchList, a watch that names no resource version, such as Spark's, needs a newer etcd.
        "--feature-gates=MutatingAdmissionPolicy=true,WatchList=false",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]
    return _server("kube-apiserver", [binary, *flags, *extra_flags], directory)


def kube_controller_manager(binary: Path, directory: Path, kubeconfig: Path) -> Process:
    """Return a process that runs only the controllers in `_CONTROLLERS`, and listens on no port."""
    flags = [
        f"--kubeconfig={kubeconfig}",
        f"--controllers={','.join(_CONTROLLERS)}",
        # Each controller acts under its own name and roles, as in a cluster. Admission policies see those.
        "--use-service-account-credentials",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    return _server("kube-controller-manager", [binary, *flags], directory)


def is_ready(directory: Path, token: str, port: int) -> bool:
    """Return whether this sandbox's API server is ready. No other server has its certificate."""
    headers = {"Authorization": f"Bearer {token}"}
    certificate = str(serving_certificate(directory))
    try:
        with urllib3.HTTPSConnectionPool(
            LOOPBACK, port, ca_certs=certificate, timeout=2, retries=False
        ) as pool:
            return all(pool.request("GET", path, headers=headers).status == 200 for path in _READY_PATHS)
    except urllib3.exceptions.HTTPError:
        return False


def serving_certificate(directory: Path) -> Path:
    """Return the path at which kube-apiserver writes its self-signed certificate."""
    return directory / "certificates" / "apiserver.crt"


def _server(name: str, command: Sequence[str | Path], directory: Path) -> Process:
    # etcd takes settings from ETCD_* variables, which are meant for some other etcd.
    env = {key: value for key, value in os.environ.items() if not key.startswith("ETCD_")}
    return Process(name, command, directory / f"{name}.log", env=env, cwd=directory)
