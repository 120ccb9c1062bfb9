"""`rickhouse check`: conflicts, duplicate pages and broken links in a directory of notes.

`check.check_directory` runs these steps:

1. `pages` parses each file of the `file_list`, with its `suppression` comments, and `base_tree` reads the
   merge base from git.
2. `changes` selects the pages, sentences and links that the merge base does not have.
3. `broken_links` resolves the links.
4. `page_store` copies the pages to a private store in the `cache`, which `conflicts` and `duplicates` search.

`findings` defines the result, and `ci_formats` renders it for CI.
"""

from rickhouse.checking.check import check_directory
from rickhouse.checking.findings import CheckReport, Finding

__all__ = ["CheckReport", "Finding", "check_directory"]
