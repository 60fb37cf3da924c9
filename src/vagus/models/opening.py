"""Opens the `Model` that the config's `model` section describes."""

import asyncio
import os
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.extras import missing_library
from vagus.models.api_keys import IN_KEYRING, stored_key
from vagus.models.model import Model
from vagus.models.provider import Provider, ProviderTraits
from vagus.models.remote import Describe, RemoteModel
from vagus.models.services import SERVICES, Service, canonical_kind, is_service

_Seconds = Annotated[float, Meta(gt=0)]


class _OwnSettings(Struct):
    """The settings that Vagus reads itself. The provider validates the rest."""

    timeout: _Seconds | None = None
    first_event_timeout: _Seconds | None = None
    request_timeout: _Seconds | None = None
    extra_headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}


async def open_model(config: ModelConfig, *, patient: bool = True) -> Model:
    """Open an embedded or hosted model, without its fallbacks. Nothing is sent to a provider.

    A model that is not `patient` does not wait out a rate limit, as another can answer.
    """
    if config.name.partition(":")[0] == "local":
        if config.base_url:
            raise ConfigError(
                'The model has a "baseUrl", which the embedded one does not use. '
                'Give it a "name", such as "openai-chat:NAME".'
            )
        if problem := missing_library("xllamacpp"):
            raise ConfigError(f"{problem}\nOr choose another model with: vagus setup")
        from vagus.models.embedded.model import open_embedded

        return await open_embedded(config)
    return await _open_remote(config, patient)


async def ask_server(model: Model) -> None:
    """Bring a model's capabilities up to date with what its server tells, if it has one."""
    if isinstance(model, RemoteModel):
        await model.learn()


def api_url(kind: str, given: str | None) -> str | None:
    """Return the address of a provider's API, or None if that is left to its library."""
    service = SERVICES.get(kind)
    url = given or (service and (os.environ.get(service.url_variable) or service.url))
    return _api_root(kind, _validate_url(url)) if url else None


async def _open_remote(config: ModelConfig, patient: bool) -> Model:
    kind, name = _split_name(config)
    service = SERVICES.get(kind)
    try:
        _check_settings(config)
        config = replace(config, base_url=api_url(kind, config.base_url))
        if service:
            key = await asyncio.to_thread(_find_key, kind, service, config)  # a keyring may ask
            config = replace(config, api_key=key)
        provider = await _create_provider(kind, name, config)
    except ConfigError as error:
        raise ConfigError(f'model "{config.name}": {error}') from error
    return RemoteModel(
        config,
        provider,
        key_advice=_key_advice(service, config),
        describe=_describer(kind, name, config, provider.traits),
        # At DashScope, unlike OpenAI, `insufficient_quota` is the limit on tokens a minute.
        quota_lifts=is_service(kind, config.base_url, "alibaba", "aliyuncs.com"),
        patient=patient,
    )


async def _create_provider(kind: str, name: str, config: ModelConfig) -> Provider:
    if kind in ("anthropic", "openai", "openai-responses"):
        from vagus.models.anthropic import AnthropicProvider
        from vagus.models.responses import ResponsesProvider
        from vagus.models.templated import needs_library

        if not needs_library(config):
            provider = AnthropicProvider if kind == "anthropic" else ResponsesProvider
            return await provider.open(name, config)
    elif kind in SERVICES and SERVICES[kind].own_client:
        from vagus.models.chat import ChatProvider

        is_mistral = is_service(kind, config.base_url, "mistral", "mistral.ai")
        return await ChatProvider.open(name, config, strict_history=is_mistral)
    # Importing a provider's library is slow, and servers can start meanwhile.
    return await asyncio.to_thread(_create_direct_provider, kind, name, config)


def _create_direct_provider(kind: str, name: str, config: ModelConfig) -> Provider:
    from vagus.models.direct import DirectProvider

    return DirectProvider(kind, name, config)


