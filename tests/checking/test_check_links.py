"""Broken links."""

import pytest

TARGETS = {
    "guide/setup.md": "---\naliases: [Install]\n---\n# Setup\n## Step 1: `make`\n## Notes\n## Notes\n"
    "## Keys {#secrets}\n<a id='legacy'></a>\n\nA block. ^abc123\n",
    "guide/index.md": "# Guide\n",
    "guide/two words.md": "# Two\n",
    "images/logo.png": b"",
}


def list_broken_links(repository, path=".", **options):
    report = repository.run_check(path, kinds=["broken_link"], **options)
    return [(finding.path, finding.line, finding.text) for finding in report.findings]


def test_valid_links_are_not_reported(repository):
    destinations = [
        "guide/setup.md", "./guide/setup.md?plain=1#L3", "guide/setup.md#step-1-make",
        "guide/setup.md#notes-1","guide/setup.md#secrets", "guide/setup.md#legacy", "guide/setup",
        "guide/setup/", "guide/setup.html",
        "guide/#guide", "/guide/setup#notes", "/api/", "images", "images/logo.png", "guide/two%20words.md",
        "#home", "#", "https://example.invalid/missing.md", "mailto:a@example.com", "../../issues",
        '{{< ref "setup.md" >}}', "((63bc6201-53b1))",
    ]  # fmt: skip
    other_links = [
        "[[setup]] [[Install|how]] [[Setup#Step 1: make]] [[setup#^abc123]] ![[logo.png]] [[1]](#home)",
        "`[code](missing.md)`", "```\n[[missing]]\n```", "<!-- [comment](missing.md) -->",
    ]  # fmt: skip
    text = "\n\n".join(["# Home", *(f"[text]({url})" for url in destinations), *other_links])
    repository.write_files(TARGETS | {"home.md": text})
    assert list_broken_links(repository) == []


@pytest.mark.parametrize(
    ("markup", "destination", "other_location"),
    [
        ("[a](guide/missing.md)", "guide/missing.md", "guide/missing.md"),
        ("[a](setup.md)", "setup.md", "setup.md"),
        ("[a](guide/missing)", "guide/missing", "guide/missing"),
        ("[a](/guide/missing.md)", "/guide/missing.md", ""),
        ("![a](images/missing.png)", "images/missing.png", "images/missing.png"),
        ("[a](guide/setup.md#notes-2)", "guide/setup.md#notes-2", "guide/setup.md:1"),
        ("[a](#missing)", "#missing", "home.md:1"),
        ("[a][label]\n\n[label]: missing.md", "missing.md", "missing.md"),
        ("[[Missing|a]]", "[[Missing]]", ""),
        ("[[setup#Missing]]", "[[setup#Missing]]", "guide/setup.md:1"),
    ],
)
def test_broken_link_is_reported_at_its_file_line(repository, markup, destination, other_location):
    text = f"---\ntitle: Home\n---\n\n%% a\nb %%\n\nSee `multi-line\ncode` and\n{markup}\n"
    repository.write_files(TARGETS | {"home.md": text.replace("\n", "\r\n")})
    [finding] = repository.run_check(kinds=["broken_link"]).findings
    assert (finding.line, finding.text, finding.other_location) == (10, destination, other_location)


def test_editor_conventions_apply_in_their_directories(repository):
    repository.write_files(
        {
            "vault/.obsidian/app.json": "{}",
            "vault/home.md": "[a](setup.md) [[Missing]]",
            "vault/guide/setup.md": "# Setup",
            "graph/journals/2026_01_01.md": "- [[A page without a file]]",
            "graph/pages/a.md": "- text",
        }
    )
    assert list_broken_links(repository, "vault") == [("vault/home.md", 1, "[[Missing]]")]
    assert list_broken_links(repository, "graph") == []


def test_base_reports_links_that_the_change_broke(repository):
    links = (
        "[a](old.md)\n[b](moved.md)\n[c](kept.md#name)\n[d](../run.sh)\n[e](/docs/deleted)\n[f](kept.md)\n"
    )
    pages = {f"docs/{name}.md": "# Name\n" for name in ("moved", "kept", "deleted")}
    repository.commit_files(pages | {"docs/home.md": links, "run.sh": "", "docs/sub/a.md": ""})
    assert list_broken_links(repository, "docs", base="HEAD") == []

    repository.run_git("mv", "docs/moved.md", "docs/sub/moved.md")
    repository.run_git("rm", "run.sh", "docs/deleted.md")
    repository.write_files({"docs/kept.md": "# Renamed\n", "docs/untracked.md": "[g](old.md)"})

    assert list_broken_links(repository, "docs", base="HEAD") == [
        ("docs/home.md", 2, "moved.md"),
        ("docs/home.md", 3, "kept.md#name"),
        ("docs/home.md", 4, "../run.sh"),
        ("docs/home.md", 5, "/docs/deleted"),
        ("docs/untracked.md", 1, "old.md"),
    ]


def test_moved_file_reports_only_the_links_that_the_move_broke(repository):
    repository.commit_files({"a.md": "[a](missing.md)\n[b](b.md)", "b.md": "", "sub/c.md": ""})
    repository.run_git("mv", "a.md", "sub/a.md")
    assert list_broken_links(repository, base="HEAD") == [("sub/a.md", 2, "b.md")]


@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        ("[a](x.md) <!-- rickhouse-ignore -->\n[b](y.md)", [2]),
        ("<!-- rickhouse-ignore broken_link: generated -->\n\n[a](x.md)\n[b](y.md)\n\n[c](z.md)", [6]),
        ("{/* rickhouse-ignore */}\n[a](x.md)", []),
        (".. rickhouse-ignore conflict, broken_link\n[a](x.md)", []),
        ("[a](x.md)\n\n<!-- rickhouse-ignore-file -->", []),
        ("[a](x.md)\n\n<!-- rickhouse-ignore-file conflict -->", [1]),
        ("[a](x.md) `<!-- rickhouse-ignore -->`\n\n```\n<!-- rickhouse-ignore-file -->\n```", [1]),
    ],
)
def test_suppression_comment_covers_its_range(repository, text, expected_lines):
    repository.write_files({"a.md": text})
    assert [line for _, line, _ in list_broken_links(repository)] == expected_lines
