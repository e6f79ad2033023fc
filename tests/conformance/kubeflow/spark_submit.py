"""A stand-in for spark-submit, which the real operator runs. It takes a while, then creates the pods.

Unlike the real one it creates the executors too, since the stand-in driver does nothing.
"""

import os
import sys
import time
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import yaml

from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError, Conflict
from usher_core.model.resources import PODS

SECONDS = 2


def submit(args):
    conf = dict(value.split("=", 1) for flag, value in pairwise(args) if flag == "--conf")
    name = args[args.index("--name") + 1]
    signals = Path(os.environ["SPARK_HOME"], conf["spark.kubernetes.namespace"])
    (signals / f"{name}.submitting").touch()
    time.sleep(SECONDS)
    while (signals / f"{name}.stalled").exists():
        time.sleep(0.1)
    (signals / f"{name}.submitting").unlink()

    cluster = Cluster.from_kubeconfig()
    app_id = f"spark-{uuid4().hex}"
    driver = cluster.create(PODS, pod(conf, "driver", conf["spark.kubernetes.driver.pod.name"], app_id))
    owner = {"apiVersion": "v1", "kind": "Pod", **{key: driver["metadata"][key] for key in ("name", "uid")}}
    for _ in range(int(conf["spark.executor.instances"])):
        executor = pod(conf, "executor", f"{name}-exec-{uuid4().hex[:5]}", app_id)
        # The operator's template names the application as an owner, and Spark keeps that.
        executor["metadata"].setdefault("ownerReferences", []).append(owner | {"controller": True})
        cluster.create(PODS, executor)


def pod(conf, role, name, app_id):
    def section(part):
        prefix = f"spark.kubernetes.{role}.{part}."
        return {key.removeprefix(prefix): value for key, value in conf.items() if key.startswith(prefix)}

    template = yaml.safe_load(Path(conf[f"spark.kubernetes.{role}.podTemplateFile"]).read_text())
    metadata, spec = template.get("metadata", {}), template["spec"]
    own_labels = {"spark-role": role, "spark-app-selector": app_id}
    metadata |= {
        "namespace": conf["spark.kubernetes.namespace"],
        "name": name,
        "labels": metadata.get("labels", {}) | section("label") | own_labels,
        "annotations": metadata.get("annotations", {}) | section("annotation"),
    }
    requests = {"cpu": conf[f"spark.{role}.cores"]}
    spec["containers"][0] |= {"image": "spark", "args": [role], "resources": {"requests": requests}}
    return {"metadata": metadata, "spec": spec | {"restartPolicy": "Never"}}


if __name__ == "__main__":
    try:
        submit(sys.argv[1:])
    except Conflict as fault:
        # The operator looks for this code in the message of Spark's client.
        sys.exit(f"{fault}: Status(code=409)")
    except ClusterError as fault:
        sys.exit(str(fault))
