"""Starts and stops the control plane, and gives access to it."""

import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self
from uuid import uuid4

from usher_cli.sandbox import control_plane
from usher_cli.sandbox.apply import apply
from usher_cli.sandbox.audit import AuditedRequest, AuditLog
from usher_cli.sandbox.binaries import find_binaries, find_controller_manager
from usher_cli.sandbox.definitions import load_crds
from usher_cli.sandbox.identities import Identities, write_kubeconfig
from usher_cli.sandbox.kueue import KUEUE_USER, Kueue, run_kueue
from usher_cli.sandbox.node import Node, Runtime
from usher_cli.sandbox.process import LOOPBACK, Process, SandboxError, listening, scratch_directory
from usher_cli.sandbox.spark_operator import (
    EXTRA_CRDS,
    SPARK_OPERATOR_USER,
    SparkOperator,
    run_spark_operator,
)
from usher_core.client.cluster import Cluster
from usher_core.model.manifest import Manifest

ADMIN = "sandbox-admin"

# The timeout is generous, since a busy machine takes seconds to validate a CRD of a megabyte.
_TIMEOUT_SECONDS = 60


class Sandbox:
    """A control plane that lasts as long as its `with` block.

    `crds` are files or folders of CRDs, which replace built-in ones of the same name. `audit` records
    requests for `requests`. `progress` is told of each slow step. With `kueue`, a real Kueue manager
    runs too, and `crds` must include its CRDs. With `runtime`, a node runs Spark's pods. With
    `spark_operator`, Kubeflow's real operator runs. With `controllers`, Kubernetes' own garbage collector and
    its namespace and ResourceQuota controllers run.
    """

    directory: Path
    kubeconfig: Path
    cluster: Cluster
    kueue: Process
    """Kueue's manager, with its `pid` and `log`, in a sandbox that has one."""
    node: Node | None = None

    def __init__(
        self,
        crds: Sequence[Path] = (),
        audit: bool = False,
        progress: Callable[[str], None] | None = None,
        kueue: Kueue | None = None,
        runtime: Runtime | None = None,
        spark_operator: SparkOperator | None = None,
        controllers: bool = False,
    ) -> None:
        self._crd_paths = [EXTRA_CRDS, *crds] if spark_operator else crds
        self._audited = audit
        self._wanted_kueue = kueue
        self._runtime = runtime
        self._spark_operator = spark_operator
        self._controllers = controllers
        self._progress = progress or (lambda _: None)
        self._identities = Identities()

    def __enter__(self) -> Self:
        crds = load_crds(self._crd_paths)
        if self._wanted_kueue:
            self._wanted_kueue.check(crds)
        if self._spark_operator:
            self._spark_operator.check()
        self._binaries = find_binaries(self._progress)
        with ExitStack() as cleanup:
            self.directory = cleanup.enter_context(scratch_directory())
            self._audit = AuditLog(self.directory) if self._audited else None
            self._progress("Starting etcd and kube-apiserver")
            self._servers = [self._start_etcd(cleanup), self._start_kube_apiserver(cleanup)]
            self._progress(f"Loading {len(crds)} CRDs")
            self.apply(crds)
            if self._controllers:
                # The controller manager starts after the CRDs, since it finds new kinds only every 30 s.
                self._progress("Starting kube-controller-manager")
                self._servers.append(self._start_controller_manager(cleanup))
            if self._wanted_kueue:
                self._progress("Starting Kueue")
                self._servers.append(self._start_kueue(self._wanted_kueue, crds, cleanup))
            if self._spark_operator:
                self._progress("Starting the Spark operator")
                kubeconfig = self.kubeconfig_for(SPARK_OPERATOR_USER, ["system:masters"])
                operator = run_spark_operator(self._spark_operator, self.cluster, kubeconfig, self.directory)
                self._servers += cleanup.enter_context(operator)
            if self._runtime:
                collects = not self._controllers
                node = Node(self._runtime, self.cluster, self.directory, self.kubeconfig_for, collects)
                self.node = cleanup.enter_context(node)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        """Raise `SandboxError` if one of the sandbox's programs has exited, or its node has stopped."""
        for server in self._servers:
            server.check()
        if self.node:
            self.node.check()

    @property
    def pids(self) -> dict[str, int]:
        return {server.name: server.pid for server in self._servers}

    def kubeconfig_for(self, user: str, groups: Sequence[str] = ()) -> Path:
        """Return a kubeconfig for any user. A ServiceAccount's user name brings its usual groups."""
        return self._write_kubeconfig(f"kubeconfig-{uuid4().hex}", self._identities.issue_token(user, groups))

    def apply(self, manifests: Iterable[Manifest]) -> None:
        """Apply the manifests as the administrator. CRDs among them are served on return."""
        apply(self.cluster, manifests)

    def kubectl(
        self, *args: str, input: str | None = None, kubeconfig: Path | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl as the administrator, or with `kubeconfig`, ignoring the user's own settings."""
        settings = {
            "KUBECONFIG": str(kubeconfig or self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
            "KUBERC": "off",
        }
        try:
            return subprocess.run(
                [self._binaries.kubectl, *args],
                input=input or "",
                env=os.environ | settings,
                capture_output=True,
                text=True,
                check=check,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.CalledProcessError as fault:
            fault.add_note(fault.stderr)
            raise

    def audit_mark(self) -> int:
        """Return the present end of the audit log, to pass to `requests`."""
        return self._audit_log().mark()

    def requests(self, user: str, since: int = 0) -> list[AuditedRequest]:
        """Return every request that `user` has made since the mark, in order."""
        return self._audit_log().requests(user, since)

    def _audit_log(self) -> AuditLog:
        if self._audit is None:
            raise SandboxError("This sandbox keeps no audit log. Start it with audit=True.")
        return self._audit

    def _start_etcd(self, cleanup: ExitStack) -> Process:
        etcd = cleanup.enter_context(control_plane.etcd(self._binaries.etcd, self.directory))
        etcd.wait_until((self.directory / control_plane.ETCD_SOCKET).exists)
        return etcd

    def _start_kube_apiserver(self, cleanup: ExitStack) -> Process:
        webhook = {"server": cleanup.enter_context(self._identities.webhook())}
        webhook_config = write_kubeconfig(self.directory / "token-webhook", webhook, user={})
        flags = [
            f"--authentication-token-webhook-config-file={webhook_config}",
            "--authentication-token-webhook-version=v1",
            "--authentication-token-webhook-cache-ttl=24h",
            *(self._audit.flags if self._audit else ()),
        ]

        def build(port: int) -> Process:
            return control_plane.kube_apiserver(self._binaries.kube_apiserver, self.directory, port, flags)

        token = self._identities.issue_token(ADMIN, ["system:masters"])
        ready = partial(control_plane.is_ready, self.directory, token)
        server, self._port = cleanup.enter_context(listening(build, ready))
        self.kubeconfig = self._write_kubeconfig("kubeconfig", token)
        self.cluster = Cluster.from_kubeconfig(self.kubeconfig, timeout=_TIMEOUT_SECONDS)
        return server

    def _start_controller_manager(self, cleanup: ExitStack) -> Process:
        """Start the controllers without waiting for them, since they catch up once they are ready."""
        binary = find_controller_manager(self._binaries, self._progress)
        kubeconfig = self.kubeconfig_for("system:kube-controller-manager")
        manager = control_plane.kube_controller_manager(binary, self.directory, kubeconfig)
        return cleanup.enter_context(manager)

    def _start_kueue(self, kueue: Kueue, crds: Sequence[Manifest], cleanup: ExitStack) -> Process:
        # Kueue gets its usual user name, which admission policies exempt. Its usual roles are not installed.
        kubeconfig = self.kubeconfig_for(KUEUE_USER, ["system:masters"])
        self.kueue = cleanup.enter_context(run_kueue(kueue, self.cluster, crds, kubeconfig, self.directory))
        return self.kueue

    def _write_kubeconfig(self, name: str, token: str) -> Path:
        cluster = {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority": str(control_plane.serving_certificate(self.directory)),
        }
        return write_kubeconfig(self.directory / name, cluster, {"token": token})
