"""The steps of the scheduled sweep that exist only on AWS, and so are not part of the ports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

import boto3

from rickhouse.aws.dynamodb.client import DynamoClient
from rickhouse.aws.dynamodb.outbox import DynamoOutbox
from rickhouse.aws.dynamodb.queue_migration import migrate_queues
from rickhouse.aws.opensearch.domain import OpenSearchDomain
from rickhouse.aws.opensearch.index import OpenSearchIndex
from rickhouse.aws.settings import AwsSettings
from rickhouse.domain.index_state import Generation
from rickhouse.ports.storage import Backend


@dataclass(frozen=True)
class AwsMaintenance:
    """Holds the outbox and the index by their concrete types, which `Backend` does not expose."""

    outbox: DynamoOutbox
    index: OpenSearchIndex
    dynamo: DynamoClient
    state_table: str

    def migrate_queues(self, should_continue: Callable[[], bool]) -> None:
        """Move the events and judge tasks that an earlier format queued to their current keys."""
        migrate_queues(self.dynamo, self.state_table, should_continue)

    def restrict_to_overdue_events(self, backend: Backend, min_age: timedelta) -> Backend:
        """Return a copy of `backend` whose outbox lists only events that are at least `min_age` old.

        The DynamoDB stream is still expected to deliver the newer events.
        """
        return replace(backend, outbox=self.outbox.with_min_age(min_age))

    def expunge_recent_erasures(self, generations: Iterable[Generation]) -> None:
        """Physically delete the recently erased documents that OpenSearch retains in `generations`."""
        for generation in generations:
            self.index.expunge_recent_erasures(generation)


def create_maintenance() -> AwsMaintenance:
    """Create an `AwsMaintenance` for the deployment that the environment variables describe."""
    settings = AwsSettings.model_validate({})
    session = boto3.Session()
    dynamo = DynamoClient(session)
    return AwsMaintenance(
        outbox=DynamoOutbox(dynamo, settings.state_table),
        index=OpenSearchIndex(OpenSearchDomain(settings.opensearch_endpoint, session), settings),
        dynamo=dynamo,
        state_table=settings.state_table,
    )
