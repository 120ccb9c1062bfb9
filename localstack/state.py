"""The persisted state of this checkout's local stack: ports, processes, URL and token."""

import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from infra.cache import CHECKOUT, compute_fingerprint, get_cache_directory
from localstack.processes import ManagedProcess

STATE_DIRECTORY = CHECKOUT / ".stack"
ENV_FILE = STATE_DIRECTORY / "env"
LOOPBACK = "127.0.0.1"
REGION = "us-east-1"

_STATE_FILE = STATE_DIRECTORY / "state.json"


def get_work_directory() -> Path:
    """Return the services' data directory. It is outside the checkout, which user `nobody` may not read."""
    return get_cache_directory() / f"run-{compute_fingerprint([str(CHECKOUT)])}"


class Ports(BaseModel):
    opensearch: int
    opensearch_transport: int
    dynamodb: int
    gateway: int

    @classmethod
    def find_free(cls) -> Self:
        """Return distinct unused loopback ports."""
        with ExitStack() as exit_stack:
            listeners = {
                name: exit_stack.enter_context(socket.create_server((LOOPBACK, 0)))
                for name in cls.model_fields
            }
            return cls(**{name: listener.getsockname()[1] for name, listener in listeners.items()})


def format_local_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


class State(BaseModel):
    ports: Ports
    # A digest of the toolchain and the template. If it changes, the stack must be recreated.
    toolchain_digest: str
    processes: dict[str, ManagedProcess] = {}
    # The version of the deployed bundle.
    deployed: str | None = None
    url: str = ""
    token: str = ""

    @classmethod
    def load(cls) -> Self | None:
        return cls.model_validate_json(_STATE_FILE.read_bytes()) if _STATE_FILE.exists() else None

    def save(self) -> None:
        write_private_file(_STATE_FILE, self.model_dump_json(indent=2))

    @staticmethod
    def delete() -> None:
        _STATE_FILE.unlink(missing_ok=True)
        ENV_FILE.unlink(missing_ok=True)

    def build_aws_environment(self) -> dict[str, str]:
        return build_aws_environment(self.ports.gateway, self.ports.dynamodb)


def build_aws_environment(gateway_port: int, dynamodb_port: int) -> dict[str, str]:
    """Return environment variables that give AWS clients loopback endpoints and dummy credentials."""
    return {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_SESSION_TOKEN": "test",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": format_local_url(gateway_port),
        "AWS_ENDPOINT_URL_DYNAMODB": format_local_url(dynamodb_port),
    }


def write_private_file(path: Path, text: str) -> None:
    """Atomically write `text` to `path` with mode 0600."""
    temporary_path = path.with_suffix(".tmp")
    temporary_path.touch(mode=0o600)
    temporary_path.write_text(text)
    temporary_path.replace(path)
