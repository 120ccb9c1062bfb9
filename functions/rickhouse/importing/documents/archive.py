"""Extracting the importable files of a zip archive, within limits on their size and count."""

import stat
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from shutil import copyfileobj
from typing import IO

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.documents import notion
from rickhouse.importing.documents.document import MAX_DOCUMENT_BYTES
from rickhouse.importing.source_types import Diagnostic

MAX_MEMBER_COUNT = 100_000
MAX_EXTRACTED_BYTES = 4 * 2**30
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_DUPLICATE_WARNING = "occurs more than once in the archive. Only the last member with this name was read."
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def extract_archive(
    path: Path, output_directory: Path, is_importable: Callable[[str], bool]
) -> list[Diagnostic]:
    """Extract `path`, and return a diagnostic for each member that was refused.

    Raises `InvalidParamsError` if the archive as a whole is damaged or exceeds a limit.
    """
    extractor = _Extractor(path, output_directory, is_importable)
    try:
        with path.open("rb") as file:
            extractor.extract_members(file, is_nested=False)
    except _ZIP_ERRORS as error:
        raise InvalidParamsError(f"{path} is damaged, or is not a zip archive: {error}.") from None
    return extractor.diagnostics


class _Extractor:
    def __init__(self, path: Path, output_directory: Path, is_importable: Callable[[str], bool]) -> None:
        self._is_importable = is_importable
        self._path, self._output_directory = path, output_directory
        self._member_count = self._byte_count = 0
        self.diagnostics: list[Diagnostic] = []

    def extract_members(self, file: IO[bytes], *, is_nested: bool) -> None:
        with zipfile.ZipFile(file) as archive:
            members = [(member, _get_name(member)) for member in archive.infolist() if not member.is_dir()]
            # `zipfile` reads no more than the declared size of a member.
            self._add_usage(
                len(members), sum(member.file_size for member, name in members if self._is_importable(name))
            )
            for member, name in members:
                if notion.EXPORT_NAME.fullmatch(name) and not is_nested:
                    self._extract_nested_archive(archive, member)
                elif stat.S_ISLNK(member.external_attr >> 16):
                    self.diagnostics.append(
                        Diagnostic(name, "is a symbolic link, and was not read.", is_warning=True)
                    )
                elif error := self._extract_member(archive, member, name):
                    self.diagnostics.append(Diagnostic(name, error))

    def _add_usage(self, member_count: int, byte_count: int) -> None:
        self._member_count += member_count
        self._byte_count += byte_count
        if self._member_count > MAX_MEMBER_COUNT or self._byte_count > MAX_EXTRACTED_BYTES:
            raise InvalidParamsError(
                f"{self._path} has more than {MAX_MEMBER_COUNT:,} files or {MAX_EXTRACTED_BYTES:,} bytes of "
                "documents. Extract it, and import the directory."
            )

    def _extract_nested_archive(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        if error := _check_encoding(member):
            raise InvalidParamsError(f"{member.filename} in {self._path} {error}")
        self._add_usage(0, member.file_size)
        # Seeking in a compressed member would decompress it again for each file.
        with archive.open(member) as source, tempfile.TemporaryFile() as copy:
            copyfileobj(source, copy)
            self.extract_members(copy, is_nested=True)

    def _extract_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> str | None:
        """Write `member` to the path `name`, or return the error message."""
        if PureWindowsPath(name).anchor or ".." in PurePosixPath(name).parts:
            return "has a path outside the archive, and was not read."
        if self._is_importable(name) and member.file_size > MAX_DOCUMENT_BYTES:
            return f"is larger than {MAX_DOCUMENT_BYTES:,} bytes. Split it."
        if self._is_importable(name) and (message := _check_encoding(member)):
            return message
        target = self._output_directory / name
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if self._is_importable(name) and target.is_file():
                self.diagnostics.append(Diagnostic(name, _DUPLICATE_WARNING, is_warning=True))
            # Other files are left empty, since the scan needs only their names.
            with target.open("wb") as output:
                if self._is_importable(name):
                    with archive.open(member) as source:
                        copyfileobj(source, output)
        except (*_ZIP_ERRORS, OSError) as error:
            with suppress(OSError):
                target.unlink()
            if isinstance(error, OSError):
                return f"could not be extracted: {error.strerror}."
            return f"is damaged: {error}."
        return None


def _check_encoding(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & _ENCRYPTED_FLAG:
        return "is encrypted. Extract the archive, and import the directory."
    # With the other methods, `zipfile` does not bound the memory of one read.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "has a compression method other than Deflate. Extract the archive, and import the directory."
    return None


def _get_name(member: zipfile.ZipInfo) -> str:
    """Return the member's path as the directory scan reports it, without Notion's top-level directory."""
    name = member.filename
    # macOS writes UTF-8 names without the flag.
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    name = str(PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")))
    first_segment, _, remainder = name.partition("/")
    return remainder if remainder and notion.EXPORT_NAME.fullmatch(first_segment) else name
