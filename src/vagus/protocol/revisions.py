"""The revisions of MCP, and the names and codes that the newest one reserves."""

from typing import Any

from vagus.protocol.result import Json

NEWEST = "2026-07-28"
HANDSHAKE_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # newest first
REVISIONS = (NEWEST, *HANDSHAKE_REVISIONS)

# Keys of `_meta`
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"

HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


def object_at(value: Any, *path: str) -> Json:
    """Return the JSON object at a path of keys, or `{}` if anything else is there."""
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return {}
        value = value[key]
    return value if isinstance(value, dict) else {}
