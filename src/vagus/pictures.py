"""Telling a picture's format from its first bytes, whatever its name or label says."""

import re

SIGNATURE_BYTES = 12

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)


def picture_format(content: bytes) -> str | None:
    """Return "png", "jpeg", "gif" or "webp", or None for anything else."""
    found = _SIGNATURES.match(content)
    return found.lastgroup if found else None
