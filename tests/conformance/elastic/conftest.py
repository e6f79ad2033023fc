"""Elastic executors under a real Kueue. The operator, Spark and the nodes are scripted."""

import pytest

from tests.conformance.elastic.elastic_world import LiveElasticWorld


@pytest.fixture
def world(installation):
    with LiveElasticWorld(installation) as world:
        yield world
        world.check_promises()


@pytest.fixture
def enforced_world(enforcing_installation):
    with LiveElasticWorld(enforcing_installation) as world:
        yield world
        world.check_promises()
