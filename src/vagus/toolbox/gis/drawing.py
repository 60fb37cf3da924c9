"""A map as a PNG image, with its title, key, scale bar and north arrow."""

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
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter
from mcp.server.mcpserver.exceptions import ToolError
from pyproj import Geod, Transformer
from rasterio.transform import from_bounds

from vagus.toolbox import fonts
from vagus.toolbox.gis.geometry import in_crs, resampled
from vagus.toolbox.gis.layers import WGS84, Raster, Vector

_INKS = ("#1f4e79", "#c4564f", "#3f8f6b", "#8e7cc3", "#e8973a")
_MAX_PIXELS = 2000
_MAX_CATEGORIES = 10
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]
_settings_in_use = threading.Lock()  # Matplotlib's are global


@dataclass(frozen=True)
class Captions:
    title: str
    legend: str
    note: str


def value_range(raster: Raster) -> tuple[float, float]:
    """What the colours span. A few extreme cells would otherwise wash out all the rest."""
    values = raster.cells[np.isfinite(raster.cells)]
    if not values.size:
        raise ToolError("No cell of the raster has a value, so there is nothing to draw.")
    low, high = np.percentile(values, [0, 100] if raster.is_classes else [0.5, 99.5])
    return float(low), float(high)


def draw(
    layers: Mapping[str, Raster | Vector], captions: Captions, column: str, colors: str
) -> bytes:
    """The first layer lies lowest, and decides the projection."""
    for name, layer in layers.items():
        if not np.isfinite(layer.total_bounds).all():
            raise ToolError(f"{name} has no features to draw.")
    vectors = [layer for layer in layers.values() if not isinstance(layer, Raster)]
    if column and not any(column in layer for layer in vectors):
        known = {str(name) for layer in vectors for name in layer.columns} - {"geometry"}
        raise ToolError(
            f"No layer has a column {column!r}. "
            f"Columns: {', '.join(sorted(known)) or 'none, so leave it out'}."
        )
    labels = [
        str(each)
        for layer in vectors
        if column in layer
        for each in layer[column].unique()[:_MAX_CATEGORIES]
    ]
    text = " ".join([*layers, *vars(captions).values(), column, *labels])
    settings: Any = {"font.family": _fonts_for(text), "font.size": 9, "text.parse_math": False}
    with _settings_in_use, matplotlib.rc_context(settings):
        content = io.BytesIO()
        _figure(layers, captions, column, colors).savefig(
            content, format="png", dpi=160, bbox_inches="tight", pad_inches=0.3
        )
    return content.getvalue()


def _fonts_for(text: str) -> list[str]:
    installed = font_manager.get_font_names()
    names = [name for name in fonts.for_text(text) if name in installed]
    if fonts.has_chinese(text) and names[0] not in fonts.CHINESE:
        raise ToolError(fonts.missing(next(filter(fonts.has_chinese, text.split()))))
    return names


def _figure(
    layers: Mapping[str, Raster | Vector], captions: Captions, column: str, colors: str
) -> Figure:
    figure = Figure(figsize=(8, 6.5))
    axes = figure.add_subplot()
    crs = next(iter(layers.values())).crs
    keys: list[Any] = []
    for index, (name, layer) in enumerate(layers.items()):
        layer = in_crs(layer, crs)
        if isinstance(layer, Raster):
            _draw_raster(axes, layer, colors, index)
        elif column in layer:
            keys += _draw_by_column(axes, layer, column, colors, index)
        else:
            keys.append(_draw_features(axes, layer, name, _INKS[len(keys) % len(_INKS)], index))
    if scaled := [
        each for each in (*axes.images, *axes.collections) if each.get_array() is not None
    ]:
        bar = figure.colorbar(
            scaled[-1], cax=axes.inset_axes((1.03, 0, 0.03, 1)), extend=_cut_ends(scaled[-1])
        )
        bar.formatter = StrMethodFormatter("{x:,.10g}")
        bar.set_label(captions.legend or column or next(iter(layers)))
        bar.outline.set_visible(False)
    if keys:
        axes.legend(handles=keys, loc="upper left", framealpha=0.92, edgecolor="none")
    place = _orient(axes, crs)
    axes.set_title(
        textwrap.fill(captions.title, 70),
        loc="left",
        size=15,
        weight="bold",
        color=_INKS[0],
        pad=12,
    )
    width = 55 if fonts.has_chinese(captions.note) else 110
    footer = "\n".join([*textwrap.wrap(captions.note, width), place])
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


def _cut_ends(scaled: Any) -> str:
    """The ends of the key to draw pointed, as some values lie beyond them."""
    values, (low, high) = scaled.get_array(), scaled.get_clim()
    slack = (high - low) / 100
    below, above = np.nanmin(values) < low - slack, np.nanmax(values) > high + slack
    return "both" if below and above else "min" if below else "max" if above else "neither"


