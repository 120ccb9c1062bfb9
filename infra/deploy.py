"""Creates or upgrades a complete deployment: the bundle, the stack, its models and its first token."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from infra import template
from infra.bundle import build_bundle
from infra.cloudformation import CloudFormationStack, upload_bundle
from rickhouse.aws import backend
from rickhouse.domain.errors import InvalidParamsError, RickhouseError
from rickhouse.inference.model_upload import push_model
from rickhouse.operations.maintenance.tokens import create_token
from rickhouse.settings import DEFAULT_JUDGE, DEFAULT_MODEL, DEFAULT_RERANKER, HOSTED_PREFIXES, Settings


@dataclass(frozen=True)
class DeployResult:
    bundle_version: str
    url: str
    # The secret of a new admin token, or None if the store already had a token.
    token: str | None


def deploy_stack(
    stack_name: str, overrides: Mapping[str, str], *, disable_rollback: bool = False
) -> DeployResult:
    """Deploy this checkout with the parameter values `overrides`. Every step is safe to repeat."""
    stack = CloudFormationStack(stack_name)
    current_values = stack.read_parameters()
    if current_values is None:
        check_initial_model(overrides.get("Model", ""))
    bundle_version = build_bundle()
    print(f"Deploying {template.TEMPLATE.name} to stack {stack_name}", flush=True)
    stack.apply_template(upload_bundle(bundle_version), overrides, disable_rollback=disable_rollback)

    bucket_name = backend.get_stack_models_bucket(stack_name)
    memory_mb = backend.get_stack_memory_mb(stack_name)
    for name in list_required_models({**(current_values or {}), **overrides}):
        print(f"Pushing {name}", flush=True)
        push_model(name, bucket_name, memory_mb, Settings.load())
    return DeployResult(bundle_version, backend.get_stack_url(stack_name), _create_first_token(stack_name))


def check_initial_model(model: str) -> None:
    """Reject a `Model` that index setup could not load, before the domain takes minutes to create."""
    if model not in ("", DEFAULT_MODEL) and not model.startswith(HOSTED_PREFIXES):
        raise InvalidParamsError(
            f"Model={model} must be pushed first, and a new stack has no bucket yet. Deploy without Model, "
            "then run `rickhouse model push` and `rickhouse reindex --model`."
        )


def list_required_models(parameter_values: Mapping[str, str]) -> list[str]:
    """Return the models that the functions load from the bucket without a request naming them."""
    settings = Settings(judge=parameter_values.get("Judge") or DEFAULT_JUDGE)
    return [DEFAULT_RERANKER] if settings.is_judge_off else [settings.judge, DEFAULT_RERANKER]


def _create_first_token(stack_name: str) -> str | None:
    metadata_store = backend.get_stack_metadata_store(stack_name)
    return None if metadata_store.list_tokens() else create_token(metadata_store, "admin", "admin")


def parse_overrides(arguments: Sequence[str]) -> dict[str, str]:
    """Parse `Name=value` arguments, where each name is a parameter of the template."""
    parameter_names, overrides = template.get_parameters().keys(), {}
    for argument in arguments:
        name, separator, value = argument.partition("=")
        if not separator or name not in parameter_names:
            raise InvalidParamsError(
                f"{name} must be written Name=value, with one of these names: {', '.join(parameter_names)}."
            )
        overrides[name] = value
    return overrides


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m infra.deploy", description=__doc__)
    parser.add_argument("stack", help="The CloudFormation stack name.")
    parser.add_argument("parameters", nargs="*", metavar="Name=value", help="Template parameters to change.")
    parser.add_argument("--disable-rollback", action="store_true", help="Keep the resources after a failure.")
    arguments = parser.parse_intermixed_args()
    try:
        overrides = parse_overrides(arguments.parameters)
        result = deploy_stack(arguments.stack, overrides, disable_rollback=arguments.disable_rollback)
    except RickhouseError as error:
        raise SystemExit(error.message) from None
    except (BotoCoreError, ClientError) as error:
        raise SystemExit(f"An AWS request failed. Check your credentials and the region. {error}") from None
    print(f"export RICKHOUSE_URL={result.url}")
    if result.token:
        print(f"export RICKHOUSE_TOKEN={result.token}\nSave this admin token. It cannot be shown again.")


if __name__ == "__main__":
    main()
