"""Text normalization and word-level comparison."""

import textwrap
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rickhouse.text.normalize import hash_content, is_same_text, normalize_text
from rickhouse.text.word_diff import align_texts, compare_texts

NOTES = [
    "The Redis cache holds 512 MB, and userId is its key.",
    "Run `rm build/*.o` first (see _cleanup, max_age=-1); it doesn't touch __init__.py",
    'Open items:\n* rotate the "edge" key\n* pass **kwargs to f(a*b)',
    "Die Straße nach İzmir ist ΟΔΟΣ, café included.",
    "서버는 매일 백업됩니다.",
]
COSMETIC_TRANSFORMS = {
    "surrounding blank lines": lambda text: f"\n \n{text}\n\n",
    "trailing spaces": lambda text: text.replace("\n", "  \n") + "  ",
    "indented": lambda text: textwrap.indent(text, "    "),
    "CRLF line endings": lambda text: text.replace("\n", "\r\n"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}
DIFFERENT_PAIRS = [
    ("delete it with git branch -d", "delete it with git branch -D"),
    (r"the pattern to match is \d+", r"the pattern to match is \D+"),
    ("the time format is %H:%m", "the time format is %H:%M"),
    ("reports go to /data/reports", "reports go to /data/Reports"),
    ("the password is hunter2abc", "the password is Hunter2ABC"),
    ("the password is hunter2", "the password is hunter2."),
    ("split on ' '", "split on '  '"),
    ("all:\n\tmake", "all:\n    make"),
    ("echo 'a'", "echo ‘a’"),
    ("a\tb\t\t", "a\tb"),
    ("go();", "go()\u037e"),
    ("\u795e", "\ufa19"),
    ("  a\nb", "a\nb"),
    *(("wait 1.5 s", f"wait {number} s") for number in ("15", "1,5", "1 5", "1. 5", "-1.5", "1.50")),
    ("about 10²", "about 102"),
    ("x is 5 -3", "x is 5 - 3"),
    ("Limit is 10 MB", "Limit is 10 Mb"),
    ("10 mW", "10 MW"),
    ("gap of 5 mm", "gap of 5 Mm"),
    ("Use 10 MB and 5 GB", "Use 10 Mb and 5 Gb"),
    ("costs $5", "costs €5"),
    ("up 5%", "up 5"),
    ("key on user_id", "key on userid"),
    ("key on userId", "key on userID"),
    ("key on userId", "key on userid"),
    ("export PATH first", "export path first"),
    ("call _flush", "call flush"),
    ("edit __init__ now", "edit init now"),
    ("call x.__enter__()", "call x.enter()"),
    ("run ls -r", "run ls -R"),
    ("to see them all, run ls -r there", "to see them all, run ls -R there"),
    ("the limit for uploads is 10 mb", "the limit for uploads is 10 MB"),
    ("The cache is keyed on userId now", "The cache is keyed on userid now"),
    ("rm -rf /tmp/out", "rm -rf /tmp /out"),
    ("rm *.log", "rm * .log"),
    ("skip logs/*old*", "skip logs/old"),
    ("skip `*old*`", "skip `old`"),
    ("git add .", "git add"),
    ("git checkout -- main", "git checkout --main"),
    *(("a == b", f"a {operator} b") for operator in ("=", "!=", "= =", "<")),
    ("a*b", "a b"),
    ("2**3", "2*3"),
    ("x ** 2 + y ** 2", "x * 2 + y * 2"),
    ("f(*args, **kwargs)", "f(args, kwargs)"),
    ("written in C", "written in C++"),
    ("- [ ] ship", "- [x] ship"),
    ("~~use Redis~~", "use Redis"),
    ("It works.", "It works?"),
    ("Deploy 👍", "Deploy 👎"),
    ("Ana pays Bo", "Bo pays Ana"),
    ("it is now here", "it is nowhere"),
    ("Die Maße", "Die Masse"),
    ("ไม่", "ไม้"),
    ("可以部署", "不可以部署"),
    ("if ok:\n    go()\n    stop()", "if ok:\n    go()\nstop()"),
    ("cache:\n  size: 1\n  ttl: 2", "cache:\n  size: 1\nttl: 2"),
    ("***", ""),
]
FRAGMENTS = st.sampled_from([*"aAß1.,-/*_`( \n字\u0301", "**", "  ", "if a:\n ", "word "])
TEXTS = st.lists(FRAGMENTS, max_size=14).map("".join)
FORMATTING = st.sampled_from(["", "", " ", "*", "_", "`", " *", "* ", "\n"])
REFORMATTED_PAIRS = st.lists(st.tuples(FRAGMENTS, FORMATTING, FORMATTING), max_size=6).map(
    lambda rows: tuple("".join(row[0] + row[side] for row in rows) for side in (1, 2))
)


def get_differences(before, after):
    return [(difference.before, difference.after) for difference in compare_texts(before, after).differences]


@pytest.mark.parametrize("note", NOTES)
@pytest.mark.parametrize("kind", COSMETIC_TRANSFORMS)
def test_is_same_text_ignores_cosmetic_changes(note, kind):
    assert is_same_text(note, COSMETIC_TRANSFORMS[kind](note))


@pytest.mark.parametrize(("a", "b"), DIFFERENT_PAIRS)
def test_is_same_text_detects_significant_changes(a, b):
    assert not is_same_text(a, b)
    assert get_differences(a, b)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            "The timeout is **30 seconds**.",
            "the timeout is 60 seconds",
            [("The", "the"), ("**30 seconds**.", "60 seconds")],
        ),
        ("run git branch -d now", "run git branch -D now", [("-d", "-D")]),
        ("请求的超时时间是30秒，之后会重试。", "请求的超时时间是60秒，之后会重试。", [("30", "60")]),
        ("今天可以部署，明天再看。", "今天不可以部署，明天再看。", [("", "不")]),
        ("会議は火曜日に行います。", "会議は木曜日に行います。", [("火", "木")]),
        ("หมดเวลาใน30วินาที", "หมดเวลาใน60วินาที", [("30", "60")]),
        ("It is safe to retry", "It is not safe to retry", [("", "not")]),
        ("Due 2031-04-05, at noon", "Due 2031-04-06, at noon", [("2031-04-05", "2031-04-06")]),
        ("So Ana pays Bo today", "So Bo pays Ana today", [("Ana pays Bo", "Bo pays Ana")]),
        ("Port 80 is open to all but Ana", "Port 81 is open to all but Bo", [("80", "81"), ("Ana", "Bo")]),
    ],
)
def test_differences_span_whole_words(before, after, expected):
    assert get_differences(before, after) == expected


