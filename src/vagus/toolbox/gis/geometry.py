"""Reprojects, buffers, clips and joins layers, whatever coordinate system each is in."""

from typing import Any

import numpy as np
import shapely
from mcp.server.mcpserver.exceptions import ToolError
from pyproj import CRS, Geod
from pyproj.exceptions import CRSError
from rasterio import features, warp
from rasterio.transform import Affine

from vagus.toolbox.effects import current_effects
from vagus.toolbox.gis.layers import WGS84, Raster, Vector, check_size

_ZONE_DEGREES = 5


def reproject(layer: Raster | Vector, crs_name: str) -> Raster | Vector:
    """Convert a layer to the coordinate system with a name such as "EPSG:4326"."""
    try:
        crs = CRS.from_authority(*(crs_name.strip().upper().split(":", 1)))
    except (CRSError, TypeError):
        raise ToolError(
            f"{crs_name!r} is not a coordinate system. Name one like {WGS84}."
        ) from None
    return ensure_crs(layer, crs)


def ensure_crs(layer: Raster | Vector, crs: Any) -> Raster | Vector:
    """Return the layer in `crs`, converting it only if it is in another."""
    if layer.crs == crs:
        return layer
    if not isinstance(layer, Raster):
        return layer.to_crs(crs)
    count, height, width = layer.bands.shape
    grid, width, height = warp.calculate_default_transform(
        layer.crs, crs, width, height, *layer.total_bounds
    )
    check_size(count, height, width)
    return resample(layer, crs, grid, (height, width))


def resample(raster: Raster, crs: Any, grid: Any, shape: tuple[int, ...]) -> Raster:
    """Resample a raster onto the grid with this coordinate system, affine transform and shape."""
    if (raster.crs, raster.transform, raster.cells.shape) == (crs, grid, shape):
        return raster
    bands = np.full((len(raster.bands), *shape), np.nan, np.float32)
    warp.reproject(
        raster.bands,
        bands,
        src_transform=raster.transform,
        src_crs=raster.crs,
        src_nodata=np.nan,
        dst_transform=grid,
        dst_crs=crs,
        dst_nodata=np.nan,
        resampling=warp.Resampling.nearest if raster.is_categorical else warp.Resampling.bilinear,
    )
    return Raster(bands, grid, crs)


def buffer(layer: Vector, meters: float) -> Vector:
    """Buffer each feature in a projection centred near it, where distances are true."""
    shapes = layer.geometry.to_crs(WGS84)
    centers = (shapes.bounds[["minx", "miny"]] + shapes.bounds[["maxx", "maxy"]].to_numpy()) / 2
    zones = (centers / _ZONE_DEGREES).round() * _ZONE_DEGREES
    for (longitude, latitude), members in zones.groupby(["minx", "miny"]):
        local_crs = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
        grown = shapes.loc[members.index].to_crs(local_crs).buffer(meters)
        wrapped_crs = f"+proj=longlat +datum=WGS84 +lon_wrap={longitude}"  # at the 180th meridian
        shapes.loc[members.index] = grown.to_crs(wrapped_crs).to_numpy()
    return layer.set_geometry(shapes.to_crs(layer.crs))


def areas(layer: Vector) -> Any:
    """Return each feature's area in km² on the ellipsoid, or NaN if it has no polygon."""
    parts = layer.geometry.to_crs(WGS84).make_valid().explode().explode()  # collections nest
    polygons = parts[parts.geom_type == "Polygon"].normalize()  # holes run against their shell
    if polygons.empty:
        raise ToolError("The layer has no polygons, so it has no area.")
    measure = Geod(ellps="WGS84").geometry_area_perimeter
    sizes = polygons.apply(lambda polygon: abs(measure(polygon)[0]) / 1e6)
    return sizes.groupby(level=0).sum().reindex(layer.index)


def clip(layer: Raster | Vector, mask: Vector) -> Raster | Vector:
    """Return the part of a layer inside the polygons of `mask`."""
    area = mask.to_crs(layer.crs).make_valid().union_all()
    if not area.area:
        raise ToolError("The mask has no polygons. Buffer it first.")
    if not area.intersects(shapely.box(*layer.total_bounds)):
        raise ToolError("The mask does not overlap the layer. Describe both to see where they are.")
    if not isinstance(layer, Raster):
        whole = layer.set_geometry(layer.make_valid())
        # A neighbour that only touches the mask would stay as a line, with all of its values.
        kept = whole.clip(area, sort=True)
        kept = kept[
            shapely.get_dimensions(kept.geometry)
            == shapely.get_dimensions(whole.geometry[kept.index])
        ]
        if cut := (~whole.geometry[kept.index].covered_by(area)).sum():
            current_effects().notes.append(
                f"Features that were cut: {cut:,}. Their columns, such as a population or an "
                "area, still hold the values of the whole feature."
            )
        return kept
    inside = features.geometry_mask([area], layer.cells.shape, layer.transform, invert=True)
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    if not rows.size:
        raise ToolError("The mask is smaller than one cell of the raster.")
    bands = np.where(inside, layer.bands, np.nan)
    window = bands[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return Raster(window, layer.transform @ Affine.translation(columns[0], rows[0]), layer.crs)


def spatial_join(layer: Vector, other: Vector) -> Vector:
    """Give each feature the columns of the features of `other` that it touches.

    A feature appears once for each that it touches, and once if it touches none.
    """
    both = layer.sjoin(other.to_crs(layer.crs), how="left", lsuffix=None, rsuffix="joined")
    if repeated := both.index[both.index.duplicated()].nunique():
        current_effects().notes.append(
            f"Features that touch several others: {repeated:,}. Each appears once for every one, "
            "so a sum of its columns would count it more than once."
        )
    if unmatched := both["index_joined"].isna().sum():
        current_effects().notes.append(f"Features that touch none: {unmatched:,}.")
    return both.drop(columns="index_joined").reset_index(drop=True)
