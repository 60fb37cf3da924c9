"""Making a call so that neither a crash nor a pause ever repeats its effect in silence.

`tool_call`, then `call_sent` on disk, then the hub, then `tool_result`. A call that has the second
and lacks the last is in doubt.
"""

import asyncio
from contextlib import suppress
from functools import partial

from vagus.agent import own_tools
from vagus.agent.actor import Actor
from vagus.agent.provenance import origin_of
from vagus.agent.reports import Reports
from vagus.agent.scope import Paused, side_by_side
from vagus.agent.serving import supply
from vagus.agent.state import UNDO, Call
from vagus.agent.undo import Effect, Report, compensate
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalRequired, CallSent, ToolCall, ToolResult
from vagus.hub import Outcome, Question, Terms
from vagus.protocol.exchange import CAPABILITIES, Exchange
from vagus.protocol.result import Json, Result
from vagus.sources.offer import Offer

MAX_PARALLEL_CALLS = 16

_NO_RULE = ("no rule", "policy.default")
_UNKNOWN = (
    "outcome unknown: this call was sent before and no result came back, so it may have taken "
    "effect. Approving sends it again."
)
_NOT_REPEATED = (
    "The outcome is unknown: this call was sent before and may have taken effect. The user chose "
    "not to send it again."
)


async def make_calls(actor: Actor, calls: list[Call]) -> None:
    room = asyncio.Semaphore(MAX_PARALLEL_CALLS)

    async def in_turn(call: Call) -> None:
        async with room:
            await _make(actor, call)

    await side_by_side(map(in_turn, calls))


async def call_once(actor: Actor, call_id: str, tool: str, arguments: Json) -> ToolResult:
    """A call that no model proposed. If the journal has its result, that is all that happens."""
    wanted = actor.scope.recorder.masked(ToolCall(call_id, tool, arguments))
    if call_id not in actor.scope.state.calls:
        actor.post(wanted)
    call = actor.scope.state.calls[call_id]
    if (call.tool, call.arguments) != (wanted.tool, wanted.arguments):
        raise VagusError(
            f"The program has changed since this run began: it now calls {tool} differently. "
            "Put it back as it was, or start a new run."
        )
    return call.result or await _make(actor, call)


async def undo_calls(actor: Actor, calls: list[Call]) -> Report:
    """Each undoing is a call like any other, so it is guarded and outlasts a crash."""
    state = actor.scope.state

    async def reverse(call_id: str, tool: str, arguments: Json) -> Result:
        undoing = f"{call_id}{UNDO}{state.undos or ''}"
        return _result(await call_once(actor, undoing, tool, arguments))

    effects = [
        Effect(
            call.id,
            call.sent.origin["id"],
            call.sent.arguments,
            _result(call.result) if call.result and not call.result.is_error else None,
            call.undone,
        )
        for call in calls
        if call.sent and call.left_a_mark
    ]
    return await compensate(actor.scope.hub.catalog, effects, reverse)


def abandon_calls(actor: Actor) -> None:
    """The user has moved on. Every call still needs a result, or providers refuse the history."""
    for call in reversed(list(actor.scope.state.open.values())):
        effect = "It may have taken effect." if call.sent else "It was not made."
        result = Result.text(f"The user interrupted this call. {effect}", is_error=True)
        actor.scope.recorder.post(_event(call, Outcome("error", result), "interrupted"), call.step)


async def _make(actor: Actor, call: Call) -> ToolResult:
    if not call.announced:
        actor.post(ToolCall(call.id, call.tool, call.arguments))
    outcome = await _outcome(actor, call)
    actor.pins.called(outcome.offer)
    result = actor.post(_event(call, outcome, outcome.status))
    await actor.scope.recorder.flush()
    return result


