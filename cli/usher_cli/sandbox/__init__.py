"""Runs a throwaway Kubernetes, for `usher sandbox` and the tests.

It has a real etcd and kube-apiserver, and if asked Kueue, Spark's operator and a node.
"""

from usher_cli.sandbox.audit import AuditedRequest
from usher_cli.sandbox.kueue import KUEUE_USER, Kueue
from usher_cli.sandbox.node import Spark
from usher_cli.sandbox.process import SandboxError
from usher_cli.sandbox.sandbox import Sandbox
from usher_cli.sandbox.spark_operator import SPARK_OPERATOR_USER, SparkOperator

__all__ = [
    "KUEUE_USER",
    "SPARK_OPERATOR_USER",
    "AuditedRequest",
    "Kueue",
    "Sandbox",
    "SandboxError",
    "Spark",
    "SparkOperator",
]
