"""`reindex`: build a new index generation alongside the current one, then switch to it.

Each call runs one bounded step and stores its progress, so it fits API Gateway's timeout and a run resumes
after an interruption. The `build` phase indexes every record, while writes go to both generations. The
`clean` phase then deletes the old index and vectors.
"""

from bisect import bisect_right
from itertools import accumulate

from rickhouse.domain import limits
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.index_state import Generation, IndexState, ReindexProgress
from rickhouse.domain.records import Record
from rickhouse.messages.reindex import ReindexReply, ReindexRequest
from rickhouse.operations.context import Context, create_generation
from rickhouse.operations.repository import entry_reads, indexing, scope
from rickhouse.settings import resolve_model_name

_ENTRIES_PER_STEP = 200
# One CPU core embeds this many characters well within the timeout.
CHARACTERS_PER_STEP = 200_000


def prepare_index(context: Context) -> IndexState:
    """Create the index state and index of a new deployment, or update an existing index.

    If a non-empty store has lost its index with its OpenSearch domain, the index stays missing until a
    reindex, because an empty one would appear complete.
    """
    is_empty = not entry_reads.scan_records(context, None, 1)[0]
    for generation in context.index_state.generations:
        if is_empty or indexing.has_index(context, generation):
            indexing.create_index(context, generation)
    return context.index_state


def run_reindex_step(context: Context, request: ReindexRequest) -> ReindexReply:
    """Start or resume a reindex, or run the next step of the one that `request.generation` identifies."""
    scope.require_full_access(context)
    before, progress = context.index_state, context.index_state.reindexing
    target = _get_target(before)
    model = resolve_model_name(request.model) if request.model else target.model
    if request.generation not in (None, target.id):
        raise InvalidParamsError("generation: another reindex has taken over from this one.")
    if request.generation is None and not (
        progress and model == target.model and indexing.has_index(context, target)
    ):
        after = _start_reindex(context, model)
    elif progress:
        after = (
            _build_next_page(context, progress)
            if progress.phase == "build"
            else _clean_next_page(context, progress)
        )
    else:
        after = before
    metadata_store = context.backend.metadata_store
    state = after if metadata_store.swap_index_state(before, after) else metadata_store.get_index_state()
    assert state
    target = _get_target(state)
    # The compare-and-swap failed and the stored state has a different target generation, so start over.
    if target != _get_target(after):
        return run_reindex_step(context.without_cache(), request)
    latest_progress = state.reindexing or progress
    return ReindexReply(
        generation=target.id,
        model=target.model,
        entries_done=latest_progress.done if latest_progress else 0,
        finished=state.reindexing is None,
    )


def _get_target(state: IndexState) -> Generation:
    return state.reindexing.target if state.reindexing else state.current


def _start_reindex(context: Context, model: str) -> IndexState:
    target = create_generation(model)
    indexing.create_index(context, target)
    context.backend.outbox.retry_failed()
    return context.index_state.model_copy(update={"reindexing": ReindexProgress(target=target)})


def scan_step_records(context: Context, cursor: str | None) -> tuple[list[Record], str | None]:
    """Return as many records after `cursor` as one step can embed, and the next cursor."""
    records, next_cursor = entry_reads.scan_records(context, cursor, _ENTRIES_PER_STEP)
    cumulative_sizes = list(accumulate(len(record.entry.content) for record in records))
    record_count = max(bisect_right(cumulative_sizes, CHARACTERS_PER_STEP), 1)
    if record_count < len(records):
        return entry_reads.scan_records(context, cursor, record_count)
    return records, next_cursor


def _build_next_page(context: Context, progress: ReindexProgress) -> IndexState:
    """Index the next page of records. After the last page, make the target the current generation."""
    records, cursor = scan_step_records(context, progress.cursor)
    indexing.index_records(context, progress.target, records, {})
    progress_fields = {
        "cursor": cursor,
        "done": progress.done + len(records),
        "phase": "build" if cursor else "clean",
    }
    current = context.generation if cursor else progress.target
    return context.index_state.model_copy(
        update={"current": current, "reindexing": progress.model_copy(update=progress_fields)}
    )


def _clean_next_page(context: Context, progress: ReindexProgress) -> IndexState:
    """Drop the old indexes and the next page's old vectors. After the last page, end the reindex."""
    if progress.cursor is None:
        indexing.drop_other_indexes(context, progress.target)
    records, cursor = entry_reads.scan_records(context, progress.cursor, limits.MAX_PAGE_SIZE)
    indexing.drop_other_vectors(context, records, progress.target)
    remaining = progress.model_copy(update={"cursor": cursor}) if cursor else None
    return context.index_state.model_copy(update={"reindexing": remaining})
