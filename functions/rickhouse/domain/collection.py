"""An imported directory or file, and the options that every later import of it uses."""

from pydantic import AwareDatetime, BaseModel, Field

from rickhouse.domain.fields import Name, Tags
from rickhouse.domain.note import FilePath


class ImportOptions(BaseModel, frozen=True, defer_build=True):
    project: Name | None = None
    tags: Tags = Field(default_factory=list)
    # Patterns as in .gitignore, relative to the path that the options are for.
    exclude: list[Name] = Field(default_factory=list)
    day_first: bool | None = None
    # For a table or JSON: the source columns of each entry field, from `--map`.
    column_map: dict[Name, list[Name]] = Field(default_factory=dict)


class Location(BaseModel, frozen=True, defer_build=True):
    """The location of a note directory, on a host and in a git repository."""

    host: Name | None = None
    directory: FilePath | None = None
    # The repository's first commit, and the directory's path in it: "" or ending in a slash.
    repository: Name | None = None
    repository_path: FilePath = ""


class Collection(BaseModel, frozen=True, defer_build=True):
    # Assigned by the store, since two projects or two repositories may use one name.
    id: Name = ""
    name: Name
    # None for a single JSON or CSV file.
    location: Location | None = None
    # By relative path: "" for the root, `ops/` for a subdirectory, `ops/rota.md` for a file.
    options: dict[FilePath, ImportOptions] = Field(default_factory=dict)
    # False if only single files of the root directory have been imported.
    is_complete: bool = False
    # None if the collection was inferred from notes of format 1 or 2. Also guards concurrent saves.
    saved_at: AwareDatetime | None = None
    # The text digests of erased notes, which an import does not restore.
    erased_digests: tuple[Name, ...] = ()

    @property
    def project(self) -> str | None:
        return self.get_options("").project

    def get_options(self, path: str) -> ImportOptions:
        """Combine the options that cover `path`: the innermost setting wins, and tags accumulate.

        `exclude` is left empty, because its patterns are relative to different directories.
        """
        prefixes = [
            "",
            *(path[: index + 1] for index, character in enumerate(path) if character == "/"),
            path,
        ]
        layers = [self.options[prefix] for prefix in prefixes if prefix in self.options]
        return ImportOptions.model_construct(
            project=next((layer.project for layer in reversed(layers) if layer.project), None),
            tags=list(dict.fromkeys(tag for layer in layers for tag in layer.tags)),
            day_first=next((layer.day_first for layer in layers[::-1] if layer.day_first is not None), None),
        )
