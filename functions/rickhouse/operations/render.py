"""`render` and `compare`: stateless operations that the web page uses."""

from rickhouse.domain.diff import DiffSegment
from rickhouse.domain.entry import Entry
from rickhouse.messages.render import (
    CompareReply,
    CompareRequest,
    RenderReply,
    RenderRequest,
    TagVersions,
)
from rickhouse.operations.context import Context
from rickhouse.operations.sync.three_way_merge import merge_fields
from rickhouse.text.diff_layout import build_diff
from rickhouse.text.merge import merge_texts
from rickhouse.text.references import build_name_key, extract_link_keys, extract_self_link_targets
from rickhouse.text.word_diff import align_texts


def render_markdown(_: Context, request: RenderRequest) -> RenderReply:
    """Render `request.markdown` as sanitized HTML, and derive its title and the link targets it matches."""
    from rickhouse.text.rendering import render_html

    entry = Entry.model_construct(id="", content=request.markdown, metadata=request.metadata)
    link_keys = extract_link_keys(entry)
    return RenderReply(
        html=render_html(request.markdown),
        title=entry.title,
        self_link_targets=extract_self_link_targets(entry),
        matched_names=[name for name in request.names if build_name_key(name) in link_keys],
    )


def handle_compare(_: Context, request: CompareRequest) -> CompareReply:
    """Diff `before` and `after`, and merge them if their common ancestor is specified."""
    reply = CompareReply()
    if request.diff:
        reply.diff = build_diff(request.before, request.after, request.diff)
    else:
        runs = align_texts(request.before, request.after)
        reply.runs = [DiffSegment(before=old, after=new, differs=differs) for old, new, differs in runs]
    if request.base is not None:
        merge = merge_texts(request.base, request.before, request.after)
        reply.merged, reply.conflict_lines = merge.union, list(merge.conflict_lines)
    if request.tags:
        reply.merged_tags = _merge_tags(request.tags)
    return reply


def _merge_tags(versions: TagVersions) -> list[str]:
    """Apply the three-way merge that imports use. The tags of `after` come first."""
    base, ours, theirs = (
        Entry.model_construct(tags=tags) for tags in (versions.base, versions.after, versions.before)
    )
    changes, _ = merge_fields(base, ours, theirs, ["tags"])
    return list(changes.get("tags", versions.after))
