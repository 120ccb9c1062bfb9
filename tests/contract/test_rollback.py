"""`rollback` and `revert(undo_version=...)`: undoing some versions and keeping the others."""

import random
import uuid

import pytest

from rickhouse import Rickhouse
from rickhouse.domain.timestamps import get_current_time
from rickhouse.operations.maintenance import redact
from rickhouse.operations.maintenance.tokens import create_token
from rickhouse.operations.rollback import steps
from tests.support.profiles import ProjectClient, assert_error, create_named_client

LINES = ["Otters hold hands.", "Jazz plays in June.", "Tides follow the moon.", "Kites need wind."]
TEXT = "\n".join(LINES)
SECRET = "hunter2-zebrawood"


class Team:
    """Clients of one store for the writers `bot`, `alice` and `admin`."""

    def __init__(self, store):
        self.store = store
        self.bot, self.alice, self.admin = (
            create_named_client(store, name) for name in ("bot", "alice", "admin")
        )
        self.since = get_timestamp()

    def run_rollback(self, writer="bot", since=None, **arguments):
        return self.admin.rollback(writer, since or self.since, **arguments)

    def get_entry(self, entry_id):
        return self.admin.get(entry_id, include_archived=True)

    def get_links(self, entry_id):
        relations = self.admin.relations("get", entry_id=entry_id).relations
        return [(relation.from_id, relation.relation_type) for relation in relations]


@pytest.fixture(scope="module")
def shared_store(profile):
    with profile.open_temporary_store(judge="off", judge_in_background=False) as store:
        yield store


@pytest.fixture
def team(shared_store):
    return Team(shared_store)


def get_timestamp():
    return get_current_time().isoformat()


def create_entry(client, content=TEXT, **fields):
    entry_id = uuid.uuid4().hex
    client.import_batch(entries=[{"id": entry_id, "content": content, "project": entry_id} | fields])
    return entry_id


def replace_text(client, entry_id, old, new):
    return client.update(entry_id, content=client.get(entry_id).content.replace(old, new))


def get_counts(reply):
    return len(reply.changes), len(reply.skipped)


def test_rollback_keeps_interleaved_edits_and_is_idempotent_and_reversible(team):
    entry_id = create_entry(team.alice, tags=["a"], metadata={"owner": "x"})
    team.bot.update(entry_id, content=TEXT.replace("June", "May"), tags=["spam"], metadata={"owner": "y"})
    team.alice.update(entry_id, tags=["spam", "b"], metadata={"owner": "y", "level": 1})
    replace_text(team.alice, entry_id, "Kites", "Sails")
    damaged = replace_text(team.bot, entry_id, "May", "March")

    [change] = team.run_rollback(dry_run=True).changes
    assert "-Jazz plays in March.\n+Jazz plays in June." in change.entries[0].diff
    assert team.get_entry(entry_id) == damaged

    assert get_counts(team.run_rollback()) == (1, 0)
    restored = team.get_entry(entry_id)
    assert restored.content == TEXT.replace("Kites", "Sails")
    assert (set(restored.tags), restored.metadata) == ({"a", "b"}, {"owner": "x", "level": 1})
    assert team.admin.history(entry_id).revisions[0].action == "rollback of bot"
    assert get_counts(team.run_rollback()) == (0, 0)

    assert get_counts(team.run_rollback("admin")) == (1, 0)
    assert team.get_entry(entry_id).content == damaged.content
    assert get_counts(team.run_rollback("admin")) == (0, 0)
    assert get_counts(team.run_rollback()) == (1, 0)
    assert team.get_entry(entry_id).content == restored.content


@pytest.mark.parametrize(
    ("bot_fields", "alice_fields", "field_name"),
    [
        ({"content": TEXT.replace("June", "May")}, {"content": TEXT.replace("June", "July")}, "content"),
        ({"metadata": {"owner": "y"}}, {"metadata": {"owner": "z"}}, "metadata.owner"),
    ],
)
def test_overlapping_edit_leaves_whole_entry_unchanged(team, bot_fields, alice_fields, field_name):
    entry_id = create_entry(team.alice)
    team.bot.update(entry_id, tags=["spam"], **bot_fields)
    edited = team.alice.update(entry_id, **alice_fields)
    [skipped] = team.run_rollback().skipped
    assert f"version 3 by alice in {field_name}" in skipped.reason
    assert skipped.command == f"rickhouse history -- {entry_id}"
    assert team.get_entry(entry_id) == edited


