"""Compares each function's deployed IAM policy with the calls that it makes on all code paths."""

import json
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple
from unittest.mock import patch

import pytest

from infra import template
from localstack.stack import TABLE_VARIABLES, create_dynamodb_client
from rickhouse.aws.dynamodb.chunk_store import ChunkStore
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS
from rickhouse.domain.index_queries import MAX_TIMESTAMP
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.note import NoteState
from rickhouse.domain.records import RelationChange
from rickhouse.settings import DEFAULT_MODEL
from tests.aws.builders import build_candidate, build_embedding, build_erasure, build_record, build_write

pytestmark = pytest.mark.stack

# Long enough for its vectors to be stored as chunks.
LONG_TEXT = "The cache evicts its oldest keys first. " * 500


class Access(NamedTuple):
    action: str
    # A table's logical id, a path on the domain, or a bucket and a key.
    resource: str
    # All partition keys of one request to the table. A single policy statement must allow all of them.
    partitions: frozenset[str] = frozenset({"*"})

    def includes(self, other):
        return all(map(fnmatchcase, other[:2], self[:2], strict=True)) and all(
            any(fnmatchcase(partition, allowed) for allowed in self.partitions)
            for partition in other.partitions
        )

    def split_by_partition(self):
        return {self._replace(partitions=frozenset({partition})) for partition in self.partitions}


def to_list(value):
    return value if isinstance(value, list) else [value]


def iter_policy_statements(deployment, function):
    iam, role = deployment.create_client("iam"), deployment.resources[f"{function}Role"]
    for name in iam.list_role_policies(RoleName=role)["PolicyNames"]:
        yield from iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"]["Statement"]
    for policy in iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]:
        # Skip the AWS managed policies that SAM attaches for logging and stream polling.
        if ":aws:policy/" not in policy["PolicyArn"]:
            version = iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId="v1")
            yield from version["PolicyVersion"]["Document"]["Statement"]


def get_leading_keys(statement):
    return frozenset(
        statement.get("Condition", {}).get("ForAllValues:StringLike", {}).get("dynamodb:LeadingKeys", "*")
    )


def get_granted_accesses(deployment, function) -> set[Access]:
    names = {f"table/{deployment.resources[table]}": table for table in TABLE_VARIABLES}
    domain = f"domain/{deployment.resources['Domain']}"
    return {
        Access(action, names.get(resource, resource.removeprefix(domain)), get_leading_keys(statement))
        for statement in iter_policy_statements(deployment, function)
        for action in to_list(statement["Action"])
        for resource in (arn.rpartition(":")[2] for arn in to_list(statement["Resource"]))
        # The Lambda service sends to the failure queue, and only an `openai:` model reads the secret.
        if action not in ("sqs:SendMessage", "secretsmanager:GetSecretValue")
    }


def iter_dynamodb_accesses(call):
    body = json.loads(call.body)
    if call.operation == "TransactWriteItems":
        requests = [
            (f"{kind}Item", request) for action in body["TransactItems"] for kind, request in action.items()
        ]
    elif call.operation == "BatchGetItem":
        tables = body["RequestItems"].items()
        requests = [
            (call.operation, {"TableName": name, "Key": key})
            for name, request in tables
            for key in request["Keys"]
        ]
    else:
        requests = [(call.operation, body)]
    partitions = defaultdict(set)
    for _, request in requests:
        key = request.get("Key") or request.get("Item") or {}
        partition = key.get("pk") or request.get("ExpressionAttributeValues", {}).get(":pk", {"S": ""})
        partitions[request["TableName"]].add(partition["S"])
    for operation, request in requests:
        table = request["TableName"]
        yield Access(f"dynamodb:{operation}", table.rpartition("-")[2], frozenset(partitions[table]))


@pytest.fixture
def recorded_accesses(functions, proxied_stack, push_model, tmp_path, monkeypatch) -> dict[str, set[Access]]:
    """The accesses made by each function, excluding the test's direct calls."""
    accesses, invoke = {}, functions.invoke

    def invoke_and_record(function, event):
        proxied_stack.dynamodb.pop_calls()
        proxied_stack.opensearch.pop_calls()
        proxied_stack.s3.pop_calls()
        # As on Lambda, each function has a separate temporary directory.
        (tmp_path / function).mkdir(exist_ok=True)
        functions.environment["TMPDIR"] = str(tmp_path / function)
        reply = invoke(function, event)
        function_accesses = accesses.setdefault(function, set())
        function_accesses.update(
            access for call in proxied_stack.dynamodb.calls for access in iter_dynamodb_accesses(call)
        )
        function_accesses.update(
            Access(f"es:ESHttp{call.method.title()}", call.path) for call in proxied_stack.opensearch.calls
        )
        function_accesses.update(
            Access(f"s3:{call.method.title()}Object", call.path[1:]) for call in proxied_stack.s3.calls
        )
        return reply

    # Without the bundled model, every function that embeds reads the bucket.
    push_model(DEFAULT_MODEL).check_returncode()
    del functions.environment["RICKHOUSE_MODELS_FOLDER"]
    functions.environment["RICKHOUSE_DAILY_BUDGET"] = "1000"
    monkeypatch.setattr(functions, "invoke", invoke_and_record)
    return accesses


