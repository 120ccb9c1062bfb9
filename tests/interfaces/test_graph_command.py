"""`rickhouse graph`, run as a subprocess."""

import json

import pytest

from rickhouse import Rickhouse
from tests.support.servers import run_cli

pytestmark = pytest.mark.slow


def test_graph_prints_each_kind_of_result(home):
    contents = {"a": "# Alpha\n[[Beta]] [[Gone]]", "b": "# Beta\n[[Gamma]]", "c": "# Gamma", "d": "# Delta"}
    with Rickhouse.open(home) as store:
        store.import_batch(entries=[{"id": id_, "content": content} for id_, content in contents.items()])
        store.settle(judge=False)
    assert run_cli(home, "graph").stdout.startswith("3 entries\n  Beta  (b)\n")
    assert run_cli(home, "graph", "bridges", "-n", "1").stdout == (
        " 1.000  Beta  (b)\n1 of 3 linked entries, in 4 entries. For more, add --offset 1.\n"
    )
    assert "↔  Alpha  (a)" in run_cli(home, "graph", "link_prediction", "--id", "c").stdout
    assert "Alpha  (a), line 2: Gone" in run_cli(home, "graph", "broken_links").stdout
    reply = json.loads(run_cli(home, "graph", "orphans", "--json").stdout)
    assert reply["results"] == [{"id": "d", "title": "# Delta"}]
