"""What a server may say or ask during a call: progress, logs, elicitation, sampling and roots."""

import time

import msgspec
from msgspec import Struct

from vagus.agent.actor import Actor
from vagus.agent.state import Call
from vagus.events import Notice, Progress
from vagus.protocol.result import Json
from vagus.sources.offer import Offer
from vagus.wire.failures import METHOD_NOT_FOUND, RpcError

FREE_REPORTS = 50  # for each call; after them, one in each interval
REPORT_SECONDS = 0.5
MAX_REPORT_CHARACTERS = 1000

_QUIET_LEVELS = ("debug", "info", "notice")


class _Progress(Struct):
    progress: float
    total: float | None = None
    message: str | None = None


class Reports:
    """Turns one call's notifications into events, at a bounded rate."""

    def __init__(self, actor: Actor, call: Call) -> None:
        self._actor = actor
        self._call = call
        self._count = 0
        self._last = 0.0

    def take(self, method: str, params: Json) -> None:
        now = time.monotonic()
        if self._count >= FREE_REPORTS and now - self._last < REPORT_SECONDS:
            return
        if event := self._event(method, params):
            self._count, self._last = self._count + 1, now
            self._actor.post(event)

    def _event(self, method: str, params: Json) -> Progress | Notice | None:
        secrets = self._actor.scope.config.secrets  # masked before a cut can halve one
        if method == "notifications/message" and params.get("level") not in _QUIET_LEVELS:
            text = secrets.mask(f"{self._call.tool}: {params.get('data')}")
            return Notice(text[:MAX_REPORT_CHARACTERS])
        if method != "notifications/progress":
            return None
        try:
            report = msgspec.convert(params, _Progress)
        except msgspec.ValidationError:
            return None
        message = secrets.mask(report.message or "")[:MAX_REPORT_CHARACTERS]
        return Progress(self._call.id, report.progress, report.total, message)


async def supply(actor: Actor, call_id: str, offer: Offer, method: str, params: Json) -> Json:
    scope = actor.scope
    match method:
        case "elicitation/create":
            async with scope.asking:
                await scope.recorder.flush()
                return await scope.attendant.elicit(offer.server, scope.config.secrets.mask(params))
        case "sampling/createMessage":
            from vagus.agent.sampling import sample

            return await sample(actor, call_id, offer.server, params)
        case "roots/list":
            folder = scope.config.folder
            return {"roots": [{"uri": folder.as_uri(), "name": folder.name}]}
    raise RpcError(METHOD_NOT_FOUND, f'Server "{offer.server}" asked for "{method[:100]}".')
