"""Reading CSV and TSV files, and the dates in them."""

import pytest

from rickhouse.domain.timestamps import parse_instant

PLAIN = 'content,tags,hours\n"Café, ""open""",a,1.5\nTwo,b,\n'
ENTRIES = [
    {"content": 'Café, "open"', "tags": ["a"], "metadata": {"hours": "1.5"}},
    {"content": "Two", "tags": ["b"]},
]
HEADER, ROWS = PLAIN.split("\n", 1)
FORMATS = {
    "plain": PLAIN,
    "excel": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "semicolons": 'sep=;\ncontent;tags;hours\n"Café, ""open""";a;1.5\nTwo;b;\n',
    "tabs": 'content\ttags\thours\nCafé, "open"\ta\t1.5\nTwo\tb\n',
    "title rows": f"Notes\nExported in March,,\n,,\n{PLAIN}",
    "empty rows": f"{PLAIN},,\n\n",
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "header synonyms": f" Text , Labels ,HOURS\n{ROWS}",
    "header repeated": PLAIN.replace("Two", f"{HEADER}\nTwo"),
    "spaces": 'content, tags, hours\n "Café, ""open""", a, 1.5\nTwo , b, \n',
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_table_dialects_yield_same_entries(read_file, format_name):
    result = read_file("a.csv", FORMATS[format_name])
    assert (result.entries, result.errors, result.warnings) == (ENTRIES, [], [])


@pytest.mark.parametrize("cell", ["a;b", '"a, b"', "a|b", "#a #b", '"[""a"", ""b""]"', "\"['a', 'b']\""])
def test_list_cell_is_split(read_file, cell):
    [entry] = read_file("a.csv", f"content,tags\nText,{cell}").entries
    assert [tag.lstrip("#") for tag in entry["tags"]] == ["a", "b"]


def test_single_column_preserves_commas(read_file):
    assert read_file("a.csv", "content\nOne, two\n").contents == ["One, two"]


def test_custom_status_goes_to_metadata_and_null_markers_are_dropped(read_file):
    result = read_file("a.csv", "id,content,status,date,author\n007,Text,Done,N/A,NA\n")
    assert result.entries == [
        {"id": "007", "content": "Text", "author": "NA", "metadata": {"status": "Done"}}
    ]
    assert (result.errors, len(result.warnings)) == ([], 1)


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [(b"a,b,c", "has more cells"), (b'"a"b,c', "has a stray or unclosed quote"), (b"\xe9,b", "is not UTF-8")],
)
def test_invalid_row_is_reported_with_line_number(read_file, row, expected_message):
    result = read_file("a.csv", b'content,tags\n"One\r\nmore",a\n' + row + b"\nTwo,b\n")
    [error] = result.errors
    assert result.contents == ["One\nmore", "Two"]
    assert error.startswith(f"line 4: {expected_message}")


def read_dates(read_file, *cells, **options):
    """Read `cells` as a created_at column, and return the parsed dates and the errors."""
    rows = "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
    result = read_file("a.csv", f"content,created_at\n{rows}", **options)
    entries = sorted(result.entries, key=lambda entry: entry["content"])
    return [f"{parse_instant(entry['created_at']):%Y-%m-%d %H:%M}" for entry in entries], result.errors


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-14T09:30:00Z",
        "2026-03-14 10:30:00 +0100",
        "2026/3/14 9:30",
        "14.03.2026 09:30",
        "3/14/26 9:30 AM",
        "14 March 2026 09:30",
        "Sat, 14 Mar 2026 04:30:00 EST",
        "Sat Mar 14 2026 11:30:00 GMT+0200 (Eastern European Standard Time)",
        "1773480600",
        "1773480600000",
        "202603140930",
    ],
)
def test_common_date_formats_are_parsed(read_file, cell):
    assert read_dates(read_file, cell) == (["2026-03-14 09:30"], [])


@pytest.mark.parametrize(
    ("cell", "expected_message"),
    [
        ("01/02/2026", "give --day-first or --month-first"),
        ("46095", "format it as a date"),
        ("March 2026", "is not a complete, valid date"),
        ("2026-02-30", "is not a complete, valid date"),
        ("2026-13-01", "is not a complete, valid date"),
        ("14 March 2026 09:30 IST", "write an offset"),
    ],
)
def test_ambiguous_or_invalid_date_is_rejected(read_file, cell, expected_message):
    dates, [error] = read_dates(read_file, cell)
    assert (dates, error.startswith(f"line 2: created_at '{cell}'"), expected_message in error) == (
        [],
        True,
        True,
    )


def test_day_order_is_inferred_or_set_by_option(read_file):
    assert read_dates(read_file, "01/02/2026", "25/02/2026")[0] == ["2026-02-01 00:00", "2026-02-25 00:00"]
    assert read_dates(read_file, "01/02/2026", "02/25/2026")[0] == ["2026-01-02 00:00", "2026-02-25 00:00"]
    assert read_dates(read_file, "01/02/2026", "02/25/2026", "25/02/2026")[1][0].startswith("line 2: ")
    assert read_dates(read_file, "01/02/2026", "25/02/2026", day_first=False) == (
        ["2026-01-02 00:00"],
        ["line 3: created_at '25/02/2026' contradicts --month-first."],
    )


def test_jira_columns_map_to_entry_fields(read_file):
    text = (
        "Summary,Issue key,Reporter,Labels,Labels,Description,Comment\nIt "
        "hangs,S-1,qa,a,b,Twice.,Fixed.\nRename it,S-2,qa,,c,,\n"
    )
    assert [
        (entry["id"], entry["content"], entry["tags"], entry["author"])
        for entry in read_file("jira.csv", text).entries
    ] == [
        ("S-1", "It hangs\n\nTwice.\n\nFixed.", ["a", "b"], "qa"),
        ("S-2", "Rename it", ["c"], "qa"),
    ]
