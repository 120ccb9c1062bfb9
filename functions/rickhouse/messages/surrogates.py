"""Detects escaped lone surrogates in JSON, which a client sends if it truncates text inside an emoji.

The MCP SDK rejects such a message without stating the cause. Each lone surrogate is therefore replaced with a
marker before parsing, so that the server can name the invalid argument.
"""

import re

# A noncharacter, which Unicode reserves for internal use.
SURROGATE_MARKER = "\ufdd0"
# Matches any JSON escape. Group 1 is set only for a lone surrogate.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


def mark_surrogates(message: bytes) -> bytes:
    """Replace each escaped lone surrogate in the JSON `message` with `SURROGATE_MARKER`."""
    if b"\\ud" not in message.lower():
        return message
    return _ESCAPE.sub(lambda escape: SURROGATE_MARKER.encode() if escape[1] else escape[0], message)


def has_surrogates(message: bytes) -> bool:
    return mark_surrogates(message) != message
