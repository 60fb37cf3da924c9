"""Computes new rasters: terrain, and the raster calculator."""

import ast
import string
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from mcp.server.mcpserver.exceptions import ToolError
from pyproj import Geod, Transformer

from vagus.toolbox.gis.geometry import resample
from vagus.toolbox.gis.layers import WGS84, CellArray, Raster, check_size

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.And: np.logical_and,
    ast.BitAnd: np.logical_and,
    ast.Or: np.logical_or,
    ast.BitOr: np.logical_or,
    ast.Not: np.logical_not,
}
_UNARY_FUNCTIONS = ("abs", "sqrt", "exp", "log", "sin", "cos", "tan", "radians", "degrees", "round")
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in _UNARY_FUNCTIONS},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("where", 3): np.where,
}


def slope(elevation: Raster) -> Raster:
    """Compute the slope, in degrees."""
    return _pad_border(elevation, np.degrees(np.arctan(np.hypot(*_gradient(elevation)))))


def aspect(elevation: Raster) -> Raster:
    """Compute the downhill direction, in degrees clockwise from north. Flat ground has none."""
    east, north = _gradient(elevation)
    bearing = np.degrees(np.arctan2(-east, -north)) % 360
    return _pad_border(elevation, np.where((east == 0) & (north == 0), np.nan, bearing))


def hillshade(elevation: Raster, azimuth: float, altitude: float) -> Raster:
    """Compute the brightness, from 1 (facing away from the sun) to 255 (facing it)."""
    east, north = _gradient(elevation)
    bearing, height = np.radians(np.array([azimuth, altitude], np.float32))
    rise_to_sun = east * np.sin(bearing) + north * np.cos(bearing)
    facing = (np.sin(height) - rise_to_sun * np.cos(height)) / np.sqrt(1 + east**2 + north**2)
    return _pad_border(elevation, np.round(1 + 254 * np.maximum(facing, 0)))


def _gradient(elevation: Raster) -> tuple[CellArray, CellArray]:
    """Return the rise towards east and north for each inner cell, by Horn's method."""
    z = elevation.cells
    if min(z.shape) < 3:
        raise ToolError("An elevation raster needs at least 3 rows and 3 columns.")
    across = z[:, 2:] - z[:, :-2]
    down = z[2:] - z[:-2]
    width, height = _cell_size_on_ground(elevation)
    east = (across[:-2] + 2 * across[1:-1] + across[2:]) / (8 * width)
    north = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / (8 * height)
    east[np.isnan(z[1:-1, 1:-1])] = np.nan
    return east, north


def _cell_size_on_ground(raster: Raster) -> tuple[CellArray, CellArray]:
    """Return each inner row's cell width and height on the ground, signed as the grid runs."""
    grid, crs = raster.transform, raster.crs
    if not crs.is_geographic and crs.to_epsg() != 3857:
        return np.array(grid.a, np.float32), np.array(grid.e, np.float32)
    # Degrees and Web Mercator's metres both shrink on the ground towards the poles.
    y = grid.f + grid.e * (np.arange(1, len(raster.cells) - 1) + 0.5)
    x = np.full_like(y, grid.c)
    to_degrees = Transformer.from_crs(crs, WGS84, always_xy=True).transform
    measure = Geod(ellps="WGS84").inv
    width = measure(*to_degrees(x, y), *to_degrees(x + grid.a, y))[2] * np.sign(grid.a)
    height = measure(*to_degrees(x, y - grid.e / 2), *to_degrees(x, y + grid.e / 2))[2] * np.sign(
        grid.e
    )
    return width.astype(np.float32)[:, np.newaxis], height.astype(np.float32)[:, np.newaxis]


def _pad_border(elevation: Raster, inner: CellArray) -> Raster:
    return elevation.with_cells(np.pad(inner, 1, constant_values=np.nan))


def calculate(formula: str, paths: Sequence[str], rasters: Sequence[Raster]) -> Raster:
    """Evaluate a formula over rasters, on the first raster's grid.

    A cell has no value if any raster in the formula has none there.
    """
    first = rasters[0]
    names: dict[str, Any] = {"pi": np.float32(np.pi)}
    for letter, path, raster in zip(string.ascii_lowercase, paths, rasters, strict=False):
        check_size(len(raster.bands), *first.cells.shape)
        bands = resample(raster, first.crs, first.transform, first.cells.shape).bands
        names.setdefault(Path(path).stem.casefold(), bands[0])
        names |= {letter: bands[0]} | {f"{letter}{n}": band for n, band in enumerate(bands, 1)}
    try:
        tree = ast.parse(formula.strip().casefold().replace("^", "**"), mode="eval")
        with np.errstate(all="ignore"):
            values = _evaluate(tree.body, names)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        given = ", ".join(map("{} is {}".format, string.ascii_uppercase, paths))
        raise ToolError(
            f"The formula is wrong: {error}. {given}. Any other raster must be saved first, and "
            "named in paths. Use numbers, + - * / ^, comparisons and: "
            f"{', '.join(name for name, _ in _FUNCTIONS)}."
        ) from None
    known = np.broadcast_to(np.isfinite(values), first.cells.shape)
    for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & names.keys():
        known = known & ~np.isnan(names[name])
    return first.with_cells(np.where(known, values, np.nan))


def _evaluate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    def apply(operation: Callable[..., Any], *operands: ast.expr) -> Any:
        return np.asarray(operation(*(_evaluate(each, names) for each in operands)), np.float32)

    match node:
        case ast.Constant(int() | float() as number):
            return np.float32(number)
        case ast.Name(name) if name in names:
            return names[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            return apply(_OPERATORS[type(comparison)], left, right)
        case ast.BoolOp(operator, operands):
            return apply(lambda *parts: reduce(_OPERATORS[type(operator)], parts), *operands)
        case ast.Call(ast.Name(name), operands, []) if (name, len(operands)) in _FUNCTIONS:
            return apply(_FUNCTIONS[name, len(operands)], *operands)
        case _:
            raise ValueError(f"{ast.unparse(node)!r} is not known")
