"""Applying the output of `diff_directory` with git."""

from rickhouse.importing.notes.directory_diff import diff_directory
from tests.importing.helpers import import_path
from tests.support.released_stores import run_git


def apply_diff(store, directory, working_directory=None):
    """Apply the patch for `directory`, and return the warnings by path."""
    diff = diff_directory(store, directory)
    if diff.patches:
        patch = b"".join(diff.patches)
        run_git(working_directory or diff.root, "apply", "--whitespace=nowarn", standard_input=patch)
    return {warning.location: warning.message for warning in diff.warnings}


def assert_import_changes_nothing(store, directory):
    """Assert that an import keeps every version and text, and that no note differs afterwards."""

    def get_states():
        return {line["id"]: (line["version"], line["content"]) for line in store.export()}

    expected_states = get_states()
    report = import_path(store, directory)
    assert (report.entries.keys(), report.differing_notes) == ({"unchanged"}, 0)
    assert get_states() == expected_states
    assert diff_directory(store, directory).patches == []
