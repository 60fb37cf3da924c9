"""Making a call so that neither a crash nor a pause ever repeats its effect in silence.

`tool_call`, then `call_sent` on disk, then the hub, then `tool_result`. A call that has the second
and lacks the last is in doubt.
"""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from vagus.agent.agent import Agent
from vagus.agent.progress import ProgressReporter
from vagus.agent.run_context import Paused, gather_all
from vagus.agent.server_requests import answer_server_request
from vagus.agent.state import UNDO, CallState
from vagus.agent.tools import use_agent_tool
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalRequired, CallSent, ToolCall, ToolResult
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, CallOptions
from vagus.hub.undo import Effect, UndoReport, compensate
from vagus.protocol.context import CAPABILITIES, RequestContext
from vagus.protocol.result import Json, Result
from vagus.sources.primitive import Primitive, origin_of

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


async def make_calls(agent: Agent, calls: list[CallState]) -> None:
    room = asyncio.Semaphore(MAX_PARALLEL_CALLS)

    async def in_turn(call: CallState) -> None:
        async with room:
            await _make(agent, call)

    await gather_all(map(in_turn, calls))


async def call_once(agent: Agent, call_id: str, tool: str, arguments: Json) -> ToolResult:
    """A call that no model proposed. If the journal has its result, that is all that happens."""
    wanted = agent.run.recorder.masked(ToolCall(call_id, tool, arguments))
    if call_id not in agent.run.state.calls:
        agent.post(wanted)
    call = agent.run.state.calls[call_id]
    if (call.tool, call.arguments) != (wanted.tool, wanted.arguments):
        raise VagusError(
            f"The program has changed since this run began: it now calls {tool} differently. "
            "Put it back as it was, or start a new run."
        )
    return call.result or await _make(agent, call)


async def undo_calls(agent: Agent, calls: list[CallState]) -> UndoReport:
    """Each undoing is a call like any other, so it is guarded and outlasts a crash."""
    state = agent.run.state

    async def reverse(call_id: str, tool: str, arguments: Json) -> Result:
        undoing = f"{call_id}{UNDO}{state.undos or ''}"
        return _result(await call_once(agent, undoing, tool, arguments))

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
    return await compensate(agent.run.hub.catalog, effects, reverse)


def abandon_calls(agent: Agent) -> None:
    """The user has moved on. Every call still needs a result, or providers refuse the history."""
    for call in reversed(list(agent.run.state.open.values())):
        effect = "It may have taken effect." if call.sent else "It was not made."
        result = Result.text(f"The user interrupted this call. {effect}", is_error=True)
        agent.run.recorder.post(_event(call, Outcome("error", result), "interrupted"), call.step)


async def _make(agent: Agent, call: CallState) -> ToolResult:
    if not call.announced:
        agent.post(ToolCall(call.id, call.tool, call.arguments))
    outcome = await _outcome(agent, call)
    agent.pins.called(outcome.primitive)
    result = agent.post(_event(call, outcome, outcome.status))
    await agent.run.recorder.flush()
    return result


async def _outcome(agent: Agent, call: CallState) -> Outcome:
    if call.proposed and call.proposed.flaw:
        return Outcome("invalid", Result.text(call.proposed.flaw, is_error=True))

    arguments = call.sent.arguments if call.sent else call.arguments
    consent = None
    if call.in_doubt or await _echoes_a_doubt(agent, call):
        consent = await agent.run.require_answer(
            ApprovalRequired(call.id, call.tool, arguments, _UNKNOWN, firm=True, step=call.step)
        )
        if not consent.approved:
            refusal = Result.text(f"{_NOT_REPEATED} {consent.reason}".strip(), is_error=True)
            return Outcome("unknown", refusal)
        arguments = arguments if consent.arguments is None else consent.arguments
    if call.sent and consent is None:
        consent = Answer(True, by="earlier")  # it was let through once, and can be repeated

    options = CallOptions(
        context=RequestContext(
            owner=agent.caller.name,
            capabilities=CAPABILITIES,
            log_level="warning",
            notify=ProgressReporter(
                call.id, call.tool, agent.run.config.secrets.mask, agent.post
            ).take,
            nested=NestedCalls(agent, call),
        ),
        run=agent.run.run_id,
        taint=agent.run.taint,
        approve=partial(_approve, agent, call, consent),
        sending=partial(_sending, agent, call),
        supply=partial(answer_server_request, agent, call.id),
    )
    options = replace(options, agent_tool=partial(use_agent_tool, agent, call, options))
    return await agent.run.hub.call(agent.caller, call.tool, arguments, options)


async def _echoes_a_doubt(agent: Agent, call: CallState) -> bool:
    """Whether the model is sending again what timed out, was lost or was interrupted."""
    for earlier in agent.run.state.doubts:
        if earlier.sent and call.arguments in (earlier.arguments, earlier.sent.arguments):
            with suppress(VagusError):
                entry = await agent.run.hub.catalog.tool(call.tool)
                if entry.primitive.id == earlier.sent.origin["id"]:
                    return True
    return False


async def _approve(
    agent: Agent, call: CallState, consent: Answer | None, asked: ApprovalRequest
) -> Answer:
    run, primitive, decision = agent.run, asked.primitive, asked.decision
    if decision.approver == "caller":
        if consent:
            return Answer(True, by=consent.by)
        if primitive.is_program and decision.rule in _NO_RULE:
            return Answer(True, by="program")  # it can do nothing but make calls, each guarded
        if run.spec.yes and not decision.firm:
            return Answer(True, by="--yes")

    queued = run.asking.locked()
    async with run.asking:
        if queued:  # the answer to the question before may have been "always"
            now = await run.hub.guard.decide(agent.caller, primitive, asked.arguments, run.taint)
            if now.action == "allow":
                return Answer(True, by="remembered")
        answer = await run.ask(replace(asked.approval(call.id), step=call.step))
    if answer is None:
        raise Paused
    return answer


async def _sending(agent: Agent, call: CallState, primitive: Primitive, arguments: Json) -> None:
    if primitive.is_own:
        return  # it is safe to repeat, and what it returns must not count as a trusted result
    if not (call.sent and primitive.is_program):  # a program keeps the clock that it began with
        agent.post(CallSent(call.id, arguments, origin_of(primitive)))
    await agent.run.recorder.flush()


class NestedCalls:
    """How a program calls tools in a run. Run again, it gets the same results and the same time."""

    def __init__(self, agent: Agent, outer: CallState) -> None:
        self._agent = agent
        self._outer = outer

    @property
    def began(self) -> float | None:
        return self._outer.sent.at if self._outer.sent else None

    async def __call__(self, key: str, tool: str, arguments: Json) -> Result:
        return _result(await call_once(self._agent, f"{self._outer.id}/{key}", tool, arguments))

    async def undo(self) -> UndoReport:
        inside = f"{self._outer.id}/"
        sent = self._agent.run.state.sent
        return await undo_calls(self._agent, [call for call in sent if call.id.startswith(inside)])


def _result(event: ToolResult) -> Result:
    result = {"content": event.content, "structuredContent": event.structured}
    return Result.of(result | {"isError": event.is_error})


def _event(call: CallState, outcome: Outcome, status: str) -> ToolResult:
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
