import json
import re
import subprocess

import numpy as np
import pytest

from tests.support.bundled import Bundled

pytestmark = pytest.mark.full

ROWS, COLUMNS = np.mgrid[:40, :50]
HILLS = 300 * np.sin(ROWS / 7) * np.cos(COLUMNS / 9) + 500
SQUARE = [[[116.0, 39.5], [116.5, 39.5], [116.5, 40.0], [116.0, 40.0], [116.0, 39.5]]]


@pytest.fixture
def gis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shops.csv").write_text(
        "name,lon,lat\n北京店,116.4,39.9\nOslo,10.7,69.9\nFiji,179.999,-17\n"
    )
    area = {"type": "Polygon", "coordinates": SQUARE}
    feature = {"type": "Feature", "properties": {"name": "West"}, "geometry": area}
    (tmp_path / "area.geojson").write_text(json.dumps(feature))
    return Bundled("gis")


def save(name, cells, crs="EPSG:32650", corner=(440_000, 4_420_000), size=30):
    import rasterio

    grid = rasterio.transform.from_origin(*corner, size, size)
    with rasterio.open(name, "w", "GTiff", *cells.shape[::-1], 1, crs, grid, "float32", -9999) as f:
        f.write(cells, 1)


def load(name):
    import rasterio

    with rasterio.open(name) as file:
        return file.read(1, masked=True).astype(float).filled(np.nan)


@pytest.mark.parametrize(
    ("tool", "tolerance"), [("slope", 0.01), ("aspect", 0.05), ("hillshade", 1)]
)
async def test_terrain_agrees_with_gdaldem(gis, tool, tolerance):
    cells = HILLS.copy()
    cells[10, 10], cells[20:25, 20:25] = -9999, 500
    save("dem.tif", cells)
    await gis.data(tool, path="dem.tif", output="ours.tif")
    subprocess.run(["gdaldem", tool, "-q", "dem.tif", "theirs.tif"], check=True)
    np.testing.assert_allclose(load("ours.tif"), load("theirs.tif"), atol=tolerance)


async def test_slope_is_in_ground_metres_on_a_grid_of_degrees(gis):
    """At 60° north a degree east is 55.8 km, and a degree north 111.4 km."""
    for cells in (COLUMNS * 5.58, ROWS * 11.14):
        save("dem.tif", cells, "EPSG:4326", (10, 60), 0.0001)
        assert (await gis.data("slope", path="dem.tif", output="s.tif"))["mean"] == pytest.approx(
            45, abs=0.02
        )
    await gis.data("reproject", path="dem.tif", crs="epsg:3857", output="web.tif")
    assert (await gis.data("slope", path="web.tif", output="s.tif"))["mean"] == pytest.approx(
        45, abs=1
    )


async def test_a_buffer_is_in_metres_anywhere_on_earth(gis):
    import geopandas
    import pyproj

    await gis.data("buffer", path="shops.csv", meters=1000, output="near.gpkg")
    near = geopandas.read_file("near.gpkg")
    areas = [pyproj.Geod(ellps="WGS84").geometry_area_perimeter(each)[0] for each in near.geometry]
    assert np.abs(areas) == pytest.approx([np.pi * 1e6] * 3, rel=0.005)
    assert max(near.bounds.maxx - near.bounds.minx) < 0.1


async def test_clip_and_join_work_across_coordinate_systems(gis):
    import geopandas

    await gis.data("reproject", path="area.geojson", crs="EPSG:32650", output="utm.geojson")
    geopandas.read_file("utm.geojson").to_file("utm.shp")
    assert (await gis.data("clip", path="shops.csv", mask="utm.geojson", output="c.gpkg"))[
        "features"
    ] == 1
    await gis.data("join", path="shops.csv", other="utm.shp", output="j.geojson")
    joined = geopandas.read_file("j.geojson").fillna("")
    assert list(zip(joined.name, joined.name_joined, strict=True))[:2] == [
        ("北京店", "West"),
        ("Oslo", ""),
    ]
    save("grid.tif", COLUMNS, "EPSG:4326", (115, 41), 0.1)
    part = await gis.data("clip", path="grid.tif", mask="utm.shp", output="part.tif")
    assert (part["shape"], part["minimum"]) == ([1, 5, 5], 10)
    assert part["bounds"] == pytest.approx([116, 39.5, 116.5, 40])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffname,Longitude,LATITUDE\r\n店,116.4,39.9\r\n,,\r\n".encode(),
        "门店分布\n\nname;经度;纬度\n店;116,4;39,9\n".encode("gbk"),
        "name\tlng\tlat\n店\t116.4\t39.9\n".encode("utf-16"),
    ],
)
async def test_points_are_read_as_people_save_them(gis, tmp_path, content):
    (tmp_path / "p.CSV").write_bytes(content)
    found = await gis.data("describe", path="p.CSV")
    assert (found["features"], found["bounds"]) == (1, [116.4, 39.9, 116.4, 39.9])


