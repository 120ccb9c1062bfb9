"""The in-process facet, BM25 and vector indexes, which are derived from the store's change log."""
