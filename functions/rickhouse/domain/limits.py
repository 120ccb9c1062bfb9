"""Documented size limits. They are identical in both profiles, and chosen to fit AWS service quotas."""

KIB = 1024

MAX_CONTENT_BYTES = 128 * KIB
MAX_METADATA_BYTES = 32 * KIB
MAX_METADATA_DEPTH = 16
# The distinct values of one metadata key that are indexed, or that a filter may list.
MAX_METADATA_KEY_VALUES = 100
MAX_METADATA_FILTER_KEYS = 20
# A longer metadata value is indexed as this many characters and a hash.
MAX_INDEXED_VALUE_LENGTH = 200
MAX_QUERY_BYTES = 8 * KIB
MAX_REASONING_BYTES = 8 * KIB
MAX_ID_BYTES = 200
MAX_NAME_BYTES = KIB
MAX_CURSOR_BYTES = 4 * KIB
MAX_TAGS = 100
MAX_TAG_BYTES = 200
# The maximum of passages × dimensions per entry, so that its OpenSearch document fits a small node's 10 MiB
# request limit.
MAX_VECTOR_VALUES = 900_000

MAX_RESULTS = 200
MAX_SEEDS = 50
MAX_PAGE_SIZE = 500
# Counting stops at these values, so that `status` does not slow down as the queues grow.
MAX_CANDIDATE_COUNT = 1000
MAX_EVENT_COUNT = 10_000
MAX_TASK_COUNT = 250_000
MAX_LINEAGE = 1000
MAX_REQUEST_ENTRIES = 500
MAX_REQUEST_TEXT_BYTES = 512 * KIB
MAX_REQUEST_BYTES = 4 * KIB * KIB
# Lambda limits a response to 6 MiB, including its envelope.
MAX_REPLY_BYTES = 6_000_000
# Claude Code rejects a tool result above 25,000 tokens. The remainder is a margin for the estimate's error.
MAX_MCP_REPLY_TOKENS = 21_000
