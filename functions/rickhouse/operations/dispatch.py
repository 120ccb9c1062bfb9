"""Operation dispatch, with the role check and error handling that all interfaces share."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

from rickhouse.domain.errors import ForbiddenError, IndexReplacedError, NotFoundError, translate_errors
from rickhouse.domain.message import Message
from rickhouse.domain.timestamps import parse_time_bound
from rickhouse.messages.filters import FilterArguments
from rickhouse.messages.list_entries import ListRequest
from rickhouse.messages.operation_table import Operation
from rickhouse.messages.request import Request
from rickhouse.messages.search import SearchRequest
from rickhouse.operations.context import Context
from rickhouse.operations.reply_builder import encode_reply

_resolve_implementation = cache(resolve_name)


def execute(context: Context, operation: Operation, request: Request) -> Message:
    """Check the caller's role and run `operation`, retrying once if a reindex replaced the index."""
    required_role = (
        operation.required_role(request) if callable(operation.required_role) else operation.required_role
    )
    caller = context.caller.assume_role(required_role)
    if not caller.has_role(required_role):
        raise ForbiddenError(
            f"This request requires the {required_role} role, but the token or connection has the "
            f"{caller.role} role."
        )
    try:
        return _run_with_index_retry(replace(context, caller=caller), operation, request)
    except NotFoundError as error:
        if caller.scope == context.caller.scope:
            raise
        # The caller may have just read the entry. The message does not depend on whether it exists.
        raise NotFoundError(
            f"{error.message} This request requires the {required_role} role, so it finds only the entries "
            f"of: {caller.scope.format_projects()}.",
            error.details,
        ) from None


def _run_with_index_retry(context: Context, operation: Operation, request: Request) -> Message:
    # Clients poll `status` to follow the backlog, so it must not pause the judge.
    track_request = nullcontext if operation.name == "status" else context.track_request
    with translate_errors(operation.name), track_request():
        request_context = replace(context, action=operation.name)
        try:
            return _run_operation(request_context, operation, request)
        except IndexReplacedError:
            retry_context = request_context.without_cache()
            if retry_context.index_state == request_context.index_state:
                raise
            return _run_operation(retry_context, operation, request)


def _run_operation(context: Context, operation: Operation, request: Request) -> Message:
    if operation.name != "reindex":
        context.check_model()
    implementation: Callable[[Context, Request], Message] = _resolve_implementation(
        f"rickhouse.operations.{operation.implementation}"
    )
    if isinstance(request, SearchRequest | ListRequest) and request.as_of:
        from rickhouse.operations.snapshot.view import run_as_of

        as_of = parse_time_bound(request.as_of, request.timezone, is_upper=True)

        def read_snapshot(snapshot: Context) -> Message:
            reply = implementation(snapshot, request)
            # This runs last, because a snapshot's first query selects the entries that it rebuilds.
            _check_metadata_keys(snapshot, request)
            return reply

        return run_as_of(context, as_of, read_snapshot)
    _check_metadata_keys(context, request)
    return implementation(context, request)


def _check_metadata_keys(context: Context, request: Request) -> None:
    if isinstance(request, FilterArguments) and request.metadata_keys:
        from rickhouse.operations.search.metadata_check import reject_unindexed_keys

        reject_unindexed_keys(context, request)


def execute_json(context: Context, operation: Operation, arguments: object) -> str:
    """Validate `arguments`, run `operation`, and return the reply as JSON."""
    return encode_reply(execute(context, operation, operation.request.parse(arguments)))
