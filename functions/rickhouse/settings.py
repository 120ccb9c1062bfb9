"""Settings, read from `RICKHOUSE_*` environment variables."""

import getpass
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, SecretStr, ValidationError, model_validator

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.fields import Name, Score
from rickhouse.domain.ranking import API_RANKING, RankingName

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
HOSTED_PREFIXES = ("bedrock:", "openai:")
DEFAULT_JUDGE = "cross-encoder/nli-deberta-v3-xsmall"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


class EnvironmentSettings(BaseModel, extra="forbid", protected_namespaces=()):
    """Reads each omitted field from its `RICKHOUSE_*` variable. Empty variables are ignored."""

    @model_validator(mode="before")
    @classmethod
    def _read_environment(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        variables = {name.lower(): value for name, value in os.environ.items()}
        defaults = {name: value for name in cls.model_fields if (value := variables.get(f"rickhouse_{name}"))}
        return defaults | overrides


class Settings(EnvironmentSettings):
    home: Path | None = Field(
        default=None, description="The embedded store's directory. Default: the user data directory."
    )
    url: str | None = Field(default=None, description="Use this deployment instead of the embedded store.")
    token: SecretStr | None = Field(default=None, description="The bearer token for that deployment.")
    ranking: RankingName = Field(
        default=API_RANKING, description="The ranking for a search request that omits `ranking`."
    )
    via: Name = Field(
        default="python",
        description="The interface name recorded in entry history. The commands use `cli` or `mcp`.",
    )
    daily_budget: int = Field(
        default=0, ge=0, description="The maximum number of texts embedded per UTC day. 0 is unlimited."
    )

    link_threshold: Score = Field(
        default=0.595, description="The minimum cosine similarity at which `dedup` recommends `link`."
    )
    merge_threshold: Score = Field(
        default=0.80,
        description="The minimum cosine similarity at which `dedup` recommends `merge` and queues a review.",
    )

    model: str | None = Field(
        default=None,
        description=f"The embedding model. Default: the store's model, or {DEFAULT_MODEL} for a new store.",
    )
    judge: str = Field(
        default=DEFAULT_JUDGE, description="The NLI model that detects paraphrased conflicts, or `off`."
    )
    judge_in_background: bool = Field(
        default=True,
        description="Process queued judge tasks between requests. One-shot commands never process them.",
    )
    reranker: str = Field(default=DEFAULT_RERANKER, description="The cross-encoder for `rerank`.")
    models_folder: Path | None = Field(
        default=None, description="A directory searched for `owner/name` before the Hugging Face Hub."
    )
    models_bucket: str | None = Field(
        default=None,
        description="An S3 bucket of pushed models, used instead of the Hub. A deployment sets it.",
    )
    openai_url: str = Field(
        default="https://api.openai.com/v1", description="The endpoint for `openai:` models."
    )
    openai_key: SecretStr | None = Field(default=None, description="That endpoint's API key.")
    openai_key_secret: str | None = Field(
        default=None,
        description="A secret in Secrets Manager that holds the key instead. A deployment sets it.",
    )

    @model_validator(mode="after")
    def _check_threshold_order(self) -> Self:
        if not self.link_threshold <= self.merge_threshold:
            raise ValueError("the link threshold must not exceed the merge threshold")
        return self

    @property
    def explicit_ranking(self) -> str | None:
        """The ranking if it was set explicitly; otherwise None, so that the server's default applies."""
        return self.ranking if "ranking" in self.model_fields_set else None

    @property
    def is_judge_off(self) -> bool:
        return self.judge.strip().lower() == "off"

    @property
    def store_directory(self) -> Path:
        from platformdirs import user_data_path

        return (
            self.home.expanduser().absolute() if self.home else user_data_path("rickhouse", appauthor=False)
        )

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the settings. Raise `InvalidParamsError`, naming the variable, if a value is invalid."""
        try:
            return cls(**overrides)
        except ValidationError as error:
            details = error.errors()[0]
            name = "".join(f"RICKHOUSE_{part}".upper() for part in details["loc"]) or "Settings"
            raise InvalidParamsError(f"{name}: {details['msg']}.") from None


def resolve_model_name(model: str) -> str:
    """Make a model directory's path absolute, so that the store opens from any working directory."""
    return os.path.abspath(model) if os.path.isdir(model) else model  # noqa: PTH100, PTH112


def get_current_user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unknown"
