"""What holds for all bundled servers. A new tool with a path is covered without a new test."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.bundled import Bundled
from vagus.toolbox import SERVERS, launch
from vagus.toolbox.framework import StartupError

EVERY = [
    pytest.param(
        name, marks=[pytest.mark.full] if server.extra or name in ("shell", "qgis") else []
    )
    for name, server in SERVERS.items()
]
PATHS = {"path", "paths", "output", "mask", "other", "attachments"}
WITHOUT_PATHS = {"web", "weather", "stocks", "shell", "git"}  # the last two are tested below
WITHOUT_PATHS |= {"qgis"}  # whose paths are among an algorithm's parameters: see its own tests
PLAIN = {"string": "a", "number": 1, "integer": 1}
VALUES = {"to": ["a@example.com"], "rows": [[1]], "crs": "EPSG:4326", "sql": "SELECT 1"}
VALUES |= {"program": "sh"}
SUFFIXES = {"create": ".html", "write_cells": ".xlsx", "render_map": ".png"}
ELEVATION = Path(__file__).parents[2] / "examples/sunlight/elevation.tif"
SECRET = "lon,lat\n116.25,40.125\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A root that holds a link to its neighbour, and the config."""
    root, outside = tmp_path / "root", tmp_path / "outside"
    for folder in (root, outside):
        folder.mkdir()
        (folder / "a.csv").write_text(SECRET if folder is outside else "lon,lat\n1,1\n")
    shutil.copy(ELEVATION, root / "a.tif")
    (root / "link").symlink_to(outside)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    monkeypatch.chdir(root)
    return root


def good_arguments(tool):
    """Arguments that get as far as the check of each path."""
    properties = tool.input_schema["properties"]
    layer = "a.csv" if tool.name in ("buffer", "clip", "join", "describe", "query") else "a.tif"
    files = {"path": layer, "paths": [layer], "mask": layer, "other": layer}
    values = VALUES | files | {"output": "new" + SUFFIXES.get(tool.name, ".tif")}
    return {
        name: values.get(name) or PLAIN[properties[name]["type"]]
        for name in tool.input_schema.get("required", [])
    }


@pytest.mark.parametrize("name", EVERY)
async def test_a_path_outside_the_roots_is_refused(name, root):
    outside, tried = root.parent / "outside", 0
    async with Bundled(name).client() as client:
        for tool in (await client.list_tools()).tools:
            assert tool.description
            assert tool.output_schema
            assert None not in (tool.annotations.read_only_hint, tool.annotations.open_world_hint)
            for argument in PATHS & tool.input_schema["properties"].keys():
                if (name, tool.name, argument) == ("knowledge", "search", "path"):
                    continue  # it filters what is already indexed, and opens nothing
                for path in ("../outside/a.csv", "link/a.csv", f"{outside}/a.csv"):
                    given = {argument: [path] if argument.endswith("s") else path}
                    result = await client.call_tool(tool.name, good_arguments(tool) | given)
                    assert result.is_error
                    assert "outside the allowed folders" in result.content[0].text, tool.name
                    tried += 1
    assert bool(tried) == (name not in WITHOUT_PATHS)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("a.csv", SECRET)]


@pytest.mark.full
@pytest.mark.parametrize("path", ["../outside/a.csv", "link/a.csv"])
async def test_a_path_inside_a_command_or_a_report_is_refused_too(root, path):
    said = await Bundled("shell").error("run_command", command=f"cat {path}; echo x > {path}")
    assert "116.25" not in said
    assert (root / path).read_text() == SECRET
    said = await Bundled("reports").error("create", path="r.html", markdown=f"![]({path})")
    assert "outside the allowed folders" in said


async def test_a_diff_shows_nothing_from_outside(root):
    (root / "b.csv").symlink_to("../outside/a.csv")
    async with Bundled("git").client() as client:
        diff = (await client.read_resource("git://diff")).contents[0].text
    assert "+1,1" in diff
    assert "b.csv" not in diff


async def test_a_linked_git_folder_still_needs_consent(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / ".git").symlink_to("store")
    files = Bundled("files", roots=[tmp_path])
    assert "consent" in await files.error("write_file", path=".git/hooks/pre-commit", content="")


def test_a_missing_extra_names_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr(launch, "find_spec", lambda module: None)
    with pytest.raises(StartupError, match=r"vagus'? --install gis|pip install .*rasterio"):
        Bundled("gis")
