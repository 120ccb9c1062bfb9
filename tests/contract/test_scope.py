"""Noninterference: out-of-scope projects have no observable effect on a scoped caller.

Two stores receive the same visible entries. One also receives hidden entries that have relations to them.
Every operation is then called with random arguments on both stores, and the replies must be equal.
"""

import json
import random
import re
import uuid
from itertools import count
from types import SimpleNamespace
from typing import get_args
from unittest.mock import patch

import pytest

from rickhouse import RickhouseError
from rickhouse.domain import limits
from rickhouse.domain.relation import derive_relation_id
from rickhouse.messages.graph_metrics import Metric
from rickhouse.messages.operation_table import OPERATIONS
from rickhouse.operations.repository import entry_factory
from tests.support.oauth import create_oauth_client
from tests.support.profiles import ProjectClient, assert_error, create_named_client, create_scoped_client

pytestmark = pytest.mark.slow

FACTS = [f"The {subject} limit is {size} a day." for subject in ("upload", "leave") for size in (10, 20, 30)]
VISIBLE_IDS, HIDDEN_IDS = [f"own{n}" for n in range(8)], [f"hid{n}" for n in range(8)]
SECRET = "zebrawood"
# The caller with an API token, and the writer of both the visible and the hidden entries.
WRITERS = ["bot", "importer"]
PROJECTS = ["web", "web", "ops", "hr"]
RELATION_TYPES = ["related", "supersedes", "duplicate"]
# A result reports its parent relation only if the expansion score exceeds its direct score.
SCORE_DEPENDENT_KEYS = ("score", "provenance", "depth", "parent_id", "relation_type", "direction")
NO_JUDGE_SETTINGS = {"judge": "off", "judge_in_background": False}


def build_collection(project):
    return {"name": "handbook", "options": {"": {"project": project}}}


def import_dataset(store, seed, *, include_hidden):
    """Import random entries and relations, and return the relation ids."""
    rng = random.Random(seed)
    lines = [
        {"id": id_, "content": rng.choice(FACTS), "created_at": f"2020-01-0{rng.randint(1, 3)}"}
        | (
            {"project": rng.choice(["web", "ops"])}
            if id_ in VISIBLE_IDS
            else {"project": rng.choice(["hr", "hr", None]), "tags": [SECRET], "author": SECRET}
        )
        for id_ in VISIBLE_IDS + HIDDEN_IDS
    ]
    # Dedup compares entries without a project against all projects, so they get unrelated content.
    lines = [line if line["project"] else line | {"content": f"Kite {line['id']}."} for line in lines]
    links = [
        dict(zip(("from_id", "to_id"), rng.sample(VISIBLE_IDS + HIDDEN_IDS, 2), strict=True))
        | {"relation_type": rng.choice(RELATION_TYPES), "review_status": rng.choice([None, None, "pending"])}
        for _ in range(60)
    ]
    importer = create_named_client(store, "importer")
    importer.import_batch(entries=lines if include_hidden else lines[: len(VISIBLE_IDS)], relations=links)
    if include_hidden:
        store.collections(action="save", collection=build_collection("hr"))
        store.collections(action="save", collection=build_collection("hr") | {"id": SECRET, "name": SECRET})
    store.settle()
    return [derive_relation_id(link["from_id"], link["to_id"], link["relation_type"]) for link in links]


