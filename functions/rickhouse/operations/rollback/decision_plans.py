"""Planning the reopening of a writer's review decisions.

The versions that a decision wrote are undone with the writer's other versions, by `entry_plans.py`.
"""

from rickhouse.domain.records import ConditionCheck
from rickhouse.domain.relation import Relation
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.messages.rollback import RollbackChange, RollbackCondition, SkippedChange
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.review import decision_history
from rickhouse.operations.rollback.entry_plans import build_entry_plan
from rickhouse.operations.rollback.plan import Plan, PlannedChange, Selection


def build_decision_plan(context: Context, pair: Relation, selection: Selection, *, is_applying: bool) -> Plan:
    """Plan the reopening of `pair`, if its decision is selected.

    The versions that it wrote must be possible to undo or, with `is_applying`, be undone already.
    """
    ruling = pair.ruling
    if not ruling or ruling.by != selection.writer or to_microseconds(ruling.at) < selection.since:
        return None
    records = entry_reads.get_records(context, [pair.from_id, pair.to_id])
    has_endpoints = {pair.from_id, pair.to_id} <= records.keys()
    if not (has_endpoints and decision_history.is_decision_visible(context, pair, *records.values())):
        return None
    for effect in decision_history.find_effects(context, pair, *records.values()):
        entry_plan = build_entry_plan(context, effect.record, selection)
        if isinstance(entry_plan, SkippedChange) or (is_applying and entry_plan):
            return build_skipped_decision(pair.id, f"Its change to entry {effect.after.id} is not undone.")
    _, relation_changes = decision_history.build_reopening_changes(context, pair)
    summary = RollbackChange(
        condition=RollbackCondition(relation_id=pair.id, decided_at=ruling.at),
        entries=[],
        relations=[f"Undo the decision `{pair.decision}` on {pair.from_id} and {pair.to_id}."],
    )
    return PlannedChange(summary, [*relation_changes, *map(ConditionCheck, records.values())])


def build_skipped_decision(pair_id: str, reason: str) -> SkippedChange:
    return SkippedChange(id=pair_id, reason=reason, command="rickhouse review --decided")
