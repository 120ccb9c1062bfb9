"""Tests of the deployed stack through API Gateway and the DynamoDB stream."""

import json
import secrets

import pytest
import urllib3

from localstack import launcher
from localstack.processes import kill_processes
from localstack.state import ENV_FILE, LOOPBACK, get_work_directory
from rickhouse.domain.errors import RickhouseError, UnavailableError
from tests.aws.functions import STREAM_FUNCTION
from tests.support.servers import wait_until

pytestmark = pytest.mark.stack

# Less than the minimum event age of the scheduled sweep, so that only the stream can process the event.
STREAM_TIMEOUT_SECONDS = 100


@pytest.fixture
def project():
    return f"deployment-{secrets.token_hex(4)}"


@pytest.fixture
def store_entry(call_api, project):
    def store_entry(content):
        fields = {"entry_type": "inbox", "author": "ada", "project": project, "output_mode": "summary"}
        return call_api("store", content=content, **fields)["entry_id"]

    return store_entry


def test_services_listen_on_loopback_only(stack, call_api):
    call_api("status")
    processes = [
        process for service in stack.state.processes.values() for process in service.list_process_tree()
    ]
    listeners = [
        listener for process in processes for listener in process.net_connections() if not listener.raddr
    ]

    assert {listener.laddr.port for listener in listeners} >= set(stack.state.ports.model_dump().values())
    assert {listener.laddr.ip.removeprefix("::ffff:") for listener in listeners} == {LOOPBACK}


def test_start_stack_is_idempotent_and_env_file_is_private(stack):
    assert launcher.start_stack() == stack.state
    assert ENV_FILE.read_text() == f"RICKHOUSE_URL={stack.url}\nRICKHOUSE_TOKEN={stack.token}\n"
    assert ENV_FILE.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("method", "path", "expected_status", "expected_code"),
    [
        ("GET", "/absent", 404, "NOT_FOUND"),
        ("POST", "/search/absent", 404, "NOT_FOUND"),
        ("GET", "/search", 405, "INVALID_PARAMS"),
        ("POST", "/", 405, "INVALID_PARAMS"),
        ("PUT", "/entries/absent", 405, "INVALID_PARAMS"),
    ],
)
def test_unknown_route_or_method_returns_error_reply(stack, method, path, expected_status, expected_code):
    response = urllib3.request(method, stack.url + path, headers={"Authorization": f"Bearer {stack.token}"})

    assert (response.status, response.json()["code"]) == (expected_status, expected_code)
    # A gateway response does not have this header.
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("entry_id", ["a/b", "a b", "a%2Fb", "café"])
def test_catch_all_route_decodes_path_parameter_once(call_api, entry_id):
    with pytest.raises(RickhouseError, match=entry_id):
        call_api("get", entry_id=entry_id)


def test_stream_event_detects_duplicate(call_api, store_entry):
    older_id, newer_id = (
        store_entry("Deploys go out on Tuesdays."),
        store_entry("Deploys go out on Tuesdays. "),
    )

    [relation] = wait_until(
        lambda: call_api("relations", action="get", entry_id=older_id)["relations"], STREAM_TIMEOUT_SECONDS
    )

    assert (relation["from_id"], relation["to_id"], relation["relation_type"]) == (
        newer_id,
        older_id,
        "duplicate",
    )


def test_deployed_judge_detects_reworded_conflict(call_api, store_entry, project):
    # No rule decides this pair, so only the NLI model can detect it.
    entry_ids = {
        store_entry("Deploys are forbidden on Fridays."),
        store_entry("Anyone may deploy on Fridays."),
    }

    [candidate] = wait_until(
        lambda: call_api("relations", action="list_candidates", project=project, kind="conflict")[
            "candidates"
        ],
        STREAM_TIMEOUT_SECONDS,
    )

    assert {candidate["from_id"], candidate["to_id"]} == entry_ids


@pytest.mark.parametrize("path", ["", "/"])
def test_page_is_served_with_or_without_trailing_slash(stack, path):
    response = urllib3.request("GET", stack.url + path)

    assert (response.status, response.headers["Content-Type"].partition(";")[0]) == (200, "text/html")


def store_during_index_outage(stack, call_api, store_entry):
    """Kill OpenSearch, store an entry, wait for the stream retries to run out, restart, and return the id."""
    kill_processes([stack.state.processes["opensearch"]])
    try:
        entry_id = store_entry("Written while the index was down.")
        assert call_api("get", entry_id=entry_id)["content"] == "Written while the index was down."
        with pytest.raises(UnavailableError):
            call_api("search", query="anything")
        assert call_api("status")["status"] == "degraded"
        sqs, queue_url = stack.deployment.create_client("sqs"), stack.deployment.resources["FailureQueue"]
        [message] = wait_until(
            lambda: sqs.receive_message(QueueUrl=queue_url).get("Messages"), STREAM_TIMEOUT_SECONDS
        )
        assert json.loads(message["Body"])["requestContext"]["condition"] == "RetryAttemptsExhausted"
        sqs.purge_queue(QueueUrl=queue_url)
    finally:
        stack.state = launcher.start_stack()
    return entry_id


def search_ids(call_api, project):
    return [
        result["id"]
        for result in call_api("search", query="outage", project=project, output_mode="ids")["results"]
    ]


@pytest.mark.exclusive
def test_sweep_indexes_entry_written_during_outage(stack, call_api, store_entry, project):
    entry_id = store_during_index_outage(stack, call_api, store_entry)

    stack.deployment.invoke(STREAM_FUNCTION, {"older_than_seconds": 0})

    assert search_ids(call_api, project) == [entry_id]


@pytest.mark.soak
@pytest.mark.exclusive
def test_scheduled_sweep_indexes_entry_without_manual_invocation(stack, call_api, store_entry, project):
    entry_id = store_during_index_outage(stack, call_api, store_entry)

    assert wait_until(lambda: search_ids(call_api, project), 300) == [entry_id]


@pytest.mark.soak
def test_erased_content_is_removed_from_index_files(stack, call_api, store_entry):
    secret = secrets.token_hex(16)

    def find_files_with_secret():
        files = filter(lambda path: path.is_file(), (get_work_directory() / "opensearch/data").rglob("*"))
        return [path for path in files if secret.encode() in path.read_bytes()]

    entry_id = store_entry(f"The key is {secret}")
    store_entry("A neighbour in the index.")
    assert find_files_with_secret()
    call_api("erase", entry_id=entry_id)

    assert wait_until(lambda: not find_files_with_secret(), 400)
