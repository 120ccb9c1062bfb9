"""The work that a write and its judge task do, counted in calls, rows and embedded sentences."""

from collections import Counter

import pytest

from rickhouse import Rickhouse
from rickhouse.operations.dedup import review_queue, sentence_coverage, sentence_matching, templates
from rickhouse.operations.embed import embed_sentences, embed_texts
from rickhouse.operations.repository import entry_versions

# A write event checks at most six new sentences itself. More leave the task to `settle`.
SUBJECTS = ["billing", "search", "login", "export", "archive", "mail", "backup"]


@pytest.fixture
def store(home, monkeypatch):
    monkeypatch.setenv("RICKHOUSE_JUDGE", "off")
    with Rickhouse.open(home, judge_in_background=False) as store:
        yield store


@pytest.fixture
def record_calls(monkeypatch):
    """Return a function that wraps `module.name`, and returns the list of its calls' arguments."""

    def wrap_function(module, name):
        function, calls = getattr(module, name), []

        def record_call(*arguments, **keywords):
            calls.append(arguments)
            return function(*arguments, **keywords)

        monkeypatch.setattr(module, name, record_call)
        return calls

    return wrap_function


def store_text(store, content):
    return store.store(content, entry_type="reference", author="test").entry_id


def build_name(number):
    """Return a distinct word without digits, which the rules would compare as a quantity."""
    return "zo" + "".join("bcdfghjklm"[int(digit)] + "a" for digit in str(number))


def build_checklist(number):
    return " ".join(f"Is {subject} step {number} done?" for subject in SUBJECTS)


def build_note(sentence_count):
    sentences = (f"The {build_name(number)} timeout is 5 minutes." for number in range(sentence_count))
    return " ".join(sentences)


def test_settling_interleaved_updates_applies_each_revision_once(store, record_calls):
    entry_ids = [store_text(store, f"The {subject} log is empty.") for subject in SUBJECTS[:2]]
    for number in range(15):
        for entry_id in entry_ids:
            store.update(entry_id, content=build_checklist(number))
    store.settle(judge=False)
    task_count = store.status().judge.waiting
    calls = record_calls(entry_versions, "apply_delta")
    store.settle()
    assert task_count >= 30
    assert max(Counter((source.id, source.version) for _, source in calls).values()) == 1


def test_conflict_from_an_early_update_is_found_after_later_updates(store):
    store_text(store, "The billing timeout is 5 minutes.")
    entry_id = store_text(store, "Scans are kept.")
    store.settle()
    for number in range(25):
        store.update(entry_id, content=f"The billing timeout is 9 minutes.\n\n{build_checklist(number)}")
    store.settle()
    assert len(store.relations(action="list_candidates").candidates) == 1


def test_near_copy_is_queued_without_embedding_a_sentence(store, record_calls):
    store_text(store, build_note(70))
    store.settle()
    embed_calls = record_calls(sentence_coverage, "embed_sentences")
    hash_calls = record_calls(templates, "hash_template")
    store_text(store, build_note(70) + " Nobody has reviewed this page.")
    store.settle()
    assert len(store.relations(action="list_candidates").candidates) == 1
    assert (len(embed_calls), len(hash_calls)) == (0, 1)


def test_many_conflicts_between_two_notes_stop_reading_the_queue(store, record_calls):
    store_text(store, "\n\n".join(f"The {subject} timeout is 5 minutes." for subject in SUBJECTS))
    store.settle()
    calls = record_calls(review_queue, "enqueue_pair")
    store_text(store, "\n\n".join(f"The {subject} timeout is 9 minutes." for subject in SUBJECTS))
    store.settle()
    assert len(store.relations(action="list_candidates").candidates) == 2
    assert len(calls) == 3


def test_sentences_with_different_values_are_rejected_without_the_model(store, record_calls):
    calls = record_calls(sentence_coverage, "embed_sentences")
    texts, other_texts = ([f"The {name} limit is {size} MB." for name in SUBJECTS] for size in (5, 9))
    assert not sentence_coverage.is_covered(store.connection.context, texts, other_texts)
    assert calls == []


def test_reworded_sentences_are_compared_by_the_model(store):
    context, texts = store.connection.context, ["The office is closed on public holidays."]
    assert sentence_coverage.is_covered(context, texts, ["On public holidays the office is closed."])
    assert not sentence_coverage.is_covered(context, texts, ["Invoices are sent by the finance team."])


def test_recurring_term_scores_a_bounded_number_of_sentences():
    weights = {"timeout": 1.0, build_name(399): 2.0}
    scores, long_scores = (
        sentence_matching._compute_shared_weights(build_note(count), weights) for count in (400, 1600)
    )
    assert scores == long_scores
    assert (len(scores), scores[399]) == (201, 3.0)


def test_conflict_check_skips_cosines_of_outranked_matches(store, record_calls):
    sentences = [f"The {subject} service is restarted by the operator." for subject in SUBJECTS]
    store_text(store, " ".join(sentences))
    calls = record_calls(sentence_matching, "compute_cosines")
    reply = store.find_similar(content=" ".join(sentences[:2]), conflict_check=True)
    assert [conflict.already_held for conflict in reply.conflict_candidates] == [True]
    assert [match.is_identical for _, matches in calls for match in matches] == [True, True]


def test_conflict_check_does_not_embed_a_stored_one_sentence_entry(store, record_calls):
    stored_text, new_text = (f"The billing timeout is {minutes} minutes." for minutes in (5, 9))
    store.store(stored_text, entry_type="reference", author="test", output_mode="summary")
    store.settle()
    context = store.connection.context
    context.sentence_vectors.clear()
    embedder = context.embedders(context.generation.model)
    stored_vector, new_vector = embedder.embed([stored_text, new_text], "document")
    calls = record_calls(embedder, "embed")
    [conflict] = store.find_similar(content=new_text, conflict_check=True).conflict_candidates
    assert conflict.similarity_score == pytest.approx(float(stored_vector @ new_vector), abs=2e-4)
    assert {text for texts, _ in calls for text in texts} == {new_text}


def test_store_of_several_sentences_reports_the_cosine_of_the_sentence_pair(store):
    new_sentence = "The billing timeout is 9 minutes."
    store_text(store, "The billing timeout is 5 minutes.")
    [expected] = store.find_similar(content=new_sentence, conflict_check=True).conflict_candidates
    reply = store.store(f"Lunch is served at noon. {new_sentence}", entry_type="reference", author="test")
    [conflict] = reply.conflicts
    assert conflict.similarity_score == pytest.approx(expected.similarity_score, abs=2e-4)


def test_passage_embedded_by_the_request_is_not_embedded_again_as_a_sentence(store, record_calls):
    context, text = store.connection.context.without_cache(), "The billing timeout is 5 minutes."
    [embedding] = embed_texts(context, [text], cache=context.passage_vectors)
    calls = record_calls(context.embedders(context.generation.model), "embed")
    assert embed_sentences(context, [text])[text].tolist() == embedding.passages[0].tolist()
    assert calls == []
