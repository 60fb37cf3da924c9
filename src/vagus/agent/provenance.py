"""Tells the prompt injection check where a run's text came from.

The taint tracker is fed only from events, so a resumed run rebuilds it from the journal.
"""

from collections.abc import Iterable

import msgspec

from vagus import events
from vagus.agent.state import RunState
from vagus.guard.taint import TaintTracker
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive


def track_taint(taint: TaintTracker, state: RunState, event: events.Event) -> None:
    """Update the taint tracker with an event. Call this before applying the event to `state`."""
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
    """Return whether a run with these events has read outside content."""
    taint, state = TaintTracker(), RunState()
    for event in journal:
        track_taint(taint, state, event)
        if taint.exposed_by:
            return True
        state.apply(event)
    return False


def _primitive(origin: Json) -> Primitive:
    return msgspec.convert(origin, Primitive)


def _as_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}
