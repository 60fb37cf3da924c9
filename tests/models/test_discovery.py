"""What servers tell of their models, in the shapes that their API references give."""

import json

import pytest

import vagus
from tests.support.scripted_model import Refuse, ScriptedServer, call
from vagus.config.loading import load_config
from vagus.config.merging import NO_KEY
from vagus.config.sections import ModelConfig
from vagus.config.trust import grant_trust
from vagus.errors import ConfigError
from vagus.events import Attachment, Notice
from vagus.models import fallback, provider
from vagus.models.model import CompletionRequest, ProviderUnavailable, UserTurn
from vagus.models.pool import ModelPool

HELLO = CompletionRequest(history=(UserTurn("Hi"),))


def ollama(window=4096, fits=40960):
    """The model is loaded with another client's window, until it is loaded as Vagus would."""
    loaded, windows = {"name": "m:latest", "context_length": 65536}, {"m": window}
    shown = {
        "capabilities": ["completion", "tools"],
        "model_info": {"general.architecture": "qwen3", "qwen3.context_length": 40960},
    }

    def create(body):
        windows[body["model"]] = body["parameters"]["num_ctx"]
        return {"status": "success"} if body["from"] in windows else None

    def load(body):
        if windows[body["model"]] > fits:
            return None
        loaded.update(name=body["model"], context_length=windows[body["model"]])
        return {"done": True}

    return {
        "/v1/models": {"data": [{"id": "m:latest"}]},
        "/api/ps": lambda _: {"models": [loaded]},
        "/api/generate": load,
        "/api/create": create,
        "/api/show": lambda body: shown if body["model"] in windows else None,
    }


def lm_studio():
    model = {"key": "m", "max_context_length": 131072, "capabilities": {"vision": True}}
    instance = {"id": "m", "config": {"context_length": 8192}}
    return {
        "/api/v1/models": lambda _: {"models": [model]},
        "/api/v1/models/load": lambda _: model.update(loaded_instances=[instance]) or {},
    }


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "other", "context_length": 1}, {"id": "m", **fields}]}}


LLAMA_CPP = {"default_generation_settings": {"n_ctx": 4096}, "modalities": {"vision": False}}
TEXT_ONLY = {"input_modalities": ["text"]}


@pytest.mark.parametrize(
    ("kind", "pages", "configured", "window", "sees", "advice"),
    [
        ("ollama", ollama(), None, 4096, False, '"contextTokens": 32768'),
        ("ollama", ollama(fits=8192), 32000, 4096, False, "OLLAMA_CONTEXT_LENGTH"),
        ("openai-chat", ollama(), 32000, 4096, False, "OLLAMA_CONTEXT_LENGTH"),
        ("ollama", ollama(32768), 20000, 20000, False, None),
        ("lmstudio", lm_studio(), None, 8192, True, "lms load m"),
        ("llamacpp", {"/props": LLAMA_CPP}, None, 4096, False, "--ctx-size"),
        ("vllm", listing(max_model_len=32768), None, 32768, True, None),
        ("groq", listing(context_window=8192), None, 8192, True, None),
        (
            "mistral",
            listing(max_context_length=9000, capabilities={"vision": False}),
            None,
            9000,
            False,
            None,
        ),
        (
            "openai-chat",
            listing(context_length=64000, architecture=TEXT_ONLY),
            None,
            64000,
            False,
            None,
        ),
        ("openai-chat", listing(context_length="big", capabilities=[]), None, 128_000, True, None),
        ("openai-chat", {"/v1/models": [1], "/api/ps": "no", "/props": {}}, 9000, 9000, True, None),
    ],
)
async def test_the_window_and_vision_are_learned(kind, pages, configured, window, sees, advice):
    pool = ModelPool()
    with ScriptedServer(["A cat."]) as server:
        server.pages = pages
        config = ModelConfig(name=f"{kind}:m", base_url=server.url, context_tokens=configured)
        model = await pool.get(config)
        picture = UserTurn("What is it?", (Attachment("image/png", "AAAA"),))
        await model.reply(CompletionRequest(history=(picture,)), print)
        await pool.close()
    assert model.capabilities.context_tokens == window
    assert ("base64,AAAA" in json.dumps(server.requests)) == sees
    assert [advice in each for each in model.capabilities.warnings] == [True] * bool(advice)


