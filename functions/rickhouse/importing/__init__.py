"""The client side of `rickhouse import`: reading files and sending their entries to a store.

An import has five steps. `loader.Loader.load` runs steps 2 to 5.

1. `sources.open_source` selects a reader for the path and returns a `source.Source`. The readers are in
   `records/` (JSON, CSV, GitHub, Slack, Distillery) and `notes/` (notes and documents).
2. `Source.bind_collection` finds the source's stored collection, combines its options (project, tags,
   exclusions) with those of this import, and saves them.
3. The reader lazily yields a `SourceRecord` per entry and a `Diagnostic` per error or warning
   (`source_types`). `streams` decodes files, `field_mapping` maps keys to entry fields, and `dates` parses
   dates.
4. The loader sends the records in batches to the `import` operation, and then the links between them.
   `rickhouse.operations.sync` merges each record into the store.
5. `Source.summarize` lists the notes whose files no longer exist, and the loader marks or archives them.

With `--watch`, `watcher` repeats the import whenever the directory changes.
"""
