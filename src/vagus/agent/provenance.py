"""Where a run's values came from. The guard's trail is fed from events, so a resumed run has it."""

from collections.abc import Iterable

import msgspec

from vagus import events
from vagus.agent.state import RunState
from vagus.guard.taint import TaintTracker
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive


def follow(taint: TaintTracker, state: RunState, event: events.Event) -> None:
    """Call this before the state has the event."""
    match event:
        case events.UserMessage(by="user"):
            taint.user_said(event.text)
        case events.PromptUsed():
            taint.user_said("\n".join(map(str, event.arguments.values())))
            taint.observed(_primitive(event.origin), event.arguments, _as_result(event.text), True)
        case events.OutsideText():
            taint.read_outside(event.source, event.text)
        case events.Pinned(origin=dict(origin)):
            taint.observed(_primitive(origin), {}, _as_result(event.text), True)
        case events.Pinned() if event.uri not in state.pins:
            taint.user_said(event.text)  # its later texts may have been written by the model
        case events.ToolResult():
            sent = state.calls[event.id].sent
            if sent and not sent.origin.get("program"):  # a program can return whatever it likes
                result = {"content": event.content, "structuredContent": event.structured}
                taint.observed(_primitive(sent.origin), sent.arguments, result, not event.is_error)


def has_read_outside(journal: Iterable[events.Event]) -> bool:
    taint, state = TaintTracker(), RunState()
    for event in journal:
        follow(taint, state, event)
        if taint.exposed_by:
            return True
        state.apply(event)
    return False


def _primitive(origin: Json) -> Primitive:
    return msgspec.convert(origin, Primitive)


def _as_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}
