"""Export and import between stores."""

import random

import pytest

from rickhouse import Rickhouse
from rickhouse.importing import loader
from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord
from rickhouse.operations.sync import export_page
from tests.support.profiles import ProjectClient, create_scoped_client

TEXTS = [
    *(f"The upload limit is {size} megabytes." for size in (10, 20, 30, 40)),
    "The upload limit is 10 megabytes.\n",
    "ฐานข้อมูล\x00ล่ม 🎉\r\n",
    ' "Quoted" \\ and\u2028spaced ',
]


def generate_entries(store, rng):
    """Fill `store` with random entries, relations and review decisions."""
    project_client = ProjectClient(store)
    names = [f"e{number}" for number in range(10)]
    for name in names:
        optional_fields = {
            "tags": ["a/b", "ü"],
            "status": "archived",
            "verification": "verified",
            "expires_at": "2099-01-01T00:00:00.000001-08:00",
            "created_at": f"20{rng.randint(10, 25)}-01-01",
            "metadata": {
                "Title": [1.5, None],
                "links": "x",
                "related_entries": [project_client.get_id("e0")],
            },
            "session_id": "",
        }
        project_client.import_entries(
            **{name: {"content": rng.choice(TEXTS)} | dict(rng.sample(sorted(optional_fields.items()), 2))}
        )
    for _ in range(8):
        attributes = rng.choice(
            [{}, {"weight": -1.5, "valid_at": "2020-01-01", "metadata": {"origin": "dedup"}}]
        )
        project_client.add_relation(
            *rng.choices(names, k=2), rng.choice(["related", "blocks", "supersedes"]), **attributes
        )
    project_client.update_entry(rng.choice(names), content=rng.choice(TEXTS))
    for decision in ("reject", "related", "duplicate", "supersedes"):
        if pending := sorted(project_client.list_candidates().items()):
            store.relations("resolve_candidate", relation_id=rng.choice(pending)[1]["id"], decision=decision)


def export_lines(store):
    store.settle()
    return sorted(store.export(), key=lambda line: line["id"])


def import_lines(store, lines):
    return Loader(store).load(Source([SourceRecord("line", line) for line in lines]))


@pytest.mark.parametrize("seed", range(3))
def test_export_import_round_trip_is_lossless(profile, tmp_path, seed, monkeypatch):
    # A page size small enough to split one entry's links across pages.
    monkeypatch.setattr(export_page, "_EXPORT_PAGE_BYTES", 700)
    with (
        Rickhouse.open(tmp_path / "a") as first,
        profile.open_temporary_store() as second,
        Rickhouse.open(tmp_path / "b") as third,
    ):
        generate_entries(first, random.Random(seed))
        lines = export_lines(first)
        assert len(lines) == 10
        assert any(link["decision"] for line in lines for link in line["links"])
        for source, destination in ((first, second), (second, third)):
            assert import_lines(destination, export_lines(source)).succeeded
            assert export_lines(destination) == lines
        report = import_lines(second, lines)
        assert set(report.entries) == set(report.relations) == {"unchanged"}


def test_import_applies_defaults_and_stores_unknown_keys_in_metadata(project_client):
    line = {"content": "Otters hold hands.", "project": project_client.name, "colour": "brown"}
    first, second = (
        project_client.call("import", entries=[line], author="me")["entries"][0] for _ in range(2)
    )
    entry = project_client.call("get", entry_id=first["id"])
    assert (first["outcome"], second) == ("created", {"outcome": "unchanged", "id": first["id"]})
    assert (entry["entry_type"], entry["source"], entry["author"]) == ("inbox", "import", "me")
    assert entry["metadata"] == {"colour": "brown"}


def test_stores_that_exchange_exports_converge(profile, local):
    def read_versions(store):
        return [store.get("a", version=revision.version).content for revision in store.history("a").revisions]

    with profile.open_temporary_store() as other_store:
        local.import_batch(entries=[{"id": "a", "content": "A\nB\nC", "project": "web"}])
        local.update("a", content="A\nB\nC\n1")
        import_lines(other_store, backup := export_lines(local))
        for number in range(2, 14):
            local.update("a", content=f"A\nB\nC\n{number}", clear=["project"])
        assert import_lines(other_store, export_lines(local)).entries == {"updated": 1}
        assert (read_versions(other_store), other_store.get("a").project) == (read_versions(local), None)
        assert import_lines(other_store, backup).entries == {"unchanged": 1}

        local.update("a", content="a\nB\nC\n13")
        other_store.update("a", content="A\nB\nc\n13")
        assert import_lines(other_store, export_lines(local)).entries == {"merged": 1}
        other_store.update("a", content="A\nB\nc\n13")
        assert import_lines(other_store, export_lines(local)).entries == {"unchanged": 1}
        local.update("a", content="a\nB\nC\n14")
        assert import_lines(other_store, export_lines(local)).entries == {"merged": 1}
        assert import_lines(local, export_lines(other_store)).succeeded
        assert local.get("a").content == other_store.get("a").content == "A\nB\nc\n14"


def test_import_records_caller_when_line_claims_another_author(profile, local):
    local.import_batch(entries=[{"id": "exported", "content": "Otters.", "project": "web"}])
    with profile.open_temporary_store() as store:
        import_lines(
            create_scoped_client(store, "web"),
            [*export_lines(local), {"id": "handwritten", "content": "Jazz.", "created_by": "admin"}],
        )
        assert store.history("exported").revisions[0].carried_by == "bot"
        assert store.get("handwritten").created_by == "bot"


def test_invalid_revision_is_reported(local):
    local.import_batch(entries=[{"id": "a", "content": "One."}])
    local.update("a", content="Two.")
    [line] = export_lines(local)
    line["rickhouse"]["revisions"][0]["delta"]["fields"]["tags"] = 5
    report = import_lines(local, [line | {"id": "b"}])
    assert (report.entries, local.history("b").count) == ({"created": 1, "failed": 1}, 1)


def test_concurrent_batches_match_sequential_import(profile, monkeypatch):
    monkeypatch.setattr(loader, "_BATCH_ITEMS", 3)
    monkeypatch.setattr(profile.store.connection, "max_concurrent_batches", 4)
    project_client, diagnostics = ProjectClient(profile.store), []
    lines = []
    for n in range(8):
        linked_line = {
            "id": project_client.get_id(n),
            "content": f"Note {n}.",
            "links": [project_client.get_id(7 - n)],
        }
        lines += [linked_line, {"content": "The same line, in every batch."}, {"content": " "}]

    report = Loader(profile.store, diagnostics.append).load(
        Source(SourceRecord(f"line {n}", line) for n, line in enumerate(lines)), project=project_client.name
    )

    assert report.entries == {"created": 9, "unchanged": 7, "failed": 8}
    assert [diagnostic.location for diagnostic in diagnostics] == [f"line {n}" for n in range(2, 24, 3)]
    assert (report.relations.total(), report.dangling_links) == (8, 0)
    assert project_client.call("list", project=project_client.name)["total_count"] == 9
