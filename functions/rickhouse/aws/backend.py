"""Creates the AWS `Backend`, and looks up a deployed stack's resources."""

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from rickhouse.aws.dynamodb.client import DynamoClient
from rickhouse.aws.dynamodb.entry_store import DynamoStore
from rickhouse.aws.dynamodb.metadata_store import DynamoMetadataStore
from rickhouse.aws.dynamodb.outbox import DynamoOutbox
from rickhouse.aws.dynamodb.task_queue import DynamoTaskQueue
from rickhouse.aws.opensearch.domain import OpenSearchDomain
from rickhouse.aws.opensearch.index import OpenSearchIndex
from rickhouse.aws.settings import AwsSettings
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.ports.state import MetadataStore
from rickhouse.ports.storage import Backend


def create_backend(settings: AwsSettings | None = None) -> Backend:
    """Create the DynamoDB and OpenSearch adapters. `settings` defaults to the environment variables."""
    settings = settings or AwsSettings()  # type: ignore[call-arg]  # Fields are read from the environment.
    session = boto3.Session()
    dynamo = DynamoClient(session)
    return Backend(
        store=DynamoStore(dynamo, settings),
        outbox=DynamoOutbox(dynamo, settings.state_table),
        task_queue=DynamoTaskQueue(dynamo, settings.state_table),
        metadata_store=DynamoMetadataStore(dynamo, settings.state_table),
        index=OpenSearchIndex(OpenSearchDomain(settings.opensearch_endpoint, session), settings),
    )


def get_stack_metadata_store(stack_name: str) -> MetadataStore:
    """Return the metadata store of stack `stack_name`, accessed with the caller's AWS credentials."""
    table = _get_stack_output(stack_name, "StateTable")
    return DynamoMetadataStore(DynamoClient(boto3.Session()), table)


def get_stack_models_bucket(stack_name: str) -> str:
    """Return the name of the S3 bucket that stores the models of stack `stack_name`."""
    return _get_stack_output(stack_name, "ModelsBucket")


def get_stack_memory_mb(stack_name: str) -> int:
    """Return the memory size of the smallest Lambda function of stack `stack_name`."""
    return min(int(_get_stack_output(stack_name, key)) for key in ("ReaderMemoryMB", "WriterMemoryMB"))


def get_stack_url(stack_name: str) -> str:
    return _get_stack_output(stack_name, "Url")


def _get_stack_output(stack_name: str, output_key: str) -> str:
    try:
        [stack] = boto3.Session().client("cloudformation").describe_stacks(StackName=stack_name)["Stacks"]
    except (BotoCoreError, ClientError) as error:
        raise InvalidParamsError(
            f"Stack {stack_name} could not be read. "
            f"Check the stack name, your AWS credentials and the region. {error}"
        ) from None
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}
    if output_key not in outputs:
        raise InvalidParamsError(
            f"Stack {stack_name} has no {output_key} output, "
            "so it is not a completed Rickhouse deployment of this version."
        )
    return outputs[output_key]
