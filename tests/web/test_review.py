"""The review view: decisions, undo and stale cards."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import get_button, get_link, get_panel, set_next_response_error, wait_until_loaded

pytestmark = pytest.mark.slow

FILLER_LINES = "".join(f"Lifeboat {name} is checked by the mate.\n" for name in "ABCDEFGHIJKL")
MANUAL = f"# Drill\n\n{FILLER_LINES}\nPassengers muster within 30 minutes."


def make_entry(name, text, created_at, project="deck"):
    return {"id": name, "content": text, "created_at": created_at, "project": project}


def get_card(page, text):
    return page.locator(".review-card").filter(has_text=text)


def choose_decision(scope, name):
    scope.get_by_role("group", name="Decision").get_by_role("button", name=name).click()


@pytest.fixture
def open_review(page, add_entries, store):
    def import_and_open(*entries):
        add_entries(*entries)
        store.settle()
        page.goto("/#/review?project=deck")
        expect(page.get_by_role("group", name="Decision").first).to_be_visible()

    return import_and_open


@pytest.fixture
def pair(page, open_review):
    open_review(
        *(
            make_entry(name, f"The horn sounds for {n} seconds.", created_at)
            for name, n, created_at in (("older", 30, "2026-01-01"), ("newer", 20, "2026-02-01"))
        )
    )
    return get_card(page, "horn")


@pytest.mark.parametrize(
    ("choice", "relation_types", "archived"),
    [
        ("Keep newer", ["supersedes"], ["older"]),
        ("Keep older", ["supersedes"], ["newer"]),
        ("Duplicates", ["duplicate"], []),
        ("Related", ["related"], []),
        ("Dismiss", [], []),
    ],
)
def test_decision_is_stored_reported_and_can_be_undone(page, pair, store, choice, relation_types, archived):
    choose_decision(pair, choice)
    expect(pair).to_have_count(0)
    assert [
        relation.relation_type for relation in store.relations("get", entry_id="newer").relations
    ] == relation_types
    assert [entry.id for entry in store.list(project="deck", status="archived").entries] == archived
    expect(page.locator("#toast")).to_contain_text("The horn sounds for 30 seconds.")
    get_button(page.locator("#toast"), "Undo").click()
    expect(pair).to_have_count(1)
    assert store.list(project="deck").count == 2


def test_sentence_is_shown_in_context_and_can_be_edited(page, open_review, store):
    open_review(
        make_entry("manual", MANUAL, "2026-01-01"),
        make_entry("new", "Passengers muster within 20 minutes.", "2026-02-01"),
    )
    pair = get_card(page, "muster")
    expect(pair.locator("mark")).to_have_text(
        ["Passengers muster within 30 minutes.", "Passengers muster within 20 minutes."]
    )
    expect(pair.locator("mark del, mark ins")).to_have_text(["30", "20"])
    expect(pair).to_contain_text("Lifeboat L")
    expect(pair).not_to_contain_text("Lifeboat A")
    choose_decision(pair, "Keep newer")
    pair.get_by_role("textbox").fill("Everyone musters within 20 minutes.")
    store.update("manual", tags=["drills"])
    get_button(pair, "Replace the sentence").click()
    expect(page.locator("#toast")).to_contain_text("nothing was decided")
    wait_until_loaded(page)
    expect(pair.get_by_role("textbox")).to_have_value("Everyone musters within 20 minutes.")

    get_button(pair, "Replace the sentence").click()
    expect(pair).to_have_count(0)
    get_link(page, "Past decisions").click()
    decided = get_card(page, "A sentence replaced")
    expect(decided.locator("mark").first).to_contain_text("30 minutes")
    expect(decided.locator(".lifecycle-badge")).to_have_text(["Edited", "Kept"])
    expect(decided.get_by_role("cell").last).to_have_text("Everyone musters within 20 minutes.")
    assert store.get("manual").content.endswith("\nEveryone musters within 20 minutes.")


def test_undo_is_rejected_after_later_decision(page, pair, store):
    choose_decision(pair, "Dismiss")
    expect(pair).to_have_count(0)
    [decided] = store.relations("list_decisions", project="deck").candidates
    store.relations("undo", relation_id=decided.id)
    store.relations("resolve_candidate", relation_id=decided.id, decision="related")
    with page.expect_response(lambda response: response.status == 409):
        get_button(page.locator("#toast"), "Undo").click()
    assert store.relations("list_decisions", project="deck").count == 1

    get_link(page, "Past decisions").click()
    expect(get_card(page, "Linked as related").get_by_role("button", name="Undo")).to_be_visible()
    store.relations("undo", relation_id=decided.id)
    store.relations("resolve_candidate", relation_id=decided.id, decision="supersedes", keep="older")
    get_button(pair, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("(one side archived), so nothing was undone")
    assert store.get("newer", include_archived=True).status == "archived"
    # The card now shows the current decision, with the kept side as the insertion.
    expect(pair.get_by_role("columnheader")).to_contain_text(["ArchivedNewer", "KeptOlder"])
    expect(pair.locator("ins")).to_have_text("30")


@pytest.mark.parametrize("choice", ["Related", "Keep older"])
def test_concurrent_decision_is_attributed_and_card_is_removed(page, pair, store, choice):
    [pending] = store.relations("list_candidates", project="deck").candidates
    store.relations("resolve_candidate", relation_id=pending.id, decision="related")
    [decided] = store.relations("list_decisions", project="deck").candidates
    choose_decision(pair, choice)
    toast = page.locator("#toast")
    expect(toast).to_contain_text(f"already decided by {decided.decided_by} (linked as related)")
    expect(get_button(toast, "Undo")).to_have_count(0)
    expect(pair).to_have_count(0)


def test_repeated_sentence_stays_queued_and_typed_text_outlives_its_card(page, open_review, store):
    sentence = "Passengers muster within 30 minutes."
    open_review(
        make_entry("manual", f"# Drill\n\n## Fire\n\n{sentence}\n\n## Flood\n\n{sentence}", "2026-01-01"),
        make_entry("new", sentence.replace("30", "20"), "2026-02-01"),
    )
    card = page.locator(".review-card").first
    choose_decision(card, "Keep newer")
    get_button(card, "Replace the sentence").click()
    expect(page.locator("#toast")).to_contain_text("is replaced")
    assert store.get("manual").content.count(sentence) == 1

    store.settle()
    page.reload()
    choose_decision(card, "Keep newer")
    card.get_by_role("textbox").fill("Muster at once.")
    store.update("new", status="archived")
    get_button(card, "Replace the sentence").click()
    expect(page.locator(".notice q")).to_have_text("Muster at once.")


def test_undo_keeps_link_that_another_decision_claims(page, open_review, store):
    text = "The horn sounds for {} seconds.\n\nThe ramp is lowered for {} minutes."
    open_review(
        make_entry("a", text.format(30, 5), "2026-01-01"), make_entry("b", text.format(20, 9), "2026-02-01")
    )
    for pending in store.relations("list_candidates", project="deck").candidates:
        store.relations("resolve_candidate", relation_id=pending.id, decision="related")
    get_link(page, "Past decisions").click()
    expect(get_button(page, "Undo")).to_have_count(2)
    get_button(page, "Undo").first.click()
    expect(get_card(page, "Linked as related")).to_have_count(1)
    assert [link.relation_type for link in store.relations("get", entry_id="a").relations] == ["related"]


def test_proposal_diff_shows_only_what_the_decision_changes(page, add_entries, store):
    text = "Sail at {}.\n\nMind the gap.\n\nMoor at pier {}."
    add_entries(make_entry("note", text.format("noon", 1), "2026-01-01"))
    store.update("note", content=text.format("dawn", 2))
    store.import_batch(entries=[make_entry("note", text.format("dusk", 1), "2026-01-01")])
    page.goto("/#/review?project=deck")
    changes = get_card(page, "Sail at").locator("del, ins")
    expect(changes).to_have_count(2)
    assert set(changes.all_inner_texts()) == {"dawn", "dusk"}


def test_duplicate_diff_collapses_unchanged_lines(page, open_review):
    open_review(make_entry("a", MANUAL, "2026-01-01"), make_entry("b", f"{MANUAL} Hurry.", "2026-02-01"))
    pair = get_panel(page, "Drill")
    expect(pair.locator("ins")).to_have_text(" Hurry.")
    expect(pair).not_to_contain_text("Lifeboat F")
    pair.get_by_role("button", name="unchanged lines").click()
    expect(pair).to_contain_text("Lifeboat F")


def test_double_click_decides_only_one_pair(page, open_review, store):
    texts = [
        f"The {subject} for {n} seconds." for subject in ("horn sounds", "ramp is lowered") for n in (30, 20)
    ]
    open_review(*(make_entry(f"n{index}", text, f"2026-01-0{index + 1}") for index, text in enumerate(texts)))
    page.get_by_role("button", name="Dismiss").first.click()
    expect(page.locator(".review-card")).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(300)
    assert store.relations("list_candidates", project="deck").count == 1


@pytest.mark.parametrize("change", [{"content": "The horn sounds for 45 seconds."}, {"status": "archived"}])
def test_stale_card_applies_no_decision_and_is_reloaded(page, pair, store, change):
    store.update("older", **change)
    store.settle()
    choose_decision(pair, "Keep older")
    expect(page.locator("#toast")).to_contain_text("nothing was decided")
    expect(get_card(page, "30 seconds")).to_have_count(0)
    expect(get_card(page, "45 seconds")).to_have_count(int("content" in change))
    assert store.get("newer").status == "active"


def test_decisions_require_loaded_comparison_and_pair_can_be_skipped(page, pair, store):
    set_next_response_error(page, "**/entries/older*", "The index is busy.")
    page.reload()
    expect(pair.get_by_role("alert").or_(page.get_by_role("alert"))).to_be_visible()
    expect(page.get_by_role("group", name="Decision")).to_have_count(0)
    get_button(page, "Try again").click()
    choose_decision(pair, "Skip")
    expect(page.get_by_text("Only skipped pairs are left")).to_be_visible()
    assert store.relations("list_candidates", project="deck").count == 1


def test_card_shows_reasoning_as_plain_text(page, pair, store):
    reasoning = "One <b>horn</b>, **two** durations."
    responses = [{"entry_id": "older", "is_conflict": True, "reasoning": reasoning}]
    store.find_similar(source_entry_id="newer", conflict_check=True, llm_responses=responses)
    page.reload()
    expect(pair).to_contain_text(f"Confirmed by a caller: {reasoning}")


def test_unchanged_sentence_is_not_reported_as_replaced(page, open_review, store):
    open_review(
        make_entry("manual", MANUAL, "2026-01-01"),
        make_entry("new", "Passengers muster within 20 minutes.", "2026-02-01"),
    )
    pair = get_card(page, "muster")
    choose_decision(pair, "Keep newer")
    pair.get_by_role("textbox").fill(" Passengers  muster within\n30 minutes.\n")
    get_button(pair, "Replace the sentence").click()
    expect(page.locator("#toast")).to_contain_text("equals the sentence")
    assert store.relations("list_candidates", project="deck").count == 1
