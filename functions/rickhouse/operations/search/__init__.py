"""The `search`, `find_similar` and `list` operations. `search.py` outlines the steps of a search."""
