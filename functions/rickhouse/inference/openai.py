"""The embedder for endpoints that implement OpenAI's embeddings API."""

from collections.abc import Callable, Sequence

import urllib3

from rickhouse.inference import api_embedder

# Well below OpenAI's limits of 2,048 inputs and 300,000 tokens per request, so smaller servers accept it.
_BATCH_SIZE = 32


def create_openai_embedder(
    model: str, url: str, read_key: Callable[[], str | None]
) -> api_embedder.ApiEmbedder:
    """Return an embedder for `model` at base `url`. `read_key` supplies the API key for each request."""
    retries = urllib3.Retry(
        api_embedder.MAX_ATTEMPTS - 1,
        redirect=False,
        allowed_methods=None,
        status_forcelist=(408, 429, 500, 502, 503, 504),
        backoff_factor=0.5,
        respect_retry_after_header=False,
        raise_on_status=False,
    )
    http = urllib3.PoolManager(
        retries=retries, timeout=api_embedder.TIMEOUT_SECONDS, maxsize=api_embedder.MAX_PARALLEL_REQUESTS
    )

    def embed_batch(texts: Sequence[str]) -> list[list[float]]:
        body = {"model": model, "input": texts, "encoding_format": "float"}
        headers = {"Authorization": f"Bearer {key}"} if (key := read_key()) else {}
        try:
            response = http.request(
                "POST", f"{url.rstrip('/')}/embeddings", json=body, headers=headers, redirect=False
            )
        except urllib3.exceptions.HTTPError:
            raise api_embedder.make_service_error(None, "") from None
        if response.status != 200:
            advice = "Check the model's name, RICKHOUSE_OPENAI_URL and RICKHOUSE_OPENAI_KEY."
            raise api_embedder.make_service_error(response.status, advice)
        return [item["embedding"] for item in sorted(response.json()["data"], key=lambda item: item["index"])]

    return api_embedder.ApiEmbedder(embed_batch, _BATCH_SIZE)
