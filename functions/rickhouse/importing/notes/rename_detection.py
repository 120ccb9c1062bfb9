"""Pairing new files with stored notes whose files were deleted. Ambiguous pairs are ignored."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, pairwise
from pathlib import PurePosixPath

# The Dice coefficient of word bigrams at or above which an edited file matches a deleted note.
_MIN_SIMILARITY = 0.6


def find_exact_renames(
    stored_digests: Mapping[str, str], file_digests: Mapping[str, str], deleted_paths: Collection[str]
) -> dict[str, str]:
    """Map each new path to the old path of the note with the same text. Both arguments are by path."""
    old_paths, new_paths = defaultdict(list), defaultdict(list)
    for path, digest in stored_digests.items():
        if file_digests.get(path) != digest:
            old_paths[digest].append(path)
    for path, digest in file_digests.items():
        if stored_digests.get(path) != digest:
            new_paths[digest].append(path)
    renames: dict[str, str] = {}
    for digest in old_paths.keys() & new_paths.keys():
        renames |= _match_paths(old_paths[digest], new_paths[digest])
    # The old path must be deleted, or be the target of another rename, as when two files are swapped.
    while copies := [new for new, old in renames.items() if old not in deleted_paths and old not in renames]:
        for path in copies:
            del renames[path]
    return renames


def find_page_renames(old_ids: Mapping[str, str | None], new_ids: Mapping[str, str | None]) -> dict[str, str]:
    """Map each new path to the deleted path with the same page id. Both arguments are by path."""
    return find_exact_renames(
        {path: page_id for path, page_id in old_ids.items() if page_id},
        {path: page_id for path, page_id in new_ids.items() if page_id},
        old_ids.keys(),
    )


def _match_paths(old_paths: list[str], new_paths: list[str]) -> dict[str, str]:
    """Map new paths to old paths with the same text. If there are several, match by unique file name."""
    if len(old_paths) == len(new_paths) == 1:
        return {new_paths[0]: old_paths[0]}
    old_by_name, new_by_name = _index_unique_names(old_paths), _index_unique_names(new_paths)
    return {new_by_name[name]: old_by_name[name] for name in old_by_name.keys() & new_by_name.keys()}


def _index_unique_names(paths: list[str]) -> dict[str, str]:
    name_counts = Counter(PurePosixPath(path).name for path in paths)
    return {name: path for path in paths if name_counts[name := PurePosixPath(path).name] == 1}


def find_edited_renames(
    deleted_notes: Mapping[str, tuple[str, str]],
    files: Mapping[str, tuple[str, str]],
    new_paths: Collection[str],
) -> dict[str, str]:
    """Map each of `new_paths` to the deleted note that has its title and most of its distinctive wording.

    `deleted_notes` and `files` give a title and a content by path. Wording that occurs in two files, or in
    two deleted notes, comes from a template and is ignored.
    """
    old_phrases, new_phrases = (
        {path: _extract_phrases(content) for path, (_, content) in notes.items()}
        for notes in (deleted_notes, files)
    )
    template = _find_repeated(old_phrases) | _find_repeated(new_phrases)
    template.update(*(phrases for path, phrases in new_phrases.items() if path not in new_paths))
    old_phrases = {path: phrases - template for path, phrases in old_phrases.items()}
    old_path_by_phrase = {phrase: path for path, phrases in old_phrases.items() for phrase in phrases}
    pairs = []
    for new_path in new_paths:
        phrases = new_phrases[new_path] - template
        shared_counts = Counter(old_path_by_phrase[phrase] for phrase in phrases & old_path_by_phrase.keys())
        pairs += [
            (new_path, old_path)
            for old_path, shared_count in shared_counts.items()
            if deleted_notes[old_path][0] == files[new_path][0]
            and 2 * shared_count >= _MIN_SIMILARITY * (len(phrases) + len(old_phrases[old_path]))
        ]
    pair_counts = Counter(chain.from_iterable(pairs))
    return {new: old for new, old in pairs if pair_counts[new] == pair_counts[old] == 1}


def _extract_phrases(content: str) -> set[int]:
    """Return the hashes of the word bigrams in `content`."""
    return set(map(hash, pairwise(re.findall(r"\w+", content.casefold()))))


def _find_repeated(phrases_by_path: Mapping[str, set[int]]) -> set[int]:
    counts = Counter(chain.from_iterable(phrases_by_path.values()))
    return {phrase for phrase, count in counts.items() if count > 1}
