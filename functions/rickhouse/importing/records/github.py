"""GitHub issues, pull requests and comments, as `gh --json` prints them and as the REST API returns them."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from rickhouse.importing.field_mapping import resolve_field_name
from rickhouse.importing.records.parts import split_record
from rickhouse.importing.source_types import Diagnostic, SourceRecord

_URL = re.compile(
    r"https?://(?P<host>[^/]+)/(?P<owner>[\w-]+)/(?P<repository>[\w.-]+)/(?:issues|pull)/(?P<number>\d+)"
    r"(?:#(?P<comment>(?:issuecomment-|discussion_r|pullrequestreview-)\d+))?"
)
# Without a URL, a record is an issue only if it has no keys but these, which `gh --json` offers.
_GH_KEY = re.compile(
    r"id|number|title|body|state|stateReason|author|assignees|labels|milestone|comments|commentsCount|closed"
    r"|(created|updated|closed|merged)At|reactionGroups|project(Cards|Items)|is[A-Z]\w+|reviews"
    r"|(base|head)RefName|reviewDecision|repository"
)
# The only keys that GitHub writes and that also name an entry field.
_SHARED_KEY = re.compile(r"id|title|body|author|labels|type|_links|(created|updated|published)(At|_at)")
_NO_URL_WARNING = (
    "has no url, so its repository is unknown: its number does not identify it, and another export may "
    "duplicate it. Add url to the fields of gh --json."
)
_NO_COMMENTS_WARNING = (
    "has comments that this listing only counts, as may other issues. Import the listing "
    "repos/OWNER/REPO/issues/comments too, or use gh issue list --json with comments."
)


def _get_name(value: object) -> object:
    """Reduce a user, label or milestone object to its name."""
    if not isinstance(value, dict):
        return value
    # GitHub shows a deleted account as ghost.
    return value.get("login") or value.get("name") or value.get("title") or "ghost"


_Name = Annotated[str, BeforeValidator(_get_name)]


class _Comment(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    body: str | None = None
    author: _Name | None = Field(None, validation_alias=AliasChoices("author", "user"))
    created_at: str | None = Field(
        None, validation_alias=AliasChoices("createdAt", "created_at", "submittedAt", "submitted_at")
    )
    updated_at: str | None = Field(None, validation_alias=AliasChoices("updatedAt", "updated_at"))

    @property
    def text(self) -> str:
        return (self.body or "").replace("\r\n", "\n").strip()


class _Issue(_Comment):
    id: str | None = None
    title: str = ""
    number: int | None = None
    state: str | None = None
    labels: list[_Name] | None = None
    assignees: list[_Name] | None = None
    milestone: _Name | None = None
    # A count in the REST API.
    comments: list[_Comment] | int | None = None
    reviews: list[_Comment] | None = None
    closed_at: str | None = Field(None, validation_alias=AliasChoices("closedAt", "closed_at"))
    merged_at: str | None = Field(
        None, validation_alias=AliasChoices("mergedAt", "merged_at", AliasPath("pull_request", "merged_at"))
    )


def convert_records(items: Iterable[SourceRecord | Diagnostic]) -> Iterator[SourceRecord | Diagnostic]:
    """Convert the records of GitHub to entry fields, and pass all other items through."""
    seen_urls, warnings = set[str](), set[str]()
    for item in items:
        if isinstance(item, Diagnostic):
            yield item
            continue
        url = _URL.fullmatch(str(item.fields.get("html_url") or item.fields.get("url")))
        if not _is_github_record(item.fields, url):
            yield item
            continue
        try:
            issue = _Issue.model_validate(item.fields)
        except ValidationError as error:
            first_error = error.errors()[0]
            yield Diagnostic(item.location, f"has an invalid {first_error['loc'][0]}: {first_error['msg']}.")
            continue
        # Pages overlap if an issue is opened while they are fetched.
        if url and url[0] in seen_urls:
            continue
        seen_urls.update([url[0]] if url else [])
        has_comment_count = isinstance(issue.comments, int) and issue.comments > 0
        for message, applies in {_NO_URL_WARNING: not url, _NO_COMMENTS_WARNING: has_comment_count}.items():
            if applies and message not in warnings:
                warnings.add(message)
                yield Diagnostic(item.location, message, is_warning=True)
        yield from _convert_record(item, issue, url)


def _convert_record(item: SourceRecord, issue: _Issue, url: re.Match[str] | None) -> Iterator[SourceRecord]:
    if not (url or "id" in item.fields or _has_name_objects(item.fields)) and issue.text:
        # Its id is derived from its fields, so a conversion would duplicate an earlier import.
        yield item
    elif not (url and url["comment"]):
        yield from split_record(item.location, _build_issue_fields(issue, url))
    elif issue.text:
        yield from split_record(item.location, _build_comment_fields(issue, url))


def _is_github_record(record: dict[str, Any], url: re.Match[str] | None) -> bool:
    """A bookmark of an issue also has its URL and title, but has keys that GitHub never writes."""
    if any(resolve_field_name(key)[0] and not _SHARED_KEY.fullmatch(key) for key in record):
        return False
    if "id" in record and not re.match(
        r"I_|PR_|MD|IC_|PRRC?_" + (r"|\d+$" if url else ""), str(record["id"])
    ):
        return False
    if url and "node_id" in record:
        return "title" in record or bool(url["comment"])
    if "title" not in record:
        return False
    if url and str(record.get("number")) == url["number"]:
        return True
    has_evidence = url or type(record.get("number")) is int or _has_name_objects(record)
    other_keys = (key for key in record if not (_GH_KEY.fullmatch(key) or (url and key == "url")))
    return bool(has_evidence) and not (type(record.get("id")) is int or any(other_keys))


def _has_name_objects(record: dict[str, Any]) -> bool:
    """Whether the author or a label is an object, which a generic record may not have."""
    names = [record.get("author"), *(labels if isinstance(labels := record.get("labels"), list) else ())]
    return any(isinstance(name, dict) for name in names)


def _get_sections(issue: _Issue) -> dict[str, bool]:
    """Return whether each text field in the export has text. A positive comment count omits the text."""
    sections = {"body": bool(issue.text)} if "body" in issue.model_fields_set else {}
    comments = [] if issue.comments == 0 else issue.comments
    for name, posts in {"comments": comments, "reviews": issue.reviews}.items():
        if isinstance(posts, list):
            sections[name] = any(post.text for post in posts)
    return sections


def _derive_issue_id(url: re.Match[str]) -> str:
    """An owner's name has no dot, so the ids of two repositories never coincide."""
    return f"{url['host'].removesuffix('.com')}-{url['owner']}.{url['repository']}-{url['number']}".lower()


