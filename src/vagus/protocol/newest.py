"""Revision 2026-07-28: no session, and everything that a request needs in its `_meta`."""

import math

from vagus.protocol import tasks
from vagus.protocol.client import IDENTITY
from vagus.protocol.continuation import Continuation
from vagus.protocol.exchange import Exchange
from vagus.protocol.headers import Mirrors, mirrors_of, request_headers
from vagus.protocol.link import Link, Request
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import (
    CAPABILITIES_KEY,
    CLIENT_KEY,
    LOG_LEVEL_KEY,
    NEWEST,
    TASKS_EXTENSION,
    VERSION_KEY,
    section,
)
from vagus.protocol.subscription import Subscription
from vagus.wire.failures import Lost

_MAX_ROOTS_ROUNDS = 10


def envelope(capabilities: Json) -> Json:
    return {VERSION_KEY: NEWEST, CLIENT_KEY: IDENTITY, CAPABILITIES_KEY: capabilities}


class Newest:
    revision = NEWEST

    def __init__(self, link: Link, discovery: Json, *, over_http: bool) -> None:
        self.link = link
        self.capabilities = section(discovery, "capabilities")
        self.instructions = str(discovery.get("instructions") or "")
        self._peer = link.peer
        self._client = link.client
        self._over_http = over_http
        self._has_tasks = TASKS_EXTENSION in section(self.capabilities, "extensions")
        self._mirrors: dict[str, Mirrors] = {}
        self._subscription = Subscription(link, self.capabilities, self._send)
        link.closing_cancels = True

    async def request(self, method: str, params: Json, exchange: Exchange) -> Result:
        if "requestState" in params and (ours := Continuation.named_by(params["requestState"])):
            return await self._continue(method, params, exchange, ours)
        call = self._send(method, params, exchange, self._client.patience)
        result = Result.received(await self._peer.wait(call))
        if result.needs_input or result.is_task:
            return await self._pursue(method, params, exchange, result)
        return result

    async def ask(self, method: str, params: Json, patience: float) -> Json:
        call = self._send(method, params, None, patience)
        return Result.received(await self._peer.wait(call)).json()

    def learn(self, tools: list[Json]) -> list[Json]:
        if not self._over_http:
            return tools
        self._mirrors = {}
        for tool in tools:
            try:
                self._mirrors[tool["name"]] = mirrors_of(tool.get("inputSchema"))
            except ValueError as why:
                self._client.log(f'Vagus left out the tool "{tool["name"]}": {why}.')
        return [tool for tool in tools if tool["name"] in self._mirrors]

    async def watch(self, uris: frozenset[str]) -> None:
        await self._subscription.watch(uris)

    def _send(
        self, method: str, params: Json, exchange: Exchange | None, patience: float
    ) -> Request:
        capabilities = self._client.declared(exchange.capabilities if exchange else None)
        if self._has_tasks:
            extensions: Json = {TASKS_EXTENSION: {}} | section(capabilities, "extensions")
            capabilities = capabilities | {"extensions": extensions}
        meta = envelope(capabilities)
        if exchange:
            meta["progressToken"] = self._peer.next_id
            if exchange.log_level:
                meta[LOG_LEVEL_KEY] = exchange.log_level
            if exchange.meta:
                meta = exchange.meta | meta

        headers = None
        if self._over_http:
            mirrors = self._mirrors.get(params["name"]) if method == "tools/call" else None
            forwarded = exchange.headers if exchange else None
            headers = {**(forwarded or {}), **request_headers(method, params, mirrors)}
        return self._peer.call(
            method,
            {**params, "_meta": meta},
            exchange,
            patience=patience,
            limit=self._client.limit if exchange else math.inf,
            headers=headers,
        )

    async def _pursue(
        self, method: str, params: Json, exchange: Exchange, result: Result
    ) -> Result:
        """Do for the caller what it need not see: follow a task, and say what our roots are."""
        for _ in range(_MAX_ROOTS_ROUNDS):
            if result.is_task and TASKS_EXTENSION not in section(
                exchange.capabilities, "extensions"
            ):
                return await tasks.Follower(self.link, self._send, exchange).follow(result.json())
            if not result.needs_input:
                return result
            wanted = result.json()
            roots, others = self._client.sort_requests(section(wanted, "inputRequests"))
            if not roots:
                return result
            state = wanted.get("requestState")
            ours = Continuation(roots=roots, state=state if isinstance(state, str) else None)
            if others:
                return ours.asking(others)
            answered = self._restored(params | {"inputResponses": {}}, ours)
            call = self._send(method, answered, exchange, self._client.patience)
            result = Result.received(await self._peer.wait(call))
        raise Lost(f"it still asked for the roots after {_MAX_ROOTS_ROUNDS} answers.")

    async def _continue(
        self, method: str, params: Json, exchange: Exchange, ours: Continuation
    ) -> Result:
        if ours.question:
            raise Lost("the call that asked for this input is over.")
        params = self._restored(params, ours)
        if ours.task:
            follower = tasks.Follower(self.link, self._send, exchange)
            return await follower.resume(ours.task, params["inputResponses"])
        call = self._send(method, params, exchange, self._client.patience)
        result = Result.received(await self._peer.wait(call))
        return await self._pursue(method, params, exchange, result)

    def _restored(self, params: Json, ours: Continuation) -> Json:
        """The continuation as the server expects it: with its own state, and with our roots."""
        roots = dict.fromkeys(ours.roots, self._client.list_roots())
        params = params | {"inputResponses": section(params, "inputResponses") | roots}
        params.pop("requestState", None)
        return params if ours.state is None else params | {"requestState": ours.state}
