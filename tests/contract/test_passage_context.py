"""Passages with table headers and page numbers, and without base64 data."""

import base64
import json
import random
import re

import pytest

from rickhouse.cli.formatters import show_results

HEADER = "| Room | Seats | Day rate |"
TABLE = f"# Rooms\n\n{HEADER}\n|---|---|---|\n" + "\n".join(
    f"| {'Willow' if number == 30 else f'Hall {number}'} | {number + 10} | {number * 17} |"
    for number in range(40)
)
PAGES = ["Crew sign for their uniforms.", "", "Sailings stop above forty knots.", "Visitors wear a badge."]


def create_image(seed):
    return f"![photo](data:image/png;base64,{base64.b64encode(random.Random(seed).randbytes(3000)).decode()})"


@pytest.mark.parametrize("max_chars", [100, 500, 6000])
def test_table_rows_have_header_within_max_chars(project_client, max_chars):
    project_client.import_entries(rooms=TABLE)
    [result] = project_client.search("Willow", output_mode="passages", max_chars=max_chars)["results"]
    texts = [passage.get("table_header", "") + passage["text"] for passage in result["passages"]]
    assert any("| Willow |" in text for text in texts)
    assert all(text.count(HEADER) == 1 for text in texts)
    assert sum(map(len, texts)) <= max_chars
    for passage in result["passages"]:
        first, last = passage["lines"]
        assert passage["text"].split("\n") == TABLE.split("\n")[first - 1 : last]


def test_base64_is_stored_but_not_embedded_or_returned(project_client):
    bread = f"{create_image(1)}\n\nRye bread needs a long, cool rise."
    project_client.import_entries(bread=bread, router=f"{create_image(2)}\n\nThe router restarts on Sunday.")
    assert project_client.store.get(project_client.get_id("bread")).content == bread
    for output_mode in ("summary", "passages"):
        reply = project_client.search("rye bread", output_mode=output_mode)
        assert "base64" not in json.dumps(reply)
    assert reply["results"][0]["passages"] == [
        {"text": "![photo](…)\n\nRye bread needs a long, cool rise.", "heading": "", "lines": [1, 3]}
    ]
    other_image = bread.replace(create_image(1), create_image(3))
    similar = project_client.call(
        "find_similar", content=other_image, project=project_client.name, dedup_action=True, threshold=0.7
    )
    assert project_client.get_names(similar["results"]) == ["bread"]
    assert similar["dedup"]["action"] == "merge"
    assert not re.search(r"[A-Za-z0-9+/]{60}", json.dumps(similar["dedup"]))


@pytest.mark.parametrize("unit", ["page", "slide"])
def test_converted_document_reports_page_or_slide(project_client, unit, capsys):
    content = "# Manual\n\n" + "".join(
        f"<!-- {unit} {number} -->\n{text}\n\n" for number, text in enumerate(PAGES, 1)
    )
    metadata = {"converted": True, "path": "manual.pdf"}
    project_client.import_entries(manual={"content": content.rstrip(), "metadata": metadata})
    [result] = project_client.search("uniforms knots badge", output_mode="passages")["results"]
    assert result["entry"]["converted"]
    assert [(passage[unit], passage["text"], passage["lines"]) for passage in result["passages"]] == [
        (1, f"# Manual\n\n{PAGES[0]}", [1, 4]),
        (3, PAGES[2], [10, 10]),
        (4, PAGES[3], [13, 13]),
    ]
    for output_mode in ("summary", "passages"):
        reply = project_client.store.search(
            "forty knots", project=project_client.name, output_mode=output_mode
        )
        show_results(reply.results)
        output = capsys.readouterr().out
        assert f"manual.pdf · {unit} 3" in output
        assert "manual.pdf:" not in output
        assert "<!--" not in output


def test_delimiter_row_is_not_a_passage(project_client):
    rows = [f"| Topic | {'Owner':400} |", f"|---|{'-' * 400}|", f"| Backups | {'Ada':400} |"]
    project_client.import_entries(topics="\n".join(rows))
    for query in ("owner", "|---|---|"):
        reply = project_client.search(query, output_mode="passages", max_chars=450)
        texts = [passage["text"] for result in reply["results"] for passage in result["passages"]]
        assert texts
        assert all(re.search(r"\w", text) for text in texts)
