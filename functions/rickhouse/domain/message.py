"""The base class of requests and replies."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Message(BaseModel):
    """A model that serializes only the fields that were set explicitly."""

    # A process uses few of the models, so each builds its validator on first use.
    model_config = ConfigDict(defer_build=True)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_unset=True)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)
