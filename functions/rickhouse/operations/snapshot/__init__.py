"""A read-only view of the store at an earlier time, for `as_of`.

The view replaces the context's `store` and `index` ports, so operations run on it unchanged. It persists
nothing: entries that changed since are rebuilt from their revisions, and filtered and scored in memory.
"""
