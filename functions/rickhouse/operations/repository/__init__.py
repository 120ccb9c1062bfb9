"""Reads and writes of the store and the index, with the caller's project scope enforced."""
