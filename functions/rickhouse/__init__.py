"""A team's knowledge store: search by meaning, and notice duplicates, conflicts and hidden links."""

from importlib import import_module
from typing import TYPE_CHECKING

from rickhouse.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from rickhouse.api import Rickhouse
    from rickhouse.domain.errors import (
        BudgetExceededError,
        ConflictError,
        ForbiddenError,
        InvalidParamsError,
        NotFoundError,
        RickhouseError,
        UnauthorizedError,
        UnavailableError,
    )
else:
    # Import lazily, because every CLI command and Lambda function imports this package at startup.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module_name = "rickhouse.api" if name == "Rickhouse" else "rickhouse.domain.errors"
        return getattr(import_module(module_name), name)


__all__ = [
    "BudgetExceededError",
    "ConflictError",
    "ForbiddenError",
    "InvalidParamsError",
    "NotFoundError",
    "Rickhouse",
    "RickhouseError",
    "UnauthorizedError",
    "UnavailableError",
    "__version__",
]
