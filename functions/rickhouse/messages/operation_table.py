"""The operation table: the source of the MCP tools, HTTP routes, OpenAPI, clients and reference docs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rickhouse.domain.auth import Role
from rickhouse.domain.entry import Entry
from rickhouse.domain.message import Message
from rickhouse.messages.collections import CollectionsReply, CollectionsRequest
from rickhouse.messages.edit import (
    CorrectReply,
    CorrectRequest,
    EntryRequest,
    EraseReply,
    GetReply,
    GetRequest,
    RevertRequest,
    UpdateRequest,
)
from rickhouse.messages.export_page import ExportReply, ExportRequest
from rickhouse.messages.find_similar import SimilarReply, SimilarRequest
from rickhouse.messages.history import HistoryReply, HistoryRequest
from rickhouse.messages.import_batch import ImportReply, ImportRequest
from rickhouse.messages.ingest_doc import DocumentReply, DocumentRequest
from rickhouse.messages.list_entries import ListReply, ListRequest
from rickhouse.messages.redact import RedactReply, RedactRequest
from rickhouse.messages.reindex import ReindexReply, ReindexRequest
from rickhouse.messages.relations import RelationsReply, RelationsRequest
from rickhouse.messages.render import CompareReply, CompareRequest, RenderReply, RenderRequest
from rickhouse.messages.request import Request
from rickhouse.messages.rollback import RollbackReply, RollbackRequest
from rickhouse.messages.search import SearchReply, SearchRequest
from rickhouse.messages.status import StatusReply, StatusRequest
from rickhouse.messages.store import BatchReply, BatchRequest, StoreReply, StoreRequest

TOOL_PREFIX = "distillery_"
# The Lambda function that serves an operation's HTTP route.
LambdaFunctionName = Literal["search", "find_similar", "entries"]


@dataclass(frozen=True)
class Operation:
    name: str
    request: type[Request]
    reply: type[Message]
    # `module:function` under `rickhouse.operations`, imported on first use so that start-up stays short.
    implementation: str
    route: str
    description: str
    # The minimum role, or a function that derives it from the request if only some requests write.
    required_role: Role | Callable[[Any], Role] = "read"
    is_tool: bool = True
    # For a tool, whether some request can overwrite, archive or remove data, instead of only adding it.
    is_destructive: bool = False
    function: LambdaFunctionName = "entries"

    @property
    def method(self) -> str:
        return self.route.split()[0]

    @property
    def path(self) -> str:
        return self.route.split()[1]

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PATCH")


_OPERATION_TABLE = (
    Operation(
        "search", SearchRequest, SearchReply, "search.search:search_entries", "POST /search",
        "Search the team's knowledge by meaning. To answer a question, use output_mode=passages: "
        "it returns the most relevant passages, with headings and lines.",
        function="search",
    ),
    Operation(
        "find_similar", SimilarRequest, SimilarReply, "search.find_similar:find_similar",
        "POST /find-similar",
        "Find entries similar to a text or to stored entries, by cosine. Use it before storing, to detect "
        "duplicates and conflicts, or to find missing links.",
        required_role=lambda request: "write" if request.accept_action else "read", function="find_similar",
    ),
    Operation(
        "store", StoreRequest, StoreReply, "entries.store:store_entry", "POST /entries",
        "Store an entry. Only an exact duplicate is skipped; otherwise the reply lists near-duplicates and "
        "their differences.",
        required_role="write",
    ),
    Operation(
        "store_batch", BatchRequest, BatchReply, "entries.store:store_batch", "POST /batches",
        "Store up to 500 entries. Each succeeds or fails independently; dedup runs asynchronously.",
        required_role="write",
    ),
    Operation(
        "get", GetRequest, GetReply, "entries.get:get_entry", "GET /entries/{entry_id}",
        "Read all or part of an entry, at its current or an earlier version.",
    ),
    Operation(
        "update", UpdateRequest, Entry, "entries.update:update_entry", "PATCH /entries/{entry_id}",
        "Update, archive or restore an entry. `tags` and `metadata` are replaced, not merged. Pass "
        "`expected_version` to avoid overwriting a concurrent edit.",
        required_role="write", is_destructive=True,
    ),
    Operation(
        "correct", CorrectRequest, CorrectReply, "entries.update:correct_entry", "POST /corrections",
        "Archive an incorrect entry, and store the corrected text as a new entry linked to it. "
        "Omitted fields are inherited.",
        required_role="write", is_destructive=True,
    ),
    Operation(
        "history", HistoryRequest, HistoryReply, "entries.history:list_revisions", "GET /history",
        "List an entry's revisions, newest first, with who changed what. With no id, list what changed in "
        "the store: each entry's latest five revisions.",
    ),
    Operation(
        "revert", RevertRequest, Entry, "entries.update:revert_entry", "POST /reversions",
        "Restore an earlier version of an entry, or undo one version's change, as a new version.",
        required_role="write", is_tool=False,
    ),
    Operation(
        "list", ListRequest, ListReply, "search.list_entries:list_entries", "GET /entries",
        "List entries by filters, newest first and unranked, or count them by group.",
    ),
    Operation(
        "relations", RelationsRequest, RelationsReply, "relations:handle_relations",
        "POST /relations",
        "Add, get, remove or traverse links between entries, and review candidate duplicates and "
        "conflicts (`list_candidates`, then `resolve_candidate`; `list_decisions`, `undo`). "
        "`suggest_links` finds missing links, `metrics` analyses the graph, `reconcile` rebuilds text links.",
        required_role=lambda request: "write" if request.writes else "read", is_destructive=True,
    ),
    Operation(
        "ingest_doc", DocumentRequest, DocumentReply, "sync.ingest_doc:import_document", "POST /documents",
        "Store a long document as linked chunks. Sending the same `external_id` and project again "
        "updates it.",
        required_role="write", is_destructive=True,
    ),
    Operation(
        "status", StatusRequest, StatusReply, "maintenance.status:get_status", "GET /status",
        "Report the store's size, its embedding model, and whether its index is up to date.",
    ),
    Operation(
        "erase", EntryRequest, EraseReply, "maintenance.erase:erase_entry", "DELETE /entries/{entry_id}",
        "Permanently delete an entry, with its history, vectors, relations, proposals and later parts.",
        required_role="admin", is_tool=False,
    ),
    Operation(
        "redact", RedactRequest, RedactReply, "maintenance.redact:redact_text", "POST /redactions",
        "Run one step of replacing a string in every entry and revision. Repeat with the reply's `cursor` "
        "until it is null.",
        required_role="admin", is_tool=False,
    ),
    Operation(
        "rollback", RollbackRequest, RollbackReply, "rollback.steps:run_rollback_step", "POST /rollbacks",
        "Run one step of undoing a writer's changes: plan them or, with `conditions`, apply the plan. "
        "Repeat with the reply's `cursor` until it is null.",
        required_role="admin", is_tool=False,
    ),
    Operation(
        "import", ImportRequest, ImportReply, "sync.import_batch:import_batch", "POST /import",
        "Import one batch of entries and relations, with their ids and dates. Idempotent.",
        required_role="write", is_tool=False,
    ),
    Operation(
        "collections", CollectionsRequest, CollectionsReply, "sync.collections:handle_collections",
        "POST /collections",
        "List import collections or one collection's notes, or save a collection's options.",
        required_role=lambda request: "write" if request.action == "save" else "read", is_tool=False,
    ),
    Operation(
        "export", ExportRequest, ExportReply, "sync.export_page:export_page", "GET /export",
        "Read one page of the whole store. An entry whose links or revisions overflow a page is repeated "
        "at the start of the next page, with the remaining ones.",
        is_tool=False,
    ),
    Operation(
        "reindex", ReindexRequest, ReindexReply, "maintenance.reindex:run_reindex_step", "POST /reindex",
        "Run one step of rebuilding the index. Repeat with the reply's `generation` until `finished`.",
        required_role="admin", is_tool=False,
    ),
    Operation(
        "render", RenderRequest, RenderReply, "render:render_markdown", "POST /render",
        "Render Markdown as HTML, without the input's raw HTML tags, scripts or images.",
        is_tool=False,
    ),
    Operation(
        "compare", CompareRequest, CompareReply, "render:handle_compare", "POST /compare",
        "Diff two texts into equal and changed segments.",
        is_tool=False,
    ),
)  # fmt: skip

OPERATIONS = {operation.name: operation for operation in _OPERATION_TABLE}
TOOLS = {TOOL_PREFIX + operation.name: operation for operation in _OPERATION_TABLE if operation.is_tool}
