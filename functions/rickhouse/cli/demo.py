"""`demo`: example notes in a temporary store."""

import tempfile
from importlib.resources import as_file, files
from pathlib import Path
from typing import Annotated

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import formatters
from rickhouse.cli.output import format_count, print_text
from rickhouse.cli.servers import DEFAULT_PORT, Port, serve_store
from rickhouse.connections.local import LocalConnection
from rickhouse.importing.loader import Loader
from rickhouse.settings import Settings

_QUERY = "can I bring my puppy?"
_HOP_QUERY = "why were some passengers billed two times?"
_FACT_QUERY = "how long are boarding scans kept?"
_NEW_NOTE = "Boarding scans are now kept for 90 days."


def run_demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Open the web UI on the example store instead.")
    ] = False,
    port: Port = DEFAULT_PORT,
) -> None:
    from rickhouse.importing.sources import open_source

    with tempfile.TemporaryDirectory(prefix="rickhouse-demo-") as home:
        # Rule checks find the example conflict, which avoids downloading the NLI model.
        local_connection = LocalConnection(Settings.load(home=Path(home), daily_budget=0, judge="off"))
        with Rickhouse(local_connection) as store:
            with as_file(files(__package__) / "example.jsonl") as path, open_source(str(path)) as source:
                entry_count = Loader(store).load(source).entries.total()
            store.settle()
            print_text(f"Loaded {format_count(entry_count, 'example note')} about a ferry booking service.\n")
            if serve:
                serve_store(local_connection, "127.0.0.1", port)
            else:
                _run_examples(store)


def _run_examples(store: Rickhouse) -> None:
    print_text(f'1. Search by meaning\n$ rickhouse search "{_QUERY}" -n 1\n', "bold")
    formatters.show_results(store.search(_QUERY, limit=1, output_mode="passages").results)

    print_text(f'2. Follow links\n$ rickhouse search "{_HOP_QUERY}" -n 3 --hops 1\n', "bold")
    formatters.show_results(
        store.search(_HOP_QUERY, limit=3, expand_graph=True, output_mode="passages").results
    )

    print_text(f'3. Change a fact that a long note states\n$ rickhouse add "{_NEW_NOTE}"', "bold")
    store.store(_NEW_NOTE, entry_type="reference", author="you", project=store.get("operations").project)
    store.settle(judge=False)
    print_text(f'$ rickhouse search "{_FACT_QUERY}" -n 2\n', "bold")
    formatters.show_results(store.search(_FACT_QUERY, limit=2, output_mode="passages").results)
    print_text(
        "Next: `rickhouse import DIRECTORY` for your own notes, or `rickhouse demo --serve` for the web UI."
    )
