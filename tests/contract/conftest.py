"""Fixtures that run each contract test on both profiles.

On AWS, the index has three shards and `project_client` sends its requests through API Gateway.
"""

import pytest

from tests.support.oauth import enable_oauth
from tests.support.profiles import AwsProfile, EmbeddedProfile, ProjectClient, open_store
from tests.support.shared_models import share_model_runners  # noqa: F401


@pytest.fixture(scope="session", params=["embedded", pytest.param("aws", marks=pytest.mark.stack)])
def profile(request, tmp_path_factory):
    with (
        AwsProfile()
        if request.param == "aws"
        else EmbeddedProfile(lambda: tmp_path_factory.mktemp("store")) as active_profile
    ):
        yield active_profile


@pytest.fixture
def environment(profile):
    return profile.create_environment()


@pytest.fixture
def store(environment):
    """A new empty store, without the NLI model or background judging."""
    with open_store(environment, judge="off", judge_in_background=False) as store:
        yield store


@pytest.fixture
def project_client(profile):
    yield ProjectClient(profile.store)
    profile.discard_judge_tasks()


@pytest.fixture
def isolated_project(profile):
    with profile.open_isolated_project() as project:
        yield project


@pytest.fixture(scope="module")
def oauth_users(profile, oidc_provider):
    """Enable OAuth on the shared store for one module."""
    with enable_oauth(oidc_provider, profile.metadata_store, profile.url) as users:
        yield users
