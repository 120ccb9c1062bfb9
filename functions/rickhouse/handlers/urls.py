"""Validation of the host names and URLs that an operator configures."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import HttpUrl

from rickhouse.domain.errors import InvalidParamsError


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def parse_base_url(text: str, option_name: str) -> str:
    """Return `text` as a browser would write it, without a default port or a trailing slash."""
    with suppress(ValueError):
        url = HttpUrl(text)
        if not (url.username or url.password or url.query or url.fragment):
            return str(url).rstrip("/")
    raise InvalidParamsError(
        f"{option_name} must be an address such as https://kb.example.com, with no user, query or fragment."
    )


def require_https(url: str, field_name: str) -> None:
    """Raise `InvalidParamsError` unless `url` is an HTTPS URL, or an HTTP URL on loopback."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_local_http = parts.scheme == "http" and is_loopback(parts.hostname or "")
        if is_local_http or (parts.scheme == "https" and parts.hostname):
            return
    raise InvalidParamsError(f"{field_name} must be an https:// URL, except on loopback. It is {url!r}.")
