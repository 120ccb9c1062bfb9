"""Helpers that enable OAuth on a store, and sign users in through the test provider."""

import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace

import anyio
import httpx2
import jwt
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from rickhouse import Rickhouse
from rickhouse.domain.auth import Scope
from rickhouse.domain.oauth import OAuthSettings, Provider
from rickhouse.handlers.authentication import authenticate_caller
from rickhouse.handlers.oauth.discovery import discover_endpoints
from rickhouse.operations.maintenance.oauth_settings import add_grant, set_provider
from rickhouse.ports.state import MetadataStore
from tests.support.oidc_provider import PAGE_CLIENT_ID, OidcProvider
from tests.support.profiles import InProcessConnection
from tests.support.servers import TIMEOUT_SECONDS, send_request


@dataclass(frozen=True)
class OAuthUsers:
    """Creates the users of one store. Each grant is a role, followed by the projects that limit it."""

    oidc_provider: OidcProvider
    metadata_store: MetadataStore
    url: str

    def create_account(self, *grants, **claims):
        """Return the claims of a new user, who is in a new group for each of `grants`."""
        groups = [uuid.uuid4().hex for _ in grants]
        for group, (role, *projects) in zip(groups, grants, strict=True):
            add_grant(self.metadata_store, f"groups={group}", role, Scope(projects=projects or None))
        return {"sub": uuid.uuid4().hex, "groups": groups} | claims

    def fetch_token(self, account):
        return self.oidc_provider.fetch_access_token(account, self.url)

    def create_token(self, *grants, **claims):
        return self.fetch_token(self.create_account(*grants, **claims))


@contextmanager
def enable_oauth(oidc_provider, metadata_store, url):
    """Yield `OAuthUsers` for the store at `url`, then delete its provider and grants."""
    provider = Provider(
        **discover_endpoints(oidc_provider.issuer).model_dump(),
        resource=url,
        client_id=PAGE_CLIENT_ID,
        scopes=("rickhouse",),
        required_scopes=("rickhouse",),
    )
    set_provider(metadata_store, provider)
    try:
        yield OAuthUsers(oidc_provider, metadata_store, url)
    finally:
        settings = metadata_store.get_oauth_settings()
        assert metadata_store.swap_oauth_settings(settings, OAuthSettings())


def sign_token(claims, key, algorithm, header):
    return jwt.encode(claims, jwt.Key.load(key, algorithm), algorithm, header)


def create_oauth_client(oidc_provider, store, *grants):
    """Return an in-process client of `store`, authenticated by the access token of a user with `grants`."""
    context = store.connection.context
    with enable_oauth(oidc_provider, context.backend.metadata_store, "https://kb.example.com") as users:
        token = users.create_token(*grants, sub="bot")
        caller = authenticate_caller(users.metadata_store, f"Bearer {token}", "")
    return Rickhouse(InProcessConnection(replace(context, caller=caller)))


async def call_tool_after_sign_in(oidc_provider, account, mcp_url, tool_name, arguments):
    """Call a tool with the MCP SDK's client, which discovers the provider and signs in as `account`."""

    def follow_sign_in_url(loopback_url):
        authorization_url = send_request("GET", loopback_url).headers["Location"]
        oidc_provider.complete_sign_in(authorization_url, account)

    async with anyio.create_task_group() as task_group:

        async def open_url(url):
            task_group.start_soon(anyio.to_thread.run_sync, follow_sign_in_url, url)

        async with (
            httpx2.AsyncClient(
                auth=BrowserAuth("tests", open_url=open_url), timeout=TIMEOUT_SECONDS
            ) as http_client,
            Client(streamable_http_client(mcp_url, http_client=http_client)) as client,
        ):
            return await client.call_tool(tool_name, arguments)
