"""Access to the stack that is deployed in LocalStack, and the deployment steps that LocalStack omits."""

import json
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any

import boto3
from botocore.config import Config

from infra import template
from infra.cloudformation import run_waiter
from localstack.state import REGION, State, format_local_url

STACK_NAME = "rickhouse-local"
# Non-default values, so that tests cover multiple shards and the secret that stores the API key. On shared
# cores, a write could exceed the default index timeout, and the next search would miss it.
PARAMETERS = {"IndexShards": "3", "IndexWriteTimeoutSeconds": "60", "OpenAiKey": "local-stack-key"}


class Deployment:
    def __init__(self, state: State) -> None:
        self._endpoint = format_local_url(state.ports.gateway)
        self._session = boto3.Session("test", "test", region_name=REGION)

    def create_client(self, service: Any) -> Any:
        config = Config(read_timeout=300, retries={"max_attempts": 0}, s3={"addressing_style": "path"})
        return self._session.client(service, endpoint_url=self._endpoint, config=config)

    def wait_for_functions(self) -> None:
        """LocalStack completes a stack update while the functions still run the previous code."""
        for function in template.get_functions():
            for waiter in ("function_active_v2", "function_updated_v2"):
                run_waiter(self.create_client("lambda"), waiter, FunctionName=self.resources[function])

    @cached_property
    def resources(self) -> dict[str, str]:
        """Physical resource ids by logical id."""
        response = self.create_client("cloudformation").describe_stack_resources(StackName=STACK_NAME)
        return {
            resource["LogicalResourceId"]: resource["PhysicalResourceId"]
            for resource in response["StackResources"]
        }

    @property
    def url(self) -> str:
        return f"{self._endpoint}/_aws/execute-api/{self.resources['Api']}/v1"

    def get_function_variables(self) -> dict[str, str]:
        function = self.create_client("lambda").get_function_configuration(
            FunctionName=self.resources["SearchFunction"]
        )
        return dict(function["Environment"]["Variables"])

    def invoke(self, function: str, event: dict[str, Any]) -> Any:
        """Invoke the Lambda function with the logical id `function`, and return its parsed payload."""
        response = self.create_client("lambda").invoke(
            FunctionName=self.resources[function], Payload=json.dumps(event)
        )
        payload = json.load(response["Payload"])
        if "FunctionError" in response:
            raise RuntimeError(f"{function} failed: {payload}")
        return payload

    def run_index_setup(self, invoke: Callable[[str, dict[str, Any]], object]) -> None:
        """Send a custom resource Create request to IndexSetupFunction through `invoke`.

        LocalStack reports a custom resource as created without invoking its function.
        """
        s3 = self.create_client("s3")
        response_object = {"Bucket": self.resources["ModelsBucket"], "Key": f"response-{uuid.uuid4()}"}
        request = {
            "RequestType": "Create",
            "ResponseURL": s3.generate_presigned_url("put_object", response_object),
            "StackId": STACK_NAME,
            "RequestId": response_object["Key"],
            "LogicalResourceId": "IndexSetup",
        }
        invoke("IndexSetupFunction", request)
        result = json.load(s3.get_object(**response_object)["Body"])
        if result["Status"] != "SUCCESS":
            raise RuntimeError(f"IndexSetupFunction failed: {result['Reason']}")
