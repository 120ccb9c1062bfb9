"""How the claims of an access token become roles, projects and a writer name."""

from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rickhouse.domain.auth import Caller, Role, Scope
from rickhouse.domain.oauth import Grant
from rickhouse.operations.maintenance.claims import build_caller
from tests.support.profiles import assert_error

PROJECTS = ["web", "ops", "hr", ""]
SCOPES = st.builds(Scope, projects=st.none() | st.lists(st.sampled_from(PROJECTS), min_size=1).map(tuple))
GRANTS = st.builds(
    Grant,
    claim=st.just("groups"),
    value=st.sampled_from("abc"),
    role=st.sampled_from(get_args(Role)),
    scope=SCOPES,
)


def has_access(caller, role, project):
    return caller.has_role(role) and caller.scope.includes_project(project)


def get_writer_name(**claims):
    return build_caller(claims, [Grant(claim="sub", value=claims["sub"], role="read")], "name").name


@given(st.lists(GRANTS, max_size=6), SCOPES)
def test_caller_has_role_on_project_only_if_one_matching_grant_gives_it(grants, requested_scope):
    grants = [*grants, Grant(claim="groups", value="a", role="read", scope=Scope(projects=("web",)))]
    caller = build_caller({"sub": "1", "groups": ["a", "b"]}, grants, "email").restrict_to(requested_scope)
    grant_callers = [Caller("", grant.role, grant.scope) for grant in grants if grant.value != "c"]
    for project in [*PROJECTS, "unlisted"]:
        for role in get_args(Role):
            is_granted = requested_scope.includes_project(project) and any(
                has_access(grant_caller, role, project) for grant_caller in grant_callers
            )
            assert has_access(caller.assume_role(role), role, project) == is_granted
            # An operation may check for a higher role than the one that it was dispatched with.
            for assumed_role in get_args(Role):
                assert is_granted or not has_access(caller.assume_role(assumed_role), role, project)


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("groups", {"groups": "x"}),
        ("groups", {"groups": [1, {}, "x"]}),
        ("email", {"email": "x", "email_verified": True}),
        ("email", {"email": "x", "email_verified": "true"}),
        ("realm_access.roles", {"realm_access": {"roles": ["x"]}}),
        ("https://example.com/roles", {"https://example.com/roles": ["x"]}),
    ],
)
def test_grant_matches_claim(claim, claims):
    grant = Grant(claim=claim, value="x", role="write")
    assert build_caller({"sub": "1"} | claims, [grant], "name") == Caller("oauth:1", "write")


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("groups", {"groups": "xx"}),
        ("groups", {"groups": {"x": "x"}}),
        ("groups", {"roles": ["x"]}),
        ("email", {"email": "x"}),
        ("email", {"email": "x", "email_verified": False}),
        ("email", {"email": "x", "email_verified": "false"}),
        ("realm_access.roles", {"realm_access": "x"}),
    ],
)
def test_grant_does_not_match_claim(claim, claims):
    with assert_error("FORBIDDEN", message_contains="rickhouse grant add sub=1 --role read"):
        build_caller({"sub": "1"} | claims, [Grant(claim=claim, value="x", role="write")], "name")


def test_writer_names_of_different_subjects_differ():
    assert get_writer_name(sub="1", name="Ann Lee") == "oauth:Ann_Lee:1"
    assert get_writer_name(sub="2", name="Ann Lee") == "oauth:Ann_Lee:2"
    assert get_writer_name(sub="Ann_Lee:1") == "oauth:Ann_Lee%3A1"
    assert get_writer_name(sub="3", name="Ann_Lee:1\n") == "oauth:Ann_Lee_1_:3"
