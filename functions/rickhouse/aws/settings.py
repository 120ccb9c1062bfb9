"""Table names and index settings of a deployment. template.yaml sets them on every Lambda function."""

from pydantic import Field

from rickhouse.settings import EnvironmentSettings

MAX_SHARDS = 16


class AwsSettings(EnvironmentSettings):
    entries_table: str
    relations_table: str
    state_table: str
    # Host without a URL scheme, as CloudFormation returns it.
    opensearch_endpoint: str
    # Part of each index name, so that several deployments can share an OpenSearch domain.
    index_namespace: str
    # Applies only when an index is created.
    index_shards: int = Field(default=1, ge=1, le=MAX_SHARDS)
    # None selects the domain's default replica count.
    index_replicas: int | None = Field(default=None, ge=0)
    # Short, because a write is acknowledged even if indexing fails. Its write event then indexes it.
    index_write_timeout_seconds: float = Field(default=3, gt=0)
