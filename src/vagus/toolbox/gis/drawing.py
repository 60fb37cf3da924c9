"""Draws a map as a PNG image, with its title, legend, scale bar and north arrow."""

import io
import math
import textwrap
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas
from matplotlib import font_manager, patheffects
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter
from mcp.server.mcpserver.exceptions import ToolError
from pyproj import Geod, Transformer
from rasterio.transform import from_bounds

from vagus.toolbox import fonts
from vagus.toolbox.gis.geometry import ensure_crs, resample
from vagus.toolbox.gis.layers import WGS84, Raster, Vector

_PALETTE = ("#1f4e79", "#c4564f", "#3f8f6b", "#8e7cc3", "#e8973a")
_MAX_PIXELS = 2000
_MAX_CATEGORIES = 10
_MAX_LABELS = 100
_MARKER_RADIUS = 4
_SHIFTS = ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0))  # of a label, the best first
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]
_settings_lock = threading.Lock()  # Matplotlib's settings are global


@dataclass(frozen=True)
class Captions:
    """The texts on a map: its title, its colour bar's label, a footnote, and names of places."""

    title: str
    legend: str
    note: str
    places: Any = None  # as `place_names` returns them


def value_range(raster: Raster) -> tuple[float, float]:
    """Return the range of the colour scale, without the extremes that would wash out the rest."""
    values = raster.cells[np.isfinite(raster.cells)]
    if not values.size:
        raise ToolError("No cell of the raster has a value, so there is nothing to draw.")
    low, high = np.percentile(values, [0, 100] if raster.is_categorical else [0.5, 99.5])
    if low == high:  # the extremes are all that there is to see
        low, high = values.min(), values.max()
    return float(low), float(high)


def scale_note(name: str, raster: Raster) -> str:
    """Say where a raster's colour scale stops, if its values go clearly beyond that."""
    low, high = value_range(raster)
    least, most = np.nanmin(raster.cells), np.nanmax(raster.cells)
    if max(low - least, most - high) <= (high - low) / 100:
        return ""
    return (
        f"The colour scale of {name} is {low:,.6g} to {high:,.6g}, so that extremes do not wash "
        f"out the rest. Values beyond it ({least:,.6g} to {most:,.6g} in all) have its end colours."
    )


def layer_with(layers: Mapping[str, Raster | Vector], column: str) -> str:
    """Return the name of the first layer that has a column, or raise."""
    vectors = {name: each for name, each in layers.items() if not isinstance(each, Raster)}
    for name, layer in vectors.items():
        if column in layer:
            return name
    known = {str(name) for layer in vectors.values() for name in layer.columns} - {"geometry"}
    raise ToolError(
        f"No layer has a column {column!r}. "
        f"Columns: {', '.join(sorted(known)) or 'none, so leave it out'}."
    )


def place_names(layers: Mapping[str, Raster | Vector], column: str) -> Any:
    """Return a point for each value of a column, by value. Polygons are preferred to points."""
    layer_with(layers, column)
    having = [each for each in layers.values() if not isinstance(each, Raster) and column in each]
    layer = max(having, key=lambda each: each.geom_type.str.endswith("Polygon").any())
    layer = layer[layer.geometry.notna() & ~layer.geometry.is_empty]
    if layer[column].nunique() > _MAX_LABELS:
        raise ToolError(f"{column} has over {_MAX_LABELS} labels, which could not be read.")
    layer = layer.set_geometry(layer.make_valid())
    return layer.dissolve(column).representative_point()


def draw(
    layers: Mapping[str, Raster | Vector], captions: Captions, column: str, colors: str
) -> bytes:
    """Draw layers as a PNG. The first layer is at the bottom, and decides the projection."""
    for name, layer in layers.items():
        if not np.isfinite(layer.total_bounds).all():
            raise ToolError(f"{name} has no features to draw.")
    vectors = [layer for layer in layers.values() if not isinstance(layer, Raster)]
    if column:
        layer_with(layers, column)
    labels = [
        str(each)
        for layer in vectors
        if column in layer
        for each in layer[column].unique()[:_MAX_CATEGORIES]
    ]
    if captions.places is not None:
        labels += map(str, captions.places.index)
    text = " ".join([*layers, captions.title, captions.legend, captions.note, column, *labels])
    settings: Any = {"font.family": _fonts_for(text), "font.size": 9, "text.parse_math": False}
    with _settings_lock, matplotlib.rc_context(settings):
        content = io.BytesIO()
        _figure(layers, captions, column, colors).savefig(
            content, format="png", dpi=160, bbox_inches="tight", pad_inches=0.3
        )
    return content.getvalue()


