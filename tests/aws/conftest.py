"""Fixtures for the local AWS stack."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import dataclass

import pytest

from infra.bundle import BUNDLE
from localstack.deployment import STACK_NAME
from localstack.stack import create_stack_backend, ensure_stack
from localstack.state import LOOPBACK, format_local_url
from rickhouse.connections.remote import RemoteConnection
from rickhouse.messages.operation_table import OPERATIONS
from tests.aws.functions import Functions
from tests.aws.proxy import Proxy
from tests.support.shared_models import share_model_runners  # noqa: F401


@pytest.fixture(scope="session")
def stack():
    return ensure_stack()


@dataclass
class ProxiedStack:
    """Empty tables and a new index namespace, accessed through recording proxies."""

    environment: dict[str, str]
    dynamodb: Proxy
    opensearch: Proxy
    s3: Proxy

    def create_backend(self):
        return create_stack_backend(self.environment)


@pytest.fixture
def proxied_stack(stack):
    ports = stack.state.ports
    with Proxy(ports.dynamodb) as dynamodb, Proxy(ports.opensearch) as opensearch, Proxy(ports.gateway) as s3:
        proxy_variables = {
            "AWS_ENDPOINT_URL_DYNAMODB": format_local_url(dynamodb.server_port),
            "AWS_ENDPOINT_URL_S3": format_local_url(s3.server_port),
            "RICKHOUSE_OPENSEARCH_ENDPOINT": f"{LOOPBACK}:{opensearch.server_port}",
        }
        yield ProxiedStack(stack.create_temporary_environment() | proxy_variables, dynamodb, opensearch, s3)


@pytest.fixture(scope="session")
def unzipped_bundle(stack, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundle")
    with zipfile.ZipFile(BUNDLE) as bundle:
        bundle.extractall(directory)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def functions(proxied_stack, unzipped_bundle):
    with closing(Functions(unzipped_bundle, proxied_stack.environment)) as functions:
        yield functions


@pytest.fixture
def push_model(stack):
    """A function that runs `rickhouse model push` against the local stack."""

    def run_push(*names, **variables):
        command = [sys.executable, "-m", "rickhouse", "model", "push", *names, "--stack", STACK_NAME]
        environment = os.environ | stack.state.build_aws_environment() | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run_push


@pytest.fixture
def call_api(stack):
    """A function that calls an operation through API Gateway."""
    with closing(RemoteConnection(stack.url, stack.token)) as remote:
        yield lambda operation, **arguments: json.loads(remote.execute_json(OPERATIONS[operation], arguments))
