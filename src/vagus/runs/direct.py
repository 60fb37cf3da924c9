"""Calls that a person or their program makes, with no model and no run."""

from msgspec.structs import replace

from vagus import events
from vagus.agent.frontend import Frontend
from vagus.agent.progress import ProgressReporter
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, CallOptions, Hub
from vagus.protocol.content import error_text
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import METHOD_NOT_FOUND, RpcError
from vagus.sources.primitive import Primitive

_CALL_ID = "call"


class DirectClient:
    """Calls tools, reads resources and fetches prompts through the hub, for one caller.

    The front end shows progress, and answers approvals and elicitations.
    """

    def __init__(self, hub: Hub, caller: Caller, frontend: Frontend) -> None:
        self._hub = hub
        self._caller = caller
        self._frontend = frontend

    async def call(self, tool: str, arguments: Json) -> Outcome:
        return await self._hub.call(self._caller, tool, arguments, self._options(tool))

    async def read(self, uri: str) -> Json:
        return _or_raise(await self._hub.read(self._caller, uri, self._options(uri)))

    async def prompt(self, name: str, arguments: Json) -> Json:
        return _or_raise(await self._hub.prompt(self._caller, name, arguments, self._options(name)))

    def _options(self, name: str) -> CallOptions:
        context = RequestContext(
            owner=self._caller.name,
            meta={"progressToken": _CALL_ID},
            capabilities={"elicitation": {"form": {}, "url": {}}},
            notify=ProgressReporter(
                _CALL_ID, name, self._hub.guard.mask, self._frontend.show
            ).on_notification,
        )
        return CallOptions(
            context=context, approve=self._approve, supply_input=self._answer_server_request
        )

    async def _approve(self, request: ApprovalRequest) -> events.Answer | None:
        approval, mask = request.approval(_CALL_ID), self._hub.guard.mask
        shown = replace(
            approval, arguments=mask(approval.arguments), changes=mask(approval.changes)
        )
        return await self._frontend.approve(shown)

    async def _answer_server_request(self, primitive: Primitive, method: str, params: Json) -> Json:
        if method != "elicitation/create":
            raise RpcError(
                METHOD_NOT_FOUND, f"{primitive.id} asked for {method}, which needs a run."
            )
        return await self._frontend.elicit(primitive.server, params)


def _or_raise(outcome: Outcome) -> Json:
    if outcome.status != "ok":
        raise VagusError(error_text(outcome.result))
    return outcome.result.json()
