"""Compares random queries on a random dataset with a brute-force model that shares no code with Rickhouse."""

import random

import pytest

WORDS = "otter kite tide jazz ledger cache oven ferry comet violin glacier orchid anvil prism walnut".split()  # noqa: SIM905
TAGS = ["a", "a/b", "a/b/c", "ab", "z"]
FIELD_VALUES = {
    "entry_type": ["idea", "inbox", "feed"],
    "author": ["x", "y", "X"],
    "source": ["manual", "import"],
    "session_id": ["s", ""],
    "status": ["active", "active", "pending_review", "archived"],
}
DAYS = [f"2026-03-0{day}" for day in range(1, 8)]


@pytest.fixture(scope="module")
def project_client(profile):
    with profile.open_isolated_project() as project:
        yield project


@pytest.fixture(scope="module")
def dataset(project_client):
    """A project with random entries and relations, as (client, entries by name, neighbours by name)."""
    rng = random.Random(7)
    entries = {
        f"e{number:03}": {name: rng.choice(values) for name, values in FIELD_VALUES.items()}
        | {
            "content": " ".join(rng.sample(WORDS, 5)),
            "tags": rng.sample(TAGS, rng.randint(0, 3)),
            "created_at": f"{rng.choice(DAYS)}T12:00:00Z",
        }
        for number in range(150)
    }
    project_client.import_entries(**entries)
    edges = [rng.sample(sorted(entries), 2) for _ in range(120)]
    project_client.call(
        "import",
        relations=[
            {"from_id": project_client.get_id(source), "to_id": project_client.get_id(target)}
            for source, target in edges
        ],
    )
    project_client.store.settle(judge=False)
    neighbours = {
        name: {target if source == name else source for source, target in edges if name in (source, target)}
        for name in entries
    }
    return project_client, entries, neighbours


def generate_filters(rng):
    options = {name: rng.choice(values) for name, values in FIELD_VALUES.items()} | {
        "entry_type": rng.sample(FIELD_VALUES["entry_type"], 2),
        "tags": rng.sample(TAGS, 1),
        "tag_prefix": rng.choice(TAGS),
        "date_from": rng.choice(DAYS),
        "date_to": rng.choice(DAYS),
        "include_archived": True,
    }
    return dict(rng.sample(sorted(options.items()), rng.randint(0, 3)))


def is_visible(entry, filters):
    if "status" in filters:
        return entry["status"] == filters["status"]
    return entry["status"] != "archived" or "include_archived" in filters


def matches_filters(entry, filters):
    prefix = filters.get("tag_prefix")
    return (
        is_visible(entry, filters)
        and all(
            entry[name] == filters[name] for name in ("author", "source", "session_id") if name in filters
        )
        and entry["entry_type"] in filters.get("entry_type", [entry["entry_type"]])
        and set(filters.get("tags", [])) <= set(entry["tags"])
        and (not prefix or any(tag == prefix or tag.startswith(f"{prefix}/") for tag in entry["tags"]))
        and filters.get("date_from", "") <= entry["created_at"][:10] <= filters.get("date_to", "9")
    )


def get_scores(project_client, reply):
    results = reply["results"]
    return dict(zip(project_client.get_names(results), (result["score"] for result in results), strict=True))


def select_top_scores(scores_by_name, limit):
    """Return the `limit` highest scores in descending order, with ties ordered by name."""
    return dict(sorted(scores_by_name.items(), key=lambda item: (-round(item[1], 6), item[0]))[:limit])


def assert_same_ranking(actual, expected):
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(25))
def test_search_filters_and_expansion_match_reference_model(dataset, seed):
    (project_client, entries, neighbours), rng = dataset, random.Random(seed)
    query = " ".join(rng.sample(WORDS, 2))
    filters, limit = generate_filters(rng), rng.choice([1, 5, 40])
    all_scores = get_scores(
        project_client, project_client.search(query, status="any", limit=200, output_mode="ids")
    )
    seeds = select_top_scores(
        {name: score for name, score in all_scores.items() if matches_filters(entries[name], filters)}, limit
    )
    assert_same_ranking(
        get_scores(project_client, project_client.search(query, limit=limit, **filters)), seeds
    )

    hop_count = rng.choice([1, 2])
    paths, expanded_scores = list(seeds.items()), {}
    for _ in range(hop_count):
        paths = [
            (neighbour, score / 2)
            for name, score in paths
            for neighbour in neighbours[name]
            if is_visible(entries[neighbour], filters)
        ]
        for name, score in paths:
            expanded_scores[name] = max(score, expanded_scores.get(name, 0))
    reply = project_client.search(query, limit=limit, expand_graph=True, expand_hops=hop_count, **filters)
    assert_same_ranking(get_scores(project_client, reply), select_top_scores(expanded_scores | seeds, limit))
    assert reply["graph_expansion"] == {
        "seed_count": len(seeds),
        "expanded_count": len(expanded_scores.keys() - seeds),
    }


@pytest.mark.parametrize("seed", range(10))
def test_find_similar_exclusions_match_reference_model(dataset, seed):
    (project_client, entries, neighbours), rng = dataset, random.Random(seed)
    anchor = rng.choice([name for name, entry in entries.items() if entry["status"] != "archived"])
    filters, limit, threshold = generate_filters(rng), rng.choice([1, 5, 40]), rng.choice([0, 0.6])
    all_scores = get_scores(
        project_client, project_client.find_similar(anchor=anchor, status="any", threshold=0, limit=200)
    )
    eligible = {
        name: score
        for name, score in all_scores.items()
        if matches_filters(entries[name], filters) and score >= threshold
    }
    reply = project_client.find_similar(
        anchor=anchor, exclude_linked=True, threshold=threshold, limit=limit, **filters
    )
    unlinked = {name: score for name, score in eligible.items() if name not in neighbours[anchor]}
    assert_same_ranking(get_scores(project_client, reply), select_top_scores(unlinked, limit))
    linked_count = len(eligible.keys() & neighbours[anchor])
    assert reply["excluded_linked_count"] == linked_count + matches_filters(entries[anchor], filters)
