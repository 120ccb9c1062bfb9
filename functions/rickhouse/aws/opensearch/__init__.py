"""The OpenSearch adapter for the `Index` port."""