def _draw_raster(axes: Any, raster: Raster, colors: str, order: int) -> None:
    low, high = value_range(raster)
    west, south, east, north = raster.total_bounds
    shrink = max(1, max(raster.cells.shape) / _MAX_PIXELS)
    height, width = (math.ceil(side / shrink) for side in raster.cells.shape)
    grid = from_bounds(west, south, east, north, width, height)
    cells = resampled(raster, raster.crs, grid, (height, width)).cells
    axes.imshow(
        cells,
        cmap=colors,
        vmin=low,
        vmax=high,
        extent=(west, east, south, north),
        interpolation="nearest" if raster.is_classes else "bilinear",
        alpha=0.6 if axes.images else 1,
        zorder=order,
    )


def _draw_by_column(axes: Any, layer: Vector, column: str, colors: str, order: int) -> list[Any]:
    style = {"ax": axes, "edgecolor": "white", "linewidth": 0.5, "zorder": order, "aspect": None}
    if pandas.api.types.is_numeric_dtype(layer[column]):
        if layer.geom_type.str.endswith("LineString").any():  # an outline would cover a line
            del style["edgecolor"], style["linewidth"]
        layer.plot(column, cmap=colors, missing_kwds={"color": "#ddd"}, **style)
        return []
    groups = layer.groupby(layer[column].fillna("").astype(str))
    if len(groups) > _MAX_CATEGORIES:
        raise ToolError(f"{column} has over {_MAX_CATEGORIES} different texts. Choose another.")
    inks = matplotlib.color_sequences["tab10"]
    return [
        _draw_features(axes, members, name, ink, order, filled=True)
        for (name, members), ink in zip(groups, inks, strict=False)
    ]


def _draw_features(
    axes: Any, layer: Vector, name: str, ink: Any, order: int, filled: bool = False
) -> Any:
    style = {"ax": axes, "zorder": order, "aspect": None}
    if axes.images:
        style["path_effects"] = _HALO
    shapes = layer.geometry[~layer.geometry.is_empty & layer.geometry.notna()]
    kinds = shapes.geom_type.str.removeprefix("Multi")
    fill = matplotlib.colors.to_rgba(ink, 0.7 if filled else 0 if axes.images else 0.15)
    if (areas := shapes[kinds == "Polygon"]).size:
        areas.plot(facecolor=fill, edgecolor=ink, linewidth=1.2, **style)
    if (points := shapes[kinds == "Point"]).size:
        points.plot(color=ink, edgecolor="white", linewidth=0.6, markersize=30, **style)
    if (lines := shapes[~kinds.isin(["Polygon", "Point"])]).size:
        lines.plot(color=ink, linewidth=1.2, **style)
    label = f" {name}"  # Matplotlib leaves out a label that starts with an underscore
    if areas.size:
        return Patch(facecolor=fill, edgecolor=ink, label=label)
    if points.size:
        return Line2D([], [], color=ink, label=label, marker="o", linestyle="")
    return Line2D([], [], color=ink, label=label)


def _orient(axes: Any, crs: Any) -> str:
    """Add the scale bar and north arrow, true at the map's middle, and say where that is."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    x, y, step = (left + right) / 2, (bottom + top) / 2, (right - left) / 1000
    degrees = Transformer.from_crs(crs, WGS84, always_xy=True).transform
    longitude, latitude = degrees(x, y)
    measure = Geod(ellps="WGS84").inv
    across = measure(longitude, latitude, *degrees(x + step, y))[2]
    bearing, _, up = measure(longitude, latitude, *degrees(x, y + step))
    axes.set(xticks=[], yticks=[], xlabel="", ylabel="", aspect=up / across)
    axes.spines[:].set_color("#bbb")

    meters = across * 1000
    power = 10 ** math.floor(math.log10(meters / 4))
    length = max(n * power for n in (1, 2, 5) if n * power <= meters / 4)
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    ink = {"color": "#222", "path_effects": _HALO, "zorder": 100}
    ends = [0.04, 0.04 + length / meters]
    axes.plot(ends, [0.05, 0.05], marker="|", lw=1.5, transform=axes.transAxes, **ink)
    axes.text(sum(ends) / 2, 0.065, label, ha="center", transform=axes.transAxes, **ink)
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
        **ink,
    )
    north, east = "S" if latitude < 0 else "N", "W" if longitude < 0 else "E"
    projection = "" if crs.name == "unknown" else f"  ·  {crs.name}"
    return f"{abs(latitude):.3f}°{north} {abs(longitude):.3f}°{east}{projection}"
