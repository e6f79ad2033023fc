"""What an installation gains under `authentication-oidc`. The conformance suite runs it under Knative."""

import pytest

from usher_cli.commands.install.authentication import account_of
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests, named
from usher_core.kinds import BUILT_IN
from usher_core.model.settings import Settings
from usher_functions.authentication import AUDIENCE


def senders(objects):
    (container,) = named(objects, "Service", "usher")["spec"]["template"]["spec"]["containers"]
    return Settings.from_environment({each["name"]: each.get("value") for each in container["env"]}).senders


def test_every_trigger_sends_a_token_and_is_a_sender():
    objects = manifests(Choices("usher:1", BUILT_IN, fair_sharing=True, authenticated=True))
    triggers = {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == "Trigger"}
    assert {spec["subscriber"]["audience"] for spec in triggers.values()} == {AUDIENCE}
    assert senders(objects) == set(map(account_of, triggers))
    assert named(objects, "EventPolicy", "usher")["spec"]["from"] == [
        {"sub": "system:serviceaccount:usher-system:*"}
    ]


def test_without_the_feature_no_token_is_asked_for():
    assert senders(manifests(Choices("usher:1", BUILT_IN))) == set()


@pytest.mark.parametrize(
    ("trigger", "account"),
    # As a real Knative named them.
    [
        ("n" * 29, "n" * 29 + "-oidc-eventing.knative.dev-trigger"),
        ("n" * 30, "n" * 30 + "925ff8728a37a85ef95b2725e20b09a5"),
        ("n" * 63, "n" * 31 + "772e1c971c2e6b7aceb655a2f4381189"),
    ],
    ids=["fits", "hashed", "cut and hashed"],
)
def test_a_triggers_account_has_the_name_that_knative_gives_it(trigger, account):
    assert account_of(trigger) == account
