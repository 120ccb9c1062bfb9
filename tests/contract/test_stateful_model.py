"""Applies random writes from two processes to one store, and checks each against a brute-force model."""

import random
from collections import defaultdict
from functools import cache

import pytest

from rickhouse.inference.onnx import OnnxEmbedder
from rickhouse.settings import DEFAULT_MODEL
from tests.support.profiles import SubprocessClient, assert_error, open_store

pytestmark = pytest.mark.slow

WORDS = (  # noqa: SIM905
    "otter kite tide jazz ledger cache oven ferry comet violin glacier orchid anvil prism walnut harbour "
    "tunnel falcon copper lantern meadow piano rocket saddle temple velvet wizard yacht zebra bakery "
    "cactus dentist engine forest guitar hammer island jungle kettle lemon magnet nurse opera pirate"
).split()
TAGS = ["red", "green", "blue"]
IMPORT_BATCH_SIZE = 12
# Enough entries for the index to be saved and for approximate vector search to be used.
INITIAL_ENTRY_COUNT = 330
# Vector search is approximate, so it may omit an entry that outscores the last result by up to this much.
SCORE_TOLERANCE = 0.03


@cache
def get_embedder():
    return OnnxEmbedder(DEFAULT_MODEL)


@cache
def embed_text(text):
    return get_embedder().embed([text], "document")[0]


