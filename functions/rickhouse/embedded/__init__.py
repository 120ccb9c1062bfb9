"""The embedded backend: a SQLite store and an in-process index in one directory."""
