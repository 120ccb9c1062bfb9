"""An OpenSearch client that signs requests and checks responses for partial failures."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import boto3
from more_itertools import constrained_batches
from opensearchpy import OpenSearch, Urllib3AWSV4SignerAuth
from opensearchpy.exceptions import SerializationError, TransportError
from pydantic_core import to_json

from rickhouse.domain.errors import IndexReplacedError, RickhouseError, UnavailableError

Json = dict[str, Any]

_TIMEOUT_SECONDS = 15
# A bulk request's timeout is extended by its size divided by this.
_BULK_BYTES_PER_SECOND = 400_000
# The smallest instance types limit a request to 10 MiB.
_MAX_REQUEST_BYTES = 5_000_000

# opensearch-py logs request and error bodies, which contain entry text.
logging.getLogger("opensearch").disabled = True


class OpenSearchRequestError(RickhouseError):
    """A non-retryable OpenSearch error. The message omits its `reason`, which may quote entry text."""

    def __init__(self, status: int, error_type: str) -> None:
        super().__init__(f"The search index rejected the request ({status} {error_type}).")
        self.error_type = error_type


class OpenSearchDomain:
    def __init__(self, endpoint: str, session: boto3.Session) -> None:
        is_local = urlsplit(f"//{endpoint}").hostname in ("127.0.0.1", "localhost")
        self._client = OpenSearch(
            f"{'http' if is_local else 'https'}://{endpoint}",
            http_auth=Urllib3AWSV4SignerAuth(session.get_credentials(), session.region_name, "es"),
            # One retry replaces a connection that was closed while the Lambda environment was frozen.
            max_retries=1,
            pool_maxsize=16,
        )

    def request(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        timeout: float = _TIMEOUT_SECONDS,
        **params: str,
    ) -> Json:
        """Send one request and return its JSON body. Transport errors are raised as `RickhouseError`s."""
        try:
            response = self._client.transport.perform_request(method, path, params, body, timeout=timeout)
        except TransportError as error:
            status = (
                error.status_code if isinstance(error.status_code, int) else HTTPStatus.SERVICE_UNAVAILABLE
            )
            error_body = error.info.get("error") if isinstance(error.info, dict) else None
            raise _make_error(status, error_body) from None
        except SerializationError:
            raise _make_unavailable_error() from None
        if not isinstance(response, dict):
            raise _make_unavailable_error()
        return response

    def search(self, alias: str, searches: Sequence[Json]) -> list[Json]:
        """Run `searches` with `_msearch`. Raise if any of them fails, times out or misses a shard."""
        responses: list[Json] = []
        for body in _encode_ndjson_batches(map(_split_search_header, searches)):
            responses += self.request("POST", f"/{alias}/_msearch", body)["responses"]
        for response in responses:
            if "error" in response:
                raise _make_error(response["status"], response["error"])
            if response["timed_out"] or response["_shards"]["successful"] < response["_shards"]["total"]:
                raise _make_unavailable_error()
        return responses

    def index(
        self, alias: str, documents: Iterable[tuple[Json, Json]], base_timeout: float = _TIMEOUT_SECONDS
    ) -> None:
        """Bulk-index (action metadata, document) pairs. A version conflict counts as success."""
        for body in _encode_ndjson_batches(
            ({"index": action_metadata}, document) for action_metadata, document in documents
        ):
            timeout = base_timeout + len(body) / _BULK_BYTES_PER_SECOND
            # Without `require_alias`, a write to a dropped index would recreate it with a dynamic mapping.
            response = self.request(
                "POST", f"/{alias}/_bulk", body, timeout, refresh="true", require_alias="true"
            )
            for result in (item["index"] for item in response["items"]):
                if "error" in result and result["status"] != HTTPStatus.CONFLICT:
                    raise _make_error(result["status"], result["error"])


def _split_search_header(search: Json) -> tuple[Json, Json]:
    """Return the `_msearch` header and body of `search`, with `search_type` moved to the header."""
    body = dict(search)
    return {"search_type": body.pop("search_type", "query_then_fetch")}, body


def _encode_ndjson_batches(pairs: Iterable[tuple[Json, Json]]) -> Iterator[bytes]:
    """Encode (header, body) pairs as NDJSON request bodies, split at `_MAX_REQUEST_BYTES`."""
    lines = (to_json(header) + b"\n" + to_json(body) + b"\n" for header, body in pairs)
    return map(b"".join, constrained_batches(lines, _MAX_REQUEST_BYTES, strict=False))


def _make_error(status: int, error: object) -> Exception:
    """Map an HTTP `status` and an OpenSearch `error` object to the exception to raise."""
    error_type = str(error.get("type")) if isinstance(error, dict) else "error"
    if error_type == "index_not_found_exception":
        return IndexReplacedError()
    # A full disk causes a cluster block, which ends when space is freed.
    is_blocked = error_type == "cluster_block_exception"
    if is_blocked or status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return _make_unavailable_error()
    # Retryable: the request is valid, and succeeds once the domain's owner grants access.
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return UnavailableError(
            f"The OpenSearch domain denied access to this function (HTTP {status}). "
            "If the domain uses fine-grained access control, map the stack's IAM roles in it."
        )
    return OpenSearchRequestError(status, error_type)


def _make_unavailable_error() -> UnavailableError:
    return UnavailableError("The search index is busy or unreachable. Retry shortly.")
