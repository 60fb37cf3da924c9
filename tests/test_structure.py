"""The shape of the source that import-linter does not check."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import vagus

SOURCE = Path(vagus.__file__).parent
TEXTS = {
    path.relative_to(SOURCE).as_posix(): path.read_text(encoding="utf-8")
    for path in SOURCE.rglob("*.py")
}


def files_with(pattern):
    return {name for name, text in TEXTS.items() if re.search(pattern, text)}


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("vagus", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "vagus.runs.local" in imports["vagus.runs.service"]  # it is imported on first use
    TopologicalSorter(imports).prepare()  # its CycleError names the circle


def test_no_two_public_classes_of_the_core_share_a_name():
    places = defaultdict(list)
    for name, text in TEXTS.items():
        for node in () if name.startswith("toolbox/") else ast.parse(text).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(name)
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_only_the_runs_package_creates_or_claims_a_run():
    assert {name.partition("/")[0] for name in files_with(r"journal\.(create|claim)\(")} == {"runs"}


def test_no_approval_is_told_by_its_tools_name():
    assert files_with(r'\.tool (==|!=|in) \(?"(plan|config|sampling)"') == set()


def test_python_dash_m_is_the_command():
    command = [sys.executable, "-m", "vagus", "runs", "--json"]
    assert subprocess.check_output(command, text=True).strip() == "[]"
