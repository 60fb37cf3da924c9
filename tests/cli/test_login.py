import asyncio
import json
import sys
from asyncio.subprocess import PIPE

import pytest

from tests.support.authority import Authority, browse_elsewhere
from tests.support.unruly_rig import NEW, rig  # noqa: F401
from vagus.cli.login import login, logout
from vagus.errors import ConfigError


@pytest.fixture
async def site(rig):  # noqa: F811
    authority = Authority(await rig.host({"revision": NEW}))
    servers = {"crm": {"url": f"{rig.web.url}/mcp"}, "local": {"command": "x"}}
    config = rig.folder / "vagus.json"
    config.write_text(json.dumps({"mcpServers": servers}))
    return authority, config


async def test_a_login_over_ssh_by_pasting_and_a_logout(site, capsys):
    authority, config = site
    vagus = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", "from vagus.cli import main; main()"),
        *("login", "crm", "--no-browser", "--scope", "write", "--config", config),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
    )
    while not (line := (await vagus.stderr.readuntil()).decode()).startswith("http"):
        pass
    out, _ = await vagus.communicate(f"{await browse_elsewhere(line.strip())}\n".encode())
    assert vagus.returncode == 0 and b'Logged in to "crm"' in out
    assert list(authority.refresh_tokens.values()) == [{"read", "write"}]

    for _ in range(2):
        await logout("crm", config=config)
    assert capsys.readouterr().out == 'Logged out of "crm".\nThere is no login for "crm".\n'
    assert authority.refresh_tokens == {}


@pytest.mark.parametrize(("name", "cause"), [("crn", "with a URL: crm"), ("local", "no login")])
async def test_a_name_without_a_login_is_explained(site, name, cause):
    with pytest.raises(ConfigError, match=cause):
        await login(name, config=site[1])
