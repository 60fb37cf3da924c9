"""The examples that make maps, run by the commands in their READMEs, and the QGIS plugin."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.command import VAGUS
from tests.support.examples import EXAMPLES, Example
from tests.support.scripted_model import ScriptedServer, call

pytestmark = pytest.mark.full


def last_result(request):
    return request["messages"][-1]["content"]


def test_the_population_heat_map_is_hottest_where_the_people_are(tmp_path):
    import geopandas
    import shapely

    layers = ["population.csv", "districts.geojson"]
    look = {"heatmap": True, "column": "人口", "labels": "区", "title": "人口热力图"}
    script = [call("gis__render_map", paths=layers, output="heat.png", **look), "Done."]
    with ScriptedServer(script) as model:
        example = Example("population", tmp_path, model.config)
        example.run()
    [said] = [
        each["content"][0]["text"] for each in example.events if each["type"] == "tool_result"
    ]
    assert "in all 519,131" in said
    peak = shapely.Point(*map(float, re.search(r"longitude (.+), latitude (\S+)\.", said).groups()))
    districts = geopandas.read_file(example.folder / "districts.geojson")
    assert list(districts[districts.contains(peak)]["区"]) == ["东港区"]
    assert (example.folder / "heat.png").exists()


def test_rainfall_is_interpolated_through_qgis(tmp_path):
    import geopandas
    import rasterio

    def describe(request):
        return call("qgis__describe", algorithm=re.search(r"qgis:idw\w+", last_result(request))[0])

    def interpolate(request):
        assert '{"layer": ' in last_result(request)
        points = {"layer": "gauges.gpkg", "field": "rain_mm"}
        values = {"EXTENT": "gauges.gpkg", "PIXEL_SIZE": 250, "OUTPUT": "rain.tif"}
        values["INTERPOLATION_DATA"] = points
        return call("qgis__run", algorithm="qgis:idwinterpolation", parameters=values)

    script = [
        call("gis__reproject", path="gauges.csv", crs="EPSG:32650", output="gauges.gpkg"),
        call("qgis__search", query="inverse distance interpolation"),
        describe,
        interpolate,
        call("gis__render_map", paths=["rain.tif", "gauges.gpkg"], output="rain.png"),
        "Done.",
    ]
    with ScriptedServer(script) as model:
        example = Example("rainfall", tmp_path, model.config)
        example.run()
    assert [each for each in example.events if each.get("is_error")] == []
    gauges = geopandas.read_file(example.folder / "gauges.gpkg")
    with rasterio.open(example.folder / "rain.tif") as file:
        assert (file.driver, file.crs.to_epsg()) == ("GTiff", 32650)
        assert file.res == pytest.approx((250, 250), rel=0.01)
        rain = file.read(1)
        x, y = (np.reshape(each, (-1, 1)) for each in file.xy(*np.indices(rain.shape)))
    weights = 1 / ((x - gauges.geometry.x.values) ** 2 + (y - gauges.geometry.y.values) ** 2)
    np.testing.assert_allclose(rain.ravel(), weights @ gauges.rain_mm / weights.sum(1), atol=0.1)
    assert (example.folder / "rain.png").exists()


def test_the_plugin_asks_for_approval_and_adds_the_result_as_a_layer(tmp_path):
    def centroids(output):
        def step(request):
            path = re.search(r'"path": "(\w+\.geojson)"', request["messages"][-1]["content"])[1]
            values = {"INPUT": path, "OUTPUT": output}
            return call("qgis__run", algorithm="native:centroids", parameters=values)

        return step

    script = [centroids("no.gpkg"), "I left it.", centroids("centres.gpkg"), "<b>Four</b> centres."]
    shutil.copy(EXAMPLES / "population/districts.geojson", tmp_path)
    home = Path(os.environ["VAGUS_HOME"])
    home.mkdir(exist_ok=True)
    with ScriptedServer(script) as model:
        (home / "vagus.json").write_text(json.dumps({"model": model.config}))
        subprocess.run([VAGUS, "add", "qgis"], check=True)
        environment = os.environ | {
            "QT_QPA_PLATFORM": "xcb",
            "QGIS_PLUGINPATH": str(EXAMPLES / "qgis-plugin"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PATH": os.defpath,
            "VAGUS_PROGRAM": str(VAGUS),
        }
        user = Path(__file__).parents[1] / "support/qgis_user.py"
        command = [
            "xvfb-run",
            "-a",
            "qgis",
            "--nologo",
            "--noversioncheck",
            "--profiles-path",
            tmp_path / "profiles",
        ]
        subprocess.run([*command, "--code", user], cwd=tmp_path, env=environment, timeout=170)
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert "error" not in seen, seen["error"]
    assert seen["layers"] == {"districts": 4, "centres": 4}
    assert not (tmp_path / "no.gpkg").exists()
    assert "native:centroids" in seen["approval"]
    for line in ("Save the project first", "Locate vagus", "the layer centres", "<b>Four</b>"):
        assert line in seen["transcript"]