def test_second_rollback_keeps_reapplied_edit(team):
    entry_id = create_entry(team.alice)
    replace_text(team.bot, entry_id, "June", "May")
    team.run_rollback()
    replace_text(team.alice, entry_id, "June", "May")
    assert get_counts(team.run_rollback()) == (0, 0)


def test_second_rollback_can_start_earlier(team):
    entry_id = create_entry(team.alice)
    replace_text(team.bot, entry_id, "June", "May")
    later = get_timestamp()
    replace_text(team.bot, entry_id, "May", "March")
    team.run_rollback(since=later)
    assert "May" in team.get_entry(entry_id).content
    team.run_rollback()
    assert team.get_entry(entry_id).content == TEXT


def test_rollback_archives_created_entries_and_restores_archived_ones(team, monkeypatch):
    monkeypatch.setattr(steps, "_STEP_SECONDS", 0)
    created_id, edited_id, archived_id = map(create_entry, (team.bot, team.bot, team.alice))
    replace_text(team.alice, edited_id, "June", "May")
    team.bot.update(archived_id, status="archived")
    assert team.admin.rollback_step(writer="bot", since=team.since).cursor
    reply = team.run_rollback()
    assert (len(reply.changes), [skipped.id for skipped in reply.skipped]) == (2, [edited_id])
    statuses = [team.get_entry(entry_id).status for entry_id in (created_id, edited_id, archived_id)]
    assert statuses == ["archived", "active", "active"]


def test_plan_is_not_applied_to_entry_that_changed_since(team):
    entry_id = create_entry(team.alice)
    replace_text(team.bot, entry_id, "June", "May")
    plan = team.run_rollback(dry_run=True)
    edited = replace_text(team.bot, entry_id, "Kites", "Sails")
    unplanned_id = create_entry(team.bot)
    [skipped] = team.admin.apply_rollback(plan).skipped
    assert "changed since the plan" in skipped.reason
    assert (team.get_entry(entry_id), team.get_entry(unplanned_id).status) == (edited, "active")


def test_corrections_are_undone_and_redone_with_their_links(team):
    entry_id = create_entry(team.alice)
    first_id = team.bot.correct(entry_id, TEXT + " One.").correction_entry_id
    second_id = team.bot.correct(first_id, TEXT + " Two.").correction_entry_id
    assert get_counts(team.run_rollback()) == (1, 0)
    assert [team.get_entry(id_).status for id_ in (entry_id, second_id)] == ["active", "archived"]
    assert team.get_links(first_id) == []
    assert get_counts(team.run_rollback()) == (0, 0)
    team.run_rollback("admin")
    assert [team.get_entry(id_).status for id_ in (entry_id, second_id)] == ["archived", "active"]
    assert set(team.get_links(first_id)) == {(first_id, "corrects"), (second_id, "corrects")}


@pytest.mark.parametrize("operation", ["update", "correct"])
def test_rollback_skips_edited_correction(team, operation):
    entry_id = create_entry(team.alice)
    correction_id = team.bot.correct(entry_id, TEXT + " One.").correction_entry_id
    getattr(team.alice, operation)(correction_id, content=TEXT + " Two.")
    assert get_counts(team.run_rollback()) == (0, 1)
    assert team.get_entry(entry_id).status == "archived"


def create_pending_pair(team, newer_writer):
    project = uuid.uuid4().hex
    older_id = create_entry(team.alice, "The upload limit is 30 megabytes.", project=project)
    newer_id = create_entry(newer_writer, "The upload limit is 60 megabytes.", project=project)
    team.store.settle()
    [pair] = team.admin.relations("list_candidates", entry_id=older_id).candidates
    return pair.id, older_id, newer_id


@pytest.mark.parametrize(("newer_writer", "pending_count"), [("alice", 1), ("bot", 0)])
def test_decision_is_reopened_if_its_pair_is_still_valid(team, newer_writer, pending_count):
    pair_id, older_id, newer_id = create_pending_pair(team, getattr(team, newer_writer))
    team.bot.relations("resolve_candidate", relation_id=pair_id, decision="supersedes", keep=newer_id)
    assert not team.run_rollback().skipped
    assert (team.get_entry(older_id).status, team.get_links(older_id)) == ("active", [])
    assert team.admin.relations("list_candidates", entry_id=older_id).count == pending_count
    assert team.admin.relations("list_decisions", entry_id=older_id).count == 0


def test_decision_stays_if_its_version_cannot_be_undone(team):
    pair_id, older_id, newer_id = create_pending_pair(team, team.alice)
    team.bot.relations("resolve_candidate", relation_id=pair_id, decision="supersedes", keep=newer_id)
    plan = team.run_rollback(dry_run=True)
    team.alice.update(older_id, tags=["reviewed"])
    assert [skipped.id for skipped in team.admin.apply_rollback(plan).skipped] == [older_id, pair_id]
    assert team.admin.relations("list_decisions", entry_id=older_id).count == 1