def call_every_tool(call):
    fields = {"entry_type": "inbox", "author": "ada"}
    long_id = call("store", content=LONG_TEXT, output_mode="summary", **fields)["entry_id"]
    short_id = call("store", content=f"Caches evict keys, {long_id}.", **fields)["entry_id"]
    call("store_batch", entries=[{"content": "A batch.", "author": "ada"}])
    call("ingest_doc", text="A document.", author="ada")
    call("update", entry_id=long_id, content=LONG_TEXT + "Edited.")
    call("update", entry_id=long_id, tags=["cache"])
    call("get", entry_id=long_id)
    call("history", entry_id=long_id)
    call("list")
    call("status")
    link = call("relations", action="add", from_id=long_id, to_id=short_id, relation_type="link")
    call("relations", action="traverse", entry_id=long_id)
    call("relations", action="list_candidates")
    call("relations", action="suggest_links", limit=1)
    for ranking in ("semantic", "hybrid"):
        call("search", query=f"Caches evict keys, {long_id}.", limit=1, expand_graph=True, ranking=ranking)
    call("relations", action="remove", relation_id=link["relation_id"])
    call("find_similar", content="cache", dedup_action=True, conflict_check=True)
    call("find_similar", source_entry_ids=[long_id, short_id], exclude_linked=True)
    return long_id, short_id


def run_every_event_type(functions, long_id):
    store = functions.backend.store
    metadata_store = functions.backend.metadata_store
    # The upgrade creates this note's collection.
    note = NoteState(collection_id="legacy", collection="legacy", path="note.md")
    legacy = build_write(replace(build_record("note"), note=note))
    legacy.embeddings[DEFAULT_MODEL] = build_embedding(dimensions=384)
    store.write([[legacy]])
    metadata_store.swap_index_state(
        metadata_store.get_index_state(), metadata_store.get_index_state().model_copy(update={"format": 1})
    )
    # The sweep moves this event from the unsharded key of formats 1 and 2.
    create_dynamodb_client(functions.environment).put_item(
        TableName=functions.environment["RICKHOUSE_STATE_TABLE"],
        Item={"pk": {"S": "outbox"}, "sk": {"S": "note"}, "revision": {"N": "1"}, "failures": {"N": "0"}},
    )
    functions.run_sweep()
    poison = build_write(build_record("poison"))
    poison.embeddings[DEFAULT_MODEL] = build_embedding(dimensions=8)
    copy = build_record("copy", store.get_records([long_id])[long_id].entry.content)
    revision = next(store.iter_revisions(long_id, below=2))
    store.write([[poison], [replace(build_write(copy), revisions=[revision])]])
    functions.send_stream_records("copy")
    # Simulate an erasure that was interrupted before deleting its vector chunks.
    with patch.object(ChunkStore, "discard_before"):
        store.write([[build_erasure(copy)]])
    for _ in range(MAX_EVENT_ATTEMPTS):
        functions.send_stream_records("poison", "copy")
    functions.run_sweep()
    # Store valid vectors, so that a reindex can retry the failed event and complete.
    store.add_embeddings(DEFAULT_MODEL, [(poison.after, build_embedding(dimensions=384))])


def test_iam_policies_match_recorded_accesses(stack, functions, recorded_accesses):
    stack.deployment.run_index_setup(functions.invoke)
    for call in (functions.call, functions.call_tool):
        long_id, short_id = call_every_tool(call)
        functions.backend.store.write([[RelationChange(None, build_candidate(long_id, short_id, 0.9))]])
        call("find_similar", source_entry_id=long_id, threshold=0, accept_action="link")
        call("correct", wrong_entry_id=short_id, content="Caches expire keys.")
    stack.deployment.run_index_setup(functions.invoke)
    run_every_event_type(functions, long_id)
    functions.call("import", entries=[{"content": "Imported."}])
    functions.call("export")
    functions.call("collections", action="save", collection={"name": "notes"})
    functions.call("collections", action="list")
    progress = functions.call("redact", text="oldest keys")
    while progress["cursor"]:
        progress = functions.call("redact", text="oldest keys", cursor=progress["cursor"])
    # An erasure can requeue a sentence for conflict detection, and then tries to process that task.
    functions.backend.task_queue.put([JudgeTask("nobody", MAX_TIMESTAMP, 1)])
    functions.call("erase", entry_id=long_id)
    functions.try_call("erase", entry_id=long_id)
    progress = functions.call("reindex")
    while not progress["finished"]:
        progress = functions.call("reindex", generation=progress["generation"])

    assert recorded_accesses.keys() == template.get_functions().keys()
    missing, unused = {}, {}
    for function, accesses in recorded_accesses.items():
        grants = get_granted_accesses(stack.deployment, function)
        missing[function] = {
            access for access in accesses if not any(grant.includes(access) for grant in grants)
        }
        split_grants = set().union(*map(Access.split_by_partition, grants))
        split_accesses = set().union(*map(Access.split_by_partition, accesses))
        unused[function] = {grant for grant in split_grants if not any(map(grant.includes, split_accesses))}
    assert missing == unused == {function: set() for function in recorded_accesses}
