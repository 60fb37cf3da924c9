"""What a peer needs of whatever carries its messages, and what that tells it in return."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from vagus.errors import VagusError

Headers = Mapping[str, str]


class Receiver(Protocol):
    def received(self, data: bytes, during: int | None = None) -> None:
        """One message. `during` is the request on whose own stream it came, if there is one."""

    def failed(self, id: int, error: VagusError) -> None:
        """This request will get no answer. The others may."""

    def ended(self, reason: str) -> None:
        """Nothing more will arrive."""

    def awaits(self, id: int) -> bool:
        """Whether this request is still unanswered."""

    def hold(self, id: int | None) -> AbstractContextManager[None]:
        """Meanwhile the request waits for a login, which does not count against its time."""


class Transport(Protocol):
    async def open(self, receiver: Receiver) -> None:
        """Start or connect, or raise NotSent."""

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        """Queue one message, or raise NotSent. Only a request has an `id`."""

    def abandon(self, id: int) -> bool:
        """Close this request's own stream. False if it has none."""

    async def settle(self) -> None:
        """The opening messages are queued. Return once later ones cannot overtake them."""

    async def close(self) -> None:
        """Release everything. It is called once, at any point, and is not cancelled."""
