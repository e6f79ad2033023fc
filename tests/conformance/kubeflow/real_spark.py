"""Real Spark under the real operator and a real Kueue, and the shipped PySpark example to run on it."""

import re
from dataclasses import replace

import pytest
import yaml

from tests.conformance.installation import program
from tests.conformance.kubeflow.real_operator import operator_binary
from tests.conftest import ROOT
from usher_cli.sandbox import SandboxError, Spark
from usher_core.model import names


def installed_spark():
    operator_binary()
    try:
        return Spark.find()
    except SandboxError as missing:
        pytest.skip(missing.message)


def second_spark():
    home = program("USHER_SECOND_SPARK_HOME", "a second version of Spark")
    return replace(installed_spark(), home=home.absolute())


def version_of(spark):
    (core,) = spark.home.glob("jars/spark-core_*.jar")
    return core.stem.split("-", 2)[2]


def submit_example(ns, name, priority_class, annotations=None, **spec):
    script, job = yaml.safe_load_all((ROOT / "examples/pyspark/count-primes.yaml").read_text())
    labels = {names.QUEUE_LABEL: "team", names.PRIORITY_CLASS_LABEL: priority_class}
    script["metadata"]["namespace"] = ns.name
    ns.sandbox.apply([script])
    metadata = {"labels": labels, "annotations": annotations or {}}
    ns.create(ns.kind.resource, name, metadata, spec=job["spec"] | spec)


def driver_log(ns, name):
    return ns.sandbox.node.log(ns.name, f"{name}-driver").read_text()


def answers(ns, name):
    return re.findall(r"There are \d+ primes below \d+\.", driver_log(ns, name))
