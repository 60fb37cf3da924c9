"""Reads, saves and summarizes raster and vector layers.

GDAL follows references in a file, to other files and to URLs. So it is given only formats that have
none, as copies in a folder that holds nothing but files which passed the root check.
"""

import io
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import geopandas
import msgspec
import numpy as np
import pandas
import rasterio
from mcp.server.mcpserver.exceptions import ToolError
from numpy.typing import NDArray
from pydantic import BaseModel
from pyproj import CRS
from shapely.errors import ShapelyError

from vagus.sandbox.roots import Roots
from vagus.toolbox.effects import current_effects
from vagus.toolbox.gis.points import read_points
from vagus.toolbox.inputs import existing_file
from vagus.toolbox.text import TextFile, decode, read_bytes

MAX_BYTES = 500 << 20
MAX_CELLS = 50_000_000
WGS84 = "EPSG:4326"

RASTER_OUTPUTS = (".tif", ".tiff")
VECTOR_OUTPUTS = (".geojson", ".gpkg")
_RASTER_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid", ".hgt": "SRTMHGT"}
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
_NO_CODE_PAGE = (0, 0x57)  # in the header of a .dbf: none, or "that of the system"
_MAX_CLASSES = 50
_TABLES = (".csv", ".tsv", ".xlsx")
_SIDECAR_SUFFIXES = (".prj", ".tfw", ".shx", ".dbf", ".cpg")

CellArray = NDArray[np.float32]
Vector = Any  # a GeoDataFrame


@dataclass(frozen=True)
class Raster:
    """A grid of values with its affine transform and coordinate system."""

    bands: CellArray  # by band, row and column. NaN where there is no data.
    transform: Any
    crs: Any

    @property
    def cells(self) -> CellArray:
        """The first band."""
        first: CellArray = self.bands[0]
        return first

    @property
    def total_bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, under the name that a GeoDataFrame uses."""
        height, width = self.cells.shape
        (left, top), (right, bottom) = self.transform @ (0, 0), self.transform @ (width, height)
        return min(left, right), min(top, bottom), max(left, right), max(top, bottom)

    @cached_property
    def is_categorical(self) -> bool:
        """Whether its values are a few codes, such as land cover, which must not be averaged."""
        values = np.unique(self.cells[:: len(self.cells) // 500 + 1])
        return len(values) <= _MAX_CLASSES and not np.nansum(values % 1)

    def with_cells(self, cells: NDArray[Any]) -> "Raster":
        """Return a raster of one band on the same grid."""
        return Raster(cells.astype(np.float32, copy=False)[np.newaxis], self.transform, self.crs)


def read_layer(roots: Roots, path: str, encoding: str = "") -> Raster | Vector:
    """Read a raster or vector layer, choosing the format by the file's suffix.

    `encoding` is that of a table, or of another file whose bytes leave it in doubt.
    """
    file = existing_file(roots, path)
    suffix = file.suffix.lower()
    try:
        if suffix in (".geojson", ".json"):
            layer = _read_geojson(file, encoding)
        elif suffix in _TABLES:
            layer = _validate_coordinates(read_points(file, encoding))
        elif suffix in _RASTER_DRIVERS or suffix in _SIGNATURES:
            with tempfile.TemporaryDirectory() as folder:
                copy = _copy_with_sidecars(roots, file, Path(folder))
                if suffix in _RASTER_DRIVERS:
                    layer = _read_raster(copy)
                else:
                    layer = _read_vector(copy, file.name, encoding)
        elif suffix in (".png", ".jpg", ".jpeg"):
            raise ToolError(
                f"{path} is only a picture. Try again with {_guess_source_layer(roots, file)}."
            )
        else:
            known = " ".join([*_RASTER_DRIVERS, *_SIGNATURES, ".geojson", *_TABLES])
            raise ToolError(f"{path} is not a map layer. These can be read: {known}")
    except (
        OSError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ShapelyError,
    ) as error:
        raise ToolError(f"{path} cannot be read as a {suffix} file: {str(error)[:200]}") from None
    if layer.crs is None:
        raise ToolError(f"{path} has no coordinate system. It needs a .prj file beside it.")
    return layer


def read_raster(roots: Roots, path: str) -> Raster:
    layer = read_layer(roots, path)
    if not isinstance(layer, Raster):
        raise ToolError(f"{path} holds features, and a raster (.tif) is needed.")
    return layer


def read_vector(roots: Roots, path: str, encoding: str = "") -> Vector:
    layer = read_layer(roots, path, encoding)
    if isinstance(layer, Raster):
        raise ToolError(f"{path} is a raster, and features (.geojson, .gpkg or .shp) are needed.")
    return layer


def encode(layer: Raster | Vector, target: Path) -> bytes:
    """Encode a raster as GeoTIFF, or features as GeoPackage or GeoJSON by `target`'s suffix."""
    content = io.BytesIO()
    if isinstance(layer, Raster):
        count, height, width = layer.bands.shape
        georeference = {"crs": layer.crs, "transform": layer.transform, "nodata": np.nan}
        with rasterio.open(
            content,
            "w",
            "GTiff",
            width,
            height,
            count,
            dtype="float32",
            compress="deflate",
            **georeference,
        ) as file:
            file.write(layer.bands)
    else:
        driver = "GPKG" if target.suffix.lower() == ".gpkg" else "GeoJSON"
        version = {"VERSION": "1.2"} if driver == "GPKG" else {}  # older GDALs warn of a later one
        layer.to_file(content, driver=driver, layer=target.stem, index=False, **version)
    return content.getvalue()


