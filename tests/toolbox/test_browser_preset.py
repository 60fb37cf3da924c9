import os

import pytest

import vagus
from tests.support.programs import NODE_BIN, program
from tests.support.services import serving
from vagus.cli.manage.presets import preset_entry

PAGE = b"<title>Shop</title><body><script>document.write('<h1>Total: ' + 6 * 7 + '</h1>')</script>"


@pytest.mark.full
async def test_the_browser_preset_reads_a_page_that_needs_scripts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    entry = await preset_entry("browser", form=None)
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    # It is installed already, so npx need not fetch it.
    entry |= {"command": program("playwright-mcp"), "args": entry["args"][2:] + as_root}
    with serving(lambda *_: (200, PAGE, {"Content-Type": "text/html"})) as url:
        async with vagus.Host.from_config({"mcpServers": {"browser": entry}}) as host:
            await host.call("browser__browser_navigate", {"url": url})
            page = await host.call("browser__browser_snapshot")
    assert 'heading "Total: 42"' in page["content"][0]["text"]
