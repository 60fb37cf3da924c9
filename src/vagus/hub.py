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
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from vagus.catalog import generic
from vagus.catalog.arguments import ArgumentCheck, InvalidArguments
from vagus.catalog.catalog import Catalog, NotFound
from vagus.catalog.index import Entry
from vagus.catalog.search import ToolSearch
from vagus.config.servers import Functions
from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.guard.decision import Decision
from vagus.guard.guard import Guard
from vagus.guard.limits import Limited
from vagus.guard.trail import Trail
from vagus.protocol.continuation import answered
from vagus.protocol.exchange import Exchange
from vagus.protocol.result import Json, Result
from vagus.sources.offer import Kind, Offer
from vagus.sources.source import Source
from vagus.store.audit import AuditLog, Intent
from vagus.view import View, is_hidden
from vagus.wire.failures import Lost, NotSent, RpcError, TimedOut

MAX_INPUT_ROUNDS = 20

_METHODS = {"tool": "tools/call", "prompt": "prompts/get", "resource": "resources/read"}
_SEARCH_CHECK = ArgumentCheck(generic.SEARCH_SCHEMA)

Status = Literal[
    "ok", "error", "denied", "invalid", "not_found", "limited", "unavailable", "unknown", "timeout"
]
Supply = Callable[[Offer, str, Json], Awaitable[Json]]


class Question(Struct, frozen=True):
    offer: Offer
    arguments: Json
    decision: Decision


class Terms(Struct, frozen=True, kw_only=True):
    """The circumstances of a call: its run, and whom it can ask."""

    exchange: Exchange = Exchange()
    run: str | None = None
    trail: Trail | None = None
    # It may raise, to pause. Without an answer, an `ask` is a refusal that says why.
    approve: Callable[[Question], Awaitable[Answer | None]] | None = None
    # Awaited just before the call leaves. A run puts its intent on disk here.
    sending: Callable[[Offer, Json], Awaitable[None]] | None = None
    # Answers a server's request for input. Without it, `input_required` is passed up.
    supply: Supply | None = None
    # Further parameters for the server, such as `inputResponses` and `requestState`.
    params: Json | None = None
    # It continues a call that was let through, so it is not approved or counted again.
    continued: bool = False
    listed_only: bool = False  # the tools that are for the host alone count as missing


class Outcome(Struct, frozen=True):
    status: Status
    result: Result  # an error result that gives the cause, unless the source itself answered
    offer: Offer | None = None
    error: RpcError | None = None
    retry_after: float | None = None


Calling = Coroutine[Any, Any, Outcome]


class _Denied(Exception):
    pass


_PLAIN = Terms()
_REFUSALS: dict[type[Exception], Status] = {
    NotFound: "not_found",
    NotSent: "unavailable",
    InvalidArguments: "invalid",
    _Denied: "denied",
    Limited: "limited",
}


class _Call(Struct, eq=False):
    """What is known of a call so far. If it is refused, this is what the audit log gets."""

    caller: Caller
    kind: Kind
    name: str
    arguments: Json
    terms: Terms
    offer: Offer | None = None
    decision: Decision | None = None
    approved_by: str | None = None

    def intent(self) -> Intent:
        return Intent(
            caller=self.caller.name,
            kind=self.kind,
            tool=self.offer.id if self.offer else self.name[:200],
            arguments=self.arguments,
            decision=self.decision.action if self.decision else "deny",
            rule=self.decision.rule if self.decision else "",
            approved_by=self.approved_by,
            run=self.terms.run,
        )