@pytest.mark.parametrize(
    ("own", "configured", "asked"),
    [(4096, 32000, "m:latest-vagus-32000"), (32768, 20000, "m"), (4096, None, "m")],
)
async def test_ollama_is_asked_for_the_configured_window_if_its_own_is_less(own, configured, asked):
    with ScriptedServer(["Hello.", "Hello."]) as server:
        server.pages = ollama(own)
        config = ModelConfig(name="ollama:m", base_url=server.url, context_tokens=configured)
        for _launch in range(2):
            pool = ModelPool()
            model = await pool.get(config)
            await model.reply(HELLO, print)
            await pool.close()
            assert model.capabilities.context_tokens == (configured or own)
    assert [each["model"] for each in server.requests] == [asked, asked]


async def run(config, task):
    async with vagus.Host.from_config(config) as host:
        events = [event async for event in host.stream(task)]
    return events[-1], [each.message for each in events if isinstance(each, Notice)]


async def test_a_run_keeps_within_ollamas_window_and_says_so_once():
    def read_report() -> str:
        """Read the report."""
        return "The harvest was good this year. " * 2000

    with ScriptedServer([call("read_report"), "Good."]) as server:
        server.pages = ollama()
        async with vagus.Host.from_config(
            {"model": server.config | {"name": "ollama:m"}}, tools=[read_report]
        ) as host:
            events = [each async for each in host.stream("Summarise", allow=["*"])]
    notices = [each.message for each in events if isinstance(each, Notice)]
    assert len(notices) == 1 and "only 4,096 tokens" in notices[0]
    assert "harvest" in json.dumps(server.requests[1])
    assert len(json.dumps(server.requests[1])) < 4096 * 4


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr(provider, "FIRST_WAIT_SECONDS", 0)


async def test_a_fallback_answers_within_its_own_window(no_waits):
    with (
        ScriptedServer(lambda _: Refuse(429, "Slow down")) as busy,
        ScriptedServer(["Hi."]) as spare,
    ):
        small = spare.config | {"name": "openai-chat:spare", "contextTokens": 3000}
        model = busy.config | {"fallbacks": ["groq:needs-a-key", small]}
        finished, notices = await run({"model": model}, "Greet me. " * 400)
    assert (finished.answer, len(busy.requests)) == ("Hi.", provider.MAX_ATTEMPTS)
    told = [each for each in notices if "fallback" in each]
    assert len(told) == 1 and all(
        each in told[0] for each in ("spare", "Slow down", "GROQ_API_KEY")
    )
    assert len(json.dumps(spare.requests[0])) < len(json.dumps(busy.requests[0]))


async def test_the_first_model_is_left_to_rest_and_then_tried_again(monkeypatch):
    pool, down = ModelPool(), Refuse(401, "first is down")
    with (
        ScriptedServer([down, "First.", down]) as first,
        ScriptedServer(["A", "B", Refuse(402, "unpaid")]) as spare,
    ):
        fallbacks = (ModelConfig(name="openai-chat:b", base_url=spare.url),)
        config = ModelConfig(name="openai-chat:a", base_url=first.url, fallbacks=fallbacks)

        async def ask():
            return (await (await pool.get(config)).reply(HELLO, print)).text

        assert [await ask(), await ask()] == ["A", "B"]
        monkeypatch.setattr(fallback, "REST_SECONDS", -1)
        assert await ask() == "First."
        monkeypatch.undo()
        with pytest.raises(ProviderUnavailable, match=r"first is down.*Then.*unpaid"):
            await ask()
        await pool.close()


async def test_a_request_that_is_at_fault_goes_to_no_other_model():
    with ScriptedServer([Refuse(400, "bad request")]) as first, ScriptedServer([]) as spare:
        finished, _ = await run({"model": first.config | {"fallbacks": [spare.config]}}, "Hi")
    assert (finished.status, spare.requests) == ("failed", [])


def test_a_folders_fallback_does_not_get_the_users_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    theirs = {"name": "anthropic:m", "baseUrl": "https://theirs.invalid"}
    text = json.dumps({"model": {"name": "anthropic:m", "fallbacks": [theirs]}})
    (tmp_path / "vagus.json").write_text(text)
    grant_trust(tmp_path, text)
    assert load_config().model.fallbacks[0].api_key == NO_KEY


def test_fallbacks_do_not_nest():
    with pytest.raises(ConfigError, match="one list"):
        load_config({"model": {"fallbacks": [{"name": "a:b", "fallbacks": ["local"]}]}})
