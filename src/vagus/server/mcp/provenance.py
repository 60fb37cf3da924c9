"""The prompt injection check for gateway clients, which `gateway.provenance` turns on.

A session stands in for a run. The gateway never sees the user's words, so only the user's own data
and the user's approvals can vouch for a destination.
"""

import time
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from vagus.events import Answer
from vagus.guard.taint import TaintTracker
from vagus.host import Host
from vagus.hub import bundled
from vagus.hub.hooks import Outcome
from vagus.hub.hub import ApprovalRequest, CallOptions, Hub
from vagus.protocol.result import Json
from vagus.server.mcp.request import McpRequest
from vagus.sources.primitive import Primitive

MAX_SESSION_BYTES = 32 << 20  # of results. Past it, a session keeps only that it was exposed.


class _Session(Struct):
    taint: TaintTracker
    used_at: float = 0
    size: int = 0


class SessionChecks:
    """Keeps a taint tracker for each session, and adds it to that session's calls."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._sessions: dict[tuple[str, str | None], _Session] = {}  # the longest unused first

    def checked(self, hub: Hub, request: McpRequest, options: CallOptions) -> CallOptions:
        """Return the options of a call, with the check added."""
        session = self._session_of(request)
        taint, ask = session.taint, options.approve

        async def approve(question: ApprovalRequest) -> Answer | None:
            answer = await ask(question) if ask else None
            if answer and answer.approved and answer.arguments is None:
                taint.approve(question.primitive.id, question.decision.destinations)
            return answer

        async def before_send(primitive: Primitive, _: Json) -> None:
            taint.sending(primitive, time.time())

        async def after_result(arguments: Json, outcome: Outcome) -> Outcome:
            primitive = outcome.primitive
            if primitive is None or primitive.is_program or primitive.is_own:
                return outcome
            session.size += len(outcome.result.raw)
            touched = await bundled.traced(hub.guard.outside_files, taint, arguments, outcome)
            ok = outcome.status == "ok"
            taint.observed(primitive, arguments, outcome.result.json(), ok, touched)
            if (held := bundled.held_call(outcome)) is None:
                return outcome
            # A stateless client answers by calling again, which would run the command twice.
            applying = replace(checked, listed_only=False, params=None, continued=False)
            applying = applying if request.ask else replace(applying, approve=_unless_firm)
            applied = await hub.call(request.caller, *held, applying)
            return replace(
                outcome, result=bundled.with_held_outcome(outcome.result, applied.result)
            )

        checked = replace(
            options,
            taint=taint,
            approve=approve,
            before_send=before_send,
            after_result=after_result,
        )
        return checked

    def _session_of(self, request: McpRequest) -> _Session:
        """Return a request's session. A caller's requests that have none all share one."""
        now, gateway = time.monotonic(), self._host.config.gateway
        key = (request.caller.name, request.owner if request.ask else None)
        session = self._sessions.pop(key, None) or _Session(TaintTracker())
        if session.size > MAX_SESSION_BYTES:
            session = _forgotten(session)
        for other_key, other in list(islice(self._sessions.items(), 2)):
            if len(self._sessions) > 2 * gateway.max_sessions:
                del self._sessions[other_key]
            elif now - other.used_at > gateway.idle_seconds:
                del self._sessions[other_key]
                self._sessions[other_key] = _forgotten(other)
        session.used_at = now
        self._sessions[key] = session
        return session


def _forgotten(session: _Session) -> _Session:
    """Return a session that has none of the old one's text, and is as wary as it was."""
    taint = TaintTracker()
    taint.exposed_by = session.taint.exposed_by
    taint.unreported_since = session.taint.unreported_since
    return _Session(taint, time.monotonic())


async def _unless_firm(question: ApprovalRequest) -> Answer | None:
    """Let the approval of a command cover its changes, unless they need a person."""
    return None if question.decision.firm else Answer(True, by="command")
