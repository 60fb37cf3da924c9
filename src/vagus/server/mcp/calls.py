"""Relays tool calls, resource reads and prompt fetches to the hub, and input requests back."""

import os
from functools import partial

from msgspec import Struct

from vagus.background import BackgroundTasks
from vagus.config.secrets import Secrets
from vagus.config.servers import Functions
from vagus.events import Answer, ApprovalRequired
from vagus.guard.definitions import escape_hidden
from vagus.guard.rules import YES_ADVICE
from vagus.host import Host
from vagus.hub.holding import ApprovalDeferred
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, CallCoroutine, CallOptions, Hub
from vagus.hub.masking import mask_result
from vagus.hub.search import unwrap
from vagus.protocol.content import format_json
from vagus.protocol.context import RequestContext
from vagus.protocol.input_required import ANSWER_SECONDS
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import INTERNAL_ERROR, INVALID_PARAMS, RpcError
from vagus.server.http import Headers
from vagus.server.mcp import suspended, tasks
from vagus.server.mcp.handles import seal, unseal
from vagus.server.mcp.provenance import SessionChecks
from vagus.server.mcp.request import Ask, McpRequest, can_answer
from vagus.sources.primitive import Primitive

METHODS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
RETRY_KEY = "vagus/retryAfterSeconds"
RESOURCE_NOT_FOUND = -32002  # in the revisions before 2026-07-28
MAX_SHOWN_CHARACTERS = 10_000  # of the arguments, in a request for approval

_HANDLED_PARAMS = frozenset(("name", "uri", "arguments", "_meta", "requestState", "task"))
_ELICIT = "elicitation/create"
_APPROVAL = "vagus/approval"


