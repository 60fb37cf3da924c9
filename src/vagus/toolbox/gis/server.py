"""The tools of `gis`. Each that makes a layer saves it, and says what it holds."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from anyio import from_thread
from mcp.server.mcpserver import Context
from mcp_types import CallToolResult, ImageContent
from pydantic import Field

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import UNDOABLE, Written, add_undo_tool, check_output, write_undoably
from vagus.toolbox.framework import RootedOptions, Server, reply
from vagus.toolbox.gis import drawing, geometry, layers, raster, tiles
from vagus.toolbox.gis.layers import (
    Raster,
    Summary,
    Vector,
    read,
    read_raster,
    read_vector,
    summarize,
)
from vagus.toolbox.gis.raster import calculate as evaluate

Options = RootedOptions
Made = Annotated[CallToolResult, Summary]
Paths = Annotated[list[str], Field(min_length=1, max_length=8)]
Colors = Literal["viridis", "inferno", "YlOrRd", "terrain", "gray"]


def build(options: Options) -> Server:
    server = Server("gis")
    roots = options.open_roots()
    makes = server.acts(outside=False, destructive=True, slow=True, meta=UNDOABLE)

    @server.reads(outside=False, slow=True)
    def describe(path: str) -> Made:
        """Show a map layer's size, place, values or columns."""
        summary = summarize(path, read(roots, path))
        return reply(summary.in_words(), summary)

    _add_geometry(makes, roots)
    _add_rasters(makes, roots)
    _add_maps(makes, roots)
    _add_tiles(server, roots)
    add_undo_tool(server, roots)
    return server


def _add_geometry(makes: Callable[[Any], Any], roots: Roots) -> None:
    @makes
    def reproject(path: str, crs: str, output: str, overwrite: bool = False) -> Made:
        """Convert a layer to another coordinate system. crs is like EPSG:4326."""
        save = _saving(roots, output, overwrite)
        return save(geometry.reprojected(read(roots, path), crs))

    @makes
    def buffer(
        path: str,
        meters: Annotated[float, Field(ge=-1e6, le=1e6)],
        output: str,
        overwrite: bool = False,
    ) -> Made:
        """Make the area within a distance of each feature. output ends in .geojson."""
        save = _saving(roots, output, overwrite)
        return save(geometry.buffered(read_vector(roots, path), meters))

    @makes
    def clip(path: str, mask: str, output: str, overwrite: bool = False) -> Made:
        """Keep the part of a layer that lies inside the polygons of the file mask."""
        save = _saving(roots, output, overwrite)
        inside = geometry.clipped(read(roots, path), read_vector(roots, mask))
        return save(inside)

    @makes
    def join(path: str, other: str, output: str, overwrite: bool = False) -> Made:
        """Give each feature the columns of the features that it touches in the file other."""
        save = _saving(roots, output, overwrite)
        both = geometry.joined(read_vector(roots, path), read_vector(roots, other))
        return save(both)


def _add_rasters(makes: Callable[[Any], Any], roots: Roots) -> None:
    @makes
    def slope(path: str, output: str, overwrite: bool = False) -> Made:
        """Compute the slope of an elevation raster, in degrees. output ends in .tif."""
        save = _saving(roots, output, overwrite)
        return save(raster.slope(read_raster(roots, path)))

    @makes
    def aspect(path: str, output: str, overwrite: bool = False) -> Made:
        """Compute the aspect of an elevation raster: which way it faces (0 is north, 90 east)."""
        save = _saving(roots, output, overwrite)
        return save(raster.aspect(read_raster(roots, path)))

    @makes
    def hillshade(
        path: str,
        output: str,
        azimuth: Annotated[float, Field(ge=0, le=360)] = 315,
        altitude: Annotated[float, Field(ge=0, le=90)] = 45,
        overwrite: bool = False,
    ) -> Made:
        """Compute the hillshade of an elevation raster: its brightness, from 1 to 255.
        azimuth is the sun's direction (180 is south), and altitude its height in degrees."""
        save = _saving(roots, output, overwrite)
        shade = raster.hillshade(read_raster(roots, path), azimuth, altitude)
        return save(shade)

    @makes
    def calculate(
        paths: Paths,
        formula: Annotated[str, Field(max_length=1000)],
        output: str,
        overwrite: bool = False,
    ) -> Made:
        """Combine saved rasters by arithmetic. The formula calls each by its file's name:
        with paths rain.tif and snow.tif, (rain + snow) / 2."""
        save = _saving(roots, output, overwrite)
        rasters = [read_raster(roots, path) for path in paths]
        return save(evaluate(formula, paths, rasters))


def _add_maps(makes: Callable[[Any], Any], roots: Roots) -> None:
    @makes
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
    ) -> Annotated[CallToolResult, Written]:
        """Draw layers as a map image. output ends in .png. legend names the colour scale.
        For points and shapes only: column colours them, and heatmap shows their density."""
        target = check_output(roots, output, [".png"], overwrite)
        drawn = {path: read(roots, path) for path in paths}
        if heatmap:
            drawn[paths[0]] = raster.density(read_vector(roots, paths[0]))
            colors = colors or "YlOrRd"
            legend = legend or f"{Path(paths[0]).stem} / km²"
        stems = {Path(path).stem: layer for path, layer in drawn.items()}
        captions = drawing.Captions(title, legend, note)
        named = stems if len(stems) == len(drawn) else drawn
        image = drawing.draw(named, captions, column, colors or "viridis")
        written = write_undoably(roots, target, image)
        result = reply(f"Saved {written.path}.", written)
        data = base64.b64encode(image).decode()
        result.content.append(ImageContent(type="image", data=data, mime_type="image/png"))
        return result


def _add_tiles(server: Server, roots: Roots) -> None:
    @server.acts(outside=False, destructive=True, idempotent=True)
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

        made = tiles.cut(roots, read_raster(roots, path), output, max_zoom, colors, report)
        zooms = f"zoom {made.min_zoom} to {made.max_zoom}"
        return reply(f"Saved {made.tiles} tiles, {zooms}, in the folder {made.path}.", made)


def _saving(
    roots: Roots, output: str, overwrite: bool
) -> Callable[[Raster | Vector], CallToolResult]:
    """Refuses a wrong `output` now, before the work is done."""
    check_output(roots, output, layers.RASTER_OUTPUTS + layers.VECTOR_OUTPUTS, overwrite)

    def save(layer: Raster | Vector) -> CallToolResult:
        suffixes = layers.RASTER_OUTPUTS if isinstance(layer, Raster) else layers.VECTOR_OUTPUTS
        target = check_output(roots, output, suffixes, overwrite)
        summary = summarize(roots.show(target), layer)
        summary.change = write_undoably(roots, target, layers.encode(layer, target)).change
        return reply(f"Saved {summary.path}. {summary.in_words()}", summary)

    return save
