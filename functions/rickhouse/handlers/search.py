"""The Lambda function for `POST /search`."""

from rickhouse.handlers.lambda_runtime import LAMBDA
from rickhouse.handlers.router import Router
from rickhouse.handlers.routes import create_operations_app

handler = Router([create_operations_app("search", LAMBDA)])
