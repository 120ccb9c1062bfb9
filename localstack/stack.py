"""Direct access to the local stack's tables and index, for tests and benchmarks."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any
from unittest.mock import patch

import boto3
import urllib3

from infra.template import get_resources
from localstack import launcher
from localstack.deployment import Deployment
from localstack.state import LOOPBACK, State, format_local_url
from rickhouse.aws.backend import create_backend
from rickhouse.ports.storage import Backend

TABLE_VARIABLES = {
    "EntriesTable": "RICKHOUSE_ENTRIES_TABLE",
    "RelationsTable": "RICKHOUSE_RELATIONS_TABLE",
    "StateTable": "RICKHOUSE_STATE_TABLE",
}
_REQUEST_TIMEOUT_SECONDS = 120


@dataclass
class Stack:
    state: State
    _temporary_environments: list[dict[str, str]] = field(default_factory=list, init=False)

    @property
    def url(self) -> str:
        return self.state.url

    @property
    def token(self) -> str:
        return self.state.token

    @cached_property
    def deployment(self) -> Deployment:
        return Deployment(self.state)

    @cached_property
    def _function_variables(self) -> dict[str, str]:
        return self.deployment.get_function_variables()

    def build_environment(self) -> dict[str, str]:
        """Return the environment variables for direct access to the deployment's tables and index."""
        return self.state.build_aws_environment() | self._function_variables

    def create_backend(self) -> Backend:
        return create_stack_backend(self.build_environment())

    def create_temporary_environment(self, shards: int = 1) -> dict[str, str]:
        """Create empty tables and an index namespace, and return their environment variables.

        The tables have no stream consumer, so the caller must trigger write event processing.
        """
        environment = self.build_environment()
        overrides = {
            "RICKHOUSE_OPENSEARCH_ENDPOINT": f"{LOOPBACK}:{self.state.ports.opensearch}",
            "RICKHOUSE_INDEX_SHARDS": str(shards),
        }
        environment |= overrides | create_tables(environment)
        self._temporary_environments.append(dict(environment))
        return environment

    @contextmanager
    def delete_new_environments(self) -> Iterator[None]:
        """On exit, delete the temporary environments created in the block. An idle shard uses CPU time."""
        initial_count = len(self._temporary_environments)
        try:
            yield
        finally:
            while len(self._temporary_environments) > initial_count:
                self._delete_environment(self._temporary_environments.pop())

    def _delete_environment(self, environment: dict[str, str]) -> None:
        client = create_dynamodb_client(environment)
        for variable in TABLE_VARIABLES.values():
            client.delete_table(TableName=environment[variable])
        index_pattern = f"rickhouse_{environment['RICKHOUSE_INDEX_NAMESPACE']}_*"
        url = f"{format_local_url(self.state.ports.opensearch)}/{index_pattern}"
        urllib3.request("DELETE", url, timeout=_REQUEST_TIMEOUT_SECONDS)

    def create_temporary_backend(self, shards: int = 1) -> Backend:
        return create_stack_backend(self.create_temporary_environment(shards))


@cache
def ensure_stack() -> Stack:
    """Start and deploy the local stack if necessary, once per process."""
    return Stack(launcher.start_stack())


def create_stack_backend(environment: dict[str, str]) -> Backend:
    with patch.dict(os.environ, environment):
        return create_backend()


def create_dynamodb_client(environment: dict[str, str]) -> Any:
    with patch.dict(os.environ, environment):
        return boto3.Session().client("dynamodb")


def create_tables(environment: dict[str, str]) -> dict[str, str]:
    """Create empty tables as the template defines them, and return the variables that name them."""
    namespace, client = f"scratch-{secrets.token_hex(4)}", create_dynamodb_client(environment)
    variables = {"RICKHOUSE_INDEX_NAMESPACE": namespace}
    for name, table in get_resources("AWS::DynamoDB::Table").items():
        variables[TABLE_VARIABLES[name]] = f"{namespace}-{name}"
        schema = {key: table[key] for key in ("BillingMode", "AttributeDefinitions", "KeySchema")}
        client.create_table(TableName=f"{namespace}-{name}", **schema)
    return variables


def list_table_items(environment: dict[str, str]) -> list[dict[str, Any]]:
    """Return all items of the tables that `environment` names."""
    paginator = create_dynamodb_client(environment).get_paginator("scan")
    pages = (
        page
        for variable in TABLE_VARIABLES.values()
        for page in paginator.paginate(TableName=environment[variable])
    )
    return [item for page in pages for item in page["Items"]]
