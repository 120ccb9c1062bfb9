"""Stores written by released versions: SQLite files, or DynamoDB items and OpenSearch documents.

The data in `released/` is never regenerated, because later code would not write the same format.
"""

import base64
import gzip
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from rickhouse.domain.auth import Caller, Scope
from rickhouse.operations.maintenance.tokens import authenticate
from tests.importing.helpers import write_files

DATA_DIRECTORY = Path(__file__).parents[1] / "released"


@dataclass(frozen=True)
class ReleasedStore:
    """In every method, `environment` holds the variables that name a store, and so selects the profile."""

    format_version: int

    @property
    def directory(self):
        return DATA_DIRECTORY / f"format-{self.format_version}"

    def _read_file(self, name):
        return gzip.decompress((self.directory / f"{name}.gz").read_bytes())

    def read_expected(self, environment):
        """Return what the release reported about the store: its export (`lines`) and its `tokens`.

        Format 1 adds `notes`. Format 2 adds `ids` (entry ids by name), `history`, `candidates`, `decisions`,
        `judge_tasks`, `token_records`, `document` and `sources`.
        """
        profile_name = "embedded" if "RICKHOUSE_HOME" in environment else "aws"
        return json.loads(self._read_file("expected.json"))[profile_name]

    def restore_store(self, environment):
        if "RICKHOUSE_HOME" in environment:
            self._restore_embedded(Path(environment["RICKHOUSE_HOME"]))
        else:
            self._restore_aws(environment)
        return environment

    def _restore_embedded(self, home):
        index_names = [f"index/{path.stem}" for path in self.directory.glob("index/*.gz")]
        write_files(home, {name: self._read_file(name) for name in ("rickhouse.db", *index_names)})

    def _restore_aws(self, environment):
        from localstack.stack import create_dynamodb_client, create_stack_backend

        def decode_binary(value):
            return {"B": base64.b64decode(value["B"])} if value.keys() == {"B"} else value

        saved = json.loads(self._read_file("aws.json"), object_hook=decode_binary)
        client = create_dynamodb_client(environment)
        for variable, items in saved["tables"].items():
            for item in items:
                client.put_item(TableName=environment[variable], Item=item)
        backend = create_stack_backend(environment)
        alias = backend.index._get_alias(backend.metadata_store.get_index_state().current)
        backend.index._domain.request("PUT", f"/{alias}_data", saved["index"] | {"aliases": {alias: {}}})
        backend.index._domain.index(alias, saved["documents"])

    def restore_source(self, environment, name, parent_directory):
        """Recreate `sources[name]` under `parent_directory`, with its commit ids and uncommitted files."""
        source = self.read_expected(environment)["sources"][name]
        directory = write_files(parent_directory / name, source["files"])
        if history := source.get("git"):
            run_git(directory, "init", "--initial-branch=main", "--object-format=sha1")
            run_git(directory, "fast-import", standard_input=history["fast_export"].encode())
            run_git(directory, "read-tree", "HEAD")
            assert run_git(directory, "rev-parse", "HEAD") == history["head"]
        return directory

    def assert_intact(self, store, environment):
        """Assert that `store` has all the recorded data. Fields added by a later format are ignored."""
        expected = self.read_expected(environment)
        self._assert_export(store, expected["lines"])
        self._assert_tokens(store, expected)
        assert store.search("where are sessions kept?").results[0].entry.title == "Cache"
        if self.format_version == 1:
            assert store.find_similar(source_entry_id="long", threshold=0).count
            return
        ids = expected["ids"]
        assert store.find_similar(source_entry_id=ids["logbook"], threshold=0).count
        assert store.search("sourdough", ranking="hybrid").results[0].entry.id == ids["recipes"]
        for entry_id, revisions in expected["history"].items():
            assert_contains(store.call("history", entry_id=entry_id)["revisions"], revisions, entry_id)
        for name in ("candidates", "decisions"):
            pairs = store.call("relations", action=f"list_{name}")["candidates"]
            # These are computed on each read, by the current release's rules.
            for pair in expected[name]:
                del pair["archivable"]
                for side in ("from_entry", "to_entry"):
                    pair[side].pop("rewording", None)
            assert_contains(pairs, expected[name], name)

    def _assert_export(self, store, expected_lines):
        lines = index_by_id(store.export())
        assert lines.keys() == index_by_id(expected_lines).keys()
        for entry_id, expected_line in index_by_id(expected_lines).items():
            line, expected_links = lines[entry_id], index_by_id(expected_line["links"])
            # The upgrade adds this key to the notes that differ from their files.
            line["metadata"].pop("source_digest", None)
            for name in expected_line.keys() - {"links", "rickhouse"}:
                assert line[name] == expected_line[name], f"{entry_id}.{name}"
            assert_contains(line["rickhouse"], expected_line.get("rickhouse", {}), f"{entry_id}.rickhouse")
            links = index_by_id(line["links"])
            assert links.keys() == expected_links.keys(), entry_id
            for link_id, link in links.items():
                if self.format_version == 1:
                    # Format 1 kept a relation's state in `metadata`, and named the origin `text` `notes`.
                    link |= {"origin": "notes"} if link["origin"] == "text" else {}
                    expected_state = expected_links[link_id]["metadata"] or {}
                    assert expected_state.items() <= (link | (link["metadata"] or {})).items()
                else:
                    assert_contains(link, expected_links[link_id], f"{entry_id}.links.{link_id}")

    def _assert_tokens(self, store, expected):
        metadata_store = store.connection.context.backend.metadata_store
        if self.format_version == 1:
            callers = [Caller(name, "admin" if name == "writer" else "read") for name in expected["tokens"]]
        else:
            records = expected["token_records"]
            tokens = {token.name: token.model_dump(mode="json") for token in metadata_store.list_tokens()}
            assert tokens.keys() == {record["name"] for record in records}
            assert_contains(tokens, {record["name"]: record for record in records}, "tokens")
            callers = [Caller(record["name"], record["role"], Scope(**record["scope"])) for record in records]
        for caller in callers:
            assert authenticate(metadata_store, f"Bearer {expected['tokens'][caller.name]}") == caller


