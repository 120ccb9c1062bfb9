"""The AWS backend: DynamoDB is the source of truth, and OpenSearch is the derived search index."""
