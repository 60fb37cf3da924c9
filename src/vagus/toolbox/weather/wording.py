"""A forecast's words, in English and Chinese."""

from typing import Literal

from vagus.toolbox.fonts import has_chinese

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
