"""The body of a Chat Completions request."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

from vagus.events import Attachment, Reply
from vagus.models.model import Message, Request, ToolReturn, ToolSpec, UserTurn
from vagus.protocol.result import Json


def chat_request(model: str, request: Request, settings: Json, refused: Collection[str]) -> Json:
    """`refused` names the fields that this server has turned down."""
    messages = _messages(request.history)
    if "reasoning" in refused:  # some servers send it, and refuse to take it back
        messages = map(_without_reasoning, messages)
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    body: Json = {"model": model, "messages": [*system, *messages]}
    if request.tools:
        body["tools"] = list(map(_tool, request.tools))
    if request.answer_schema is not None:
        shape = {"name": "answer", "schema": request.answer_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    body |= {"stream": True, **settings}
    body |= body.pop("extra_body", {})
    if body["stream"] and "stream_options" not in refused:
        body.setdefault("stream_options", {"include_usage": True})
    if request.max_tokens is not None:
        is_newer = "max_tokens" in refused or "max_completion_tokens" in body
        body["max_completion_tokens" if is_newer else "max_tokens"] = request.max_tokens
    if request.temperature is not None and "temperature" not in refused:
        body["temperature"] = request.temperature
    return body


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _messages(history: Iterable[Message]) -> Iterator[Json]:
    for _, run in groupby(history, key=type):
        # A tool message takes only text, and no other message may come between two of them.
        images: list[Json] = []
        for message in run:
            match message:
                case UserTurn(text, attachments):
                    content = _parts(text, attachments) if attachments else text
                    yield {"role": "user", "content": content}
                case Reply():
                    yield _assistant(message)
                case ToolReturn(call_id, tool, text, is_error, attachments):
                    text = f"Error: {text}" if is_error else text
                    yield {"role": "tool", "tool_call_id": call_id, "content": text}
                    if attachments:
                        images += _parts(f"From the result of {tool} ({call_id}):", attachments)
        if images:
            yield {"role": "user", "content": images}


def _without_reasoning(message: Json) -> Json:
    return {key: each for key, each in message.items() if not key.startswith("reasoning")}


def _parts(text: str, images: Iterable[Attachment]) -> list[Json]:
    urls = [f"data:{image.media_type};base64,{image.data}" for image in images]
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    return parts + [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def _assistant(reply: Reply) -> Json:
    opaque = reply.opaque or {}
    content = opaque.get("thought", "") + reply.text
    message = {**opaque.get("message", {}), "role": "assistant", "content": content or None}
    extras = iter(opaque.get("calls", ()))
    if reply.calls:
        message["tool_calls"] = [
            {
                **next(extras, {}),
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.tool,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for call in reply.calls
        ]
    return message
