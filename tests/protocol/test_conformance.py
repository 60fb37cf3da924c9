"""The official conformance suite, against Vagus's own client.

The suite runs a command for each scenario. That command only hands the scenario to this process,
which spares fifty imports of the SDK. Here we play the user: use all that the server offers, log
in when Vagus says to, and fill in only the required fields of a form.
"""

import asyncio
import json
import re
import shlex
import sys
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.support.programs import NODE_MODULES, program
from vagus.config.secrets import Secrets
from vagus.config.servers import IdentityProvider, OAuth, Remote, ServerConfig
from vagus.errors import VagusError
from vagus.hub.pool import CAPABILITIES
from vagus.protocol.context import RequestContext
from vagus.sources.login.bearer import BearerAuth
from vagus.sources.server import McpSource

HERE = Path(__file__).parent
SUITE = NODE_MODULES / "@modelcontextprotocol" / "conformance"
SAMPLES = {"number": 2, "integer": 2, "boolean": True, "string": "text"}
EXTENSIONS = {
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "auth/enterprise-managed-authorization",
}


@pytest.mark.full
@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 18), ("2026-07-28", 32)])
async def test_every_required_client_scenario_passes(revision, count, tmp_path, monkeypatch):
    # The suite starts all scenarios at once, which can keep its mock servers silent for seconds.
    monkeypatch.setattr("vagus.protocol.negotiation.PROBE_SECONDS", 60)
    requirements = (SUITE / "requirements" / f"{revision}.yaml").read_text(encoding="utf-8")
    required = set(yaml.safe_load(requirements)["client"])
    async with await asyncio.start_server(take_scenario, "127.0.0.1", 0) as desk:
        port = desk.sockets[0].getsockname()[1]
        command = shlex.join([sys.executable, "-IS", str(HERE / "hand_over.py"), str(port)])
        suite = await asyncio.create_subprocess_exec(
            *(program("node"), "--require", HERE / "loopback.cjs", SUITE / "dist" / "index.js"),
            *("client", "--command", command, "--requirements", revision, "--timeout", "150000"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        report = (await suite.communicate())[0].decode().partition("SUITE SUMMARY")[2]

    passed = set(re.findall(r"^✓ (\S+): [1-9]\d* passed, 0 failed$", report, re.MULTILINE))
    assert len(required) == count
    assert (required | EXTENSIONS) - passed == set(), report
    assert suite.returncode == 0, report


async def take_scenario(reader, writer):
    url, scenario, context = json.loads(await reader.readline())
    try:
        await play(entry(url, scenario, context), context)
    except VagusError as error:
        print(scenario, error)  # several scenarios are passed by refusing to go on
    finally:
        writer.close()


def entry(url, scenario, context):
    known_by_url = scenario == "auth/basic-cimd"
    provider = None
    if "idp_issuer" in context:
        provider = IdentityProvider(
            issuer=context["idp_issuer"],
            client_id=context["idp_client_id"],
            id_token=context["idp_id_token"],
        )
    oauth = OAuth(
        identity_provider=provider,
        grant="client_credentials" if "client-credentials" in scenario else "authorization_code",
        client_id=context.get("client_id"),
        client_secret=context.get("client_secret"),
        private_key=context.get("private_key_pem"),
        signing_algorithm=context.get("signing_algorithm", "RS256"),
        client_metadata_url="https://conformance-test.local/client-metadata.json"
        if known_by_url
        else None,
    )
    return ServerConfig(name="mock", endpoint=Remote(url=url, oauth=oauth))


async def browse(url):
    async with aiohttp.ClientSession() as browser, browser.get(url):
        return


def filled(schema):
    properties = schema.get("properties", {})
    return {
        name: SAMPLES.get(each.get("type"))
        for name, each in properties.items()
        if name in schema.get("required", ())
    }


async def complete(server, method, params):
    result = await server.request(method, params, RequestContext())
    while result.needs_input:
        wanted = result.json()
        more = {key: wanted[key] for key in ["requestState"] if key in wanted}
        more["inputResponses"] = {
            key: {"action": "accept", "content": filled(each["params"]["requestedSchema"])}
            for key, each in wanted["inputRequests"].items()
        }
        result = await server.request(method, params | more, RequestContext())


async def use(server, context):
    listing = await server.listing(fresh=True)
    calls = context.get("toolCalls") or [
        {"name": tool["name"], "arguments": filled(tool["inputSchema"])} for tool in listing.tools
    ]
    for call in calls:
        await complete(server, "tools/call", call)
    for resource in listing.resources:
        await complete(server, "resources/read", {"uri": resource["uri"]})
    for prompt in listing.prompts:
        await complete(server, "prompts/get", {"name": prompt["name"]})


async def play(config, context):
    server = McpSource(config, capabilities=CAPABILITIES, visit=browse)
    try:
        for _ in range(2):
            try:
                return await use(server, context)
            except VagusError as error:
                if "vagus login" not in str(error):
                    raise
            await BearerAuth.of(config, Secrets()).log_in(browse)
        return await use(server, context)
    finally:
        await server.close()
