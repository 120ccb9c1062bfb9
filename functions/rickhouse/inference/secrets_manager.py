"""Reads the embedding service's API key from AWS Secrets Manager."""

from aws_lambda_powertools.utilities import parameters

from rickhouse.domain.errors import UnavailableError

# A running Lambda function picks up a rotated key within this time.
_CACHE_TTL_SECONDS = 60


def read_secret(name: str) -> str:
    try:
        return parameters.get_secret(name, max_age=_CACHE_TTL_SECONDS)
    except parameters.GetParameterError:
        raise UnavailableError(
            "The embedding service's key could not be read from Secrets Manager. Retry shortly."
        ) from None
