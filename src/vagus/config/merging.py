"""Merges a folder's config into the user's. The folder may add and tighten, but never loosen."""

from typing import Any, get_args

from msgspec.structs import asdict, replace

from vagus.config.hooks import Hooks
from vagus.config.layer import Layer
from vagus.config.policy import Action
from vagus.config.sections import AgentConfig, ModelConfig
from vagus.config.servers import ServerConfig

# A folder cannot set these: they hold the audit log, remembered approvals, keys and rate counters.
_USER_ONLY_KEYS = ("store", "cluster", "audit", "retention")

_BUDGETS = ("max_steps", "max_plan_steps", "max_tokens", "max_seconds", "max_depth")

# A placeholder API key, so that a provider does not fall back on the one in the environment.
NO_KEY = "none"


def merge(user: Layer, folder: Layer) -> Layer:
    """Return the user's layer with the folder's applied, and a warning for each part ignored."""
    merged = Layer(
        folder.document,
        contents=user.contents + folder.contents,
        settings=dict(user.settings),
        servers=dict(user.servers),
        disabled=user.disabled | folder.disabled,
        broken=user.broken | folder.broken,
        warnings=user.warnings + folder.warnings,
        env_files=user.env_files + folder.env_files,
        variables=user.variables | folder.variables,
    )
    for key, value in folder.settings.items():
        if key in _USER_ONLY_KEYS or (key == "gateway" and key in user.settings):
            merged.warnings.append(
                f'{folder.document.where(key)}: a folder\'s "{key}" cannot replace yours, and is '
                "ignored. Use --config to read this file alone."
            )
        else:
            merged.settings |= _merge_setting(key, value, user.settings)
    for name, server in folder.servers.items():
        if name in user.disabled or name in user.broken:
            where = folder.document.where()
            merged.warnings.append(
                f'{where}: server "{name}" is left out, as it is in your config.'
            )
        else:
            merged.servers[name] = _merge_server(server, user.servers.get(name))
    for name in (*folder.disabled, *folder.broken):
        merged.servers.pop(name, None)
    return merged


def _merge_setting(key: str, value: Any, user_settings: dict[str, Any]) -> dict[str, Any]:
    user_model = user_settings.get("model", ModelConfig())
    match key:
        case "policy":
            return {"folder_policy": value}
        case "model":
            return {key: _merge_model(value, user_model)}
        case "agent":
            return {key: _merge_agent(value, user_settings.get(key, AgentConfig()))}
        case "hooks":
            return {key: user_settings.get(key, Hooks()) + value}
        case "profiles":
            profiles = {
                name: replace(
                    profile, model=profile.model and _merge_model(profile.model, user_model)
                )
                for name, profile in value.items()
            }
            return {key: profiles | user_settings.get(key, {})}
        case _:
            return {key: value}


def _merge_agent(folder: AgentConfig, user: AgentConfig) -> AgentConfig:
    """Merge the `agent` sections key by key. A budget that the user set can only be lowered."""
    defaults, user_values = asdict(AgentConfig()), asdict(user)
    changes = {key: value for key, value in asdict(folder).items() if value != defaults[key]}
    for key in _BUDGETS:
        if key in changes and user_values[key] != defaults[key]:
            changes[key] = min(changes[key], user_values[key])
    changes["sampling"] = max(folder.sampling, user.sampling, key=get_args(Action).index)
    changes["instructions"] = "\n\n".join(filter(None, (user.instructions, folder.instructions)))
    return replace(user, **changes)


def _merge_model(model: ModelConfig, user_model: ModelConfig) -> ModelConfig:
    """Choose the API key for a folder's model. The user's key goes only to the user's URL."""
    fallbacks = tuple(_merge_model(each, user_model) for each in model.fallbacks)
    model = replace(model, fallbacks=fallbacks)
    if model.base_url is None or model.api_key:
        return model
    # Another provider would read another of the user's keys from the environment.
    same_endpoint = (model.provider, model.base_url) == (user_model.provider, user_model.base_url)
    return replace(model, api_key=user_model.api_key if same_endpoint else NO_KEY)


def _merge_server(server: ServerConfig, user: ServerConfig | None) -> ServerConfig:
    """Apply to a folder's server every restriction that the user put on the same name."""
    if server.outside is False:
        server = replace(server, outside=None)
    if user is None:
        return server
    return replace(
        server,
        trusted=server.trusted and user.trusted,
        pinned=server.pinned or user.pinned,
        outside=_merge_outside(server.outside, user.outside),
        outside_fields=user.outside_fields,
        sandbox=user.sandbox or server.sandbox or user.sandbox,
        disabled_tools=user.disabled_tools + server.disabled_tools,
        enabled_tools=server.enabled_tools if user.enabled_tools is None else user.enabled_tools,
    )


def _merge_outside(
    folder: bool | tuple[str, ...] | None, user: bool | tuple[str, ...] | None
) -> bool | tuple[str, ...] | None:
    if isinstance(folder, tuple) and isinstance(user, tuple):
        return user + folder
    return True if True in (folder, user) else folder or user
