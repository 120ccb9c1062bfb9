"""The `rickhouse` command: Typer commands and terminal output."""
