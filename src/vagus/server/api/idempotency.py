"""The `Idempotency-Key` header: a request that is sent again gets the first reply, and acts once.

Keys are claimed in the store, so the repeat may reach another replica, or follow a restart. A reply
may hold a new key's token or a tool's result. It is stored encrypted under the idempotency key, of
which the store has only a digest.
"""

import asyncio
import base64
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from starlette.responses import Response, StreamingResponse

from vagus.server.http import HttpError
from vagus.store.database import StoreError
from vagus.store.replies import Replies, StoredReply

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

HEADER = "Idempotency-Key"
MAX_KEY_CHARACTERS = 255
MAX_REPLY_BYTES = 2**20
KEPT_SECONDS = 24 * 3600
WAIT_SECONDS = 30  # for the reply to the first request

_POLL_SECONDS = 0.05
_NOTHING_DONE = (429, 503)  # after these, the same request is worth sending again


async def respond_once(
    replies: Replies, caller: str, key: str, request: object, act: Callable[[], Awaitable[Response]]
) -> Response:
    """Return `act`'s response or, if the caller has used this key, the response of that time.

    `request` is all that tells one request from another. If `act` raises, the key stays taken, as
    nobody knows what was done.
    """
    if not 0 < len(key) <= MAX_KEY_CHARACTERS:
        raise HttpError(400, f"An Idempotency-Key has 1 to {MAX_KEY_CHARACTERS} characters.")
    digest, fingerprint = _hash("name", caller, key).hex(), _hash(key, request).hex()
    cipher = _cipher(caller, key)
    while not await replies.claim(digest, fingerprint, KEPT_SECONDS):
        if first := await _first_reply(replies, digest, fingerprint):
            return _replay(first, cipher)

    response = await act()
    if response.status_code in _NOTHING_DONE:
        await replies.release(digest)
        return response
    kept = not isinstance(response, StreamingResponse) and len(response.body) <= MAX_REPLY_BYTES
    body = cipher.encrypt(bytes(response.body)).decode() if kept else ""
    with suppress(StoreError):  # the caller must still hear what was done
        await replies.save(digest, response.status_code, body)
    return response


async def _first_reply(replies: Replies, digest: str, fingerprint: str) -> StoredReply | None:
    """Wait for the reply to the request that took a key. Return None if the key is free again."""
    for _ in range(round(WAIT_SECONDS / _POLL_SECONDS)):
        first = await replies.find(digest)
        if first and first.request != fingerprint:
            raise HttpError(422, "This Idempotency-Key was used for another request.")
        if first is None or first.status is not None:
            return first
        await asyncio.sleep(_POLL_SECONDS)
    raise HttpError(
        409, "This request was sent before, and may have taken effect. It was not repeated."
    )


def _replay(first: StoredReply, cipher: "Fernet") -> Response:
    if not (first.status and first.body):
        raise HttpError(409, "This request was carried out before. Its reply was not kept.")
    headers = {"Idempotent-Replayed": "true"}
    return Response(cipher.decrypt(first.body), first.status, headers, "application/json")


def _cipher(caller: str, key: str) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(_hash("cipher", caller, key)))


def _hash(*facts: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(facts)).digest()
