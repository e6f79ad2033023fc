"""Mixed jobs under random faults, and then under sweeps alone.

Kueue, Kubernetes' controllers, the admission policies and three replicas of the function are real. The
operators, Spark's drivers and the kubelet are played. The seed fixes the dice, but not the timing of the real
programs, so a failure is to be read from the moves and the history that the test prints.
"""

import json
import os
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random

import pytest

from tests.cli.asking import ask
from tests.conformance.enforcement import enforce_pod_policies, enforce_policies
from tests.conformance.history import charged, evictions, is_block, moments, story
from tests.conformance.installation import install
from tests.conformance.soak.delivery import unreliable_replicas
from tests.conformance.soak.judge import cpu_seconds, violations
from tests.conformance.soak.moves import Moves
from tests.conformance.soak.players import Players
from tests.conformance.waiting import Wait
from usher_core.model.errors import NotFound
from usher_core.model.resources import WORKLOADS
from usher_functions.standalone.events import ping_event

SEED = int(os.environ.get("USHER_TEST_SOAK_SEED", "1"))
SECONDS = float(os.environ.get("USHER_TEST_SOAK_SECONDS", "120"))

_STEP_SECONDS, _MOVE_SECONDS = 0.2, 0.6
_SWEEP_SECONDS, _RECOVERY_SWEEP_SECONDS = 10, 1
_RECOVERY_SECONDS = 240
_PARTS = ("guaranteed", "extra")


def dice(purpose):
    return Random(f"{SEED} {purpose}")


@pytest.fixture
def installation():
    with install(partial(unreliable_replicas, random=dice("delivery")), frameworks=["pod"]) as installed:
        enforce_policies(installed.sandbox)
        enforce_pod_policies(installed.sandbox)
        yield installed


@pytest.fixture
def namespaces(installation):
    return [Players(installation, preemption, dice(preemption)) for preemption in ("LowerPriority", "Never")]


def play(installation, namespaces, seconds, sweep_seconds):
    """Yields the time that has passed, after each turn of the players."""
    began, sweeps_at = time.monotonic(), 0
    while (passed := time.monotonic() - began) < seconds:
        installation.sandbox.check()
        installation.broker.replicas.check()
        if passed >= sweeps_at:
            installation.broker.publish(ping_event())
            sweeps_at = passed + sweep_seconds
        for players in namespaces:
            players.step()
        yield passed
        time.sleep(_STEP_SECONDS)


def make_moves(installation, namespaces):
    random, made, moves_at = dice("moves"), Counter(), 0
    tenants = [(players, Moves(players, random)) for players in namespaces]
    for passed in play(installation, namespaces, SECONDS, _SWEEP_SECONDS):
        if passed < moves_at:
            continue
        moves_at += _MOVE_SECONDS
        players, moves = random.choice(tenants)
        move = moves.choose()
        with suppress(NotFound):
            if what := move():
                made[move.__name__] += 1
                print(f"{passed:6.1f} s  {players.preemption:13}  {move.__name__}: {what}")
    return made


def recover(installation, namespaces):
    """Delivers nothing but sweeps until every job has ended and all quota is back, or time is up."""
    installation.broker.replicas.only_sweeps = True
    for passed in play(installation, namespaces, _RECOVERY_SECONDS, _RECOVERY_SWEEP_SECONDS):
        if not any(players.leftovers() for players in namespaces):
            print(f"Sweeps alone ended every job in {passed:.0f} s.")
            break
    # The marks of what ended last are due one sweep later.
    for _ in namespaces:
        installation.sweep()


def tally(installation, namespaces):
    blocks = (
        each
        for players in namespaces
        for each in players.judge.versions(WORKLOADS)
        if is_block(each) and charged(each)
    )
    return installation.broker.faults + Counter(
        {
            "changes": sum(len(players.judge.changes()) for players in namespaces),
            "evictions": sum(len(evictions(players.judge.changes())) for players in namespaces),
            "admitted blocks": len({each["metadata"]["uid"] for each in blocks}),
            "killed replicas": installation.broker.replicas.kills,
        }
    )


def check_usage(installation, namespaces):
    """Compare `usher usage` with the history's own sum, over the jobs that have not been deleted."""
    told, charged_for = Counter(), Counter()
    for players in namespaces:
        ns, changes = players.ns, players.judge.changes()
        rows = json.loads(ask(ns, "usage", "--by", "namespace", "-o", "json").stdout)["items"]
        told.update({part: sum(row[part] for row in rows if row["resource"] == "cpu") for part in _PARTS})
        *_, (_, stored) = moments(changes)
        for (job, part), seconds in cpu_seconds(changes, installation.history.seen_at).items():
            charged_for[part] += seconds * (job in stored)
    print(f"CPU-seconds by `usher usage`: {dict(told)}; by the history: {dict(charged_for)}")
    assert told.total() == pytest.approx(charged_for.total(), rel=0.02)
    # Blocks live for seconds, and Kueue's times are whole seconds.
    assert told["extra"] == pytest.approx(charged_for["extra"], rel=0.2)


def test_no_pod_runs_without_quota_and_sweeps_alone_end_every_job(installation, namespaces, tmp_path):
    print(f"USHER_TEST_SOAK_SEED={SEED} USHER_TEST_SOAK_SECONDS={SECONDS:g}")
    try:
        made = make_moves(installation, namespaces)
        recover(installation, namespaces)
        for players in namespaces:
            Wait(players.ns, installation).settles()
    finally:
        for players in namespaces:
            (path := tmp_path / f"{players.preemption}.txt").write_text(story(players.judge.changes()))
            print(f"The history of the queue with the preemption policy {players.preemption} is in {path}")
    happened = tally(installation, namespaces)
    print(dict(made), dict(happened), sep="\n")

    faults = [
        f"{players.preemption}: {fault}"
        for players in namespaces
        for fault in (
            *violations(players.judge.changes()),
            *(f"Left over: {each}." for each in players.leftovers()),
        )
    ]
    assert not faults, "\n".join(faults)
    for players in namespaces:
        players.judge.check_quiet()
    check_usage(installation, namespaces)
    untried = {"evictions", "admitted blocks", "killed replicas", "lost events"} - set(happened)
    assert not untried, f"The soak was too short to have any {untried}. Raise USHER_TEST_SOAK_SECONDS."
