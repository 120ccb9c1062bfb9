"""Construction of new and updated `Entry` values from request fields. Nothing here writes to the store."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.timestamps import get_current_time, parse_instant
from rickhouse.messages.entry_fields import EntryInput
from rickhouse.messages.request import Request
from rickhouse.operations.context import Context
from rickhouse.operations.repository import scope

# The fields that callers edit. The others, such as `version` and `updated_at`, are derived.
EDITABLE_FIELDS = (
    "content", "entry_type", "source", "author", "project", "tags", "status", "verification", "metadata",
    "expires_at", "session_id",
)  # fmt: skip


def extract_entry_fields(request: Request, *, only_set: bool = False) -> dict[str, Any]:
    """Return the request's non-null values for `Entry` fields, with timestamps parsed."""
    fields = {
        name: parse_instant(value) if value and name.endswith("_at") else value
        for name, value in request
        if name in Entry.model_fields and (not only_set or name in request.model_fields_set)
    }
    return {name: value for name, value in fields.items() if value is not None}


def create_entry(context: Context, fields: Mapping[str, Any]) -> Entry:
    """Return version 1 of an entry with `fields` and defaults. Raise if its project is out of scope."""
    created_at = fields.get("created_at") or get_current_time()
    defaults: dict[str, Any] = {
        "id": str(uuid.uuid4()),
        "tags": [],
        "status": "active",
        "verification": "unverified",
        "created_at": created_at,
        "updated_at": created_at,
        "version": 1,
        "metadata": {},
        "created_by": context.caller.name,
        "last_modified_by": context.caller.name,
    }
    entry = Entry.model_validate(dict.fromkeys(Entry.model_fields) | defaults | dict(fields))
    entry.project = scope.resolve_project(context, (fields["project"] or "") if "project" in fields else None)
    # `commit_transactions` checks this too. Checking here fails only one item of a batch, before any
    # embedding.
    scope.require_project_access(context, entry.project)
    return entry


def update_entry_fields(context: Context, entry: Entry, fields: Mapping[str, Any]) -> Entry:
    """Return the next version of `entry`, with `fields` applied."""
    now = get_current_time()
    audit_fields = {"updated_at": now, "accessed_at": now, "last_modified_by": context.caller.name}
    updated_entry = entry.model_copy(update={**fields, **audit_fields, "version": entry.version + 1})
    updated_entry.project = updated_entry.project or None
    return updated_entry


def reject_reserved_tags(entry: Entry, existing_tags: Sequence[str] = ()) -> None:
    """Raise if an entry whose source is not `import` has a `kind` tag that is not in `existing_tags`."""
    reserved_tags = [tag for tag in entry.tags if tag.split("/")[0] == "kind" and tag not in existing_tags]
    if reserved_tags and entry.source != "import":
        raise InvalidParamsError(f"tags: {reserved_tags[0]} is reserved for entries whose source is import.")


def get_empty_values(names: Iterable[str]) -> dict[str, Any]:
    """Return the value that clears each field in `names`."""
    return {name: {"tags": [], "metadata": {}}.get(name) for name in names}


def replace_entry_content(context: Context, entry: Entry, content: str) -> Entry:
    """Return the next version of `entry` with `content`, validated as a request's content would be."""
    return update_entry_fields(context, entry, {"content": EntryInput.parse({"content": content}).content})
