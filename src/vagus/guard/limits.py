"""How often, and how many at once, each caller may call."""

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
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds


class _CompiledLimit:
    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.glob = glob(limit.tool)
        self.who = CallerMatcher(limit.who)
        # Named by what it is about, so that its counts outlast a reload and hold across replicas.
        self.key = " ".join((limit.tool, *limit.who))
        self.rates = parse_rates(limit.rate) if limit.rate else []


class Limits:
    def __init__(self, valkey: str | None) -> None:
        self._valkey = valkey
        self._limits: list[_CompiledLimit] = []
        self._rates: Rates | None = None
        self._running: Counter[tuple[str, str]] = Counter()

    def follow(self, policies: Iterable[Policy]) -> None:
        limits = [_CompiledLimit(limit) for policy in policies for limit in policy.limits]
        if self._rates is None and any(each.rates for each in limits):
            from vagus.guard.rates import Rates

            self._rates = Rates(self._valkey)
        self._limits = limits

    async def admit(self, caller: Caller, primitive: Primitive) -> Release | None:
        """Count a call, or raise Limited. What it returns is to be called when the call ends."""
        if not self._limits:
            return None
        names = full_names(primitive)
        limits = [
            each
            for each in self._limits
            if any(map(each.glob, names)) and each.who.includes(caller.name, caller.groups)
        ]
        release = self._occupy(caller, primitive, limits)
        rates = {(rate, each.key): None for each in limits for rate in each.rates}
        try:
            if rates and self._rates and (spent := await self._rates.hit(caller.name, list(rates))):
                raise LimitExceeded(
                    f"{primitive.id} is over its limit: {spent.cause}. "
                    f"Try again in {spent.wait} s.",
                    spent.wait,
                )
        except BaseException:
            release()
            raise
        return release

    async def close(self) -> None:
        if self._rates:
            await self._rates.close()

    def _occupy(
        self, caller: Caller, primitive: Primitive, limits: list[_CompiledLimit]
    ) -> Release:
        places = set()
        for each in limits:
            if (most := each.limit.concurrent) is not None:
                place = (caller.name, each.key)
                if self._running[place] >= most:
                    cause = f"{primitive.id} is over its limit of {most} at once"
                    raise LimitExceeded(f"{cause}. Try again when a call has ended.", 1)
                places.add(place)
        self._running.update(places)

        def release() -> None:
            for place in places:
                self._running[place] -= 1
                if not self._running[place]:
                    del self._running[place]

        return release
