"""Writes a raster as XYZ tiles in Web Mercator, with a TileJSON file that describes them."""

import io
import math
from collections.abc import Callable
from itertools import product
from pathlib import Path

import matplotlib
import msgspec
from matplotlib.colors import Normalize
from matplotlib.image import imsave
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import atomic_write
from vagus.toolbox.effects import FileChange, PreviewEnded, current_effects
from vagus.toolbox.gis.drawing import value_range
from vagus.toolbox.gis.geometry import resample
from vagus.toolbox.gis.layers import WGS84, Raster

MAX_TILES = 20_000
MAX_ZOOM = 22

_MERCATOR = "EPSG:3857"
_WORLD_METERS = 2 * math.pi * 6_378_137  # the width of the Web Mercator square
_TILE_PIXELS = 256
_INDEX = "tiles.json"


class Tiles(BaseModel):
    path: str
    tiles: int
    min_zoom: int
    max_zoom: int


def write_tiles(
    roots: Roots,
    raster: Raster,
    output: str,
    max_zoom: int | None,
    colors: str,
    on_progress: Callable[[int, int], None],
) -> Tiles:
    """Write a raster's tiles into the folder `output`.

    Zoom levels run from the one where the raster fits a tile to `max_zoom`, which by default shows
    every cell.
    """
    folder = roots.check(output, "write")
    if folder.exists() and any(folder.iterdir()) and not (folder / _INDEX).exists():
        raise ToolError(f"{output} holds other files. Name a new folder.")
    index = roots.check(folder / _INDEX, "write")
    bounds = transform_bounds(raster.crs, WGS84, *raster.total_bounds)
    bounds = bounds[0], max(bounds[1], -85.05), bounds[2], min(bounds[3], 85.05)
    west, south, east, north = transform_bounds(WGS84, _MERCATOR, *bounds)
    if west >= east:
        raise ToolError("The raster crosses the 180th meridian. Clip it to one side first.")
    if max_zoom is None:
        cell = (east - west) / raster.cells.shape[1]
        max_zoom = min(MAX_ZOOM, max(0, math.ceil(math.log2(_WORLD_METERS / _TILE_PIXELS / cell))))
    min_zoom = min(
        max_zoom, max(0, int(math.log2(_WORLD_METERS / max(east - west, north - south))))
    )
    grids = {
        zoom: (_tile_range(west, east, zoom), _tile_range(-north, -south, zoom))
        for zoom in range(min_zoom, max_zoom + 1)
    }
    total = sum(len(columns) * len(rows) for columns, rows in grids.values())
    if total > MAX_TILES:
        raise ToolError(f"That makes {total:,} tiles, over {MAX_TILES:,}. Lower max_zoom.")

    palette, scale = matplotlib.colormaps[colors], Normalize(*value_range(raster))
    coordinates = ((zoom, x, y) for zoom, grid in grids.items() for x, y in product(*grid))
    effects = current_effects()
    effects.changes.append(FileChange(str(folder), "replace" if index.exists() else "create"))
    if effects.preview:
        raise PreviewEnded
    _save(index, _tilejson(bounds, min_zoom, max_zoom))
    for done, (zoom, x, y) in enumerate(coordinates, 1):
        side = _WORLD_METERS / 2**zoom
        grid = from_origin(
            x * side - _WORLD_METERS / 2, _WORLD_METERS / 2 - y * side, *[side / _TILE_PIXELS] * 2
        )
        cells = resample(raster, _MERCATOR, grid, (_TILE_PIXELS, _TILE_PIXELS)).cells
        image = io.BytesIO()
        imsave(image, palette(scale(cells), bytes=True), format="png")
        _save(roots.check(folder / f"{zoom}/{x}/{y}.png", "write"), image.getvalue())
        on_progress(done, total)
    return Tiles(path=roots.show(folder), tiles=total, min_zoom=min_zoom, max_zoom=max_zoom)


def _tile_range(low: float, high: float, zoom: int) -> range:
    first, last = (int((edge / _WORLD_METERS + 0.5) * 2**zoom) for edge in (low, high))
    return range(max(first, 0), min(last + 1, 2**zoom))


def _tilejson(bounds: tuple[float, ...], min_zoom: int, max_zoom: int) -> bytes:
    zooms = {"minzoom": min_zoom, "maxzoom": max_zoom}
    tiles = {"tilejson": "3.0.0", "tiles": ["{z}/{x}/{y}.png"], "bounds": bounds, **zooms}
    return msgspec.json.encode(tiles)


def _save(target: Path, content: bytes) -> None:
    with atomic_write(target) as temporary:
        temporary.write_bytes(content)
