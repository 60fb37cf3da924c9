"""Finds out which era a server belongs to, and opens a connection in it.

An older server may answer the `server/discover` probe with any error, with silence or by exiting.
Silence also is what a slow start looks like, so the probe stays open while `initialize` is tried.
"""

from collections.abc import Callable

from vagus.background import wait_first
from vagus.errors import VagusError
from vagus.protocol.connection import Connection, PeerLink, Request
from vagus.protocol.context import IDENTITY, ClientSettings
from vagus.protocol.headers import request_headers
from vagus.protocol.input_required import ServerRequests
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import HANDSHAKE_REVISIONS, NEWEST, UNSUPPORTED_VERSION, section
from vagus.protocol.session import SessionConnection
from vagus.protocol.stateless import StatelessConnection, envelope
from vagus.protocol.wire.errors import (
    Disconnected,
    HttpRefused,
    NotSent,
    OutcomeUnknown,
    RpcError,
    rpc_error_in,
)
from vagus.protocol.wire.peer import Transport

PROBE_SECONDS = 3.0


async def open_connection(
    transport: Callable[[], Transport],
    client: ClientSettings,
    *,
    handshake_first: bool,
    over_http: bool,
) -> Connection:
    """Raise a VagusError that says why not. This waits as long as its caller lets it."""
    first = _Opening(PeerLink(transport(), client), over_http)
    try:
        return await first.open(handshake_first)
    except (OutcomeUnknown, Disconnected):
        if not first.died_of_probe:
            raise
    return await _Opening(PeerLink(transport(), client), over_http).open(handshake_first=True)


class _Opening:
    def __init__(self, link: PeerLink, over_http: bool) -> None:
        self.died_of_probe = False
        self._link = link
        self._peer = link.peer
        self._over_http = over_http
        self._offered = HANDSHAKE_REVISIONS[0]

    async def open(self, handshake_first: bool) -> Connection:
        try:
            await self._peer.transport.open(self._peer)
            return await (self._shake_then_probe() if handshake_first else self._probe_then_shake())
        except BaseException:
            self.died_of_probe = self._link.over.done() and not handshake_first
            await self._peer.close()
            raise

    async def _shake_then_probe(self) -> Connection:
        try:
            return await self._shake(self._initialize())
        except (RpcError, HttpRefused):  # it may have moved on since we last met
            if newest := await self._discovered(self._probe()):
                return newest
            raise

    async def _probe_then_shake(self) -> Connection:
        probe = self._probe()
        await wait_first(probe.answer, seconds=PROBE_SECONDS)
        while probe.holds and not probe.answer.done():
            await wait_first(probe.answer, seconds=PROBE_SECONDS)
        if probe.answer.done():
            return await self._discovered(probe) or await self._shake(self._initialize())

        greeting = self._initialize()
        await wait_first(probe.answer, greeting.answer)
        # It has been sent both. On one shared channel, taking up the handshake settles its era.
        if not self._over_http:
            await wait_first(greeting.answer, seconds=PROBE_SECONDS)
        shaken = greeting.answer.done() and not isinstance(greeting.answer.result(), VagusError)
        if not shaken or (self._over_http and probe.answer.done()):
            await wait_first(probe.answer, seconds=PROBE_SECONDS)
            if probe.answer.done() and (newest := await self._discovered(probe)):
                self._peer.abandon(greeting, OutcomeUnknown("the handshake is not needed."))
                return newest
        self._peer.abandon(probe, OutcomeUnknown("the probe is not needed."))
        return await self._shake(greeting)

    def _probe(self) -> Request:
        params = {"_meta": envelope(self._link.client.declared())}
        headers = request_headers("server/discover", params) if self._over_http else None
        return self._peer.call("server/discover", params, None, headers=headers)

    async def _discovered(
        self, probe: Request, *, again: bool = True
    ) -> StatelessConnection | None:
        """None if the handshake is worth trying."""
        try:
            discovery = Result.received(await self._peer.wait(probe)).json()
        except (RpcError, HttpRefused) as refusal:
            error = rpc_error_in(refusal)
            if error is None or error.code != UNSUPPORTED_VERSION:
                return None
            if self._choose(section(error.data).get("supported")) and again:
                return await self._discovered(self._probe(), again=False)
            return None
        except OutcomeUnknown:
            if self._link.over.done():
                raise
            return None
        if self._choose(discovery.get("supportedVersions")):
            return StatelessConnection(self._link, discovery, over_http=self._over_http)
        return None

    def _choose(self, supported: object) -> bool:
        """Whether the newest revision is among these. If not, note the best that is."""
        if not isinstance(supported, list) or not supported:
            return False
        if NEWEST in supported:
            return True
        shared = [revision for revision in HANDSHAKE_REVISIONS if revision in supported]
        if not shared:
            raise _no_common_revision(supported)
        self._offered = shared[0]
        return False

    def _initialize(self) -> Request:
        capabilities = dict(self._link.client.declared())
        capabilities.pop("extensions", None)
        self._questions = ServerRequests(self._link)
        params: Json = {
            "protocolVersion": self._offered,
            "capabilities": capabilities,
            "clientInfo": IDENTITY,
        }
        return self._peer.call("initialize", params, None)

    async def _shake(self, call: Request) -> SessionConnection:
        greeting = Result.received(await self._peer.wait(call)).json()
        revision = greeting.get("protocolVersion", self._offered)
        if revision not in HANDSHAKE_REVISIONS:
            raise _no_common_revision([revision])
        connection = SessionConnection(self._link, revision, greeting, self._questions)
        self._peer.headers = {"MCP-Protocol-Version": revision}
        self._peer.notify("notifications/initialized")
        await self._peer.transport.settle()
        return connection


def _no_common_revision(theirs: list[object]) -> NotSent:
    return NotSent(
        f"it speaks MCP revision {', '.join(map(str, theirs))[:200]}, and Vagus speaks "
        f"{HANDSHAKE_REVISIONS[-1]} to {NEWEST}. Update the older of the two."
    )
