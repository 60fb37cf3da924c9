"""The tools of `qgis`."""

import math
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import (
    MAX_UNDO_BYTES,
    UNDOABLE,
    add_undo_tool,
    check_output,
    write_with_undo,
)
from vagus.toolbox.effects import FileChange, PreviewEnded, current_effects
from vagus.toolbox.framework import RootedOptions, Server, StartupError, reply
from vagus.toolbox.qgis import algorithms
from vagus.toolbox.qgis.algorithms import Algorithm, Listing, Parameter
from vagus.toolbox.qgis.arguments import Arguments, check_names
from vagus.toolbox.qgis.workspace import Installation, Workspace

_MAX_MATCHES = 12
_MAX_NOTES = 5
_MAX_FILES = 200
_MAX_PARAMETER_BYTES = 100_000
_VECTOR_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".csv", ".xlsx")
_SUFFIXES = {
    "sink": _VECTOR_SUFFIXES,
    "vectorDestination": _VECTOR_SUFFIXES,
    "rasterDestination": (".tif", ".tiff"),
}
_CELL_SIZE = re.compile(
    r"(?:PIXEL_SIZE|CELL_?SIZE|TARGET_RESOLUTION|MAP_UNITS_PER_PIXEL)=(\d*\.?\d+)"
)
# Without these, $area and $length of a layer in longitude and latitude would be in degrees.
_MEASURES = ("--ELLIPSOID=EPSG:7030", "--DISTANCE_UNITS=meters", "--AREA_UNITS=m2")

AlgorithmId = Annotated[str, Field(max_length=200, description="Such as native:buffer")]


class Options(RootedOptions, frozen=True, kw_only=True):
    program: str = "qgis_process"
    sandbox: bool = True
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 600


class Matches(BaseModel):
    algorithms: list[Listing]


class Ran(BaseModel):
    outputs: dict[str, str]  # each file's path, by parameter
    values: dict[str, Any]  # the results that are not files
    change: str  # for `undo`


def build(options: Options) -> Server:
    server = Server("qgis")
    roots = options.open_roots()
    if (program := shutil.which(options.program)) is None:
        raise StartupError(
            f'"{options.program}" was not found. Install QGIS (on Debian or Ubuntu: apt install '
            'qgis python3-qgis), or give its full path as "program".'
        )
    # Debian's wrapper passes an option of the desktop program, which this one refuses.
    program = shutil.which(f"{program}.bin") or program
    installation = Installation(Path(program).absolute(), options.sandbox, options.timeout_seconds)
    listings: list[Listing] = []
    described: dict[str, Algorithm] = {}

    @contextmanager
    def open_workspace() -> Iterator[Workspace]:
        with tempfile.TemporaryDirectory(prefix="vagus-qgis-") as folder:
            yield Workspace(installation, roots, folder)

    async def find(algorithm: str) -> Algorithm:
        if not re.fullmatch(r"\w+:[\w.]+", algorithm):  # QGIS would also take a script's path
            raise ToolError(f"{algorithm!r} is not an algorithm's id. Search for one.")
        if algorithm not in described:
            with open_workspace() as workspace:
                document = await workspace.qgis("help", algorithm, "--json")
            described[algorithm] = algorithms.parse_algorithm(document)
        return described[algorithm]

    @server.reads(outside=False, slow=True)
    async def search(
        query: Annotated[str, Field(max_length=200)],
    ) -> Annotated[CallToolResult, Matches]:
        """Find QGIS Processing algorithms by a few English words, such as "interpolation"."""
        if not listings:
            with open_workspace() as workspace:
                listings[:] = algorithms.parse_listings(await workspace.qgis("list", "--json"))
        found = algorithms.best_matches(listings, query, _MAX_MATCHES)
        lines = "\n".join(f"{each.id}: {each.name} ({each.group})" for each in found)
        return reply(lines or "None matches. Try other English words.", Matches(algorithms=found))

    @server.reads(outside=False, slow=True)
    async def describe(algorithm: AlgorithmId) -> Annotated[CallToolResult, Algorithm]:
        """Show the parameters of a QGIS algorithm."""
        found = await find(algorithm)
        return reply(found.to_text(), found)

    @server.acts(outside=False, destructive=True, slow=True, preview=True, meta=UNDOABLE)
    async def run(
        algorithm: AlgorithmId, parameters: dict[str, Any], overwrite: bool = False
    ) -> Annotated[CallToolResult, Ran]:
        """Run a QGIS algorithm. Layers and outputs are paths of files. Distances and cell sizes
        are in the layer's units, so first reproject one that is in longitude and latitude."""
        if len(msgspec.json.encode(parameters)) > _MAX_PARAMETER_BYTES:
            raise ToolError(f"The parameters are over {_MAX_PARAMETER_BYTES:,} bytes.")
        found = await find(algorithm)
        values = {name: value for name, value in parameters.items() if value not in (None, "")}
        check_names(found, values)
        targets = {
            name: _target(roots, each, str(values[name]), overwrite)
            for name, each in found.parameters.items()
            if each.is_output and name in values
        }
        with open_workspace() as workspace:
            arguments = await Arguments(workspace).build(found, values)
            if current_effects().preview:
                current_effects().changes += (
                    FileChange(str(each), "replace" if each.exists() else "create")
                    for each in targets.values()
                )
                raise PreviewEnded
            return await _run(workspace, roots, found, arguments, targets, overwrite)

    add_undo_tool(server, roots)
    return server


