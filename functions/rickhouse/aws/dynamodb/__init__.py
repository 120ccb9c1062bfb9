"""DynamoDB adapters for the `Store`, `Outbox`, `TaskQueue` and `MetadataStore` ports."""
