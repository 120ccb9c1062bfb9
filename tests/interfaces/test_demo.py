"""Tests of `rickhouse demo`."""

import re

from tests.interfaces.test_docs import CHECKOUT, extract_code_blocks
from tests.support.servers import run_cli


def normalize_output(text):
    """Remove line wrapping, and the ids, dates and scores that vary between runs or machines."""
    return " ".join(re.sub(r"[0-9a-f-]{36}|\d{4}-\d\d-\d\d|\b0\.\d\d\b", "", text).split())


def test_demo_ends_with_search_that_ranks_new_fact_first_as_readme_shows(home):
    last_search = run_cli(home, "demo").stdout.rpartition("$ rickhouse search")[2]
    positions = [last_search.index(text) for text in ("90 days", "Operations handbook", "disputed by")]
    assert positions == sorted(positions)
    [readme_output] = extract_code_blocks(CHECKOUT / "README.md", "text")
    assert normalize_output(readme_output.partition("$ rickhouse search")[2]) in normalize_output(last_search)
