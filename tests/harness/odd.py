"""Jobs that are odd but that the API server may store. They are JSON text, since Python cannot write some."""

import json
from copy import deepcopy

from usher_core.client.cluster import _path
from usher_core.model import names


def nested(depth, innermost="1"):
    return "[" * depth + innermost + "]" * depth


def nested_maps(depth):
    return '{"f:a":' * depth + "{}" + "}" * depth


def patch_raw(ns, text, name="job", subresource=""):
    """A merge patch, sent as it is written. Returns the HTTP response."""
    admin = ns.admin
    headers = admin._signed({"Content-Type": "application/merge-patch+json"})
    # A warning for each unknown field would be more headers than the client takes.
    path = _path(ns.kind.resource, ns.name, name, subresource) + "?fieldValidation=Ignore"
    url = admin.host + path
    return admin._rest.pool_manager.request("PATCH", url, body=text.encode(), headers=headers, timeout=60)


TEXTS = [
    *("", " ", "0", "-1", "1e45", "1e999999999", "1e-999999999", "8Ei", "9223372036854775807", "NaN", "true"),
    *("9" * 5000, "²", "١", "a,b!=c", "../..", "\x00\x1b[2J\n", "${a}", "{0}%s", "x" * 100_000),  # noqa: RUF001
    *(nested(5000), '{"cpu":"1e45"}', '{"admission":"a","placed":{"a":[{}]},"replaced":{"a":1}}'),
]
_SMALL = [
    None,
    True,
    0,
    -1,
    1.5,
    2**31,
    2**63 - 1,
    1e308,
    [],
    {},
    [None],
    [[]],
    [{}],
    {"": ""},
    {"a": {"b": 1}},
]
_LARGE = [
    [{}] * 60_000,
    [{"name": f"c{n}", "key": f"k{n}"} for n in range(2000)],
    {f"k{n}": "1" for n in range(2000)},
]
BULKY = [*map(nested, (90, 400, 1100)), *map(nested_maps, (90, 1100)), *map(json.dumps, _LARGE)]
_READ_ANNOTATIONS = (
    *names.MARK_ANNOTATIONS,
    names.MIN_EXECUTORS_ANNOTATION,
    "kueue-usher.dev/budget",
    "kueue.x-k8s.io/admission-gated-by",
    "provreq.kueue.x-k8s.io/a",
)
_READ_LABELS = (*names.MARK_LABELS, names.MAX_EXEC_TIME_LABEL, names.PRIORITY_CLASS_LABEL)


def odd_patch(random, section, usual):
    """A patch that writes `usual` to the section, with up to three of its values replaced."""
    value, texts = deepcopy(usual), {}
    for number in range(random.randint(1, 3)):
        holder, key = random.choice(list(_places(value)))
        holder[key] = marker = f"odd-{number}"
        choices = random.choice([TEXTS, TEXTS, _SMALL, None])
        texts[json.dumps(marker)] = json.dumps(random.choice(choices)) if choices else random.choice(BULKY)
    patch = json.dumps({section: value})
    for marker, text in texts.items():
        patch = patch.replace(marker, text)
    return patch


def odd_metadata_patch(random):
    fields = {"manager": "odd", "operation": "Apply", "fieldsType": "FieldsV1", "fieldsV1": "DEEP"}
    metadata = {
        "annotations": {key: random.choice(TEXTS) for key in random.sample(_READ_ANNOTATIONS, 2)},
        "labels": {random.choice(_READ_LABELS): random.choice(["", "0", "9" * 63, *names.State])},
        "managedFields": [fields | {"apiVersion": "example.com/v1"}],
    }
    return json.dumps({"metadata": metadata}).replace('"DEEP"', nested_maps(random.choice([1, 1100])))


def _places(value):
    """Each member at any depth, and a new one in each map."""
    if isinstance(value, dict):
        yield value, "extra"
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
