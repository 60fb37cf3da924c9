"""Enforces the policy's rate and concurrency limits, for each caller."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from vagus.config.policy import Limit, Policy, parse_rates
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.guard.matching import CallerMatcher, full_names, glob
from vagus.sources.primitive import Primitive

if TYPE_CHECKING:
    from vagus.guard.rates import Rates

Release = Callable[[], None]


class LimitExceeded(VagusError):
    """A call was refused because its caller is over a rate or concurrency limit."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds


class _CompiledLimit:
    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.glob = glob(limit.tool)
        self.who = CallerMatcher(limit.who)
        # Keyed by what it matches, so that its counts outlast a reload and hold across replicas.
        self.key = " ".join((limit.tool, *limit.who))
        self.rates = parse_rates(limit.rate) if limit.rate else []


class Limits:
    """The limits in force, and each caller's use of them."""

    def __init__(self, valkey: str | None) -> None:
        self._valkey = valkey
        self._limits: list[_CompiledLimit] = []
        self._rates: Rates | None = None
        self._running: Counter[tuple[str, str]] = Counter()

    def follow(self, policies: Iterable[Policy]) -> None:
        """Replace the limits with those of these policies, keeping the counts so far."""
        limits = [_CompiledLimit(limit) for policy in policies for limit in policy.limits]
        if self._rates is None and any(each.rates for each in limits):
            from vagus.guard.rates import Rates

            self._rates = Rates(self._valkey)
        self._limits = limits

    async def admit(self, caller: Caller, primitive: Primitive) -> Release | None:
        """Count a call, or raise `LimitExceeded`.

        Returns the function to call when the call ends, or None if there are no limits.
        """
        if not self._limits or primitive.is_program:  # its own calls are counted
            return None
        names = full_names(primitive)
        limits = [
            each
            for each in self._limits
            if any(map(each.glob, names)) and each.who.includes(caller.names, caller.groups)
        ]
        if primitive.is_own:  # a glob would count `read_resource` and then the read inside it
            limits = [each for each in limits if each.limit.tool in names]
        release = self._acquire_slots(caller, primitive, limits)
        rates = {(rate, each.key): None for each in limits for rate in each.rates}
        try:
            if (
                rates
                and self._rates
                and (exceeded := await self._rates.hit(caller.name, list(rates)))
            ):
                raise LimitExceeded(
                    f"{primitive.id} is over its limit: {exceeded.cause}. "
                    f"Try again in {exceeded.wait} s.",
                    exceeded.wait,
                )
        except BaseException:
            release()
            raise
        return release

    async def close(self) -> None:
        if self._rates:
            await self._rates.close()

    def _acquire_slots(
        self, caller: Caller, primitive: Primitive, limits: list[_CompiledLimit]
    ) -> Release:
        """Take a slot in each concurrency limit, and return the function that frees them."""
        slots = set()
        for each in limits:
            if (maximum := each.limit.concurrent) is not None:
                slot = (caller.name, each.key)
                if self._running[slot] >= maximum:
                    cause = f"{primitive.id} is over its limit of {maximum} at once"
                    raise LimitExceeded(f"{cause}. Try again when a call has ended.", 1)
                slots.add(slot)
        self._running.update(slots)

        def release() -> None:
            for slot in slots:
                self._running[slot] -= 1
                if not self._running[slot]:
                    del self._running[slot]

        return release
