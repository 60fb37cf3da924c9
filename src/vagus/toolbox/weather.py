"""The `weather` server: forecasts from Open-Meteo, in English and Chinese."""

import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Annotated, Literal

import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.toolbox.fonts import has_chinese
from vagus.toolbox.framework import Server, ServerOptions, reply
from vagus.toolbox.services import Service

Language = Literal["en", "zh"]

# The WMO weather codes that Open-Meteo uses.
_SKIES = {
    0: ("clear", "晴"),
    1: ("mainly clear", "晴间多云"),
    2: ("partly cloudy", "多云"),
    3: ("overcast", "阴"),
    45: ("fog", "雾"),
    48: ("freezing fog", "冻雾"),
    51: ("light drizzle", "小毛毛雨"),
    53: ("drizzle", "毛毛雨"),
    55: ("dense drizzle", "浓毛毛雨"),
    56: ("light freezing drizzle", "小冻毛毛雨"),
    57: ("dense freezing drizzle", "浓冻毛毛雨"),
    61: ("light rain", "小雨"),
    63: ("rain", "中雨"),
    65: ("heavy rain", "大雨"),
    66: ("light freezing rain", "小冻雨"),
    67: ("heavy freezing rain", "强冻雨"),
    71: ("light snow", "小雪"),
    73: ("snow", "中雪"),
    75: ("heavy snow", "大雪"),
    77: ("snow grains", "米雪"),
    80: ("light showers", "小阵雨"),
    81: ("showers", "阵雨"),
    82: ("violent showers", "强阵雨"),
    85: ("light snow showers", "小阵雪"),
    86: ("heavy snow showers", "强阵雪"),
    95: ("thunderstorm", "雷雨"),
    96: ("thunderstorm with light hail", "雷雨伴小冰雹"),
    99: ("thunderstorm with heavy hail", "雷雨伴大冰雹"),
}
NOW = {
    "en": "{place} now: {sky}, {celsius}°C, humidity {humidity_percent}%, wind {wind_kmh} km/h.",
    "zh": "{place} 现在：{sky}，{celsius}°C，湿度 {humidity_percent}%，风速 {wind_kmh} km/h。",
}
DAY = {
    "en": "{date}{when}: {sky}, {low_celsius} to {high_celsius}°C, precipitation {rain_mm} mm.",
    "zh": "{date}{when}：{sky}，{low_celsius} 至 {high_celsius}°C，降水 {rain_mm} mm。",
}
WHEN = {"en": {0: " (today)", 1: " (tomorrow)"}, "zh": {0: "（今天）", 1: "（明天）"}}
CREDIT = {"en": "Weather data by Open-Meteo.com", "zh": "数据来源：Open-Meteo.com"}


def language_of(text: str) -> Language:
    return "zh" if has_chinese(text) else "en"


def sky(code: int | None, language: Language) -> str | None:
    return _SKIES[code][language == "zh"] if code in _SKIES else None


class Place(msgspec.Struct):
    """The service leaves out every field that is empty or zero."""

    name: str
    latitude: float = 0
    longitude: float = 0
    population: int = 0
    admin1: str = ""
    country: str = ""
    country_code: str = ""

    def full_name(self) -> str:
        return ", ".join(dict.fromkeys(filter(None, (self.name, self.admin1, self.country))))

    def is_in(self, region: str) -> bool:
        own = f"{self.admin1} {self.country} {self.country_code}"
        return re.search(rf"\b{re.escape(region)}", own, re.IGNORECASE) is not None


class _Places(msgspec.Struct):
    results: list[Place] = []


async def find(gazetteer: Service, key: Mapping[str, str], wanted: str) -> Place:
    language = language_of(wanted)

    async def named(name: str) -> list[Place]:
        query = {"name": name, "language": language, **key}
        return (await gazetteer.get("/v1/search", query, _Places)).results

    name, *regions = (part.strip() for part in re.split("[,，]", wanted))
    # The service takes one region, and knows abbreviations such as TX.
    if regions and (places := await named(f"{name}, {regions[0]}")):
        return places[0]
    places = await named(name)
    if language == "zh":
        # Two characters match only exactly, so 北京 can miss 北京市 and find a village.
        places += await named(name.removesuffix("市") if name.endswith("市") else f"{name}市")
        places.sort(key=lambda place: place.population, reverse=True)
    if not places:
        raise ToolError(f"No place is called {name}. Give just a city's name, or its English one.")
    for place in places:
        if all(map(place.is_in, regions)):
            return place
    choices = "; ".join(place.full_name() for place in places[:5])
    raise ToolError(f"There is no {name} in {', '.join(regions)}. Choose one of: {choices}")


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
        language = language_of(place)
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
        sky=sky(current.weather_code, language),
        celsius=current.temperature_2m,
        humidity_percent=current.relative_humidity_2m,
        wind_kmh=current.wind_speed_10m,
    )
    days = [
        Day(
            date=date,
            sky=sky(code, language),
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

    lines = [NOW[language].format(place=forecast.place, **shown(forecast.now))]
    lines += [
        DAY[language].format(when=WHEN[language].get(ahead, ""), **shown(day))
        for ahead, day in enumerate(forecast.days)
    ]
    return "\n".join([*lines, CREDIT[language]])