async def test_a_formula_is_arithmetic_and_nothing_else(gis):
    save("a.tif", np.array([[1, 2, -9999, 0]]))
    save("rain.tif", np.array([[4, 4, 4, 4]]))
    given = {"paths": ["a.tif", "rain.tif"], "output": "o.tif"}
    await gis.data("calculate", formula="where((A > 1) & (B > 1), 7, rain^2) / A", **given)
    np.testing.assert_equal(load("o.tif"), [[16, 3.5, np.nan, np.nan]])
    for formula in ("__import__('os')", "A.shape", "C + 1", "A +", "min(A)", "-" * 999 + "A"):
        assert "B is rain.tif" in await gis.error("calculate", formula=formula, **given)


@pytest.mark.parametrize(
    "settings",
    [
        {"paths": ["dem.tif", "area.geojson"], "title": "日照 $\\x$"},
        {"paths": ["shops.csv"], "heatmap": True},
        {"paths": ["area.geojson", "shops.csv"], "column": "lat"},
        {"paths": ["shops.csv"], "column": "name"},
    ],
)
async def test_a_map_is_saved_and_shown(gis, settings):
    from matplotlib.image import imread

    save("dem.tif", HILLS)
    result = await gis.call("render_map", output="map.png", **settings)
    assert [part.type for part in result.content] == ["text", "image"], result.content[0].text
    assert np.ptp(imread("map.png")[..., :3], axis=2).max() > 0.3  # there is colour in it


async def test_a_picture_is_refused_with_the_name_of_its_layer(gis):
    save("hills.tif", HILLS)
    await gis.data("render_map", paths=["hills.tif"], output="hills.png")
    assert "Try again with hills.tif" in await gis.error("describe", path="hills.png")


async def test_tiles_are_where_a_web_map_looks_for_them(gis, tmp_path):
    from matplotlib.image import imread

    save("dem.tif", HILLS, "EPSG:4326", (116.39, 39.91), 0.002)
    steps = []

    async def progress(done, total, message):
        steps.append(done / total)

    async with gis.client() as client:
        asked = {"path": "dem.tif", "output": "tiles", "max_zoom": 12}
        await client.call_tool("generate_map_tiles", asked, progress_callback=progress)
    x = (116.39 + 180) / 360 * 2**12
    y = (1 - np.arcsinh(np.tan(np.radians(39.91))) / np.pi) / 2 * 2**12
    opaque = np.argwhere(imread(f"tiles/12/{int(x)}/{int(y)}.png")[..., 3])
    assert opaque.min(axis=0) == pytest.approx([y % 1 * 256, x % 1 * 256], abs=1)
    assert steps[-1] == 1
    assert "Lower max_zoom" in await gis.error("generate_map_tiles", **asked | {"max_zoom": 22})
    assert "other files" in await gis.error("generate_map_tiles", **asked | {"output": "."})


@pytest.mark.parametrize("name", ["v.tif", "v.vrt", "v.shp", "v.gpkg", "v.geojson", "v.csv"])
async def test_a_file_that_points_at_another_is_not_followed(gis, tmp_path, name):
    save("dem.tif", HILLS)
    subprocess.run(["gdalbuildvrt", "-q", "raster.vrt", "dem.tif"], check=True)
    vector = (
        '<OGRVRTDataSource><OGRVRTLayer name="area"><SrcDataSource>area.geojson</SrcDataSource>'
    )
    for content in (
        (tmp_path / "raster.vrt").read_text(),
        f"{vector}</OGRVRTLayer></OGRVRTDataSource>",
    ):
        (tmp_path / name).write_text(content)
        assert (await gis.error("describe", path=name)).startswith(name)


@pytest.mark.parametrize(
    ("last", "count"), [("Total,14,80,3", 2), ("合计,,,3", 2), ("Total,8,9,3", 3)]
)
async def test_a_row_of_totals_is_not_a_place(tmp_path, last, count):
    (tmp_path / "p.csv").write_text(f"name,lon,lat,n\nA,6,40,1\nB,8,40,2\n{last}\n", "utf-8")
    found = await Bundled("gis", roots=[tmp_path]).data("describe", path="p.csv")
    assert found["features"] == count


