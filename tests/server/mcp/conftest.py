import pytest
import pytest_asyncio

from tests.support.gateway import running, upstream


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def gateway(tmp_path_factory):
    """With no auth, in front of a server of each era."""
    config = {
        "mcpServers": {"new": upstream("new"), "old": upstream("old")},
        "profiles": {"small": {"servers": ["old"], "tools": ["*__echo"], "instructions": "Echo."}},
        "gateway": {"maxBodyBytes": 2**20, "allowedOrigins": ["https://app.example"]},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VAGUS_HOME", str(tmp_path_factory.mktemp("home")))
        async with running(config) as it:
            yield it
