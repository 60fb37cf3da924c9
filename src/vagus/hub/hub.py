"""The one path of every tool call, resource read and prompt fetch.

1. catalog: resolve the name, validate the arguments
2. guard:   allow, ask or deny
3. store:   record the intent
4. source:  an MCP server, an OpenAPI service or a Python function
5. store:   record the outcome

The agent, the gateway, macros and model-written code stand above it, and none has another way
to a tool. That is what makes a rule that is written once hold everywhere.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from vagus.config.servers import Functions
from vagus.events import Answer, ApprovalRequired, Grant
from vagus.guard.caller import Caller
from vagus.guard.guard import Guard
from vagus.guard.limits import LimitExceeded
from vagus.guard.provenance import is_local_command
from vagus.guard.rules import Decision
from vagus.guard.taint import TaintTracker
from vagus.hub import bundled
from vagus.hub.catalog import Catalog, NotFound
from vagus.hub.filtered import FilteredCatalog, is_hidden
from vagus.hub.holding import CallWithdrawn, holding
from vagus.hub.hooks import (
    CANCELLED_SECONDS,
    CallDenied,
    CallHook,
    HookCall,
    Outcome,
    Status,
    with_remark,
)
from vagus.hub.index import CatalogEntry
from vagus.hub.masking import holds_mask, mask_result, restore_masks
from vagus.hub.search import (
    CALL_TOOL,
    DEFAULT_HITS,
    MAX_HITS,
    SEARCH_TOOLS,
    ToolSearch,
    unwrap,
)
from vagus.hub.shapes import result_shape
from vagus.protocol.apps import is_for
from vagus.protocol.arguments import InvalidArguments
from vagus.protocol.content import error_text
from vagus.protocol.context import RequestContext
from vagus.protocol.input_required import answer_input_requests
from vagus.protocol.result import UNKNOWN_OUTCOME, Json, Result, says_unknown
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown, RpcError, TimedOut
from vagus.sources.primitive import Kind, Primitive
from vagus.sources.source import Source
from vagus.store.audit import AuditLog, Intent
from vagus.store.held import HeldCalls
from vagus.store.revocations import Revoked

MAX_INPUT_ROUNDS = 20

_METHODS = {"tool": "tools/call", "prompt": "prompts/get", "resource": "resources/read"}
_UNKNOWN_WARNING = (
    "\nThe outcome is unknown: the call may have taken effect. Check before repeating it."
)

_STARTED = time.time_ns()
_log = logging.getLogger("vagus")

InputSupplier = Callable[[Primitive, str, Json], Awaitable[Json]]


class ApprovalRequest(Struct, frozen=True, rename={"primitive": "offer"}):
    """A call that the guard wants a person to approve.

    Replicas send it to each other, in a format that calls the primitive "offer".
    """

    primitive: Primitive
    arguments: Json
    decision: Decision
    changes: list[Json] = []  # what it would do to files, if its tool can tell
    held_id: str = ""  # in the store, unless the call belongs to a run

    def approval(self, id: str) -> ApprovalRequired:
        """Return it in the form that a front end or the inbox shows."""
        primitive, decision = self.primitive, self.decision
        return ApprovalRequired(
            id,
            primitive.id,
            self.arguments,
            decision.reason,
            server=primitive.server,
            firm=decision.firm,
            approver=decision.approver,
            changes=self.changes,
            destinations=decision.destinations,
            offer=Grant(folder=decision.folder) if decision.folder else None,
        )


class CallOptions(Struct, frozen=True, kw_only=True):
    """A call's optional settings: its run, its request metadata and its callbacks."""

    context: RequestContext = RequestContext()
    run: str | None = None
    taint: TaintTracker | None = None
    # Asks for approval. It may raise, to pause the run. With no answer, the call is denied.
    approve: Callable[[ApprovalRequest], Awaitable[Answer | None]] | None = None
    # Awaited just before the call leaves. A run puts its intent on disk here.
    before_send: Callable[[Primitive, Json], Awaitable[None]] | None = None
    # Takes the arguments and the outcome of a call that was sent, and returns the caller's outcome.
    after_result: Callable[[Json, Outcome], Awaitable[Outcome]] | None = None
    # Answers a server's request for input. Without it, `input_required` is passed up.
    supply_input: InputSupplier | None = None
    # Further parameters for the server, such as `inputResponses` and `requestState`.
    params: Json | None = None
    # It continues a call that was already allowed, so it is not approved or counted again.
    continued: bool = False
    # Carries out one of the agent's own tools. Without it, as outside a run, those do not exist.
    agent_tool: Callable[[str, Json], Awaitable[Result]] | None = None
    listed_only: bool = False  # refuse hidden tools, such as `run_code`, as if they did not exist
    shown_masks: bool = True  # False: `[secret]` in the arguments cannot stand for a secret
    app: str | None = None  # the server whose MCP App makes the call, and which alone it can reach


