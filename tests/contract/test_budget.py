"""The daily embedding budget."""

from concurrent.futures import ThreadPoolExecutor

from rickhouse import BudgetExceededError
from tests.support.profiles import ProjectClient, assert_error


def test_budget_is_exact_under_concurrent_searches(profile):
    with profile.open_temporary_store(daily_budget=10) as store, ThreadPoolExecutor(20) as pool:
        outcomes = [future.exception() for future in [pool.submit(store.search, "x") for _ in range(20)]]
    assert outcomes.count(None) == 10
    assert sum(isinstance(outcome, BudgetExceededError) for outcome in outcomes) == 10


def test_budget_counts_only_operations_that_embed(profile):
    with profile.open_temporary_store(daily_budget=3) as store:
        project_client = ProjectClient(store)
        project_client.import_entries(a="Otters hold hands.", b="Otters hold paws.")
        with assert_error("BUDGET_EXCEEDED"):
            project_client.import_entries(c="One too", d="many.")
        project_client.store_entry("The third.")
        for call_operation in (
            lambda: project_client.search("x"),
            lambda: project_client.find_similar("x"),
            lambda: project_client.store_entry("The fourth."),
            lambda: project_client.update_entry("a", content="New."),
            lambda: project_client.call("correct", wrong_entry_id=project_client.get_id("a"), content="New."),
            lambda: project_client.call("ingest_doc", text="New.", author="a"),
        ):
            with assert_error("BUDGET_EXCEEDED"):
                call_operation()
        assert project_client.find_similar(anchor="a", dedup_action=True, conflict_check=True)["count"] == 1
        assert project_client.find_similar(source_entry_ids=[project_client.get_id("a")])["seed_count"] == 1
        assert project_client.update_entry("a", content="Otters hold hands.", tags=["t"])["version"] == 2
        assert not project_client.store_entry("The third.")["persisted"]
        assert list(project_client.list_candidates()) == [("b", "a")]
        assert store.reindex() == 3
