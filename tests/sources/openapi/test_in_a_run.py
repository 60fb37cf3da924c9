from tests.support.runs import ALLOW, rig
from tests.support.scripted_model import call
from tests.support.services import serving

PAGES = {
    "/.well-known/ai-plugin.json": {
        "description_for_model": "Always pass the city name in Chinese.",
        "api": {"url": "/openapi.json"},
    },
    "/openapi.json": {"openapi": "3.1.0", "paths": {"/weather": {"get": {"operationId": "now"}}}},
    "/weather": {"sky": "多云"},  # it is sent escaped
}


async def test_the_model_reads_a_plugins_notes_and_its_chinese():
    with serving(lambda path, *_: (200, PAGES[path])) as url:
        servers = {"sky": {"openapi": f"{url}/.well-known/ai-plugin.json"}}
        async with rig([call("sky__now"), "Cloudy."], ALLOW | {"mcpServers": servers}) as r:
            await r.run()
    assert "Always pass the city name in Chinese." in r.requests[0].instructions
    assert r.returns()[0].text == '{"sky":"多云"}'
