"""Background and administrative work: write events, erase, redact, reindex, upgrade, status and tokens."""