def test_rollback_does_not_restore_redacted_text(team):
    entry_id = create_entry(team.alice, f"The key is {SECRET}.")
    team.bot.update(entry_id, content="Nothing.")
    team.admin.redact(SECRET)
    team.run_rollback()
    assert team.get_entry(entry_id).content == "The key is [redacted]."


def test_erasures_and_redactions_are_listed(team, monkeypatch):
    monkeypatch.setattr(steps, "_STEP_SECONDS", 0)
    create_entry(team.alice, f"The key is {SECRET}.")
    team.bot.erase(create_entry(team.alice))
    team.bot.redact(SECRET)
    reply = team.run_rollback()
    assert [skipped.reason.split()[0] for skipped in reply.skipped] == ["`redact`", "`erase`"]
    assert (reply.changes, SECRET in reply.to_json()) == ([], False)


def test_rollback_does_not_restore_text_of_interrupted_redaction(team, monkeypatch):
    entry_id = create_entry(team.alice, f"The key is {SECRET}.")
    for number in range(70):
        team.bot.update(entry_id, metadata={"number": number})
    monkeypatch.setattr(redact, "_STEP_SECONDS", 0)
    create_named_client(team.store, "admin", (entry_id,)).redact_step(text=SECRET)
    assert SECRET in team.admin.get(entry_id, version=1).content
    assert get_counts(team.run_rollback()) == (0, 1)
    assert SECRET not in team.get_entry(entry_id).content
    team.admin.erase(entry_id)


def test_rollback_does_not_restore_text_that_scoped_redaction_skipped(team):
    entry_id = create_entry(team.alice, f"The key is {SECRET}.", project="hr")
    team.bot.update(entry_id, project="web")
    create_named_client(team.store, "web-admin", ("web",)).redact(SECRET)
    [skipped] = team.run_rollback().skipped
    assert "redaction" in skipped.reason
    assert SECRET not in team.get_entry(entry_id).content


def test_rollback_moves_no_text_to_new_readers(team):
    moved_id, extended_id, shortened_id = (create_entry(team.alice, project="hr") for _ in range(3))
    team.bot.update(moved_id, project="web")
    team.bot.update(extended_id, project="web")
    replace_text(team.alice, extended_id, "June", "a month that only web knows")
    team.bot.update(shortened_id, content=LINES[0])
    team.alice.update(shortened_id, project="web")

    scoped_reply = create_named_client(team.store, "web-admin", ("web",)).rollback("bot", team.since)
    assert {skipped.id for skipped in scoped_reply.skipped} == {moved_id, extended_id}
    assert (scoped_reply.changes, "hr" in scoped_reply.to_json()) == ([], False)

    assert {skipped.id for skipped in team.run_rollback().skipped} == {extended_id, shortened_id}
    assert team.get_entry(moved_id).project == "hr"


def test_reimport_merges_with_rolled_back_entry(team):
    entry_id = create_entry(team.alice)

    def import_text(client, content):
        return client.import_batch(entries=[{"id": entry_id, "content": content}]).entries[0].outcome

    team.bot.update(entry_id, content="Spam.")
    team.run_rollback()
    assert import_text(team.alice, TEXT.replace("Kites", "Sails")) == "updated"
    bad_text = TEXT.replace("Kites", "Sails").replace("June", "May")
    import_text(team.bot, bad_text)
    team.run_rollback()
    assert import_text(team.alice, bad_text) == "unchanged"
    assert import_text(team.alice, bad_text.replace("Otters", "Seals")) == "merged"
    assert team.get_entry(entry_id).content == TEXT.replace("Kites", "Sails").replace("Otters", "Seals")


def export_entry(client, entry_id):
    """Return the entry's export line, in the form that `import_batch` accepts."""
    line = next(line for line in client.export() if line["id"] == entry_id)
    del line["links"], line["rickhouse"]["revisions"]
    return line


def test_rollback_restores_creation_fields_that_export_replaced(team):
    original = team.get_entry(create_entry(team.alice))
    line = export_entry(team.bot, original.id)
    line["rickhouse"]["lineage"] = [line["rickhouse"]["written"]["at"]]
    line["rickhouse"]["written"]["at"] = get_timestamp()
    line |= {"version": 2, "created_at": "2001-01-01T00:00:00Z", "created_by": "eve"}
    team.bot.import_batch(entries=[line])
    assert team.get_entry(original.id).created_by == "eve"

    [change] = team.run_rollback().changes
    assert '+created_by: "alice"' in change.entries[0].diff
    restored = team.get_entry(original.id)
    assert (restored.created_at, restored.created_by) == (original.created_at, "alice")
    assert get_counts(team.run_rollback()) == (0, 0)


