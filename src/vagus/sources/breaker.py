"""When a failing server is tried again: at once, then after a pause, then not for a while."""

import math
import time

OPENS_AT = 5  # failures in a row
STEADY_SECONDS = 60  # a connection that lasts this long ends a row, as any answer does
_FIRST_PAUSE_SECONDS = 0.25
_FIRST_OPEN_SECONDS, _LONGEST_OPEN_SECONDS = 5.0, 60.0


class CircuitBreaker:
    def __init__(self) -> None:
        self.failures = 0  # in a row
        self.cause: str | None = None  # of the last one
        self.failed_at = -math.inf

    def failed(self, cause: str) -> None:
        self.failures += 1
        self.cause = cause
        self.failed_at = time.monotonic()

    @property
    def tripped(self) -> bool:
        """Whether callers are turned away during the wait, rather than kept waiting."""
        return self.failures >= OPENS_AT

    def wait(self) -> float:
        """The seconds until the next attempt."""
        if self.failures < 2:
            return 0
        if self.tripped:
            doublings = min(self.failures - OPENS_AT, 10)
            pause = min(_FIRST_OPEN_SECONDS * 2**doublings, _LONGEST_OPEN_SECONDS)
        else:
            pause = _FIRST_PAUSE_SECONDS * 2 ** (self.failures - 2)
        return max(0, self.failed_at + float(pause) - time.monotonic())

    def refusal(self) -> str:
        return (
            f"it failed {self.failures} times in a row, so Vagus will try again in "
            f"{math.ceil(self.wait())} s. The last time, {self.cause}"
        )
