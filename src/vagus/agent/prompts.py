"""A server's prompt as the opening of a turn. The resources that it embeds or links become pins."""

from functools import partial

import msgspec
from msgspec import Struct

from vagus.agent.actor import Actor
from vagus.agent.context.pins import is_uri
from vagus.agent.context.rendering import blocks_text, picture
from vagus.agent.provenance import origin_of
from vagus.agent.serving import supply
from vagus.agent.values import error_text
from vagus.errors import VagusError
from vagus.events import Answer, Attachment, Pinned, PromptUsed, Reply, UserMessage
from vagus.hub import Question, Terms
from vagus.protocol.exchange import CAPABILITIES, Exchange
from vagus.protocol.result import Json


class _Message(Struct):
    role: str
    content: Json


class _Prompt(Struct):
    messages: list[_Message]


async def open_with_prompt(actor: Actor, name: str, arguments: Json) -> None:
    scope = actor.scope
    terms = Terms(
        exchange=Exchange(owner=actor.caller.name, capabilities=CAPABILITIES),
        run=scope.run_id,
        trail=scope.trail,
        approve=_as_chosen,
        supply=partial(supply, actor, "prompt"),
    )
    outcome = await scope.hub.prompt(actor.caller, name, arguments, terms)
    if outcome.status != "ok" or outcome.offer is None:
        raise VagusError(error_text(outcome.result))
    try:
        messages = msgspec.json.decode(outcome.result.raw, type=_Prompt).messages
    except msgspec.ValidationError as error:
        raise VagusError(f"The prompt {name} is malformed: {error}.") from None

    origin = origin_of(outcome.offer)
    texts = [_text(actor, message.content, origin) for message in messages]
    actor.post(PromptUsed(name, arguments, "\n".join(texts), origin))
    said: list[str] = []
    pictures: list[Attachment] = []
    for message, text in zip(messages, texts, strict=True):
        if message.role == "assistant" and said:
            actor.post(UserMessage("\n\n".join(said), tuple(pictures), by="prompt"))
            actor.post(Reply(text))
            said, pictures = [], []
        else:
            said.append(text)
            pictures += filter(None, [picture(message.content)])
    actor.post(UserMessage("\n\n".join(said) or "Go on.", tuple(pictures), by="prompt"))


def _text(actor: Actor, block: Json, origin: Json) -> str:
    """A pin is read from its server before the next request. Till then, this text stands in."""
    match block:
        case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}} if is_uri(uri):
            pass
        case {"type": "resource_link", "uri": str(uri)} if is_uri(uri):
            text = "[It could not be read.]"
        case _:
            return blocks_text([block], actor.scope.workspace)
    actor.pins.hold(Pinned(uri, text, origin))
    return f"[{uri} is pinned.]"


async def _as_chosen(question: Question) -> Answer | None:
    return Answer(True) if question.decision.approver == "caller" else None