def _describer(
    kind: str, name: str, config: ModelConfig, traits: ProviderTraits
) -> Describe | None:
    """Return the function that asks the server about its model, or None if it would not tell."""
    service = SERVICES.get(kind)
    is_published = kind == "openai-chat" and traits.context_tokens  # for this very address
    is_any_server = kind.startswith("openai") and config.base_url and not is_published
    if not (service and (service.self_hosted or service.describes_models or is_any_server)):
        return None
    from vagus.models.discovery import describe_model

    url = traits.url.rstrip("/")
    return partial(
        describe_model,
        url,
        name,
        config,
        hosted=service.describes_models,
        may_enlarge=kind == "ollama",
    )


def _split_name(config: ModelConfig) -> tuple[str, str]:
    kind, _, name = (part.strip() for part in config.name.partition(":"))
    if not kind or not name:
        example = f"openai-chat:{kind or 'NAME'}" if config.base_url else "anthropic:NAME"
        raise ConfigError(
            f'model "{config.name}": write PROVIDER:NAME, such as "{example}", or "local". '
            f"Providers include {', '.join(SERVICES)}."
        )
    return canonical_kind(kind), name


def _check_settings(config: ModelConfig) -> None:
    try:
        convert(config.settings or {}, _OwnSettings)
    except ValidationError as error:
        raise ConfigError(f'in "settings": {error}.') from None


def _find_key(kind: str, service: Service, config: ModelConfig) -> str | None:
    """Return the API key from the config, the environment or the keyring, if one is needed."""
    if service.example_url and not config.base_url:
        raise ConfigError(
            f'it needs an address. Set {service.url_variable} or "baseUrl" to yours, such as '
            f"{service.example_url}, and {service.key_variables[0]} to its key."
        )
    is_optional = (
        service.self_hosted
        or service.sign_in
        or (config.base_url not in (None, service.url, service.china_url) and kind != "azure")
    )
    given = config.api_key
    # The environment's key is no stand-in for this one: it may be meant for another address.
    if given == IN_KEYRING and not (given := stored_key(kind, config.base_url)):
        raise ConfigError(
            'the keyring has no key for it at this address. Run `vagus setup`, or change "apiKey".'
        )
    key = next(filter(None, [given, *map(os.environ.get, service.key_variables)]), "").strip()
    if not (key or is_optional or (key := stored_key(kind, config.base_url) or "")):
        variable = "".join(f"{each}, or " for each in service.key_variables[:1])
        raise ConfigError(
            f'it needs an API key. Set {variable}"apiKey" in the config\'s "model", or run: '
            "vagus setup"
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(
            "the API key has a line break or a character that is not ASCII in it. Copy it again."
        )
    return key or None


def _key_advice(service: Service | None, config: ModelConfig) -> str:
    """Say what to do when the provider refuses the key."""
    if service and service.sign_in:
        return service.sign_in
    variable = "".join(f"{each} or " for each in service.key_variables[:1]) if service else ""
    advice = f'Check {variable}"apiKey".'
    if service and service.china_url and not config.base_url:
        advice += f' A key from mainland China needs "baseUrl": "{service.china_url}".'
    return advice


def _api_root(kind: str, url: str) -> str:
    """Add or remove a URL's `/v1`: users give either form, and each SDK takes only one."""
    parts = urlsplit(url)
    if kind == "anthropic":
        return url.removesuffix("/messages").removesuffix("/v1")
    if kind == "azure" and not (parts.path.endswith("/v1") or "OPENAI_API_VERSION" in os.environ):
        # The portal shows the resource's address, or a deployment's. The v1 API needs no version.
        root = parts.path.partition("/openai")[0]
        return parts._replace(path=f"{root}/openai/v1", query="").geturl()
    is_bare = kind in SERVICES and SERVICES[kind].self_hosted and not parts.path
    return f"{url}/v1" if is_bare else url


def _validate_url(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ConfigError('"baseUrl" must be a URL such as http://localhost:8000/v1.')
