"""`--map`, and the diagnosis of columns that are not recognized."""

import json
import re
import shlex

import pytest

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.loader import Loader
from rickhouse.importing.records.columns import parse_column_map
from rickhouse.importing.sources import open_source
from tests.importing.document_builders import build_xlsx
from tests.importing.helpers import write_files
from tests.support.servers import run_cli

FRENCH_JIRA = (
    "Résumé;Clé de ticket;Rapporteur;Création;Étiquettes;Étiquettes;Description;Commentaire;Commentaire\n"
    "La page est lente;OPS-1;qa;12/janv./24 3:05 PM;web;perf;Depuis la mise à jour.;Vu en prod.;Corrigé.\n"
) + "".join(
    f"Le lot {number} ne démarre pas;OPS-{number};qa;03/août/24 9:00 AM;;;;;\n" for number in range(2, 8)
)
NESTED = {
    "key": "OPS-1",
    "text": "Other",
    "fields": {
        "summary": "Slow",
        "size": 3,
        "comments": [{"body": "One"}, {"body": "Two"}],
        "labels": ["a", "b"],
    },
}


def load_file(store, path, *arguments, **options):
    with open_source(str(path), column_map=parse_column_map(arguments)) as source:
        return Loader(store).load(source, **options)


def extract_arguments(message):
    return shlex.split(re.search(r"--map .*?(?=\. |$)", message)[0])[1::2]


def test_repeated_columns_and_french_dates_are_mapped(read_file):
    arguments = ["content=résumé", "body=Commentaire", "tags=Étiquettes", "id=Clé de ticket", "date=Création"]
    result = read_file("a.csv", f"Export Jira\n{FRENCH_JIRA}", column_map=parse_column_map(arguments))
    assert (result.errors, result.entries[1]["created_at"]) == ([], "2024-08-03T09:00:00")
    assert result.entries[0] == {
        "id": "OPS-1",
        "content": "La page est lente\n\nVu en prod.\n\nCorrigé.",
        "tags": ["web", "perf"],
        "created_at": "2024-01-12T15:05:00",
        "metadata": {"rapporteur": "qa", "source_description": "Depuis la mise à jour."},
    }


def test_nested_keys_are_mapped(read_file):
    arguments = ["id=key", "content=fields.summary", "content=fields.comments.body", "tags=fields.labels"]
    result = read_file("a.json", json.dumps({"issues": [NESTED]}), column_map=parse_column_map(arguments))
    assert result.entries == [
        {
            "id": "OPS-1",
            "content": "Slow\n\nOne\n\nTwo",
            "tags": ["a", "b"],
            "metadata": {"source_text": "Other", "fields": {"size": 3}},
        }
    ]


@pytest.mark.parametrize(
    ("text", "arguments", "expected_message"),
    [
        (FRENCH_JIRA, ["content"], "must be FIELD=COLUMN"),
        (FRENCH_JIRA, ["colour=Résumé"], "'colour' is not a field. The fields are: accessed_at, author"),
        (FRENCH_JIRA, ["content=Titre"], "no column 'Titre'.* The columns are: Résumé, Clé de ticket"),
        (FRENCH_JIRA, ["content=Résumé", "date=Rapporteur"], "fails in 7 of the first 7 records.*'qa'"),
        ("Nom,Ville\nA,Lyon\n", [], "--map content=COLUMN. The columns are: Nom, Ville."),
        (json.dumps(NESTED), ["content=fields.title"], "The columns are: key, text, fields.summary"),
    ],
    ids=["syntax", "field", "column", "dates", "no content", "nested key"],
)
def test_invalid_map_is_refused_and_not_stored(local, tmp_path, text, arguments, expected_message):
    with pytest.raises(InvalidParamsError, match=expected_message):
        load_file(local, write_files(tmp_path, {"data": text}) / "data", *arguments, tags=["a"])
    assert (local.list().entries, local.collections(action="list").collections) == ([], [])


def test_french_jira_fails_once_with_options_that_load_it(local, home, tmp_path):
    path = write_files(tmp_path, {"jira.csv": FRENCH_JIRA}) / "jira.csv"
    [error] = run_cli(home, "import", path, status=1).stderr.splitlines()
    assert "6 of the first 7 records have no content" in error
    assert local.list().entries == []
    assert load_file(local, path, *extract_arguments(error)).entries == {"created": 7}
    assert (
        local.get("OPS-1").content == "La page est lente\n\nDepuis la mise à jour.\n\nVu en prod.\n\nCorrigé."
    )
    assert load_file(local, path).entries == {"unchanged": 7}
    with pytest.raises(InvalidParamsError, match="have no content"):
        load_file(local, path, reset_options=True)


def test_summary_names_unsearchable_columns(local, home, tmp_path):
    text = (
        "Summary,Issue key,Description,Root cause,Created\nIt hangs,S-1,Twice.,The lock is held,2026-03-01\n"
    )
    path = write_files(tmp_path, {"jira.csv": text}) / "jira.csv"
    _, advice = run_cli(home, "import", path).stdout.splitlines()
    assert advice.startswith("Text columns that are not searchable: Root cause. ")
    report = load_file(local, path, *extract_arguments(advice))
    assert (report.entries, report.unsearchable_columns) == ({"updated": 1}, [])
    assert local.get("S-1").content == "It hangs\n\nTwice.\n\nThe lock is held"


def test_map_is_refused_for_notes(read_file):
    with pytest.raises(InvalidParamsError, match="--map requires a CSV"):
        read_file("a.md", "Soup.", column_map={"content": ["a"]})


def test_workbook_with_map_is_read_as_table(read_file):
    workbook = build_xlsx([["Host", "Purpose"], ["db1", "Bookings"], ["db2", "Reports"]])
    result = read_file("a.xlsx", workbook, column_map=parse_column_map(["id=Host", "content=Purpose"]))
    assert result.entries == [{"id": "db1", "content": "Bookings"}, {"id": "db2", "content": "Reports"}]
