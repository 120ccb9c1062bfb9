"""Detecting a Slack export in a directory or a zip archive, and reading its files."""

import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.text.references import is_note

PUBLIC_INDEX = "channels.json"
INDEX_FILES = (PUBLIC_INDEX, "groups.json", "mpims.json", "dms.json")
USER_FILES = ("org_users.json", "users.json")
_DAY_FILE = re.compile(r"([^/]+)/\d{4}-\d\d-\d\d\.json")
_HIDDEN_PATH = re.compile(r"(^|/)(\.|__)")
_MAX_FILE_BYTES = 256 * 2**20
_Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class SlackExport:
    # By relative path in NFC.
    openers: dict[str, _Opener]
    # The paths of the daily message files, by conversation directory.
    day_paths: dict[str, list[str]]

    @property
    def note_paths(self) -> list[str]:
        return list(filter(is_note, self.openers))

    def read_array(self, path: str) -> list[Any]:
        """Return the JSON array at `path`, which is empty if the file is absent."""
        if path not in self.openers:
            return []
        try:
            with self.openers[path]() as file:
                data = file.read(_MAX_FILE_BYTES + 1)
            if len(data) > _MAX_FILE_BYTES:
                raise InvalidParamsError(f"is larger than {_MAX_FILE_BYTES:,} bytes.")
            value = from_json(data.decode("utf-8-sig"), allow_inf_nan=False)
        # `zipfile` raises `RuntimeError` for an encrypted member.
        except (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InvalidParamsError(f"could not be read as UTF-8 JSON: {error}.") from None
        if not isinstance(value, list):
            raise InvalidParamsError("is not a JSON array.")
        return value


@contextmanager
def open_export(path: Path) -> Iterator[SlackExport | None]:
    """Yield the export at `path`, or None. A conversation's directory yields only that conversation."""
    with _open_root(path) as export:
        if export or not path.is_dir():
            yield export
            return
    directory = path.resolve()
    name = unicodedata.normalize("NFC", directory.name)
    with _open_root(directory.parent) as export:
        paths = export.day_paths.get(name) if export else None
        if export and paths:
            openers = {
                key: opener
                for key, opener in export.openers.items()
                if key in (*INDEX_FILES, *USER_FILES) or key.startswith(f"{name}/")
            }
            yield SlackExport(openers, {name: paths})
        else:
            yield None


@contextmanager
def _open_root(path: Path) -> Iterator[SlackExport | None]:
    """Yield None unless `path` has an index of conversations, and a daily file or Slack's user list."""
    with ExitStack() as stack:
        openers: dict[str, _Opener] = {}
        if any((path / name).is_file() for name in INDEX_FILES):
            openers = _list_directory(path)
        elif path.suffix.lower() == ".zip" and path.is_file():
            # The reader of notes reports a damaged archive.
            with suppress(zipfile.BadZipFile, UnicodeDecodeError):
                openers = _list_archive(stack.enter_context(_open_archive(path)))
        openers = {
            unicodedata.normalize("NFC", name): opener
            for name, opener in sorted(openers.items())
            if not _HIDDEN_PATH.search(name)
        }
        day_paths: dict[str, list[str]] = {}
        for match in filter(None, map(_DAY_FILE.fullmatch, openers)):
            day_paths.setdefault(match[1], []).append(match[0])
        is_export = has_manifests(openers.__contains__) or (day_paths and openers.keys() & INDEX_FILES)
        yield SlackExport(openers, day_paths) if is_export else None


def has_manifests(has_file: Callable[[str], bool]) -> bool:
    return has_file(PUBLIC_INDEX) and any(map(has_file, USER_FILES))


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _list_directory(root: Path) -> dict[str, _Opener]:
    """Symbolic links are not followed, as for notes."""
    paths = (directory / name for directory, _, names in root.walk() for name in names)
    return {
        path.relative_to(root).as_posix(): partial(_open_file, path)
        for path in paths
        if path.is_file(follow_symlinks=False)
    }


def _open_archive(path: Path) -> zipfile.ZipFile:
    """Slack writes UTF-8 names without flagging them, whereas the format's default is CP437."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def _list_archive(archive: zipfile.ZipFile) -> dict[str, _Opener]:
    """An export that was extracted and compressed again is inside one top-level directory."""
    names = [name for name in archive.namelist() if not (name.endswith("/") or _HIDDEN_PATH.search(name))]
    roots = {"".join(name.partition("/")[:2]) for name in names}
    prefix = roots.pop() if len(roots) == 1 else ""
    return {name.removeprefix(prefix): partial(archive.open, name) for name in names}
