"""Deletions by Kubernetes' own controllers, under the shipped admission policies."""

import pytest

from tests.conformance.controllers.driver_world import LiveDriverWorld
from tests.conformance.elastic.elastic_world import LiveElasticWorld


@pytest.fixture(params=[LiveElasticWorld, LiveDriverWorld], ids=["application", "driver-pod"])
def world(request, enforcing_installation):
    with request.param(enforcing_installation) as world:
        yield world
