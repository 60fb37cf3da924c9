"""Makes a run's tool calls so that no crash or pause silently repeats a side effect.

Each call is journaled in three steps: `tool_call` when it is proposed, `call_sent` before it
leaves, and `tool_result` when it returns. A call that has `call_sent` but no result has an unknown
outcome, and needs approval to be sent again unless its tool is safe to repeat. So does a new call
of that tool which may act on the same thing.
"""

import asyncio
from functools import partial

import msgspec
from msgspec.structs import replace

from vagus.agent.agent import Agent
from vagus.agent.outputs import Outputs
from vagus.agent.progress import ProgressReporter
from vagus.agent.repeats import have_other_targets, share_a_target
from vagus.agent.run_context import Paused, gather_all
from vagus.agent.server_requests import answer_server_request
from vagus.agent.state import HELD, OUTCOME_UNKNOWN, UNDO, UNKNOWN_STATUSES, CallState
from vagus.agent.tool_specs import ASK_MODEL, WRITE_WORKSPACE
from vagus.agent.tools import use_agent_tool
from vagus.config.servers import Command
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalRequired, CallSent, ChangesHeld, ToolCall, ToolResult
from vagus.hub import bundled
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, CallOptions, denial_text
from vagus.hub.undo import Effect, UndoReport, compensate
from vagus.protocol.content import REMARK
from vagus.protocol.context import CAPABILITIES, RequestContext
from vagus.protocol.result import Json, Result
from vagus.sources.playwright import browser_action
from vagus.sources.primitive import Primitive, origin_of

MAX_PARALLEL_CALLS = 16

_MAX_QUOTED_CHARACTERS = 300

_NO_RULE = ("no rule", "policy.default")
_UNKNOWN_OUTCOME_REASON = (
    f"{OUTCOME_UNKNOWN} this call was sent before and no result came back, so it may have taken "
    "effect. Approving sends it again."
)
_NOT_REPEATED_MESSAGE = (
    "The outcome is unknown: this call, or one like it, was sent before and may have taken "
    "effect. The user chose not to send it again."
)


async def make_calls(agent: Agent, calls: list[CallState]) -> None:
    """Make the calls of one model reply concurrently, and record their results.

    The bundled servers share the user's files, so their calls keep the model's order wherever one
    of them acts: a test that follows an edit sees the edit. On any server, a tool's calls that act
    on the same thing go one by one, so that an unknown outcome holds back the next. A browser's
    calls all do, as each is judged by the page that the one before has left.
    """
    slots = asyncio.Semaphore(MAX_PARALLEL_CALLS)
    catalog = agent.run.hub.catalog
    listed = (await catalog.load(())).tools
    if len(calls) > 1 and any(call.tool not in listed for call in calls):
        listed = (await catalog.load()).tools  # a resumed run has not read the lists yet
    tools = {call.id: listed[call.tool].primitive for call in calls if call.tool in listed}
    acts = {id: not tool.read_only for id, tool in tools.items() if tool.bundled}
    browsing = {id for id, tool in tools.items() if browser_action(tool)}
    ended = {call.id: asyncio.Event() for call in calls}

    def must_wait(call: CallState, earlier: CallState) -> bool:
        if call.id in acts and earlier.id in acts:
            return acts[earlier.id] or acts[call.id]
        if {call.id, earlier.id} <= browsing:
            return True
        tool = tools.get(call.id)
        once = tool is not None and not (tool.repeatable or tool.is_own)
        return (
            once and call.tool == earlier.tool and share_a_target(earlier.arguments, call.arguments)
        )

    async def make_in_turn(position: int, call: CallState) -> None:
        try:
            for earlier in calls[:position]:
                if must_wait(call, earlier):
                    await ended[earlier.id].wait()
                    if earlier.result is None:
                        return  # it has paused or broken off, and raises for both
            async with slots:
                await _make_call(agent, call)
        finally:
            ended[call.id].set()

    await gather_all(make_in_turn(*each) for each in enumerate(calls))


async def call_once(agent: Agent, call_id: str, tool: str, arguments: Json) -> ToolResult:
    """Make a call that no model proposed, unless the journal already has its result."""
    expected = agent.run.recorder.masked(ToolCall(call_id, tool, arguments))
    if call_id not in agent.run.state.calls:
        agent.post(expected)
    call = agent.run.state.calls[call_id]
    if (call.tool, call.arguments) != (expected.tool, expected.arguments):
        raise VagusError(
            f"The program has changed since this run began: it now calls {tool} differently. "
            "Put it back as it was, or start a new run."
        )
    call.unmasked = arguments
    return call.result or await _make_call(agent, call)


