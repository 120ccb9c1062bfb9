"""Documents, zip archives and wiki exports, which `notes.directory_source` imports like notes.

`converter` sends each file to a `worker` process, where `extraction` calls the conversion library.
`slides` orders a presentation. `archive` extracts zip files.
`notion` and `confluence` have the conventions of those exports.
"""

from pathlib import Path


def read_sheet_rows(path: Path) -> list[list[str]]:
    """Return the cells of the first nonempty sheet of the workbook at `path`."""
    from rickhouse.domain.errors import InvalidParamsError
    from rickhouse.importing.documents.converter import Converter
    from rickhouse.importing.documents.document import ConversionError

    with Converter() as converter:
        try:
            return converter.convert(path, includes_rows=True).rows
        except ConversionError as error:
            raise InvalidParamsError(f"{path} {error}") from None
