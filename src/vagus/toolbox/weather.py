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
_CONDITIONS = {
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
_NOW_TEMPLATE = {
    "en": "{place} now: {sky}, {celsius}°C, humidity {humidity_percent}%, wind {wind_kmh} km/h.",
    "zh": "{place} 现在：{sky}，{celsius}°C，湿度 {humidity_percent}%，风速 {wind_kmh} km/h。",
}
_DAY_TEMPLATE = {
    "en": "{date}{when}: {sky}, {low_celsius} to {high_celsius}°C, precipitation {rain_mm} mm.",
    "zh": "{date}{when}：{sky}，{low_celsius} 至 {high_celsius}°C，降水 {rain_mm} mm。",
}
_RELATIVE_DAYS = {"en": {0: " (today)", 1: " (tomorrow)"}, "zh": {0: "（今天）", 1: "（明天）"}}
_CREDIT = {"en": "Weather data by Open-Meteo.com", "zh": "数据来源：Open-Meteo.com"}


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


class _Place(msgspec.Struct):
    """A geocoding result. The service omits every field that is empty or zero."""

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
        regions = f"{self.admin1} {self.country} {self.country_code}"
        return re.search(rf"\b{re.escape(region)}", regions, re.IGNORECASE) is not None


class _Places(msgspec.Struct):
    results: list[_Place] = []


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
    auth = {"apikey": options.api_key} if options.api_key else {}
    geocoder = Service("Open-Meteo's place search", options.geocoding_url)
    forecasts = Service("Open-Meteo", options.base_url)

    @server.reads(outside=True)
    async def forecast(
        place: Annotated[str, Field(min_length=2, max_length=200)],
        days: Annotated[int, Field(ge=1, le=16)] = 3,
    ) -> Annotated[CallToolResult, Forecast]:
        """Get a city's weather: now, today and the next days."""
        language = _language_of(place)
        found = await _geocode(geocoder, auth, place)
        query: dict[str, str | float] = {
            "latitude": found.latitude,
            "longitude": found.longitude,
            "current": ",".join(_Current.__struct_fields__),
            "daily": ",".join(_Daily.__struct_fields__[1:]),
            "forecast_days": days,
            "timezone": "auto",
            **auth,
        }
        result = _to_forecast(found, await forecasts.get("/v1/forecast", query, _Weather), language)
        return reply(_format_forecast(result, language), result)

    return server


async def _geocode(geocoder: Service, auth: Mapping[str, str], place_name: str) -> _Place:
    """Find the place that a name such as "Paris" or "Paris, TX" means."""
    language = _language_of(place_name)

    async def search_by_name(name: str) -> list[_Place]:
        query = {"name": name, "language": language, **auth}
        return (await geocoder.get("/v1/search", query, _Places)).results

    name, *regions = (part.strip() for part in re.split("[,，]", place_name))
    # The service takes one region, and knows abbreviations such as TX.
    if regions and (places := await search_by_name(f"{name}, {regions[0]}")):
        return places[0]
    places = await search_by_name(name)
    if language == "zh":
        # Two characters match only exactly, so 北京 can miss 北京市 and find a village.
        places += await search_by_name(
            name.removesuffix("市") if name.endswith("市") else f"{name}市"
        )
        places.sort(key=lambda place: place.population, reverse=True)
    if not places:
        raise ToolError(f"No place is called {name}. Give just a city's name, or its English one.")
    for place in places:
        if all(map(place.is_in, regions)):
            return place
    choices = "; ".join(place.full_name() for place in places[:5])
    raise ToolError(f"There is no {name} in {', '.join(regions)}. Choose one of: {choices}")


def _language_of(text: str) -> Language:
    return "zh" if has_chinese(text) else "en"


def _describe_conditions(code: int | None, language: Language) -> str | None:
    return _CONDITIONS[code][language == "zh"] if code in _CONDITIONS else None


def _to_forecast(place: _Place, weather: _Weather, language: Language) -> Forecast:
    current = weather.current
    now = Now(
        sky=_describe_conditions(current.weather_code, language),
        celsius=current.temperature_2m,
        humidity_percent=current.relative_humidity_2m,
        wind_kmh=current.wind_speed_10m,
    )
    days = [
        Day(
            date=date,
            sky=_describe_conditions(code, language),
            low_celsius=low,
            high_celsius=high,
            rain_mm=rain,
        )
        for date, code, low, high, rain in zip_longest(*msgspec.structs.astuple(weather.daily))
    ]
    return Forecast(place=place.full_name(), now=now, days=days)


def _format_forecast(forecast: Forecast, language: Language) -> str:
    def fields(data: BaseModel) -> dict[str, object]:
        return {name: "?" if value is None else value for name, value in data}

    lines = [_NOW_TEMPLATE[language].format(place=forecast.place, **fields(forecast.now))]
    lines += [
        _DAY_TEMPLATE[language].format(
            when=_RELATIVE_DAYS[language].get(days_ahead, ""), **fields(day)
        )
        for days_ahead, day in enumerate(forecast.days)
    ]
    return "\n".join([*lines, _CREDIT[language]])
