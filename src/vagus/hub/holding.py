"""Sees that a call which waits for approval outside a run is audited, however the wait ends."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vagus.errors import VagusError
from vagus.protocol.input_required import ANSWER_SECONDS
from vagus.store.audit import Intent
from vagus.store.held import HeldCalls


class CallWithdrawn(VagusError):
    """Nobody waits for the call's result any more, so it is not made."""


class ApprovalDeferred(Exception):
    """The client is asked in the call's result, and answers by calling again."""

    held_id = ""  # to release when it does


@asynccontextmanager
async def holding(held: HeldCalls, intent: Intent) -> AsyncIterator[str]:
    """See to it that a call is audited however the block ends, and give the call's id.

    If the block returns, or raises `CallWithdrawn`, the hub goes on and audits the call itself.
    """
    id = os.urandom(8).hex()
    noted = asyncio.ensure_future(held.hold(id, intent))

    async def withdraw() -> None:
        await noted
        await held.withdraw(id)

    try:
        await asyncio.shield(noted)
        try:
            yield id
        except CallWithdrawn:
            await held.release(id)
            raise
        await held.release(id)
    except ApprovalDeferred as deferred:
        deferred.held_id = id
        await held.defer(id, ANSWER_SECONDS)
        raise
    except BaseException:
        await asyncio.shield(withdraw())
        raise
