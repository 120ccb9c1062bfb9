"""Fixtures for the import tests."""

import pytest

from tests.importing.helpers import read_source, write_files
from tests.support.shared_models import share_model_runners  # noqa: F401


@pytest.fixture
def notes_directory(tmp_path):
    return tmp_path / "vault"


@pytest.fixture
def read_file(tmp_path):
    """Return a function that writes a file and reads it as an import source."""
    return lambda name, data, **options: read_source(write_files(tmp_path, {name: data}) / name, **options)