CallCoroutine = Coroutine[Any, Any, Outcome]


_DEFAULT_OPTIONS = CallOptions()
_REFUSALS: dict[type[Exception], Status] = {
    NotFound: "not_found",
    NotSent: "unavailable",
    InvalidArguments: "invalid",
    CallDenied: "denied",
    CallWithdrawn: "cancelled",
    LimitExceeded: "limited",
}


class _Call(Struct, eq=False):
    """The state of one call in progress. If it is refused, this is what the audit log gets."""

    caller: Caller
    kind: Kind
    name: str
    arguments: Json
    options: CallOptions
    primitive: Primitive | None = None
    decision: Decision | None = None
    approved_by: str | None = None
    answerer: str = ""  # the display name of whoever approved or denied it
    denial: Answer | None = None
    sent: bool = False
    wrapped: bool = False  # it came inside `call_tool`, which only a model uses
    inner_unknown: bool = False  # it is a program, and one of its calls has an unknown outcome

    def for_hooks(self) -> HookCall:
        name = self.primitive.id if self.primitive else self.name
        return HookCall(self.caller, name, deepcopy(self.arguments), self.options.run, self.kind)

    def intent(self) -> Intent:
        caller, primitive, decision = self.caller, self.primitive, self.decision
        intent = Intent(
            caller=caller.name,
            kind=self.kind,
            tool=primitive.id if primitive else self.name[:200],
            arguments=self.arguments,
            decision=decision.action if decision else "deny",
            rule=decision.rule if decision else "",
            approved_by=self.approved_by,
            run=self.options.run,
            server=primitive.server if primitive else "",
            address=caller.address,
            groups=caller.groups,
            display=caller.display,
            continued=self.options.continued,
            answerer=self.answerer,
        )
        denial = self.denial
        return replace(intent, denied_by=denial.by, reason=denial.reason) if denial else intent


