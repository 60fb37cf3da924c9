"""Tool calls, resource reads and prompt fetches: into the hub, and the questions that result."""

import os
from functools import partial

import msgspec
from msgspec import Struct

from vagus.background import BackgroundTasks
from vagus.config.servers import Functions
from vagus.events import Answer, ApprovalRequired
from vagus.guard.definitions import escape_hidden_characters
from vagus.host import Host
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, Calling, CallOptions, Hub
from vagus.hub.search import unwrap
from vagus.protocol.context import RequestContext
from vagus.protocol.input_required import ANSWER_SECONDS
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import INTERNAL_ERROR, INVALID_PARAMS, RpcError
from vagus.server.http import Headers
from vagus.server.mcp import handles, suspended
from vagus.server.mcp.handles import seal, unseal
from vagus.server.mcp.request import Ask, McpRequest, can_answer
from vagus.sources.primitive import Primitive

METHODS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
RETRY_KEY = "vagus/retryAfterSeconds"
RESOURCE_NOT_FOUND = -32002  # in the handshake era
MAX_SHOWN_CHARACTERS = 10_000  # of the arguments, in a request for approval

_OURS = frozenset(("name", "uri", "arguments", "_meta", "requestState", "task"))
_ELICIT = "elicitation/create"
_APPROVAL = "vagus/approval"


class _State(Struct, frozen=True, array_like=True):
    """What a `requestState` of ours stands for."""

    owner: str | None
    let_through: bool = False  # if not, it is we who asked, for approval
    theirs: str | None = None  # the server's own
    parked: str | None = None  # the macro that waits


class _NeedsApproval(Exception):
    def __init__(self, params: Json) -> None:
        self.params = params


