"""Checks the values for an algorithm, and turns them into arguments of `qgis_process`.

QGIS passes over an unknown parameter, field or option, and then reports success. So each of them
is refused here.
"""

import re
from collections.abc import Mapping
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.effects import current_effects
from vagus.toolbox.qgis.algorithms import INTERPOLATION_DATA, Algorithm, Parameter
from vagus.toolbox.qgis.workspace import VectorFacts, Workspace

_VECTOR_TYPES = ("source", "vector")
_FILE_TYPES = (*_VECTOR_TYPES, "raster", "layer", "multilayer", "file", "mesh", "pointcloud")
_COORDINATES = re.compile(r"[-+\d.eE, ]+(\[.*\])?")
_NUMERIC_FIELDS = ("Integer", "Integer64", "Real")
_SEPARATORS = {"enum": ",", "field": ";"}  # a list of any other type repeats its parameter
_LAYER_NAME = "|layername="


def check_names(algorithm: Algorithm, values: Mapping[str, Any]) -> None:
    """Refuse a parameter that the algorithm lacks, and a call that would save nothing."""
    if unknown := ", ".join(sorted(values.keys() - algorithm.parameters.keys())):
        raise ToolError(f"There is no parameter {unknown}. {algorithm.to_text()}")
    outputs = [name for name, each in algorithm.parameters.items() if each.is_output]
    if not outputs:
        raise ToolError(
            f"{algorithm.id} makes no file. It would only change a copy of its input, or a "
            "project or database. Search for one that has an output."
        )
    if not values.keys() & outputs:
        raise ToolError(f"Name a file to save the result in, as {' or '.join(outputs)}.")


class Arguments:
    """Builds the arguments for one run's inputs, and copies the files that they name."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._layers: dict[str, VectorFacts] = {}  # by parameter

    async def build(self, algorithm: Algorithm, values: Mapping[str, Any]) -> list[str]:
        values = {  # `qgis_process` demands a band even if it has a default
            name: each.default
            for name, each in algorithm.parameters.items()
            if each.type == "band" and not each.optional and isinstance(each.default, int)
        } | dict(values)
        inputs = [algorithm.parameters[name] for name in values]
        inputs.sort(key=lambda each: (bool(each.parent), each.type == "extent"))  # layers first
        arguments: list[str] = []
        for parameter in (each for each in inputs if not each.is_output):
            given = values[parameter.name]
            if parameter.type == "extent" and isinstance(given, list):
                given = ",".join(map(str, given))
            listed = given if isinstance(given, list) else [given]
            texts = [await self._text(parameter, value) for value in listed]
            if separator := _SEPARATORS.get(parameter.type):
                texts = [separator.join(texts)]
            arguments += (f"{parameter.name}={text}" for text in texts)
        return arguments

    async def _text(self, parameter: Parameter, value: Any) -> str:
        if parameter.type == INTERPOLATION_DATA:
            return await self._interpolation_data(parameter, value)
        if not isinstance(value, str | int | float) or "\0" in str(value):
            raise ToolError(f"{parameter.name} takes a text, a number, or a flat list of them.")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if parameter.type in _VECTOR_TYPES:
            source, self._layers[parameter.name] = await self._vector(text)
            return source
        if parameter.type == "extent":
            return await self._extent(text)
        if parameter.type in _FILE_TYPES:
            return await self._copy(text)
        if parameter.options:
            return _option(parameter, text)
        if parameter.type == "boolean" and text.lower() not in ("true", "false", "0", "1"):
            raise ToolError(f"{parameter.name} is true or false.")
        if layer := self._layers.get(parameter.parent or ""):
            if parameter.type == "field":
                return ";".join(_field(layer, name) for name in text.split(";"))
            if parameter.type == "distance":
                _note_degrees(layer, f"{parameter.name} is")
        return text

    async def _copy(self, source: str) -> str:
        path, mark, layer = source.partition(_LAYER_NAME)
        return f"{await self._workspace.copy_in(path)}{mark}{layer}"

    async def _vector(self, source: str) -> tuple[str, VectorFacts]:
        path, _, name = source.partition(_LAYER_NAME)
        file = await self._workspace.copy_in(path)
        layers = await self._workspace.vector_facts(file, name)
        layers = [each for each in layers if each.name != "layer_styles"]
        if len(layers) != 1:
            names = ", ".join(each.name for each in layers) or "none"
            raise ToolError(f"Name one layer, as {path}{_LAYER_NAME}NAME. It has: {names}.")
        if file.suffix.lower() == ".shp" and not any(file.parent.glob("*.[cC][pP][gG]")):
            current_effects().notes.append(
                f"{path} has no .cpg file, so QGIS may garble text that is not in English. If so, "
                "first convert it with reproject of the gis server, which finds its encoding."
            )
        if file.suffix.lower() == ".csv":
            current_effects().notes.append(
                f"QGIS reads {path} as text, with no points. To make a layer of it, use "
                "reproject of the gis server, or native:createpointslayerfromtable."
            )
        return await self._copy(source), layers[0]

    async def _extent(self, text: str) -> str:
        """Interpolation does not convert its extent, so that must be in its points' system."""
        points = self._layers.get(INTERPOLATION_DATA)
        if _COORDINATES.fullmatch(text):
            return text
        if points and not text.lower().endswith((".tif", ".tiff", ".asc")):
            _check_same_crs(points, (await self._vector(text))[1])
        return await self._copy(text)

    async def _interpolation_data(self, parameter: Parameter, value: Any) -> str:
        if not isinstance(value, dict) or value.keys() != {"layer", "field"}:
            raise ToolError(f"Give one object for {parameter.to_text()}.")
        if INTERPOLATION_DATA in self._layers:
            raise ToolError(f"{parameter.name} takes one layer. Merge them first.")
        source, layer = await self._vector(str(value["layer"]))
        field = _field(layer, str(value["field"]))
        if layer.fields[field] not in _NUMERIC_FIELDS:
            raise ToolError(f"{field} holds text, and only numbers can be interpolated.")
        self._layers[INTERPOLATION_DATA] = layer
        _note_degrees(layer, "distances and the size of a cell are")
        # The layer, "by attribute", the attribute's number, and "as points".
        return f"{source}::~::0::~::{list(layer.fields).index(field)}::~::0"


def _option(parameter: Parameter, text: str) -> str:
    names = [each.casefold() for each in parameter.options]
    if text.isdecimal() and int(text) < len(names):
        index = int(text)
    elif text.casefold() in names:
        index = names.index(text.casefold())
    else:
        raise ToolError(f"{text!r} is not an option of {parameter.to_text()}.")
    return parameter.options[index] if parameter.takes_names else str(index)


def _field(layer: VectorFacts, name: str) -> str:
    spellings = {each.casefold(): each for each in layer.fields}
    if (field := name if name in layer.fields else spellings.get(name.casefold())) is None:
        raise ToolError(f"{layer.name} has no field {name!r}. It has: {', '.join(layer.fields)}.")
    return field


def _check_same_crs(points: VectorFacts, area: VectorFacts) -> None:
    if points.crs != area.crs:
        raise ToolError(
            f"{points.name} is in {points.crs}, and {area.name} in {area.crs}. Reproject one first."
        )


def _note_degrees(layer: VectorFacts, what: str) -> None:
    if layer.in_degrees:
        current_effects().notes.append(
            f"{layer.name} is in longitude and latitude, so {what} in degrees, and not in metres. "
            "For metres, reproject it and run this again."
        )
