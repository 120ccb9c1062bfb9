"""Tests of `make deploy`, which the local stack is also deployed with."""

import os
import secrets
import subprocess

import pytest

from infra.cache import CHECKOUT
from infra.cloudformation import build_parameters
from infra.deploy import check_initial_model, list_required_models, parse_overrides
from localstack.deployment import STACK_NAME
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.settings import DEFAULT_JUDGE, DEFAULT_MODEL, DEFAULT_RERANKER


@pytest.fixture
def run_deploy(stack):
    def run_deploy(*variables):
        environment = os.environ | stack.state.build_aws_environment()
        command = ["make", "deploy", *variables]
        return subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)

    return run_deploy


def test_overrides_are_split_at_first_equals_sign():
    assert parse_overrides(["OpenAiKey=a=b", "Judge="]) == {"OpenAiKey": "a=b", "Judge": ""}


@pytest.mark.parametrize("argument", ["Judge", "judge=off", "OpenAIKey=secret"])
def test_invalid_override_error_lists_names_and_omits_value(argument):
    with pytest.raises(InvalidParamsError, match=r"Name=value.*Judge") as error:
        parse_overrides([argument])

    assert "secret" not in error.value.message


def test_update_keeps_previous_values_and_drops_removed_parameters():
    current_values = {"Judge": "", "OpenAiKey": "****", "Removed": "1"}

    assert build_parameters({"Judge": "off"}, current_values) == [
        {"ParameterKey": "Judge", "ParameterValue": "off"},
        {"ParameterKey": "OpenAiKey", "UsePreviousValue": True},
    ]


@pytest.mark.parametrize(
    ("judge", "expected_judges"), [("", [DEFAULT_JUDGE]), ("our/judge", ["our/judge"]), ("off", [])]
)
def test_required_models_follow_judge_parameter(judge, expected_judges):
    assert list_required_models({"Judge": judge}) == [*expected_judges, DEFAULT_RERANKER]


def test_first_deploy_accepts_only_bundled_or_hosted_model():
    for model in ("", DEFAULT_MODEL, "openai:small"):
        check_initial_model(model)
    with pytest.raises(InvalidParamsError, match="Deploy without Model"):
        check_initial_model("our/model")


@pytest.mark.stack
@pytest.mark.exclusive
def test_repeated_deploy_keeps_parameters_and_token(stack, run_deploy, call_api):
    result = run_deploy(f"STACK={STACK_NAME}")
    stack.deployment.wait_for_functions()

    assert result.returncode == 0, result.stderr
    assert f"export RICKHOUSE_URL=https://{stack.deployment.resources['Api']}." in result.stdout
    assert "RICKHOUSE_TOKEN" not in result.stdout
    assert stack.deployment.get_function_variables()["RICKHOUSE_INDEX_SHARDS"] == "3"
    assert call_api("status")["judge"]["model"] == DEFAULT_JUDGE


@pytest.mark.stack
def test_deploy_refuses_unrelated_stack(stack, run_deploy):
    name, cloudformation = f"other-{secrets.token_hex(4)}", stack.deployment.create_client("cloudformation")
    cloudformation.create_stack(StackName=name, TemplateBody="Resources: {Queue: {Type: AWS::SQS::Queue}}")
    cloudformation.get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})

    result = run_deploy(f"STACK={name}")

    cloudformation.delete_stack(StackName=name)
    assert result.returncode != 0
    assert f"Stack {name} is not a Rickhouse deployment" in result.stderr
