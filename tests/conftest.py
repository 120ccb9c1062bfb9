"""Fixtures and pytest hooks shared by all test directories."""

import os
import shutil
from functools import cache

import botocore.session
import pytest
from hypothesis import settings

from rickhouse import Rickhouse
from rickhouse.inference.model_files import fetch_model
from rickhouse.settings import DEFAULT_MODEL
from tests.support.scheduling import get_group_name, get_group_rank, lock_stack

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Add the groups before xdist reads them, and sort after pytest has ordered by fixture parameter."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(get_group_name(item)))
    yield
    items.sort(key=get_group_rank)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keep all other `stack` tests, and their fixtures, from running during an `exclusive` one."""
    if not item.get_closest_marker("stack"):
        return (yield)
    with lock_stack(exclusive=bool(item.get_closest_marker("exclusive"))):
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    """Override the environment so that no test uses the developer's store, deployment or AWS account."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("RICKHOUSE_", "AWS_PROFILE")) and not name.startswith("RICKHOUSE_TEST_"):
                patch.delenv(name)
        patch.setenv("RICKHOUSE_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        yield


@pytest.fixture(scope="session", autouse=True)
def _reduce_cpu_time():
    with pytest.MonkeyPatch.context() as patch:
        # Applies to subprocesses. On busy cores, the threads of one inference spin while they wait.
        patch.setenv("PYTHON_CPU_COUNT", "1")
        # Each boto3 session would otherwise parse botocore's service models again.
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        yield


@pytest.fixture(autouse=True)
def _delete_temporary_environments(request):
    """Delete the tables and indexes that a test creates. Those of wider-scoped fixtures already exist."""
    if not request.node.get_closest_marker("stack"):
        yield
        return
    from localstack.stack import ensure_stack

    with ensure_stack().delete_new_environments():
        yield


@pytest.fixture
def home(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def local(home):
    with Rickhouse.open(home) as store:
        yield store


@pytest.fixture(scope="session")
def oidc_provider():
    from tests.support.oidc_provider import run_oidc_provider

    with run_oidc_provider() as provider:
        yield provider


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """A model directory with the default weights and CLS pooling, which yields different vectors."""
    files, directory = fetch_model(DEFAULT_MODEL), tmp_path_factory.mktemp("model")
    shutil.copy(files.weights, directory / "model.onnx")
    shutil.copy(files.tokenizer, directory)
    (directory / "1_Pooling").mkdir()
    (directory / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    return str(directory)
