"""The vectorized token estimate equals its definition as a regular expression."""

import re

from hypothesis import given
from hypothesis import strategies as st

from rickhouse.mcp.token_count import estimate_token_count, is_within_token_limit

ASCII_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,3}| ?[A-Z]|[0-9]{1,3}|[\"{}\[\]:,]{1,3}| {1,4}|[\x00-\x7f]")
CHARACTER_RUNS = st.lists(st.tuples(st.sampled_from('aZ 7",-\né計🦦'), st.integers(1, 9)))


@given(CHARACTER_RUNS)
def test_estimate_matches_regular_expression(runs):
    text = "".join(character * length for character, length in runs)
    expected_count = len(ASCII_TOKEN.findall(text)) + len(text.encode()) - len(text)
    assert estimate_token_count(text) == expected_count
    assert is_within_token_limit(text, expected_count)
    assert not is_within_token_limit(text, expected_count - 1)
