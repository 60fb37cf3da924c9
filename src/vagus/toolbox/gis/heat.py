"""How densely features lie, for a heatmap."""

import numpy as np
from mcp.server.mcpserver.exceptions import ToolError
from rasterio.transform import from_bounds

from vagus.toolbox.gis.layers import WGS84, Raster, Vector

_CELLS = 300  # along the longer side


def density(points: Vector) -> Raster:
    """Features in a square kilometre, smoothed with a Gaussian kernel."""
    shapes = points.geometry[~points.geometry.is_empty & points.geometry.notna()].to_crs(WGS84)
    if shapes.empty:
        raise ToolError("A heatmap needs at least one feature.")
    west, south, east, north = shapes.total_bounds
    middle = f"+lon_0={(west + east) / 2} +lat_0={(south + north) / 2}"
    centres = shapes.to_crs(f"+proj=laea {middle} +datum=WGS84").centroid
    span = max(np.ptp(centres.x), np.ptp(centres.y), 100)
    left, bottom, right, top = centres.total_bounds + np.array([-1, -1, 1, 1]) * span * 0.12
    step = span * 1.24 / _CELLS
    edges = np.arange(bottom, top + step, step), np.arange(left, right + step, step)
    counts = np.histogram2d(centres.y, centres.x, edges)[0][::-1]
    kernel = np.exp(-0.5 * np.linspace(-4, 4, 49) ** 2)
    for axis in (0, 1):
        counts = np.apply_along_axis(np.convolve, axis, counts, kernel / kernel.sum(), "same")
    counts[counts < counts.max() / 500] = np.nan  # so that the map is clear where nothing is
    grid = from_bounds(left, bottom, edges[1][-1], edges[0][-1], *counts.shape[::-1])
    return Raster((counts * 1e6 / step**2).astype(np.float32)[np.newaxis], grid, centres.crs)
