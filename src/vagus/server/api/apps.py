"""`/v1/runs/ID/apps`: the console's side of MCP Apps. It loads a page, and makes its requests.

A page is a server's code, so its requests are judged as a model's are, and not as the user's own.
"""

import base64
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import replace

from vagus.agent.spec import stored_spec
from vagus.config.sections import profile_named
from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.hub.apps import AppScope
from vagus.hub.catalog import NotFound
from vagus.hub.holding import ApprovalDeferred
from vagus.hub.hub import ApprovalRequest, CallOptions, Hub
from vagus.protocol.apps import PAGE_TYPE
from vagus.protocol.context import RequestContext
from vagus.protocol.input_required import ANSWER_SECONDS
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.server import app_sandbox
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import FAILED, Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import own_run
from vagus.server.api.tools import plain_options, result_or_refusal
from vagus.server.http import HttpError
from vagus.server.mcp.handles import seal, unseal
from vagus.sources.primitive import Primitive

endpoints = Endpoints()

MAX_PAGE_BYTES = 16 * 2**20

ConsoleUrl = Annotated[
    str, Meta(pattern=r"^https?://[A-Za-z0-9_.:\[\]-]{1,260}(/[A-Za-z0-9_./~%-]{0,200})?/$")
]


class AppRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    # The user's answer, once the same request has come back with `approval`.
    answer: Literal["once", "always", "deny"] | None = None
    state: Annotated[str, Meta(max_length=200)] = ""  # that `approval` had


class AppOpening(AppRequest, kw_only=True):
    console: ConsoleUrl  # as the browser has it, which a proxy may have changed


class AppCall(AppRequest, kw_only=True):
    name: Name  # the tool's name on its own server
    arguments: Json = {}
    id: Name = "call"  # tells two calls apart that are otherwise the same


class AppRead(AppRequest, kw_only=True):
    uri: Name


class AppQuestion(Struct):
    tool: str
    arguments: Json
    reason: str
    coded: Coded | None
    firm: bool
    state: str  # to send back. If it does not come, the call is audited as cancelled.


class AppReply(Struct, omit_defaults=True):
    """Either the result, or the approval that the request needs. Then nothing has been done."""

    result: Json | None = None
    approval: AppQuestion | None = None


class _Unanswered(ApprovalDeferred):
    def __init__(self, question: ApprovalRequest) -> None:
        self.question = question


_Work = Callable[[Hub, AppScope, Caller, CallOptions], Awaitable[Json]]


@endpoints.add("POST", "/v1/runs/{run_id}/apps/{tool}")
async def open_app(request: ApiRequest, run_id: Name, tool: Name, body: AppOpening) -> AppReply:
    """Read a tool's page, and give the addresses of a sandbox to show it in."""

    async def work(hub: Hub, scope: AppScope, caller: Caller, options: CallOptions) -> Json:
        read = await hub.read(caller, scope.resource_uri(scope.page), options)
        html, settings = _page_in(result_or_refusal(request, read, accepted=("ok",)))
        if not settings and read.primitive:  # a server may give them in its list instead
            settings = object_at(read.primitive.definition, "_meta", "ui")
        config, console = request.host.config, "://".join(urlsplit(body.console)[:2])
        sandbox = app_sandbox.AppSandbox(
            app_sandbox.sandbox_label(caller.name, scope.server, *scope.behind),
            console,
            app_sandbox.approved_domains(object_at(settings, "csp"), config, scope.server, console),
        )
        own, opaque = await app_sandbox.sandbox_addresses(
            request.host.store.tickets, config, sandbox, body.console
        )
        definition = hub.guard.escaped_definition(scope.tool)
        return {
            "html": html,
            "tool": config.secrets.mask(definition) | {"name": scope.tool.name.rpartition("__")[2]},
            "csp": sandbox.domains,
            "clipboard": "clipboardWrite" in object_at(settings, "permissions"),
            "own_origin": own,
            "opaque_origin": opaque,
        }

    return await _for_app(request, run_id, tool, body, work)


