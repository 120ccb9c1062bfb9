"""Tests that template.yaml and compose.yaml are valid and consistent with the code."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml
from cfnlint.decode import cfn_yaml

from infra import template
from infra.cache import CHECKOUT, LAMBDA_PYTHON_VERSION, REQUIREMENTS
from localstack.toolchain import OPENSEARCH_VERSION
from rickhouse.aws.settings import MAX_SHARDS, AwsSettings
from rickhouse.domain.errors import ERRORS_BY_STATUS
from rickhouse.messages.error import ErrorReply
from rickhouse.settings import Settings


@pytest.mark.slow
def test_template_passes_cfn_lint():
    linter = Path(sys.executable).with_name("cfn-lint")

    result = subprocess.run([linter, template.TEMPLATE], capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (0, "")


def test_lambda_runtime_matches_required_python_version():
    runtime = cfn_yaml.load(template.TEMPLATE)["Globals"]["Function"]["Runtime"]
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]

    assert runtime == f"python{LAMBDA_PYTHON_VERSION}"
    assert project["requires-python"] == f"=={LAMBDA_PYTHON_VERSION}.*"


@pytest.mark.parametrize("function", template.get_functions())
def test_gateway_sends_each_handler_route_to_its_function(function):
    handler = resolve_name(template.get_functions()[function]["Handler"])
    handler_paths = getattr(handler, "path_templates", set())

    assert callable(handler)
    assert [path for path in handler_paths if template.find_function(path) != function] == []
    assert template.get_paths(function) - {template.CATCH_ALL_PATH} <= handler_paths


def test_api_events_accept_any_method():
    events = [
        event
        for function in template.get_functions().values()
        for event in function.get("Events", {}).values()
    ]

    assert {event["Properties"]["Method"] for event in events if event["Type"] == "Api"} == {"any"}


def test_environment_variables_match_settings_fields():
    variables = cfn_yaml.load(template.TEMPLATE)["Globals"]["Function"]["Environment"]["Variables"]
    names = {name.removeprefix("RICKHOUSE_").lower() for name in variables}

    assert (
        AwsSettings.model_fields.keys()
        <= names
        <= AwsSettings.model_fields.keys() | Settings.model_fields.keys()
    )


@pytest.mark.parametrize("name", [*template.get_resources("AWS::DynamoDB::Table"), "ModelsBucket"])
def test_data_resources_are_retained_except_on_failed_create(name):
    resource = cfn_yaml.load(template.TEMPLATE)["Resources"][name]

    assert (resource["DeletionPolicy"], resource["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")


def evaluate_rule_expression(expression, values):
    if isinstance(expression, list):
        return [evaluate_rule_expression(item, values) for item in expression]
    if not isinstance(expression, dict):
        return expression
    [(function, argument)] = expression.items()
    functions = {
        "Ref": values.get,
        "Fn::And": all,
        "Fn::Not": lambda operands: not operands[0],
        "Fn::Equals": lambda operands: operands[0] == operands[1],
        "Fn::Contains": lambda operands: operands[1] in operands[0],
    }
    return functions[function](evaluate_rule_expression(argument, values))


def evaluate_rules(**overrides):
    defaults = {name: parameter["Default"] for name, parameter in template.get_parameters().items()}
    values = {name: str(value) for name, value in (defaults | overrides).items()}
    return all(
        evaluate_rule_expression(assertion["Assert"], values)
        for rule in cfn_yaml.load(template.TEMPLATE)["Rules"].values()
        if evaluate_rule_expression(rule["RuleCondition"], values)
        for assertion in rule["Assertions"]
    )


@pytest.mark.parametrize(("zone_count", "expected"), [(1, [1, 2, 3, 4]), (2, [2, 4]), (3, [3, 4])])
def test_rules_accept_only_node_counts_that_fit_zones(zone_count, expected):
    accepted = [count for count in range(1, 5) if evaluate_rules(DomainNodes=count, DomainZones=zone_count)]

    assert accepted == expected


@pytest.mark.parametrize(
    ("names", "is_valid"),
    [
        (["ApiDomainName", "ApiCertificateArn"], True),
        (["ApiDomainName", "ApiCertificateArn", "ApiHostedZoneId"], True),
        (["ApiDomainName"], False),
        (["ApiCertificateArn"], False),
        (["ApiHostedZoneId"], False),
    ],
)
def test_rules_require_api_domain_name_and_certificate_together(names, is_valid):
    assert evaluate_rules(**dict.fromkeys(names, "value")) == is_valid


def test_roles_fit_default_managed_policy_quota():
    # SAM adds at most two managed policies, for logging and for stream polling.
    for function in template.get_functions().values():
        assert sum("Ref" in policy for policy in function["Policies"]) + 2 <= 10


def test_template_fits_request_size_limit():
    code_uri = f"s3://{'b' * 63}/{'0' * 12}.zip"

    assert code_uri in template.render_template(code_uri)
    assert len(template.render_template(code_uri).encode()) <= 51_200


def test_models_bucket_blocks_public_access():
    bucket = template.get_resources("AWS::S3::Bucket")["ModelsBucket"]

    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4


def test_domain_enables_version_upgrade_and_shard_limit_matches_settings():
    parsed = cfn_yaml.load(template.TEMPLATE)

    assert parsed["Resources"]["Domain"]["UpdatePolicy"] == {"EnableVersionUpgrade": True}
    assert parsed["Parameters"]["IndexShards"]["MaxValue"] == MAX_SHARDS


def test_compose_file_matches_pinned_versions_and_binds_to_loopback():
    services = yaml.safe_load((CHECKOUT / "localstack/compose.yaml").read_text())["services"]
    versions = {name: service["image"].partition(":")[2] for name, service in services.items()}

    assert versions["opensearch"] == OPENSEARCH_VERSION
    assert f"localstack-core=={versions['localstack']}" in (REQUIREMENTS / "localstack.txt").read_text()
    assert [port for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1:4566:4566"
    ]


def test_gateway_responses_match_error_reply_schema():
    for response in template.get_resources("AWS::Serverless::Api")["Api"]["GatewayResponses"].values():
        body = response["ResponseTemplates"]["application/json"].replace("$context.error.messageString", '""')

        assert ErrorReply(**json.loads(body)).code == ERRORS_BY_STATUS[response["StatusCode"]].code
