"""Searching a store's files, table items and index documents for a string."""

import json
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

from rickhouse.embedded.locks import create_file_lock


def find_traces(environment, store, text):
    """Return the locations that contain `text`. `environment` comes from `create_environment`."""
    contents = {"export": json.dumps(list(store.export())).encode()}
    # On AWS, these entries come from the index documents.
    contents["search"] = json.dumps(store.call("search", query="any", status="any", limit=200)).encode()
    if "RICKHOUSE_HOME" in environment:
        contents |= _read_store_files(Path(environment["RICKHOUSE_HOME"]))
    else:
        from localstack.stack import list_table_items

        contents |= {
            str((item["pk"], item.get("sk"))): _decode_item(item) for item in list_table_items(environment)
        }
    return {name for name, content in contents.items() if text.encode() in content}


def save_index_snapshots(environment, store):
    """Save the snapshots that an embedded store would otherwise save in the background once it is idle."""
    if "RICKHOUSE_HOME" in environment:
        store.connection.directory.index.checkpoint(store.connection.context.generation)


def _read_store_files(home):
    """Return the content of each file in `home`, by file name."""
    # The lock prevents a background checkpoint from renaming a snapshot between the listing and the read.
    with create_file_lock(home / "index.lock"):
        paths = [path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"]
        # Closing a descriptor of a database file in this process would release its SQLite locks on that file.
        return {path.name: subprocess.check_output(["cat", path]) for path in paths}


def _decode_item(item):
    content = str(item).encode()
    for value in item.values():
        with suppress(zlib.error):
            content += zlib.decompress(value.get("B", b""))
    return content