def _fonts_for(text: str) -> list[str]:
    installed = font_manager.get_font_names()
    names = [name for name in fonts.for_text(text) if name in installed]
    if fonts.has_chinese(text) and names[0] not in fonts.CHINESE:
        raise ToolError(fonts.missing_font_message(next(filter(fonts.has_chinese, text.split()))))
    return names


def _figure(
    layers: Mapping[str, Raster | Vector], captions: Captions, column: str, colors: str
) -> Figure:
    figure = Figure(figsize=(8, 6.5))
    axes = figure.add_subplot()
    crs = next(iter(layers.values())).crs
    handles: list[Any] = []
    scales: list[tuple[Any, str]] = []
    for index, (name, layer) in enumerate(layers.items()):
        layer = ensure_crs(layer, crs)
        earlier = {*axes.images, *axes.collections}
        if isinstance(layer, Raster):
            _draw_raster(axes, layer, colors, index)
        elif column in layer:
            handles += _draw_by_column(axes, layer, column, colors, index)
        else:
            handles.append(
                _draw_features(axes, layer, name, _PALETTE[len(handles) % len(_PALETTE)], index)
            )
        added = {*axes.images, *axes.collections} - earlier
        if scaled := next((each for each in added if each.get_array() is not None), None):
            scales.append((scaled, name if isinstance(layer, Raster) else column))
    for place, (scaled, label) in enumerate(scales):  # each layer's colours have their own range
        beside = axes.inset_axes((1.03 + 0.2 * place, 0, 0.03, 1))
        bar = figure.colorbar(scaled, cax=beside, extend=_colorbar_extend(scaled))
        bar.formatter = StrMethodFormatter("{x:,.10g}")
        bar.set_label(label if place else captions.legend or label)
        bar.outline.set_visible(False)
    if handles:
        axes.legend(handles=handles, loc="upper left", framealpha=0.92, edgecolor="none")
    location = _add_scale_and_north(axes, crs)
    if captions.places is not None:
        _write_names(axes, captions.places.to_crs(crs))
    axes.set_title(
        textwrap.fill(captions.title, 70),
        loc="left",
        size=15,
        weight="bold",
        color=_PALETTE[0],
        pad=12,
    )
    width = 55 if fonts.has_chinese(captions.note) else 110
    footer = "\n".join([*textwrap.wrap(captions.note, width), location])
    axes.annotate(
        footer,
        (0, 0),
        (0, -10),
        "axes fraction",
        "offset points",
        va="top",
        size=8,
        color="#555",
        linespacing=1.5,
    )
    return figure


def _write_names(axes: Any, places: Any) -> None:
    """Write each name at its place, or just beside it if that covers fewer markers."""
    axes.apply_aspect()
    per_pixel = 72 / axes.figure.dpi  # all sizes here are in typographic points
    drawn = [each.get_offsets() for each in axes.collections if isinstance(each, PathCollection)]
    markers = axes.transData.transform(np.vstack([np.empty((0, 2)), *drawn])) * per_pixel
    style = {"ha": "center", "va": "center", "path_effects": _HALO, "zorder": 99}
    for name, point in places.items():
        place = point.x, point.y
        text = axes.annotate(str(name), place, (0, 0), textcoords="offset points", **style)
        reach = text.get_window_extent().size * per_pixel / 2 + _MARKER_RADIUS
        around = markers - axes.transData.transform(place) * per_pixel
        shifts = np.array(_SHIFTS) * (reach + 1)
        covered = [(abs(around - shift) < reach).all(axis=1).sum() for shift in shifts]
        text.set_position(shifts[np.argmin(covered)])


def _colorbar_extend(mappable: Any) -> str:
    """Return which ends of the colour bar to draw pointed, because values lie beyond them."""
    values, (low, high) = mappable.get_array(), mappable.get_clim()
    tolerance = (high - low) / 100
    below, above = np.nanmin(values) < low - tolerance, np.nanmax(values) > high + tolerance
    return "both" if below and above else "min" if below else "max" if above else "neither"


