"""The names of fair sharing that other programs may rely on. A cold start loads only this module."""

from enum import StrEnum

from usher_core.model.resources import Ref, Resource

POLICIES = Resource("kueue-usher.dev", "v1alpha1", "FairSharingPolicy", "fairsharingpolicies", False)
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
POLICY = Ref(POLICIES, "", "cluster")

CONFIG_FILE = "controller_manager_config.yaml"
BLOCK = "admissionFairSharing"

# Written by users, on the policy.
RETRY_ANNOTATION = "kueue-usher.dev/retry"
# Written by Usher, on the ConfigMap.
ORIGINAL_ANNOTATION = "kueue-usher.dev/fair-sharing-original"
# On the ConfigMap while a restart is pending, and on Kueue's pod template once it is made.
RESTART_ANNOTATION = "kueue-usher.dev/fair-sharing-restart"


class ReadyReason(StrEnum):
    APPLIED = "Applied"
    INVALID_POLICY = "InvalidPolicy"
    KUEUE_NOT_FOUND = "KueueNotFound"
    FORBIDDEN = "Forbidden"
    CONFIG_NOT_EDITABLE = "ConfigNotEditable"
    WRITE_REFUSED = "WriteRefused"
    KEEPS_REVERTING = "KeepsReverting"