def _copy_with_sidecars(roots: Roots, file: Path, folder: Path) -> Path:
    """Copy a file and its sidecars into `folder`, checking each against the roots."""
    names = {f"{file.stem}{suffix}".casefold() for suffix in (file.suffix, *_SIDECAR_SUFFIXES)}
    names.add(f"{file.name}.aux.xml".casefold())
    stem = file.stem if file.suffix.lower() == ".hgt" else "layer"  # an SRTM tile's name places it
    for sibling in sorted(file.parent.iterdir(), key=lambda path: path.stem == file.stem):
        if sibling.name.casefold() in names:
            source = existing_file(roots, str(sibling))
            if source.stat().st_size > MAX_BYTES:
                raise ToolError(f"{sibling.name} is over the limit of {MAX_BYTES >> 20} MiB.")
            shutil.copyfile(source, folder / (stem + sibling.name[len(file.stem) :].lower()))
    return folder / (stem + file.suffix.lower())


def _read_raster(file: Path) -> Raster:
    with warnings.catch_warnings(action="ignore"):  # a missing coordinate system is reported
        source = rasterio.open(file, driver=_RASTER_DRIVERS[file.suffix])
    with source:
        check_size(source.count, source.height, source.width)
        if not source.transform.is_rectilinear:
            raise ValueError("its grid is rotated. Straighten it with gdalwarp.")
        bands = source.read(masked=True, out_dtype="float32").filled(np.nan)
        for band, scale, offset in zip(bands, source.scales, source.offsets, strict=True):
            band *= scale
            band += offset
        return Raster(bands, source.transform, source.crs and CRS(source.crs))


def check_size(*shape: int) -> None:
    """Raise if a raster of this shape would have too many cells."""
    if np.prod(shape, dtype=float) > MAX_CELLS:
        raise ToolError(f"A raster has at most {MAX_CELLS:,} cells. Use a smaller or coarser one.")


def _read_vector(file: Path, name: str, encoding: str) -> Vector:
    with file.open("rb") as content:
        if not content.read(16).startswith(_SIGNATURES[file.suffix]):
            raise ValueError("it holds another format.")
    if len(names := list(geopandas.list_layers(file).dropna()["name"])) != 1:
        raise ValueError(f"it holds the layers {names}. Export one to a file of its own.")
    if file.suffix == ".gpkg" or _declares_encoding(file):
        return geopandas.read_file(file, layer=names[0])
    layer = geopandas.read_file(file, encoding="ISO-8859-1")  # which keeps every byte
    columns = [each for each in layer if pandas.api.types.is_string_dtype(layer[each].dtype)]
    texts = [*layer.columns, *(text for each in columns for text in layer[each].dropna().unique())]
    codec = _decode("\n".join(map(str, texts)).encode("latin-1"), name, encoding).encoding

    def recode(text: object) -> object:
        return text.encode("latin-1").decode(codec) if isinstance(text, str) else text

    return layer.assign(**{each: layer[each].map(recode) for each in columns}).rename(
        columns=recode
    )


