"""The examples and links in the documentation."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import DOCS, generate_pages
from tests.support.servers import RICKHOUSE, build_environment

CHECKOUT = DOCS.parent
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]
NOTES = {
    "Backups.md": "Nightly backups are kept for 30 days. See [[Restoring]].",
    "Restoring.md": "Ask the engineer on call for the recovery key.",
}


def extract_code_blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def run_examples(page, directory, command=RICKHOUSE):
    """Run every `rickhouse` line of `page` except `serve`, next to a directory of notes.

    Standard input makes `review` keep the newer entry.
    """
    (directory / "notes").mkdir()
    for name, text in NOTES.items():
        (directory / "notes" / name).write_text(text)
    lines = [line for block in extract_code_blocks(page, "sh") for line in block.splitlines()]
    script = "\n".join(line for line in lines if re.match("rickhouse (?!serve)", line))
    variables = build_environment(directory / "store", PATH=f"{Path(command).parent}:/usr/bin:/bin")
    return subprocess.check_output(
        ["sh", "-ec", script], input="s\n", cwd=directory, env=variables, text=True
    )


@pytest.mark.slow
def test_readme_commands_run_from_wheel(tmp_path):
    def run_uv(*arguments):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=tmp_path, check=True)

    run_uv("build", "--wheel", "--out-dir", ".", CHECKOUT)
    run_uv("venv", "--python", sys.executable, "venv")
    pins = CHECKOUT / "requirements/dev.txt"
    run_uv("pip", "install", "--python", "venv", "--compile-bytecode", "-c", pins, *tmp_path.glob("*.whl"))

    output = run_examples(PAGES[0], tmp_path, tmp_path / "venv/bin/rickhouse")

    for expected in (
        "Boarding scans are kept",
        "Entries: 2 created",
        "recovery key",
        "30 → 90",
        "Decided on 1 pair",
    ):
        assert expected in output


@pytest.mark.slow
def test_getting_started_examples(tmp_path):
    output = run_examples(DOCS / "getting-started.md", tmp_path)
    assert "Tuesdays → Thursdays" in output


@pytest.mark.slow
def test_teams_examples(tmp_path, oidc_provider, monkeypatch):
    monkeypatch.setenv("ISSUER", oidc_provider.issuer)
    output = run_examples(DOCS / "teams.md", tmp_path)
    assert "web-bot  write  web, (no project)" in output
    assert "groups=web-team  write  web, (no project)" in output
    assert "Revoked dashboard." in output


@pytest.mark.parametrize(
    "example", [block for page in PAGES for block in extract_code_blocks(page, "python")], ids=len
)
def test_python_example_passes(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "assert " in example
    exec(example, {})


def test_generated_sections_are_current():
    assert {path: path.read_text() for path in generate_pages()} == generate_pages(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    for path, name in re.findall(r"`([\w/.]+)::(\w+)`", page.read_text()):
        assert f"def {name}(" in (CHECKOUT / "tests" / path).read_text()


@pytest.mark.slow
def test_ranking_and_dedup_examples(tmp_path):
    output = run_examples(DOCS / "ranking-and-dedup.md", tmp_path)
    assert re.search(r'"score":0\.[45]\d+,"id":"[\w-]+","similarity":0\.5', output)
