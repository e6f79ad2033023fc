"""What can happen next to executors and blocks. Each move is (weight, name, function)."""

from datetime import datetime
from functools import partial

from tests.faults.elastic.facts import (
    executors_asked_for,
    executors_granted,
    guarantee_of,
    is_claimed,
    is_gated,
    is_live,
    is_usable,
    name,
    pool_of,
    slot_count,
)
from tests.faults.moves import duties as job_duties
from tests.faults.promises import admissible, deleting, has_quota, is_true, owner, uid

_MOST_PODS = 8
# One more could make a crash loop, in which Usher goes by the clock. tests/lifecycle covers that.
_MOST_CRASHES = 3


def possible(job, random):
    rig = job.rig
    executors, pods = rig.executors, rig.executors.pods()
    moves = [(3, *duty) for duty in dict(duties(rig)).items()]
    if job.driver and len(pods) < _MOST_PODS:
        oversized = random.random() < 0.2 and not _could_be_queued_again(job.workload())
        request = partial(executors.request, job, oversized=oversized)
        room = _MOST_PODS - len(pods)
        moves.append((room, f"request one, {oversized=}", request))
        moves.append((room * (room > 2), "request three", lambda: [executors.request(job) for _ in range(3)]))
        free = [n for n in executors.names_used if n.startswith(job.name) and n not in map(name, pods)]
        if free:
            moves.append((6, f"request {free[-1][-8:]} again, {oversized=}", partial(request, free[-1])))
    rival = rig.rival
    moves.append(
        (1, "the rival leaves", rival.depart) if rival.uid else (0.7, "a rival waits", rig.add_rival)
    )
    if pods:
        moves += _named(pod := random.choice(pods), _for_pod(executors, pod, random))
    blocks = executors.blocks()
    for used in (True, False):
        if alike := [block for block in blocks if is_claimed(block) == used]:
            moves += _named(block := random.choice(alike), _for_block(executors, block, random))
    return moves


def duties(rig):
    """What the scheduler, the kubelet, the garbage collector, Kueue and the clock will do sooner or later."""
    executors, due = rig.executors, []
    drivers = set(map(uid, rig.executors.drivers()))
    for pod in executors.pods():
        # Once their job's Workload is there and has no quota, the gated ones are for Usher to delete.
        guarantee = guarantee_of(pod, rig.workloads())
        ushers = is_gated(pod) and guarantee and not has_quota(guarantee)
        if deleting(pod) or (owner(pod) not in drivers and not ushers):
            due.append((f"remove {name(pod)[-8:]}", partial(executors.remove, pod)))
        elif not is_gated(pod) and pod["status"]["phase"] == "Pending":
            due.append((f"run {name(pod)[-8:]}", partial(executors.run, pod)))
    for block in filter(has_quota, executors.blocks()):
        if not block["spec"].get("active", True) and not is_true(block, "Evicted"):
            due.append((f"evict inactive {name(block)[-8:]}", partial(executors.evict, block, "Deactivated")))
        elif is_claimed(block) and executors.is_open(block):
            due.append(("time passes", executors.pass_time))
    # The API server's clock runs on, so Usher's has yet to reach the time of a deletion.
    deletions = (each["metadata"]["deletionTimestamp"] for each in filter(deleting, rig.workloads()))
    if any(datetime.fromisoformat(each) > executors.now for each in deletions):
        due.append(("time passes", executors.pass_time))
    return due


def replacements(rig):
    """Spark asks for executors until it has its minimum."""
    due = []
    for job in rig.tracked.values():
        if job.uid and job.driver and not job_duties(job) and is_usable(guarantee := job.workload()):
            own = [pod for pod in rig.executors.pods() if guarantee_of(pod, [guarantee])]
            if sum(is_live(pod) and not is_gated(pod) for pod in own) < slot_count(guarantee):
                due.append(partial(rig.executors.request, job))
    return due


def _could_be_queued_again(workload):
    """Whether an oversized executor could restart its job at another size, which the rig cannot judge."""
    return has_quota(workload) and executors_granted(workload) == 1 and not is_claimed(workload)


def _for_pod(executors, pod, random):
    phase = random.choice(["Succeeded", "Failed" if len(executors.crashed) < _MOST_CRASHES else "Succeeded"])
    return [
        (3 if is_live(pod) else 8, "delete", executors.delete),
        (2, "remove at once", executors.remove),
        (2 * (pod["status"]["phase"] == "Running"), f"end as {phase}", partial(executors.end, phase=phase)),
    ]


def _for_block(executors, block, random):
    pool, check = random.choice(["spot", "on-demand"]), random.choice([None, None, "Ready", "Pending"])
    active, unevicted = block["spec"].get("active", True), has_quota(block) and not is_true(block, "Evicted")
    asked, waits = executors_asked_for(block), admissible(block)
    granted = random.choice([asked, random.randint(1, asked)])
    admit = partial(executors.admit, pool=pool, check=check, granted=granted)

    def pass_check(block):
        executors.admit(block, pool_of(block), "Ready", executors_granted(block))

    return [
        (waits * (20 if asked > 1 else 6), f"admit {granted} of {asked} on {pool}, {check=}", admit),
        (waits * (14 if asked == 1 else 2), "preempt for", executors.preempt_for),
        (2 * waits, "refuse", executors.refuse),
        (12 * (unevicted and not is_true(block, "Admitted")), "pass the check of", pass_check),
        (4 * unevicted, "evict", executors.evict),
        (
            0.6 if active else 4,
            f"set active={not active} on",
            partial(executors.set_active, active=not active),
        ),
        (0.6, "delete", executors.delete_block),
    ]


def _named(manifest, moves):
    return [(n, f"{what} {name(manifest)[-8:]}", partial(move, manifest)) for n, what, move in moves if n]
