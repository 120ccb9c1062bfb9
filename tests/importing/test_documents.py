"""Importing PDF, Office, HTML and notebook files."""

import json
import re
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from rickhouse.domain import limits
from rickhouse.domain.visible_text import find_page_markers
from rickhouse.importing.documents import converter, document, read_sheet_rows
from rickhouse.importing.notes.directory_diff import diff_directory
from tests.importing.document_builders import (
    build_docx,
    build_encrypted_pdf,
    build_notebook,
    build_pdf,
    build_pptx,
    build_xlsx,
)
from tests.importing.helpers import get_entries_by_path, get_note_links, import_path, read_source, write_files
from tests.support.servers import RICKHOUSE, build_environment

ROWS = [["Host", "Rack"], ["db1", "A|7"]]
PAGES = ["Backups run nightly at two.", "The vault key is rotated every ninety days."]
HTML = """<html><head><title>Proxy guide</title><meta name="author" content="ops-team">
<meta property="article:published_time" content="2024-03-01T09:00:00Z"></head>
<body><h2>Ports</h2><p>The proxy listens on 3128. #notatag</p></body></html>"""


@pytest.fixture
def converted_names(monkeypatch):
    """The names of the files that are sent to the converter."""
    names, convert = [], converter.Converter.convert

    def record_conversion(self, path):
        names.append(path.name)
        return convert(self, path)

    monkeypatch.setattr(converter.Converter, "convert", record_conversion)
    return names


def test_each_format_keeps_its_structure_and_properties(notes_directory):
    files = {
        "a.pdf": build_pdf(PAGES, "Backup policy", "ops-team"),
        "b.docx": build_docx("Racks", ["project:: secret"], ROWS, title="Microsoft Word - b.doc"),
        "c.pptx": build_pptx(PAGES, title="PowerPoint Presentation"),
        "d.xlsx": build_xlsx(ROWS),
        "e.html": HTML,
        "f.ipynb": build_notebook("## Load", "print(1)", title="Load test"),
        "~$b.docx": "lock",
    }
    result = read_source(write_files(notes_directory, files))
    assert (result.errors, result.warnings) == ([], [])
    titles = [entry["metadata"]["title"] for entry in result.entries]
    assert titles == ["Backup policy", "Racks", "c", "d", "Proxy guide", "Load test"]
    for entry in result.entries[:5]:
        assert (entry["author"], entry["created_at"][:10]) == ("ops-team", "2024-03-01")
        assert (entry["tags"], entry.get("project"), entry["metadata"]["converted"]) == ([], None, True)
    pdf, docx, pptx, xlsx, html, notebook = result.contents
    assert pdf == f"# Backup policy\n\n<!-- page 1 -->\n\n{PAGES[0]}\n\n<!-- page 2 -->\n\n{PAGES[1]}"
    assert re.search(rf"\n\n<!-- slide 2 -->\n\n(## )?{PAGES[1]}", pptx)
    table = "| Host | Rack |\n| --- | --- |\n| db1 | A\\|7 |"
    assert docx == f"# Racks\n\nproject:: secret\n\n{table}"
    assert xlsx == f"# d\n\n## Hosts\n\n{table}"
    assert html == "# Proxy guide\n\n## Ports\n\nThe proxy listens on 3128. #notatag"
    assert "## Load" in notebook
    assert "print(1)" in notebook
    assert read_sheet_rows(notes_directory / "d.xlsx") == ROWS


def test_document_answers_a_question_through_mcp(local, home, notes_directory):
    write_files(notes_directory, {"policy.pdf": build_pdf(PAGES), "proxy.html": HTML})
    import_path(local, notes_directory)
    server = StdioServerParameters(command=RICKHOUSE, args=["mcp"], env=build_environment(home))

    async def run_search():
        async with Client(server) as client:
            return await client.call_tool("distillery_search", {"query": "How often does the key change?"})

    result = json.loads(anyio.run(run_search).content[0].text)["results"][0]
    assert (result["entry"]["metadata"]["path"], result["page"]) == ("policy.pdf", 2)


def test_unchanged_document_is_not_converted_and_keeps_edits(local, notes_directory, converted_names):
    write_files(notes_directory, {"a.pdf": build_pdf(PAGES), "note.md": "See [it](a.pdf)."})
    import_path(local, notes_directory)
    assert get_note_links(local) == {("note.md", "link", "a.pdf")}
    entry = get_entries_by_path(local)["a.pdf"]
    assert entry.locate_in_file(1) is None
    local.update(entry.id, content=entry.content.replace("two", "three"))
    report = import_path(local, notes_directory)
    assert (report.entries, report.differing_notes) == ({"unchanged": 2}, 0)
    assert converted_names == ["a.pdf"]

    diff = diff_directory(local, notes_directory)
    assert (diff.patches, [warning.location for warning in diff.warnings]) == ([], ["a.pdf"])

    write_files(notes_directory, {"a.pdf": build_pdf([PAGES[0], PAGES[1].replace("ninety", "sixty")])})
    import_path(local, notes_directory)
    assert local.get(entry.id).content == entry.content.replace("two", "three").replace("ninety", "sixty")


