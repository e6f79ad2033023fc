"""Nodes for Kueue to assign. Nothing runs on them."""

from usher_core.model.resources import Ref, Resource

NODES = Resource("", "v1", "Node", "nodes", namespaced=False)
HOSTNAME = "kubernetes.io/hostname"


def add_node(ns, name, labels, cpus):
    ready = {"type": "Ready", "status": "True"}
    status = {"allocatable": {"cpu": cpus, "memory": "64Gi", "pods": 10}, "conditions": [ready]}
    ns.create(NODES, name, {"labels": labels | {HOSTNAME: name}}, status=status)
    # The API server taints a new node as not ready, and no controller is here to lift that.
    ns.admin.patch(Ref(NODES, "", name), {"spec": {"taints": None}}, None)
