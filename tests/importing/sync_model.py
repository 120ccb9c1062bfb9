"""A reference model of importing a notes directory. It shares no code with the implementation.

A note's text is a mapping from key to value, and is merged per key. Facts about history come from git itself.
"""

from dataclasses import dataclass, field


@dataclass
class Note:
    path: str
    # The last imported text, and the store's text.
    source: dict
    stored: dict
    # Assigned by the store, and read back after the import that creates the note.
    id: str | None = None
    former_paths: list = field(default_factory=list)
    # The merge base of each key that awaits a decision.
    pending: dict = field(default_factory=dict)
    # `pending`, and the values that the last decision replaced. Cleared by the next imported change.
    last_decision: tuple | None = None
    is_missing: bool = False
    is_archived: bool = False
    # The checkout that last changed the note.
    work_tree: object = None
    commit: str | None = None
    is_draft: bool = False

    def can_overwrite(self, work_tree, path):
        if work_tree is self.work_tree:
            return True
        has_commit = self.commit is None or work_tree.has_ancestor(self.commit)
        has_newer_commit = work_tree.get_last_commit(path) not in (None, self.commit)
        return has_commit and (has_newer_commit or not self.is_draft)

    def get_checkout(self, work_tree):
        """Return the file's last commit, following an uncommitted rename, and whether it is a draft."""
        is_draft = work_tree.is_draft(self.path)
        paths = [self.path, *reversed(self.former_paths)] if is_draft else [self.path]
        return next(filter(None, map(work_tree.get_last_commit, paths)), None), is_draft

    def record_checkout(self, work_tree):
        self.work_tree, (self.commit, self.is_draft) = work_tree, self.get_checkout(work_tree)
        self.last_decision = None

    def import_file(self, work_tree, path, text):
        previous = (self.path, self.source, self.is_missing, (self.commit, self.is_draft))
        if previous == (path, text, False, self.get_checkout(work_tree)):
            return
        if path != self.path:
            self.former_paths.append(self.path)
        if text != self.source:
            self.merge_text(text)
        self.path, self.source, self.is_missing, self.is_archived = path, text, False, False
        self.record_checkout(work_tree)

    def merge_text(self, text):
        for key, value in text.items():
            base = self.pending.pop(key, self.source[key])
            if self.stored[key] == base:
                self.stored[key] = value
            elif value not in (base, self.stored[key]):
                self.pending[key] = base

    def resolve_proposal(self, decision):
        replaced = {key: self.stored[key] for key in self.pending if decision == "accept"}
        self.stored |= {key: self.source[key] for key in replaced}
        self.last_decision, self.pending = (self.pending, replaced), {}

    def can_undo(self):
        return all(self.stored[key] == self.source[key] for key in self.last_decision[1])

    def undo_decision(self):
        (self.pending, replaced), self.last_decision = self.last_decision, None
        self.stored |= replaced


@dataclass
class SyncModel:
    notes: list = field(default_factory=list)
    erased_texts: list = field(default_factory=list)

    def find_note(self, work_tree, files, path):
        """Match by text if the note's own file is gone, then by path, then by a stale clone's former path."""
        # A note that another file was renamed over is not matched again.
        ordered = sorted(
            self.notes, key=lambda note: (not note.is_missing, note.source == files.get(note.path))
        )
        text, notes = files[path], {note.path: note for note in ordered}.values()
        candidates = [
            *(note for note in notes if note.source == text and note.path == path),
            *(note for note in notes if note.source == text and note.path not in files),
            *(note for note in notes if note.path == path),
            *(
                note
                for note in notes
                if path in note.former_paths and not note.can_overwrite(work_tree, path)
            ),
        ]
        return candidates[0] if candidates else None

    def import_directory(self, work_tree, *, prune):
        files = work_tree.read_files()
        matches = {path: self.find_note(work_tree, files, path) for path in files}
        unmatched = [note for note in self.notes if all(note is not match for match in matches.values())]
        for path, note in matches.items():
            text = files[path]
            if text in self.erased_texts and not (note and note.source == text):
                continue
            if note is None:
                self.notes.append(Note(path, text, dict(text)))
                self.notes[-1].record_checkout(work_tree)
            elif note.can_overwrite(work_tree, path):
                note.import_file(work_tree, path, text)
        for note in unmatched:
            if note.can_overwrite(work_tree, note.path):
                if not note.is_missing:
                    note.record_checkout(work_tree)
                note.is_missing, note.is_archived = True, note.is_archived or prune

    def erase_note(self, note):
        self.notes.remove(note)
        self.erased_texts.append(note.source)
