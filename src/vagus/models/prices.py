"""The list price of a model at a URL, from the table that ships in `genai-prices`."""

from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from vagus.models.provider import Completion


class Prices:
    def __init__(self, name: str, url: str) -> None:
        import genai_prices

        self._name = name
        self._url = url
        listed = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=url)
        self.context_tokens = listed.model.context_window

    @classmethod
    def find(cls, name: str, url: str) -> Self | None:
        with suppress(LookupError):
            return cls(name, url)
        return None

    def priced(self, completion: Completion) -> Completion:
        """With its cost, unless the provider stated that itself."""
        import genai_prices

        usage = completion.usage
        if usage.cost is not None or not usage.input_tokens:
            return completion
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=min(usage.cached_tokens, usage.input_tokens),
        )
        price = genai_prices.calc_price(tokens, self._name, provider_api_url=self._url)
        return replace(completion, usage=replace(usage, cost=float(price.total_price)))
