"""The facts about a cluster that several checks need. Each fact is read when it is first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from usher_cli.inspection.label_selectors import namespaces_matching
from usher_cli.installation.deployed import (
    ADMISSION_POLICIES,
    HOLD_POLICY,
    NAME,
    SERVICES,
    SPARK_SUBMIT,
    WATCH_OPTION,
    may,
    settings_of,
)
from usher_cli.installation.installed import RBAC
from usher_cli.installation.pod_policies import SPARK_PODS_POLICY
from usher_cli.installation.references import refers_to
from usher_cli.installation.ungating_policies import served_policies
from usher_core.client.cluster import Cluster
from usher_core.fair_sharing.names import CONFIG_FILE, DEPLOYMENTS, POLICIES
from usher_core.kinds import installed_kinds
from usher_core.model.errors import NotFound
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import DEFAULT_QUEUE
from usher_core.model.resources import CRDS, LOCAL_QUEUES, Ref, Resource
from usher_core.model.selector import ALL, QUEUED_JOBS, Selector
from usher_core.model.settings import Settings
from usher_core.model.yaml_loader import InvalidYaml, load
from usher_functions.source_tokens import API_SERVER_SOURCES
from usher_functions.subscriptions import Subscription, subscriptions

APACHE = "spark.apache.org"
_CLUSTER_ROLES = Resource(RBAC, "v1", "ClusterRole", "clusterroles", namespaced=False)


class CannotLook(Exception):
    """A check cannot read what it needs. The message gives the cause and the remedy."""


@dataclass(frozen=True)
class Installation:
    cluster: Cluster
    namespace: str
    kueue_config_map: Ref
    new: bool = False
    """Whether the installation is known to be too young for a sweep to be overdue."""
    _lists: dict[Resource, list[Manifest]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def get(self, ref: Ref) -> Manifest | None:
        try:
            return self.cluster.get(ref)
        except NotFound:
            return None

    def find(self, resource: Resource, namespace: str = "", selector: Selector = ALL) -> Iterator[Manifest]:
        """Yield the matching objects, or nothing if the cluster does not serve the resource."""
        try:
            yield from self.cluster.list_to_show(resource, namespace, selector)
        except NotFound:
            return

    def all_of(self, resource: Resource) -> list[Manifest]:
        """Return all objects of the resource. The list is cached, since several checks go through it."""
        if resource not in self._lists:
            self._lists[resource] = list(self.find(resource))
        return self._lists[resource]

    def definition(self, resource: Resource) -> Manifest | None:
        return self.get(Ref(CRDS, "", resource.qualified_name))

    @cached_property
    def service(self) -> Manifest | None:
        return self.get(Ref(SERVICES, self.namespace, NAME))

    @cached_property
    def deployment(self) -> Manifest | None:
        """The Deployment named `usher`, which only an installation without Knative has."""
        return self.get(Ref(DEPLOYMENTS, self.namespace, NAME))

    @cached_property
    def container(self) -> Manifest:
        pod = dig(self.deployment or self.service, "spec", "template", "spec")
        first: Manifest = (dig(pod, "containers") or [{}])[0]
        return first

    @cached_property
    def settings(self) -> Settings:
        """The settings of the deployed functions. This shell's environment plays no part."""
        return settings_of(self.container, self.namespace, self.get)

    @cached_property
    def enabled_kinds(self) -> tuple[Kind, ...]:
        """The kinds of job for which both the operator and Usher's component are installed."""
        return tuple(k for k in installed_kinds() if self.definition(k.resource) and self.has_component(k))

    def has_component(self, kind: Kind) -> bool:
        """Return whether any part of the kind's component exists, so that a damaged one is checked too."""
        resource = kind.resource
        return bool(self.watches(resource) or self.hold_policies(resource) or self.may("patch", resource, ""))

    @cached_property
    def has_fair_sharing(self) -> bool:
        return self.watches(POLICIES) or bool(self.definition(POLICIES) and self.may("list", POLICIES, ""))

    @cached_property
    def has_spark_submit(self) -> bool:
        """Whether any part of the spark-submit component exists, so that a damaged one is checked too."""
        policy = self.mutating and self.get(Ref(self.mutating, "", SPARK_PODS_POLICY))
        return bool(policy or self.get(Ref(_CLUSTER_ROLES, "", SPARK_SUBMIT)))

    @property
    def has_elastic_jobs(self) -> bool:
        """Whether any enabled kind of job can have extra executors."""
        return any(k.resource.kind == "SparkApplication" for k in self.enabled_kinds) or self.has_spark_submit

    @cached_property
    def mutating(self) -> Resource | None:
        """The resource of MutatingAdmissionPolicies, or None if the cluster does not serve it."""
        return served_policies(self.cluster)

    @cached_property
    def subscriptions(self) -> tuple[Subscription, ...]:
        """The resources that Usher has to watch in this cluster."""
        return subscriptions(self.enabled_kinds, with_fair_sharing=self.has_fair_sharing)

    def watches(self, resource: Resource) -> bool:
        return bool(self.sources_of(resource)) or resource.qualified_name in self.watched_by_deployment

    @cached_property
    def watched_by_deployment(self) -> set[str]:
        arguments = self.container.get("args", ())
        return {each.removeprefix(WATCH_OPTION) for each in arguments if each.startswith(WATCH_OPTION)}

    def sources_of(self, resource: Resource) -> list[Manifest]:
        return [
            source for source in self._sources if any(refers_to(each, resource) for each in watched(source))
        ]

    def hold_policies(self, resource: Resource) -> list[Manifest]:
        return [
            policy
            for policy in self._policies
            for rule in dig(policy, "spec", "matchConstraints", "resourceRules") or ()
            if resource.group in rule["apiGroups"] and resource.plural in rule["resources"]
        ]

    def may(self, verb: str, resource: Resource, namespace: str, **where: str) -> bool:
        """Return whether RBAC allows the functions this request. An empty namespace means all of them."""
        return may(self.cluster, self.namespace, verb, resource, namespace=namespace, **where)

    def grants(self, account: str, verb: str, resource: Resource, **where: str) -> bool:
        """Return whether the ServiceAccount has the right cluster-wide, or in each chosen namespace."""

        def allowed(namespace: str) -> bool:
            return may(self.cluster, self.namespace, verb, resource, account, namespace=namespace, **where)

        chosen = self.settings.namespaces if resource.namespaced else frozenset()
        return allowed("") or (bool(chosen) and all(map(allowed, chosen)))

    def queued(self, kind: Kind) -> Iterator[Manifest]:
        jobs = self.find(kind.resource, selector=QUEUED_JOBS)
        return (job for job in jobs if self.settings.manages(job["metadata"]["namespace"]))

    def namespaces(self, *selectors: Manifest | None) -> set[str]:
        return namespaces_matching(self.cluster, *selectors)

    @cached_property
    def managed_namespaces(self) -> set[str]:
        return set(filter(self.settings.manages, self.namespaces()))

    @property
    def local_queues(self) -> list[Manifest]:
        """The metadata of every LocalQueue."""
        return [each["metadata"] for each in self.all_of(LOCAL_QUEUES)]

    @property
    def with_default_queue(self) -> set[str]:
        """The namespaces that have a LocalQueue named `default`."""
        return {queue["namespace"] for queue in self.local_queues if queue["name"] == DEFAULT_QUEUE}

    def integrations(self, key: str) -> set[str]:
        """Return the list `integrations.<key>` of Kueue's configuration, as a set."""
        listed = dig(self.kueue_config, "integrations", key)
        return set(map(str, listed)) if isinstance(listed, list) else set()

    @cached_property
    def kueue_config(self) -> Manifest:
        text = dig(self.get(self.kueue_config_map), "data", CONFIG_FILE)
        if text is None:
            remedy = "Name Kueue's with --kueue-namespace and --kueue-config-map"
            raise CannotLook(f"There is no {self.kueue_config_map} with a {CONFIG_FILE}. {remedy}.")
        try:
            config = load(text)
        except InvalidYaml:
            config = None
        if not isinstance(config, dict):
            raise CannotLook(f"{self.kueue_config_map} is not valid YAML. Correct it before Kueue restarts.")
        return config

    @cached_property
    def _sources(self) -> list[Manifest]:
        return list(self.find(API_SERVER_SOURCES, self.namespace))

    @cached_property
    def _policies(self) -> list[Manifest]:
        return [
            policy for policy in self.all_of(ADMISSION_POLICIES) if HOLD_POLICY in policy["metadata"]["name"]
        ]


def watched(source: Manifest) -> list[Manifest]:
    return list(dig(source, "spec", "resources") or ())
