"""The embedder for Amazon Titan Text Embeddings V2 on Bedrock."""

import json
from collections.abc import Sequence

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.inference import api_embedder

_ADVICE = "Check the model's id, and that these AWS credentials may invoke it in this region."


def create_bedrock_embedder(model_id: str) -> api_embedder.ApiEmbedder:
    config = Config(
        connect_timeout=api_embedder.TIMEOUT_SECONDS,
        read_timeout=api_embedder.TIMEOUT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": api_embedder.MAX_ATTEMPTS},
    )
    try:
        client = boto3.Session().client("bedrock-runtime", config=config)
    except NoRegionError:
        raise InvalidParamsError("A Bedrock model needs a region: set AWS_DEFAULT_REGION.") from None

    def embed_batch(texts: Sequence[str]) -> list[list[float]]:
        [text] = texts
        try:
            response = client.invoke_model(modelId=model_id, body=json.dumps({"inputText": text}))
            return [json.load(response["body"])["embedding"]]
        except ClientError as error:
            is_over_quota = error.response["Error"]["Code"] == "ServiceQuotaExceededException"
            status = 429 if is_over_quota else error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise api_embedder.make_service_error(status, _ADVICE) from None
        except NoCredentialsError:
            raise InvalidParamsError("A Bedrock model needs AWS credentials, and none were found.") from None
        except BotoCoreError:
            raise api_embedder.make_service_error(None, _ADVICE) from None

    # Titan accepts one text per request.
    return api_embedder.ApiEmbedder(embed_batch, batch_size=1)
