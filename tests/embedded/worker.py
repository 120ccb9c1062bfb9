"""The subprocess that the fault tests run and kill. It prints each acknowledged write as a JSON line.

Usage: worker.py FUNCTION HOME ARGUMENT...
"""

import itertools
import json
import os
import resource
import signal
import sqlite3
import sys
from contextlib import suppress

from rickhouse import Rickhouse, RickhouseError
from rickhouse.embedded.store import migrations


def print_json(**fields):
    print(json.dumps(fields), flush=True)


def build_duplicate_pair(label, number):
    """Return two entries of one project whose content differs only in trailing whitespace."""
    text = f"Job {label}x{number} finished."
    return [{"content": content, "project": f"{label}-{number}"} for content in (text, f"{text}\n")]


def store_entries(home, label, count=None):
    with Rickhouse.open(home) as store:
        store.search("warm up")
        print_json()
        for number in itertools.islice(itertools.count(), count):
            for line in build_duplicate_pair(label, number):
                entry_id = store.store(**line, entry_type="inbox", author="a").entry_id
                print_json(id=entry_id, **line)
                if count:
                    results = store.search("job", project=line["project"]).results
                    assert entry_id in [result.entry.id for result in results]
                    store.update("shared", session_id=label)


def write_shared_store(home, label):
    store_entries(home, label, 10)


def import_entries(home, label):
    with Rickhouse.open(home) as store:
        store.search("warm up")
        print_json()
        for start in itertools.count(0, 5):
            lines = [
                line for number in range(start, start + 5) for line in build_duplicate_pair(label, number)
            ]
            for line, outcome in zip(lines, store.import_batch(entries=lines).entries, strict=True):
                print_json(id=outcome.id, **line)


def reindex(home, _, *models):
    with Rickhouse.open(home) as store:
        store.search("warm up")
        print_json()
        for model in itertools.cycle(models):
            store.reindex(model)


def migrate(home, _):
    """Repeat a slow migration whose intermediate state has no `entries` table, until killed."""
    slow_migration = (
        "ALTER TABLE entries RENAME TO moved",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 20000) SELECT count(*) FROM n",
        "ALTER TABLE moved RENAME TO entries",
    )
    print_json()
    while True:
        migrations.MIGRATIONS.append(slow_migration)
        Rickhouse.open(home).close()


def upgrade(home, step):
    """Open the store, and send SIGKILL to this process at SQLite statement number `step`."""
    connect, statement_counter = sqlite3.connect, itertools.count(1)

    def connect_with_kill_trigger(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(
            lambda _: next(statement_counter) == int(step) and os.kill(os.getpid(), signal.SIGKILL)
        )
        return connection

    sqlite3.connect = connect_with_kill_trigger
    Rickhouse.open(home).close()


def fill_disk(home, label):
    with Rickhouse.open(home) as store:
        store.search("warm up")
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
        try:
            for number in itertools.count():
                line = build_duplicate_pair(label, number)[0]
                print_json(id=store.store(**line, entry_type="inbox", author="a").entry_id, **line)
        except RickhouseError as error:
            print_json(status=error.status, message=error.message)


def query_hub_with_memory_limit(home, _):
    with Rickhouse.open(home) as store:
        store.search("warm up")
        with open("/proc/self/status") as status:  # noqa: PTH123
            used_bytes = next(int(line.split()[1]) for line in status if line.startswith("VmData")) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 400 * 2**20,) * 2)
        for ranking in ("semantic", "hybrid"):
            reply = store.search(
                "hub", tags=["hub"], expand_graph=True, expand_hops=2, limit=200, ranking=ranking
            )
            print_json(count=reply.count, truncated=reply.graph_expansion.truncated)
        print_json(count=store.find_similar(source_entry_id="hub", exclude_linked=True, threshold=0).count)
        seeds = [f"n{number}" for number in range(50)]
        batch = store.find_similar(source_entry_ids=seeds, limit=200, threshold=0, output_mode="ids")
        print_json(count=sum(result.count for result in batch.results_by_seed.values()))
        with suppress(RickhouseError):
            store.store("x" * 100 * 2**20, entry_type="inbox", author="a")
            print_json(stored=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