def _format_repository(url: re.Match[str]) -> str:
    return f"{url['owner']}/{url['repository']}"


def _format_comment(comment: _Comment) -> str:
    date = f" ({comment.created_at.partition('T')[0]})" if comment.created_at else ""
    return f"**{comment.author or 'ghost'}**{date}: {comment.text}"


def _build_issue_fields(issue: _Issue, url: re.Match[str] | None) -> dict[str, Any]:
    comments = [*(issue.comments if isinstance(issue.comments, list) else ()), *(issue.reviews or ())]
    comments.sort(key=lambda comment: comment.created_at or "")
    paragraphs = [f"# {issue.title}", issue.text, *(_format_comment(item) for item in comments if item.text)]
    # A tag has no empty segment.
    tags = ("/".join(filter(str.strip, label.lstrip("# ").split("/"))) for label in issue.labels or ())
    fields = {
        "id": _derive_issue_id(url) if url else issue.id,
        "content": "\n\n".join(filter(None, paragraphs)),
        "tags": None if issue.labels is None else list(filter(None, tags)),
    }
    metadata = {
        "title": issue.title,
        "number": int(url["number"]) if url else issue.number,
        "external_id": url and f"{_format_repository(url)}#{url['number']}",
        "state": "merged" if issue.merged_at else issue.state and issue.state.lower(),
        "assignees": issue.assignees or None,
        "milestone": issue.milestone,
        "closed_at": issue.closed_at,
        "source_sections": _get_sections(issue),
    }
    return _add_common_fields(fields, metadata, issue, url)


def _build_comment_fields(comment: _Comment, url: re.Match[str]) -> dict[str, Any]:
    issue_id = _derive_issue_id(url)
    fields = {"id": f"{issue_id}-{url['comment']}", "content": _format_comment(comment), "links": [issue_id]}
    metadata = {
        "title": f"Comment on {_format_repository(url)}#{url['number']}",
        "number": int(url["number"]),
    }
    return _add_common_fields(fields, metadata, comment, url)


def _add_common_fields(
    fields: dict[str, Any], metadata: dict[str, Any], post: _Comment, url: re.Match[str] | None
) -> dict[str, Any]:
    """Null fields are omitted, so that an export with fewer fields does not clear the stored ones."""
    metadata = metadata | ({"url": url[0], "repo": _format_repository(url)} if url else {})
    fields = fields | {
        "entry_type": "github",
        "author": post.author,
        "created_at": post.created_at,
        "updated_at": post.updated_at,
        "metadata": {key: value for key, value in metadata.items() if value is not None},
    }
    return {name: value for name, value in fields.items() if value is not None}
