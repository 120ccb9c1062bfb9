"""Three-way text merge."""

import random
import subprocess
import time

import pytest

from rickhouse.text.merge import TextMerge, merge_texts

REPEATED_LINES = ["", "", "Status: open", "Status: open", "- [ ] Check", "---"]


def generate_texts(seed, repeated_share=0.6):
    """Return base, ours and theirs. Each line that is not in `REPEATED_LINES` has a unique number."""
    rng = random.Random(seed)
    numbers = iter(rng.sample(range(10_000, 100_000), 200))

    def generate_line(label):
        return rng.choice(REPEATED_LINES) if rng.random() < repeated_share else f"{label} {next(numbers)}."

    def apply_random_edits(lines, label):
        lines = list(lines)
        for _ in range(rng.randint(1, 3)):
            index = rng.randint(0, len(lines))
            removed_count, added_count = rng.choice([(1, 1), (1, 1), (0, 1), (0, 3), (1, 0), (3, 0), (1, 2)])
            lines[index : index + removed_count] = [generate_line(label) for _ in range(added_count)]
        return lines

    base = [generate_line("Base") for _ in range(rng.randint(10, 40))]
    versions = base, apply_random_edits(base, "Ours"), apply_random_edits(base, "Theirs")
    return ["".join(f"{line}\n" for line in lines) for lines in versions]


def merge_with_git(directory, base, ours, theirs):
    """Return the merged text, or None on a conflict."""
    texts = {"ours": ours, "base": base, "theirs": theirs}
    for name, text in texts.items():
        (directory / name).write_text(text)
    result = subprocess.run(
        ["git", "merge-file", "-p", *texts], cwd=directory, capture_output=True, text=True
    )
    assert 0 <= result.returncode < 128, result.stderr
    return None if result.returncode else result.stdout


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("A b c", "a B c", "A B c"),
        ("x a b c", "a b c y", "x a b c y"),
        ("a c", "a b C", "a C"),
        ("a B c", "a B c y", "a B c y"),
        ("a B c", "a B C", "a B C"),
        ("a B c", "a X c", None),
        ("a c", "a B c", None),
        ("a b c x", "a b C x", None),
        ("a b c x", "a b x", None),
        ("a b c x", "a b c y", None),
    ],
)
def test_conflicts_are_detected_by_line(ours, theirs, expected):
    for sides in ((ours, theirs), (theirs, ours)):
        result = merge_texts("a\nb\nc", *(side.replace(" ", "\n") for side in sides))
        assert (None if result.has_conflicts else result.ours.replace("\n", " ")) == expected


@pytest.mark.parametrize("days", ["Tue Wed Thu", "Tue Wed", "Tue Mon Wed", "Sun Mon Tue", "Wed Mon Tue"])
@pytest.mark.parametrize("body", ["Status: open\n", "Status: open\nCrew: 4\nPier: 2\n"])
@pytest.mark.parametrize("edited_day", ["Mon", "Tue", "Wed"])
def test_edit_never_moves_to_another_section(days, body, edited_day):
    def build_note(days):
        return "\n".join(f"## {day}\n{body}" for day in days.split())

    def cancel_day(note):
        return note.replace(f"{edited_day}\nStatus: open", f"{edited_day}\nStatus: cancelled")

    base, theirs = build_note("Mon Tue Wed"), build_note(days)
    for by_sentence in (False, True):
        result = merge_texts(base, cancel_day(base), theirs, by_sentence=by_sentence)
        assert result.has_conflicts or result.ours == cancel_day(theirs)


def test_conflict_excludes_one_sided_changes():
    assert merge_texts(
        "Scans: 30 days.\n\nEnd.\nPhone: 0100.",
        "Scans: 60 days.\n\nGate code 4711.\n\nEnd.\nPhone: 0100.",
        "Scans: 90 days.\n\nEnd.\nPhone: 0199.",
    ) == TextMerge(
        has_conflicts=True,
        ours="Scans: 60 days.\n\nGate code 4711.\n\nEnd.\nPhone: 0199.",
        theirs="Scans: 90 days.\n\nGate code 4711.\n\nEnd.\nPhone: 0199.",
        union="Scans: 60 days.\nScans: 90 days.\n\nGate code 4711.\n\nEnd.\nPhone: 0199.",
        pending_base="Scans: 30 days.\n\nEnd.\nPhone: 0199.",
        conflict_lines=((1, 2),),
    )


@pytest.mark.parametrize("by_sentence", [False, True])
@pytest.mark.parametrize("template", ["Leave at {}. Keep {} logs.", "{}時に出発。ログは{}件。"])
def test_edits_to_different_sentences_in_line_are_combined(by_sentence, template):
    texts = template.format(9, 30), template.format(9, 90), template.format(10, 30)
    result = merge_texts(*texts, by_sentence=by_sentence)
    assert {result.ours, result.theirs, result.union} == {template.format(10, 90)}
    assert (result.has_conflicts, result.conflict_lines) == (not by_sentence, ())


