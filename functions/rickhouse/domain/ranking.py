"""The ranking names, and the default ranking of each interface."""

from typing import Annotated, Final, Literal

from rickhouse.domain.fields import CaseInsensitive

RankingName = Annotated[Literal["semantic", "hybrid"], CaseInsensitive]

# Distillery's clients expect scores that are plain cosines. RICKHOUSE_RANKING overrides this default.
API_RANKING: Final = "semantic"
# For the CLI, the web UI and passage output, because only keywords find names and identifiers.
INTERACTIVE_RANKING: Final = "hybrid"


def select_ranking(
    requested: RankingName | None, configured: RankingName, *, by_passage: bool
) -> RankingName:
    """Return the ranking for a search request. `configured` is the server's `ranking` setting."""
    return requested or (INTERACTIVE_RANKING if by_passage else configured)
