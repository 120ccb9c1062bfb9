"""The `--meta` and `--group-by metadata.KEY` options."""

import json

import pytest

from tests.support.servers import run_cli

pytestmark = pytest.mark.slow


def test_meta_option_filters_and_group_by_counts(home, local):
    priorities = {"number": 1, "string": "1", "second": 2, "third": 3}
    local.import_batch(
        entries=[
            {"id": name, "content": f"Otters {name}.", "metadata": {"priority": priority}}
            for name, priority in priorities.items()
        ]
    )
    for command in (["search", "otters"], ["similar", "otters", "--threshold", "0"]):
        output = run_cli(home, *command, "--meta", "priority=1", "--json").stdout
        assert {result["entry"]["id"] for result in json.loads(output)["results"]} == {"number", "string"}
    options = ["--meta", "priority=1", "--meta", "priority=2", "--group-by", "metadata.priority"]
    assert run_cli(home, "list", *options).stdout.split() == ["2", "1", "1", "2"]
