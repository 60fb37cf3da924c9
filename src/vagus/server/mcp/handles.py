"""Handles that a client carries between requests (`requestState`, task ids), bound to their caller.

A sealed text holds its value and a nonce. The store keeps the SHA-256 of that text together with
what it is bound to, which does a signature's work with no key to share or rotate. Any replica can
check it, and deleting the record spends it everywhere.
"""

import base64
import hashlib
import os
from typing import TypeVar

import msgspec

from vagus.store.tickets import Tickets

_NONCE_BYTES = 16
_Value = TypeVar("_Value")


async def seal(tickets: Tickets, value: object, binding: object, seconds: float) -> str:
    """Encode a value as a handle that is valid with the same `binding`, for `seconds`."""
    text = base64.urlsafe_b64encode(os.urandom(_NONCE_BYTES) + msgspec.json.encode(value)).decode()
    await tickets.issue(_digest(text, binding), seconds)
    return text


async def unseal(
    tickets: Tickets, text: object, binding: object, kind: type[_Value], *, once: bool
) -> _Value | None:
    """Return a handle's value, and spend the handle if `once`.

    Returns None if it was changed, has expired, is spent or is bound to something else.
    """
    check = tickets.redeem if once else tickets.holds
    if not isinstance(text, str) or not await check(_digest(text, binding)):
        return None
    return msgspec.json.decode(base64.urlsafe_b64decode(text)[_NONCE_BYTES:], type=kind)


def _digest(text: str, binding: object) -> str:
    return hashlib.sha256(msgspec.json.encode([text, binding], order="sorted")).hexdigest()
