"""Conflicts, duplicates and the cache."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from rickhouse.checking import check_directory
from rickhouse.checking.page_store import open_page_store
from rickhouse.checking.pages import load_pages
from rickhouse.operations.dedup.sentence_matching import build_sentence_query
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.settings import Settings

OLD, NEW = (f"Nightly database backups are kept for {days} days." for days in (30, 90))
OPERATIONS = "---\ntitle: Operations\n---\n\nThe pager rotates every Monday morning.\n\n{}\n"
RECOVERY = "# Recovery\n\nAsk the engineer on call for the recovery key.\n\n{}\n"
GUIDE = (
    "# Releases\n\nEvery release starts from a green build on the main branch.\n"
    "The release manager writes the announcement and tags the commit.\n"
    "Customers receive the new version through the usual package channel.\n"
    "A failed rollout is reverted before anyone investigates the cause.\n"
)
REWORDED_GUIDE = GUIDE.replace("usual package", "normal package")
CONFLICT = ("conflict", "operations.md:7", "recovery.md:5")


def build_pages(operations_sentence, recovery_sentence):
    return {
        "operations.md": OPERATIONS.format(operations_sentence),
        "recovery.md": RECOVERY.format(recovery_sentence),
    }


@pytest.fixture(autouse=True)
def _disable_judge(monkeypatch):
    """The rules decide these pairs, and loading the NLI model would slow every run."""
    monkeypatch.setenv("RICKHOUSE_JUDGE", "off")


def test_conflict_is_reported_once_with_both_sentences(repository):
    repository.write_files(build_pages(NEW, OLD))
    [finding] = repository.run_check().findings
    assert (finding.text, finding.other_text) == (NEW, OLD)
    assert repository.list_findings() == repository.list_findings("recovery.md") == [CONFLICT]


def test_judge_model_finds_a_reworded_conflict(repository, monkeypatch):
    monkeypatch.delenv("RICKHOUSE_JUDGE")
    repository.commit_files(build_pages("", "Deploys are forbidden on Fridays."))
    repository.write_files({"operations.md": OPERATIONS.format("Anyone may deploy on Fridays.")})
    assert repository.list_findings(base="HEAD") == [CONFLICT]


def test_changed_value_conflicts_with_every_page_that_has_the_old_one(repository):
    audit = "Auditors visit twice a year.\n" + OLD.replace(" are ", "\nare ")
    repository.commit_files(build_pages(OLD, OLD) | {"audit.md": audit})
    repository.write_files(build_pages(NEW, OLD))
    assert sorted(repository.list_findings(base="HEAD")) == [
        ("conflict", "operations.md:7", "audit.md:2"),
        CONFLICT,
    ]
    repository.write_files(build_pages(NEW, NEW) | {"audit.md": f"Auditors visit twice a year.\n{NEW}"})
    assert repository.list_findings(base="HEAD") == []


def test_changed_fragment_is_compared(repository):
    repository.commit_files(build_pages("- Max upload: 10 MB", "- Max upload: 10 MB"))
    repository.write_files(build_pages("- Max upload: 25 MB", "- Max upload: 10 MB"))
    assert repository.list_findings(base="HEAD") == [CONFLICT]


def test_implicit_subject_comes_from_the_title_unless_the_pages_agreed(repository):
    short, long = (f"The battery lasts {hours} hours." for hours in (12, 40))
    repository.commit_files({"lamp.md": f"# Lamp\n\n{short}"})
    repository.write_files({"torch.md": f"# Torch\n\n{long}"})
    assert repository.list_findings(base="HEAD") == repository.list_findings() == []

    repository.commit_files({"torch.md": f"# Torch\n\n{short}"})
    repository.write_files({"torch.md": f"# Torch\n\n{long}"})
    assert repository.list_findings(base="HEAD") == [("conflict", "torch.md:3", "lamp.md:3")]


def test_parallel_titles_are_different_subjects(repository):
    repository.commit_files({"a.md": f"# Billing service\n\n{OLD}", "b.md": f"# Search service\n\n{OLD}"})
    repository.write_files({"b.md": f"# Search service\n\n{NEW}"})
    assert repository.list_findings(base="HEAD") == []


def test_base_ignores_moved_rewrapped_and_renamed_text(repository):
    repository.commit_files(build_pages(NEW, OLD))
    repository.run_git("mv", "recovery.md", "restoring.md")
    repository.write_files(
        {"operations.md": OPERATIONS.format(""), "new.md": NEW.replace(" are ", "\r\nare ")}
    )
    assert repository.list_findings(base="HEAD") == []
    assert len(repository.list_findings()) == 1


def test_base_is_the_merge_base(repository):
    repository.commit_files(build_pages(OLD, OLD))
    repository.run_git("branch", "feature")
    repository.commit_files(build_pages(NEW, OLD))
    repository.run_git("switch", "feature")
    repository.commit_files(build_pages(NEW, OLD) | {"other.md": ""})
    assert repository.list_findings(base="main") == [CONFLICT]


def test_everything_is_new_before_the_first_commit(repository):
    repository.write_files(build_pages(NEW, OLD))
    assert repository.list_findings(base="HEAD") == [CONFLICT]


@pytest.mark.parametrize("base", [None, "HEAD"])
def test_conflict_is_suppressed_at_either_location(repository, base):
    comment = " <!-- rickhouse-ignore conflict -->"
    repository.commit_files(build_pages(OLD, OLD))
    for pages in (build_pages(NEW + comment, OLD), build_pages(NEW, OLD + comment)):
        repository.write_files(pages)
        assert repository.list_findings(base=base) == []


def test_lines_are_correct_in_a_file_with_several_parts(repository, monkeypatch):
    monkeypatch.setattr("rickhouse.domain.limits.MAX_CONTENT_BYTES", 300)
    repository.write_files(build_pages(f"{GUIDE}\n{NEW}", OLD))
    assert repository.list_findings() == [("conflict", "operations.md:14", "recovery.md:5")]


@pytest.mark.parametrize("text", [GUIDE, REWORDED_GUIDE], ids=["exact", "near"])
def test_only_a_new_duplicate_is_reported(repository, text):
    repository.commit_files({"b.md": GUIDE, "stub1.md": "TODO", "stub2.md": "TODO"})
    repository.write_files({"a.md": f"---\ntags: [x]\n---\n{text}"})
    assert repository.list_findings(base="HEAD") == [("duplicate", "a.md:4", "b.md:1")]

    repository.commit_files({})
    assert len(repository.list_findings()) == 1
    repository.run_git("mv", "a.md", "c.md")
    repository.write_files({"c.md": text.replace("anyone", "someone")})
    assert repository.list_findings(base="HEAD") == []

    repository.write_files({"b.md": f"{GUIDE}\n<!-- rickhouse-ignore-file duplicate -->"})
    assert repository.list_findings() == []


def list_steps(repository):
    """Run a check that must find `CONFLICT`, and return the names of the steps that it ran."""
    steps = set()
    assert repository.list_findings(progress=lambda step, *_: steps.add(step)) == [CONFLICT]
    return steps


def test_cache_is_reused_unless_damaged(repository):
    repository.write_files(build_pages(NEW, OLD))
    assert "Embedding" in list_steps(repository)
    assert list_steps(repository) == set()
    for name in ("rickhouse.db", "findings.json", "pages.json"):
        [path] = repository.cache_directory.rglob(name)
        path.write_bytes(path.read_bytes().replace(b"30 days", b"90 days"))
        assert "Embedding" in list_steps(repository)


def test_cache_of_another_commit_and_checkout_gives_the_same_findings(repository, tmp_path):
    repository.commit_files(build_pages(NEW, OLD) | {"a.md": GUIDE, "b.md": REWORDED_GUIDE})
    assert len(repository.list_findings()) == 2
    checkout = shutil.copytree(repository.directory, tmp_path / "checkout")
    (checkout / "b.md").unlink()
    steps = set()
    warm_report = check_directory(
        checkout, cache_directory=repository.cache_directory, progress=lambda step, *_: steps.add(step)
    )
    assert "Embedding" not in steps
    assert warm_report == check_directory(checkout, cache_directory=tmp_path / "empty")
    assert len(warm_report.findings) == 1


def test_concurrent_runs_share_a_cache(repository):
    repository.write_files(build_pages(NEW, OLD))
    with ThreadPoolExecutor() as pool:
        steps_by_run = list(pool.map(list_steps, [repository] * 3))
    assert sum("Embedding" in steps for steps in steps_by_run) == 1


def test_keyword_ties_do_not_depend_on_write_order(tmp_path):
    pages = load_pages({f"{index}.md": f"# n{index}\n\nbackup" for index in range(30)}, {})
    entries = [(page.parts[0].entry.id, page.parts[0].entry) for page in pages.values()]
    results = []
    for name, ordered_entries in (("forward", entries), ("reverse", entries[::-1])):
        with open_page_store(tmp_path / name, Settings(), dict(ordered_entries), lambda *_: None) as context:
            query = build_sentence_query(
                "backup", embed_texts(context, ["backup"])[0].whole, LIVE.to_filter()
            )
            results.append([hit.id for hit in entry_reads.search_nearest(context, [query])[0]])
    assert results[0] == results[1]
    assert set(sorted(dict(entries))[:6]) <= set(results[0])


def test_conflicts_on_the_same_lines_are_all_reported(repository):
    old, new = f"{OLD} The API rate limit is 100 requests.", f"{NEW} The API rate limit is 500 requests."
    repository.commit_files(build_pages(old, old))
    repository.write_files(build_pages(new, old))
    assert repository.list_findings(base="HEAD") == [CONFLICT, CONFLICT]


def test_edit_reports_an_existing_conflict_only_if_a_value_changed(repository):
    repository.commit_files(build_pages(NEW, OLD))
    for sentences, expected in (
        ((NEW.replace(".", "!"), OLD), []),
        ((NEW.replace("Nightly", "Our nightly"), OLD.replace(".", "!")), []),
        ((NEW.replace("90", "60"), OLD), [CONFLICT]),
        ((NEW.replace(".", "!"), OLD.replace("30", "60")), [CONFLICT]),
    ):
        repository.write_files(build_pages(*sentences))
        assert repository.list_findings(base="HEAD") == expected
