"""Resolving links against the files of the work tree or of a merge base."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from rickhouse.checking.changes import select_added
from rickhouse.checking.findings import Finding
from rickhouse.checking.pages import Link, Page
from rickhouse.text.references import is_attachment, is_note

# An `unknown` link has no target among the files, but may have one elsewhere, as on the published site.
Status = Literal["resolved", "broken", "unknown"]

# A template expression, a Logseq block reference, or a citation such as `[[1]]`.
_NON_FILE_TARGET = re.compile(r"[{}<>$]|^\(\(|^\d{1,3}$")
# Fragments that a browser or a code host resolves: the top of the page, and line numbers.
_BUILT_IN_FRAGMENT = re.compile(r"top|L\d+(-L\d+)?|:~:.*")
_HEADING_ATTRIBUTES = re.compile(r"\{[:#].*\}$")


class LinkResult(NamedTuple):
    path: str
    line: int
    destination: str
    status: Status
    target_path: str | None
    # Whether the target is a page, in which case only the fragment can be wrong.
    has_target_page: bool

    def to_finding(self) -> Finding:
        return Finding(
            kind="broken_link",
            path=self.path,
            line=self.line,
            other_path=self.target_path,
            other_line=1 if self.has_target_page else None,
            text=self.destination,
        )


class LinkResolver:
    """Resolves the links of `pages`, which are in `root`. `path_exists` tests an absolute path."""

    def __init__(
        self,
        pages: Mapping[str, Page],
        root: Path,
        work_tree: Path | None,
        path_exists: Callable[[str], bool],
    ) -> None:
        self._pages, self._root = pages, root
        self._exists = cache(lambda path: path_exists(os.path.normpath(root / path)))
        self._get_anchors = cache(lambda path: _normalize_anchors(pages[path].anchors or []))
        self._pages_by_key: dict[str, list[Page]] = defaultdict(list)
        for page in pages.values():
            for key in page.link_keys:
                self._pages_by_key[key].append(page)
        # The directories from `root` up to the work tree, any of which may be the root of a site or a vault.
        depth = len(root.relative_to(work_tree).parts) if work_tree else 0
        self._root_paths = ["../" * count for count in range(depth + 1)]
        self._is_obsidian = self._has_directories(".obsidian")
        # In Logseq, a link to a page that has no file creates the page.
        self._is_logseq = self._has_directories("logseq", "pages") or self._has_directories(
            "journals", "pages"
        )

    def resolve_links(self) -> list[LinkResult]:
        return [self._resolve_link(page, link) for page in self._pages.values() for link in page.links]

    def _has_directories(self, *names: str) -> bool:
        """Test the work tree even for a merge base, since an editor's directory is often not committed."""
        return any(all((self._root / base / name).is_dir() for name in names) for base in self._root_paths)

    def _resolve_link(self, page: Page, link: Link) -> LinkResult:
        line, target, fragment, is_name = link.occurrence
        destination = f"{target}#{fragment}" if fragment else target
        destination = f"[[{destination}]]" if is_name else destination
        if paths := self._find_targets(page, link):
            is_valid = not fragment or any(self._has_anchor(path, fragment) for path in paths)
            return LinkResult(
                page.path, line, destination, "resolved" if is_valid else "broken", paths[0], True
            )
        path = (
            None
            if is_name or target.startswith("/")
            else self._join_path(posixpath.dirname(page.path), target)
        )
        status: Status = "unknown" if self._can_exist_elsewhere(link, path) else "broken"
        return LinkResult(page.path, line, destination, status, path, False)

    def _find_targets(self, page: Page, link: Link) -> list[str]:
        """Return the paths that `link` may refer to, the most likely first."""
        target = link.occurrence.target
        if not target:
            return [page.path]
        is_root_relative = target.startswith("/")
        # Any other link names one file, which is how a code host or an editor resolves it.
        is_loose = (
            link.occurrence.is_name or is_root_relative or self._is_obsidian or not _is_file_name(target)
        )
        directories = [] if is_root_relative else [posixpath.dirname(page.path)]
        paths = (
            self._join_path(directory, target.strip("/") + suffix)
            for directory in directories + (self._root_paths if is_loose else [])
            for suffix in (("", ".md") if is_loose else ("",))
        )
        existing_paths = list(islice(filter(self._exists, paths), 1))
        if not is_loose or any(path in self._pages for path in existing_paths):
            return existing_paths
        # A directory has the anchors of its index page, so that page takes precedence.
        key = next((key for key in link.keys if key in self._pages_by_key), "")
        matching_pages = sorted(self._pages_by_key.get(key, ()), key=lambda other: other.link_keys[key])
        return [other.path for other in matching_pages] or existing_paths

    def _join_path(self, directory: str, target: str) -> str:
        """Return the shortest path from the root to `target`, which is relative to `directory`."""
        path = os.path.relpath(self._root / directory / target, self._root)
        return path.replace(os.sep, "/")

    def _can_exist_elsewhere(self, link: Link, path: str | None) -> bool:
        _, target, _, is_name = link.occurrence
        is_generated = not is_note(target) and (target.startswith("/") or target.endswith(".html"))
        # An attachment is found by name in any directory, and only notes are scanned.
        is_named_attachment = (is_name or self._is_obsidian) and is_attachment(target)
        # On a code host, a link such as `../../issues` leads out of the repository.
        is_outside = path is not None and path.startswith(f"{self._root_paths[-1]}../")
        return (
            is_generated
            or is_named_attachment
            or is_outside
            or (is_name and self._is_logseq)
            or bool(_NON_FILE_TARGET.search(target))
        )

    def _has_anchor(self, path: str, fragment: str) -> bool:
        page = self._pages.get(path)
        if page is None or page.anchors is None or _BUILT_IN_FRAGMENT.fullmatch(fragment):
            return True
        return _normalize_anchor(fragment) in self._get_anchors(path)


def find_broken_links(resolver: LinkResolver, base_resolver: LinkResolver | None) -> list[Finding]:
    """Return the broken links. With `base_resolver`, return those that the change broke."""
    results = resolver.resolve_links()
    base_results = base_resolver.resolve_links() if base_resolver else []
    resolved_links = {(item.path, item.destination) for item in base_results if item.status == "resolved"}
    broken_results = select_added(
        (item for item in base_results if item.status == "broken"),
        (item for item in results if item.status == "broken"),
        lambda item: item.destination,
    )
    # A link that had a target among the files did not lead elsewhere.
    broken_results += [
        item
        for item in results
        if item.status == "unknown" and (item.path, item.destination) in resolved_links
    ]
    return [item.to_finding() for item in broken_results]


def _is_file_name(target: str) -> bool:
    """Whether `target` has an extension other than that of a generated page."""
    return (is_note(target) or is_attachment(target)) and not target.endswith(".html")


def _normalize_anchors(anchors: list[str]) -> set[str]:
    """Return the valid fragments. Renderers append a number to each repetition of a heading."""
    counts = Counter(_normalize_anchor(_HEADING_ATTRIBUTES.sub("", anchor)) for anchor in anchors)
    return {f"{anchor}{index or ''}" for anchor, count in counts.items() for index in range(count)}


def _normalize_anchor(anchor: str) -> str:
    """Keep only unaccented letters and digits, since renderers disagree on the other characters of a slug."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", anchor).casefold()))
