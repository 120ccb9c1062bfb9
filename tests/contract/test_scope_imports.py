"""No sequence of imports, edits and decisions shows one project's text to a token for another.

Every text contains the marker of the project that it was written for. A write that moves an entry to another
project replaces the whole text, so a marker outside its project is always a leak.
"""

import json
import random
from contextlib import suppress
from itertools import count

import pytest

from rickhouse.domain.errors import ForbiddenError
from tests.contract.test_scope import NO_JUDGE_SETTINGS, call_operation
from tests.importing.helpers import import_path, write_files
from tests.support.profiles import create_scoped_client

pytestmark = pytest.mark.slow

MARKERS = {"web": "sandalwood", "hr": "zebrawood"}
KEYS = ("upload", "leave")


class Workload:
    def __init__(self, store, directory, seed):
        self.store, self.directory, self.random, self.counter = store, directory, random.Random(seed), count()
        self.tokens = {project: create_scoped_client(store, project) for project in MARKERS}

    def build_text(self, project):
        return "\n\n".join(f"The {MARKERS[project]} {key} limit is {next(self.counter)}." for key in KEYS)

    def choose_caller(self, project):
        return self.random.choice([self.store, self.store, self.tokens[project]])

    def import_rows(self, project):
        """Both projects use the same file and row ids. The project is in each row, or an import option."""
        fields, options = self.random.choice([({"project": project}, {}), ({}, {"project": project})])
        rows = [{"id": id_, "content": self.build_text(project)} | fields for id_ in (1, "policy")]
        write_files(self.directory, {"rows.jsonl": "\n".join(map(json.dumps, rows))})
        import_path(self.choose_caller(project), self.directory / "rows.jsonl", **options)

    def import_shared_path(self, project):
        """Both projects use the same paths. `downloads` is only imported file by file."""
        name = self.random.choice(["checkout", "checkout", "downloads"])
        directory = write_files(self.directory / name, {"policy.md": self.build_text(project)})
        path = directory if name == "checkout" else directory / "policy.md"
        import_path(self.choose_caller(project), path, project=project, tags=[MARKERS[project]])

    def import_front_matter(self, project):
        text = f"---\nproject: {project}\n---\n{self.build_text(project)}"
        import_path(self.store, write_files(self.directory / "wiki", {"policy.md": text}))

    def update_entries(self, project):
        """Edit one line of each entry, so that the next import creates a proposal."""
        for entry in self.store.list(project=project, status="active", output_mode="full").entries:
            line = f"The {MARKERS[project]} leave limit is {next(self.counter)}."
            self.store.update(entry.id, content=entry.content.rpartition("\n\n")[0] + "\n\n" + line)

    def move_entry(self, project):
        if entries := self.store.list(status="active", output_mode="full").entries:
            entry = self.random.choice(sorted(entries, key=lambda entry: entry.content))
            self.store.update(entry.id, project=project, content=self.build_text(project), clear=["tags"])

    def resolve_proposals(self, project):
        caller = self.choose_caller(project)
        for pair in caller.relations("list_candidates", kind="conflict").candidates:
            decision = self.random.choice(["accept", "accept", "reject", "related"])
            call_operation(
                caller,
                "relations",
                {"action": "resolve_candidate", "relation_id": pair.id, "decision": decision},
            )

    def undo_decisions(self, project):
        caller = self.choose_caller(project)
        for pair in self.store.relations("list_decisions").candidates:
            reply = call_operation(caller, "relations", {"action": "undo", "relation_id": pair.id})
            if caller is not self.store:
                assert_no_foreign_marker(project, reply, "undo")

    def run_step(self):
        imports = [self.import_rows, self.import_shared_path, self.import_front_matter]
        edits = [self.update_entries, self.update_entries, self.move_entry]
        action = self.random.choice([*imports, *imports, *edits, self.resolve_proposals, self.undo_decisions])
        project = self.random.choice(list(MARKERS))
        with suppress(ForbiddenError):
            action(project)
        self.store.settle(judge=False)
        return f"{action.__name__}({project})"


def assert_no_foreign_marker(project, reply, context):
    text = json.dumps(reply, default=str)

    for marker in {*MARKERS.values()} - {MARKERS[project]}:
        index = text.find(marker)
        assert index < 0, f"{text[max(index - 200, 0) : index + 200]}\n{context}"


def build_read_requests(store):
    """Yield (operation, arguments) with ids from the whole store, including out-of-scope ids."""
    yield "search", {"query": "leave limit", "output_mode": "passages", "status": "any", "limit": 50}
    yield "list", {"output_mode": "full", "status": "any", "limit": 500}
    yield "history", {"limit": 200}
    yield "export", {}
    yield "relations", {"action": "list_candidates"}
    yield "relations", {"action": "list_decisions"}
    yield "collections", {"action": "list"}
    for collection in store.collections(action="list").collections:
        yield "collections", {"action": "list_notes", "collection_id": collection.id}
    for entry in store.list(output_mode="full", status="any", limit=500).entries:
        yield "history", {"entry_id": entry.id}
        for version in {1, max(entry.version - 1, 1)}:
            yield "get", {"entry_id": entry.id, "version": version, "include_archived": True}


@pytest.mark.parametrize(
    ("seed", "step_count"),
    [(0, 20), *(pytest.param(seed, 60, marks=pytest.mark.soak) for seed in range(9))],
)
def test_random_workload_leaks_no_text_between_projects(profile, tmp_path, seed, step_count):
    with profile.open_temporary_store(**NO_JUDGE_SETTINGS) as store:
        workload, steps = Workload(store, tmp_path, seed), []
        for _ in range(step_count):
            steps.append(workload.run_step())
            for name, arguments in list(build_read_requests(store)):
                for project, token in workload.tokens.items():
                    reply = call_operation(token, name, arguments)
                    assert reply.get("code") != "INVALID_PARAMS", reply
                    assert_no_foreign_marker(project, reply, f"{project}: {name} {arguments} after {steps}")
        for project, token in workload.tokens.items():
            assert MARKERS[project] in json.dumps(token.call("export"))


def test_proposal_does_not_export_merge_base_from_another_project(profile):
    with profile.open_temporary_store(**NO_JUDGE_SETTINGS) as store:
        store.import_batch(entries=[{"id": "a", "content": "Zebrawood.", "project": "hr"}], source="rows")
        store.update("a", content="Oak.", project="web")
        store.import_batch(entries=[{"id": "a", "content": "Elm.", "project": "web"}], source="rows")
        exported = json.dumps(create_scoped_client(store, "web").call("export"))
        assert ("Elm" in exported, "Zebrawood" in exported) == (True, False)


def test_import_conflicts_when_row_no_longer_specifies_entry_project(profile):
    with profile.open_temporary_store(**NO_JUDGE_SETTINGS) as store:
        options = {"source": "rows", "project": "hr"}
        store.import_batch(entries=[{"id": "a", "content": "Oak.", "project": "web"}], **options)
        [result] = store.import_batch(entries=[{"id": "a", "content": "Zebrawood."}], **options).entries
        assert (result.outcome, store.get("a").content) == ("conflict", "Oak.")