async def test_a_preview_writes_neither_a_layer_nor_tiles(gis, tmp_path):
    save("dem.tif", HILLS)
    for tool, output in (("slope", "slope.tif"), ("generate_map_tiles", "tiles")):
        preview = await gis.call_with({"vagus/preview": True}, tool, path="dem.tif", output=output)
        created = {"path": str(tmp_path / output), "action": "create"}
        assert preview.structured_content == {"changes": [created]}
        assert not (tmp_path / output).exists()


async def test_a_guessed_encoding_is_named(gis, tmp_path):
    layer = tmp_path / "area.geojson"
    layer.write_bytes(layer.read_text().replace("West", "西城区的范围").encode("gbk"))
    result = await gis.call("describe", path="area.geojson")
    assert "guessed to be gb18030" in result.content[-1].text


@pytest.mark.parametrize("name", ["p.csv", "p.shp"])
async def test_a_guessed_encoding_is_named_and_can_be_corrected(gis, tmp_path, name):
    import geopandas

    (tmp_path / "p.csv").write_bytes("name,lon,lat\n東京都庁の展望室,139.7,35.7\n".encode("cp932"))
    await gis.data("reproject", path="p.csv", crs="EPSG:4326", output="p.gpkg", encoding="cp932")
    geopandas.read_file("p.gpkg").to_file("p.shp", encoding="cp932")
    (tmp_path / "p.cpg").unlink()
    result = await gis.call("describe", path=name)
    assert f"{name}: The encoding was guessed to be" in result.content[-1].text
    result = await gis.call("buffer", path=name, meters=1, output="o.gpkg", encoding="cp932")
    assert len(result.content) == 1
    assert list(geopandas.read_file("o.gpkg").name) == ["東京都庁の展望室"]


async def heat(gis, **settings):
    result = await gis.call("render_map", output="heat.png", heatmap=True, **settings)
    assert not result.is_error, result.content[0].text
    return result.content[0].text


async def test_a_heat_map_adds_up_people_and_says_what_it_left_out(gis, tmp_path):
    rows = (
        ["村,116.1,39.9,100"] * 200
        + ['城,116.4,39.6,"200,000"'] * 10
        + ["无,,,7", "空,116.2,39.7,"]
    )
    (tmp_path / "pop.csv").write_text("\n".join(["街道,经度,纬度,人口", *rows]), "utf-8")
    said = await heat(gis, paths=["area.geojson", "pop.csv"], column="人口", labels="name")
    assert "人口 (in all 2,020,000) per km²" in said
    assert re.search(r"longitude 116\.(40|39)\d+, latitude 39\.(60|59)", said)
    assert "2 features, with 7 of 人口" in said
    said = await heat(gis, paths=["area.geojson", "pop.csv"])
    assert re.search(r"longitude 116\.(10|09).*counts as one.*人口", said)
    given = {"paths": ["pop.csv"], "output": "o.png", "heatmap": True}
    assert "plain numbers" in await gis.error("render_map", column="街道", **given)
    assert "人口" in await gis.error("render_map", column="people", **given)


def test_a_heat_map_spreads_an_amount_over_its_shape_and_loses_none():
    import geopandas
    import shapely

    from vagus.toolbox.gis.density import heat_map

    def density(shapes, people, crs="EPSG:32650"):
        layer = geopandas.GeoDataFrame({"n": people}, geometry=shapes, crs=crs)
        raster = heat_map(layer, "layer", "n").raster
        total = np.nansum(raster.cells) * raster.transform.a**2 / 1e6
        assert total == pytest.approx(sum(people), rel=0.003)
        return raster

    x, y = 500_000, 4_400_000
    wide, small = shapely.box(x, y, x + 10_000, y + 10_000), shapely.box(x - 4000, y, x, y + 4000)
    cells = density([wide, small], [100_000, 80_000]).cells
    assert np.nanmax(cells) == pytest.approx(80_000 / 16, rel=0.02)
    assert cells[len(cells) // 2, 200] == pytest.approx(100_000 / 100, rel=0.02)
    pair = shapely.MultiPoint([(x, y), (x + 900, y)])
    density([wide.exterior, pair, shapely.box(x, y, x + 5000, y + 1)], [5, 7, 9])
    fiji = density(shapely.points([(179.9, -17), (-179.9, -17)]), [1, 2], "EPSG:4326")
    assert fiji.transform.a < 100