@pytest.mark.parametrize("template", ["Keep {} of {}.", "Ask {} or Dr. Lee for {}.", "Keep {}, e.g. the {}."])
def test_edits_to_same_sentence_conflict(template):
    base, ours, theirs = template.format(1, 2), template.format(3, 2), template.format(1, 4)
    result = merge_texts(base, ours, theirs, by_sentence=True)
    assert result == TextMerge(True, ours, theirs, f"{ours}\n{theirs}", base, ((1, 2),))


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("a\nb\n", "A\r\nb\r\n", "a\nB\n", "A\r\nB\r\n"),
        ("a\nb", "A\nb", "a\r\nB", "A\nB"),
        ("a\nb\nc", "a\r\nb\nC", "a\nb\nc", "a\r\nb\nC"),
        ("a\nb", "a\nB", "a\nb\n", "a\nB\n"),
        ("a\nb\n", "a\nb", "a\nb\nc\n", "a\nb\nc"),
        ("", "", "a", "a"),
        ("a\n", "a\n", "", ""),
    ],
)
def test_line_endings_never_conflict(base, ours, theirs, expected):
    result = merge_texts(base, ours, theirs)
    assert (result.has_conflicts, result.ours, result.union) == (False, expected, expected)


def test_clean_merge_matches_git_merge_file(tmp_path):
    clean_count = extra_conflict_count = 0
    for seed in range(300):
        texts = generate_texts(seed)
        if (expected := merge_with_git(tmp_path, *texts)) is not None:
            result = merge_texts(*texts)
            assert result.has_conflicts or result.ours == expected, seed
            clean_count += 1
            extra_conflict_count += result.has_conflicts
    assert extra_conflict_count < clean_count * 0.15


def test_merge_omits_only_conflicting_changes():
    for seed in range(500):
        base, ours, theirs = texts = generate_texts(seed)
        result = merge_texts(*texts)
        union_lines = result.union.splitlines()
        conflicting = {
            line for first, last in result.conflict_lines for line in union_lines[first - 1 : last]
        }
        base_lines, our_lines, their_lines = (set(text.splitlines()) - set(REPEATED_LINES) for text in texts)
        expected = (our_lines & their_lines) | ((our_lines | their_lines) - base_lines)
        for merged, side_lines in ((result.ours, our_lines), (result.theirs, their_lines)):
            lines = [line for line in merged.splitlines() if line not in REPEATED_LINES]
            assert sorted(lines) == sorted((expected - conflicting) | (side_lines & conflicting)), seed
        assert merge_texts(base, theirs, ours).theirs == result.ours, seed


def test_merge_from_pending_base_gives_same_result():
    for seed in range(500):
        base, ours, theirs = generate_texts(seed)
        result = merge_texts(base, ours, theirs)
        assert merge_texts(result.pending_base, result.ours, theirs).theirs == result.theirs, seed


def test_one_sided_change_is_verbatim_and_union_preserves_words():
    rng = random.Random(0)
    for _ in range(1000):
        base, ours, theirs = ("".join(rng.choices(["Aaa.", "Bbb.", " ", "\n", "。"], k=8)) for _ in range(3))
        assert merge_texts(base, ours, base).ours == merge_texts(base, base, ours).ours == ours
        result = merge_texts(base, ours, theirs)
        for word in ("Aaa.", "Bbb.", "。"):
            assert result.union.count(word) >= max(result.ours.count(word), result.theirs.count(word))


@pytest.mark.parametrize("unit_count", [7_900, 65_536])
@pytest.mark.parametrize("units", [["a\n", "b\n"], ["A! ", "B! "]])
def test_merge_time_is_bounded_on_repetitive_text(unit_count, units):
    rng = random.Random(0)
    texts = ["".join(rng.choices(units, k=unit_count)) for _ in range(3)]
    start = time.process_time()
    assert merge_texts(*texts).has_conflicts
    assert time.process_time() - start < 2


def test_unique_headings_break_ties_between_minimal_diffs():
    def build_note(*days):
        return "# Sailings\n\n" + "\n\n".join(f"## {day}\nStatus: open" for day in days)

    base, theirs = build_note("Mon", "Tue", "Wed"), build_note("Tue", "Wed", "Thu")
    edit = ("Tue\nStatus: open", "Tue\nStatus: cancelled")
    result = merge_texts(base, base.replace(*edit), theirs)
    assert (result.has_conflicts, result.ours) == (False, theirs.replace(*edit))