def test_document_is_renamed_pruned_and_restored(local, notes_directory):
    write_files(notes_directory, {"a.pdf": build_pdf(PAGES, "Policy"), "note.md": "A note."})
    import_path(local, notes_directory)
    entry_id = get_entries_by_path(local)["a.pdf"].id
    (notes_directory / "a.pdf").rename(notes_directory / "b.pdf")
    import_path(local, notes_directory)
    assert get_entries_by_path(local)["b.pdf"].id == entry_id

    (notes_directory / "b.pdf").unlink()
    edited_files = {"c.pdf": build_pdf([*PAGES, "Ask first."], "Policy")}
    import_path(local, write_files(notes_directory, edited_files))
    assert get_entries_by_path(local)["c.pdf"].id == entry_id

    (notes_directory / "c.pdf").unlink()
    assert import_path(local, notes_directory, prune=True).archived == 1
    import_path(local, write_files(notes_directory, edited_files))
    assert local.get(entry_id).status == "active"


def test_each_part_starts_with_its_page_and_is_not_converted_again(
    local, notes_directory, converted_names, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 200)
    write_files(notes_directory, {"a.pptx": build_pptx(["One.", "A long slide. " * 30, "Three."])})
    contents = read_source(notes_directory).contents
    assert len(contents) > 2
    assert all(content.startswith("<!-- slide ") and len(content) <= 200 for content in contents[1:])
    assert contents[2].startswith("<!-- slide 2 -->\n\n")
    import_path(local, notes_directory)
    converted_names.clear()
    assert (import_path(local, notes_directory).entries, converted_names) == ({"unchanged": 1}, [])


def test_unreadable_documents_are_named_and_keep_their_entries(local, notes_directory, monkeypatch):
    monkeypatch.setattr(document, "MAX_DOCUMENT_BYTES", 5000)
    replacements = {
        "scanned.pdf": (build_pdf([None]), "scanned"),
        "encrypted.pdf": (build_encrypted_pdf(), "is encrypted"),
        "damaged.pdf": (b"%PDF-1.4\ntruncated", "is damaged"),
        "truncated.pdf": (build_pdf(PAGES)[:-200], "no end-of-file marker"),
        "stamped.pdf": (build_pdf(["Scanned with an app"] * 3, is_scan=True), "scanned"),
        "empty.pdf": (b"", "is empty"),
        "large.pdf": (b"x" * 5001, "larger than 5,000 bytes"),
        "encrypted.docx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "is encrypted"),
        "damaged.docx": (build_docx("Title", ["Text."])[:300], "is damaged"),
    }
    originals = {
        name: build_pdf([name]) if name.endswith(".pdf") else build_docx(name, []) for name in replacements
    }
    import_path(local, write_files(notes_directory, originals))
    entries, diagnostics = get_entries_by_path(local), []
    write_files(notes_directory, {name: data for name, (data, _) in replacements.items()})
    report = import_path(local, notes_directory, prune=True, on_diagnostic=diagnostics.append)
    errors = {item.location: item.message for item in diagnostics if not item.is_warning}
    for name, (_, cause) in replacements.items():
        assert cause in errors[name]
    assert (report.archived, report.missing, get_entries_by_path(local)) == (0, [], entries)


def test_presentation_with_a_damaged_slide_is_refused(read_file):
    result = read_file("a.pptx", build_pptx(["One.", "<unclosed", "Three."]))
    assert (result.entries, ["is damaged" in error for error in result.errors]) == ([], [True])


def test_scanned_page_among_text_pages_is_reported(read_file):
    result = read_file("a.pdf", build_pdf([PAGES[0], None, PAGES[1]]))
    assert result.warnings == ["a.pdf: has scanned pages with no text, which were not imported: 2."]
    assert [marker["number"] for marker in find_page_markers(result.contents[0])] == ["1", "3"]


