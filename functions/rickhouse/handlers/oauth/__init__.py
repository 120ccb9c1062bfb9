"""The OAuth resource server: provider discovery, access token verification and the public metadata."""
