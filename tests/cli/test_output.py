"""What the tools print for programs."""

from usher_cli.console.output import documents, dump
from usher_core.model.yaml_loader import load


def test_yaml_output_is_read_back_as_the_same_text():
    value = {"y": ["y", "n", "1e3", "0o17", "10:30", "", "plain", 1, True]}
    assert [load(text) for text in (dump(value, "yaml"), documents([value]))] == [value, value]