def test_timeout_ends_the_worker_and_the_next_file_restarts_it(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.html": HTML * 20_000, "b.html": HTML})
    with converter.Converter() as instance:
        with monkeypatch.context() as patch:
            patch.setattr(converter, "TIMEOUT_SECONDS", 1e-6)
            with pytest.raises(document.ConversionError, match="took more than"):
                instance.convert(tmp_path / "a.html")
        assert "3128" in instance.convert(tmp_path / "b.html").text


def test_memory_limit_fails_the_file(read_file, monkeypatch):
    monkeypatch.setattr(converter, "MAX_MEMORY_BYTES", 2**20)
    [error] = read_file("a.html", HTML * 20_000).errors
    assert "more than 1 MiB of memory" in error


def test_missing_extra_gives_the_install_command(notes_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "xberg", None)
    write_files(notes_directory, {"a.pdf": build_pdf(PAGES), "b.html": HTML})
    [error] = read_source(notes_directory).errors
    assert error.startswith("a.pdf and 1 more: ")
    assert "pip install '.[documents]'" in error
    result = read_source(write_files(notes_directory, {"note.md": "A note."}))
    assert (len(result.entries), result.errors, result.warnings) == (1, [], [error])


def test_skipped_files_are_counted_by_reason(local, notes_directory):
    files = {"mkdocs.yml": "", "docs/a.md": "A note.", "site/a.html": HTML, ".drafts/b.md": "B", "c.zip": ""}
    assert import_path(local, write_files(notes_directory, files)).left_out == {
        "hidden (.drafts/)": 1,
        "HTML of a site generator": 1,
        "not notes": 1,
        "zip archives": 1,
    }


def test_directory_of_unsupported_files_names_the_supported_ones(notes_directory):
    [warning] = read_source(write_files(notes_directory, {"a.doc": "text"})).warnings
    assert "contains no notes or documents (.md, " in warning


def test_site_configuration_does_not_prune_or_freeze_existing_html(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.html": HTML}))
    write_files(notes_directory, {"config.toml": "", "a.html": HTML.replace("3128", "8080"), "b.html": HTML})
    report = import_path(local, notes_directory, prune=True)
    assert (report.entries, report.archived) == ({"updated": 1}, 0)


def test_pdf_retains_numbered_headings(read_file):
    headings = [f"Server db{number}" for number in range(1, 6)]
    [content] = read_file("a.pdf", build_pdf(headings, position=775)).contents
    assert re.findall(r"Server db\d", content) == headings


def test_scan_with_a_text_layer_is_imported(read_file):
    result = read_file("a.pdf", build_pdf(PAGES, is_scan=True))
    assert (result.warnings, PAGES[1] in result.contents[0]) == ([], True)


def test_html_retains_form_and_header_text(read_file):
    html = "<body><form><header><nav>Home</nav><p>Draft.</p></header><p>Staff get 25 days.</p></form></body>"
    assert read_file("a.html", html).contents == ["# a\n\nDraft.\n\nStaff get 25 days."]


def test_slides_have_presentation_order_and_speaker_notes(read_file):
    order = [11, *range(1, 11)]
    data = build_pptx([f"Topic {number}." for number in range(1, 12)], order=order, notes="Pause here.")
    [content] = read_file("a.pptx", data).contents
    slides = re.findall(r"<!-- slide (\d+) -->\W+Topic (\d+)", content)
    assert [(int(position), int(number)) for position, number in slides] == list(enumerate(order, 1))
    assert "Topic 1.\n\nSpeaker notes: Pause here.\n\n<!-- slide 3 -->" in content


def test_hidden_sheet_and_hidden_text_are_omitted(notes_directory):
    hidden_run = "Visible.</w:t></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>Hidden."
    files = {"a.xlsx": build_xlsx(ROWS, has_hidden_sheet=True), "b.docx": build_docx("B", [hidden_run])}
    result = read_source(write_files(notes_directory, files))
    assert result.contents == [
        "# a\n\n## Hosts\n\n| Host | Rack |\n| --- | --- |\n| db1 | A\\|7 |",
        "# B\n\nVisible.",
    ]
    assert result.warnings == ["a.xlsx: has hidden sheets, which were not imported: Salaries #1."]
    assert read_sheet_rows(notes_directory / "a.xlsx") == ROWS


def test_unreadable_attachment_is_a_warning_unless_it_has_an_entry(local, notes_directory):
    import_path(local, write_files(notes_directory, {"note.md": "A note.", "a.pdf": build_pdf(PAGES)}))
    pointer, diagnostics = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 1\n", []
    write_files(
        notes_directory, {"a.pdf": pointer, "b.pdf": pointer, "c.pdf": build_pdf([None]), "d.docx": "text"}
    )
    import_path(local, notes_directory, on_diagnostic=diagnostics.append)
    assert [item.is_warning for item in diagnostics] == [False, True, True, True]
    assert "is a Git LFS pointer" in diagnostics[1].message
    assert diagnostics[3].message == (
        "is damaged, or is not in the format of its extension. Save it again. To omit it, pass --exclude."
    )
