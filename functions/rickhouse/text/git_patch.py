"""Editing a file's text without changing its line endings, and formatting the edit for `git apply`."""

import difflib
import io
import re

from rickhouse.text.alignment import find_changed_ranges, find_matching_ranges

_LINE_ENDING = re.compile(r"(\r\n|\r|\n)")
_ESCAPED_PATH_BYTE = re.compile(rb'[^ -~]|["\\]')
_NO_NEWLINE_MARKER = b"\n\\ No newline at end of file\n"


def restore_line_endings(original: str, edited: str) -> str:
    """Return `edited`, whose lines end in LF, with the line endings of `original`.

    A new line takes the ending of the line at its position.
    """
    tokens, new_lines = _LINE_ENDING.split(original), edited.split("\n")
    old_lines, old_endings = tokens[::2], tokens[1::2]
    # The last line has no ending, and needs one if a line is appended.
    old_endings.append(old_endings[-1] if old_endings else "\n")
    endings = old_endings.copy()
    for change in reversed(find_changed_ranges(find_matching_ranges(old_lines, new_lines))):
        old_range = slice(change.a_start, change.a_end)
        # A changed range includes unchanged lines if the alignment exceeded its budget.
        endings_by_line = dict(zip(old_lines[old_range], old_endings[old_range], strict=True))
        default_ending = old_endings[min(change.a_start, len(old_endings) - 1)]
        endings[old_range] = [
            endings_by_line.get(line, default_ending) for line in new_lines[change.b_start : change.b_end]
        ]
    endings[-1] = ""
    return "".join(line + ending for line, ending in zip(new_lines, endings, strict=True))


def format_file_patch(path: bytes, old: bytes, new: bytes) -> bytes:
    """Return the patch from `old` to `new`. Git resolves `path` from the root of its work tree."""
    old_name, new_name = _quote_path(b"a/" + path), _quote_path(b"b/" + path)
    # Like git, `readlines` splits only at LF.
    old_lines, new_lines = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, old_name, new_name)
    return b"diff --git %s %s\n" % (old_name, new_name) + b"".join(
        line if line.endswith(b"\n") else line + _NO_NEWLINE_MARKER for line in lines
    )


def _quote_path(path: bytes) -> bytes:
    escaped = _ESCAPED_PATH_BYTE.sub(lambda match: b"\\%03o" % ord(match[0]), path)
    return path if escaped == path and b" " not in path else b'"%s"' % escaped
