"""The MCP server, and its stdio and HTTP transports."""