FORMAT_1, FORMAT_2 = ReleasedStore(1), ReleasedStore(2)


def put_unsharded_event(environment, event):
    """Queue `event` in DynamoDB under the key that formats 1 and 2 used."""
    from localstack.stack import create_dynamodb_client

    key = {"pk": {"S": "outbox"}, "sk": {"S": event.entry_id}}
    item = key | {"revision": {"N": str(event.tick)}, "failures": {"N": str(event.failure_count)}}
    create_dynamodb_client(environment).put_item(TableName=environment["RICKHOUSE_STATE_TABLE"], Item=item)


def migrate_queues(environment, should_continue=lambda: True):
    """Run the first step of the sweep, which only the AWS profile has."""
    if "RICKHOUSE_HOME" not in environment:
        from rickhouse.aws.maintenance import create_maintenance

        with patch.dict(os.environ, environment):
            create_maintenance().migrate_queues(should_continue)


def index_by_id(records):
    return {record["id"]: record for record in records}


def assert_contains(actual, expected, path):
    """Assert that `actual` equals `expected`, except for additional dictionary keys at any depth."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        assert expected.keys() <= actual.keys(), f"{path} lacks {expected.keys() - actual.keys()}"
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list):
        assert len(actual) == len(expected), f"{path} has {len(actual)} items, expected {len(expected)}"
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, f"{path} is {actual!r}, expected {expected!r}"


def run_git(directory, *arguments, standard_input=b""):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    output = subprocess.check_output(
        ["git", *arguments], cwd=directory, env=environment, input=standard_input
    )
    return output.decode().strip()
