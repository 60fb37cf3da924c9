"""Finds out which revision of MCP a server speaks, and opens a connection in it.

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
from vagus.protocol.revisions import HANDSHAKE_REVISIONS, NEWEST, UNSUPPORTED_VERSION, object_at
from vagus.protocol.session import SessionConnection
from vagus.protocol.stateless import StatelessConnection, request_meta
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
    """Connect to a server in the newest revision that both speak, or raise a VagusError.

    `transport` makes a new transport, as a server that exits at the probe is started again. With
    `handshake_first`, `initialize` is tried before the probe. The caller sets the time limit.
    """
    first = _Negotiation(PeerLink(transport(), client), over_http)
    try:
        return await first.open(handshake_first)
    except (OutcomeUnknown, Disconnected):
        if not first.ended_during_probe:
            raise
    return await _Negotiation(PeerLink(transport(), client), over_http).open(handshake_first=True)


class _Negotiation:
    """One attempt to agree on a revision, over one transport."""

    def __init__(self, link: PeerLink, over_http: bool) -> None:
        self.ended_during_probe = False
        self._link = link
        self._peer = link.peer
        self._over_http = over_http
        self._proposed_revision = HANDSHAKE_REVISIONS[0]

    async def open(self, handshake_first: bool) -> Connection:
        try:
            await self._peer.transport.open(self._peer)
            return await (
                self._handshake_then_probe() if handshake_first else self._probe_then_handshake()
            )
        except BaseException:
            self.ended_during_probe = self._link.closed.done() and not handshake_first
            await self._peer.close()
            raise

    async def _handshake_then_probe(self) -> Connection:
        try:
            return await self._finish_handshake(self._initialize())
        except (RpcError, HttpRefused):  # it may have been upgraded since the last connection
            if newest := await self._finish_probe(self._probe()):
                return newest
            raise

    async def _probe_then_handshake(self) -> Connection:
        probe = self._probe()
        await wait_first(probe.answer, seconds=PROBE_SECONDS)
        while probe.holds and not probe.answer.done():
            await wait_first(probe.answer, seconds=PROBE_SECONDS)
        if probe.answer.done():
            return await self._finish_probe(probe) or await self._finish_handshake(
                self._initialize()
            )

        handshake = self._initialize()
        await wait_first(probe.answer, handshake.answer)
        # It has been sent both. On one shared channel, an accepted handshake settles the revision.
        if not self._over_http:
            await wait_first(handshake.answer, seconds=PROBE_SECONDS)
        accepted = handshake.answer.done() and not isinstance(handshake.answer.result(), VagusError)
        if not accepted or (self._over_http and probe.answer.done()):
            await wait_first(probe.answer, seconds=PROBE_SECONDS)
            if probe.answer.done() and (newest := await self._finish_probe(probe)):
                self._peer.abandon(handshake, OutcomeUnknown("the handshake is not needed."))
                return newest
        self._peer.abandon(probe, OutcomeUnknown("the probe is not needed."))
        return await self._finish_handshake(handshake)

    def _probe(self) -> Request:
        params = {"_meta": request_meta(self._link.client.declared_capabilities())}
        headers = request_headers("server/discover", params) if self._over_http else None
        return self._peer.call("server/discover", params, None, headers=headers)

    async def _finish_probe(
        self, probe: Request, *, again: bool = True
    ) -> StatelessConnection | None:
        """Return the connection that a probe's answer allows, or None to try the handshake."""
        try:
            discovery = Result.received(await self._peer.wait(probe)).json()
        except (RpcError, HttpRefused) as refusal:
            error = rpc_error_in(refusal)
            if error is None or error.code != UNSUPPORTED_VERSION:
                return None
            if self._choose_revision(object_at(error.data).get("supported")) and again:
                return await self._finish_probe(self._probe(), again=False)
            return None
        except OutcomeUnknown:
            if self._link.closed.done():
                raise
            return None
        if self._choose_revision(discovery.get("supportedVersions")):
            return StatelessConnection(self._link, discovery, over_http=self._over_http)
        return None

    def _choose_revision(self, supported: object) -> bool:
        """Return whether the newest revision is supported. If not, note the best that is."""
        if not isinstance(supported, list) or not supported:
            return False
        if NEWEST in supported:
            return True
        shared = [revision for revision in HANDSHAKE_REVISIONS if revision in supported]
        if not shared:
            raise _no_common_revision(supported)
        self._proposed_revision = shared[0]
        return False

    def _initialize(self) -> Request:
        self._server_requests = ServerRequests(self._link)
        params: Json = {
            "protocolVersion": self._proposed_revision,
            "capabilities": self._link.client.declared_capabilities(),
            "clientInfo": IDENTITY,
        }
        return self._peer.call("initialize", params, None)

    async def _finish_handshake(self, call: Request) -> SessionConnection:
        result = Result.received(await self._peer.wait(call)).json()
        revision = result.get("protocolVersion", self._proposed_revision)
        if revision not in HANDSHAKE_REVISIONS:
            raise _no_common_revision([revision])
        connection = SessionConnection(self._link, revision, result, self._server_requests)
        self._peer.headers = {"MCP-Protocol-Version": revision}
        self._peer.notify("notifications/initialized")
        await self._peer.transport.finish_handshake()
        return connection


def _no_common_revision(theirs: list[object]) -> NotSent:
    return NotSent(
        f"it speaks MCP revision {', '.join(map(str, theirs))[:200]}, and Vagus speaks "
        f"{HANDSHAKE_REVISIONS[-1]} to {NEWEST}. Update the older of the two."
    )
