"""The Lambda function for entries, relations, maintenance and the web page."""

from rickhouse.handlers.lambda_runtime import LAMBDA
from rickhouse.handlers.router import Router
from rickhouse.handlers.routes import create_operations_app

handler = Router([create_operations_app("entries", LAMBDA)])
