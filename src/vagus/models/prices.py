"""A model's list prices and context window, from `genai_prices`.

That library is slow to import, so the prices of the day are kept in the Vagus home.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from vagus.events import Usage
from vagus.models.library_cache import cached

_DAY_SECONDS = 86_400


class Charges(Struct, frozen=True, kw_only=True):
    """What a request is billed for, beyond its `Usage`."""

    cache_writes: int = 0  # of the input tokens
    hour_cache_writes: int = 0  # of those writes
    web_searches: int = 0
    terms: dict[str, str] = {}  # that have prices of their own, such as a service tier


class PriceList(Struct, frozen=True, kw_only=True):
    """One model's prices. Each is a list of tiers: above this many input tokens, these dollars."""

    expires: float
    context_tokens: int | None = None
    tiers: dict[str, list[tuple[int, float]]] | None = None  # None: the model is not listed

    def cost(self, usage: Usage, charges: Charges) -> float | None:
        if (tiers := self.tiers) is None:
            return None

        def rate(*keys: str) -> float:
            listed = next((tiers[key] for key in keys if key in tiers), [(0, 0.0)])
            return [price for start, price in listed if usage.input_tokens > start or not start][-1]

        reads = min(usage.cached_tokens, usage.input_tokens)
        writes = min(charges.cache_writes, usage.input_tokens - reads)
        hour_writes = min(charges.hour_cache_writes, writes)
        millionths = (
            (usage.input_tokens - reads - writes) * rate("input_mtok")
            + reads * rate("cache_read_mtok", "input_mtok")
            + (writes - hour_writes) * rate("cache_write_mtok", "input_mtok")
            + hour_writes * rate("cache_write_1h_mtok", "cache_write_mtok", "input_mtok")
            + usage.output_tokens * rate("output_mtok")
        )
        thousandths = rate("requests_kcount") + charges.web_searches * rate("web_searches_kcount")
        return millionths / 1e6 + thousandths / 1e3


class Prices:
    """Looks up one model's prices: at its URL, or else at `provider`."""

    def __init__(self, name: str, url: str, provider: str | None = None) -> None:
        self._model = name, url, provider
        self._lists: dict[str, PriceList] = {}  # by their terms

    async def current(self, terms: Mapping[str, str]) -> PriceList:
        key = str(terms)
        if key not in self._lists or not _is_current(self._lists[key]):
            ask = partial(asyncio.to_thread, look_up, *self._model, terms)
            self._lists[key] = await cached(
                ["prices", *self._model, terms],
                PriceList,
                ask,
                libraries=["genai_prices"],
                is_current=_is_current,
            )
        return self._lists[key]

    async def priced(self, usage: Usage, charges: Charges) -> Usage:
        """Return the usage with its cost, unless the provider stated that itself."""
        if usage.cost is not None or not usage.input_tokens:
            return usage
        return replace(usage, cost=(await self.current(charges.terms)).cost(usage, charges))


def look_up(name: str, url: str, provider: str | None, terms: Mapping[str, str]) -> PriceList:
    """Ask the library for a model's prices now."""
    from genai_prices import Usage, calc_price, types

    now = time.time()
    midnight = now - now % _DAY_SECONDS + _DAY_SECONDS  # in UTC, which is when new prices begin
    found = None
    with suppress(LookupError):
        found = calc_price(Usage(), name, provider_api_url=url, price_context=terms)
    if provider and not found:
        with suppress(LookupError):
            found = calc_price(Usage(), name, provider_id=provider, price_context=terms)
    if not found:
        return PriceList(expires=midnight)
    periods = found.model.prices if isinstance(found.model.prices, list) else []
    by_the_hour = any(isinstance(each.constraint, types.TimeOfDateConstraint) for each in periods)
    tiers = {
        key: [(0, float(price.base)), *((each.start, float(each.price)) for each in price.tiers)]
        if isinstance(price, types.TieredPrices)
        else [(0, float(price))]
        for key, price in vars(found.model_price).items()
        if price is not None
    }
    return PriceList(
        expires=now - now % 60 + 60 if by_the_hour else midnight,
        context_tokens=found.model.context_window,
        tiers=tiers,
    )


def _is_current(prices: PriceList) -> bool:
    return time.time() < prices.expires
