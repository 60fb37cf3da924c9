"""When a failing server is tried again: at once, then after a pause, then not for a while."""

import math
import time

OPENS_AT = 5  # failures in a row
STEADY_SECONDS = 60  # a connection that lasts this long resets the count, as any answer does
_FIRST_PAUSE_SECONDS = 0.25
_FIRST_OPEN_SECONDS, _LONGEST_OPEN_SECONDS = 5.0, 60.0


class CircuitBreaker:
    """Counts a server's consecutive failures, and sets the backoff before the next attempt."""

    def __init__(self) -> None:
        self.failures = 0  # in a row
        self.cause: str | None = None  # of the last one
        self.failed_at = -math.inf

    def record_failure(self, cause: str) -> None:
        self.failures += 1
        self.cause = cause
        self.failed_at = time.monotonic()

    @property
    def is_open(self) -> bool:
        """Whether callers are refused during the backoff, rather than kept waiting."""
        return self.failures >= OPENS_AT

    def backoff_seconds(self) -> float:
        """Return the seconds until the next attempt."""
        if self.failures < 2:
            return 0
        if self.is_open:
            doublings = min(self.failures - OPENS_AT, 10)
            pause = min(_FIRST_OPEN_SECONDS * 2**doublings, _LONGEST_OPEN_SECONDS)
        else:
            pause = _FIRST_PAUSE_SECONDS * 2 ** (self.failures - 2)
        return max(0, self.failed_at + float(pause) - time.monotonic())

    def refusal_message(self) -> str:
        """Return the message for a caller who is refused while the breaker is open."""
        return (
            f"it failed {self.failures} times in a row, so Vagus will try again in "
            f"{math.ceil(self.backoff_seconds())} s. The last time, {self.cause}"
        )
