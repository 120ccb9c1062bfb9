"""Duplicate and conflict detection. The `review` package resolves the pairs that are queued here."""