class CallRelay:
    def __init__(self, host: Host, background: BackgroundTasks, *, has_inbox: bool) -> None:
        self._lot = suspended.SuspendedCalls(background)
        self._host = host
        self._has_inbox = has_inbox
        self._tickets = host.store.tickets
        self._follow()
        host.on_reload(self._follow)

    async def carry(self, hub: Hub, request: McpRequest) -> Outcome | Result:
        """How the hub's call ended, or a question that comes before that."""
        params = request.params
        request.text(METHODS[request.method])
        if params.get("arguments") is None:
            params["arguments"] = {}
        elif not isinstance(params["arguments"], dict):
            raise RpcError(
                INVALID_PARAMS, f'The "arguments" of {request.method} must be an object.'
            )

        state = await self._redeem(request) if params.get("requestState") is not None else None
        if state:
            request.owner = state.owner
        elif request.owner is None:
            # With no session and no name, nothing shows that two calls are one client's.
            caller = request.caller
            request.owner = os.urandom(8).hex() if caller.route == "open" else caller.name

        if (state and state.parked) or (request.ask is None and _is_macro(hub, request)):
            return await self._carry_macro(hub, request, state)
        try:
            return await self._call(hub, state, request)
        except _NeedsApproval as need:
            question = {"method": _ELICIT, "params": need.params}
            return await self._asking(request, _APPROVAL, question, _State(request.owner))

    def _call(self, hub: Hub, state: _State | None, request: McpRequest) -> Calling:
        method, params, caller = request.method, request.params, request.caller
        more = None
        if not _OURS.issuperset(params):
            more = {key: value for key, value in params.items() if key not in _OURS}
        if state and state.theirs is not None:
            more = (more or {}) | {"requestState": state.theirs}
        if more and state and not state.let_through:
            more.pop("inputResponses", None)

        options = CallOptions(
            context=RequestContext(
                owner=request.owner or "",
                meta=request.meta,
                capabilities=request.capabilities,
                log_level=request.log_level,
                notify=request.notify,
                headers=self._forwardable(request.headers or {}) if self._forwarded else None,
            ),
            approve=partial(self._approve, request, state),
            supply=request.ask and partial(_supply, request.ask),
            params=more,
            continued=state is not None and state.let_through,
            listed_only=True,
        )
        if method == "tools/call":
            return hub.call(caller, params["name"], params["arguments"], options)
        if method == "prompts/get":
            return hub.prompt(caller, params["name"], params["arguments"], options)
        return hub.read(caller, params["uri"], options)

    async def _carry_macro(
        self, hub: Hub, request: McpRequest, state: _State | None
    ) -> Outcome | Result:
        if state and state.parked:
            parked = self._lot.find(state.parked)
            parked.resume(request, object_at(request.params, "inputResponses", suspended.KEY))
        else:
            parked = suspended.SuspendedCall(request, partial(self._call, hub, None), self._lot)
        step = await parked.proceed()
        if isinstance(step, Outcome):
            return step
        return await self._asking(
            request, suspended.KEY, step, _State(request.owner, parked=parked.id)
        )

    async def result(self, request: McpRequest, outcome: Outcome) -> Result:
        """What the client is to get, or raise the RpcError that it is to get."""
        result = outcome.result
        if result.needs_input:
            wanted = result.json()
            theirs = wanted.get("requestState")
            state = _State(request.owner, True, None if theirs is None else str(theirs))
            return await self._sealed(request, wanted, state)
        if result.is_task and outcome.primitive:
            return await handles.handed_over(
                self._tickets, request, outcome.primitive.server, result
            )
        if outcome.error:
            raise self._passed_on(request, outcome.error)
        if outcome.status in ("ok", "error"):
            return result

        refusal = self._host.config.secrets.mask(result.json())
        wait = {} if outcome.retry_after is None else {RETRY_KEY: outcome.retry_after}
        if request.method == "tools/call":
            return Result.of(refusal | {"_meta": wait} if wait else refusal)
        cause = refusal["content"][0]["text"]
        if outcome.status == "not_found" and request.method == "resources/read":
            code = RESOURCE_NOT_FOUND if request.ask else INVALID_PARAMS
            raise RpcError(code, cause, {"uri": request.params["uri"]})
        theirs = outcome.status in ("not_found", "invalid", "denied")
        raise RpcError(INVALID_PARAMS if theirs else INTERNAL_ERROR, cause, wait or None)

    def _passed_on(self, request: McpRequest, error: RpcError) -> RpcError:
        mask = self._host.config.secrets.mask
        renamed = error.code == RESOURCE_NOT_FOUND and request.ask is None
        return RpcError(
            INVALID_PARAMS if renamed else error.code, mask(error.message), mask(error.data)
        )

    def _follow(self) -> None:
        servers = self._host.config.servers.values()
        self._forwarded = {
            name.lower().encode() for each in servers for name in each.forward_headers
        }

    def _forwardable(self, headers: Headers) -> dict[str, str]:
        """The hub gives each server only those that its own entry names."""
        names = self._forwarded & headers.keys()
        return {name.decode(): headers[name].decode("latin-1") for name in names}

    async def _approve(
        self, request: McpRequest, state: _State | None, question: ApprovalRequest
    ) -> Answer | None:
        config = self._host.config
        if question.decision.approver == "admin":
            if not self._has_inbox:
                return None
            seconds = config.gateway.approval_seconds
            return await self._host.pending_approvals.wait_for(request.caller, question, seconds)
        if not can_answer(request.capabilities, _ELICIT, {}):
            return None
        params = config.secrets.mask(_approval_form(question.approval(_APPROVAL)))
        if request.ask:
            try:
                response = await request.ask(_ELICIT, params)
            except RpcError:
                return None
        else:
            response = object_at(request.params, "inputResponses", _APPROVAL) if state else {}
            if not response:
                raise _NeedsApproval(params)
        return Answer(response.get("action") == "accept", by=request.caller.name)

    async def _asking(self, request: McpRequest, key: str, question: Json, state: _State) -> Result:
        wanted = {"resultType": "input_required", "inputRequests": {key: question}}
        return await self._sealed(request, wanted, state)

    async def _sealed(self, request: McpRequest, wanted: Json, state: _State) -> Result:
        text = await seal(self._tickets, state, _binding(request), ANSWER_SECONDS)
        return Result.of(wanted | {"requestState": text})

    async def _redeem(self, request: McpRequest) -> _State:
        text = request.params["requestState"]
        if state := await unseal(self._tickets, text, _binding(request), _State, once=True):
            return state
        raise RpcError(
            INVALID_PARAMS,
            "The requestState is not valid: it works once, for its own caller and call, within "
            f"{ANSWER_SECONDS} s. Call again without it.",
        )


async def _supply(ask: Ask, _: Primitive, method: str, params: Json) -> Json:
    return await ask(method, params)


def _is_macro(hub: Hub, request: McpRequest) -> bool:
    """Only what runs in this process can make calls of its own."""
    if request.method != "tools/call":
        return False
    name, _ = unwrap(request.params["name"], request.params["arguments"])
    source = hub.catalog.sources.get(name.partition("__")[0])
    return source is not None and isinstance(source.config.endpoint, Functions)


def _binding(request: McpRequest) -> object:
    subject = request.params[METHODS[request.method]]
    return (request.caller.name, request.method, subject, request.params["arguments"])


def _approval_form(approval: ApprovalRequired) -> Json:
    shown = msgspec.json.format(
        msgspec.json.encode(escape_hidden_characters(approval.arguments))
    ).decode()
    if (left_out := len(shown) - MAX_SHOWN_CHARACTERS) > 0:
        shown = f"{shown[:MAX_SHOWN_CHARACTERS]}\n… and {left_out:,} more characters"
    return {
        "message": f"Allow {approval.tool}? {approval.reason}\n\n{shown}",
        "requestedSchema": {"type": "object", "properties": {}},
    }