class Hub(View):
    def __init__(self, catalog: Catalog, guard: Guard, audit: AuditLog, search: ToolSearch) -> None:
        super().__init__(catalog, guard, search)
        self.audit = audit
        self.in_flight: dict[_Call, Source] = {}  # hubs that share sources share this too

    def call(self, caller: Caller, tool: str, arguments: Json, terms: Terms = _PLAIN) -> Calling:
        """A call that is refused or fails is an outcome too. Only a failing store raises."""
        tool, arguments = generic.unwrap(tool, arguments)
        if tool == generic.SEARCH_TOOLS:
            return self._search_tools(caller, arguments)
        return self._carry(_Call(caller, "tool", tool, arguments, terms))

    def read(self, caller: Caller, uri: str, terms: Terms = _PLAIN) -> Calling:
        return self._carry(_Call(caller, "resource", uri, {}, terms))

    def prompt(self, caller: Caller, name: str, arguments: Json, terms: Terms = _PLAIN) -> Calling:
        return self._carry(_Call(caller, "prompt", name, arguments, terms))

    async def _carry(self, call: _Call) -> Outcome:
        try:
            entry = await self._resolve(call)
            await self._authorize(call, entry)
            if self.catalog.sources.get(entry.offer.server) is not entry.source:
                raise NotSent(f'Server "{entry.offer.server}" was changed meanwhile. Call again.')
            counted = not call.terms.continued
            release = await self.guard.admit(call.caller, entry.offer) if counted else None
        except tuple(_REFUSALS) as refusal:
            status = next(name for kind, name in _REFUSALS.items() if isinstance(refusal, kind))
            await self.audit.refuse(call.intent(), status)
            wait = refusal.retry_after if isinstance(refusal, Limited) else None
            return Outcome(status, _failure(refusal), call.offer, retry_after=wait)

        self.in_flight[call] = entry.source
        try:
            ticket = await self.audit.intend(call.intent())
            try:
                outcome = await self._send(call, entry)
            except BaseException as stop:
                cancelled = isinstance(stop, asyncio.CancelledError)
                await self.audit.conclude(ticket, "cancelled" if cancelled else "paused")
                raise
            await self.audit.conclude(ticket, outcome.status)
            return self._masked(outcome) if outcome.result.is_error else outcome
        finally:
            del self.in_flight[call]
            if release:
                release()

    async def retire(self, source: Source) -> None:
        """Close a source that has left the catalog, once its calls in flight have ended."""
        while source in self.in_flight.values():
            await asyncio.sleep(0.05)
        await source.close()

    async def _resolve(self, call: _Call) -> Entry:
        if call.kind == "tool" and call.name == generic.CALL_TOOL:
            raise InvalidArguments('call_tool needs {"name": "TOOL", "arguments": {...}}.')
        caller, shows = call.caller, self.guard.shows
        entry = await self.catalog.find(
            call.kind,
            call.name,
            lambda offer: shows(caller, offer) and not is_hidden(offer.definition),
            lenient=caller.route == "agent",
        )
        if call.terms.listed_only and is_hidden(entry.offer.definition):
            raise NotFound(f'There is no {call.kind} named "{call.name}".')
        call.offer = entry.offer
        if not shows(caller, entry.offer):
            await self.guard.refresh()  # another process may have trusted or approved it
            if not shows(caller, entry.offer):
                return entry  # it is about to be denied, and its server need not start
        entry = await self.catalog.confirm(entry)
        call.offer = entry.offer
        self._validate(call, entry)
        return entry

    def _validate(self, call: _Call, entry: Entry) -> None:
        if entry.check:
            call.arguments = entry.check.check(call.arguments, coerce=call.caller.route == "agent")

    async def _authorize(self, call: _Call, entry: Entry) -> None:
        caller, offer, terms = call.caller, entry.offer, call.terms
        approver = None  # the kind of approver who has said yes
        while True:
            decision = await self.guard.decide(caller, offer, call.arguments, terms.trail)
            call.decision = decision
            if decision.action == "deny":
                raise _Denied(f"{offer.id} was denied: {decision.reason}")
            if decision.action == "allow" or terms.continued or decision.approver == approver:
                return

            question = Question(offer, call.arguments, decision)
            answer = await terms.approve(question) if terms.approve else None
            if answer is None:
                raise _Denied(
                    f"{offer.id} needs approval, and nobody can be asked: {decision.reason}"
                )
            if not answer.approved:
                why = f": {answer.reason}" if answer.reason else "."
                raise _Denied(f"The user denied this call to {offer.id}{why}")
            call.approved_by = answer.by
            approver = decision.approver
            if answer.remember != "once":
                await self.guard.remember(caller, offer, answer.remember)
            # The arguments may have been edited, and the rules changed during the wait.
            if answer.arguments is not None:
                call.arguments = answer.arguments
                self._validate(call, entry)

    async def _send(self, call: _Call, entry: Entry) -> Outcome:
        offer = entry.offer
        if call.terms.sending:
            await call.terms.sending(offer, call.arguments)
        try:
            result = await self._request(call, entry, call.terms.params)
            if result.needs_input and call.terms.supply:
                result = await self._supplied(call, entry, result, call.terms.supply)
        except RpcError as error:
            return Outcome("error", _failure(error), offer, error)
        except NotSent as error:
            return Outcome("unavailable", _failure(error), offer)
        except Lost as error:
            status: Status = "timeout" if isinstance(error, TimedOut) else "unknown"
            warning = "" if offer.repeatable else _UNKNOWN
            return Outcome(status, _failure(f"{error}{warning}"), offer)
        return Outcome("error" if result.is_error else "ok", result, offer)

    def _masked(self, failed: Outcome) -> Outcome:
        """A server's error often quotes the key that it was given."""
        masked = self.guard.mask(said := failed.result.json())
        return failed if masked == said else replace(failed, result=Result.of(masked))

    def _request(self, call: _Call, entry: Entry, more: Json | None) -> Awaitable[Result]:
        offer, exchange = entry.offer, call.terms.exchange
        if exchange.nested is None and isinstance(entry.source.config.endpoint, Functions):
            exchange = replace(exchange, nested=partial(self._nested, call))
        if headers := exchange.headers:
            wanted = map(str.lower, entry.source.config.forward_headers)
            exchange = replace(exchange, headers={k: headers[k] for k in wanted if k in headers})
        subject: Json = {"name": offer.name, "arguments": call.arguments}
        if offer.kind == "resource":
            subject = {"uri": offer.name}
        params = more | subject if more else subject
        return entry.source.request(
            _METHODS[offer.kind], params, exchange, repeatable=offer.repeatable
        )

    async def _supplied(self, call: _Call, entry: Entry, result: Result, supply: Supply) -> Result:
        """Give the server the input that it asks for, until it has a result."""
        for _ in range(MAX_INPUT_ROUNDS):
            try:
                answers = await answered(result, partial(supply, entry.offer))
            except BaseException:
                if result.withdraw:
                    result.withdraw()
                raise
            result = await self._request(call, entry, answers)
            if not result.needs_input:
                return result
        if result.withdraw:
            result.withdraw()
        raise Lost(f"{entry.offer.id} still wanted input after {MAX_INPUT_ROUNDS} rounds.")

    async def _nested(self, outer: _Call, _key: str, tool: str, arguments: Json) -> Result:
        terms = replace(outer.terms, params=None, continued=False)
        return (await self.call(outer.caller, tool, arguments, terms)).result

    async def _search_tools(self, caller: Caller, arguments: Json) -> Outcome:
        try:
            arguments = _SEARCH_CHECK.check(arguments, coerce=True)
        except InvalidArguments as error:
            return Outcome("invalid", _failure(error))
        limit = min(int(arguments.get("limit", generic.DEFAULT_HITS)), generic.MAX_HITS)
        hits = [
            {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "inputSchema": tool.get("inputSchema", {}),
            }
            for tool in await self.search(caller, arguments["query"], limit)
        ]
        return Outcome("ok", Result.structured({"tools": hits}))


_UNKNOWN = "\nThe outcome is unknown: the call may have taken effect. Check before repeating it."


def _failure(cause: object) -> Result:
    return Result.text(str(cause), is_error=True)
