import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.support.file_keyring import FileKeyring
from tests.support.scripted_model import ScriptedServer
from vagus.config.loading import load_config, select_model
from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.models.api_keys import store_key
from vagus.models.model import CompletionRequest
from vagus.models.opening import open_model


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"name": "anthropic:m"}, "Set ANTHROPIC_API_KEY"),
        ({"name": "openai-chat:m", "api_key": " "}, "Set OPENAI_API_KEY"),
        ({"name": "Gemini:m"}, "Set GOOGLE_API_KEY"),
        ({"name": "qwen:m"}, "Set DASHSCOPE_API_KEY"),
        ({"name": "gpt-4o"}, "PROVIDER:NAME"),
        ({"name": "openai:"}, "PROVIDER:NAME"),
        ({"name": "antropic:m"}, 'no provider "antropic".*anthropic'),
        ({"name": "together:m"}, "TOGETHER_API_KEY"),
        ({"name": "openai-chat:m", "base_url": "localhost:8000"}, "baseUrl"),
        ({"name": "openai-chat:m", "base_url": "http://localhost:port"}, "baseUrl"),
        ({"name": "openai-chat:m", "api_key": "sk-密钥"}, "Copy it again"),
        ({"name": "openai-chat:m", "api_key": "k", "settings": {"timeout": "1m"}}, "timeout"),
    ],
)
async def test_a_wrong_setting_is_one_line(fields, words):
    with pytest.raises(ConfigError, match=words) as raised:
        await open_model(ModelConfig(**fields))
    assert "\n" not in str(raised.value)


async def test_the_key_and_url_may_come_from_the_environment_as_they_were_pasted(monkeypatch):
    with ScriptedServer(["Hi."]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/chat/completions/")
        monkeypatch.setenv("OPENAI_API_KEY", "made-up\n")
        model = await open_model(ModelConfig(name="openai-chat:org/m:8b", context_tokens=9000))
        await model.reply(CompletionRequest(), print)
        await model.close()

    assert server.paths == ["/v1/chat/completions"]
    assert server.headers[0]["authorization"] == "Bearer made-up"
    assert (server.requests[0]["model"], model.capabilities.context_tokens) == ("org/m:8b", 9000)


async def test_a_proxy_carries_requests_to_other_machines_only(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with ScriptedServer(["Proxied."]) as proxy, ScriptedServer(["Direct."]) as local:
        monkeypatch.setenv("http_proxy", proxy.origin)
        for url, expected in (("http://model.invalid/v1", "Proxied."), (local.url, "Direct.")):
            model = await open_model(ModelConfig(name="openai-chat:m", base_url=url))
            assert (await model.reply(CompletionRequest(), print)).text == expected
            await model.close()


def test_a_compatible_url_loads_no_provider_library():
    program = """
import asyncio, sys
from vagus.config.sections import ModelConfig
from vagus.models.opening import open_model
asyncio.run(open_model(ModelConfig(name="openai-chat:m", base_url="http://127.0.0.1/v1")))
print(sys.modules.keys() & {"pydantic_ai", "openai", "genai_prices", "aiohttp"})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'aiohttp'}\n"


async def test_an_address_with_no_name_is_never_passed_over():
    stated = ModelConfig(base_url="http://127.0.0.1:1/v1")
    assert select_model(stated, "openai-chat:m").base_url == stated.base_url
    with pytest.raises(ConfigError, match='Give it a "name"'):
        await open_model(stated)


async def test_a_key_in_the_keyring_goes_only_to_its_own_address(monkeypatch):
    monkeypatch.setattr("keyring.core._keyring_backend", FileKeyring())
    monkeypatch.setenv("GROQ_API_KEY", "from-the-environment")
    store_key("groq", "http://own.invalid/v1", "made-up")
    config = load_config({"model": {"name": "groq:m", "apiKey": "keyring"}})
    assert config.secrets.mask("the keyring") == "the keyring"
    await open_model(replace(config.model, base_url="http://own.invalid/v1/"))
    with pytest.raises(ConfigError, match="no key for it at this address"):
        await open_model(replace(config.model, base_url="http://other.invalid/v1"))
