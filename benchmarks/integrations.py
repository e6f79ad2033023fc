"""The two integrations that are compared. A real Kueue admits in both; no Spark operator runs in either."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

from benchmarks import rig
from usher_cli.installation import deployed
from usher_cli.sandbox import KUEUE_USER, Kueue, Sandbox
from usher_cli.sandbox.definitions import load_crds
from usher_cli.sandbox.kueue import run_kueue
from usher_cli.sandbox.process import Process, scratch_directory
from usher_core.model.resources import PODS, WORKLOADS
from usher_functions.subscriptions import subscriptions

Processes: TypeAlias = dict[str, int]
Integration: TypeAlias = Callable[[], AbstractContextManager[Processes]]

# The rate limit and concurrency that Kueue ships with; its Spark integration gets what its Job one has.
_KUEUE_CONFIG = """
clientConnection: {qps: 300, burst: 500}
controller:
  groupKindConcurrency:
    SparkApplication.sparkoperator.k8s.io: 5
    Pod: 5
    Workload.kueue.x-k8s.io: 10
    LocalQueue.kueue.x-k8s.io: 5
    ClusterQueue.kueue.x-k8s.io: 5
"""


class Integrations:
    def __init__(self, sandbox: Sandbox, crds: Sequence[Path], kueue: Path, adapter: Path | None) -> None:
        self._sandbox, self._crds, self._binary, self._adapter = sandbox, load_crds(crds), kueue, adapter

    @contextmanager
    def peer(self) -> Iterator[Processes]:
        gates = {"SparkApplicationIntegration": True}
        with self._kueue(
            Kueue(self._binary, _KUEUE_CONFIG, ["sparkoperator.k8s.io/sparkapplication"], gates)
        ) as kueue:
            yield {"Kueue": kueue.pid}

    def pod_peer(self) -> AbstractContextManager[Process]:
        """Kueue with its integration for plain pods, which makes a Workload for each."""
        return self._kueue(Kueue(self._binary, _KUEUE_CONFIG, ["pod"]))

    @contextmanager
    def usher(self) -> Iterator[Processes]:
        with self.kueue() as kueue, ExitStack() as stack:
            directory = stack.enter_context(scratch_directory())
            start = self._with_adapter if self._adapter else self._with_serve
            yield {"Kueue": kueue.pid, **start(stack, directory)}

    def kueue(self) -> AbstractContextManager[Process]:
        """Alone, with no integration for Spark."""
        return self._kueue(Kueue(self._binary, _KUEUE_CONFIG))

    @contextmanager
    def _kueue(self, kueue: Kueue) -> Iterator[Process]:
        credentials = self._sandbox.kubeconfig_for(KUEUE_USER, ["system:masters"])
        with (
            scratch_directory() as directory,
            run_kueue(kueue, self._sandbox.cluster, self._crds, credentials, directory) as process,
        ):
            yield process

    def _with_adapter(self, stack: ExitStack, directory: Path) -> Processes:
        served = stack.enter_context(rig.functions(self._sandbox))
        watched = [s for s in subscriptions() if s.resource in (rig.JOBS, WORKLOADS, PODS)]
        resources = [
            {
                "gvr": {
                    "Group": s.resource.group,
                    "Version": s.resource.version,
                    "Resource": s.resource.plural,
                },
                "selector": str(s.selector),
            }
            for s in watched
        ]
        environment = {
            "KUBECONFIG": str(self._sandbox.kubeconfig_for(f"{deployed.USER}-sources")),
            "K_SINK": served.url,
            "K_SOURCE_CONFIG": json.dumps(
                {"allNamespaces": True, "namespaces": [""], "mode": "Resource", "resources": resources}
            ),
            **dict.fromkeys(("NAME", "NAMESPACE", "SYSTEM_NAMESPACE"), deployed.NAMESPACE),
        }
        adapter = stack.enter_context(
            Process("adapter", [str(self._adapter)], directory / "log", env=environment)
        )
        # It says nothing when its watches are up.
        time.sleep(3)
        adapter.check()
        return {"function": served.pid, "adapter": adapter.pid}

    def _with_serve(self, stack: ExitStack, directory: Path) -> Processes:
        command = [
            Path(sys.executable).with_name("usher"),
            "serve",
            "--watch",
            "--port=0",
            "--sweep-seconds=86400",
        ]
        command.append(f"--kubeconfig={self._sandbox.kubeconfig}")
        environment = {"PATH": os.environ["PATH"]}
        serve = stack.enter_context(Process("usher serve", command, directory / "log", env=environment))
        serve.wait_until(lambda: "Serving" in serve.log.read_text())
        return {"usher serve, with the function": serve.pid}