def generate_requests(rng, relation_ids):
    """Return a list of random arguments per operation name. A missing operation fails the test."""
    choose = rng.choice
    entry_id, other_id, text = (
        choose(VISIBLE_IDS + HIDDEN_IDS),
        choose(VISIBLE_IDS + HIDDEN_IDS),
        choose(FACTS),
    )
    filters = choose([{}, {}, {"status": "any"}, {"project": ["hr", "web", None]}, {"tags": [SECRET]}])
    fields = {"project": choose(PROJECTS), "metadata": {"related_entries": [other_id]}, "author": "bot"}
    relation = {"from_id": entry_id, "to_id": other_id, "relation_type": choose(RELATION_TYPES)}
    decided_id = choose(relation_ids)
    selections = [{"writer": writer, "since": "2020-01-01"} for writer in WRITERS]
    conditions = [{"versions": {id_: version}} for id_ in (entry_id, other_id) for version in range(1, 6)]
    return {
        "search": [
            {"query": text, "limit": limit, "expand_graph": True, "expand_hops": 2, "ranking": ranking}
            | filters
            for limit, ranking in ((2, "semantic"), (200, "hybrid"))
        ]
        + [{"query": text, "output_mode": "passages", "ranking": "semantic", "limit": 200} | filters],
        "find_similar": [
            {"content": text, "dedup_action": True, "conflict_check": True, "threshold": 0} | filters,
            {"source_entry_id": entry_id, "exclude_linked": True, "accept_action": "link", "limit": 1},
            {"source_entry_ids": [entry_id, other_id], "threshold": 0, "output_mode": "summary"},
        ],
        "store": [{"content": text, "entry_type": "inbox", "include_conflict_prompt": True} | fields],
        "store_batch": [{"entries": [{"content": choose(["Jazz.", "Kites."]) + str(rng.random())} | fields]}],
        "get": [{"entry_id": entry_id, "include_archived": True}, {"entry_id": entry_id, "version": 1}],
        "update": [{"entry_id": entry_id, "content": text}, {"entry_id": other_id} | fields],
        "correct": [{"wrong_entry_id": entry_id, "content": f"Otters {rng.random()}"} | fields],
        "list": [
            filters | options
            for options in (
                {},
                {"output": "stats"},
                {"structural": ["orphans"]},
                *({"group_by": field} for field in ("tags", "author", "project")),
            )
        ],
        "relations": [
            {"action": "get", "entry_id": entry_id},
            {"action": "traverse", "entry_id": entry_id, "hops": 3},
            {"action": "suggest_links", "entry_id": entry_id},
            {"action": "suggest_links", "limit": 2},
            {"action": "list_candidates", "limit": 3},
            {"action": "list_candidates", "kind": "link"},
            {"action": "add"} | relation,
            {"action": "remove", "relation_id": choose(relation_ids)},
            {"action": "resolve_candidate", "relation_id": choose(relation_ids), "decision": "supersedes"},
            {"action": "resolve_candidate", "relation_id": decided_id, "decision": "related"},
            {"action": "list_decisions"},
            *({"action": "metrics", "metric": metric} for metric in get_args(Metric)),
            {"action": "metrics", "metric": "bridges", "scope": "ego", "entry_id": entry_id},
            {"action": "reconcile"},
            {"action": "undo", "relation_id": choose([decided_id, choose(relation_ids)])},
        ],
        "ingest_doc": [{"text": text, "external_id": "guide"} | fields],
        "status": [{}],
        "history": [filters | {"limit": 200}, {"entry_id": entry_id}]
        + [filters | selection | {"limit": 200} for selection in selections],
        "revert": [{"entry_id": entry_id}, {"entry_id": other_id, "undo_version": 2}],
        "rollback": selections + [selection | {"conditions": conditions} for selection in selections],
        "erase": [{"entry_id": entry_id}],
        "redact": [{"text": SECRET}, {"text": "limit is", "dry_run": True}],
        "import": [
            {"entries": [{"id": choose(VISIBLE_IDS), "content": text} | fields, {"content": text} | fields]},
            {"relations": [relation], "note_links": {entry_id: []}},
            {"gone": [other_id]},
        ],
        "collections": [
            {"action": "list"},
            {"action": "list_notes", "collection_id": SECRET},
            {"action": "save", "collection": build_collection(choose(PROJECTS))},
        ],
        "export": [{}],
        "reindex": [{}],
        "render": [{"markdown": text}],
        "compare": [{"before": text, "after": text}],
    }


def call_operation(store, name, arguments):
    """Return the reply of operation `name`, or its error envelope."""
    try:
        return store.call(name, **arguments)
    except RickhouseError as error:
        return json.loads(error.to_json())


def normalize_reply(value, *, include_scores):
    """Remove what differs between any two stores: generated ids, timestamps and list order."""
    if isinstance(value, dict):
        volatile_keys = {
            "uptime_seconds",
            "at",
            "date",
            "imported",
            "cursor",
            "conflict_prompt",
            # Its keys are generated ids.
            "versions",
            *(() if include_scores else SCORE_DEPENDENT_KEYS),
        }
        return {
            key: normalize_reply(item, include_scores=include_scores)
            for key, item in value.items()
            if key not in volatile_keys and not key.endswith("_at")
        }
    if isinstance(value, list):
        return sorted(
            (normalize_reply(item, include_scores=include_scores) for item in value), key=json.dumps
        )
    if isinstance(value, float):
        return round(value, 4)
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}", "ID", value) if isinstance(value, str) else value


def call_with_seeded_ids(caller, name, arguments, seed):
    """Give the new entries of both stores the same ids, because ties are ordered by id."""
    rng = random.Random(seed)
    seeded_uuid = SimpleNamespace(uuid4=lambda: uuid.UUID(int=rng.getrandbits(128), version=4))
    with patch.object(entry_factory, "uuid", seeded_uuid):
        return call_operation(caller, name, arguments)


def export_hidden_entries(store):
    return [
        line | {"links": sorted(line["links"], key=str)}
        for line in sorted(store.export(), key=lambda line: line["id"])
        if line["id"] in HIDDEN_IDS
    ]


