"""Usher between a real Kueue and Kubeflow's real operator, under the shipped admission policies."""

import pytest

from tests.conformance.kubeflow.real_operator import Application, ApplicationsWithImage, install_with_operator
from tests.conformance.kubeflow.stand_in_spark import StandInSpark


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    return StandInSpark(tmp_path_factory.mktemp("spark"))


@pytest.fixture(scope="session")
def installation(spark):
    with install_with_operator(spark) as installed:
        yield installed


@pytest.fixture
def jobs():
    return ApplicationsWithImage()


@pytest.fixture
def ns(ns, spark):
    spark.expect(ns.name)
    return ns


@pytest.fixture
def app(ns, wait, judge):
    return Application(ns, wait, judge)
