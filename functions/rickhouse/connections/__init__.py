"""Implementations of `api.Connection`: `local` for an embedded store, and `remote` for a deployment."""
