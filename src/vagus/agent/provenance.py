"""Where a run's values came from. The guard's trail is fed from events, so a resumed run has it."""

import hashlib
from collections.abc import Iterable

import msgspec

from vagus import events
from vagus.agent.state import State
from vagus.guard.trail import Trail
from vagus.protocol.result import Json
from vagus.sources.offer import Offer


def origin_of(offer: Offer) -> Json:
    """What the journal keeps of an offer. A program is replayed, so it is safe to run again."""
    origin: Json = msgspec.structs.asdict(offer)
    origin |= {"definition": {}, "schema": schema_digest(offer)}
    return origin | {"repeatable": True, "program": True} if offer.is_program else origin


def schema_digest(offer: Offer) -> str:
    schemas = [offer.definition.get("inputSchema"), offer.definition.get("outputSchema")]
    return hashlib.sha256(msgspec.json.encode(schemas, order="sorted")).hexdigest()[:12]


def follow(trail: Trail, state: State, event: events.Event) -> None:
    """Call this before the state has the event."""
    match event:
        case events.UserMessage(by="user"):
            trail.user_said(event.text)
        case events.PromptUsed():
            trail.user_said("\n".join(map(str, event.arguments.values())))
            trail.observed(_offer(event.origin), event.arguments, _as_result(event.text), True)
        case events.OutsideText():
            trail.read_outside(event.source, event.text)
        case events.Pinned(origin=dict(origin)):
            trail.observed(_offer(origin), {}, _as_result(event.text), True)
        case events.Pinned() if event.uri not in state.pins:
            trail.user_said(event.text)  # its later texts may have been written by the model
        case events.ToolResult():
            sent = state.calls[event.id].sent
            if sent and not sent.origin.get("program"):  # a program can return whatever it likes
                result = {"content": event.content, "structuredContent": event.structured}
                trail.observed(_offer(sent.origin), sent.arguments, result, not event.is_error)


def has_read_outside(journal: Iterable[events.Event]) -> bool:
    trail, state = Trail(), State()
    for event in journal:
        follow(trail, state, event)
        if trail.exposed_by:
            return True
        state.apply(event)
    return False


def _offer(origin: Json) -> Offer:
    return msgspec.convert(origin, Offer)


def _as_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}
