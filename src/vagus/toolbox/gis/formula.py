"""The raster calculator. A formula is walked as a tree of known operations, and never executed."""

import ast
import string
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.gis.geometry import resampled
from vagus.toolbox.gis.layers import Raster, check_size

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
_OF_ONE = ("abs", "sqrt", "exp", "log", "sin", "cos", "tan", "radians", "degrees", "round")
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in _OF_ONE},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("where", 3): np.where,
}


def calculate(formula: str, paths: Sequence[str], rasters: Sequence[Raster]) -> Raster:
    """On the first raster's grid. A cell that any raster in the formula lacks has no value."""
    first = rasters[0]
    names: dict[str, Any] = {"pi": np.float32(np.pi)}
    for letter, path, raster in zip(string.ascii_lowercase, paths, rasters, strict=False):
        check_size(len(raster.bands), *first.cells.shape)
        bands = resampled(raster, first.crs, first.transform, first.cells.shape).bands
        names.setdefault(Path(path).stem.casefold(), bands[0])
        names |= {letter: bands[0]} | {f"{letter}{n}": band for n, band in enumerate(bands, 1)}
    try:
        tree = ast.parse(formula.strip().casefold().replace("^", "**"), mode="eval")
        with np.errstate(all="ignore"):
            values = _value(tree.body, names)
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


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    def apply(operation: Callable[..., Any], *operands: ast.expr) -> Any:
        return np.asarray(operation(*(_value(each, names) for each in operands)), np.float32)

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
        case ast.BoolOp(joint, operands):
            return apply(lambda *parts: reduce(_OPERATORS[type(joint)], parts), *operands)
        case ast.Call(ast.Name(name), operands, []) if (name, len(operands)) in _FUNCTIONS:
            return apply(_FUNCTIONS[name, len(operands)], *operands)
        case _:
            raise ValueError(f"{ast.unparse(node)!r} is not known")
