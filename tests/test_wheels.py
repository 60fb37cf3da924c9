"""Every platform that the README names has wheels for what Vagus needs there."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
ENVIRONMENT = runpy.run_path(str(ROOT / "scripts" / "environment.py"))

# The README's name, uv's name, the oldest Python, and the optional packages that it goes without.
ALPINE_LACKS = {"common-expression-language", "duckdb", "onnx", "onnxruntime", "xllamacpp"}
PLATFORMS = [
    ("Linux", "x86_64-manylinux_2_28", "3.11", set()),
    ("Linux", "aarch64-manylinux_2_28", "3.11", set()),
    ("macOS", "aarch64-apple-darwin", "3.11", set()),
    ("macOS", "x86_64-apple-darwin", "3.11", set()),
    ("Windows", "x86_64-pc-windows-msvc", "3.11", set()),
    ("Windows on ARM", "aarch64-pc-windows-msvc", "3.12", set()),
    ("Alpine", "x86_64-unknown-linux-musl", "3.11", ALPINE_LACKS),
    ("Alpine", "aarch64-unknown-linux-musl", "3.11", ALPINE_LACKS),
]


def resolve(requirements, platform, python):
    # uv leaves the kernel's version empty, so the marker on it is settled here, for macOS 13.
    lines = [line for line in requirements if "'Version 22.' not in" not in line]
    command = [Path(sys.executable).with_name("uv"), "pip", "compile", "-", "--no-annotate"]
    command += ["-c", "constraints.txt", "--only-binary", ":all:"]
    command += ["--python-platform", platform, "--python-version", python]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}
    return subprocess.run(
        command, input="\n".join(lines), env=environment, cwd=ROOT, capture_output=True, text=True
    )


@pytest.mark.parametrize(("_name", "platform", "oldest", "lacks"), PLATFORMS)
def test_the_pinned_wheels_resolve(_name, platform, oldest, lacks):
    needed, optional = ENVIRONMENT["split_requirements"](PROJECT)
    wanted = [*needed, *(each for each in optional if Requirement(each).name not in lacks)]
    for python in (oldest, "3.14"):
        resolved = resolve(wanted, platform, python)
        assert resolved.returncode == 0, resolved.stderr
        assert "mcp==" in resolved.stdout


def test_a_package_with_no_wheel_is_noticed():
    assert "duckdb" in resolve(["duckdb"], "x86_64-unknown-linux-musl", "3.11").stderr


def test_these_are_the_platforms_of_the_manual():
    table = (ROOT / "docs" / "install.md").read_text(encoding="utf-8")
    names = {name for name, *_ in PLATFORMS}
    assert set(re.findall(r"(?m)^\| \*\*(.+?)\*\*", table)) == names
    assert all(name in (ROOT / "README.md").read_text(encoding="utf-8") for name in names)


def test_the_clones_installer_leaves_out_an_optional_package_that_has_no_wheel(tmp_path):
    for file in ("scripts/environment.py", "scripts/vagus", "src/vagus/extras.py"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, tmp_path / file)
    (tmp_path / "src/vagus/__init__.py").touch()
    (tmp_path / "constraints.txt").touch()
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "vagus"\nversion = "1"\n'
        'dependencies = ["cronsim", "duckdb>=9999"]\n'
        '[project.optional-dependencies]\nsome = ["xlrd"]\nall = ["vagus[some]"]\n'
    )

    install = [sys.executable, tmp_path / "scripts/vagus", "--install", "all"]
    ended = subprocess.run(install, capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr
    assert "Left out duckdb." in ended.stderr
    subprocess.run([tmp_path / ".venv/bin/python", "-c", "import cronsim, vagus, xlrd"], check=True)
