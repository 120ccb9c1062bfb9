"""The store agrees with `SyncModel` after every step of a random workload on two clones."""

import os
import random
import re
import subprocess
from itertools import count

import pytest

from rickhouse import Rickhouse
from tests.importing.helpers import import_path
from tests.importing.sync_model import SyncModel
from tests.support.profiles import assert_error

pytestmark = pytest.mark.slow

KEYS = ("owner", "region", "port")
STORE_SETTINGS = {"judge": "off", "judge_in_background": False}
ACTION_WEIGHTS = {
    "update_file": 8, "create_file": 2, "rename_file": 2, "delete_file": 1, "commit_files": 4,
    "switch_branch": 2, "pull_commits": 3, "import_directory": 3,
    "update_entry": 7, "resolve_proposal": 4, "undo_decision": 3, "erase_entry": 1,
}  # fmt: skip
GIT_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def format_text(values):
    """With no heading, the title is the file name, so a file that is renamed and edited is a new note."""
    return "".join(f"The {key} is {value}.\n\n" for key, value in values.items()).rstrip() + "\n"


def parse_text(text):
    pairs = re.findall(r"^The (\w+) is (\w+)\.$", text, re.MULTILINE)
    assert tuple(key for key, _ in pairs) == KEYS, text
    return dict(pairs)


class WorkTree:
    def __init__(self, path):
        self.path = path

    def run_git(self, *arguments, check=True):
        command = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com", *arguments]
        return subprocess.run(
            command,
            cwd=self.path,
            env=os.environ | GIT_VARIABLES,
            capture_output=True,
            text=True,
            check=check,
        )

    def read_files(self):
        return {file.name: parse_text(file.read_text()) for file in sorted(self.path.glob("*.md"))}

    def get_last_commit(self, path):
        return self.run_git("log", "-1", "--format=%H", "--", path).stdout.strip() or None

    def has_ancestor(self, commit):
        return self.run_git("merge-base", "--is-ancestor", commit, "HEAD", check=False).returncode == 0

    def is_draft(self, path):
        return bool(self.run_git("status", "--porcelain", "--", path).stdout)


