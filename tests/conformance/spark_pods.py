"""The pods that an operator and Spark would make from a job as it is stored."""

from copy import deepcopy


def pod_from_template(jobs, job, role, name):
    (pod_set,) = (each for each in jobs.kind.pod_sets(job) if each.name == role)
    template = deepcopy(pod_set.template)
    metadata, spec = template.get("metadata", {}), template["spec"]
    labels = metadata.get("labels", {}) | jobs.pod_labels(job["metadata"]["name"], role)
    return {
        "metadata": metadata | {"namespace": job["metadata"]["namespace"], "name": name, "labels": labels},
        "spec": spec | {"containers": [{"image": "none"} | each for each in spec["containers"]]},
    }
