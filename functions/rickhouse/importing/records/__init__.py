"""Readers for files with one entry per record.

`json_files` and `tables` parse a file into records. `record_source` checks the first ones, applies `--map`
(`columns`) or converts GitHub's objects (`github`), and finds unsearchable text (`text_columns`). `rows` then
maps the keys to entry fields. `slack` and `distillery` build entry fields directly.
"""
