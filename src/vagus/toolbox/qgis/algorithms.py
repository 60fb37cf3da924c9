"""Processing algorithms and their parameters, as `qgis_process` describes them."""

import re
from typing import Any

from pydantic import BaseModel

INTERPOLATION_DATA = "idw_interpolation_data"
_HINTS = {
    INTERPOLATION_DATA: 'such as {"layer": "points.gpkg", "field": "height"}',
    "extent": 'a layer\'s path, or "xmin,xmax,ymin,ymax"',
    "distance": "in the units of the layer's coordinate system",
    "crs": "such as EPSG:4326",
    "point": '"x,y"',
}


class Listing(BaseModel):
    """One algorithm, as a search finds it."""

    id: str
    name: str
    group: str
    tags: list[str]


class Parameter(BaseModel):
    name: str
    description: str
    type: str
    optional: bool
    is_output: bool
    default: Any = None
    options: list[str] = []  # of an enum, which QGIS takes by number
    takes_names: bool = False  # or else by name
    parent: str | None = None  # the layer that a field or a distance belongs to

    def to_text(self) -> str:
        facts = ["output file" if self.is_output else self.type, _HINTS.get(self.type, "")]
        if self.options:
            facts.append(", ".join(map("{}={}".format, range(len(self.options)), self.options)))
        if self.default not in (None, ""):
            facts.append(f"default {self.default}")
        elif self.optional:
            facts.append("optional")
        return f"{self.name}: {self.description} ({'; '.join(filter(None, facts))})"


class Algorithm(BaseModel):
    id: str
    name: str
    parameters: dict[str, Parameter]

    def to_text(self) -> str:
        lines = [each.to_text() for each in self.parameters.values()]
        return "\n".join([f"{self.id}: {self.name}", *lines])


def parse_listings(document: Any) -> list[Listing]:
    """Read the output of `qgis_process list --json`."""
    return [
        Listing(id=key, name=each["name"], group=each["group"] or "", tags=each["tags"])
        for provider in document["providers"].values()
        for key, each in provider["algorithms"].items()
        if not each["deprecated"]
    ]


def parse_algorithm(document: Any) -> Algorithm:
    """Read the output of `qgis_process help ID --json`."""
    parameters = {}
    for name, each in document["parameters"].items():
        raw = each["raw_definition"]
        parameters[name] = Parameter(
            name=name,
            description=each["description"] or "",
            type=raw["parameter_type"],
            optional=each["optional"],
            is_output=each["is_destination"],
            default=each["default_value"],
            options=raw.get("options") or [],
            takes_names=bool(raw.get("uses_static_strings")),
            parent=raw.get("parent_layer") or raw.get("parent") or None,
        )
    details = document["algorithm_details"]
    return Algorithm(id=details["id"], name=details["name"], parameters=parameters)


def best_matches(listings: list[Listing], query: str, limit: int) -> list[Listing]:
    """Rank algorithms by the words of the query that they have. A word in the name counts most."""
    stems = [word[:7] for word in re.findall(r"\w{2,}", query.casefold())]

    def score(listing: Listing) -> int:
        title = f"{listing.id} {listing.name}".casefold()
        rest = " ".join([listing.group, *listing.tags]).casefold()
        return sum(2 if stem in title else stem in rest for stem in stems)

    return sorted(filter(score, listings), key=lambda each: (-score(each), len(each.name)))[:limit]
