"""`/v1/tools`, `/v1/resources` and `/v1/prompts`: what the servers offer a caller."""

import math
from functools import partial

import msgspec
from msgspec import field

from vagus.events import Answer
from vagus.hub.filtered import is_hidden
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, CallOptions
from vagus.protocol.apps import is_for
from vagus.protocol.content import error_text
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import OutcomeUnknown
from vagus.server.api.endpoints import FAILED, Endpoints, Name, PageSize
from vagus.server.api.openapi import tools_document
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import Started, Turn, begin_call
from vagus.server.http import HttpError
from vagus.server.mcp.http import wait_for_disconnect
from vagus.sources.primitive import Primitive

endpoints = Endpoints()

_STATUSES = {
    "invalid": 400,
    "denied": 403,
    "not_found": 404,
    "limited": 429,
    "unavailable": 503,
    "cancelled": 503,
}


class Trial(Turn, kw_only=True):
    arguments: Json = field(default_factory=dict)


@endpoints.add("GET", "/v1/tools")
async def list_tools(request: ApiRequest, search: Name | None = None, limit: PageSize = 10) -> Json:
    """List MCP tool objects: all of them, or the `limit` that best fit `search`."""
    async with request.hub() as hub:
        if search:
            return {"tools": await hub.search(request.caller, search, limit)}
        return {"tools": [tool for tool in await hub.tools(request.caller) if not is_hidden(tool)]}


@endpoints.add("GET", "/v1/tools/openapi.json")
async def describe_tools(request: ApiRequest) -> Json:
    """Describe the caller's tools as an OpenAPI service, for clients that take plugins."""
    tools = (await list_tools(request))["tools"]
    return tools_document([tool for tool in tools if is_for(tool, "model")])


@endpoints.add("POST", "/v1/tools/{name}")
async def call_tool(request: ApiRequest, name: Name, body: Json) -> Json:
    """Call a tool with the body as its arguments. The reply is an MCP result object."""
    async with request.hub() as hub:
        outcome = await hub.call(request.caller, name, body, plain_options(request))
    return result_or_refusal(request, outcome, accepted=("ok", "error"))


@endpoints.add("POST", "/v1/tools/{name}/runs")
async def run_tool(request: ApiRequest, name: Name, body: Trial) -> Started:
    """Call a tool as a run, which reports progress, can be approved and can be undone."""
    message = f"{name} {msgspec.json.encode(body.arguments).decode()}"
    return await begin_call(request, name, body.arguments, message, body)


@endpoints.add("GET", "/v1/resources")
async def list_resources(request: ApiRequest) -> Json:
    """List MCP resource objects and resource templates."""
    async with request.hub() as hub:
        resources = await hub.resources(request.caller)
        return {"resources": resources, "templates": await hub.templates(request.caller)}


@endpoints.add("GET", "/v1/resources/contents")
async def read_resource(request: ApiRequest, uri: Name) -> Json:
    """Read a resource."""
    async with request.hub() as hub:
        outcome = await hub.read(request.caller, uri, plain_options(request))
    return result_or_refusal(request, outcome, accepted=("ok",))


@endpoints.add("GET", "/v1/prompts")
async def list_prompts(request: ApiRequest) -> Json:
    """List MCP prompt objects. A run can begin with one."""
    async with request.hub() as hub:
        return {"prompts": await hub.prompts(request.caller)}


def plain_options(request: ApiRequest) -> CallOptions:
    """Return the options for a plain request, which can wait for an admin but answer nothing."""

    async def approve(question: ApprovalRequest) -> Answer | None:
        if question.decision.approver != "admin":
            return None
        pending, gateway = request.host.pending_approvals, request.host.config.gateway
        asking = pending.wait_for(request.caller, question, gateway.approval_seconds)
        return await pending.while_wanted(
            asking, partial(wait_for_disconnect, request.http.receive)
        )

    async def supply(primitive: Primitive, method: str, _: Json) -> Json:
        if method != "elicitation/create":
            raise OutcomeUnknown(f"{primitive.id} asked for {method}, which only a run can give.")
        return {"action": "cancel"}

    return CallOptions(
        context=RequestContext(owner=request.caller.name), approve=approve, supply_input=supply
    )


def result_or_refusal(request: ApiRequest, outcome: Outcome, accepted: tuple[str, ...]) -> Json:
    """Return the result of an outcome that has an `accepted` status, or raise HttpError."""
    if outcome.status in accepted:
        return request.host.config.secrets.mask(outcome.result.json())
    wait = {"Retry-After": str(math.ceil(outcome.retry_after))} if outcome.retry_after else None
    raise HttpError(_STATUSES.get(outcome.status, FAILED), error_text(outcome.result), wait)
