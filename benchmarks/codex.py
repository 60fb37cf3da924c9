"""Codex CLI, with a home of its own, a local model, and all that would use the network off."""

import json
from pathlib import Path

from benchmarks.peers import peer

_FEATURES_OFF = (
    "api_key_cyber_access_programs",
    "api_key_model_discovery",
    "apps",
    "daemon_auto_start",
    "daemon_updates",
    "in_app_updates",
    "model_catalog_lookup",
    "pets",
    "plugin_sharing",
    "plugins",
    "remote_plugin",
    "skill_mcp_dependency_install",
    "system_proxy_fallback",
    "tool_suggest",
    "workspace_dependencies",
)

_CONFIG = """\
model = "gpt-5"
model_provider = "scripted"
chatgpt_base_url = "{origin}"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
tui.show_tooltips = false
projects.{folder}.trust_level = "trusted"

[model_providers.scripted]
name = "Scripted"
base_url = "{origin}/v1"
wire_api = "responses"

[features]
{features}
"""


def codex(folder: Path, origin: str) -> list[str | Path]:
    """The command that starts Codex in `folder`, with the model at `origin`."""
    home = folder / "codex"
    home.mkdir(exist_ok=True)
    features = "\n".join(f"{name} = false" for name in _FEATURES_OFF)
    config = _CONFIG.format(origin=origin, folder=json.dumps(str(folder)), features=features)
    (home / "config.toml").write_text(config, encoding="utf-8")
    # Whatever the config does not cover goes to the local server as its proxy, and is refused.
    proxies = [f"HTTPS_PROXY={origin}", f"HTTP_PROXY={origin}", "NO_PROXY=127.0.0.1"]
    homes = [f"HOME={home}", f"CODEX_HOME={home}"]
    return ["env", *homes, *proxies, peer("codex") / "codex", "--strict-config"]
