"""Does what the entry point of Spark's image does, with `pyspark` and Java on this machine."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from usher_cli.sandbox.node.container import DRIVER, MAIN_PID, Container, Program
from usher_cli.sandbox.process import LOOPBACK, SandboxError

_HOME_IN_IMAGE = "/opt/spark"
_DECOMMISSION_PATH = "/opt/decom.sh"
_DECOMMISSION_SCRIPT = f"""#!/bin/sh
kill -s PWR "${MAIN_PID}" || exit
waited=0
while [ "$waited" -lt 60 ] && kill -0 "${MAIN_PID}" 2>/dev/null; do
    sleep 1
    waited=$((waited + 1))
done
"""
_EXECUTOR_CLASS = "org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend"
_JAVA_OPTION = re.compile(r"SPARK_JAVA_OPT_(\d+)")
_EXECUTOR_FLAGS = {
    "--driver-url": "SPARK_DRIVER_URL",
    "--executor-id": "SPARK_EXECUTOR_ID",
    "--cores": "SPARK_EXECUTOR_CORES",
    "--app-id": "SPARK_APPLICATION_ID",
    "--resourceProfileId": "SPARK_RESOURCE_PROFILE_ID",
    "--podName": "SPARK_EXECUTOR_POD_NAME",
}
# All pods share one address, so none can have the fixed ports that Spark uses on Kubernetes.
_ON_LOOPBACK = {
    "spark.driver.host": LOOPBACK,
    "spark.driver.bindAddress": LOOPBACK,
    "spark.driver.port": "0",
    "spark.driver.blockManager.port": "0",
    "spark.blockManager.port": "0",
    "spark.connect.grpc.binding.address": LOOPBACK,
}
_GET_JAVA = "Install Java 17 or later, such as with `apt install default-jre-headless`, or set JAVA_HOME."


@dataclass(frozen=True)
class Spark:
    home: Path
    java: Path
    decommission_script: bool = False
    """Whether executors have /opt/decom.sh, which Spark's official images have and `pyspark` lacks."""

    @classmethod
    def find(cls) -> Self:
        """Find pyspark and Java on this machine, or raise an error that names everything that is missing."""
        package, java = importlib.util.find_spec("pyspark"), _find_java()
        if package and package.origin and java:
            return cls(Path(package.origin).resolve().parent, java)
        problems = []
        if not (package and package.origin):
            problems.append(
                "Spark's pods need pyspark, which is not installed. In Usher's checkout, run: "
                f"{sys.executable} -m pip install --editable '.[spark]'"
            )
        if not java:
            problems.append(f"Spark's pods need Java, and none that runs was found. {_GET_JAVA}")
        raise SandboxError("\n".join(problems))

    def environment(self, directory: Path) -> dict[str, str]:
        """Return an environment for Spark's programs, without the user's credentials, proxies or settings."""
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(directory),
            "TMPDIR": str(directory),
            "JAVA_HOME": str(self.java.parent.parent),
            # A killed JVM cleans nothing up, so its files have to be where the sandbox will. The
            # optimizing compiler costs a short run more than it saves.
            "JAVA_TOOL_OPTIONS": f'"-Djava.io.tmpdir={directory}" -XX:-UsePerfData -XX:TieredStopAtLevel=1',
            "SPARK_HOME": str(self.home),
            "SPARK_LOCAL_IP": LOOPBACK,
            "PYSPARK_PYTHON": sys.executable,
            "PYSPARK_DRIVER_PYTHON": sys.executable,
        }

    def program(self, container: Container) -> Program:
        # The script's path is translated even if there is no script. This machine may have an image's own,
        # which would find another pod's JVM by name.
        script = container.directory / "decom.sh"
        localize = _localizer({_HOME_IN_IMAGE: self.home, _DECOMMISSION_PATH: script, **container.mounts})
        env = {name: localize(value) for name, value in container.env.items()}
        env |= self.environment(container.directory) | {"KUBECONFIG": str(container.kubeconfig)}
        role, *args = map(localize, container.args)
        if role != DRIVER:
            if self.decommission_script:
                script.write_text(_DECOMMISSION_SCRIPT)
                script.chmod(0o755)
            return Program(self._executor(env), env, localize)
        for properties in Path(env.get("SPARK_CONF_DIR", container.directory)).glob("spark.properties"):
            if properties.is_relative_to(container.directory):
                properties.write_text(localize(properties.read_text()))
        settings = _ON_LOOPBACK | {"spark.kubernetes.driver.master": container.api_server}
        options = [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
        command = [str(self.home / "bin/spark-submit"), *options, "--deploy-mode", "client", *args]
        return Program(command, env, localize)

    def _executor(self, env: Mapping[str, str]) -> list[str]:
        options = {int(match[1]): env[name] for name in env if (match := _JAVA_OPTION.fullmatch(name))}
        class_path = [env.get("SPARK_CONF_DIR"), str(self.home / "jars/*"), env.get("SPARK_EXTRA_CLASSPATH")]
        return [
            str(self.java),
            *(options[position] for position in sorted(options)),
            f"-Xmx{env.get('SPARK_EXECUTOR_MEMORY', '1g')}",
            *("-cp", os.pathsep.join(filter(None, [*class_path, "."]))),
            _EXECUTOR_CLASS,
            *(word for flag, name in _EXECUTOR_FLAGS.items() if name in env for word in (flag, env[name])),
            *("--hostname", LOOPBACK, "--bind-address", LOOPBACK),
        ]


def _find_java() -> Path | None:
    """Return the Java that Spark's scripts would find, if it runs. macOS has a `java` that only fails."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if java and subprocess.run([java, "-version"], capture_output=True, check=False).returncode == 0:
        return Path(java).resolve()
    return None


def _localizer(paths: Mapping[str, Path]) -> Callable[[str], str]:
    """Return a function that replaces the container's paths in a text with those of this machine."""
    longest_first = "|".join(re.escape(path) for path in sorted(paths, key=len, reverse=True) if path)
    pattern = re.compile(rf"(?<![\w.-])({longest_first})(?![\w.-])")
    return lambda text: pattern.sub(lambda match: str(paths[match[1]]), text)
