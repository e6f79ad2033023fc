"""`${spark.other.key}` in a setting's value."""

import pytest

from tests.kinds.apache import KIND, an_application, dynamic
from tests.kinds.refusals import refusal
from usher_core.model.kind import InvalidJob

OVERHEAD = "executor.memoryOverhead"

SAME = {
    "a whole value": ({"executor.memory": "${spark.my.size}", "my.size": "2g"}, {"executor.memory": "2g"}),
    "a part": ({OVERHEAD: "${spark.n}g", "n": "2"}, {OVERHEAD: "2g"}),
    "one key twice": ({OVERHEAD: "${spark.n}${spark.n}m", "n": "5"}, {OVERHEAD: "55m"}),
    "a chain": ({OVERHEAD: "${spark.a}", "a": "${spark.b}", "b": " 1g"}, {OVERHEAD: "1g"}),
    "a count": ({**dynamic(max="${spark.n}"), "n": "7"}, dynamic(max=7)),
    "a switch": (
        {**dynamic(max=7), "dynamicAllocation.enabled": "${spark.on}", "on": "true"},
        dynamic(max=7),
    ),
    "an address from the environment": ({"kubernetes.driver.master": "https://${env:HOST}"}, {}),
    "a circle that sizes nothing": ({"a": "${spark.a}"}, {}),
}


@pytest.mark.parametrize(("referring", "plain"), SAME.values(), ids=list(SAME))
def test_it_sizes_as_if_written_out(referring, plain):
    assert KIND.pod_sets(an_application(referring)) == KIND.pod_sets(an_application(plain))


DOUBLING = {f"k{n}": f"${{spark.k{n + 1}}}" * 2 for n in range(64)} | {"k64": ""}
UNFOLLOWED = {
    "an unset key": {OVERHEAD: "${spark.a}"},
    "the environment": {OVERHEAD: "${env:SIZE}"},
    "a system property": {OVERHEAD: "${system:size}"},
    "a circle": {OVERHEAD: "${spark.a}", "a": "${spark.b}", "b": "${spark.a}"},
    "references that double": {OVERHEAD: "1g${spark.k0}", **DOUBLING},
    "a very long value": {OVERHEAD: "${spark." * 100_000},
    "a key that may hold a secret": {OVERHEAD: "${spark.db.Password}", "db.Password": "1234"},
    "a key that another field may set": {OVERHEAD: "${spark.hadoop.size}", "hadoop.size": "1g"},
}


@pytest.mark.parametrize("conf", UNFOLLOWED.values(), ids=list(UNFOLLOWED))
def test_a_reference_that_cannot_be_followed_is_refused(conf):
    refused = refusal(KIND.pod_sets, an_application(conf))
    assert OVERHEAD in refused.cause
    assert refused.remedy != refusal(KIND.pod_sets, an_application({OVERHEAD: "plenty"})).remedy


@pytest.mark.parametrize("key", [OVERHEAD, "executor.cores", "dynamicAllocation.enabled"])
def test_a_refusal_quotes_the_reference_and_not_its_value(key):
    with pytest.raises(InvalidJob, match=r"'\$\{spark\.login\}'") as refused:
        KIND.pod_sets(an_application({key: "${spark.login}", "login": "hunter2"}))
    assert "hunter2" not in str(refused.value)


def test_no_text_is_copied_through_a_reference():
    keys = ("container.image", "node.selector.a", "driver.label.a", "executor.annotation.a")
    conf = {f"kubernetes.{key}": "${spark.login}" for key in keys} | {"login": "hunter2"}
    assert "hunter2" not in repr(KIND.pod_sets(an_application(conf)))


def test_a_reference_hides_no_plugin():
    plugin = "org.apache.spark.scheduler.cluster.k8s.ExecutorResizePlugin"
    with pytest.raises(InvalidJob, match="ExecutorResizePlugin"):
        KIND.pod_sets(an_application({"plugins": "${spark.mine}", "mine": plugin}))
