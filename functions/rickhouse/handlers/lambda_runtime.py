"""The context, logger and metrics of the AWS profile, created once per Lambda container."""

import logging
from functools import cache

from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.logging.utils import copy_config_to_registered_loggers
from aws_lambda_powertools.metrics import MetricUnit

from rickhouse.aws.backend import create_backend
from rickhouse.handlers.app import Runtime
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.embedder_cache import EmbedderCache
from rickhouse.operations.context import Context
from rickhouse.settings import Settings

logger = Logger(service="rickhouse")
metrics = Metrics(namespace="Rickhouse", service="rickhouse")
copy_config_to_registered_loggers(logger, include={logging.getLogger("rickhouse").name})


@cache
def get_deployed_context() -> Context:
    settings = Settings.load()
    return Context(create_backend(), settings, EmbedderCache(settings), CrossEncoderCache(settings))


def _log_request(operation: str, status: int, milliseconds: float) -> None:
    logger.info("Request completed", operation=operation, status=status, milliseconds=round(milliseconds, 1))
    metrics.add_dimension("operation", operation)
    metrics.add_metric("Latency", MetricUnit.Milliseconds, milliseconds)
    metrics.add_metric("ServerErrors", MetricUnit.Count, int(status >= 500))
    metrics.flush_metrics()


LAMBDA = Runtime(get_deployed_context, _log_request)
