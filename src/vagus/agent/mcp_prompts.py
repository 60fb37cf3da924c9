"""A server's prompt as the opening of a turn. The resources that it embeds or links become pins."""

from functools import partial

import msgspec
from msgspec import Struct

from vagus.agent.agent import Agent
from vagus.agent.context.pins import is_uri
from vagus.agent.context.rendering import blocks_text, picture
from vagus.agent.server_requests import answer_server_request
from vagus.errors import VagusError
from vagus.events import Answer, Attachment, Pinned, PromptUsed, Reply, UserMessage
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


async def open_with_prompt(agent: Agent, name: str, arguments: Json) -> None:
    run = agent.run
    options = CallOptions(
        context=RequestContext(owner=agent.caller.name, capabilities=CAPABILITIES),
        run=run.run_id,
        taint=run.taint,
        approve=_as_chosen,
        supply=partial(answer_server_request, agent, "prompt"),
    )
    outcome = await run.hub.prompt(agent.caller, name, arguments, options)
    if outcome.status != "ok" or outcome.primitive is None:
        raise VagusError(error_text(outcome.result))
    try:
        messages = msgspec.json.decode(outcome.result.raw, type=_Prompt).messages
    except msgspec.ValidationError as error:
        raise VagusError(f"The prompt {name} is malformed: {error}.") from None

    origin = origin_of(outcome.primitive)
    texts = [_text(agent, message.content, origin) for message in messages]
    agent.post(PromptUsed(name, arguments, "\n".join(texts), origin))
    said: list[str] = []
    pictures: list[Attachment] = []
    for message, text in zip(messages, texts, strict=True):
        if message.role == "assistant" and said:
            agent.post(UserMessage("\n\n".join(said), tuple(pictures), by="prompt"))
            agent.post(Reply(text))
            said, pictures = [], []
        else:
            said.append(text)
            pictures += filter(None, [picture(message.content)])
    agent.post(UserMessage("\n\n".join(said) or "Go on.", tuple(pictures), by="prompt"))


def _text(agent: Agent, block: Json, origin: Json) -> str:
    """A pin is read from its server before the next request. Till then, this text stands in."""
    match block:
        case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}} if is_uri(uri):
            pass
        case {"type": "resource_link", "uri": str(uri)} if is_uri(uri):
            text = "[It could not be read.]"
        case _:
            return blocks_text([block], agent.run.scratchpad)
    agent.pins.hold(Pinned(uri, text, origin))
    return f"[{uri} is pinned.]"


async def _as_chosen(question: ApprovalRequest) -> Answer | None:
    return Answer(True) if question.decision.approver == "caller" else None
