"""The one tool of `weather`: find the place, then ask for its forecast."""

from itertools import zip_longest
from typing import Annotated

import msgspec
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.toolbox.frame import Server, ServerOptions, reply
from vagus.toolbox.services import Service
from vagus.toolbox.weather import wording
from vagus.toolbox.weather.places import Place, find
from vagus.toolbox.weather.wording import Language


class Options(ServerOptions, frozen=True, kw_only=True):
    base_url: str = "https://api.open-meteo.com"
    geocoding_url: str = "https://geocoding-api.open-meteo.com"
    api_key: str = ""  # for commercial use, with the `customer-` URLs


class Now(BaseModel):
    sky: str | None
    celsius: float | None
    humidity_percent: int | None
    wind_kmh: float | None


class Day(BaseModel):
    date: str
    sky: str | None
    low_celsius: float | None
    high_celsius: float | None
    rain_mm: float | None


class Forecast(BaseModel):
    place: str
    now: Now
    days: list[Day]


class _Current(msgspec.Struct):
    weather_code: int | None
    temperature_2m: float | None
    relative_humidity_2m: int | None
    wind_speed_10m: float | None


class _Daily(msgspec.Struct):
    time: list[str]
    weather_code: list[int | None]
    temperature_2m_min: list[float | None]
    temperature_2m_max: list[float | None]
    precipitation_sum: list[float | None]


class _Weather(msgspec.Struct):
    current: _Current
    daily: _Daily


def build(options: Options) -> Server:
    server = Server("weather")
    key = {"apikey": options.api_key} if options.api_key else {}
    gazetteer = Service("Open-Meteo's place search", options.geocoding_url)
    forecasts = Service("Open-Meteo", options.base_url)

    @server.reads(outside=True)
    async def forecast(
        place: Annotated[str, Field(min_length=2, max_length=200)],
        days: Annotated[int, Field(ge=1, le=16)] = 3,
    ) -> Annotated[CallToolResult, Forecast]:
        """Get a city's weather: now, today and the next days."""
        language = wording.language_of(place)
        found = await find(gazetteer, key, place)
        query: dict[str, str | float] = {
            "latitude": found.latitude,
            "longitude": found.longitude,
            "current": ",".join(_Current.__struct_fields__),
            "daily": ",".join(_Daily.__struct_fields__[1:]),
            "forecast_days": days,
            "timezone": "auto",
            **key,
        }
        result = _forecast(found, await forecasts.get("/v1/forecast", query, _Weather), language)
        return reply(_in_words(result, language), result)

    return server


def _forecast(place: Place, weather: _Weather, language: Language) -> Forecast:
    current = weather.current
    now = Now(
        sky=wording.sky(current.weather_code, language),
        celsius=current.temperature_2m,
        humidity_percent=current.relative_humidity_2m,
        wind_kmh=current.wind_speed_10m,
    )
    days = [
        Day(
            date=date,
            sky=wording.sky(code, language),
            low_celsius=low,
            high_celsius=high,
            rain_mm=rain,
        )
        for date, code, low, high, rain in zip_longest(*msgspec.structs.astuple(weather.daily))
    ]
    return Forecast(place=place.full_name(), now=now, days=days)


def _in_words(forecast: Forecast, language: Language) -> str:
    def shown(data: BaseModel) -> dict[str, object]:
        return {name: "?" if value is None else value for name, value in data}

    lines = [wording.NOW[language].format(place=forecast.place, **shown(forecast.now))]
    lines += [
        wording.DAY[language].format(when=wording.WHEN[language].get(ahead, ""), **shown(day))
        for ahead, day in enumerate(forecast.days)
    ]
    return "\n".join([*lines, wording.CREDIT[language]])
