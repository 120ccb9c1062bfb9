"""Benchmarks that produce the tables in docs/benchmarks.md."""
