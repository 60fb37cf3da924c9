"""Finding the place that a name means, with Open-Meteo's geocoding service."""

import re
from collections.abc import Mapping

import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.services import Service
from vagus.toolbox.weather.wording import language_of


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
