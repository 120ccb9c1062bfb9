"""Reindexing, with and without a change of embedding model."""

from dataclasses import replace

import pytest

from rickhouse import Rickhouse
from rickhouse.operations.maintenance import reindex
from rickhouse.settings import DEFAULT_MODEL, Settings
from tests.support.profiles import InProcessConnection, ProjectClient, assert_error

NOTES = {
    f"n{number}": f"A note on {topic}."
    for number, topic in enumerate(["otters", "jazz", "tides", "ovens", "kites"])
}


def get_scores(project_client):
    return {
        result["entry"]["content_preview"]: result["score"]
        for result in project_client.search("river animals")["results"]
    }


def test_model_change_is_invisible_until_reindex_completes(profile, other_model, monkeypatch):
    monkeypatch.setattr(reindex, "_ENTRIES_PER_STEP", 2)
    with (
        profile.open_temporary_store() as store,
        profile.open_temporary_store(model=other_model) as reference_store,
    ):
        project_client, reference_client = ProjectClient(store), ProjectClient(reference_store)
        project_client.import_entries(**NOTES)
        step = store.reindex_step(model=other_model)
        step = store.reindex_step(generation=step.generation)
        project_client.import_entries(late="A note on beavers.")
        project_client.update_entry("n0", content="A note on seals.")
        project_client.call("erase", entry_id=project_client.get_id("n1"))
        original_scores = get_scores(project_client)
        assert store.status().index.reindexing_to == other_model

        # Each step omits `generation`, as a client would when resuming after an interruption.
        while store.status().embedding_provider == DEFAULT_MODEL:
            assert get_scores(project_client) == original_scores
            assert store.reindex_step().generation == step.generation
        reference_client.import_entries(**{f"e{number}": text for number, text in enumerate(original_scores)})
        assert get_scores(project_client) == pytest.approx(get_scores(reference_client), abs=1e-3)
        assert get_scores(project_client) != pytest.approx(original_scores, abs=0.05)

        store.reindex()
        context = store.connection.context
        assert context.backend.store.get_embeddings([project_client.get_id("n2")], DEFAULT_MODEL) == {}
        stale_client = Rickhouse(
            InProcessConnection(replace(context, settings=Settings.load(model=DEFAULT_MODEL)))
        )
        with assert_error(message_contains=f"rickhouse reindex --model {DEFAULT_MODEL}"):
            stale_client.search("x")


def test_unloadable_model_does_not_start_reindex(project_client):
    with assert_error(message_contains="model"):
        project_client.store.reindex("no such model")
    assert project_client.call("status")["index"]["reindexing_to"] is None


def test_reindex_preserves_search_results(profile):
    with profile.open_temporary_store() as store:
        project_client = ProjectClient(store)
        project_client.import_entries(**NOTES)
        original_reply = project_client.search("a note on jazz", ranking="hybrid")
        assert store.reindex() == len(NOTES)
        assert project_client.search("a note on jazz", ranking="hybrid") == original_reply


def test_reindex_step_processes_fewer_long_entries(profile):
    with profile.open_temporary_store() as store:
        ProjectClient(store).import_entries(
            **{f"n{number}": f"{number}{' ' * 90_000}end" for number in range(5)}
        )
        generation = store.reindex_step().generation
        assert [store.reindex_step(generation=generation).entries_done for _ in range(3)] == [2, 4, 5]
