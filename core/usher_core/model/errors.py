"""What a request to Kubernetes can fail with. The type says whether trying again can help."""


class ClusterError(Exception):
    pass


class Unavailable(ClusterError):
    """A timeout, a lost connection, throttling or a server error. A later try may succeed."""

    def __init__(self, cause: str = "", remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}" if remedy else cause)
        self.cause, self.remedy = cause, remedy


class TimedOut(Unavailable):
    """The API server took the request, and did not answer in time."""


class NotConfigured(ClusterError):
    """There are no credentials to reach a cluster with."""


class Forbidden(ClusterError):
    """RBAC does not allow the request."""


class NotFound(ClusterError):
    """The object, or its whole resource, does not exist."""


class Conflict(ClusterError):
    """The object changed since it was read, or already exists."""


class Expired(ClusterError):
    """A watch or a paged list fell too far behind, and has to start over."""

    token = ""
    """A token that continues from the same item in a later version of the list, if one was offered."""


class Refused(ClusterError):
    """Validation or admission rejected the content. The same request will fail again."""


class OverQuota(Refused):
    """A ResourceQuota has no room for the object at present."""


class NamespaceTerminating(Refused):
    """Nothing can be created in a namespace that is being deleted."""


class TooLarge(Refused):
    """The object would be larger than the API server can store."""