class Simulation:
    """Each action returns a description of its step, or None if it does not apply."""

    def __init__(self, store, directory, seed):
        self.store, self.model, self.random = store, SyncModel(), random.Random(seed)
        self.counter, self.steps = count(1), []
        self.proposal_pairs, self.decided_pair_ids = {}, {}
        self.work_trees = first, second = WorkTree(directory / "first"), WorkTree(directory / "second")
        first.path.mkdir()
        first.run_git("init", "-b", "main")
        for _ in range(2):
            self.create_file(first)
        self.commit_files(first)
        first.run_git("clone", ".", second.path)
        for work_tree in self.work_trees:
            work_tree.run_git("branch", "topic")
        self.run_step("import_directory", first)

    def run_steps(self, step_count):
        while len(self.steps) < step_count:
            [action] = self.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))
            work_tree = self.random.choice(self.work_trees)
            changes_files = action.endswith(("_file", "_files", "_branch", "_commits"))
            if self.run_step(action, work_tree) and changes_files and self.random.random() < 0.7:
                self.run_step("import_directory", work_tree)

    def run_step(self, action, work_tree):
        try:
            if (description := getattr(self, action)(work_tree)) is None:
                return False
            self.steps.append(f"{work_tree.path.name}: {action} {description}")
            if action.endswith(("_directory", "_entry", "_proposal", "_decision")):
                self.assert_matches_model()
        except Exception as error:
            error.add_note("\n".join([f"Failed in {action}. Steps:", *self.steps]))
            raise
        return True

    def choose_item(self, items):
        return self.random.choice(items) if items else None

    def choose_note(self, predicate=lambda _: True):
        return self.choose_item(
            [note for note in self.model.notes if not note.is_archived and predicate(note)]
        )

    def create_file(self, work_tree):
        if len(work_tree.read_files()) >= 4:
            return None
        path, values = f"note{next(self.counter)}.md", {key: f"file{next(self.counter)}" for key in KEYS}
        (work_tree.path / path).write_text(format_text(values))
        return f"{path} {values}"

    def update_file(self, work_tree):
        files = work_tree.read_files()
        if not (path := self.choose_item(list(files))):
            return None
        keys = self.random.sample(KEYS, self.random.randint(1, 2))
        changes = {key: f"file{next(self.counter)}" for key in keys}
        (work_tree.path / path).write_text(format_text(files[path] | changes))
        return f"{path} {changes}"

    def rename_file(self, work_tree):
        if not (path := self.choose_item(list(work_tree.read_files()))):
            return None
        new_path = f"note{next(self.counter)}.md"
        (work_tree.path / path).rename(work_tree.path / new_path)
        return f"{path} {new_path}"

    def delete_file(self, work_tree):
        if path := self.choose_item(list(work_tree.read_files())):
            (work_tree.path / path).unlink()
        return path

    def commit_files(self, work_tree):
        work_tree.run_git("add", "-A")
        # A unique message keeps two commits within one second from having the same id.
        result = work_tree.run_git("commit", "-m", f"Edit {next(self.counter)}", check=False)
        return None if result.returncode else "all"

    def switch_branch(self, work_tree):
        self.commit_files(work_tree)
        branch = "topic" if work_tree.run_git("branch", "--show-current").stdout == "main\n" else "main"
        work_tree.run_git("switch", branch)
        return branch

    def pull_commits(self, work_tree):
        [remote] = [other for other in self.work_trees if other is not work_tree]
        self.commit_files(work_tree)
        message = f"Merge {next(self.counter)}"
        work_tree.run_git("fetch", remote.path, "HEAD")
        if work_tree.run_git("merge", "-X", "theirs", "-m", message, "FETCH_HEAD", check=False).returncode:
            work_tree.run_git("merge", "--abort")
            return "aborted"
        return "merged"

    def import_directory(self, work_tree):
        prune = self.random.random() < 0.3
        report = import_path(self.store, work_tree.path, prune=prune, confirm_prune=lambda _: True)
        assert report.succeeded
        self.model.import_directory(work_tree, prune=prune)
        return f"{prune=}"

    def update_entry(self, _):
        if not (note := self.choose_note()):
            return None
        key, value = self.random.choice(KEYS), f"store{next(self.counter)}"
        content = self.store.get(note.id).content.replace(f" {note.stored[key]}.", f" {value}.")
        self.store.update(note.id, content=content)
        note.stored[key] = value
        return f"{note.path} {key}={value}"

    def resolve_proposal(self, _):
        if not (note := self.choose_note(lambda note: note.pending)):
            return None
        decision, pair_id = self.random.choice(["accept", "reject"]), self.proposal_pairs[note.id].id
        self.store.relations("resolve_candidate", relation_id=pair_id, decision=decision)
        self.decided_pair_ids[note.id] = pair_id
        note.resolve_proposal(decision)
        return f"{note.path} {decision}"

    def undo_decision(self, _):
        if not (note := self.choose_note(lambda note: note.last_decision)):
            return None
        if note.can_undo():
            self.store.relations("undo", relation_id=self.decided_pair_ids[note.id])
            note.undo_decision()
        else:
            with assert_error("CONFLICT"):
                self.store.relations("undo", relation_id=self.decided_pair_ids[note.id])
        return note.path

    def erase_entry(self, _):
        if not (note := self.choose_item(self.model.notes)):
            return None
        self.store.erase(note.id)
        self.model.erase_note(note)
        return note.path

    def assert_matches_model(self):
        self.store.settle(judge=False)
        entries = self.store.list(output_mode="full", status="any", limit=500).entries
        actual = {
            entry.id: (
                entry.metadata["path"],
                parse_text(entry.content),
                entry.metadata.get("source_missing", False),
                entry.status == "archived",
            )
            for entry in entries
            if "path" in entry.metadata
        }
        known_ids = {note.id for note in self.model.notes}
        new_ids = {path: id_ for id_, (path, *_) in actual.items() if id_ not in known_ids}
        for note in self.model.notes:
            note.id = note.id or new_ids.get(note.path)
        assert actual == {
            note.id: (note.path, note.stored, note.is_missing, note.is_archived) for note in self.model.notes
        }

        contents = {entry.id: entry.content for entry in entries}
        pairs = self.store.relations("list_candidates", kind="conflict", limit=500).candidates
        self.proposal_pairs = {pair.to_id: pair for pair in pairs}
        assert len(self.proposal_pairs) == len(pairs), "An entry has more than one pending proposal."
        assert {pair.to_id: parse_text(contents[pair.from_id]) for pair in pairs} == {
            note.id: note.source for note in self.model.notes if note.pending and not note.is_archived
        }


@pytest.mark.parametrize(
    ("seed", "step_count"),
    [(0, 100), (1, 100), *(pytest.param(seed, 200, marks=pytest.mark.soak) for seed in range(2, 30))],
)
def test_random_workload_matches_reference_model(home, tmp_path, seed, step_count):
    with Rickhouse.open(home, **STORE_SETTINGS) as store:
        Simulation(store, tmp_path, seed).run_steps(step_count)
