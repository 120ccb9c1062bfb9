"""The CloudFormation custom resource that creates a deployment's index state and index."""

from typing import Any

import urllib3
from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic_core import to_json
from tenacity import Retrying, retry_if_not_exception_type, stop_after_delay, wait_exponential

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.handlers.lambda_runtime import get_deployed_context, logger
from rickhouse.operations.maintenance.reindex import prepare_index

_INITIAL_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 5
# The part of the Lambda timeout that is reserved for the last attempt and the response.
_TIMEOUT_MARGIN_SECONDS = 60
_RESPONSE_TIMEOUT_SECONDS = 10
_MAX_REASON_LENGTH = 1000


def handler(event: dict[str, Any], lambda_context: LambdaContext) -> None:
    """Prepare the index on Create and Update, and send the result to CloudFormation."""
    response = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    response |= {"PhysicalResourceId": "index", "Status": "SUCCESS"}
    try:
        # Delete is a no-op: the tables are retained, as is an index on a domain that the stack did not
        # create.
        if event["RequestType"] != "Delete":
            _prepare_index_with_retry(lambda_context)
    except Exception as error:
        # Report every failure, or CloudFormation waits until its timeout.
        logger.exception("Index setup failed")
        response |= {"Status": "FAILED", "Reason": f"{type(error).__name__}: {error}"[:_MAX_REASON_LENGTH]}
    # The URL is signed for an empty content type.
    urllib3.request(
        "PUT",
        event["ResponseURL"],
        body=to_json(response),
        headers={"Content-Type": ""},
        timeout=_RESPONSE_TIMEOUT_SECONDS,
    )


def _prepare_index_with_retry(lambda_context: LambdaContext) -> None:
    """Retry `prepare_index` on any error other than `InvalidParamsError`.

    A new domain or IAM role is not usable immediately, and each service raises a different error until it is.
    """
    Retrying(
        retry=retry_if_not_exception_type(InvalidParamsError),
        wait=wait_exponential(_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS),
        stop=stop_after_delay(lambda_context.get_remaining_time_in_millis() / 1000 - _TIMEOUT_MARGIN_SECONDS),
        reraise=True,
    )(lambda: prepare_index(get_deployed_context().without_cache()))
