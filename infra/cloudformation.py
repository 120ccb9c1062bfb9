"""Creates or updates a CloudFormation stack from template.yaml, with the caller's AWS credentials."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import boto3
from botocore.exceptions import ClientError, WaiterError

from infra import template
from infra.bundle import BUNDLE
from rickhouse.domain.errors import InvalidParamsError, UnavailableError

# Three hours, because a change to an OpenSearch domain copies its data to new nodes.
_WAITER_CONFIG = {"Delay": 1, "MaxAttempts": 3 * 60 * 60}
# CloudFormation reports an empty change set as failed, with one of these reasons.
_NO_CHANGES_REASONS = ("didn't contain changes", "No updates are to be performed")
# The template of every release has these parameters.
_IDENTIFYING_PARAMETERS = {"DailyBudget", "ExistingDomainName"}
# S3 rejects this region as a `LocationConstraint`.
_DEFAULT_S3_REGION = "us-east-1"


def upload_bundle(version: str) -> str:
    """Upload `BUNDLE` to the account's deployment bucket, creating it if necessary. Return the S3 URI."""
    session = boto3.Session()
    s3: Any = session.client("s3")
    account_id, region = session.client("sts").get_caller_identity()["Account"], s3.meta.region_name
    bucket_name = f"rickhouse-deployments-{account_id}-{region}"
    location = {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=bucket_name, **({} if region == _DEFAULT_S3_REGION else location))
    with BUNDLE.open("rb") as bundle:
        s3.put_object(Bucket=bucket_name, Key=f"{version}.zip", Body=bundle, ExpectedBucketOwner=account_id)
    return f"s3://{bucket_name}/{version}.zip"


class CloudFormationStack:
    def __init__(self, name: str) -> None:
        self._name = name
        self._client: Any = boto3.Session().client("cloudformation")

    def read_parameters(self) -> dict[str, str] | None:
        """Wait for any running stack operation. Return the parameter values, or None if there is no stack.

        Raise `InvalidParamsError` if a stack of this name exists and must not be updated.
        """
        # An interrupted deploy leaves its stack operation running.
        while (stack := self._describe_stack()) and stack["StackStatus"].endswith("_IN_PROGRESS"):
            time.sleep(_WAITER_CONFIG["Delay"])
        if stack is None:
            return None
        values = {item["ParameterKey"]: item["ParameterValue"] for item in stack.get("Parameters", [])}
        if not values.keys() >= _IDENTIFYING_PARAMETERS:
            raise InvalidParamsError(
                f"Stack {self._name} is not a Rickhouse deployment, and an update would delete its "
                "resources. Choose another stack name."
            )
        if stack["StackStatus"] == "ROLLBACK_COMPLETE":
            raise InvalidParamsError(
                f"Stack {self._name} failed to create and cannot be updated. "
                f"Run `aws cloudformation delete-stack --stack-name {self._name}`, then deploy again."
            )
        return values

    def apply_template(self, code_uri: str, overrides: Mapping[str, str], *, disable_rollback: bool) -> None:
        """Create or update the stack and wait for it. Parameters not in `overrides` keep their values."""
        current_values = self.read_parameters()
        action = "create" if current_values is None else "update"
        change_set_id = self._client.create_change_set(
            StackName=self._name,
            ChangeSetName=f"deploy-{uuid.uuid4()}",
            ChangeSetType=action.upper(),
            TemplateBody=template.render_template(code_uri),
            Parameters=build_parameters(overrides, current_values or {}),
            Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        )["Id"]
        if not self._wait_for_change_set(change_set_id):
            self._client.delete_change_set(ChangeSetName=change_set_id)
            return
        self._client.execute_change_set(ChangeSetName=change_set_id, DisableRollback=disable_rollback)
        try:
            run_waiter(self._client, f"stack_{action}_complete", StackName=self._name)
        except WaiterError as error:
            reasons = "\n".join(self._list_failure_reasons()) or str(error)
            raise UnavailableError(f"Stack {self._name} failed to {action}:\n{reasons}") from error

    def _describe_stack(self) -> dict[str, Any] | None:
        """Return the stack's description, or None if it has not been created."""
        try:
            [stack] = self._client.describe_stacks(StackName=self._name)["Stacks"]
        except ClientError as error:
            if "does not exist" in error.response["Error"]["Message"]:
                return None
            raise
        # The status of a stack whose first change set was never executed.
        return None if stack["StackStatus"] == "REVIEW_IN_PROGRESS" else dict(stack)

    def _wait_for_change_set(self, change_set_id: str) -> bool:
        """Wait until the change set is created, and return whether it has changes."""
        try:
            run_waiter(self._client, "change_set_create_complete", ChangeSetName=change_set_id)
        except WaiterError as error:
            reason = error.last_response.get("StatusReason", str(error))
            if any(text in reason for text in _NO_CHANGES_REASONS):
                return False
            raise InvalidParamsError(
                f"CloudFormation rejected the change to {self._name}: {reason}"
            ) from error
        return True

    def _list_failure_reasons(self) -> list[str]:
        """Return the failures of the latest stack operation, oldest first."""
        reasons = []
        for event in self._client.describe_stack_events(StackName=self._name)["StackEvents"]:
            if event.get("ResourceStatusReason") == "User Initiated":
                break
            if "FAILED" in event["ResourceStatus"]:
                reasons.append(f"{event['LogicalResourceId']}: {event.get('ResourceStatusReason')}")
        return reasons[::-1]


def build_parameters(overrides: Mapping[str, str], current_values: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return a change set's `Parameters`. CloudFormation resets an omitted parameter to its default."""
    parameters: list[dict[str, Any]] = []
    for name in template.get_parameters():
        if name in overrides:
            parameters.append({"ParameterKey": name, "ParameterValue": overrides[name]})
        elif name in current_values:
            parameters.append({"ParameterKey": name, "UsePreviousValue": True})
    return parameters


def run_waiter(client: Any, waiter: str, **parameters: str) -> None:
    client.get_waiter(waiter).wait(**parameters, WaiterConfig=_WAITER_CONFIG)
