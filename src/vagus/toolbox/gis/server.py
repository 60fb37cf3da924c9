"""The tools of `gis`. Each tool that makes a layer saves it, and returns its summary."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from anyio import from_thread
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import UNDOABLE, Written, add_undo_tool, check_output, write_with_undo
from vagus.toolbox.framework import RootedOptions, Server, brief, picture, reply
from vagus.toolbox.gis import density, drawing, geometry, layers, raster, tiles
from vagus.toolbox.gis.layers import (
    Raster,
    Summary,
    Vector,
    read_layer,
    read_raster,
    read_vector,
    summarize,
)
from vagus.toolbox.gis.raster import calculate as evaluate
from vagus.toolbox.text import Encoding

Options = RootedOptions
SummaryResult = Annotated[CallToolResult, Summary]
Paths = Annotated[list[str], Field(min_length=1, max_length=8)]
Colors = Literal["viridis", "inferno", "YlOrRd", "terrain", "gray"]
_MAX_AREAS = 200


class Areas(BaseModel):
    total_km2: float
    km2: dict[str, float]  # by name, of the largest


def build(options: Options) -> Server:
    server = Server("gis")
    roots = options.open_roots()
    output_tool = server.acts(
        outside=False,
        destructive=True,
        slow=True,
        preview=True,
        meta=UNDOABLE | brief("encoding", "labels"),
    )

    @server.reads(outside=False, slow=True, meta=brief("encoding"))
    def describe(path: str, encoding: Encoding = "") -> SummaryResult:
        """Show a map layer's size, place, values or columns."""
        summary = summarize(path, read_layer(roots, path, encoding))
        return reply(summary.to_text(), summary)

    _add_area_tool(server, roots)
    _add_geometry_tools(output_tool, roots)
    _add_raster_tools(output_tool, roots)
    _add_map_tool(output_tool, roots)
    _add_tiles_tool(server, roots)
    add_undo_tool(server, roots)
    return server


def _add_area_tool(server: Server, roots: Roots) -> None:
    @server.reads(outside=False, slow=True, meta=brief("encoding"))
    def area(path: str, by: str = "", encoding: Encoding = "") -> Annotated[CallToolResult, Areas]:
        """Measure polygons in km². by is a column of names."""
        layer = read_vector(roots, path, encoding)
        sizes = geometry.areas(layer).dropna()
        if by:
            drawing.layer_with({path: layer}, by)
            sizes = sizes.groupby(layer[by].astype("string").fillna("(no name)")).sum()
        else:
            sizes = sizes.rename(lambda position: f"Feature {position + 1}")
        found = Areas(total_km2=sizes.sum(), km2=sizes.nlargest(_MAX_AREAS).to_dict())
        lines = [f"{name}: {size:,.7g} km²" for name, size in found.km2.items()]
        if more := len(sizes) - len(lines):
            lines.append(f"{more:,} smaller ones are not listed.")
        lines.append(f"The sum is {found.total_km2:,.7g} km², in which overlaps count repeatedly.")
        return reply("\n".join(lines), found)


def _add_geometry_tools(output_tool: Callable[[Any], Any], roots: Roots) -> None:
    @output_tool
    def reproject(
        path: str, crs: str, output: str, overwrite: bool = False, encoding: Encoding = ""
    ) -> SummaryResult:
        """Convert a layer to another coordinate system. crs is like EPSG:4326."""
        save = _layer_saver(roots, output, overwrite)
        return save(geometry.reproject(read_layer(roots, path, encoding), crs))

    @output_tool
    def buffer(
        path: str,
        meters: Annotated[float, Field(ge=-1e6, le=1e6)],
        output: str,
        overwrite: bool = False,
        encoding: Encoding = "",
    ) -> SummaryResult:
        """Make the area within a distance of each feature. output ends in .geojson."""
        save = _layer_saver(roots, output, overwrite)
        return save(geometry.buffer(read_vector(roots, path, encoding), meters))

    @output_tool
    def clip(
        path: str, mask: str, output: str, overwrite: bool = False, encoding: Encoding = ""
    ) -> SummaryResult:
        """Keep the part of a layer that lies inside the polygons of the file mask."""
        save = _layer_saver(roots, output, overwrite)
        inside = geometry.clip(
            read_layer(roots, path, encoding), read_vector(roots, mask, encoding)
        )
        return save(inside)

    @output_tool
    def join(
        path: str, other: str, output: str, overwrite: bool = False, encoding: Encoding = ""
    ) -> SummaryResult:
        """Give each feature the columns of the features that it touches in the file other."""
        save = _layer_saver(roots, output, overwrite)
        both = geometry.spatial_join(
            read_vector(roots, path, encoding), read_vector(roots, other, encoding)
        )
        return save(both)


