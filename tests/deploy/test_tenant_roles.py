"""No controller aggregates roles here, so the test gives a tenant what `view` would collect."""

from tests.cli.asking import ask, queues
from tests.deploy.manifests import everything, of_kind
from usher_cli.sandbox.process import poll

RBAC = "rbac.authorization.k8s.io"


def test_whoever_may_view_a_namespace_can_ask_why_its_job_waits(ns, steps):
    roles = of_kind(everything(), "ClusterRole")
    aggregated = [each for each in roles if f"{RBAC}/aggregate-to-view" in each["metadata"].get("labels", {})]
    rules = [rule for role in aggregated for rule in role["rules"]]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    user, metadata = f"viewer-of-{ns.name}", {"name": "view", "namespace": ns.name}
    role = {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": metadata}
    binding = {
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "view"},
        "subjects": [{"kind": "User", "name": user}],
    }
    built_in = {"apiGroups": [""], "resources": ["pods", "limitranges"], "verbs": ["get", "list", "watch"]}
    ns.sandbox.apply([role | {"rules": [built_in, *rules]}, role | binding])
    queues(ns)
    steps.queued()

    assert poll(lambda: ask(ns, "explain", "sparkapp/job", user=user).exit_code == 0, 10)
    unseen = ask(ns, "explain", "sparkapp/job", user=user).stdout.partition("Not seen")[2]
    assert "ClusterQueue" in unseen
    assert ns.name not in unseen
