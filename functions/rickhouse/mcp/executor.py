"""The interface through which the MCP server runs operations."""

from collections.abc import Callable

from rickhouse.messages.operation_table import Operation

# Executes an operation with unvalidated arguments, and returns the reply as JSON.
JsonExecutor = Callable[[Operation, object], str]
