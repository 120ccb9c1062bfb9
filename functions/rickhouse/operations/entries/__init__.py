"""Operations on individual entries: `store`, `get`, `update`, `revert`, `correct` and `history`."""
