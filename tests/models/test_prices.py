import time

import genai_prices
import pytest
from genai_prices.data import providers

from vagus.events import Usage
from vagus.models import prices
from vagus.models.prices import Charges, Prices, look_up

NOWHERE = "https://example.com/v1"


@pytest.mark.parametrize("provider", ["openai", "anthropic", "x-ai", "groq", "mistral"])
def test_every_listed_model_costs_what_the_library_says(provider):
    [models] = [each.models for each in providers if each.id == provider]
    compared = 0
    for name in (each.id for each in models if each.is_match(each.id)):
        for terms, size in (({}, 1000), ({"service_tier": "flex", "speed": "fast"}, 900_000)):
            tokens = genai_prices.Usage(
                input_tokens=size,
                output_tokens=70,
                cache_read_tokens=400,
                cache_write_tokens=300,
                cache_write_1h_tokens=100,
            )
            listed = genai_prices.calc_price(
                tokens, name, provider_id=provider, price_context=terms
            )
            charges = Charges(cache_writes=300, hour_cache_writes=100)
            cost = look_up(name, NOWHERE, provider, terms).cost(Usage(size, 70, 400), charges)
            assert cost == pytest.approx(float(listed.total_price)), name
            compared += 1
    assert compared


async def test_a_model_is_priced_only_at_an_address_that_lists_it():
    usage = Usage(1_000_000, 0, 400_000)
    listed = await Prices("gpt-4o", "https://api.openai.com/v1").priced(usage, Charges())
    assert listed.cost == pytest.approx(0.6 * 2.5 + 0.4 * 1.25)
    assert (await Prices("gpt-4o", NOWHERE).priced(usage, Charges())).cost is None


async def test_prices_are_looked_up_again_on_another_day(monkeypatch):
    today = await Prices("gpt-4o", NOWHERE, "openai").current({})
    assert 0 < today.expires - time.time() <= 86_400
    monkeypatch.setattr(prices.time, "time", lambda: today.expires + 1)
    tomorrow = await Prices("gpt-4o", NOWHERE, "openai").current({})
    assert tomorrow.expires == today.expires + 86_400
