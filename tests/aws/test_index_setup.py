"""Tests of IndexSetupFunction with IAM delays, standby domains, denied access and a lost index."""

import pytest

from tests.support.embedding_service import run_embedding_service

pytestmark = pytest.mark.stack


@pytest.fixture
def run_setup(stack, functions):
    def run_with_variables(**variables):
        functions.close()
        functions.environment |= variables
        stack.deployment.run_index_setup(functions.invoke)

    return run_with_variables


@pytest.fixture
def domain(functions):
    return functions.backend.index._domain


def get_index_settings(functions, domain):
    alias = functions.backend.index._get_alias(functions.backend.metadata_store.get_index_state().current)
    [index] = domain.request("GET", f"/{alias}/_settings").values()
    return index["settings"]["index"]


def run_reindex(functions):
    progress = functions.call("reindex")
    while not progress["finished"]:
        progress = functions.call("reindex", generation=progress["generation"])


def test_setup_retries_until_new_role_is_authorized(run_setup, functions, proxied_stack):
    proxied_stack.dynamodb.faults.append(lambda *_: (400, {"__type": "AccessDeniedException"}))
    proxied_stack.opensearch.faults.append(lambda *_: (403, {"Message": "not authorized"}))
    with run_embedding_service() as service:
        service.script = [403]
        run_setup(RICKHOUSE_MODEL="bedrock:titan", AWS_ENDPOINT_URL_BEDROCK_RUNTIME=service.url)

        assert functions.call("search", query="anything")["count"] == 0


def test_api_key_reaches_service_but_is_not_in_function_environment(stack, run_setup):
    with run_embedding_service() as service:
        run_setup(RICKHOUSE_MODEL="openai:small", RICKHOUSE_OPENAI_URL=service.url)

    assert {authorization for _, authorization, _ in service.seen} == {"Bearer local-stack-key"}
    assert "local-stack-key" not in str(stack.deployment.get_function_variables())


@pytest.mark.exclusive
def test_replica_count_defaults_to_domain_setting_unless_overridden(run_setup, functions, domain):
    standby_settings = {
        "cluster.routing.allocation.awareness.attributes": "zone",
        "cluster.routing.allocation.awareness.force.zone.values": "a,b,c",
        "cluster.routing.allocation.awareness.balance": True,
        "cluster.default_number_of_replicas": 2,
    }
    domain.request("PUT", "/_cluster/settings", {"transient": standby_settings})
    try:
        for requested_replicas, expected_replicas in (("", "2"), ("5", "5"), ("", "2")):
            run_setup(RICKHOUSE_INDEX_REPLICAS=requested_replicas)
            assert get_index_settings(functions, domain)["number_of_replicas"] == expected_replicas
    finally:
        domain.request("PUT", "/_cluster/settings", {"transient": dict.fromkeys(standby_settings)})


def test_unmapped_roles_return_actionable_error_without_failing_events(functions, proxied_stack):
    functions.prepare_index()
    proxied_stack.opensearch.faults += [lambda *_: (403, {"error": {"type": "security_exception"}})] * 20

    entry_id = functions.store_entry("Stored while access to the index is denied.")
    status, reply = functions.try_call("search", query="denied")
    for _ in range(6):
        functions.send_stream_records(entry_id)

    assert (status, "fine-grained access control" in reply["message"]) == (503, True)
    assert functions.backend.outbox.get_stats().failed == 0


@pytest.mark.parametrize("reindex_step_count", [0, 1, 2])
def test_lost_index_is_unavailable_until_reindexed(run_setup, functions, domain, reindex_step_count):
    functions.prepare_index()
    earlier_id = functions.store_entry("Written before the domain was replaced.")
    for _ in range(reindex_step_count):
        functions.call("reindex")
    functions.backend.index.drop_other_generations([])

    run_setup(RICKHOUSE_INDEX_SHARDS="2")
    later_id = functions.store_entry("Written after it.")

    status, reply = functions.try_call("search", query="written")
    assert (status, "rickhouse reindex" in reply["message"]) == (503, True)
    assert functions.call("status")["status"] == "degraded"
    run_reindex(functions)
    results = functions.call("search", query="written", output_mode="ids")["results"]
    assert {result["id"] for result in results} == {earlier_id, later_id}
    assert get_index_settings(functions, domain)["number_of_shards"] == "2"
