import os
import re
import subprocess

import pytest
import yaml

from tests.support.gateway import served, upstream
from tests.support.programs import NODE_BIN, NODE_MODULES, program

REQUIREMENTS = NODE_MODULES / "@modelcontextprotocol" / "conformance" / "requirements"

pytestmark = pytest.mark.full


def run_suite(folder, era, *options, **settings):
    servers = {"fixture": upstream(era, prefix=False)}
    with served(folder, mcpServers=servers, gateway=settings) as gateway:
        arguments = ["server", "--url", f"{gateway.url}/mcp", *options]
        return subprocess.run(
            [program("conformance"), *arguments],
            env=os.environ | {"PATH": f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}"},
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
        )


def test_a_gateway_that_follows_no_tasks_passes_on_a_servers_demand_for_them(tmp_path):
    done = run_suite(tmp_path, "new", "--scenario", "tasks-required-task-error", followTasks=False)
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed", done.stdout), done.stdout


@pytest.mark.parametrize(
    ("revision", "era", "required"),
    [("2025-11-25", "old", 30), ("2026-07-28", "new", 37)],
)
def test_every_required_scenario_passes(tmp_path, revision, era, required):
    done = run_suite(tmp_path, era, "--requirements", revision)
    scored = done.stdout.partition("=== SUMMARY ===")[2].partition("Not scored")[0]
    passed = set(re.findall(r"✓ (\S+): [1-9]\d* passed, 0 failed", scored))
    listed = yaml.safe_load((REQUIREMENTS / f"{revision}.yaml").read_text(encoding="utf-8"))
    assert len(listed["server"]) == required
    assert set(listed["server"]) <= passed, scored
    assert done.returncode == 0

    if era == "new":
        tasks = set(re.findall(r"✓ (tasks-\S+): [1-9]\d* passed, 0 failed", done.stdout))
        listed = {each["scenario"] for each in listed["not_scored"]}
        # The suite skips the first. The second wants an error where the gateway follows the task.
        assert {name for name in listed - tasks if name.startswith("tasks-")} == {
            "tasks-status-notifications",
            "tasks-required-task-error",
        }