def _declares_encoding(shapefile: Path) -> bool:
    table = shapefile.with_suffix(".dbf")
    if shapefile.with_suffix(".cpg").exists() or not table.exists():
        return True
    with table.open("rb") as content:
        return content.read(30)[29] not in _NO_CODE_PAGE


def _decode(content: bytes, name: str, encoding: str) -> TextFile:
    """Decode a layer's text. `encoding` replaces a guess, and otherwise the guess is reported."""
    source = decode(content, name)
    if source.guessed and encoding:
        return decode(content, name, encoding)
    if source.guessed:
        current_effects().notes.append(f"{name}: {source.note}")
    return source


def _read_geojson(file: Path, encoding: str) -> Vector:
    data = msgspec.json.decode(_decode(read_bytes(file), file.name, encoding).text)
    lone = data if data["type"] == "Feature" else {"geometry": data}
    features = [{"properties": {}, **feature} for feature in data.get("features", [lone])]
    crs = CRS(data["crs"]["properties"]["name"] if data.get("crs") else WGS84)
    crs = WGS84 if crs.equals(WGS84, ignore_axis_order=True) else crs
    if not features:
        return geopandas.GeoDataFrame(geometry=[], crs=crs)
    return _validate_coordinates(geopandas.GeoDataFrame.from_features(features, crs=crs))


def _validate_coordinates(layer: Vector) -> Vector:
    west, south, east, north = np.abs(layer.total_bounds)
    if layer.crs.is_geographic and (max(south, north) > 90 or max(west, east) > 360):
        raise ValueError(
            "its coordinates are not longitude and latitude in degrees, in that order. They may "
            "be swapped, or in a projection."
        )
    return layer


def _guess_source_layer(roots: Roots, picture: Path) -> str:
    namesakes = (picture.with_suffix(suffix) for suffix in (*RASTER_OUTPUTS, *VECTOR_OUTPUTS))
    return next(map(roots.show, filter(Path.is_file, namesakes)), "the layer that it shows")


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
    ranges: dict[str, tuple[float, float]] | None = None  # of each column of numbers
    change: str | None = None  # for `undo`, if it was just written

    def to_text(self) -> str:
        bounds = ", ".join(f"{edge:.8g}" for edge in self.bounds or ())
        where = f"{self.crs} ({self.unit}), bounds {bounds or 'none'}"
        if self.shape is None:
            ranges = {
                name: f" ({low:.10g} to {high:.10g})"
                for name, (low, high) in (self.ranges or {}).items()
            }
            kinds = "/".join(self.geometries or ())
            columns = ", ".join(name + ranges.get(name, "") for name in self.columns or ())
            return f"{self.features} features ({kinds}). Columns: {columns or 'none'}. {where}."
        bands, rows, width = self.shape
        values = "No cell has a value"
        if self.mean is not None:
            values = f"Values from {self.minimum:.5g} to {self.maximum:.5g}, mean {self.mean:.5g}"
        size = f"{width} x {rows} cells of {self.cell_size:.4g} {self.unit}"
        return f"A raster of {size}{f', {bands} bands' * (bands > 1)}. {values}. {where}."


def summarize(path: str, layer: Raster | Vector) -> Summary:
    """Describe a layer's extent, and its values or columns."""
    is_raster = isinstance(layer, Raster)
    summary = Summary(
        path=path,
        kind="raster" if is_raster else "vector",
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
        numbers = layer.select_dtypes("number", exclude="timedelta").astype(float)
        summary.ranges = {
            str(name): (float(values.min()), float(values.max()))
            for name, values in numbers.where(np.isfinite(numbers)).items()
            if values.count()
        }
    return summary
