"""Metrics of the link graph, and its reconciliation with the entries."""
