"""One bounded step of a rollback, which either plans changes or applies planned ones.

Planning writes nothing. Applying plans each change again, and commits it if its condition still holds.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rickhouse.domain import limits
from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.domain.records import EntryChange, RelationChange
from rickhouse.domain.timestamps import parse_time_bound, to_microseconds
from rickhouse.messages.rollback import RollbackCondition, RollbackReply, RollbackRequest, SkippedChange
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import queue_cleanup
from rickhouse.operations.entries.undo import ROLLBACK_ACTION_PREFIX
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, relation_writes, retry
from rickhouse.operations.rollback.decision_plans import build_decision_plan, build_skipped_decision
from rickhouse.operations.rollback.entry_plans import build_entry_plan
from rickhouse.operations.rollback.plan import Plan, PlannedChange, Selection, build_skipped_entry
from rickhouse.operations.rollback.scan import Cursor, iter_plans
from rickhouse.operations.sync import proposals

# A step starts no entry after this timeout, so that it ends within API Gateway's 29-second limit.
_STEP_SECONDS = 8.0
_STEP_REPLY_CHARACTERS = 256 * limits.KIB
# With four bytes per character, the action stays within `limits.MAX_NAME_BYTES`.
_MAX_ACTION_CHARACTERS = 200
_NOT_EXAMINED = (
    "Links that were added or removed, confirmed conflicts and reopened decisions do not record a writer. "
    "Links in an entry's text follow that text."
)


def run_rollback_step(context: Context, request: RollbackRequest) -> RollbackReply:
    """Run one step. The caller repeats the request with the reply's `cursor` until that is None."""
    deadline = time.monotonic() + _STEP_SECONDS
    since = parse_time_bound(request.since, request.timezone)
    selection, cursor = Selection(request.writer, to_microseconds(since)), _parse_cursor(request.cursor)
    context = replace(context, action=(ROLLBACK_ACTION_PREFIX + request.writer)[:_MAX_ACTION_CHARACTERS])
    reply = RollbackReply(
        writer=request.writer, since=since, changes=[], skipped=[], not_examined=_NOT_EXAMINED, cursor=None
    )
    if request.conditions is None:
        plans = iter_plans(context, selection, cursor)
    else:
        plans = _apply_changes(context, selection, request.conditions, cursor)
    reply_length = 0
    for plan in plans:
        if isinstance(plan, PlannedChange):
            reply.changes.append(plan.summary)
            reply_length += len(plan.summary.to_json())
        elif plan:
            reply.skipped.append(plan)
            reply_length += len(plan.to_json())
        if time.monotonic() > deadline or reply_length > _STEP_REPLY_CHARACTERS:
            reply.cursor = cursor.model_dump_json()
            return reply
    if request.conditions is None and not cursor.has_writes:
        raise NotFoundError(
            f"writer: {request.writer} has written nothing since {since.isoformat()}. "
            "`history` shows the name of each revision's writer, which can differ from the entry's author.",
            {"field": "writer"},
        )
    return reply


def _parse_cursor(text: str | None) -> Cursor:
    try:
        return Cursor.model_validate_json(text) if text else Cursor()
    except ValueError:
        raise InvalidParamsError("cursor must be the one that the previous step returned.") from None


def _apply_changes(
    context: Context, selection: Selection, conditions: Sequence[RollbackCondition], cursor: Cursor
) -> Iterator[Plan]:
    """Apply the changes from `cursor.offset` on, and advance `cursor` before yielding each outcome."""
    for condition in islice(conditions, cursor.offset, None):
        plan = _commit_change(context, selection, condition)
        if isinstance(plan, PlannedChange):
            _update_dependents(context, plan)
        cursor.offset += 1
        yield plan


@retry.retry_on_contention
def _commit_change(context: Context, selection: Selection, condition: RollbackCondition) -> Plan:
    """Plan the change again, and commit it if it has the same `condition`."""
    plan: Plan
    conflict: SkippedChange
    if pair_id := condition.relation_id:
        pair = relation_reads.get_relations_by_id(context, [pair_id]).get(pair_id)
        plan = build_decision_plan(context, pair, selection, is_applying=True) if pair else None
        conflict = build_skipped_decision(pair_id, "The decision has changed since the plan.")
    else:
        entry_id = min(condition.versions)
        record = entry_reads.get_records(context, [entry_id]).get(entry_id)
        conflict = build_skipped_entry(
            entry_id, "The entry has changed since the plan. Run the rollback again."
        )
        plan = build_entry_plan(context, record, selection) if record else conflict
    if not isinstance(plan, PlannedChange):
        return plan
    if dict(plan.summary.condition) != dict(condition):
        return conflict
    retry.raise_if_not_applied(entry_writes.embed_and_commit(context, [plan.transaction]))
    return plan


def _update_dependents(context: Context, plan: PlannedChange) -> None:
    """Update the proposals and review pairs that depend on the committed `plan`."""
    for change in plan.transaction:
        if isinstance(change, EntryChange) and change.before and change.after:
            proposals.restrict_proposals(context, change.before.entry, change.after.entry)
        elif isinstance(change, RelationChange) and change.after and change.after.is_pending:
            relation_writes.delete_linked_suggestions(context, [change.after])
            if change.after.origin in ("dedup", "suggestion"):
                # The rollback may have archived an entry of the reopened pair, or removed its sentence.
                queue_cleanup.delete_stale_candidates(context, [change.after])
