"""Calls that a person or their program makes, with no model and no run."""

from vagus import events
from vagus.agent.attendant import Attendant
from vagus.agent.reports import Reports
from vagus.agent.values import error_text
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.hub import Hub, Outcome, Question, Terms
from vagus.protocol.exchange import Exchange
from vagus.protocol.result import Json
from vagus.sources.offer import Offer
from vagus.wire.failures import METHOD_NOT_FOUND, RpcError

_CALL_ID = "call"


class Direct:
    def __init__(self, hub: Hub, caller: Caller, attendant: Attendant) -> None:
        self._hub = hub
        self._caller = caller
        self._attendant = attendant

    async def call(self, tool: str, arguments: Json) -> Outcome:
        return await self._hub.call(self._caller, tool, arguments, self._terms(tool))

    async def read(self, uri: str) -> Json:
        return _or_raise(await self._hub.read(self._caller, uri, self._terms(uri)))

    async def prompt(self, name: str, arguments: Json) -> Json:
        return _or_raise(await self._hub.prompt(self._caller, name, arguments, self._terms(name)))

    def _terms(self, name: str) -> Terms:
        exchange = Exchange(
            owner=self._caller.name,
            meta={"progressToken": _CALL_ID},
            capabilities={"elicitation": {"form": {}, "url": {}}},
            notify=Reports(_CALL_ID, name, self._hub.guard.mask, self._attendant.show).take,
        )
        return Terms(exchange=exchange, approve=self._approve, supply=self._supply)

    async def _approve(self, question: Question) -> events.Answer | None:
        offer, decision = question.offer, question.decision
        return await self._attendant.approve(
            events.ApprovalRequired(
                id=_CALL_ID,
                tool=offer.id,
                arguments=question.arguments,
                reason=decision.reason,
                server=offer.server,
                firm=decision.firm,
                approver=decision.approver,
            )
        )

    async def _supply(self, offer: Offer, method: str, params: Json) -> Json:
        if method != "elicitation/create":
            raise RpcError(METHOD_NOT_FOUND, f"{offer.id} asked for {method}, which needs a run.")
        return await self._attendant.elicit(offer.server, params)


def _or_raise(outcome: Outcome) -> Json:
    if outcome.status != "ok":
        raise VagusError(error_text(outcome.result))
    return outcome.result.json()