class StoreModel:
    """Each method in `STEPS` applies one change to the store and the model, and returns the ids to check."""

    def __init__(self, environment, subprocess_client, rng):
        self.environment, self.subprocess_client, self.rng = environment, subprocess_client, rng
        self.store = open_store(environment)
        self.entries, self.links, self.erased = {}, set(), set()
        # Each entry's acknowledged states, oldest first.
        self.history = defaultdict(list)

    def call(self, name, /, **arguments):
        """Call operation `name` from a randomly chosen process."""
        return self.rng.choice([self.store, self.store, self.subprocess_client]).call(name, **arguments)

    def generate_text(self):
        return f"The {' '.join(self.rng.sample(WORDS, 7))}."

    def sample_ids(self, max_count):
        # Half of the samples come from the first 10 entries, so that those accumulate long histories.
        return self.rng.sample(
            list(self.entries)[: self.rng.choice([10, None])], self.rng.randint(1, max_count)
        )

    def import_entries(self, count=IMPORT_BATCH_SIZE):
        first_number = len(self.entries) + len(self.erased)
        lines = {
            f"e{number}": {
                "content": self.generate_text(),
                "tags": self.rng.sample(TAGS, 1),
                "status": "active",
            }
            for number in range(first_number, first_number + count)
        }
        self.call("import", entries=[{"id": entry_id} | line for entry_id, line in lines.items()])
        self.entries |= lines
        return list(lines)[-IMPORT_BATCH_SIZE:]

    def store_entry(self):
        fields = {"content": self.generate_text(), "tags": []}
        entry_id = self.call("store", **fields, entry_type="inbox", author="a")["entry_id"]
        self.entries[entry_id] = fields | {"status": "active"}
        return [entry_id]

    def update_entries(self, ids, generate_fields):
        for entry_id in ids:
            fields = generate_fields()
            self.history[entry_id].append(dict(self.entries[entry_id]))
            self.call("update", entry_id=entry_id, expected_version=len(self.history[entry_id]), **fields)
            self.entries[entry_id] |= fields
        return ids

    def update_content(self):
        return self.update_entries(self.sample_ids(3), lambda: {"content": self.generate_text()})

    def update_tags(self):
        return self.update_entries(self.sample_ids(8), lambda: {"tags": self.rng.sample(TAGS, 2)})

    def update_status(self):
        return self.update_entries(
            self.sample_ids(3), lambda: {"status": self.rng.choice(["archived", "active"])}
        )

    def revert(self):
        edited_ids = [entry_id for entry_id in self.entries if self.history[entry_id]]
        for entry_id in (reverted_ids := edited_ids[:2]):
            version = self.rng.randint(1, len(self.history[entry_id]))
            self.call("revert", entry_id=entry_id, version=version)
            self.history[entry_id].append(self.entries[entry_id])
            self.entries[entry_id] = dict(self.history[entry_id][version - 1])
        return reverted_ids

    def erase(self):
        [entry_id] = [self.rng.choice(sorted(self.links))[0]] if self.links else self.sample_ids(1)
        neighbours = [
            end for link in sorted(self.links) if entry_id in link for end in link if end != entry_id
        ]
        self.call("erase", entry_id=entry_id)
        del self.entries[entry_id]
        self.erased.add(entry_id)
        self.links = {link for link in self.links if entry_id not in link}
        return neighbours

    def add_relation(self):
        source, target = self.rng.sample(sorted(self.entries), 2)
        self.call("relations", action="add", from_id=source, to_id=target, relation_type="blocks")
        self.links.add((source, target))
        return [source, target]

    def reindex(self):
        assert self.store.reindex() == len(self.entries)
        return self.reopen_store()

    def reopen_store(self):
        self.store.close()
        self.store = open_store(self.environment)
        return self.sample_ids(5)

    STEPS = (
        *[import_entries, store_entry, update_content] * 7,
        *[update_tags, update_status, revert, erase, add_relation, reopen_store] * 4,
        reindex,
    )

    def check_entry(self, entry_id):
        expected = self.entries[entry_id]
        assert expected.items() <= self.call("get", entry_id=entry_id, include_archived=True).items()
        self.check_history(entry_id)
        reply = self.call("relations", action="get", entry_id=entry_id, relation_type="blocks")
        actual_links = {(relation["from_id"], relation["to_id"]) for relation in reply["relations"]}
        assert actual_links == {link for link in self.links if entry_id in link}
        # The query differs from the content, because an exact match could be found without the vectors.
        self.check_ranking(f"{expected['content']} Really.", self.rng.choice([[], expected["tags"][:1]]))

    def check_history(self, entry_id):
        for version, state in enumerate(self.history[entry_id], 1):
            assert state.items() <= self.call("get", entry_id=entry_id, version=version).items()

    def check_ranking(self, query, tags):
        expected_scores = {
            entry_id: float(embed_text(entry["content"]) @ embed_text(query))
            for entry_id, entry in self.entries.items()
            if entry["status"] == "active" and set(tags) <= set(entry["tags"])
        }
        arguments = {"tags": tags, "limit": 5, "output_mode": "ids"}
        for reply in (
            self.call("search", query=query, **arguments),
            self.call("find_similar", content=query, threshold=0, **arguments),
        ):
            actual_scores = {result["id"]: result["score"] for result in reply["results"]}
            assert len(actual_scores) == 5
            assert actual_scores == pytest.approx(
                {entry_id: expected_scores.get(entry_id) for entry_id in actual_scores}, abs=1e-3
            )
            cutoff = min(actual_scores.values()) + SCORE_TOLERANCE
            omitted_ids = expected_scores.keys() - actual_scores
            assert [entry_id for entry_id in omitted_ids if expected_scores[entry_id] > cutoff] == []

    def check_totals(self):
        active_count = sum(entry["status"] == "active" for entry in self.entries.values())
        assert self.call("list")["total_count"] == active_count
        assert self.call("status")["store"]["entry_count"] == len(self.entries)

    def check_final_state(self, *, judge):
        self.store.settle(judge=judge)
        assert self.store.status().status == "ok"
        assert {line["id"]: line["content"] for line in self.store.export()} == {
            entry_id: entry["content"] for entry_id, entry in self.entries.items()
        }
        for entry_id in self.erased:
            with assert_error("NOT_FOUND"):
                self.store.get(entry_id, version=1)
        for entry_id in self.entries:
            self.check_history(entry_id)


@pytest.mark.parametrize(
    ("seed", "round_count"), [(0, 1), *(pytest.param(seed, 4, marks=pytest.mark.soak) for seed in (1, 2, 3))]
)
def test_random_operations_match_reference_model(profile, seed, round_count):
    environment, rng = profile.create_environment(), random.Random(seed)
    with SubprocessClient(environment) as subprocess_client:
        model = StoreModel(environment, subprocess_client, rng)
        try:
            model.import_entries(INITIAL_ENTRY_COUNT)
            model.reopen_store()
            for step in rng.sample(StoreModel.STEPS * round_count, len(StoreModel.STEPS) * round_count):
                for entry_id in step(model):
                    model.check_entry(entry_id)
                model.check_totals()
            # Only soak runs wait for conflict detection, which takes longer than a round on these entries.
            model.check_final_state(judge=round_count > 1)
        finally:
            model.store.close()