async def undo_calls(agent: Agent, calls: list[CallState]) -> UndoReport:
    """Undo the side effects of `calls`, last first.

    Each compensating call is an ordinary call, so it is guarded and survives a crash.
    """
    state = agent.run.state
    suffix = f"{UNDO}{state.undos or ''}"

    async def reverse(call_id: str, tool: str, arguments: Json) -> Result:
        return _to_result(await call_once(agent, call_id + suffix, tool, arguments))

    effects = [  # an undo that is resumed reports what it did before its pause too
        replace(effect, undone=False) if effect.key + suffix in state.calls else effect
        for effect in effects_of(calls)
    ]
    return await compensate(agent.run.hub.catalog, effects, reverse)


def effects_of(calls: list[CallState]) -> list[Effect]:
    """Return the side effects that calls have had, or may have had."""
    effects = []
    for call in calls:
        if call.sent and call.has_side_effect:
            known = (
                call.result if call.result and call.result.status not in UNKNOWN_STATUSES else None
            )
            result = _to_result(known) if known else None
            paths = [change["path"] for change in known.changes] if known else []
            tool, arguments = call.sent.origin["id"], call.sent.arguments
            effects.append(Effect(call.id, tool, arguments, result, call.undone, paths))
    return effects


def abandon_calls(agent: Agent) -> None:
    """Record every unfinished call as interrupted, because the user has moved on.

    Providers refuse a history in which a call has no result.
    """
    for call in reversed(list(agent.run.state.open.values())):
        effect = "It may have taken effect." if call.sent else "It was not made."
        result = Result.text(f"The user interrupted this call. {effect}", is_error=True)
        agent.run.recorder.post(_to_event(call, Outcome("error", result), "interrupted"), call.step)


async def _make_call(agent: Agent, call: CallState) -> ToolResult:
    if not call.announced:
        agent.post(ToolCall(call.id, call.tool, call.arguments))
    result = call.held_changes.result if call.held_changes else await _first_result(agent, call)
    if call.held_changes:
        result = await _settle_held_changes(agent, call.held_changes)
    result = agent.post(result)
    await agent.run.recorder.flush()
    return result


async def _first_result(agent: Agent, call: CallState) -> ToolResult:
    """Send a call. If it holds back changes, record that, so that a pause cannot run it again."""
    outcome = await _send_call(agent, call)
    agent.pins.invalidate_after_call(outcome.primitive)
    result = _to_event(call, outcome, outcome.status)
    if call.sent:
        files, taint = agent.run.hub.guard.outside_files, agent.run.taint
        touched = await bundled.traced(files, taint, call.sent.arguments, outcome)
        notes = _restart_notes(agent, call, outcome)
        result = replace(result, outside=touched.outside, content=[*result.content, *notes])
    if result.changes and agent.run.attended:
        outputs, secrets = Outputs(agent.run.run_id), agent.run.config.secrets
        result = replace(
            result, changes=await asyncio.to_thread(outputs.keep, result.changes, secrets)
        )
    if held := bundled.held_call(outcome):
        agent.post(ChangesHeld(call.id, result, *held))
        await agent.run.recorder.flush()
    return result


def _restart_notes(agent: Agent, call: CallState, outcome: Outcome) -> list[Json]:
    """Tell the model if a server has lost its state since the run last used it.

    That is said with a failure, which it may explain, and always of a browser.
    """
    tool = outcome.primitive
    if not (tool and (browser_action(tool) or (outcome.status == "error" and not tool.bundled))):
        return []
    source = agent.run.hub.catalog.sources.get(tool.server)
    if source is None or not isinstance(source.config.endpoint, Command):
        return []
    earlier = (
        each.result
        for each in reversed(agent.run.state.sent)
        if each.sent and each.sent.origin["server"] == tool.server
    )
    last = next(filter(None, earlier), None)
    if last is None or last.at >= source.health().started_at:
        return []
    lost = "whatever it kept in memory is gone."
    if browser_action(tool):
        lost = "its pages, what was typed in them and its logins are gone. Open the page again."
        lost += " If this run was serving that page, start that again first."
    text = f'[The server "{tool.server}" was restarted since this run last used it, so {lost}]'
    return [{"type": "text", "text": text, "_meta": {REMARK: True}}]


