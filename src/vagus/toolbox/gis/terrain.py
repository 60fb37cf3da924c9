"""Slope, aspect and hillshade by Horn's method, as `gdaldem` has them. Edge cells get no value."""

import numpy as np
from mcp.server.mcpserver.exceptions import ToolError
from pyproj import Geod, Transformer

from vagus.toolbox.gis.layers import WGS84, Cells, Raster


def slope(elevation: Raster) -> Raster:
    """In degrees."""
    return _framed(elevation, np.degrees(np.arctan(np.hypot(*_gradient(elevation)))))


def aspect(elevation: Raster) -> Raster:
    """The direction downhill, in degrees clockwise from north. Flat ground has none."""
    east, north = _gradient(elevation)
    bearing = np.degrees(np.arctan2(-east, -north)) % 360
    return _framed(elevation, np.where((east == 0) & (north == 0), np.nan, bearing))


def hillshade(elevation: Raster, azimuth: float, altitude: float) -> Raster:
    """From 1, facing away from the sun, to 255, facing it."""
    east, north = _gradient(elevation)
    bearing, height = np.radians(np.array([azimuth, altitude], np.float32))
    rise_to_sun = east * np.sin(bearing) + north * np.cos(bearing)
    facing = (np.sin(height) - rise_to_sun * np.cos(height)) / np.sqrt(1 + east**2 + north**2)
    return _framed(elevation, np.round(1 + 254 * np.maximum(facing, 0)))


def _gradient(elevation: Raster) -> tuple[Cells, Cells]:
    """The rise towards east and north, for each inner cell."""
    z = elevation.cells
    if min(z.shape) < 3:
        raise ToolError("An elevation raster needs at least 3 rows and 3 columns.")
    across = z[:, 2:] - z[:, :-2]
    down = z[2:] - z[:-2]
    width, height = _cell_sides(elevation)
    east = (across[:-2] + 2 * across[1:-1] + across[2:]) / (8 * width)
    north = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / (8 * height)
    east[np.isnan(z[1:-1, 1:-1])] = np.nan
    return east, north


def _cell_sides(raster: Raster) -> tuple[Cells, Cells]:
    """Each inner row's cell width and height on the ground, signed as the grid runs."""
    grid, crs = raster.transform, raster.crs
    if not crs.is_geographic and crs.to_epsg() != 3857:
        return np.array(grid.a, np.float32), np.array(grid.e, np.float32)
    # Degrees and Web Mercator's metres both shrink on the ground towards the poles.
    y = grid.f + grid.e * (np.arange(1, len(raster.cells) - 1) + 0.5)
    x = np.full_like(y, grid.c)
    place = Transformer.from_crs(crs, WGS84, always_xy=True).transform
    measure = Geod(ellps="WGS84").inv
    width = measure(*place(x, y), *place(x + grid.a, y))[2] * np.sign(grid.a)
    height = measure(*place(x, y - grid.e / 2), *place(x, y + grid.e / 2))[2] * np.sign(grid.e)
    return width.astype(np.float32)[:, np.newaxis], height.astype(np.float32)[:, np.newaxis]


def _framed(elevation: Raster, inner: Cells) -> Raster:
    return elevation.with_cells(np.pad(inner, 1, constant_values=np.nan))
