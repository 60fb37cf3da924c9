"""What a layer holds, in a line or two."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from vagus.toolbox.gis.layers import Raster, Vector


class Summary(BaseModel):
    path: str
    kind: Literal["raster", "vector"]
    crs: str
    unit: str  # of the bounds and the cell size
    bounds: list[float] | None  # west, south, east, north
    shape: list[int] | None = None  # bands, rows, columns
    cell_size: float | None = None
    minimum: float | None = None
    mean: float | None = None
    maximum: float | None = None
    features: int | None = None
    geometries: list[str] | None = None
    columns: list[str] | None = None
    change: str | None = None  # for `undo`, if it was just written

    def in_words(self) -> str:
        bounds = ", ".join(f"{edge:.8g}" for edge in self.bounds or ())
        where = f"{self.crs} ({self.unit}), bounds {bounds or 'none'}"
        if self.shape is None:
            kinds, columns = "/".join(self.geometries or ()), ", ".join(self.columns or ())
            return f"{self.features} features ({kinds}). Columns: {columns or 'none'}. {where}."
        bands, rows, width = self.shape
        values = "No cell has a value"
        if self.mean is not None:
            values = f"Values from {self.minimum:.5g} to {self.maximum:.5g}, mean {self.mean:.5g}"
        size = f"{width} x {rows} cells of {self.cell_size:.4g}"
        return f"A raster of {size}{f', {bands} bands' * (bands > 1)}. {values}. {where}."


def summarize(path: str, layer: Raster | Vector) -> Summary:
    raster = isinstance(layer, Raster)
    summary = Summary(
        path=path,
        kind="raster" if raster else "vector",
        crs=":".join(layer.crs.to_authority() or [layer.crs.name]),
        unit=layer.crs.axis_info[0].unit_name,
        bounds=list(layer.total_bounds) if np.isfinite(layer.total_bounds).all() else None,
    )
    if isinstance(layer, Raster):
        summary.shape, summary.cell_size = list(layer.bands.shape), abs(layer.transform.a)
        if (values := layer.cells[np.isfinite(layer.cells)]).size:
            summary.minimum, summary.maximum = float(values.min()), float(values.max())
            summary.mean = float(values.mean(dtype=float))
    else:
        summary.features = len(layer)
        summary.geometries = sorted(set(layer.geom_type.dropna()))
        summary.columns = [str(name) for name in layer.columns if name != layer.geometry.name]
    return summary