class Hub(FilteredCatalog):
    """Takes each call from its caller to its source. `_dispatch` has the five steps.

    Its base class has the other half of its job: listing what each caller may see of the catalog.
    """

    def __init__(self, catalog: Catalog, guard: Guard, audit: AuditLog, search: ToolSearch) -> None:
        super().__init__(catalog, guard, search)
        self.audit = audit
        self.hooks: list[CallHook] = []  # tenants' hubs share the host's
        self.held: HeldCalls | None = None  # likewise
        self.in_flight: dict[_Call, Source] = {}  # hubs that share sources share this too

    def call(
        self, caller: Caller, tool: str, arguments: Json, options: CallOptions = _DEFAULT_OPTIONS
    ) -> CallCoroutine:
        """Call a tool, and return the outcome.

        A call that is refused or fails is an outcome too. Only a failing store raises, or a
        revocation that withholds the result.
        """
        inner, arguments = unwrap(tool, arguments)
        return self._route(_Call(caller, "tool", inner, arguments, options, wrapped=inner != tool))

    def read(
        self, caller: Caller, uri: str, options: CallOptions = _DEFAULT_OPTIONS
    ) -> CallCoroutine:
        """Read a resource, and return the outcome."""
        return self._route(_Call(caller, "resource", uri, {}, options))

    def prompt(
        self, caller: Caller, name: str, arguments: Json, options: CallOptions = _DEFAULT_OPTIONS
    ) -> CallCoroutine:
        """Fetch a prompt, and return the outcome."""
        return self._route(_Call(caller, "prompt", name, arguments, options))

    async def record_refusal(
        self,
        caller: Caller,
        run_id: str,
        tool: str,
        arguments: Json,
        status: Status,
        denial: Answer | None = None,
    ) -> None:
        """Add to the audit log a call that a run has refused before it came to the hub."""
        call = _Call(caller, "tool", tool, arguments, CallOptions(run=run_id), denial=denial)
        await self.audit.refuse(call.intent(), status)

    def _route(self, call: _Call) -> CallCoroutine:
        if call.options.after_result:
            return self._dispatch_and_report(call, call.options.after_result)
        return self._dispatch_with_hooks(call) if self.hooks else self._dispatch(call)

    async def _dispatch(self, call: _Call) -> Outcome:
        try:
            entry = await self._resolve(call)  # step 1
            await self._authorize(call, entry)  # step 2
            server = entry.primitive.server
            if self.catalog.sources.get(server) is not entry.source:
                raise NotSent(f'Server "{server}" was changed meanwhile. Call again.')
            counted = not call.options.continued
            release = await self.guard.admit(call.caller, entry.primitive) if counted else None
        except tuple(_REFUSALS) as refusal:
            status = next(name for kind, name in _REFUSALS.items() if isinstance(refusal, kind))
            await self.audit.refuse(call.intent(), status)
            wait = refusal.retry_after if isinstance(refusal, LimitExceeded) else None
            return Outcome(status, _failure(refusal), call.primitive, retry_after=wait)

        self.in_flight[call] = entry.source
        try:
            ticket = await self.audit.record_intent(call.intent())  # step 3
            try:
                outcome = await self._send(call, entry)  # step 4
            except BaseException as error:
                cancelled = isinstance(error, asyncio.CancelledError)
                await self.audit.record_outcome(ticket, "cancelled" if cancelled else "paused")
                raise
            await self.audit.record_outcome(ticket, outcome.status)  # step 5
            caller = call.caller
            if not caller.is_local and await self.guard.revocations.is_revoked(caller.name):
                raise Revoked(caller.name)
            masked = mask_result(outcome.result, self.guard.secrets)
            return outcome if masked is outcome.result else replace(outcome, result=masked)
        finally:
            del self.in_flight[call]
            if release:
                release()

    async def _dispatch_with_hooks(self, call: _Call) -> Outcome:
        try:
            outcome = await self._dispatch(call)
        except asyncio.CancelledError:
            if call.sent:
                cancelled = _failure(f"The call was cancelled.{_UNKNOWN_WARNING}")
                with suppress(TimeoutError):
                    async with asyncio.timeout(CANCELLED_SECONDS):
                        await self._run_after_hooks(
                            call, Outcome("cancelled", cancelled, call.primitive)
                        )
            raise
        return await self._run_after_hooks(call, outcome)

    async def _run_after_hooks(self, call: _Call, outcome: Outcome) -> Outcome:
        for hook in list(self.hooks):
            try:
                remark = await hook.after_call(call.for_hooks(), outcome)
                if remark and call.kind == "tool" and not outcome.result.needs_input:
                    outcome = with_remark(outcome, remark)
            except Exception:  # the call has been made, so its caller must get the outcome
                _log.exception("A hook failed after %s.", call.name)
        return outcome

    async def _dispatch_and_report(
        self, call: _Call, after_result: Callable[[Json, Outcome], Awaitable[Outcome]]
    ) -> Outcome:
        outcome = await (self._dispatch_with_hooks if self.hooks else self._dispatch)(call)
        return await after_result(call.arguments, outcome) if call.sent else outcome

    async def retire(self, source: Source) -> None:
        """Close a source that has left the catalog, once its calls in flight have ended."""
        while source in self.in_flight.values():
            await asyncio.sleep(0.05)
        await source.close()

    async def _resolve(self, call: _Call) -> CatalogEntry:
        """Find the call's catalog entry, and validate the arguments against it."""
        if call.kind == "tool" and call.name == CALL_TOOL:
            raise InvalidArguments('call_tool needs {"name": "TOOL", "arguments": {...}}.')
        caller, is_visible = call.caller, self.guard.is_visible
        running = self.catalog.running(call.kind, call.name)
        entry = running or await self.catalog.find(
            call.kind, call.name, partial(self._may_suggest, call), lenient=caller.route == "agent"
        )
        call.primitive = _existing(call, entry)
        if not is_visible(caller, entry.primitive):
            await self.guard.refresh()  # another process may have trusted or approved it
            if not is_visible(caller, entry.primitive):
                return entry  # it is about to be denied, and its server need not start
            running = None  # it may have stopped meanwhile
        if not running and (current := await self.catalog.confirm(entry)) is not entry:
            entry, call.primitive = current, _existing(call, current)
        self._validate(call, entry)
        return entry

    def _may_suggest(self, call: _Call, primitive: Primitive) -> bool:
        listed = self.guard.is_visible(call.caller, primitive) and not is_hidden(
            primitive.definition
        )
        return listed and _exists_for(call, primitive)

    def _validate(self, call: _Call, entry: CatalogEntry) -> None:
        if entry.validator:
            from_a_model = call.caller.route == "agent" or entry.primitive.is_own
            call.arguments = entry.validator.check(call.arguments, coerce=from_a_model)
        primitive, secrets = entry.primitive, self.guard.secrets
        sent = call.name if call.kind == "resource" else call.arguments
        if secrets.is_empty or not (call.options.shown_masks and holds_mask(sent)):
            return
        if not (primitive.is_own or primitive.is_program):  # their calls come here in turn
            call.arguments = restore_masks(entry.source.config, primitive, call.arguments, secrets)

    async def _run_before_hooks(self, call: _Call, entry: CatalogEntry) -> None:
        """Let each hook edit or deny the call. A hook that fails denies it."""
        for hook in list(self.hooks):
            seen = call.for_hooks()
            try:
                edited = await hook.before_call(seen)
            except Exception as error:
                why = str(error) if isinstance(error, CallDenied) else f"it failed with {error!r}"
                call.decision = Decision("deny", why, "hook")
                raise CallDenied(f"{entry.primitive.id} was denied by a hook: {why}") from None
            call.arguments = deepcopy(seen.arguments if edited is None else edited)
            self._validate(call, entry)

    async def _authorize(self, call: _Call, entry: CatalogEntry) -> None:
        """Raise CallDenied unless the guard allows the call or the right person approves it."""
        caller, primitive, options = call.caller, entry.primitive, call.options
        approver = None  # the kind of approver who has said yes
        if self.hooks:
            await self._run_before_hooks(call, entry)
        while True:
            decision = await self.guard.decide(caller, primitive, call.arguments, options.taint)
            call.decision = decision
            if decision.action == "deny":
                raise CallDenied(f"{primitive.id} was denied: {decision.reason}")
            changes: list[Json] = []
            if decision.checked or (decision.action == "ask" and options.approve):
                changes = await self._preview(call, entry) or []
            if decision.checked and changes:
                decision = call.decision = await self.guard.decide(
                    caller, primitive, call.arguments, options.taint, changes
                )
            if decision.action == "allow" or options.continued or decision.approver == approver:
                return

            request = ApprovalRequest(primitive, call.arguments, decision, changes)
            answer = await self._ask(call, request)
            if answer is None:
                raise CallDenied(
                    f"{primitive.id} needs approval, and nobody can be asked: {decision.reason}"
                )
            call.answerer = answer.display
            if not answer.approved:
                call.denial = answer
                raise CallDenied(denial_text(caller, primitive.id, answer))
            call.approved_by = answer.by
            approver = decision.approver
            if answer.remember != "once":
                await self.guard.remember(caller, primitive, answer.remember)
            # The arguments may have been edited, and the rules changed during the wait.
            if answer.arguments is not None:
                call.arguments = answer.arguments
                self._validate(call, entry)
                await self._run_before_hooks(call, entry)

    async def _ask(self, call: _Call, request: ApprovalRequest) -> Answer | None:
        """Wait for a person's answer. A run's journal keeps its calls that wait, but no app's."""
        if (approve := call.options.approve) is None:
            return None
        if self.held is None or (call.options.run and not call.options.app):
            return await approve(request)
        async with holding(self.held, call.intent()) as id:
            return await approve(replace(request, held_id=id))

    async def _preview(self, call: _Call, entry: CatalogEntry) -> list[Json] | None:
        """Ask a bundled tool what the call would change. Return None if it cannot tell.

        Raises InvalidArguments if the call is sure to fail, so that nobody is asked about it.
        """
        primitive = entry.primitive
        if call.options.continued or not (primitive.bundled and primitive.meta(bundled.PREVIEW)):
            return None
        context = call.options.context
        meta = _request_meta(call) | {bundled.PREVIEW: True}
        context = RequestContext(owner=context.owner, meta=meta, capabilities=context.capabilities)
        params = {"name": primitive.name, "arguments": call.arguments}
        try:
            result = await entry.source.request("tools/call", params, context, repeatable=True)
        except (RpcError, OutcomeUnknown):
            return None
        if result.withdraw:
            result.withdraw()
        # An error can tell what a file holds, which a caller who needs an admin may not know yet.
        if result.is_error and not (call.decision and call.decision.approver == "admin"):
            raise InvalidArguments(self.guard.mask(error_text(result)))
        return bundled.previewed_changes(result)

    async def _send(self, call: _Call, entry: CatalogEntry) -> Outcome:
        """Send the call to its source, and turn the result or the failure into an outcome."""
        primitive = entry.primitive
        if call.options.before_send:
            await call.options.before_send(primitive, call.arguments)
        call.sent = True
        try:
            result = await self._request(call, entry, call.options.params)
            if result.needs_input and call.options.supply_input:
                result = await self._supply_input(call, entry, result, call.options.supply_input)
        except RpcError as error:
            if says_unknown(error.data):
                return Outcome("unknown", _unknown_outcome(error, primitive), primitive)
            return Outcome("error", _failure(error), primitive, error)
        except NotSent as error:
            return Outcome("unavailable", _failure(error), primitive)
        except OutcomeUnknown as error:
            status: Status = "timeout" if isinstance(error, TimedOut) else "unknown"
            return Outcome(status, _unknown_outcome(error, primitive), primitive)
        if not result.is_error:
            return Outcome("ok", result, primitive)
        if call.inner_unknown:
            result = Result.of(result.json() | {"_meta": UNKNOWN_OUTCOME})
        unknown = says_unknown(result.json().get("_meta"))
        return Outcome("unknown" if unknown else "error", result, primitive)

    def _request(
        self, call: _Call, entry: CatalogEntry, extra_params: Json | None
    ) -> Awaitable[Result]:
        primitive, context = entry.primitive, call.options.context
        if isinstance(entry.source.config.endpoint, Functions):
            nested = context.nested or partial(self._call_nested, call)
            context = replace(context, nested=nested, own_tool=partial(self._run_own_tool, call))
        if primitive.bundled:
            context = replace(context, meta=_request_meta(call) | self._review_meta(call, entry))
        elif (meta := bundled.without_host_keys(context.meta)) is not context.meta:
            context = replace(context, meta=meta)
        if headers := context.headers:
            wanted = map(str.lower, entry.source.config.forward_headers)
            context = replace(context, headers={k: headers[k] for k in wanted if k in headers})
        subject: Json = {"name": primitive.name, "arguments": call.arguments}
        if primitive.kind == "resource":
            subject = {"uri": primitive.name}
        params = extra_params | subject if extra_params else subject
        return entry.source.request(
            _METHODS[primitive.kind], params, context, repeatable=primitive.repeatable
        )

    def _review_meta(self, call: _Call, entry: CatalogEntry) -> Json:
        """Return the `_meta` that makes a command hold back what the guard must judge first."""
        if not (call.decision and call.decision.checked and is_local_command(entry.primitive)):
            return {}
        return {bundled.REVIEW: True, bundled.STEERING: list(map(str, self.guard.project.loaded()))}

    async def _supply_input(
        self, call: _Call, entry: CatalogEntry, result: Result, supply: InputSupplier
    ) -> Result:
        """Give the server the input that it asks for, until it has a result."""
        for _ in range(MAX_INPUT_ROUNDS):
            try:
                answers = await answer_input_requests(result, partial(supply, entry.primitive))
            except BaseException:
                if result.withdraw:
                    result.withdraw()
                raise
            result = await self._request(call, entry, answers)
            if not result.needs_input:
                return result
        if result.withdraw:
            result.withdraw()
        raise OutcomeUnknown(
            f"{entry.primitive.id} still wanted input after {MAX_INPUT_ROUNDS} rounds."
        )

    async def _call_nested(self, outer: _Call, _key: str, tool: str, arguments: Json) -> Result:
        """Make a call on behalf of a macro, with the same caller and options."""
        options = replace(outer.options, params=None, continued=False)
        result = (await self.call(outer.caller, tool, arguments, options)).result
        outer.inner_unknown |= result.is_error and says_unknown(result.json().get("_meta"))
        return result

    async def _run_own_tool(self, call: _Call, name: str, arguments: Json) -> Result:
        """Answer `search_tools`, or pass one of the agent's own tools to its run."""
        if name != SEARCH_TOOLS and call.options.agent_tool:
            return await call.options.agent_tool(name, arguments)
        limit = min(int(arguments.get("limit", DEFAULT_HITS)), MAX_HITS)
        hits = [
            {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "inputSchema": tool.get("inputSchema", {}),
            }
            | ({"returns": shape} if call.options.run and (shape := result_shape(tool)) else {})
            for tool in await self.search(call.caller, arguments["query"], limit)
        ]
        return Result.structured({"tools": hits})


