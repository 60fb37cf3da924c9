import pytest

from tests.support.bundled import Bundled
from tests.support.services import STOCKS_KEY, alpha_vantage, open_meteo, serving


@pytest.fixture(scope="module")
def weather():
    with serving(open_meteo) as url:
        yield Bundled("weather", baseUrl=url, geocodingUrl=url)


@pytest.fixture(scope="module")
def market():
    with serving(alpha_vantage) as url:
        yield url


async def test_a_forecast_is_in_the_language_of_the_place(weather):
    text = (await weather.call("forecast", place="北京")).content[0].text
    assert "北京, 北京市, 中国 现在：多云，17.3°C" in text
    assert "（明天）：小雨，7.0 至 15.2°C" in text
    days = (await weather.data("forecast", place="Greenwich"))["days"]
    assert [day["sky"] for day in days] == ["partly cloudy", "light rain", None]


async def test_a_region_chooses_among_places_of_one_name(weather):
    assert (await weather.data("forecast", place="Portland, maine"))["place"] == "Portland, Maine"
    assert "Portland, Oregon; Portland" in await weather.error("forecast", place="Portland, Peru")
    assert "No place is called Atlantis" in await weather.error("forecast", place="Atlantis")
    assert "Latitude must be in range" in await weather.error("forecast", place="Nowhere")


@pytest.mark.parametrize(
    ("asked", "found"),
    [("Austin, TX", "Austin, Texas"), ("成都", "成都市, 四川"), ("北京市", "北京, 北京市, 中国")],
)
async def test_a_city_is_found_as_people_name_it(weather, asked, found):
    assert (await weather.data("forecast", place=asked))["place"] == found


async def test_prices_come_oldest_first_with_their_change(market):
    prices = await Bundled("stocks", baseUrl=market, apiKey=STOCKS_KEY).data(
        "prices", symbol="nvda"
    )
    assert [day["close"] for day in prices["days"]] == [180, 183.5, 179.25, 186.4, 189.9]
    assert (prices["change_percent"], prices["high"], prices["low"]) == (5.5, 191.9, 176.25)


@pytest.mark.parametrize(
    ("key", "symbol", "said"),
    [("", "NVDA", '"apiKey"'), (STOCKS_KEY, "A&b=1", "ticker"), ("spent", "NVDA", "[key]: limit")],
)
async def test_a_failure_with_status_200_is_an_error(market, key, symbol, said):
    assert said in await Bundled("stocks", baseUrl=market, apiKey=key).error(
        "prices", symbol=symbol
    )


async def test_a_wrong_or_absent_service_is_named_without_the_key():
    with serving(lambda *_: (200, b"<html>")) as url:
        stocks = Bundled("stocks", baseUrl=url, apiKey="s3cret")
        assert "unexpected answer" in await stocks.error("prices", symbol="A")
    message = await stocks.error("prices", symbol="A")
    assert "could not be reached" in message
    assert "s3cret" not in message