@endpoints.add("POST", "/v1/runs/{run_id}/apps/{tool}/calls")
async def call_for_app(request: ApiRequest, run_id: Name, tool: Name, body: AppCall) -> AppReply:
    """Call a tool of the page's own server. The result is an MCP result object."""

    async def work(hub: Hub, scope: AppScope, caller: Caller, options: CallOptions) -> Json:
        try:
            name = scope.tool_name(body.name)
        except NotFound:
            await hub.record_refusal(caller, run_id, body.name, body.arguments, "not_found")
            raise
        outcome = await hub.call(caller, name, body.arguments, options)
        return result_or_refusal(request, outcome, accepted=("ok", "error"))

    return await _for_app(request, run_id, tool, body, work)


@endpoints.add("POST", "/v1/runs/{run_id}/apps/{tool}/reads")
async def read_for_app(request: ApiRequest, run_id: Name, tool: Name, body: AppRead) -> AppReply:
    """Read a resource of the page's own server."""

    async def work(hub: Hub, scope: AppScope, caller: Caller, options: CallOptions) -> Json:
        outcome = await hub.read(caller, scope.resource_uri(body.uri), options)
        return result_or_refusal(request, outcome, accepted=("ok",))

    return await _for_app(request, run_id, tool, body, work)


async def _for_app(
    request: ApiRequest, run_id: str, tool: str, body: AppRequest, work: _Work
) -> AppReply:
    """Do a page's work with the rights of the run that shows it."""
    caller, config = request.as_agent, request.host.config
    if profile := stored_spec(await own_run(request, run_id)).spec.profile:
        caller = replace(caller, profiles=(profile_named(profile, config.profiles),))
    store = request.host.store
    binding = (caller.name, run_id, tool, replace(body, answer=None, state=""))
    async with request.hub() as hub:
        try:
            entry = await hub.catalog.find(
                "tool", tool, lambda each: hub.guard.is_visible(caller, each), lenient=False
            )
            if not hub.guard.is_visible(caller, entry.primitive):
                raise NotFound(f'There is no tool named "{tool[:200]}".')
            scope = AppScope(await hub.catalog.load(()), entry)
            options = _options(request, run_id, scope.server, body)
            if body.state and (
                held_id := await unseal(store.tickets, body.state, binding, str, once=True)
            ):
                await store.held.release(held_id)
            return AppReply(await work(hub, scope, caller, options))
        except NotFound as error:
            raise HttpError(404, str(error)) from None
        except _Unanswered as stop:
            asked = stop.question.approval(tool)
            mask = config.secrets.mask
            arguments, reason = mask(asked.arguments), mask(asked.reason)
            state = await seal(store.tickets, stop.held_id, binding, ANSWER_SECONDS)
            question = AppQuestion(asked.tool, arguments, reason, coded(reason), asked.firm, state)
            return AppReply(approval=question)


def _options(request: ApiRequest, run_id: str, server: str, body: AppRequest) -> CallOptions:
    """Return the options of a plain request, with the user there to approve and to fill forms."""
    plain, name = plain_options(request), request.caller.name
    frontend = request.host.runs.elicitations.frontend(run_id, name)

    async def approve(question: ApprovalRequest) -> Answer | None:
        if plain.approve and question.decision.approver == "admin":
            return await plain.approve(question)
        if body.answer is None:
            raise _Unanswered(question)
        for_good = body.answer == "always" and not question.decision.firm
        return Answer(body.answer != "deny", "always" if for_good else "once", by=name)

    async def supply(primitive: Primitive, method: str, params: Json) -> Json:
        if plain.supply_input and method != "elicitation/create":
            return await plain.supply_input(primitive, method, params)
        return await frontend.elicit(primitive.server, request.host.config.secrets.mask(params))

    context = RequestContext(owner=name, capabilities={"elicitation": {"form": {}, "url": {}}})
    return replace(
        plain, context=context, run=run_id, app=server, approve=approve, supply_input=supply
    )


def _page_in(result: Json) -> tuple[str, Json]:
    """Return the HTML in a `resources/read` result, and its `_meta.ui`."""
    contents = result.get("contents")
    for each in map(object_at, contents if isinstance(contents, list) else ()):
        if "".join(str(each.get("mimeType")).lower().split()).replace('"', "") != PAGE_TYPE:
            continue
        try:
            html = each.get("text") or base64.b64decode(str(each.get("blob"))).decode("utf-8-sig")
        except ValueError:
            continue
        if isinstance(html, str) and len(html) <= MAX_PAGE_BYTES:
            return html, object_at(each, "_meta", "ui")
    raise HttpError(FAILED, "The server sent no HTML page of an MCP App, of up to 16 MiB.")