def denial_text(caller: Caller, tool: str, answer: Answer) -> str:
    """Tell a caller who denied their call, and why."""
    why = f": {answer.reason}" if answer.reason else "."
    if not answer.by:
        return f"Nobody approved this call to {tool}{why}"
    by_another = not caller.is_local and answer.by != caller.name
    who = f'The admin "{answer.display or answer.by}"' if by_another else "The user"
    return f"{who} denied this call to {tool}{why}"


def _existing(call: _Call, entry: CatalogEntry) -> Primitive:
    """Return an entry's primitive, or raise NotFound if the call cannot reach it."""
    if not _exists_for(call, entry.primitive):
        raise NotFound(f'There is no {call.kind} named "{call.name}".')
    return entry.primitive


def _exists_for(call: _Call, primitive: Primitive) -> bool:
    """Tell whether a call can reach it, though it may be listed to nobody."""
    options = call.options
    if options.app is not None:
        return primitive.server == options.app and is_for(primitive.definition, "app")
    by_model = call.wrapped or call.caller.route == "agent"
    if by_model and not is_for(primitive.definition, "model"):
        return False
    if primitive.is_own:
        return primitive.name == SEARCH_TOOLS or options.agent_tool is not None
    return not (options.listed_only and is_hidden(primitive.definition))


def _request_meta(call: _Call) -> Json:
    """Return the `_meta` of a request to a bundled server."""
    options = call.options
    session = options.run or options.context.owner or call.caller.name
    if call.caller.is_local and not options.run:  # one `vagus call` has nothing to do with the next
        session = f"{session} {_STARTED}"
    own = {bundled.SESSION: session, bundled.CALLER: call.caller.name}
    own |= {bundled.RUN: options.run} if options.run else {}
    return (bundled.without_host_keys(options.context.meta) or {}) | own


def _unknown_outcome(cause: Exception, primitive: Primitive) -> Result:
    """Return the result of a call that got no answer. It tells a host further on so, as data."""
    if primitive.repeatable:
        return _failure(cause)
    return Result.of(_failure(f"{cause}{_UNKNOWN_WARNING}").json() | {"_meta": UNKNOWN_OUTCOME})


def _failure(cause: object) -> Result:
    return Result.text(str(cause), is_error=True)