async def _settle_held_changes(agent: Agent, held: ChangesHeld) -> ToolResult:
    """Have a command's held changes judged like any write, and add the verdict to its result."""
    applied = await call_once(agent, held.id + HELD, held.tool, held.arguments)
    note = bundled.held_outcome_note(_to_result(applied))
    return replace(held.result, content=[*held.result.content, note])


async def _send_call(agent: Agent, call: CallState) -> Outcome:
    """Send a call through the hub, asking first if it may already have taken effect."""
    record_refusal = partial(
        agent.run.hub.record_refusal, agent.caller, agent.run.run_id, call.tool
    )
    if call.proposed and call.proposed.flaw:
        await record_refusal(call.arguments, "invalid")
        return Outcome("invalid", Result.text(call.proposed.flaw, is_error=True))

    arguments = _arguments_to_send(agent, call)
    consent = None
    if reason := await _reason_to_hold(agent, call):
        consent = await agent.run.require_answer(
            ApprovalRequired(call.id, call.tool, arguments, reason, firm=True, step=call.step)
        )
        if not consent.approved:
            await record_refusal(arguments, "denied", consent)
            refusal = Result.text(
                f"{_NOT_REPEATED_MESSAGE} {consent.reason}".strip(), is_error=True
            )
            return Outcome("unknown", refusal)
        arguments = arguments if consent.arguments is None else consent.arguments
    if denial := agent.run.state.provenance_denial(call.id):  # the check may no longer ask
        await record_refusal(arguments, "denied", denial)
        refusal = Result.text(denial_text(agent.caller, call.tool, denial), is_error=True)
        return Outcome("denied", refusal)
    if call.sent and consent is None:
        consent = Answer(True, by="earlier")  # it was allowed once, and is safe to repeat

    options = CallOptions(
        context=RequestContext(
            owner=agent.caller.name,
            capabilities=CAPABILITIES,
            log_level="warning",
            notify=ProgressReporter(
                call.id, call.tool, agent.run.config.secrets.mask, agent.post
            ).on_notification,
            nested=NestedCalls(agent, call),
        ),
        run=agent.run.run_id,
        taint=agent.run.taint,
        approve=partial(_approve, agent, call, consent),
        before_send=partial(_record_sending, agent, call),
        supply_input=partial(answer_server_request, agent, call.id),
        shown_masks=_may_have_seen_masks(agent),
    )
    options = replace(options, agent_tool=partial(use_agent_tool, agent, call, options))
    return await agent.run.hub.call(agent.caller, call.tool, arguments, options)


def _arguments_to_send(agent: Agent, call: CallState) -> Json:
    """Return a call's arguments as they were written, or as a person has edited them since."""
    recorded = call.sent.arguments if call.sent else call.arguments
    if call.unmasked is None or call.tool in (WRITE_WORKSPACE.name, ASK_MODEL.name):
        return recorded  # what these two get is stored, or shown to a model
    return call.unmasked if agent.run.config.secrets.mask(call.unmasked) == recorded else recorded


def _may_have_seen_masks(agent: Agent) -> bool:
    """Tell whether a secret was masked in this process, or may have been in an earlier one."""
    run = agent.run
    return run.config.secrets.has_masked or run.applied.total() > run.recorder.posted


async def _reason_to_hold(agent: Agent, call: CallState) -> str:
    """Return why a call may repeat a side effect whose outcome is unknown, or "" if it cannot."""
    if call.in_doubt:
        return _UNKNOWN_OUTCOME_REASON
    if call.held or not agent.run.state.unknown_outcomes:
        return call.held
    try:
        tool = (await agent.run.hub.catalog.tool(call.tool)).primitive.id
    except VagusError:
        tool = call.tool  # its server may be back by the time that the call is made
    for earlier in reversed(agent.run.state.unknown_outcomes):
        if not (earlier.sent and earlier.sent.origin["id"] == tool):
            continue
        sent = earlier.sent.arguments
        if call.arguments in (earlier.arguments, sent):
            return _UNKNOWN_OUTCOME_REASON
        # Once a person knows of it, it holds back only the calls that name the same thing.
        known = earlier.acknowledged or (earlier.result and earlier.result.status == "interrupted")
        if share_a_target(sent, call.arguments) or not (
            known or have_other_targets(sent, call.arguments)
        ):
            quoted = msgspec.json.encode(sent).decode()[:_MAX_QUOTED_CHARACTERS]
            return (
                f"{OUTCOME_UNKNOWN} an earlier call with {quoted} may have taken effect, and this "
                "one may do the same again. Approving sends it."
            )
    return ""