def _add_raster_tools(output_tool: Callable[[Any], Any], roots: Roots) -> None:
    @output_tool
    def slope(path: str, output: str, overwrite: bool = False) -> SummaryResult:
        """Compute the slope of an elevation raster, in degrees. output ends in .tif."""
        save = _layer_saver(roots, output, overwrite)
        return save(raster.slope(read_raster(roots, path)))

    @output_tool
    def aspect(path: str, output: str, overwrite: bool = False) -> SummaryResult:
        """Compute the aspect of an elevation raster: which way it faces (0 is north, 90 east)."""
        save = _layer_saver(roots, output, overwrite)
        return save(raster.aspect(read_raster(roots, path)))

    @output_tool
    def hillshade(
        path: str,
        output: str,
        azimuth: Annotated[float, Field(ge=0, le=360)] = 315,
        altitude: Annotated[float, Field(ge=0, le=90)] = 45,
        overwrite: bool = False,
    ) -> SummaryResult:
        """Compute the hillshade of an elevation raster: its brightness, from 1 to 255.
        azimuth is the sun's direction (180 is south), and altitude its height in degrees."""
        save = _layer_saver(roots, output, overwrite)
        shade = raster.hillshade(read_raster(roots, path), azimuth, altitude)
        return save(shade)

    @output_tool
    def calculate(
        paths: Paths,
        formula: Annotated[str, Field(max_length=1000)],
        output: str,
        overwrite: bool = False,
    ) -> SummaryResult:
        """Combine saved rasters by arithmetic. The formula calls each by its file's name:
        with paths rain.tif and snow.tif, (rain + snow) / 2."""
        save = _layer_saver(roots, output, overwrite)
        rasters = [read_raster(roots, path) for path in paths]
        return save(evaluate(formula, paths, rasters))


def _add_map_tool(output_tool: Callable[[Any], Any], roots: Roots) -> None:
    @output_tool
    def render_map(
        paths: Paths,
        output: str,
        title: Annotated[str, Field(max_length=200)] = "",
        legend: Annotated[str, Field(max_length=100)] = "",
        note: Annotated[str, Field(max_length=1000)] = "",
        column: str = "",
        colors: Colors | None = None,
        heatmap: bool = False,
        overwrite: bool = False,
        labels: Annotated[str, Field(description="A column of names to write on the map")] = "",
        encoding: Encoding = "",
    ) -> Annotated[CallToolResult, Written]:
        """Draw layers as a map image. output ends in .png. legend names the colour scale.
        For points and shapes only: column colours them, and heatmap shows their density.
        With both, the heat map adds up that column, such as people."""
        target = check_output(roots, output, [".png"], overwrite)
        drawn = {path: read_layer(roots, path, encoding) for path in paths}
        places = drawing.place_names(drawn, labels) if labels else None
        account = ""
        if heatmap:
            source = drawing.layer_with(drawn, column) if column else _first_points(drawn)
            heat = density.heat_map(drawn.pop(source), source, column)
            drawn, account = {source: heat.raster, **drawn}, heat.account
            legend = density.legend_with_unit(legend or column or "features")
            colors, column = colors or "YlOrRd", ""
        stems = {Path(path).stem: layer for path, layer in drawn.items()}
        captions = drawing.Captions(title, legend, note, places)
        named = stems if len(stems) == len(drawn) else drawn
        image = drawing.draw(named, captions, column, colors or "viridis")
        written = write_with_undo(roots, target, image)
        scales = [drawing.scale_note(*it) for it in drawn.items() if isinstance(it[1], Raster)]
        text = " ".join(filter(None, [f"Saved {written.path}.", account, *scales]))
        result = reply(text, written)
        result.content.append(picture(image))
        return result


def _first_points(drawn: dict[str, Raster | Vector]) -> str:
    """Return the name of the first layer of points, or else of any features."""
    vectors = {name: each for name, each in drawn.items() if not isinstance(each, Raster)}
    if not vectors:
        raise ToolError("A heat map needs points or shapes. For a raster, leave heatmap out.")
    return max(vectors, key=lambda name: vectors[name].geom_type.str.endswith("Point").any())


def _add_tiles_tool(server: Server, roots: Roots) -> None:
    @server.acts(outside=False, destructive=True, idempotent=True, preview=True)
    def generate_map_tiles(
        path: str,
        output: str,
        context: Context[Any, Any],
        max_zoom: Annotated[int | None, Field(ge=0, le=tiles.MAX_ZOOM)] = None,
        colors: Colors = "viridis",
    ) -> Annotated[CallToolResult, tiles.Tiles]:
        """Cut a .tif raster into tiles for a web map. output is a new folder.
        Leave max_zoom out, for the raster's own detail."""

        def report(done: int, total: int) -> None:
            from_thread.check_cancelled()
            if done % 20 == 1 or done == total:
                from_thread.run(context.report_progress, done, total, "Cutting tiles")

        layer = read_raster(roots, path)
        tileset = tiles.write_tiles(roots, layer, output, max_zoom, colors, report)
        zooms = f"zoom {tileset.min_zoom} to {tileset.max_zoom}"
        text = f"Saved {tileset.tiles} tiles, {zooms}, in the folder {tileset.path}."
        return reply(f"{text} {drawing.scale_note(path, layer)}".strip(), tileset)


def _layer_saver(
    roots: Roots, output: str, overwrite: bool
) -> Callable[[Raster | Vector], CallToolResult]:
    """Return a function that saves a layer to `output` and builds the tool's result.

    A wrong `output` is refused at once, before the layer is computed.
    """
    check_output(roots, output, layers.RASTER_OUTPUTS + layers.VECTOR_OUTPUTS, overwrite)

    def save(layer: Raster | Vector) -> CallToolResult:
        suffixes = layers.RASTER_OUTPUTS if isinstance(layer, Raster) else layers.VECTOR_OUTPUTS
        target = check_output(roots, output, suffixes, overwrite)
        summary = summarize(roots.show(target), layer)
        summary.change = write_with_undo(roots, target, layers.encode(layer, target)).change
        return reply(f"Saved {summary.path}. {summary.to_text()}", summary)

    return save
