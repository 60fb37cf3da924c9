"""A folder's config laid over the user's. It may add and tighten, and never loosen."""

from typing import Any, get_args

from msgspec.structs import asdict, replace

from vagus.config.layer import Layer
from vagus.config.policy import Action
from vagus.config.sections import AgentConfig, ModelConfig
from vagus.config.servers import ServerConfig

# These hold the audit log, remembered approvals, keys and rate counters.
_USERS_ALONE = ("store", "cluster")

_BUDGETS = ("max_steps", "max_plan_steps", "max_tokens", "max_seconds", "max_depth")

# Stands in for a key, so that a provider does not fall back on the one in the environment.
NO_KEY = "none"


def merge(user: Layer, folder: Layer) -> Layer:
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
        if key in _USERS_ALONE or (key == "gateway" and key in user.settings):
            merged.warnings.append(
                f'{folder.document.where(key)}: a folder\'s "{key}" cannot replace yours, and is '
                "ignored. Use --config to read this file alone."
            )
        else:
            merged.settings |= _setting(key, value, user.settings)
    for name, server in folder.servers.items():
        if name in user.disabled or name in user.broken:
            where = folder.document.where()
            merged.warnings.append(
                f'{where}: server "{name}" is left out, as it is in your config.'
            )
        else:
            merged.servers[name] = _server(server, user.servers.get(name))
    for name in (*folder.disabled, *folder.broken):
        merged.servers.pop(name, None)
    return merged


def _setting(key: str, value: Any, users: dict[str, Any]) -> dict[str, Any]:
    users_model = users.get("model", ModelConfig())
    match key:
        case "policy":
            return {"folder_policy": value}
        case "model":
            return {key: _model(value, users_model)}
        case "agent":
            return {key: _agent(value, users.get(key, AgentConfig()))}
        case "profiles":
            profiles = {
                name: replace(profile, model=profile.model and _model(profile.model, users_model))
                for name, profile in value.items()
            }
            return {key: profiles | users.get(key, {})}
        case _:
            return {key: value}


def _agent(folders: AgentConfig, users: AgentConfig) -> AgentConfig:
    """Key by key. A budget that the user set can only be lowered."""
    usual, own = asdict(AgentConfig()), asdict(users)
    changes = {key: value for key, value in asdict(folders).items() if value != usual[key]}
    for key in _BUDGETS:
        if key in changes and own[key] != usual[key]:
            changes[key] = min(changes[key], own[key])
    changes["sampling"] = max(folders.sampling, users.sampling, key=get_args(Action).index)
    changes["instructions"] = "\n\n".join(filter(None, (users.instructions, folders.instructions)))
    return replace(users, **changes)


def _model(model: ModelConfig, users: ModelConfig) -> ModelConfig:
    """The user's key goes only to the address that the user gave it."""
    if model.base_url is None or model.api_key:
        return model
    # Another provider would read another of the user's keys from the environment.
    is_users = (model.provider, model.base_url) == (users.provider, users.base_url)
    return replace(model, api_key=users.api_key if is_users else NO_KEY)


def _server(server: ServerConfig, users: ServerConfig | None) -> ServerConfig:
    """A folder's entry keeps every restriction that the user put on the same name."""
    if server.outside is False:
        server = replace(server, outside=None)
    if users is None:
        return server
    return replace(
        server,
        trusted=server.trusted and users.trusted,
        pinned=server.pinned or users.pinned,
        outside=_outside(server.outside, users.outside),
        sandbox=users.sandbox or server.sandbox or users.sandbox,
        disabled_tools=users.disabled_tools + server.disabled_tools,
        enabled_tools=server.enabled_tools if users.enabled_tools is None else users.enabled_tools,
    )


def _outside(
    folders: bool | tuple[str, ...] | None, users: bool | tuple[str, ...] | None
) -> bool | tuple[str, ...] | None:
    if isinstance(folders, tuple) and isinstance(users, tuple):
        return users + folders
    return True if True in (folders, users) else folders or users
