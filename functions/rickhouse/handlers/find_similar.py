"""The Lambda function for `POST /find-similar`."""

from rickhouse.handlers.lambda_runtime import LAMBDA
from rickhouse.handlers.router import Router
from rickhouse.handlers.routes import create_operations_app

handler = Router([create_operations_app("find_similar", LAMBDA)])
