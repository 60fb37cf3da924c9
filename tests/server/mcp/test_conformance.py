import os
import re
import subprocess

import pytest
import yaml

from tests.support.gateway import served, upstream
from tests.support.programs import NODE_BIN, NODE_MODULES, program

REQUIREMENTS = NODE_MODULES / "@modelcontextprotocol" / "conformance" / "requirements"

pytestmark = pytest.mark.full


@pytest.mark.parametrize(
    ("revision", "era", "required"),
    [("2025-11-25", "old", 30), ("2026-07-28", "new", 37)],
)
def test_every_required_scenario_passes(tmp_path, revision, era, required):
    with served(tmp_path, mcpServers={"fixture": upstream(era, prefix=False)}) as gateway:
        done = subprocess.run(
            [
                program("conformance"),
                "server",
                "--url",
                f"{gateway.url}/mcp",
                "--requirements",
                revision,
            ],
            env=os.environ | {"PATH": f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}"},
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
        )
    scored = done.stdout.partition("=== SUMMARY ===")[2].partition("Not scored")[0]
    passed = set(re.findall(r"✓ (\S+): [1-9]\d* passed, 0 failed", scored))
    listed = yaml.safe_load((REQUIREMENTS / f"{revision}.yaml").read_text(encoding="utf-8"))
    assert len(listed["server"]) == required
    assert set(listed["server"]) <= passed, scored
    assert done.returncode == 0
