"""Fixtures for the tests of `rickhouse check`."""

import os
import subprocess

import pytest

from rickhouse.checking import check_directory
from tests.importing.helpers import write_files
from tests.support.shared_models import share_model_runners  # noqa: F401


class Repository:
    def __init__(self, directory, cache_directory):
        self.directory, self.cache_directory = directory, cache_directory

    def run_git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.directory,
            env=environment,
            check=True,
            capture_output=True,
        )

    def write_files(self, files):
        write_files(self.directory, files)

    def commit_files(self, files):
        self.write_files(files)
        self.run_git("add", "--all")
        self.run_git("commit", "--allow-empty", "--message", "Change")

    def run_check(self, path=".", **options):
        return check_directory(self.directory / path, cache_directory=self.cache_directory, **options)

    def list_findings(self, path=".", **options):
        """Return (kind, location, other location) for each finding."""
        return [
            (finding.kind, f"{finding.path}:{finding.line}", finding.other_location)
            for finding in self.run_check(path, **options).findings
        ]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """An empty git repository, which is the working directory."""
    repository = Repository(tmp_path / "repository", tmp_path / "cache")
    repository.directory.mkdir()
    repository.run_git("init", "--initial-branch", "main")
    monkeypatch.chdir(repository.directory)
    return repository
