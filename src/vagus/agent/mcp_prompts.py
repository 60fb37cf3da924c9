"""Starts a turn from an MCP prompt, and pins the resources that the prompt embeds or links."""

import asyncio
from functools import partial

import msgspec
from msgspec import Struct

from vagus.agent.agent import Agent
from vagus.agent.context.pins import is_uri
from vagus.agent.context.rendering import blocks_text, image_of
from vagus.agent.server_requests import answer_server_request
from vagus.errors import VagusError
from vagus.events import (
    Answer,
    AttachedText,
    Attachment,
    Pinned,
    PromptFailed,
    PromptUsed,
    Reply,
    UserMessage,
)
from vagus.hub.hub import ApprovalRequest, CallOptions
from vagus.protocol.content import error_text
from vagus.protocol.context import CAPABILITIES, RequestContext
from vagus.protocol.result import Json
from vagus.sources.primitive import origin_of


class _Message(Struct):
    role: str
    content: Json


class _Prompt(Struct):
    messages: list[_Message]


async def open_with_prompt(
    agent: Agent,
    name: str,
    arguments: Json,
    attachments: tuple[Attachment, ...] = (),
    documents: tuple[AttachedText, ...] = (),
) -> None:
    """Fetch a server's prompt, and record its messages as the start of a turn.

    The user's own `attachments` and `documents` go with its last message.
    """
    try:
        messages, origin = await _fetch(agent, name, arguments)
    except (VagusError, asyncio.CancelledError):
        agent.post(PromptFailed(name, arguments, attachments, documents))
        raise
    texts = [_render_block(agent, message.content, origin) for message in messages]
    agent.post(PromptUsed(name, arguments, "\n".join(texts), origin))
    user_texts: list[str] = []
    images: list[Attachment] = []
    for message, text in zip(messages, texts, strict=True):
        if message.role == "assistant" and user_texts:
            agent.hear(UserMessage("\n\n".join(user_texts), tuple(images), by="prompt"))
            agent.post(Reply(text))
            user_texts, images = [], []
        else:
            user_texts.append(text)
            images += filter(None, [image_of(message.content)])
    text = "\n\n".join(user_texts) or "Go on."
    agent.hear(UserMessage(text, (*images, *attachments), by="prompt", documents=documents))


async def _fetch(agent: Agent, name: str, arguments: Json) -> tuple[list[_Message], Json]:
    """Return a prompt's messages and its origin."""
    run = agent.run
    options = CallOptions(
        context=RequestContext(owner=agent.caller.name, capabilities=CAPABILITIES),
        run=run.run_id,
        taint=run.taint,
        approve=_approve_chosen_prompt,
        supply_input=partial(answer_server_request, agent, "prompt"),
    )
    outcome = await run.hub.prompt(agent.caller, name, arguments, options)
    if outcome.status != "ok" or outcome.primitive is None:
        raise VagusError(error_text(outcome.result))
    try:
        messages = msgspec.json.decode(outcome.result.raw, type=_Prompt).messages
    except msgspec.ValidationError as error:
        raise VagusError(f"The prompt {name} is malformed: {error}.") from None
    return messages, origin_of(outcome.primitive)


def _render_block(agent: Agent, block: Json, origin: Json) -> str:
    """Return a content block as text. A resource is pinned, and a short note takes its place.

    The pin has a provisional text until it is read from its server, before the next request.
    """
    match block:
        case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}} if is_uri(uri):
            pass
        case {"type": "resource_link", "uri": str(uri)} if is_uri(uri):
            text = "[It could not be read.]"
        case _:
            return blocks_text([block], agent.run.scratchpad)
    agent.pins.add_from_prompt(Pinned(uri, text, origin))
    return f"[{uri} is pinned.]"


async def _approve_chosen_prompt(request: ApprovalRequest) -> Answer | None:
    """Approve fetching the prompt, which the user chose, unless that needs an admin."""
    return Answer(True) if request.decision.approver == "caller" else None
