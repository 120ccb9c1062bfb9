"""Text processing without I/O: tokenizing, splitting, diffing, merging and Markdown."""
