"""The one `subscriptions/listen` request that a connection of the newest revision keeps open."""

import asyncio
import math
from contextlib import suppress

from vagus.protocol.link import Link, Request, Send
from vagus.protocol.result import Json
from vagus.protocol.revisions import SUBSCRIPTION_KEY, section
from vagus.wire.failures import METHOD_NOT_FOUND, Lost, NotSent, RpcError
from vagus.wire.waiting import first_of

_ACKNOWLEDGE_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 60.0


class Subscription:
    def __init__(self, link: Link, capabilities: Json, send: Send) -> None:
        self._link = link
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._lists = [
            kind
            for kind in ("tools", "prompts", "resources")
            if section(capabilities, kind).get("listChanged")
        ]
        self._uris: frozenset[str] = frozenset()
        self._call: Request | None = None
        self._acknowledged: asyncio.Future[None] = self._loop.create_future()
        self._pause = _FIRST_PAUSE_SECONDS
        self._interrupted = False
        link.notifications["notifications/subscriptions/acknowledged"] = self._acknowledge

    async def watch(self, uris: frozenset[str]) -> None:
        if self._call and uris == self._uris:
            return
        # The old request stays open until the new one is in force, so that nothing is missed.
        old, self._uris = self._call, uris
        try:
            self._listen()
            if self._call and uris:
                await first_of(self._acknowledged, self._call.answer, seconds=_ACKNOWLEDGE_SECONDS)
        finally:
            if old and old is not self._call:
                self._link.peer.abandon(old, Lost("the subscription was replaced."))

    def _listen(self) -> None:
        wanted: Json = {f"{kind}ListChanged": True for kind in self._lists}
        if self._uris:
            wanted["resourceSubscriptions"] = sorted(self._uris)
        if not wanted:
            self._call = None
            return
        call = self._send("subscriptions/listen", {"notifications": wanted}, None, math.inf)
        self._call, self._acknowledged = call, self._loop.create_future()
        call.answer.add_done_callback(lambda _: self._ended(call))

    def _acknowledge(self, params: Json) -> None:
        current = self._call and section(params, "_meta").get(SUBSCRIPTION_KEY) == self._call.id
        if not current or self._acknowledged.done():
            return
        self._acknowledged.set_result(None)
        if self._interrupted:  # anything may have changed meanwhile
            self._interrupted = False
            for kind in self._lists:
                self._link.client.notified(f"notifications/{kind}/list_changed", {})
            for uri in self._uris:
                self._link.client.notified("notifications/resources/updated", {"uri": uri})

    def _ended(self, call: Request) -> None:
        outcome = call.answer.result()
        unsupported = isinstance(outcome, RpcError) and outcome.code == METHOD_NOT_FOUND
        if call is not self._call or unsupported or self._link.over.done():
            return
        if self._loop.time() - call.began > _LONGEST_PAUSE_SECONDS:
            self._pause = _FIRST_PAUSE_SECONDS
        self._interrupted = True
        self._loop.call_later(self._pause, self._listen_again, call)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)

    def _listen_again(self, ended: Request) -> None:
        if ended is self._call:
            with suppress(NotSent):
                self._listen()
