"""The reader for directories of Markdown or text notes.

`directory_source.NoteDirectorySource` runs these steps on a `directory.NoteDirectory`:

1. `collection_matching` finds the directory's stored collection, or creates one.
2. `directory_scan` lists the note files, applying the exclusions and `gitignore`.
3. `note_pairing` pairs each file with its stored note, by path or through `rename_detection`.
4. A file is skipped if it is unchanged, or if `clone_rules` finds that another clone has a newer version.
5. `reader` converts each remaining file to records, using `front_matter`, `layout` and `git_history`.
   `document_file` first converts a document to Markdown.

`directory_diff` runs steps 1 to 3, and writes the store's edits as a patch.
"""
