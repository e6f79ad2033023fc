"""Lets one node run real Spark in some namespaces, and pods that only wait in others."""

from tests.conformance.kubeflow.stand_in_spark import StandInSpark


class RealOrPlayedSpark:
    """The operator's spark-submit is always the real one."""

    def __init__(self, real, directory):
        self.real, self.stand_in = real, StandInSpark(directory)
        self.environment = real.environment
        self.played_namespaces = set()

    def program(self, container):
        played = container.pod["metadata"]["namespace"] in self.played_namespaces
        return (self.stand_in if played else self.real).program(container)
