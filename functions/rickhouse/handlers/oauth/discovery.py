"""Requests to the provider: its discovery document (OpenID Connect or RFC 8414) and its signing keys."""

from typing import Any
from urllib.parse import urlsplit

import urllib3
from pydantic_core import from_json

from rickhouse.domain.errors import InvalidParamsError, UnavailableError
from rickhouse.domain.oauth import ProviderEndpoints
from rickhouse.handlers.urls import parse_base_url, require_https

_TIMEOUT_SECONDS = 5


def fetch_json_object(url: str) -> dict[str, Any]:
    """GET `url` without following redirects. Raises `UnavailableError` unless it returns a JSON object."""
    try:
        response = urllib3.request("GET", url, timeout=_TIMEOUT_SECONDS, retries=False)
    except urllib3.exceptions.HTTPError as error:
        raise UnavailableError(f"{url} did not respond ({type(error).__name__}).") from None
    if response.status != 200:
        raise UnavailableError(f"{url} returned HTTP {response.status}.")
    try:
        document = from_json(response.data)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise UnavailableError(f"{url} did not return a JSON object.")
    return document


def discover_endpoints(issuer: str) -> ProviderEndpoints:
    """Read the discovery document of `issuer`, and check that MCP clients can use the provider."""
    base_url = parse_base_url(issuer, "--issuer")
    require_https(base_url, "--issuer")
    document = _fetch_discovery_document(base_url)
    # Tokens must match the document's spelling, which may have a trailing slash.
    if str(document.get("issuer")).rstrip("/") != issuer.rstrip("/"):
        raise InvalidParamsError(
            f"--issuer is {issuer}, but its discovery document has the issuer {document.get('issuer')!r}. "
            "They must be equal."
        )
    for field_name in ProviderEndpoints.model_fields:
        require_https(str(document.get(field_name, "")), f"The discovery document's {field_name}")
    if "S256" not in (document.get("code_challenge_methods_supported") or ()):
        raise InvalidParamsError(
            "The discovery document's code_challenge_methods_supported lacks S256, so MCP clients will "
            "refuse to sign in. Enable PKCE at the provider."
        )
    return ProviderEndpoints.model_validate(document)


def _fetch_discovery_document(base_url: str) -> dict[str, Any]:
    parts = urlsplit(base_url)
    failures = []
    for url in (
        f"{base_url}/.well-known/openid-configuration",
        f"{parts.scheme}://{parts.netloc}/.well-known/oauth-authorization-server{parts.path}",
    ):
        try:
            return fetch_json_object(url)
        except UnavailableError as error:
            failures.append(error.message)
    raise InvalidParamsError(f"--issuer has no discovery document. {' '.join(failures)}")
