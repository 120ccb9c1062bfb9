"""Lambda entry points, HTTP routes, and the local HTTP server."""