def _draw_raster(axes: Any, raster: Raster, colors: str, zorder: int) -> None:
    low, high = value_range(raster)
    west, south, east, north = raster.total_bounds
    shrink = max(1, max(raster.cells.shape) / _MAX_PIXELS)
    height, width = (math.ceil(side / shrink) for side in raster.cells.shape)
    grid = from_bounds(west, south, east, north, width, height)
    cells = resample(raster, raster.crs, grid, (height, width)).cells
    axes.imshow(
        cells,
        cmap=colors,
        vmin=low,
        vmax=high,
        extent=(west, east, south, north),
        interpolation="nearest" if raster.is_categorical else "bilinear",
        alpha=0.6 if axes.images else 1,
        zorder=zorder,
    )


def _draw_by_column(axes: Any, layer: Vector, column: str, colors: str, zorder: int) -> list[Any]:
    style = {"ax": axes, "edgecolor": "white", "linewidth": 0.5, "zorder": zorder, "aspect": None}
    if pandas.api.types.is_numeric_dtype(layer[column]):
        if layer.geom_type.str.endswith("LineString").any():  # an outline would cover a line
            del style["edgecolor"], style["linewidth"]
        layer.plot(column, cmap=colors, missing_kwds={"color": "#ddd"}, **style)
        return []
    groups = layer.groupby(layer[column].fillna("").astype(str))
    if len(groups) > _MAX_CATEGORIES:
        raise ToolError(f"{column} has over {_MAX_CATEGORIES} different texts. Choose another.")
    palette = matplotlib.color_sequences["tab10"]
    return [
        _draw_features(axes, members, name, color, zorder, filled=True)
        for (name, members), color in zip(groups, palette, strict=False)
    ]


def _draw_features(
    axes: Any, layer: Vector, name: str, color: Any, zorder: int, filled: bool = False
) -> Any:
    style = {"ax": axes, "zorder": zorder, "aspect": None}
    if axes.images:
        style["path_effects"] = _HALO
    shapes = layer.geometry[~layer.geometry.is_empty & layer.geometry.notna()]
    kinds = shapes.geom_type.str.removeprefix("Multi")
    fill = matplotlib.colors.to_rgba(color, 0.7 if filled else 0 if axes.images else 0.15)
    if (areas := shapes[kinds == "Polygon"]).size:
        areas.plot(facecolor=fill, edgecolor=color, linewidth=1.2, **style)
    if (points := shapes[kinds == "Point"]).size:
        points.plot(color=color, edgecolor="white", linewidth=0.6, markersize=30, **style)
    if (lines := shapes[~kinds.isin(["Polygon", "Point"])]).size:
        lines.plot(color=color, linewidth=1.2, **style)
    label = f" {name}"  # Matplotlib leaves out a label that starts with an underscore
    if areas.size:
        return Patch(facecolor=fill, edgecolor=color, label=label)
    if points.size:
        return Line2D([], [], color=color, label=label, marker="o", linestyle="")
    return Line2D([], [], color=color, label=label)


def _add_scale_and_north(axes: Any, crs: Any) -> str:
    """Add a scale bar and north arrow, true at the map's centre, and return that place as text."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    x, y, step = (left + right) / 2, (bottom + top) / 2, (right - left) / 1000
    to_degrees = Transformer.from_crs(crs, WGS84, always_xy=True).transform
    longitude, latitude = to_degrees(x, y)
    measure = Geod(ellps="WGS84").inv
    across = measure(longitude, latitude, *to_degrees(x + step, y))[2]
    bearing, _, up = measure(longitude, latitude, *to_degrees(x, y + step))
    axes.set(xticks=[], yticks=[], xlabel="", ylabel="", aspect=up / across)
    axes.spines[:].set_color("#bbb")

    meters = across * 1000
    power = 10 ** math.floor(math.log10(meters / 4))
    length = max(n * power for n in (1, 2, 5) if n * power <= meters / 4)
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    style = {"color": "#222", "path_effects": _HALO, "zorder": 100}
    ends = [0.04, 0.04 + length / meters]
    axes.plot(ends, [0.05, 0.05], marker="|", lw=1.5, transform=axes.transAxes, **style)
    axes.text(sum(ends) / 2, 0.065, label, ha="center", transform=axes.transAxes, **style)
    axes.text(
        0.95,
        0.93,
        "▲\nN",
        ha="center",
        va="center",
        size=12,
        rotation=bearing,
        transform=axes.transAxes,
        family="DejaVu Sans",
        **style,
    )
    north, east = "S" if latitude < 0 else "N", "W" if longitude < 0 else "E"
    projection = "" if crs.name == "unknown" else f"  ·  {crs.name}"
    return f"{abs(latitude):.3f}°{north} {abs(longitude):.3f}°{east}{projection}"
