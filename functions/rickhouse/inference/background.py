"""Marks the inference of the current thread as background work, which must not compete with requests."""

from collections.abc import Callable
from contextvars import ContextVar

# If set, models run on the calling thread only, and call this function, which may block, before each item.
background_checkpoint: ContextVar[Callable[[], None] | None] = ContextVar(
    "background_checkpoint", default=None
)
