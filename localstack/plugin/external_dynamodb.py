"""Forwards DynamoDB and DynamoDB Streams requests to DYNAMODB_BACKEND_URL instead of DynamoDB Local."""

import os
from typing import Any

from localstack.aws.api.dynamodb import DynamodbApi
from localstack.aws.api.dynamodbstreams import DynamodbstreamsApi
from localstack.aws.forwarder import HttpFallbackDispatcher
from localstack.services.plugins import Service, aws_provider


def _create_forwarding_dispatcher(provider: Any) -> Any:
    return HttpFallbackDispatcher(provider, lambda *_: os.environ["DYNAMODB_BACKEND_URL"])


dynamodb = aws_provider(api="dynamodb", name="external")(
    lambda: Service.for_provider(DynamodbApi(), _create_forwarding_dispatcher)
)
streams = aws_provider(api="dynamodbstreams", name="external")(
    lambda: Service.for_provider(DynamodbstreamsApi(), _create_forwarding_dispatcher)
)
