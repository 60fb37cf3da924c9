"""Estimates token counts without the provider's tokenizer.

Three bytes of UTF-8 a token is a little high for English and about right for JSON and Chinese.
`ContextBuilder` corrects the estimate by what the provider reports.
"""

import msgspec

from vagus.events import Reply
from vagus.models.model import Message, ToolSpec

BYTES_PER_TOKEN = 3
ATTACHMENT_TOKENS = 1600
FRAME_TOKENS = 24  # the role, ids and punctuation around a message, a call or a tool


def count(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def count_tool(tool: ToolSpec) -> int:
    return FRAME_TOKENS + _count_json(tool)


def count_message(message: Message) -> int:
    tokens = FRAME_TOKENS + _count_json(message.text)
    if not isinstance(message, Reply):
        return tokens + ATTACHMENT_TOKENS * len(message.attachments)
    return tokens + sum(FRAME_TOKENS + _count_json(call) for call in message.calls)


def head(text: str, tokens: int) -> str:
    """Return the start of the text, up to about `tokens` tokens."""
    size = max(0, tokens) * BYTES_PER_TOKEN
    return text[:size].encode()[:size].decode(errors="ignore")


def tail(text: str, tokens: int) -> str:
    """Return the end of the text, up to about `tokens` tokens."""
    size = max(1, tokens) * BYTES_PER_TOKEN
    return text[-size:].encode()[-size:].decode(errors="ignore")


def _count_json(value: object) -> int:
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN
