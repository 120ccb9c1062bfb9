- id: rickhouse-check
  name: rickhouse check
  description: Report the conflicts, duplicate pages and broken links that a commit introduces.
  entry: rickhouse check --base HEAD --tracked
  language: python
  language_version: python3.14
  pass_filenames: false
  # pre-commit does not list deleted files, and deleting a file can break a link.
  always_run: true
  stages: [pre-commit]
