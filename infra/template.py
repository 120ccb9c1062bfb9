"""Reads parameters, resources, functions and routes from template.yaml."""

from functools import cache
from typing import Any

from cfnlint.decode import cfn_yaml

from infra.cache import CHECKOUT

TEMPLATE = CHECKOUT / "template.yaml"
CATCH_ALL_PATH = "/{proxy+}"


@cache
def get_resources(resource_type: str) -> dict[str, dict[str, Any]]:
    """Return the properties of each resource of `resource_type`, by logical id."""
    resources = cfn_yaml.load(TEMPLATE)["Resources"]
    return {
        str(name): resource["Properties"]
        for name, resource in resources.items()
        if resource["Type"] == resource_type
    }


def get_parameters() -> dict[str, dict[str, Any]]:
    return {str(name): parameter for name, parameter in cfn_yaml.load(TEMPLATE)["Parameters"].items()}


def render_template(code_uri: str) -> str:
    """Return the template's text, with the S3 URI `code_uri` in place of the bundle's local path."""
    return TEMPLATE.read_text().replace("CodeUri: build/bundle.zip", f"CodeUri: {code_uri}")


def get_functions() -> dict[str, dict[str, Any]]:
    return get_resources("AWS::Serverless::Function")


def get_paths(function: str) -> set[str]:
    """Return the path of each API event of the function with the logical id `function`."""
    events = get_functions()[function].get("Events", {}).values()
    return {str(event["Properties"]["Path"]) for event in events if event["Type"] == "Api"}


def find_function(path: str) -> str:
    """Return the logical id of the function that API Gateway invokes for a request to `path`."""
    functions = {resource: function for function in get_functions() for resource in get_paths(function)}
    return functions.get(path, functions[CATCH_ALL_PATH])
