"""Between Vagus's history and `pydantic_ai`'s messages."""

import base64
import dataclasses
import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from vagus.events import Attachment, Reply, Usage
from vagus.models.loose_json import well_formed
from vagus.models.model import Request, ToolReturn, UserTurn
from vagus.models.provider import Completion, RawCall

_RESPONSE = TypeAdapter(ModelResponse)
_KEPT = {"parts", "model_name", "provider_name", "canonical_system", "provider_response_id"}


def to_messages(request: Request) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    for is_reply, run in groupby(request.history, key=lambda each: isinstance(each, Reply)):
        if is_reply:
            messages += [_response(each) for each in run if isinstance(each, Reply)]
        else:
            parts = [_request_part(each) for each in run if not isinstance(each, Reply)]
            messages.append(ModelRequest(parts, instructions=request.instructions or None))
    return messages


def to_completion(response: ModelResponse) -> Completion:
    calls = [
        RawCall(each.tool_name, each.args or "", each.tool_call_id) for each in response.tool_calls
    ]
    usage = response.usage
    return Completion(
        text=_text(response.parts),
        calls=tuple(calls),
        usage=Usage(
            usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, 1, _cost(response)
        ),
        cut=response.finish_reason == "length",
        opaque=_outline(response),
    )


def _outline(response: ModelResponse) -> Any:
    """The reply's parts in their order, with reasoning and signatures but no arguments."""
    parts = [
        dataclasses.replace(part, args=None) if isinstance(part, ToolCallPart) else part
        for part in response.parts
    ]
    outline = _RESPONSE.dump_python(
        dataclasses.replace(response, parts=parts), include=_KEPT, exclude_none=True
    )
    return json.loads(well_formed(json.dumps(outline, ensure_ascii=False, default=str)))


def _response(reply: Reply) -> ModelResponse:
    """The outline filled in from the reply, which is the authority on text and calls."""
    response = ModelResponse([])
    if reply.opaque:
        with suppress(ValidationError):  # written by another version: only reasoning is lost
            response = _RESPONSE.validate_python(reply.opaque)
    parts = list(response.parts)
    blanks = response.tool_calls
    if _text(parts) != reply.text:
        parts = [part for part in parts if not isinstance(part, TextPart)]
        if reply.text:
            parts.insert(parts.index(blanks[0]) if blanks else len(parts), TextPart(reply.text))
    parts += [ToolCallPart("") for _ in reply.calls[len(blanks) :]]
    calls = iter(reply.calls)
    filled: list[ModelResponsePart] = []
    for part in parts:
        if not isinstance(part, ToolCallPart):
            filled.append(part)
        elif call := next(calls, None):
            part.tool_name, part.args, part.tool_call_id = call.tool, call.arguments, call.id
            filled.append(part)
    return dataclasses.replace(response, parts=filled)


def _request_part(message: UserTurn | ToolReturn) -> ModelRequestPart:
    files = list(map(_binary, message.attachments))
    content: Any = [*filter(None, [message.text]), *files] if files else message.text
    if isinstance(message, UserTurn):
        return UserPromptPart(content)
    if message.is_error:
        return ToolReturnPart(message.tool, content, message.call_id, outcome="failed")
    return ToolReturnPart(message.tool, content, message.call_id)


def _binary(attachment: Attachment) -> BinaryContent:
    return BinaryContent(base64.b64decode(attachment.data), media_type=attachment.media_type)


def _cost(response: ModelResponse) -> float | None:
    if (stated := (response.provider_details or {}).get("cost")) is not None:
        return float(stated)
    with suppress(LookupError, ValueError):
        return float(response.cost().total_price)
    return None


def _text(parts: Iterable[ModelResponsePart]) -> str:
    return "".join(part.content for part in parts if isinstance(part, TextPart))
