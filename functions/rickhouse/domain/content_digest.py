"""The digest by which a note's stored text is compared with its file."""

from rickhouse.domain.hashing import hash_values

# The metadata key of the digest of the file's text at the last import.
SOURCE_DIGEST_KEY = "source_digest"
# Equal to the digest of no text, for a file whose text is not known.
UNKNOWN_DIGEST = "0-unknown"
_HASH_LENGTH = 16


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def compute_content_digest(text: str) -> str:
    """Return `LENGTH-HASH`, ignoring line endings and surrounding whitespace, which an import discards."""
    normalized = normalize_newlines(text).strip()
    return f"{len(normalized)}-{hash_values(normalized)[:_HASH_LENGTH]}"


def get_content_length(digest: str) -> int:
    return int(digest.partition("-")[0])