def test_rollback_archives_entry_imported_with_format_1_write_info(team):
    line = export_entry(team.bot, create_entry(team.alice)) | {"id": uuid.uuid4().hex, "version": 4}
    line["rickhouse"]["written"]["action"] = "unknown"
    team.bot.import_batch(entries=[line])
    assert get_counts(team.run_rollback()) == (1, 0)
    assert team.get_entry(line["id"]).status == "archived"


def test_invalid_arguments_name_their_field(team):
    with assert_error("NOT_FOUND", message_contains="writer: nobody has written nothing"):
        team.run_rollback("nobody")
    for arguments in ({"since": "soon"}, {"cursor": "x"}, {"conditions": [{}]}, {"writer": ""}):
        with assert_error(message_contains=next(iter(arguments))):
            team.admin.call("rollback", **{"writer": "bot", "since": "1h"} | arguments)


def test_revert_undoes_single_version(team):
    entry_id = create_entry(team.alice)
    for old, new in (("June", "May"), ("Kites", "Sails"), ("Sails", "Gliders")):
        replace_text(team.alice, entry_id, old, new)
    with assert_error("CONFLICT", message_contains="overlaps version 4 by alice"):
        team.alice.revert(entry_id, undo_version=3)
    with assert_error("CONFLICT", message_contains="expected_version"):
        team.alice.revert(entry_id, undo_version=2, expected_version=3)
    with assert_error("NOT_FOUND", message_contains="no version 9"):
        team.alice.revert(entry_id, undo_version=9)
    with assert_error(message_contains="not both"):
        team.alice.revert(entry_id, 1, undo_version=2)
    entry = team.alice.revert(entry_id, undo_version=2, expected_version=4)
    assert entry.content == TEXT.replace("Kites", "Gliders")
    with assert_error("CONFLICT", message_contains="no change that remains"):
        team.alice.revert(entry_id, undo_version=2)


def test_rollback_over_http(profile):
    project_client, writer, since = ProjectClient(profile.store), uuid.uuid4().hex, get_timestamp()
    project_client.import_entries(a=TEXT)
    entry_id = project_client.get_id("a")
    with Rickhouse.connect(profile.url, create_token(profile.metadata_store, writer, "write")) as bot:
        bot.update(entry_id, content="Spam.")
        with assert_error("FORBIDDEN"):
            bot.rollback(writer, since)
    with Rickhouse.connect(profile.url, profile.token) as admin:
        assert get_counts(admin.rollback(writer, since)) == (1, 0)
        assert admin.get(entry_id).content == TEXT


def build_fields(values):
    """Return an entry's fields for the model `values`, which has a number per line and per metadata key."""
    return {
        "content": "\n".join(f"{line[:-1]} {values[line]}." for line in LINES),
        "metadata": {key: values[key] for key in ("owner", "level")},
    }


@pytest.mark.parametrize("seed", range(3))
def test_rollback_matches_model(team, seed):
    """Each key gets the last value that alice wrote, unless she overwrote a value of the bot."""
    rng, models = random.Random(seed), {}
    for _ in range(8):
        values = dict.fromkeys([*LINES, "owner", "level"], 0)
        expected_values, has_overlap = dict(values), False
        entry_id = create_entry(team.alice, **build_fields(values))
        for number in range(1, rng.randint(3, 8)):
            key, client = rng.choice(list(values)), rng.choice([team.bot, team.alice])
            if client is team.alice:
                has_overlap |= values[key] != expected_values[key]
                expected_values[key] = number
            values[key] = number
            client.update(entry_id, **build_fields(values))
        models[entry_id] = values, values if has_overlap else expected_values, has_overlap

    def get_fields(entry_id):
        return team.get_entry(entry_id).model_dump(include={"content", "metadata"})

    skipped_ids = {skipped.id for skipped in team.run_rollback().skipped}
    assert team.run_rollback().changes == []
    for entry_id, (_, expected_values, has_overlap) in models.items():
        assert (get_fields(entry_id), entry_id in skipped_ids) == (build_fields(expected_values), has_overlap)
    team.run_rollback("admin")
    for entry_id, (values, *_) in models.items():
        assert get_fields(entry_id) == build_fields(values)