def test_paraphrase_is_not_revision():
    note = "Backups run every night at two."
    assert compare_texts(note, "Backups run every night at four.").is_revision
    assert not compare_texts(note, "We copy the data nightly, 2 am.").is_revision


def test_differences_in_long_text_are_minimal():
    filler = "all is well " * 5000
    assert get_differences(f"a {filler}30 {filler}z", f"b {filler}60 {filler}y") == [
        ("a", "b"),
        ("30", "60"),
        ("z", "y"),
    ]


def test_word_change_takes_precedence_over_case_changes():
    filler = "Stop and look left and right. " * 9
    assert ("30", "60") in get_differences(f"{filler}then wait 30", f"{filler.lower()}then wait 60")


def test_case_change_takes_precedence_over_whitespace_changes():
    text = "Stop and look left and right. " * 20 + "git branch -d"
    assert ("-d", "-D") in get_differences(
        text, textwrap.fill(text.replace("-d", "-D"), 40, break_on_hyphens=False)
    )


def test_url_parameter_changes_are_reported_separately():
    url = "https://example.org/?timeout={}" + "&key=value" * 30 + "&retries={}"
    assert get_differences(url.format(30, 3), url.format(60, 9)) == [
        ("timeout=30", "timeout=60"),
        ("retries=3", "retries=9"),
    ]


def test_differences_are_limited_in_count_and_length():
    assert len(get_differences("one and so on and on " * 9, "two and so on and on " * 9)) == 5
    assert [tuple(map(len, span)) for span in get_differences("up " * 40_000, "down " * 25_000)] == [
        (160, 160)
    ]
    assert get_differences("f" * 500 + "1", "f" * 500 + "2")[0][1].endswith("f2")


@settings(derandomize=True, max_examples=1500, deadline=None, database=None)
@given(st.tuples(TEXTS, TEXTS) | REFORMATTED_PAIRS)
@example(("\ud800", "\ud800 "))
def test_comparison_alignment_and_hash_are_consistent(pair):
    a, b = pair
    comparison, segments = compare_texts(a, b), align_texts(a, b)
    is_same = is_same_text(a, b)
    assert is_same == is_same_text(b, a)
    assert is_same == (not comparison.differences) == (not any(segment[2] for segment in segments))
    assert is_same == (hash_content(a) == hash_content(b))
    assert (
        "".join(segment[0] for segment in segments),
        "".join(segment[1] for segment in segments),
    ) == tuple(map(normalize_text, pair))
    assert all(
        difference.before in normalize_text(a)
        and difference.after in normalize_text(b)
        and difference.before != difference.after
        for difference in comparison.differences
    )
    assert all(before == after for before, after, differs in segments if not differs)


def test_comparison_is_independent_of_common_lines():
    filler = "".join(f"Line {number} says nothing new.\n" for number in range(500))
    before, after = "Keep logs for 30 days.", "Keep  logs for 90 days."

    comparison = compare_texts(f"{filler}{before}\n{filler}", f"{filler}{after}\n{filler}")

    assert comparison == compare_texts(before, after)
    assert compare_texts(filler, filler).differences == []
    assert compare_texts(f"{filler}Redis.", f"{filler}Memcached, from now on.").is_revision
