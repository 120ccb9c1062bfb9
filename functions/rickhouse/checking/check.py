"""Running a check: reading the files, and combining the findings of each kind."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pathspec import GitIgnoreSpec
from platformdirs import user_cache_path
from pydantic import TypeAdapter

from rickhouse.checking import cache
from rickhouse.checking.base_tree import BaseTree, read_base_tree
from rickhouse.checking.broken_links import LinkResolver, find_broken_links
from rickhouse.checking.file_list import FileList
from rickhouse.checking.findings import KINDS, CheckReport, Finding
from rickhouse.checking.pages import Page, load_pages
from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.domain.hashing import hash_values
from rickhouse.importing.notes.directory_scan import NoteFile, find_notes
from rickhouse.importing.notes.git_history import find_work_tree
from rickhouse.settings import DEFAULT_MODEL, Settings, resolve_model_name
from rickhouse.text.references import is_note

if TYPE_CHECKING:
    from rickhouse.checking.page_store import ProgressCallback

_PAGES = TypeAdapter(dict[str, Page])
_FINDINGS_BY_INPUT = TypeAdapter(dict[str, list[Finding]])
# Enough for a hook, a full check and a few branches to alternate.
_MAX_CACHED_RESULTS = 8


def check_directory(
    path: str | os.PathLike[str] = ".",
    *,
    base: str | None = None,
    tracked: bool = False,
    kinds: Collection[str] = KINDS,
    exclude: Sequence[str] = (),
    cache_directory: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = lambda *_: None,
) -> CheckReport:
    """Find conflicts, duplicate pages and broken links in the notes under `path`. Raises `RickhouseError`.

    If `path` is a note, its directory is checked, and only the findings that involve the note are returned.
    `base` is a git revision, and limits the findings to those introduced since its merge base with HEAD.
    With `tracked`, files that git does not track count as absent.
    `exclude` has patterns as in .gitignore, relative to the directory.
    """
    _validate_kinds(kinds, "kinds")
    target = _resolve_target(path)
    root = target if target.is_dir() else target.parent
    work_tree, working_directory = find_work_tree(root), Path.cwd()
    is_excluded = _build_exclusion_check(exclude)
    if tracked and not work_tree:
        raise InvalidParamsError(f"tracked: {root} is not in a git repository. Omit --tracked.")
    file_list = FileList(work_tree, tracked=tracked) if work_tree else None
    path_exists: Callable[[str], bool] = file_list.has_path if file_list and tracked else os.path.exists
    # An ignored directory is scanned if `path` names it.
    is_listed = file_list.is_listed if file_list and (tracked or file_list.is_listed(root)) else None
    texts, warnings = _read_notes(root, is_excluded, is_listed)
    base_tree = None if base is None else _read_base(root, work_tree, base, is_excluded, texts, path_exists)
    settings = Settings.load(daily_budget=0)
    directory = _get_cache_directory(root, work_tree, cache_directory)

    with cache.open_cache(directory, resolve_model_name(settings.model or DEFAULT_MODEL)):
        pages, base_pages = _load_cached_pages(directory, texts, base_tree)
        _validate_suppressions(pages, root)
        findings = _find_cached_findings(directory, settings, pages, base_pages, kinds, progress)
    if "broken_link" in kinds:
        findings += find_broken_links(
            LinkResolver(pages, root, work_tree, path_exists),
            LinkResolver(base_pages or {}, base_tree.root, work_tree, base_tree.has_path)
            if base_tree
            else None,
        )
    findings = [
        finding.rebase_paths(root, working_directory)
        for finding in sorted(dict.fromkeys(findings), key=lambda item: (item.path, item.line, item.kind))
        if target == root or target.name in (finding.path, finding.other_path)
    ]
    return CheckReport(findings, len(pages), warnings, working_directory, work_tree or working_directory)


def _validate_kinds(kinds: Collection[str], location: str, hint: str = "") -> None:
    if unknown_kinds := set(kinds).difference(KINDS):
        raise InvalidParamsError(
            f"{location}: {min(unknown_kinds)!r} is not a kind of finding. Use {', '.join(KINDS)}.{hint}"
        )


def _validate_suppressions(pages: Mapping[str, Page], root: Path) -> None:
    for page in pages.values():
        for suppression in page.parts[0].suppressions:
            location = f"{os.path.relpath(root / page.path)}:{suppression.comment_line}"
            _validate_kinds(
                suppression.kinds, location, " A reason needs a colon: `rickhouse-ignore: REASON`."
            )


def _resolve_target(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if not target.exists():
        raise NotFoundError(f"path: {path} does not exist. Give a directory of notes.")
    if not (target.is_dir() or is_note(target.name)):
        raise InvalidParamsError(f"path: {path} is not a note. Give a directory of notes.")
    return target


def _build_exclusion_check(patterns: Sequence[str]) -> Callable[[str], bool]:
    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError as error:
        raise InvalidParamsError(f"exclude: {error}. Write the pattern as in .gitignore.") from None


def _read_notes(
    root: Path, is_excluded: Callable[[str], bool], is_listed: Callable[[Path], bool] | None
) -> tuple[dict[str, str], list[str]]:
    """Return the texts by path, and the warnings. An unreadable note raises, as it may hide a finding."""

    def is_skipped(path: str) -> bool:
        return is_excluded(path) or (is_listed is not None and not is_listed(root / path))

    texts, warnings = {}, []
    for item in find_notes(root, is_skipped, Counter(), uses_gitignore=is_listed is None):
        if isinstance(item, NoteFile):
            if isinstance(text := item.read(), str):
                texts[item.path] = text
                continue
            item = text
        message = f"{root / item.location} {item.message}"
        if not item.is_warning:
            raise InvalidParamsError(f"{message} To skip it, use --exclude.")
        warnings.append(message)
    return texts, warnings if texts else [*warnings, f"{root} has no notes."]


def _read_base(
    root: Path,
    work_tree: Path | None,
    base: str,
    is_excluded: Callable[[str], bool],
    texts: Mapping[str, str],
    path_exists: Callable[[str], bool],
) -> BaseTree:
    if work_tree is None:
        raise InvalidParamsError(f"base: {root} is not in a git repository. Omit --base to check every file.")

    def is_included(path: str) -> bool:
        """Whether the scan found `path`, or would find it if it had not been deleted."""
        is_hidden = "/." in f"/{path}"
        return path in texts or (
            is_note(path) and not (is_hidden or is_excluded(path) or path_exists(str(root / path)))
        )

    base_tree = read_base_tree(root, work_tree, base, texts, is_included)
    # A submodule's notes belong to another repository, so they count as unchanged.
    base_tree.texts.update(
        {path: text for path, text in texts.items() if base_tree.is_in_submodule(root / path)}
    )
    return base_tree


def _get_cache_directory(root: Path, work_tree: Path | None, parent: str | os.PathLike[str] | None) -> Path:
    if parent is None:
        return user_cache_path("rickhouse", appauthor=False) / "check" / hash_values(root)
    # In CI, the path of the checkout may differ between runs.
    return Path(parent).absolute() / hash_values(root.relative_to(work_tree) if work_tree else root)


def _load_cached_pages(
    directory: Path, texts: Mapping[str, str], base_tree: BaseTree | None
) -> tuple[dict[str, Page], dict[str, Page] | None]:
    """Return the pages of the work tree and of the merge base, and keep only those in the cache."""
    path = directory / "pages.json"
    pages_by_digest = cache.read_cached(path, _PAGES) or {}
    cached_digests = set(pages_by_digest)
    pages = load_pages(texts, pages_by_digest)
    base_pages = load_pages(base_tree.texts, pages_by_digest) if base_tree else None
    if pages_by_digest.keys() != cached_digests:
        used_pages = (*pages.values(), *(base_pages or {}).values())
        cache.write_cached(path, _PAGES, {page.digest: page for page in used_pages})
    return pages, base_pages


def _find_cached_findings(
    directory: Path,
    settings: Settings,
    pages: Mapping[str, Page],
    base_pages: Mapping[str, Page] | None,
    kinds: Collection[str],
    progress: ProgressCallback,
) -> list[Finding]:
    """Return the conflicts and duplicates. Links are not cached, since they depend on other files too."""
    model_kinds = sorted(set(kinds) - {"broken_link"})
    digests, base_digests = (
        side if side is None else [page.digest for page in side.values()] for side in (pages, base_pages)
    )
    if not model_kinds or not pages or digests == base_digests:
        return []
    key = hash_values(digests, base_digests, model_kinds, settings.judge, settings.merge_threshold)
    path = directory / "findings.json"
    findings_by_input = cache.read_cached(path, _FINDINGS_BY_INPUT) or {}
    if key not in findings_by_input:
        # Imported lazily, because a cached result needs neither the index nor the models.
        from rickhouse.checking.conflicts import find_conflicts
        from rickhouse.checking.duplicates import find_duplicates
        from rickhouse.checking.page_store import open_page_store

        finders = {"conflict": find_conflicts, "duplicate": find_duplicates}
        entries_by_id = {part.entry.id: part.entry for page in pages.values() for part in page.parts}
        with open_page_store(directory / "store", settings, entries_by_id, progress) as context:
            findings_by_input[key] = [
                finding
                for kind in model_kinds
                for finding in finders[kind](context, pages, base_pages, progress)
            ]
        cache.write_cached(
            path, _FINDINGS_BY_INPUT, dict(list(findings_by_input.items())[-_MAX_CACHED_RESULTS:])
        )
    return findings_by_input[key]