async def _outcome(actor: Actor, call: Call) -> Outcome:
    if call.proposed and call.proposed.flaw:
        return Outcome("invalid", Result.text(call.proposed.flaw, is_error=True))

    arguments = call.sent.arguments if call.sent else call.arguments
    consent = None
    if call.in_doubt or await _echoes_a_doubt(actor, call):
        consent = await actor.scope.insist(
            ApprovalRequired(call.id, call.tool, arguments, _UNKNOWN, firm=True, step=call.step)
        )
        if not consent.approved:
            refusal = Result.text(f"{_NOT_REPEATED} {consent.reason}".strip(), is_error=True)
            return Outcome("unknown", refusal)
        arguments = arguments if consent.arguments is None else consent.arguments
    if call.sent and consent is None:
        consent = Answer(True, by="earlier")  # it was let through once, and can be repeated

    terms = Terms(
        exchange=Exchange(
            owner=actor.caller.name,
            capabilities=CAPABILITIES,
            log_level="warning",
            notify=Reports(call.id, call.tool, actor.scope.config.secrets.mask, actor.post).take,
            nested=Replay(actor, call),
        ),
        run=actor.scope.run_id,
        trail=actor.scope.trail,
        approve=partial(_approve, actor, call, consent),
        sending=partial(_sending, actor, call),
        supply=partial(supply, actor, call.id),
    )
    if own := await own_tools.find(actor, call):
        return await own.use(actor, call, terms)
    return await actor.scope.hub.call(actor.caller, call.tool, arguments, terms)


async def _echoes_a_doubt(actor: Actor, call: Call) -> bool:
    """Whether the model is sending again what timed out, was lost or was interrupted."""
    for earlier in actor.scope.state.doubts:
        if earlier.sent and call.arguments in (earlier.arguments, earlier.sent.arguments):
            with suppress(VagusError):
                entry = await actor.scope.hub.catalog.tool(call.tool)
                if entry.offer.id == earlier.sent.origin["id"]:
                    return True
    return False


async def _approve(actor: Actor, call: Call, consent: Answer | None, asked: Question) -> Answer:
    scope, offer, decision = actor.scope, asked.offer, asked.decision
    if decision.approver == "caller":
        if consent:
            return Answer(True, by=consent.by)
        if offer.is_program and decision.rule in _NO_RULE:
            return Answer(True, by="program")  # it can do nothing but make calls, each guarded
        if scope.brief.yes and not decision.firm:
            return Answer(True, by="--yes")

    queued = scope.asking.locked()
    async with scope.asking:
        if queued:  # the answer to the question before may have been "always"
            now = await scope.hub.guard.decide(actor.caller, offer, asked.arguments, scope.trail)
            if now.action == "allow":
                return Answer(True, by="remembered")
        answer = await scope.ask(
            ApprovalRequired(
                call.id,
                offer.id,
                asked.arguments,
                decision.reason,
                server=offer.server,
                firm=decision.firm,
                approver=decision.approver,
                step=call.step,
            )
        )
    if answer is None:
        raise Paused
    return answer


async def _sending(actor: Actor, call: Call, offer: Offer, arguments: Json) -> None:
    if not (call.sent and offer.is_program):  # a program keeps the clock that it began with
        actor.post(CallSent(call.id, arguments, origin_of(offer)))
    await actor.scope.recorder.flush()


class Replay:
    """How a program calls tools in a run. Run again, it gets the same results and the same time."""

    def __init__(self, actor: Actor, outer: Call) -> None:
        self._actor = actor
        self._outer = outer

    @property
    def began(self) -> float | None:
        return self._outer.sent.at if self._outer.sent else None

    async def __call__(self, key: str, tool: str, arguments: Json) -> Result:
        return _result(await call_once(self._actor, f"{self._outer.id}/{key}", tool, arguments))

    async def undo(self) -> Report:
        inside = f"{self._outer.id}/"
        sent = self._actor.scope.state.sent
        return await undo_calls(self._actor, [call for call in sent if call.id.startswith(inside)])


def _result(event: ToolResult) -> Result:
    result = {"content": event.content, "structuredContent": event.structured}
    return Result.of(result | {"isError": event.is_error})


def _event(call: Call, outcome: Outcome, status: str) -> ToolResult:
    result = outcome.result.json()
    content = result.get("content")
    blocks = content if isinstance(content, list) else [content]
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    return ToolResult(
        call.id,
        call.tool,
        outcome.result.is_error,
        [block for block in blocks if isinstance(block, dict)],
        result.get("structuredContent"),
        status,
    )
