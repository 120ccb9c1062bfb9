"""The Lambda function for MCP."""

from rickhouse.handlers.lambda_runtime import LAMBDA
from rickhouse.handlers.router import Router
from rickhouse.handlers.routes import create_mcp_app

handler = Router([create_mcp_app(LAMBDA)])
