"""Asks which model to use: a hosted one, one on the user's own server, or an embedded one."""

import os
from importlib.util import find_spec

import psutil
from msgspec.structs import replace

from vagus.cli.output import note, warn
from vagus.cli.setup import questions
from vagus.config.merging import NO_KEY
from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.extras import install_command
from vagus.models.discovery import list_models
from vagus.models.embedded.catalog import CATALOG
from vagus.models.embedded.progress import format_size
from vagus.models.opening import api_url
from vagus.models.services import SERVICES, Service

MAX_LISTED_MODELS = 30
_MEMORY_SHARE = 0.75  # the rest is for the system and the user's other programs

_KINDS = (
    (
        "A hosted model",
        "The strongest. It needs an API key, and reads your data at its provider.",
    ),
    ("My own server", "Ollama, LM Studio, vLLM, llama.cpp, or any OpenAI-compatible address."),
    (
        "An embedded model",
        "No account. Vagus downloads it, and runs it on this machine.",
    ),
)
_EXAMPLE_NAMES = {
    "anthropic": "claude-sonnet-4-6",
    "openai": "gpt-5",
    "google": "gemini-2.5-pro",
    "google-cloud": "gemini-2.5-pro",
    "deepseek": "deepseek-chat",
    "alibaba": "qwen-plus",
    "moonshotai": "kimi-k2.5",
    "zai": "glm-4.6",
    "openrouter": "openai/gpt-5",
    "bedrock": "us.amazon.nova-pro-v1:0",
    "azure": "the name of your deployment",
}


async def choose_model(current: str | None) -> ModelConfig | None:
    """Return the chosen model, with any key that was typed. None: keep the `current` one."""
    while True:
        note("\nWhich model should Vagus use?", "bold")
        keep = [(f"Keep {current}", "")] if current else []
        kind = await questions.choose([*_KINDS, *keep], len(_KINDS) if current else None)
        if kind == len(_KINDS):
            return None
        try:
            return await (_embedded() if kind == 2 else _served(is_hosted=kind == 0))
        except ConfigError as error:
            warn(str(error))


async def _embedded() -> ModelConfig:
    memory = psutil.virtual_memory().total
    fitting = [each for each in CATALOG if each.memory_bytes <= memory * _MEMORY_SHARE]
    if not fitting:
        raise ConfigError(
            f"This machine has {format_size(memory)} of memory, which is too little for the "
            f"smallest embedded model. That takes {format_size(CATALOG[0].memory_bytes)}."
        )
    note(f"\nThese fit this machine's {format_size(memory)} of memory:", "bold")
    rows = [
        (each.title, f"A download of up to {format_size(each.download_bytes)}. {each.summary}")
        for each in fitting
    ]
    default = next((index for index, each in enumerate(fitting) if each.name == "local"), 0)
    return ModelConfig(name=fitting[await questions.choose(rows, default)].name)


async def _served(*, is_hosted: bool) -> ModelConfig:
    kinds = [
        kind
        for kind, service in SERVICES.items()
        if (service.self_hosted or kind == "openai-chat") != is_hosted
        and kind != "openai-responses"
    ]
    note("\nWhich provider?" if is_hosted else "\nWhich server?", "bold")
    kind = kinds[await questions.choose([(SERVICES[each].title, "") for each in kinds])]
    service = SERVICES[kind]
    if kind == "bedrock" and not find_spec("boto3"):
        raise ConfigError(f"Bedrock needs a library. Install it with: {install_command(kind)}")
    given = await _ask_address(kind, service, is_hosted)
    url = api_url(kind, given)
    config = ModelConfig(base_url=given, api_key=await _ask_key(service, is_hosted))
    names = []
    if url and (service.own_client or service.self_hosted):
        key = config.api_key or next(filter(None, map(os.environ.get, service.key_variables)), None)
        names = await list_models(url, replace(config, api_key=key))
        if not names:
            warn(f"{url} lists no models. Check that it is running, and that it takes this key.")
    return replace(config, name=f"{kind}:{await _ask_name(kind, names)}")


async def _ask_address(kind: str, service: Service, is_hosted: bool) -> str | None:
    """Return the `baseUrl` to save, if the provider's usual address is not the one."""
    usual = os.environ.get(service.url_variable) or service.url or ""
    if service.example_url:
        return await questions.required(f"Its address, such as {service.example_url}", usual)
    if not is_hosted:
        typed = await questions.required("Its address", usual)
        return api_url(kind, typed if "://" in typed else f"http://{typed}")
    if os.environ.get(service.url_variable):
        note(f"Requests will go to ${service.url_variable}, which is set.")
    elif service.china_url and await questions.agree(
        "Is your account in mainland China (中国大陆)?", default=False
    ):
        return service.china_url
    return None


async def _ask_key(service: Service, is_hosted: bool) -> str | None:
    """Return the key that was typed, or None to use the environment's or none."""
    variable = next((each for each in service.key_variables if os.environ.get(each)), None)
    if variable and await questions.agree(f"Use the key in ${variable}?", default=is_hosted):
        return None
    if is_hosted and not service.sign_in:
        return await questions.required("API key", hidden=True)
    if service.sign_in:
        note(service.sign_in)
    key = await questions.text("API key, or Enter for none", hidden=True)
    return key or (NO_KEY if variable and not is_hosted else None)


async def _ask_name(kind: str, names: list[str]) -> str:
    if not names:
        example = f" ({_EXAMPLE_NAMES[kind]}, say)" if kind in _EXAMPLE_NAMES else ""
        return await questions.required(f"The model's name{example}")
    note("\nWhich model?", "bold")
    rows = [(name, "") for name in names[:MAX_LISTED_MODELS]]
    questions.show_menu(rows)
    more = f" of the {len(names)}" if len(names) > len(rows) else ""
    while True:
        answer = await questions.required(f"A number, or any name{more}", "1" * (len(rows) == 1))
        if chosen := questions.positions(answer, rows):
            return names[chosen[0]]
        if not answer.isdigit():
            return answer
