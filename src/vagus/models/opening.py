"""Opens the `Model` that the config's `model` section describes."""

import asyncio
import os
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.models.model import Model


class _ProviderDefaults(Struct, frozen=True):
    """Where a provider's key and address are looked for when the config gives none."""

    key_variables: tuple[str, ...]
    url_variable: str = ""
    url: str | None = None


class _OwnSettings(Struct):
    """The settings that Vagus reads itself. The provider validates the rest."""

    timeout: Annotated[float, Meta(gt=0)] | None = None
    extra_headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}


_OPENAI = _ProviderDefaults(("OPENAI_API_KEY",), "OPENAI_BASE_URL")
_PROVIDERS = {
    "openai": _OPENAI,
    "openai-responses": _OPENAI,
    "openai-chat": _OPENAI,
    "anthropic": _ProviderDefaults(("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"),
    "google": _ProviderDefaults(("GOOGLE_API_KEY", "GEMINI_API_KEY"), "GOOGLE_GEMINI_BASE_URL"),
    "deepseek": _ProviderDefaults(("DEEPSEEK_API_KEY",)),
    "alibaba": _ProviderDefaults(("DASHSCOPE_API_KEY", "ALIBABA_API_KEY")),
    "openrouter": _ProviderDefaults(("OPENROUTER_API_KEY",)),
    "ollama": _ProviderDefaults(
        ("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://localhost:11434/v1"
    ),
}
_PROVIDER_ALIASES = {"gemini": "google", "google-gla": "google", "qwen": "alibaba"}


async def open_model(config: ModelConfig) -> Model:
    """Open an embedded or hosted model. Nothing is sent to a provider until the first request."""
    if config.name.partition(":")[0] == "local":
        if config.base_url:
            raise ConfigError(
                'The model has a "baseUrl", which the embedded one does not use. '
                'Give it a "name", such as "openai-chat:NAME".'
            )
        from vagus.models.embedded.model import open_embedded

        return await open_embedded(config)
    # Importing a provider's library is slow, and servers can start meanwhile.
    return await asyncio.to_thread(_open_remote, config)


def _open_remote(config: ModelConfig) -> Model:
    from vagus.models.remote import RemoteModel

    kind, name = _split_name(config)
    _check_settings(config)
    defaults = _PROVIDERS.get(kind)
    config = _with_key_and_url(config, defaults) if defaults else config
    config = replace(config, base_url=config.base_url and _api_root(kind, config.base_url))
    key_variable = defaults.key_variables[0] if defaults else None
    if kind == "openai-chat":
        from vagus.models.chat import ChatProvider

        return RemoteModel(config, ChatProvider(name, config), key_variable)
    from vagus.models.direct import DirectProvider

    provider = DirectProvider(kind, name, config, known_kinds=list(_PROVIDERS))
    return RemoteModel(config, provider, key_variable)


def _split_name(config: ModelConfig) -> tuple[str, str]:
    kind, _, name = (part.strip() for part in config.name.partition(":"))
    if not kind or not name:
        example = f"openai-chat:{kind or 'NAME'}" if config.base_url else "anthropic:NAME"
        raise ConfigError(
            f'model "{config.name}": write PROVIDER:NAME, such as "{example}", or "local". '
            f"Providers include {', '.join(_PROVIDERS)}."
        )
    return _PROVIDER_ALIASES.get(kind.lower(), kind.lower()), name


def _check_settings(config: ModelConfig) -> None:
    try:
        convert(config.settings or {}, _OwnSettings)
    except ValidationError as error:
        raise ConfigError(f'model "{config.name}": in "settings": {error}.') from None


def _with_key_and_url(config: ModelConfig, defaults: _ProviderDefaults) -> ModelConfig:
    """Fill in the API key and base URL from the environment, and validate them."""
    url = config.base_url or os.environ.get(defaults.url_variable) or defaults.url
    keys = [config.api_key, *map(os.environ.get, defaults.key_variables)]
    key = next(filter(None, keys), "").strip()
    if not key and not url:
        raise ConfigError(
            f'model "{config.name}" needs an API key. '
            f'Set {defaults.key_variables[0]}, or "apiKey" in the config\'s "model".'
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(
            f'model "{config.name}": the API key has a line break or a character that is not '
            "ASCII in it. Copy it again."
        )
    return replace(config, api_key=key or None, base_url=url and _validate_url(config.name, url))


def _api_root(kind: str, url: str) -> str:
    """Add or remove a URL's `/v1`: users give either form, and each SDK takes only one."""
    if kind == "anthropic":
        return url.removesuffix("/messages").removesuffix("/v1")
    return f"{url}/v1" if kind == "ollama" and not urlsplit(url).path else url


def _validate_url(model: str, url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ConfigError(f'model "{model}": "baseUrl" must be a URL such as http://localhost:8000/v1.')
