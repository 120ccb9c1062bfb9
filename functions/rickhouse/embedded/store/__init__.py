"""SQLite implementations of the storage ports, and the schema migrations."""