def _target(roots: Roots, parameter: Parameter, path: str, overwrite: bool) -> Path:
    suffixes = _SUFFIXES.get(parameter.type) or [Path(path).suffix.lower()]
    return check_output(roots, path, suffixes, overwrite)


async def _run(
    workspace: Workspace,
    roots: Roots,
    algorithm: Algorithm,
    arguments: list[str],
    targets: Mapping[str, Path],
    overwrite: bool,
) -> CallToolResult:
    """Run an algorithm, check what it made, and only then save that."""
    made = {
        name: workspace.folder / f"out{n}" / targets[name].name for n, name in enumerate(targets)
    }
    for name, file in made.items():
        file.parent.mkdir()
        arguments.append(f"{name}={file}")
    document = await workspace.qgis("run", algorithm.id, "--json", *_MEASURES, "--", *arguments)
    log = document["log"]
    # If a program of GDAL fails, QGIS still exits with 0. It logs mere warnings as errors too.
    is_complete = "Process completed successfully" in log.get("info", [])
    if algorithm.id.startswith("gdal:") and log.get("errors") and not is_complete:
        said = workspace.clean_message(" ".join([*log.get("info", [])[3:], *log["errors"]]))
        raise ToolError(f"{algorithm.id} failed, and nothing was saved: {said}")
    problems = list(dict.fromkeys([*log.get("errors", []), *log.get("warning", [])]))
    notes = [f"QGIS warns: {workspace.clean_message(each)}" for each in problems[:_MAX_NOTES]]
    current_effects().notes += notes + ["There are more warnings."] * (len(problems) > _MAX_NOTES)

    lines, files = [], {}
    for name, file in made.items():
        _check_plain(file.parent)
        if not file.exists():
            raise ToolError(f"{algorithm.id} made no {name}, so nothing was saved.")
        summary = await _summarize(workspace, algorithm.parameters[name], file, arguments)
        lines.append(f"Saved {roots.show(targets[name])}. {summary}".strip())
        for part in sorted(filter(Path.is_file, file.parent.rglob("*"))):
            target = targets[name].parent / part.relative_to(file.parent)
            files[check_output(roots, str(target), [target.suffix.lower()], overwrite)] = part
    changes = [write_with_undo(roots, to, part.read_bytes()).change for to, part in files.items()]
    values = {
        name: value
        for name, value in document["results"].items()
        if name not in algorithm.parameters and value is not None
    }
    lines += (f"{name}: {workspace.clean_message(str(value))}" for name, value in values.items())
    outputs = {name: roots.show(target) for name, target in targets.items()}
    return reply("\n".join(lines), Ran(outputs=outputs, values=values, change=",".join(changes)))


def _check_plain(folder: Path) -> None:
    """Refuse output that holds a link, which would be followed outside the sandbox, or is huge."""
    parts = [folder, *folder.rglob("*")]
    if any(each.is_symlink() for each in parts):
        raise ToolError("The output holds a link, so nothing was saved.")
    if len(parts) > _MAX_FILES or sum(each.stat().st_size for each in parts) > MAX_UNDO_BYTES:
        raise ToolError(f"An output has at most {_MAX_FILES} files and {MAX_UNDO_BYTES >> 20} MiB.")


async def _summarize(
    workspace: Workspace, parameter: Parameter, file: Path, arguments: list[str]
) -> str:
    """Say what a new layer holds, so that an empty or absurd one is noticed."""
    if parameter.type == "rasterDestination":
        facts = await workspace.raster_facts(file)
        if facts["driverShortName"] != "GTiff":  # interpolation writes text, whatever the name
            converted = workspace.folder / "converted.tif"
            await workspace.run("gdal_translate", "-q", str(file), str(converted))
            for part in list(file.parent.iterdir()):
                part.unlink()
            converted.replace(file)
        file.with_name(f"{file.name}.aux.xml").unlink(missing_ok=True)  # the statistics
        return _describe_raster(facts, arguments)
    if parameter.type in _SUFFIXES:
        return " ".join(
            f"{each.features} features, {each.crs}. Fields: {', '.join(each.fields) or 'none'}."
            for each in await workspace.vector_facts(file)
        )
    return ""


def _describe_raster(facts: Any, arguments: list[str]) -> str:
    """Put `gdalinfo`'s facts into words, and say if the cells are not as the arguments asked."""
    band, (width, height) = facts["bands"][0], facts["size"]
    grid = facts.get("geoTransform", [0, 1, 0, 0, 0, 1])
    sides = abs(grid[1]), abs(grid[5])
    wkt = facts.get("coordinateSystem", {}).get("wkt", "")
    crs = re.match(r'\w+\["([^"]*)', wkt)
    unit = re.search(r'AXIS\[.*?UNIT\["([^"]*)', wkt, re.S)
    cell = " x ".join(dict.fromkeys(f"{side:.5g}" for side in sides))
    text = f"A raster of {width} x {height} cells of {cell} {unit[1] if unit else 'units'}, "
    text += f"{crs[1] if crs else 'no coordinate system'}. "
    if "mean" in band:
        text += "Values from {minimum:g} to {maximum:g}, mean {mean:g}.".format(**band)
    else:
        text += "No cell has a value."
    for asked in filter(None, map(_CELL_SIZE.fullmatch, arguments)):
        size = float(asked[1])
        if size and not all(math.isclose(side, size, rel_tol=1e-4) for side in sides):
            text += f" The cells differ from {asked[0]}, as QGIS fits whole cells to the extent."
            text += " For that very size, resample with gdal:warpreproject."
    return text
