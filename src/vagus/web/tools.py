"""`/v1/tools`, `/v1/resources` and `/v1/prompts`: what the servers offer a caller."""

import math

import msgspec
from msgspec import field

from vagus.agent.brief import Brief
from vagus.agent.orders import Order
from vagus.agent.values import error_text
from vagus.events import Answer, ProposedCall
from vagus.hub import Outcome, Question, Terms
from vagus.protocol.exchange import Exchange
from vagus.protocol.result import Json
from vagus.sources.offer import Offer
from vagus.view import is_hidden
from vagus.web.endpoints import FAILED, Endpoints, Name, PageSize, Refusal
from vagus.web.openapi import tools_document
from vagus.web.runs import Started, Turn, begin
from vagus.web.visitor import Visitor
from vagus.wire.failures import Lost

endpoints = Endpoints()

_STATUSES = {"invalid": 400, "denied": 403, "not_found": 404, "limited": 429, "unavailable": 503}


class Trial(Turn, kw_only=True):
    arguments: Json = field(default_factory=dict)


@endpoints.add("GET", "/v1/tools")
async def list_tools(visitor: Visitor, search: Name | None = None, limit: PageSize = 10) -> Json:
    """List MCP tool objects: all of them, or the `limit` that best fit `search`."""
    async with visitor.hub() as hub:
        if search:
            return {"tools": await hub.search(visitor.caller, search, limit)}
        return {"tools": [tool for tool in await hub.tools(visitor.caller) if not is_hidden(tool)]}


@endpoints.add("GET", "/v1/tools/openapi.json")
async def describe_tools(visitor: Visitor) -> Json:
    """Describe the caller's tools as an OpenAPI service, for clients that take plugins."""
    return tools_document((await list_tools(visitor))["tools"])


@endpoints.add("POST", "/v1/tools/{name}")
async def call_tool(visitor: Visitor, name: Name, body: Json) -> Json:
    """Call a tool with the body as its arguments. The reply is an MCP result object."""
    async with visitor.hub() as hub:
        outcome = await hub.call(visitor.caller, name, body, _terms(visitor))
    return _result(visitor, outcome, accepted=("ok", "error"))


@endpoints.add("POST", "/v1/tools/{name}/runs")
async def run_tool(visitor: Visitor, name: Name, body: Trial) -> Started:
    """Call a tool as a run, which reports progress, can be approved and can be undone."""
    call = ProposedCall("call", name, body.arguments)
    record = await visitor.site.create(Brief(caller=visitor.caller, kind="call", call=call))
    message = f"{name} {msgspec.json.encode(body.arguments).decode()}"
    return await begin(visitor, record, Order(message=message), body)


@endpoints.add("GET", "/v1/resources")
async def list_resources(visitor: Visitor) -> Json:
    """List MCP resource objects and resource templates."""
    async with visitor.hub() as hub:
        resources = await hub.resources(visitor.caller)
        return {"resources": resources, "templates": await hub.templates(visitor.caller)}


@endpoints.add("GET", "/v1/resources/contents")
async def read_resource(visitor: Visitor, uri: Name) -> Json:
    """Read a resource."""
    async with visitor.hub() as hub:
        outcome = await hub.read(visitor.caller, uri, _terms(visitor))
    return _result(visitor, outcome, accepted=("ok",))


@endpoints.add("GET", "/v1/prompts")
async def list_prompts(visitor: Visitor) -> Json:
    """List MCP prompt objects. A run can begin with one."""
    async with visitor.hub() as hub:
        return {"prompts": await hub.prompts(visitor.caller)}


def _terms(visitor: Visitor) -> Terms:
    """A plain request cannot be asked anything, but it can wait for an admin."""
    site = visitor.site

    async def approve(question: Question) -> Answer | None:
        if question.decision.approver != "admin":
            return None
        seconds = site.host.config.gateway.approval_seconds
        answer = await site.held.hold(visitor.caller, question, seconds)
        return None if await visitor.request.is_disconnected() else answer

    async def supply(offer: Offer, method: str, _: Json) -> Json:
        if method != "elicitation/create":
            raise Lost(f"{offer.id} asked for {method}, which only a run can give.")
        return {"action": "cancel"}

    return Terms(exchange=Exchange(owner=visitor.caller.name), approve=approve, supply=supply)


def _result(visitor: Visitor, outcome: Outcome, accepted: tuple[str, ...]) -> Json:
    if outcome.status in accepted:
        return visitor.site.host.config.secrets.mask(outcome.result.json())
    wait = {"Retry-After": str(math.ceil(outcome.retry_after))} if outcome.retry_after else None
    raise Refusal(_STATUSES.get(outcome.status, FAILED), error_text(outcome.result), wait)
