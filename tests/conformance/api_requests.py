"""Requests of users, the scheduler and the kubelet, for which Usher's client has no method."""


def delete(cluster, ref, **options):
    """`options` are Kubernetes' DeleteOptions."""
    group = f"apis/{ref.resource.api_version}" if ref.resource.group else "api/v1"
    path = f"/{group}/namespaces/{ref.namespace}/{ref.resource.plural}/{ref.name}"
    cluster.request("DELETE", path, body=options)


def bind(cluster, pod):
    namespace, name, uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
    binding = {"metadata": {"name": name, "uid": uid}, "target": {"kind": "Node", "name": "any"}}
    cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/binding", body=binding)