class _State(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What a `requestState` of the gateway's stands for. The order of its fields is fixed."""

    owner: str | None
    allowed: bool = False  # False: the gateway itself asked, for approval
    server_state: str | None = None  # the server's own `requestState`
    suspended_id: str | None = None  # the macro that waits
    held_id: str = ""  # the call that waits for this approval


class _NeedsApproval(ApprovalDeferred):
    """Stops a stateless client's call, so that approval can be asked for in the result."""

    def __init__(self, params: Json) -> None:
        self.params = params


class CallRelay:
    """Makes a client's calls through the hub, and converts their outcomes to MCP results."""

    def __init__(self, host: Host, background: BackgroundTasks, *, has_inbox: bool) -> None:
        self._suspended = suspended.SuspendedCalls(background, host.store.revocations)
        self._host = host
        self._has_inbox = has_inbox
        self._checks = SessionChecks(host)
        self._tickets = host.store.tickets
        self._read_forwarded_headers()
        host.on_reload(self._read_forwarded_headers)

    async def call(self, hub: Hub, request: McpRequest) -> Outcome | Result:
        """Make a call. Return its outcome, or an `input_required` result that comes first."""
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
            if state.held_id:
                await self._host.store.held.release(state.held_id)
        elif request.owner is None:
            # With no session and no name, nothing shows that two calls are one client's.
            caller = request.caller
            request.owner = os.urandom(8).hex() if caller.route == "open" else caller.name

        if (state and state.suspended_id) or (request.ask is None and _is_macro(hub, request)):
            return await self._call_macro(hub, request, state)
        try:
            return await self._call_hub(hub, state, request)
        except _NeedsApproval as need:
            question = {"method": _ELICIT, "params": need.params}
            waiting = _State(request.owner, held_id=need.held_id)
            return await self._input_required(request, _APPROVAL, question, waiting)

    def _call_hub(self, hub: Hub, state: _State | None, request: McpRequest) -> CallCoroutine:
        method, params, caller = request.method, request.params, request.caller
        extra_params = None
        if not _HANDLED_PARAMS.issuperset(params):
            extra_params = {
                key: value for key, value in params.items() if key not in _HANDLED_PARAMS
            }
        if state and state.server_state is not None:
            extra_params = (extra_params or {}) | {"requestState": state.server_state}
        if extra_params and state and not state.allowed:
            extra_params.pop("inputResponses", None)

        secrets = self._host.config.secrets
        options = CallOptions(
            context=RequestContext(
                owner=request.owner or "",
                meta=request.meta,
                capabilities=request.capabilities,
                log_level=request.log_level,
                follow_tasks=bool(request.ask) or self._host.config.gateway.follow_tasks,
                notify=request.notify if secrets.is_empty else partial(_notify, request, secrets),
                headers=self._forwardable(request.headers or {}) if self._forwarded else None,
            ),
            approve=partial(self._approve, request, state),
            supply_input=request.ask and partial(_supply, request.ask, secrets),
            params=extra_params,
            continued=state is not None and state.allowed,
            listed_only=True,
        )
        if self._host.config.gateway.provenance:
            options = self._checks.checked(hub, request, options)
        if method == "tools/call":
            return hub.call(caller, params["name"], params["arguments"], options)
        if method == "prompts/get":
            return hub.prompt(caller, params["name"], params["arguments"], options)
        return hub.read(caller, params["uri"], options)

    async def _call_macro(
        self, hub: Hub, request: McpRequest, state: _State | None
    ) -> Outcome | Result:
        """Start or resume a macro for a stateless client, until it ends or needs input."""
        if state and state.suspended_id:
            macro = self._suspended.find(state.suspended_id)
            macro.resume(request, object_at(request.params, "inputResponses", suspended.KEY))
        else:
            macro = suspended.SuspendedCall(
                request, partial(self._call_hub, hub, None), self._suspended
            )
        step = await macro.proceed()
        if isinstance(step, Outcome):
            return step
        return await self._input_required(
            request, suspended.KEY, step, _State(request.owner, suspended_id=macro.id)
        )

    async def result(self, request: McpRequest, outcome: Outcome) -> Result:
        """Convert an outcome to the client's result, or raise the client's RpcError."""
        result = outcome.result
        if result.needs_input:
            wanted = result.json()
            server_state = wanted.get("requestState")
            state = _State(request.owner, True, None if server_state is None else str(server_state))
            return await self._with_state(request, wanted, state)
        if result.is_task and outcome.primitive:
            return await tasks.seal_task(self._tickets, request, outcome.primitive.server, result)
        if outcome.error:
            raise self._client_error(request, outcome.error)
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
        client_error = outcome.status in ("not_found", "invalid", "denied")
        raise RpcError(INVALID_PARAMS if client_error else INTERNAL_ERROR, cause, wait or None)

    def _client_error(self, request: McpRequest, error: RpcError) -> RpcError:
        mask = self._host.config.secrets.mask
        renamed = error.code == RESOURCE_NOT_FOUND and request.ask is None
        return RpcError(
            INVALID_PARAMS if renamed else error.code, mask(error.message), mask(error.data)
        )

    def _read_forwarded_headers(self) -> None:
        servers = self._host.config.servers.values()
        self._forwarded = {
            name.lower().encode() for each in servers for name in each.forward_headers
        }

    def _forwardable(self, headers: Headers) -> dict[str, str]:
        """Pick the headers that any server wants. The hub gives each server only its own."""
        names = self._forwarded & headers.keys()
        return {name.decode(): headers[name].decode("latin-1") for name in names}

    async def _approve(
        self, request: McpRequest, state: _State | None, question: ApprovalRequest
    ) -> Answer | None:
        """Ask an admin, or else the client by elicitation. Return None if nobody can be asked."""
        config, pending = self._host.config, self._host.pending_approvals
        if question.decision.approver == "admin":
            if not self._has_inbox:
                return None
            asking = pending.wait_for(request.caller, question, config.gateway.approval_seconds)
            return await pending.while_wanted(asking, request.until_left)
        if not can_answer(request.capabilities, _ELICIT, {}):
            return None
        params = config.secrets.mask(_approval_form(question.approval(_APPROVAL)))
        if request.ask:
            try:
                response = await pending.while_wanted(
                    request.ask(_ELICIT, params), request.until_left
                )
            except RpcError:
                return None
        else:
            response = object_at(request.params, "inputResponses", _APPROVAL) if state else {}
            if not response:
                raise _NeedsApproval(params)
        is_accepted = response.get("action") == "accept"
        return Answer(is_accepted, by=request.caller.name, display=request.caller.display)

    async def _input_required(
        self, request: McpRequest, key: str, question: Json, state: _State
    ) -> Result:
        wanted = {"resultType": "input_required", "inputRequests": {key: question}}
        return await self._with_state(request, wanted, state)

    async def _with_state(self, request: McpRequest, wanted: Json, state: _State) -> Result:
        text = await seal(self._tickets, state, _binding(request), ANSWER_SECONDS)
        return Result.of(wanted | {"requestState": text})

    async def _redeem(self, request: McpRequest) -> _State:
        """Verify and spend the request's `requestState`, and return what it stands for."""
        text = request.params["requestState"]
        if state := await unseal(self._tickets, text, _binding(request), _State, once=True):
            return state
        raise RpcError(
            INVALID_PARAMS,
            "The requestState is not valid: it works once, for its own caller and call, within "
            f"{ANSWER_SECONDS} s. Call again without it.",
        )


def _notify(request: McpRequest, secrets: Secrets, method: str, params: Json) -> None:
    texts = {key: secrets.mask(params[key]) for key in ("message", "data") if key in params}
    request.notify(method, params | texts)


async def _supply(ask: Ask, secrets: Secrets, _: Primitive, method: str, params: Json) -> Json:
    return await ask(method, mask_result(Result.of(params), secrets).json())


def _is_macro(hub: Hub, request: McpRequest) -> bool:
    """Return whether the tool runs in this process, and so can make calls of its own."""
    if request.method != "tools/call":
        return False
    name, _ = unwrap(request.params["name"], request.params["arguments"])
    source = hub.catalog.sources.get(name.partition("__")[0])
    return source is not None and isinstance(source.config.endpoint, Functions)


def _binding(request: McpRequest) -> object:
    """Return what a `requestState` is valid for: one caller's call, with the same arguments."""
    subject = request.params[METHODS[request.method]]
    return (request.caller.name, request.method, subject, request.params["arguments"])


def _approval_form(approval: ApprovalRequired) -> Json:
    shown = format_json(approval.arguments)
    if (left_out := len(shown) - MAX_SHOWN_CHARACTERS) > 0:
        shown = f"{shown[:MAX_SHOWN_CHARACTERS]}\n… and {left_out:,} more characters"
    message = f"Allow {approval.tool}? {approval.reason.replace(YES_ADVICE, '')}\n\n{shown}"
    form = {"type": "object", "properties": {}}
    return {"message": escape_hidden(message), "requestedSchema": form}