@pytest.mark.parametrize(
    ("seed", "round_count", "credential"),
    [
        (0, 1, "api_token"),
        (6, 1, "oauth"),
        *(pytest.param(seed, 6, "api_token", marks=pytest.mark.soak) for seed in range(6)),
    ],
)
def test_hidden_project_does_not_affect_scoped_caller(profile, oidc_provider, seed, round_count, credential):
    rng, id_seeds = random.Random(seed), count()
    with (
        profile.open_temporary_store(**NO_JUDGE_SETTINGS) as full_store,
        profile.open_temporary_store(**NO_JUDGE_SETTINGS) as visible_store,
    ):
        relation_ids = import_dataset(full_store, seed, include_hidden=True)
        import_dataset(visible_store, seed, include_hidden=False)
        callers = [
            create_oauth_client(oidc_provider, store, ("admin", "web"), ("write", "ops"))
            if credential == "oauth"
            else create_scoped_client(store, "web", "ops")
            for store in (full_store, visible_store)
        ]
        for _ in range(round_count):
            for name in rng.sample(sorted(OPERATIONS), len(OPERATIONS)):
                for arguments in generate_requests(rng, relation_ids)[name]:
                    hidden_before = (
                        export_hidden_entries(full_store)
                        if OPERATIONS[name].required_role != "read"
                        else None
                    )
                    id_seed = next(id_seeds)
                    replies = [call_with_seeded_ids(caller, name, arguments, id_seed) for caller in callers]
                    full_store.settle()
                    visible_store.settle()
                    # Hybrid scores use store-wide IDF, which hidden entries affect.
                    include_scores = arguments.get("ranking") != "hybrid"
                    with_hidden, without_hidden = (
                        normalize_reply(reply, include_scores=include_scores) for reply in replies
                    )
                    assert with_hidden == without_hidden, (name, arguments)
                    assert '"parent_id": "hid' not in json.dumps(replies), (name, arguments)
                    # `erase` also deletes the entry's relations to entries in hidden projects.
                    if hidden_before is not None and name != "erase":
                        assert export_hidden_entries(full_store) == hidden_before, (name, arguments)
        assert [line["id"] for line in export_hidden_entries(full_store)] == HIDDEN_IDS


def test_read_grant_on_all_projects_does_not_extend_admin_grant(profile, oidc_provider):
    rng = random.Random(7)
    with profile.open_temporary_store(**NO_JUDGE_SETTINGS) as store:
        relation_ids = import_dataset(store, 7, include_hidden=True)
        caller = create_oauth_client(oidc_provider, store, ("read",), ("admin", "web", "ops"))
        read_only_entries = export_hidden_entries(store)
        assert export_hidden_entries(caller) == read_only_entries
        # `erase` also deletes the entry's relations to entries in other projects.
        for name in sorted(OPERATIONS.keys() - {"erase"}):
            for arguments in generate_requests(rng, relation_ids)[name]:
                call_operation(caller, name, arguments)
        for entry_id in HIDDEN_IDS:
            assert call_operation(caller, "erase", {"entry_id": entry_id})["code"] == "NOT_FOUND"
        assert export_hidden_entries(store) == read_only_entries


def test_scoped_caller_writes_only_in_scope_and_has_default_project(profile):
    with profile.open_temporary_store() as store:
        store.import_batch(entries=[{"id": "pay", "content": "Pay rises in May.", "project": "hr"}])
        web_client = create_scoped_client(store, "web")
        entry_id = web_client.store("Deploys are on Tuesdays.", entry_type="inbox", author="a").entry_id
        assert store.get(entry_id).project == "web"
        team_client = create_scoped_client(store, "web", "")
        note_id = team_client.store("Whose?", entry_type="inbox", author="a", project="").entry_id
        assert store.get(note_id).project == "web"
        assert team_client.update(note_id, clear=["project"]).project is None
        with assert_error("FORBIDDEN", message_contains="web"):
            web_client.update(entry_id, project="hr")
        with assert_error("FORBIDDEN", message_contains="web, ops"):
            create_scoped_client(store, "web", "ops").store("Which?", entry_type="inbox", author="a")
        lines = [
            {"id": "pay", "content": "Mine now."},
            {"content": "Fine."},
            {"content": "No.", "project": "hr"},
        ]
        assert [line.code for line in web_client.import_batch(entries=lines).entries] == [
            "NOT_FOUND",
            None,
            "FORBIDDEN",
        ]
        assert store.get("pay").content == "Pay rises in May."
        # The moved entry still has the id that `store` derives from this content.
        store.update(entry_id, project="hr")
        assert (
            web_client.store("Deploys are on Tuesdays.", entry_type="inbox", author="a").entry_id != entry_id
        )


def test_scoped_export_paginates_only_visible_entries(profile, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGE_SIZE", 3)
    with profile.open_temporary_store() as store:
        import_dataset(store, 0, include_hidden=True)
        assert (
            sorted(line["id"] for line in create_scoped_client(store, "web", "ops").export()) == VISIBLE_IDS
        )
        with assert_error(message_contains="cursor"):
            create_scoped_client(store, "web").export_page(cursor="31..")


def test_hidden_entries_do_not_displace_scoped_results(profile):
    with profile.open_temporary_store() as store:
        hidden_entries = [{"content": f"Otter {n} swims.", "project": f"hr{n}"} for n in range(450)]
        store.import_batch(
            entries=[*hidden_entries, {"id": "visible", "content": "Jazz in June.", "project": "web"}]
        )
        results = create_scoped_client(store, "web").call("search", query="otter")["results"]
        assert ProjectClient(store).get_names(results) == ["visible"]
