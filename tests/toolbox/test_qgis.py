import shutil
import subprocess

import pytest

from tests.support.bundled import Bundled
from tests.support.examples import EXAMPLES
from vagus.toolbox.framework import StartupError

full = pytest.mark.full


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for all tests, as it remembers what it has described."""
    root = tmp_path_factory.mktemp("project")
    shutil.copy(EXAMPLES / "population/districts.geojson", root / "区 界.geojson")
    return Bundled("qgis", roots=[root]), root


def test_a_missing_qgis_says_how_to_get_it():
    with pytest.raises(StartupError, match="apt install qgis"):
        Bundled("qgis", program="no-such-qgis")


@full
async def test_a_shapefile_is_previewed_saved_and_undone_whole(shared):
    qgis, root = shared
    values = {"INPUT": "区 界.geojson", "DISTANCE": 0.01, "DISSOLVE": True, "OUTPUT": "out/b.shp"}
    given = {"algorithm": "native:buffer", "parameters": values | {"JOIN_STYLE": "miter"}}
    preview = await qgis.call_with({"vagus/preview": True}, "run", **given)
    assert preview.structured_content["changes"][0]["path"] == str(root / "out/b.shp")
    assert not (root / "out").exists()

    result = await qgis.call("run", **given)
    assert result.content[0].text == "Saved out/b.shp. 1 features, WGS 84. Fields: 区."
    assert "DISTANCE is in degrees" in result.content[-1].text
    assert (root / "out/b.dbf").exists()
    await qgis.data("undo", change=result.structured_content["change"])
    assert not (root / "out").exists()


@full
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"DISTANSE": 5}, "no parameter DISTANSE"),
        ({"JOIN_STYLE": "pointed"}, "0=Round"),
        ({"DISSOLVE": "no"}, "true or false"),
        ({"OUTPUT": None}, "Name a file"),
        ({"OUTPUT": "b.vrt"}, "must end in"),
        ({"OUTPUT": "区 界.geojson"}, "already exists"),
        ({"OUTPUT": "../b.gpkg"}, "outside the allowed folders"),
        ({"INPUT": "../a.gpkg"}, "outside the allowed folders"),
        ({"INPUT": "none.gpkg"}, "does not exist"),
    ],
)
async def test_what_qgis_would_pass_over_is_refused(shared, wrong, message):
    values = {"INPUT": "区 界.geojson", "OUTPUT": "b.gpkg"} | wrong
    assert message in await shared[0].error("run", algorithm="native:buffer", parameters=values)


@full
async def test_a_wrong_field_and_a_failure_of_gdal_are_errors(shared):
    qgis, root = shared
    values = {"INPUT": "区 界.geojson", "OUTPUT": "grid.tif"}
    for wrong, message in (
        ({"Z_FIELD": "人口"}, "It has: 区"),
        ({"EXTRA": "-no"}, "nothing was saved"),
    ):
        said = await qgis.error("run", algorithm="gdal:gridaverage", parameters=values | wrong)
        assert message in said
    assert not (root / "grid.tif").exists()
    values["EXTRA"] = "-co UNKNOWN=1"  # a warning is no failure
    result = await qgis.call("run", algorithm="gdal:gridaverage", parameters=values)
    assert not result.is_error and "QGIS warns" in result.content[-1].text


@full
async def test_a_layer_cannot_lead_out_of_the_roots(shared, tmp_path):
    qgis, root = shared
    outside = shutil.copy(root / "区 界.geojson", tmp_path / "secret.geojson")
    (root / "v.vrt").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="secret"><SrcDataSource>{outside}</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    assert "东港区" in subprocess.check_output(["ogrinfo", "-al", root / "v.vrt"], text=True)
    values = {"INPUT": "v.vrt", "OUTPUT": "leak.geojson"}
    await qgis.call("run", algorithm="native:buffer", parameters=values)
    assert not (root / "leak.geojson").exists() or "东港" not in (root / "leak.geojson").read_text()


@full
async def test_an_area_is_in_square_metres(shared):
    import geopandas

    qgis, root = shared
    values = {"INPUT": "区 界.geojson", "FIELD_NAME": "a", "FORMULA": "$area", "OUTPUT": "a.gpkg"}
    await qgis.data("run", algorithm="native:fieldcalculator", parameters=values)
    found = geopandas.read_file(root / "a.gpkg")
    assert list(found["a"]) == pytest.approx(list(found.to_crs("EPSG:32650").area), rel=0.005)


@full
async def test_a_band_has_its_default_and_options_can_be_listed(shared):
    import geopandas
    import rasterio

    qgis, root = shared
    with rasterio.open(shutil.copy(EXAMPLES / "sunlight/elevation.tif", root)) as file:
        heights, (west, south, east, north), crs = file.read(1), file.bounds, file.crs
    box = f"POLYGON(({west} {south},{east} {south},{east} {north},{west} {north},{west} {south}))"
    geopandas.GeoSeries.from_wkt([box], crs=crs).to_file(root / "all.gpkg")
    values = {"INPUT": "all.gpkg", "INPUT_RASTER": "elevation.tif", "OUTPUT": "zones.gpkg"}
    values["STATISTICS"] = ["Mean", "Maximum"]
    await qgis.data("run", algorithm="native:zonalstatisticsfb", parameters=values)
    zones = geopandas.read_file(root / "zones.gpkg")
    assert (zones["_mean"][0], zones["_max"][0]) == pytest.approx((heights.mean(), heights.max()))


@full
async def test_a_raster_is_reported_with_its_system_and_a_changed_cell_size(shared):
    import geopandas

    qgis, root = shared
    points = geopandas.points_from_xy([500_000, 501_100], [4_400_000, 4_400_900], crs=32650)
    geopandas.GeoDataFrame({"mm": [1.0, 2.0]}, geometry=points).to_file(root / "rain.gpkg")
    values = {"INTERPOLATION_DATA": {"layer": "rain.gpkg", "field": "mm"}, "PIXEL_SIZE": 250}
    values |= {"EXTENT": "rain.gpkg", "OUTPUT": "rain.tif"}
    result = await qgis.call("run", algorithm="qgis:idwinterpolation", parameters=values)
    assert " metre, WGS 84 / UTM zone 50N. " in result.content[0].text
    assert "differ from PIXEL_SIZE=250" in result.content[0].text
