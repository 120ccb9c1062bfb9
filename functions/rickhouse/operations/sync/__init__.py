"""The store side of import, export and `ingest_doc`: merging external sources into stored entries.

`rickhouse.importing` reads files and sends their entries here in batches. For each batch:

1. `import_batch` validates each line, resolves id collisions, and builds an `IncomingEntry`
   (`incoming_entry`).
2. `upsert` creates the entry, skips it if it is unchanged or outdated, or merges it into the stored entry.
3. For a merge, `three_way_merge` finds the merge base (the source's state at the last import) and merges the
   fields. `proposals` merges the content, and queues conflicting text for review.
4. `upsert` commits the result with a snapshot of the source, which is the next merge base.

Other batches contain an export's history (`import_revisions`), or links and deleted notes (`import_batch`).

`collections` stores each source's options and lists its notes. `export_page` writes the lines that an import
restores. `ingest_doc` splits a document into chunks, and applies steps 2 to 4 to them. `note_edits`
counts the notes that differ from their files, and merges in the other direction for `rickhouse diff`.
"""
