"""The secret values of a config, and how they are kept out of everything that is shown or kept."""

from collections.abc import Iterable
from typing import Any, TypeVar

MASK = "[secret]"

_Value = TypeVar("_Value")


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[str] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        # Longest first, so that a secret which contains another is masked whole.
        self._values = sorted({*self._values, *filter(None, values)}, key=len, reverse=True)

    def absorb(self, other: "Secrets") -> None:
        self.add(other._values)

    def mask(self, value: _Value) -> _Value:
        """Text, or any JSON value, with every secret in it replaced."""
        return self._mask(value) if self._values else value

    def _mask(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, MASK)
            return value
        if isinstance(value, dict):
            return {self._mask(key): self._mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mask(item) for item in value]
        return value