async def _approve(
    agent: Agent, call: CallState, consent: Answer | None, request: ApprovalRequest
) -> Answer:
    """Answer the guard's request for approval, or raise `Paused` if nobody can.

    `consent` is an approval that this call already has.
    """
    run, primitive, decision = agent.run, request.primitive, request.decision
    if decision.approver == "caller":
        # A yes to repeating a call did not show the other dangers of a new one.
        if consent and (call.sent or not decision.firm):
            return Answer(True, by=consent.by)
        if primitive.is_program and decision.rule in _NO_RULE:
            return Answer(True, by="program")  # it can only make calls, which are guarded
        if run.spec.yes and not decision.firm:
            return Answer(True, by="--yes")
        if call.id.endswith(HELD) and not decision.firm:
            return Answer(True, by="command")  # whose approval covers its changes

    queued = run.prompt_lock.locked()
    async with run.prompt_lock:
        if queued:  # the answer to the previous approval may have been "always"
            current = await run.hub.guard.decide(
                agent.caller, primitive, request.arguments, run.taint, request.changes
            )
            if current.action == "allow":
                return Answer(True, by="remembered")
        approval = replace(request.approval(call.id), step=call.step)
        ordinary = not approval.firm and approval.approver == "caller"
        if ordinary:
            approval = replace(approval, offer=run.grants.offer(approval))
        # The call's own answer comes first, as it may deny the call or bring a grant to store.
        answered = run.state.answer_to(run.recorder.masked(approval))
        if not answered and await run.grants.answer(
            agent.caller, primitive, approval, run.state.grants
        ):
            return Answer(True, by="grant")
        answer = await run.ask(approval)
        if answer is None:
            raise Paused
        if ordinary and answer.approved and answer.grant and answer.grant.scope == "project":
            await run.grants.remember(agent.caller, primitive, answer.grant)
    return answer


async def _record_sending(
    agent: Agent, call: CallState, primitive: Primitive, arguments: Json
) -> None:
    """Write `call_sent` to the journal. The hub awaits this just before the call leaves."""
    if primitive.is_own:
        return  # it is safe to repeat, and what it returns must not count as a trusted result
    if not (call.sent and primitive.is_program):  # a program keeps its first start time
        agent.post(CallSent(call.id, arguments, origin_of(primitive)))
    await agent.run.recorder.flush()


class NestedCalls:
    """The tool calls that a program (`run_code` or a macro) makes within a run.

    A program that is run again gets the recorded results, and the same start time.
    """

    def __init__(self, agent: Agent, outer: CallState) -> None:
        self._agent = agent
        self._outer = outer

    @property
    def started_at(self) -> float | None:
        return self._outer.sent.at if self._outer.sent else None

    async def __call__(self, key: str, tool: str, arguments: Json) -> Result:
        return _to_result(await call_once(self._agent, f"{self._outer.id}/{key}", tool, arguments))

    async def undo(self) -> UndoReport:
        prefix = f"{self._outer.id}/"
        sent = self._agent.run.state.sent
        return await undo_calls(self._agent, [call for call in sent if call.id.startswith(prefix)])


def _to_result(event: ToolResult) -> Result:
    result = {"content": event.content, "structuredContent": event.structured}
    return Result.of(result | {"isError": event.is_error})


def _to_event(call: CallState, outcome: Outcome, status: str) -> ToolResult:
    result = outcome.result.json()
    content = result.get("content")
    blocks = content if isinstance(content, list) else [content]
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    touched = bundled.touched_by(outcome)
    return ToolResult(
        call.id,
        call.tool,
        outcome.result.is_error,
        [block for block in blocks if isinstance(block, dict)],
        result.get("structuredContent"),
        status,
        changes=touched.changes,
        read=touched.read,
        meta=result.get("_meta") if call.sent and "page" in call.sent.origin else None,
    )
