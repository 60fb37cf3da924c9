"""Each operation of `gis` beside QGIS or GDAL on the same data. Terrain is in `test_gis.py`."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.bundled import Bundled
from tests.support.examples import EXAMPLES

pytestmark = pytest.mark.full


def run(command):
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "PATH": os.defpath}
    return subprocess.check_output(command.split(), env=environment, stderr=subprocess.DEVNULL)


def cells(name, band=1):
    import rasterio

    with rasterio.open(name) as file:
        return file.read(band, masked=True).astype(float).filled(np.nan)


def features(name):
    import geopandas

    return geopandas.read_file(name)


def assert_same_shapes(tolerance):
    ours, theirs = features("ours.gpkg"), features("theirs.gpkg")
    assert len(ours) == len(theirs) > 0
    assert ours.hausdorff_distance(theirs).max() < tolerance


@pytest.fixture
def gis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("population/population.csv", "population/districts.geojson"):
        shutil.copy(EXAMPLES / name, tmp_path)
    shutil.copy(EXAMPLES / "sunlight/elevation.tif", tmp_path)
    run(
        "ogr2ogr people.gpkg population.csv -s_srs EPSG:4326 -t_srs EPSG:32650 "
        "-oo X_POSSIBLE_NAMES=经度 -oo Y_POSSIBLE_NAMES=纬度 -oo AUTODETECT_TYPE=YES"
    )
    return Bundled("gis")


async def test_describe_reproject_and_calculate_on_a_raster(gis):
    ours = await gis.data("describe", path="elevation.tif")
    [band] = json.loads(run("gdalinfo -json -stats elevation.tif"))["bands"]
    for name in ("minimum", "mean", "maximum"):
        assert ours[name] == pytest.approx(band[name], abs=0.001)

    await gis.data("reproject", path="elevation.tif", crs="EPSG:3857", output="ours.tif")
    run("gdalwarp -t_srs EPSG:3857 -r bilinear -ot Float32 -dstnodata nan elevation.tif web.tif")
    np.testing.assert_allclose(cells("ours.tif"), cells("web.tif"), atol=0.01)

    formula = "where(A>600,sqrt(A),A/7)"
    await gis.data("calculate", paths=["elevation.tif"], formula=formula, output="ours.tif")
    run(f"gdal_calc.py -A elevation.tif --type=Float32 --outfile=theirs.tif --calc={formula}")
    np.testing.assert_allclose(cells("ours.tif"), cells("theirs.tif"), rtol=1e-5)


async def test_clip_of_a_raster(gis):
    import geopandas
    import shapely

    facts = await gis.data("describe", path="elevation.tif")
    circle = shapely.box(*facts["bounds"]).centroid.buffer(facts["cell_size"] * 20.3)
    geopandas.GeoSeries([circle], crs=facts["crs"]).to_file("mask.gpkg")
    await gis.data("clip", path="elevation.tif", mask="mask.gpkg", output="ours.tif")
    run("gdalwarp -cutline mask.gpkg -ot Float32 -dstnodata nan elevation.tif theirs.tif")
    ours, theirs = cells("ours.tif"), cells("theirs.tif")
    np.testing.assert_equal(ours[np.isfinite(ours)], theirs[np.isfinite(theirs)])


async def test_tiles(gis, tmp_path):
    from matplotlib.image import imread

    await gis.data(
        "generate_map_tiles", path="elevation.tif", output="ours", max_zoom=13, colors="gray"
    )
    run("gdal_translate -ot Byte -scale elevation.tif bytes.tif")
    run("gdal2tiles.py --xyz -z 13 -w none bytes.tif theirs")
    names = [each.relative_to(tmp_path / "theirs") for each in tmp_path.glob("theirs/13/*/*.png")]
    ours, theirs = (
        np.concatenate([imread(f"{side}/{name}") for name in names]) for side in ("ours", "theirs")
    )
    assert np.mean((ours[..., -1] > 0.5) != (theirs[..., -1] > 0.5)) < 0.01
    both = (ours[..., -1] == 1) & (theirs[..., -1] == 1)
    assert np.corrcoef(ours[both][:, 0], theirs[both][:, 0])[0, 1] > 0.99


async def test_reproject_and_buffer_of_features(gis):
    await gis.data("reproject", path="population.csv", crs="EPSG:32650", output="ours.gpkg")
    shutil.copy("people.gpkg", "theirs.gpkg")
    assert_same_shapes(0.001)

    await gis.data("buffer", path="people.gpkg", meters=500, output="ours.gpkg")
    run(
        "qgis_process.bin run native:buffer -- INPUT=people.gpkg DISTANCE=500 SEGMENTS=16 "
        "OUTPUT=theirs.gpkg"
    )
    assert_same_shapes(1)


async def test_clip_of_features_leaves_out_neighbours_and_tells_of_cuts(gis):
    districts = features("districts.geojson")
    districts.iloc[:1].to_file("mask.gpkg")
    await gis.data("clip", path="districts.geojson", mask="mask.gpkg", output="ours.gpkg")
    run(
        "qgis_process.bin run native:clip -- INPUT=districts.geojson OVERLAY=mask.gpkg "
        "OUTPUT=theirs.gpkg"
    )
    assert_same_shapes(1e-9)

    await gis.data("buffer", path="mask.gpkg", meters=500, output="wider.gpkg")
    result = await gis.call("clip", path="districts.geojson", mask="wider.gpkg", output="ours.gpkg")
    assert "were cut: 3" in result.content[-1].text


async def test_join(gis):
    await gis.data("buffer", path="districts.geojson", meters=4000, output="wide.gpkg")
    result = await gis.call("join", path="people.gpkg", other="wide.gpkg", output="ours.gpkg")
    assert "count it more than once" in result.content[-1].text
    run(
        "qgis_process.bin run native:joinattributesbylocation -- INPUT=people.gpkg JOIN=wide.gpkg "
        "PREDICATE=0 METHOD=0 OUTPUT=theirs.csv"
    )
    ours, theirs = features("ours.gpkg"), features("theirs.csv")
    assert sorted(ours["社区"] + ours["区_joined"]) == sorted(theirs["社区"] + theirs["区_2"])


def test_a_weighted_heat_map(gis):
    """QGIS has no Gaussian kernel. Its triweight has the same spread at √10 times the deviation."""
    from vagus.sandbox.roots import Roots
    from vagus.toolbox.gis import density, geometry, layers

    ours = density.heat_map(features("people.gpkg"), "people", "人口").raster
    run(
        "qgis_process.bin run qgis:heatmapkerneldensityestimation -- INPUT=people.gpkg KERNEL=3 "
        f"RADIUS={ours.transform.a * 6 * 10**0.5} PIXEL_SIZE=50 WEIGHT_FIELD=人口 OUTPUT=theirs.tif"
    )
    theirs = layers.read_raster(Roots.at(["."]), "theirs.tif")
    theirs = geometry.resample(theirs, ours.crs, ours.transform, ours.cells.shape)
    one, other = (np.nan_to_num(each.cells).ravel() for each in (ours, theirs))
    assert np.corrcoef(one, other)[0, 1] > 0.98
