"""The command table.

Only the invoked command is imported, because imports dominate start-up time.
"""

from pkgutil import resolve_name

import typer

# Help panel -> command name -> (`module:function` in this package, summary).
_COMMANDS = {
    "Find": {
        "search": ("read_commands:search_entries", "Search by meaning and by keyword."),
        "similar": (
            "read_commands:find_similar",
            "Find entries similar to a text or an entry, and report duplicates.",
        ),
        "get": ("read_commands:get_entry", "Show one entry, archived or not, and its links."),
        "list": ("read_commands:list_entries", "List entries, newest first, or count them by group."),
        "links": ("links_command:suggest_links", "Suggest missing links, for one entry or for the store."),
        "graph": (
            "graph_command:show_metric",
            "Show the link graph's clusters, bridges, orphans or broken links.",
        ),
        "history": ("history:show_history", "Show an entry's revisions, or recent changes in the store."),
    },
    "Write": {
        "add": ("write_commands:add_entry", "Store a note, and list its near-duplicates."),
        "update": (
            "write_commands:update_entry",
            "Change an entry, or archive it. --tag replaces all tags.",
        ),
        "revert": (
            "write_commands:revert_entry",
            "Restore an earlier version of an entry, as a new version.",
        ),
        "link": ("write_commands:add_link", "Link two entries."),
        "review": (
            "review:review",
            "Review conflicting sentences, duplicate entries and suggested links.",
        ),
    },
    "Files": {
        "check": (
            "check_command:check_notes",
            "Report conflicts, duplicate pages and broken links in files.",
        ),
        "diff": ("diff_command:print_patch", "Print the store's edits to imported notes as a patch."),
        "import": (
            "import_command:import_entries",
            "Import entries. Run it again to resume, or to import changes.",
        ),
        "export": (
            "export_command:export_entries",
            "Write every entry, with its history, links and review decisions, as JSON Lines.",
        ),
    },
    "Serve": {
        "mcp": ("servers:serve_mcp", "Serve the tools to an MCP client, over standard input and output."),
        "serve": ("servers:serve_http", "Serve the web UI, the HTTP API and MCP from the embedded store."),
        "demo": (
            "demo:run_demo",
            "Show a search, a hop and a conflict on example notes. Uses a temporary store.",
        ),
        "token": ("tokens:app", "Create, list and revoke bearer tokens."),
        "oauth": ("oauth:app", "Let users sign in through an OpenID Connect provider."),
        "grant": ("grants:app", "Give roles and projects to the users who sign in."),
    },
    "Maintenance": {
        "status": ("maintenance_commands:show_status", "Show the store's size and health."),
        "reindex": (
            "maintenance_commands:reindex_store",
            "Rebuild the index from the store, which stays in use meanwhile. Run it again to resume.",
        ),
        "erase": (
            "maintenance_commands:erase_entry",
            "Permanently delete an entry, with its history, vectors and links.",
        ),
        "rollback": (
            "rollback_command:run_rollback",
            "Undo one writer's changes as new revisions, and keep everyone else's.",
        ),
        "redact": (
            "maintenance_commands:redact_text",
            "Remove a string, read from standard input, from every entry and revision.",
        ),
        "model": ("models:app", "Upload models to a deployment."),
    },
}


def add_commands(app: typer.Typer, invoked_name: str | None) -> None:
    """Register every command. All but `invoked_name` are placeholders for the help text."""
    for panel, commands in _COMMANDS.items():
        for name, (target, summary) in commands.items():
            command = resolve_name(f"rickhouse.cli.{target}") if name == invoked_name else lambda: None
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, help=summary, rich_help_panel=panel)
            else:
                app.command(name, help=summary, rich_help_panel=panel)(command)
